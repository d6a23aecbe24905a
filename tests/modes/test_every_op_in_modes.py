"""Every sample of every standard op gives under each mode what it gives without."""

import numpy as np
import pytest

import opwright
from opwright import Tensor, ops
from opwright.testing import check_op
from samples import all_samples, convert, spread

SAMPLES = pytest.mark.parametrize("sample", all_samples(), ids=lambda sample: sample.id)


def tensors_in(value):
    if isinstance(value, list | tuple):
        return [each for member in value for each in tensors_in(member)]
    return [value] if isinstance(value, Tensor) else []


def in_float32(value):
    if isinstance(value, list):
        return [in_float32(each) for each in value]
    if not isinstance(value, Tensor):
        return value
    return value.detach().astype("float32" if value.dtype.is_floating else value.dtype)


def poison_free_memory():
    """Fills the buffers that small tensors will reuse with NaNs."""
    with opwright.check_nan_inf(False):
        held = [ops.full([2**k], np.nan) for k in range(10) for _ in range(8)]
    held.clear()


def evaluate(sample):
    """The outputs, then the gradients, then the arguments as the op left them."""
    op, args = getattr(ops, sample.name), in_float32(convert(sample.args))
    schema = opwright.schema(op)
    writes = any(each.overwrites for each in schema.outputs)
    chosen = [arg for arg, spec in zip(args, schema.arguments, strict=False) if spec.differentiable]
    leaves = [each for each in tensors_in(chosen) if each.dtype.is_floating and not writes]
    for each in leaves:
        each.requires_grad = True
    opwright.seed(0)
    poison_free_memory()
    result = op(*args)
    returned = zip(result if isinstance(result, tuple) else [result], schema.outputs, strict=True)
    live = tensors_in([output for output, spec in returned if spec.differentiable])
    live = [each.to_dense() for each in live if each.requires_grad]
    gradients = []
    if live:
        seeds = [opwright.tensor(spread(*each.shape), each.dtype) for each in live]
        poison_free_memory()
        gradients = opwright.grad(live, leaves, seeds, allow_unused=True)
        for leaf, gradient in zip(leaves, gradients, strict=True):
            assert gradient is None or gradient.dtype == leaf.dtype
    return tensors_in([result, gradients, args])


def arrays(tensors):
    return [each.detach().to_dense().numpy() for each in tensors if each.place != "meta"]


def assert_same(found, expected):
    assert [(t.dtype, t.layout) for t in found] == [(t.dtype, t.layout) for t in expected]
    for got, want in zip(arrays(found), arrays(expected), strict=True):
        np.testing.assert_array_equal(got, want)


@SAMPLES
def test_profiling_changes_nothing(sample, tmp_path):
    with opwright.profile() as profile:
        found = evaluate(sample)
    assert_same(found, evaluate(sample))
    assert sample.name in profile.table()
    profile.export(tmp_path / "trace.json")


@SAMPLES
def test_the_check_raises_only_for_a_result_that_is_not_finite(sample):
    expected = evaluate(sample)
    checked = opwright.check_nan_inf()(evaluate)
    if all(np.isfinite(each).all() for each in arrays(expected)):
        assert_same(checked(sample), expected)
    else:
        with pytest.raises(opwright.NonFiniteError):
            checked(sample)


@SAMPLES
@pytest.mark.parametrize(("low", "tolerance"), [("bfloat16", 4e-2), ("float16", 5e-3)])
def test_autocast_changes_only_the_rounding_of_low_ops(sample, low, tolerance):
    found, expected = opwright.autocast(low)(evaluate)(sample), evaluate(sample)
    if opwright.schema(getattr(ops, sample.name)).autocast != "low":
        return assert_same(found, expected)
    assert found[0].dtype == (low if expected[0].dtype.is_floating else expected[0].dtype)
    for got, want in zip(arrays(found), arrays(expected), strict=True):
        scale = np.abs(want[np.isfinite(want)]).max(initial=1)
        np.testing.assert_allclose(got, want, atol=tolerance * scale)


def test_check_op_works_under_every_mode():
    x, y = (spread(2, 2, seed=i).astype(np.float32) for i in range(2))
    with opwright.autocast("bfloat16"), opwright.check_nan_inf(), opwright.profile() as profile:
        check_op(ops.matmul, x, y)
        check_op(ops.layer_norm, x, None, None)
        # Under autocast, there would be no such call.
        assert ["matmul", "float32"] in [row.split()[:2] for row in profile.table().splitlines()]
        assert (opwright.tensor(x) @ opwright.tensor(y)).dtype == "bfloat16"
