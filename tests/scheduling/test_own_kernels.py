"""`accumulates` and `read_only_for` in a library of one's own."""

from pathlib import Path

import pytest

import opwright
from opwright import ops
from opwright.testing import check_op
from scheduling.models import allocated, arrays, assert_all_close

pytestmark = pytest.mark.builds


@pytest.fixture(scope="module")
def myops():
    folder = Path(__file__).parent
    return opwright.load(folder / "kernels.yaml", folder / "kernels.cc", name="myops")


def test_finish_adds_straight_to_the_grad(myops, leaf):
    x, w = leaf(100_000), leaf(100_000)
    w.grad = ops.full_like(w.detach(), 1)
    finish = myops.product(x, w).backward(ops.full_like(w.detach(), 2), defer=w)
    assert allocated(finish) == 0
    assert_all_close(arrays([w.grad]), arrays([1 + 2 * x]))


@pytest.mark.parametrize(("fault", "message"), [("overwrites", "into="), ("reads", "not its data")])
def test_check_op_finds_a_broken_promise(myops, leaf, fault, message):
    check_op(myops.product, leaf(3), leaf(3), order=1)
    with pytest.raises(AssertionError, match=message):
        check_op(myops.product, leaf(3), leaf(3), fault, order=1)


def test_a_rule_that_calls_the_gradient_is_not_taken_for_the_kernel(myops, leaf):
    x = leaf(100_000)
    for loss in (myops.twice(x)[1].sum() + (5 * x).sum(), (5 * x).sum() + myops.twice(x)[1].sum()):
        assert set(opwright.grad(loss, x)[0].numpy().flat) == {7}
