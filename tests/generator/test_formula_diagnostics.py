"""One minimal input for each finding about a formula. `»` marks where it must point."""
# ruff: noqa: E501

import pytest

from generator.entries import NO_KERNEL, formula, gradient, op


def of(text, **keys):
    return formula(text, args="(Tensor x, float alpha, str mode, int[] axes)", **keys)


G = formula("x * k", "g", args="(Tensor x, float k)")
ONLY_X = formula("x * y", "g", args="(Tensor x, Tensor y)", backward="g_grad") + gradient(
    "g_grad", **NO_KERNEL, forward="g", formula="out_grad"
)

# fmt: off
ERRORS = [
    (of("»' '"), "the formula is empty"),
    (of("x »× 2"), "a formula cannot hold '×'"),  # noqa: RUF001
    (of("x + »* 2"), "invalid formula: invalid syntax"),
    (of("x > 0 »? x:0"), "invalid formula: invalid syntax; write a conditional as 'a if test else b'"),
    (of("x * »lambda"), "invalid formula: invalid syntax; write the name 'lambda' as 'lambda_'"),
    (of("x *\n    »alfa"), "unknown name 'alfa'; did you mean 'alpha'?"),
    (of("x * »axes"), "a formula cannot use 'axes', which is of type int[]"),
    (of("»x ^ 2"), "'x ^ 2' works on bits, so 'dtypes' must have no floats; write a power as '**'"),
    (of("x * (»alpha ^ 2)"), "'alpha ^ 2' works on bits, so 'dtypes' must have no floats; write a power as '**'"),
    (of("»x & (x > 0)", dtypes="all"), "'x & (x > 0)' works on bits, so 'dtypes' must have no floats; join tests with 'and'"),
    (of("x + »logical_right_shift(8, 1)", dtypes="int8"), "'logical_right_shift(8, 1)' needs a tensor, as a number has no width; write '>>'"),
    (of("x * »expect(alpha, alpha > 0)"), "'expect' takes a value, a test and a message"),
    (of("»expect(alpha, x > 0, 'no')"), "'expect' takes a literal message, and can read no tensor or position"),
    (of("x * »expect(1, 1 > 2, 'it never holds')"), "it never holds"),
    (of("»polygamma(x, 2)"), "'polygamma' takes its order first, as a number or an attribute"),
    (of("»polygamma(-1, x)"), "the order of polygamma must be a whole number in [0, 2 ** 24)"),
    (of("»derivative(x, alpha)"), "'derivative' takes a value and a tensor input, without 'shapes'"),
    (of("»np.exp(x)"), "a formula cannot hold 'np.exp(x)'; call a function by its bare name, as in 'exp(x)'"),
    (of("»x[0]"), "a formula cannot hold 'x[0]'; subscripts need the key 'shapes'"),
    (of("»x in x"), "a formula cannot hold 'in'"),
    (of(f"x + »{'9' * 320}"), "this number is too large"),
    (of("x * »mode"), "a string can only be compared with '==' or '!='"),
    (of("x if »mode < 'a' else 0"), "a string attribute can only be compared with a literal, by == or !="),
    (of("0 if »x is None else x"), "'is' only tests an optional input, as in 'bias is None'"),
    (of("»tanhh(x)"), "unknown function 'tanhh'; did you mean 'tanh'?"),
    (of("»exp(x, 1)"), "'exp' takes 1 positional argument"),
    (of("exp(x)", dtypes="»int32"), "a formula with 'exp' needs floats, but 'dtypes' has others"),
    (of("x if floating else exp(x)", dtypes="»all"), "a formula with 'exp' needs floats, but 'dtypes' has others"),
    (of("x * 0.5", dtypes="»all"), "a formula with the number 0.5 needs floats, but 'dtypes' has others"),
    # Steps.
    (of({"out": "»t", "t": "x"}), "'t' is used before the step that gives it"),
    (of({"»alpha": "x", "out": "x"}), "the step 'alpha' has the name of an argument"),
    (of({"»outt": "x"}), "the formula does not give 'out'; is it 'outt'?"),
    # Calls of other ops.
    (of("»f(x)"), "the formula of 'f' would call itself, or too many others"),
    (op("g") + of("»g(x)"), "'g' is not a formula op with one output, so no formula can call it"),
    (G + of("»g(x, 1, 2)"), "'g' takes at most 2 arguments"),
    (G + of("»g(x)"), "'g' needs its argument 'k'"),
    (G + of("g(x, q=»1)"), "'g' cannot take the keyword 'q' here"),
    # Derivatives.
    (G + of("»g(x, 2)", backward="auto"), "'g' has no derivative that 'auto' can use"),
    (ONLY_X + of("»g(x, x)", backward="auto"), "'g' has no derivative in 'y'"),
    (of("x > 0", backward="»auto"), "'f' has no derivative: it maps no number to a number"),
    (formula("x * out_grad", args="(Tensor x, Tensor »out_grad)", backward="auto"), "'auto' needs the name 'out_grad'"),
]
# fmt: on


@pytest.mark.parametrize(("text", "message"), ERRORS, ids=[each[1] for each in ERRORS])
def test_error(project, text, message):
    project.expect_finding(text, f"error: {message}")
