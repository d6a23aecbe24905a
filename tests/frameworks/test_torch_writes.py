"""Ops that write to their inputs, under torch."""

import functools

import pytest

import opwright
from formulas.with_features import SCANS
from frameworks import kinds
from frameworks.plain import plain_torch
from opwright import ops

torch = pytest.importorskip("torch")
CompileCounter = pytest.importorskip("torch._dynamo.testing").CompileCounterWithBackend
FlopCounterMode = pytest.importorskip("torch.utils.flop_counter").FlopCounterMode
assert_close = torch.testing.assert_close
pytestmark = pytest.mark.builds
QUICKLY = {"cpp.vec_isa_ok": False, "cpp_cache_precompile_headers": False}


@pytest.fixture(scope="module")
def library():
    return kinds.load().torch


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *tensors):
        return self.function(*tensors)


def under(context):
    def way(function, *tensors):
        with context():
            return function(*tensors)

    return way


def exported(function, *tensors, decomposes=False):
    program = torch.export.export(Module(function), tuple(map(torch.clone, tensors)))
    return (program.run_decompositions() if decomposes else program).module()(*tensors)


def batched(function, *tensors):
    return torch.vmap(function)(*(x[None] for x in tensors))[0]


WAYS = {
    "eager": lambda function, *tensors: function(*tensors),
    "under a mode": under(functools.partial(FlopCounterMode, display=False)),
    "profiled": under(torch.profiler.profile),
    "aot": lambda f, *x: torch.compile(f, backend="aot_eager", fullgraph=True)(*x),
    "inductor": lambda f, *x: torch.compile(f, fullgraph=True, options=QUICKLY)(*x),
    "exported": exported,
    "decomposed": functools.partial(exported, decomposes=True),
    "vmap": batched,
}


def ours(library, x, y, total):
    returned = library.cube_(x, 0.5)
    (first, _) = library.descend_([returned, y[::2]], [y[:3], total], 0.25)
    return library.tally(ops.torch.multiply_(first, first), total) + x


def theirs(x, y, total):
    x.pow_(3).mul_(0.5).sub_(0.25 * y[:3].tanh())
    y[::2] -= 0.25 * total.tanh()
    sums = x.mul_(x).cumsum(0) + total
    total.copy_(sums[-1:])
    return sums + x


def arguments():
    return torch.tensor([1.0, -2, 0.5]), torch.arange(6.0), torch.tensor([3.0])


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_each_way_writes_the_same(library, way):
    given, expected = arguments(), arguments()
    out = way(lambda *tensors: ours(library, *tensors), *given)
    assert_close((out, given), (theirs(*expected), expected))
    assert all(each._version > 0 for each in given)


def test_inference_mode_and_meta(library):
    with torch.inference_mode():
        given, expected = arguments(), arguments()
        assert_close((ours(library, *given), given), (theirs(*expected), expected))
        torch.ops.kinds.cube_(given[0], 2.0)
        assert_close(given[0], 2 * expected[0] ** 3)
    assert ours(library, *(each.to("meta") for each in given)).shape == (3,)


def test_opcheck(library):
    x, y, total = arguments()
    operators = torch.ops.kinds
    calls = [(operators.cube_, (x, 2.0)), (operators.tally, (x, total))]
    for operator, args in [*calls, (operators.descend_, ([x, y], [total, total], 0.5))]:
        assert set(torch.library.opcheck(operator.default, args).values()) == {"SUCCESS"}


def test_it_writes_where_the_tensor_lies_and_returns_that_tensor():
    x = torch.zeros(2, 4)
    view, address = x.T[::2], x.data_ptr()
    assert ops.torch.add_(view, torch.ones(2)) is view
    assert (x.tolist(), x.data_ptr()) == ([[1, 0, 1, 0]] * 2, address)
    x = torch.arange(5.0)
    ops.torch.add_(x[1:], x[:-1])
    assert x.tolist() == [0, 1, 3, 5, 7]


def test_backward_notices_a_write():
    x = torch.ones(2, requires_grad=True)
    saved = x.exp()
    with torch.no_grad():
        ops.torch.scale_(saved, 2.0)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        saved.sum().backward()


@pytest.mark.parametrize("way", ["eager", "compiled", "plain"])
def test_gradients_pass_through_a_write(library, way):
    def function(x, y):
        own = x * y
        library.descend_([own[1:]], [y[1:]], 0.5)
        return ops.torch.multiply_(own, y)

    def reference(x, y):
        return torch.cat([(x * y)[:1], (x * y - 0.5 * y.tanh())[1:]]) * y

    x, y = (torch.randn(3, dtype=torch.float64, requires_grad=True) for _ in range(2))
    run = (
        torch.compile(function, backend="aot_eager", fullgraph=True)
        if way == "compiled"
        else function
    )
    with plain_torch() if way == "plain" else torch.enable_grad():
        found = [
            (out, torch.autograd.grad(out.sum(), (x, y))) for out in (run(x, y), reference(x, y))
        ]
        assert_close(*found)
        assert torch.autograd.gradcheck(function, (x, y), check_forward_ad=True)


