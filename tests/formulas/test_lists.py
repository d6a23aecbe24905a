"""Formulas over lists: against their single-tensor twins and torch, and with the other features."""

import subprocess
import sys
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright
from formulas.with_features import normal
from formulas.with_lists import EXAMPLES, RANDOM, load
from opwright import ir, ops, tensor
from opwright.testing import check_op

pytestmark = pytest.mark.builds
SHAPES = [(3,), (2, 3), (0, 3), (2, 1, 3)]


@pytest.fixture(scope="module")
def library():
    return load()


@pytest.fixture(params=[1, 3])
def threads(request):
    before = opwright.get_num_threads()
    opwright.set_num_threads(request.param)
    yield
    opwright.set_num_threads(before)


def arrays(seed, shapes=SHAPES):
    return [normal(*shape, seed=seed * 100 + i) for i, shape in enumerate(shapes)]


def tensors(seed, shapes=SHAPES, dtype="float64", trained=False):
    return [tensor(each, dtype, trained) for each in arrays(seed, shapes)]


def values(each):
    if isinstance(each, opwright.Tensor):
        return ops.cast(each.detach(), "float64").numpy()
    return np.asarray(each.detach() if hasattr(each, "detach") else each)


def assert_same(found, expected):
    for a, b in zip(found, expected, strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        assert_array_equal(values(a), values(b))


def assert_close(found, expected, tolerance=1e-11):
    for a, b in zip(found, expected, strict=True):
        assert_allclose(values(a), values(b), tolerance, tolerance)


def loss(results):
    return sum((each * each * each).sum() for each in results)


def copies(given):
    return [ops.cast(each.detach(), each.dtype) for each in given]


# Values.


def test_members_differ_in_shape_strides_and_dtype(library, threads):
    x = [
        tensor(normal(100_001), "float32"),
        tensor(normal(5, 4), "bfloat16").T,
        tensor(normal(9), "float16")[::2],
        tensor(normal(3, 1), "float64"),
        tensor(np.zeros((0, 2)), "float32"),
        tensor(1e30, "float32"),
        *tensors(1, [(40 * i,) for i in range(100)], "float32"),
    ]
    y = [tensor(normal(*each.shape), "float32") for each in x]
    y[3] = tensor(normal(4), "float16")
    w = tensor(0.3, "float32")
    for bias in (None, y):
        expected = list(map(library.blend_one, x, y, [w] * len(x), bias or [None] * len(x)))
        assert_same(library.blend(x, y, w, bias), expected)


def test_integers_stay_exact_beside_floats(library):
    x = [tensor([2**60 + 1]), tensor([0.5], "float32", True), tensor([100], "int8")]
    out = library.bump(x, x, 2)
    assert_same(out, [library.bump_one(each, each, 2) for each in x])
    for create_graph in (False, True):
        found = opwright.grad(out[1].sum(), [x[1]], retain_graph=True, create_graph=create_graph)
        assert found[0].tolist() == [3]


@pytest.mark.parametrize("flag", [False, True])
@pytest.mark.parametrize("name", RANDOM)
def test_random_formulas_against_their_twins(library, name, flag):
    x, y = tensors(1, trained=True), tensor(normal(3), requires_grad=True)

    def to_second_order(out):
        first = opwright.grad(loss(out), [*x, y], create_graph=True)
        fused = opwright.grad(loss(out), [*x, y], retain_graph=True)
        return [*out, *fused, *first, *opwright.grad(loss(first), [*x, y])]

    twin = getattr(library, f"{name}_one")
    found = to_second_order(getattr(library, name)(x, y, -0.9, flag))
    assert_close(found, to_second_order([twin(each, y, -0.9, flag) for each in x]), 1e-9)


def test_empty_lists(library):
    w, trained = tensor([1.0, 2.0]), tensor([1.0, 2.0], requires_grad=True)
    assert library.blend([], [], trained, None) == library.blend_([], [], w, None) == []
    for each in (w, trained):
        x_grad, w_grad = library.by_hand_grad([], ops.cast(each, "float64"), [])
        assert (x_grad, w_grad.tolist()) == ([], [0, 0])


# Gradients.


def test_against_torch_to_the_second_order(library):
    torch = pytest.importorskip("torch")

    def run(make, grad, step):
        params, grads, lr = [*map(make, arrays(1))], [*map(make, arrays(2))], make(np.array(0.3))
        out, leaves = step(params, grads, lr), [*params, *grads, lr]
        fused = grad(loss(out), leaves, retain_graph=True)
        first = grad(loss(out), leaves, create_graph=True)
        return [*out, *fused, *first, *grad(loss(first), leaves)]

    found = run(
        lambda x: tensor(x, requires_grad=True),
        opwright.grad,
        lambda *args: library.soft_sign_step(*args, 0.7),
    )
    expected = run(
        lambda x: torch.tensor(x, requires_grad=True),
        torch.autograd.grad,
        lambda ps, gs, lr: [p - lr * torch.tanh(g / 0.7) for p, g in zip(ps, gs, strict=True)],
    )
    assert_close(found, expected, 1e-9)


def test_check_op(library):
    x, y, w = arrays(1)[:3], arrays(2)[:3], normal(3)
    check_op(library.blend, x, y, w, None)
    check_op(library.blend_, x, y, w, [normal(1)] * 3)
    check_op(library.decay, x, y, w)
    check_op(library.decay, x, None, w)
    check_op(library.by_hand, x, w, order=3)
    check_op(library.grow, x, order=3)
    check_op(library.blend_grad, x, y, w, None, y, order=1)


def test_a_shared_gradient_is_rounded_once(library):
    x = [tensor([value], "float16") for value in (6e4, 6e4, 1, -6e4, -6e4)]
    x = [ops.expand(each, [2]) for each in x]
    zeros = [tensor([0, 0], "float16")] * len(x)
    for create_graph in (False, True):
        w = tensor(0.5, "float16", True)
        out = library.blend(x, zeros, w, None)
        seeds = [each + 1 for each in zeros]
        (found,) = opwright.grad(out, [w], seeds, create_graph=create_graph)
        assert (found.dtype, found.item()) == ("float16", 2)


@pytest.mark.parametrize("create_graph", [False, True])
def test_a_member_that_is_not_used_adds_no_nan(library, create_graph):
    x, w = [tensor([each], "float64", True) for each in (4, 0, -1)], tensor(1, "float64", True)
    found = opwright.grad(library.root(x, w)[0][0].sum(), [*x, w], create_graph=create_graph)
    assert [each.item() for each in found] == [0.25, 0, 0, 1]
    x[1] = tensor([np.inf], requires_grad=True, dtype="float64")
    found = opwright.grad(library.by_hand(x, w)[0].sum(), [*x, w], create_graph=create_graph)
    assert [each.item() for each in found] == [8, 0, 0, 16]


def test_a_direct_call(library):
    x, seeds, w = tensors(1), tensors(2), tensor(2.0, "float64")
    x_grad, w_grad = library.by_hand_grad(x, w, seeds)
    assert_close(x_grad, [4 * a * b for a, b in zip(x, seeds, strict=True)])
    some, none = library.by_hand_grad(x, w, seeds, needs=([False, True, False, False], False))
    assert [each is None for each in (*some, none)] == [True, False, True, True, True]
    assert library.by_hand_grad(x, w, seeds, needs=(False, True))[1].item() == w_grad.item()
    with pytest.raises(ValueError, match="out_grad must hold 4 tensors, but holds 3"):
        library.by_hand_grad(x, w, seeds[:3])
    with pytest.raises(ValueError, match=r"out_grad\[1\] must have shape \[2, 3\], but has \[3\]"):
        library.by_hand_grad(x, w, [seeds[0]] * 4)


# In place.


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-6), ("float64", 1e-13)])
def test_adamw_matches_torch(library, threads, dtype, tolerance):
    torch = pytest.importorskip("torch")
    shapes = [(100_003,), (33, 5), (), (0,), (700,)]
    params = tensors(0, shapes, dtype, trained=True)
    moments = [[ops.full(shape, 0, dtype) for shape in shapes] for _ in range(2)]
    theirs = [torch.tensor(each.detach().numpy()) for each in params]
    optimizer = torch.optim.AdamW(theirs, lr=0.01, betas=(0.8, 0.95), weight_decay=0.1)
    for step in range(1, 6):
        grads = tensors(step, shapes, dtype)
        with opwright.no_grad():
            results = library.adamw_step_(params, grads, *moments, step, 0.01, 0.8, 0.95, 1e-8, 0.1)
        for each, grad in zip(theirs, grads, strict=True):
            each.grad = torch.tensor(grad.numpy())
        optimizer.step()
    assert_same(results[0], params)
    assert_close(params, theirs, tolerance)
    for ours, name in zip(moments, ("exp_avg", "exp_avg_sq"), strict=True):
        assert_close(ours, [optimizer.state[each][name] for each in theirs], tolerance)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_an_update_allocates_no_tensor(library, dtype):
    def allocated(function, *args):
        with opwright.profile() as profile:
            function(*args)
        return sum(event.bytes for event in profile.events)

    shapes = [(20_000,), (3, 5), (600,)]
    x, y, m = (tensors(seed, shapes, dtype) for seed in range(3))
    v, w = [each * each for each in m], tensor(0.5, "float32")
    assert allocated(library.adamw_step_, x, y, m, v, 1) == 0
    assert allocated(library.blend_, x, y, w, None) == 0
    assert allocated(library.decay_, x, None, w) == 0
    flat = tensor(np.ones((4, 50)), dtype)
    assert allocated(library.adamw_step_, *([flat[i]] for i in range(4)), 1) == 0
    assert allocated(library.blend, x, y, w, None) >= 20_615 * 2


