"""What every bridge takes as the op itself does. `make(data, dtype)` gives a framework's tensor."""

import pytest


def check_lenient_calls(module, make):
    x, mask = make([[1, 2, 3], [4, 5, 6]], "float32"), make([True, False], "bool")
    assert module.reshape(x, make([3, 2], "int32")).tolist() == [[1, 2], [3, 4], [5, 6]]
    assert tuple(module.reshape(x, [make([3], "int32"), -1]).shape) == (3, 2)
    assert module.scale(x, make([2], "bfloat16"))[1].tolist() == [8, 10, 12]
    with pytest.raises(TypeError, match=r"reshape: shape is an attribute.*must hold integers"):
        module.reshape(x, make([3, 2], "float32"))

    assert module.sum(x, None, keepdims=True).tolist() == [[21]]
    assert module.argmax(x, None, keepdim=True).tolist() == [[5]]
    assert module.prod(x, make(1, "int32"), keepdims=False, reduce_all=False).tolist() == [6, 120]
    with pytest.raises(TypeError, match="given twice"):
        module.sum(x, keepdim=False, keepdims=True)
    with pytest.raises(TypeError, match="multiple values"):
        module.mean(x, 0, False, keepdims=True)
    with pytest.raises(TypeError, match="None"):
        module.flip(x, None)

    halves, narrow = make([1, 77.7], "float16"), make([1, 2], "int8")
    for found, expected in [
        (module.where(mask, 1.0, 0), make([1, 0], "float32")),
        (module.maximum(2, narrow), make([2, 2], "int8")),
        (module.multiply(halves, 0.1), make([0.1, 7.7695], "float16")),
        (module.less_than(narrow, 300), make([True, True], "bool")),
        (module.less_than(narrow, 1.5), mask),
    ]:
        assert (found.dtype, found.tolist()) == (expected.dtype, expected.tolist())
    with pytest.raises(ValueError, match="y does not fit a tensor of int8"):
        module.maximum(narrow, 300)
