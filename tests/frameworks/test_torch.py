import gc
import subprocess
import sys
import weakref

import numpy as np
import pytest

import opwright
import samples
from frameworks.bridged import (
    KINDS,
    compare_with_ours,
    dropout_args,
    flat,
    repeatable_dense_samples,
)
from opwright import ops
from samples import spread

torch = pytest.importorskip("torch")
wrap = opwright.torch.wrap
every_kind = pytest.mark.parametrize(("name", "args"), KINDS.values(), ids=KINDS)


def leaf(array, requires_grad=True):
    return torch.tensor(array, requires_grad=requires_grad and array.dtype.kind == "f")


def over_leaves(function, args):
    """The call as a function of its floating tensors, and those."""
    leaves = [t for t in flat(samples.convert(args, leaf)) if getattr(t, "requires_grad", False)]

    def call(*tensors):
        rest = iter(tensors)
        given = samples.convert(args, lambda a: next(rest) if a.dtype.kind == "f" else leaf(a))
        return tuple(flat(function(*given)))

    return call, leaves


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend="aot_eager", **options)


@every_kind
def test_finite_differences(name, args):
    call, leaves = over_leaves(wrap(getattr(ops, name)), args)
    batched = {"check_batched_grad": True}
    forward = {"check_forward_ad": True, "check_batched_forward_grad": True}
    assert torch.autograd.gradcheck(call, leaves, **batched, **forward)
    assert torch.autograd.gradgradcheck(call, leaves, **batched, check_fwd_over_rev=True)


@every_kind
def test_opcheck(name, args):
    function, given = wrap(getattr(ops, name)), samples.convert(args, leaf)
    operator = getattr(torch.ops.opwright, name).default
    torch.testing.assert_close(operator(*given), function(*given))
    report = torch.library.opcheck(operator, given)
    assert set(report.values()) == {"SUCCESS"}


@every_kind
def test_compiled_matches_eager(name, args):
    function = wrap(getattr(ops, name))

    def loss(*given):
        return sum(each.sin().sum() for each in flat(function(*given)))

    results = []
    for each in (loss, compiled(loss)):
        call, leaves = over_leaves(each, args)
        (value,) = call(*leaves)
        results.append((value, torch.autograd.grad(value, leaves)))
    torch.testing.assert_close(*results)


def test_compiled_with_keywords_and_changing_sizes():
    reshape, total = wrap(ops.reshape), wrap(ops.sum)

    @compiled
    def function(x):
        return total(reshape(x, shape=[x.shape[0], 2, -1]), axis=[1], dtype=torch.float64)

    for rows in (2, 3, 5):
        x = torch.randn(rows, 4)
        torch.testing.assert_close(function(x), x.reshape(rows, 2, 2).double().sum(1))


@pytest.mark.builds
def test_compiled_with_the_default_back_end():
    layer_norm, transpose = wrap(ops.layer_norm), wrap(ops.transpose)

    def loss(x, scale):
        return transpose(layer_norm(x.T * 2, scale, None), [1, 0]).sin().sum()

    x, scale = leaf(spread(4, 3)), leaf(spread(4))
    torch.compiler.reset()
    values = [each(x, scale) for each in (loss, torch.compile(loss, fullgraph=True))]
    torch.testing.assert_close(*[(v, torch.autograd.grad(v, (x, scale))) for v in values])


def test_compiled_by_itself_with_our_dtype():
    out = compiled(wrap(ops.cast))(torch.ones(2), dtype=opwright.float64)
    assert (out.dtype, out.tolist()) == (torch.float64, [1, 1])


def test_every_standard_op_has_our_gradients():
    names = set()
    for sample in repeatable_dense_samples():
        names.add(sample.name)
        for order in (1, 3):
            compare_with_ours(wrap, leaf, torch.autograd.grad, sample.name, sample.args, order)
    assert len(names) > 50


