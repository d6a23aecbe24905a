"""The keys of an entry, and what is said of one that is unknown, misplaced or repeated."""

from __future__ import annotations

import difflib

from opwright_gen.diagnostics import Report, is_misspelling, suggest
from opwright_gen.load.tree import Mapping

NAME_LISTS = (
    *("optional", "intermediate", "no_need_buffer", "mutates", "zero_grad", "dtypes"),
    "accumulates",
)
SWITCHES = (
    "pure",
    "strided",
    "native_16bit",
    "inplace_kernel",
    "promote_integers",
    "support_dygraph_mode",
    "checks_shapes",
    "inexact",
    "through_steps",
)
BACKWARD_ONLY = ("forward", "output_grads", "inexact", "accumulates", "read_only_for")
KEYS = (
    *("op", "backward_op", "doc", "args", "output", "backward", "infer_meta", "kernel", "invoke"),
    *("formula", "inplace", "view", "data_transform", "autocast", "traits", "interfaces"),
    *("on_values", "shapes", "composite"),
    *BACKWARD_ONLY,
    *NAME_LISTS,
    *SWITCHES,
)
SUBKEYS = {
    "infer_meta": ("func", "param", "spmd_rule", "local_shape", "global_shape"),
    "kernel": ("func", "param", "data_type", "backend", "layout"),
    "composite": ("func",),
    "data_transform": ("skip_transform", "support_trans_dtype"),
}
_EVERY_KEY = (*KEYS, *(key for keys in SUBKEYS.values() for key in keys))
# These are for Paddle's compiler, so nothing is lost with one.
_UNUSED = ("traits", "interfaces", "local_shape", "global_shape")


def check_unknown(mapping: Mapping, known: tuple[str, ...], inside: str, report: Report) -> None:
    """Paddle's releases add keys, so only one that seems meant for opwright is an error."""
    for key in mapping.located_keys():
        if key in known:
            continue
        meant = _meant(key)
        message = f"unknown key '{key}'"
        if meant:
            message += _cure(key, meant, known, inside)
            (report.warn if meant in _UNUSED else report.error)(key.at, message)
        elif mapping.is_flow and mapping[key] == "":
            report.error(key.at, f"{message}; between braces, quote a value that holds a comma")
        else:
            report.warn(key.at, message + suggest(key, known, cutoff=0.0))


def _meant(key: str) -> str | None:
    close = [each for each in _EVERY_KEY if is_misspelling(key, each)]
    return next(iter(difflib.get_close_matches(key.lower(), close, n=1, cutoff=0)), None)


def _cure(key: str, meant: str, known: tuple[str, ...], inside: str) -> str:
    if meant in known:
        return f"; did you mean '{meant}'?"
    subject = "it" if key == meant else f"'{meant}'"
    if meant in KEYS:
        return f"; {subject} does not belong under '{inside}'"
    homes = " or ".join(f"'{parent}'" for parent, keys in SUBKEYS.items() if meant in keys)
    return f"; {subject} belongs under {homes}"


def check_repeated(mapping: Mapping, report: Report, may_repeat_itself: bool) -> None:
    for key, value in mapping.repeats:
        if key not in _UNUSED and not (may_repeat_itself and value == mapping[key]):
            first = mapping.key(key).at.line + 1
            report.error(key.at, f"duplicate key '{key}'; the first is on line {first}")
    for parent, section in mapping.items():
        if isinstance(section, Mapping) and parent not in _UNUSED:
            check_repeated(section, report, may_repeat_itself)
