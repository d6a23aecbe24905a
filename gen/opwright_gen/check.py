"""Checks of one entry on its own: that its names exist, and that its keys fit together."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace

from opwright_gen.diagnostics import LocatedError, Report, Text, suggest, text_at
from opwright_gen.dtypes import DTYPE_GROUPS, DTYPES
from opwright_gen.formula_lists import check_lists, with_list_sizes
from opwright_gen.load import Loaded
from opwright_gen.model import Constant, Entry, Kernel, Kind, Pairs
from opwright_gen.spelling import python_name
from opwright_gen.typing_rules import kind_of

_FOR_KERNELS = (
    *("infer_meta", "view", "dtypes", "strided", "native_16bit", "promote_integers"),
    *("support_trans_dtype", "spmd_rule"),
)


def check(loaded: Loaded, report: Report) -> tuple[list[Entry], set[str]]:
    """The sound entries, and the names of those with errors."""
    entries, broken = [], set()
    shaped = _with_shapes([draft.entry for draft in loaded.drafts if draft.entry])
    for draft in loaded.drafts:
        entry, found = draft.entry, draft.found
        if entry and entry.shapes is None and entry.full_name in shaped:
            entry = replace(entry, shapes=text_at("", entry.name.at))
        if entry:
            entry = with_list_sizes(_without_stale_infer_meta(entry, found))
            check_entry(entry, found, draft.complete)
        report.adopt(found, draft.excuse)
        if entry and not found.errors:
            entries.append(entry)
        elif draft.name:
            broken.add(draft.name)
    return entries, broken


def _with_shapes(entries: list[Entry]) -> set[str]:
    """A gradient has its forward's shapes, unless something else describes its outputs."""
    shaped = {entry.full_name for entry in entries if entry.shapes}
    heirs = {
        entry.full_name: entry.family.prefix + entry.forward.name
        for entry in (entries if shaped else ())
        if entry.forward and (entry.formula or (entry.kernel and not entry.infer_meta))
    }
    while found := {n for n, lower in heirs.items() if {lower, f"{lower}_"} & shaped} - shaped:
        shaped |= found
    return shaped


def _without_stale_infer_meta(entry: Entry, report: Report) -> Entry:
    """Paddle never reads an infer_meta beside `invoke`, so some name arguments that are gone."""
    if entry.invoke and entry.infer_meta and not entry.composite:
        for name in entry.infer_meta.params or ():
            if isinstance(name, Text) and name not in entry.by_name:
                message = f"'{name}' is not an argument of '{entry.name}'"
                report.warn(name.at, f"{message}; 'invoke' needs no 'infer_meta', so it is ignored")
                return replace(entry, infer_meta=None)
    return entry


def check_entry(entry: Entry, report: Report, complete: bool) -> None:
    """`complete` is false if a key was unreadable, in which case none is called missing."""
    _check_signature(entry, report)
    _check_names(entry, report)
    if entry.inplace:
        found = Report()
        _check_pairs(entry, "inplace", entry.inplace, found)
        report.adopt(found, "; a gradient's 'inplace' is not used" if entry.is_backward else None)
    if entry.view:
        _check_pairs(entry, "view", entry.view, report)
    _check_kernel(entry, report)
    if complete and not entry.on_values:
        _check_implementation(entry, report)


def _check_known(
    names: Iterable[Text | Constant],
    known: Collection[str],
    what: str,
    entry: Entry,
    report: Report,
) -> None:
    for name in names:
        if isinstance(name, Text) and name not in known:
            report.error(name.at, f"'{name}' is not {what} of '{entry.name}'{suggest(name, known)}")


def _check_unique(names: Iterable[Text], what: str, report: Report) -> None:
    seen: set[str] = set()
    for name in names:
        spelt = python_name(name)
        if spelt in seen:
            report.error(name.at, f"duplicate {what} '{spelt}'")
        seen.add(spelt)


