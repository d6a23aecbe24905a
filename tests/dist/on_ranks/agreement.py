"""What counts as replicated is the same on all ranks, or every rank raises."""

import ctypes

import numpy as np
import pytest

import opwright
from dist.on_ranks.common import LINE, MESHES, along, assert_alike_on_all_ranks, collectives
from opwright import dist, ir, ops
from opwright.dist import Partial, Replicate, Shard

# One rank alone differs, so that on a longer line some ranks are not next to it.
ODD = int(dist.rank() == LINE.size - 1)
_DOUBLES = ctypes.POINTER(ctypes.c_double)


def ones(placement=None, requires_grad=False):
    plain = opwright.tensor(np.ones((4, 3)), requires_grad=requires_grad)
    return plain if placement is None else dist.shard_tensor(plain, LINE, [placement])


def differing(dtype="float64"):
    values = np.zeros((4, 3))
    values[-1, -1] = ODD
    return opwright.tensor(values, dtype)


def raises_alike(message, action):
    with pytest.raises(ValueError, match=message) as caught:
        action()
    assert_alike_on_all_ranks(str(caught.value))


@pytest.mark.parametrize("placement", [Replicate(), Shard(0), Partial()], ids=str)
@pytest.mark.parametrize("make", [dist.shard_tensor, dist.reshard])
def test_unseeded_weights_cannot_be_sharded(make, placement):
    opwright.seed(ODD)
    weights = ops.gaussian([4, 3], 0, 1, 0, "float32")
    weights.requires_grad = True
    for given in (weights, weights * 2):
        raises_alike("differs between ranks", lambda t=given: make(t, LINE, [placement]))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "bfloat16", "float32"])
def test_one_element_is_enough(dtype):
    raises_alike("differs", lambda: dist.shard_tensor(differing(dtype).T, LINE, [Replicate()]))


def test_the_same_elements_in_another_order_differ():
    for odd, even in [([0, 1, 1, 0], [1, 0, 0, 1]), ([-1, -1, 1, 1], [1, 1, -1, -1])]:
        for repeats in (1, 2, 12):
            given = opwright.tensor(np.repeat(odd if ODD else even, repeats), "float32")
            raises_alike("differs", lambda t=given: dist.shard_tensor(t, LINE, [Shard(0)]))


def test_equal_tensors_may_have_other_strides_and_hold_nan():
    values = np.array([[1, np.nan], [3, 4]])
    plain = opwright.tensor(values.T.copy()).T if ODD else opwright.tensor(values)
    with collectives():
        doubled = dist.shard_tensor(plain, LINE, [Shard(0)]) + plain
    np.testing.assert_array_equal(doubled.full().numpy(), 2 * values)


@pytest.mark.parametrize("placement", [Replicate(), Shard(0)], ids=str)
@pytest.mark.parametrize(
    ("message", "action"),
    [
        ("add: y is a plain tensor", lambda x: x + differing()),
        ("add_: y is a plain tensor", lambda x: ops.add_(x, differing())),
        ("concat: x is a plain tensor", lambda x: ops.concat([x, ones(), differing()], 0)),
        ("scale is 1.0 on rank 0, but 2.0", lambda x: x * (1.0 + ODD)),
        ("a number", lambda x: x > ODD),
        ("a number", lambda x: x.__setitem__(0, ODD)),
        ("slice: starts is", lambda x: x[ODD]),
        ("sum: axis is", lambda x: x.sum(ODD)),
        (r"y is .*\[4, 3\].* but .*\[5, 3\]", lambda x: x + ops.full([4 + ODD, 3], 0, "float64")),
        ("placements is", lambda x: dist.reshard(x, [Shard(ODD)])),
        ("add: y", lambda x: ir.trace(ops.add, ones(), ones())(x, differing())),
    ],
)
def test_operands_and_attributes_that_differ(placement, message, action):
    x = ones(placement)
    for _ in range(2):
        raises_alike(message, lambda: action(x))
    assert x.full().tolist() == ones().tolist()


@pytest.mark.parametrize("outside", [False, True])
def test_a_plain_operand_is_compared_again_after_a_write(outside):
    x, plain = ones(Shard(0)), ones()
    array = np.from_dlpack(plain)
    x * plain
    (array if outside else plain)[0, 0] = 1 + ODD
    raises_alike("multiply: y", lambda: x * plain)


