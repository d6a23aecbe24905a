"""opwright.check_nan_inf."""

import copy
import math
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import opwright
from opwright import ops, tensor


@contextmanager
def stops_at(message):
    raises = pytest.raises(opwright.NonFiniteError, match=re.escape(message))
    with raises as caught, opwright.check_nan_inf():
        yield caught


def is_checking():
    try:
        ops.log(tensor(0.0))
    except opwright.NonFiniteError:
        return True
    return False


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize(("value", "fault"), [(-1, "nan"), (0, "-inf"), (math.inf, "inf")])
def test_it_names_the_op_the_output_and_the_index(dtype, value, fault):
    with stops_at(f"log: the output out has {fault} at index [1, 2]"):
        ops.log(tensor([[1, 2, 3], [4, 5, value]], dtype))


def test_it_says_if_an_input_was_at_fault_already():
    with stops_at("the output out has nan at index [1, 0]; the input x has nan at index [0, 1]"):
        tensor([[1, math.nan], [3, 4]]).T  # noqa: B018


def test_backward_gives_the_line_of_the_forward_call():
    x = tensor([1.0, 0.0], requires_grad=True)
    with stops_at("sqrt_grad: the output x_grad has inf at index [1]") as caught:
        root = ops.sqrt(x)
        root.sum().backward()
    place = rf"backward of sqrt, called at {re.escape(__file__)}:\d+\n +root = ops.sqrt\(x\)"
    assert re.search(place, str(caught.value))
    assert x.grad is None
    (x * 2).sum().backward()
    assert x.grad.tolist() == [2, 2]


def test_backward_of_an_unchecked_forward_says_how_to_get_the_line():
    total = ops.sqrt(tensor([0.0], requires_grad=True)).sum()
    with stops_at("run forward under check_nan_inf too"):
        total.backward()


def test_a_direct_gradient_call():
    with stops_at("log_grad: the output x_grad has inf at index [0]"):
        ops.log_grad(tensor([0.0]), tensor([1.0]))


def test_second_order():
    x = tensor([0.0], requires_grad=True)
    with opwright.check_nan_inf():
        (first,) = opwright.grad([ops.pow(x, 1.5).sum()], [x], create_graph=True)
    with stops_at("in the backward of"):
        first.sum().backward()


def test_writes_lists_and_sparse_values():
    with stops_at("divide_: the output out has inf at index [1]"):
        ops.divide_(tensor([1.0, 1.0]), tensor([1.0, 0.0]))
    with stops_at("split: the output out[1] has nan at index [0]"):
        ops.split(tensor([1, math.nan]), [1, 1], 0)
    with stops_at("sparse_sqrt: the output out has nan at index [1] of its values"):
        ops.sparse_sqrt(ops.sparse_to_sparse_coo(tensor([1.0, 0.0, -1.0]), 1))


def test_what_holds_no_floats_passes():
    with opwright.check_nan_inf():
        assert ops.isnan(tensor([math.nan])).tolist() == [True]
        assert ops.log(ops.full([2], 0, "float32", "meta")).shape == (2,)
        assert ops.log(tensor(np.zeros((0, 2)))).shape == (0, 2)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_looking_at_a_tensor_and_copying_it_are_not_computation(dtype):
    with opwright.check_nan_inf(), opwright.profile() as profile:
        x = tensor([math.inf], dtype, requires_grad=True)
        assert "inf" in repr(x)
        assert x.numpy()[0] == x.item() == math.inf
        x.__dlpack__(copy=True)
        for made in (copy.copy(x), copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
            assert (made.tolist(), made.requires_grad) == ([math.inf], True)
    assert profile.events == []


def test_it_nests_belongs_to_its_thread_and_ends_with_an_exception():
    with stops_at("log"), ThreadPoolExecutor(1) as pool:
        with opwright.check_nan_inf(False):
            assert not is_checking()
        assert not pool.submit(is_checking).result()
        assert is_checking()
        ops.log(tensor(0.0))
    assert not is_checking()
    assert opwright.check_nan_inf()(is_checking)()


def test_overflow_under_autocast():
    x = tensor([[300.0]])
    with stops_at("matmul: the output out has inf"), opwright.autocast("float16"):
        x @ x


def test_bad_argument():
    with pytest.raises(TypeError, match="enabled must be a bool, but is str"):
        opwright.check_nan_inf("yes")


@pytest.mark.builds
def test_another_library(library):
    with stops_at("root_of: the output out has nan at index [0]"):
        library.root_of(tensor([-1.0]))
    with stops_at("library.root_of(x)"):
        x = tensor([0.0], requires_grad=True)
        library.root_of(x).sum().backward()
    with stops_at("tracked: the updated input state has inf at index [0]"):
        library.tracked(tensor([0.0]), tensor([1.0]))


def test_a_fault_in_the_backward_of_a_function_gives_its_forward_line():
    class Steep(opwright.Function):
        forward = staticmethod(lambda ctx, x: x * 1)
        backward = staticmethod(lambda ctx, gradient: gradient / 0)

    with stops_at("in the backward of Steep, called at") as caught:
        steep = Steep.apply(tensor(1.0, requires_grad=True))
        steep.backward()
    assert "steep = Steep.apply(" in str(caught.value)
