"""Seeded random ops with `shapes`. An expression is grown from the axes that it must have.

Values stay moderate, and a branch depends only on what is exact in every dtype, so that results in
low precision can be compared with those in float64.
"""

import random

REST = "..."
# The size of p is a literal, that of g an attribute, and r is as long as i. The rest are free.
GIVEN = ["p", "g", "r"]
UNARY = [
    *(f"{name}({{}})" for name in ["sin", "cos", "tanh", "sigmoid", "silu", "atan"]),
    "exp(-{} ** 2)",
    "log(1 + {} ** 2)",
    "rsqrt(1 + {} ** 2)",
    "(a * {})",
    "(-{})",
]
BINARY = [*(f"({{}} {symbol} {{}})" for symbol in "+-**"), "({} / (1.5 + {} ** 2))"]
REDUCTIONS = ["sum", "mean", "amax", "amin", "logsumexp"]
# Each is a method of RandomOp. Consecutive seeds take them in turn, beside some at random.
FORMS = [
    *("reduction", "softmax", "quantifier", "normalised", "statistic_over_first_axis"),
    *("pairwise", "contraction", "masked_contraction", "masked_softmax", "masked_reduction"),
    *("position", "literal_read", "flip", "shift", "convolution", "renamed_read", "step_read"),
    *("pick", "gather", "guarded_pick", "nan_branch", "nan_branch_on_fewer_axes"),
    *("nan_reduction_in_branch", "flag", "detach", "clamp", "kink", "optional", "shared_step"),
    "reduction_of_tuple",
]


def union(*groups):
    return list(dict.fromkeys(axis for group in groups for axis in group))


def without(axes, removed):
    return [axis for axis in axes if axis not in removed]


