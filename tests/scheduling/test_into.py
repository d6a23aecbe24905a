"""`into=`, and inputs on meta. check_op compares both with the plain call, for every op."""

import inspect

import numpy as np
import pytest

import opwright
from opwright import ir, ops
from scheduling.models import allocated, arrays, assert_all_close

pytestmark = pytest.mark.builds

YAML = """
- op : norm
  args : (Tensor x, Tensor w)
  output : Tensor(out)
  shapes : x[..., d], w[d], out[..., d]
  formula : x * rsqrt(mean(x * x, d)) * w
  backward : auto

- op : picked
  args : (Tensor x, Tensor label)
  output : Tensor(out)
  shapes : x[n, v], label[n] in v, out[n]
  formula : 0 if label < 0 else x[n, label]
  backward : auto

- op : scaled
  args : (Tensor[] xs, Tensor w)
  output : Tensor[](out)
  formula : xs * w
  backward : auto

- op : own_name
  args : (Tensor x, float into)
  output : Tensor(out)
  formula : x * into
  backward : auto
"""


@pytest.fixture(scope="module")
def myops():
    return opwright.load(YAML)


@pytest.fixture
def data(leaf):
    return lambda *shape, dtype="float32": leaf(*shape, dtype=dtype, requires_grad=False)


def ones_like(tensor):
    return ops.full_like(tensor.detach(), 1)


def saved(op, *args):
    """The arguments of the op's gradient function, with the outputs for their own gradients."""
    schema = opwright.schema(op)
    whole = getattr(inspect.getmodule(op), schema.whole)
    outputs = whole(*args)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    known = {"input": args, "output": outputs, "output_grad": outputs}
    known["attribute"] = (*args, *(a.default for a in schema.arguments[len(args) :]))[
        len(schema.inputs) :
    ]
    gradient = getattr(inspect.getmodule(op), schema.backward)
    roles = (each.role for each in opwright.schema(gradient).arguments)
    return gradient, [known[role.origin][role.position] for role in roles if role.origin != "own"]


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
@pytest.mark.parametrize("kind", ["matmul", "addmm", "epilogue", "multiply", "gelu", "norm"])
def test_no_temporary(myops, data, kind, dtype):
    x, w, b = (data(*shape, dtype=dtype) for shape in [(2, 3000), (3000, 3000), (3000,)])
    gradient, args = {
        "matmul": lambda: saved(ops.matmul, x, w),
        "addmm": lambda: saved(ops.addmm, b, x, w),
        "epilogue": lambda: saved(ops.fused_gemm_epilogue, x, w, b, False, True, "relu"),
        "multiply": lambda: saved(ops.multiply, w, b),
        "gelu": lambda: saved(ops.gelu, w),
        "norm": lambda: saved(myops.norm, w, b),
    }[kind]()
    expected = gradient(*args)
    expected = expected if isinstance(expected, tuple) else (expected,)
    totals = list(map(ones_like, expected))
    assert allocated(lambda: gradient(*args, into=totals)) < w.size
    corners = [[each.reshape(-1)[-5000:] for each in group] for group in (totals, expected)]
    assert_all_close(
        arrays(corners[0]),
        [each + 1 for each in arrays(corners[1])],
        2e-2 if dtype == "bfloat16" else 1e-5,
    )


def test_it_adds_to_a_grad_and_records_nothing(leaf):
    x, w, dy = leaf(3, 4), leaf(4, 5), leaf(3, 5)
    w.grad = total = ones_like(w)
    results = ops.matmul_grad(x, w, dy, needs=(False, True), into=(None, total))
    assert results[0] is None and results[1] is total
    x_grad, _ = ops.matmul_grad(x, w, dy, into=(None, w.grad))
    assert x_grad.requires_grad and not w.grad.requires_grad
    assert_all_close(arrays([w.grad]), arrays([1 + 2 * (x.T @ dy)]))


def test_any_other_total_can_be_differentiated(leaf):
    x, w, dy = leaf(3, 4), leaf(4, 5), leaf(3, 5)
    total = w.grad = ones_like(w)
    w.grad = None
    ops.matmul_grad(x, w, dy, into=(None, total))
    expected = opwright.grad(((1 + x.T @ dy) ** 2).sum(), [x, dy])
    assert_all_close(arrays(opwright.grad((total**2).sum(), [x, dy])), arrays(expected))


def test_totals_may_be_strided_or_the_same(data):
    x, dy, row = data(40, 40), data(40, 40), data(2, 40)
    total, rows, strided = (
        ones_like(x),
        ones_like(data(2, 80))[:, ::2],
        ones_like(data(3, 2, 40)).transpose(0, 2, 1),
    )
    ops.matmul_grad(x, x, dy, into=(total, total))
    assert_all_close(arrays([total]), arrays([1 + dy @ x.T + x.T @ dy]), 1e-5)
    total = ones_like(x).T
    ops.matmul_grad(x, x, dy, needs=(True, False), into=(total, None))
    assert_all_close(arrays([total]), arrays([1 + dy @ x.T]), 1e-5)
    big = data(3, 2, 40)
    ops.multiply_grad(big, row, big, into=(strided.transpose(0, 2, 1), rows))
    assert_all_close(arrays([rows]), arrays([1 + (big * big).sum(0)]), 1e-5)