@pytest.mark.parametrize("how", ["eager", "checkpoint", "compiled"])
def test_backward_uses_the_forward_draw(how):
    dropout = wrap(ops.dropout)

    def twice(x):
        return dropout(*dropout_args(x)), dropout(*dropout_args(x))

    x = torch.ones(200, requires_grad=True)
    if how == "checkpoint":
        a, b = torch.utils.checkpoint.checkpoint(twice, x, use_reentrant=False)
    else:
        a, b = (compiled(twice) if how == "compiled" else twice)(x)
    (a + 3 * b).sum().backward()
    assert not torch.equal(a, b)
    assert torch.equal(x.grad, a + 3 * b)


def test_only_random_ops_use_the_generator():
    dropout, x = wrap(ops.dropout), torch.ones(200)
    draws = []
    for _ in range(2):
        torch.manual_seed(1)
        draws.append(dropout(*dropout_args(x)))
    assert torch.equal(*draws)
    state = torch.get_rng_state()
    wrap(ops.tanh)(x)
    assert torch.equal(state, torch.get_rng_state())


def test_unwanted_gradients_are_not_computed():
    x, w = leaf(spread(2, 3)), leaf(spread(3, 4))
    out = wrap(ops.matmul)(x, w)
    seen = []
    out.grad_fn.register_hook(lambda gradients, _: seen.extend(gradients))
    torch.autograd.grad(out.sum(), w)
    assert [each is None for each in seen] == [True, False]


def test_saves_only_what_the_gradient_reads():
    x = leaf(spread(3))
    wrap(ops.add)(x, x).mul_(2).sum().backward()
    assert x.grad.tolist() == [4, 4, 4]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        wrap(ops.tanh)(x).mul_(2).sum().backward()


def test_results_never_alias():
    x, y = leaf(spread(2, 3)), leaf(spread(2, 3))
    with torch.no_grad():
        wrap(ops.reshape)(x, [6]).zero_()
        wrap(ops.slice)(x, [0], [1], [2], [1], []).zero_()
    np.testing.assert_array_equal(x.detach(), spread(2, 3))
    seed = torch.ones_like(x)
    wrap(ops.add)(x, y).backward(seed)
    assert len({x.grad.data_ptr(), y.grad.data_ptr(), seed.data_ptr()}) == 3


def test_copies_nothing_and_keeps_memory_alive(monkeypatch):
    seen = []
    addresses = []

    def watch(given):
        result = ops.exp(given)
        seen.append(given)
        addresses.extend(each.numpy().ctypes.data for each in (given, result))
        return result

    x = torch.tensor(spread(4, 6)).T[::2]
    call, _ = opwright._interop.call.op_of(ops.exp).bind([x], (), None, None)
    monkeypatch.setattr(call, "function", watch)
    # The shortcut, which the profiler turns off, borrows in the same way but calls no Python.
    with torch.profiler.profile():
        out = wrap(ops.exp)(x)
    assert addresses == [x.data_ptr(), out.data_ptr()]
    assert seen[0].strides == x.stride()
    with pytest.raises((ValueError, RuntimeError), match="read-only"):
        ops.add_(seen[0], seen[0])
    del x
    seen.clear()
    gc.collect()
    np.testing.assert_allclose(out, np.exp(spread(4, 6).T[::2]))


def test_a_graph_is_freed_without_the_collector():
    out = wrap(ops.tanh)(leaf(spread(3)))
    watched = weakref.ref(out)
    del out
    assert watched() is None


def test_lazy_tensors():
    x = torch.tensor([1.0, 2.0])
    assert wrap(ops.add)(x._neg_view(), torch._efficientzerotensor(2)).tolist() == [-1, -2]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_mixed_dtypes(dtype):
    x, y = torch.full([2], 3, dtype=dtype, requires_grad=True), leaf(np.array([2.0, 4.0]))
    wrap(ops.multiply)(x, y).sum().backward()
    assert (x.grad.dtype, x.grad.tolist(), y.grad.tolist()) == (dtype, [2, 4], [3, 3])


def test_backward_ignores_our_own_no_grad():
    x = leaf(spread(3))
    with opwright.no_grad():
        (first,) = torch.autograd.grad(wrap(ops.sin)(x).sum(), x, create_graph=True)
        first.sum().backward()
    torch.testing.assert_close(x.grad, -x.sin())


