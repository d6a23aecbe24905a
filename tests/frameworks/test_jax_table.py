"""Each kind of op through each of JAX's features, against the same in JAX's own ops."""

import copy
import functools
import inspect
import pickle

import numpy as np
import pytest

import opwright
from frameworks import kinds
from frameworks.kinds import FORMULAS, KINDS, of_arrays

jax = pytest.importorskip("jax")
jnp = jax.numpy
pytestmark = pytest.mark.builds
every_kind = pytest.mark.parametrize("name", KINDS)


@pytest.fixture(scope="module")
def library():
    with jax.enable_x64():
        yield kinds.load()


@pytest.fixture(scope="module")
def as_plain():
    """Once it is entered, formulas are compiled for the CPU as they are for any other device."""
    from jax.interpreters import mlir

    from opwright.jax import _primitives

    def lower_with(function):
        mlir.register_lowering(_primitives._call, mlir.lower_fun(function), platform="cpu")
        _primitives.function_of.cache_clear()
        jax.clear_caches()

    yield functools.partial(lower_with, _primitives.as_plain)
    lower_with(_primitives._with_kernel)


def pair_of(library, name):
    sample, kind = KINDS[name].sample(4), KINDS[name]
    ours, arrays = of_arrays(getattr(library.jax, name), sample)
    return ours, of_arrays(functools.partial(kind.reference, jnp), sample)[0], arrays


def assert_close(found, expected):
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-10), found, expected)


def floats(arrays):
    return tuple(i for i, each in enumerate(arrays) if each.dtype.kind == "f")


def loss_of(function):
    return lambda *arrays: sum(jnp.sin(each).sum() for each in function(*arrays))


def batch_of(x):
    return jnp.stack([x, x[::-1], x * 0.5 if x.dtype.kind == "f" else x * 0], -1)


def vmap_of_each(function, *arrays):
    results = [jax.vmap(function, -1)(*map(batch_of, arrays))]
    for i in {0, len(arrays) - 1}:
        dims = tuple(-1 if j == i else None for j in range(len(arrays)))
        results.append(jax.vmap(function, dims)(*arrays[:i], batch_of(arrays[i]), *arrays[i + 1 :]))
    return results


def first_alone(function, arrays):
    return lambda x: function(x, *arrays[1:])


def linearized(function, *arrays):
    out, linear = jax.linearize(first_alone(function, arrays), arrays[0])
    batched = jax.vmap(linear, -1)
    tangents = batch_of(arrays[0])
    return linear(arrays[0]), jax.linear_transpose(batched, tangents)(batched(tangents)), out


def nested(outer, inner):
    return lambda f, *x: outer(inner(loss_of(f), floats(x)), floats(x))(*x)


TRANSFORMS = {
    "value and grad": lambda f, *x: jax.value_and_grad(loss_of(f), floats(x))(*x),
    "jvp": lambda f, *x: jax.jvp(first_alone(f, x), x[:1], (jnp.cos(x[0]),)),
    "linearize": linearized,
    "jacfwd": lambda f, *x: jax.jacfwd(f, floats(x))(*x),
    "hessian": lambda f, *x: jax.hessian(loss_of(f), floats(x))(*x),
    "jacfwd twice": nested(jax.jacfwd, jax.jacfwd),
    "jacrev of jacfwd": nested(jax.jacrev, jax.jacfwd),
    "vmap of grad": lambda f, *x: vmap_of_each(jax.value_and_grad(loss_of(f), floats(x)), *x),
    "grad of vmap": lambda f, *x: jax.grad(loss_of(jax.vmap(jax.checkpoint(f), -1)), floats(x))(
        *map(batch_of, x)
    ),
}


def agree(library, name, features):
    ours, theirs, arrays = pair_of(library, name)

    def all_of(function):
        return jax.jit(lambda *x: {each: TRANSFORMS[each](function, *x) for each in features})

    assert_close(all_of(ours)(*arrays), all_of(theirs)(*arrays))


