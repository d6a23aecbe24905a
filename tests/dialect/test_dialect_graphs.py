"""Every kind of signature can be traced, differentiated, decomposed and optimised."""

import warnings

import pytest

import opwright
from ir.graphs import assert_same, tensors
from opwright import ir, ops
from opwright.ir._nesting import split

pytestmark = pytest.mark.builds

CALLS = {
    "a list output": lambda lib, x, y: lib.copies(x * y, 1, 3)[1:],
    "an empty list output": lambda lib, x, y: (lib.copies(x, 1, 0), x * y),
    "a list with repeats": lambda lib, x, y: lib.add_all(x, [y, x, y]),
    "no list": lambda lib, x, y: lib.add_all(x * y, None),
    "an intermediate": lambda lib, x, y: lib.square_plus(x, y)[0],
    "an absent output": lambda lib, x, y: lib.square_plus(x * y, None),
    "a gradient": lambda lib, x, y: lib.cube_grad(x, y),
    "a view": lambda lib, x, y: lib.flat(x * y),
    "invoke": lambda lib, x, y: lib.times_rank(lib.cube_again(x * y), 2),
    "a zero gradient": lambda lib, x, y: lib.gated(x, y, y.detach()),
    "in place": lambda lib, x, y: lib.cube_(x * y),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_programs_agree_with_eager(lib, call):
    def loss(x, y):
        return sum(ops.sin(each).sum() for each in split(call(lib, x, y))[1])

    inputs = tensors((2, 3), (2, 3), requires_grad=True)
    plain = [each.detach() for each in inputs]
    assert_same(ir.trace(lambda x, y: call(lib, x, y), *plain)(*plain), call(lib, *plain))
    gradient = ir.grad(ir.trace(loss, *plain))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "decompose: no rule replaces dialect")
        decomposed = gradient.decompose()
    ir.optimize(decomposed)
    expected = opwright.grad(loss(*inputs), inputs)
    assert_same([gradient(*plain), gradient(*inputs), decomposed(*plain)], [expected] * 3)


def test_every_kind_of_attribute_is_replayed(lib):
    assert ir.trace(lib.echo)().tolist() == lib.echo().tolist()


def test_state_is_updated_at_each_replay(lib):
    (x,) = tensors((2,))
    count = opwright.tensor([0.0], "float64")
    program = ir.trace(lambda x: (lib.counted(x, count), lib.counted(x, count), x)[-1], x)
    assert ir.optimize(program) == 0
    program(x)
    program(x)
    assert count.item() == 4
