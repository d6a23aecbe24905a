"""The kernel of a formula with named axes: its schedule as tables, and each element function."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

from opwright_gen.analyse.function import Origin
from opwright_gen.emit import cpp
from opwright_gen.emit.calls import Calls
from opwright_gen.emit.elements import Element, Operand, element_of
from opwright_gen.emit.formula_numbers import maybe_beyond_float32
from opwright_gen.emit.terms import Block, Uniforms
from opwright_gen.emit.text import braced, comment, wrap
from opwright_gen.formula.graph import GROUP, Graph, Subscript, Term
from opwright_gen.formula.overflow import magnified_sums
from opwright_gen.formula.shapes import is_literal, shown
from opwright_gen.schedule import Schedule
from opwright_gen.schedule.sweeps import Sweep
from opwright_gen.schedule.text import ScheduleText
from opwright_gen.schedule.values import Value
from opwright_gen.spelling import Scope

_MOST_AHEAD = 4
_FOLDS = {"sum": "Fold::sum", "amax": "Fold::max", "amin": "Fold::min", None: "Fold::none"}


class SweepKernel:
    def __init__(self, calls: Calls, schedule: Schedule) -> None:
        function, formula, shapes = calls.function, calls.function.formula, calls.function.shapes
        assert formula and shapes
        self.calls = calls
        self.formula = formula
        self.shapes = shapes
        self.schedule = schedule
        self.text = ScheduleText(function, schedule)
        self.inputs = [str(arg.name) for arg in calls.entry.inputs]
        self.namespace = f"schedule_of_{calls.name}"
        self.alias = calls.scope.fresh("own")
        self.restart = calls.scope.fresh("restart")
        self.prologue = Block(calls.scope, formula.outputs)
        self.uniforms = Uniforms(calls, self.prologue)
        self.uniforms.refuse_absent(formula.refusals)
        self.doubtful = maybe_beyond_float32(formula, self.uniforms)
        self.results = schedule.results
        self.magnified = magnified_sums(v.term for each in schedule.sweeps for v in each.values)
        self.elements: list[Element] = []
        self.offsets: list[str] = []
        self.scope = Scope()
        self.scope.taken |= {"results", "sweeps", "stages", "schedule"}
        self.axis_names = {axis: self.scope.fresh(_spelt(axis)) for axis in shapes.axes}
        # The statements that define the tables.
        self.tables: list[str] = []
        self._write_tables()

    @property
    def arguments(self) -> list[str]:
        """Those of `run_sweeps`."""
        calls, own = self.calls, f"{self.alias}::"
        lists = [f"&{calls.names[name]}" for name in self.inputs], calls.outputs, self.offsets
        built = (piece for element in self.elements for piece in element.built(own))
        return [f"{own}schedule", calls.sizes, *(x for each in lists for x in braced(each)), *built]

    def _write_tables(self) -> None:
        schedule = self.schedule
        if bits := [f"{name} = {1 << bit}" for bit, name in enumerate(self.axis_names.values())]:
            self.tables.append(wrap("[[maybe_unused]] constexpr AxisSet ", bits, ";"))
        results, sweeps = [], []
        for number, sweep in enumerate(schedule.sweeps, 1):
            terms = list(sweep.values[0].product[:2] if sweep.values[0].product else sweep.reads)
            for value in sweep.values:
                results += [
                    f"    {line}" for line in comment(self.text.statement(value)).split("\n")
                ]
                if value in sweep.results:
                    results.append(wrap("    {", self._result(sweep, terms, value), "},"))
            reads = [self._read(number, term, sweep.reads[term]) for term in terms]
            fields = [
                self._set(sweep.space),
                self._table("Read", f"reads_{number}", reads) if reads else "{}",
            ]
            fields += [str(self.results.index(sweep.results[0])), str(len(sweep.results))]
            fields.append(self._element(number, sweep))
            if (sweep.along and fields[-1].isdigit()) or sweep.cycle:
                fields.append(str(self.shapes.axes.index(sweep.along) if sweep.along else -1))
            if sweep.cycle:
                fields.append(self._recurrence(sweep))
            sweeps.append("{" + ", ".join(fields) + "}")
        self.tables += ["constexpr Result results[] = {", *results, "};"]
        self.tables.append(wrap("constexpr Sweep sweeps[] = {", sweeps, "};"))
        stages = []
        for number, stage in enumerate(schedule.stages, 1):
            members = [str(schedule.sweeps.index(each)) for each in stage.sweeps]
            stages.append(
                f"{{{self._set(stage.tiled)}, {self._table('int', f'stage_{number}', members)}}}"
            )
        self.tables.append(wrap("constexpr Stage stages[] = {", stages, "};"))
        plain = [str(self.inputs.index(c.input)) for c in self.formula.checks if c.is_plain]
        indices = f", {self._table('int', 'indices', plain)}" if plain else ""
        self.tables.append(f"constexpr Schedule schedule{{results, sweeps, stages{indices}}};")

    def _recurrence(self, sweep: Sweep) -> str:
        assert sweep.cycle
        loop, first = (
            sweep.cycle.loop,
            next(s for s in self.schedule.sweeps if s.cycle is sweep.cycle),
        )
        fields = [f".axis = {self.shapes.axes.index(loop.axis)}"]
        fields.append(f".first = {self.schedule.sweeps.index(first)}")
        fields += [".is_backwards = true"] * loop.is_backwards
        fields += [".is_carried = true"] * sweep.is_whole_recurrence
        return ", ".join(braced(fields + [".is_linear = true"] * sweep.is_linear))

    def _table(self, kind: str, wanted: str, items: list[str]) -> str:
        name = self.scope.fresh(wanted)
        self.tables.append(wrap(f"constexpr {kind} {name}[] = {{", items, "};"))
        return name

    def _set(self, axes: Iterable[str]) -> str:
        return " | ".join(self.axis_names[axis] for axis in self.shapes.ordered(axes)) or "0"

    def _result(self, sweep: Sweep, terms: list[Term], value: Value) -> list[str]:
        own = sweep.reads_for(value)
        readers = (
            each for other in self.schedule.sweeps for each in other.values if value in each.sources
        )
        flags = {
            "kWhole": value in self.schedule.whole,
            "kExact": value.term.is_exact,
            "kWatched": value.fold == "sum"
            and self._fits_an_argument(value.axes)
            and any(e.output is None or not _is_copy(e) for e in readers),
            "kRecallsZero": value.recall and value.recall.is_zero,
            "kInOrder": value.is_in_order,
            "kMagnified": value.result in self.magnified,
            "kState": value.is_state,
            "kOnlyCarried": value in self.schedule.only_carried,
        }
        targets = [self._subscript(*each) for each in value.targets]
        at = [f"{{{self.shapes.axes.index(axis)}, {position}}}" for axis, position in value.at]
        fields = {
            "reads": f"{sum(1 << bit for bit, term in enumerate(terms) if term in own):#b}",
            "fold": value.fold and _FOLDS[value.fold],
            "folded": value.folded and self._set(value.folded),
            "flags": " | ".join(filter(flags.get, flags)),
            "output": value.output is not None and str(value.output),
            "at": at and self._table("Fixed", "at", at),
            "checks": value.checks and str(self.inputs.index(value.checks)),
            "saved": value.recall and str(self.inputs.index(value.recall.input)),
            "saved_limit": value.recall and cpp.number(value.recall.limit),
            "targets": targets and self._table("Subscript", "targets", targets),
        }
        return [f".{name} = {text}" for name, text in fields.items() if text]

    def _read(self, number: int, term: Term, source: Value | None) -> str:
        is_moved = term.op == "read" and not (source and source.result is term)
        if source:
            fields = ["Read::kResult", str(self.results.index(source))]
        elif term.op == "position":
            fields = ["Read::kPosition", str(self.shapes.axes.index(str(term.value)))]
        else:
            name = str((term.args[0] if is_moved else term).value)
            fields = ["Read::kInput", str(self.inputs.index(name))]
        if is_moved:
            subscripts = [self._subscript(*each) for each in term.subscripts]
            fields.append(self._table("Subscript", f"subscripts_{number}", subscripts))
        return "{" + ", ".join(fields) + "}"

    def _subscript(self, subscript: Subscript, at: Term) -> str:
        fields = [f".axis = {self.shapes.axes.index(subscript.axis)}"]
        for name, wanted in ("plus", 1), ("minus", -1):
            if axes := [axis for axis, sign in subscript.steps if sign == wanted]:
                fields.append(f".{name} = {self._set(axes)}")
        if not at.uniform:
            fields.append(f".index = {self.inputs.index(str(at.value))}")
        elif not at.is_constant(0):
            fields.append(f".offset = {len(self.offsets)}")
            self.offsets.append(self.uniforms.write(at).text)
        return ", ".join(braced(fields))

    def _element(self, number: int, sweep: Sweep) -> str:
        """Adds the sweep's element function if it needs one, and says which it has."""
        first = sweep.values[0]
        if first.product:
            return "kGatedProduct" if first.product.is_gated else "kProduct"
        if len(sweep.values) == 1 and _is_copy(first):
            return "kItsRead"
        calls, graph, match = self.calls, self.formula.graph, self.calls.function.match
        scope, operands, stand_ins, inputs = calls.scope.copy(), [], {}, []
        for term, source in sweep.reads.items():
            is_input = term.op == "input"
            role = match.roles.get(str(term.value)) if match and is_input else None
            leaf = stand_ins[term] = graph.stand_in(term)
            name = (
                calls.names[str(term.value)] if is_input else scope.fresh(self._label(term, source))
            )
            kind = "bool" if term.is_truth else "double" if term.is_exact else "T"
            is_gradient = role is not None and role.origin is Origin.GRADIENT
            operands.append(Operand(str(leaf.value), name, kind, is_gradient))
            inputs.append("Position" if term.op == "position" and not source else kind)
        for value in sweep.values:
            if value.is_state and value.result:
                (stand_ins[value.result],) = _with(graph, [value.term], stand_ins)
        roots = _with(graph, [value.term for value in sweep.results], stand_ins)
        names = [scope.fresh(f"to_{self.text.names[value]}") for value in sweep.results]
        results = dict(zip(names, roots, strict=True))
        element = element_of(
            self.scope.fresh(f"sweep_{number}"),
            scope,
            self.uniforms,
            operands,
            results,
            is_sweep=True,
        )
        folds = [_FOLDS[value.fold if _folds_in_loop(value) else None] for value in sweep.results]
        along = sweep.along
        stays = [along not in term.axes for term in sweep.reads]
        stays += [along in value.folded and not value.targets for value in sweep.results]
        staying = sum(each << bit for bit, each in enumerate(stays)) if along else None
        element = replace(element, input_types=inputs, folds=folds, staying=staying)
        # The inner axis of a state, which no argument spans.
        is_inner = any(sweep in stage.sweeps and stage.scanned for stage in self.schedule.stages)
        is_inner &= not any(sweep.space <= set(self.shapes.of(name).axes) for name in self.inputs)
        ahead = 0 if is_inner else self._streams_beside(sweep)
        self.elements.append(replace(element, ahead=ahead, has_short_rows=is_inner))
        return str(len(self.elements) - 1)

    def _streams_beside(self, sweep: Sweep) -> int:
        """The tensors, or parts of one, that its stage goes through element by element."""
        others = [
            s for stage in self.schedule.stages if sweep in stage.sweeps for s in stage.sweeps
        ]
        read = {
            t
            for s in others
            for t, source in s.reads.items()
            if not source and t.axes == sweep.space
        }
        written = {
            v for s in others for v in s.results if v.output is not None and v.axes == sweep.space
        }
        return min(len(read) + len(written), _MOST_AHEAD)

    def _fits_an_argument(self, axes: frozenset[str]) -> bool:
        return any(axes <= set(each.axes) for each in self.shapes.tensors.values())

    def _label(self, term: Term, source: Value | None) -> str:
        if term.op == "position":
            return _spelt(str(term.value))
        if source and source.result is term:
            return self.text.names[source]
        return f"{self.text.names[source] if source else term.args[0].value}_at"


def _with(graph: Graph, terms: list[Term], stand_ins: Mapping[Term, Term]) -> list[Term]:
    return graph.rewrite(terms, lambda term, _: stand_ins.get(term), stand_ins.__contains__)


def _folds_in_loop(value: Value) -> bool:
    return not (value.is_in_order or value.targets)


def _is_copy(value: Value) -> bool:
    # An input that is taken as a truth may hold any number, and a position is in no memory.
    return value.term in value.reads and not value.term.is_truth and value.term.op != "position"


def _spelt(axis: str) -> str:
    return "rest" if axis == GROUP else f"of_{shown(axis)}" if is_literal(axis) else axis
