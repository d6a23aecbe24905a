"""einsum and the other products, against NumPy."""

import random

import numpy as np
import pytest

from ops.against_numpy import TOLERANCES, assert_close, draw
from opwright import ops, tensor


def einsum(equation, *arrays):
    return ops.einsum([tensor(each) for each in arrays], equation)[0].numpy()


def random_call(rng):
    sizes = {letter: rng.choice([0, 1, 2, 2, 2, 3, 3, 4]) for letter in "aBcdE"}
    parts, shapes = [], []
    for _ in range(rng.randint(1, 4)):
        letters = rng.choices(list(sizes), k=rng.randint(0, 4))
        own = {letter: 1 if rng.random() < 0.1 else size for letter, size in sizes.items()}
        shape = [own[letter] for letter in letters]
        if rng.random() < 0.3:
            at = rng.randint(0, len(letters))
            letters.insert(at, "...")
            shape[at:at] = rng.choice([[], [3], [1], [2, 1], [2, 3]])
        parts.append("".join(letters))
        shapes.append(shape)
    equation = ", ".join(parts)
    if rng.random() < 0.7:
        used = [letter for letter in sizes if letter in equation]
        output = [*rng.sample(used, rng.randint(0, len(used))), "..."]
        equation += "->" + "".join(rng.sample(output, len(output)))
    return equation, shapes


@pytest.mark.parametrize("dtype", ["float64", "int8", "int64", "bool"])
def test_random_equations(dtype):
    rng, numbers = random.Random(dtype), np.random.default_rng(0)
    for _ in range(300):
        equation, shapes = random_call(rng)
        arrays = [np.array(numbers.integers(-3, 4, shape), dtype) for shape in shapes]
        expected = np.einsum(equation, *arrays)
        np.testing.assert_array_equal(einsum(equation, *arrays), expected, equation, strict=True)


def test_what_numpy_refuses():
    a = np.arange(6.0).reshape(2, 3)
    np.testing.assert_array_equal(einsum("...i->i", a), a.sum(0))
    np.testing.assert_array_equal(einsum("ij->jij", a), a.T[:, :, None] * np.eye(3)[:, None])
    np.testing.assert_array_equal(einsum("ij->ii", a[:1]), [[3]])


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_the_others(dtype):
    shapes = (5, 3), (5, 3), (2, 3, 3), (2, 3, 5), (1, 2), (2, 5), (3,)
    (x, y, w, z, bias, rows, v), (a, b, c, d, e, f, g) = draw(dtype, *shapes)
    pairs = [
        (ops.dot(x, y), (a * b).sum(1)),
        (ops.cross(x, y), np.cross(a, b)),
        (ops.cross(w, w[::-1], -1), np.cross(c, c[::-1])),
        (ops.baddbmm(rows[0], w, z, 0.5, -2), 0.5 * f[0] - 2 * c @ d),
        (ops.bilinear(x, y, w, bias), np.einsum("bi,oij,bj->bo", a, c, b) + e),
        (ops.batch_fc(w, z, rows), c @ d + f[:, None]),
        (ops.multi_dot([rows, x, w[0], v]), f @ a @ c[0] @ g),
        (ops.multi_dot([v, v]), g @ g),
    ]
    assert_close(*zip(*pairs, strict=True), dtype)


def test_the_cheap_order_is_taken():
    # The outer product of two would not fit in memory.
    column, row = ops.ones([300_000, 1]), ops.ones([1, 300_000])
    assert ops.multi_dot([column, row, column])[0].item() == 300_000
    assert ops.multi_dot([row, column, row])[0, 0].item() == 300_000
    assert ops.einsum([column, row, column], "ij,jk,kl")[0][0].item() == 300_000


def test_baddbmm_ignores_input_if_beta_is_zero():
    x = ops.full([1, 1, 1], 300, "float16")
    assert ops.baddbmm(x * np.nan, x, x, 0, 1 / 900).item() == 100


X = ops.ones([2, 3])


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("einsum", ([X], "ij,j"), "2 operands"),
        ("einsum", ([X], "i"), "does not fit"),
        ("einsum", ([X], "...ijk"), "does not fit"),
        ("einsum", ([X], "i1"), "only letters"),
        ("einsum", ([X], "...i..."), "only letters"),
        ("einsum", ([X], "ij->i->j"), "only letters"),
        ("einsum", ([X], "ij->k"), "'k' is in no operand"),
        ("einsum", ([X[:1]], "ii"), "'i' has size 3"),
        ("einsum", ([X, X], "ij,jk"), "'j' has size 2"),
        ("multi_dot", ([X],), "2 or more"),
        ("multi_dot", ([X, X],), "cannot multiply"),
        ("multi_dot", ([X, X[0], X],), "must be a matrix"),
        ("dot", (X, X[0]), "one shape"),
        ("cross", (X, X, 0), "must have size 3"),
        ("baddbmm", (X, X[None], X[None]), "must have shapes"),
        ("baddbmm", (*[tensor([[[1]]])] * 3, 0.5), "whole"),
        ("bilinear", (X, X, X, None), "weight must hold"),
        ("batch_fc", (X, X, X), "expected shapes"),
    ],
)
def test_errors(name, args, message):
    with pytest.raises(ValueError, match=message):
        getattr(ops, name)(*args)
