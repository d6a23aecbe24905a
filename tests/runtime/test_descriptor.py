"""The facts that an op's descriptor holds, and shape inference from it."""

import pytest

import opwright
from opwright import ops, schema
from opwright._call.boxed import NeedsData, Type, infer

FUNCTIONS = [getattr(ops, name) for name in ops.__all__]


def test_a_gradient_says_what_each_argument_is_to_its_forward():
    described = schema(ops.matmul_grad)
    assert [tuple(each.role) for each in (*described.arguments, *described.outputs)] == [
        ("input", 0, "x"),
        ("input", 1, "y"),
        ("output_grad", 0, "out"),
        ("attribute", 0, "transpose_x"),
        ("attribute", 1, "transpose_y"),
        ("input_grad", 0, "x"),
        ("input_grad", 1, "y"),
    ]
    assert all(each.role.origin == "own" for each in schema(ops.sgd_).arguments)


def test_every_role_points_at_something_of_its_kind_that_the_forward_saves():
    for gradient in filter(lambda each: each.forward, map(schema, FUNCTIONS)):
        forward = schema(getattr(ops, schema(getattr(ops, gradient.forward)).whole))
        for each in (*gradient.inputs, *gradient.outputs):
            group = forward.inputs if each.role.origin.startswith("input") else forward.outputs
            assert group[each.role.position].type == each.type, gradient.name
            is_read = each.role.origin in ("input", "output") and not each.shape_only
            if is_read and forward.backward == gradient.name:
                assert group[each.role.position].saved, gradient.name


def test_attribute_kinds_merge_synonyms():
    kinds = {each.type: each.kind for op in FUNCTIONS for each in schema(op).arguments}
    assert kinds["IntArray"] == kinds["int[]"] == "int[]"
    assert kinds["Tensor[]"] == "Tensor[]"
    assert all(kinds[name] == name for name in ("bool", "int", "float", "str", "DataType", "Place"))


def test_variants_name_each_other():
    assert schema(ops.add_).out_of_place == "add"
    assert schema(ops.add).out_of_place is schema(ops.sgd_).out_of_place is None
    assert schema(ops.dropout).whole == "dropout_intermediate"
    assert schema(ops.dropout_intermediate).brief == "dropout"


def test_a_formula_is_elementwise_and_a_product_is_not():
    assert schema(ops.add).elementwise and schema(ops.add_grad).elementwise
    assert not schema(ops.matmul).elementwise


def test_a_shape_that_depends_on_data_has_an_exception_of_its_own():
    bound = Type((), opwright.float32, "cpu")
    with pytest.raises(NeedsData, match="arange: the shape of out depends on data"):
        infer(ops.arange, (bound,) * 3, (opwright.float32, None), None)
    with pytest.raises(NotImplementedError, match="no kernel for bool on cpu") as raised:
        infer(ops.softmax, (Type((2,), opwright.bool, "cpu"),), (-1,), None)
    assert not isinstance(raised.value, NeedsData)
