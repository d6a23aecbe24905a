"""In-place ops that change a tensor's shape or dtype."""

import numpy as np
import pytest

import opwright
from opwright import no_grad, ops

VALUES = np.arange(4, dtype="float32").reshape(1, 2, 2)

# Each with what it does to an array.
CHANGES = {
    "reshape_": (lambda x: ops.reshape_(x, [4, 1]), lambda a: a.reshape(4, 1)),
    "flatten_": (lambda x: ops.flatten_(x, 0, 2), np.ravel),
    "squeeze_": (ops.squeeze_, np.squeeze),
    "unsqueeze_": (lambda x: ops.unsqueeze_(x, [0]), lambda a: a[None]),
    "transpose_": (lambda x: ops.transpose_(x, [0, 2, 1]), lambda a: a.transpose(0, 2, 1)),
    "cast_": (lambda x: ops.cast_(x, "float64"), lambda a: a.astype("float64")),
}
changes = pytest.mark.parametrize(("change", "on_array"), CHANGES.values(), ids=CHANGES)


def leaf():
    return opwright.tensor(VALUES, requires_grad=True)


def weighted(x):
    return (x * opwright.tensor(np.arange(x.size).reshape(x.shape), x.dtype)).sum()


@pytest.mark.parametrize(
    "keep", [lambda x: ops.reshape_(x, x.shape), lambda x: ops.transpose_(x, [0, 1, 2])]
)
def test_a_leaf_that_stays_as_it_is_keeps_its_graphs(keep):
    w = leaf()
    w.register_hook(lambda g: g * 10)
    w.sum().backward()
    loss = (w * 2).sum()
    with no_grad():
        keep(w)
    loss.backward()
    assert (w.grad.numpy() == 30).all()


@changes
def test_a_leaf_takes_its_hooks_and_grad_along(change, on_array):
    w = leaf()
    handle = w.register_hook(lambda g: g * 10)
    loss = weighted(w)
    loss.backward()
    with no_grad():
        change(w)
    np.testing.assert_array_equal(w.grad, on_array(VALUES * 10), strict=True)
    w.sum().backward()
    handle.remove()
    w.sum().backward()
    np.testing.assert_array_equal(w.grad, on_array(VALUES * 10 + 11), strict=True)
    assert w.is_leaf


@changes
def test_a_frozen_leaf_keeps_its_grad(change, on_array):
    w = leaf()
    weighted(w).backward()
    w.requires_grad = False
    change(w)
    assert (w.requires_grad, w.grad.tolist()) == (False, on_array(VALUES).tolist())


@changes
@pytest.mark.parametrize("times", [1, 2])
def test_a_graph_from_before_the_change_raises(change, on_array, times):
    w, other = leaf(), leaf()
    loss = (w * 2 + other).sum()
    with no_grad():
        change(w)
        if times == 2:
            ops.unsqueeze_(w, [0])
    for total in (loss, loss + w.sum()):
        with pytest.raises(RuntimeError, match="reshaped, transposed or converted in place"):
            total.backward(retain_graph=True)
        with pytest.raises(RuntimeError, match="reshaped, transposed or converted in place"):
            opwright.grad(total, w, allow_unused=True)
    assert (w.grad, other.grad) == (None, None)
    assert (opwright.grad(loss, other)[0].numpy() == 1).all()


@pytest.mark.parametrize("change", [lambda w: ops.cast_(w, "int32"), lambda w: ops.equal_(w, w)])
def test_a_leaf_that_is_no_longer_floating(change):
    w = leaf()
    loss = (w * 2).sum()
    with no_grad():
        change(w)
    with pytest.raises(RuntimeError, match="converted in place"):
        loss.backward()


def test_a_grad_that_cannot_follow_is_refused():
    w = ops.expand(opwright.tensor([1.0, 2.0]), [2, 2]).detach()
    w.requires_grad = True
    weighted(w).backward()
    with no_grad(), pytest.raises(RuntimeError, match=r"transpose_: .*set its grad to None"):
        ops.transpose_(w, [1, 0])
    assert (w.strides, w.grad.tolist()) == ((0, 1), [[0, 1], [2, 3]])


