"""opwright.checkpoint, against the same function without it; and the generator's state."""

import gc
import pickle
import weakref

import numpy as np
import pytest

import opwright
from opwright import checkpoint, ir, ops
from scheduling.models import MODELS, Scaled, arrays, assert_all_close, grads, held_bytes, mlp


def plain(fn, *args, **kwargs):
    return fn(*args, **kwargs)


def nested(fn, *args):
    return checkpoint(lambda x, *rest: checkpoint(fn, x * 1, *rest) * 1, *args)


def as_closure(fn, x, *rest):
    return checkpoint(lambda x: fn(x, *rest), x)


def draw():
    return ops.uniform([3], "float64", 0, 1, 0).tolist()


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("way", [checkpoint, nested, as_closure])
def test_every_kind_of_pass_gives_the_same(model, way, leaf):
    def results(run):
        opwright.seed(1)
        loss = ops.sin(run(model, *tensors) * 0.1).sum()
        found = opwright.grad(loss, tensors[1:], create_graph=True)
        found += opwright.grad(
            sum((each * each).sum() for each in found), tensors[1:], retain_graph=True
        )
        loss.backward(retain_graph=True)
        loss.backward(defer=tensors[1:])()
        found += tuple(each.grad for each in tensors)
        for each in tensors:
            each.grad = None
        return [*arrays([loss, *found]), np.array(draw())]

    tensors = [leaf(7, 6), leaf(6, 6), leaf(6, 6), leaf(6)]
    assert_all_close(results(way), results(plain))


@pytest.mark.parametrize("way", [checkpoint, nested])
def test_only_the_arguments_are_saved(leaf, way):
    def chain(x):
        return ops.tanh(Scaled.apply(ops.exp(ops.sin(x)), w))

    x, w = leaf(1000, 100), leaf(100)
    size, before = 8 * x.size, held_bytes()
    loss = way(chain, x * 2).sum()
    assert size <= held_bytes() - before < 1.1 * size
    loss.backward()
    x.grad = None
    assert held_bytes() - before < 0.1 * size
    with pytest.raises(RuntimeError, match="retain_graph"):
        loss.backward()


def test_it_runs_once_more_in_the_modes_of_forward(leaf):
    def counted(*args):
        calls.append(1)
        return mlp(*args)

    tensors, calls = [leaf(*shape, dtype="float32") for shape in [(3, 4), (4, 4), (4, 4), (4,)]], []
    with opwright.autocast("bfloat16"):
        losses = [run(counted, *tensors).sum() for run in (plain, checkpoint)]
    with opwright.profile(), opwright.check_nan_inf(), opwright.autocast("float16"):
        expected, found = (arrays(opwright.grad(each, tensors)) for each in losses)
    assert_all_close(found, expected, 0)
    assert len(calls) == 3


def test_any_arguments_and_results(leaf):
    def fn(pair, log, *, scale, more):
        log.append(len(log))
        assert pair[0] is more["x"]
        return {"out": ops.exp(pair[0] * pair[1]) * scale * len(log), "note": "text"}

    x, w, log = leaf(3), leaf(3), []
    result = checkpoint(fn, (x, w), log, scale=2, more={"x": x})
    result["out"].sum().backward()
    assert (log, result["note"]) == ([0], "text")
    assert_all_close(grads([x]), arrays([2 * w * ops.exp(x * w)]))


@pytest.mark.parametrize("as_arguments", [False, True])
def test_running_statistics_are_updated_once(leaf, as_arguments):
    def results(run):
        def fn(x, *given):
            mean, variance = given or state
            out = ops.batch_norm(
                ops.sin(x), mean, variance, w, w, False, 0.9, 1e-5, "NCHW", False, False
            )
            return ops.tanh(out[0] * ops.assign(mean).reshape(2, 1, 1))

        state = [opwright.tensor(np.ones(2)) for _ in range(2)]
        losses = [run(fn, x * scale, *state * as_arguments).sum() for scale in (1, 2)]
        return arrays([*opwright.grad(sum(losses), [x, w]), *state])

    x, w = leaf(4, 2, 3, 3), leaf(2)
    assert_all_close(results(checkpoint), results(plain))


