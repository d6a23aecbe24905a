"""Runs check_op on every standard op, at third order."""

import numpy as np
import pytest

import opwright
from opwright import ops
from opwright.testing import check_op
from samples import all_samples, convert

SAMPLES = all_samples()
SCHEMAS = {name: opwright.schema(getattr(ops, name)) for name in ops.__all__}
# They take floating inputs, but have no gradient.
NOT_DIFFERENTIABLE = {"arange", "fused_linear_param_grad_add"} | {
    *("sgd_", "momentum_", "adagrad_", "rmsprop_", "adam_", "adamw_", "merged_adam_", "lamb_"),
    *("check_finite_and_unscale_", "update_loss_scaling_"),
}


def order_of(sample, highest):
    order = 0 if sample.name in NOT_DIFFERENTIABLE else sample.reason("order")
    return highest if order is None else order


def variants(name):
    return [each for each in (name, f"{name}_intermediate") if each in SCHEMAS]


def test_every_op_has_a_sample():
    sampled = {each for sample in SAMPLES for each in variants(sample.name)}
    sampled |= {f"{name}_" for name in sampled}
    forward = {name for name, schema in SCHEMAS.items() if schema.forward is None}
    assert forward - sampled == set()


def test_no_standard_op_takes_a_name_that_is_left_to_hand_written_functions():
    assert [name for name in SCHEMAS if name.endswith("_impl")] == []


def test_every_gradient_belongs_to_an_op():
    reached = {schema.backward for schema in SCHEMAS.values()}
    assert {name for name, schema in SCHEMAS.items() if schema.forward} - reached == set()


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.id)
def test_gradients_are_right_to_third_order(sample):
    for name in variants(sample.name):
        check_op(getattr(ops, name), *convert(sample.args), order=order_of(sample, 3))


@pytest.mark.parametrize(
    "sample", [each for each in SAMPLES if each.reason("order") == 1], ids=lambda each: each.id
)
def test_second_order_raises_where_there_is_none(sample):
    with pytest.raises(AssertionError, match="order 2") as failure:
        check_op(getattr(ops, sample.name), *convert(sample.args), order=2)
    assert isinstance(failure.value.__cause__, RuntimeError)


def has_in_place_variant(name):
    """`full_` is an op of its own, with other arguments than `full`."""
    return f"{name}_" in SCHEMAS and all(each.name != f"{name}_" for each in SAMPLES)


def first(result):
    return result[0] if isinstance(result, tuple) else result


@pytest.mark.parametrize(
    "sample",
    [each for each in SAMPLES if has_in_place_variant(each.name)],
    ids=lambda each: each.id,
)
def test_in_place_variant_agrees(sample):
    schema, op = SCHEMAS[f"{sample.name}_"], getattr(ops, f"{sample.name}_")
    names = [each.name for each in schema.arguments]
    args = convert(sample.args)
    target = args[names.index(schema.outputs[0].overwrites)]
    opwright.seed(0)
    expected = first(getattr(ops, sample.name)(*convert(sample.args)))
    if (schema.has_formula or schema.has_composite) and expected.shape != target.shape:
        with pytest.raises(ValueError, match="cannot be written"):
            op(*args)
        return
    opwright.seed(0)
    assert first(op(*args)) is target
    assert (target.shape, target.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(target.numpy(), expected.numpy())
    check_op(op, *convert(sample.args), order=order_of(sample, 2))
