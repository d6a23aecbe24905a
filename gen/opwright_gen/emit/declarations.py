"""The declarations of what authors write by hand, so that a wrong signature fails the build."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from opwright_gen.diagnostics import Report
from opwright_gen.emit.calls import Calls
from opwright_gen.emit.text import wrap
from opwright_gen.spelling import cpp_name


class Declarations:
    def __init__(self, functions: Iterable[Calls], report: Report) -> None:
        # Entries may share a kernel. Its one macro then instantiates it for all of them.
        self.users: dict[str, list[Calls]] = defaultdict(list)
        invokers: dict[tuple[str, ...], Calls] = {}
        for calls in functions:
            for table in calls.tables if calls.entry.kernel else ():
                self.users[table.name].append(calls)
            invoke = calls.entry.invoke
            if invoke and calls.function.invokes_by_hand:
                types = (param.rpartition(" ")[0] for param in calls.manual_params)
                first = invokers.setdefault((invoke.name, *types), calls)
                if first.manual_result != calls.manual_result:
                    message = f"'{first.entry.name}' gives '{invoke.name}' the same arguments"
                    report.error(invoke.name.at, f"{message}, but expects other outputs")

    def of(
        self, functions: Iterable[Calls], macros: bool = True, cuda: bool = False
    ) -> dict[str, list[str]]:
        """The declarations that these functions need, by namespace."""
        found: dict[str, dict[object, str]] = defaultdict(dict)

        def add(namespace: str, declaration: str, identity: object = None) -> None:
            found[namespace].setdefault(identity or declaration, declaration)

        for calls in functions:
            function, entry = calls.function, calls.entry
            if function.fault:
                continue
            if entry.infer_meta and not function.formula:
                namespace, _, name = f"infer_meta::{calls.meta_name}".rpartition("::")
                # An op and its gradient often share one, under other names for its parameters.
                identity = (name, *(param.rpartition(" ")[0] for param in calls.meta_params))
                add(namespace, wrap(f"void {name}(", calls.meta_params, ");"), identity)
            for kernel in dict.fromkeys(table.name for table in calls.tables if entry.kernel):
                for declaration in self._kernel(kernel, macros):
                    add("kernels", declaration)
                for declaration in self._kernel(kernel, False) if cuda else ():
                    add("cuda_kernels", declaration)
            if entry.composite and function.has_own_rule:
                add("composite", calls.pointer_head(";", cpp_name(entry.composite.name)))
            if entry.steps and entry.steps_by_hand:
                head = f"{calls.result} {cpp_name(entry.steps)}("
                add("composite", wrap(head, calls.params, ");"))
            if function.extra_roles:
                add("composite", calls.output_grads_head())
            if function.invokes_by_hand:
                add("manual", calls.manual_head())
        return {namespace: list(lines.values()) for namespace, lines in found.items()}

    def cuda_instances(self, functions: Iterable[Calls]) -> list[str]:
        """They are weak, as an op needs no CUDA kernel."""
        head = '[[gnu::weak, gnu::visibility("hidden")]] void '
        found = (
            wrap(f"{head}{cpp_name(table.name)}<{each}>(", calls.kernel_types, ");")
            for calls in functions
            for table in calls.tables
            for each in calls.element_types.values()
        )
        return [f"template <>\n{each}" for each in dict.fromkeys(found)]

    def _kernel(self, kernel: str, macros: bool) -> list[str]:
        name, users = cpp_name(kernel), self.users[kernel]
        overloads = {tuple(each.kernel_types): each for each in users}.values()
        lines = [
            "template <typename T>\n" + wrap(f"void {name}(", each.kernel_params, ");")
            for each in overloads
        ]
        if not macros:
            return lines
        types = dict.fromkeys(each for user in users for each in user.element_types.values())
        instances = "\n".join(
            wrap(f"  template void {name}<T>(", o.kernel_types, ");") for o in overloads
        )
        instance_macro = f"#define OPWRIGHT_DETAIL_INSTANCE_{name}(T)\n{instances}"
        type_macro = (
            f"#define OPWRIGHT_DETAIL_TYPES_{name}(F) {' '.join(f'F({each})' for each in types)}"
        )
        return [*lines, instance_macro.replace("\n", " \\\n"), type_macro]
