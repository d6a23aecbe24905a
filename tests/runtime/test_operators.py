import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright

ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv, operator.pow]
ARITHMETIC += [operator.mod, operator.floordiv]
RELATIONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]


@pytest.mark.parametrize("function", ARITHMETIC + RELATIONS)
@pytest.mark.parametrize("dtype", ["float64", "int64"])
def test_operators_agree_with_numpy(function, dtype):
    a, b = np.array([[1, 2, 4]], dtype), np.array([[2], [3]], dtype)
    x, y = opwright.tensor(a), opwright.tensor(b)
    assert_allclose(function(x, y), function(a, b), rtol=1e-6)
    for number in (2, 2.5, np.float32(3), np.int64(2), True):
        assert_allclose(function(x, number), function(a, number), rtol=1e-6)
        assert_allclose(function(number, x), function(number, a), rtol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "number", "result"),
    [
        ("float16", 0.1, "float16"),
        ("bfloat16", 2, "bfloat16"),
        ("float32", np.float64(2), "float32"),
        ("int32", 2, "int32"),
        ("int32", 2.5, "float32"),
        ("bool", 2, "int64"),
    ],
)
def test_a_number_does_not_widen_a_tensor_of_its_kind(dtype, number, result):
    x = opwright.tensor([1], dtype)
    assert {each.dtype for each in (x + number, number - x, x * number, x**number)} == {result}


def test_a_number_is_not_rounded_to_16_bits_first():
    small, large = opwright.tensor(2**-10, "float16"), opwright.tensor(2**14, "float16")
    assert ((small * 2**17).item(), (large / 2**17).item()) == (128, 0.125)


def test_zeros_keep_their_sign():
    zeros = opwright.tensor([0.0, -0.0])
    assert np.signbit((-zeros).numpy()).tolist() == [True, False]
    assert np.signbit((zeros * 2).numpy()).tolist() == [False, True]


def test_logic():
    a, b = opwright.tensor([True, True, False]), opwright.tensor([True, False, False])
    results = [each.tolist() for each in (a & b, a | b, a ^ b, ~a)]
    assert results == [[1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 0, 1]]
    assert {each.dtype for each in (a & b, a | True, False ^ b, ~a)} == {"bool"}


@pytest.mark.parametrize("name", ["and_", "or_", "xor", "lshift", "rshift"])
def test_bit_operators_agree_with_numpy(name):
    function, a, b = getattr(operator, name), np.int16([-77, 5, 300]), np.uint8([[2], [7]])
    x, y = opwright.tensor(a), opwright.tensor(b)
    for ours, theirs in [((x, y), (a, b)), ((x, 3), (a, 3)), ((3, y), (3, b))]:
        assert_array_equal(function(*ours).numpy(), function(*theirs), strict=True)
    assert (~x).tolist() == (~a).tolist()
    for pair in [(x, 1.0), (x * 1.0, x)]:
        with pytest.raises(TypeError, match="needs integers or bools, but an operand is float32"):
            function(*pair)


def test_division_in_place_and_by_a_number_that_16_bits_would_round():
    x = same = opwright.tensor([-7, 7])
    x //= 2
    x %= opwright.tensor([3, -2])
    assert (x is same, x.tolist()) == (True, [2, -1])
    rest = opwright.tensor(4096, "float16") % 4095
    assert (rest.dtype, rest.item()) == ("float16", 1)


def test_other_operands_are_refused():
    x = opwright.tensor([1.0], requires_grad=True)
    for function in (operator.add, operator.mul, operator.matmul):
        for other in (np.ones(1), "text", None, [1.0]):
            for pair in ((x, other), (other, x)):
                with pytest.raises(TypeError):
                    function(*pair)
    with pytest.raises(ValueError, match="does not fit"):
        opwright.tensor([1], "uint8") + 256
    assert {x: 1}[x] == 1


def test_one_element_formats_as_a_number():
    x = opwright.tensor(0.125)
    assert (f"{x:.2e}", f"{x}") == ("1.25e-01", repr(x))


@pytest.mark.parametrize("name", ["iand", "ior", "ixor", "ilshift", "irshift"])
def test_bit_operators_write_through_a_view(name):
    expected = np.array([[-6, 7], [5, 1]])
    x = opwright.tensor(expected)
    for row in (x[0], expected[0]):
        getattr(operator, name)(row, 3)
    assert x.tolist() == expected.tolist()
