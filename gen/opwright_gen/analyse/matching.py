"""Fits a backward entry to its forward: to the `forward` line by position, and from it by name.

A mismatch is a warning, and may leave the gradient out. A slip from mistakes.py is an error.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from opwright_gen.analyse.function import Function, Match, Origin, Role
from opwright_gen.analyse.list_sizes import with_own_sizes
from opwright_gen.analyse.mistakes import check_mistakes
from opwright_gen.diagnostics import LocatedError, Report, Text, suggest
from opwright_gen.load.files import is_lenient
from opwright_gen.model import GRAD, NUMBERS, Constant, Entry, Invocation, Kind, Output, Parameter


def converts(source: Kind, target: Kind) -> bool:
    return source is target or (source in NUMBERS and target in NUMBERS)


def link_backward(backward: Function, forward: Function, report: Report) -> None:
    backward.forward = forward
    backward.defaults = {arg.name: arg.default for arg in backward.entry.args if arg.default}
    try:
        match = _match(backward.entry, forward, report)
    except LocatedError as error:
        _leave_out(backward, error, report)
        return
    try:
        check_mistakes(backward.entry, forward, match)
        backward.entry = with_own_sizes(backward.entry, forward.entry, match)
    except LocatedError as error:
        if is_lenient(error.at.source.path):
            _leave_out(backward, error, report)
        else:
            backward.fault = error.message
            report.error(error.at, error.message)
        return
    backward.match = match
    for name, role in backward.match.roles.items():
        if role.origin is Origin.ATTRIBUTE:
            backward.defaults.pop(name, None)
            default = forward.defaults.get(forward.entry.attributes[role.position].name)
            if default and (value := _as_kind(default, backward.entry.by_name[name].kind)):
                backward.defaults[name] = value
    _check_composite(backward, report)
    _check_output_grads(backward, backward.match, report)


def _leave_out(backward: Function, error: LocatedError, report: Report) -> None:
    backward.fault = error.message
    report.warn(error.at, f"{error.message}; '{backward.entry.name}' is left out")


def _as_kind(default: Constant, kind: Kind) -> Constant | None:
    value = default.value
    if default.kind is kind or kind is Kind.SCALAR:
        return Constant(kind, value)
    assert isinstance(value, int | float)
    if kind is Kind.FLOAT:
        return Constant(kind, float(value))
    if not float(value).is_integer() or abs(value) >= 2 ** (31 if kind is Kind.INT else 63):
        return None
    return Constant(kind, bool(value) if kind is Kind.BOOL else int(value))


def _match(entry: Entry, lower: Function, report: Report) -> Match:
    line, forward = entry.forward, lower.entry
    assert line
    if line.args is not None:
        _compare_line(line.name, line.args, line.outputs, forward, report)
    args = forward.args if line.args is None else line.args
    outputs = line.outputs or forward.outputs
    count = len(forward.inputs)
    offered = {str(each.name): Role(Origin.OUTPUT, i) for i, each in enumerate(outputs)}
    for i, arg in enumerate(args):
        offered[arg.name] = (
            Role(Origin.INPUT, i) if i < count else Role(Origin.ATTRIBUTE, i - count)
        )
    offered |= {each.name + GRAD: Role(Origin.GRADIENT, i) for i, each in enumerate(outputs)}

    roles: dict[str, Role] = {}
    for arg in entry.args:
        if role := _role_of(arg, entry, forward, offered, report):
            roles[arg.name] = role
    if not any(role.origin is Origin.GRADIENT for role in roles.values()):
        raise LocatedError(entry.name.at, f"'{entry.name}' takes no gradient of an output")
    gradients = {arg.name + GRAD: i for i, arg in enumerate(args[:count])}
    for output in entry.outputs:
        if output.name not in gradients:
            hint = suggest(output.name, gradients)
            message = f"'{output.name}' is not the gradient of an input of '{line.name}'{hint}"
            raise LocatedError(output.name.at, message)
        _check_target(output, args[gradients[output.name]], entry, forward)
    return Match(offered, roles, tuple(gradients[output.name] for output in entry.outputs))


def _compare_line(
    name: Text, args: Sequence[Parameter], outputs: Sequence[Output], op: Entry, report: Report
) -> None:
    for what, ours, theirs in (("arguments", args, op.args), ("outputs", outputs, op.outputs)):
        if len(ours) != len(theirs):
            message = f"'forward' gives '{name}' {len(ours)} {what}, but it has {len(theirs)}"
            raise LocatedError(name.at, message)
    for ours_, theirs_ in zip(outputs, op.outputs, strict=True):
        if ours_.is_list != theirs_.is_list:
            message = f"'{ours_.name}' is a list in only one of 'forward' and '{name}'"
            raise LocatedError(ours_.name.at, message)
    for arg, own in zip(args, op.args, strict=True):
        types = (
            f"'forward' gives '{arg.name}' the type {arg.spelling}, but '{name}' has {own.spelling}"
        )
        if not converts(own.kind, arg.kind):
            raise LocatedError(arg.name.at, types)
        if arg.spelling != own.spelling:
            report.warn(arg.name.at, types)
        elif arg.default and own.default and repr(arg.default) != repr(own.default):
            if arg.default != own.default:
                message = f"'{name}' has another default for '{arg.name}', which is the one used"
                report.warn(arg.name.at, message)
    for names in ([each.name for each in args], [each.name for each in outputs]):
        if twice := next((each for i, each in enumerate(names) if each in names[:i]), None):
            raise LocatedError(twice.at, f"'forward' has '{twice}' twice")
    # Higher orders have to rename, as a name that ends in _grad has a meaning of its own.
    if op.is_backward:
        return
    groups: list[tuple[Sequence[Parameter | Output], Sequence[Parameter | Output]]]
    groups = [(args, op.args), (outputs, op.outputs)]
    for written, actual in groups:
        actual_names = [each.name for each in actual]
        for each, own_ in zip(written, actual, strict=True):
            if each.name == own_.name:
                continue
            message = f"'forward' calls it '{each.name}', but '{name}' calls it '{own_.name}'"
            if each.name in actual_names:
                raise LocatedError(each.name.at, f"{message}, and has '{each.name}' elsewhere")
            if not (isinstance(own_, Output) and own_.is_numbered):
                report.warn(each.name.at, message)


def _role_of(
    arg: Parameter, entry: Entry, forward: Entry, offered: dict[str, Role], report: Report
) -> Role | None:
    role = offered.get(arg.name)
    name, at = arg.name, arg.name.at
    if role is None or arg.is_tensor == (role.origin is Origin.ATTRIBUTE):
        if not arg.is_tensor and arg.default:
            return None
        fitting = [n for n, r in offered.items() if arg.is_tensor != (r.origin is Origin.ATTRIBUTE)]
        what = "an input, output or output gradient" if arg.is_tensor else "an attribute"
        raise LocatedError(
            at, f"'{name}' is not {what} of '{forward.name}'{suggest(name, fitting)}"
        )
    source: Parameter | Output
    if role.origin is Origin.ATTRIBUTE:
        source = forward.attributes[role.position]
        if not converts(source.kind, arg.kind):
            message = (
                f"'{name}' has the type {arg.spelling}, but {source.spelling} in '{forward.name}'"
            )
            raise LocatedError(at, message)
        return role
    source = (forward.inputs if role.origin is Origin.INPUT else forward.outputs)[role.position]
    if source.is_list != arg.is_list:
        raise LocatedError(at, f"'{name}' is a list in only one of this entry and '{forward.name}'")
    if (
        role.origin is Origin.INPUT
        and source.name in forward.optional
        and name not in entry.optional
    ):
        report.warn(at, f"'{name}' is optional in '{forward.name}', but required here")
    return role


def _check_target(output: Output, target: Parameter, entry: Entry, forward: Entry) -> None:
    at, is_saved = output.name.at, target.name in entry.by_name
    if output.is_list != target.is_list:
        raise LocatedError(at, f"only one of '{output.name}' and '{target.name}' is a list")
    if output.is_list and not output.size and not is_saved:
        raise LocatedError(at, f"the list '{output.name}' needs a size")
    if entry.formula and len(forward.inputs) > 1 and not is_saved:
        message = (
            f"'{output.name}' is summed to the shape of '{target.name}', which must be in 'args'"
        )
        raise LocatedError(at, message)


def _bad_name(call: Invocation, known: Collection[str], key: str, report: Report) -> str | None:
    fault = None
    for arg in call.args:
        if arg.operator == "name" and arg.value in known:
            continue
        fault = f"'{key}' takes only names"
        if arg.operator == "name":
            fault = f"'{key}' passes '{arg.value}', which this entry does not have"
            fault += suggest(str(arg.value), known)
        report.warn(
            arg.at,
            f"{fault.rstrip('?') + '?' if '?' in fault else fault + ';'} the rule is left out",
        )
    return fault


def _check_composite(function: Function, report: Report) -> None:
    entry = function.entry
    if entry.composite is None:
        return
    expected = [arg.name for arg in entry.args] + [output.name for output in entry.outputs]
    function.rule_fault = _bad_name(entry.composite, expected, "composite", report)
    if function.rule_fault:
        if not (entry.kernel or entry.invoke or entry.formula):
            function.fault = function.rule_fault
    elif [arg.value for arg in entry.composite.args] != expected:
        message = f"a rule is given every argument and then every output: ({', '.join(expected)})"
        report.warn(entry.composite.name.at, message)


def _check_output_grads(function: Function, match: Match, report: Report) -> None:
    entry = function.entry
    if entry.output_grads is None:
        return
    outputs = [output.name for output in entry.outputs]
    if _bad_name(entry.output_grads, [*match.offered, *outputs], "output_grads", report):
        return
    names = [str(arg.value) for arg in entry.output_grads.args]
    roles = {name: match.offered[name] for name in names if name not in outputs}
    incoming = [name for name, role in roles.items() if role.origin is Origin.GRADIENT]
    if not incoming or len(roles) == len(names) or len(set(names)) < len(names):
        message = "'output_grads' takes an output's gradient and an input's, each once"
    elif taken := [name for name in incoming if name in match.roles]:
        message = f"'output_grads' takes '{taken[0]}', which the entry itself takes"
    else:
        function.extra_roles = roles
        return
    report.warn(entry.output_grads.name.at, f"{message}; the rule is left out")