@pytest.mark.parametrize("keeps", [torch.enable_grad, torch.autograd.graph.save_on_cpu])
@pytest.mark.parametrize("transform", ["none", "vmap", "jvp"])
@pytest.mark.parametrize("is_aliased", [False, True])
def test_backward_reads_what_was_overwritten(keeps, transform, is_aliased):
    def function(x):
        own = x * 1
        return ops.torch.multiply_(own, own[:] if is_aliased else x)

    x = torch.tensor([[-2.0, 0.5]], requires_grad=True)
    with keeps():
        if transform == "jvp":
            out = torch.func.jvp(function, (x,), (x.detach(),))[0]
        else:
            out = (torch.vmap(function) if transform == "vmap" else function)(x)
    assert torch.autograd.grad(out.sum(), x)[0].tolist() == [[-4, 1]]


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_the_old_tracer_cannot_lose_a_write(library):
    with pytest.raises(NotImplementedError, match=r"descend_: torch.jit.trace would drop"):
        torch.jit.trace(lambda x: library.descend_([x], [x], 0.5)[0], torch.ones(1))


def test_batch_norm_trains_and_keeps_its_statistics():
    def run(normalise):
        x = torch.linspace(0, 3, 8, dtype=torch.float64).square().reshape(4, 2).requires_grad_()
        mean, variance = torch.zeros(2, dtype=x.dtype), torch.ones(2, dtype=x.dtype)
        out = normalise(x, mean, variance)
        return out, torch.autograd.grad(out.sin().sum(), x), mean

    def function(x, mean, variance):
        scale, bias = torch.ones_like(mean), torch.zeros_like(mean)
        flags = False, 0.9, 1e-5, "NCHW", False, False
        return ops.torch.batch_norm(x, mean, variance, scale, bias, *flags)[0]

    expected = run(functools.partial(torch.nn.functional.batch_norm, training=True))
    assert_close(run(function), expected)
    assert_close(run(torch.compile(function, backend="aot_eager", fullgraph=True)), expected)


def test_what_cannot_be_written_raises_and_changes_nothing():
    x, leaf = torch.ones(2, 3), torch.ones(2, requires_grad=True)
    with torch.inference_mode():
        frozen = torch.ones(2)
    for call, error, message in [
        (lambda: ops.torch.add_(frozen, frozen), RuntimeError, "add_: x is an inference tensor"),
        (lambda: ops.torch.add_(leaf, leaf), RuntimeError, "add_: x is a leaf"),
        (lambda: ops.torch.add_(leaf[:1], leaf[:1]), RuntimeError, "add_: x is a leaf"),
        (lambda: ops.torch.add_(x[0], x), ValueError, "add_: .*cannot be written to x"),
        (lambda: ops.torch.add_(x[0].expand(2, 3), x), ValueError, "add_: .*overlap"),
        (lambda: ops.torch.add_(x._neg_view(), x), ValueError, "add_: x is lazy"),
        (lambda: ops.torch.reshape_(x, [6]), ValueError, "reshape_: x would change its shape"),
        (lambda: ops.torch.cast_(x, torch.float64), RuntimeError, "cast_: "),
    ]:
        with pytest.raises(error, match=message):
            call()
        assert x.tolist() == [[1] * 3] * 2 and leaf.tolist() == [1, 1]


@pytest.mark.parametrize("way", ["eager", "compiled", "plain"])
def test_a_list_formula_is_an_optimizers_step(root, way):
    page = (root / "docs" / "frameworks.md").read_text(encoding="utf-8")
    code = page.partition("class AdamW")[2].partition("```")[0]
    myops = opwright.load(SCANS.with_name("optimizers.yaml"), name="optimizers")
    names = {"torch": torch, "myops": myops}
    counter = CompileCounter("aot_eager")
    if way == "compiled":
        step = torch.compile(myops.torch.adamw_step_, backend=counter, fullgraph=True)
        names["myops"] = type("Compiled", (), {"torch": type("Steps", (), {"adamw_step_": step})})
    exec(f"class AdamW{code}", names)
    found = []
    for kind in (names["AdamW"], torch.optim.AdamW):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Linear(4, 1)).double()
        optimizer = kind(model.parameters(), lr=0.1)
        schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
        with plain_torch() if way == "plain" else torch.enable_grad():
            for _ in range(6):
                optimizer.zero_grad()
                model(torch.randn(5, 3).double()).square().mean().backward()
                optimizer.step()
                schedule.step()
        found.append(list(model.parameters()))
    assert_close(*found)
    assert counter.frame_count <= 2


@pytest.mark.parametrize("way", ["plain", "recorded", "compiled"])
def test_a_gradient_is_added_into_a_tensor(way):
    def both(x, w, dy, total):
        return ops.torch.matmul_grad(x, w, dy, into=(None, total))

    x, w, dy = torch.randn(3, 4), torch.randn(4, 5), torch.randn(3, 5)
    w.requires_grad = way == "recorded"
    w.grad = total = torch.ones(4, 5)
    call = torch.compile(both, backend="aot_eager", fullgraph=True) if way == "compiled" else both
    x_grad, found = call(x, w, dy, total)
    assert found is total and total._version > 0 and not total.requires_grad
    assert_close((x_grad, total), (dy @ w.T, 1 + x.T @ dy))
    with pytest.raises(ValueError, match="shape"):
        both(x, w, dy, torch.ones(5, 4))
    with pytest.raises(ValueError, match="overlaps"):
        both(x, w, dy, w.detach()[:])
