"""Which gradients refuse a direct call."""

import pytest

from generator.entries import NO_KERNEL, formula, gradient, op

SIZED = op(args="(Tensor x, int n)", backward="f_grad")
UNCHANGED = {"func": "UnchangedInferMeta"}
ALONE = "(Tensor out_grad)"
REFUSES = "a direct call needs 'checks_shapes'"

CHECKED = {
    "every argument": SIZED + gradient(args="(Tensor x, Tensor out_grad, int n)"),
    "the saved output": SIZED + gradient(args="(Tensor out, Tensor out_grad)"),
    "the key": SIZED + gradient(checks_shapes="true"),
    "a formula": SIZED + gradient(**NO_KERNEL, formula="x * out_grad"),
    "an op": SIZED + gradient(**NO_KERNEL, invoke="reshape(out_grad, x.shape())"),
    "nothing else to fit": SIZED + gradient(args=ALONE, infer_meta=UNCHANGED),
    "an output like the input": op(infer_meta=UNCHANGED, backward="f_grad") + gradient(args=ALONE),
    "a broadcast": formula("x + y", args="(Tensor x, Tensor y)", backward="f_grad") + gradient(),
}
UNCHECKED = {
    "a kernel": SIZED + gradient(),
    "a rule": SIZED + gradient(**NO_KERNEL, composite="r(x, out_grad, x_grad)"),
    "a function": SIZED + gradient(**NO_KERNEL, invoke="g_impl(x, out_grad)"),
    "an attribute to fit": SIZED + gradient(args="(Tensor out_grad, int n)"),
}


@pytest.mark.parametrize("text", CHECKED.values(), ids=CHECKED)
def test_it_may_be_called(project, text):
    run = project.run("show", "f", project.write(text))
    assert "f_grad(" in run.stdout and REFUSES not in run.stdout


@pytest.mark.parametrize("name", ["ops.yaml", "sparse_ops.yaml"])
@pytest.mark.parametrize("text", UNCHECKED.values(), ids=UNCHECKED)
def test_it_is_refused(project, text, name):
    files = project.output_of(text, name)
    assert any('refuse_unchecked("out_grad", out_grad);' in each for each in files.values())
    assert REFUSES in project.run("show", name.replace("ops.yaml", "f"), name).stdout


def test_every_standard_gradient_may_be_called(project, root):
    files = project.generate(root / "yaml", "--name", "opwright")
    assert [name for name, text in files.items() if "refuse_unchecked" in text] == []
