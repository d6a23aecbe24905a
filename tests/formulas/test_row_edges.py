"""Reductions and reads at their edges: empty axes, infinities, ties, long sums and bad indices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright
from gradients import both_paths, evaluate, values
from opwright import tensor

pytestmark = pytest.mark.builds
INF, NAN = np.inf, np.nan
ROWS, ALONG = "x[i, j], out[i]", "x[i, j], out[i, j]"
PICK = "x[i, j], index[i] in j, out[i]"
# The tensors, shapes and formula of each op.
OPS = {
    **{
        f"{name}_of_{part}": ("x", shapes, f"{name}(x, {axis})")
        for name in ["sum", "mean", "amax", "amin", "logsumexp"]
        for part, shapes, axis in [("rows", ROWS, "j"), ("columns", "x[i, j], out[j]", "i")]
    },
    "softmax_of_rows": ("x", ALONG, "softmax(x, j)"),
    "softmax_of_columns": ("x", ALONG, "softmax(x, i)"),
    "quantified": ("x", ROWS, "(1 if any(x > 0, j) else 0) + (2 if all(x > 0, j) else 0)"),
    "top_of_all": ("x", "x[i, ...], out[i]", "amax(x, ...)"),
    "scaled": ("x w", "x[i, j], w[j], out[i, j]", "x * w"),
    "neighbours": ("x", ALONG, "x[i, j - 1] + 10 * x[i + 2, j]"),
    "previous_exp": ("x", "x[i], y[i], out[i]", "{y: exp(x), out: 'y[i - 1]'}"),
    "flipped": ("x", ALONG, "x[len(i) - 1 - i, j] * (x * x)"),
    "largest_sum": ("x", "x[b, j, k, i, l], out[j, k]", "amax(sum(x, (i, l)), b)"),
    "densest": (
        "x y w",
        "x[j, k], y[i, k], w[i], out[()]",
        "amax(sum(exp(-mean((x - y) ** 2, k)) * w, i), j)",
    ),
    "masked_top": (
        "x w c m",
        "x[i, j], w[i, j], c[i, j], m[i, j], out[i, j]",
        "{u: x * w, y: u + c, out: 'u * u if y == amax(y if m else -inf, j) else 0'}",
    ),
    "gated": ("a b m", "a[i, k], b[k, j], m[i, k], out[i, j]", "sum(a * b if m else 0, k)"),
    "by_mean": ("x w", "x[i, j], w[j], out[i, j]", "(x + w) * mean(x, i)"),
    "length": ("x", ROWS, "sqrt(sum(x * x, j))"),
    "math": ("x", "x[i, j], out[j]", "sqrt(sum(x * x, i))"),
    "count": ("x w", "x[i], w[()], out[()]", "cast(sum(x > w, i), int64)"),
    "surprise": (
        "x index",
        f"{PICK}, p[i, j]",
        "{p: 'softmax(x, j)', own: 'p[i, index]', out: -log(own)}",
    ),
    "peers": (
        "x label",
        "x[i], label[i], out[i], j = i",
        "sum(x[j] if label == label[j] else 0, j)",
    ),
    "segments": ("x index", "x[i], index[i] in s, out[s], s = 4", "sum(x if index == s else 0, i)"),
    "never_picked": (
        "x index y",
        f"{PICK}, y[i, p], p = 2",
        "sum(x[i, index] if p > 1 else y, p)",
    ),
    "pick": ("x index", PICK, "x[i, index]"),
    "pick_if_kept": ("x index keep", f"{PICK}, keep[i]", "x[i, index] if keep else 7"),
    "pick_in_a_step": (
        "x index keep",
        f"{PICK}, keep[i]",
        "{y: 'x[i, index]', out: y if keep else 7}",
    ),
    "lookup": ("x index", "x[v, d], index[i] in v, out[i, d]", "x[index, d]"),
    "bag": (
        "x index keep",
        "x[v, d], index[i, k] in v, keep[i, k], out[i, d]",
        "sum(x[index, d] if keep else 0, k)",
    ),
}
by_rows_and_columns = pytest.mark.parametrize("part", ["rows", "columns"])
short_and_long = pytest.mark.parametrize("size", [3, 37, 100_003])


@pytest.fixture(scope="module")
def library():
    return opwright.load(
        "".join(
            f"- op : {name}\n  args : ({', '.join(f'Tensor {each}' for each in tensors.split())})\n"
            f"  output : Tensor(out)\n  shapes : {shapes}\n  formula : {formula}\n"
            + "  backward : auto\n"
            * ("int64" not in formula)
            for name, (tensors, shapes, formula) in OPS.items()
        )
    )


def along_rows(library, name, part):
    """The op as a function of rows. The one for columns is given a transposed copy."""
    op = getattr(library, f"{name}_of_{part}")
    return op if part == "rows" else lambda x: op(x.T.contiguous()).T


@both_paths
@by_rows_and_columns
@pytest.mark.parametrize(("name", "expected"), [("sum", 0), ("mean", NAN), ("logsumexp", -INF)])
def test_an_empty_axis(library, name, expected, part, path):
    out, gradient = evaluate(along_rows(library, name, part), [np.zeros((3, 0))], path=path)
    assert_array_equal(out, [expected] * 3)
    assert gradient.shape == (3, 0)


@by_rows_and_columns
@pytest.mark.parametrize("name", ["amax", "amin"])
def test_an_empty_axis_has_no_extreme(library, name, part):
    op = along_rows(library, name, part)
    with pytest.raises(ValueError, match=f"{name}_of_{part}: .*empty"):
        op(tensor(np.zeros((3, 0))))
    assert op(tensor(np.zeros((0, 3)))).shape == (0,)


def test_any_of_nothing_is_false_and_all_is_true(library):
    assert_array_equal(library.quantified(tensor(np.zeros((2, 0)))), [2, 2])
    assert_array_equal(library.quantified(tensor([[0.0, 0.0], [0.0, 1.0], [1.0, 1.0]])), [0, 1, 3])


@both_paths
def test_an_ellipsis_of_no_axes_reduces_nothing(library, path):
    assert_array_equal(evaluate(library.top_of_all, [[3, -4]], path=path), [[3, -4], [1, 1]])
    with pytest.raises(ValueError, match="empty"):
        library.top_of_all(tensor(np.zeros((2, 3, 0))))


@by_rows_and_columns
@short_and_long
@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16"])
def test_rows_that_are_not_finite(library, dtype, size, part):
    x = np.full((5, size), -INF)
    x[1, -1], x[2, 1], x[3, 0], x[3, 1], x[4, :2] = 2, INF, 1, NAN, (NAN, 1)
    for name, expected in [
        ("logsumexp", [-INF, 2, INF, NAN, NAN]),
        ("amax", [-INF, 2, INF, NAN, NAN]),
        ("amin", [-INF, -INF, -INF, NAN, NAN]),
        ("sum", [-INF, -INF, NAN, NAN, NAN]),
        ("softmax", [[NAN] * size, np.arange(size) == size - 1, *[[NAN] * size] * 3]),
    ]:
        found = values(along_rows(library, name, part)(tensor(x, dtype)))
        rows = [0, 1, 3, 4] if name == "softmax" else slice(None)
        assert_array_equal(found[rows], np.array(expected, "float64")[rows], name)


@both_paths
@by_rows_and_columns
@short_and_long
def test_minus_infinity_gets_no_gradient(library, size, part, path):
    x = np.full((2, size), -INF)
    x[0, -2:], x[1, :2] = 3, -3
    out, gradient = evaluate(along_rows(library, "logsumexp", part), [x], path=path)
    assert_allclose(out, np.log(2) + np.array([3, -3]), 1e-6)
    assert_allclose(gradient, np.isfinite(x) / 2, 1e-6)
    out, gradient = evaluate(along_rows(library, "softmax", part), [x], x == 3, path=path)
    assert_array_equal(out, np.isfinite(x) / 2)
    assert_array_equal(gradient, 0)


@both_paths
@by_rows_and_columns
@short_and_long
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(("name", "sign"), [("amax", 1), ("amin", -1)])
def test_ties_share_a_gradient(library, name, sign, dtype, size, part, path):
    x = np.full((5, size), -1.0)
    x[0, 1], x[1, [0, -1]], x[2, :2], x[3] = 5, 5, (0.0, -0.0), -INF
    ties = x == x.max(-1, keepdims=True)
    op = along_rows(library, name, part)
    out, gradient = evaluate(op, [sign * x], 6, dtype=dtype, path=path)
    assert_array_equal(out, sign * x.max(-1))
    tolerance = 1e-6 if dtype == "float32" else 2**-7
    assert_allclose(gradient, 6 * ties / ties.sum(-1, keepdims=True), tolerance)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_the_largest_sum_gets_its_gradient_in_any_layout(library, order, dtype):
    # Backward finds the largest by equality, so each time it computes a sum it must round alike.
    data = np.random.default_rng(0).normal(size=(19, 35, 3, 2, 19)).astype(dtype, order)
    x = opwright.from_dlpack(data)
    x.requires_grad = True
    (gradient,) = opwright.grad(library.largest_sum(x).sum(), [x])
    sums = data.sum((3, 4), "float64", keepdims=True)
    assert_array_equal(gradient, np.broadcast_to(sums == sums.max(0), data.shape))


@both_paths
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_largest_pairwise_sum_gets_its_gradient(library, dtype, path):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x, y, w = (rng.uniform(-2, 2, shape) for shape in [(510, 21), (21, 21), (21,)])
        _, _, _, gradient = evaluate(library.densest, [x, y, w], dtype=dtype, path=path)
        kernel = np.exp(-((x[:, None] - y) ** 2).mean(-1))
        assert_allclose(gradient, kernel[np.argmax(kernel @ w)], 1e-5)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("part", "shape"),
    [("rows", (1, 20_000_000)), ("columns", (20_000_000, 1)), ("columns", (20_000_000, 2))],
)
def test_a_long_sum_keeps_its_precision(library, part, shape, dtype):
    # Added one by one, float32 stops growing at 2 ** 24 times the element.
    x = opwright.ops.full(shape, 0.1, dtype)
    element, tolerance = x[0, 0].item(), 2e-6 if dtype == "float32" else 2**-8
    for name, expected in [
        ("sum", 20_000_000 * element),
        ("mean", element),
        ("logsumexp", np.log(20_000_000) + element),
    ]:
        found = getattr(library, f"{name}_of_{part}")(x)
        assert_allclose(values(found), expected, tolerance, err_msg=name)


def test_a_long_sum_in_a_gradient_keeps_its_precision(library):
    x, w = opwright.ops.full([20_000_000, 1], 0.1, "float32"), tensor([1.0], "float32")
    _, gradient = library.scaled_grad(x, w, x, needs=(False, True))
    assert_allclose(values(gradient), 200_000, 2e-6)


@both_paths
@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (5, 37), (0, 3), (3, 0)])
def test_a_shifted_read_outside_is_zero(library, shape, path):
    x, seed = np.random.default_rng(0).integers(1, 9, (2, *shape))
    out, gradient = evaluate(library.neighbours, [x], seed, path=path)
    x, seed = np.pad(x, 2), np.pad(seed, 2)
    assert_array_equal(out, x[2:-2, 1:-3] + 10 * x[4:, 2:-2])
    assert_array_equal(gradient, seed[2:-2, 3:-1] + 10 * seed[:-4, 2:-2])


@both_paths
def test_a_step_is_zero_outside_too(library, path):
    out, gradient = evaluate(library.previous_exp, [[0, 0, INF]], path=path)
    assert_array_equal(out, [0, 1, 1])
    assert_array_equal(gradient, [1, 1, 0])


@both_paths
@pytest.mark.parametrize("size", [0, 1, 37])
def test_a_flip(library, size, path):
    x = np.arange(3 * size).reshape(size, 3)
    out, gradient = evaluate(library.flipped, [x], path=path)
    assert_array_equal(out, x[::-1] * x * x)
    assert_array_equal(gradient, x[::-1] * (2 * x + x[::-1]))


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("bad", [-1, 3, 2**31 - 1])
@pytest.mark.parametrize("name", ["pick", "lookup"])
def test_a_bad_index_raises(library, name, bad, dtype):
    x, index = tensor(np.ones((3, 3))), tensor([0, bad, 2], dtype)
    with pytest.raises(IndexError, match=f"{name}: index .*{bad}"):
        getattr(library, name)(x, index)


@pytest.mark.parametrize("name", ["pick", "lookup"])
def test_a_bad_index_raises_in_a_direct_gradient_call(library, name):
    x = tensor(np.ones((3, 3)))
    seed = getattr(library, name)(x, tensor([0, 1, 2]))
    with pytest.raises(IndexError, match="index"):
        getattr(library, f"{name}_grad")(x, tensor([0, 3, 2]), seed)


def test_no_index_is_valid_on_an_empty_axis(library):
    with pytest.raises(IndexError, match="index"):
        library.pick(tensor(np.zeros((1, 0))), tensor([0]))
    out = library.pick_if_kept(tensor(np.zeros((1, 0))), tensor([0]), tensor([False]))
    assert_array_equal(out, [7])


@both_paths
@pytest.mark.parametrize("name", ["pick_if_kept", "pick_in_a_step"])
def test_a_bad_pick_in_a_branch_that_is_not_taken(library, name, path):
    op, index = getattr(library, name), tensor([1, -5, 2**40])
    x, keep = np.arange(6.0).reshape(3, 2), tensor([True, False, False])
    out, gradient = evaluate(lambda x: op(x, index, keep), [x], path=path)
    assert_array_equal(out, [1, 7, 7])
    assert_array_equal(gradient, [[0, 1], [0, 0], [0, 0]])
    with pytest.raises(IndexError, match="-5"):
        op(tensor(x), index, tensor([True, True, False]))


@both_paths
def test_a_bad_gather_in_a_branch_that_is_not_taken(library, path):
    x, index = [[1.0, 2.0], [10.0, 20.0]], np.array([[1, 1, -1], [9, 0, 1]])
    keep = tensor((index == 0) | (index == 1))
    out, gradient = evaluate(lambda x: library.bag(x, tensor(index), keep), [x], path=path)
    assert_array_equal(out, [[20, 40], [11, 22]])
    assert_array_equal(gradient, [[1, 1], [3, 3]])
    with pytest.raises(IndexError, match="9"):
        library.bag(tensor(x), tensor(index), tensor(index >= 0))


def test_an_index_that_is_matched_with_its_axis_is_checked(library):
    x = tensor([1.0, 2.0, 4.0])
    assert_array_equal(library.segments(x, tensor([3, 0, 3])), [2, 0, 0, 5])
    with pytest.raises(IndexError, match="9"):
        library.segments(x, tensor([0, 9, 1]))


def test_an_index_that_no_position_reads_is_not_checked(library):
    out = library.never_picked(tensor([[1.0]]), tensor([7]), tensor([[2.0, 3.0]]))
    assert_array_equal(out, [5])


def test_each_row_finds_its_masked_maximum(library):
    x, w, c = np.random.default_rng(0).normal(size=(3, 500, 64)).astype("float32")
    out = library.masked_top(*map(tensor, (x, w, c, np.ones(x.shape, bool))))
    assert_array_equal(np.count_nonzero(values(out), axis=1), 1)


def test_only_a_test_hides_a_nan_from_a_product(library):
    a, b = tensor([[0.0, 1], [-0.0, 1], [5, 1]]), tensor([[NAN, INF], [1, 2]])
    out = library.gated(a, b, tensor([[True, True], [True, True], [False, True]]))
    assert_array_equal(out, [[NAN, NAN], [NAN, NAN], [1, 2]])


@both_paths
def test_the_statistic_of_no_rows_reaches_no_gradient(library, path):
    *_, gradient = evaluate(library.by_mean, [np.zeros((0, 2)), [1, 2]], path=path)
    assert_array_equal(gradient, [0, 0])


@pytest.mark.parametrize("rows", [1, 50_000])
def test_a_sum_that_underflows_below_a_root(library, rows):
    x = np.tile([[3.0, 4.0]], (rows, 1))
    x[-1] *= 1e-25
    for op in library.length, lambda x: library.math(x.T.contiguous()):
        out, gradient = evaluate(op, [x])
        assert_allclose(out, np.hypot(*x.T), rtol=1e-6)
        assert_allclose(gradient, np.tile([[0.6, 0.8]], (rows, 1)), rtol=1e-6)


def test_a_count_that_float32_cannot_hold(library):
    x = tensor(np.ones(2**24 + 1, "float32"))
    assert library.count(x, tensor(0.0)).item() == 2**24 + 1


@both_paths
def test_the_logarithm_of_a_picked_probability(library, path):
    out, gradient = evaluate(lambda x: library.surprise(x, tensor([0])), [[[0, 200]]], path=path)
    assert_allclose(out, [200])
    assert_allclose(gradient, [[-1, 1]])


@both_paths
def test_labels_that_float32_cannot_tell_apart(library, path):
    label = tensor([2**40, 2**40 + 1, 2**40])
    out, gradient = evaluate(lambda x: library.peers(x, label), [[1, 2, 4]], path=path)
    assert_array_equal(out, [5, 2, 5])
    assert_array_equal(gradient, [2, 1, 2])
