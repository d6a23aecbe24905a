"""Users' formulas at the edges: absent inputs, overflow, structural zeros and large integers."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opwright
from opwright import ir, ops, tensor

pytestmark = pytest.mark.builds

# Each is also a Python expression, for mpmath.
TEXTBOOK = [
    "1 / (1 + exp(-x))",
    "x / (1 + exp(-x))",
    "exp(x) / (1 + exp(x))",
    "exp(-x) / (1 + exp(-x)) ** 2",
    "log(exp(x) + 1)",
    "log1p(exp(k * x)) / k",
    "x * tanh(log(1 + exp(x)))",
    "log(sigmoid(x))",
    "log(1 - 1 / (1 + exp(-x)))",
    "log(exp(x) + exp(x / 2))",
    "exp(x) - 1",
    "log(1 + abs(x))",
    "(exp(x) - exp(-x)) / (exp(x) + exp(-x))",
    "(exp(2 * x) - 1) / (exp(2 * x) + 1)",
    "log(cosh(x))",
    "0.5 * x * (1 + erf(x / sqrt(2)))",
    # These have no better spelling, and rely on being computed again.
    "log(k + exp(x))",
    "sqrt(1 + x * x)",
    "exp(-exp(-x / 4))",
]
FLOATS = {
    **{f"textbook{number}": formula for number, formula in enumerate(TEXTBOOK)},
    "in_steps": "{decay: exp(-x), below: 1 + decay, out: x / below}",
    "capped": "min(exp(x), 10) ** 2",
    "clipped": "clip(exp(x), 0, 10)",
    "rectified": "relu(10 - exp(x)) + max(log(abs(x)), 200)",
    "masked": "((x > 0) * sqrt(x) + sqrt(x * (x > 0))) / 2 + x",
    "softclip": "k * tanh(x / k)",
}
OPTIONAL = {
    "factor": "x * w",
    "divisor": "x + 1 / w",
    "exponent": "x ** w",
    "argument": "x + exp(w)",
    "tested": "x if w > 0 else -x",
    "half_guarded": "(x if w is None else x + w) * w",
    "respelt_into_a_sum": "exp(x) * exp(w)",
    "addend": "(x - w) * (1 + w)",
    "respelt_out_of_a_sum": "x + log(1 + w)",
    "guarded": "x if w is None else x * w",
    "guarded_in_logic": "-x if w is not None and w > 0 else x",
    "switched": "x * w if k > 2 else x",
}
INTEGERS = {
    "step": "x * 6364136223846793005 + 1442695040888963407",
    "folded": "x + (2 ** 62 + 1) - (9007199254740993 - 9007199254740992)",
    "shifted": "x + (n + 1) * 3",
    "chosen": "x if n == 9007199254740993 else x + 3 ** abs(n)",
    "below": "x < s",
    "below_300": "x < 300",
    "floored": "s if x < s else x",
    "times_200": "x * 200",
    "times_300": "x * 300",
}


def entries(formulas, args, keys):
    for name, formula in formulas.items():
        text = formula if formula.startswith("{") else f"'{formula}'"
        yield f"- {{op: {name}, args: '({args})', output: Tensor(out), formula: {text}, {keys}}}\n"


YAML = """
- op : pair
  args : (Tensor x)
  output : Tensor(twice), Tensor(logarithm), Tensor(power)
  formula : {twice: 2 * x, logarithm: log(x), power: x ** 1.5}
  dtypes : float32
  backward : auto

- op : pair_by_hand
  args : (Tensor x)
  output : Tensor(twice), Tensor(logarithm)
  formula : {twice: 2 * x, logarithm: log(x)}
  dtypes : float32
  backward : pair_by_hand_grad

- backward_op : pair_by_hand_grad
  forward : pair_by_hand
  args : (Tensor x, Tensor twice_grad, Tensor logarithm_grad)
  output : Tensor(x_grad)
  formula : 2 * twice_grad + logarithm_grad / x

