"""The losses against torch, and what they refuse."""

import numpy as np
import pytest

import opwright
from ops.losses.against_torch import assert_as_torch, torch
from opwright import ops, tensor
from samples import convert, spread

F = torch.nn.functional
X, P = spread(4, 5), spread(4, 5, low=0.01, high=0.99, seed=1)
LABELS = np.array([1, 4, 0, 1])


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-6), ("float32", 1e-5)])
def test_bce_loss_at_the_ends_of_its_range(dtype, tolerance):
    p = np.array([0, 1, 0, 1, 1e-30, 1e-7, 0.3, 1 - 1e-6], dtype)
    label = np.array([0, 1, 1, 0, 1, 0, 0.2, 1], dtype)
    theirs = torch.nn.BCELoss(reduction="none")
    assert_as_torch(ops.bce_loss, theirs, [p], [label], tolerance=tolerance)
    assert np.isnan(ops.bce_loss(tensor([1.5, -0.5]), tensor([1.0, 0.0])).numpy()).all()


def test_log_loss_and_hinge_loss():
    def log_loss(p, y):
        return -y * torch.log(p + 0.1) - (1 - y) * torch.log(1.1 - p)

    assert_as_torch(lambda p, y: ops.log_loss(p, y, 0.1), log_loss, [P], [P[::-1].copy()], order=2)
    logits, labels = np.array([1, -1, 0.3, 2, np.nan]), np.array([1.0, 0, 0, 1, 1])
    assert_as_torch(ops.hinge_loss, lambda x, y: F.relu(1 - x * (2 * y - 1)), [logits], [labels])


def test_huber_loss():
    x = np.array([0.5, -0.5, 0, 3, -1e200, np.inf, np.nan])
    theirs = torch.nn.HuberLoss("none", 0.5)
    assert_as_torch(lambda x, y: ops.huber_loss(x, y, 0.5), theirs, [x, np.zeros(7)])


def test_huber_loss_of_a_difference_beyond_float16():
    x = opwright.tensor([6e4], "float16")
    assert ops.huber_loss(x, -x, 0.1).tolist() == [12000]


@pytest.mark.parametrize(("reduction", "theirs"), enumerate([torch.sum, torch.mean, torch.clone]))
def test_identity_loss(reduction, theirs):
    assert_as_torch(lambda x: ops.identity_loss(x, reduction), theirs, [X])


@pytest.mark.filterwarnings("ignore:reduction")
@pytest.mark.parametrize("log_target", [False, True])
@pytest.mark.parametrize("reduction", ["none", "sum", "mean", "batchmean"])
def test_kldiv_loss(reduction, log_target):
    theirs = torch.nn.KLDivLoss(reduction=reduction, log_target=log_target)
    assert_as_torch(lambda x, y: ops.kldiv_loss(x, y, reduction, log_target), theirs, [X, P])


def test_an_impossible_class_adds_no_divergence():
    x = tensor([-np.inf, -1.0], requires_grad=True)
    loss = ops.kldiv_loss(x, tensor([0.0, 1.0]), "sum")
    assert (loss.item(), opwright.grad([loss], [x])[0].tolist()) == (1, [0, -1])


@pytest.mark.parametrize("weight", [[], [P[0]]])
@pytest.mark.parametrize("shape", [(4, 5), (2, 5, 2), (1, 5, 2, 2)])
@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_nll_loss(reduction, shape, weight):
    assert_as_torch(
        lambda x, label, w=None: ops.nll_loss(x, label, w, 4, reduction)[0],
        lambda x, label, w=None: F.nll_loss(x, label, w, ignore_index=4, reduction=reduction),
        [spread(*shape)],
        [LABELS.reshape(shape[0], *shape[2:]), *weight],
    )


def test_nll_loss_with_nothing_to_count():
    found = ops.nll_loss(tensor([[np.nan, -np.inf]]), tensor([-100]), None)
    assert [each.item() for each in found] == [0, 0]


def test_means_of_float16_do_not_overflow():
    x = ops.full([70000, 1], -2, "float16")
    assert ops.nll_loss(x, ops.zeros([70000], "int32"), None)[0].item() == 2
    terms = ops.sigmoid_cross_entropy_with_logits(x * -500, x * 0, None, True)
    np.testing.assert_allclose(terms.numpy(), 1000 / 70000, 1e-3)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-9), ("float32", 1e-5)])
