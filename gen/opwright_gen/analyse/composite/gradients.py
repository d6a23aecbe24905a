"""The gradient functions of composite ops, which run the op's steps again."""

from __future__ import annotations

from opwright_gen.analyse.function import Function, Origin, Role
from opwright_gen.diagnostics import LocatedError, text_at
from opwright_gen.model import GRAD, Entry, ForwardLine, Kind, Output, Parameter


def derive_gradient(function: Function) -> Entry:
    """The backward entry that `backward : auto` stands for."""
    entry = function.entry
    assert entry.backward
    at = entry.backward.at
    inputs = [arg for arg in entry.inputs if arg.name not in entry.zero_grad]
    if not inputs:
        raise LocatedError(at, f"'{entry.name}' has no input to differentiate")
    seeds = []
    for output in function.visible_outputs:
        name, kind = output.name + GRAD, Kind.TENSORS if output.is_list else Kind.TENSOR
        if name in entry.by_name:
            raise LocatedError(entry.by_name[name].name.at, f"'auto' needs the name '{name}'")
        seeds.append(Parameter(text_at(name, at), kind, kind.value))
    optional = [name for name in entry.optional if name in entry.by_name]
    optional += [text_at(arg.name + GRAD, at) for arg in inputs if arg.name in entry.optional]
    optional += [
        seed.name for seed in seeds if len(seeds) > 1 or seed.name[: -len(GRAD)] in entry.optional
    ]
    return Entry(
        text_at(entry.name + GRAD, at),
        entry.family,
        (*entry.inputs, *seeds, *entry.attributes),
        tuple(Output(text_at(arg.name + GRAD, at), arg.is_list) for arg in inputs),
        ForwardLine(entry.name),
        optional=tuple(optional),
        steps=text_at("auto", at),
        support_dygraph_mode=entry.support_dygraph_mode,
    )


def check_rerun(gradient: Function) -> None:
    """A gradient can repeat the forward's call only if it has the same arguments."""
    entry, forward, match = gradient.entry, gradient.forward, gradient.match
    assert entry.steps and forward and match
    at, name = entry.steps.at, forward.entry.name
    if not forward.entry.steps or forward.is_gradient:
        raise LocatedError(at, f"'auto' needs '{name}' to be a composite op")
    if forward.entry.steps_by_hand and not forward.is_pure:
        raise LocatedError(at, f"'auto' would run '{name}' again, so that needs 'pure : true'")
    if impure := next((each for each in forward.parts if not each.is_pure), None):
        message = f"'auto' would run '{name}' again, but '{impure.name}' is not pure"
        raise LocatedError(at, f"{message}; without 'backward', autograd goes through its steps")
    groups = (Origin.INPUT, forward.entry.inputs), (Origin.ATTRIBUTE, forward.entry.attributes)
    for origin, args in groups:
        for position, arg in enumerate(args):
            own = entry.by_name.get(match.names.get(Role(origin, position), ""))
            if own is None or own.kind is not arg.kind or own.name in entry.no_need_buffer:
                message = f"'auto' runs '{name}' again, so it needs '{arg.spelling} {arg.name}'"
                raise LocatedError(at, f"{message}{' with its data' * arg.is_tensor}")
    for arg in entry.attributes:
        if arg.name not in match.roles:
            raise LocatedError(
                arg.name.at, f"'auto' would ignore '{arg.name}', which '{name}' lacks"
            )