@pytest.mark.parametrize("change", ["argument", "closure", "number", "branch", "numpy", "draws"])
def test_a_change_since_forward_raises(leaf, change):
    def fn(x):
        if settings["draws"]:
            draw()
        x = x * opwright.tensor(rng.random(3)) if change == "numpy" else x
        return (ops.sin if settings["branch"] else ops.exp)((x + shift) * settings["number"])

    x, shift, rng = leaf(3), leaf(3), np.random.default_rng(0)
    settings = {"number": 1, "branch": 0, "draws": 0}
    loss = checkpoint(fn, x).sum()
    settings[change] = 2
    with opwright.no_grad():
        ops.scale_({"argument": x, "closure": shift}.get(change, leaf(3)), 2)
    with pytest.raises(RuntimeError, match="checkpoint: "):
        loss.backward()
    assert grads([x, shift]) == [None, None]


def test_a_hook_that_the_function_registers_runs_once(leaf):
    def reversing(x):
        x.register_hook(lambda g: -g)
        return ops.tanh(ops.tanh(x))

    x = leaf(3)
    expected, found = (opwright.grad(run(reversing, x * 2).sum(), x) for run in (plain, checkpoint))
    assert_all_close(arrays(found), arrays(expected))


def test_what_could_not_run_twice_is_refused(leaf):
    x = leaf(3) * 2
    with pytest.raises(RuntimeError, match="not in place"):
        checkpoint(ops.exp_, x)
    with pytest.raises(NotImplementedError, match="runs twice"):
        checkpoint(lambda x: x.sum().backward(), x)
    with pytest.raises(TypeError, match="callable"):
        checkpoint(x, x)


def test_writes_and_gradients_inside(leaf):
    def fn(x):
        buffer = ops.full([2, 3], 0, "float64")
        buffer[0] = ops.exp_(x * 2)
        buffer[1] = opwright.grad(ops.sin(x * x).sum(), x, create_graph=True)[0]
        return buffer

    x = leaf(3)
    outputs = [run(fn, x) for run in (plain, checkpoint)]
    for _ in range(2):
        expected, found = (opwright.grad((y * y).sum(), x, retain_graph=True) for y in outputs)
        assert_all_close(arrays(found), arrays(expected))


def test_under_no_grad_a_trace_and_jvp(leaf):
    def fn(x):
        return checkpoint(lambda x: ops.exp(ops.sin(x)), x)

    x = leaf(3)
    with opwright.no_grad():
        assert not fn(x).requires_grad
    expected = arrays([ops.exp(ops.sin(x)) * ops.cos(x)])
    assert_all_close(arrays(ir.grad(ir.trace(lambda x: fn(x).sum(), x))(x)), expected)
    assert_all_close(arrays(opwright.jvp(fn, [x], [ops.full_like(x.detach(), 1)])[1:]), expected)


def test_a_long_chain_is_freed_and_so_is_a_cycle(leaf):
    class Layer:
        def __call__(self, x):
            return ops.sin(x * 2)

    layer, x = Layer(), leaf(1)
    for _ in range(20_000):
        x = checkpoint(layer, x)
    layer.out, alive = x, weakref.ref(layer)
    del layer, x
    gc.collect()
    assert alive() is None


def test_a_state_repeats_the_draws():
    state = pickle.loads(pickle.dumps(opwright.get_rng_state()))
    expected = draw(), draw()
    opwright.seed(5)
    opwright.set_rng_state(state)
    assert (draw(), draw()) == expected and expected[0] != expected[1]


@pytest.mark.parametrize(
    ("state", "error"), [(None, TypeError), (1.0, TypeError), (-1, ValueError)]
)
def test_a_bad_state(state, error):
    with pytest.raises(error, match="set_rng_state: state"):
        opwright.set_rng_state(state)
