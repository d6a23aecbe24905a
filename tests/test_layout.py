"""Includes, calls and imports run one way, and an op's files share its family's name.

Each rule takes the checkout's text and yields its faults, so that it can be shown a mistake too.
"""

import ast
import functools
import graphlib
import re
from pathlib import PurePosixPath

import pytest

# Lowest first. The standard ops are built on all of the runtime.
LAYERS = ["core", "cpu", "cuda", "call", "autograd", "modes", "python", "ops"]
# A shipped header belongs to the layer that defines its functions: core, unless it is listed.
HEADERS = {
    "cpu": "context gemm kernel convert detail/elementwise detail/formula_arguments "
    "detail/math_wide detail/strips detail/sweeps",
    "cuda": "cuda detail/cuda/elementwise detail/cuda/memory detail/cuda/plan detail/cuda/runtime "
    "detail/cuda/sweeps detail/cuda/teams detail/cuda/tile detail/cuda/wide",
    "call": "backend detail/boxed detail/call detail/direct_call detail/list_call detail/steps",
    "autograd": "autograd detail/generated detail/node detail/rerun",
    "python": "detail/binding detail/python_bridge",
    "ops": "operators detail/formula_axes detail/formula_functions detail/formula_ops "
    "detail/formula_scans detail/on_values",
}
# What a layer calls although a higher one defines it.
HOOKS = {"free_sharing", "expect_movable", "rebind", "intercepts", "Recording::run_modes"}
MAY_NAME_OPS = {"src/call/primitives.cc", "src/python/operators.cc"}
# These define what generated code calls, and so may include detail/ as it does.
DEFINED_OVER_OPS = {
    f"src/ops/common/{name}.cc"
    for name in ("operators", "formula_axes", "formula_ops", "formula_scans", "on_values")
}

# Loading builds the model, so it comes second here.
STAGES = ["model", "load", "check", "analyse", "schedule", "emit", "write"]
BUILT_ON_THE_PACKAGE = {"dist", "ir", "jax", "paddle", "testing", "torch"}


@pytest.fixture(scope="module")
def checkout(root):
    return {
        path.relative_to(root).as_posix(): path.read_text(encoding="utf-8")
        for folder in ["src", "gen", "yaml", "tests/ops"]
        for path in sorted((root / folder).rglob("*"))
        if path.suffix in {".h", ".cc", ".cuh", ".cu", ".py", ".pyi", ".yaml"}
    }


def layer_of(path):
    """Its position in LAYERS, or None if it is in none."""
    name = path.split("/")[1] if path.startswith("src/") else None
    if name == "include":
        header = path.removeprefix("src/include/opwright/").partition(".")[0]
        name = next((layer for layer in HEADERS if header in HEADERS[layer].split()), "core")
    return LAYERS.index(name) if name in LAYERS else None


def runtime(files):
    """The path, layer and code of each file below the standard ops."""
    for path, text in files.items():
        if (layer := layer_of(path)) is not None and LAYERS[layer] != "ops":
            yield path, layer, re.sub(r"//.*", "", text)


def includes(files, path):
    """The files of ours that it includes. A generated header keeps its `opwright/` name."""
    for quote, name in re.findall(r'^#\s*include (["<])(.+?)[">]', files[path], re.M):
        near = str(PurePosixPath(path).parent / name)
        found = [each for each in (near, f"src/{name}", f"src/include/{name}") if each in files]
        if found or quote == '"' or name.startswith("opwright/"):
            yield found[0] if found else name


def runtime_includes_go_down(files):
    for path, layer, _ in runtime(files):
        for included in includes(files, path):
            its_layer = layer_of(included) if included in files else LAYERS.index("ops")
            if its_layer is None or its_layer > layer:
                if not (path in MAY_NAME_OPS and included.startswith(("opwright/", "src/include"))):
                    yield f"{path} includes {included}"


def shipped_headers_include_only_each_other(files):
    for path in files:
        if path.startswith("src/include/"):
            for included in includes(files, path):
                if not included.startswith("src/include/"):
                    yield f"{path} includes {included}"


def definitions(files, path):
    """The functions of a source file that others can call, with their classes."""
    text = files[path] if path.endswith(".cc") else ""
    text = re.sub(r"^namespace \{$.*?^\}  // namespace$", "", text, flags=re.M | re.S)
    return set(re.findall(r"^(?=[\w[])[^\n(=/]*?(?:detail::)?([\w:~]+)\([^;{]*\{", text, re.M))


