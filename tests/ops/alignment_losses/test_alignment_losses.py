"""CTC against torch's, and both losses against their plain recurrences, to second order."""

import numpy as np
import pytest

import opwright
from ops.losses.against_torch import assert_as_torch, torch
from opwright import ops, tensor
from samples import convert, spread

LABEL = np.array([[1, 1, 3], [3, 0, 99], [-5, 2, 2]])
FRAMES, LENGTHS = np.array([5, 4, 2]), np.array([3, 2, 0])
BLANK = 2


def torch_ctc(x, label, frames, lengths, blank=BLANK):
    scores = x.log_softmax(2)
    return torch.nn.functional.ctc_loss(scores, label, frames, lengths, blank, "none")[:, None]


def plain_ctc(x, label, frames, lengths):
    losses = []
    for b, p in enumerate(x.softmax(2).unbind(1)):
        text = [BLANK] * (2 * int(lengths[b]) + 1)
        text[1::2] = label[b, : lengths[b]].tolist()
        moves = torch.eye(len(text), dtype=x.dtype)
        for s in range(1, len(text)):
            moves[s - 1, s] = 1
            if s > 1 and text[s] != text[s - 2]:
                moves[s - 2, s] = 1
        reach = torch.eye(len(text), dtype=x.dtype)[0]
        for t in range(frames[b]):
            reach = (reach @ moves) * p[t, text]
        losses.append(-reach[-2:].sum().log())
    return torch.stack(losses)[:, None]


def plain_rnnt(x, label, frames, lengths):
    losses = []
    for b, p in enumerate(x.exp()):
        reach = {(0, 0): 1}
        for t, u in np.ndindex(int(frames[b]), int(lengths[b]) + 1):
            reach[t + 1, u] = reach.get((t + 1, u), 0) + reach[t, u] * p[t, u, BLANK]
            if u < lengths[b]:
                reach[t, u + 1] = reach.get((t, u + 1), 0) + reach[t, u] * p[t, u, label[b, u]]
        losses.append(-reach[int(frames[b]), int(lengths[b])].log())
    return torch.stack(losses)


@pytest.mark.parametrize(
    ("op", "theirs", "shape"),
    [(ops.warpctc, plain_ctc, (5, 3, 4)), (ops.warprnnt, plain_rnnt, (3, 5, 4, 4))],
)
def test_three_orders(op, theirs, shape):
    arguments = [spread(*shape)], [LABEL, FRAMES, LENGTHS]
    assert_as_torch(lambda *args: op(*args, BLANK), theirs, *arguments, order=3)


def test_a_long_sequence_keeps_float32_accurate():
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(600, 2, 30)) * 4).astype("float32")
    rest = rng.integers(1, 30, (2, 150)), np.array([600, 451]), np.array([150, 77])
    assert_as_torch(
        ops.warpctc, lambda x, *rest: torch_ctc(x.double(), *rest, 0).float(), [x], rest, 1, 2e-5
    )


def test_padding_and_impossible_labels_get_no_gradient():
    x = spread(5, 3, 4)
    x[4, 1] = x[2:, 2] = np.nan
    x, *rest = convert([x, LABEL, np.array([3, 4, 2]), LENGTHS])
    x.requires_grad = True
    loss = ops.warpctc(x, *rest, BLANK)
    assert np.isposinf(loss.numpy()[:, 0]).tolist() == [True, False, False]
    (first,) = opwright.grad([loss], [x], [ops.full_like(loss, 1)], create_graph=True)
    for found in (first.detach().numpy(), opwright.grad([(first * first).sum()], [x])[0].numpy()):
        assert np.isfinite(found).all()
        assert (np.abs(found).sum(2) > 0).sum(0).tolist() == [0, 4, 2]


@pytest.mark.parametrize(
    ("loss", "steps", "shape", "attributes"),
    [
        (ops.warpctc_intermediate, ops.ctc_gradient, (5, 3, 4), ()),
        (ops.warprnnt_intermediate, ops.rnnt_gradient, (3, 5, 4, 4), (0.5,)),
    ],
)
@pytest.mark.parametrize("frames", [FRAMES, np.array([0, 1, 0])])
def test_the_steps_give_the_kernels_gradient(loss, steps, shape, attributes, frames):
    args = convert([spread(*shape), LABEL, frames, LENGTHS, BLANK, *attributes])
    np.testing.assert_allclose(steps(*args).numpy(), loss(*args)[1].numpy(), atol=1e-12)


def test_norm_by_times_divides_only_the_gradient():
    def theirs(x, label, frames, lengths):
        loss = torch_ctc(x, label.clamp(0, 3), frames, lengths)
        return loss.detach() + (loss - loss.detach()) / frames[:, None]

    arguments = [spread(5, 3, 4)], [LABEL, FRAMES, LENGTHS]
    assert_as_torch(lambda *args: ops.warpctc(*args, BLANK, True), theirs, *arguments)


@pytest.mark.parametrize(("op", "shape"), [(ops.warpctc, (5, 3, 4)), (ops.warprnnt, (3, 5, 4, 4))])
@pytest.mark.parametrize(
    ("rest", "error", "message"),
    [
        ((LABEL, FRAMES + 1, LENGTHS, 2), IndexError, r"length.? must be in \[0, 6\)"),
        ((LABEL, FRAMES, LENGTHS - 1, 2), IndexError, "but holds -1"),
        ((LABEL + 1, FRAMES, LENGTHS, 0), IndexError, r"label must be in \[0, 4\)"),
        ((LABEL, FRAMES, LENGTHS, 1), ValueError, "must not hold the blank"),
        ((LABEL, FRAMES, LENGTHS, 4), IndexError, "blank must be in"),
        ((LABEL[:2], FRAMES, LENGTHS, 2), ValueError, "label"),
        ((LABEL * 1.0, FRAMES, LENGTHS, 2), TypeError, "label"),
    ],
)
def test_errors(op, shape, rest, error, message):
    with pytest.raises(error, match=message):
        op(tensor(spread(*shape)), *convert(rest))
