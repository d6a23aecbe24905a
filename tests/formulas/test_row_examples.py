"""The ops of examples/formulas/rows.yaml: against torch to the third order, and at their edges."""

import re

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose, assert_array_equal

import opwright
from formulas.interpreter import Formula
from formulas.orders import derivatives, normal
from gradients import both_paths, evaluate, values
from opwright import tensor
from samples import spread

pytestmark = pytest.mark.builds
INF = np.inf


@pytest.fixture(scope="module")
def source(root):
    return root / "examples" / "formulas" / "rows.yaml"


@pytest.fixture(scope="module")
def rows(source):
    return opwright.load(source)


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def rounded(array, dtype):
    return values(tensor(array, dtype))


def log_softmax(x):
    x = x - x.max(-1, keepdims=True)
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


class InTorch:
    """Each example from torch's own functions."""

    def __init__(self, torch):
        self.torch, self.functions = torch, torch.nn.functional

    def rms_norm(self, x, weight, eps):
        return self.functions.rms_norm(x, weight.shape, weight, eps)

    def layer_norm(self, x, weight, bias, eps):
        # The third derivative of torch's layer_norm treats the saved statistics as constants.
        variance, mean = self.torch.var_mean(x, -1, correction=0, keepdim=True)
        out = (x - mean) / (variance + eps).sqrt() * weight + (0 if bias is None else bias)
        assert self.torch.allclose(
            out, self.functions.layer_norm(x, weight.shape, weight, bias, eps)
        )
        return out

    def masked_softmax(self, x, mask, scale, causal):
        keep = mask.tril() if causal else mask
        has_keys = keep.any(-1, keepdim=True)
        return (x * scale).masked_fill(~keep & has_keys, -INF).softmax(-1) * has_keys

    def cross_entropy(self, logits, target, z, ignore_index):
        loss = self.functions.cross_entropy(
            logits.reshape(-1, logits.shape[-1]),
            target.reshape(-1),
            ignore_index=ignore_index,
            reduction="none",
        )
        return loss.reshape(target.shape) + z * logits.logsumexp(-1) ** 2 * (target != ignore_index)

    def kl_div(self, log_q, log_p):
        return self.functions.kl_div(log_q, log_p, reduction="none", log_target=True).sum(-1)

    def jsd(self, log_q, log_p, beta):
        log_m = self.torch.lerp(log_q.exp(), log_p.exp(), beta).log()
        return beta * self.kl_div(log_m, log_p) + (1 - beta) * self.kl_div(log_m, log_q)

    def swiglu(self, x):
        gate, value = x.chunk(2, -1)
        return self.functions.silu(gate) * value

    def rotary(self, x, cos, sin):
        (first, second), cos, sin = x.chunk(2, -1), cos[:, None], sin[:, None]
        return self.torch.cat([first * cos - second * sin, second * cos + first * sin], -1)

    def group_norm(self, x, weight, bias, groups, eps):
        grouped = x.reshape(len(x), groups, -1)
        variance, mean = self.torch.var_mean(grouped, -1, correction=0, keepdim=True)
        out = ((grouped - mean) / (variance + eps).sqrt()).reshape(x.shape)
        out = (out.movedim(1, -1) * weight + bias).movedim(-1, 1)
        assert self.torch.allclose(out, self.functions.group_norm(x, groups, weight, bias, eps))
        return out

    def kernel_sum(self, x, y, w, gamma):
        return (-gamma * (x[:, None] - y).square().sum(-1)).exp() @ w


def mask(*shape):
    keep = normal(*shape, seed=5) > -0.3
    keep[..., 1, :] = False
    return keep


def distributions(*shape):
    return [log_softmax(normal(*shape, seed=seed)) for seed in (1, 2)]