def _check_signature(entry: Entry, report: Report) -> None:
    if entry.name.startswith("_"):
        report.error(entry.name.at, "an op's name cannot start with '_', which marks private names")
    _check_unique((arg.name for arg in entry.args), "argument", report)
    _check_unique((output.name for output in entry.outputs), "output", report)
    for before, arg in zip(entry.args, entry.args[1:], strict=False):
        if arg.is_tensor and not before.is_tensor:
            message = f"tensors come before attributes, but '{arg.name}' follows '{before.name}'"
            report.error(arg.name.at, message)
    if "needs" in entry.by_name and (entry.is_backward or entry.backward == "auto"):
        message = "'needs' collides with the keyword that every gradient function has"
        report.error(entry.by_name["needs"].name.at, message)
    for output in entry.outputs:
        if output.size and entry.is_backward and entry.foreign_names(output.size):
            # They may be the forward's, which only matching can tell.
            continue
        if output.size:
            try:
                if kind_of(output.size, entry) not in (Kind.INT, Kind.INT64, Kind.SCALAR):
                    raise LocatedError(output.size.at, "a list's size must be an integer")
            except LocatedError as error:
                report.error(error.at, error.message)
        elif output.is_list and not (
            entry.is_backward or entry.invoke or entry.formula or entry.steps
        ):
            example = f"Tensor[]({output.name}){{x.size()}}"
            report.error(output.name.at, f"a list output needs a size, as in '{example}'")


def _check_names(entry: Entry, report: Report) -> None:
    inputs = [arg.name for arg in entry.inputs]
    outputs = [output.name for output in entry.outputs]
    transforms = entry.skip_transform + entry.support_trans_dtype
    listed = entry.no_need_buffer + entry.mutates + entry.zero_grad
    _check_known(listed + transforms, inputs, "a tensor input", entry, report)
    _check_known(entry.optional, inputs + outputs, "a tensor input or output", entry, report)
    _check_known(entry.intermediate, outputs, "an output", entry, report)
    _check_known((name for name, _ in entry.read_only_for), inputs, "a tensor input", entry, report)
    gradients = (*entry.accumulates, *(name for _, name in entry.read_only_for))
    _check_known(gradients, outputs, "an output", entry, report)
    if entry.is_backward and gradients and not entry.kernel:
        report.error(gradients[0].at, "'accumulates' and 'read_only_for' describe a 'kernel'")
    if entry.intermediate and set(outputs) <= set(entry.intermediate):
        report.error(entry.intermediate[0].at, "at least one output must not be an intermediate")
    if entry.infer_meta:
        _check_known(entry.infer_meta.params or (), entry.by_name, "an argument", entry, report)
    for dtype in entry.dtypes:
        if dtype not in DTYPES and dtype not in DTYPE_GROUPS:
            hint = suggest(dtype, [*DTYPES, *DTYPE_GROUPS])
            report.error(dtype.at, f"unknown dtype '{dtype}'{hint}")
    for name in entry.mutates:
        if name in entry.no_need_buffer or not entry.kernel:
            report.error(name.at, f"only a kernel that is given the data of '{name}' can mutate it")


def _check_pairs(entry: Entry, key: str, pairs: Pairs, report: Report) -> None:
    inputs: dict[str, bool] = {arg.name: arg.is_list for arg in entry.inputs}
    outputs: dict[str, bool] = {output.name: output.is_list for output in entry.outputs}
    _check_known((first for first, _ in pairs), inputs, "a tensor input", entry, report)
    _check_known((second for _, second in pairs), outputs, "an output", entry, report)
    _check_unique((second for _, second in pairs), f"'{key}' output", report)
    for first, second in pairs:
        if first in inputs and second in outputs and inputs[first] != outputs[second]:
            report.error(first.at, f"'{key}' pairs a list with a single tensor")


def _check_kernel(entry: Entry, report: Report) -> None:
    kernel = entry.kernel
    if entry.inplace_kernel and not (kernel and entry.inplace):
        report.error(entry.name.at, "'inplace_kernel' needs both 'kernel' and 'inplace'")
    if kernel is None:
        return
    named = (*(kernel.params or ()), *kernel.data_type, *kernel.backend, *kernel.layout)
    _check_known(named, entry.by_name, "an argument", entry, report)
    for key, choices, kind in (
        ("data_type", kernel.data_type, Kind.DTYPE),
        ("backend", kernel.backend, Kind.PLACE),
    ):
        for choice in choices:
            if isinstance(choice, Constant):
                if choice.kind is not kind:
                    report.error(entry.name.at, f"'{key}' takes a tensor or a {kind.value}")
            elif (arg := entry.by_name.get(choice)) and not arg.is_tensor and arg.kind is not kind:
                report.error(choice.at, f"'{key}' takes a tensor or a {kind.value}, not '{choice}'")
    passed = [arg for arg in entry.inputs if kernel.params is None or arg.name in kernel.params]
    for each in kernel.names:
        if each.input_layouts is None:
            continue
        counts = len(each.input_layouts), len(each.output_layouts)
        if counts[0] not in (len(entry.inputs), len(passed)) or counts[1] != len(entry.outputs):
            report.error(
                each.name.at,
                f"'{each.name}' has layouts for {counts[0]} inputs and {counts[1]} outputs, "
                f"but '{entry.name}' has {len(entry.inputs)} and {len(entry.outputs)}",
            )


