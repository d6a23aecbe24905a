"""The fields of an op's descriptor, which tell the runtime what the YAML says."""

from __future__ import annotations

from opwright_gen.analyse.function import Function, Origin, Role, Variant
from opwright_gen.analyse.standard import chosen_params, generic_params
from opwright_gen.emit import cpp, python
from opwright_gen.emit.calls import Calls
from opwright_gen.emit.text import cpp_string
from opwright_gen.model import GRAD, Constant, Entry, Parameter
from opwright_gen.spelling import cpp_name, python_name

_MOST_READERS = 32


def _joined(flags: dict[str, object]) -> str:
    return " | ".join(filter(flags.get, flags))


def _spec(name: str, flags: dict[str, object], source: int | None = None) -> str:
    parts = [f'"{python_name(name)}"', _joined(flags) or "0"]
    if source is not None:
        parts.append(str(source))
    return "{" + ", ".join(parts).removesuffix(", 0" if source is None else "") + "}"


def _with_readers(spec: str, **readers: list[int] | None) -> str:
    calls = "".join(
        f".{method}({sum(1 << each for each in positions):#b})"
        for method, positions in readers.items()
        if positions and max(positions) < _MOST_READERS
    )
    return f"TensorSpec{spec}{calls}" if calls else spec


def _picks_dtype(function: Function, arg: Parameter) -> bool:
    entry = function.entry
    if entry.kernel and entry.kernel.data_type:
        return arg.name in entry.kernel.data_type
    if formula := function.formula:
        if formula.takes_as_given(arg.name):
            return False
        if formula.takes_truth(arg.name) and not formula.is_logical:
            return False
    elif arg.name in entry.skip_transform or _is_index(function, arg.name):
        return False
    return arg.name not in function.shape_only or len(function.shape_only) == len(entry.inputs)


def _is_index(function: Function, name: str) -> bool:
    return bool(function.shapes and function.shapes.of(name).positions_on)


def _picks_place(entry: Entry, name: str) -> bool:
    if entry.is_only_steps:
        return True
    if not entry.invoke:
        return bool(entry.kernel and name in entry.kernel.backend)
    args = entry.invoke.args
    places = [arg for arg in args if (arg.operator, arg.value) == ("method", "place")]
    passed = [arg for arg in args if arg.operator == "name"]
    return any(name in arg.names() for arg in places or passed)


def inputs(function: Function) -> list[str]:
    entry, saved = function.entry, function.saved
    match = function.backward.match if function.backward else None
    viewed = [name for name, _ in entry.view if name not in entry.mutates]
    specs = []
    for index, arg in enumerate(entry.inputs):
        name, keeps_data = arg.name, saved.get(Role(Origin.INPUT, index))
        flags: dict[str, object] = {
            "kList": arg.is_list,
            "kOptional": name in entry.optional,
            "kBoolean": function.formula and name in function.formula.conditions,
            "kShapeOnly": name in function.shape_only,
            "kPicksDType": _picks_dtype(function, arg),
            "kPicksPlace": _picks_place(entry, name),
            "kKeepsDType": name in entry.skip_transform or name in viewed,
            "kConverts": name in entry.support_trans_dtype,
            "kMutated": name in entry.mutates,
            "kSaved": keeps_data,
            "kSavedShape": keeps_data is False,
            "kDifferentiable": match and index in match.targets,
            "kZeroGrad": name in entry.zero_grad,
            "kAsGiven": function.formula and function.formula.takes_as_given(name),
            "kTruth": function.shapes and function.formula and function.formula.takes_truth(name),
        }
        later = function.saved_readers.get(Role(Origin.INPUT, index))
        specs.append(
            _with_readers(_spec(name, flags), read_for=function.readers.get(name), saved_for=later)
        )
    return specs


def gradient_source(function: Function, index: int) -> str | None:
    """The argument that an output is the gradient of, if the entry takes it."""
    match = function.match
    return match.names.get(Role(Origin.INPUT, match.targets[index])) if match else None


def outputs(function: Function) -> list[str]:
    entry, saved, backward = function.entry, function.saved, function.backward
    positions = {str(arg.name): index for index, arg in enumerate(entry.inputs)}
    views = {output: name for name, output in entry.view}
    overwritten = {} if function.is_gradient else {output: name for name, output in entry.inplace}
    specs = []
    for index, output in enumerate(entry.outputs):
        name, keeps_data = output.name, saved.get(Role(Origin.OUTPUT, index))
        gradient = Role(Origin.GRADIENT, index)
        flags: dict[str, object] = {
            "kList": output.is_list,
            "kOptional": name in entry.optional,
            "kBoolean": function.formula and function.formula.outputs[index].is_truth,
            "kIntermediate": name in entry.intermediate and not function.is_gradient,
            "kView": name in views,
            "kInPlace": name in overwritten,
            "kSaved": keeps_data,
            "kSavedShape": keeps_data is False,
            "kGradientTaken": backward and backward.match and gradient in backward.match.names,
            "kGradientRule": backward and gradient in backward.extra_roles.values(),
        }
        flags["kAccumulates"] = function.is_gradient and (
            function.formula or name in entry.accumulates
        )
        source = views.get(name) or overwritten.get(name) or gradient_source(function, index)
        spec = _spec(name, flags, positions[source] if source else None)
        if function.formula and (cast := function.formula.casts[index]):
            dtype = cpp.dtype(cast.dtype) if cast.dtype else f"{{}}, {positions[str(cast.like)]}"
            spec = f"{_spec(name, flags, positions[source] if source else -1)[:-1]}, {dtype}}}"
        later = function.saved_readers.get(Role(Origin.OUTPUT, index))
        specs.append(_with_readers(spec, saved_for=later))
    return specs