CALLS = [
    ("rms_norm", normal(2, 3, 37), spread(37), 1e-3),
    ("rms_norm", normal(5), spread(5), 1e-6),
    ("layer_norm", normal(2, 3, 37), spread(37), normal(37), 1e-3),
    ("layer_norm", normal(19, 5), spread(5), None, 1e-5),
    ("masked_softmax", normal(2, 5, 19), mask(2, 5, 19), 0.7, False),
    ("masked_softmax", normal(2, 3, 7, 7), mask(2, 1, 7, 7), 1.3, True),
    ("cross_entropy", normal(2, 3, 37), np.array([[0, 36, -100], [17, 17, 3]]), 0.1, -100),
    ("cross_entropy", normal(4, 5), np.array([2, 4, 0, 2]), 0.0, 2),
    ("kl_div", *distributions(2, 3, 37)),
    ("kl_div", distributions(4, 5)[0], distributions(5)[1]),
    ("jsd", *distributions(2, 3, 37), 0.3),
    ("swiglu", normal(2, 3, 38)),
    ("swiglu", normal(2)),
    ("rotary", normal(2, 5, 3, 38), np.cos(normal(5, 19)), np.sin(normal(5, 19))),
    ("rotary", normal(4, 4, 4), np.cos(normal(4, 2)), np.sin(normal(4, 2))),
    ("group_norm", normal(2, 6, 5, 7), spread(6), normal(6), 3, 1e-3),
    ("group_norm", normal(3, 8), spread(8), normal(8), 2, 1e-5),
    ("kernel_sum", normal(19, 3), normal(37, 3, seed=1), spread(37), 0.4),
    ("kernel_sum", normal(4, 4), normal(4, 4, seed=1), spread(4), 0.2),
]
every_call = pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0])


def test_every_example_is_called(source):
    entries = yaml.safe_load(source.read_text())
    assert {entry["op"] for entry in entries} == {name for name, *_ in CALLS}


@every_call
@pytest.mark.parametrize("orders", [1, 3])
def test_against_torch(rows, torch, call, orders):
    name, *arguments = call
    reference = getattr(InTorch(torch), name)
    expected = derivatives(reference, arguments, torch.tensor, torch.autograd.grad, orders)
    found = derivatives(getattr(rows, name), arguments, tensor, opwright.grad, orders)
    for order, pair in enumerate(zip(found, expected, strict=True)):
        for ours, theirs in zip(*pair, strict=True):
            assert_allclose(ours, theirs, 1e-9, 1e-10, equal_nan=False, err_msg=f"order {order}")


@every_call
def test_against_the_interpreter(rows, source, call):
    name, *arguments = call
    entry = next(each for each in yaml.safe_load(source.read_text()) if each["op"] == name)
    function, formula = getattr(rows, name), Formula(entry)
    names = [each.name for each in opwright.schema(function).arguments]
    expected = formula(dict(zip(names, arguments, strict=True))).outputs[formula.outputs[0]]
    found = function(
        *(tensor(each) if isinstance(each, np.ndarray) else each for each in arguments)
    )
    assert_allclose(values(found), expected, 1e-11, 1e-13)


@both_paths
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("offset", [1e4, -1e9])
@pytest.mark.parametrize("size", [5, 1000])
def test_cross_entropy_with_an_offset(rows, size, offset, dtype, path):
    logits, target = rounded(offset + 30 * normal(4, size), dtype), np.array([0, 4, 2, 2])
    loss, gradient = evaluate(
        lambda x: rows.cross_entropy(x, tensor(target), 0.0), [logits], dtype=dtype, path=path
    )
    tolerance = 1e-5 if dtype == "float32" else 2**-7
    log_p = log_softmax(logits)
    assert_allclose(loss, -log_p[range(4), target], tolerance, tolerance)
    assert_allclose(gradient, np.exp(log_p) - np.eye(size)[target], tolerance, tolerance)


@both_paths
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("masked", [-1e9, -INF])
def test_cross_entropy_with_masked_classes(rows, masked, dtype, path):
    logits, target = rounded(normal(3, 100), dtype), np.array([41, 99, 60])
    logits[:, :40] = masked
    loss, gradient = evaluate(
        lambda x: rows.cross_entropy(x, tensor(target), 0.0), [logits], dtype=dtype, path=path
    )
    tolerance = 1e-5 if dtype == "float32" else 2**-7
    log_p = log_softmax(logits)
    assert_allclose(loss, -log_p[range(3), target], tolerance)
    assert_allclose(gradient, np.exp(log_p) - np.eye(100)[target], tolerance)


