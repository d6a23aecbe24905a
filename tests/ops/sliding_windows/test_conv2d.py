"""conv2d, against torch."""

import itertools

import numpy as np
import pytest

import opwright
from gradients import evaluate, values
from ops.tenths import MANY, TENTH, assert_tenths
from opwright import ops
from opwright.testing import check_op
from samples import spread

# Images in NCHW, filters, strides, [top, bottom, left, right], dilations and groups.
CASES = [
    ((3, 4, 9, 11), (5, 4, 3, 3), [1, 1], [1, 1, 1, 1], [1, 1], 1),
    ((2, 6, 13, 10), (4, 3, 2, 4), [3, 2], [0, 2, 3, 1], [2, 1], 2),
    ((19, 3, 6, 7), (6, 1, 3, 2), [1, 3], [2, 0, 0, 4], [1, 3], 3),
    ((2, 4, 5, 6), (6, 2, 1, 1), [1, 1], [0, 0, 0, 0], [1, 1], 2),
    ((2, 2, 5, 6), (3, 2, 1, 1), [1, 1], [0, 1, 1, 0], [1, 1], 1),
    ((2, 2, 5, 6), (3, 2, 1, 1), [2, 2], [0, 0, 0, 0], [1, 1], 1),
    ((1, 2, 1, 2), (2, 2, 5, 7), [1, 2], [6, 6, 7, 7], [2, 2], 1),
    # Enough patches for several bands, the last of them short.
    ((2, 30, 29, 31), (2, 30, 3, 3), [1, 1], [1, 1, 1, 1], [1, 1], 1),
    ((1, 260, 23, 29), (3, 260, 1, 1), [1, 1], [0, 0, 0, 0], [1, 1], 1),
    # Depthwise: planes that fill no whole vector, that span images, and windows on padding alone.
    ((3, 7, 9, 11), (7, 1, 3, 3), [1, 1], [1, 1, 1, 1], [1, 1], 7),
    ((1, 37, 13, 10), (37, 1, 2, 4), [3, 2], [0, 2, 3, 1], [2, 1], 37),
    ((9, 1, 1, 2), (1, 1, 5, 7), [1, 3], [6, 6, 9, 9], [2, 2], 1),
    ((2, 32, 30, 29), (32, 1, 5, 5), [2, 1], [2, 2, 2, 2], [1, 1], 32),
]


def results(images, filters, seed, *attributes, dtype="float64"):
    leaves = [opwright.tensor(each, dtype=dtype, requires_grad=True) for each in (images, filters)]
    out = ops.conv2d(*leaves, *attributes)
    gradients = opwright.grad([out], leaves, [opwright.tensor(seed, dtype=dtype)])
    assert all(each.dtype == leaves[0].dtype for each in (out, *gradients))
    return [each.numpy() for each in (out, *gradients)]


def torch_results(images, filters, strides, sides, dilations, groups):
    torch = pytest.importorskip("torch")
    leaves = [torch.tensor(each, requires_grad=True) for each in (images, filters)]
    padded = torch.nn.functional.pad(leaves[0], sides[2:] + sides[:2])
    out = torch.nn.functional.conv2d(padded, leaves[1], None, strides, 0, dilations, groups)
    seed = spread(*out.shape, seed=2)
    gradients = torch.autograd.grad(out, leaves, torch.tensor(seed))
    return seed, [each.detach().numpy() for each in (out, *gradients)]


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("case", CASES)
def test_matches_torch(case, layout):
    images, filters = spread(*case[0]), spread(*case[1], seed=1)
    strides, sides, dilations, groups = case[2:]
    seed, (out, image_slopes, filter_slopes) = torch_results(images, filters, *case[2:])
    if layout == "NHWC":
        images, seed, out, image_slopes = (
            each.transpose(0, 2, 3, 1) for each in (images, seed, out, image_slopes)
        )
    attributes = strides, sides, "EXPLICIT", dilations, groups, layout
    for dtype, precision in {
        "float64": 1e-13,
        "float32": 1e-5,
        "float16": 3e-3,
        "bfloat16": 3e-2,
    }.items():
        found = results(images, filters, seed, *attributes, dtype=dtype)
        for ours, theirs in zip(found, (out, image_slopes, filter_slopes), strict=True):
            assert ours.shape == theirs.shape
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=precision * abs(theirs).max())


