"""Seeded random formulas, against the same expression in NumPy and against finite differences."""

import math
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opwright
from opwright.testing import check_op
from samples import spread

pytestmark = pytest.mark.builds
COUNT = 20

# Each form as a formula. All are finite and smooth almost everywhere, for any operands.
FORMS = [
    *(
        f"{name}({{0}})"
        for name in ["sin", "cos", "tanh", "sigmoid", "erf", "atan", "asinh", "abs"]
    ),
    *(f"({{0}} {symbol} {{1}})" for symbol in "+-*+-*"),
    "(-{0})",
    "({0} / (1.5 + {1} ** 2))",
    "exp(-{0} ** 2)",
    "log(1 + {0} ** 2)",
    "sqrt(2 + sin({0}))",
    "tanh({0}) ** 3",
    "(2 + cos({0})) ** tanh({1})",
    "(3 + tanh({0})) ** -2",
    "maximum({0}, {1} + 0.123)",
    "atan2({0}, 1 + {1} ** 2)",
    "({0} * ({1} > 0.123))",
    "CHOOSE[{0} < {1} + 0.123; {1}; {2}]",
    "CHOOSE[{0} > 0.123; log({0}); {1}]",
    "CHOOSE[flag; {0}; {1}]",
]
NUMPY = {
    **{name: getattr(np, name) for name in ["sin", "cos", "tanh", "exp", "log", "sqrt", "maximum"]},
    "atan": np.arctan,
    "asinh": np.arcsinh,
    "atan2": np.arctan2,
    "where": np.where,
    "erf": np.vectorize(math.erf),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}


def expression(rng, depth):
    """The same expression as a formula, and for NumPy."""
    if depth == 0:
        return (rng.choice(["x", "x", "y", "y", "a", "0.7"]),) * 2
    form = rng.choice(FORMS)
    operands = [expression(rng, rng.randrange(depth // 2, depth)) for _ in range(3)]
    forms = [f"({form})"] * 2
    if form.startswith("CHOOSE"):
        test, first, second = form[7:-1].split(";")
        forms = [f"({first} if {test} else {second})", f"where({test}, {first}, {second})"]
    return tuple(
        each.format(*texts) for each, texts in zip(forms, zip(*operands, strict=True), strict=True)
    )


EXPRESSIONS = [expression(random.Random(seed), 4) for seed in range(COUNT)]


@pytest.fixture(scope="module")
def library():
    return opwright.load(
        "".join(
            f"- op : f{number}\n  args : (Tensor x, Tensor y, double a, bool flag)\n"
            f"  output : Tensor(out)\n  formula : {formula}\n"
            "  dtypes : float64\n  backward : auto\n"
            for number, (formula, _) in enumerate(EXPRESSIONS)
        )
    )


@pytest.mark.parametrize("flag", [False, True])
@pytest.mark.parametrize("number", range(COUNT))
def test_values_and_gradients(library, number, flag):
    op = getattr(library, f"f{number}")
    x, y, a = spread(37, 1), spread(5, seed=1), np.float64(-0.9)
    with np.errstate(all="ignore"):
        expected = eval(EXPRESSIONS[number][1], NUMPY | {"x": x, "y": y, "a": a, "flag": flag})
    found = op(opwright.tensor(x), opwright.tensor(y), a, flag)
    assert_allclose(found, np.broadcast_to(expected, (37, 5)), rtol=1e-11, atol=1e-13)
    check_op(op, x[:3], y[:2], a, flag, order=3)
