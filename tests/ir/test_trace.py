"""Tracing and replay."""

import subprocess
import sys
import threading
from collections import namedtuple

import numpy as np
import pytest

import opwright
from ir.graphs import assert_same, names, tensors
from opwright import ir, ops


def test_prints_a_typed_graph():
    x, w, bias = tensors((2, 3), (4, 3), (4,))
    program = ir.trace(lambda x, w: ops.matmul(x, w, transpose_y=True) + bias, x, w)
    assert str(program).splitlines() == [
        "program(%0: float64[2, 3], %1: float64[4, 3]):",
        "  %3: float64[4] = constant",
        "  %2: float64[2, 4] = matmul(%0, %1, transpose_y=True)",
        "  %4: float64[2, 4] = add(%2, %3)",
        "  return %4",
    ]
    assert '"op0" -> "op1" [label="%2: float64[2, 4]"]' in program.to_dot()


def test_returns_what_the_function_returns():
    Pair = namedtuple("Pair", "low high")

    def function(params, x):
        low, high = ops.split(x * params["scale"], [1, 2], 1)
        return {
            "pair": Pair(low, high),
            "list": [x, None, 3],
            "norm": ops.layer_norm(x, None, None),
        }

    x, scale, other = tensors((2, 3), (3,), (2, 3))
    program = ir.trace(function, {"scale": scale}, x)
    assert names(program) == ["multiply", "split", "layer_norm"]
    result = program({"scale": scale}, other)
    assert_same(result, function({"scale": scale}, other))
    assert type(result["pair"]) is Pair
    with pytest.raises(TypeError, match="the program takes"):
        program({"other": scale}, x)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_gradient_call_is_one_op_and_can_be_differentiated(requires_grad):
    def function(x, w, incoming):
        return ops.matmul_grad(x, w, incoming, needs=(False, True))

    shapes = (2, 3), (3, 4), (2, 4)
    program = ir.trace(function, *tensors(*shapes, requires_grad=requires_grad))
    assert names(program) == ["matmul_grad"]
    inputs = tensors(*shapes, requires_grad=True)
    assert program(*inputs)[0] is None
    assert_same(
        *[opwright.grad(each(*inputs)[1].sum(), inputs[::2]) for each in (program, function)]
    )


def test_backward_inside_the_function_goes_through_a_gradient_call():
    def function(x):
        return opwright.grad(ops.tanh_grad(x, x * x).sum(), x)

    (x,) = tensors((3,), requires_grad=True)
    assert_same(ir.trace(function, x)(x), function(x))


def test_detach_and_no_grad_stop_gradients_as_in_the_function():
    def function(x):
        with opwright.no_grad():
            frozen = ops.sin(x)
        return (x * x.detach() * frozen).sum()

    program = ir.trace(function, *tensors((3,)))
    (x,) = tensors((3,), requires_grad=True)
    expected = opwright.grad(function(x), x)
    assert_same(opwright.grad(program(x), x), expected)
    assert_same(ir.grad(program)(x), expected)
    assert_same(ir.grad(program.copy().decompose())(x), expected)


def test_tracing_under_no_grad_still_gives_a_differentiable_program():
    (x,) = tensors((3,), requires_grad=True)
    with opwright.no_grad():
        program = ir.trace(ops.sin, x)
        assert not program(x).requires_grad
    assert program(x).requires_grad


def test_constants_are_held_by_reference_and_get_gradients():
    x, weight = tensors((3,), (3,))
    weight.requires_grad = True
    program = ir.trace(lambda x: (x * weight * weight).sum(), x)
    gradient = ir.grad(program)
    with opwright.no_grad():
        weight *= 2
    program(x).backward()
    assert_same(weight.grad, 2 * x * weight)
    assert_same(opwright.grad(gradient(x)[0].sum(), weight)[0], 2 * weight)


def test_writing_to_a_result_does_not_change_the_program():
    (x,) = tensors((3,))
    program = ir.trace(lambda x: opwright.tensor([1.0]), x)
    ops.scale_(program(x), 5)
    assert program(x).item() == 1


@pytest.mark.parametrize(
    "read", [lambda x: x.item(), bool, float, lambda x: x.numpy(), np.asarray, np.from_dlpack]
)
def test_reading_a_traced_value_raises(read):
    with pytest.raises(RuntimeError, match="a traced tensor has no data"):
        ir.trace(lambda x: read(x.sum()), *tensors((3,)))
    assert ops.exp(opwright.tensor(0.0)).item() == 1


def test_a_traced_tensor_cannot_escape():
    kept = []
    (x,) = tensors((3,))
    ir.trace(lambda x: kept.append(x * 2), x)
    assert "traced=%1" in repr(kept[0])
    for use in (lambda: kept[0] + x, kept[0].numpy, lambda: ir.trace(lambda x: x + kept[0], x)):
        with pytest.raises(RuntimeError, match="outside the trace"):
            use()


