"""Checks an `invoke` against the op or the hand-written function that it names."""

from __future__ import annotations

from opwright_gen.analyse.function import Function
from opwright_gen.analyse.matching import converts
from opwright_gen.constants import check_fraction_is_kept
from opwright_gen.diagnostics import LocatedError
from opwright_gen.model import Entry, Expression
from opwright_gen.typing_rules import as_constant, kind_of


def output_index(argument: Expression, entry: Entry) -> int | None:
    """Which output the argument is, if the function is to write to one."""
    if argument.operator != "name" or argument.value in entry.by_name:
        return None
    return next((i for i, each in enumerate(entry.outputs) if each.name == argument.value), None)


def check_invoke(function: Function, target: Function | None) -> None:
    entry = function.entry
    assert entry.invoke
    name, args = entry.invoke.name, entry.invoke.args
    if target is None:
        written = [index for arg in args if (index := output_index(arg, entry)) is not None]
        for arg in args:
            if output_index(arg, entry) is None:
                kind_of(arg, entry)
        if written and sorted(written) != list(range(len(entry.outputs))):
            raise LocatedError(name.at, f"'{name}' must be given each output once, or none of them")
        for output in entry.outputs if written and not entry.is_backward else ():
            if output.is_list and not output.size:
                raise LocatedError(output.name.at, f"the list '{output.name}' needs a size")
        return
    params = target.entry.args
    if len(args) > len(params):
        raise LocatedError(name.at, f"'{name}' takes {len(params)} arguments, not {len(args)}")
    for param in params[len(args) :]:
        if param.name not in target.defaults:
            raise LocatedError(name.at, f"'{name}' needs its argument '{param.name}'")
    for arg, param in zip(args, params, strict=False):
        for division in arg.divisions() if param.takes_fractions else ():
            if not any(each in entry.by_name for each in division.names()):
                if as_constant(division):
                    check_fraction_is_kept(division)
        if not any(each in entry.by_name for each in arg.names()) and as_constant(arg, param.kind):
            continue
        if not converts(kind := kind_of(arg, entry), param.kind):
            message = f"'{name}' takes {param.spelling} for '{param.name}', not {kind.value}"
            raise LocatedError(arg.at, message)
    if [each.is_list for each in target.visible_outputs] != [
        each.is_list for each in entry.outputs
    ]:
        raise LocatedError(name.at, f"'{name}' does not return the outputs of '{entry.name}'")
    if entry.zero_grad and not entry.backward and not entry.is_backward:
        message = f"'zero_grad' needs a 'backward', as the gradient is otherwise that of '{name}'"
        raise LocatedError(entry.zero_grad[0].at, message)
    if function.is_eager and not target.is_eager:
        raise LocatedError(name.at, f"'{name}' has no eager code, as it lacks support_dygraph_mode")
