"""Convolution and max pooling of small integers give what they give as floats."""

import numpy as np
import pytest

from opwright import ops, tensor
from samples import all_samples, convert

NAMES = {"conv2d", "conv3d", "depthwise_conv2d", "maxout", "max_pool2d_v2"}
NAMES |= {"pool2d", "pool3d", "max_pool2d_with_index", "max_pool3d_with_index"}


@pytest.mark.parametrize(
    "sample", [each for each in all_samples() if each.name in NAMES], ids=lambda each: each.id
)
def test_as_floats(sample):
    def call(dtype):
        args = convert(sample.args, lambda array: tensor(np.round(array * 3).astype(dtype)))
        result = getattr(ops, sample.name)(*args)
        return result if isinstance(result, tuple) else (result,)

    if any(each in ("avg", "sum") for each in sample.args if isinstance(each, str)):
        with pytest.raises(TypeError, match="needs floats"):
            call("int32")
        return
    assert call("int32")[0].dtype == "int32"
    for found, expected in zip(call("int32"), call("float64"), strict=True):
        np.testing.assert_array_equal(found.numpy(), expected.numpy())


def test_two_integer_dtypes_are_refused():
    with pytest.raises(TypeError, match="input is int8 and filter is int64"):
        ops.conv2d(ops.ones([1, 1, 2, 2], "int8"), ops.ones([1, 1, 2, 2], "int64"))
