"""Programs of every kind against eager results, on seeded random graphs."""

import random

import pytest

import opwright
from ir.graphs import assert_same, tensors
from opwright import ir, ops


def frozen_sine(a):
    with opwright.no_grad():
        return ops.sin(a)


def added_in_place(a, b):
    total = a * 0.5
    total += b
    return total


# Each takes two 3 x 3 values and a row, and gives a 3 x 3 value.
STEPS = [
    lambda a, b, row: a + b,
    lambda a, b, row: ops.tanh(a * b),
    lambda a, b, row: a / (b * b + 1),
    lambda a, b, row: ops.relu(a @ b + row) * 0.3,
    lambda a, b, row: ops.gelu(row + ops.matmul(a, b, transpose_y=True), True) * 0.3,
    lambda a, b, row: (a @ b + row) * 0.2,
    lambda a, b, row: ops.softmax(a, 0),
    lambda a, b, row: ops.log_softmax(a, 1),
    lambda a, b, row: ops.layer_norm(a, row, None, 0.1),
    lambda a, b, row: a.T - b.mean(0),
    lambda a, b, row: ops.concat([a[:1], b[1:, ::-1]], 0),
    lambda a, b, row: ops.stack([*ops.unstack(a, 0)[:2], row], 1),
    lambda a, b, row: ops.where(a > 0.123, ops.silu(b), a),
    lambda a, b, row: a.reshape(9).reshape(3, 3) * b.detach(),
    lambda a, b, row: a + frozen_sine(b),
    lambda a, b, row: added_in_place(a, b),
    lambda a, b, row: ops.sigmoid_grad(ops.sigmoid(a), b),
    lambda a, b, row: ops.matmul_grad(a, b, a)[1] * 0.2,
    lambda a, b, row: ops.dropout(a, None, 0.3, False, "upscale_in_train", 7, True),
]


def random_function(seed):
    def function(x, y, row):
        choices = random.Random(seed)
        values = [x, y]
        for _ in range(14):
            step, a, b = choices.choice(STEPS), choices.choice(values), choices.choice(values)
            values += [step(a, b, row) for _ in range(choices.choice([1, 1, 2]))]
        return (ops.sin(values[-1] + values[-3] + x * y * row)).sum()

    return function


def optimized(program):
    program = program.copy()
    ir.optimize(program)
    return program


@pytest.mark.parametrize("seed", range(60))
def test_all_programs_agree_with_eager(seed):
    function = random_function(seed)
    program = ir.trace(function, *[each * 0 for each in tensors((3, 3), (3, 3), (3,))])
    inputs = tensors((3, 3), (3, 3), (3,), requires_grad=True)
    value = function(*inputs)
    first = opwright.grad(value, inputs, create_graph=True)
    second = opwright.grad((first[0] * first[2]).sum(), inputs)

    for forward in (program, program.decompose(), optimized(program)):
        assert_same(forward(*inputs), value)
        assert_same(opwright.grad(forward(*inputs), inputs), first)
        gradient = ir.grad(forward)
        for variant in (gradient, optimized(gradient), optimized(gradient.decompose())):
            assert_same(variant(*inputs), first)
        again = ir.trace(lambda *t, g=gradient: ((r := g(*t))[0] * r[2]).sum(), *inputs)
        assert_same(optimized(ir.grad(again).decompose())(*inputs), second, 1e-7)
