"""The formula ops: accuracy, special values, dtypes and the loops that they share."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright
from ops.elementwise.samples import BINARY, DOMAINS
from opwright import ops, tensor
from samples import spread

REFERENCES = {
    "exp": np.exp,
    "log": np.log,
    "tanh": np.tanh,
    "erf": np.vectorize(math.erf),
    "sin": np.sin,
    "cos": np.cos,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 3.0, -3.0, 6.0, 120.0, -120.0, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize("name", REFERENCES)
def test_float32_is_within_4_ulp(name):
    everywhere = np.arange(0, 2**32, 8191, dtype="uint64").astype("uint32").view("float32")
    near_zeros = np.arange(1, 20_000) * (np.pi / 2)
    x = np.concatenate([everywhere, np.float32(near_zeros), np.float32(SPECIAL)])
    found = getattr(ops, name)(tensor(x)).numpy()
    with np.errstate(all="ignore"):
        exact = REFERENCES[name](x.astype("float64"))
        rounded = exact.astype("float32")
    finite = np.isfinite(rounded)
    assert_array_equal(found[~finite], rounded[~finite])
    assert_array_equal(np.signbit(found[finite]), np.signbit(rounded[finite]))
    counts = finite & ~((found == 0) & (np.abs(rounded) < np.finfo("float32").tiny))
    errors = np.abs(found[counts] - exact[counts]) / np.spacing(np.abs(rounded[counts]))
    assert errors.max() <= 4


@pytest.mark.parametrize("level", ["baseline", "avx2"])
def test_the_narrower_loops_are_as_accurate(level):
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "4_ulp or any_layout"]
    result = subprocess.run(command, env=os.environ | {"OPWRIGHT_CPU": level}, capture_output=True)
    assert result.returncode == 0, result.stdout.decode()


@pytest.mark.parametrize(
    ("x_shape", "y_shape"),
    [((70, 1100), (1100,)), ((1100, 70), (1100, 1)), ((9000, 1, 3), (4, 3)), ((80_000,), ())],
)
@pytest.mark.parametrize("y_dtype", ["float64", "float16"])
def test_any_layout_and_broadcast(x_shape, y_shape, y_dtype):
    b = spread(*y_shape, seed=1).astype(y_dtype)
    for a in (spread(*x_shape), np.asfortranarray(spread(*x_shape)), spread(*x_shape)[::-1]):
        x, y = opwright.from_dlpack(a), tensor(b)
        assert_allclose(ops.multiply(x, y), a * b, rtol=1e-15)
        g = np.cos(a * b)
        dx, dy = ops.multiply_grad(x, y, tensor(g))
        for found, full in ((dx, g * b), (dy, g * a)):
            shape = (1,) * (full.ndim - found.ndim) + found.shape
            expected = full.sum(tuple(i for i, size in enumerate(shape) if size == 1))
            rtol = 1e-3 if found.dtype == "float16" else 1e-10
            assert_allclose(found, expected.reshape(found.shape), rtol=rtol, atol=1e-7)
        assert (dx.dtype, dy.dtype) == ("float64", y_dtype)


@pytest.mark.parametrize(
    ("first", "second", "result"),
    [
        ("float32", "float64", "float64"),
        ("float16", "bfloat16", "float32"),
        ("bfloat16", "bfloat16", "bfloat16"),
        ("int64", "float16", "float16"),
        ("uint8", "int32", "int32"),
        ("bool", "uint8", "uint8"),
    ],
)
def test_promotion(first, second, result):
    x, y = tensor([1], first), tensor([1], second)
    for found in (ops.add(x, y), ops.add(y, x), ops.where(tensor([True]), x, y) * 2):
        assert (found.dtype, found.item()) == (result, 2)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64"])
@pytest.mark.parametrize("name", [*REFERENCES, "sqrt", "rsqrt", "reciprocal", "sinh", "atanh"])
def test_functions_of_real_numbers_take_integers_as_float32(name, dtype):
    whole, op = tensor(np.array([0, 1, 3]).astype(dtype)), getattr(ops, name)
    np.testing.assert_array_equal(op(whole).numpy(), op(whole.to("float32")).numpy(), strict=True)
    if in_place := getattr(ops, f"{name}_", None):
        with pytest.raises(TypeError, match="float32"):
            in_place(whole)


def test_integers_are_exact_and_wrap():
    big = tensor([2**62 + 1])
    assert ops.scale(big, 1, 2).item() == 2**62 + 3
    assert (tensor([255], "uint8") + 1).item() == 0
    assert ops.pow(tensor([3]), 39).item() == 3**39
    assert ops.clip(tensor([-5, 5], "int32"), 0, np.inf).tolist() == [0, 5]
    assert ops.divide(tensor([7, 1]), tensor([2, 0])).tolist() == [3.5, np.inf]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("mode", [opwright.no_grad, opwright.composite_gradients])
@pytest.mark.parametrize("name", [name for name in DOMAINS if hasattr(ops, f"{name}_grad")])
def test_16_bit_floats_compute_in_float32(name, mode, dtype):
    op, gradient = getattr(ops, name), getattr(ops, f"{name}_grad")
    x = tensor(spread(50, low=DOMAINS[name][0], high=DOMAINS[name][1]), dtype)
    assert_array_equal(op(x), op(x.astype("float32")).astype(dtype))
    known = {"x": x, "out": op(x), "out_grad": x}
    args = [known[each.name] for each in opwright.schema(gradient).arguments if each.name in known]
    with mode():
        wide = gradient(*(each.astype("float32") for each in args))
        assert gradient(*args).dtype == dtype
        assert_array_equal(gradient(*args), wide.astype(dtype))


def derivatives(op, values, count):
    x = tensor(values, requires_grad=True)
    results = [op(x)]
    for _ in range(count):
        results += opwright.grad(results[-1].sum(), x, create_graph=True)
    return [each.numpy() for each in results[1:]]


def test_rules_do_not_overflow():
    assert_allclose(derivatives(ops.silu, [-120.0, 0.0, 120.0], 2), [[0, 0.5, 1], [0, 0.5, 0]])
    smooth = [ops.sigmoid, ops.tanh, ops.softplus, ops.logsigmoid, ops.elu, ops.gelu, ops.softsign]
    for op in [*smooth, lambda x: ops.gelu(x, True), lambda x: ops.mish(x, 20), ops.silu]:
        assert_allclose(derivatives(op, [-1e4, -120.0, 120.0, 1e4], 3)[1:], 0, atol=1e-5)


@pytest.mark.parametrize("mode", [opwright.no_grad, opwright.composite_gradients])
def test_where_selects_and_never_multiplies(mode):
    a, b = tensor([[1.0, 2.0], [3.0, 4.0]]), ops.full([2, 2], -np.inf)
    with mode():
        da, db = ops.where_grad(tensor([True, False]), a, b, tensor([[1, np.inf], [1, np.inf]]))
    assert (da.tolist(), db.tolist()) == ([[1, 0], [1, 0]], [[0, np.inf], [0, np.inf]])


TORCH_NAMES = {
    "elementwise_pow": "pow",
    "tanh_shrink": "tanhshrink",
    "equal": "eq",
    "less_than": "lt",
    "greater_than": "gt",
}

# With the defaults that differ between the two.
ATTRIBUTES = {"pow": (3,), "leaky_relu": (0.1,), "clip": (-1.0, 3.0)}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", sorted({*DOMAINS, *BINARY.split(), "clip"} - {"scale"}))
def test_kinks_and_singular_points_follow_torch(name, dtype):
    torch = pytest.importorskip("torch")
    theirs = TORCH_NAMES.get(name, name)
    reference = getattr(torch, theirs, None) or getattr(torch.nn.functional, theirs)
    points = np.array(SPECIAL, dtype)
    arrays = (
        [a.ravel() for a in np.meshgrid(points, points)] if name in BINARY.split() else [points]
    )
    ours = [tensor(array, requires_grad=True) for array in arrays]
    peers = [torch.tensor(array, requires_grad=True) for array in arrays]
    found = getattr(ops, name)(*ours, *ATTRIBUTES.get(name, ()))
    expected = reference(*peers, *ATTRIBUTES.get(name, ()))
    # Where torch's arithmetic meets inf - inf or 0 * inf, we may give the limit instead.
    is_limit = np.any([np.isinf(array) for array in arrays], axis=0)

    def compare(a, b):
        b = b.detach().numpy()
        counts = ~(is_limit & np.isnan(b))
        assert_allclose(a.numpy()[counts], b[counts], rtol=1e-5, atol=1e-6)

    compare(found, expected)
    assert found.requires_grad == expected.requires_grad
    if found.requires_grad:
        pairs = opwright.grad(found.sum(), ours), torch.autograd.grad(expected.sum(), peers)
        for a, b in zip(*pairs, strict=True):
            compare(a, b)


M, V = tensor(np.ones((2, 3))), tensor(np.ones(2))
LABELS, WHOLE = tensor([[0], [1]]), tensor([[1, 2, 3]])

MISTAKES = [
    ("add", (M, V), ValueError, r"y has shape \[2\].*\[2, 3\]"),
    ("add", (M, "1"), TypeError, "y must be an opwright.Tensor, but is str"),
    ("add", (None, M), TypeError, "x must be a tensor, but is None"),
    ("add", (M, ops.full([], 1, place="meta")), ValueError, "x is on cpu, but y is on meta"),
    ("add_grad", (M, M, V), ValueError, r"out_grad must have shape \[2, 3\], but has \[2\]"),
    ("add_grad", (M, M, M, 0), NotImplementedError, "axis"),
    ("silu", (WHOLE,), NotImplementedError, "no kernel for int64.*float32"),
    ("tanh_grad", (M, tensor(np.ones(3))), ValueError, "out_grad must have shape"),
    ("tanh_grad", (WHOLE * 1.0, WHOLE), TypeError, "out_grad must have a floating dtype"),
    ("tanh_grad", (WHOLE, WHOLE * 1.0), TypeError, "only floating results"),
    ("tanh_double_grad", (M, M, tensor(np.ones(3))), ValueError, "grad_x_grad must have shape"),
    ("multiply_double_grad", (M, M, M, V, None), ValueError, "grad_x_grad must have shape"),
    ("where", (M, M, M), TypeError, "condition must be bool"),
]


@pytest.mark.parametrize("mode", [opwright.no_grad, opwright.composite_gradients])
@pytest.mark.parametrize(("name", "args", "error", "message"), MISTAKES)
def test_mistakes_name_the_op_and_the_argument(name, args, error, message, mode):
    with mode(), pytest.raises(error, match=f"^{name}: .*{message}"):
        getattr(ops, name)(*args)
