"""Joining, slicing, rearranging and gathering, against NumPy."""

import numpy as np
import pytest

import opwright
from opwright import ops, tensor

DTYPES = ["bool", "uint8", "int32", "int64", "float16", "bfloat16", "float32", "float64"]
HUGE = 2**63 - 1
INDEX = np.array([3, -1, 0, 3])
COORDINATES = np.array([[[2, 4], [0, -1]], [[2, 4], [1, 1]]])
ALONG = np.arange(3 * 2 * 7).reshape(3, 2, 7) * 3 % 5


def iota(*shape):
    return np.arange(np.prod(shape, dtype=int), dtype=np.float64).reshape(shape)


def trainable(values):
    return tensor(values, "float64", requires_grad=True)


def put_along(x):
    x = x.copy()
    np.put_along_axis(x, ALONG, x[:, :2].copy(), 1)
    return x


def set_window(x):
    x = x.copy()
    x[:, 4:0:-2] = x[0, 0].copy()
    return x


# Each takes a tensor or an array of shape (3, 5, 7).
MOVES = {
    "assign": (ops.assign, np.copy),
    "concat": (lambda x: ops.concat([x, x], -2), lambda x: np.concatenate([x, x], -2)),
    "stack": (lambda x: ops.stack([x, x], 3), lambda x: np.stack([x, x], 3)),
    "split": (lambda x: ops.split(x, [1, -1, 2], 2)[1], lambda x: x[..., 1:5]),
    "split_with_num": (lambda x: ops.split_with_num(x, 5, -2)[3], lambda x: x[:, 3:4]),
    "unstack": (lambda x: ops.unstack(x, -1)[6], lambda x: x[..., 6]),
    "squeeze": (lambda x: ops.squeeze(ops.unsqueeze(x, [0, 2]), [0]), lambda x: x[:, None]),
    "flatten": (lambda x: ops.flatten(x, 1, 2), lambda x: x.reshape(3, 35)),
    "tile": (lambda x: ops.tile(x, [2, 1, 3, 2]), lambda x: np.tile(x, [2, 1, 3, 2])),
    "pad": (
        lambda x: ops.pad(x, [0, 1, 2, 0, 3, 4], 1),
        lambda x: np.pad(x, [(0, 1), (2, 0), (3, 4)], constant_values=1),
    ),
    "slice": (lambda x: ops.slice(x, [2, 0], [-4, 1], [HUGE, 2], [], [0]), lambda x: x[1, :, -4:]),
    "strided_slice": (
        lambda x: ops.strided_slice(x, [1, 2], [HUGE, 1], [-HUGE, 9], [-2, HUGE]),
        lambda x: x[:, ::-2, 1:2],
    ),
    "set_value_with_tensor": (
        lambda x: ops.set_value_with_tensor(
            x, ops.slice(x, [0, 1], [0, 0], [1, 1], [], []), [4], [0], [-2], [1], [], []
        ),
        set_window,
    ),
    "flip": (lambda x: ops.flip(x, [0, -1]), lambda x: np.flip(x, [0, -1])),
    "roll": (
        lambda x: ops.roll(x, [-HUGE - 1, 9, 1], [0, 2, 1]),
        lambda x: np.roll(x, [(-HUGE - 1) % 3, 9, 1], [0, 2, 1]),
    ),
    "roll_flat": (lambda x: ops.roll(x, [-11]), lambda x: np.roll(x, -11)),
    "tril": (lambda x: ops.tril(x, -1), lambda x: np.tril(x, -1)),
    "tril_all": (lambda x: ops.tril(x, 2**31 - 1), np.copy),
    "triu": (lambda x: ops.triu(x, 2), lambda x: np.triu(x, 2)),
    "gather": (lambda x: ops.gather(x, tensor(INDEX), 1), lambda x: x[:, INDEX]),
    "gather_last": (lambda x: ops.gather(x, tensor(INDEX), -1), lambda x: x[..., INDEX]),
    "gather_nd": (
        lambda x: ops.gather_nd(x, tensor(COORDINATES)),
        lambda x: x[COORDINATES[..., 0], COORDINATES[..., 1]],
    ),
    "take_along_axis": (
        lambda x: ops.take_along_axis(x, tensor(ALONG), -2),
        lambda x: np.take_along_axis(x, ALONG, 1),
    ),
    "put_along_axis": (
        lambda x: ops.put_along_axis(x, tensor(ALONG), ops.slice(x, [1], [0], [2], [], []), 1),
        put_along,
    ),
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", MOVES)
def test_values_match_numpy(name, dtype):
    ours, reference = MOVES[name]
    values = iota(7, 5, 3) % 4 if dtype == "bool" else iota(7, 5, 3)
    strided = ops.transpose(tensor(values, dtype), [2, 1, 0])
    for x in (strided, strided.contiguous()):
        result = ours(x)
        assert result.dtype == dtype
        np.testing.assert_array_equal(result.numpy(), reference(x.numpy()), strict=True)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("name", [each for each in MOVES if each != "pad"])
def test_each_element_gets_the_gradient_of_its_copies(name, dtype):
    ours, reference = MOVES[name]
    # Numbered from 1, so that a zero in the result comes from nowhere.
    origins = reference(iota(3, 5, 7) + 1).astype(int)
    seed = iota(*origins.shape) % 3
    x = tensor(iota(3, 5, 7), dtype, requires_grad=True)
    (grad,) = opwright.grad(ours(x), x, tensor(seed, dtype))
    assert grad.dtype == dtype
    expected = np.bincount(origins.ravel(), seed.ravel(), x.size + 1)[1:]
    np.testing.assert_array_equal(grad.numpy().ravel(), expected)


@pytest.mark.parametrize("shape", [(1, 301, 700), (300, 301, 1), (5, 301, 300)])
def test_large_gathers_and_their_gradients(shape):
    rng = np.random.default_rng(0)
    x, index = trainable(iota(*shape)), rng.integers(-301, 301, 411)
    out = ops.gather(x, tensor(index), 1)
    np.testing.assert_array_equal(out.numpy(), x.numpy()[:, index])
    expected = np.zeros(shape)
    np.add.at(expected, (slice(None), index), out.numpy())
    np.testing.assert_array_equal(opwright.grad(out, x, out.detach())[0].numpy(), expected)


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_repeated_indices_add_up(dtype):
    x, updates = tensor([1, 2, 3], dtype), tensor([10, 20, 30], dtype)
    assert ops.scatter_nd_add(x, tensor([[2], [0], [-1]]), updates).tolist() == [21, 2, 43]
    index = tensor([2, 0, -1])
    assert ops.put_along_axis(x, index, updates, 0, "add").tolist() == [21, 2, 43]
    assert ops.put_along_axis(x, index, updates, 0, "add", False).tolist() == [20, 2, 40]


def test_only_the_last_of_repeated_assignments_has_a_gradient():
    arr, values = trainable([1, 2, 3]), trainable([10, 20, 30])
    out = ops.put_along_axis(arr, tensor([2, 0, -1]), values, 0)
    assert out.tolist() == [20, 2, 30]
    grads = opwright.grad(out, [arr, values], tensor([1, 10, 100], "float64"))
    assert [each.tolist() for each in grads] == [[0, 10, 0], [0, 1, 100]]


def test_the_gradient_of_assignments_needs_no_data():
    arr, indices = ops.full([3, 4], 0, "float32", "meta"), ops.full([3, 2], 0, "int64", "meta")
    grads = ops.put_along_axis_grad(arr, indices, arr[:, :2], arr, arr, 1)
    assert [each.shape for each in grads] == [(3, 4), (3, 2)]


def test_16_bit_scatters_accumulate_in_float32():
    index = tensor(np.zeros((1000, 1), np.int64))
    ones = tensor(np.ones(1000), "bfloat16")
    assert ops.scatter_nd_add(tensor([0], "bfloat16"), index, ones).tolist() == [1000]
    assert ops.gather_nd_grad(tensor([0], "bfloat16"), index, ones).tolist() == [1000]
    assert ops.tile_grad(tensor([0], "bfloat16"), ones, [1000]).tolist() == [1000]


def test_unused_pieces_get_zero_gradients():
    x = trainable([[1, 2], [3, 4], [5, 6]])
    pieces = ops.unstack(x)
    assert len(pieces) == 3
    (pieces[-1] ** 2).sum().backward()
    assert x.grad.tolist() == [[0, 0], [0, 0], [10, 12]]


def test_0_d_tensors():
    x, index = tensor(2.0), tensor(-1)
    assert ops.pad(x, [], 1).tolist() == 2
    assert ops.take_along_axis(x, index, 0).tolist() == 2
    assert ops.put_along_axis(x, index, x, 0, "add").tolist() == 4


def test_put_along_axis_broadcasts_its_values():
    out = ops.put_along_axis(tensor(iota(2, 3)), tensor([[0, 2], [1, 0]]), tensor([8.0, 9.0]), -1)
    assert out.tolist() == [[8, 1, 9], [9, 8, 5]]


def test_an_empty_axis_unstacks_to_nothing():
    assert list(ops.unstack(trainable(np.zeros((0, 2))))) == []


@pytest.mark.parametrize("create_graph", [False, True])
def test_a_frozen_member_gets_no_gradient(create_graph):
    frozen, free = tensor([1, 2], "float64"), trainable([3])
    loss = (ops.concat([frozen, free]) ** 2).sum()
    assert opwright.grad(loss, free, create_graph=create_graph, retain_graph=True)[0].tolist() == [
        6
    ]
    loss.backward()
    assert frozen.grad is None
    assert free.grad.tolist() == [6]


def test_a_list_gradient_takes_needs_for_each_member():
    x = [tensor([1.0, 2.0]), tensor([3.0])]
    first, second = ops.concat_grad(x, tensor([4.0, 5.0, 6.0]), needs=([False, True],))
    assert first is None
    assert second.tolist() == [6]


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("join", [ops.concat, ops.stack])
def test_joined_dtypes_promote_and_each_gradient_has_its_own(join, create_graph):
    half = tensor([1.5], "float16", requires_grad=True)
    brain = tensor([2.5], "bfloat16", requires_grad=True)
    out = join([tensor([7]), half, brain, half])
    assert out.dtype == "float32"
    assert out.numpy().ravel().tolist() == [7, 1.5, 2.5, 1.5]
    grads = opwright.grad((out * out).sum(), [half, brain], create_graph=create_graph)
    assert [(each.dtype, each.item()) for each in grads] == [("float16", 6), ("bfloat16", 5)]
    assert join([tensor([1], "uint8"), tensor([2**40])]).numpy().ravel().tolist() == [1, 2**40]


@pytest.mark.parametrize("name", MOVES)
def test_which_ops_return_views(name):
    x = tensor(iota(3, 5, 7))
    is_view = name in ("squeeze", "flatten", "slice", "strided_slice")
    assert np.shares_memory(MOVES[name][0](x).numpy(), x.numpy()) == is_view


def test_a_write_through_a_view_is_refused():
    y = trainable([1, 2, 3]) * 1
    with pytest.raises(RuntimeError, match="is a view"):
        ops.scale_(ops.slice(y, [0], [0], [2], [], []), 5.0)
    assert y.tolist() == [1, 2, 3]


def test_in_place_variants_change_their_input_and_are_recorded():
    x = trainable(iota(1, 2, 2))
    y = x * 1
    ops.squeeze_(y)
    ops.triu_(y, 0)
    ops.flatten_(y, 0, 1)
    ops.put_along_axis_(y, tensor([0]), tensor([9.0]), 0)
    ops.unsqueeze_(y, [1])
    assert y.tolist() == [[9], [1], [0], [3]]
    y.sum().backward()
    assert x.grad.tolist() == [[[0, 1], [0, 1]]]


X = tensor(iota(2, 3))
SCALAR = tensor(1.0)
ROW = tensor([[0, 1]])
BAD_CALLS = [
    ("concat", ([],), ValueError, "at least one tensor"),
    ("concat", ([X, tensor(iota(2, 2))], 0), ValueError, r"x\[1\] has shape"),
    ("concat", ([X, SCALAR], 1), ValueError, r"x\[1\] has shape"),
    ("concat", ([SCALAR],), ValueError, "0-d"),
    ("concat", ([X], 2), IndexError, "axis"),
    ("concat", ([X], 0.5), TypeError, "axis"),
    ("concat_grad", ([X, X], X), ValueError, "out_grad"),
    ("stack", ([X, SCALAR],), ValueError, r"x\[1\]"),
    ("stack", ([X], 3), IndexError, "axis"),
    ("stack_grad", ([X, X], X), ValueError, "out_grad"),
    ("split", (X, [1, 1], 1), ValueError, "add up to 3"),
    ("split", (X, [HUGE, HUGE, 5], 1), ValueError, "add up to 3"),
    ("split", (X, [-1, -1], 1), ValueError, "one -1"),
    ("split", (X, [], 1), ValueError, "empty"),
    ("split_with_num", (X, 2, 1), ValueError, "divide 3"),
    ("split_with_num", (X, 0, 1), ValueError, "positive"),
    ("unstack", (X, 0, 3), ValueError, "num must be 0 or 2"),
    ("unstack", (X, -3), IndexError, "axis"),
    ("unstack", (SCALAR,), ValueError, "0-d"),
    ("squeeze", (X, [2]), IndexError, "axis"),
    ("unsqueeze", (X, [3]), IndexError, "axis"),
    ("unsqueeze", (X, [0] * 63), ValueError, "at most 64"),
    ("flatten", (X, 1, 0), ValueError, "comes after"),
    ("tile", (X, [-1]), ValueError, "negative"),
    ("tile", (X, [HUGE]), ValueError, "too large"),
    ("pad", (X, [1, 1], 0), ValueError, "two widths"),
    ("pad", (X, [0, 0, -1, 0], 0), ValueError, "negative"),
    ("slice", (X, [0], [0, 0], [1], [], []), ValueError, "as long as axes"),
    ("slice", (X, [0, -2], [0, 0], [1, 1], [], []), ValueError, "twice"),
    ("slice", (X, [0], [0], [2], [], [0]), ValueError, "one element"),
    ("slice", (SCALAR, [0], [0], [1], [], []), IndexError, "0-d"),
    ("slice_grad", (X, SCALAR, [0], [0], [1], [], []), ValueError, "out_grad"),
    ("strided_slice", (X, [0], [0], [1], [0]), ValueError, "cannot be 0"),
    ("set_value_with_tensor", (X, X, [0], [1], [1], [0], [], []), ValueError, "broadcast"),
    ("flip", (X, [0, -2]), ValueError, "twice"),
    ("roll", (X, [1], [0, 1]), ValueError, "shifts"),
    ("tril", (tensor([1.0]), 0), ValueError, "2 axes"),
    ("gather", (X, tensor([2])), IndexError, "holds 2"),
    ("gather", (X, tensor([-3])), IndexError, "holds -3"),
    ("gather", (X, tensor([0.0])), TypeError, "index"),
    ("gather", (X, ROW), ValueError, "index"),
    ("gather", (tensor(iota(0, 2)), tensor([0])), IndexError, "size 0"),
    ("gather_grad", (X, tensor([0, 2]), X), IndexError, "holds 2"),
    ("gather_nd", (X, tensor([[0, 3]])), IndexError, "axis 1 of size 3"),
    ("gather_nd", (X, tensor([0, 0, 0])), ValueError, "at most 2"),
    ("scatter_nd_add", (X, ROW, X), ValueError, "updates"),
    ("scatter_nd_add", (X, ROW, tensor([1])), TypeError, "updates"),
    ("scatter_nd_add_grad", (ROW, X, X), ValueError, "updates"),
    ("take_along_axis", (X, tensor([0]), 0), ValueError, "as many axes"),
    ("take_along_axis", (X, tensor([[0], [0], [0]]), 1), ValueError, "no longer"),
    ("take_along_axis", (X, tensor([[HUGE]]), 1), IndexError, "out of range"),
    ("put_along_axis", (X, ROW, X, 1), ValueError, "values"),
    ("put_along_axis", (X, ROW, SCALAR, 1, "mean"), NotImplementedError, "'mean'"),
    ("put_along_axis", (X, ROW, SCALAR, 1, "plus"), ValueError, "'plus'"),
]


@pytest.mark.parametrize(("name", "args", "error", "message"), BAD_CALLS)
def test_bad_calls_say_what_is_wrong(name, args, error, message):
    with pytest.raises(error, match=f"{name}: .*{message}"):
        getattr(ops, name)(*args)
