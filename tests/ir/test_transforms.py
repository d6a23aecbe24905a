"""grad and decompose."""

import warnings

import numpy as np
import pytest

import opwright
import samples
from frameworks.bridged import repeatable_dense_samples
from ir.graphs import assert_same, names, tensors
from opwright import ir, ops
from opwright.ir._nesting import split
from opwright_gen.analyse.standard import StandardOps


def test_gradients_keep_the_gradient_ops_and_can_be_taken_again():
    x, w = tensors((2, 3), (3, 2), requires_grad=True)

    def loss(x, w):
        return ops.tanh(x @ w).sum()

    first = ir.grad(ir.trace(loss, x, w))
    assert names(first) == ["matmul", "tanh", "full", "sum_grad", "tanh_grad", "matmul_grad"]
    second = ir.grad(ir.trace(lambda x, w: (first(x, w)[0] ** 2).sum(), x, w))
    gradients = opwright.grad(loss(x, w), [x, w], create_graph=True)
    assert_same(first(x, w), gradients)
    assert_same(second(x, w), opwright.grad((gradients[0] ** 2).sum(), [x, w]))


def test_a_scalar_gradient_is_differentiated_directly():
    x = opwright.tensor(0.5, "float64")
    third = ir.grad(ir.grad(ir.grad(ir.trace(ops.sin, x))))
    assert third(x)[0].item() == pytest.approx(-np.cos(0.5))


def test_an_unused_input_warns_and_gives_none():
    x, y = tensors((3,), (3,))
    ids = opwright.tensor([0, 0])
    program = ir.trace(lambda x, y, ids: ops.gather(x, ids, 0).sum(), x, y, ids)
    with pytest.warns(UserWarning, match="does not depend on input 1, so"):
        gradient = ir.grad(program)
    found = gradient(x, y, ids)
    assert (found[0].tolist(), *found[1:]) == ([2, 0, 0], None, None)
    with pytest.warns(UserWarning, match="input 0"):
        assert ir.grad(ir.trace(lambda x: y.sum(), x))(x) == (None,)


def test_wrt_leaves_the_other_gradients_out():
    x, w = tensors((2, 3), (3, 2))
    program = ir.trace(lambda x, params: (x @ params["w"]).sum(), x, {"w": w})
    gradient = ir.grad(program, wrt=[1])
    assert gradient.ops[-1].outputs[0] is None
    assert_same(gradient(x, {"w": w}), ir.grad(program)(x, {"w": w})[1:])
    with pytest.raises(IndexError, match="wrt"):
        ir.grad(program, wrt=[2])


def test_gradients_share_no_memory():
    x, y = tensors((2, 2), (4,))
    gradient = ir.grad(ir.trace(lambda x, y: (x.reshape(4) + y).sum(), x, y))
    assert not np.shares_memory(*(each.numpy() for each in gradient(x, y)))


def test_only_a_floating_scalar_has_a_gradient():
    (x,) = tensors((3,))
    for function in (ops.exp, lambda x: (x.sum(), x.sum()), lambda x: x.argmax(), lambda x: None):
        with pytest.raises(ValueError, match="one floating scalar"):
            ir.grad(ir.trace(function, x))


def gradient_ops(program):
    return {op.name for op in program.ops if op._is_op and opwright.schema(op._function).forward}


STANDARD = StandardOps()


def has_steps(name):
    entry = STANDARD.entry(name)
    return entry is not None and bool(entry.steps)


@pytest.mark.parametrize("sample", list(repeatable_dense_samples()), ids=lambda each: each.id)
def test_every_op_replays_and_its_gradient_decomposes(sample):
    op = getattr(ops, sample.name)
    takes, inputs = split(samples.convert(sample.args))

    def function(*inputs):
        return op(*opwright.ir._nesting.fill(takes, iter(inputs)))

    def loss(*inputs):
        result = function(*inputs)
        outputs = [each for each in split(result)[1] if each.requires_grad]
        outputs = outputs if isinstance(result, list) else outputs[:1]
        return sum((ops.sin(each).sum() for each in outputs), opwright.tensor(0.0, "float64"))

    if sample.name == "arange" or sample.reason("needs_data"):
        with pytest.raises(NotImplementedError, match="fixed shapes"):
            ir.trace(function, *inputs)
        return
    assert_same(ir.trace(function, *inputs)(*inputs), function(*inputs))

    arguments = [each for each in opwright.schema(op).arguments if each.type.startswith("Tensor")]
    wrt, position = [], 0
    for argument, held in zip(arguments, takes, strict=False):
        for _ in range(len(held) if isinstance(held, list) else held is not None):
            if argument.differentiable and inputs[position].dtype.is_floating:
                wrt.append(position)
                inputs[position].requires_grad = True
            position += 1
    if not loss(*inputs).requires_grad:
        return
    expected = opwright.grad(loss(*inputs), [inputs[i] for i in wrt])
    program = ir.trace(loss, *inputs)
    if any(each.layout != "dense" for each in expected):
        with pytest.raises(NotImplementedError, match="dense"):
            ir.grad(program, wrt)
        return
    gradient = ir.grad(program, wrt)
    assert_same(gradient(*inputs), expected)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        decomposed = gradient.decompose()
    assert_same(decomposed(*inputs), expected, 1e-5)
    left = set(decomposed.non_primitives()) - set(names(program))
    assert not any(opwright.schema(getattr(ops, name)).has_composite for name in left)
    # Steps may call any op, where a rule in C++ calls only primitives.
    described = opwright.schema(op)
    if has_steps(sample.name) or has_steps(described.backward):
        left = {name for name in left if opwright.schema(getattr(ops, name)).forward}
    else:
        assert left <= gradient_ops(gradient)
    assert all(name in str(caught[0].message) for name in left)
    assert len(caught) == bool(left)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x: ops.cross_entropy_with_softmax(x, opwright.tensor([[0], [2]]))[1], [(2, 3)]),
        (lambda x, y: ops.tanh(x * y), [(2, 3), (3,)]),
        (lambda x, y: ops.add_n([x, y, x]), [(3,), (3,)]),
        (ops.conv2d, [(1, 2, 4, 4), (2, 2, 2, 2)]),
        (
            lambda x: ops.pool2d(
                x, [2, 2], [2, 2], [0, 0], False, True, "NCHW", "avg", False, False, "EXPLICIT"
            ),
            [(1, 2, 4, 4)],
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:decompose. no rule replaces pool2d_grad$")
def test_two_orders_of_gradient_decompose(function, shapes):
    def loss(*inputs):
        return ops.sin(function(*inputs)).sum()

    def steepness(gradients):
        return sum((each * each).sum() for each in gradients)

    inputs = tensors(*shapes, requires_grad=True)
    program = ir.trace(loss, *inputs)
    first = ir.grad(program)
    second = ir.grad(ir.trace(lambda *inputs: steepness(first(*inputs)), *inputs))
    expected = opwright.grad(loss(*inputs), inputs, create_graph=True)
    for gradient in (first, second):
        decomposed = gradient.decompose()
        left = set(decomposed.non_primitives()) - set(names(program))
        assert not any(opwright.schema(getattr(ops, name)).has_composite for name in left)
        assert_same([gradient(*inputs), decomposed(*inputs)], [expected] * 2)
        expected = opwright.grad(steepness(expected), inputs, create_graph=True)
