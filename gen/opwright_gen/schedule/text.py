"""A schedule in the formula's own notation, for `opwright show` and for generated comments."""

from __future__ import annotations

from opwright_gen.analyse.function import Function
from opwright_gen.formula.graph import COMPARISONS, Subscript, Term
from opwright_gen.formula.shapes import is_literal, shown
from opwright_gen.schedule import Schedule
from opwright_gen.schedule.sweeps import Sweep
from opwright_gen.schedule.values import Value
from opwright_gen.spelling import python_name

_LEVELS = {"select": 0, "or": 1, "and": 2, "not": 3, **dict.fromkeys(COMPARISONS, 4)}
_LEVELS |= {"+": 5, "-": 5, "*": 6, "/": 6, "neg": 7}
_ATOM = 8
# A shared term is spelt out at each use, so the text could grow without bound.
_LONGEST = 600


class ScheduleText:
    def __init__(self, function: Function, schedule: Schedule) -> None:
        assert function.shapes
        self.entry = function.entry
        self.shapes = function.shapes
        self.schedule = schedule
        taken = {*self.shapes.tensors, *self.shapes.axes, *self.entry.by_name}
        self.names: dict[Value, str] = {}
        values = (value for sweep in schedule.sweeps for value in sweep.values)
        for number, value in enumerate(values, 1):
            name = f"t{number}"
            while name in taken:
                name += "_"
            if value.output is not None:
                name = python_name(self.entry.outputs[value.output].name)
            self.names[value] = name

    def declared(self, value: Value) -> str:
        name, at = self.names[value], dict(value.at)
        axes = (
            self.shapes.ordered(value.axes) if value.output is None else self.shapes.of(name).axes
        )
        return f"{name}[{', '.join(str(at.get(axis, shown(axis))) for axis in axes)}]"

    def statement(self, value: Value) -> str:
        if value.checks:
            return f"check the positions in {python_name(value.checks)}"
        writer = _Writer(self, value)
        axes = self.shapes.listed(value.folded)
        axes = f"({axes})" if len(value.folded) > 1 else axes
        if value.product:
            a, b = (writer.within(each, 0) for each in value.product[:2])
            text = f"matmul of {a} and {b}, over {axes}"
        else:
            text = writer.within(value.term, 0)
            by = "".join(f", by={writer.within(index, 0)}" for _, index in value.targets)
            text = f"{value.fold}({text}, {axes}{by})" if value.fold else text
        if recall := value.recall:
            saved = python_name(recall.input)
            text = f"{0 if recall.is_zero else saved} if the saved {saved} will do, else {text}"
        return f"{self.declared(value)} = {text}"

    def lines(self) -> list[str]:
        lines = []
        for number, stage in enumerate(self.schedule.stages, 1):
            tiled = self.shapes.listed(stage.tiled)
            lines.append(f"stage {number}{f', in tiles of [{tiled}]' * bool(tiled)}:")
            for sweep in stage.sweeps:
                lines.append(f"  sweep over [{self.shapes.listed(sweep.space)}]{_order(sweep)}")
                lines += [f"    {self.statement(value)}" for value in sweep.values]
        carried = self.schedule.only_carried
        kept = [each for each in self.schedule.results if each.result and each not in carried]
        for label, is_whole in ("for one tile", False), ("kept whole", True):
            if names := [self.declared(s) for s in kept if (s in self.schedule.whole) == is_whole]:
                lines.append(f"temporaries, {label}: {', '.join(names)}")
        return lines if kept else [*lines, "temporaries: none"]


def _order(sweep: Sweep) -> str:
    if not sweep.cycle:
        return ""
    loop = sweep.cycle.loop
    way = f", {'backwards' if loop.is_backwards else 'forwards'} along {loop.axis}"
    return way if sweep.is_whole_recurrence else f"{way}, one step at a time"


class _Writer:
    def __init__(self, text: ScheduleText, value: Value) -> None:
        self.text = text
        self.value = value
        self.done: dict[Term, tuple[str, int]] = {}

    def within(self, term: Term, level: int) -> str:
        if term not in self.done:
            text, own = self._spell(term)
            self.done[term] = (text, own) if len(text) < _LONGEST else ("<a long term>", _ATOM)
        text, own = self.done[term]
        return text if own >= level else f"({text})"

    def _spell(self, term: Term) -> tuple[str, int]:
        op, level = term.op, _LEVELS.get(term.op, _ATOM)
        source = self.value.reads.get(term)
        if source and source.result is term:
            return self.text.names[source], _ATOM
        if op == "read":
            name = self.text.names[source] if source else self.within(term.args[0], 0)
            shapes = self.text.shapes
            moved = {each.axis: self._subscript(each, at) for each, at in term.subscripts}
            axes = shapes.ordered({*source.axes, *moved}) if source else shapes.of(name).axes
            return f"{name}[{', '.join(moved.get(axis, shown(axis)) for axis in axes)}]", _ATOM
        if not term.args:
            return self._leaf(term), _ATOM
        if op in ("number", "detach"):
            self.within(term.args[0], 0)
            return self.done[term.args[0]]
        if op == "select":
            test, a, b = term.args
            return f"{self.within(a, 1)} if {self.within(test, 1)} else {self.within(b, 0)}", level
        if op in ("neg", "not"):
            return f"{'-' if op == 'neg' else 'not '}{self.within(term.args[0], level)}", level
        if op in _LEVELS:
            a, b = term.args
            return f"{self.within(a, level)} {op} {self.within(b, level + 1)}", level
        if op == "unused":
            return f"{self.within(term.args[0], 5)} == 0", _LEVELS["=="]
        op = "exp" if op == "decay" else op
        return f"{op}({', '.join(self.within(arg, 0) for arg in term.args)})", level

    def _leaf(self, term: Term) -> str:
        if term.op == "constant":
            return str(term.value) if term.is_truth else f"{term.amount:g}"
        if term.op == "matches" and isinstance(term.value, tuple):
            return f"({python_name(term.value[0])} == {term.value[1]!r})"
        name = shown(python_name(str(term.value)))
        if term.op == "position" and is_literal(name):
            return f"<position of {name}>"
        return {"len": f"len({name})", "absent": f"({name} is None)"}.get(term.op, name)

    def _subscript(self, subscript: Subscript, at: Term) -> str:
        parts = [f"{'+' if sign > 0 else '-'} {shown(axis)}" for axis, sign in subscript.steps]
        if not (parts and at.is_constant(0)):
            parts.append(
                f"+ {self.within(at, 5)}".replace("+ -", "- ", 1) if parts else self.within(at, 5)
            )
        return " ".join(parts).removeprefix("+ ")