def _check_beside_shapes(entry: Entry, shapes: Text, report: Report) -> None:
    if not entry.kernel and not entry.formula:
        report.error(shapes.at, "'shapes' describes a 'formula' or a 'kernel'")
    elif entry.kernel and entry.infer_meta:
        report.error(shapes.at, "'shapes' takes the place of 'infer_meta'; keep one")
    elif entry.family.prefix or any(
        each.input_layouts for each in (entry.kernel or Kernel(())).names
    ):
        report.error(shapes.at, "'shapes' describes dense tensors only")
    else:
        for name in entry.lists:
            report.error(name.at, f"'shapes' describes single tensors, but '{name}' is a list")


def _check_beside_steps(entry: Entry, report: Report) -> None:
    assert entry.steps
    for key in _FOR_KERNELS:
        # A gradient's own steps are a rule, for which these keys mean what they do for any.
        if getattr(entry, key) and (entry.steps == "auto" or not entry.is_backward):
            message = f"'{key}' cannot stand beside this 'composite', whose ops decide that"
            report.error(entry.steps.at, message)
    if entry.backward and entry.is_backward and entry.steps == "auto":
        report.error(
            entry.backward.at, "with 'composite : auto', every order follows from the steps"
        )
    elif entry.backward == "auto" and entry.is_backward:
        report.error(entry.backward.at, "every order follows from the steps, without 'backward'")


def _check_implementation(entry: Entry, report: Report) -> None:
    at = entry.name.at
    given = [key for key in ("kernel", "invoke", "formula") if getattr(entry, key)]
    if entry.through_steps and (entry.is_backward or not entry.steps):
        report.error(at, "'through_steps' belongs in an op that is 'composite'")
    if entry.steps and (entry.is_only_steps or entry.steps == "auto"):
        given.append("composite")
        _check_beside_steps(entry, report)
    only_views = len(entry.view) == len(entry.outputs)
    if len(given) > 1:
        report.error(at, f"'{entry.name}' has both '{given[0]}' and '{given[1]}'; keep one")
    elif not given and not entry.composite and not only_views:
        report.error(at, f"'{entry.name}' needs 'kernel', 'formula', 'composite' or 'invoke'")
    elif entry.shapes is not None:
        _check_beside_shapes(entry, entry.shapes, report)
    elif (entry.kernel or (only_views and not given)) and not entry.infer_meta:
        keys = "'infer_meta' or 'shapes'" if entry.kernel else "'infer_meta'"
        report.error(at, f"'{entry.name}' needs {keys} to describe its outputs")
    if entry.formula:
        if entry.infer_meta:
            report.warn(entry.infer_meta.name.at, "a formula needs no 'infer_meta'; it is ignored")
        if entry.shapes is None:
            check_lists(entry, report)
        if not entry.inputs:
            report.error(at, "a formula needs at least one tensor input")
        if entry.view:
            report.error(entry.view[0][0].at, "a formula's output cannot be a view")
    elif entry.backward == "auto" and not entry.steps:
        message = "'backward : auto' needs a 'formula' or an op's 'composite' to differentiate"
        report.error(entry.backward.at, message)
    if entry.invoke and entry.inplace and not entry.is_backward:
        at = entry.inplace[0][0].at
        if entry.name.endswith("_"):
            message = f"'{entry.name}' would not write to its input, as 'invoke' cannot"
            report.error(at, f"{message}; give it a 'kernel' or a 'formula'")
        else:
            report.warn(at, "'inplace' is ignored beside 'invoke'")
