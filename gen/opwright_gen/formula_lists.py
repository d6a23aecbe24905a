"""What an entry must be for its formula to run on each member of its lists."""

from __future__ import annotations

from dataclasses import replace

from opwright_gen.diagnostics import Report
from opwright_gen.model import GRAD, Entry, Expression, Output


def with_list_sizes(entry: Entry) -> Entry:
    """Gives each list output the size that a formula may leave out."""
    lists = [arg.name for arg in entry.inputs if arg.is_list]
    required = [name for name in lists if name not in entry.optional]
    if not entry.formula or not required:
        return entry
    overwritten = {output: source for source, output in entry.inplace}

    def sized(output: Output) -> Output:
        if not output.is_list or output.size:
            return output
        # What overwrites an optional list, or is its gradient, is absent with it.
        own = output.name.removesuffix(GRAD) if entry.is_backward else overwritten.get(output.name)
        model = next((name for name in lists if name == own), required[0])
        return output._replace(size=Expression.length_of(model, output.name.at))

    return replace(entry, outputs=tuple(map(sized, entry.outputs)))


def check_lists(entry: Entry, report: Report) -> None:
    lists = [arg.name for arg in entry.inputs if arg.is_list]
    if not lists:
        for name in (output.name for output in entry.outputs if output.is_list):
            report.error(name.at, f"the formula takes no list, so '{name}' cannot be one")
        return
    if set(lists) <= set(entry.optional):
        report.error(lists[0].at, "a formula over lists needs one that is not optional")
    if rule := entry.composite.name if entry.composite else entry.steps:
        report.error(rule.at, "a formula over lists is its own composite rule")
    if entry.spmd_rule:
        message = "a formula over lists splits each member in its own way; remove 'spmd_rule'"
        report.error(entry.name.at, message)
    for output in entry.outputs:
        name, size = output.name, output.size
        if not output.is_list:
            _check_single_output(entry, output, report)
        # A gradient's size may name what only its forward has.
        elif size and not entry.foreign_names(size):
            if all(size != Expression.length_of(each, size.at) for each in lists):
                message = f"'{name}' is as long as the formula's lists; leave its size out"
                report.error(size.at, f"{message}, or write '{lists[0]}.size()'")


def _check_single_output(entry: Entry, output: Output, report: Report) -> None:
    name = output.name
    if not entry.is_backward:
        message = f"a formula over lists gives lists; write 'Tensor[]({name})'"
        report.error(name.at, message)
    elif (source := name.removesuffix(GRAD)) not in entry.by_name:
        message = f"'{name}' is summed to the shape of '{source}', which must be in 'args'"
        report.error(name.at, message)