def attributes(function: Function) -> list[str]:
    specs = []
    for arg in function.entry.attributes:
        texts = [arg.spelling, python.annotation(arg, function)]
        if default := function.defaults.get(arg.name):
            texts.append(python.literal(default))
        start = f'"{python_name(arg.name)}", Kind::k{arg.kind.name.title()}'
        specs.append("{" + ", ".join([start, *map(cpp_string, texts)]) + "}")
    return specs


def roles(function: Function) -> list[str]:
    match = function.match
    assert match

    def spec(origin: str, position: int, name: str) -> str:
        return f'{{Role::k{origin}, {position}, "{python_name(name)}"}}'

    specs = []
    for arg in function.entry.args:
        role = match.roles.get(arg.name)
        if role is None:
            specs.append("{}")
        elif role.origin is Origin.GRADIENT:
            specs.append(spec("OutputGrad", role.position, arg.name.removesuffix(GRAD)))
        else:
            specs.append(spec(role.origin.name.title(), role.position, arg.name))
    for output, target in zip(function.entry.outputs, match.targets, strict=True):
        specs.append(spec("InputGrad", target, output.name.removesuffix(GRAD)))
    return specs


def _relatives(function: Function, variant: Variant) -> dict[str, str]:
    """The addresses of the other variants that its descriptor points to."""
    names = {"whole": variant.full, "brief": variant.short}
    for other in function.variants:
        if not other.in_place and other.intermediates == variant.intermediates:
            names["out_of_place"] = other.name
    return {
        field: f"&descriptors::{cpp_name(name)}"
        for field, name in names.items()
        if name != variant.name
    }


def _boxed_kernel(calls: Calls, variant: Variant) -> list[str]:
    """Only for a dense kernel that reads the op's own arguments, and fills fresh single outputs."""
    entry, kernel = calls.entry, calls.entry.kernel
    params = chosen_params(entry, kernel.params if kernel else None)
    if (
        not (calls.function.is_eager and calls.tables)
        or calls.tables[0].layouts
        or (variant.in_place or entry.view or entry.mutates or entry.invoke)
        or any(each.is_list for each in entry.inputs)
        or any(each.is_list for each in entry.outputs)
        or any(
            isinstance(each, Constant) for each in (*params, *(kernel.data_type if kernel else ()))
        )
    ):
        return []
    names = [arg.name for arg in entry.args]
    positions = [names.index(each) for each in params if not isinstance(each, Constant)]
    positions += range(len(names), len(names) + len(entry.outputs))
    start = f".boxed_kernel = boxed_kernel<tables::{calls.tables[0].variable}"
    return [start, *map(str, positions[:-1]), f"{positions[-1]}>"]


def _shaped_like(entry: Entry) -> str:
    positions = {str(arg.name): index for index, arg in enumerate(entry.inputs)}
    bits = [1 << positions[name] for name in generic_params(entry) if name in positions]
    if not bits or max(bits) >= 2**64:
        return ""
    each_output = bits if len(bits) == len(entry.outputs) else [sum(set(bits))]
    return "{" + ", ".join(f"{each:#b}" for each in each_output) + "}"


def fields(calls: Calls, variant: Variant, library: str) -> list[str]:
    function, entry = calls.function, calls.entry
    # A formula with named axes may read an element after its place has been written.
    updates = (function.updates or entry.inplace_kernel) and not (
        function.formula and function.shapes
    )
    flags = _joined(
        {
            "kGradient": function.is_gradient,
            "kFormula": function.formula,
            "kElementwise": function.is_elementwise,
            "kPure": function.is_pure,
            "kInexactGradient": function.has_inexact_gradient,
            "kStrided": entry.strided or function.only_views,
            "kNative16Bit": function.native_16bit,
            "kPromotes": entry.kernel and not entry.kernel.data_type,
            "kPromotesIntegers": entry.promote_integers,
            "kIntegersDiffer": function.integers_differ,
            "kWritesInPlace": variant.in_place,
            "kKernelUpdates": variant.in_place and updates,
            "kReturnsIntermediates": variant.intermediates,
            "kHasRule": function.has_rule or function.is_its_steps,
            "kInvokes": function.invoked or entry.is_only_steps,
            "kSkipsInputs": 0 < len(function.shape_only) < len(entry.inputs) or function.readers,
            "kAutocastLow": function.autocast == "low",
            "kAutocastFloat32": function.autocast == "float32",
        }
    )
    texts = {
        "backward_fault": function.backward_fault,
        "rule_fault": function.rule_fault,
        "spmd_rule": entry.spmd_rule,
    }
    tables = ", ".join(f"tables::{table.variable}" for table in calls.tables)
    found = {
        "library": f'"{library}"',
        "name": f'"{python_name(variant.name)}"',
        "flags": flags,
        "inputs": entry.inputs and f"inputs_of_{function.name}",
        "attributes": entry.attributes and f"attributes_of_{function.name}",
        "outputs": f"outputs_of_{function.name}",
        "kernels": tables and f"kernels_of<{tables}>",
        "shapes": function.shapes and f"&shapes_of_{function.name}",
        "shaped_like": _shaped_like(entry),
        "forward": function.forward and f'"{python_name(function.forward.name)}"',
        "backward": function.backward and f'"{python_name(function.backward.name)}"',
        "roles": function.match and f"roles_of_{function.name}",
        **{name: text and cpp_string(text) for name, text in texts.items()},
        **_relatives(function, variant),
        "boxed": function.is_eager and f"boxed<ops::{cpp_name(variant.name)}>",
    }
    named = [f".{name} = {value}" for name, value in found.items() if value]
    return named + _boxed_kernel(calls, variant)
