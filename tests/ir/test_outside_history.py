"""A replay raises where eager would see a history, a hook or a write that the trace did not."""

import numpy as np
import pytest

import opwright
from opwright import ir


def leaf(value=2.0):
    return opwright.tensor([value], requires_grad=True)


def slope(a, b):
    return opwright.grad((a * b).sum(), a)[0]


@pytest.mark.parametrize(
    "derive",
    [lambda p: p, ir.Program.copy, lambda p: ir.trace(p, leaf(), leaf())],
    ids=["itself", "copy", "nested"],
)
def test_an_input_that_was_computed_from_another(derive):
    program, a = derive(ir.trace(slope, leaf(), leaf())), leaf()
    with pytest.raises(RuntimeError, match="was computed from"):
        program(a, a * 3)
    assert program(a, a.detach() * 3).item() == 6
    assert program(a * 3, a).item() == slope(a * 3, a).item()


def test_an_input_that_is_a_constant_or_comes_from_one():
    w = leaf()
    for_input = ir.trace(lambda v: slope(v, w), leaf())
    for_constant = ir.trace(lambda v: slope(w, v), leaf())
    for program, given in (for_input, w), (for_constant, w), (for_constant, w * 3):
        with pytest.raises(RuntimeError, match="was computed from"):
            program(given)
    assert for_input(w * 3).item() == 2


def test_steps_may_follow_each_other():
    def step(a, b):
        da, db = opwright.grad((a * a * b).sum(), [a, b], create_graph=True)
        return a - 0.1 * da, b - 0.1 * db

    program = ir.trace(step, leaf(), leaf())
    replayed, eager = program(*program(leaf(), leaf())), step(*step(leaf(), leaf()))
    assert [each.item() for each in replayed] == pytest.approx([each.item() for each in eager])


def test_hooks_must_be_those_that_the_trace_ran():
    a, w = leaf(), leaf()
    for_input = ir.trace(slope, a, w)
    with w.register_hook(lambda g: g * 10):
        for_constant = ir.trace(lambda v: slope(w, v), a)
        assert for_constant(a).item() == 20
        assert for_input(a, w).item() == 2
        with pytest.raises(RuntimeError, match="other hooks"):
            for_input(w, a)
    with pytest.raises(RuntimeError, match="other hooks"):
        for_constant(a)


@pytest.mark.parametrize("is_used_again", [False, True])
def test_a_write_to_a_constant_through_its_array(is_used_again):
    def fn(v):
        array = np.ones(1, np.float32)
        shared = opwright.from_dlpack(array)
        product = v * shared
        array[:] = 4
        return product + shared if is_used_again else product

    with pytest.raises(NotImplementedError, match="through an array"):
        ir.trace(fn, leaf())