@both_paths
@pytest.mark.parametrize("filling", [-INF, INF, np.nan])
def test_an_ignored_row_may_hold_anything(rows, filling, path):
    logits = np.stack([np.full(37, filling), normal(37)])
    target = tensor([-100, 3])
    loss, gradient = evaluate(lambda x: rows.cross_entropy(x, target), [logits], path=path)
    assert loss[0] == 0
    assert_array_equal(gradient[0], 0)
    assert np.isfinite(loss[1]) and np.isfinite(gradient[1]).all()


@pytest.mark.parametrize("index", [-1, 37, 2**32, -(2**63)])
@pytest.mark.parametrize("count", [1, 20_000])
def test_a_bad_target_raises_unless_it_is_ignored(rows, count, index):
    logits, target = tensor(np.zeros((count, 37), "float32")), np.zeros(count, "int64")
    target[-1] = index
    with pytest.raises(IndexError, match=f"cross_entropy: target .*{index}"):
        rows.cross_entropy(logits, tensor(target))
    loss = values(rows.cross_entropy(logits, tensor(target), 0.0, index))
    assert_allclose(loss, np.where(target == index, 0, np.log(37)), 1e-6)


@both_paths
@pytest.mark.parametrize("size", [37, 4096])
def test_layer_norm_far_from_zero(rows, size, path):
    x, seed = rounded(1000 + normal(5, size), "float32"), normal(5, size, seed=1)
    out, dx, dw = evaluate(
        lambda x, w: rows.layer_norm(x, w, None, 0.0), [x, np.ones(size)], seed, path=path
    )
    deviation = x.std(-1, keepdims=True)
    y = (x - x.mean(-1, keepdims=True)) / deviation
    slope = seed - seed.mean(-1, keepdims=True) - y * (seed * y).mean(-1, keepdims=True)
    # A float32 near 1000, as the mean is, has steps of 6e-5.
    assert_allclose(out, y, 0, 3e-4)
    assert_allclose(dx, slope / deviation, 0, 3e-4)
    assert_allclose(dw, (seed * y).sum(0), 0, 1e-3)


@both_paths
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_rms_norm_where_squares_overflow(rows, dtype, path):
    scales = np.array([[1.0], [1e20], [1.0]])
    x, seed = rounded(scales * normal(3, 37), dtype), rounded(normal(3, 37, seed=1), dtype)
    out, dx, dw = evaluate(rows.rms_norm, [x, np.ones(37)], seed, dtype=dtype, path=path)
    size = np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6)
    y, tolerance = x / size, 1e-5 if dtype == "float32" else 2**-6
    slope = seed - y * (seed * y).mean(-1, keepdims=True)
    assert_allclose(out, y, tolerance)
    assert_allclose(dx * size, slope, tolerance, tolerance)
    assert_allclose(dw, (seed * y).sum(0), tolerance, tolerance)


@both_paths
def test_a_row_that_keeps_no_key_is_zero(rows, path):
    keep = mask(3, 19)
    x = np.where(keep, normal(3, 19), np.nan)
    out, dx = evaluate(lambda x: rows.masked_softmax(x, tensor(keep)), [x], normal(19), path=path)
    assert_allclose(out.sum(-1), [1, 0, 1], 1e-6)
    assert_array_equal(out[~keep], 0)
    assert_array_equal(dx[~keep], 0)
    assert np.isfinite(dx).all()


@both_paths
@pytest.mark.parametrize("name", ["kl_div", "jsd"])
def test_a_class_that_neither_distribution_has_adds_nothing(rows, name, path):
    inputs = distributions(3, 19)
    padded = [np.pad(each, [(0, 0), (2, 0)], constant_values=-INF) for each in inputs]
    expected, *gradients = evaluate(getattr(rows, name), inputs, dtype="float64")
    found, *padded_gradients = evaluate(getattr(rows, name), padded, dtype="float64", path=path)
    assert_allclose(found, expected, 1e-12)
    for ours, gradient in zip(padded_gradients, gradients, strict=True):
        assert_allclose(ours, np.pad(gradient, [(0, 0), (2, 0)]), 1e-10, 1e-14)


