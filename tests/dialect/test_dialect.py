"""Runs what each key of the dialect means, on a library that is built as a user's is."""

import numpy as np
import pytest

import opwright
from opwright import ops

pytestmark = pytest.mark.builds


def tensor(data, dtype="float64"):
    return opwright.tensor(data, dtype=dtype)


def leaf(data):
    return opwright.tensor(data, dtype="float64", requires_grad=True)


def values(result):
    if isinstance(result, list | tuple):
        return [values(each) for each in result]
    return None if result is None else result.numpy().tolist()


def derivative(y, x):
    return opwright.grad([y.sum()], [x], create_graph=True)[0]


def test_a_list_is_sized_by_its_attributes(lib):
    assert values(lib.copies(tensor([1, 2]), 3, 5)) == [[1, 2], [2, 4], [3, 6]]
    assert lib.copies(tensor([1]), 1, 0) == []


@pytest.mark.parametrize("bounds", [(5, 0), (-(2**31), 2**31 - 1), (2**31 - 1, -(2**31))])
def test_an_impossible_size_is_refused(lib, bounds):
    with pytest.raises(ValueError, match="copies: out can hold 0 to"):
        lib.copies(tensor([1]), *bounds)


def test_a_list_is_sized_by_a_shape(lib):
    x = tensor(np.ones((2, 3)))
    assert (len(lib.rows(x)), len(lib.rows(x, axis=-1))) == (2, 3)
    with pytest.raises(IndexError, match="rows: index 2"):
        lib.rows(x, 2)


def test_unused_members_get_zero_gradients_from_a_rule_alone(lib):
    x = leaf([1, 2])
    last = lib.copies(x, 1, 3)[2]
    first = derivative(last * last, x)
    assert values([first, derivative(first, x)]) == [[18, 36], [18, 18]]
    assert values(lib.copies_grad([tensor([1]), tensor([10])])) == [21]


def test_an_optional_list_may_be_absent(lib):
    x = leaf([1, 2])
    out = lib.add_all(x)
    out.sum().backward()
    assert values([out, x.grad]) == [[1, 2], [1, 1]]


def test_a_frozen_member_gets_no_gradient(lib):
    frozen, trained = tensor([1]), leaf([2])
    lib.add_all(tensor([4]), [frozen, trained]).sum().backward()
    assert values([frozen.grad, trained.grad]) == [None, [1]]
    needs = (False, [False, True])
    assert values(lib.add_all_grad([frozen, frozen], tensor([7]), needs=needs)) == [
        None,
        [None, [7]],
    ]


def test_an_absent_list_cannot_size_an_output(lib):
    with pytest.raises(ValueError, match="add_all_grad: weight_list"):
        lib.add_all_grad(None, tensor([1]))
    assert values(lib.add_all_grad(None, tensor([1]), needs=(True, False))) == [[1], None]


def test_optional_inputs_and_outputs(lib):
    assert values(lib.square_plus(tensor([3]))) == [[9], None]
    assert values(lib.square_plus(tensor([3]), tensor([1]))) == [[10], [2]]
    assert values(lib.square_plus_grad(None, tensor([6]), tensor([2]))) == [None, [12]]
    with pytest.raises(TypeError, match=r"square_plus: x .*None"):
        lib.square_plus(None)


def test_a_leading_intermediate_is_hidden_saved_and_differentiated(lib):
    x, bias = leaf([3]), leaf([1])
    assert values(lib.square_plus_intermediate(x, bias)) == [[6], [10], [2]]
    out, _ = lib.square_plus(x, bias)
    first = derivative(out, x)
    assert values([first, derivative(first, x), derivative(out, bias)]) == [[6], [2], [1]]


def test_a_gradient_that_no_entry_takes_raises(lib):
    _, twice_bias = lib.square_plus(leaf([3]), leaf([1]))
    with pytest.raises(RuntimeError, match=r"square_plus.*twice_bias"):
        twice_bias.sum().backward()


def test_three_orders_go_through_three_entries_and_a_fourth_raises(lib):
    x = leaf([2])
    orders = [lib.cube(x)]
    for _ in range(3):
        orders.append(derivative(orders[-1], x))
    assert values(orders) == [[8], [12], [12], [6]]
    with pytest.raises(RuntimeError, match="cube_triple_grad"):
        derivative(orders[-1], x)