def runtime_calls_go_down(files):
    """A lower header may declare a higher layer's function, as tensor.h does backward."""
    declared, called = set(), set()
    for layer in range(len(LAYERS)):
        code = {path: text for path, own, text in runtime(files) if own == layer}
        for path in code:
            for function in sorted(definitions(files, path) - HOOKS):
                owner, _, name = function.rpartition("::")
                if (owner or name) in declared and name in called:
                    yield f"{path} defines {function}, which a lower layer calls"
        for text in code.values():
            declared.update(re.findall(r"^(?:class|struct) (\w+).*\{", text, re.M))
            declared.update(re.findall(r"^[\w[][^\n(]* (\w+)\([^;{]*;", text, re.M))
            # Unlike a declaration, a call has no type before the name.
            called.update(re.findall(r"(?:return |else |(?<![\w>&*] )\b)(\w+)\(", text))


def call_is_defined_in_one_folder(files):
    for path, _, text in runtime(files):
        if re.search(r"\bCall::~?\w+\(", text) and not path.startswith("src/call/"):
            yield f"{path} defines part of Call"


def runtime_names_no_op(files):
    code = {path: text for path, _, text in runtime(files)}
    code |= {path: files[path] for path in files if path.startswith("src/opwright/jax/native/")}
    for path, text in code.items():
        if re.search(r"\bops::|\bnamespace [\w:]*\bops\b", text) and path not in MAY_NAME_OPS:
            yield f"{path} names an op; use call/primitives.h"


def ops_include_what_users_can(files):
    for path in files:
        if not path.startswith("src/ops/"):
            continue
        family = path.split("/")[2]
        allowed = ("opwright/", "src/include/", "src/ops/common/", f"src/ops/{family}/")
        for included in includes(files, path):
            is_detail = "opwright/detail/" in included and path not in DEFINED_OVER_OPS
            if is_detail or not included.startswith(allowed):
                yield f"{path} includes {included}"


def folders_in(files, parent):
    return {found[1] for path in files if (found := re.match(rf"{parent}/(.+?)/", path))}


def src_holds_only_the_layers(files):
    for folder in sorted(folders_in(files, "src") - {*LAYERS, "include", "opwright"}):
        yield f"src/{folder} is no layer"


def families_share_their_name(files):
    for family in sorted(folders_in(files, "src/ops") - {"common"}):
        if f"yaml/{family}.yaml" not in files:
            yield f"src/ops/{family} has no yaml/{family}.yaml"
        if family not in folders_in(files, "tests/ops"):
            yield f"src/ops/{family} has no tests/ops/{family}"


def on_import(node):
    """As ast.walk, without what runs later or never."""
    yield node
    if isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
        return
    if not isinstance(node, ast.FunctionDef):
        for child in ast.iter_child_nodes(node):
            yield from on_import(child)


@functools.cache
def import_statements(text, walk):
    return [node for node in walk(ast.parse(text)) if isinstance(node, ast.Import | ast.ImportFrom)]


def imports(files, package, walk=ast.walk):
    """For each module of a package, such as "src/opwright", those that it imports."""
    paths = {
        re.sub(r"^\w+/|(/__init__)?\.pyi?$", "", path).replace("/", "."): path
        for path in files
        if path.startswith(f"{package}/") and path.endswith((".py", ".pyi"))
    }
    modules = {*paths, "opwright.ops"}
    graph = {module: set() for module in paths}
    for module, path in paths.items():
        for node in import_statements(files[path] if path.endswith(".py") else "", walk):
            if isinstance(node, ast.Import):
                graph[module] |= {each.name for each in node.names}
            else:
                assert node.level == 0, f"{path} has a relative import"
                members = {f"{node.module}.{each.name}" for each in node.names}
                graph[module] |= {name if name in modules else node.module for name in members}
    return graph


def part_of(module, package):
    """Such as "emit" for opwright_gen.emit.cpp. Empty outside the package, and for its root."""
    names = module.split(".")
    return names[1] if names[0] == package and len(names) > 1 else ""