@both_paths
def test_no_rows_give_a_weight_no_gradient(rows, path):
    inputs = [np.zeros((2, 0, 5)), np.ones(5), np.ones(5)]
    out, dx, dw, db = evaluate(rows.layer_norm, inputs, path=path)
    assert out.shape == dx.shape == (2, 0, 5)
    assert_array_equal([dw, db], np.zeros((2, 5)))


def test_what_backward_takes(rows):
    def arguments(function):
        return [each.name for each in opwright.schema(function).arguments]

    assert arguments(rows.rms_norm_grad) == ["x", "weight", "out_grad", "eps"]
    assert arguments(rows.cross_entropy_grad)[:4] == ["logits", "target", "lse", "loss_grad"]
    assert arguments(rows.kernel_sum_grad)[:3] == ["x", "y", "w"]


def ones(*shape, dtype="float32"):
    return tensor(np.ones(shape, dtype))


@pytest.mark.parametrize(
    ("name", "shapes", "message"),
    [
        ("rms_norm", [(4, 1024), (512,)], "weight[d] has d = 512, but x[..., d] has d = 1024"),
        ("rms_norm", [(4, 8), (1,)], "weight[d] has d = 1, but x[..., d] has d = 8"),
        ("rms_norm", [(4, 1), (8,)], "weight[d] has d = 8, but x[..., d] has d = 1"),
        ("layer_norm", [(4, 8), (8,), (7,)], "bias[d] has d = 7, but x[..., d] has d = 8"),
        ("kernel_sum", [(4, 3), (5, 2), (5,)], "y[j, d] has d = 2, but x[i, d] has d = 3"),
        ("kernel_sum", [(4, 3), (5, 3), (4,)], "w[j] has j = 4, but y[j, d] has j = 5"),
        ("rotary", [(5, 2, 8), (5, 4), (6, 4)], "sin[t, h] has t = 6, but "),
    ],
)
def test_sizes_that_differ(rows, name, shapes, message):
    with pytest.raises(ValueError, match=re.escape(f"{name}: {message}")):
        getattr(rows, name)(*(ones(*shape) for shape in shapes))


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("rms_norm", [(), (1,)], ["x[..., d]"]),
        ("rms_norm", [(4, 8), (1, 8)], ["weight[d]"]),
        ("kernel_sum", [(2, 4, 3), (5, 3), (5,)], ["x[i, d]"]),
        ("kl_div", [(2, 5), (3, 5)], ["log_q[..., v]", "log_p[..., v]", "2", "3"]),
        ("swiglu", [(4, 7)], ["x[..., 2 * h]", "7"]),
        ("rotary", [(5, 2, 8), (5, 3), (5, 3)], ["x[..., t, n, p * h]", "cos[t, h]", "3"]),
        ("group_norm", [(2, 6, 5), (6,), (6,), 4], ["g * c", "6", "4"]),
        ("group_norm", [(2, 6, 5), (9,), (6,), 3], ["weight[g * c]", "9"]),
        ("group_norm", [(2, 6, 5), (6,), (6,), 0], ["g", "0"]),
        ("group_norm", [(2, 6, 5), (6,), (6,), -2], ["g", "-2"]),
    ],
)
def test_other_shape_errors_use_the_authors_terms(rows, name, arguments, words):
    with pytest.raises(ValueError, match=f"^{name}: ") as error:
        getattr(rows, name)(
            *(ones(*each) if isinstance(each, tuple) else each for each in arguments)
        )
    for word in words:
        assert word in str(error.value).removeprefix(name)


def test_a_target_must_be_integers(rows):
    with pytest.raises(TypeError, match=r"cross_entropy: .*target"):
        rows.cross_entropy(ones(2, 3), ones(2))
