"""Seeded: valid entries keep their meaning, and damaged ones never end in a traceback."""

import ast
import keyword
import os
import re
from random import Random

import pytest

from generator.random_entries import random_op
from opwright_gen.diagnostics import Report
from opwright_gen.load import load

# Raise it for a longer search.
ROUNDS = int(os.environ.get("OPWRIGHT_TEST_ROUNDS", "4"))
TOKEN = re.compile(r"\w+|\s+|.")
DEBRIS = [
    *"()[]{},:=-<>\"'#&*!|?@%\\\t\n\0é.",
    *("->", "- ", "\n  ", "Tensor", "Tensor[]", "auto", "null", "_grad", "1e999", "9" * 30),
    *("*a", "&a ", "<<: ", "---", " if ", " else ", " is None", "**", ".size()", "[0]", "x"),
]


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_random_entries_round_trip(project, seed):
    random = Random(seed)
    ops = [random_op(random, f"op{index}") for index in range(40)]
    assert project.check("".join(op.text for op in ops)).findings == []
    entries = {draft.name: draft.entry for draft in load(["ops.yaml"], Report()).drafts}
    stub = ast.parse(project.generate("ops.yaml")["__init__.pyi"])
    functions = {node.name: node for node in stub.body if isinstance(node, ast.FunctionDef)}
    for op in ops:
        entry = entries[op.name]
        assert [(a.spelling, a.name, a.default and repr(a.default.value)) for a in entry.args] == [
            (a.type, a.name, repr(a.default[1]) if a.default else None) for a in op.args
        ]
        assert [(each.name, each.is_list) for each in entry.outputs] == [
            (each.name, each.type == "Tensor[]") for each in op.outputs
        ]
        assert (list(entry.optional), list(entry.intermediate)) == (op.optional, op.intermediate)
        names = [each.name + "_" * keyword.iskeyword(each.name) for each in op.args]
        assert [each.arg for each in functions[op.name].args.args] == names
        assert f"{op.name}_grad" in functions


def mutated(random, text):
    for _ in range(random.choice([1, 1, 1, 2, 4])):
        by_line = random.random() < 0.3
        parts = text.splitlines(keepends=True) if by_line else TOKEN.findall(text)
        words = [index for index, part in enumerate(parts) if by_line or part.isidentifier()]
        # Earlier changes may have deleted all of a short entry.
        if not words:
            break
        here, there = random.choice(words), random.choice(words)
        action = random.choice(["delete", "replace", "replace", "swap", "insert", "debris"])
        if action == "debris":
            parts[random.randrange(len(parts))] = random.choice(DEBRIS)
        elif action == "swap":
            parts[here], parts[there] = parts[there], parts[here]
        else:
            parts[here] = parts[there] * (action != "delete") + parts[here] * (action == "insert")
        text = "".join(parts)
    return text


def related_entries(path):
    """The file's entries, with each op's gradients beside it."""
    return re.split(r"^(?=- op )", path.read_text(), flags=re.M)[1:]


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_mutated_entries_are_refused_with_a_place_or_generate(project, root, seed):
    random = Random(seed)
    files = [*sorted(root.glob("yaml/*.yaml")), root / "tests/dialect/yaml/ops.yaml"]
    files.append(root / "tests/composites/ops.yaml")
    groups = [group for path in files if path.exists() for group in related_entries(path)]
    accepted = []
    for index in range(150):
        text = random.choice([random_op(random, "f").text, *random.sample(groups, 3)])
        project.write(mutated(random, text).encode(), f"{index}.yaml")
        run = project.run("check", f"{index}.yaml")
        assert run.status == any(": error: " in each for each in run.findings)
        if run.status == 0:
            accepted.append(f"{index}.yaml")
    assert 0 < len(accepted) < 150
    # Together, as compiling the templates is most of a small run. Repeated names are warnings.
    project.run("generate", *accepted, "--out", "out")
    for name in random.sample(accepted, 3):
        ast.parse(project.generate(name)["__init__.pyi"])
