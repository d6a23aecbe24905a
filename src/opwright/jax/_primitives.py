"""A stage as a primitive of JAX's, with its rules.

Its derivative is a second primitive, which is linear in the tangents. The transpose of that is the
op's gradient, and its value is the transpose of the gradient again.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from opwright._call.boxed import NeedsData
from opwright._interop.batching import Batch
from opwright._interop.call import Call
from opwright._interop.plain import expect_formula, run_plain
from opwright._interop.shapes import Form, infer
from opwright._interop.structure import Structure
from opwright.jax import _handler, _meshes, _plan
from opwright.jax._arrays import JaxArrays
from opwright.jax._stages import Arrays, Stage, gradients, held_as, is_float, route_of

_call = Primitive("opwright_call")
_tangents = Primitive("opwright_tangents")
_call.multiple_results = _tangents.multiple_results = True


@functools.lru_cache(maxsize=1024)
def function_of(stage: Stage) -> Callable[..., Arrays]:
    """It takes the operands that are not blank."""

    def function(*arrays: jax.Array) -> Arrays:
        return list(_call.bind(*arrays, stage=stage))

    function.__name__ = stage.call.op.name
    compiled: Callable[..., Arrays] = jax.jit(function)
    return compiled


def _run(stage: Stage, arrays: Arrays) -> Arrays:
    return function_of(stage)(*arrays)


def _with_blanks(stage: Stage, given: Arrays, blank: Callable[[Form], Any]) -> list[Any]:
    rest = iter(given)
    return [blank(form) if form.blank else next(rest) for form in stage.operands]


def _zeros(form: Form) -> jax.Array:
    return jnp.zeros(form.shape, jax.dtypes.canonicalize_dtype(form.dtype))


def _types(*given: Any, stage: Stage) -> list[Any]:
    return [_meshes.result_type(r.shape, held_as(stage, r), given) for r in stage.results]


def _with_kernel(*arrays: jax.Array, stage: Stage) -> Arrays:
    key = _handler.register(stage.call.op.whole)
    plan = np.array(_plan.words(stage.call, stage.operands, stage.outputs), np.int64)
    types = _types(*map(jax.typeof, arrays), stage=stage)
    return list(jax.ffi.ffi_call(_handler.TARGET, types)(*arrays, op=key, plan=plan))


def as_plain(*arrays: jax.Array, stage: Stage) -> Arrays:
    call = stage.call
    expect_formula(call, "this device", "use jax.device_put(x, jax.devices('cpu')[0])")

    def describe(inner: Call, given: Arrays) -> tuple[Sequence[Form], Structure]:
        forms, places = infer(inner, stage.operands[: len(given)])
        return forms, places

    with jax.enable_x64(stage.x64):
        found = run_plain(JaxArrays(), call, _with_blanks(stage, arrays, _zeros), (), describe)
    return found


def _on_cuda(*arrays: jax.Array, stage: Stage) -> Arrays:
    return (_with_kernel if stage.call.runs_on_cuda else as_plain)(*arrays, stage=stage)


def _eagerly(*arrays: jax.Array, stage: Stage) -> Arrays:
    with jax.disable_jit(False):
        return _run(stage, arrays)


def _batch_call(arrays: Arrays, dims: Sequence[int | None], *, stage: Stage) -> tuple[Arrays, Any]:
    size = next(x.shape[dim] for x, dim in zip(arrays, dims, strict=True) if dim is not None)
    arrays = [
        x if dim is None else jnp.moveaxis(x, dim, 0) for x, dim in zip(arrays, dims, strict=True)
    ]
    call, has = stage.call, _with_blanks(stage, [dim is not None for dim in dims], lambda _: False)
    if batch := Batch.of(
        call, stage.outputs, range(len(call.pullbacks[-1].wanted)) if call.pullbacks else (), has
    ):

        def joined(given: Arrays) -> Arrays:
            pairs = zip(given, stage.operands, strict=True)
            operands = tuple(form._replace(shape=x.shape) for x, form in pairs)
            if call.pullbacks:
                results = tuple(operands[i] for i in call.pullbacks[-1].wanted)
            else:
                results = infer(call, operands)[0]
            kept = [x for x, form in zip(given, operands, strict=True) if not form.blank]
            return _run(stage._replace(operands=operands, results=results), kept)

        shapes = [each.shape for each in stage.results]
        return batch.run(
            JaxArrays(), joined, _with_blanks(stage, arrays, _zeros), has, size, shapes
        )

    def member(own: Arrays) -> Arrays:
        return _run(
            stage, [x if mine is None else mine for x, mine in zip(arrays, own, strict=True)]
        )

    batched = [None if dim is None else x for x, dim in zip(arrays, dims, strict=True)]
    return jax.lax.map(member, batched), [0] * len(stage.results)


class _Linear(NamedTuple):
    """A linear map from some tangents to others. Both functions take what was saved first."""

    forward: Callable[[Arrays, Arrays], Arrays]
    # None stands for zeros, going in and coming out.
    transpose: Callable[[Arrays, Arrays], Arrays]
    saved: int
    types: tuple[Any, ...]

    def __repr__(self) -> str:
        return "linear"


def _differentiate(primals: Arrays, given: Arrays, *, stage: Stage) -> tuple[Arrays, Arrays]:
    outputs = _call.bind(*primals, stage=stage)
    tangents = _with_blanks(
        stage, [None if type(t) is ad.Zero else t for t in given], lambda _: None
    )
    requires = tuple(
        t is not None and is_float(f) for t, f in zip(tangents, stage.operands, strict=True)
    )
    found = [ad.Zero(jax.typeof(each).to_tangent_aval()) for each in outputs]
    floats = [i for i, form in enumerate(stage.results) if is_float(form)]
    if not (any(requires) and floats):
        return outputs, found
    route = route_of(stage, requires)
    known = [*_with_blanks(stage, primals, lambda _: None), *outputs]
    kept = [i for i in route.saved if known[i] is not None]
    types = tuple(jax.typeof(outputs[i]) for i in floats)

    def transpose(saved: Arrays, incoming: Arrays) -> Arrays:
        held, arrived = (
            dict(zip(kept, saved, strict=True)),
            dict(zip(floats, incoming, strict=True)),
        )
        everything = [arrived.get(i) for i in range(len(stage.results))]
        each = gradients(_run, stage, route, [held.get(i) for i in route.saved], everything)
        return [each[i] for i in route.wanted]

    def forward(saved: Arrays, moves: Arrays) -> Arrays:
        reached = route.differentiable_outputs(stage.outputs)
        ones = [
            _meshes.filled(1, t) if i in reached else None
            for i, t in zip(floats, types, strict=True)
        ]
        _expect_differentiable(stage, route, tuple(i for i in floats if i in reached))
        first, pull = jax.vjp(functools.partial(transpose, saved), ones)
        (results,) = pull([None if g is None else t for g, t in zip(first, moves, strict=True)])
        # There is no telling here whether an output that has no derivative is used.
        return [
            _meshes.filled(math.nan, t) if r is None else r
            for r, t in zip(results, types, strict=True)
        ]

    linear = _Linear(forward, transpose, len(kept), types)
    moved = _tangents.bind(
        *(known[i] for i in kept), *(tangents[i] for i in route.wanted), linear=linear
    )
    for i, each in zip(floats, moved, strict=True):
        found[i] = each
    return outputs, found


def _expect_differentiable(stage: Stage, route: Any, reached: tuple[int, ...]) -> None:
    step = route.step(route.wanted, reached)
    operands = route.operands(step, stage.operands, stage.results, reached)
    try:
        if found := step.turned(infer(step.call, operands)[1], reached):
            infer(found[0], (*operands, *(stage.operands[i] for i in found[1])))
    except NeedsData:
        pass  # as a sparse gradient does; a real fault recurs when it runs
    except RuntimeError as error:
        raise NotImplementedError(
            f"{stage.call.op.name}: forward mode needs a gradient that is differentiable ({error})"
        ) from None


def _move_forward(*arrays: jax.Array, linear: _Linear) -> Arrays:
    return linear.forward(arrays[: linear.saved], arrays[linear.saved :])


def _transpose(incoming: Arrays, *arrays: Any, linear: _Linear) -> Arrays:
    given = [None if type(each) is ad.Zero else each for each in incoming]
    found = linear.transpose(arrays[: linear.saved], given)
    pairs = zip(arrays[linear.saved :], found, strict=True)
    return [*[None] * linear.saved, *(g if ad.is_undefined_primal(x) else None for x, g in pairs)]


def _differentiate_again(
    primals: Arrays, given: Arrays, *, linear: _Linear
) -> tuple[Arrays, Arrays]:
    moving = [i for i, each in enumerate(given) if type(each) is not ad.Zero]

    def function(*own: jax.Array) -> Arrays:
        chosen = dict(zip(moving, own, strict=True))
        return _move_forward(*(chosen.get(i, x) for i, x in enumerate(primals)), linear=linear)

    outputs, found = jax.jvp(function, [primals[i] for i in moving], [given[i] for i in moving])
    return outputs, found


def _batch_tangents(
    arrays: Arrays, dims: Sequence[int | None], *, linear: _Linear
) -> tuple[Arrays, Any]:
    size = next(x.shape[dim] for x, dim in zip(arrays, dims, strict=True) if dim is not None)
    count, axes = linear.saved, list(dims[: linear.saved])
    moves = [
        batching.bdim_at_front(x, dim, size)
        for x, dim in zip(arrays[count:], dims[count:], strict=True)
    ]

    def batched(function: Callable[[Arrays, Arrays], Arrays]) -> Callable[[Arrays, Arrays], Arrays]:
        mapped = jax.vmap(function, (axes, 0), axis_size=size)
        return lambda saved, rest: mapped(list(saved), list(rest))

    types = tuple(_meshes.stacked(each, size) for each in linear.types)
    whole = _Linear(batched(linear.forward), batched(linear.transpose), count, types)
    return _tangents.bind(*arrays[:count], *moves, linear=whole), [0] * len(types)


_call.def_impl(_eagerly)
_call.def_abstract_eval(_types)
mlir.register_lowering(_call, mlir.lower_fun(_with_kernel), platform="cpu")
mlir.register_lowering(_call, mlir.lower_fun(_on_cuda), platform="cuda")
mlir.register_lowering(_call, mlir.lower_fun(as_plain))
ad.primitive_jvps[_call] = _differentiate
batching.primitive_batchers[_call] = _batch_call

_tangents.def_impl(_move_forward)
_tangents.def_abstract_eval(lambda *_, linear: list(linear.types))
mlir.register_lowering(_tangents, mlir.lower_fun(_move_forward))
ad.primitive_jvps[_tangents] = _differentiate_again
ad.primitive_transposes[_tangents] = _transpose
batching.primitive_batchers[_tangents] = _batch_tangents
