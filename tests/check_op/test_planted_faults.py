"""Each kind of mistake, planted in a kernel, is found from small inputs and located."""

import platform
import re

import numpy as np
import pytest

import opwright
from opwright import _core, ops
from opwright.testing import check_op
from samples import spread

pytestmark = pytest.mark.builds

X, W = spread(2, 3), spread(3)
AFTER, BEFORE = "element [6] of 6, which is past the end", "element [-1] of 6, which is before"
UNWRITTEN = "is unwritten"
needs_steps = pytest.mark.skipif(platform.machine() != "x86_64", reason="races need single steps")


def failure(op, *args, order=1, **keywords):
    with pytest.raises(AssertionError, match=rf"^check_op\({op.__name__}\): ") as caught:
        check_op(op, *args, order=order, **keywords)
    return str(caught.value)


def test_the_right_ones_pass(planted):
    check_op(planted.squared, X, order=1)
    check_op(planted.squared_, X, order=0)
    check_op(planted.weighted, order=1)
    check_op(planted.weighted, X, W, "one part", order=1)
    check_op(planted.survey, [X, W], order=0)
    check_op(planted.halved, X, order=0)
    check_op(planted.halved, np.arange(5, dtype=np.int32), order=0)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("x", "squared {} input x"),
        ("out", "squared {} output out"),
        ("temporary", "squared {} a temporary"),
        ("saved", "squared_grad {} input x"),
        ("out_grad", "squared_grad {} input out_grad"),
        ("x_grad", "squared_grad {} output x_grad"),
    ],
)
@pytest.mark.parametrize(("access", "verb"), [("read", "reads"), ("write", "writes to")])
@pytest.mark.parametrize(("side", "place"), [("after", AFTER), ("before", BEFORE)])
def test_an_access_outside_any_tensor(planted, name, said, access, verb, side, place):
    assert f"{said.format(verb)}, {place}" in failure(planted.squared, X, f"{access} {side} {name}")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("write far after out", "writes to output out, element [1006] of 6"),
        ("write to x", "squared writes to input x, element [1, 1]"),
        ("rewrite x", "squared writes to input x, element [1, 1]"),
        ("write to saved", "squared_grad writes to input x, element [1, 1]"),
        ("write to out_grad", "squared_grad writes to input out_grad, element [1, 1]"),
        ("skips last", f"output out, element [1, 2], {UNWRITTEN}"),
        ("reads fresh", f"output out, element [1, 1], {UNWRITTEN}"),
        ("gradient skips last", f"the gradient of input x, element [1, 2], {UNWRITTEN}"),
        ("all NaN", "output out is all NaN"),
        ("from zero", "3 parts: squared writes to output out, element [0, 0], in the part [2, 4)"),
        ("local index", "3 parts: output out, element [0, 2]"),
        ("wrong in int32", "int32, against float64: output out, element [1, 1]"),
        ("throws in int8", "int8, against float64: squared: not today"),
        ("gradient in float32", "against float64: the gradient of input x, element [1, 1]"),
        ("default scale", "with scale=0.3719: input x, element [0, 0]"),
        ("default times", "with times=2: input x, element [0, 0]"),
        ("default squares", "with squares=False: input x, element [0, 0]"),
        ("not both", "with scale=0.3719, times=2, squares=False: input x"),
        ("long", "with longer inputs, x of float64[2, 69]: input x, element [0, 32]"),
    ],
)
def test_a_fault_of_an_elementwise_kernel(planted, fault, message):
    assert message in failure(planted.squared, X, fault)


