"""Tensor's methods have NumPy's defaults, and its manual's examples run."""

import re

import numpy as np
import pytest

from opwright import tensor

ARRAY = np.random.default_rng(0).integers(-1, 3, (2, 3, 4)).astype(np.float64)


def assert_like_numpy(method, array, *args, **options):
    ours = getattr(tensor(array), method)(*args, **options)
    expected = getattr(array, method)(*args, **options)
    np.testing.assert_array_equal(ours.numpy(), expected, strict=True)


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2), ()])
@pytest.mark.parametrize("method", ["max", "min", "all", "any"])
def test_reductions(method, axis, keepdims):
    assert_like_numpy(method, ARRAY, axis, keepdims=keepdims)


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("axis", [None, 0, -1])
@pytest.mark.parametrize("method", ["argmax", "argmin"])
def test_positions_of_extremes(method, axis, keepdims):
    assert_like_numpy(method, ARRAY, axis, keepdims=keepdims)


@pytest.mark.parametrize("method", ["max", "min", "all", "any", "argmax", "argmin"])
def test_defaults(method):
    assert_like_numpy(method, ARRAY)
    assert_like_numpy(method, np.array(2.0))


def test_membership():
    x = tensor([[1, 2], [3, 4]])
    assert [value in x for value in (4, 4.5, tensor(2), None)] == [True, False, True, False]


def test_a_list_of_tensors_makes_a_tensor():
    x = tensor([[1.0, 2.0], [3.0, 4.0]])
    assert tensor(list(x)).tolist() == x.tolist()
    assert tensor(list(x[0])).tolist() == [1, 2]


def test_the_examples_in_the_manual(root):
    examples = re.findall(r"```python\n(.*?)```", (root / "docs/tensors.md").read_text(), re.S)
    assert examples
    exec("".join(examples), {})
