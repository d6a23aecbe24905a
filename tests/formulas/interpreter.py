"""Formulas with named axes, in float64 NumPy. It shares no code with the generator.

Every value is an array with one dimension for each axis of the op, so that NumPy's broadcasting is
broadcasting by name. The op's `...` becomes as many axes as the inputs give it. A recurrence is a
Python loop, inside which every value has one position on the scanned axis.
"""

import ast
import functools
import math
import operator
from dataclasses import dataclass

import numpy as np

REST = "..."
CONSTANTS = {"pi": math.pi, "e": math.e, "inf": math.inf, "nan": math.nan}
ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
}
TESTS = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
SMOOTH = {
    **{name: getattr(np, name) for name in ["sin", "cos", "tanh", "exp", "log", "log1p", "sqrt"]},
    "asinh": np.arcsinh,
    "atan": np.arctan,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(x, 0),
}
REDUCTIONS = {"sum", "mean", "amax", "amin", "any", "all", "logsumexp", "softmax"}


@dataclass
class Value:
    data: np.ndarray
    axes: frozenset = frozenset()
    # Where it came from an index that is out of range. That raises only if it reaches an output.
    bad: np.ndarray = np.False_


def combine(function, *operands):
    return Value(
        function(*(each.data for each in operands)),
        frozenset().union(*(each.axes for each in operands)),
        functools.reduce(np.logical_or, (each.bad for each in operands)),
    )


def elements(node):
    return node.elts if isinstance(node, ast.Tuple) else [node]


def names_in(text):
    return [each.strip() for each in text.split(",") if each.strip()]


def names_of(node):
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def position_at(subscript, **positions):
    """What a subscript comes to, if its other axes are at 0 and have a length of 1."""
    names = dict.fromkeys(names_of(subscript), 0) | positions | {"len": lambda _: 1}
    return eval(ast.unparse(subscript), names)


class Formula:
    """One entry of op YAML, as PyYAML loads it."""

    def __init__(self, entry):
        self.outputs = [each[len("Tensor(") : -1] for each in names_in(entry["output"])]
        steps = entry["formula"]
        steps = steps if isinstance(steps, dict) else {self.outputs[0]: steps}
        self.steps = {name: ast.parse(str(text), mode="eval").body for name, text in steps.items()}
        self.intermediate = names_in(entry.get("intermediate", ""))
        self.optional = names_in(entry.get("optional", ""))
        call = ast.parse(f"shapes({entry['shapes']})", mode="eval").body
        self.definitions = {each.arg: each.value for each in call.keywords}
        # For each tensor, its axes in memory, each as the list of its axes in the formula.
        self.shapes, self.positions_on, self.literals = {}, {}, {}
        for node in call.args:
            if isinstance(node, ast.Compare):
                self.positions_on[node.left.value.id] = node.comparators[0].id
                node = node.left
            self.shapes[node.value.id] = [self.factors(each) for each in elements(node.slice)]
        # For each step, all those that it depends on. One in a recurrence depends on itself.
        self.needs = {name: names_of(node) & {*self.steps} for name, node in self.steps.items()}
        for through in self.steps:
            for needs in self.needs.values():
                needs |= self.needs[through] if through in needs else set()

    def written(self, name):
        return [axis for factors in self.shapes[name] for axis in factors]

    def cycle_of(self, name):
        return [
            each for each in self.steps if each in self.needs[name] and name in self.needs[each]
        ]

    def scan_of(self, cycle):
        """The axis that these steps run along, and whether they run backwards."""
        for node in (each for name in cycle for each in ast.walk(self.steps[name])):
            if isinstance(node, ast.Subscript) and node.value.id in cycle:
                for axis, each in zip(
                    self.written(node.value.id), elements(node.slice), strict=True
                ):
                    if isinstance(each, ast.BinOp):
                        offset = position_at(each)
                        if offset and position_at(each, **{axis: 1}) == offset + 1:
                            return axis, offset > 0
        raise ValueError(f"{cycle} read their own position")

    def factors(self, node):
        if isinstance(node, ast.BinOp):
            return self.factors(node.left) + self.factors(node.right)
        if isinstance(node, ast.Name):
            return [node.id]
        if node.value is ...:
            return [REST]
        name = f"#{len(self.literals)}"
        self.literals[name] = node.value
        return [name]

    def __call__(self, arguments, like=None):
        """The evaluation at `arguments`, a dict of arrays and attributes.

        With `like`, another evaluation, it makes the same choices and has the same detached values.
        It is then smooth, and finite differences give the derivatives at that one's arguments.
        """
        with np.errstate(all="ignore"):
            return Evaluation(self, arguments, like)