@pytest.mark.parametrize(
    ("fault", "message"),
    [("skips last", UNWRITTEN), ("write after out", AFTER), ("read before x", BEFORE)],
)
def test_a_fault_in_place(planted, fault, message):
    assert message in failure(planted.squared_, X, fault, order=0)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("never zeroed", f"output out, element [0], {UNWRITTEN}"),
        ("strays alone", "needs=(False, True): weighted_grad writes to output w_grad"),
        pytest.param("shared scratch", "as in a race: output out, element [", marks=needs_steps),
        pytest.param("no lock", "w_grad, element [0], in the part [", marks=needs_steps),
    ],
)
@pytest.mark.parametrize("tensors", [(X, W), ()], ids=["given", "from shapes"])
def test_a_fault_of_a_row_kernel(planted, tensors, fault, message):
    assert message in failure(planted.weighted, *tensors, fault=fault)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("skips member", f"output copies[1], element [0, 0], {UNWRITTEN}"),
        ("only true", "output signs, element ["),
        ("skips position", f"output positions, element [1, 1], {UNWRITTEN}"),
        ("maximum of garbage", f"output top, element [], {UNWRITTEN}"),
        ("read after member", f"reads input xs[1], {AFTER}"),
        ("write to member", "writes to input xs[1], element [1, 1]"),
        ("write before copy", f"writes to output copies[1], {BEFORE}"),
        pytest.param("shared total", "as in a race: output top", marks=needs_steps),
    ],
)
def test_a_fault_in_lists_and_other_outputs(planted, fault, message):
    assert message in failure(planted.survey, [X, X], fault, order=0)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("wrong in float16", "float16, against float64: output out, element [1, 2]"),
        ("throws in bfloat16", "bfloat16, against float64: halved: a float32 tensor is needed"),
        ("wrong in int32", "int32, against float64: output out, element [1, 2]"),
        ("strays in float16", f"writes to output out, {AFTER} of its float16[2, 3]"),
    ],
)
def test_a_fault_in_one_dtype_of_a_kernel_that_rounds(planted, fault, message):
    assert message in failure(planted.halved, np.linspace(-1, 2, 6).reshape(2, 3), fault, order=0)


@needs_steps
def test_a_race_between_two_items_far_apart(planted):
    bins = np.array([0, 1, 2, 3, 4, 1, 5])
    check_op(planted.histogram, bins, order=0)
    message = failure(planted.histogram, bins, "no lock", order=0)
    assert re.search(r"writes to output counts, element \[1\].*with no lock", message)


@pytest.mark.skipif(len(_core.VECTOR_LEVELS) == 1, reason="there is only one vector width")
def test_a_fault_at_one_vector_width(planted):
    message = failure(planted.squared, X, "narrow")
    assert re.search(r"width baseline, against avx\d+: output out, element \[1, 1\]", message)


def test_a_function_that_is_invoked_may_not_write_to_its_input_either(planted):
    # Its own `order` and `reference` are given by position.
    check_op(planted.by_hand, X, 0, "anything", order=0)
    assert "writes to input x, element [0, 1]" in failure(planted.by_hand, X, 7, order=0)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_callers_tensors_are_never_changed(planted, dtype):
    tensor, array = opwright.tensor(X, dtype), X.astype(dtype)
    for given in tensor, array:
        failure(planted.squared, given, "write to x")
        np.testing.assert_array_equal(given, X.astype(dtype))


def test_nan_is_right_for_nan(planted):
    check_op(planted.squared, np.full(3, np.nan), order=0)
    assert "all NaN" in failure(ops.log, -np.ones(3), order=0)
    check_op(ops.log, -np.ones(3), order=0, reference=np.log)


@pytest.mark.parametrize("name", ["straight", "calls_straight", "narrowed", "declared"])
def test_a_gradient_that_is_inexact_on_purpose_passes(planted, name):
    assert opwright.schema(getattr(planted, name)).inexact_gradient
    check_op(getattr(planted, name), np.array([0.05, -1.3, 2.2]), order=3)


def test_an_inexact_gradient_must_say_so(planted):
    assert "finite differences give 0" in failure(planted.undeclared, X)
    assert not opwright.schema(ops.logsumexp).inexact_gradient


def test_a_kink_that_another_attribute_puts_on_an_input_is_no_fault():
    check_op(ops.clip, np.array([0.1, 0.3719, -0.3719, 1.6931]), -1.0, 1.0, order=2)