@pytest.mark.parametrize(
    ("op", "error", "message"),
    [
        (ops.sparse_relu, ValueError, "sparse_relu works on sparse tensors"),
        (ops.sparse_relu_grad, ValueError, "works on sparse tensors"),
        (len, TypeError, "must be a generated function"),
    ],
)
def test_refused_ops(op, error, message):
    with pytest.raises(error, match=message):
        wrap(op)


def test_bad_arguments():
    x, freed, concat = torch.ones(2), torch.ones(2), wrap(ops.concat)
    freed.untyped_storage().resize_(0)
    for args, keywords, error, message in [
        (([x, np.ones(2)], 0), {}, TypeError, r"x\[1\] must be a torch.Tensor, but is numpy"),
        (([x.to("meta"), x], 0), {}, ValueError, r"x\[1\] is on cpu, but another input is on meta"),
        (([x.to_sparse()], 0), {}, ValueError, "to_dense"),
        (([x.to(torch.complex64)], 0), {}, TypeError, "holds torch.complex64; cast it"),
        (([freed], 0), {}, ValueError, "storage was freed"),
        (([x], x), {}, TypeError, "axis is an attribute"),
        (([x], 0, 0), {}, TypeError, "2 positional arguments but 3"),
        (([x],), {"dim": 0}, TypeError, "argument 'dim'"),
        ((), {}, TypeError, "missing 1 required positional argument: 'x'"),
    ]:
        with pytest.raises(error, match=message):
            concat(*args, **keywords)


@pytest.mark.parametrize("name", ["torch", "paddle"])
def test_frameworks_are_optional(name):
    code = (
        f"import sys, opwright; assert {name!r} not in sys.modules;"
        f"sys.modules[{name!r}] = None; opwright.{name}"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert f"pip install 'opwright[{name}]'" in done.stderr


LIBRARY = """
- {op: renamed, args: "(Tensor x, Tensor y, double k = 2.0)", output: Tensor(out),
   formula: k * x * y * y, backward: renamed_grad}
- backward_op: renamed_grad
  forward: renamed (Tensor a, Tensor b, double c = 2.0) -> Tensor(out)
  args: (Tensor a, Tensor b, Tensor out_grad, double c)
  output: Tensor(a_grad), Tensor(b_grad)
  formula: {a_grad: out_grad * c * b * b, b_grad: out_grad * 2 * c * a * b}
- {op: thinned, args: "(Tensor x, Tensor key)", optional: key, output: Tensor(out),
   invoke: 'dropout(x, key, 0.5, false, "upscale_in_train", 0, false)'}
- {op: flat, args: (Tensor x), output: Tensor(out), invoke: "reshape(x, {-1})"}
- {op: opaque, args: (Tensor x), output: Tensor(out), formula: x * x}
"""


@pytest.mark.builds
def test_a_library_of_our_own():
    library = opwright.load(LIBRARY)
    x, y = leaf(spread(3)), leaf(spread(3, seed=1))
    assert torch.autograd.gradcheck(wrap(library.renamed), (x, y, 5.0))
    assert torch.autograd.gradgradcheck(wrap(library.renamed), (x, y, 5.0))
    assert wrap(library.flat)(x).data_ptr() != x.data_ptr()
    with pytest.raises(RuntimeError, match="opaque"):
        wrap(library.opaque)(x).sum().backward()
    thinned = wrap(library.thinned)
    for function in (thinned, compiled(thinned)):
        ones = torch.ones(200, requires_grad=True)
        out = function(ones)
        out.sum().backward()
        assert 0 < out.count_nonzero() < 200
        assert torch.equal(ones.grad, out)


@pytest.mark.builds
def test_the_example_learns(root):
    command = [sys.executable, root / "examples" / "torch_activation.py"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    first, last = (float(line.split()[-1]) for line in (lines[0], lines[-1]))
    assert last < first / 20


def test_the_manuals_example_runs(root):
    page = (root / "docs" / "frameworks.md").read_text(encoding="utf-8")
    names = {}
    exec(page.partition("```python\n")[2].partition("```")[0], names)
    assert names["scale"].grad.sum().item() == pytest.approx(2 * 4 * 8, rel=1e-3)
