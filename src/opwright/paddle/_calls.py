"""A call under Paddle's eager autograd."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import paddle
from paddle.base.core import set_eval_frame
from paddle.jit.marker import force_dynamic

from opwright import _core
from opwright._call.attributes import NO_GRADIENT, Held
from opwright._interop.backward import Route
from opwright._interop.call import Call, Op
from opwright._interop.plain import expect_formula, run_plain
from opwright._interop.shapes import Form, infer
from opwright._interop.sharing import dtype_error, kind_error, ops_of
from opwright._interop.structure import Structure
from opwright.paddle._arrays import DTYPES, PaddleArrays

_EXCHANGE = paddle.Tensor.__dlpack_c_exchange_api__


def functions_of(module: str, names: Iterable[str]) -> dict[str, Callable[..., Any]]:
    def function_of(op: Op) -> Callable[..., Any]:
        return lambda inputs, attributes, needs=None: _call(op, inputs, attributes, needs)

    return {name: function_of(op) for name, op in ops_of(module, names).items()}


@force_dynamic
def _call(op: Op, inputs: Sequence[Any], attributes: tuple[Any, ...], needs: Any) -> Any:
    """`to_static` ends its graph here, and must not translate the functions below either."""
    translator = set_eval_frame(None)
    try:
        if not paddle.in_dynamic_mode():
            raise NotImplementedError(
                f"{op.name}: static graphs are not supported; call it in dynamic mode, or under "
                "to_static with full_graph=False"
            )
        if op.numbers and op.numbers.found_in(inputs):
            given = [each for each in inputs if isinstance(each, paddle.Tensor)]
            xp = PaddleArrays(_other_place(given) or "cpu")
            return op.numbers.call(xp, lambda made: _call(op, made, attributes, needs), inputs)
        call, tensors = op.bind(inputs, attributes, needs, _plain)
        for position, tensor in enumerate(tensors):
            _check(call, position, tensor)
        outputs, structure = _apply(call, tensors, _draw_seed)
        return op.results(structure, outputs)
    finally:
        set_eval_frame(translator)


def _plain(value: Any) -> Any:
    if isinstance(value, paddle.Tensor):
        obstacle = None if value.stop_gradient or value.is_integer() else NO_GRADIENT
        if not value.is_dense() or (0 not in value.shape and not value._is_initialized()):
            obstacle = "must be dense, and have values"
        # NumPy has no bfloat16.
        source = value.astype("float32") if value.dtype == paddle.bfloat16 else value
        return Held(tuple(value.shape), _plain(value.dtype), lambda: source.tolist(), obstacle)
    return str(value).removeprefix("paddle.") if isinstance(value, paddle.dtype) else value


def _check(call: Call, position: int, tensor: Any) -> None:
    name = call.name_of(position)
    if not isinstance(tensor, paddle.Tensor):
        raise kind_error(name, "a paddle.Tensor", tensor)
    if not tensor.is_dense():
        raise ValueError(f"{name} must be dense; call .to_dense()")
    if 0 not in tensor.shape and not tensor._is_initialized():
        raise ValueError(f"{name} holds no data; initialise it first")
    if tensor.dtype not in DTYPES:
        raise dtype_error(name, tensor.dtype)


def _requires_grad(tensor: Any) -> bool:
    return not tensor.stop_gradient and DTYPES[tensor.dtype].is_floating


def _apply(call: Call, tensors: list[Any], seed: Any) -> tuple[Sequence[Any], Structure]:
    requires = tuple(map(_requires_grad, tensors))
    if not (paddle.is_grad_enabled() and any(requires)):
        return _run(call, tensors, seed)[:2]
    if call.op.schema.forward and (place := _other_place(tensors)):
        return _as_plain(call, tensors, place, is_differentiated=True)
    state = _State(call, seed, requires)
    # `paddle.grad` rejects a gradient that it did not ask for, and a PyLayer cannot tell which.
    # But of a lone list it looks only at the first member, and an iterator it does not see.
    tracked = [_never_asked_for(), *itertools.compress(tensors, requires)]
    outputs = _Layer.apply(state, iter(tensors), tracked)
    # One hook is enough, as it runs even if its own output gets no gradient.
    for each in itertools.islice(filter(_requires_grad, outputs), 1):
        each.register_hook(functools.partial(_expect_unspent, call.op.name, state.context))
    return outputs, state.structure


@functools.cache
def _never_asked_for() -> Any:
    return paddle.to_tensor(0.0, place="cpu", stop_gradient=False)


def _expect_unspent(name: str, context: weakref.ref[Any], gradient: Any) -> None:
    """`backward` frees a PyLayer's context, and would crash if it came there again."""
    if context() is None:
        raise RuntimeError(
            f"{name}: Paddle runs backward() through a wrapped op only once, even with "
            "retain_graph; use paddle.grad for the earlier passes, or run the forward pass again"
        )


def _draw_seed() -> int:
    """From Paddle's generator, which `paddle.seed` sets."""
    return int(paddle.randint(0, 2**31 - 1, [1]).item())


