"""pool2d and max_pool2d_with_index, against torch."""

import itertools
import math

import numpy as np
import pytest

import opwright
from gradients import both_paths, evaluate
from ops.tenths import TENTH, assert_tenths
from opwright import ops
from samples import spread

DEFAULTS = {
    "kernel_size": [2, 2],
    "strides": [1, 1],
    "paddings": [0, 0],
    "ceil_mode": False,
    "exclusive": True,
    "data_format": "NCHW",
    "pooling_type": "max",
    "global_pooling": False,
    "adaptive": False,
    "padding_algorithm": "EXPLICIT",
}


def pool(x, **attributes):
    return ops.pool2d(x, **DEFAULTS | attributes)


def awkward_images(kind):
    """For a maximum, they have ties, infinities and NaN."""
    images = spread(2, 3, 9, 11)
    if kind == "max":
        images = np.round(images)
        images[0, 0, :5, :5] = -math.inf
        images[1, 1, 2, 3:5] = images[1, 2, 0, 0] = math.nan
    return images


def assert_matches(reference, images, **attributes):
    torch = pytest.importorskip("torch")
    theirs = torch.tensor(images, requires_grad=True)
    expected = reference(torch.nn.functional, theirs)
    seed = spread(*expected.shape, seed=1)
    expected.backward(torch.tensor(seed))
    for layout, order in (("NCHW", (0, 1, 2, 3)), ("NHWC", (0, 2, 3, 1))):
        for dtype, tolerance in (("float64", 1e-13), ("float32", 1e-5)):
            x = opwright.tensor(images.transpose(order), dtype=dtype, requires_grad=True)
            out = pool(x, data_format=layout, **attributes)
            out.backward(opwright.tensor(seed.transpose(order), dtype=dtype))
            for ours, wanted in ((out, expected.detach()), (x.grad, theirs.grad)):
                wanted = wanted.numpy().transpose(order).astype(dtype)
                np.testing.assert_allclose(ours.numpy(), wanted, atol=tolerance, strict=True)


WINDOWS = [
    ([2, 2], [2, 2], [0, 0]),
    ([2, 2], [2, 2], [1, 1]),
    ([3, 4], [2, 3], [1, 2]),
    ([1, 5], [5, 1], [0, 1]),
    ([9, 11], [1, 1], [0, 0]),
]


@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize(("kernel", "strides", "paddings"), WINDOWS)
def test_sliding_windows_match_torch(kernel, strides, paddings, ceil_mode):
    sizes = kernel, strides, paddings
    attributes = {
        "kernel_size": kernel,
        "strides": strides,
        "paddings": paddings,
        "ceil_mode": ceil_mode,
    }
    assert_matches(
        lambda f, x: f.max_pool2d(x, *sizes, ceil_mode=ceil_mode),
        awkward_images("max"),
        **attributes,
    )
    for exclusive in (False, True):
        assert_matches(
            lambda f, x, counted=not exclusive: f.avg_pool2d(x, *sizes, ceil_mode, counted),
            awkward_images("avg"),
            pooling_type="avg",
            exclusive=exclusive,
            **attributes,
        )


@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize("size", [[1, 1], [4, 3], [9, 11], [13, 5]])
def test_adaptive_windows_match_torch(kind, size):
    assert_matches(
        lambda f, x: getattr(f, f"adaptive_{kind}_pool2d")(x, size),
        awkward_images(kind),
        kernel_size=size,
        pooling_type=kind,
        adaptive=True,
        exclusive=False,
    )


@pytest.mark.parametrize(
    ("kind", "adaptive"), list(itertools.product(["max", "avg"], [False, True]))
)
def test_global_pooling_overrides_the_other_sizes(kind, adaptive):
    assert_matches(
        lambda f, x: getattr(f, f"adaptive_{kind}_pool2d")(x, 1),
        awkward_images(kind),
        paddings=[3, 3],
        pooling_type=kind,
        global_pooling=True,
        adaptive=adaptive,
        exclusive=False,
    )


@pytest.mark.parametrize(
    ("attributes", "sides"),
    [
        ({"paddings": [0, 2, 1, 0]}, (1, 0, 0, 2)),
        ({"paddings": [5, 0, 0, 9]}, (0, 9, 5, 0)),
        ({"padding_algorithm": "SAME"}, (1, 2, 1, 1)),
    ],
)
def test_an_inclusive_mean_counts_each_sides_own_padding(attributes, sides):
    assert_matches(
        lambda f, x: f.avg_pool2d(f.pad(x, sides), (3, 4), 2),
        awkward_images("avg"),
        kernel_size=[3, 4],
        strides=[2, 2],
        pooling_type="avg",
        exclusive=False,
        **attributes,
    )


