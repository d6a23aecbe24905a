"""From a formula's text to terms. Calls of other formula ops are written out in place."""

from __future__ import annotations

import ast
import keyword
from collections.abc import Callable, Mapping
from typing import NamedTuple, NoReturn

from opwright_gen import limits
from opwright_gen.diagnostics import LocatedError, Text, suggest
from opwright_gen.dtypes import DTYPES
from opwright_gen.formula.bits import bit_fault, bit_term
from opwright_gen.formula.derive import OpCall, backpropagate
from opwright_gen.formula.functions import ALIASES, ARITY, CONSTANTS, OVER_AXES
from opwright_gen.formula.graph import Graph, Term
from opwright_gen.formula.special import polygamma
from opwright_gen.formula.syntax import syntax_tree, too_deep
from opwright_gen.formula.textbook import respell
from opwright_gen.model import GRAD, NUMBERS, Entry, Kind
from opwright_gen.spelling import python_name

_BINARY = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "pow"}
_BINARY |= {ast.Mod: "remainder", ast.FloorDiv: "floor_divide"}
_ON_BITS = {ast.BitAnd: "bitwise_and", ast.BitOr: "bitwise_or", ast.BitXor: "bitwise_xor"}
_ON_BITS |= {ast.LShift: "bitwise_left_shift", ast.RShift: "bitwise_right_shift"}
_RELATIONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_RECIPES = {
    "log_softmax": "x - logsumexp(x, d)",
    "argmax": "amin(d if x == amax(x, d) else len(d), d)",
    "argmin": "amin(d if x == amin(x, d) else len(d), d)",
}


class Callee(NamedTuple):
    """An op that a formula may call, with its backward entry if it has one."""

    entry: Entry
    backward: Entry | None


class Cast(NamedTuple):
    """An output's dtype: one by name, or that of an input."""

    dtype: str | None = None
    like: str | None = None


# Takes a name, and whether that is also a built-in function's.
FindOp = Callable[[str, bool], Callee | None]


def name_roles(entry: Entry) -> dict[str, set[str]]:
    """How each name is used: as a conditional's "test", in "logic", or as a "number"."""
    roles: dict[str, set[str]] = {}
    for _, text in entry.formula:
        tree = syntax_tree(text)
        special: dict[ast.AST, str] = {}
        for node in ast.walk(tree):
            if isinstance(node, ast.IfExp):
                special[node.test] = "test"
            elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "where":
                special.update(dict.fromkeys(node.args[:1], "test"))
            elif isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("any", "all"):
                special.update(dict.fromkeys(node.args[:1], "logic"))
            elif isinstance(node, ast.Subscript) and node in special:
                special[node.value] = special[node]
            elif isinstance(node, ast.BoolOp):
                special.update(dict.fromkeys(node.values, "logic"))
            elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
                special[node.operand] = "logic"
            elif isinstance(node, ast.Name):
                roles.setdefault(node.id, set()).add(special.get(node, "number"))
    return roles


