"""What the ops that draw have in common, and what they refuse."""

import numpy as np
import pytest

import opwright
from opwright import ir, ops, tensor

DRAWS = {
    "randint": lambda x: ops.randint(0, 100, x.shape),
    "randperm": lambda x: ops.randperm(x.size, "int64"),
    "bernoulli": ops.bernoulli,
    "binomial": lambda x: ops.binomial(x * 100, x),
    "poisson": lambda x: ops.poisson(x * 100),
    "multinomial": lambda x: ops.multinomial(x, 2),
    "standard_gamma": ops.standard_gamma,
    "dirichlet": ops.dirichlet,
    "truncated": lambda x: ops.truncated_gaussian_random(x.shape, 0, 1, 0, -1, 1),
    "exponential": lambda x: ops.exponential_(x + 1, 1),
    "gaussian": ops.gaussian_inplace,
    "uniform": ops.uniform_inplace,
}
EVERY_DRAW = pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)


@EVERY_DRAW
def test_numbers_follow_the_seed_and_not_the_threads(draw):
    before, results = opwright.get_num_threads(), []
    try:
        for threads in (1, 3):
            opwright.set_num_threads(threads)
            opwright.seed(1)
            results.append(draw(ops.full([5000, 8], 0.5)).numpy())
    finally:
        opwright.set_num_threads(before)
    assert np.array_equal(*results)
    # Each 2048 elements have a stretch of the stream of their own.
    flat = results[0].ravel()
    assert not np.array_equal(flat[:512], flat[2048:2560])


@EVERY_DRAW
def test_each_call_and_each_replay_draws_anew(draw):
    x = ops.full([16, 8], 0.5)
    program = ir.trace(draw, x)
    assert len({str(each(x).tolist()) for each in (draw, draw, program, program)}) == 4


@EVERY_DRAW
def test_no_elements(draw):
    assert draw(ops.zeros([0, 8])).size == 0


def test_a_seed_of_its_own_fixes_the_numbers():
    x = ops.zeros([9])
    for draw in (
        lambda seed: ops.truncated_gaussian_random([9], 0, 1, seed, -1, 1),
        lambda seed: ops.gaussian_inplace(x, seed=seed),
        lambda seed: ops.uniform_random_batch_size_like(x, [1], seed=seed),
    ):
        assert draw(7).tolist() == draw(7).tolist() != draw(8).tolist()


def test_a_diagonal():
    found = ops.uniform_inplace(ops.zeros([3, 3]), diag_num=2, diag_step=3, diag_val=5).numpy()
    assert np.flatnonzero(found == 5).tolist() == [0, 4]


def test_a_missing_gradient_raises():
    for op in (ops.standard_gamma, ops.dirichlet):
        with pytest.raises(RuntimeError, match="no gradient"):
            op(tensor([1.0, 2.0], requires_grad=True)).sum().backward()


@pytest.mark.parametrize("bad", [-0.5, np.nan, np.inf])
@pytest.mark.parametrize(
    "name", ["bernoulli", "binomial", "poisson", "multinomial", "standard_gamma", "dirichlet"]
)
def test_invalid_parameters_raise(name, bad):
    with pytest.raises(ValueError, match=f"{name}: .* must"):
        DRAWS[name](tensor([0.5, bad, 0.5]))


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("bernoulli", (tensor(1.5),), r"in \[0, 1\]"),
        ("binomial", (tensor(2), tensor(1.5)), r"in \[0, 1\]"),
        ("binomial", (tensor(2.5), tensor(0.5)), "whole numbers"),
        ("standard_gamma", (tensor(0.0),), "positive"),
        ("multinomial", (tensor([1.0, 0.0]), 2), "has 1 positive weights, but needs 2"),
        ("multinomial", (tensor([0.0, 0.0]), 2, True), "has 0 positive weights"),
        ("multinomial", (tensor([1.0, 1.0]), 3), "cannot draw 3 samples from 2"),
        ("randint", (3, 3, [1]), "low must be below high"),
        ("randint", (0, 257, [1], "uint8"), "does not fit uint8"),
        ("randperm", (129, "int8"), "does not fit int8"),
        ("randperm", (258, "bfloat16"), "does not hold every whole number"),
        ("truncated_gaussian_random", ([1], 0, 1, 0, 1, 1), "a must be below b"),
        ("truncated_gaussian_random", ([1], 0, 0, 0, 0, 1), "std must be finite and positive"),
        ("exponential_", (tensor(0.0), 0), "lam must be finite and positive"),
        ("uniform_inplace", (ops.zeros([2, 2]), 0, 1, 0, 3, 1), "diagonal ends at element 4"),
    ],
)
def test_refusals(name, args, message):
    with pytest.raises(ValueError, match=message):
        getattr(ops, name)(*args)