- op : ratio
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  formula : exp(x) / (y + exp(x))
  dtypes : float32
  inplace : (x -> out)

- op : length
  args : (Tensor x, Tensor y)
  output : Tensor(out), Tensor(mean), Tensor(logarithm)
  formula : {out: sqrt(x * x + y * y), mean: (x * y) ** 0.25, logarithm: log(x * y)}
  backward : auto

- op : share
  args : (Tensor x, int total = 1)
  output : Tensor(out)
  invoke : scale(x, total / x.dims()[x.dims().size() / 2])
"""


@pytest.fixture(scope="module")
def library():
    only_float32 = "dtypes: float32, backward: auto"
    return opwright.load(
        "".join(
            [
                YAML,
                *entries(FLOATS, "Tensor x, float k = 2.0", "backward: auto"),
                *entries(
                    OPTIONAL, "Tensor x, Tensor w, float k = 2.0", f"optional: w, {only_float32}"
                ),
                *entries(INTEGERS, "Tensor x, int64_t n = 0, Scalar s = 0", "dtypes: integers"),
            ]
        )
    )


@pytest.fixture(params=[opwright.no_grad, opwright.composite_gradients], ids=["kernel", "rule"])
def mode(request):
    return request.param


def derivatives(op, values, count, dtype="float32"):
    x = tensor(values, dtype, requires_grad=True)
    results = [op(x)]
    for _ in range(count):
        results += opwright.grad(results[-1].sum(), x, create_graph=True)
    return [each.tolist() for each in results]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("number", range(len(TEXTBOOK)), ids=TEXTBOOK)
def test_a_textbook_spelling_is_right_in_both_tails(library, number, dtype, mode):
    mp = pytest.importorskip("mpmath")
    names = {**vars(mp), "k": 2, "sigmoid": lambda x: 1 / (1 + mp.exp(-x))}
    function = eval(f"lambda x: {TEXTBOOK[number]}", names)
    sizes = [2**-30, 0.5, 5.5, 20, 60, 89, 120, 400, 800]
    points = [sign * size for size in sizes for sign in (1, -1)]
    with mp.workdps(800 if "erf" not in TEXTBOOK[number] else 120):
        step = mp.mpf(2) ** -100
        values = [float(function(mp.mpf(x))) for x in points]
        slopes = [float((function(x + step) - function(x - step)) / (2 * step)) for x in points]
    op, gradient = (getattr(library, f"textbook{number}{end}") for end in ("", "_grad"))
    x = tensor(points, dtype)
    with mode():
        found = op(x), gradient(x, ops.full(x.shape, 1, dtype))
    rtol, atol = (2e-5, 1e-36) if dtype == "float32" else (1e-12, 1e-80)
    with np.errstate(over="ignore"):
        assert_allclose(found[0], np.array(values, dtype), rtol=rtol, atol=atol)
        # At the least points, the slope of an even function is a difference of larger terms.
        assert_allclose(found[1].numpy()[:2], slopes[:2], rtol=rtol, atol=rtol / 100)
        assert_allclose(found[1].numpy()[2:], np.array(slopes[2:], dtype), rtol=rtol, atol=atol)


def test_respelt_formulas_have_every_order(library):
    softplus = getattr(library, f"textbook{TEXTBOOK.index('log(exp(x) + 1)')}")
    expected = [[0, math.log(2), 1e30], [0, 0.5, 1], [0, 0.25, 0], [0, 0, 0]]
    assert_allclose(derivatives(softplus, [-1e30, 0, 1e30], 3), expected, rtol=1e-6)
    expected = [[0, 0, 200], [0, 0.5, 1], [0, 0.5, 0]]
    assert_allclose(derivatives(library.in_steps, [-200, 0, 200], 2), expected)


def test_a_square_that_overflows(library):
    root = getattr(library, f"textbook{TEXTBOOK.index('sqrt(1 + x * x)')}")
    assert_allclose(derivatives(root, [-3e30, 0], 2), [[3e30, 1], [-1, 0], [0, 1]], 1e-6, 1e-37)
    assert_allclose(derivatives(root, [1e300], 1, "float64"), [[1e300], [1]])


@pytest.mark.parametrize(
    ("dtype", "unit"), [("float32", 2.0**-76), ("float32", 2.0**-100), ("float64", 2.0**-600)]
)
def test_a_product_that_underflows(library, dtype, unit):
    x, y = (tensor([each * unit, 0, each], dtype) for each in (3, 4))
    length, mean, logarithm = library.length(x, y)
    assert_allclose(length, [5 * unit, 0, 5], rtol=1e-6)
    assert_allclose(mean, [12**0.25 * math.sqrt(unit), 0, 12**0.25], rtol=1e-6)
    assert_allclose(logarithm.numpy()[0], math.log(12) + 2 * math.log(unit), rtol=1e-6)
    one, zero = ops.full([3], 1, dtype), ops.full([3], 0, dtype)
    slopes = [each.numpy()[0] for each in library.length_grad(x, y, one, zero, zero)]
    assert_allclose(slopes, [0.6, 0.8], rtol=1e-6)


def test_a_division_of_integers_drops_no_fraction_of_a_real_number(library):
    x = tensor([1.0, 2.0])
    assert library.share(x, 6).tolist() == [3, 6]
    with pytest.raises(ValueError, match=r"write '1\.0 \* a / b' in 'invoke'.*0\.5"):
        library.share(x, 1)


def test_only_the_elements_that_overflowed_are_computed_again(library):
    calm = np.linspace(-5, 5, 6000, dtype="float32").reshape(-1, 3)
    y = tensor([1.0, 2.0, 3.0])
    expected, wild = library.ratio(tensor(calm), y).numpy().copy(), calm.copy()
    wild[::700], expected[::700] = [100, 1e30, np.nan], [1, 1, np.nan]
    for found in (library.ratio(tensor(wild), y), library.ratio_(tensor(wild), y)):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(("name", "value"), [("capped", 100), ("clipped", 10), ("rectified", 200)])
@pytest.mark.parametrize(("dtype", "x"), [("float32", 89), ("float64", 800)])
def test_a_losing_side_adds_nothing_at_any_order(library, name, value, dtype, x):
    op = getattr(library, name)
    assert derivatives(op, x, 3, dtype) == [value, 0, 0, 0]
    assert getattr(library, f"{name}_grad")(tensor(x, dtype), tensor(1, dtype)).item() == 0


def test_a_decomposed_gradient_leaks_no_nan_when_it_is_differentiated(library):
    cases = [(library.capped, 89, 0), (lambda x: library.pair_by_hand(x)[0] ** 2, 0, 8)]
    for function, at, expected in cases:
        x = tensor(at, "float32")
        gradient = ir.grad(ir.trace(function, x)).decompose()
        assert derivatives(lambda x, g=gradient: g(x)[0], at, 1)[1] == expected


def test_a_product_with_a_test_is_a_choice(library):
    found = derivatives(library.masked, [-1, 0, 4, np.nan], 2)
    assert [each[:3] for each in found] == [[-1, 0, 6], [1, 1, 1.25], [0, 0, -1 / 32]]
    assert math.isnan(found[0][3])


@pytest.mark.parametrize("name", ["pair", "pair_by_hand"])
def test_an_unused_output_adds_nothing(library, name, mode):
    op, gradient = getattr(library, name), getattr(library, f"{name}_grad")
    expected = [[0, 4], [0, -8], [8, 8], [0, 0]]
    assert derivatives(lambda x: op(x)[0] ** 2, [0, -1], 3) == expected
    x = tensor([0.0, -1.0])
    zeros = [ops.full([2], 0.0)] * (len(op(x)) - 1)
    with mode():
        assert gradient(x, ops.full([2], 1.0), *zeros).tolist() == [2, 2]


def test_a_gradient_that_happens_to_be_zero_still_has_a_derivative(library):
    x, one, zero = tensor(4.0), tensor(1.0), tensor(0.0, requires_grad=True)
    (found,) = opwright.grad(library.pair_grad(x, one, zero, zero), zero)
    assert found.item() == 1 / 4 + 3


@pytest.mark.parametrize("name", list(OPTIONAL)[:7])
def test_an_absent_input_is_only_ever_an_addend(library, name, mode):
    x = tensor([2.0])
    with pytest.raises(ValueError, match=f"{name}: w is None.*'w is None'"):
        getattr(library, name)(x, None)
    with mode(), pytest.raises(ValueError, match=f"{name}_grad: w is None"):
        getattr(library, f"{name}_grad")(x, None, x)


@pytest.mark.parametrize("name", list(OPTIONAL)[7:])
def test_an_absent_input_that_is_added_or_never_reached(library, name):
    assert derivatives(lambda x: getattr(library, name)(x, None), 3.0, 1) == [3, 1]


def test_an_attribute_decides_whether_an_input_is_needed(library):
    with pytest.raises(ValueError, match="w is None"):
        library.switched(tensor(1.0), None, 3.0)


def test_integers_never_pass_through_doubles(library):
    one, big = tensor(1), 2**53 + 1
    assert library.step(one).item() == 7806831264735756412
    assert library.folded(one).item() == 2**62 + 1
    assert library.shifted(one, big + 1).item() == 1 + (big + 2) * 3
    assert library.chosen(one, big).item() == 1
    assert library.chosen(one, -39).item() == 1 + 3**39
    assert library.below(tensor([big - 1, big]), s=big).tolist() == [True, False]


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "int64"])
def test_integers_compare_with_any_number(library, dtype):
    x = tensor([0, 2, 3, 255], dtype)
    for s in (2.5, -1, 256, 1e39, -np.inf, np.nan):
        assert library.below(x, s=s).tolist() == [each < s for each in x.tolist()]
    assert library.below_300(x).tolist() == [True] * 4
    assert library.floored(x, s=-np.inf).tolist() == x.tolist()


def test_only_the_dtypes_that_cannot_hold_a_literal_refuse_it(library):
    for dtype in ("uint8", "int16", "int32"):
        assert library.times_200(tensor(1, dtype)).item() == 200
    with pytest.raises(ValueError, match=r"times_200: a number in the formula is 200.* int8"):
        library.times_200(tensor(1, "int8"))
    assert library.below_300(tensor([-128, 127], "int8")).tolist() == [True, True]


def test_a_number_that_integers_cannot_hold_is_refused(library):
    assert library.times_300(tensor(2, "int32")).item() == 600
    with pytest.raises(ValueError, match=r"times_300: a number in the formula is 300.*uint8"):
        library.times_300(tensor(2, "uint8"))
    with pytest.raises(ValueError, match=r"step: .*does not fit a tensor of int32"):
        library.step(tensor(1, "int32"))
    with pytest.raises(ValueError, match=r"a number made from n.*does not fit"):
        library.shifted(tensor(1), 2**62)
    with pytest.raises(ValueError, match="s is inf"):
        library.floored(tensor(1), s=np.inf)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_attributes_beyond_float32(library, dtype, mode):
    x, one = tensor([2.0, 0.0], dtype), ops.full([2], 1, dtype)
    assert library.softclip(x, 1e39).tolist() == [2, 0]
    assert library.softclip(x, 1e-50).tolist() == [0, 0]
    with mode():
        assert library.softclip_grad(x, one, 1e300).tolist() == [1, 1]
        assert library.softclip_grad(x, one, 1e-50).tolist() == [0, 1]