@pytest.mark.parametrize(
    ("strides", "dilations", "sides"),
    [
        ([1, 1], [1, 1], [0, 1, 1, 1]),
        ([2, 3], [1, 1], [0, 1, 1, 1]),
        ([1, 4], [3, 2], [1, 2, 1, 1]),
        ([3, 7], [1, 1], [0, 0, 0, 0]),
    ],
)
def test_same_pads_for_the_dilated_kernel(strides, dilations, sides):
    images, filters = opwright.tensor(spread(1, 2, 5, 7)), opwright.tensor(spread(2, 2, 2, 3))
    same = ops.conv2d(images, filters, strides, [9, 9], "SAME", dilations)
    assert same.shape[2:] == (-(-5 // strides[0]), -(-7 // strides[1]))
    explicit = ops.conv2d(images, filters, strides, sides, "EXPLICIT", dilations)
    np.testing.assert_array_equal(same.numpy(), explicit.numpy())


@pytest.mark.parametrize(
    ("images", "filters", "out"),
    [
        ((0, 2, 3, 3), (4, 2, 2, 2), (0, 4, 4, 4)),
        ((1, 0, 3, 3), (4, 0, 2, 2), (1, 4, 4, 4)),
        ((1, 2, 3, 3), (0, 2, 2, 2), (1, 0, 4, 4)),
        ((1, 2, 0, 3), (4, 2, 2, 2), (1, 4, 1, 4)),
        ((1, 2, 0, 3), (4, 2, 3, 2), (1, 4, 0, 4)),
    ],
)
def test_empty_operands_give_zeros(images, filters, out):
    found = results(np.ones(images), np.ones(filters), np.ones(out), [1, 1], [1, 1])
    for each, shape in zip(found, (out, images, filters), strict=True):
        np.testing.assert_array_equal(each, np.zeros(shape), strict=True)


def test_gradient_penalty_of_a_network_matches_torch():
    torch = pytest.importorskip("torch")
    f = torch.nn.functional
    arrays = [spread(*shape) / 2 for shape in ((3, 2, 9, 8), (4, 2, 3, 3), (6, 2, 2, 2))]

    def pool(x, kind, whole):
        return ops.pool2d(
            x, [2, 2], [2, 2], [0, 0], False, True, "NCHW", kind, whole, False, "EXPLICIT"
        )

    def ours(x, first, second):
        hidden = pool(ops.tanh(ops.conv2d(x, first, paddings=[1, 1])), "max", False)
        return ops.log_softmax(pool(ops.conv2d(hidden, second, groups=2), "avg", True), 1)

    def theirs(x, first, second):
        hidden = f.max_pool2d(f.conv2d(x, first, padding=1).tanh(), 2)
        return f.adaptive_avg_pool2d(f.conv2d(hidden, second, groups=2), 1).log_softmax(1)

    def penalty_gradients(network, tensor, grad):
        leaves = [tensor(each, requires_grad=True) for each in arrays]
        loss = network(*leaves).sum()
        (slopes,) = grad([loss], leaves[:1], create_graph=True)
        return [each.numpy() for each in grad([loss + (slopes * slopes).sum()], leaves)]

    found = penalty_gradients(ours, opwright.tensor, opwright.grad)
    expected = penalty_gradients(theirs, torch.tensor, torch.autograd.grad)
    for each, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(each, wanted, atol=1e-12)


def test_gradients_are_right_to_fifth_order():
    check_op(ops.conv2d, spread(1, 1, 2, 3), spread(1, 1, 2, 2), order=5)


def test_mixed_floats_promote():
    images = opwright.tensor(spread(1, 1, 3, 3), dtype="float32", requires_grad=True)
    filters = opwright.tensor(spread(1, 1, 2, 2), requires_grad=True)
    out = ops.conv2d(images, filters)
    out.sum().backward()
    assert (out.dtype, images.grad.dtype, filters.grad.dtype) == (
        opwright.float64,
        opwright.float32,
        opwright.float64,
    )


def test_second_gradient_takes_either_incoming_gradient_alone():
    shapes = (1, 2, 3, 3), (2, 2, 2, 2), (1, 2, 2, 2)
    saved = [opwright.tensor(spread(*shape)) for shape in shapes]
    incoming = [opwright.tensor(spread(*shape, seed=1)) for shape in shapes[:2]]
    for present in itertools.product((False, True), repeat=2):
        pairs = list(zip(incoming, present, strict=True))
        absent = ops.conv2d_grad_grad(*saved, *(each if here else None for each, here in pairs))
        zeroed = ops.conv2d_grad_grad(*saved, *(each * int(here) for each, here in pairs))
        for ours, expected in zip(absent, zeroed, strict=True):
            np.testing.assert_array_equal(ours.numpy(), expected.numpy(), strict=True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"input": (4, 5, 5)}, "input must have the 4 axes NCHW"),
        ({"filter": (2, 4, 3)}, "filter must be"),
        ({"filter": (2, 4, 0, 3)}, "filter must be"),
        ({"filter": (2, 3, 3, 3)}, "filter must have 4 channels"),
        ({"filter": (2, 4, 3, 6)}, "the kernel spans a width of 6, but the input has only 5"),
        ({"groups": 0}, "groups must be positive"),
        ({"groups": 4}, "groups must be positive and divide"),
        ({"strides": [1]}, r"strides must be \[height, width\]"),
        ({"strides": [1, 0]}, "strides must be at least 1"),
        ({"dilations": [-1, 1]}, "dilations must be at least 1"),
        ({"dilations": [2**31 - 1, 1]}, "the kernel spans a height"),
        ({"paddings": [1, 1, 1]}, "paddings must be"),
        ({"paddings": [0, -1]}, "paddings must be at least 0"),
        ({"paddings": [2**31 - 1] * 2}, "too large"),
        ({"padding_algorithm": "same"}, "padding_algorithm must be"),
        ({"data_format": "NCWH"}, "data_format must be"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    arguments = {"input": (1, 4, 5, 5), "filter": (2, 4, 3, 3)} | changes
    for name in ("input", "filter"):
        arguments[name] = ops.full(arguments[name], 1)
    with pytest.raises(ValueError, match=f"conv2d: .*{message}"):
        ops.conv2d(**arguments)
    with pytest.raises(ValueError, match=f"conv2d_grad: .*{message}"):
        ops.conv2d_grad(out_grad=ops.full([1, 2, 3, 3], 1), **arguments)


def test_gradients_check_their_tensors():
    images, filters, out = (ops.full([1, 1, size, size], 1) for size in (4, 2, 3))
    with pytest.raises(ValueError, match="out_grad must have shape"):
        ops.conv2d_grad(images, filters, images)
    with pytest.raises(ValueError, match="grad_filter_grad must have shape"):
        ops.conv2d_grad_grad(images, filters, out, None, out)
    with pytest.raises(TypeError, match="filter must have a floating dtype"):
        ops.conv2d(images, ops.cast(filters, "int32"))


@pytest.mark.parametrize(
    ("shape", "groups"),
    [((MANY, 2, 1, 1), 1), ((1, 8, 1, 50_000), 8), ((1, 8, 50_000, 1), 8), ((MANY, 2, 1, 1), 2)],
)
def test_the_gradient_of_a_filter(shape, groups):
    images, filters = ops.full(shape, 1), np.ones((shape[1], shape[1] // groups, 1, 1))
    _, found = evaluate(lambda w: ops.conv2d(images, w, groups=groups), [filters], TENTH)
    assert_tenths(found, images.size / shape[1])


def test_a_large_depthwise_filter():
    out = ops.conv2d(ops.full([1, 8, 200, 200], TENTH), ops.full([8, 1, 200, 200], 1), groups=8)
    assert_tenths(values(out), 200 * 200)
