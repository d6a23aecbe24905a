"""The table of dtypes, and the narrow integers outside the ops' kernels."""

import itertools
import operator

import numpy as np
import pytest

import opwright
from opwright import ir, ops, tensor
from opwright._dtypes import BY_NAME, INTEGERS
from opwright_gen import dtypes as generator

NARROW = ["int8", "int16"]


def test_the_generator_and_the_package_have_the_same_table():
    assert list(generator.DTYPES) == list(BY_NAME)
    assert generator.INTEGERS == INTEGERS
    for name, row in generator.DTYPES.items():
        dtype = getattr(opwright, name)
        assert dtype is BY_NAME[name] is ops.full([1], 0, name).dtype
        assert name in opwright.__all__
        assert (dtype.itemsize, dtype.is_floating) == (row.size, name in generator.FLOATS)
    for name in INTEGERS:
        assert generator.DTYPES[name].range == (np.iinfo(name).min, np.iinfo(name).max)


def test_promotion_is_that_of_torch():
    torch = pytest.importorskip("torch")
    for first, second in itertools.product(BY_NAME, repeat=2):
        expected = torch.promote_types(getattr(torch, first), getattr(torch, second))
        found = ops.maximum(tensor([1], first), tensor([1], second)) if first != second else None
        assert f"torch.{first if found is None else found.dtype}" == str(expected)


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("other", BY_NAME)
def test_casts(dtype, other):
    values = [0, 1] if other == "bool" else [0, 1, 127] if other == "uint8" else [-128, -1, 127]
    for source, target in [(dtype, other), (other, dtype)]:
        found = tensor(values * 30, source).astype(target)
        assert (found.dtype, found.tolist()) == (target, values * 30)


@pytest.mark.parametrize("dtype", NARROW)
def test_a_number_fits_or_raises(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = tensor([low, high], dtype)
    assert ((x + 1).dtype, (x + 1).tolist()) == (dtype, [low + 1, low])
    assert (x - low).tolist() == [0, -1]
    assert (-x).tolist() == [low, -high]
    assert ((x / 2).dtype, (x * 0.5).tolist()) == ("float32", [low / 2, high / 2])
    for beyond in (low - 1, high + 1):
        for compare in (operator.lt, operator.eq, operator.ge):
            assert compare(x, beyond).tolist() == [compare(low, beyond), compare(high, beyond)]
        for function in (
            *(operator.add, operator.iadd, operator.sub, operator.mul, operator.pow),
            *(ops.scale, ops.full_like),
            lambda x, number: tensor([number], dtype),
            lambda x, number: x.__setitem__(0, number),
            lambda x, number: ops.pad(x, [1, 1], number),
            lambda x, number: ops.sparse_to_sparse_coo(x, 1) * number,
        ):
            with pytest.raises(ValueError, match=dtype):
                function(x, beyond)
    assert x.tolist() == [low, high]


def test_a_write_in_place_keeps_the_dtype():
    x = tensor([200, 3], "uint8")
    x += tensor([-1, -5], "int8")
    assert (x.dtype, x.tolist()) == ("uint8", [199, 254])


@pytest.mark.parametrize("dtype", NARROW)
def test_tracing(dtype):
    def function(x, y):
        return ops.cast(x * 3 + y, dtype), x + y

    x, y = tensor([-128, 127], dtype), tensor([255, 1], "uint8")
    for found, expected in zip(ir.trace(function, x, y)(x, y), function(x, y), strict=True):
        assert (found.dtype, found.tolist()) == (expected.dtype, expected.tolist())


def test_dlpack_names_the_dtypes_that_it_takes():
    with pytest.raises(TypeError, match=r"bool, uint8, int8, .*32 or float64, but is uint16"):
        opwright.from_dlpack(np.ones(2, "uint16"))
