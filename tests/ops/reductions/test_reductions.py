"""Sums, extremes, products and running sums."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright
from gradients import both_paths, evaluate
from opwright import ops, tensor
from opwright._dtypes import BY_NAME
from samples import spread

NAN, INF = math.nan, math.inf
DTYPES = list(BY_NAME)
EXTREMES = {"max": np.max, "min": np.min, "amax": np.max, "amin": np.min}

# Short and long rows, wide columns, axes with gaps between them, and axes of size one.
LAYOUTS = [
    ((3, 37, 5), (1,)),
    ((5, 67), (1,)),
    ((4, 2100), (0,)),
    ((2, 40001), (1,)),
    ((3, 4, 5, 7), (0, 2)),
    ((3, 1, 5, 7), (0, 2)),
    ((3, 4, 5, 7), (-1, 1)),
    ((7, 11), (0, 1)),
    ((4, 1), (1,)),
]


def leaf(values, dtype="float64"):
    return tensor(values, dtype, requires_grad=True)


def gradient(function, values, seed=None, *, by_rule=False, dtype="float64"):
    x = leaf(values, dtype)
    out = function(x)
    seed = np.ones(out.shape) if seed is None else seed
    seed = opwright.tensor(seed, dtype=dtype)
    return opwright.grad([out], [x], [seed], create_graph=by_rule)[0].numpy()


kernel_and_rule = pytest.mark.parametrize("by_rule", [False, True], ids=["kernel", "rule"])


@pytest.mark.parametrize("dtype", DTYPES)
def test_extremes_and_truths_match_numpy(dtype):
    for shape, axis in LAYOUTS:
        low = 0 if dtype in ("bool", "uint8") else -100
        x = ops.cast(opwright.tensor(np.round(spread(*shape, low=low, high=100))), dtype)
        for name, reference in EXTREMES.items():
            out = getattr(ops, name)(x, axis)
            assert out.dtype == x.dtype
            np.testing.assert_array_equal(out.numpy(), reference(x.numpy(), axis), strict=True)
        rare = spread(*shape, low=0, high=1) < 1 / math.prod(shape[each] for each in axis)
        for name, values in (("any", rare), ("all", ~rare)):
            out = getattr(ops, name)(ops.cast(opwright.tensor(values), dtype), axis, True)
            expected = getattr(np, name)(values, axis, keepdims=True)
            np.testing.assert_array_equal(out.numpy(), expected, strict=True)
        found = ops.argmin(x, axis[0]).numpy()
        np.testing.assert_array_equal(found, np.argmin(x.numpy(), axis[0]))


@kernel_and_rule
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("shape", "axis"), LAYOUTS)
def test_values_and_gradients_match_numpy(shape, axis, dtype, by_rule):
    x = spread(*shape, low=0.99, high=1.01).astype(dtype).astype("float64")
    tied = np.round(spread(*shape))
    product = x.prod(axis, keepdims=True)
    total = np.log(np.exp(x).sum(axis, keepdims=True))
    largest, smallest = (tied == each(tied, axis, keepdims=True) for each in (np.max, np.min))
    largest, smallest = (each / each.sum(axis, keepdims=True) for each in (largest, smallest))
    seed = spread(*total.shape, seed=1)
    tolerance = {"rtol": 1e-3 if dtype == "float32" else 1e-10}
    for function, values, out, slope in [
        (lambda t: ops.prod(t, axis, True, False), x, product, product / x),
        (lambda t: ops.logsumexp(t, axis, True), x, total, np.exp(x - total)),
        (lambda t: ops.max(t, axis, True), tied, None, largest),
        (lambda t: ops.min(t, axis, True), tied, None, smallest),
        (lambda t: ops.amax(t, axis, True), tied, None, largest),
        (lambda t: ops.amin(t, axis, True), tied, None, smallest),
    ]:
        if out is not None:
            np.testing.assert_allclose(function(leaf(values, dtype)).numpy(), out, rtol=1e-6)
        found = gradient(function, values, seed, by_rule=by_rule, dtype=dtype)
        np.testing.assert_allclose(found, seed * slope, **tolerance)


@pytest.mark.parametrize("name", EXTREMES)
@pytest.mark.parametrize("position", [0, 31, 33, 99])
def test_nan_is_the_extreme(name, position):
    x = spread(2, 100)
    x[0, position] = NAN
    expected = EXTREMES[name](x, 1)
    np.testing.assert_array_equal(getattr(ops, name)(opwright.tensor(x), [1]).numpy(), expected)
    np.testing.assert_array_equal(getattr(ops, name)(opwright.tensor(x.T), [0]).numpy(), expected)
    assert ops.argmin(opwright.tensor(x), 1).numpy()[0] == position


@kernel_and_rule
def test_gradients_at_nan_and_infinity(by_rule):
    def of(op, values, seed=None):
        return gradient(op, values, seed, by_rule=by_rule)

    np.testing.assert_array_equal(of(ops.max, [1, NAN, 3]), [0, 1, 0])
    np.testing.assert_array_equal(of(ops.amax, [1, NAN, 3]), [NAN, NAN, NAN])
    np.testing.assert_array_equal(of(ops.amax, [-INF, -INF]), [0.5, 0.5])
    for op in (ops.min, ops.amin):
        np.testing.assert_array_equal(of(op, [2, 1, 3], INF), [0, INF, 0])


@pytest.mark.parametrize("traced", [False, True], ids=["kernel", "rule"])
@pytest.mark.parametrize("name", EXTREMES)
def test_reduce_all_overrides_the_axes_of_a_gradient(name, traced):
    values = np.array([[1.0, 5.0], [7.0, 3.0]])
    x = opwright.tensor(values)
    out, seed = getattr(ops, name)(x), opwright.tensor(np.float64(2), requires_grad=traced)
    found = getattr(ops, f"{name}_grad")(x, out, seed, axis=[0], reduce_all=True)
    np.testing.assert_array_equal(found.numpy(), 2.0 * (values == EXTREMES[name](values)))


def test_reduce_all_overrides_the_axes_of_logsumexp():
    x = spread(2, 3)
    out = ops.logsumexp(opwright.tensor(x), [0], True, True)
    assert (out.shape, out.dtype) == ((1, 1), "float64")
    np.testing.assert_allclose(out.item(), np.log(np.exp(x).sum()))


@pytest.mark.parametrize("values", [[2, 0, 3, 5, 7], [0, 2, 3, 0, 5], [0, 0, 3, 0, 5], [0, 0, 0]])
def test_derivatives_of_prod_at_zeros(values):
    x = leaf(values)
    for taken in itertools.permutations(range(len(values)), 2):
        result = ops.prod(x, [], False, False)
        for index in taken:
            (slopes,) = opwright.grad([result], [x], create_graph=True)
            result = (slopes * opwright.tensor(np.eye(len(values))[index])).sum()
        expected = [
            0 if last in taken else math.prod(np.delete(values, [*taken, last]))
            for last in range(len(values))
        ]
        assert opwright.grad([result], [x])[0].numpy().tolist() == expected


@kernel_and_rule
def test_gradient_of_prod_survives_an_underflow(by_rule):
    found = gradient(lambda x: ops.prod(x, [], False, False), [1e-200, 1e-200], by_rule=by_rule)
    assert found.tolist() == [1e-200, 1e-200]


@pytest.mark.parametrize(
    ("dtype", "values", "result"),
    [
        ("bool", [1, 1], "int64"),
        ("uint8", [200, 3], "int64"),
        ("int32", [2**20 + 1, -(2**20)], "int32"),
        ("int64", [2**40 + 1, 2**40], "int64"),
    ],
)
def test_integer_products_wrap_around(dtype, values, result):
    x = np.array(values, dtype)
    out = ops.prod(opwright.tensor(x), [], False, False)
    np.testing.assert_array_equal(out.numpy(), x.prod(dtype=result), strict=True)


def test_empty_reductions_give_the_identity():
    x = opwright.tensor(np.zeros((0, 2)))
    assert ops.prod(x, [0], False, False).numpy().tolist() == [1, 1]
    assert ops.logsumexp(x, [0]).numpy().tolist() == [-INF, -INF]
    assert (ops.all(x).item(), ops.any(x).item()) == (True, False)


def test_logsumexp_at_the_limits():
    rows = [[1000, 1000], [-1000, -INF], [-INF, -INF], [INF, 0], [INF, INF], [NAN, INF]]
    out = ops.logsumexp(opwright.tensor(rows, dtype="float32"), [1])
    np.testing.assert_allclose(out.numpy(), [1000 + math.log(2), -1000, -INF, INF, INF, NAN])


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "int64", "float32", "float64"])
@pytest.mark.parametrize(("shape", "axis"), [((3, 37, 5), 1), ((5, 67), -1), ((3, 1025), 0)])
def test_cumsum_matches_numpy(shape, axis, dtype):
    x = np.round(spread(*shape, low=0, high=200)).astype(dtype)
    result = "int64" if dtype == "bool" else dtype
    for exclusive, reverse in itertools.product((False, True), repeat=2):
        turn = (lambda a: np.flip(a, axis)) if reverse else (lambda a: a)
        expected = turn(np.cumsum(turn(x), axis, dtype=result))
        expected = expected - x if exclusive else expected
        out = ops.cumsum(opwright.tensor(x), axis, False, exclusive, reverse)
        np.testing.assert_array_equal(out.numpy(), expected, strict=True)


def test_exclusive_cumsum_leaves_out_an_infinity():
    out = ops.cumsum(opwright.tensor([1, INF, 2]), exclusive=True)
    assert out.numpy().tolist() == [0, 1, INF]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_floats_accumulate_widely(dtype):
    ones = ops.full([4096], 1, dtype)
    out = ops.cumsum(ones)
    assert (out.dtype, out.numpy()[-1]) == (ones.dtype, 4096)
    assert ops.logsumexp(ones).item() == pytest.approx(1 + math.log(4096), rel=2**-8)
    assert ops.log_softmax(ones).numpy()[0] == pytest.approx(-math.log(4096), rel=2**-8)


def test_bad_arguments_are_named():
    x, row = opwright.tensor(spread(2, 3)), opwright.tensor(spread(3))
    empty = opwright.tensor(np.zeros((0, 3)))
    for call, error, message in [
        (lambda: ops.max(empty, [0]), ValueError, "max: .*nothing to choose from on axis 0"),
        (lambda: ops.amin(empty), ValueError, "amin: .*nothing to choose"),
        (lambda: ops.argmin(empty, 0), ValueError, "argmin: .*nothing to choose"),
        (lambda: ops.min(x, [2]), IndexError, r"min: axis must be in \[-2, 1\]"),
        (lambda: ops.any(x, [1, -1]), ValueError, "names an axis twice"),
        (lambda: ops.cumsum(x, 1, True), IndexError, r"axis must be in \[-1, 0\]"),
        (lambda: ops.cumsum(x, 0.5), TypeError, "axis must be an int"),
        (lambda: ops.mean(opwright.tensor([1, 2])), NotImplementedError, "no kernel"),
        (lambda: ops.max_grad(x, row, row, [0], False, True), ValueError, "must have shape"),
        (lambda: ops.prod_grad(x, row, x, [0], False, False), ValueError, "out_grad must have"),
        (lambda: ops.cumsum_grad(x, x, 0, True), ValueError, "out_grad must have shape"),
        (lambda: ops.log_softmax_grad(x, row), ValueError, "out_grad must have shape"),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.parametrize("shape", [(3, 37, 5, 2), (2, 70_001), (1031, 1, 515)])
def test_sum_and_mean_over_every_set_of_axes(shape):
    array = spread(*shape)
    for count in range(1, len(shape) + 1):
        for axes in itertools.combinations(range(len(shape)), count):
            assert_allclose(ops.sum(tensor(array), axes), array.sum(axes), atol=1e-9)
            strided = opwright.from_dlpack(array.T)
            assert_allclose(
                strided.mean(axes, keepdims=True), array.T.mean(axes, keepdims=True), atol=1e-12
            )


def test_sums_accumulate_in_a_wider_type():
    assert ops.mean(ops.full([70_000], 1, "float16")).item() == 1
    assert ops.sum(ops.full([1000], 1, "bfloat16")).item() == 1000
    assert ops.sum(ops.full([300], 200, "uint8")).item() == 60_000
    for shape in ([3_000_000, 1], [1_000_000, 3]):
        assert_allclose(ops.mean(ops.full(shape, 0.1), 0), np.float32(0.1), rtol=1e-6)
    bias = leaf([0.0], "float16")
    (ops.full([5000], 1, "float16") * bias + bias).sum().backward()
    assert bias.grad.item() == 10_000


def test_reduce_all_overrides_axis():
    x, g = tensor(np.ones((2, 3))), tensor(6.0, "float64")
    for mode in (opwright.no_grad, opwright.composite_gradients):
        with mode():
            assert (ops.sum_grad(x, g, [0], reduce_all=True).numpy() == 6).all()
            assert (ops.mean_grad(x, g, [0], reduce_all=True).numpy() == 1).all()


def test_argmax_takes_the_first_of_ties_and_nan():
    array = np.array([[1, 3, 3], [np.nan, 9, np.nan], [0, np.nan, 5]])
    for axis in (0, 1):
        assert_array_equal(ops.argmax(tensor(array), axis, dtype="int32"), array.argmax(axis))


M, V = tensor(np.ones((2, 3))), tensor(np.ones(2))

MISTAKES = [
    ("sum", (M, [2]), IndexError, r"axis must be in \[-2, 1\].* is 2"),
    ("sum", (M, [0, -2]), ValueError, "twice"),
    ("sum", (M, [0.5]), TypeError, "axis must be an int"),
    ("sum", (M, [], "float128"), TypeError, "dtype must be one of"),
    ("sum_grad", (M, V, [0]), ValueError, r"out_grad must have shape \[3\]"),
    ("mean_grad", (M, V, [1], False, True), ValueError, r"out_grad must have shape \[\]"),
    ("argmax", (tensor(np.ones((2, 0))), 1), ValueError, "nothing to choose"),
]


@pytest.mark.parametrize("mode", [opwright.no_grad, opwright.composite_gradients])
@pytest.mark.parametrize(("name", "args", "error", "message"), MISTAKES)
def test_mistakes_name_the_op_and_the_argument(name, args, error, message, mode):
    with mode(), pytest.raises(error, match=f"^{name}: .*{message}"):
        getattr(ops, name)(*args)


@pytest.mark.parametrize(
    ("dtype", "huge"), [("float32", 3e38), ("bfloat16", 3e38), ("float64", 1e308)]
)
@pytest.mark.parametrize("axis", [0, 1])
def test_mean_of_huge_values(axis, dtype, huge):
    rows = tensor([[huge] * 100, [1e-30] * 100, [math.inf] * 100, [math.nan] * 100], dtype)
    found = (rows if axis else rows.T).mean(axis)
    assert_allclose(found.numpy(), rows.numpy()[:, 0], rtol=1e-6)


NAN = math.nan


@both_paths
@pytest.mark.parametrize("op", [ops.max, ops.min])
def test_nans_tie(op, path):
    _, found = evaluate(lambda x: op(x, [1]), [[[NAN, 1, NAN], [2, 2, 2]]], [1, 3], path=path)
    assert_array_equal(found, [[0.5, 0, 0.5], [1, 1, 1]])


@both_paths
def test_more_ties_than_bfloat16_counts(path):
    _, found = evaluate(ops.max, [np.ones(1024)], dtype="bfloat16", path=path)
    assert_array_equal(found, 1 / 1024)


def test_second_derivative_at_a_tie():
    s = opwright.tensor(3.0, requires_grad=True)
    (slope,) = opwright.grad(ops.expand(s, [5]).max() ** 2, s, create_graph=True)
    assert_allclose([slope.item(), opwright.grad(slope, s)[0].item()], [6, 2], rtol=1e-6)


@both_paths
@pytest.mark.parametrize(
    ("dtype", "value"),
    [("float32", -1e9), ("bfloat16", 300), ("float16", 60000), ("float64", 1e300)],
)
@pytest.mark.parametrize("axis", [[0], [2], [0, 2]])
def test_logsumexp_of_equal_large_numbers(axis, dtype, value, path):
    x = np.full((4, 3, 4), value)
    _, found = evaluate(lambda x: ops.logsumexp(x, axis), [x], dtype=dtype, path=path)
    assert_array_equal(found, 0.25 ** len(axis))


def test_second_derivative_of_logsumexp_of_large_numbers():
    x = tensor([-1e9] * 4, requires_grad=True)
    (slope,) = opwright.grad(ops.logsumexp(x), x, create_graph=True)
    assert_allclose(opwright.grad(slope[0], x)[0].numpy(), np.array([3, -1, -1, -1]) / 16)


@both_paths
def test_logsumexp_beside_infinities(path):
    rows = [[math.inf, 0], [-math.inf, 0], [math.nan, 0]]
    _, found = evaluate(lambda x: ops.logsumexp(x, [1]), [rows], path=path)
    assert_array_equal(found, [[math.nan, 0], [0, 1], [math.nan, math.nan]])


@pytest.mark.parametrize("dtype", ["bool", "int8", "int64"])
def test_logsumexp_takes_integers_as_float32(dtype):
    x = np.array([[0, 3, 100], [1, 0, 1]]).astype(dtype)
    found = ops.logsumexp(opwright.tensor(x), [1])
    assert found.dtype == "float32"
    np.testing.assert_allclose(found.numpy(), np.logaddexp.reduce(x.astype("float64"), 1), 1e-6)
