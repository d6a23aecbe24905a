"""From a composite's text to its steps: assignments, branches and checks."""

from __future__ import annotations

import ast

from opwright_gen.analyse.composite.calls import Calls, FindOp, result_kinds, result_owners
from opwright_gen.analyse.composite.expressions import MEMBER_KIND, described
from opwright_gen.analyse.composite.steps import (
    REPEATED,
    Assign,
    Branch,
    Composite,
    Loop,
    Owners,
    Raise,
    Step,
    Value,
)
from opwright_gen.analyse.composite.syntax import Lines
from opwright_gen.analyse.composite.uses import data_read
from opwright_gen.analyse.function import Function
from opwright_gen.diagnostics import LocatedError
from opwright_gen.model import GRAD, NUMBERS, Entry, Kind
from opwright_gen.spelling import python_name

_ERRORS = ("ValueError", "TypeError", "IndexError", "NotImplementedError")
_DEEPEST_LOOP = 4
_PRINTABLE = (*NUMBERS, Kind.STRING, Kind.DTYPE, Kind.PLACE, Kind.INTS)


def compile_composite(entry: Entry, find_op: FindOp) -> tuple[Composite, tuple[Function, ...]]:
    """Also gives the ops that it calls."""
    assert entry.steps
    if entry.steps_by_hand:
        return _by_hand(entry), ()
    reader = _Reader(entry, Lines(entry.steps), find_op)
    return reader.composite(), tuple(dict.fromkeys(callee for _, callee in reader.calls.made))


def _by_hand(entry: Entry) -> Composite:
    args = tuple(Value("name", arg.kind, (), python_name(arg.name)) for arg in entry.args)
    outputs = _output_kinds(entry)
    step = Assign(tuple(outputs), Value("by_hand", None, args, entry.steps), len(outputs) > 1)
    return Composite((step,), outputs, frozenset(), data_read([step]))


def _output_kinds(entry: Entry) -> dict[str, Kind]:
    return {python_name(o.name): Kind.TENSORS if o.is_list else Kind.TENSOR for o in entry.outputs}


def _always_raises(steps: tuple[Step, ...]) -> bool:
    last = steps[-1] if steps else None
    if isinstance(last, Branch):
        return _always_raises(last.then) and _always_raises(last.otherwise)
    return isinstance(last, Raise)