def test_a_grad_that_was_reshaped_is_not_broadcast():
    w = opwright.tensor([1.0, 2.0], requires_grad=True)
    w.sum().backward()
    ops.unsqueeze_(w.grad, [0])
    with pytest.raises(RuntimeError, match=r"was made float32\[1, 2\] in place"):
        w.sum().backward()


@changes
def test_a_recorded_change_of_a_result(change, on_array):
    w, seen = leaf(), []
    y = w * 1
    y.retain_grad()
    y.register_hook(lambda g: seen.append(g.shape))
    change(y)
    weighted(y).backward()
    assert on_array(w.grad.numpy()).ravel().tolist() == [0, 1, 2, 3]
    assert (y.grad.shape, y.grad.dtype, seen) == (y.shape, y.dtype, [w.shape])


@changes
def test_an_unrecorded_change_of_a_result(change, on_array):
    w = leaf()
    y, retained = w * 1, w * 1
    retained.retain_grad()
    earlier = weighted(y)
    with no_grad():
        change(y)
        with pytest.raises(RuntimeError, match="retains its grad"):
            change(retained)
    assert (retained.tolist(), retained.dtype) == (VALUES.tolist(), w.dtype)
    assert opwright.grad(earlier, w, retain_graph=True)[0].tolist() == VALUES.tolist()
    if y.dtype is w.dtype:
        with pytest.raises(RuntimeError, match="reshaped or transposed in place under no_grad"):
            weighted(y).backward()
    else:
        assert opwright.grad(weighted(y), w)[0].tolist() == VALUES.tolist()


MOVES = {
    name: lambda x, name=name: getattr(ops, name)(x, opwright.tensor(1.0))
    for name in ("equal_", "not_equal_", "less_than_", "greater_equal_", "logical_and_")
} | {
    "logical_not_": ops.logical_not_,
    "cast_": lambda x: ops.cast_(x, "int32"),
    "cumsum_": lambda x: ops.cumsum_(x, 0, True),
}
moves = pytest.mark.parametrize("name", MOVES)


@moves
@pytest.mark.parametrize("shared_with", ["base", "view", "import", "export"])
def test_shared_memory_is_not_left_behind(name, shared_with):
    array = VALUES.copy()
    base = opwright.tensor(array)
    target, other = {
        "base": lambda: (base[0], base),
        "view": lambda: (base, base[0]),
        "import": lambda: (opwright.from_dlpack(array), array),
        "export": lambda: (base, np.from_dlpack(base)),
    }[shared_with]()
    with pytest.raises(RuntimeError, match=f"{name}: x needs new memory.*not in place"):
        MOVES[name](target)
    for each in (target, other):
        assert (each.dtype == "float32", np.ravel(each.tolist()).tolist()) == (True, [0, 1, 2, 3])


@moves
def test_memory_that_only_backward_shares_may_be_left(name):
    w = leaf()
    x = opwright.tensor(VALUES)[0]
    loss = (w * x).sum()
    x.numpy().sum()
    assert MOVES[name](x) is x
    assert opwright.grad(loss, w)[0].tolist() == VALUES.tolist()


def test_a_reshape_that_must_copy_does_not_leave_its_base():
    base = opwright.tensor(VALUES[0])
    view = base.T
    with pytest.raises(RuntimeError, match="reshape_: x needs new memory"):
        ops.reshape_(view, [4])
    del base
    assert ops.reshape_(view, [4]).tolist() == [0, 2, 1, 3]


@pytest.mark.parametrize("name", ["transpose_", "cast_"])
def test_a_function_may_not_rebind_its_argument(name):
    class Rebinds(opwright.Function):
        @staticmethod
        def forward(ctx, x):
            return CHANGES[name][0](x) * 1

    with pytest.raises(RuntimeError, match="changed argument 0 in place"):
        Rebinds.apply(leaf() * 1)