def test_sigmoid_cross_entropy_with_logits(dtype, tolerance):
    x = np.array([0, 0, 1e4, -1e4, 30, -30, 0.7], dtype)
    label = np.array([0, 0.3, 0, 1, 1, 0, 0.5], dtype)
    assert_as_torch(
        lambda x, y, w: ops.sigmoid_cross_entropy_with_logits(x, y, 1 + (w - 1) * y),
        lambda x, y, w: F.binary_cross_entropy_with_logits(x, y, pos_weight=w, reduction="none"),
        [x],
        [label, np.array(2.5, dtype)],
        order=2,
        tolerance=tolerance,
    )


def test_an_ignored_logit_is_not_read_or_counted():
    x = tensor([np.nan, 0, 0], "float64", requires_grad=True)
    loss = ops.sigmoid_cross_entropy_with_logits(x, tensor([0, 0.5, 1]), None, True, 0)
    np.testing.assert_allclose(loss.numpy(), np.log([1, 2, 2]) / 2)
    assert opwright.grad([loss.sum()], [x])[0].tolist() == [0, 0, -0.25]


@pytest.mark.parametrize("margins", [(1, 0.5, 0), (1.35, 0, 0), (1, 0, 0.35)])
def test_margin_cross_entropy(margins):
    def theirs(x, label):
        moved = torch.cos(margins[0] * torch.acos(x) + margins[1]) - margins[2]
        scores = 64 * torch.where(F.one_hot(label, 5) == 1, moved, x)
        return F.cross_entropy(scores, label, reduction="none")[:, None]

    def ours(x, label):
        return ops.margin_cross_entropy(x, label, False, 0, 0, 1, *margins)[1]

    assert_as_torch(ours, theirs, [X / 2], [LABELS])


def test_the_default_tree_shares_out_all_the_probability():
    x, w = tensor(np.tile(X[0], (8, 1))), tensor(spread(7, 5))
    loss, _, _ = ops.hsigmoid_loss(x, tensor(np.arange(8)), w, None, None, None, 8, False)
    assert np.exp(-loss.numpy()).sum() == pytest.approx(1)


def test_is_sparse_gives_the_same_gradient_as_rows():
    w = tensor(P, requires_grad=True)
    args = tensor(X), tensor(LABELS), w, None, None, None, 5
    dense, rows = (
        opwright.grad([ops.hsigmoid_loss(*args, each)[0].sum()], [w])[0] for each in (False, True)
    )
    assert rows.layout == "selected_rows"
    np.testing.assert_allclose(rows.to_dense().numpy(), dense.numpy())


@pytest.mark.parametrize(
    ("name", "args", "error", "message"),
    [
        ("huber_loss", (X, X[0], 1), ValueError, "label must have shape"),
        ("huber_loss", (X, X, -1), ValueError, "delta must be at least 0"),
        ("identity_loss", (X, 3), ValueError, "reduction must be"),
        ("kldiv_loss", (X, P, "max"), ValueError, "reduction must be"),
        ("label_smooth", (P, P[:, 0], 0.1), ValueError, "prior_dist must hold 5 classes"),
        ("label_smooth", (LABELS, None, 0.1), TypeError, "label must be floating"),
        ("nll_loss", (X, LABELS + 1, None), IndexError, r"label must be in \[0, 5\), but holds 5"),
        ("nll_loss", (X, LABELS - 1, None), IndexError, "but holds -1"),
        ("nll_loss", (X, X[:, 0], None), TypeError, "label must be int32 or int64"),
        ("nll_loss", (X, LABELS, P[:, 0]), ValueError, "weight must have shape"),
        ("sigmoid_cross_entropy_with_logits", (X[0], P[0], P), ValueError, "pos_weight must"),
        ("margin_cross_entropy", (P, LABELS, False, 0, 0, 2), NotImplementedError, "rank 0 of 2"),
        ("margin_cross_entropy", (P, -LABELS), IndexError, "label must be in"),
        ("hsigmoid_loss", (X, LABELS, P, None, None, None, 4, False), IndexError, "label must"),
        ("hsigmoid_loss", (X, LABELS, P, None, None, None, 6, False), ValueError, "needs 5 rows"),
        ("hsigmoid_loss", (X, LABELS, P, None, LABELS, None, 5, False), ValueError, "together"),
    ],
)
def test_errors(name, args, error, message):
    with pytest.raises(error, match=message):
        getattr(ops, name)(*convert(args))
