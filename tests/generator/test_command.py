"""`show`, `generate`'s handling of its folder, and usage mistakes."""

import os
from pathlib import Path

import pytest

from generator.entries import formula, gradient, op
from opwright_gen import write


def test_show_gives_the_signature_what_is_saved_and_the_cpp(project):
    forward = op(
        doc="Shifts x.",
        args="(Tensor x, int by = 1)",
        infer_meta={"func": "UnchangedInferMeta", "param": "[x]"},
        backward="f_grad",
    )
    project.write(forward + gradient(no_need_buffer="x", composite="f_grad(x, out_grad, x_grad)"))
    assert project.run("show", "f", "ops.yaml").stdout == SHOWN


SHOWN = """\
f(x: Tensor, by: int = 1) -> out
  Shifts x.
  dtypes: float32, float64
  backward: f_grad, which saves x (shape only)

f_grad(x: Tensor, out_grad: Tensor, *, needs=None, into=None) -> x_grad
  dtypes: float32, float64
  backward: through its composite rule

C++ to implement:

#include "myops/op/f.h"

namespace myops::infer_meta {
// opwright has this one already.
void UnchangedInferMeta(const MetaTensor& x, MetaTensor* out);
void Meta(const MetaTensor& x, const MetaTensor& out_grad, MetaTensor* x_grad);
}

namespace myops::kernels {
template <typename T>
void f(const Context& ctx, const Tensor& x, int by, Tensor* out);
template <typename T>
void f_grad(const Context& ctx, const Tensor& x, const Tensor& out_grad, Tensor* x_grad);
OPWRIGHT_INSTANTIATE(f);
OPWRIGHT_INSTANTIATE(f_grad);
}

// Optional, in a .cu file.
namespace myops::cuda_kernels {
template <typename T>
void f(const Context& ctx, const Tensor& x, int by, Tensor* out);
template <typename T>
void f_grad(const Context& ctx, const Tensor& x, const Tensor& out_grad, Tensor* x_grad);
OPWRIGHT_INSTANTIATE(f);
OPWRIGHT_INSTANTIATE(f_grad);
}

namespace myops::composite {
void f_grad(const Tensor& x, const Tensor& out_grad, Tensor* x_grad);
}
"""


def test_show_says_which_gradient_the_author_must_check(project):
    project.write(op(backward="f_grad") + gradient(args="(Tensor out_grad)"))
    assert "must check the shape of: out_grad" in project.run("show", "f", "ops.yaml").stdout


def test_show_says_why_a_gradient_is_left_out(project):
    project.write(op(backward="f_grad") + gradient(args="(Tensor q, Tensor out_grad)"))
    assert "backward: none, as 'q' is not an input" in project.run("show", "f", "ops.yaml").stdout


def test_show_reads_the_standard_ops_by_default(project):
    shown = project.run("show", "tanh_").stdout
    assert "tanh_(x: Tensor) -> out" in shown and shown.endswith("There is no C++ to write.\n")
    assert "void tanh(const Context& ctx, const Tensor& x, Tensor* out);" in shown
    assert project.run("show", "matmull") == (
        1,
        "",
        "opwright: error: no op is called 'matmull'; did you mean 'matmul'?\n",
    )


def test_show_stops_at_errors(project):
    run = project.run("show", "f", project.write(formula("y")))
    assert (run.status, run.stdout, len(run.findings)) == (1, "", 1)


@pytest.mark.parametrize("arguments", [(), ("check",), ("generate", "ops.yaml"), ("frobnicate",)])
def test_usage_mistakes_exit_with_2(project, arguments):
    run = project.run(*arguments)
    assert run.status == 2 and "usage: opwright" in run.stderr


def identities(folder="out"):
    return {path: path.stat().st_ino for path in Path(folder).rglob("*") if path.is_file()}


def test_only_files_that_differ_are_replaced(project):
    project.output_of(op() + op("g"))
    before = identities()
    project.output_of("# A comment.\n\n" + op("g") + "\n" + op())
    assert identities() == before
    project.output_of(op(doc="New.") + op("g"))
    changed = {path.name for path, inode in identities().items() if inode != before[path]}
    modules = {"torch.py", "jax.py", "paddle.py"}
    assert changed == {"__init__.pyi", "bindings.cc", "dygraph_functions.h", *modules}


def test_what_is_no_longer_emitted_goes_and_other_files_stay(project):
    project.output_of(op())
    project.write("mine", "out/notes.txt")
    project.write("mine", "outside.txt")
    with open(f"out/{write.MANIFEST}", "a") as manifest:
        manifest.write("../outside.txt\n")
    files = project.output_of(formula("x"))
    assert files.pop("notes.txt") == "mine" and Path("outside.txt").exists()
    assert files == project.generate("ops.yaml", out="fresh") and not Path("out/op").exists()


def test_a_run_with_errors_leaves_the_output_alone(project):
    before = project.output_of(op())
    project.write(op("g") + op("h", optional="q"))
    assert project.run("generate", "ops.yaml", "--out", "out").status == 1
    assert project.read() == before


def test_a_full_disk_leaves_the_output_alone(project, monkeypatch):
    def fill_up(path, mode, **options):
        if mode == "wb" and path.endswith("3"):
            raise OSError(28, "No space left on device")
        return open(path, mode, **options)

    before = project.output_of(op())
    monkeypatch.setattr(write, "open", fill_up, raising=False)
    run = project.run("generate", project.write(op("g")), "--out", "out")
    assert (run.status, run.stderr) == (1, "opwright: error: [Errno 28] No space left on device\n")
    assert project.read() == before


@pytest.mark.parametrize("replacements", range(0, 12, 2))
def test_an_interrupted_run_leaves_whole_files_and_the_next_tidies_up(project, replacements):
    new = project.generate(project.write(op("g"), "new.yaml"), out="new")
    old = project.output_of(op())
    allowance = iter(range(replacements))

    def replace(source, target, replace=os.replace):
        if next(allowance, None) is None:
            raise KeyboardInterrupt
        replace(source, target)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "replace", replace)
        assert project.run("generate", "new.yaml", "--out", "out") == (130, "", "")
    for name, text in project.read().items():
        assert text in (old.get(name), new.get(name))
    # What a killed process leaves.
    project.write("half", "out/.opwright-stage-killed/0")
    assert project.generate("ops.yaml") == old


def test_an_output_path_that_is_a_file_is_an_error(project):
    run = project.run("generate", project.write(op()), "--out", "ops.yaml")
    assert run.status == 1 and run.stderr.startswith("opwright: error: ")


def test_generating_needs_no_temporary_folder(project, monkeypatch):
    expected = project.output_of(op())
    monkeypatch.setattr("tempfile.tempdir", "no such folder")
    assert project.generate("ops.yaml", out="again") == expected