def test_gradients_of_every_order_are_functions(lib):
    x, one = tensor([2]), tensor([1])
    assert values(lib.cube_grad(x, one)) == [12]
    assert values(lib.cube_double_grad(x, one, one)) == [[12], [12]]
    assert values(lib.cube_triple_grad(x, one, one, one, one)) == [[18], [12], [24]]
    needs = (False, True, False)
    assert values(lib.cube_triple_grad(x, one, one, one, one, needs=needs)) == [None, [12], None]


def test_a_direct_call_checks_the_gradients_shape(lib):
    x, long = tensor([2]), tensor([1, 1])
    with pytest.raises(ValueError, match="cube_grad: out_grad"):
        lib.cube_grad(x, long)
    with pytest.raises(ValueError, match="cube_double_grad: grad_x_grad"):
        lib.cube_double_grad(x, x, long)
    with pytest.raises(ValueError, match="cube_triple_grad: grad_grad_out_grad"):
        lib.cube_triple_grad(x, x, x, x, long)


def test_inplace_adds_a_variant_that_autograd_follows(lib):
    x = leaf([2])
    y = x * 1
    assert lib.cube_(y) is y
    assert values([y, derivative(y, x)]) == [[8], [12]]
    assert not hasattr(lib, "cube_grad_")


def test_an_op_named_with_an_underscore_only_updates(lib):
    param, master = tensor([5]), tensor([7])
    result = lib.step_(param, tensor([1]))
    assert result[0] is param and result[1] is None
    lib.step_(param, tensor([1]), master)
    assert values([param, master]) == [[3], [6]]
    assert not hasattr(lib, "step") and not hasattr(lib, "step__")


def test_a_list_is_updated_in_place(lib):
    matrix = tensor([[1, 2], [3, 4]])
    members = [tensor([1]), ops.transpose(matrix, [1, 0])]
    lib.negate_all_(members)
    assert values([members[0], matrix]) == [[-1], [[-1, -2], [-3, -4]]]


def test_a_mutated_input_changes_its_version(lib):
    x, count = leaf([2]), tensor([1])
    product = x * count
    assert values(lib.counted(tensor([5]), count)) == [[5], [2]]
    assert values(count) == [2]
    with pytest.raises(RuntimeError, match="multiply"):
        product.sum().backward()


def test_a_view_shares_its_inputs_buffer(lib):
    x = tensor([[1, 2]])
    lib.cube_(lib.flat(x))
    assert values(x) == [[1, 8]]


@pytest.mark.parametrize(("op", "keeps_data"), [("flat", False), ("cube", True)])
def test_no_need_buffer_saves_only_the_shape(lib, op, keeps_data):
    x = leaf([[1, 2]])
    middle = x * 1
    loss = getattr(lib, op)(middle).sum()
    with opwright.no_grad():
        lib.cube_(middle)
    if keeps_data:
        with pytest.raises(RuntimeError, match="cube"):
            loss.backward()
    else:
        loss.backward()
        assert values(x.grad) == [[1, 1]]


def test_an_invoked_op_brings_its_gradient(lib):
    x = leaf([[2]])
    own, standard = lib.cube_again(x), lib.times_rank(x, extra=3)
    assert values([own, derivative(derivative(own, x), x)]) == [[[8]], [[12]]]
    assert values([standard, derivative(standard, x)]) == [[[10]], [[5]]]


def test_an_input_with_no_gradient_raises_unless_it_is_in_zero_grad(lib):
    x, gate, offset = leaf([3, 4]), leaf([1, -1]), tensor([10, 10])
    out = lib.gated(x, gate, offset)
    assert values([out, *opwright.grad([out.sum()], [x, gate])]) == [[13, 10], [1, 0], [0, 0]]
    with pytest.raises(RuntimeError, match=r"gated.*offset"):
        lib.gated(x, gate, leaf([0, 0])).sum().backward()


def test_a_faulty_gradient_raises_when_used(lib):
    out = lib.bad_gradient(leaf([2]))
    assert values(out) == [8]
    with pytest.raises(RuntimeError, match=r"bad_gradient.*'y' is not an input"):
        out.sum().backward()
    with pytest.raises(RuntimeError, match=r"bad_gradient_grad.*'y' is not an input"):
        lib.bad_gradient_grad(out, out)


def test_a_faulty_rule_leaves_the_kernel_and_a_renamed_argument_harms_nothing(lib):
    x = leaf([2])
    first = derivative(lib.bad_rule(x), x)
    assert values(first) == [12]
    with pytest.raises(RuntimeError, match=r"bad_rule_grad.*'outgrad'"):
        derivative(first, x)


