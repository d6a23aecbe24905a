"""One minimal input for each finding about a composite op. `»` marks where it must point."""
# ruff: noqa: E501

import textwrap

import pytest

from generator.entries import NO_KERNEL, gradient, invoking, op

ARGS = "(Tensor x, int n, float alpha, str mode, int[] axes)"


def composite(text, name="f", /, **keys):
    lines = "|\n" + textwrap.indent(text, "    ")
    return op(name, **{**NO_KERNEL, "args": ARGS, "composite": lines, **keys})


def rerun(**keys):
    return gradient(**NO_KERNEL, composite="»auto", **keys)


RANDOM = "uniform([], x.dtype, 0, 1, 0)"

# fmt: off
ERRORS = [
    (composite("y = x\nout = y + »* 2"), "invalid composite: invalid syntax"),
    (composite("y = x\nout = y * »alfa"), "'alfa' has no value here; did you mean 'alpha'?"),
    (composite("if n:\n  y = x\nout = »y"), "'y' has no value here"),
    (composite("»if n:\n  out = x"), "the composite does not give 'out' on every branch"),
    (composite("»y = x"), "the composite does not give 'out'"),
    (composite("out = x\n»return out"), "give this a name, as in 'out = ...'"),
    (composite("out = x\n»out += 1"), "a composite cannot write in place; write 'y = y + ...'"),
    (composite("»while n:\n  out = x"), "a composite's lines are assignments, 'if', 'for', 'assert' and 'raise'"),
    (composite("»for a in axes:\n  out = x"), "the composite does not give 'out' on every branch"),
    (composite("for a in »n:\n  out = x"), "'for' takes a list, not int"),
    (composite("".join(f"{' ' * n}for {'»' * (n == 4)}a in axes:\n" for n in range(5)) + "     out = x"), "loops nest at most 4 deep"),
    (composite("»raise KeyError('a')"), "'raise' takes one of ValueError, TypeError, IndexError, NotImplementedError, with a message"),
    (composite("assert n, »f'é {x}'"), "a message cannot show Tensor"),
    (composite("assert n, 'é'; out = »z"), "'z' has no value here"),
    (composite("»nothing(x)"), "no op is called 'nothing'"),
    (composite("»add_(x, x)"), "no op is called 'add_'; a composite cannot write in place"),
    (composite("»x.sum()"), "call an op by its name alone, as in 'reshape(x, shape)'"),
    (composite("»x.T"), "a tensor here has only shape, ndim, size, dtype, place; call ops by name"),
    (composite("»x[0]"), "only a list takes a subscript here; call an op such as 'slice'"),
    (composite("»x @ x"), "a composite lacks this operator; for tensors, call the op by its name"),
    (composite("x if »x > 0 else -x"), "a test cannot read a tensor; call 'where', or write 'is not None'"),
    (composite("»matmul(x)"), "'matmul' needs its argument 'y'"),
    (composite("matmul(x, »None)"), "'y' of 'matmul' cannot be None"),
    (composite("sum(x, »keepdims=True)"), "'sum' has no argument 'keepdims'; did you mean 'keepdim'?"),
    (composite("maximum(»1, 0)"), "'x' of 'maximum' takes Tensor, not int; make one with 'full_like'"),
    (composite("matmul(x, »0)"), "'y' of 'matmul' takes Tensor, not int; make one with 'full_like'"),
    (composite("reshape(x, »[n / 2])"), "'shape' of 'reshape' takes int, not float"),
    (composite("cast(x, »'flaot32')"), "unknown dtype 'flaot32'; did you mean 'float32'?"),
    (composite("»topk(x, n)"), "this gives several results; unpack them, as in 'a, b = ...'"),
    (composite("»a, b, out = topk(x, n)"), "this call gives 2 results, not 3"),
    (composite("k = 1\nk = »0.5"), "'k' takes int, not float"),
    (composite("x * (»n or 2)"), "'and' or 'or' takes bool, not int"),
    (composite("x * (»axes == 1)"), "a list can be compared only with a list"),
    (composite(f"{RANDOM} - »{RANDOM}"), "give each op that is not pure a line of its own"),
    (composite(f"x * {RANDOM}", backward="»auto"), "'auto' would run 'f' again, but 'uniform' is not pure; without 'backward', autograd goes through its steps"),
    (composite("g(x)", args="(Tensor x)") + composite("f(x)", "»g", args="(Tensor x)"), "'g' would call itself, through 'f'"),
    (composite("g(x)", args="(Tensor x)") + invoking("f(x)", "»g"), "'g' would call itself, through 'f'"),
    (composite("»x", dtypes="floats"), "'dtypes' cannot stand beside this 'composite', whose ops decide that"),
    (op("»f", through_steps="true"), "'through_steps' belongs in an op that is 'composite'"),
    (op(backward="f_grad") + gradient(**NO_KERNEL, composite="x_grad = x * out_grad", no_need_buffer="»x"), "the steps need more of 'x' than its shape"),
    (op(backward="f_grad") + gradient(**NO_KERNEL, composite="»y = out_grad"), "the composite does not give 'x_grad'"),
    (op(**NO_KERNEL, composite="{func : g}", backward="»auto"), "'auto' would run 'f' again, so that needs 'pure : true'"),
    (composite("x", backward="f_grad") + rerun(), "'auto' runs 'f' again, so it needs 'int n'"),
    (composite("x", backward="f_grad") + gradient(**NO_KERNEL, composite="auto", backward="»g"), "with 'composite : auto', every order follows from the steps"),
    (composite("x * (»(n in [1, 2]) in [0, 1])"), "give the operand that is compared several times a name"),
    (composite("a, b = »1, 0.5"), "these have different types, so give each a line of its own"),
    (op(backward="f_grad") + rerun(), "'auto' needs 'f' to be a composite op"),
    (composite("x * 2", "»f", args="(Tensor x)") + gradient(), "'f' would have the gradient of its steps, and not 'f_grad'; add 'backward : f_grad'"),
]
# fmt: on


@pytest.mark.parametrize(("marked", "message"), ERRORS, ids=[message for _, message in ERRORS])
def test_error(project, marked, message):
    project.expect_finding(marked, f"error: {message}")


def test_lines_that_yaml_joined(project):
    run = project.check(op(**NO_KERNEL, composite="y = x\n    out = y"))
    assert "start the value with '|' to keep its lines" in run.findings[0]


def test_shared_callees_are_looked_at_once(project):
    levels = [composite("exp(x)", name, args="(Tensor x)") for name in ("a0", "b0")]
    for n in range(40):
        steps = f"a{n}(x) + b{n}(x)"
        levels += [composite(steps, f"{name}{n + 1}", args="(Tensor x)") for name in "ab"]
    assert (
        "a40" in project.generate(project.write("".join(levels)), "--name", "deep")["__init__.pyi"]
    )


def test_nesting_is_limited(project):
    run = project.check(composite("exp(" * 100 + "x" + ")" * 100))
    assert "deeper than the limit of 64" in run.findings[0]
