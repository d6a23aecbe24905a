"""One minimal input for each finding about how entries fit together. `»` marks its place."""
# ruff: noqa: E501

import pytest

from generator.entries import NO_KERNEL, formula, gradient, invoking, op

LEFT_OUT = "; 'f_grad' is left out"
WITH_AXIS = op(args="(Tensor x, int axis = 0)")
TWO = op(args="(Tensor x, Tensor y)")
TWO_OUTPUTS = op(output="Tensor(out), Tensor(aux)")
LISTS = op(args="(Tensor[] x)")


def line(args, outputs="Tensor(out)", **keys):
    return gradient(forward=f"f ({args}) -> {outputs}", **keys)


# fmt: off
ERRORS = [
    (op("g") + invoking("»g(x, x)"), "'g' takes 1 arguments, not 2"),
    (op("g") + invoking("»g()"), "'g' needs its argument 'x'"),
    (op("g") + invoking("g(x.»dtype())"), "'g' takes Tensor for 'x', not DataType"),
    (op("g") + invoking("»g(x)", output="Tensor(a), Tensor(b)"), "'g' does not return the outputs of 'f'"),
    (invoking("f(x)", "g") + invoking("»g(x)"), "'f' would invoke itself"),
    (invoking("h(x)") + invoking("»h(x)", "g", output="Tensor(a), Tensor(b)"), "'f' gives 'h' the same arguments, but expects other outputs"),
    (op("lambda") + op("»lambda_"), "the Python function 'lambda_' is also generated for 'lambda' at ops.yaml:1:8; rename the op"),
    (op("»lambda", inplace="(x -> out)"), "the Python function 'lambda_' would be generated twice; rename the op"),
    (op(output="Tensor(a), Tensor(b)", intermediate="a") + op("»f_intermediate"), "the Python function 'f_intermediate' is also generated for 'f' at ops.yaml:1:8; rename the op"),
    (formula("x", backward="»auto") + op("f_grad"), "'auto' derives 'f_grad', which is declared at ops.yaml:6:8"),
]