@pytest.mark.parametrize(
    ("dtype", "converted"), [("float32", [True, False, True]), ("int32", [False, False, True])]
)
def test_data_transform_decides_what_is_converted(lib, dtype, converted):
    other = tensor([1], dtype)
    assert values(lib.dtypes_seen(tensor([1]), other, other, other)) == converted


def echoed(lib, *args, **kwargs):
    return lib.echo(*args, **kwargs).numpy().tobytes().decode().split("|")


def test_every_default_reaches_the_kernel(lib):
    assert echoed(lib) == [
        *("8", "1", "8191", str(2**63 - 1), "0.125", "1e-08", '"); ??/ é\n', "3", "float64"),
        *("cpu", "NCHW", "1;0;", "1;-2;", "", "0.5;", "a;b;", "1;2.5f;"),
    ]


def test_every_attribute_type_reaches_the_kernel(lib):
    scalars = (False, -1, 2**40, 2, 0.5, "s", 1.5, "float32", "cpu", "NHWC")
    assert echoed(lib, *scalars, [False], (3,), 4, [1, 2], ["c"], ns=[0.5, 2]) == [
        *("4", "0", "-1", str(2**40), "2", "0.5", "s", "1.5", "float32"),
        *("cpu", "NHWC", "0;", "3;", "4;", "1;2;", "c;", "0.5f;2;"),
    ]


@pytest.mark.parametrize(
    "name",
    ["b", "i", "l", "f", "lambda_", "s", "number", "dtype", "place", "bs", "is_", "ss", "ns"],
)
def test_a_wrong_attribute_is_named(lib, name):
    with pytest.raises(TypeError, match=f"echo: {name} "):
        lib.echo(**{name: object()})


def test_a_doc_arrives_as_written(lib):
    assert opwright.schema(lib.echo).doc == 'Its attributes as text: */ """ \\ é {{ 1 }} \\'


def test_sparse_and_strings_ops_list_their_layouts(lib):
    x = tensor([2])
    with pytest.raises(NotImplementedError, match=r"sparse_cube: .*\(sparse_coo\) \(sparse_csr\)"):
        lib.sparse_cube(x)
    with pytest.raises(NotImplementedError, match=r"sparse_cube_grad: .*\(sparse_coo\)"):
        lib.sparse_cube_grad(x)
    with pytest.raises(NotImplementedError, match=r"strings_lower: .*\(dense\).*\(strings\)"):
        lib.strings_lower(x)


def test_the_layout_chooses_among_kernels(lib):
    assert values(lib.sparse_either(tensor([2]))) == [8]


def test_only_fused_ops_that_ask_for_it_are_bound(lib):
    x = leaf([2])
    assert values(derivative(lib.fused_cube(x), x)) == [12]
    assert not hasattr(lib, "fused_for_the_compiler")


def test_schema_describes_arguments_and_outputs(lib):
    schema = opwright.schema(lib.square_plus_intermediate)
    assert (schema.library, schema.backward) == ("dialect", "square_plus_grad")
    assert [(a.name, a.type, a.optional, a.differentiable) for a in schema.arguments] == [
        ("x", "Tensor", False, True),
        ("bias", "Tensor", True, True),
    ]
    assert [(o.name, o.optional, o.intermediate, o.differentiable) for o in schema.outputs] == [
        ("slope", False, True, True),
        ("out", False, False, True),
        ("twice_bias", True, False, False),
    ]
    assert opwright.schema(lib.flat).outputs[0].view_of == "x"
    assert opwright.schema(lib.cube_).outputs[0].overwrites == "x"
    assert opwright.schema(lib.flat_grad).arguments[0].shape_only
    assert opwright.schema(lib.counted).arguments[1].mutated


def test_schema_describes_defaults_kernels_and_links(lib):
    defaults = opwright.schema(lib.echo).defaults
    assert (defaults["lambda_"], defaults["dtype"]) == (1e-8, opwright.float64)
    assert (defaults["s"], defaults["ns"]) == ('"); ??/ é\n', (1, 2.5))
    floats = (opwright.float32, opwright.float64)
    assert [tuple(each) for each in opwright.schema(lib.sparse_either).kernels] == [
        ("unreachable", "cpu", ("selected_rows", "selected_rows"), floats),
        ("cube", "cpu", (), floats),
    ]
    second = opwright.schema(lib.cube_double_grad)
    assert (second.forward, second.backward) == ("cube_grad", "cube_triple_grad")
    assert opwright.schema(lib.copies_grad).has_composite and not second.has_composite
