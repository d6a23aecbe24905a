"""The draws against SciPy's distributions. The seed is fixed, so no test fails by chance."""

import itertools

import numpy as np
import pytest
from scipy import stats

import opwright
from opwright import ops, tensor

COUNT = 100_000
TAILS = np.array([1e-4, 1e-3, 1e-2])
QUANTILES = np.concatenate([TAILS, np.linspace(0.05, 0.95, 19), 1 - TAILS[::-1]])


@pytest.fixture(autouse=True)
def seeded():
    opwright.seed(0)


def assert_frequencies(found, chances):
    found, expected = np.asarray(found), np.asarray(chances) * np.sum(found)
    possible = expected > 0
    assert not found[~possible].any()
    assert stats.chisquare(found[possible], expected[possible]).pvalue > 1e-4


def assert_follows(draws, law, edges=None):
    """Compares the counts between quantiles, of which the outer ones lie far in the tails."""
    edges = np.unique(law.ppf(QUANTILES) if edges is None else edges)
    found = np.bincount(np.searchsorted(edges, np.asarray(draws)), minlength=len(edges) + 1)
    assert_frequencies(found, np.diff([0, *law.cdf(edges), 1]))


def many(value, dtype="float64"):
    return ops.full([COUNT], value, dtype)


@pytest.mark.parametrize("p", [1e-3, 0.3, 0.999])
def test_bernoulli(p):
    assert_follows(ops.bernoulli(many(p, "float32")), stats.bernoulli(p))


@pytest.mark.parametrize("mean", [0.01, 3, 9.99, 10, 17, 1000, 1e6])
def test_poisson(mean):
    assert_follows(ops.poisson(many(mean)), stats.poisson(mean))


@pytest.mark.parametrize(
    ("n", "p"), [(1, 0.5), (19, 0.5), (20, 0.5), (100, 0.95), (300, 0.8), (1e6, 0.3), (1e12, 1e-12)]
)
def test_binomial(n, p):
    assert_follows(ops.binomial(many(n), tensor(p, "float64")), stats.binom(int(n), p))


def test_huge_parameters_give_the_normal_distribution():
    assert_follows(ops.poisson(many(1e18)), stats.norm(1e18, 1e9))
    assert_follows(ops.binomial(many(4e15), many(0.5)), stats.norm(2e15, 1e15**0.5))
    assert_follows(ops.standard_gamma(many(1e18)), stats.norm(1e18, 1e9))


def test_certain_outcomes():
    assert ops.bernoulli(tensor([0.0, 1.0])).tolist() == [0, 1]
    assert ops.poisson(tensor(np.array([0, 1e300]))).tolist() == [0, 1e300]
    assert ops.binomial(tensor([0, 50, 50]), tensor([0.5, 0, 1])).tolist() == [0, 0, 50]


@pytest.mark.parametrize("shape", [0.05, 0.9, 1, 2.5, 1000])
def test_standard_gamma(shape):
    assert_follows(ops.standard_gamma(many(shape)), stats.gamma(shape))


def test_dirichlet():
    alpha = np.array([0.3, 1, 4])
    rows = ops.dirichlet(tensor(np.tile(alpha, (COUNT, 1)))).numpy()
    np.testing.assert_allclose(rows.sum(1), 1)
    for column, each in zip(rows.T, alpha, strict=True):
        assert_follows(column, stats.beta(each, alpha.sum() - each))


@pytest.mark.parametrize("unit", [1e-6, 1e-320])
def test_tiny_alphas_pick_a_corner_in_proportion(unit):
    rows = ops.dirichlet(tensor(np.tile([unit, 3 * unit], (10_000, 1)))).numpy()
    np.testing.assert_allclose(rows.sum(1), 1)
    assert_frequencies(np.bincount(rows.argmax(1)), [0.25, 0.75])


@pytest.mark.parametrize(
    ("a", "b"),
    [(-2, 2), (-0.5, 1), (0, np.inf), (-np.inf, np.inf), (0.1, 0.2), (30, 30.1), (-np.inf, -8)],
)
def test_truncated_gaussian(a, b):
    found = ops.truncated_gaussian_random([COUNT], 5, 2, 0, 5 + 2 * a, 5 + 2 * b, "float64")
    assert_follows(found, stats.truncnorm(a, b, 5, 2))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_rounding_keeps_a_truncated_gaussian_within_its_limits(dtype):
    found = ops.truncated_gaussian_random([2000], 0, 1, 0, 0.1, 0.11, dtype).astype("float64")
    assert 0.1 <= found.min().item() < found.max().item() <= 0.11


def test_the_ops_that_fill_a_tensor():
    x = many(np.nan, "float32")
    assert_follows(ops.exponential_(x, 4), stats.expon(scale=0.25))
    assert_follows(ops.gaussian_inplace_(x, 1, 2), stats.norm(1, 2))
    assert_follows(ops.uniform_inplace_(x, 1, 3), stats.uniform(1, 2))
    assert_follows(ops.uniform_random_batch_size_like(x, [-1]), stats.uniform(-1, 2))


@pytest.mark.parametrize(("low", "high"), [(-3, 4), (-(2**63), 2**63 - 1), (-(2**63), 2**62)])
def test_randint(low, high):
    """The last range is three quarters of all, where a remainder or a bare product is biased."""
    found = ops.randint(low, high, [COUNT]).numpy()
    assert low <= found.min() and found.max() < high
    offsets = (found - low).view("uint64")
    parts = 7 if high == 4 else 3
    width = -((low - high) // parts)
    assert_frequencies(np.bincount((offsets // width).astype(int)), [1 / parts] * parts)
    assert_frequencies(np.bincount((offsets % parts).astype(int)), [1 / parts] * parts)


def test_every_permutation_is_as_likely():
    found = [tuple(ops.randperm(4, "int8").tolist()) for _ in range(6000)]
    counts = [found.count(each) for each in itertools.permutations(range(4))]
    assert sum(counts) == len(found)
    assert_frequencies(counts, [1 / 24] * 24)


@pytest.mark.parametrize("unit", [1e-300, 1, 3e307])
def test_multinomial(unit):
    weights = np.array([0, 1, 0.01, 0, 5, 2, 0])
    chances = weights / weights.sum()
    found = ops.multinomial(tensor(weights * unit), COUNT, True).numpy()
    assert_frequencies(np.bincount(found, minlength=7), chances)

    pairs = ops.multinomial(tensor(np.tile(weights * unit, (COUNT, 1))), 2).numpy()
    joint = np.outer(chances / (1 - chances), chances) * (1 - np.eye(7))
    assert_frequencies(np.bincount(pairs @ [7, 1], minlength=49), joint.ravel())
