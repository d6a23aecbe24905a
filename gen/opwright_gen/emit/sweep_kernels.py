"""The kernel of a formula with named axes: its schedule as tables, and each element function."""

from __future__ import annotations

from collections.abc import Iterable

from opwright_gen.analyse.function import Origin
from opwright_gen.emit.calls import Calls
from opwright_gen.emit.elements import Element, Operand, element_of
from opwright_gen.emit.formula_numbers import maybe_beyond_float32
from opwright_gen.emit.terms import Block, Uniforms
from opwright_gen.emit.text import braced, comment, wrap
from opwright_gen.formula.graph import GROUP, Subscript, Term
from opwright_gen.formula.shapes import is_literal, shown
from opwright_gen.schedule import Schedule
from opwright_gen.schedule.sweeps import Sweep
from opwright_gen.schedule.text import ScheduleText
from opwright_gen.spelling import Scope

_FOLDS = {"sum": "Fold::sum", "amax": "Fold::max", "amin": "Fold::min"}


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
        self.namespace = f"schedules::{calls.name}"
        self.alias = calls.scope.fresh("own")
        self.prologue = Block(calls.scope, formula.outputs)
        self.uniforms = Uniforms(calls, self.prologue)
        self.uniforms.refuse_absent(formula.refusals)
        self.doubtful = maybe_beyond_float32(formula, self.uniforms)
        self.elements: list[Element] = []
        self.offsets: list[str] = []
        self.scope = Scope()
        self.scope.taken |= {"sweeps", "stages", "schedule"}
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
        sweeps = []
        for number, sweep in enumerate(schedule.sweeps, 1):
            sweeps += [f"    {line}" for line in comment(self.text.statement(sweep)).split("\n")]
            sweeps.append(wrap("    {", self._fields(number, sweep), "},"))
        self.tables += ["constexpr Sweep sweeps[] = {", *sweeps, "};"]
        stages = []
        for number, stage in enumerate(schedule.stages, 1):
            members = [str(schedule.sweeps.index(each)) for each in stage.sweeps]
            stages.append(
                f"{{{self._set(stage.tiled)}, {self._table('int', f'stage_{number}', members)}}}"
            )
        self.tables.append(wrap("constexpr Stage stages[] = {", stages, "};"))
        self.tables.append("constexpr Schedule schedule{sweeps, stages};")

    def _table(self, kind: str, wanted: str, items: list[str]) -> str:
        name = self.scope.fresh(wanted)
        self.tables.append(wrap(f"constexpr {kind} {name}[] = {{", items, "};"))
        return name

    def _set(self, axes: Iterable[str]) -> str:
        return " | ".join(self.axis_names[axis] for axis in self.shapes.ordered(axes)) or "0"

    def _fields(self, number: int, sweep: Sweep) -> list[str]:
        terms = list(sweep.product[:2] if sweep.product else sweep.reads)
        reads = [self._read(number, term, sweep.reads[term]) for term in terms]
        is_computed = any(
            sweep in each.sources and self._computes(each) for each in self.schedule.sweeps
        )
        flags = {
            "kWhole": sweep in self.schedule.whole,
            "kExact": sweep.value.is_exact,
            "kProduct": sweep.product,
            "kGated": sweep.product and sweep.product.is_gated,
            "kWatched": sweep.fold == "sum" and is_computed,
            "kRecallsZero": sweep.recall and sweep.recall.is_zero,
        }
        fields = {
            "space": self._set(sweep.space),
            "folded": sweep.folded and self._set(sweep.folded),
            "fold": _FOLDS.get(sweep.fold or ""),
            "reads": reads and self._table("Read", f"reads_{number}", reads),
            "element": not (sweep.product or self._is_copy(sweep)) and self._element(sweep),
            "flags": " | ".join(filter(flags.get, flags)),
            "output": sweep.output is not None and str(sweep.output),
            "checks": sweep.checks and str(self.inputs.index(sweep.checks)),
            "saved": sweep.recall and str(self.inputs.index(sweep.recall.input)),
            "saved_limit": sweep.recall and f"{sweep.recall.limit:g}",
        }
        return [f".{name} = {value}" for name, value in fields.items() if value]

    def _computes(self, sweep: Sweep) -> bool:
        """Whether it makes more of what it reads than an output's copy."""
        return sweep.output is None or not self._is_copy(sweep)

    def _is_copy(self, sweep: Sweep) -> bool:
        # An input that is taken as a truth may hold any number.
        return sweep.value in sweep.reads and not sweep.value.is_truth

    def _read(self, number: int, term: Term, source: Sweep | None) -> str:
        is_moved = term.op == "read" and not (source and source.result is term)
        if source:
            fields = ["Read::kResult", str(self.schedule.sweeps.index(source))]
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

    def _element(self, sweep: Sweep) -> str:
        """Adds the sweep's element function, and gives its position."""
        calls, graph, match = self.calls, self.formula.graph, self.calls.function.match
        scope, operands, stand_ins = calls.scope.copy(), [], {}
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
        (root,) = graph.rewrite(
            [sweep.value], lambda t, _: stand_ins.get(t), stand_ins.__contains__
        )
        result = scope.fresh("value")
        name = f"{self.text.names[sweep]}_element"
        element = element_of(self.scope.fresh(name), scope, self.uniforms, operands, {result: root})
        self.elements.append(element)
        return str(len(self.elements) - 1)

    def _label(self, term: Term, source: Sweep | None) -> str:
        if term.op == "position":
            return _spelt(str(term.value))
        if source and source.result is term:
            return self.text.names[source]
        return f"{self.text.names[source] if source else term.args[0].value}_at"


def _spelt(axis: str) -> str:
    return "rest" if axis == GROUP else f"of_{shown(axis)}" if is_literal(axis) else axis
