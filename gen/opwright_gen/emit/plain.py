"""A formula as plain Python, for the devices and exporters that no kernel serves.

Its first parameter is a `Frame` of opwright/_interop/frame.py, which has the framework's own ops.
A gradient is written once more with the gates of a composite rule, for higher orders.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from opwright_gen.analyse.function import Function
from opwright_gen.dtypes import FLOATS
from opwright_gen.emit.formula_numbers import (
    COMPARAND,
    VALUE,
    described,
    fits_integers,
    is_beyond_float32,
    use_of,
)
from opwright_gen.emit.terms import ATOM, Code, call, operation, works_exactly
from opwright_gen.emit.text import wrap
from opwright_gen.formula.compile import Formula
from opwright_gen.formula.graph import Subscript, Term, walk
from opwright_gen.formula.loops import reads_state
from opwright_gen.formula.lower_axes import Recall
from opwright_gen.formula.reach import for_autograd, with_products
from opwright_gen.model import Kind
from opwright_gen.spelling import python_name

_NAMES = {"and": "logical_and", "or": "logical_or", "not": "logical_not", "select": "where"}
_NAMES |= {"decay": "exp", "/": "divide"}
# These keep integers whole, and small.
_ON_WHOLE = ("+", "-", "neg", "abs", "minimum", "maximum", "select", "detach", "read")
_LONGEST_IN_LINE = 48


class PlainFormula:
    def __init__(self, function: Function, is_gated: bool, form: Formula | None = None) -> None:
        formula = form or function.formula
        assert formula
        self.dtypes = function.dtypes_for(formula)
        self.function, self.formula = function, formula
        self.name = f"_{function.name}_gated" if is_gated else python_name(function.name)
        self.taken = {python_name(arg.name) for arg in function.entry.args}
        self.counts = Counter[str]()
        self.frame, self.needs = self.unused("f"), self.unused("needs")
        self.params = [self.frame, *(python_name(arg.name) for arg in function.entry.args)]
        self.params += [self.needs] * function.is_gradient
        graph = formula.graph

        def recalled(term: Term, args: tuple[Term, ...]) -> Term | None:
            """Whether a saved statistic is good enough depends on data. A saved state always is."""
            if not isinstance(recall := term.value, Recall):
                return None
            return graph.leaf("input", recall.input) if recall.limit == math.inf else args[0]

        roots = graph.rewrite(formula.outputs, recalled)
        tests = graph.rewrite(formula.needed.values(), recalled)
        needed = dict(zip(formula.needed, tests, strict=True))
        self.roots = [
            for_autograd(graph, root, needed) if is_gated else with_products(graph, root)
            for root in roots
        ]
        self.checked = [*(test for _, test in formula.refusals), *(c.worst for c in formula.checks)]
        terms = walk([*self.checked, *self.roots])
        self.has_loop = any(term.op == "loop" for term in terms)
        self.needs_float64 = any(t.op == "constant" and is_beyond_float32(t.amount) for t in terms)
        self.whole: set[Term] = set()
        for term in terms:
            if self._is_whole(term):
                self.whole.add(term)
        self.lines: list[str] = []
        if formula.on_integers:
            on_integers = PlainFormula(function, False, formula.on_integers).lines
            self.lines = [f"if not {self.frame}.floating:", *(f"    {s}" for s in on_integers)]
        self.lines += self._lines()

    def unused(self, name: str) -> str:
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        return name

    def fresh(self, prefix: str) -> str:
        self.counts[prefix] += 1
        return self.unused(f"{prefix}{self.counts[prefix]}")

    def _is_whole(self, term: Term) -> bool:
        """Whether it can stay an integer, which is exact on a device that has no float64."""
        if term.op == "constant":
            return _is_small_integer(term)
        if term.op == "attribute":
            return self.function.entry.by_name[str(term.value)].kind in (Kind.INT, Kind.INT64)
        if not term.args:
            return term.op == "len" or term.is_exact
        operands = term.args[:1] if term.op == "read" else term.args[term.op == "select" :]
        keeps = term.op in _ON_WHOLE or (term.op == "*" and term.uniform)
        return keeps and (term.uniform or term.is_exact) and self.whole.issuperset(operands)

    def _lines(self) -> list[str]:
        formula, roots = self.formula, self.roots
        writer = _Writer(self, [*self.checked, *roots], None)
        for name, test in formula.refusals:
            writer.add(f"{self.frame}.refuse_absent", [python_name(name)], test)
        for check in formula.checks:
            writer.add(f"{self.frame}.check_index", [python_name(check.input)], check.worst)
        lines = writer.take()
        # Each statement runs only if an output that uses it is wanted.
        users: dict[Term, list[int]] = defaultdict(list)
        for index, root in enumerate(roots):
            for term in walk([root]):
                users[term].append(index)
        is_optional = self.function.is_gradient and len(roots) > 1
        for wanting, run in itertools.groupby(
            sorted(users, key=lambda each: (-len(users[each]), users[each])), users.__getitem__
        ):
            writer.write(run)
            own = writer.take()
            if own and is_optional and len(wanting) < len(roots):
                wanted = " or ".join(f"{self.needs}[{index}]" for index in wanting)
                own = [f"if {wanted}:", *(f"    {line}" for line in own)]
            lines += own
        results = [
            writer.done[root].text + f" if {self.needs}[{index}] else None" * is_optional
            for index, root in enumerate(roots)
        ]
        return [*lines, *wrap("return [", results, "]").split("\n")]


def _is_small_integer(constant: Term) -> bool:
    value = constant.amount
    is_negative_zero = value == 0 and math.copysign(1, value) < 0
    return abs(value) < 2**31 and value == int(value) and not is_negative_zero


def _quoted(names: Iterable[str]) -> list[Code]:
    return [Code(f'"{name}"') for name in names]


def _listed(items: Iterable[Code]) -> Code:
    return Code(f"[{', '.join(each.text for each in items)}]")


class _Writer:
    """Writes one function's statements: the formula's own, or those of a loop's step."""

    def __init__(
        self, plain: PlainFormula, roots: Sequence[Term], outer: dict[Term, Code] | None
    ) -> None:
        """A step has the terms that it takes from the function around it."""
        self.plain = plain
        self.function = plain.function
        self.done = known = outer or {}
        self.is_step = outer is not None
        self.lines: list[str] = []
        terms = walk(roots, known.__contains__)
        self.uses = Counter(arg for term in terms if term not in known for arg in term.args)
        self.uses.update(roots)
        self.has_integers = not set(plain.dtypes) <= set(FLOATS)

    def take(self) -> list[str]:
        lines, self.lines = self.lines, []
        return lines

    def call(self, name: str, *args: Code) -> Code:
        return call(f"{self.plain.frame}.{name}", args)

    def add(self, function: str, names: list[str], term: Term) -> None:
        self.write(walk([term]))
        self.lines.append(call(function, [*_quoted(names), self.done[term]]).text)

    def write(self, terms: Iterable[Term]) -> None:
        for term in terms:
            if term in self.done or (term.is_open and not self.is_step) or term.op == "state":
                continue
            code = self._spell(term)
            is_worth_a_name = self.uses[term] > 1 or len(code.text) > _LONGEST_IN_LINE
            if term.op == "input":
                self.lines.append(f"{python_name(str(term.value))} = {code.text}")
                code = Code(python_name(str(term.value)))
            elif is_worth_a_name and (term.args or term.op == "position"):
                code = self._named(code)
            self.done[term] = code

    def _named(self, code: Code) -> Code:
        if code.text.isidentifier():
            return code
        name = self.plain.fresh("t")
        self.lines.append(f"{name} = {code.text}")
        return Code(name)

    def _leaf(self, term: Term) -> Code:
        value = term.value
        if term.op == "constant":
            return self._constant(term)
        if term.op in ("len", "position"):
            return self.call(term.op, *_quoted([str(value)]))
        if term.op == "matches" and isinstance(value, tuple):
            return Code(f"{python_name(value[0])} == {value[1]!a}", 3)
        name = python_name(str(value))
        if term.op == "absent":
            return self.call("lacks", *_quoted([name]))
        if term.op == "attribute":
            return Code(name)
        return self.call(
            "truth" if term.is_truth else "index" if term.is_exact else "input", Code(name)
        )

    def _constant(self, term: Term) -> Code:
        value = term.amount
        if not term.is_truth and not math.isfinite(value):
            text = f"{'-' * (value < 0)}{self.plain.frame}.{'nan' if math.isnan(value) else 'inf'}"
        elif term.is_truth:
            text = str(value)
        else:
            is_exact = _is_small_integer(term) or (self.has_integers and isinstance(value, int))
            text = repr(int(value) if is_exact else float(value))
        return Code(text, ATOM - text.startswith("-"))

    def _operand(self, term: Term, position: int) -> Code:
        """One of a term's arguments, in the dtype that the term is computed in."""
        arg, whole = term.args[position], self.plain.whole
        code = self.done[arg]
        if arg.is_truth or term.uniform:
            return code
        if arg.is_exact and not works_exactly(term):
            return self.call("number", code)
        if arg.is_exact:
            stays = term in whole or (term.is_truth and whole.issuperset(term.args))
            return self.call("wide", code) if arg in whole and not stays else code
        if not self.has_integers:
            return code
        use, other = use_of(term, position), term.args[position - 1]
        if use == COMPARAND:
            is_mixed = other.uniform and not arg.uniform
            return self.call("comparand", code, self.done[other]) if is_mixed else code
        if not arg.uniform or (
            arg.op == "constant" and arg in whole and fits_integers(arg, self.plain.dtypes, use)
        ):
            return code
        return self.call("fit", code, *_quoted([described(arg), *[use] * (use != VALUE)]))

    def _spell(self, term: Term) -> Code:
        op = term.op
        if not term.args:
            return self._leaf(term)
        if op == "loop":
            return self._loop(term)
        if op == "scan":
            return Code(f"{self.done[term.args[0]].text}[{term.value}]")
        if op == "read":
            return self._read(self.done[term.args[0]], term.subscripts)
        if op == "scatter":
            args = [self._operand(term, 0), _listed(_quoted(term.over))]
            return self.call(f"{term.fold}_by", *args, self._coordinates(term.targets))
        args = [self._operand(term, position) for position in range(len(term.args))]
        if op in ("sum", "amax", "amin", "product"):
            return self.call(op, *args, *_quoted(term.over))
        if op == "expect":
            return self.call(op, *args, Code(ascii(str(term.value))))
        # Python raises where it divides two numbers by zero.
        if not (op == "/" and term.uniform) and (code := operation(op, args)):
            return code
        return self.call(_NAMES.get(op, op), *args)

    def _read(self, operand: Code, subscripts: list[tuple[Subscript, Term]]) -> Code:
        return self.call("read", operand, self._coordinates(subscripts)) if subscripts else operand

    def _coordinates(self, subscripts: list[tuple[Subscript, Term]]) -> Code:
        items = []
        for subscript, at in subscripts:
            parts = [
                ("-" if sign < 0 else "+", self._position(axis)) for axis, sign in subscript.steps
            ]
            if not (parts and at.is_constant(0)):
                code = (
                    self.done[at] if at in self.plain.whole else self.call("index", self.done[at])
                )
                parts.insert(0, ("+", code.within(4)))
            text = " ".join(word for part in parts for word in part).removeprefix("+ ")
            items.append(f'"{subscript.axis}": {text}')
        return Code("{" + ", ".join(items) + "}")

    def _position(self, axis: str) -> str:
        leaf = self.plain.formula.graph.leaf("position", axis)
        is_known = self.is_step and leaf in self.done
        return (self.done[leaf] if is_known else self._leaf(leaf)).text

    def _loop(self, term: Term) -> Code:
        plain, loop = self.plain, term.loop
        inside = walk(term.args, lambda each: not each.is_open)
        known = {each: self.done[each] for each in inside if not each.is_open}
        reads = list(filter(reads_state, inside))
        subscripts = {read: list(read.subscripts) for read in reads}
        earlier = [self._earlier(read, subscripts[read], term) for read in reads]
        others = (subscripts.get(t, t.subscripts) for t in inside if t.op == "read" and t.is_open)
        if any(loop.axis in dict(each.steps) for found in others for each, _ in found):
            position = plain.formula.graph.leaf("position", loop.axis)
            known.setdefault(position, self._leaf(position))
        sliced = [each for each in known if loop.axis in each.axes]
        operands = _listed(known[each] for each in sliced)
        for each in known:
            if each in sliced:
                known[each] = Code(plain.fresh("v"))
            elif not each.uniform:
                known[each] = self._named(known[each])
        before = [Code(plain.fresh("v")) for _ in reads]
        params = [each.text for each in (*(known[each] for each in sliced), *before)]
        step = _Writer(plain, term.args, known)
        for read, code in zip(reads, before, strict=True):
            step.done[read] = step._named(step._read(code, subscripts[read]))
        step.write(inside)
        results = [step._operand(term, position).text for position in range(len(term.args))]
        name = plain.fresh("step")
        self.lines += wrap(f"def {name}(", params, "):").split("\n")
        self.lines += [f"    {line}" for line in [*step.lines, f"return [{', '.join(results)}]"]]
        states = _listed(_listed(_quoted(each.axes)) for each in loop.states)
        way = "scan_backwards" if loop.is_backwards else "scan_forwards"
        args = [Code(name), *_quoted([loop.axis]), states, operands, _listed(earlier)]
        return self._named(self.call(way, *args))

    def _earlier(self, read: Term, subscripts: list[tuple[Subscript, Term]], loop: Term) -> Code:
        """Takes the subscript on the loop's axis out of `subscripts`."""
        own, at = next(each for each in subscripts if (each[0].axis, 1) in each[0].steps)
        subscripts.remove((own, at))
        state = loop.loop.states.index(read.args[0].value)
        window = ", ".join(f'"{axis}": {sign}' for axis, sign in own.steps if axis != own.axis)
        return Code(f"({state}, {self.done[at].text}, {{{window}}})")
