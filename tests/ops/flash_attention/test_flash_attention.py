"""flash_attn against attention written out in torch, to second order."""

import numpy as np
import pytest

from ops.losses.against_torch import assert_as_torch, torch
from opwright import ops, tensor
from samples import convert, spread


def attention(q, k, v, mask=0, causal=False):
    k, v = (each.repeat_interleave(q.shape[2] // k.shape[2], 2) for each in (k, v))
    scores = torch.einsum("bqhd,bkhd->bhqk", q, k) / q.shape[3] ** 0.5 + mask
    weights = scores.exp().tril(k.shape[1] - q.shape[1]) if causal else scores.exp()
    return torch.einsum("bhqk,bkhd->bqhd", weights / weights.sum(3, True).clamp(1e-30), v)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("keys", [2, 4, 7])
def test_flash_attn(keys, causal):
    assert_as_torch(
        lambda q, k, v, mask: ops.flash_attn(q, k, v, None, mask, 0.5, causal, False, True)[0],
        lambda *tensors: attention(*tensors, causal),
        [spread(2, 4, 4, 3), spread(2, keys, 2, 3, seed=1), spread(2, keys, 2, 5)],
        [spread(2, 1, 4, keys)],
        order=2,
    )


def test_flash_attn_qkvpacked():
    assert_as_torch(
        lambda x: ops.flash_attn_qkvpacked(x, None, None, 0.0, True)[0],
        lambda x: attention(x[:, :, :2].flatten(2, 3), x[:, :, 2], x[:, :, 3], causal=True),
        [spread(2, 3, 4, 2, 3)],
        order=2,
    )


def test_softmax_lse():
    x = tensor(np.ones((1, 3, 2, 4)))
    _, softmax, lse, _ = ops.flash_attn(x, x, x, None, None, causal=True)
    assert softmax is None
    np.testing.assert_allclose(lse.numpy(), [[2 + np.log([1, 2, 3])] * 2])


@pytest.mark.parametrize(
    ("rest", "error", "message"),
    [
        ((None, None, 0.0, False, True), NotImplementedError, "return_softmax"),
        ((np.array([1, 2]), None, 0.5), NotImplementedError, "fixed_seed_offset"),
        ((None, None, 0.5, False, False, False, "local"), NotImplementedError, "rng_name"),
        ((None, np.ones((3, 3), bool)), TypeError, "attn_mask"),
        ((None, None, 1.5), ValueError, "dropout must be in"),
    ],
)
def test_errors(rest, error, message):
    with pytest.raises(error, match=message):
        ops.flash_attn(*convert([*[spread(1, 3, 2, 4)] * 3, *rest]))