@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize("sizes", WINDOWS)
def test_mask_matches_torch(sizes, ceil_mode):
    torch = pytest.importorskip("torch")
    images = awkward_images("max")
    expected = torch.nn.functional.max_pool2d(
        torch.tensor(images), *sizes, ceil_mode=ceil_mode, return_indices=True
    )
    for dtype in ("float16", "bfloat16", "float32", "float64"):
        x = opwright.tensor(images, dtype=dtype)
        out, mask = ops.max_pool2d_with_index(x, *sizes, ceil_mode=ceil_mode)
        assert (out.dtype, mask.dtype) == (x.dtype, opwright.int32)
        np.testing.assert_array_equal(out.numpy(), expected[0].numpy())
        np.testing.assert_array_equal(mask.numpy(), expected[1].numpy())


def test_a_large_mean_does_not_drift():
    out = pool(ops.full([1, 1, 300, 300], 0.1, "float32"), pooling_type="avg", global_pooling=True)
    assert out.item() == np.float32(0.1)


@pytest.mark.parametrize(
    ("shape", "changes", "message"),
    [
        ((3, 4, 4), {}, "x must have the 4 axes NCHW"),
        ((1, 1, 4, 4), {"kernel_size": [2]}, r"kernel_size must be \[height, width\]"),
        ((1, 1, 4, 4), {"kernel_size": [0, 2]}, "kernel_size must be at least 1"),
        (
            (1, 1, 4, 4),
            {"kernel_size": [5, 2], "strides": [2, 2]},
            "the kernel spans a height of 5",
        ),
        ((1, 1, 4, 4), {"kernel_size": [2**63 - 1, 2]}, "too large"),
        ((1, 1, 4, 4), {"kernel_size": [2**40, 2**40], "adaptive": True}, "too large"),
        ((1, 1, 4, 4), {"strides": [1, 0]}, "strides must be at least 1"),
        ((1, 1, 4, 4), {"paddings": [0, 2]}, "each window must hold an element"),
        ((1, 1, 0, 4), {"global_pooling": True}, "each window must hold an element"),
        ((1, 1, 4, 4), {"pooling_type": "min"}, "pooling_type must be"),
    ],
)
def test_bad_arguments_are_named(shape, changes, message):
    x, out = ops.full(shape, 1), ops.full([1, 1, 3, 3], 1)
    with pytest.raises(ValueError, match=f"pool2d: .*{message}"):
        pool(x, **changes)
    with pytest.raises(ValueError, match=f"pool2d_grad: .*{message}"):
        ops.pool2d_grad(x, out, out, **DEFAULTS | changes)


@pytest.mark.parametrize("traced", [False, True], ids=["kernel", "rule"])
def test_gradient_trusts_no_mask(traced):
    x = ops.full([1, 2, 2, 2], 1)
    seed = opwright.tensor(np.ones((1, 2, 1, 1), "float32"), requires_grad=traced)
    with pytest.raises(IndexError, match="max_pool2d_with_index_grad"):
        ops.max_pool2d_with_index_grad(x, ops.full([1, 2, 1, 1], 4, "int32"), seed, [2, 2])
    with pytest.raises(ValueError, match="mask must have shape"):
        ops.max_pool2d_with_index_grad(x, ops.full([1, 1, 1, 1], 0, "int32"), seed, [2, 2])


def adaptive(kind):
    attributes = ([1, 1], [0, 0], False, True, "NCHW", kind, False, True, "EXPLICIT")
    return lambda x: ops.pool2d(x, [2, 50_000], *attributes)


@both_paths
@pytest.mark.parametrize(
    "pool",
    [
        adaptive("max"),
        adaptive("avg"),
        lambda x: ops.max_pool2d_with_index(x, [2, 50_000], adaptive=True)[0],
    ],
    ids=["max", "avg", "with index"],
)
def test_a_pixel_that_lies_in_many_windows(pool, path):
    assert_tenths(evaluate(pool, [np.ones((1, 1, 1, 1))], TENTH, path=path)[1], 100_000)
