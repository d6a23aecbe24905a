"""Tensor.register_hook and Tensor.retain_grad."""

import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import opwright
from opwright import ops


def leaf(values=(1.0, 2.0)):
    return opwright.tensor(list(values), dtype="float64", requires_grad=True)


def watch(tensor):
    seen = []
    tensor.register_hook(lambda gradient: seen.append(gradient.tolist()))
    return seen


def test_hooks_see_the_whole_gradient_once():
    x = leaf()
    y = x * 2
    at_x, at_y = watch(x), watch(y)
    (y * y + y + x).sum().backward()
    assert (at_y, at_x, x.grad.tolist()) == ([[5, 9]], [[11, 19]], [11, 19])


@pytest.mark.parametrize("on_leaf", [True, False])
def test_hooks_run_in_order_until_removed(on_leaf):
    x = leaf()
    y = x if on_leaf else x * 1
    first = y.register_hook(lambda g: g + 1)
    y.register_hook(lambda g: None)
    y.register_hook(lambda g: g * 10)
    assert opwright.grad(y.sum(), [y])[0].tolist() == [20, 20]
    first.remove()
    first.remove()
    with y.register_hook(lambda g: -g):
        assert opwright.grad(y.sum(), [x], retain_graph=True)[0].tolist() == [-10, -10]
    y.sum().backward()
    assert x.grad.tolist() == [10, 10]


def test_a_hook_that_writes_changes_no_other_gradient():
    a, b = leaf(), leaf()
    seed = opwright.tensor([1.0, 1.0], dtype="float64")
    a.register_hook(lambda g: g.__imul__(5))
    (a + b).backward(seed)
    assert (a.grad.tolist(), b.grad.tolist(), seed.tolist()) == ([5, 5], [1, 1], [1, 1])


def test_what_a_hook_keeps_or_returns_is_not_accumulated_into():
    x, fixed, kept = leaf(), leaf([7.0, 7.0]), []
    x.register_hook(kept.append)
    x.register_hook(lambda g: fixed)
    for _ in range(2):
        x.sum().backward()
    assert (kept[0].tolist(), fixed.tolist(), x.grad.tolist()) == ([1, 1], [7, 7], [14, 14])
    assert not x.grad.requires_grad


def test_a_hook_is_recorded_under_create_graph():
    x = leaf()
    with x.register_hook(lambda g: g * x):
        (first,) = opwright.grad((x * x).sum(), [x], create_graph=True)
    assert opwright.grad(first.sum(), [x])[0].tolist() == [4, 8]


def test_each_output_has_its_own_hooks():
    x = leaf()
    a, b = ops.split(x, [1, 1], 0)
    at_a, at_b = watch(a), watch(b)
    (b * 3).sum().backward()
    assert (at_a, at_b) == ([], [[3]])


@pytest.mark.parametrize(
    ("hook", "kind", "message"),
    [
        (
            lambda g: g.sum(),
            ValueError,
            r"output of multiply .* shape \[\], but it must have \[2\]",
        ),
        (lambda g: g.astype("float32"), TypeError, "float32, but it must be float64"),
        (opwright._core.meta_like, ValueError, "on meta, but it must be on cpu"),
        (lambda g: g.numpy(), TypeError, "Tensor or None, but returned .*ndarray"),
        (lambda g: {}["key"], KeyError, "key"),
    ],
)
def test_a_failing_hook_changes_nothing(hook, kind, message):
    x = leaf()
    y = x * x
    z = y + x
    z.retain_grad()
    with y.register_hook(hook), pytest.raises(kind, match=message):
        z.sum().backward(retain_graph=True)
    assert x.grad is None and z.grad is None
    z.sum().backward()
    assert x.grad.tolist() == [3, 5]


def test_bad_requests():
    with pytest.raises(TypeError, match="must be callable, but is None"):
        leaf().register_hook(None)
    with pytest.raises(RuntimeError, match="register_hook: the tensor does not require"):
        leaf().detach().register_hook(print)
    with pytest.raises(RuntimeError, match="retain_grad: the tensor does not require"):
        leaf().detach().retain_grad()


def test_a_hook_may_remove_hooks_and_run_backward():
    x, other = leaf(), leaf()
    inner = (other * other).sum()

    def once(gradient):
        for handle in handles:
            handle.remove()
        inner.backward()

    handles = [x.register_hook(once), x.register_hook(lambda g: g * 100)]
    for _ in range(2):
        x.sum().backward()
    assert (x.grad.tolist(), other.grad.tolist()) == ([2, 2], [2, 4])


