"""Renders a library's files. The templates arrange text that the other modules here spell."""

from __future__ import annotations

import contextlib
from collections import Counter

from opwright_gen.analyse import Library
from opwright_gen.analyse.function import Function
from opwright_gen.analyse.standard import meta_signature
from opwright_gen.diagnostics import LocatedError, Report
from opwright_gen.emit import cpp, descriptors, layout, python, shapes, text
from opwright_gen.emit.axes_rules import AxesRule
from opwright_gen.emit.calls import Calls
from opwright_gen.emit.checks import Checks
from opwright_gen.emit.composites import CompositeBody, overwrite_lines, rerun_lines, writing_steps
from opwright_gen.emit.declarations import Declarations
from opwright_gen.emit.formula_kernels import FormulaKernel
from opwright_gen.emit.formula_rules import FormulaRule
from opwright_gen.emit.frameworks import Framework, FrameworkModule
from opwright_gen.emit.nodes import Node
from opwright_gen.emit.plain import PlainFormula
from opwright_gen.emit.sweep_kernels import SweepKernel
from opwright_gen.formula.compile import bounded
from opwright_gen.formula.functions import RARE
from opwright_gen.schedule import schedule
from opwright_gen.spelling import cpp_name, python_name


class Emitter:
    def __init__(self, library: Library, report: Report) -> None:
        self.library = library
        self.calls = {function: Calls(function) for function in library.functions}
        self.declarations = Declarations(self.calls.values(), report)
        self._checks: dict[Function, Checks] = {}
        self._cpp_names = {each.name for each in self.calls.values()}
        self._with_header = {each.root for each in self.calls if layout.has_declarations(each)}
        with_nodes = list(filter(layout.has_node, library.functions))
        camel = {each: each.name.title().replace("_", "") for each in with_nodes}
        counts = Counter(camel.values())
        self.nodes = {
            each: Node(
                self.calls[each],
                self.forward_of(each),
                f"{camel[each]}Node" if counts[camel[each]] == 1 else f"{each.name}_Node",
            )
            for each in with_nodes
        }
        # Writing these can pass the limit on a formula's size, so `check` does it too.
        self.rules: dict[Function, FormulaRule] = {}
        self.sweep_kernels: dict[Function, SweepKernel] = {}
        for each in library.functions:
            if each.formula and not each.fault:
                try:
                    with bounded(each.formula.at):
                        self._write_formula(each, report)
                except LocatedError as error:
                    report.error(error.at, error.message)

    def _write_formula(self, function: Function, report: Report) -> None:
        calls = self.calls[function]
        if function.has_formula_rule:
            self.rules[function] = (AxesRule if function.shapes else FormulaRule)(calls)
        if not (function.formula and function.shapes):
            return
        kernel = self.sweep_kernels[function] = SweepKernel(calls, schedule(function))
        for axes in kernel.schedule.large:
            report.warn(
                function.formula.at,
                f"'{function.entry.name}' stores a temporary over [{function.shapes.listed(axes)}],"
                " which is more than any of its arguments; 'opwright show' prints it",
            )

    def has_header(self, root: Function) -> bool:
        return root in self._with_header

    def forward_of(self, function: Function) -> Calls:
        assert function.forward
        return self.calls[function.forward]

    def checks(self, function: Function) -> Checks:
        if function not in self._checks:
            self._checks[function] = Checks(self.calls[function], self.forward_of(function))
        return self._checks[function]

    def formula_kernel(self, calls: Calls) -> FormulaKernel:
        assert calls.function.formula
        return FormulaKernel(calls, self._cpp_names, calls.function.formula)

    def has_rare_functions(self, functions: list[Calls]) -> bool:
        formulas = (each.function.formula for each in functions)
        return any(each and each.has_any(RARE) for each in formulas)

    def composite_lines(self, calls: Calls) -> list[str]:
        if calls.function.reruns:
            return rerun_lines(calls, self.forward_of(calls.function))
        return CompositeBody(calls).lines()

    def has_in_place_steps(self, calls: Calls) -> bool:
        return bool(writing_steps(calls))

    def in_place_lines(self, calls: Calls) -> list[str]:
        return CompositeBody(calls, in_place=True).lines()

    def overwrite_lines(self, calls: Calls, op: str) -> list[str]:
        return overwrite_lines(calls, op)

    def module_for(self, framework: Framework, functions: list[Calls]) -> FrameworkModule:
        return FrameworkModule(framework, (each.function for each in functions))

    def plain_formulas(self, functions: list[Calls]) -> list[list[PlainFormula]]:
        """For each function that has one: its formula, and then a gradient's gated one."""
        found = []
        for function in (each.function for each in functions):
            if function.formula and not function.fault:
                function.formula.graph.restart_count()
                # One that is too large even so runs on the CPU alone.
                with contextlib.suppress(LocatedError), bounded(function.formula.at):
                    versions = [False, True] if function.is_gradient else [False]
                    found.append([PlainFormula(function, each) for each in versions])
        return found

    def callees(self, functions: list[Calls]) -> list[Calls]:
        """This library's ops that the functions invoke, from other shards."""
        own = {each.function for each in functions}
        invoked = (callee for each in functions for callee in each.function.callees)
        found = {each.name: each for each in invoked if each in self.calls and each not in own}
        return [self.calls[found[name]] for name in sorted(found)]

    def called_gradients(self, functions: list[Calls]) -> list[Function]:
        callees = (callee for each in functions for callee in each.function.callees)
        return list(dict.fromkeys(each for each in callees if each.is_gradient))

    def invokes_standard(self, functions: list[Calls]) -> bool:
        return any(callee.is_standard for each in functions for callee in each.function.callees)

    def with_kernels(self, functions: list[Calls]) -> list[str]:
        return [f"&{each.op}" for each in functions if each.tables]

    def variant_names(self, functions: list[Calls]) -> list[str]:
        return [cpp_name(variant.name) for each in functions for variant in each.function.variants]

    def standard_infer_metas(self, functions: list[Calls]) -> list[Calls]:
        """One user of each infer_meta function that the standard ops have too."""
        users = (each for each in functions if each.entry.infer_meta and not each.function.formula)
        found = {meta_signature(each.entry): each for each in users if not each.function.fault}
        return [each for key, each in found.items() if self.library.standard.has_infer_meta(key)]

    def render(self, settings: dict[str, str], cuda: bool = False) -> dict[str, str]:
        # Imported here, as listing and checking do not need Jinja.
        from opwright_gen.emit.rendering import Templates

        library = self.library
        names = {python_name(v.name) for each in library.functions for v in each.variants}
        filters = (text.wrap, text.braced, text.cpp_string, cpp_name, python_name)
        templates = Templates(
            {
                **settings,
                "cuda": cuda,
                "library": library.name,
                "is_standard": library.is_standard,
                "banner": f"Generated by opwright from the YAML of '{library.name}'. Do not edit.",
                "emitter": self,
                "descriptors": descriptors,
                "python": python,
                "shapes": shapes,
                "stubs": python.ModuleStubs(names),
            },
            (*filters, Calls.head, Calls.pointer_head),
        )
        templates.filters["cpp_dtype"] = cpp.dtype
        return {
            file.path: templates.render(
                file.template,
                {**file.context, "functions": [self.calls[each] for each in file.functions]},
            )
            for file in layout.plan(library, cuda)
        }
