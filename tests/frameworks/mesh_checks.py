"""Wrapped ops on several of JAX's devices. test_jax_meshes.py runs these in a new process."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P

import opwright
from opwright import ops

jax.config.update("jax_num_cpu_devices", 4)
wrap = opwright.jax.wrap
OURS, THEIRS = (wrap(ops.multiply), wrap(ops.tanh)), (jnp.multiply, jnp.tanh)
SHARED, SPLIT = P(), P("i")
X, W = np.arange(1, 5, dtype=np.float32) / 4, np.float32([0.5])


def mesh_of(kind):
    return jax.make_mesh((2, 2), ("i", "j"), (kind, kind))


def agree(program, *args):
    got, expected = (program(*functions)(*args) for functions in (OURS, THEIRS))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-5), got, expected)


def mapped(body, specs=(SHARED, SPLIT), out=SPLIT, **options):
    mesh = mesh_of(AxisType.Auto)
    return jax.shard_map(body, mesh=mesh, in_specs=specs, out_specs=out, **options)


def total(function):
    return lambda w, x: function(w, x).sum()


def scanned(f):
    return lambda w, x: jax.lax.scan(lambda _, each: (None, f(w, each)), None, x)[1][:, 0]


TRANSFORMS = {
    "values": mapped,
    "gradients": lambda f: jax.grad(total(mapped(f)), (0, 1)),
    "unchecked": lambda f: jax.grad(total(mapped(f, check_vma=False))),
    "some axes manual": lambda f: jax.grad(total(mapped(f, axis_names={"i"}))),
    "second order": lambda f: jax.jacrev(jax.grad(total(mapped(f))), (0, 1)),
    "gradient inside": lambda f: mapped(jax.grad(total(f), (0, 1)), out=(P(), P("i"))),
    "summed inside": lambda f: jax.grad(
        mapped(lambda w, x: jax.lax.psum(f(w, x).sum(), "i"), out=P())
    ),
    "vmap inside": lambda f: jax.grad(total(mapped(jax.vmap(f, (None, 0))))),
    "scan inside": lambda f: jax.grad(total(mapped(scanned(f)))),
    "checkpoint inside": lambda f: jax.grad(total(mapped(jax.checkpoint(f)))),
    "jvp": lambda f: lambda w, x: jax.jvp(mapped(f), (w, x), (w + 1, x * x)),
    "jvp inside": lambda f: mapped(lambda w, x: jax.jvp(f, (w, x), (w + 1, x * x))[1]),
    "hessian": lambda f: jax.hessian(total(mapped(f)), (0, 1)),
    "gradient of jacfwd inside": lambda f: jax.grad(total(mapped(jax.jacfwd(f)))),
    "an axis each": lambda f: jax.grad(
        lambda w, x: mapped(f, (P("j"), P("i")), P(("i", "j")))(jnp.append(w, 2 * w), x).sum(),
        (0, 1),
    ),
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_shard_map(transform):
    agree(lambda multiply, tanh: jax.jit(transform(lambda w, x: tanh(multiply(x, w)))), W, X)


def test_shard_map_without_jit():
    gradient = jax.grad(total(mapped(OURS[0])))(np.float32([2]), X * 4)
    assert gradient.tolist() == [10]


def test_a_result_that_varies_cannot_pass_for_a_shared_one():
    with pytest.raises(ValueError, match="out_specs"):
        jax.jit(mapped(OURS[0], out=P()))(W, X)


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_sharded_arrays(kind):
    def program(multiply, tanh):
        gradients = jax.grad(lambda w, x: tanh(multiply(x, w)).sum(), (0, 1))
        second = jax.value_and_grad(lambda *a: sum(g.sum() for g in gradients(*a)), (0, 1))
        return jax.jit(lambda *a: (second(*a), jax.jvp(gradients, a, a)))

    mesh = mesh_of(kind)
    x = jax.device_put(X, jax.NamedSharding(mesh, P("i")))
    np.testing.assert_allclose(OURS[1](x), np.tanh(X), rtol=1e-6)
    with jax.set_mesh(mesh):
        agree(program, W, x)


def test_a_carry_stays_split():
    def program(multiply, tanh):
        def total(x):
            return jax.lax.scan(lambda c, _: (tanh(multiply(W, c)), None), x, length=2)[0].sum()

        return jax.value_and_grad(total)

    with jax.set_mesh(mesh_of(AxisType.Explicit)):
        agree(program, jax.device_put(X, P("i")))


def test_symbolic_shapes_are_refused():
    x = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), "float32")
    with pytest.raises(NotImplementedError, match="tanh: x has a symbolic shape"):
        jax.export.export(jax.jit(OURS[1]))(x)


def test_parts_of_a_sum():
    with jax.set_mesh(mesh_of(AxisType.Explicit)):
        x = jax.device_put(X, P("i"))
        parts = jnp.einsum("a,a->", x, x, out_sharding=P(unreduced={"i"}))
        np.testing.assert_allclose(OURS[1](parts), np.tanh(X @ X), rtol=1e-6)
        with pytest.raises(ValueError, match="tanh: x is only a part of a sum"):
            jax.jit(jax.shard_map(OURS[1], out_specs=P()))(parts)
