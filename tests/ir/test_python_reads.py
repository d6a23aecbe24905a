"""What a traced function does in Python is replayed as in eager mode, or raises."""

import copy
import pickle

import numpy as np
import pytest

import opwright
from ir.graphs import assert_same, tensors
from opwright import ir, ops

CHANGED = "which is not as it was in the trace"


def optimized(program):
    ir.optimize(program)
    return program


def nested(program):
    examples = [ops.full(each.shape, 1, each.dtype) for each in program.inputs]
    return ir.trace(program, *examples)


REBUILDS = [lambda program: program, copy.copy, ir.Program.decompose, optimized, nested]
rebuilt = pytest.mark.parametrize("rebuild", REBUILDS)


@rebuilt
@pytest.mark.parametrize("duplicate", [opwright.tensor, copy.copy, copy.deepcopy])
def test_a_copy_follows_its_original(duplicate, rebuild):
    def function(x):
        return (duplicate(x) * duplicate(w) * x).sum()

    x, w = tensors((3,), (3,))
    program = rebuild(ir.trace(function, x))
    w += 1
    assert_same(program(x), function(x))


def test_a_copy_stops_the_gradient_and_can_be_written_to():
    def function(x):
        twin = opwright.tensor(w, "float32")
        twin += 1
        return (twin * opwright.tensor(x) * x).sum()

    x, w = tensors((3,), (3,), requires_grad=True)
    program = ir.trace(function, x)
    gradient = ir.grad(program)
    with opwright.no_grad():
        w *= 2
    expected = opwright.grad(function(x), [x, w], allow_unused=True)
    assert_same(opwright.grad(program(x), [x, w], allow_unused=True), expected)
    assert_same(gradient(x), expected[:1])


@rebuilt
@pytest.mark.parametrize(
    "read",
    [
        lambda w: w.item(),
        float,
        lambda w: 2.0 if w else 3.0,
        lambda w: w.tolist()[0],
        lambda w: float(f"{w:f}"),
        lambda w: float(w.detach().numpy()[0]),
        lambda w: float(np.from_dlpack(w)[0]),
        lambda w: opwright.tensor([w]),
        lambda w: pickle.loads(pickle.dumps(w)),
    ],
)
def test_values_that_were_read_must_stay(read, rebuild):
    def function(x):
        return x * read(w)

    x, w = tensors((3,), (1,))
    program = rebuild(ir.trace(function, x))
    assert_same(program(x), function(x))
    w *= 0
    with pytest.raises(RuntimeError, match=f"read the values of a constant.*{CHANGED}"):
        program(x)


def test_a_gradient_program_and_an_inserted_function_keep_the_guards():
    x, w = tensors((3,), (1,))
    gradient = ir.grad(ir.trace(lambda x: (x * w.item()).sum(), x))
    edited = ir.trace(ops.exp, x)
    scaled = edited.insert(lambda value: value * w.item(), edited.inputs[0])
    edited.outputs[0].replace_all_uses_with(scaled)
    w += 1
    for program in (gradient, edited):
        with pytest.raises(RuntimeError, match=CHANGED):
            program(x)


@pytest.mark.parametrize(
    "part", [lambda a: a, lambda a: a[:1], lambda a: [a], lambda a: [[a], [[1, 1, 1]]]]
)
def test_an_array_that_was_copied_must_stay(part):
    (x,), array = tensors((3,)), np.ones(3)
    program = ir.trace(lambda x: x * opwright.tensor(part(array)), x)
    assert_same(program(x), x * opwright.tensor(np.ones_like(part(array))))
    array += 1
    with pytest.raises(RuntimeError, match=f"copied an array.*{CHANGED}"):
        program(x)


def test_printing_a_constant_does_not_pin_it(capsys):
    x, w = tensors((3,), (3,))
    program = ir.trace(lambda x: print(w, x) or x * w, x)
    w += 1
    assert_same(program(x), x * w)
    assert "traced=%0" in capsys.readouterr().out


@pytest.mark.parametrize(
    "use",
    [
        lambda w: w.detach(),
        opwright.from_dlpack,
        lambda w: w.shape[0],
        lambda w: w.ndim,
        lambda w: w.size,
        lambda w: w.strides[0],
        lambda w: float(w.is_contiguous()),
        lambda w: ops.full((), 0.1, w.dtype),
    ],
)
def test_a_constant_that_is_only_looked_at_must_keep_its_type(use):
    x, w = tensors((1,), (2, 3))
    program = ir.trace(lambda x: x * use(w), x)
    w += 1
    assert_same(program(x), x * use(w))
    ops.reshape_(w, [6])
    with pytest.raises(RuntimeError, match=CHANGED):
        program(x)


def test_a_detached_constant_must_keep_its_memory():
    x, w = tensors((2, 2), (2, 2))
    program = ir.trace(lambda x: x * w.detach(), x)
    ops.transpose_(w, [1, 0])
    with pytest.raises(RuntimeError, match=f"detached a constant.*{CHANGED}"):
        program(x)