@every_kind
def test_transforms(library, name):
    agree(library, name, TRANSFORMS)


@pytest.mark.parametrize("name", ["snake", "cross_entropy", "cube"])
def test_transforms_without_jit(library, name):
    ours, theirs, arrays = pair_of(library, name)
    for feature in (TRANSFORMS["jvp"], TRANSFORMS["hessian"]):
        with jax.disable_jit():
            assert_close(feature(ours, *arrays), feature(theirs, *arrays))


def test_the_third_order_through_a_saved_statistic(library):
    ours, theirs, (logits, target) = pair_of(library, "cross_entropy")
    found = []
    for function in (ours, theirs):
        derivative = first_alone(loss_of(function), (logits, target[:1]))
        for _ in range(3):
            derivative = jax.jacrev(derivative)
        found.append(jax.jit(derivative)(logits[:1]))
    assert_close(*found)


@pytest.mark.parametrize("name", ["snake", "polar", "cross_entropy", "attention", "descend"])
def test_vmap_is_one_call(library, name):
    ours, _, arrays = pair_of(library, name)
    program = jax.jit(jax.vmap(ours, -1)).lower(*map(batch_of, arrays)).as_text()
    assert (program.count("custom_call"), program.count("while")) == (1, 0)


@every_kind
def test_functions_are_ordinary_python(library, name):
    function = getattr(library.jax, name)
    assert function is opwright.jax.wrap(getattr(library, name))
    assert pickle.loads(pickle.dumps(function)) is function is copy.deepcopy(function)
    names = [each.name for each in opwright.schema(getattr(library, name)).arguments]
    assert list(inspect.signature(function).parameters) == names


@every_kind
@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_other_devices(library, name, platform):
    ours, _, arrays = pair_of(library, name)
    traced = jax.jit(jax.value_and_grad(loss_of(ours))).trace(*arrays)
    if KINDS[name].is_formula:
        assert "custom_call" not in traced.lower(lowering_platforms=(platform,)).as_text()
        return
    with pytest.raises(
        ValueError, match=f"{name}: .* no kernel for this device; use jax.device_put"
    ):
        traced.lower(lowering_platforms=(platform,))


@pytest.mark.parametrize("name", ["once", "never"])
def test_forward_mode_needs_a_gradient_that_is_differentiable(library, name):
    with pytest.raises(NotImplementedError, match=f"{name}: forward mode needs"):
        jax.jvp(getattr(library.jax, name), (1.0,), (1.0,))


def test_a_gradient_that_is_written_by_hand_holds_in_forward_mode(library):
    assert jax.jvp(library.jax.rounded, (1.25,), (3.0,)) == (1, 3)


# These come last, as the fixture lasts until the end of the module.
@pytest.mark.parametrize("name", FORMULAS)
def test_transforms_where_there_is_no_kernel(library, name, as_plain):
    as_plain()
    ours, _, arrays = pair_of(library, name)
    assert "custom_call" not in jax.jit(ours).lower(*arrays).as_text()
    agree(library, name, ["value and grad", "jvp", "hessian", "vmap of grad"])
    expected = TRANSFORMS["value and grad"](ours, *arrays)
    with jax.enable_x64(False):
        found = TRANSFORMS["value and grad"](ours, *arrays)
    jax.tree.map(
        functools.partial(np.testing.assert_allclose, atol=1e-4, rtol=1e-4), found, expected
    )


def test_without_a_kernel_a_bad_index_gives_nans_and_an_ignored_one_nothing(library, as_plain):
    as_plain()
    logits = jnp.array([[0.0, 0.0], [np.nan, np.inf]])
    loss = loss_of(lambda x, target: [library.jax.cross_entropy(x, jnp.array(target))])
    assert jnp.isnan(loss(logits[:1], [2]))
    assert jnp.isfinite(jax.hessian(loss)(logits, [1, -100])).all()
