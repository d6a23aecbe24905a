"""The optimizers against NumPy in float64, in each dtype and layout, and their refusals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright
from ops.against_numpy import TOLERANCES
from ops.optimizers.steps import (
    ADAM,
    CASES,
    EACH,
    NUMBERS,
    arguments,
    as_arrays,
    as_lists,
    as_tensors,
    stepped,
)
from opwright import Tensor, ir, ops, sparse, tensor
from opwright.testing import check_op

every_case = pytest.mark.parametrize(("name", "attributes"), CASES)
every_op = pytest.mark.parametrize(("name", "attributes"), EACH)
MASTER = {"multi_precision": True}
LAZY = "adamw_", dict(EACH)["adamw_"] | {"lazy_mode": True}
# Several blocks, of which the last is no whole number of vectors.
SHAPE = (13, 101)


def tensors_of(args):
    return {key: each for key, each in args.items() if isinstance(each, Tensor)}


def assert_matches(args, expected):
    for key, each in tensors_of(args).items():
        tolerance = max(TOLERANCES[t.dtype.name] for t in (each, widened(args["param"])))
        found = as_arrays({key: each})[key]
        assert_allclose(found, expected[key], rtol=tolerance, atol=tolerance, err_msg=key)


def widened(param):
    return param.to("float32") if param.dtype.itemsize == 2 else param


def check_steps(name, args, count=2):
    for _ in range(count):
        expected = stepped(name, as_arrays(args))
        outputs = getattr(ops, name)(**args)
        assert_matches(args, expected)
    described = opwright.schema(getattr(ops, name)).outputs
    assert all(out is args[each.overwrites] for out, each in zip(outputs, described, strict=True))


@every_case
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_values(name, attributes, dtype):
    check_steps(name, as_tensors(arguments(name, attributes, SHAPE), dtype))


@every_op
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("grad_dtype", [None, "float32"])
def test_master_weights(name, attributes, dtype, grad_dtype):
    args = as_tensors(arguments(name, attributes | MASTER, SHAPE), dtype, "float32")
    args["grad"] = args["grad"].to(grad_dtype or dtype)
    args["param"][...] = np.nan
    check_steps(name, args)
    assert_array_equal(*(each.to(dtype).numpy() for each in (args["param"], args["master_param"])))


@every_op
def test_tensors_whose_option_is_off_are_left_alone(name, attributes):
    options = {"multi_precision": True, "amsgrad": True, "centered": True}
    args = arguments(name, attributes | options, (5,)) | dict.fromkeys(options, False)
    known = {each.name for each in opwright.schema(getattr(ops, name)).arguments}
    check_steps(name, as_tensors({key: each for key, each in args.items() if key in known}))


@every_op
@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (1, 1)])
def test_odd_shapes(name, attributes, shape):
    check_steps(name, as_tensors(arguments(name, attributes, shape)))


@every_op
def test_tensors_that_interleave_in_one_buffer(name, attributes):
    args = as_tensors(arguments(name, attributes, (3, 4)))
    keys = [key for key in tensors_of(args) if key not in NUMBERS]
    buffer = ops.stack([args[key] for key in keys], 2)
    check_steps(name, args | {key: buffer[..., i] for i, key in enumerate(keys)})


@every_op
def test_inputs_are_read_as_they_were_before_the_call(name, attributes):
    args = as_tensors(arguments(name, attributes, (700,)))
    for grad in (args["param"], args["param"][::-1]):
        args |= {"grad": grad, "learning_rate": args["param"][:1]}
        expected = stepped(name, as_arrays(args))
        getattr(ops, name)(**args)
        assert_allclose(args["param"], expected["param"], atol=1e-12)


@pytest.mark.parametrize(("name", "attributes"), [*EACH, LAZY])
@pytest.mark.parametrize("width", [0, 3, 700])
@pytest.mark.parametrize("rows", [[], [0, 4, 5, 8]])
def test_selected_rows(name, attributes, width, rows):
    args = as_tensors(arguments(name, attributes | MASTER, (9, width)), "bfloat16", "float32")
    indices = tensor(rows, "int64")
    args["grad"] = sparse.selected_rows(indices, ops.gather(args["grad"], indices, 0), 9)
    before = as_arrays(args)
    expected = stepped(name, before)
    if name in ("sgd_", "adagrad_") or "lazy_mode" in attributes:
        skipped = ~np.isin(np.arange(9), rows)[:, None]
        for key in tensors_of(args).keys() - NUMBERS.keys():
            expected[key] = np.where(skipped, before[key], expected[key])
    getattr(ops, name)(**args)
    assert_matches(args, expected)


def test_sgd_on_a_table_of_rows():
    table = sparse.selected_rows([1, 4], [[1.0], [2.0]], 6)
    ops.sgd_(table, tensor([2]), sparse.selected_rows([4], [[3.0]], 6))
    with pytest.raises(IndexError, match="does not store the row 5"):
        ops.sgd_(table, tensor([2]), sparse.selected_rows([4, 5], [[3.0], [3.0]], 6))
    assert table.values().tolist() == [[1], [-4]]


@pytest.mark.parametrize(("name", "attributes"), EACH[-3:])
def test_skip_update_changes_no_bit(name, attributes):
    args = as_tensors(arguments(name, attributes | MASTER, (3,)), "float16", "float32")
    args["grad"][...] = np.nan
    args["param"][...] = tensor(np.array([0x7C01, 0x8000, 0xFE55], "uint16").view("float16"))
    before = {key: each.numpy().tobytes() for key, each in tensors_of(args).items()}
    getattr(ops, name)(**args | {"skip_update": tensor([True])})
    assert {key: each.numpy().tobytes() for key, each in tensors_of(args).items()} == before
    getattr(ops, name)(**args | {"skip_update": tensor(False)})
    assert np.isnan(args["master_param"].numpy()).all()


@pytest.mark.parametrize("attributes", [ADAM, ADAM | MASTER | {"amsgrad": True}])
def test_merged_adam_is_adam_on_each_member(attributes):
    kinds = [(SHAPE, "bfloat16", "float32"), ((), "float64", None), ((0,), "float32", None)]
    kinds += [((40,), "float32", None), (SHAPE, "float16", "float32")]
    merged, single = (
        [as_tensors(arguments("adam_", attributes, shape), *dtypes) for shape, *dtypes in kinds]
        for _ in range(2)
    )
    for i, (a, b) in enumerate(zip(merged, single, strict=True)):
        a["learning_rate"] = b["learning_rate"] = tensor(0.1 * (i + 1))
        ops.adam_(**b)
    ops.merged_adam_(**as_lists(merged))
    for a, b in zip(merged, single, strict=True):
        np.testing.assert_equal(as_arrays(a), as_arrays(b))
    assert ops.merged_adam_([], [], [], [], [], None, [], [], None)[0] == []


def test_members_may_share_global_powers_and_no_others():
    members = [as_tensors(arguments("adam_", ADAM, (size,))) for size in (2, 3)]
    members[1] |= {key: members[0][key] for key in NUMBERS}
    with pytest.raises(ValueError, match=r"beta._pow\[0\] and beta._pow\[1\] are both written"):
        ops.merged_adam_(**as_lists(members))
    members = [each | {"use_global_beta_pow": True} for each in members]
    expected = [stepped("adam_", as_arrays(each)) for each in members]
    assert ops.merged_adam_(**as_lists(members))[4][1].item() == NUMBERS["beta1_pow"]
    for found, wanted in zip(members, expected, strict=True):
        assert_matches(found, wanted)


def test_the_first_step_of_adam_is_the_learning_rate_even_with_float32_powers():
    param, zeros = tensor([0.0]), (tensor([0.0]), tensor([0.0]))
    powers = tensor([0.9]), tensor([0.99999])
    ops.adam_(param, tensor([3.0]), tensor(1.0), *zeros, None, *powers, None, None, beta2=0.99999)
    assert param.item() == pytest.approx(-1, rel=1e-6)


def test_a_steady_gradient_gives_centered_rmsprop_no_nan():
    args = as_tensors(arguments("rmsprop_", {"centered": True, "decay": 0.5}, (99,)), "float32")
    for _ in range(60):
        ops.rmsprop_(**args)
    assert np.isfinite(args["param"].numpy()).all()


@pytest.mark.parametrize("scale", [0, 1e-30, 1e30])
def test_lamb_takes_norms_whose_squares_float32_lacks(scale):
    args = as_tensors(arguments(*EACH[-1], SHAPE), "float32")
    args["param"] *= scale
    expected = stepped("lamb_", as_arrays(args))["param"]
    assert_allclose(ops.lamb_(**args)[0], expected, atol=1e-6 * (scale or 1), rtol=0)


@pytest.mark.parametrize(("name", "attributes"), EACH[-2:])
def test_threads_change_no_bit(name, attributes):
    results, before = [], opwright.get_num_threads()
    for threads in (1, 3):
        args = as_tensors(arguments(name, attributes, (100_003,)), "float32")
        opwright.set_num_threads(threads)
        try:
            results.append(getattr(ops, name)(**args)[0].numpy())
        finally:
            opwright.set_num_threads(before)
    assert_array_equal(*results)


def test_blocks_stay_within_their_tensors():
    args = as_tensors(arguments(*EACH[-1], (1100,)), "float32")
    check_op(ops.lamb_, *args.values(), order=0)


MISTAKES = [
    ({"grad": lambda x: x[0]}, ValueError, "grad must have shape"),
    ({"grad": lambda x: x.to("int32")}, TypeError, "grad must have a floating dtype"),
    ({"learning_rate": lambda x: tensor([1.0, 1.0])}, ValueError, "must have one element"),
    ({"multi_precision": True}, ValueError, "multi_precision needs master_param"),
    ({"amsgrad": True, "moment2_max": None}, ValueError, "amsgrad needs moment2_max"),
    ({"centered": True, "mean_grad": None}, ValueError, "centered needs mean_grad"),
    ({"moment": lambda x: x.T}, ValueError, "moment must have shape"),
    ({"moment2": lambda x: x.to("float64")}, TypeError, "moment2 must be float32 like param"),
    ({"velocity": lambda x: x.to("float16")}, TypeError, "velocity must be float32 like param"),
    ({"moment2": "moment1"}, ValueError, "moment1 and moment2 are both written"),
    ({"velocity": "param"}, ValueError, "param and velocity are both written"),
    ({"master_param": "param"} | MASTER, ValueError, "param and master_param are both written"),
    ({"master_param": tensor(np.ones((2, 3)))} | MASTER, TypeError, "master_param must be float32"),
    ({"beta2_pow": "beta1_pow", "use_global_beta_pow": False}, ValueError, "both written"),
    (
        {"beta2_pow": lambda x: tensor(0.999, "bfloat16")},
        ValueError,
        r"beta2_pow must be in \[0, 1",
    ),
    ({"moment1": lambda x: ops.expand(x[0], [2, 3])}, ValueError, "overlap in memory"),
    ({"skip_update": tensor([1.0])}, TypeError, "skip_update must be bool"),
    ({"beta1": 1.0}, ValueError, r"beta1 must be in \[0, 1\)"),
    ({"epsilon": -1.0}, ValueError, "epsilon must be 0 or more"),
    ({"epsilon": 1e-60}, ValueError, "zero in float32"),
    ({"regularization_method": "l1"}, ValueError, "must be '' or 'l2_decay'"),
]


@pytest.mark.parametrize(("changes", "error", "message"), MISTAKES)
def test_a_mistake_raises_before_anything_is_written(changes, error, message):
    tried = 0
    for name, attributes in EACH:
        args = as_tensors(arguments(name, attributes, (2, 3)), "float32")
        if changes.keys() <= args.keys():
            for key, new in changes.items():
                own = new(args[key]) if callable(new) else new
                args[key] = args.get(own, own) if isinstance(own, str) else own
            before = as_arrays(args)
            with pytest.raises(error, match=f"{name}: .*{message}"):
                getattr(ops, name)(**args)
            np.testing.assert_equal(as_arrays(args), before)
            tried += 1
    assert tried


@pytest.mark.parametrize(
    ("key", "last", "message"),
    [
        ("grad", [], "param has 2 members and grad has 1"),
        ("moment2", [tensor([1.0], "float64")], "member 1: moment2 must have shape"),
        ("beta1_pow", [tensor(1.0)], "member 1: beta1_pow must be in"),
    ],
)
def test_a_mistake_in_the_last_member_leaves_the_first(key, last, message):
    members = [as_tensors(arguments("adam_", ADAM, (2,))) for _ in range(2)]
    before = as_arrays(members[0])
    with pytest.raises(ValueError, match=message):
        ops.merged_adam_(**as_lists(members) | {key: [members[0][key], *last]})
    np.testing.assert_equal(as_arrays(members[0]), before)


@every_op
def test_a_trained_parameter_is_written_only_under_no_grad(name, attributes):
    args = as_tensors(arguments(name, attributes, (3,)))
    args["param"].requires_grad = True
    loss = (args["param"] * args["param"]).sum()
    with pytest.raises(RuntimeError, match="only be changed in place under no_grad"):
        getattr(ops, name)(**args)
    with opwright.no_grad():
        check_steps(name, args)
    assert args["param"].is_leaf and args["param"].requires_grad
    with pytest.raises(RuntimeError, match="modified in place"):
        loss.backward()


@every_case
def test_a_traced_step_updates_its_state_at_each_call(name, attributes):
    args = as_tensors(arguments(name, attributes, (3,)))
    expected = as_arrays(args)

    def step(param, grad):
        return getattr(ops, name)(**args | {"param": param, "grad": grad})[0]

    program = ir.trace(step, args["param"], args["grad"])
    for _ in range(2):
        program(args["param"], args["grad"])
        expected = stepped(name, expected)
        assert_matches(args, expected)
