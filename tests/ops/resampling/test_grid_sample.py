"""grid_sample and affine_grid, against torch."""

import contextlib
from functools import partial

import numpy as np
import pytest

import opwright
from ops.images import assert_like_torch, draw, functional, refusal
from opwright import ops, tensor

# Several blocks of points, each count of channels in a group, and an axis of one pixel.
CASES = [((2, 7, 5, 9), (17, 16)), ((1, 2, 1, 3), (4, 5)), ((2, 5, 3, 5, 2), (2, 3, 9))]


@pytest.mark.parametrize("by_steps", [False, True])
@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_matches_torch(mode, padding, align_corners, by_steps):
    """The points are multiples of 1/32, so many lie on pixels, edges and ties."""
    given = {"mode": mode, "padding_mode": padding, "align_corners": align_corners}
    with opwright.composite_gradients() if by_steps else contextlib.nullcontext():
        for shape, sizes in CASES[: 2 if mode == "bicubic" else 3]:
            arrays = draw(*shape), draw(shape[0], *sizes, len(sizes), seed=1)
            theirs = partial(functional().grid_sample, **given)
            for dtype in ("float16", "float32", "float64"):
                assert_like_torch(partial(ops.grid_sample, **given), theirs, *arrays, dtype=dtype)


def test_what_is_outside_reads_no_pixel():
    x, grid = ops.full([1, 1, 2, 2], np.nan), tensor([[[[4.0, 0.0], [0.0, -1e30]]]])
    assert ops.grid_sample(x, grid).numpy().ravel().tolist() == [0, 0]
    assert not ops.grid_sample_grad(x, grid, ops.ones([1, 1, 1, 2]))[1].numpy().any()


@pytest.mark.parametrize("padding", ["zeros", "border"])
def test_points_that_are_not_finite(padding):
    torch = pytest.importorskip("torch")
    arrays = draw(1, 1, 2, 3), np.array([[[[np.nan, 0], [0, np.inf], [-np.inf, 1]]]])
    expected = functional().grid_sample(*map(torch.tensor, arrays), "bilinear", padding, True)
    np.testing.assert_array_equal(
        ops.grid_sample(*map(tensor, arrays), "bilinear", padding), expected
    )


@pytest.mark.filterwarnings("ignore:Since version 1.3.0")
@pytest.mark.parametrize("dtype", ["bfloat16", "float64"])
@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("shape", [[2, 3, 4, 5], [1, 1, 1, 3], [2, 1, 3, 2, 4]])
def test_affine_grid(shape, align_corners, dtype):
    assert_like_torch(
        lambda theta: ops.affine_grid(theta, shape, align_corners),
        lambda theta: functional().affine_grid(theta, shape, align_corners),
        draw(shape[0], len(shape) - 2, len(shape) - 1),
        dtype=dtype,
    )


@pytest.mark.parametrize(
    ("op", "changes", "message"),
    [
        (ops.grid_sample, {"mode": "linear"}, "mode must be"),
        (ops.grid_sample, {"padding_mode": "reflect"}, "padding_mode must be"),
        (ops.grid_sample, {"x": (1, 2, 2)}, "NCHW or NCDHW"),
        (ops.grid_sample, {"x": (1, 1, 0, 2)}, "pixels in a channel"),
        (ops.grid_sample, {"grid": (1, 2, 2, 3)}, r"grid must have shape \(1, height, width, 2\)"),
        (ops.affine_grid, {"input": (1, 2, 3)}, "output_shape must be"),
        (ops.affine_grid, {"input": (1, 2, 3), "output_shape": [2, 1, 2, 2]}, "input must have"),
    ],
)
def test_refusals(op, changes, message):
    valid = {"x": (1, 1, 2, 2), "grid": (1, 2, 2, 2)} if op is ops.grid_sample else {}
    refusal(op, valid, changes, ValueError, message)
