"""Spells out a sparse entry that says `on_values`, and its gradient, from the dense op's."""

from __future__ import annotations

from dataclasses import replace

from opwright_gen.analyse.function import Function, Origin
from opwright_gen.analyse.matching import link_backward
from opwright_gen.diagnostics import LocatedError, Report, Text, text_at
from opwright_gen.formula.compile import compile_formula, derive
from opwright_gen.formula.parse import Callee, FindOp
from opwright_gen.model import (
    GRAD,
    NUMBERS,
    Entry,
    ForwardLine,
    InferMeta,
    Kernel,
    KernelName,
    Kind,
    Output,
    Parameter,
)

LIKE_INPUT, TRUTHS = "UnchangedInferMeta", "sparse::TruthInferMeta"
_LAYOUTS = ("sparse_coo", "sparse_csr")


def expand(entry: Entry, callee: Callee, find_op: FindOp) -> list[Entry]:
    """The whole entry, and then its gradient's if the dense op has one."""
    name, dense = entry.on_values, callee.entry
    assert name
    if dense.is_backward or dense.family.prefix or not dense.formula:
        raise LocatedError(name.at, f"'{name}' is not elementwise: a dense op with a 'formula'")
    if dense.shapes:
        raise LocatedError(name.at, f"'{name}' is not elementwise, as it has 'shapes'")
    if dense.lists:
        raise LocatedError(name.at, f"'{name}' takes lists, which 'on_values' cannot")
    formula = compile_formula(dense, find_op)
    if any(formula.casts):
        raise LocatedError(name.at, f"'{name}' casts its result, which 'on_values' cannot")
    if len(dense.inputs) > 1 or len(dense.outputs) > 1 or dense.optional or formula.conditions:
        raise LocatedError(name.at, f"'{name}' must take one tensor of numbers, and return one")
    _check_arguments(entry, dense)
    args = entry.args or dense.args
    forward = replace(
        entry,
        args=args,
        outputs=dense.outputs,
        doc=entry.doc or f"The {name} of each stored value.",
        dtypes=dense.dtypes or (text_at("floats", name.at),),
        promote_integers=dense.promote_integers,
        zero_grad=(args[0].name,) if dense.zero_grad else (),
        pure=True,
    )
    forward = _with_kernel(forward, TRUTHS if formula.outputs[0].is_truth else LIKE_INPUT)
    if dense.backward == "auto":
        gradient = Function(*derive(dense, formula))
    elif callee.backward and (line := callee.backward.forward) and line.name == dense.name:
        gradient = Function(callee.backward)
    else:
        return [forward]
    # The dense entries report their own mistakes.
    link_backward(gradient, Function(dense), Report())
    if gradient.fault:
        return [forward]
    backward = _gradient(forward, dense, gradient)
    return [replace(forward, backward=backward.name, pure=gradient.is_pure), backward]


def _check_arguments(entry: Entry, dense: Entry) -> None:
    """An entry's own `args` give other names and defaults, and may be more exact than Scalar."""
    if entry.args and len(entry.args) != len(dense.args):
        message = f"'{dense.name}' takes {len(dense.args)} arguments, not {len(entry.args)}"
        raise LocatedError(entry.args[-1].name.at, message)
    for arg, param in zip(entry.args, dense.args, strict=False):
        if arg.kind is not param.kind and not (param.kind is Kind.SCALAR and arg.kind in NUMBERS):
            message = f"'{dense.name}' takes {param.spelling} for '{param.name}'"
            raise LocatedError(arg.name.at, f"{message}, not {arg.spelling}")


def _gradient(forward: Entry, dense: Entry, gradient: Function) -> Entry:
    """The dense gradient's arguments, as the sparse op calls them."""
    assert gradient.match
    at, x, out = forward.name.at, forward.args[0], forward.outputs[0].name
    tensors = {Origin.INPUT: x.name, Origin.OUTPUT: out, Origin.GRADIENT: text_at(out + GRAD, at)}
    args: list[Parameter] = []
    for arg in gradient.entry.args:
        role = gradient.match.roles.get(arg.name)
        if role and arg.is_tensor:
            arg = arg._replace(name=tensors[role.origin])
        elif role:
            own, theirs = forward.attributes[role.position], dense.attributes[role.position]
            arg = own if arg.kind is theirs.kind else arg._replace(name=own.name)
        args.append(arg)
    # The result has the pattern of what is saved. That of the incoming gradient may be another.
    saved = [arg.name for arg in args if arg.is_tensor and arg.name in (x.name, out)]
    entry = Entry(
        text_at(forward.name + GRAD, at),
        forward.family,
        tuple(args) if saved else (x, *args),
        (Output(text_at(x.name + GRAD, at)),),
        ForwardLine(forward.name),
        on_values=gradient.entry.name,
        no_need_buffer=() if saved else (x.name,),
    )
    return _with_kernel(entry, LIKE_INPUT, *saved[:1])


def _with_kernel(entry: Entry, infer_meta: str, like: Text | None = None) -> Entry:
    at, count = entry.name.at, len(entry.inputs)
    name = text_at(entry.full_name, at)
    return replace(
        entry,
        infer_meta=InferMeta(text_at(infer_meta, at), (like or entry.args[0].name,)),
        kernel=Kernel(tuple(KernelName(name, (each,) * count, (each,)) for each in _LAYOUTS)),
    )
