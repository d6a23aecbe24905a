"""A program as a Python object, and mistakes in using one."""

import copy
import pickle

import numpy as np
import pytest

from ir.graphs import assert_same, names, tensors
from opwright import ir, ops


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_is_edited_apart(duplicate):
    (x,) = tensors((3,))
    program = ir.trace(lambda x: ops.exp(x) + 1, x)
    other = duplicate(program)
    other.ops[0].outputs[0].replace_all_uses_with(other.inputs[0])
    assert_same([program(x), other(x)], [ops.exp(x) + 1, x + 1])


@pytest.mark.parametrize("view", [lambda y: y.reshape(1, 3), lambda y: y.detach()[:]])
def test_merging_never_makes_results_share_memory(view):
    (x,) = tensors((3,))
    program = ir.trace(lambda x: (view(ops.exp(x)), ops.exp(x)), x)
    ir.optimize(program)
    assert not np.shares_memory(*(each.numpy() for each in program(x)))


def test_mistakes_are_named():
    program = ir.trace(lambda x: x.sum(), *tensors((3,)))
    for mistake, error, words in (
        (lambda: pickle.dumps(program), TypeError, "a program cannot be pickled"),
        (lambda: ir.grad(program, 0), TypeError, "wrt must be a sequence"),
        (lambda: ir.optimize(ops.exp), TypeError, "optimize: program must come from trace"),
        (lambda: program.insert("exp"), TypeError, "insert: function must be callable"),
        (lambda: program.insert(ops.exp, *program.inputs, before=0), TypeError, "must be an op"),
        (lambda: program.ops[0].attrs["axes"], KeyError, "sum has no attribute 'axes'"),
    ):
        with pytest.raises(error, match=words):
            mistake()
    assert names(program) == ["sum"]