@pytest.mark.parametrize("placement", [Replicate(), Shard(0)], ids=str)
@pytest.mark.parametrize(
    "action",
    [
        lambda x: x.backward(differing()),
        lambda x: (x * 2).backward(differing()),
        lambda x: ops.sin(x).backward(differing()),
        lambda x: (x.full() * differing()).sum().backward(),
        lambda x: setattr(x, "grad", differing()),
        lambda x: x.register_hook(lambda _: differing()) and x.sum().backward(),
    ],
)
def test_gradients_that_differ(placement, action):
    x = ones(placement, requires_grad=True)
    raises_alike("differs between ranks", lambda: action(x))
    assert x.grad is None


@pytest.mark.parametrize("placement", [Replicate(), Partial()], ids=str)
def test_the_gradient_of_a_local_replica_must_be_the_same(placement):
    x = ones(placement, requires_grad=True)
    raises_alike(r"gradient of local\(\)", (x.local() * differing()).sum().backward)


def test_replicated_pieces_must_be_equal():
    for piece in (differing(), differing() * ones(requires_grad=True)):
        raises_alike("from_local: piece", lambda t=piece: dist.from_local(t, LINE, [Replicate()]))


@pytest.mark.skipif(LINE.size != 4, reason="needs a grid")
def test_on_a_grid_only_replicas_are_compared():
    mesh = MESHES[-1]
    piece = ops.full([1], mesh.coordinate[0], "int64")
    assert dist.from_local(piece, mesh, [Shard(0), Replicate()]).full().tolist() == [0, 1]
    raises_alike("differs", lambda: dist.from_local(piece, mesh, along(mesh, Replicate())))


def through_local():
    x = ones(Replicate())
    return x, x.local()


def through_a_view():
    x = ones(Replicate())
    return x, x.T.local().T


def through_numpy():
    x = ones(Replicate())
    return x, np.from_dlpack(x.local())


def through_a_read_only_array():
    x = ones(Replicate())
    array = x.numpy()
    # As torch does, this ignores the mark.
    return x, np.ctypeslib.as_array(ctypes.cast(array.ctypes.data, _DOUBLES), array.shape)


def through_the_piece():
    array = np.ones((4, 3))
    return dist.from_local(opwright.from_dlpack(array), LINE, [Replicate()]), array


@pytest.mark.parametrize(
    "share",
    [through_local, through_a_view, through_numpy, through_a_read_only_array, through_the_piece],
)
def test_writes_to_a_replica_must_be_the_same(share):
    x, memory = share()
    memory[0, 0] = 2
    with collectives():
        assert x.sum().item() == 13
    if ODD:
        memory[0, 0] = 3
    for use in (x.full, x.sum, lambda: dist.reshard(x, [Shard(0)])):
        raises_alike("written to on some rank", use)
    memory[0, 0] = 4
    assert x.sum().item() == 15


@pytest.mark.parametrize(
    "take", [lambda x: x[-1], lambda x: x.T[:, -1], lambda x: x.reshape(-1)[9:]]
)
@pytest.mark.parametrize("early", [False, True], ids=["local after the view", "local before"])
def test_a_gathered_view_sees_a_write_through_local(take, early):
    x = ones(Shard(0))
    piece = x.local() if early else None
    view = take(x)
    assert view.tolist() == [1] * 3
    if ODD:
        (x.local() if piece is None else piece)[...] = 5
        for read in (view.tolist, view.local):
            with pytest.raises(RuntimeError, match="take the view again"):
                read()
    assert (view * 1).tolist() == view.full().tolist() == view.tolist() == [5] * 3


def test_a_write_to_a_gathered_view_keeps_one_through_local():
    x = ones(Shard(0))
    view = x[-1]
    x.local()[...] = 5
    view += 1
    assert view.tolist() == x.full()[-1].tolist() == [6] * 3


def test_a_reshape_that_had_to_copy_sees_a_write_through_local():
    x = dist.shard_tensor(ops.full([LINE.size, 2, 2], 1, "int64"), LINE, [Shard(0)])
    view = x.transpose(0, 2, 1).reshape(LINE.size, 4)
    x.local()[0, 0, 1] = 7
    assert view.local().tolist() == [[1, 1, 7, 1]]
    assert view.full().tolist() == [[1, 1, 7, 1]] * LINE.size


def test_a_write_that_could_not_reach_the_base_is_refused():
    x = ones(Shard(0))
    with pytest.raises(ValueError, match="read-only"):
        x[0].local()[...] = 5
    x.T.local()[...] = 2
    assert x.full().tolist() == (ones() * 2).tolist()


def test_a_program_that_asked_for_placements_takes_no_sharded_input():
    program = ir.trace(lambda x: x * (2 if x.placements else 3), ones())
    with pytest.raises(RuntimeError, match="placements of input 0"):
        program(ones(Shard(0)))
