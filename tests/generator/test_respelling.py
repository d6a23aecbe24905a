"""Random formulas of exponentials and logarithms mean the same once they are respelt."""

import random

import numpy as np
from numpy.testing import assert_allclose

from generator.entries import formula
from opwright_gen.analyse import analyse
from opwright_gen.diagnostics import Report
from opwright_gen.formula.graph import walk
from opwright_gen.load import load

COUNT = 300
FORMS = [
    *(f"{name}({{0}})" for name in ["exp", "exp", "log", "log1p", "sigmoid", "tanh", "cosh"]),
    *(f"({{0}} {symbol} {{1}})" for symbol in "+-*//"),
    "(-{0})",
    "({0} ** 2)",
    "(2 ** {0})",
    "(1 + {0})",
    "(1 - {0})",
    "(2 * {0} - 1)",
    "(1 + exp({0}))",
    "(exp({0}) - 1)",
    "(exp({0}) + 3 * exp({1}))",
    "(exp({0}) + exp(-{0}))",
    "(exp({0}) - exp(-{0}))",
    "({0} - {0} * cos({1}))",
    "log2({0})",
    "maximum({0}, {1} + 0.123)",
    "({0} * ({1} > 0.123))",
]
FUNCTIONS = {
    **vars(np),
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "neg": np.negative,
    "<": np.less,
    ">": np.greater,
    "==": np.equal,
    "!=": np.not_equal,
    ">=": np.greater_equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "select": np.where,
    "pow": np.power,
    "number": np.float64,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}


def expression(rng, depth):
    if depth == 0:
        return rng.choice(["x", "x", "x", "y", "k"])
    return rng.choice(FORMS).format(*(expression(rng, rng.randrange(depth)) for _ in range(2)))


def evaluate(root, arguments):
    values = {}
    for term in walk([root]):
        if term.args:
            values[term] = FUNCTIONS[term.op](*(values[arg] for arg in term.args))
        else:
            values[term] = term.value if term.op == "constant" else arguments[term.value]
    return values[root]


@np.errstate(all="ignore")
def test_values_and_derivatives_are_unchanged(tmp_path):
    rng = random.Random(0)
    texts = [expression(rng, 4) for _ in range(COUNT)]
    keys = {"args": "(Tensor x, Tensor y, float k)", "backward": "auto"}
    path, report = tmp_path / "ops.yaml", Report()
    path.write_text(
        "".join(formula(f"1 * {text}", f"f{i}", **keys) for i, text in enumerate(texts))
    )
    library = analyse("myops", load([str(path)], report), report)
    formulas = {each.name: each.formula for each in library.functions}
    x = np.linspace(-1.3, 1.5, 12)
    arguments = {"x": x, "y": np.cos(7 * x), "k": np.float64(0.6), "out_grad": 1.0}
    compared = 0
    for number, text in enumerate(texts):
        # In long double, so that a difference quotient is precise.
        plain = {name: np.longdouble(value) for name, value in arguments.items()}
        below, at, above = (
            eval(text, FUNCTIONS | plain | {"x": plain["x"] + step}) + 0 * x
            for step in (-1e-7, 0, 1e-7)
        )
        slope = (above - below) / 2e-7
        is_smooth = (np.abs(above - 2 * at + below) < 1e-11) & (np.abs(at) < 1e3)
        compared += is_smooth.sum()
        for name, expected in [(f"f{number}", at), (f"f{number}_grad", slope)]:
            found = evaluate(formulas[name].outputs[0], arguments) + 0 * x
            assert_allclose(found[is_smooth], expected[is_smooth], 1e-6, 1e-7, err_msg=text)
    assert compared > COUNT * len(x) / 2