def cycle_in(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield " imports ".join(reversed(error.args[1]))


def generator_runs_one_way(files):
    parts = {}
    for module, imported in imports(files, "gen/opwright_gen").items():
        part = part_of(module, "opwright_gen")
        others = {part_of(each, "opwright_gen") for each in imported} - {part, ""}
        parts.setdefault(part, set()).update(others)
    assert set(STAGES) <= set(parts)
    for position, stage in enumerate(STAGES):
        reached, pending = set(), [stage]
        while pending:
            fresh = parts.get(pending.pop(), set()) - reached
            reached |= fresh
            pending += fresh
        for later in sorted(reached.intersection(STAGES[position + 1 :])):
            yield f"{stage} depends on {later}"
    yield from cycle_in(parts)


def modules_have_no_cycles(files):
    for package in ["gen/opwright_gen", "src/opwright"]:
        yield from cycle_in(imports(files, package, on_import))


def only_builds_import_the_generator(files):
    for module, imported in imports(files, "src/opwright").items():
        if any(each.partition(".")[0] == "opwright_gen" for each in imported):
            if part_of(module, "opwright") != "_build":
                yield f"{module} imports the generator"


def private_modules_import_nothing_built_on_them(files):
    for module, imported in imports(files, "src/opwright").items():
        if part_of(module, "opwright").startswith("_"):
            for each in sorted(imported):
                if part_of(each, "opwright") in BUILT_ON_THE_PACKAGE:
                    yield f"{module} imports {each}"


# A rule, and text that breaks it at the end of a file, which is made if there is none.
MISTAKES = [
    (runtime_includes_go_down, "src/core/new.cc", '#include "modes/profile.h"'),
    (runtime_includes_go_down, "src/core/new.cc", '#include "opwright/context.h"'),
    (runtime_includes_go_down, "src/core/new.cc", '#include "../cpu/copy.h"'),
    (runtime_includes_go_down, "src/include/opwright/tensor.h", "#include <opwright/autograd.h>"),
    (runtime_includes_go_down, "src/modes/new.cc", '#include "opwright/dygraph_functions.h"'),
    (runtime_includes_go_down, "src/python/new.cc", '#include "opwright/operators.h"'),
    (shipped_headers_include_only_each_other, "src/include/opwright/x.h", '#include "cpu/copy.h"'),
    (runtime_calls_go_down, "src/core/new.cc", "void f(Tensor x) { x.backward(); }"),
    (
        runtime_calls_go_down,
        "src/cpu/new.cc",
        "void retain_grad(Tensor);\nauto x = retain_grad({});",
    ),
    (call_is_defined_in_one_folder, "src/modes/new.cc", "void Call::report() {}"),
    (runtime_names_no_op, "src/autograd/new.cc", "Tensor y = ops::exp(x);"),
    (runtime_names_no_op, "src/autograd/new.cc", "namespace opwright::ops {}"),
    (runtime_names_no_op, "src/opwright/jax/native/new.cc", "Tensor y = ops::exp(x);"),
    (ops_include_what_users_can, "src/ops/new/a.cc", '#include "core/allocator.h"'),
    (ops_include_what_users_can, "src/ops/new/a.cc", '#include "opwright/detail/node.h"'),
    (ops_include_what_users_can, "src/ops/common/a.cc", '#include "ops/convolution/patches.h"'),
    (src_holds_only_the_layers, "src/helpers/a.cc", ""),
    (families_share_their_name, "src/ops/new/a.cc", ""),
    (generator_runs_one_way, "gen/opwright_gen/load/new.py", "import opwright_gen.emit"),
    (generator_runs_one_way, "gen/opwright_gen/diagnostics.py", "import opwright_gen.write"),
    (modules_have_no_cycles, "src/opwright/_dtypes.py", "from opwright import Tensor"),
    (only_builds_import_the_generator, "src/opwright/new.py", "def f():\n import opwright_gen"),
    (private_modules_import_nothing_built_on_them, "src/opwright/_x.py", "from opwright import ir"),
]
RULES = list(dict.fromkeys(rule for rule, _, _ in MISTAKES))


@pytest.mark.parametrize("rule", RULES)
def test_the_checkout_follows(rule, checkout):
    faults = list(rule(checkout))
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(("rule", "path", "text"), MISTAKES)
def test_a_mistake_is_found(rule, path, text, checkout):
    edited = {**checkout, path: f"{checkout.get(path, '')}\n{text}\n"}
    assert set(rule(edited)) - set(rule(checkout))


def test_the_exceptions_still_exist(checkout):
    listed = {f"src/include/opwright/{name}" for name in " ".join(HEADERS.values()).split()}
    assert listed <= {path.partition(".")[0] for path in checkout}
    assert set(checkout) >= MAY_NAME_OPS | DEFINED_OVER_OPS
    assert set().union(*(definitions(checkout, path) for path in checkout)) >= HOOKS