def _run(call: Call, tensors: Sequence[Any], seed: Any) -> tuple[tuple[Any, ...], Structure, Any]:
    """`seed` is a number, or the function that draws one if the op turns out to need it."""
    if place := _other_place(tensors):
        return *_as_plain(call, tensors, place, is_differentiated=False), seed
    return _core.run_lent(_EXCHANGE, call.function, tuple(tensors), seed)


def _other_place(tensors: Sequence[Any]) -> Any:
    return next((each.place for each in tensors if not each.place.is_cpu_place()), None)


def _describe(call: Call, tensors: Sequence[Any]) -> tuple[Sequence[Form], Structure]:
    return infer(call, tuple(Form(tuple(t.shape), DTYPES[t.dtype].name) for t in tensors))


def _as_plain(
    call: Call, tensors: Sequence[Any], place: Any, is_differentiated: bool
) -> tuple[tuple[Any, ...], Structure]:
    expect_formula(call, str(place), "call .cpu() on them")
    with paddle.amp.auto_cast(False):
        found = run_plain(PaddleArrays(place), call, tensors, (), _describe, is_differentiated)
    return tuple(each.clone() for each in found), _describe(call, tensors)[1]


class _State:
    """What forward is told, and leaves for its caller and for backward."""

    context: weakref.ref[Any]
    structure: Structure
    route: Route
    forms: list[tuple[Any, Any, Any]]
    marks: dict[int, tuple[int, weakref.ref[Any]]]
    """For each tensor that is kept, its version and itself."""

    def __init__(self, call: Call, seed: Any, requires: tuple[bool, ...]) -> None:
        self.call = call
        self.seed = seed
        self.requires = requires

    @property
    def reads_outputs(self) -> bool:
        return any(i >= len(self.requires) for i in self.route.saved)

    def keep(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
        # An output's history would make a cycle that nothing frees. The inputs can give it again.
        known = (*inputs, *(each.detach() for each in outputs))
        kept = sorted({*self.route.saved, *range(len(inputs) if self.reads_outputs else 0)})
        self.forms = [(each.shape, each.dtype, each.place) for each in known]
        self.marks = {i: (known[i].inplace_version, weakref.ref(known[i])) for i in kept}
        return [known[i] for i in kept]

    def saved(self, kept: Sequence[Any]) -> list[Any]:
        """What the route reads, and with its history if this pass is recorded."""
        name, count, recorded = self.call.op.name, len(self.requires), paddle.is_grad_enabled()
        known = dict(zip(self.marks, kept, strict=True))
        for i in known if recorded else self.route.saved:
            version, original = self.marks[i]
            # Paddle checks this for its own ops, but not for a PyLayer.
            if known[i].inplace_version > version:
                raise RuntimeError(f"{name}: a tensor that its gradient needs was changed in place")
            if recorded and i < count and self.requires[i] and known[i] is not original():
                raise RuntimeError(
                    f"{name}: saved_tensors_hooks lost the history that create_graph needs; "
                    "call the op outside the hooks"
                )
        if recorded and self.reads_outputs:
            outputs, _ = _apply(self.call, [known[i] for i in range(count)], self.seed)
            known.update(enumerate(outputs, count))
        return [known[i] for i in self.route.saved]


class _Layer(paddle.autograd.PyLayer):
    @staticmethod
    def forward(context: Any, state: _State, given: Iterator[Any], _: Any) -> tuple[Any, ...]:
        tensors = list(given)
        outputs, state.structure, state.seed = _run(state.call, tensors, state.seed)
        state.route = Route.of(state.call, state.structure, state.requires)
        state.context = weak = weakref.ref(context)
        context.state = state
        # After an error Paddle keeps this function for ever, so it must not keep the context.
        context.backward = lambda *incoming: _Layer.backward(weak(), *incoming)
        context.save_for_backward(*state.keep(tensors, outputs))
        context.set_materialize_grads(False)
        context.mark_non_differentiable(*[t for t in outputs if not DTYPES[t.dtype].is_floating])
        # A PyLayer must return something, even if every gradient in it is absent.
        return outputs or (_zeros([], paddle.float32, "cpu"),)

    @staticmethod
    def backward(context: Any, *incoming: Any) -> tuple[list[Any]]:
        state: _State = context.state
        route, forms = state.route, state.forms
        saved = state.saved(context.saved_tensor() if state.marks else ())
        gradients = [None] * route.input_count
        reached = tuple(i for i, each in enumerate(incoming) if each is not None)
        if reached:
            step = route.step(route.wanted, reached)
            tensors = step.inputs(saved, incoming, forms, _zeros)
            results, structure = _apply(step.call, tensors, state.seed)
            gradients = step.place(structure, results)
        return ([None, *(_conform(gradients[i], *forms[i]) for i in route.wanted)],)


def _zeros(shape: Any, dtype: Any, place: Any) -> Any:
    return paddle.zeros(shape, dtype, device=place)


def _conform(gradient: Any, shape: Any, dtype: Any, place: Any) -> Any:
    """Paddle takes a gradient as it comes, and must have one for each input that requires it."""
    if gradient is None:
        return _zeros(shape, dtype, place)
    return gradient if gradient.dtype == dtype else gradient.astype(dtype)
