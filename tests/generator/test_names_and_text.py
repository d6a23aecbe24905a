"""Names that mean something in C++ or Python work, and users' text stays text."""

import ast
import json
import re
import subprocess
import sys
from random import Random

import pytest

from generator.entries import NO_KERNEL, formula, gradient, invoking, op
from generator.random_entries import random_op
from opwright_gen.dtypes import DTYPES
from opwright_gen.spelling import python_name

_AWKWARD = """
class new delete default int bool template operator namespace assert errno stdin linux NULL EOF
INT_MAX M_PI PRId64 Py_None htobe16 offsetof std opwright corpus detail api ops kernels composite
manual infer_meta descriptors tables rules checks sizes formulas math recorded nb Tensor TensorList
Call call op Op ctx T Scalar Shape Context Node recording kernel which boxed define module apply
attributes number shape trig t1 k1 value expected kSaved inputs_of_new FGradNode main exp abs move
lambda None import global self list str float tuple Sequence DTypeLike typing print vars name
"""
AWKWARD = _AWKWARD.split()

HOSTILE = [
    '*/ #error "doc" /*',
    'ends in a backslash \\\n#error "spliced"',
    "a trigraph ??/\nstatic_assert(false); ??=",
    '"""; raise SystemExit; """',
    "'''\"",
    "\\",
    "{{ 1 / 0 }} {% endfor %} %s {0}",
    "\r#error\x0b\x0c\x85\u2028#error \u202e é 😀 \\N{x} \\u12",
]


def using(names, prefix):
    """Entries with the names as inputs, attributes, outputs and kernels."""

    def each(template):
        return ", ".join(template.format(name) for name in names)

    def total(template):
        return " + ".join(template.format(python_name(name)) for name in names)

    def with_gradient(name, saved, attributes, forward, backward):
        args = f"(Tensor in_, {saved}{attributes})"
        taken = f"(Tensor in_, {saved}, Tensor result_grad{attributes})"
        passed = ", ".join(re.findall(r"(\w+)[,)]", taken))
        return op(
            name, args=args, output="Tensor(result)", backward=f"{name}_grad", **forward
        ) + gradient(
            f"{name}_grad",
            forward=name,
            args=taken,
            output="Tensor(in__grad)",
            composite=f"rule({passed}, in__grad)",
            **backward,
        )

    kernels = {"kernel": {"func": each("{}")}, "inplace": "(in_ -> result)"}
    by_formula = {"backward": "auto", "dtypes": "float32"}
    return "".join(
        [
            with_gradient(f"{prefix}1", each("Tensor {}"), "", kernels, {}),
            with_gradient(f"{prefix}2", "Tensor[] list_in", ", " + each("int {}"), {}, NO_KERNEL),
            op(f"{prefix}3", args="()", output=each("Tensor({})"), intermediate=names[0]),
            op(f"{prefix}4", args="()", output=each("Tensor[]({}){{1}}")),
            formula(
                f"sin(in_) * exp(in_) if in_ > 0 else {total('in_ * {}')}",
                f"{prefix}5",
                args=f"(Tensor in_, {each('float {}')})",
                **by_formula,
            ),
            formula(
                f"sin({total('{}')})", f"{prefix}6", args=f"({each('Tensor {}')})", **by_formula
            ),
        ]
    )


def as_functions(name):
    """Entries whose infer_meta, rule and invoked function have that name."""
    forward = op(f"f_{name}", infer_meta={"func": name}, backward=f"f_{name}_grad")
    keys = {"invoke": f"{name}(out_grad)", "composite": f"{name}(x, out_grad, x_grad)"}
    return forward + gradient(f"f_{name}_grad", **NO_KERNEL, forward=f"f_{name}", **keys)


def called(name):
    """Ops with that name, and with what the generator derives from it."""
    inplace = "(x -> out)" if python_name(name) == name else None
    return op(name, inplace=inplace, backward=f"{name}_grad") + gradient(
        f"{name}_grad", forward=name
    )


def with_text(text, index):
    literal = json.dumps(text, ensure_ascii=False).replace("\x85", r"\u0085")
    literal = literal.replace("\u2028", r"\u2028")
    args = f"(Tensor x, str s = {literal}, str[] many = {{{literal}, {literal}}})"
    quoted = {"doc": text, "args": args}
    return op(
        f"text{index}",
        **{k: json.dumps(v).replace(r"\ud83d\ude00", "😀") for k, v in quoted.items()},
    )


