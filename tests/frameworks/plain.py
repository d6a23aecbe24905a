"""Running formulas on the CPU as they would run on another device."""

import contextlib

import numpy as np
import pytest

import opwright
from frameworks.bridged import derivatives


@contextlib.contextmanager
def plain_torch():
    from opwright.torch import _autograd, _entry, _functions
    from opwright.torch._running import Way

    with pytest.MonkeyPatch.context() as patch:
        for module in (_autograd, _entry):
            patch.setattr(module, "way_of", lambda *_: Way.PLAIN)
        hidden = property(lambda _: None, lambda self, value: vars(self).update(shortcut=value))
        patch.setattr(_functions.Function, "shortcut", hidden, raising=False)
        yield


def native(op, args, order):
    def make(array, requires_grad):
        return opwright.tensor(array, requires_grad=requires_grad)

    return derivatives(op, args, order, make, opwright.grad)


def assert_all_close(found, expected, tolerance, name):
    """One side may stop at None where the other goes on with zeros."""
    for i in range(max(len(found), len(expected))):
        a, b = (side[i] if i < len(side) else None for side in (found, expected))
        assert a is None or b is None or (a.shape, a.dtype) == (b.shape, b.dtype), (name, i)
        a, b = (0.0 if each is None else each for each in (a, b))
        np.testing.assert_allclose(a, b, tolerance, tolerance, err_msg=f"{name}, result {i}")