WARNINGS = [
    (op() + op("»f"), "'f' is also declared at ops.yaml:1:8; they are the same"),
    (op(inplace="(»x -> out)") + op("f_"), "'f_' has an entry of its own, so 'inplace' is ignored"),
    (op(backward="»f_grd") + gradient(), "no backward entry is called 'f_grd'; did you mean 'f_grad'?"),
    (op() + op("g", backward="»f_grad") + gradient(), "'f_grad' is the gradient of 'f', not of 'g'"),
    (op("relu") + gradient(forward="»reluu"), "'f_grad' is left out, as no op 'reluu' leads to it; did you mean 'relu'?"),
    # The `forward` line against the op.
    (op() + gradient(forward="»f () -> Tensor"), "'forward' gives 'f' 0 arguments, but it has 1" + LEFT_OUT),
    (TWO_OUTPUTS + gradient(forward="»f (Tensor x) -> Tensor"), "'forward' gives 'f' 1 outputs, but it has 2" + LEFT_OUT),
    (op() + line("Tensor x", "Tensor[](»out)"), "'out' is a list in only one of 'forward' and 'f'" + LEFT_OUT),
    (WITH_AXIS + line("Tensor x, str »axis"), "'forward' gives 'axis' the type str, but 'f' has int" + LEFT_OUT),
    (WITH_AXIS + line("Tensor x, Scalar »axis"), "'forward' gives 'axis' the type Scalar, but 'f' has int"),
    (WITH_AXIS + line("Tensor x, int »axis = 1"), "'f' has another default for 'axis', which is the one used"),
    (WITH_AXIS + line("Tensor x, int »dim"), "'forward' calls it 'dim', but 'f' calls it 'axis'"),
    (TWO + line("Tensor a, Tensor »a"), "'forward' has 'a' twice" + LEFT_OUT),
    (TWO + line("Tensor »y, Tensor x"), "'forward' calls it 'y', but 'f' calls it 'x', and has 'y' elsewhere" + LEFT_OUT),
    # The entry against that line.
    (op() + gradient(args="(Tensor »outgrad)"), "'outgrad' is not an input, output or output gradient of 'f'; did you mean 'out_grad'?" + LEFT_OUT),
    (WITH_AXIS + gradient(args="(Tensor out_grad, int »axes)"), "'axes' is not an attribute of 'f'; did you mean 'axis'?" + LEFT_OUT),
    (WITH_AXIS + gradient(args="(Tensor out_grad, str »axis)"), "'axis' has the type str, but int in 'f'" + LEFT_OUT),
    (op() + gradient(args="(Tensor[] »out_grad)"), "'out_grad' is a list in only one of this entry and 'f'" + LEFT_OUT),
    (op(optional="x") + gradient(args="(Tensor »x, Tensor out_grad)"), "'x' is optional in 'f', but required here"),
    (op() + gradient("»f_grad", args="(Tensor x)"), "'f_grad' takes no gradient of an output" + LEFT_OUT),
    (op() + gradient(output="Tensor(»xgrad)"), "'xgrad' is not the gradient of an input of 'f'; did you mean 'x_grad'?" + LEFT_OUT),
    (op() + gradient(output="Tensor[](»x_grad){1}"), "only one of 'x_grad' and 'x' is a list" + LEFT_OUT),
    (LISTS + gradient(args="(Tensor out_grad)", output="Tensor[](»x_grad)"), "the list 'x_grad' needs a size" + LEFT_OUT),
    (TWO + gradient(**NO_KERNEL, output="Tensor(»y_grad)", formula="out_grad"), "'y_grad' is summed to the shape of 'y', which must be in 'args'" + LEFT_OUT),
    (op() + gradient(**NO_KERNEL, invoke="»f()"), "'f' needs its argument 'x'" + LEFT_OUT),
    # Rules.
    (op() + gradient(composite="r(x, »outgrad, x_grad)"), "'composite' passes 'outgrad', which this entry does not have; did you mean 'out_grad'? the rule is left out"),
    (op() + gradient(composite="r(x, out_grad, »1)"), "'composite' takes only names; the rule is left out"),
    (op() + gradient(composite="»r(x, out_grad)"), "a rule is given every argument and then every output: (x, out_grad, x_grad)"),
    (TWO_OUTPUTS + gradient(output_grads="r(»q, x_grad)"), "'output_grads' passes 'q', which this entry does not have; the rule is left out"),
    (TWO_OUTPUTS + gradient(output_grads="»r(aux_grad)"), "'output_grads' takes an output's gradient and an input's, each once; the rule is left out"),
    (TWO_OUTPUTS + gradient(output_grads="»r(out_grad, x_grad)"), "'output_grads' takes 'out_grad', which the entry itself takes; the rule is left out"),
]
# fmt: on


@pytest.mark.parametrize(("text", "message"), ERRORS, ids=[each[1] for each in ERRORS])
def test_error(project, text, message):
    project.expect_finding(text, f"error: {message}")


@pytest.mark.parametrize(("text", "message"), WARNINGS, ids=[each[1] for each in WARNINGS])
def test_warning_which_strict_makes_an_error(project, text, message):
    project.expect_finding(text, f"warning: {message}")
    assert "def " in project.generate("ops.yaml")["__init__.pyi"]
    strict = project.run("generate", "ops.yaml", "--strict", "--out", "strict")
    assert strict.status == 1 and strict.findings[0].endswith(f"error: {message}")
    assert project.read("strict") == {}


def test_an_entry_with_an_error_is_not_also_called_missing(project):
    assert len(project.check(op(backward="f_grad") + gradient(optional="q")).findings) == 1


def test_an_eager_op_cannot_invoke_a_fused_op_that_has_no_eager_code(project):
    project.write(op("g"), "fused_ops.yaml")
    project.write(invoking("g(x)"))
    assert project.run("check", "fused_ops.yaml", "ops.yaml").findings == [
        "ops.yaml:4:12: error: 'g' has no eager code, as it lacks support_dygraph_mode"
    ]


def test_the_list_of_primitives_is_checked(project):
    project.write(op("relu"))
    project.write("- relu\n- reluu\n- relu\n", "primitive.yaml")
    assert project.run("check", "ops.yaml", "primitive.yaml").findings == [
        "primitive.yaml:2:3: warning: 'reluu' is not an op; did you mean 'relu'?",
        "primitive.yaml:3:3: warning: 'relu' is listed twice",
    ]
