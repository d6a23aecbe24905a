"""Divisions, bit operators, special functions and `expect`, wherever a formula goes."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright
from frameworks.bridged import derivatives
from frameworks.plain import assert_all_close, native, plain_torch
from opwright import tensor
from opwright.testing import check_op
from samples import convert, spread

pytestmark = pytest.mark.builds

YAML = """
- op : hashed
  args : (Tensor x, Tensor y, int64_t bits)
  output : Tensor(out), Tensor(ratio)
  formula :
    out : (x ^ ~y << 1) & ((1 << bits) - 1 | 2) if (x > 0) & ~(y > 9) else logical_right_shift(x, 3)
    ratio : x // y + x % y if bits != 1 else x // (bits - 1)
  dtypes : int64

- op : wrapped
  args : (Tensor x, Tensor y, int n)
  output : Tensor(out)
  formula : log(i0(x)) + polygamma(n, y) * digamma(n + 0.5) + (x * x) % expect(n, n > 0, "no 'n'")
  dtypes : float64
  backward : auto

- op : unpacked
  args : (Tensor packed, Tensor scale)
  output : Tensor(out)
  shapes : packed[r], scale[k], out[r]
  formula : sum(((packed >> 2 * k) & 3) * lgamma(scale % 3 + (k ^ 1) // 2 + k % 2), k)
  dtypes : float32, float64
  zero_grad : packed
  backward : auto

- op : halved
  args : (Tensor x)
  output : Tensor(out)
  formula : x / 2 if floating else x // 2
  dtypes : int64, float64
  backward : halved_grad

- backward_op : halved_grad
  forward : halved
  args : (Tensor out_grad)
  output : Tensor(x_grad)
  formula : out_grad / 2

- op : geometric_step
  args : (Tensor x, Tensor y, bool up)
  output : Tensor(out)
  formula : (sqrt(x * y) / 0.5 if up and floating else (x + y) // 2) + halved(x) * x
  dtypes : int64, float32, float64
  backward : auto

- op : quotient
  args : (Tensor x, Tensor y, int n = 1)
  output : Tensor(out)
  optional : y
  formula : x * n / y if floating else expect(n, n > 0, "integers need n > 0") * x // y
  dtypes : int32, float32
  backward : auto

- op : signed
  args : (Tensor x)
  output : Tensor(out)
  formula : x if floating else -x
  dtypes : int32, float64
  backward : auto

- op : either
  args : (Tensor a, Tensor b)
  output : Tensor(out)
  formula : (a or b) if floating else (a and b)
  dtypes : int32, float32
"""
LOWEST = -(2**63)
WHOLE = np.array([2**62 + 1, 77, -77, 5, LOWEST]), np.array([3, -5, 10, 0, -1])
REALS = np.array([-1.3, 0.4, 2.2]), np.array([0.6, 1.7, 4.0])
PACKED = np.array([0b11100100, 0b01011011], "uint8"), spread(4, low=-2.7, high=-0.3)


@pytest.fixture(scope="module")
def library():
    return opwright.load(YAML)


def test_integers_are_exact_and_never_trap(library):
    x, y = WHOLE
    out, ratio = library.hashed(*convert(WHOLE), 62)
    shifted = (x.view("uint64") >> 3).view("int64")
    assert_array_equal(out, np.where((x > 0) & (y <= 9), (x ^ ~y << 1) & (2**62 - 1), shifted))
    # In a branch, a divisor of zero gives zero.
    assert ratio.tolist() == [*(x[:3] // y[:3] + x[:3] % y[:3]).tolist(), 0, LOWEST]


def test_what_overflows_is_computed_again(library):
    found = library.wrapped(tensor([1e3, 2.0**600], "float64"), tensor(1e9, "float64"), 3)
    log_i0 = 1e3 - math.log(2e3 * math.pi) / 2 + 1 / 8e3 + 1 / 16e6
    assert_allclose(found, [log_i0 + 10**6 % 3, 2.0**600], rtol=1e-12)


def test_integers_have_a_branch_of_their_own(library):
    x, y = np.array([2**60 + 1, 15, 24]), np.array([3, 2, 6])
    assert_array_equal(library.geometric_step(*convert((x, y)), True), (x + y) // 2 + x // 2 * x)
    x, y = x[1:] + 0.5, y[1:] + 0.25
    assert_allclose(library.geometric_step(*convert((x, y)), True), 2 * np.sqrt(x * y) + x * x / 2)
    assert_allclose(library.geometric_step(*convert((x, y)), False), (x + y) // 2 + x * x / 2)
    check_op(library.geometric_step, x, y, True, order=2)


def test_each_branch_keeps_the_care_of_a_formula_alone(library):
    tiny = tensor([1e-30])
    assert_allclose(library.geometric_step(tiny, tiny, True), [2e-30], rtol=1e-6)
    x, y = tensor([8, 8], "int32"), tensor([2, 0], "int32")
    with pytest.raises(ValueError, match="zero"):
        library.quotient(x, y)
    with pytest.raises(ValueError, match="integers need n > 0"):
        library.quotient(x, x, -1)
    with pytest.raises(ValueError, match="y is None"):
        library.quotient(x, None)
    assert library.quotient(tensor([1.0]), tensor([2.0]), -1).tolist() == [-0.5]
    check_op(library.quotient, *(each.astype("float32") for each in REALS), -1)
    check_op(library.signed, REALS[0])
    for dtype in ("int32", "float32"):
        found = library.either(tensor([1], dtype), tensor([0], dtype))
        assert found.tolist() == [dtype == "float32"]


def test_a_formula_can_refuse_an_attribute(library):
    with pytest.raises(ValueError, match="wrapped: no 'n'"):
        library.wrapped(*convert(REALS), 0)


def test_positions_and_integer_inputs_along_axes(library):
    packed, scale = PACKED
    k = np.arange(4)
    weights = np.vectorize(math.lgamma)(scale % 3 + (k ^ 1) // 2 + k % 2)
    assert_allclose(library.unpacked(*convert(PACKED)), (packed[:, None] >> 2 * k & 3) @ weights)


def test_every_order(library):
    check_op(library.wrapped, *REALS, 2, order=3)
    check_op(library.unpacked, *PACKED, order=3)


@pytest.mark.parametrize(
    ("name", "args", "order"),
    [
        ("hashed", (*WHOLE, 62), 0),
        ("wrapped", (*REALS, 2), 2),
        ("unpacked", PACKED, 2),
        ("geometric_step", (*WHOLE, True), 0),
        ("geometric_step", (REALS[1], REALS[1] + 1, True), 2),
    ],
)
def test_as_plain_formulas(library, name, args, order):
    torch = pytest.importorskip("torch")

    def leaf(array, requires_grad):
        return torch.tensor(array, requires_grad=requires_grad)

    with plain_torch():
        found = derivatives(getattr(library.torch, name), args, order, leaf, torch.autograd.grad)
    assert_all_close(found, native(getattr(library, name), args, order), 1e-7 * order, name)