def test_a_total_may_lie_between_the_elements_of_an_input(data):
    both = data(3, 8)
    x, total = both[:, :4], both[:, 4:]
    expected = arrays([total + x * ops.cos(x)])
    assert_all_close(arrays([ops.sin_grad(x, x, into=total)]), expected, 1e-6)


def test_lists(myops, data):
    xs, w = [data(3, 4), data(4)], data(4)
    totals, shared = [ones_like(xs[0]), None], ones_like(w)
    found, _ = myops.scaled_grad(xs, w, xs, into=(totals, shared))
    expected = [1 + xs[0] * w, xs[1] * w, 1 + (xs[0] * xs[0]).sum(0) + xs[1] * xs[1]]
    assert found[0] is totals[0]
    assert_all_close(arrays([*found, shared]), arrays(expected), 1e-5)
    with pytest.raises(ValueError, match="each member"):
        myops.scaled_grad(xs, w, xs, into=(totals[:1], shared))
    assert_all_close(arrays([totals[0], shared]), arrays(expected[::2]), 1e-5)


def test_a_call_that_starts_again_in_float64_adds_once(myops, data):
    x, w = data(3000, 64), data(64)
    x[-1] = x[-1] * 1e25
    gradient, args = saved(myops.norm, x, w)
    expected = gradient(*args)
    totals = list(map(ones_like, expected))
    gradient(*args, into=totals)
    assert_all_close(arrays(totals), [each + 1 for each in arrays(expected)], 1e-5)


def test_a_bad_index_leaves_the_total_alone(myops, data):
    x, label = data(3000, 64), opwright.tensor(np.arange(3000) // 46)
    total = ones_like(x)
    with pytest.raises(IndexError):
        myops.picked_grad(x, label, data(3000), into=total)
    assert set(total.numpy().flat) == {1}


@pytest.mark.parametrize(
    ("wrong", "error", "message"),
    [
        (lambda x, w: ones_like(x), ValueError, "y_grad must have shape"),
        (lambda x, w: ones_like(w).astype("float64"), TypeError, "must be float32"),
        (lambda x, w: ones_like(w).to("meta"), ValueError, "must be on cpu"),
        (lambda x, w: w, ValueError, "overlaps y"),
        (lambda x, w: w[::-1], ValueError, "overlaps y"),
        (lambda x, w: ops.expand(ones_like(w[0]), w.shape), ValueError, "elements overlap"),
        (lambda x, w: opwright.tensor(w, requires_grad=True), RuntimeError, "is a leaf"),
        (lambda x, w: w.numpy(), TypeError, "into must be an opwright.Tensor"),
    ],
)
def test_a_bad_total_raises_before_any_is_written(data, wrong, error, message):
    x, w, dy = data(3, 4), data(4, 5), data(3, 5)
    good = ones_like(x)
    with pytest.raises(error, match=message):
        ops.matmul_grad(x, w, dy, into=(good, wrong(x, w)))
    assert set(good.numpy().flat) == {1}
    with pytest.raises(error, match=message):
        ops.matmul_grad(x, w, dy, needs=(False, True), into=(None, wrong(x, w)))


def test_the_number_of_entries(data):
    x = data(3, 3)
    with pytest.raises(ValueError, match="one entry for each output, 2"):
        ops.matmul_grad(x, x, x, into=[ones_like(x)])
    with pytest.raises(ValueError, match="no such gradient"):
        ops.layer_norm_grad(x, None, None, x[0], x[0] ** 2, x, into=(None, ones_like(x[0]), None))


def test_backward_notices_the_write(leaf, data):
    x, total = leaf(3, dtype="float32"), data(3)
    loss = (x * total).sum()
    ops.sin_grad(data(3), data(3), into=total)
    with pytest.raises(RuntimeError, match="modified in place"):
        loss.backward()


def test_an_argument_of_that_name_is_kept(myops, data):
    x = data(3)
    assert_all_close(arrays([myops.own_name_grad(x, x, into=2)]), arrays([x * 2]))
    assert list(inspect.signature(myops.own_name_grad).parameters)[-2:] == ["into", "needs"]


def test_in_a_program_and_under_autocast(data):
    x, w, dy = data(3, 4), data(4, 5), data(3, 5)
    program = ir.trace(lambda dy, t: ops.matmul_grad(x, w, dy, into=(None, t + 1))[1], dy, w)
    total = program(dy, w * 0)
    with opwright.autocast("bfloat16"):
        ops.matmul_grad(x, w, dy, into=(None, total))
    assert_all_close(arrays([total]), arrays([1 + 2 * (x.T @ dy)]), 2e-2)


def test_an_input_that_is_not_read_may_be_on_meta(data):
    x, w, dy = data(3, 4), data(4, 5), data(3, 5)
    found = [
        ops.matmul_grad(x.to("meta"), w, dy, needs=(True, False))[0],
        ops.matmul_grad(x, w.to("meta"), dy, needs=(False, True), into=(None, w * 0))[1],
        ops.reshape_grad(x.to("meta"), x.T.contiguous().reshape(-1)),
        ops.multiply_grad(dy.to("meta"), dy, dy, needs=(True, False))[0],
        ops.add_grad(dy.to("meta"), dy[0].to("meta"), dy)[1],
    ]
    expected = [dy @ w.T, x.T @ dy, x.T.reshape(3, 4), dy * dy, dy.sum(0)]
    assert_all_close(arrays(found), arrays(expected), 1e-5)
    with pytest.raises(ValueError, match="y_grad needs the elements of x"):
        ops.matmul_grad(x.to("meta"), w, dy)