class Parser:
    """Evaluates one entry's formula, given a term for each of its arguments."""

    def __init__(
        self,
        graph: Graph,
        entry: Entry,
        arguments: Mapping[str, Term],
        find_op: FindOp,
        callers: tuple[Entry, ...] = (),
        spelling: Callable[[Graph, Term], Term] = respell,
    ) -> None:
        self.spelling = spelling
        self.graph = graph
        self.entry = entry
        self.names = {python_name(name): term for name, term in arguments.items()}
        self.find_op = find_op
        self.callers = (*callers, entry)
        self.text = entry.formula[0][1]
        self.casts: dict[str, Cast] = {}

    def outputs(self) -> list[Term]:
        for name, text in self.entry.formula:
            self.text = text
            is_output = any(name == output.name for output in self.entry.outputs)
            if name in self.entry.by_name and not is_output:
                raise LocatedError(name.at, f"the step '{name}' has the name of an argument")
            self.names[python_name(name)] = term = self.step(name, syntax_tree(self.text))
            if term.depth > limits.FORMULA_DEPTH:
                raise too_deep(self.text.at)
        steps = [name for name, _ in self.entry.formula]
        for output in self.entry.outputs:
            if output.name not in steps:
                close = suggest(output.name, steps).replace("did you mean", "is it")
                raise LocatedError(steps[0].at, f"the formula does not give '{output.name}'{close}")
        return [self.names[python_name(output.name)] for output in self.entry.outputs]

    def step(self, name: Text, tree: ast.expr) -> Term:
        if not (
            isinstance(tree, ast.Call) and self.is_builtin(getattr(tree.func, "id", ""), "cast")
        ):
            return self.value(tree)
        if self.entry.is_backward:
            self.fail(tree, "a gradient has its input's dtype, so it takes no 'cast'")
        if all(name != output.name for output in self.entry.outputs):
            self.fail(tree, f"'cast' gives an output its dtype, but '{name}' is only a step")
        if len(tree.args) != 2 or tree.keywords:
            self.fail(tree, "'cast' takes a value and a dtype, as in 'cast(y, x.dtype)'")
        value = self.value(tree.args[0])
        cast = self.casts[python_name(name)] = self.dtype(tree.args[1])
        for target in (first for first, second in self.entry.inplace if second == name):
            if cast.like != target:
                self.fail(tree, f"'{name}' overwrites '{target}', so it must have {target}.dtype")
        return self.graph.truth(value) if cast.dtype == "bool" else self.graph.number(value)

    def dtype(self, node: ast.expr) -> Cast:
        inputs = {python_name(arg.name): str(arg.name) for arg in self.entry.inputs}
        if isinstance(node, ast.Attribute) and node.attr == "dtype":
            if (name := ast.unparse(node.value)) not in inputs:
                self.fail(node, f"'{name}' is not a tensor input{suggest(name, inputs)}")
            return Cast(like=inputs[name])
        if (name := ast.unparse(node)) not in DTYPES:
            hint = suggest(name, DTYPES) or "; write one such as 'int8', or 'x.dtype'"
            self.fail(node, f"unknown dtype '{name}'{hint}")
        return Cast(name)

    def is_builtin(self, name: str, *among: str) -> bool:
        """A library's own formula op of the same name comes first."""
        callee = self.find_op(name, True) if name in among else None
        is_own = callee and callee.entry.formula and callee.entry.shapes is None
        return name in among and not (callee and is_own and not self.is_caller(callee))

    def is_caller(self, callee: Callee) -> bool:
        return any(callee.entry is each for each in self.callers)

    def fail(self, node: ast.expr, message: str) -> NoReturn:
        raise LocatedError(self.text.at.moved(node.col_offset), message)

    def value(self, node: ast.expr) -> Term:
        term = self.term(node)
        if term.op in ("text", "string"):
            self.fail(node, "a string can only be compared with '==' or '!='")
        return term

    def term(self, node: ast.expr) -> Term:
        graph = self.graph
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return graph.leaf("text", node.value)
        if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
            if isinstance(node.value, int) and node.value.bit_length() > 1000:
                self.fail(node, "this number is too large")
            return graph.constant(node.value)
        if isinstance(node, ast.Name):
            return self.name(node)
        if isinstance(node, ast.BinOp) and type(node.op) in _BINARY:
            left, right = self.value(node.left), self.value(node.right)
            return self.spelling(graph, graph.apply(_BINARY[type(node.op)], left, right))
        if isinstance(node, ast.BinOp) and type(node.op) in _ON_BITS:
            return self.on_bits(node, _ON_BITS[type(node.op)], [node.left, node.right])
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Invert):
            return self.on_bits(node, "bitwise_not", [node.operand])
        if isinstance(node, ast.UnaryOp):
            operand = self.value(node.operand)
            if isinstance(node.op, ast.UAdd):
                return graph.number(operand)
            return graph.apply("not" if isinstance(node.op, ast.Not) else "neg", operand)
        if isinstance(node, ast.BoolOp):
            symbol = "and" if isinstance(node.op, ast.And) else "or"
            return self.fold(symbol, [self.value(each) for each in node.values])
        if isinstance(node, ast.Compare):
            sides = [node.left, *node.comparators]
            links = zip(sides, node.ops, node.comparators, strict=False)
            return self.fold("and", [self.compare(*link) for link in links])
        if isinstance(node, ast.IfExp):
            return graph.select(*map(self.value, (node.test, node.body, node.orelse)))
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            return self.call(node, node.func.id)
        advice = None
        if isinstance(getattr(node, "op", None), ast.MatMult):
            advice = "name the axes in 'shapes', and write 'sum(a * b, k)'"
        if isinstance(getattr(node, "func", None), ast.Attribute):
            advice = "call a function by its bare name, as in 'exp(x)'"
        if isinstance(node, ast.Subscript):
            advice = "subscripts need the key 'shapes'"
        if isinstance(node, ast.Lambda):
            advice = "write the name 'lambda' as 'lambda_'"
        self.fail(
            node, f"a formula cannot hold '{ast.unparse(node)}'{f'; {advice}' * bool(advice)}"
        )

    def on_bits(self, node: ast.expr, op: str, operands: list[ast.expr]) -> Term:
        args, outermost = list(map(self.value, operands)), self.callers[0]
        if fault := bit_fault(self.graph, outermost, op, args):
            self.fail(node, f"'{ast.unparse(node)}' {fault}")
        return bit_term(self.graph, outermost, op, args)

    def expect(self, node: ast.Call) -> Term:
        args = list(map(self.term, node.args))
        if node.keywords or [arg.op in ("text", "string") for arg in args] != [False, False, True]:
            self.fail(node, "'expect' takes a value, a test and a message")
        value, test, message = args
        if message.op != "text" or not (value.uniform and test.uniform):
            self.fail(node, "'expect' takes a literal message, and can read no tensor or position")
        return self.possible(node, self.graph.expect(value, test, str(message.value)))

    def possible(self, node: ast.expr, checked: Term) -> Term:
        fails = checked.op == "expect" and checked.args[1].is_constant(False)
        if fails and not self.graph.tests_floating:
            self.fail(node, str(checked.value))
        return checked

    def polygamma(self, node: ast.Call, order: Term, x: Term) -> Term:
        if not order.uniform:
            self.fail(node, "'polygamma' takes its order first, as a number or an attribute")
        term = polygamma(self.graph, order, x)
        if term.op == "polygamma":
            self.possible(node, term.args[0])
        return term

    def derivative(self, node: ast.Call) -> Term:
        args, graph = list(map(self.value, node.args)), self.graph
        if node.keywords or len(args) != 2 or args[1].op != "input" or graph.input_axes:
            self.fail(node, "'derivative' takes a value and a tensor input, without 'shapes'")
        return graph.number(backpropagate(graph, args[0], graph.constant(1)).get(args[1], 0))

    def fold(self, symbol: str, terms: list[Term]) -> Term:
        result = terms[0]
        for term in terms[1:]:
            result = self.graph.apply(symbol, result, term)
        return result

    def name(self, node: ast.Name) -> Term:
        if node.id in self.casts:
            self.fail(node, f"'{node.id}' is cast; make what it casts a step, and use that here")
        if node.id in self.names:
            return self.names[node.id]
        if node.id in self.entry.by_name:
            kind = self.entry.by_name[node.id].spelling
            self.fail(node, f"a formula cannot use '{node.id}', which is of type {kind}")
        if node.id in CONSTANTS:
            return self.graph.constant(CONSTANTS[node.id])
        if node.id in ("true", "false"):
            return self.graph.constant(node.id == "true")
        if any(node.id == name for name, _ in self.entry.formula):
            self.fail(node, f"'{node.id}' is used before the step that gives it")
        if node.id == "floating":
            return self.floating()
        self.fail(node, f"unknown name '{node.id}'{suggest(node.id, self.known_names())}")

    def floating(self) -> Term:
        """An op that only computes in floats does so wherever it is inlined."""
        if not all(each.computes_integers for each in self.callers):
            return self.graph.constant(True)
        self.graph.tests_floating = True
        return self.graph.constant(self.graph.floating)

    def known_names(self) -> list[str]:
        return [*self.names, *CONSTANTS, "floating"]

    def compare(self, left: ast.expr, relation: ast.cmpop, right: ast.expr) -> Term:
        graph = self.graph
        negated = isinstance(relation, ast.IsNot | ast.NotEq)
        a = self.term(left)
        if isinstance(relation, ast.Is | ast.IsNot):
            name = getattr(left, "id", None)
            optional = [python_name(each) for each in self.entry.optional]
            if name not in optional or getattr(right, "value", 0) is not None:
                self.fail(left, "'is' only tests an optional input, as in 'bias is None'")
            result = (
                graph.leaf("absent", a.value, True) if a.op == "input" else graph.constant(False)
            )
            return graph.apply("not", result) if negated else result
        if type(relation) not in _RELATIONS:
            self.fail(left, "a formula cannot hold 'in'")
        b = self.term(right)
        ops = {a.op, b.op}
        if not ops & {"text", "string"}:
            return graph.apply(_RELATIONS[type(relation)], a, b)
        if not isinstance(relation, ast.Eq | ast.NotEq) or ops not in (
            {"text"},
            {"text", "string"},
        ):
            self.fail(left, "a string attribute can only be compared with a literal, by == or !=")
        if ops == {"text"}:
            return graph.constant((a is b) != negated)
        attribute, literal = (a, b) if a.op == "string" else (b, a)
        result = graph.leaf("matches", (attribute.value, literal.value), True)
        return graph.apply("not", result) if negated else result

    def call(self, node: ast.Call, name: str) -> Term:
        if self.is_builtin(name, *OVER_AXES):
            return self.over_axes(node, name)
        if self.is_builtin(name, "clamp"):
            return self.clamp(node)
        if self.is_builtin(name, "expect"):
            return self.expect(node)
        if self.is_builtin(name, "derivative"):
            return self.derivative(node)
        if self.is_builtin(name, "cast"):
            self.fail(node, "'cast' gives an output its dtype, so it must be its outermost call")
        builtin = ALIASES.get(name, name)
        plain = name[:-1] if keyword.iskeyword(name[:-1]) else name
        callee = self.find_op(plain, builtin in ARITY)
        is_recursive = callee is not None and self.is_caller(callee)
        if builtin in ARITY and (callee is None or is_recursive or not callee.entry.formula):
            if len(node.args) != ARITY[builtin] or node.keywords:
                count = ARITY[builtin]
                self.fail(node, f"'{name}' takes {count} positional argument{'s' * (count > 1)}")
            if name == "logical_right_shift":
                return self.on_bits(node, name, node.args)
            args = [self.value(arg) for arg in node.args]
            self.graph.is_detached_by_author |= builtin == "detach"
            if name == "polygamma":
                return self.polygamma(node, *args)
            if name == "where":
                return self.graph.select(*args)
            return self.spelling(self.graph, self.graph.apply(builtin, *args))
        if name in _RECIPES and not (callee and callee.entry.formula):
            self.fail(node, f"formulas have no '{name}'; with 'shapes', write '{_RECIPES[name]}'")
        if callee is None:
            self.fail(node, f"unknown function '{name}'{suggest(name, [*ARITY, *OVER_AXES])}")
        if is_recursive or len(self.callers) > limits.EXPRESSION_DEPTH:
            self.fail(node, f"the formula of '{name}' would call itself, or too many others")
        if not callee.entry.formula or len(callee.entry.outputs) != 1:
            self.fail(
                node, f"'{name}' is not a formula op with one output, so no formula can call it"
            )
        if callee.entry.shapes is not None:
            self.fail(node, f"'{name}' has 'shapes', so no formula can call it; write it out here")
        return self.inline(node, callee)

    def over_axes(self, node: ast.Call, name: str) -> Term:
        self.fail(
            node, f"'{name}' works on named axes; add a key such as 'shapes : x[..., d], ...'"
        )

    def clamp(self, node: ast.Call) -> Term:
        """As in torch, an element at a limit keeps its gradient, and the upper limit wins."""
        if len(node.args) != 3 or node.keywords:
            self.fail(node, "'clamp' takes a value and two limits, either of which may be None")
        graph = self.graph
        result = graph.number(self.value(node.args[0]))
        for beyond, given in zip("<>", node.args[1:], strict=True):
            if isinstance(given, ast.Constant) and given.value is None:
                continue
            limit = graph.number(self.value(given))
            result = graph.select(graph.apply(beyond, result, limit), limit, result)
            result = graph.select(graph.apply("!=", limit, limit), limit, result)
        return result

    def bind(self, node: ast.Call, entry: Entry) -> dict[str, Term]:
        names = {python_name(arg.name): arg.name for arg in entry.args}
        if len(node.args) > len(names):
            self.fail(node, f"'{entry.name}' takes at most {len(names)} arguments")
        given: dict[str, ast.expr] = dict(zip(names.values(), node.args, strict=False))
        for item in node.keywords:
            if item.arg not in names or names[item.arg] in given:
                self.fail(item.value, f"'{entry.name}' cannot take the keyword '{item.arg}' here")
            given[names[item.arg]] = item.value
        bound = default_terms(self.graph, entry)
        for name, value in given.items():
            is_string = entry.by_name[name].kind is Kind.STRING
            bound[name] = self.term(value) if is_string else self.value(value)
        for arg in entry.args:
            if arg.name not in bound:
                self.fail(node, f"'{entry.name}' needs its argument '{arg.name}'")
        return bound

    def inline(self, node: ast.Call, callee: Callee) -> Term:
        graph, entry, backward = self.graph, callee.entry, callee.backward
        bound = self.bind(node, entry)
        parser = Parser(graph, entry, bound, self.find_op, self.callers, self.spelling)
        (result,) = parser.outputs()
        if parser.casts:
            self.fail(node, f"'{entry.name}' casts its result, so no formula can call it")
        if entry.backward == "auto" or result.is_truth or result.uniform:
            return result
        at = self.text.at.moved(node.col_offset)
        args = tuple(bound[arg.name] for arg in entry.args)

        def derivatives(call: Term, gradient: Term) -> list[Term | None]:
            line = backward.forward if backward and backward.formula else None
            if backward is None or line is None or len(line.args or args) != len(args):
                raise LocatedError(at, f"'{entry.name}' has no derivative that 'auto' can use")
            names = [arg.name for arg in line.args or entry.args]
            out = (line.outputs or entry.outputs)[0].name
            known = default_terms(graph, backward) | dict(zip(names, args, strict=True))
            known |= {out: call, out + GRAD: gradient}
            parts = Parser(graph, backward, known, self.find_op, self.callers).outputs()
            by_name = {str(o.name): part for o, part in zip(backward.outputs, parts, strict=True)}
            for name, own, arg in zip(names, entry.args, args, strict=True):
                is_constant = arg.uniform or arg.is_truth or own.name in entry.zero_grad
                if name + GRAD not in by_name and not is_constant:
                    raise LocatedError(at, f"'{entry.name}' has no derivative in '{own.name}'")
            return [by_name.get(name + GRAD) for name in names]

        return graph.intern("call", args, OpCall(entry.full_name, result, derivatives), False)


def default_terms(graph: Graph, entry: Entry) -> dict[str, Term]:
    terms: dict[str, Term] = {}
    for arg in entry.attributes:
        if arg.default and arg.kind is Kind.STRING:
            terms[arg.name] = graph.leaf("text", arg.default.value)
        elif arg.default and arg.kind in NUMBERS and isinstance(arg.default.value, int | float):
            terms[arg.name] = graph.constant(arg.default.value)
    return terms
