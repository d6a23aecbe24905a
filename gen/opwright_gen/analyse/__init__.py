"""Links a library's entries to each other, and works out once what every emitter needs."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from opwright_gen import limits
from opwright_gen.analyse import on_values, repeats, standard
from opwright_gen.analyse.composite.gradients import check_rerun, derive_gradient
from opwright_gen.analyse.composite.statements import compile_composite
from opwright_gen.analyse.function import Function
from opwright_gen.analyse.invoking import check_invoke
from opwright_gen.analyse.matching import link_backward
from opwright_gen.check import check, check_entry
from opwright_gen.diagnostics import LocatedError, Report, Text, suggest, text_at
from opwright_gen.dtypes import FLOATS
from opwright_gen.formula.compile import compile_formula, derive, integer_obstacle
from opwright_gen.formula.parse import Callee
from opwright_gen.formula.shapes import Shapes, inherit, read_shapes
from opwright_gen.load import Loaded
from opwright_gen.model import Entry, Family
from opwright_gen.spelling import cpp_name, python_name

# Looking for a close name reads them all. With this many missing, a whole file is.
_MOST_SEARCHES = 30


class Library(NamedTuple):
    name: str
    # In the order of their names.
    functions: tuple[Function, ...]
    standard: standard.StandardOps

    @property
    def is_standard(self) -> bool:
        return self.name == standard.LIBRARY


def analyse(name: str, loaded: Loaded, report: Report) -> Library:
    linker = _Linker(name == standard.LIBRARY, loaded, report)
    linker.expand_on_values()
    linker.read_shapes()
    linker.compile_formulas()
    linker.derive_composite_gradients()
    linker.link_gradients()
    linker.link_invokes()
    linker.compile_composites()
    linker.link_forwards()
    linker.check_unnamed_gradients()
    linker.check_names()
    linker.check_primitives()
    functions = tuple(linker.functions[key] for key in sorted(linker.functions))
    return Library(name, functions, linker.standard)


def _forward_function(entry: Entry) -> Function:
    # What overwrites or views an optional input is absent with it, whether listed or not.
    for source, output in () if entry.is_backward else entry.inplace + entry.view:
        if source in entry.optional and output not in entry.optional:
            entry = replace(entry, optional=(*entry.optional, output))
    return Function(entry, defaults={arg.name: arg.default for arg in entry.args if arg.default})


class _Linker:
    def __init__(self, is_standard: bool, loaded: Loaded, report: Report) -> None:
        self.is_standard = is_standard
        self.loaded = loaded
        self.report = report
        self.standard = standard.StandardOps()
        self.searches = 0
        self.standard_functions: dict[str, Function] = {}
        # What refers to an entry with errors is not reported too.
        entries, self.broken = check(loaded, report)
        self.functions = repeats.choose(map(_forward_function, entries), report)
        for function in self.functions.values():
            entry = function.entry
            if entry.inplace and not entry.is_backward and f"{function.name}_" in self.functions:
                message = f"'{entry.name}_' has an entry of its own, so 'inplace' is ignored"
                report.warn(entry.inplace[0][0].at, message)
                function.entry = replace(entry, inplace=())

    def missing(self, entry: Entry, name: Text, message: str, backward: bool | None) -> str:
        """Warns of a name that no entry has, unless an error has already hidden that entry."""
        if self.loaded.complete and entry.family.prefix + name not in self.broken:
            self.searches += 1
            known = (
                each.entry.name
                for each in (self.functions.values() if self.searches <= _MOST_SEARCHES else ())
                if each.entry.family.prefix == entry.family.prefix and each.entry is not entry
                if backward in (None, each.is_gradient)
            )
            self.report.warn(name.at, message + suggest(name, known, 0.75))
        return message

    def find_callee(self, name: str, is_builtin: bool) -> Callee | None:
        if is_builtin and self.is_standard:
            return None
        if own := self.functions.get(name):
            backward = self.functions.get(own.entry.backward or "")
            return Callee(own.entry, backward.entry if backward else None)
        return None if self.is_standard else self.standard.callee(name, is_builtin)

    def expand_on_values(self) -> None:
        for function in [each for each in self.functions.values() if each.entry.on_values]:
            try:
                expanded = self._on_values(function.entry)
            except LocatedError as error:
                self.report.error(error.at, error.message)
                expanded = []
            if not expanded:
                del self.functions[function.name]
                self.broken.add(function.name)
            self.functions.update((each.name, each) for each in expanded)

    def _on_values(self, entry: Entry) -> list[Function]:
        """Nothing, if an error that is reported elsewhere is in the way."""
        name = entry.on_values
        assert name
        if self.report.errors and (name in self.broken or not self.loaded.complete):
            return []
        is_own = name in self.functions
        find = self.find_callee if is_own or self.is_standard else self.standard.callee
        if not (callee := find(name, False)):
            known = [key for key, each in self.functions.items() if each.entry.formula]
            raise LocatedError(name.at, f"no dense op is called '{name}'{suggest(name, known)}")
        expanded = list(map(_forward_function, on_values.expand(entry, callee, find)))
        errors = self.report.errors
        for each in expanded:
            check_entry(each.entry, self.report, complete=True)
            dense = callee.backward if each.is_gradient else None
            each.dense = Function(dense or callee.entry, is_standard=not is_own)
            if each.is_gradient and (other := self.functions.get(each.name)):
                message = f"'on_values' derives '{other.name}', which is declared at"
                raise LocatedError(name.at, f"{message} {other.entry.name.at}")
        return expanded if self.report.errors == errors else []

    def read_shapes(self) -> None:
        done: set[Function] = set()

        def read(function: Function) -> Shapes | None:
            entry, line = function.entry, function.entry.forward
            if entry.shapes is None or function in done:
                return function.shapes
            done.add(function)
            name = entry.family.prefix + line.name if line else ""
            forward = self.functions.get(name) or self.functions.get(f"{name}_")
            lower = forward and read(forward)
            # The forward's own error says enough.
            if not lower and (not entry.shapes or (forward and forward.entry.shapes)):
                return None
            try:
                inherited = inherit(entry, forward.entry, lower) if forward and lower else None
                function.shapes = read_shapes(entry, inherited)
            except LocatedError as error:
                self.report.error(error.at, error.message)
            return function.shapes

        for function in list(self.functions.values()):
            if function.entry.shapes is not None and not read(function):
                self.broken.add(function.name)
        for function in done:
            if function.shapes is None:
                del self.functions[function.name]

    def compile_formulas(self) -> None:
        derived: list[tuple[Function, Function]] = []
        for function in self.functions.values():
            entry = function.entry
            if not entry.formula:
                continue
            try:
                function.formula = formula = compile_formula(
                    entry, self.find_callee, function.shapes
                )
                if entry.backward == "auto":
                    gradient, terms = derive(entry, formula)
                    derived.append((function, Function(gradient, terms, terms.shapes)))
            except LocatedError as error:
                self.report.error(error.at, error.message)
                continue
            if not entry.is_backward and not set(function.dtypes) <= set(FLOATS):
                if obstacle := "'shapes'" if function.shapes else integer_obstacle(formula):
                    message = f"a formula with {obstacle} needs floats, but 'dtypes' has others"
                    self.report.error(entry.dtypes[0].at, message)
        for function, backward in derived:
            self._add_derived(function, backward)

    def _add_derived(self, function: Function, backward: Function) -> None:
        at = backward.entry.name.at
        if other := self.functions.get(backward.name):
            message = f"'auto' derives '{other.name}', which is declared at {other.entry.name.at}"
            self.report.error(at, message)
            return
        self.functions[backward.name] = backward
        function.entry = replace(function.entry, backward=text_at(backward.entry.name, at))

    def derive_composite_gradients(self) -> None:
        for function in list(self.functions.values()):
            if function.entry.steps and function.entry.backward == "auto":
                try:
                    self._add_derived(function, Function(derive_gradient(function)))
                except LocatedError as error:
                    self.report.error(error.at, error.message)

    def compile_composites(self) -> None:
        seen: set[Function] = set()
        for function in self.functions.values():
            self._compile_steps(function, (), seen)
        for function in self.functions.values():
            try:
                if function.reruns and not function.fault:
                    check_rerun(function)
            except LocatedError as error:
                self.report.error(error.at, error.message)

    def _compile_steps(
        self, function: Function, callers: tuple[Function, ...], seen: set[Function]
    ) -> None:
        """Those of its callees come first, as their purity decides what it may do."""
        if function in seen or function.fault:
            return
        entry, chain = function.entry, (*callers, function)

        def find(name: str, is_operator: bool = False) -> Function | None:
            if is_operator and not self.is_standard:
                return self.find_standard(name)
            if name in self.broken and name != entry.name and not function.is_standard:
                raise LocatedError(
                    entry.name.at, f"'{entry.name}' calls '{name}', which has errors"
                )
            callee = self.find_invoked(function, name) or self.find_gradient(function, name)
            if callee in chain or len(chain) > limits.EXPRESSION_DEPTH:
                fault = "would call itself" if callee in chain else "calls too long a chain of ops"
                raise LocatedError(entry.name.at, f"'{entry.name}' {fault}, through '{name}'")
            if callee:
                self._compile_steps(callee, chain, seen)
            return callee

        try:
            if function.reruns and function.forward:
                find(function.forward.name)
            elif entry.steps:
                function.composite, function.parts = compile_composite(entry, find)
            elif entry.invoke and (function.is_standard or (callers and function.invoked)):
                function.invoked = find(entry.invoke.name)
            elif function.invoked and function.invoked.is_standard:
                self._compile_steps(function.invoked, chain, seen)
            else:
                return
        except LocatedError as error:
            self.report.error(error.at, error.message)
            function.invoked = None
        seen.add(function)

    def link_gradients(self) -> None:
        waiting: dict[str, list[Function]] = defaultdict(list)
        for function in self.functions.values():
            if line := function.entry.forward:
                name = function.entry.family.prefix + line.name
                # An op that exists only in place is named here with or without its underscore.
                waiting[name if name in self.functions else f"{name}_"].append(function)
        level = [each for each in self.functions.values() if not each.is_gradient]
        for _ in range(limits.EXPRESSION_DEPTH):
            pairs = [(each, lower) for lower in level for each in waiting.pop(lower.name, ())]
            for backward, forward in pairs:
                link_backward(backward, forward, self.report)
            level = [backward for backward, _ in pairs]
        for orphan in [each for group in waiting.values() for each in group]:
            line = orphan.entry.forward
            assert line
            message = f"'{orphan.entry.name}' is left out, as no op '{line.name}' leads to it"
            self.missing(orphan.entry, line.name, message, None)
            del self.functions[orphan.name]

    def find_invoked(self, function: Function, name: str) -> Function | None:
        for key in (function.entry.family.prefix + name, name):
            own = None if function.is_standard else self.functions.get(key)
            if own and not own.is_gradient and own is not function:
                return own
        found = self.find_standard(name)
        return None if found and found.is_gradient else found

    def find_gradient(self, caller: Function, name: str) -> Function | None:
        own = None if caller.is_standard else self.functions.get(name)
        found = own if own and own is not caller else self.find_standard(name)
        return found if found and found.is_gradient else None

    def find_standard(self, name: str) -> Function | None:
        entry = None if self.is_standard else self.standard.entry(name)
        if entry and name not in self.standard_functions:
            function = self.standard_functions[name] = _forward_function(entry)
            function.is_standard = True
            if entry.forward and (forward := self.find_standard(entry.forward.name)):
                link_backward(function, forward, Report())
        return self.standard_functions.get(name)

    def link_invokes(self) -> None:
        invoking = [
            each for each in self.functions.values() if each.entry.invoke and not each.fault
        ]
        for function in invoking:
            entry = function.entry
            assert entry.invoke
            target = self.find_invoked(function, entry.invoke.name)
            try:
                check_invoke(function, target)
                chain = target
                while chain and chain is not function:
                    chain = chain.invoked
                if chain:
                    raise LocatedError(entry.invoke.name.at, f"'{entry.name}' would invoke itself")
                function.invoked, function.invokes_by_hand = target, target is None
            except LocatedError as error:
                if function.is_gradient and target:
                    function.fault = error.message
                    self.report.warn(error.at, f"{error.message}; '{entry.name}' is left out")
                else:
                    self.report.error(error.at, error.message)

    def link_forwards(self) -> None:
        for function in self.functions.values():
            entry, name = function.entry, function.entry.backward
            if name is None or name == "auto":
                continue
            backward = self.functions.get(entry.family.prefix + name)
            if backward is None or not backward.is_gradient:
                message = f"no backward entry is called '{name}'"
                function.backward_fault = self.missing(entry, name, message, True)
            elif backward.forward is not function:
                assert backward.forward
                function.backward_fault = f"'{name}' is the gradient of '{backward.forward.name}'"
                self.report.warn(name.at, f"{function.backward_fault}, not of '{entry.name}'")
            elif backward.fault or not backward.is_eager:
                function.backward_fault = backward.fault or f"'{name}' lacks support_dygraph_mode"
            else:
                function.backward = backward

    def check_unnamed_gradients(self) -> None:
        """Without `backward`, an op has the gradient of what it invokes, and not its own."""
        for gradient in self.functions.values():
            forward = gradient.forward
            if (
                forward
                and (forward.invoked or forward.composite)
                and not forward.is_gradient
                and not forward.entry.backward
            ):
                name = forward.entry.name
                other = f"'{forward.invoked.name}'" if forward.invoked else "its steps"
                self.report.error(
                    name.at,
                    f"'{name}' would have the gradient of {other}, and not "
                    f"'{gradient.entry.name}'; add 'backward : {gradient.entry.name}'",
                )

    def check_names(self) -> None:
        owners: dict[tuple[str, str], Entry] = {}
        for function in self.functions.values():
            entry = function.entry
            for variant in function.variants:
                spellings = ("Python", python_name(variant.name)), ("C++", cpp_name(variant.name))
                if taken := next((each for each in spellings if each in owners), None):
                    other = owners[taken]
                    clash = f"is also generated for '{other.name}' at {other.name.at}"
                    if other is entry:
                        clash = "would be generated twice"
                    message = f"the {taken[0]} function '{taken[1]}' {clash}; rename the op"
                    self.report.error(entry.name.at, message)
                owners.update(dict.fromkeys(spellings, entry))

    def check_primitives(self) -> None:
        seen: set[str] = set()
        ops = {name for name, each in self.functions.items() if each.entry.family is Family.DENSE}
        for name in self.loaded.primitives:
            if name in seen:
                self.report.warn(name.at, f"'{name}' is listed twice")
            elif ops and name not in ops and name not in self.broken and self.loaded.complete:
                self.report.warn(name.at, f"'{name}' is not an op{suggest(name, ops, 0.8)}")
            seen.add(name)