def test_a_hook_goes_with_its_graph():
    def hook(gradient):
        return None

    y = leaf() * 2
    handle, alive = y.register_hook(hook), weakref.ref(hook)
    del hook, y
    assert alive() is None
    handle.remove()


def test_a_hook_does_not_keep_globals_alive_at_exit(tmp_path):
    code = (
        "import opwright; log = open('log', 'w'); x = opwright.tensor(1.0, requires_grad=True)\n"
        "x.register_hook(lambda g: print(g.item(), file=log)); x.backward()"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr, (tmp_path / "log").read_text()) == (0, b"", "1.0\n")


def test_daemon_threads_may_be_in_python_callbacks_at_exit():
    code = """
import opwright, threading, time
def wait(*arguments):
    arrived.release()
    while True:
        time.sleep(0.0001)
class Forward(opwright.Function):
    forward = wait
class Backward(opwright.Function):
    forward, backward = lambda ctx, x: x * 2, wait
x = opwright.tensor(1.0, requires_grad=True)
x.register_hook(wait)
arrived = threading.Semaphore(0)
for target in (x.backward, Backward.apply(x).backward, lambda: Forward.apply(x)):
    threading.Thread(target=target, daemon=True).start()
    arrived.acquire()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=60)
    assert done.returncode == 0, done.stderr


def test_threads_share_a_hooked_leaf():
    x = leaf([1.0] * 70_000)
    x.register_hook(lambda g: g * 2)

    def step(_):
        with x.register_hook(lambda g: None):
            (x * 1).sum().backward()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(step, range(40)))
    assert set(x.grad.tolist()) == {80}


def test_retain_grad_accumulates_after_hooks():
    x = leaf()
    y = x * 2
    y.retain_grad()
    y.retain_grad()
    y.register_hook(lambda g: g * 3)
    opwright.grad(y.sum(), [x], retain_graph=True)
    assert y.grad is None
    for _ in range(2):
        y.sum().backward(retain_graph=True)
    assert (y.grad.tolist(), x.grad.tolist(), y.is_leaf) == ([6, 6], [12, 12], False)
    y.grad = None
    y.sum().backward()
    assert y.grad.tolist() == [3, 3]


def test_after_a_write_grad_is_the_new_values_and_hooks_are_the_olds():
    y = leaf() + 1
    y.retain_grad()
    seen = watch(y)
    y *= 5
    y.sum().backward()
    assert (y.grad.tolist(), seen) == ([1, 1], [[5, 5]])


def test_a_direct_gradient_call():
    out, seed = leaf([0.5, 0.0]), leaf()
    dx = ops.tanh_grad(out, seed)
    dx.retain_grad()
    dx.register_hook(lambda g: g * 4)
    dx.sum().backward()
    assert (dx.grad.tolist(), seed.grad.tolist()) == ([4, 4], [3, 4])


def test_a_sparse_gradient():
    x = leaf([0.0, 2.0])
    sparse = ops.sparse_to_sparse_coo(x, 1)
    layouts = []
    sparse.register_hook(lambda g: layouts.append(g.layout))
    sparse.register_hook(lambda g: g.to_dense() * 3)
    sparse.retain_grad()
    sparse.to_dense().sum().backward()
    assert layouts == [sparse.layout] == [sparse.grad.layout]
    assert x.grad.tolist() == [0, 3]


@pytest.mark.builds
def test_hooks_functions_and_pictures_on_another_librarys_op(tmp_path, monkeypatch):
    monkeypatch.setenv("OPWRIGHT_CACHE_DIR", str(tmp_path))
    yaml = "- op : cube\n  args : (Tensor x)\n  output : Tensor(out)\n  formula : x * x * x\n"
    mine = opwright.load(yaml + "  backward : auto\n", name="mine")

    class Cube(opwright.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return mine.cube(x)

        @staticmethod
        def backward(ctx, gradient):
            return mine.cube_grad(*ctx.saved_tensors, gradient)

    x = leaf()
    y = mine.cube(x)
    y.register_hook(lambda g: g * 2)
    y.retain_grad()
    assert "mine.cube\\nfloat64[2], 1 hook, retains grad" in opwright.to_dot(y)
    y.sum().backward()
    assert (y.grad.tolist(), x.grad.tolist()) == ([2, 2], [6, 24])
    (first,) = opwright.grad(Cube.apply(x).sum(), [x], create_graph=True)
    assert opwright.grad(first.sum(), [x])[0].tolist() == [6, 12]
