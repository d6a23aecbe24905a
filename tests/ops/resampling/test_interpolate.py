"""The interpolations, against torch and NumPy."""

from functools import partial

import numpy as np
import pytest

import opwright
from ops.images import assert_like_torch, draw, functional, refusal, with_channels_last
from opwright import ops, tensor
from opwright.testing import check_op
from samples import spread

NO_TENSORS = {"out_size": None, "size_tensor": None, "scale_tensor": None}
# The method, the shape of x and the new sizes.
CASES = [
    ("linear", (3, 3, 7), [12]),
    ("linear", (1, 2, 1), [3]),
    ("bilinear", (2, 9, 5, 11), [13, 4]),
    ("bilinear", (1, 2, 9, 4), [1, 4]),
    ("bilinear", (0, 2, 3, 4), [2, 2]),
    ("bicubic", (2, 5, 9, 4), [4, 10]),
    ("trilinear", (1, 3, 4, 3, 6), [2, 7, 9]),
]


def resize(method, sizes=(), last=False, **attributes):
    named = dict(zip(["out_w", "out_h", "out_d"], sizes[::-1], strict=False))
    given = NO_TENSORS | named | {"interp_method": method, "align_corners": False, "align_mode": 0}
    op = partial(getattr(ops, f"{method}_interp"), **given | attributes)
    return with_channels_last(partial(op, data_format="NHWC")) if last else op


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize(("method", "shape", "sizes"), CASES)
def test_matches_torch(method, shape, sizes, last, dtype):
    theirs, x = partial(functional().interpolate, size=sizes), draw(*shape)
    assert_like_torch(resize("nearest", sizes, last), theirs, x, dtype=dtype)
    for corners in (False, True):
        ours = resize(method, sizes, last, align_corners=corners)
        assert_like_torch(ours, partial(theirs, mode=method, align_corners=corners), x, dtype=dtype)


@pytest.mark.parametrize("method", ["nearest", "bilinear", "bicubic"])
def test_a_scale_sets_the_spacing(method):
    theirs = partial(functional().interpolate, scale_factor=[1.75, 0.625], mode=method)
    assert_like_torch(resize(method, scale=[1.75, 0.625]), theirs, draw(1, 2, 5, 9))


def test_what_only_paddle_has():
    line = tensor(np.arange(7.0).reshape(1, 1, 7))
    found = resize("linear", [10], align_mode=1)(line).numpy().ravel()
    np.testing.assert_allclose(found, np.minimum(np.arange(10) * 0.7, 6))
    found = resize("nearest", [5], align_corners=True)(line).numpy().ravel()
    assert found.tolist() == [0, 2, 3, 5, 6]


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(
    "given",
    [
        {"size_tensor": [tensor(6), tensor([8], "int32")], "out_size": tensor([1, 1])},
        {"out_size": tensor([6, 8], "int32"), "out_h": 1, "out_w": 1},
        {"scale_tensor": tensor([2.0]), "scale": [3, 3]},
        {"scale_tensor": tensor([2.0, 2.0], "float64")},
        {"scale": [2, 2], "out_h": 1, "out_w": 1},
    ],
)
def test_each_way_to_give_sizes_beats_the_next(given, dtype):
    theirs = partial(functional().interpolate, size=[6, 8], mode="bilinear")
    assert_like_torch(resize("bilinear", **given), theirs, draw(1, 2, 3, 4), dtype=dtype)


def test_integers_are_promoted_unless_they_are_copied():
    x = tensor([[[0, 255]]], "uint8")
    for given in ({"out_w": 3}, {"out_size": tensor([3])}):
        out = resize("linear", **given)(x)
        assert (out.dtype, out.numpy().ravel().tolist()) == ("float32", [0, 127.5, 255])
        assert resize("nearest", **given)(x).dtype == "uint8"


def test_a_pixel_that_is_read_often_is_summed_in_double():
    x = tensor([[[1.0]]], requires_grad=True)
    (total,) = opwright.grad([resize("nearest", [10000])(x)], [x], [ops.full([1, 1, 10000], 0.1)])
    assert total.item() == np.float32(10000 * float(np.float32(0.1)))


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"x": (1, 2, 3)}, ValueError, "interp_method must be 'nearest' or 'linear'"),
        ({"x": (1, 1, 0, 2)}, ValueError, "no pixels"),
        ({"interp_method": "nearest"}, ValueError, "interp_method must be 'bilinear'"),
        ({"data_format": "NCDHW"}, ValueError, "data_format must be"),
        ({"align_mode": 2}, ValueError, "align_mode must be"),
        ({"out_w": 0}, ValueError, "sizes must be positive"),
        ({"out_d": 2}, ValueError, "no axis for out_d"),
        ({"scale": [2]}, ValueError, "scale must have 2 members"),
        ({"scale": [2, np.nan]}, ValueError, "scale must be positive"),
        ({"scale_tensor": tensor([-1.0])}, ValueError, "scale must be positive"),
        ({"out_size": tensor([2, -1])}, ValueError, "sizes must be positive"),
        ({"out_size": tensor([2.0, 2.0])}, TypeError, "out_size"),
        ({"size_tensor": [tensor([2])]}, ValueError, "size_tensor must be 2 tensors"),
    ],
)
def test_refusals(changes, error, message):
    valid = NO_TENSORS | {"x": (1, 1, 2, 2), "out_h": 3, "out_w": 3}
    refusal(ops.bilinear_interp, valid, changes, error, message)


@pytest.mark.parametrize("op", [ops.interpolate, ops.bilinear_interp])
def test_a_scale_tensor_has_no_gradient(op):
    x, scale = spread(1, 2, 3, 4), np.float32([2, 1.5])
    check_op(op, x, None, None, scale, order=2)
    scale = tensor(scale, requires_grad=True)
    with pytest.raises(RuntimeError, match="no gradient for scale_tensor"):
        op(tensor(x), None, None, scale).sum().backward()
