"""opwright.tensor refuses a number that its dtype cannot hold."""

import math

import numpy as np
import pytest

from opwright import tensor


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (1e39, None),
        ([0.0, -1e39], "float32"),
        (70_000, "float16"),
        ([math.nan, 3.5e38], "bfloat16"),
        (np.float64(1e39), "float32"),
        (np.int64(2**40), "int32"),
        ([2**63, -1], None),
        ([2**53 + 1, 1.0], "int64"),
    ],
)
def test_a_number_that_does_not_fit(data, dtype):
    with pytest.raises(ValueError, match=r"tensor: data .*cannot"):
        tensor(data, dtype)


def test_numbers_that_fit():
    assert tensor([65519, -math.inf], "float16").tolist() == [65504, -math.inf]
    assert tensor([2**63 - 1, -1], "int64").tolist() == [2**63 - 1, -1]
    assert tensor([2**63, 0.5]).tolist() == [2.0**63, 0.5]
    assert tensor([2.0**60, 1], "int64").tolist() == [2**60, 1]