class RandomOp:
    """`entry` is its YAML entry, and `features` names what it uses."""

    forms = FORMS

    def __init__(self, seed):
        self.name, self.seed, self.rng = f"f{seed}", seed, random.Random(seed)
        self.literal = self.rng.choice([2, 3])
        self.pool = self.rng.choice(
            [
                *([REST, "j", "k"], [REST, "j", "k"], ["i", "j", "k"], ["i", "j", "k"]),
                *(["i", "j", REST], [REST, "j", "p", "k"], ["i", "g", "j", REST]),
            ]
        )
        self.axes, self.kinds, self.positions_on, self.steps = {}, {}, {}, {}
        self.spaces, self.features, self.ignored = [], set(), set()
        self.outputs, self.intermediate, self.scanned = [], [], set()
        self.given = {"p": str(self.literal), "g": "groups", "r": "i"}
        self.grow(FORMS[seed % len(FORMS)])
        self.entry = self.make_entry()

    def chance(self, probability):
        return self.rng.random() < probability

    def some(self, axes, least=1):
        """Some of the axes, in their order."""
        count = self.rng.randint(min(least, len(axes)), len(axes))
        return without(axes, self.rng.sample(axes, len(axes) - count))

    def ordered(self, axes):
        """Mostly in the op's usual order."""
        if self.chance(0.2):
            return self.rng.sample(axes, len(axes))
        return union([axis for axis in self.pool if axis in axes], axes)

    def other_axis(self, axes, named=False):
        """An axis that is not among these."""
        spare = without(self.pool, [*axes, *GIVEN, *([REST] if named else [])])
        return self.rng.choice(spare or without(["k", "j", "i", "l", "o", "q", "u"], axes)[:1])

    def named_axis(self, axes):
        return self.rng.choice(without(axes, [REST]))

    def over(self, axes):
        self.features.add("over ..." if REST in axes else "over named axes")
        return axes[0] if len(axes) == 1 else f"({', '.join(axes)})"

    def declare(self, kind, axes):
        name = f"{kind[0] if kind != 'float' else 'x'}{len(self.kinds)}"
        self.kinds[name], self.axes[name] = kind, axes
        return name

    def input(self, axes, kind="float"):
        self.spaces.append(axes)
        same = [n for n in self.kinds if self.kinds[n] == kind and {*self.axes[n]} == {*axes}]
        if same and (len(same) > 1 or self.chance(0.75)):
            return self.rng.choice(same)
        return self.declare(kind, self.ordered(axes))

    def step(self, text, axes=None):
        name = f"s{len(self.steps)}"
        self.steps[name] = text
        if axes is not None:
            self.axes[name] = self.ordered(axes)
        return name

    def read(self, name, subscripts):
        return f"{name}[{', '.join(subscripts.get(axis, axis) for axis in self.axes[name])}]"

    def expression(self, axes, depth, form=None):
        """Text with exactly these axes."""
        self.spaces.append(axes)
        if form is None and depth > 0 and len(self.kinds) < 4 and self.chance(0.4):
            form = self.rng.choice(self.forms)
        if form is not None and without(axes, [REST]):
            self.features.add(form)
            return getattr(self, form)(axes, depth - 1)
        if depth <= 0:
            return self.input(axes)
        if self.chance(0.5):
            return self.rng.choice(UNARY).format(self.expression(axes, depth - 1))
        operands = [self.expression(axes, depth - 1), self.expression(self.some(axes), 0)]
        return self.rng.choice(BINARY).format(*self.rng.sample(operands, 2))

    def reduced(self, text, axes, name=None):
        name = name or self.rng.choice(REDUCTIONS)
        self.features.add(name)
        text = f"{name}({text}, {self.over(axes)})"
        return f"asinh({text})" if name == "sum" else text

    def reduction(self, axes, depth):
        other = self.other_axis(axes)
        return self.reduced(self.expression([*axes, other], depth), [other])

    def reduction_of_tuple(self, axes, depth):
        others = [self.other_axis(axes)]
        others.append(self.other_axis(axes + others))
        return self.reduced(self.expression(axes + others, depth), others)

    def softmax(self, axes, depth):
        return f"softmax({self.expression(axes, depth)}, {self.over(self.some(axes))})"

    def quantifier(self, axes, depth):
        other, first = self.other_axis(axes), self.expression(axes, depth)
        x = self.input([*self.some(axes), other])
        self.features |= {"any", "all"}
        return f"({first} if any({x} > 1, {other}) else 0.5 if all({x} > -1.5, {other}) else a)"

    def normalised(self, axes, depth):
        x, over = self.step(self.expression(axes, depth)), self.over(self.some(axes))
        centred = self.step(f"{x} - mean({x}, {over})")
        return f"({centred} * rsqrt(mean({centred} ** 2, {over}) + 0.25))"

    def statistic_over_first_axis(self, axes, depth):
        x = self.input(axes)
        statistic = self.reduced(f"{x} * {self.expression(axes, depth)}", self.axes[x][:1])
        return self.rng.choice(BINARY).format(x, statistic)

    def pairwise(self, axes, depth):
        other = self.other_axis(axes, named=True)
        inner = self.other_axis([*axes, other], named=True)
        self.spaces.append([*axes, other, inner])
        x, y = self.input([*axes, inner]), self.input([other, inner])
        weight = self.expression([other], depth)
        return self.reduced(f"exp(-mean(({x} - {y}) ** 2, {inner})) * {weight}", [other], "sum")

    def factors(self, axes, depth):
        """The operands of a matrix product, perhaps a batched one, and the axis that it sums."""
        inner, column = self.other_axis(axes, named=True), self.named_axis(axes)
        rows = without(axes, [column])
        self.spaces.append([*axes, inner])
        left = self.expression([*rows, inner], depth)
        return left, self.input([*self.some(rows[:-1], 0), inner, column]), inner

    def contraction(self, axes, depth):
        left, right, inner = self.factors(axes, depth)
        return self.reduced(f"{left} * {right}", [inner], "sum")

    def masked_contraction(self, axes, depth):
        left, right, inner = self.factors(axes, depth)
        if self.chance(0.5):
            mask = self.input([*self.some(axes), inner], "mask")
            return self.reduced(f"{left} * {right} if {mask} else 0", [inner], "sum")
        product = self.reduced(f"{left} * {right}", [inner], "sum")
        return f"({product} if {self.input(self.some(axes), 'mask')} else 0)"

    def masked_softmax(self, axes, depth):
        over = self.some(axes)
        x, mask = self.expression(axes, depth), self.input(union(self.some(axes), over), "mask")
        over = self.over(over)
        return f"(softmax({x} if {mask} else -inf, {over}) if any({mask}, {over}) else 0)"

    def masked_reduction(self, axes, depth):
        other = self.other_axis(axes)
        x = self.expression([*axes, other], depth)
        mask = self.input([*self.some(axes, 0), other], "mask")
        name, neutral = self.rng.choice([("logsumexp", "-inf"), ("amax", "-inf"), ("amin", "inf")])
        reduced = self.reduced(f"{x} if {mask} else {neutral}", [other], name)
        return f"({reduced} if any({mask}, {other}) else 0)"

    def position(self, axes, depth):
        x, one, two = self.expression(axes, depth), self.named_axis(axes), self.named_axis(axes)
        if self.chance(0.5):
            return f"({x} * (({one} + 1) / len({one})))"
        return f"({x} if {one} + {two} < len({two}) else {one} / len({one}))"

    def literal_read(self, axes, depth):
        size = str(self.literal)
        x, w = self.declare("float", self.ordered([*axes, size])), self.declare("float", ["4"])
        first, last = (self.read(x, {size: str(each)}) for each in (0, self.literal - 1))
        return f"(silu({first}) * {last} + {w}[2] * {self.expression(self.some(axes), depth)})"

    def flip(self, axes, depth):
        axis = "p" if "p" in axes else self.named_axis(axes)
        last = self.literal - 1 if axis == "p" else f"len({axis}) - 1"
        flipped = self.read(self.input(axes), {axis: f"{last} - {axis}"})
        return self.rng.choice(BINARY).format(flipped, self.expression(axes, depth))

    def shifted(self, axes):
        named = self.some(without(axes, [REST]))
        return {axis: f"{axis} {self.rng.choice(['- 2', '- 1', '+ 1', '+ 3'])}" for axis in named}

    def shift(self, axes, depth):
        shifted = self.read(self.input(axes), self.shifted(axes))
        return self.rng.choice(BINARY).format(shifted, self.expression(self.some(axes), depth))

    def convolution(self, axes, depth):
        axis, tap = self.named_axis(axes), self.other_axis(axes, named=True)
        self.spaces.append([*axes, tap])
        subscript = self.rng.choice([f"{axis} + {tap} - (len({tap}) - 1)", f"{axis} - {tap} + 1"])
        x = self.read(self.input(axes), {axis: subscript})
        return self.reduced(f"{x} * {self.expression([tap], depth)}", [tap], "sum")

    def renamed_read(self, axes, depth):
        if "i" not in axes:
            self.spaces.append([*axes, "i", "r"])
            x, y = self.input([*axes, "i"]), self.input(["i"])
            return self.reduced(f"sin({x} - {y}[r])", ["i", "r"], "mean")
        self.spaces.append([*axes, "r"])
        x = self.input(union(["i"], self.some(axes, 0)))
        return self.reduced(
            f"sin({self.expression(axes, depth)} - {self.read(x, {'i': 'r'})})", ["r"]
        )

    def step_read(self, axes, depth):
        step = self.step(f"cos({self.expression(axes, depth)})", axes)
        axis = self.named_axis(axes)
        subscripts = self.rng.choice([self.shifted(axes), {axis: f"len({axis}) - 1 - {axis}"}])
        return f"({self.read(step, subscripts)} * {step})"

    def index(self, axes, on):
        name = self.declare("target", self.ordered(axes))
        self.positions_on[name] = on
        return name

    def picked(self, axes, depth):
        other = self.other_axis(axes, named=True)
        if self.chance(0.6):
            source = self.input([*axes, other])
        else:
            source = self.step(f"sin({self.expression([*axes, other], depth)})", [*axes, other])
        target = self.index(axes, other)
        return self.read(source, {other: target}), target, source, other

    def pick(self, axes, depth):
        text, _, source, other = self.picked(axes, depth)
        return f"({self.reduced(source, [other])} - {text})"

    def guarded_pick(self, axes, depth):
        text, target, _, _ = self.picked(axes, depth)
        self.ignored.add(target)
        return f"(0.5 if {target} == -100 else {text})"

    def gather(self, axes, depth):
        rows, other = self.some(axes), self.other_axis(axes, named=True)
        table = self.input([other, *without(axes, rows)])
        gathered = self.read(table, {other: self.index(rows, other)})
        return self.rng.choice(BINARY).format(gathered, self.expression(self.some(axes), depth))

    def nan_branch(self, axes, depth):
        x, name = self.input(self.some(axes)), self.rng.choice(["log", "sqrt", "rsqrt"])
        return f"({name}({x}) * {self.expression(axes, depth)} if {x} > 0.125 else {x})"

    def nan_branch_on_fewer_axes(self, axes, depth):
        x, mask = self.input([self.rng.choice(axes)]), self.input(axes, "mask")
        other = self.expression(self.some(axes), depth)
        return f"(log({x}) if {mask} and {x} > 0.125 else {other})"

    def nan_reduction_in_branch(self, axes, depth):
        other = self.other_axis(axes)
        x = self.input([*self.some(axes), other])
        reduced = self.reduced(f"sqrt({x} + 1.75)", [other])
        return f"({reduced} if all({x} > -1.625, {other}) else {self.expression(axes, depth)})"

    def flag(self, axes, depth):
        return f"({self.expression(axes, depth)} if flag else {self.input(self.some(axes))})"

    def detach(self, axes, depth):
        x = self.step(self.expression(axes, depth))
        return f"({x} * sin({x} - detach({self.reduced(x, self.some(axes))})))"

    def clamp(self, axes, depth):
        high = "a * a" if self.chance(0.5) else f"0.3 + {self.input(self.some(axes))} ** 2"
        return f"clamp({self.expression(axes, depth)}, -0.6, {high})"

    def kink(self, axes, depth):
        name = self.rng.choice(["maximum", "minimum"])
        return f"{name}({self.expression(axes, depth)}, abs({self.input(self.some(axes))}) - 0.9)"

    def optional(self, axes, depth):
        x = self.step(self.expression(axes, depth))
        bias, scale = (self.declare("optional", self.ordered(self.some(axes))) for _ in range(2))
        return f"sin(({x} if {scale} is None else {x} * {scale}) + {bias})"

    def shared_step(self, axes, depth):
        x = self.step(self.expression(axes, depth))
        first, second = (self.reduced(x, self.some(axes)) for _ in range(2))
        return f"(sin({x} - {first}) * {second})"

    def output(self, name, text, axes):
        self.steps[name], self.axes[name] = text, self.ordered(axes)
        self.outputs.append(name)
        if self.axes[name] != [axis for axis in self.pool if axis in axes]:
            self.features.add("output in another order")

    def grow(self, form):
        axes = self.some(self.pool, 2)[:3]
        if form in ("pairwise", "reduction_of_tuple"):
            axes = without(axes, [REST])[:1]
        text = self.expression(axes, 2, form)
        if self.chance(0.5):
            body, removed = self.step(text), self.some(axes)
            kept, name = without(axes, removed), self.rng.choice(REDUCTIONS)
            self.features |= {name, "several outputs"}
            self.output("stat", f"{name}({body}, {self.over(removed)})", kept)
            text = self.rng.choice(BINARY).format(body, "asinh(stat)")
            if self.chance(0.5):
                self.features.add("intermediate")
                self.intermediate.append("stat")
        elif self.chance(0.5):
            text = self.rng.choice(BINARY).format(text, self.expression(self.some(axes), 2))
        if self.chance(0.4):
            removed = self.some(axes)
            name = self.rng.choice([*REDUCTIONS, "softmax"])
            self.features.add(name)
            text = f"{name}({text}, {self.over(removed)})"
            axes = axes if name == "softmax" else without(axes, removed)
        x = next(name for name, kind in self.kinds.items() if kind == "float")
        if self.chance(0.25):
            self.features.add("cast")
            text = f"cast({text}, {self.rng.choice([f'{x}.dtype', f'{x}.dtype', 'float32'])})"
        self.output("out", text, axes)
        if self.chance(0.25) and not any(axis.isdigit() for axis in self.axes[x]):
            self.features.add("output that is not floating")
            axes = self.axes[x]
            if self.chance(0.5):
                self.output("extra", f"cast(floor(8 * {x}), int8)", axes)
            else:
                self.output("extra", f"any({x} > 1, {axes[-1]})", axes[:-1])

    def spell(self, name):
        """Its shape. An axis of known size may share one in memory with the next."""
        parts, fixed = [], ("p", "g", "2", "3")
        for axis in self.axes[name]:
            last = parts[-1] if parts else REST
            can_split = REST not in (last, axis) and "*" not in last and {last, axis} & {*fixed}
            if can_split and name not in self.positions_on and self.chance(0.7):
                self.features.add("split axis")
                parts[-1] = f"{last} * {axis}"
            else:
                parts.append(axis)
        suffix = f" in {self.positions_on[name]}" if name in self.positions_on else ""
        return f"{name}[{', '.join(parts) or '()'}]{suffix}"

    def make_entry(self):
        used = union(*self.spaces, *self.axes.values())
        given = [axis for axis in self.given if axis in used]
        sizes = [f"{axis} = {self.given[axis]}" for axis in given]
        self.features.update(f"{axis} has a given size" for axis in given)
        tensors = ", ".join(f"Tensor {name}" for name in self.kinds)
        entry = {
            "op": self.name,
            "args": f"({tensors}, double a, bool flag, int groups)",
            "output": ", ".join(f"Tensor({name})" for name in self.outputs),
            "shapes": ", ".join([*map(self.spell, self.axes), *sizes]),
            "formula": self.steps,
            "optional": ", ".join(name for name in self.kinds if self.kinds[name] == "optional"),
            "intermediate": ", ".join(self.intermediate),
            "backward": "auto",
        }
        return {key: value for key, value in entry.items() if value}

    @property
    def free_axes(self):
        """Those whose size the caller chooses, starting with the largest input's."""
        inputs = sorted((self.axes[name] for name in self.kinds), key=len, reverse=True)
        return [axis for axis in union(*inputs) if axis not in self.given and not axis.isdigit()]

    def all_sizes(self, free):
        """With the given ones, where `groups` is 2."""
        sizes = {"groups": 2} | free
        for axis, size in self.given.items():
            sizes[axis] = int(size) if size.isdigit() else sizes.get(size)
        return sizes