@pytest.mark.parametrize("size", [1, 63, 64, 65, 511, 577, 3000, 70_001])
@pytest.mark.parametrize("w_size", ["one", "all"])
def test_an_update_mends_overflow_from_the_old_values(library, threads, size, w_size):
    x, y = normal(size).astype("float32"), normal(size, seed=1).astype("float32")
    x[[0, size // 2, -1]] = 1e30
    y[size // 3] = 1e20
    w = np.full(() if w_size == "one" else size, 1e-30, "float32")
    wide = x.astype("float64")
    expected = wide * w + 1e30 * np.sin(y.astype("float64")) / np.sqrt(1 + wide * wide)
    found = tensor(x)
    library.blend_([found], [tensor(y)], tensor(w), None, 1e30)
    assert_allclose(found.numpy(), expected, 1e-5)


def test_an_update_mends_underflow(library):
    grads = np.where(np.arange(200) % 70, 1, 1e-25).astype("float32")
    params, m, v = (ops.full([200], 0, "float32") for _ in range(3))
    library.adamw_step_([params], [tensor(grads)], [m], [v], 1, lr=1, eps=0)
    assert_allclose(params.numpy(), -1, 1e-6)


@pytest.mark.parametrize("strided", [False, True])
def test_an_absent_list_takes_its_output_with_it(library, strided):
    x = tensor(normal(600, 2))
    x = x[:, 0] if strided else x
    expected = x - 0.25 * x
    out, trace = library.decay_([x], None, tensor(0.25))
    assert not trace
    assert_close([x, *out], [expected] * 2)


def test_an_update_is_recorded(library):
    x, y, w = tensors(1, trained=True), tensors(2), tensor(0.5, "float64", True)
    expected = opwright.grad(loss(library.blend(x, y, w, None)), [*x, w])
    results = [each * 1 for each in x]
    library.blend_(results, y, w, None)
    assert_close(opwright.grad(loss(results), [*x, w]), expected)
    saved = loss(library.blend(x, y, w, None))
    library.decay_(y, None, tensor(0.5))
    with pytest.raises(RuntimeError, match="in place"):
        saved.backward()


def test_inputs_are_read_as_they_were_before_the_call(library, threads):
    flat = tensor(normal(120_000), "float32")
    x = [flat[:40_000], flat[40_000:80_000], flat[80_000:]]
    for y in (x, x[::-1], [flat[1:40_001], flat[39_999:79_999], x[0][::-1]]):
        w = flat[5]
        expected = library.blend(x, y, w, None)
        assert_close(library.blend_(x, y, w, None), expected, 1e-6)


def test_written_members_may_interleave(library):
    matrix = tensor(normal(50, 6), "float32")
    expected = matrix + matrix
    columns = [matrix[:, :2], matrix[::-1, 2], matrix[:, 3:]]
    library.bump_(columns, copies(columns))
    assert_same([matrix], [expected])


def test_written_members_may_not_overlap(library):
    a, b, rate = tensor(normal(8), "float32"), tensor(normal(8), "float32"), tensor(0.5)
    array, before = np.ones(3), copies([a, b])
    for x, trace, names in [
        ([a, b, a], None, r"x\[0\] and x\[2\]"),
        ([b, a[:5], a[4:]], None, r"x\[1\] and x\[2\]"),
        ([a[::2], a[1::2], a[3:4]], None, r"x\[1\] and x\[2\]"),
        ([opwright.from_dlpack(array), opwright.from_dlpack(array)], None, r"x\[0\] and x\[1\]"),
        ([a], [a], r"x\[0\] and trace\[0\]"),
    ]:
        with pytest.raises(ValueError, match=f"decay_: {names} are both written in place"):
            library.decay_(x, trace, rate)
        assert_same([a, b], before)


@pytest.mark.parametrize(
    ("x", "y", "error", "message"),
    [
        ([1.0, 2], [1.0, 2, 3], ValueError, r"y has shape \[3\], which cannot be broadcast"),
        ([1.0], [1.0, 2], ValueError, r"the result has shape \[2\], so it cannot be written to x"),
        ([1], [1.0], TypeError, "the result is float32, so it cannot be written to x"),
        (np.int16([1]), np.int16([1]), NotImplementedError, "no kernel for int16"),
        (np.int8([1]), np.int8([1]), ValueError, "by is 300, which does not fit a tensor of int8"),
    ],
)
def test_nothing_is_written_if_a_later_member_is_bad(library, x, y, error, message):
    good = tensor([1.0, 2.0])
    saved = (good * tensor(1.0, requires_grad=True)).sum()
    with pytest.raises(error, match=f"^bump_: member 1: {message}"):
        library.bump_([good, tensor(x)], [good, tensor(y)], 300)
    assert good.tolist() == [1, 2]
    saved.backward()


def test_lists_must_have_one_length(library):
    x, w = tensors(1), tensor(1.0)
    with pytest.raises(ValueError, match=r"blend: .* x has 4 members and y has 3"):
        library.blend(x, x[:3], w, None)
    with pytest.raises(ValueError, match="x has 0 members and bias has 4"):
        library.blend_([], [], w, x)
    with pytest.raises(TypeError, match="y"):
        library.blend(x, [*x[:3], None], w, None)


@pytest.mark.parametrize("recorded", [False, True])
def test_the_checks_are_not_quadratic(library, recorded):
    def seconds(count):
        w = tensor(0.5, requires_grad=recorded)
        x = [ops.full([2], 1, "float32") for _ in range(count)]
        start = time.thread_time()
        library.blend_(x, x[::-1], w, None)
        return time.thread_time() - start

    few, many = (min(seconds(count) for _ in range(3)) for count in (1000, 16_000))
    assert many < 80 * few


# With the other features.


def test_the_modes(library):
    x, w = [tensor([4.0], requires_grad=True), tensor([9.0, -1.0])], tensor(1.0)
    with opwright.no_grad():
        assert not library.root(x, w)[0][0].requires_grad
    with opwright.autocast("bfloat16"):
        out, is_big = library.root(x, w)
    assert [each.dtype for each in (*out, *is_big)] == ["bfloat16"] * 2 + ["bool"] * 2
    with opwright.profile() as profile:
        out[0].sum().backward()
    assert (x[0].grad.dtype, x[0].grad.item()) == ("float32", 0.25)
    assert [event.name for event in profile.events].count("root_grad") == 1
    with opwright.check_nan_inf(), pytest.raises(FloatingPointError, match=r"out\[1\] has nan"):
        library.root(x, w)


def test_show_says_what_the_members_share():
    command = [sys.executable, "-m", "opwright_gen", "show", "soft_sign_step", EXAMPLES]
    shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "lists: its kernel runs on each of their members, which share lr" in shown
    assert "void soft_sign_step(const Context& ctx, const Tensor& params," in shown


def test_on_meta(library):
    x = [ops.full([2, 1], 0, "float16", "meta"), ops.full([], 0, "float64", "meta")]
    w = ops.full([3], 0, "float32", "meta")
    out, _ = library.root(x, w)
    assert [(each.shape, each.dtype) for each in out] == [((2, 3), "float32"), ((3,), "float64")]
    _, w_grad = library.root_grad(x, w, out)
    assert (w_grad.shape, w_grad.dtype, w_grad.place) == ((3,), "float32", "meta")


def blended(op):
    return lambda a, b, c, d, w: loss(op([a, b], [c, d], w, None))


def eager(library):
    """Inputs for `blended`, and then its value and gradients."""
    given = [*arrays(1)[:2], *arrays(2)[:2], normal(3)]
    leaves = [tensor(each, requires_grad=True) for each in given]
    value = blended(library.blend)(*leaves)
    return given, [value, *opwright.grad(value, leaves)]


@pytest.mark.parametrize("form", ["traced", "optimized", "decomposed"])
def test_a_graph_and_its_gradient(library, form):
    given, expected = eager(library)
    inputs = list(map(tensor, given))
    program = ir.trace(blended(library.blend), *inputs)
    gradient = ir.grad(program, list(range(5)))
    if form == "optimized":
        ir.optimize(gradient)
    elif form == "decomposed":
        gradient = gradient.decompose()
    assert ("blend_grad" in str(gradient)) == (form != "decomposed")
    for _ in range(2):
        assert_close([program(*inputs), *gradient(*inputs)], expected)


@pytest.mark.parametrize("has_trace", [False, True])
def test_a_graph_holds_an_update(library, has_trace):
    def step(x, trace, rate):
        x, trace = [each * 2 for each in x], [each * 2 for each in trace]
        library.decay_(x, trace if has_trace else None, rate)
        return [*x, *trace]

    given = tensors(1), tensors(2), tensor(0.5)
    program = ir.trace(step, *given)
    for _ in range(2):
        assert_same(program(*given), step(*given))


def test_a_graph_refuses_to_write_a_tensor_twice(library):
    with pytest.raises(ValueError, match="decay_ writes in place to one tensor twice"):
        ir.trace(lambda x, rate: library.decay_([x * 2] * 2, None, rate), *tensors(1, [(), ()]))


@pytest.mark.parametrize("compiled", [False, True])
def test_under_torch(library, compiled):
    torch = pytest.importorskip("torch")
    import opwright.torch

    given, expected = eager(library)
    leaves = [torch.tensor(each, requires_grad=True) for each in given]
    function = blended(opwright.torch.wrap(library.blend))
    if compiled:
        torch.compiler.reset()
        function = torch.compile(function, backend="aot_eager", fullgraph=True)
    value = function(*leaves)
    assert_close([value, *torch.autograd.grad(value, leaves)], expected)
    assert compiled or torch.autograd.gradgradcheck(function, leaves)


def test_adamw_updates_torchs_tensors(library):
    torch = pytest.importorskip("torch")
    given = [[np.abs(each) for each in arrays(seed)] for seed in range(4)]
    ours, theirs = ([list(map(make, each)) for each in given] for make in (tensor, torch.tensor))
    library.adamw_step_(*ours, 3)
    library.adamw_step_(*(list(map(opwright.from_dlpack, each)) for each in theirs), 3)
    for found, expected in zip(theirs, ours, strict=True):
        assert_close(found, expected)


def test_under_jax(library):
    jax = pytest.importorskip("jax")
    import opwright.jax

    given, expected = eager(library)
    with jax.enable_x64():
        function = jax.value_and_grad(blended(opwright.jax.wrap(library.blend)), range(5))
        value, gradients = jax.jit(function)(*given)
    assert_close([value, *gradients], expected)