class Evaluation:
    """`outputs` has each output's array, and `casts` the last argument of those that are a cast."""

    def __init__(self, formula, arguments, like):
        self.formula, self.arguments = formula, arguments
        self.choices, self.replay = [], like and iter(like.choices)
        self.solve_sizes()
        # Inside a recurrence, its axis and the position that the loop has reached.
        self.scanned = self.now = None
        self.values = {name: self.argument(name) for name in arguments}
        self.casts = {}
        for name in sorted(formula.steps, key=lambda name: len(formula.needs[name] | {name})):
            if name not in self.values:
                if cycle := formula.cycle_of(name):
                    self.loop(cycle)
                else:
                    self.values[name] = self.step(name)
        self.outputs = {name: self.output(name) for name in formula.outputs}

    def step(self, name):
        node = self.formula.steps[name]
        if isinstance(node, ast.Call) and node.func.id == "cast":
            self.casts[name], node = ast.unparse(node.args[1]), node.args[0]
        value = self.evaluate(node)
        if name in self.formula.shapes:
            assert value.axes == set(self.declared(name)), name
        return value

    def loop(self, cycle):
        def unwritten(axes):
            shape = self.shape_of(axes, in_full=True)
            return Value(np.full(shape, np.nan), frozenset(axes), np.zeros(shape, bool))

        axis, backwards = self.formula.scan_of(cycle)
        for name in {*cycle} & {*self.formula.shapes}:
            self.values[name] = unwritten(self.declared(name))
        if self.sizes[axis] == 0:
            for name in cycle:
                self.values[name] = self.step(name)
        self.scanned = axis
        for position in range(self.sizes[axis])[:: -1 if backwards else 1]:
            self.now = position
            for name in cycle:
                value = self.step(name)
                if name not in self.values:
                    self.values[name] = unwritten(value.axes)
                state = self.current(self.values[name])
                state.data[...], state.bad[...] = value.data, value.bad
        self.scanned = None

    def current(self, value):
        """A view of what the loop has reached."""
        if self.scanned not in value.axes:
            return value
        at = (*[slice(None)] * self.order.index(self.scanned), slice(self.now, self.now + 1))
        shape = tuple(self.shape_of(value.axes, in_full=True))
        data, bad = (
            each
            if np.ndim(each) == 0
            else each[at]
            if each.shape == shape
            else np.broadcast_to(each, shape)[at]
            for each in (value.data, value.bad)
        )
        return Value(data, value.axes, bad)

    def solve_sizes(self):
        self.sizes = dict(self.formula.literals)
        products, self.own_rest = [], {}
        for name, shape in self.formula.shapes.items():
            if self.arguments.get(name) is None:
                continue
            sizes = list(self.arguments[name].shape)
            if [REST] in shape:
                start = shape.index([REST])
                rest = slice(start, start + len(sizes) - len(shape) + 1)
                self.own_rest[name] = (rest, tuple(sizes[rest]))
                del sizes[rest]
            products += zip([each for each in shape if each != [REST]], sizes, strict=True)
        rest = np.broadcast_shapes(*(sizes for _, sizes in self.own_rest.values()))
        self.rest = [f"{REST}{number}" for number in range(len(rest))]
        self.sizes |= zip(self.rest, rest, strict=True)
        for _ in range(len(products) + len(self.formula.definitions)):
            known = self.arguments | self.sizes
            for axis, node in self.formula.definitions.items():
                if all(each.id in known for each in ast.walk(node) if isinstance(each, ast.Name)):
                    self.sizes[axis] = eval(ast.unparse(node), {}, known)
            for factors, size in products:
                unknown = [each for each in factors if each not in self.sizes]
                others = math.prod(self.sizes.get(each, 1) for each in factors)
                if len(unknown) == 1 and others:
                    self.sizes[unknown[0]] = size // others
        for factors, size in products:
            if math.prod(self.sizes[each] for each in factors) != size:
                raise ValueError(f"{' * '.join(factors)} is not {size}")
        self.order = list(self.sizes)

    def expand(self, axes):
        return [each for axis in axes for each in (self.rest if axis == REST else [axis])]

    def declared(self, name):
        return self.expand(self.formula.written(name))

    def shape_of(self, axes, in_full=False):
        axes = axes if in_full else {*axes} - {self.scanned}
        return [self.sizes[axis] if axis in axes else 1 for axis in self.order]

    def whole(self, data, axes, in_full=False):
        return np.broadcast_to(data, self.shape_of(axes, in_full))

    def argument(self, name):
        data = self.arguments[name]
        if name not in self.formula.shapes:
            return Value(np.asarray(data))
        axes = self.declared(name)
        if data is None:
            return Value(np.float64(0), frozenset(axes))
        if name in self.own_rest:
            rest, sizes = self.own_rest[name]
            before, after = data.shape[: rest.start], data.shape[rest.stop :]
            data = data.reshape(*before, *[1] * (len(self.rest) - len(sizes)), *sizes, *after, 1)
            data = np.broadcast_to(data[..., 0], (*before, *map(self.sizes.get, self.rest), *after))
        data = data.reshape([self.sizes[axis] for axis in axes])
        data = data.transpose([axes.index(axis) for axis in self.order if axis in axes])
        return Value(data.reshape(self.shape_of(axes)), frozenset(axes))

    def output(self, name):
        value, axes = self.values[name], self.declared(name)
        if self.whole(value.bad, axes).any():
            raise IndexError(name)
        others = [axis for axis in self.order if axis not in axes]
        data = self.whole(value.data, axes).transpose([*map(self.order.index, axes + others)])
        shape = []
        for factors in self.formula.shapes[name]:
            sizes = [self.sizes[axis] for axis in self.expand(factors)]
            shape += sizes if factors == [REST] else [math.prod(sizes)]
        return data.reshape(shape)

    def fixed(self, data):
        """Something that has no derivative."""
        self.choices.append(next(self.replay) if self.replay else data)
        return self.choices[-1]

    def evaluate(self, node):
        match node:
            case ast.Constant(value):
                return Value(np.asarray(value))
            case ast.Name(name) if name in self.values:
                return self.current(self.values[name])
            case ast.Name(name) if name in self.sizes:
                positions = [self.now] if name == self.scanned else np.arange(self.sizes[name])
                return Value(np.reshape(positions, self.shape_of({name})), frozenset({name}))
            case ast.Name(name):
                return Value(np.float64(CONSTANTS[name]))
            case ast.UnaryOp(ast.USub(), operand):
                return combine(np.negative, self.evaluate(operand))
            case ast.UnaryOp(ast.Not(), operand):
                return combine(np.logical_not, self.evaluate(operand))
            case ast.BinOp(left, symbol, right):
                return combine(ARITHMETIC[type(symbol)], self.evaluate(left), self.evaluate(right))
            case ast.BoolOp(symbol, operands):
                join = np.logical_and if isinstance(symbol, ast.And) else np.logical_or
                operands = map(self.evaluate, operands)
                return combine(lambda *tests: functools.reduce(join, tests), *operands)
            case ast.Compare(ast.Name(name), [ast.Is() | ast.IsNot() as symbol]):
                is_absent = self.arguments[name] is None
                return Value(np.asarray(is_absent == isinstance(symbol, ast.Is)))
            case ast.Compare(left, [symbol], [right]):
                test = combine(TESTS[type(symbol)], self.evaluate(left), self.evaluate(right))
                return Value(self.fixed(test.data), test.axes, test.bad)
            case ast.IfExp(test, first, second):
                test, first, second = map(self.evaluate, (test, first, second))
                value = combine(np.where, test, first, second)
                value.bad = test.bad | np.where(test.data, first.bad, second.bad)
                return value
            case ast.Subscript(ast.Name(name), subscripts):
                return self.read(name, elements(subscripts))
            case ast.Call(ast.Name("len"), [ast.Name(axis)]):
                return Value(np.asarray(self.sizes[axis]))
            case ast.Call(ast.Name(name), [operand, axes], keywords) if name in REDUCTIONS:
                axes = frozenset(self.expand(getattr(each, "id", REST) for each in elements(axes)))
                assert self.scanned not in axes, f"{name} over the axis of its recurrence"
                if keywords:
                    return self.scatter(name, self.evaluate(operand), axes, keywords[0].value)
                return self.reduce(name, self.evaluate(operand), axes)
            case ast.Call(ast.Name(name), operands):
                function = SMOOTH.get(name) or getattr(self, f"call_{name}")
                return combine(function, *map(self.evaluate, operands))
        raise NotImplementedError(ast.unparse(node))

    def call_detach(self, x):
        return self.fixed(x)

    def call_floor(self, x):
        return self.fixed(np.floor(x))

    def call_abs(self, x):
        return x * self.fixed(np.sign(x))

    def call_maximum(self, x, y):
        above, tied = self.fixed((x > y) | np.isnan(x)), self.fixed(x == y)
        return np.where(tied, (x + y) / 2, np.where(above, x, y))

    def call_minimum(self, x, y):
        return -self.call_maximum(-x, -y)

    def call_clamp(self, x, low, high):
        x = np.where(self.fixed(x < low), low, x)
        return np.where(self.fixed(x > high), high, x)

    def reduce(self, name, operand, axes):
        assert axes <= operand.axes, f"{name} over an axis that its operand lacks"
        over = {"axis": tuple(sorted(map(self.order.index, axes))), "keepdims": True}
        x = self.whole(operand.data, operand.axes)
        count = math.prod(self.sizes[axis] for axis in axes)
        bad = self.whole(operand.bad, operand.axes).any(**over)
        if name in ("sum", "any", "all"):
            data = getattr(np, name)(x, **over)
        elif name == "mean":
            data = x.sum(**over) / np.float64(count)
        elif name in ("amax", "amin"):
            if count == 0:
                raise ValueError(f"{name} over an empty axis")
            ties = self.fixed((x == getattr(np, name)(x, **over)) | np.isnan(x))
            data = np.where(ties, x, 0).sum(**over) / ties.sum(**over)
        else:
            top = x.astype("float64").max(**over, initial=-np.inf)
            top = np.where(np.isfinite(top), top, 0)
            total = np.exp(x - top).sum(**over)
            if name == "softmax":
                return Value(np.exp(x - top) / total, operand.axes, bad)
            data = top + np.log(total)
        return Value(data, operand.axes - axes, bad)

    def scatter(self, name, operand, axes, by):
        index, target = self.evaluate(by), self.formula.positions_on[by.id]
        sources = operand.axes | index.axes
        assert axes <= sources and target not in sources, f"{name} by {by.id}"
        kept = sources - axes | {target}
        x, segments = self.whole(operand.data, sources), self.whole(index.data, sources)
        if ((segments < 0) | (segments >= self.sizes[target])).any():
            return Value(np.float64(0), sources if name == "softmax" else kept, np.True_)
        grid = np.indices(self.shape_of(sources - axes), sparse=True)
        at = tuple(
            segments if axis == target else each
            for axis, each in zip(self.order, grid, strict=True)
        )

        def fold(function, start, terms):
            folded = np.full(self.shape_of(kept), start)
            function.at(folded, at, terms)
            return folded

        bad = np.any(operand.bad) and fold(np.logical_or, False, operand.bad)
        if name in ("any", "all"):
            data = fold(np.logical_or if name == "any" else np.logical_and, name == "all", x)
        elif name in ("sum", "mean"):
            data = fold(np.add, 0.0, x) / (fold(np.add, 0.0, 1.0) if name == "mean" else 1)
        elif name in ("amax", "amin"):
            function, start = (np.maximum, -np.inf) if name == "amax" else (np.minimum, np.inf)
            ties = self.fixed((x == fold(function, start, x)[at]) | np.isnan(x))
            count = fold(np.add, 0.0, ties * 1.0)
            data = np.where(count, fold(np.add, 0.0, np.where(ties, x, 0)) / count, start)
        else:
            top = fold(np.maximum, -np.inf, x)
            top = np.where(np.isfinite(top), top, 0)
            terms = np.exp(x - top[at])
            total = fold(np.add, 0.0, terms)
            if name == "softmax":
                return Value(terms / total[at], sources, self.whole(bad, kept)[at])
            data = top + np.log(total)
        return Value(data, kept, bad)

    def read(self, name, subscripts):
        source, written = self.values[name], self.formula.written(name)
        index = dict.fromkeys(self.order, np.zeros([1] * len(self.order), "int64"))
        axes, inside, bad = set(), np.True_, np.False_
        for axis, node in zip(written, subscripts, strict=True):
            if axis == REST:
                index |= {each: self.evaluate(ast.Name(each)).data for each in self.rest}
                axes.update(self.rest)
                continue
            position = self.evaluate(node)
            in_range = (position.data >= 0) & (position.data < self.sizes[axis])
            if isinstance(node, ast.Name) and node.id in self.formula.positions_on:
                bad = bad | ~in_range
            index[axis] = np.where(in_range, position.data, 0) + index[axis]
            inside = inside & in_range
            axes |= position.axes
        if 0 in self.shape_of(source.axes, in_full=True):
            return Value(np.float64(0), frozenset(axes), bad)
        data, was_bad = (
            self.whole(each, source.axes, in_full=True)[tuple(index.values())]
            for each in (source.data, source.bad)
        )
        return Value(np.where(inside, data, 0), frozenset(axes), bad | (inside & was_bad))