class _Reader:
    def __init__(self, entry: Entry, lines: Lines, find_op: FindOp) -> None:
        self.entry = entry
        self.lines = lines
        self.fail = lines.fail
        self.calls = Calls(lines, find_op)
        self.expressions = self.calls.expressions
        self.variables: dict[str, Kind] = {}
        self.loops = 0
        # A name keeps its type, so that it can be one C++ variable.
        self.kinds = {python_name(arg.name): arg.kind for arg in entry.args}
        self.inputs = {python_name(arg.name) for arg in entry.inputs}
        self.expressions.names = {
            name: Value("name", kind, (), name, frozenset({name} & self.inputs))
            for name, kind in self.kinds.items()
        }

    def composite(self) -> Composite:
        outputs = {python_name(each.name): each for each in self.entry.outputs}
        for name, kind in _output_kinds(self.entry).items():
            if self.kinds.setdefault(name, kind) is not kind:
                message = f"'{name}' is both an output and an argument of another type"
                raise LocatedError(outputs[name].name.at, message)
        statements = self.lines.statements
        if len(statements) == 1 and isinstance(only := statements[0], ast.Expr):
            names: list[ast.expr] = [ast.copy_location(ast.Name(name), only) for name in outputs]
            target = names[0] if len(names) == 1 else ast.copy_location(ast.Tuple(names), only)
            statements = [ast.copy_location(ast.Assign([target], only.value), only)]
        for name in outputs if self.entry.is_backward else ():
            # The gradient of an absent input needs no line.
            if name.removesuffix(GRAD) in self.entry.optional:
                self.expressions.names.setdefault(name, Value("absent", self.kinds[name]))
        steps = self.block(statements)
        taken: set[object] = {*self.inputs, REPEATED}
        copied = set()
        for name in outputs:
            if name not in self.variables or name not in self.expressions.names:
                where = " on every branch" * (name in self.variables)
                raise LocatedError(
                    self.lines.text.at, f"the composite does not give '{name}'{where}"
                )
            owners = self.expressions.names[name].owners
            if owners & taken:
                copied.add(name)
            else:
                taken |= owners
        reads = data_read(steps)
        for name in self.entry.no_need_buffer if self.entry.is_backward else ():
            if python_name(name) in reads:
                raise LocatedError(name.at, f"the steps need more of '{name}' than its shape")
        return Composite(steps, self.variables, frozenset(copied), reads)

    def block(self, statements: list[ast.stmt]) -> tuple[Step, ...]:
        return tuple(map(self.step, statements))

    def step(self, node: ast.stmt) -> Step:
        match node:
            case ast.Assign([target], source):
                count = len(self.calls.made)
                step = self._assignment(target, source)
                made = dict(self.calls.made[count:])
                drawn = [call for call, callee in made.items() if not callee.is_pure]
                # C++ does not say in which order it evaluates operands.
                if len(drawn) > 1:
                    self.fail(drawn[1], "give each op that is not pure a line of its own")
                return step
            case ast.If(test, body, orelse):
                return self._branch(self.expressions.test(test), body, orelse)
            case ast.For(target, items, body, []):
                return self._loop(target, items, body)
            case ast.Assert(test, message):
                fails = Value("operator", Kind.BOOL, (self.expressions.test(test),), "!")
                text = message or ast.Constant(f"expected {ast.unparse(test)}")
                return Branch(fails, (Raise("ValueError", self._message(text)),), ())
            case ast.Raise(ast.Call(ast.Name(id=error), [text], []), None) if error in _ERRORS:
                return Raise(error, self._message(text))
            case ast.Raise():
                self.fail(node, f"'raise' takes one of {', '.join(_ERRORS)}, with a message")
            case ast.Assign():
                self.fail(node, "a line has one '='")
            case ast.AugAssign():
                self.fail(node, "a composite cannot write in place; write 'y = y + ...'")
            case ast.Return() | ast.Expr():
                self.fail(node, f"give this a name, as in '{self.entry.outputs[0].name} = ...'")
        self.fail(node, "a composite's lines are assignments, 'if', 'for', 'assert' and 'raise'")

    def _assignment(self, target: ast.expr, source: ast.expr) -> Assign:
        if not isinstance(target, ast.Tuple | ast.List):
            value = self.expressions.value(source)
            own = Kind.INT64 if value.kind is Kind.INT else value.kind
            kind = self.kinds.get(getattr(target, "id", ""), own)
            value = self.expressions.convert(source, value, kind, f"'{ast.unparse(target)}'")
            return Assign((self._bind(target, kind, value.owners),), value)
        value, names = self.expressions.read(source), target.elts
        if value.kind is None:
            kinds, owners = result_kinds(value.detail[0]), result_owners(value)
            if len(kinds) != len(names):
                self.fail(target, f"this call gives {len(kinds)} results, not {len(names)}")
        elif value.kind in MEMBER_KIND:
            written = source.elts if isinstance(source, ast.Tuple | ast.List) else []
            members = (each for each in written if not isinstance(each, ast.Starred))
            if len({described(self.expressions.value(each).kind) for each in members}) > 1:
                self.fail(source, "these have different types, so give each a line of its own")
            kinds, owners = [MEMBER_KIND[value.kind]] * len(names), [value.owners] * len(names)
        else:
            self.fail(
                source,
                f"only a list or several results can be unpacked, not {described(value.kind)}",
            )
        bound = (self._bind(*each) for each in zip(names, kinds, owners, strict=True))
        return Assign(tuple(bound), value, unpacks=True)

    def _bind(self, target: ast.expr, kind: Kind | None, owners: Owners) -> str | None:
        assert kind
        if not isinstance(target, ast.Name):
            self.fail(target, "only a name can be assigned to")
        name = target.id
        if name == "_":
            return None
        if not name.isascii():
            self.fail(target, "a name must be in ASCII")
        if self.kinds.setdefault(name, kind) is not kind:
            self.fail(target, f"'{name}' is {self.kinds[name].value}, not {kind.value}")
        self.variables[name] = kind
        self.expressions.names[name] = Value("name", kind, (), name, owners)
        return name

    def _branch(self, test: Value, *bodies: list[ast.stmt]) -> Branch:
        before, blocks, reaching = self.expressions.names, [], []
        for body in bodies:
            self.expressions.names = dict(before)
            blocks.append(self.block(body))
            if not _always_raises(blocks[-1]):
                reaching.append(self.expressions.names)
        self._join((reaching or [before])[0], (reaching or [before])[-1])
        return Branch(test, *blocks)

    def _loop(self, target: ast.expr, source: ast.expr, body: list[ast.stmt]) -> Loop:
        items = self.expressions.value(source)
        if items.kind not in MEMBER_KIND:
            self.fail(source, f"'for' takes a list, not {described(items.kind)}")
        if self.loops == _DEEPEST_LOOP:
            self.fail(target, f"loops nest at most {_DEEPEST_LOOP} deep")
        self.loops += 1
        # The body is read until it has met all the memory that an earlier turn may leave it.
        before = None
        while before != self.expressions.names:
            before = self.expressions.names
            self.expressions.names = dict(before)
            loop = Loop(
                self._bind(target, MEMBER_KIND[items.kind], items.owners), items, self.block(body)
            )
            self._join(before, self.expressions.names)
        self.loops -= 1
        return loop

    def _join(self, first: dict[str, Value], last: dict[str, Value]) -> None:
        self.expressions.names = {
            name: Value("name", value.kind, (), name, value.owners | last[name].owners)
            for name, value in first.items()
            if name in last
        }

    def _message(self, node: ast.expr) -> tuple[Value, ...]:
        parts = []
        for part in node.values if isinstance(node, ast.JoinedStr) else [node]:
            if isinstance(part, ast.FormattedValue):
                if part.format_spec or part.conversion != -1:
                    self.fail(node, "a message's values take no format")
                part = part.value
            parts.append(self.expressions.value(part))
            if parts[-1].kind not in _PRINTABLE:
                self.fail(node, f"a message cannot show {described(parts[-1].kind)}")
        return tuple(parts)
