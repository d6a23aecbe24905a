"""Gradients that are steps, in-place composites, loops, numbers for tensors, and steps in C++."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright
from opwright import ir, tensor
from opwright.testing import check_op

pytestmark = pytest.mark.builds
HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def own():
    return opwright.load(HERE / "gradients.yaml", [HERE / "first_positive.cc"], name="own_steps")


def test_every_order(own, leaf):
    check_op(own.affine, leaf(2, 3), leaf(3, 2), leaf(2), order=3)
    check_op(own.spread_out, leaf(2, 3), leaf(4, 3), order=3)
    check_op(own.turned, leaf(2, 3), 3, order=3)
    check_op(own.cubed, leaf(3), order=3)
    check_op(own.slope_of_cube, leaf(3), order=2)
    check_op(own.product_of, [leaf(2), leaf(2) + 1], leaf(2), order=3)
    check_op(own.first_positive, [leaf(3)], "relu", order=3)
    check_op(own.blend_, leaf(3).detach(), leaf(3).detach() * 2, order=3)


@pytest.mark.parametrize(
    ("needs", "products", "sums"),
    [((True, True, True), 2, 1), ((False, True, False), 1, 0), ((False, False, True), 0, 1)],
)
def test_only_what_is_needed_is_computed(own, leaf, needs, products, sums):
    args = [each.detach() for each in (leaf(2, 3), leaf(3, 2), leaf(2), leaf(2, 2))]
    with opwright.composite_gradients(), opwright.profile() as profile:
        found = own.affine_grad(*args, needs=needs)
    assert [each is not None for each in found] == list(needs)
    calls = [each.name for each in profile.events]
    assert (calls.count("matmul"), calls.count("sum")) == (products, sums)


def test_an_input_whose_shape_alone_is_read_is_not_saved(own, leaf):
    bias = leaf(2) * 1
    out = own.affine(leaf(2, 3), leaf(3, 2), bias)
    bias += 1
    out.sum().backward()
    assert [each.saved for each in opwright.schema(own.affine).inputs] == [True, True, False]


def test_a_direct_call_is_checked_against_the_steps(own, leaf):
    with pytest.raises(ValueError, match=r"product_of_grad: out_grad must have shape \[2\]"):
        own.product_of_grad([leaf(2)], leaf(2), leaf(1))


def test_through_steps_decomposes_and_an_own_gradient_does_not(own, leaf):
    program = ir.trace(lambda x: own.affine(own.turned(x), x, x[0]), leaf(2, 2).detach())
    assert program.decompose().non_primitives() == ["own_steps.affine"]
    assert_array_equal(own.turned(x := leaf(2, 3), 3).numpy(), np.rot90(x.numpy(), 3))


def test_in_place(own, leaf):
    x, y = leaf(3), leaf(3) * 2
    expected, gap = own.blend(x, y)
    target = x * 1
    found = own.blend_(target, y)
    assert found[0] is target
    assert_array_equal(target.numpy(), expected.numpy())
    assert_array_equal(found[1].numpy(), gap.numpy())
    assert_allclose(opwright.grad(target.sum(), x)[0].numpy(), 2 * x.numpy() - 0.5)
    with pytest.raises(RuntimeError, match="blend_: x is a leaf"):
        own.blend_(x, y)
    replay = ir.trace(lambda x: own.blend_(x * 1, x * 3)[0], x.detach())
    assert_allclose(replay(y.detach()).numpy(), y.numpy() ** 2 + y.numpy())


def test_nothing_is_written_unless_every_result_fits(own, leaf):
    average, count = tensor([2.0, 4.0]), tensor([0, 0])
    own.track_(average, count, tensor([2.0, -2.0], requires_grad=True))
    assert (average.tolist(), count.tolist(), average.requires_grad) == ([2, 1], [1, 0], False)
    with pytest.raises(ValueError, match="cannot be written to count"):
        own.track_(average, tensor(0), tensor([8.0, 8.0]))
    assert average.tolist() == [2, 1]


def test_numbers(own):
    x, y = tensor([-1.0, 2.0], "float64"), tensor([-3, 3], "int8")
    picked, larger, power, sized = own.with_numbers(x, y)
    assert (picked.tolist(), larger.tolist(), larger.dtype) == ([0.1, 2], [0, 3], "int8")
    assert_allclose(power.numpy(), [-0.5, 8])
    assert (sized.shape, sized.dtype, sized.max().item()) == ((2, 2, 3), "float64", 2)
    with pytest.raises(ValueError, match="x must be floating"):
        own.with_numbers(y, y)
    with pytest.raises(ValueError, match="not a 64-bit integer"):
        own.with_numbers(x, y, np.nan)


@pytest.mark.parametrize("which", ["relu", "same"])
def test_results_of_steps_in_cpp_have_their_own_memory(own, which):
    x = tensor([1.0, 2.0])
    out, again = own.first_positive([x], which)
    out += 1
    assert (x.tolist(), again.tolist()) == ([1, 2], [1, 2])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_a_number_is_not_rounded_first(own, dtype):
    x = tensor([1.0, 100.0, 1000.0], dtype)
    assert (own.wrapped(x).tolist(), own.wrapped(x).dtype) == ((x % 0.1).tolist(), dtype)
    assert own.wrapped(tensor(0), 2**53 + 1).item() == 2**53 + 1


def test_a_last_step_writes_straight_to_the_target(own, leaf):
    x = tensor([[1.0], [2.0]])
    with opwright.profile() as profile:
        assert own.set_row_(x, tensor([5.0])) is x
    assert x.tolist() == [[15], [2]]
    assert {each.name for each in profile.events} == {"full", "sum", "multiply", "index_put_"}
    check_op(own.set_row_, leaf(2, 1).detach(), leaf(1).detach(), order=2)


def test_targets_are_checked_before_any_is_written(own):
    x = tensor([1.0, 2.0, 3.0])
    with pytest.raises(ValueError, match="y is written in place, but its elements overlap"):
        own.swap_(x, opwright.ops.expand(tensor([5.0]), [3]))
    with pytest.raises(ValueError, match="x and y are both written in place, but share memory"):
        own.swap_(x[:2], x[1:])
    assert x.tolist() == [1, 2, 3]


def test_an_operand_may_be_the_target(own, leaf):
    x = leaf(2, 2)
    (expected,) = opwright.grad(opwright.ops.baddbmm(*[x[None]] * 3).sum(), x)
    (found,) = opwright.grad(opwright.ops.baddbmm_(*[x[None] * 1] * 3).sum(), x)
    assert_allclose(found.numpy(), expected.numpy())


def test_a_branch_runs_only_for_the_gradient_that_it_gives(own, leaf):
    check_op(own.shifted, leaf(2, 3), None, order=2)
    check_op(own.shifted, leaf(2, 3), leaf(3), order=2)
    with opwright.no_grad(), opwright.composite_gradients(), opwright.profile() as profile:
        own.shifted_grad(leaf(3), leaf(2, 3), needs=(True, False))
    assert "sum" not in [each.name for each in profile.events]
