"""Matching a call's arguments to an op's parameters, with `keepdims` and None for all axes."""

import functools
import subprocess
import sys

import numpy as np
import pytest

from opwright import ops, schema, tensor
from opwright.testing import check_op

ARRAY = np.arange(1.0, 7.0).reshape(2, 3)
X = tensor(ARRAY)
REDUCTIONS = ["sum", "mean", "max", "min", "all", "any", "argmax", "argmin"]


@pytest.mark.parametrize(
    ("args", "keywords", "fault"),
    [
        ((), {}, "x is missing"),
        ((X, 0, None, False, 1), {}, "it takes at most 4 by position, but was given 5"),
        ((X,), {"dim": 0}, "none is named 'dim'"),
        ((X,), {"\ud800": 0}, "none is named"),
        ((X,), {"needs": None}, "none is named 'needs'"),
        ((X, 0), {"axis": 0}, "axis was given twice"),
        ((X,), {"keepdim": True, "keepdims": True}, "keepdim was given twice"),
        ((X, 0, None, False), {"keepdims": False}, "keepdim was given twice"),
    ],
)
def test_arguments_that_do_not_fit(args, keywords, fault):
    with pytest.raises(TypeError, match=rf"(?s)^sum: .*{fault}.*sum\(x: Tensor, axis"):
        ops.sum(*args, **keywords)


def test_every_way_of_calling():
    made = "".join(["ax", "is"])
    for found in (
        ops.sum(axis=1, x=X),
        ops.sum(X, **{made: 1}),
        ops.sum.__call__(X, axis=1),
        ops.sum.__call__(X, 1),
        functools.partial(ops.sum, X)(1),
    ):
        assert found.tolist() == [6, 15]


def test_a_docstring_starts_with_the_signature():
    signature, _, doc = ops.maximum.__doc__.partition("\n\n")
    assert signature == "maximum(x: float | Tensor, y: float | Tensor) -> Tensor"
    assert doc == schema(ops.maximum).doc != ""


@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize("keyword", ["keepdim", "keepdims"])
def test_keepdim_and_keepdims_are_alike(name, keyword):
    expected = getattr(np, name)(ARRAY, 1, keepdims=True).tolist()
    for function in (functools.partial(getattr(ops, name), X), getattr(X, name)):
        assert function(1, **{keyword: True}).tolist() == expected
        assert function(1, **{keyword: False}).shape == (2,)
        with pytest.raises(TypeError, match="given twice"):
            function(1, keepdim=False, keepdims=False)
        with pytest.raises(TypeError, match="must be a bool"):
            function(1, **{keyword: 1})


def test_keepdims_where_it_is_required_and_in_a_gradient():
    assert ops.prod(X, 1, keepdims=True, reduce_all=False).tolist() == [[6], [120]]
    assert ops.sum_grad(X, tensor([[1.0], [2.0]]), 1, keepdims=True).tolist() == [[1] * 3, [2] * 3]


def test_none_is_all_axes():
    for name in [*REDUCTIONS, "amax", "amin", "cumsum"]:
        assert getattr(ops, name)(X, None).tolist() == getattr(np, name)(ARRAY).tolist()
    assert ops.prod(X, None, True, False).tolist() == [[720]]
    assert ops.logsumexp(X, None).item() == pytest.approx(np.log(np.exp(ARRAY).sum()))
    assert ops.argmax(X, None, True, False).tolist() == [[5]]
    assert ops.squeeze(X.reshape(1, 6, 1), None).shape == (6,)
    assert ops.roll(X, 1, None).tolist() == np.roll(ARRAY, 1).tolist()
    assert ops.mean_grad(X, tensor(6.0), None, False).tolist() == [[1] * 3] * 2


@pytest.mark.parametrize(
    "call",
    [
        lambda: ops.flip(X, None),
        lambda: ops.reshape(X[0, :1], None),
        lambda: ops.full(None, 1),
        lambda: ops.roll(X, None),
        lambda: ops.transpose(X, None),
        lambda: ops.softmax(X, None),
        lambda: ops.concat([X], None),
        lambda: ops.sum(X, [None]),
    ],
)
def test_none_is_nothing_else(call):
    with pytest.raises(TypeError, match="but is None"):
        call()


def test_check_op_takes_what_the_op_does():
    check_op(ops.sum, ARRAY, None, keepdims=True, order=1)
    check_op(ops.sum, ARRAY, [tensor(1)], order=1, reference=lambda x, axis: x.sum(tuple(axis)))
    with pytest.raises(TypeError, match="do not fit"):
        check_op(ops.sum, ARRAY, keepdims=True, keepdim=True)


LATE_CALL = """
import opwright
class Late:
    def __del__(self, scale=opwright.ops.scale, x=opwright.tensor(3.0), print=print):
        print(scale(x, 2).item())
late = Late()
"""


def test_a_first_call_may_come_while_python_shuts_down():
    done = subprocess.run([sys.executable, "-c", LATE_CALL], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("6.0\n", "")
