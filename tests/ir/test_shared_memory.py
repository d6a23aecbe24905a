"""Results share memory with the inputs, the constants and each other as in eager mode."""

import functools
import itertools

import numpy as np
import pytest

import opwright
from ir.graphs import assert_same, names, tensors
from ir.test_python_reads import optimized, rebuilt
from opwright import ir, ops

(W,) = tensors((2, 2))


def sharing(function, *inputs):
    """Among the results of two calls, the inputs and the constant."""
    arrays = [each.numpy() for each in (*function(*inputs), *function(*inputs), *inputs, W)]
    return [np.shares_memory(*pair) for pair in itertools.combinations(arrays, 2)]


def made_here(x):
    constant = opwright.tensor([[1.0, 2.0]])
    return constant, constant.T, opwright.tensor([3.0]).detach()


def written_to(x):
    y = (x * 2).contiguous()
    y += 1
    return y, y.contiguous()


FUNCTIONS = [
    lambda x: (x.contiguous(), x.contiguous()),
    lambda x: (x.T.contiguous(), (x * 2).T.contiguous()),
    lambda x: (x.reshape(-1), x.contiguous().reshape(-1), x.to("float64"), +x),
    lambda x: (opwright.tensor(x), opwright.tensor(x), opwright.tensor(W)),
    lambda x: (W, W.T, W.detach(), W.contiguous(), W.T.contiguous()),
    lambda x: (ops.exp(x), ops.exp(x).T, ops.exp(x).contiguous()),
    lambda x: ops.add_grad(x, x, x),
    lambda x: (*ops.subtract_grad(x, x, W), ops.assign_grad(x), ops.cast_grad(x, x)),
    lambda x: (ops.expand_grad(x, x, [2, 2]), ops.add_n([x])),
    lambda x: (ops.sum_grad(x, x[0], [0]), ops.sum_grad(x[:1], x[0], [0])),
    made_here,
    written_to,
]


@rebuilt
@pytest.mark.parametrize("function", FUNCTIONS)
def test_results_share_memory_as_in_eager_mode(function, rebuild):
    (x,) = tensors((2, 2))
    program = rebuild(ir.trace(function, x))
    for given in (x, x.T):
        assert_same(program(given), function(given))
        assert sharing(program, given) == sharing(function, given)


@rebuilt
@pytest.mark.parametrize(
    "loss",
    [lambda x, y: (x + y).sum(), lambda x, y: ((x + y) * W).sum(), lambda x, y: x.sum() + y[0, 0]],
)
def test_gradients_share_no_memory(loss, rebuild):
    x, y = tensors((2, 2), (2, 2))
    gradient = rebuild(ir.grad(ir.trace(loss, x, y)))
    assert not any(sharing(gradient, x, y))
    for each in gradient(x, y):
        each += 1


@pytest.mark.builds
def test_an_op_that_invokes_a_view():
    entry = "- op : {}\n  args : (Tensor x)\n  output : Tensor(out)\n  invoke : {}\n"
    library = opwright.load(
        entry.format("flipped", "transpose(x, {1, 0})") + entry.format("twice", "scale(x, 2)")
    )

    def written(op, which, x):
        pair = [x * 2]
        pair.append(op(pair[0]))
        pair[which] += 1
        return pair

    def two_views(x):
        return ops.exp(x), library.flipped(ops.exp(x))

    (x,) = tensors((2, 2))
    for which in range(2):
        function = functools.partial(written, library.twice, which)
        assert_same(ir.trace(function, x)(x), function(x))
        with pytest.raises(NotImplementedError, match="shares memory with a view"):
            ir.trace(functools.partial(written, library.flipped, which), x)
    assert not any(sharing(optimized(ir.trace(two_views, x)), x))


def test_the_seed_of_a_backward_pass_is_not_handed_out():
    (x,) = tensors((), requires_grad=True)
    program = ir.trace(lambda x: opwright.grad(x, x), x)
    ops.scale_(program(x)[0], 5)
    assert program(x)[0].item() == 1


@pytest.mark.parametrize("transposed", [False, True])
def test_gradients_pass_through_contiguous(transposed):
    def loss(x):
        return (ops.sin(x.contiguous()) * W).sum()

    (x,) = tensors((2, 2), requires_grad=True)
    program = ir.trace(loss, x)
    assert names(program)[0] == "contiguous"
    given = x.T if transposed else x
    (expected,) = opwright.grad(loss(given), given, create_graph=True)
    (found,) = ir.grad(program)(given)
    assert_same([*opwright.grad(program(given), given), found], [expected] * 2)
    assert_same(*(opwright.grad(each.sum(), x) for each in (found, expected)))


def test_contiguous_under_no_grad_stops_a_gradient_only_if_it_copies():
    def loss(x):
        with opwright.no_grad():
            packed = x.contiguous()
        return (x * packed).sum()

    (x,) = tensors((2, 2), requires_grad=True)
    program = ir.trace(loss, x)
    for given in (x, x.T):
        assert_same(*(opwright.grad(each(given), given) for each in (program, loss)))
    with pytest.raises(NotImplementedError, match="depends on the strides"):
        ir.grad(program)
