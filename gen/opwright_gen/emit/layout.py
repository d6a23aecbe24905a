"""Which files a library has, and which functions go in each.

An op and its gradients share a shard, chosen by a hash of the op's name. So adding or editing an op
changes one shard, whatever the order of the YAML.
"""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from opwright_gen.analyse import Library
from opwright_gen.analyse.function import Function
from opwright_gen.emit.frameworks import FRAMEWORKS
from opwright_gen.model import Family

_OPS_PER_SHARD = 20
_MOST_SHARDS = 64


@dataclass(frozen=True)
class File:
    path: str
    template: str
    functions: Sequence[Function] = ()
    context: dict[str, Any] = field(default_factory=dict)


class Layer(NamedTuple):
    """A header for users, and the sources that define what it declares."""

    name: str
    template: str
    namespace: str
    about: str
    holds: Callable[[Function], bool]
    pointers: bool = False
    values: bool = True


def _api_layers(family: Family) -> list[Layer]:
    prefix = "" if family is Family.DENSE else f"{family.value}_"
    # There is no backward API for strings, so a gradient there joins the dense ones.
    homes = (family, Family.STRINGS) if family is Family.DENSE else (family,)

    def is_forward(each: Function) -> bool:
        return each.entry.family is family and not each.is_gradient

    def is_gradient(each: Function) -> bool:
        return each.entry.family in homes and each.is_gradient

    kind = family.value.capitalize()
    layers = [
        Layer(f"{prefix}api", "api.cc", "api", f"{kind} ops, without autograd.", is_forward),
        Layer(
            f"{prefix}backward_api_base",
            "backward_api_base.cc",
            "api",
            f"{kind} gradients, without autograd or checks. A null output is not computed.",
            is_gradient,
            pointers=True,
            values=False,
        ),
        Layer(
            f"{prefix}backward_api",
            "backward_api.cc",
            "api",
            f"{kind} gradients, without autograd, returned by value.",
            is_gradient,
        ),
    ]
    return layers[:1] if family is Family.STRINGS else layers


LAYERS = [
    *(layer for family in Family for layer in _api_layers(family)),
    Layer(
        "dygraph_functions",
        "dygraph_functions.cc",
        "ops",
        "Eager ops, which autograd records.",
        lambda each: each.is_eager and not each.is_gradient,
    ),
    Layer(
        "dygraph_grad_functions",
        "dygraph_grad_functions.cc",
        "ops",
        "Eager gradients, which check their arguments and are recorded too.",
        lambda each: each.is_eager and each.is_gradient,
        pointers=True,
    ),
]


def has_node(function: Function) -> bool:
    forward = function.forward
    if forward is None or forward.is_its_steps:
        return False
    return forward.backward is function and forward.is_eager


def has_declarations(function: Function) -> bool:
    entry = function.entry
    by_hand = (
        entry.kernel or (entry.infer_meta and not function.formula) or function.invokes_by_hand
    )
    return not function.fault and bool(
        by_hand or entry.steps_by_hand or function.has_own_rule or function.extra_roles
    )


def plan(library: Library, cuda: bool = False) -> list[File]:
    groups: dict[str, list[Function]] = defaultdict(list)
    for function in library.functions:
        groups[function.root.name].append(function)
    count = 1
    while count * _OPS_PER_SHARD < len(groups) and count < _MOST_SHARDS:
        count *= 2
    shards: dict[str, list[Function]] = defaultdict(list)
    for name in sorted(groups):
        shards[f"_{zlib.crc32(name.encode()) % count}" if count > 1 else ""] += groups[name]

    by_hand = sorted(name for name, group in groups.items() if any(map(has_declarations, group)))
    files = [File(f"op/{name}.h", "op.h", groups[name], {"op": name}) for name in by_hand]
    for suffix in sorted(shards):
        files += _shard_files(suffix, shards[suffix])
        if cuda and (
            formulas := [each for each in shards[suffix] if each.formula and not each.fault]
        ):
            files.append(File(f"cuda{suffix}.cu", "cuda.cu", formulas, {"suffix": suffix}))
    if cuda:
        kernels = [
            each
            for each in library.functions
            if each.entry.kernel and not (each.fault or each.formula)
        ]
        files.append(File("cuda_kernels.cc", "cuda_kernels.cc", kernels))
    for layer in LAYERS:
        held = [each for each in library.functions if layer.holds(each)]
        files.append(File(f"{layer.name}.h", "layer.h", held, {"layer": layer}))
    eager = [each for each in library.functions if each.is_eager]
    umbrellas = {
        "declarations.h": ("Everything that is written by hand.", [f"op/{n}.h" for n in by_hand]),
        "nodes.h": (
            "The autograd nodes.",
            [f"detail/shard{suffix}.h" for suffix in sorted(shards)],
        ),
    }
    for path, (about, includes) in umbrellas.items():
        files.append(File(path, "umbrella.h", (), {"about": about, "includes": includes}))
    if not library.is_standard:
        files.append(File("standard_infer_meta.cc", "standard_infer_meta.cc", library.functions))
    if on_values := [each for each in library.functions if each.dense]:
        includes = sorted({path for each in on_values for path in _on_values_headers(each)})
        files.append(File("on_values.cc", "on_values.cc", on_values, {"includes": includes}))
    # It is a table, which compiles sooner in one piece.
    files.append(File("bindings.cc", "bindings.cc", eager))
    # A module would take the place of an op that has its name.
    names = {variant.name for each in eager for variant in each.variants}
    context = {"frameworks": [each for each in FRAMEWORKS if each.name not in names]}
    for each in context["frameworks"]:
        files.append(File(f"{each.name}.py", "framework.py", eager, {"framework": each}))
    files += [
        File("_formulas.py", "plain.py", eager),
        File("__init__.py", "init.py", (), context),
        File("__init__.pyi", "init.pyi", eager, context),
    ]
    return [*files, File("py.typed", "py.typed")]


def _on_values_headers(function: Function) -> list[str]:
    dense = function.dense
    assert dense
    layer = _api_layers(dense.entry.family)[function.is_gradient]
    return [f"op/{function.root.name}.h", f"{'opwright/' * dense.is_standard}{layer.name}.h"]


def _shard_files(suffix: str, functions: list[Function]) -> list[File]:
    context = {"suffix": suffix}
    # Schemas and nodes come first: they take the addresses of functions that are overloaded later.
    sources = [
        File(f"schemas{suffix}.cc", "schemas.cc", functions, context),
        File(f"nodes{suffix}.cc", "nodes.cc", list(filter(has_node, functions)), context),
        *(
            File(
                f"{layer.name}{suffix}.cc",
                layer.template,
                list(filter(layer.holds, functions)),
                context,
            )
            for layer in LAYERS
        ),
    ]
    sources = [each for each in sources if each.functions]
    formulas = [each for each in functions if each.formula and not each.fault]
    apart = [File(f"formulas{suffix}.cc", "formulas.cc", formulas, context)] if formulas else []
    return [
        File(f"detail/shard{suffix}.h", "shard.h", functions),
        *sources,
        File(
            f"detail/unit{suffix}.cc", "unit.cc", (), {"includes": [each.path for each in sources]}
        ),
        *apart,
    ]
