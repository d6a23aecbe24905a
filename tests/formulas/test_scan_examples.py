"""The ops of examples/formulas/scans.yaml, against plain loops in torch to the second order."""

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose

import opwright
from formulas.interpreter import Formula
from formulas.orders import derivatives, normal
from formulas.with_features import SCANS
from opwright import tensor

torch = pytest.importorskip("torch")
functions = torch.nn.functional
pytestmark = pytest.mark.builds
ENTRIES = {entry["op"]: entry for entry in yaml.safe_load(SCANS.read_text())}


@pytest.fixture(scope="module")
def scans():
    return opwright.load(SCANS)


def linear_recurrence(a, x, h0, activation=lambda h: h):
    states = [0 if h0 is None else h0]
    for a_t, x_t in zip(a.unbind(1), x.unbind(1), strict=True):
        states.append(activation(a_t * states[-1] + x_t))
    return torch.stack(states[1:], 1)


def tanh_recurrence(a, x):
    return linear_recurrence(a, x, None, torch.tanh)


def discounted_returns(reward, done, gamma):
    returns = [0]
    for t in reversed(range(len(reward))):
        returns.append(reward[t] + gamma * (~done[t]).double() * returns[-1])
    return torch.stack(returns[:0:-1])


def selective_scan(u, delta, A, B, C, D, z, bias):
    dt, h, ys = functions.softplus(delta + bias[:, None]), 0, []
    for t in range(u.shape[2]):
        h = (dt[:, :, t, None] * A).exp() * h + (dt * u)[:, :, t, None] * B[:, None, :, t]
        ys.append((h * C[:, None, :, t]).sum(2))
    return (torch.stack(ys, 2) + D[:, None] * u) * functions.silu(z)


def causal_conv1d(x, weight, bias):
    padded = functions.pad(x, (weight.shape[1] - 1, 0))
    return functions.silu(functions.conv1d(padded, weight[:, None], bias, groups=len(weight)))


def token_shift(x, mix):
    return torch.lerp(x, functions.pad(x, (0, 0, 1, 0))[:, :-1], mix)


def laplacian(x):
    padded = functions.pad(x, (1, 1, 1, 1))
    return padded.diff(2, -1)[..., 1:-1, :] + padded.diff(2, -2)[..., 1:-1]


def segment_sum(src, index, count):
    return torch.stack([src[index == s].sum(0) for s in range(count)])


def segment_softmax(src, index, count):
    out = torch.zeros_like(src)
    for s in range(count):
        out[index == s] = src[index == s].softmax(0)
    return out


def edge_softmax(src, index, count):
    return segment_softmax(src, index, count)


def message_passing(x, weight, source, target):
    return segment_sum(weight[:, None] * x[source], target, len(x))


def normals(*shapes):
    return [normal(*shape, seed=seed) for seed, shape in enumerate(shapes)]


def gates(*shape):
    return np.tanh(normal(*shape, seed=9))


def positions(count, size, seed=0):
    return np.random.default_rng(seed).integers(size, size=count)


def mamba(b, d, t, n):
    along, mixed = (b, d, t), (b, n, t)
    u, delta, A, *others = normals(along, along, (d, n), mixed, mixed, (d,), along, (d,))
    return selective_scan, u, delta, -np.exp(A), *others


CALLS = [
    (linear_recurrence, gates(2, 7, 37), *normals((2, 7, 37), (2, 37))),
    (linear_recurrence, gates(3, 131, 2), normal(3, 131, 2), None),
    (linear_recurrence, gates(1, 3, 301), *normals((1, 3, 301), (1, 301))),
    (linear_recurrence, gates(2, 1, 3), *normals((2, 1, 3), (2, 3))),
    (tanh_recurrence, *normals((2, 17, 37), (2, 17, 37))),
    (tanh_recurrence, gates(19, 131, 1), normal(19, 131, 1)),
    (discounted_returns, normal(131), normal(131, seed=1) > 1, 0.9),
    (discounted_returns, normal(7, 2, 19), normal(7, 2, 19, seed=1) > 0.5, 0.5),
    (discounted_returns, normal(7, 2, 19), normal(7, 19, seed=1) > 0.5, 1.0),
    mamba(2, 19, 7, 16),
    mamba(1, 3, 131, 5),
    mamba(2, 301, 3, 2),
    mamba(2, 3, 1, 17),
    mamba(7, 2, 5, 3),
    (causal_conv1d, *normals((2, 3, 37), (3, 4), (3,))),
    (causal_conv1d, *normals((2, 17, 131), (17, 1)), None),
    (causal_conv1d, *normals((2, 3, 3), (3, 19), (3,))),
    (token_shift, *normals((2, 17, 37), (37,))),
    (token_shift, *normals((2, 1, 3), (3,))),
    (laplacian, normal(2, 3, 17, 37)),
    (laplacian, normal(1, 301)),
    (laplacian, normal(131, 1)),
    (segment_sum, normal(37, 19), positions(37, 5), 7),
    (segment_sum, normal(301), positions(301, 17), 17),
    (segment_sum, normal(5, 2, 301), positions(5, 3), 3),
    (edge_softmax, normal(37, 8), positions(37, 5), 7),
    (edge_softmax, 1000 + 300 * normal(301), positions(301, 17), 17),
    (segment_softmax, normal(37, 19), positions(37, 5), 7),
    (segment_softmax, normal(301), positions(301, 17), 17),
    (segment_softmax, 1000 + 300 * normal(17, 2, 3), positions(17, 9), 9),
    (message_passing, *normals((7, 37), (19,)), positions(19, 7), positions(19, 6, seed=1)),
    (message_passing, *normals((17, 1), (301,)), positions(301, 17), positions(301, 17, seed=1)),
]
every_call = pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0].__name__)


def test_every_example_is_called():
    assert {*ENTRIES} == {reference.__name__ for reference, *_ in CALLS}


@every_call
@pytest.mark.parametrize("orders", [1, 2])
def test_against_torch(scans, call, orders):
    reference, *arguments = call
    expected = derivatives(reference, arguments, torch.tensor, torch.autograd.grad, orders)
    op = getattr(scans, reference.__name__)
    found = derivatives(op, arguments, tensor, opwright.grad, orders)
    for order, pair in enumerate(zip(found, expected, strict=True)):
        for ours, theirs in zip(*pair, strict=True):
            assert_allclose(ours, theirs, 1e-9, 1e-10, equal_nan=False, err_msg=f"order {order}")


@every_call
def test_the_interpreter_agrees_with_torch(call):
    reference, *arguments = call
    entry = ENTRIES[reference.__name__]
    names = [each.split()[1] for each in entry["args"].strip("()").split(",")]
    (found,) = Formula(entry)(dict(zip(names, arguments, strict=True))).outputs.values()
    tensors = [torch.tensor(each) if isinstance(each, np.ndarray) else each for each in arguments]
    assert_allclose(found, reference(*tensors).numpy(), 1e-10, 1e-12)


def test_what_backward_takes(scans):
    def arguments(function):
        return [each.name for each in opwright.schema(function).arguments]

    assert "h" in arguments(scans.linear_recurrence_grad)
    assert "h" in arguments(scans.tanh_recurrence_grad)
    assert "h" not in arguments(scans.selective_scan_grad)