def test_other_inputs_are_refused():
    (x,) = tensors((2, 3))
    program = ir.trace(ops.exp, x)
    for other in (x.T, x.astype("float32"), x.to("meta"), ops.sparse_to_sparse_csr(x)):
        with pytest.raises(ValueError, match=r"input 0 was traced as dense float64\[2, 3\]"):
            program(other)
    for arguments in ((), (x, x), (x.numpy(),)):
        with pytest.raises(TypeError):
            program(*arguments)
    with pytest.raises(TypeError, match="inputs must be tensors"):
        ir.trace(ops.scale, x, 2.0)


def test_in_place_ops_are_made_functional():
    def function(x):
        y = x * 2
        before = y + 1
        y += x
        y[0] = 7.0
        return before * ops.tanh_(y)

    (x,) = tensors((3,), requires_grad=True)
    program = ir.trace(function, x)
    assert not any(name.endswith("_") for name in names(program))
    assert_same(program(x), function(x))
    assert_same(
        ir.grad(ir.trace(lambda x: function(x).sum(), x))(x), opwright.grad(function(x).sum(), x)
    )


def write_to_base(x):
    y = x * 2
    view = y[0]
    y += 1
    return view


@pytest.mark.parametrize(
    "function",
    [
        ops.exp_,
        write_to_base,
        lambda x: ops.exp_((x * 2)[0]),
        lambda x: ops.add_(opwright.tensor(np.ones((2, 3))), x),
        lambda x: ops.batch_norm(
            x, x[0] * 1, x[1] * 1, None, None, False, 0.9, 1, "NCHW", False, False
        ),
    ],
)
def test_writes_that_others_could_see_are_refused(function):
    (x,) = tensors((2, 3))
    with pytest.raises(NotImplementedError, match="in place"):
        ir.trace(function, x)
    assert_same([x], tensors((2, 3)))


def test_what_a_program_cannot_hold_is_refused():
    class Double(opwright.Function):
        forward = staticmethod(lambda ctx, x: x * 2)

    (x,) = tensors((3,), requires_grad=True)
    for function, words in (
        (Double.apply, "Double"),
        (lambda x: x.register_hook(print), "hook"),
        (lambda x: x.sum().backward(), "opwright.grad"),
        (lambda x: ops.sparse_to_sparse_coo(x, 1), "dense"),
        (lambda x: ops.arange(x[0], x[1], x[2], None), "fixed shapes"),
    ):
        with pytest.raises(NotImplementedError, match=words):
            ir.trace(function, x)


def test_a_shape_that_follows_from_constants_is_known():
    bounds = [opwright.tensor(each) for each in (0.0, 3.0, 1.0)]
    (x,) = tensors((3,))
    assert_same(
        ir.trace(lambda x: x * ops.arange(*bounds, None), x)(x), x * opwright.tensor([0, 1, 2])
    )


def test_random_ops_draw_anew_and_tracing_draws_nothing():
    def function(x):
        return x + ops.uniform([3], "float64", 0, 1, 0)

    (x,) = tensors((3,))
    opwright.seed(1)
    expected = [function(x), function(x)]
    opwright.seed(1)
    program = ir.trace(function, x)
    assert_same([program(x), program(x)], expected)


def test_a_value_is_freed_after_its_last_use():
    script = """
import functools, resource, numpy, opwright
x = opwright.tensor(numpy.zeros(1 << 20, "float32"))
program = opwright.ir.trace(lambda x: functools.reduce(lambda y, _: y + 1, range(200), x), x)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
assert program(x)[0].item() == 200
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) // 1024)
"""
    megabytes = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, check=True
    ).stdout
    # All 200 values would take 800.
    assert int(megabytes) < 200


def test_an_error_in_replay_leaves_the_modes_as_they_were():
    def function(ids):
        with opwright.no_grad():
            return ops.one_hot(ids, 2)

    program = ir.trace(function, opwright.tensor([0]))
    with pytest.raises(IndexError, match="one_hot"):
        program(opwright.tensor([5]))
    assert ops.exp(tensors((3,), requires_grad=True)[0]).requires_grad


def test_a_trace_holds_autocast_and_belongs_to_its_thread():
    x = opwright.tensor(np.eye(2, dtype=np.float32))
    seen = []

    def function(y):
        thread = threading.Thread(target=lambda: seen.append((x + x).tolist()))
        thread.start()
        thread.join()
        with opwright.autocast("bfloat16"):
            return y @ x

    program = ir.trace(function, x)
    assert names(program) == ["cast", "cast", "matmul"]
    assert seen == [[[2, 0], [0, 2]]]
    with opwright.profile() as profile:
        assert program(x).dtype is opwright.bfloat16
    assert [event.name for event in profile.events] == names(program)


@pytest.mark.builds
def test_an_op_of_another_library():
    library = opwright.load(
        "- op : cube\n  args : (Tensor x, double k = 1.0)\n  output : Tensor(out)\n"
        "  formula : k * x ** 3\n  backward : auto\n"
    )
    (x,) = tensors((3,))
    gradient = ir.grad(ir.trace(lambda x: library.cube(x, 2.0).sum(), x))
    assert gradient.ops[-1].name == "cube_grad" and gradient.ops[-1].library != "opwright"
    assert "cube_grad" not in names(gradient.decompose())
    for program in (gradient, gradient.decompose()):
        assert_same(program(x), (6 * x * x,))