def test_a_grad_that_was_read_must_stay():
    x, w = tensors((3,), (3,), requires_grad=True)
    w.sum().backward()
    program = ir.trace(lambda x: x + w.grad, x)
    without = ir.trace(lambda x: x * 2 if x.grad is None else x + x.grad, x)
    assert_same(program(x), x + 1)
    w.grad = None
    (w * x).sum().backward()
    for each in (program, without):
        with pytest.raises(RuntimeError, match=f"read .grad.*{CHANGED}"):
            each(x)


@pytest.mark.parametrize("asked", [lambda x, w: x, lambda x, w: w, lambda x, w: ops.exp(x * w)])
@pytest.mark.parametrize("required", [False, True])
def test_a_branch_on_requires_grad_holds_only_for_what_was_traced(asked, required):
    def function(x):
        return x * (2 if asked(x, w).requires_grad else 3)

    x, w = tensors((3,), (3,), requires_grad=required)
    program = ir.trace(function, x)
    assert_same(program(x), function(x))
    x.requires_grad = w.requires_grad = not required
    with pytest.raises(RuntimeError, match=f"requires_grad.*{CHANGED}"):
        program(x)


def test_a_branch_on_requires_grad_under_no_grad_and_in_a_gradient():
    def function(x):
        return (x * (2 if (x + 1).requires_grad else 3)).sum()

    (x,) = tensors((1,), requires_grad=True)
    program = ir.trace(function, x)
    with opwright.no_grad(), pytest.raises(RuntimeError, match="under no_grad"):
        program(x)
    assert ir.grad(program)(x.detach())[0].item() == 2
    with pytest.raises(RuntimeError, match="requires_grad of input 0"):
        ir.grad(ir.trace(function, x.detach()))


def test_a_function_may_differentiate_its_own_leaf():
    def function(x):
        leaf = x.detach()
        leaf.requires_grad = True
        total = ops.sin(leaf).sum()
        assert leaf.requires_grad and total.requires_grad
        return opwright.grad(total, leaf)

    (x,) = tensors((3,))
    assert_same(ir.trace(function, x)(x), (ops.cos(x),))


def test_freezing_a_weight_for_a_while_is_not_lost():
    def function(x):
        w.requires_grad = False
        product = x * w
        w.requires_grad = True
        return product

    x, w = tensors((3,), (3,), requires_grad=True)
    with pytest.raises(RuntimeError, match=r"use detach\(\)"):
        ir.trace(function, x)(x)


def test_a_branch_on_strides_or_on_being_a_leaf():
    (x,) = tensors((2, 2), requires_grad=True)
    by_strides = ir.trace(lambda x: x * x.is_contiguous() * (x + 1).strides[0], x)
    by_history = ir.trace(lambda x: x * x.is_leaf, x)
    assert_same([by_strides(x), by_history(x)], [x * 2, x])
    for program in (by_strides, by_history):
        with pytest.raises(RuntimeError, match=f"input 0.*{CHANGED}"):
            program(x.T)
    with pytest.raises(RuntimeError, match="only a replay can know"):
        ir.trace(lambda x: x.T.is_contiguous(), x)


def test_what_a_replay_would_not_do_is_refused_before_it_is_done():
    x, w = tensors((3,), (3,), requires_grad=True)
    w.sum().backward()
    opwright.seed(1)
    expected = ops.uniform([3], "float64", 0, 1, 0)
    opwright.seed(1)
    with pytest.raises(NotImplementedError, match=r"seed\(\)"):
        ir.trace(lambda x: opwright.seed(2), x)
    with pytest.raises(NotImplementedError, match=r"assign \.grad"):
        ir.trace(lambda x: setattr(w, "grad", None), x)
    assert_same(ops.uniform([3], "float64", 0, 1, 0), expected)
    assert w.grad.tolist() == [1] * 3


def normalized(x, mean, variance):
    return ops.batch_norm(x, mean, variance, None, None, False, 0.9, 1e-5, "NCHW", False, False)[0]


def test_state_cannot_be_read_after_its_update():
    x, mean, variance = tensors((4, 1), (1,), (1,))
    with pytest.raises(RuntimeError, match="that it has updated"):
        ir.trace(lambda x: normalized(x, mean, variance) * mean.item(), x)


@pytest.mark.parametrize("rebuild", [each for each in REBUILDS if each is not nested])
def test_state_that_the_function_makes_starts_anew(rebuild):
    def function(x):
        mean, variance = (opwright.tensor([each], "float64") for each in (0, 1))
        return normalized(x, mean, variance) + mean

    (x,) = tensors((4, 1))
    program = rebuild(ir.trace(function, x))
    assert_same([program(x), program(x)], [function(x)] * 2)


def test_state_that_the_function_makes_once_and_keeps_is_updated():
    def function(x, kept):
        if not kept:
            kept += (opwright.tensor([each], "float64") for each in (0, 1))
        return normalized(x, *kept)

    (x,), found, expected = tensors((4, 1)), [], []
    program = ir.trace(lambda x: function(x, found), x)
    for _ in range(2):
        assert_same([program(x), found], [function(x, expected), expected])
