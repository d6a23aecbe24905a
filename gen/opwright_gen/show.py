"""`opwright show`: an op's signature, what its backward saves, and the C++ to write for it."""

from __future__ import annotations

import re

from opwright_gen.analyse.function import Function, Origin
from opwright_gen.analyse.standard import meta_signature
from opwright_gen.emit import Emitter, python
from opwright_gen.emit.text import wrap
from opwright_gen.spelling import cpp_name, python_name


def describe(function: Function, emitter: Emitter) -> str:
    chain = [function]
    while chain[-1].backward:
        chain.append(chain[-1].backward)
    sections = [_summary(each, emitter) for each in chain]
    sections += _formula_kernels(chain, emitter)
    return "\n\n".join([*sections, _to_implement(chain, emitter)])


def _formula_kernels(chain: list[Function], emitter: Emitter) -> list[str]:
    """Formulas need no C++ for the CPU, but other back ends write their kernels by hand."""
    functions = [emitter.calls[each] for each in chain if each.formula and not each.fault]
    heads = [wrap(f"void {each.name}(", each.kernel_params, ");") for each in functions]
    return ["\n".join(["Kernels that another back end may register:", "", *heads])] if heads else []


def _summary(function: Function, emitter: Emitter) -> str:
    entry, stubs = function.entry, python.Stubs(())
    lines = []
    for variant in function.variants:
        outputs = ", ".join(output.name for output in python.returned(function, variant))
        params = [re.sub(r": _(Needs|Into) = ", "=", each) for each in stubs.parameters(function)]
        lines.append(wrap(f"{python_name(variant.name)}(", params, f") -> {outputs}"))
    notes = entry.doc.splitlines()
    notes += [f"formula: {name} = {' '.join(text.split())}" for name, text in entry.formula]
    notes += [f"composite: {line}" for line in (entry.steps or "").splitlines()]
    if function.shapes:
        tensors = [*(arg.name for arg in entry.inputs), *(each.name for each in entry.outputs)]
        notes.append(f"shapes: {', '.join(map(function.shapes.declaration, tensors))}")
    if function.is_over_lists:
        shared = [arg.name for arg in entry.inputs if not arg.is_list]
        sharing = f", which share {', '.join(shared)}" * bool(shared)
        notes.append(f"lists: its kernel runs on each of their members{sharing}")
    if kernel := emitter.sweep_kernels.get(function):
        notes += kernel.text.lines()
    if entry.on_values:
        notes.append(f"on_values: {entry.on_values}")
    if entry.kernel or function.formula:
        notes.append(f"dtypes: {', '.join(function.dtypes)}")
    if not function.is_eager:
        notes.append("no eager function, as it lacks support_dygraph_mode")
    if function.fault:
        notes.append(f"left out: {function.fault}")
    elif function.is_gradient and (checks := emitter.checks(function)).unchecked:
        shapes = f"the shape of: {', '.join(checks.unchecked)}"
        if checks.refuses:
            notes.append(f"a direct call needs 'checks_shapes', and its code must check {shapes}")
        elif entry.checks_shapes:
            notes.append(f"on a direct call, its own code must check {shapes}")
    return "\n".join([*lines, *(f"  {note}" for note in [*notes, _backward_note(function)])])


def _backward_note(function: Function) -> str:
    entry = function.entry
    if function.is_its_steps:
        gradient = function.backward
        rerun = f"; {gradient.name} runs them again" if gradient and gradient.reruns else ""
        return f"backward: through its steps{rerun}"
    if function.backward:
        saved = [
            (entry.inputs if origin is Origin.INPUT else entry.outputs)[position].name
            + ("" if data else " (shape only)")
            for (origin, position), data in function.saved.items()
        ]
        return f"backward: {function.backward.name}, which saves {', '.join(saved) or 'no tensor'}"
    if function.invoked and not function.backward_fault:
        return f"backward: through {function.invoked.name}"
    if function.has_rule and not function.backward_fault:
        return "backward: through its composite rule"
    fault = function.backward_fault or function.rule_fault
    return f"backward: none{f', as {fault}' if fault else ''}"


def _to_implement(chain: list[Function], emitter: Emitter) -> str:
    library = emitter.library
    functions = [emitter.calls[each] for each in chain if not each.dense]
    found = emitter.declarations.of(functions, macros=False, cuda=True)
    if not found:
        return "There is no C++ to write."
    standard = {
        f"void {each.meta_name.rpartition('::')[2]}("
        for each in functions
        if each.entry.infer_meta and not library.is_standard
        if library.standard.has_infer_meta(meta_signature(each.entry))
    }
    lines = ["C++ to implement:", "", f'#include "{library.name}/op/{chain[0].root.name}.h"']
    for namespace, declarations in found.items():
        lines += ["", *["// Optional, in a .cu file."] * (namespace == "cuda_kernels")]
        lines.append(f"namespace {library.name}::{namespace} {{")
        for declaration in declarations:
            if declaration.startswith(tuple(standard)) and namespace.startswith("infer_meta"):
                lines.append("// opwright has this one already.")
            lines.append(declaration)
        if namespace.endswith("kernels"):
            kernels = dict.fromkeys(
                t.name for each in functions if each.entry.kernel for t in each.tables
            )
            lines += [f"OPWRIGHT_INSTANTIATE({cpp_name(kernel)});" for kernel in kernels]
        lines.append("}")
    return "\n".join(lines)
