"""Paddle's own YAML, whole."""

import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import opwright_gen

# Section 7 of DIALECT.md, less what only concerns Paddle's compiler.
FLAWED_LINES = {
    "backward.yaml": {423, 1084, 2491, 2497, 3134, 3141, 3450},
    "dygraph_backward.yaml": {32, 83, 124, 180, 228},
    "dygraph_ops.yaml": {20},
    "primitive.yaml": {31, 74, 103, 118},
}


def generate(paths, folder, hash_seed):
    command = [sys.executable, Path(opwright_gen.__file__).parent, "generate", *paths]
    environment = {**os.environ, "PYTHONHASHSEED": hash_seed}
    subprocess.run([*command, "--out", folder], env=environment, check=True, capture_output=True)
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


@pytest.fixture(scope="module")
def output(corpus, tmp_path_factory):
    return generate([corpus], tmp_path_factory.mktemp("corpus"), "1")


def test_only_the_known_flaws_are_reported(project, corpus):
    run = project.run("check", corpus)
    found = {}
    for finding in run.findings:
        name, line = re.search(r"(\w+\.yaml):(\d+):\d+: warning", finding).groups()
        found.setdefault(name, set()).add(int(line))
    assert found == FLAWED_LINES
    assert run.status == 0 and run.stdout.endswith("checked 644 ops and 434 gradients\n")


def test_every_gradient_with_a_forward_is_a_python_function(corpus, output):
    expected = set()
    for path in corpus.rglob("*backward.yaml"):
        for entry in path.read_text().split("- backward_op")[1:]:
            if "fused" not in path.name or "support_dygraph_mode" in entry:
                expected.add("sparse_" * ("sparse" in path.name) + re.search(r"\w+", entry)[0])
    stub = ast.parse(output["__init__.pyi"])
    functions = (node for node in stub.body if isinstance(node, ast.FunctionDef))
    gradients = {f.name for f in functions if "needs" in [each.arg for each in f.args.kwonlyargs]}
    assert expected - gradients == {"pull_sparse_v2_grad", "push_gpups_sparse"}
    assert len(gradients) == 430
    assert not any("left out of this library" in text for text in output.values())


def test_the_output_is_short_and_its_lines_fit(output):
    lines = [line for text in output.values() for line in text.splitlines()]
    in_twins = sum(output[f"{name}.py"].count("\n") for name in ("torch", "jax", "paddle"))
    assert len(lines) - in_twins <= 120_000
    assert in_twins <= 22_000
    assert sum(len(line) > 102 for line in lines) < len(lines) / 500


def test_file_order_hash_seed_and_line_numbers_change_nothing(corpus, output, tmp_path):
    paths = []
    for path in corpus.rglob("*.yaml"):
        paths.append(tmp_path / path.name)
        paths[-1].write_text("\n" + path.read_text())
    assert generate(sorted(paths, reverse=True), tmp_path / "out", "2") == output


def test_one_default_rewrites_few_sources(corpus, output, tmp_path):
    edited = shutil.copytree(corpus, tmp_path / "yaml", copy_function=shutil.copyfile) / "ops.yaml"
    edited.write_text(edited.read_text().replace("float beta=1.0,", "float beta=2.0,", 1))
    after = generate([edited.parent], tmp_path / "out", "3")
    changed = [name for name in output if after[name] != output[name]]
    assert 0 < len(changed) < len(output) / 100
    # No generated source includes a changed header, so nothing else is compiled again.
    assert not any("/" in name for name in changed)


@pytest.mark.builds
def test_a_sample_compiles_with_no_kernel_written(root, corpus):
    script = [sys.executable, root / "scripts" / "compile_corpus", corpus]
    run = subprocess.run([*script, "--sample=2", "--alone=1"], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
