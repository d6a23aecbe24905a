"""Gradients whose entries lack something of their forward's: who may call them, and with what."""

import warnings
from pathlib import Path

import pytest

import opwright
from opwright import ir, ops
from opwright.testing import check_op

pytestmark = pytest.mark.builds

REFUSAL = "only backward can call it, as nothing checks the shape of {}; .*'checks_shapes : true'"


@pytest.fixture(scope="module")
def lib():
    folder = Path(__file__).parent
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return opwright.load(folder / "ops.yaml", folder / "kernels.cc", name="direct")


def ones(count):
    return ops.full([count], 1, "float64")


def leaf(*values):
    return opwright.tensor(values, dtype="float64", requires_grad=True)


UNCHECKED = {
    "an attribute is missing": lambda lib: lib.repeat_grad(ones(4), ones(3)),
    "the shape is deferred": lambda lib: lib.deferred_grad(ones(4), ones(3)),
    "an attribute of its own": lambda lib: lib.with_mode_grad(ones(4), ones(3), 2, True),
    "an input that infer_meta never sees": lambda lib: lib.weigh_grad(ones(4), ones(3)),
    "a list": lambda lib: lib.copies_grad([ones(4)], [ones(3)]),
    "a higher order": lambda lib: lib.repeat_double_grad(ones(4), ones(3), ones(4)),
    "from C++": lambda lib: lib.call_from_cpp(ones(4), ones(3)),
    "in a trace": lambda lib: ir.trace(lib.repeat_grad, ones(4), ones(3)),
}


@pytest.mark.parametrize("call", UNCHECKED.values(), ids=UNCHECKED)
def test_a_direct_call_that_nothing_checks_is_refused(lib, call):
    with pytest.raises(NotImplementedError, match=REFUSAL.format("out_grad")):
        call(lib)


def test_a_direct_call_that_can_be_checked_runs(lib):
    assert lib.with_mode_grad(ones(2), ones(6), 3).tolist() == [3, 3]
    assert lib.weigh_grad(2 * ones(2), ones(2)).tolist() == [2, 2]
    with pytest.raises(ValueError, match="out_grad must have shape"):
        lib.with_mode_grad(ones(2), ones(5), 3)


def test_an_entry_may_say_that_it_checks(lib):
    assert lib.checked_grad(ones(2), ones(6)).tolist() == [3, 3]
    with pytest.raises(ValueError, match="whole copies"):
        lib.checked_grad(ones(2), ones(5))


@pytest.mark.parametrize("name", ["repeat", "deferred"])
@pytest.mark.parametrize("create_graph", [False, True])
def test_backward_may_call_it(lib, name, create_graph):
    x = leaf(1, 2)
    (gradient,) = opwright.grad([getattr(lib, name)(x, 3).sum()], [x], create_graph=create_graph)
    assert gradient.tolist() == [3, 3]
    with pytest.raises(NotImplementedError):
        lib.repeat_grad(ones(2), ones(6))


def test_higher_orders_and_modes_may_call_it(lib):
    x, incoming = leaf(1, 2), leaf(1, 1, 1, 1)
    with opwright.check_nan_inf():
        (first,) = opwright.grad([lib.repeat(x, 2)], [x], [incoming], create_graph=True)
        (second,) = opwright.grad([first], [incoming], [x.detach()], create_graph=True)
    assert second.tolist() == [1, 2, 1, 2]


def test_a_traced_backward_may_call_it(lib):
    program = ir.grad(ir.trace(lambda x: (lib.repeat(x, 3) ** 2).sum(), ones(2)))
    assert ops.reshape(program(ones(2))[-1], [-1]).tolist()[-1] == 6


def test_check_op_may_call_it(lib):
    check_op(lib.repeat, ones(2), 3, order=1)


def test_torch_may_call_it_only_in_backward(lib):
    torch = pytest.importorskip("torch")
    from opwright.torch import wrap

    x = torch.ones(2, requires_grad=True)
    wrap(lib.repeat)(x, 3).sum().backward()
    assert x.grad.tolist() == [3, 3]
    with pytest.raises(NotImplementedError, match=REFUSAL.format("out_grad")):
        wrap(lib.repeat_grad)(torch.ones(4), torch.ones(3))


def test_jax_may_call_it_only_in_backward(lib):
    jax = pytest.importorskip("jax")
    from opwright.jax import wrap

    x = jax.numpy.ones(2)
    assert jax.grad(lambda x: wrap(lib.repeat)(x, 3).sum())(x).tolist() == [3, 3]
    with pytest.raises(NotImplementedError, match=REFUSAL.format("out_grad")):
        wrap(lib.repeat_grad)(jax.numpy.ones(4), jax.numpy.ones(3))


def test_a_list_may_be_sized_by_an_input_that_is_not_taken(lib):
    a, b = leaf(1), leaf(2)
    lib.first([a, b]).sum().backward()
    assert (a.grad.tolist(), b.grad.tolist()) == ([1], [0])
    with pytest.raises(NotImplementedError, match="knows the length of x_grad; add the input"):
        lib.first_grad(ones(1))


def test_such_a_list_is_sized_by_an_output_that_is_as_long(lib):
    assert [each.name for each in opwright.schema(lib.same).outputs] == ["out", "out_1"]
    both = [ones(1), 2 * ones(1)]
    assert [each.tolist() for each in lib.same_grad(both, both)] == [[1], [2]]


def test_an_attribute_is_not_truncated_for_a_gradient(lib):
    x = leaf(1)
    lib.times(x, 2.0).sum().backward()
    assert x.grad.tolist() == [2]
    with pytest.raises(ValueError, match=r"times_grad takes by as int, which cannot hold 2\.5"):
        lib.times(x, 2.5).sum().backward()


def test_an_attribute_is_not_truncated_for_an_invoked_op(lib):
    assert lib.repeat_by(ones(1), 2.0).shape == (2,)
    with pytest.raises(ValueError, match=r"repeat takes times as int, which cannot hold 2\.5"):
        lib.repeat_by(ones(1), 2.5)


def test_a_rule_does_not_replace_a_higher_order_that_is_missing(lib):
    incoming = leaf(1)
    gradient = lib.times_grad(incoming, 2)
    with pytest.raises(RuntimeError, match="no backward entry is called"):
        gradient.sum().backward()