TEXTS = "".join(with_text(text, index) for index, text in enumerate(HOSTILE))
AS_OPS = "".join(map(called, AWKWARD))
ELSEWHERE = "".join(using(AWKWARD[start::4], f"group{start}_") for start in range(4))
ELSEWHERE += "".join(map(as_functions, ["class", "errno", "EOF", "std", "Tensor", "manual"]))
LOOKALIKES = "".join(
    [
        formula("x * x_element", "x", args="(Tensor x, Tensor x_element)"),
        *(formula("x", name) for name in ("twin", "twin_element", "Types", "run_elementwise")),
        op("two", kernel={"func": "a {dense -> dense} b {sparse_coo -> dense}"}),
        *(op(name) for name in ("two__1", "layouts_of_two__1", "outputs_of_two")),
        *map(called, ("a_b", "A_b")),
        op("nested", infer_meta={"func": "std::Meta"}, args="(Tensor x, str s)"),
        op("hidden", args="(Tensor _x, Tensor __func__, int __debug__)"),
        invoking("scale(x, 2)", "standard", backward="standard_grad"),
        gradient("standard_grad", **NO_KERNEL, forward="standard", invoke="standard(out_grad)"),
    ]
)


def test_docs_and_string_defaults_arrive_in_the_stub_unchanged(project):
    stub = ast.parse(project.output_of(TEXTS.encode())["__init__.pyi"])
    functions = [node for node in stub.body if isinstance(node, ast.FunctionDef)]
    for function, text in zip(functions, HOSTILE, strict=True):
        assert [ast.literal_eval(each) for each in function.args.defaults] == [text, (text, text)]
        (doc,) = function.body
        assert doc.value.value.replace("\n    ", "\n") == text.strip()


def test_stubs_pass_mypy(project, root, monkeypatch):
    pytest.importorskip("mypy")
    random = Random(0)
    random_ops = "".join(random_op(random, f"op{index}").text for index in range(60))
    project.generate(project.write((AS_OPS + TEXTS).encode()), out="hiding")
    project.generate(project.write(random_ops + ELSEWHERE + LOOKALIKES), out="plain")
    # Only the types that stubs name, as checking all of opwright and NumPy takes many seconds.
    names = "class Tensor: ...\nfrom opwright._dtypes import DTypeLike\n"
    project.write(
        names + "".join(f"{each}: DTypeLike\n" for each in DTYPES), "opwright/__init__.pyi"
    )
    project.write("class DTypeLike: ...\n", "opwright/_dtypes.pyi")
    project.write("from typing import Any\nREQUIRED: Any\n", "opwright/_interop/call.pyi")
    for name in ("torch", "jax", "paddle"):
        project.write("class Tensor: ...\nclass Array: ...\nclass dtype: ...\n", f"{name}.pyi")
        project.write("from typing import Any\n_functions_of: Any\n", f"opwright/{name}.pyi")
    # A framework's functions come from a table, whose results have no type.
    project.write("[mypy]\n[mypy-*.torch,*.jax,*.paddle]\nwarn_return_any = False\n", "mypy.ini")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    command = [sys.executable, "-m", "mypy", "--strict", "--no-site-packages", "hiding", "plain"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


@pytest.mark.parametrize("name", ["class", "lambda", "std", "exp", "my-ops", "2d", "_x", "é", ""])
def test_an_impossible_library_name_is_refused(project, name):
    run = project.run("check", project.write(op()), "--name", name)
    assert run.status == 2 and f"'{name}' cannot name both" in run.stderr


def compile_all(root, *arguments):
    script = [sys.executable, root / "scripts" / "compile_corpus", "--alone=0", *arguments]
    run = subprocess.run(script, capture_output=True, text=True)
    errors = re.findall(r".*(?:error|FAILED).*", run.stdout)
    assert run.returncode == 0, "\n".join(errors[:40]) + run.stderr


@pytest.mark.builds
def test_awkward_op_names_and_text_compile(project, root):
    compile_all(root, project.write((AS_OPS + TEXTS + LOOKALIKES).encode()))


@pytest.mark.builds
def test_awkward_names_of_arguments_outputs_and_functions_compile(project, root):
    compile_all(root, project.write(ELSEWHERE))


@pytest.mark.builds
@pytest.mark.parametrize("name", ["detail", "ops"])
def test_random_entries_compile_in_a_library_named_like_its_own_parts(project, root, name):
    random = Random(name)
    text = "".join(random_op(random, f"op{index}").text for index in range(6))
    compile_all(root, project.write(text + LOOKALIKES), f"--name={name}")
