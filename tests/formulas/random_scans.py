"""Seeded random ops that each have a recurrence, and a scatter, a gather or a stencil.

Every recurrence forgets its past, so that rounding errors do not grow with the number of steps.
"""

from formulas.random_rows import BINARY, FORMS, REST, RandomOp, union, without

# Each is a method of RandomScan. Consecutive seeds take one from each list in turn.
RECURRENCES = [
    *("linear", "lags", "window", "masked_steps", "elman", "delta_rule", "hidden_markov"),
    *("viterbi", "coupled", "swapped", "permuted", "propagation", "diffusion"),
]
INDEXING = [
    *("segment_sum", "segment_mean", "segment_amax", "segment_amin", "segment_logsumexp"),
    *("segment_softmax", "segment_quantifier", "gather_of_scatter", "scatter_of_gather"),
    *("double_gather", "stencil"),
]


class Scan:
    """A recurrence that is being written. It has more axes than `wanted` if it needs them."""

    def __init__(self, op, wanted, others=0, extra=()):
        self.op, self.wanted = op, wanted
        self.axis = op.named_axis(without(wanted, extra))
        self.axes = union(wanted, extra)
        while len(without(self.axes, [REST, self.axis])) < others:
            self.axes.append(op.other_axis(self.axes, named=True))
        self.others = without(self.axes, [REST, self.axis])
        op.rng.shuffle(self.others)
        self.backwards = op.chance(0.35)
        op.scanned.add(self.axis)
        op.features.add("backwards" if self.backwards else "forwards")

    def state(self):
        """The name of a step that `write` must then give."""
        name = f"h{len(self.op.axes)}"
        axes = self.op.axes[name] = self.op.ordered(self.axes)
        if self.axis in (axes[0], axes[-1]):
            place = "only" if len(axes) == 1 else "first" if axes[0] == self.axis else "last"
            self.op.features.add(f"scan axis {place}")
        return name

    def earlier(self, state, distance="1", **subscripts):
        sign = "+" if self.backwards else "-"
        return self.op.read(state, {self.axis: f"{self.axis} {sign} {distance}", **subscripts})

    def previous(self, state):
        """Perhaps with an initial state, which may be optional."""
        op = self.op
        if op.chance(0.5):
            return self.earlier(state)
        kind = op.rng.choice(["float", "optional"])
        initial = op.declare(kind, op.ordered(without(self.axes, [self.axis])))
        start = f"len({self.axis}) - 1" if self.backwards else "0"
        return f"({initial} if {self.axis} == {start} else {self.earlier(state)})"

    def operand(self, axes, depth=0):
        """In a step of its own, as it may reduce over the scanned axis."""
        text = self.op.expression(axes, depth)
        return text if text.isidentifier() else self.op.step(text)

    def write(self, state, text):
        op = self.op
        op.steps[state] = text
        if op.chance(0.4) and not op.outputs:
            op.outputs.append(state)
            op.intermediate += [state] * op.chance(0.4)
            op.features.add(f"state is an {'intermediate' if op.intermediate else 'output'}")
        if extra := without(self.axes, self.wanted):
            op.features.add("state is reduced")
            return op.reduced(f"{state} * {op.input(union(op.some(self.wanted), extra))}", extra)
        return state


class RandomScan(RandomOp):
    forms = (*FORMS, *RECURRENCES, *INDEXING)

    def grow(self, _):
        if self.seed >= len(RECURRENCES):
            return super().grow("both")
        # The first of each kind has no other features, which would double its time to compile.
        axes = self.some(self.pool, 2)[:3]
        self.output("out", self.both(axes, 0), axes)

    def both(self, axes, depth):
        recurrence = RECURRENCES[self.seed % len(RECURRENCES)]
        indexing = INDEXING[self.seed % len(INDEXING)]
        fewer = union(self.some(axes, 0), [self.named_axis(axes)])
        first, second = self.rng.sample([axes, fewer], 2)
        operands = [
            (first, depth + 1, recurrence),
            (second, self.rng.randint(1, depth + 1), indexing),
        ]
        return self.rng.choice(BINARY).format(*(self.expression(*each) for each in operands))

    def twin(self, axis):
        """Another axis that is as long."""
        self.given[f"{axis}2"] = axis
        return f"{axis}2"

    def linear(self, axes, depth):
        scan = Scan(self, axes, others=self.rng.choice([0, 0, 2]))
        x, gate = scan.operand(scan.axes, depth), scan.operand(self.some(scan.axes))
        h = scan.state()
        return scan.write(h, f"sigmoid({gate}) * {scan.previous(h)} + {x}")

    def lags(self, axes, depth):
        scan = Scan(self, axes)
        x, h = scan.operand(axes, depth), scan.state()
        near, far = (scan.earlier(h, each) for each in sorted(self.rng.sample("1235", 2)))
        return scan.write(h, f"tanh(0.5 * a * {near} + {x}) - 0.375 * sin({far})")

    def window(self, axes, depth):
        scan, tap = Scan(self, axes), self.other_axis(axes, named=True)
        self.spaces.append([*axes, tap])
        x, w, h = scan.operand(axes, depth), self.input([*self.some(axes, 0), tap]), scan.state()
        sign, opposite = "+-" if scan.backwards else "-+"
        distance = self.rng.choice([f"1 {sign} {tap}", f"len({tap}) {opposite} {tap}"])
        total = f"sum({w} * {scan.earlier(h, distance)}, {tap}) / (1 + 2 * len({tap}))"
        return scan.write(h, f"{self.rng.choice(['', 'tanh'])}({total} + {x})")

    def masked_steps(self, axes, depth):
        scan = Scan(self, axes)
        x, y = self.input(axes), scan.operand(self.some(axes), depth)
        reset, h = self.input(union([scan.axis], self.some(axes, 0)), "mask"), scan.state()
        carried = self.step(f"0.75 * {scan.previous(h)} if {reset} else {y}")
        return scan.write(h, f"sin(log({x}) + {carried}) if {x} > 0.125 else {carried}")

    def mixing(self, axes, depth):
        """A recurrence in which each element of the state reads all those along an axis."""
        scan = Scan(self, axes, others=1)
        axis, twin = scan.others[0], self.twin(scan.others[0])
        self.spaces.append([*scan.axes, twin])
        x, h = scan.operand(scan.axes, depth), scan.state()
        batch = self.some(without(scan.axes, [axis]), 0) if self.chance(0.3) else []
        return scan, h, x, self.input([*batch, axis, twin]), scan.earlier(h, **{axis: twin}), twin

    def elman(self, axes, depth):
        scan, h, x, w, earlier, twin = self.mixing(axes, depth)
        return scan.write(h, f"tanh(sum({w} * {earlier}, {twin}) / (1 + len({twin})) + {x})")

    def hidden_markov(self, axes, depth):
        scan, h, x, w, earlier, twin = self.mixing(axes, depth)
        return scan.write(h, f"logsumexp({w} + 0.5 * {earlier}, {twin}) + {x}")

    def viterbi(self, axes, depth):
        scan, h, x, w, earlier, twin = self.mixing(axes, depth)
        # Through sin, sums of 16-bit inputs do not tie by chance.
        return scan.write(h, f"amax({w} + 0.5 * {earlier}, {twin}) + sin({x})")

    def delta_rule(self, axes, depth):
        scan = Scan(self, axes, others=self.rng.choice([1, 2]))
        inner = scan.others[0]
        key = self.step(f"cos({self.input([scan.axis, inner])}) * rsqrt(len({inner}))")
        value, h = scan.operand(without(scan.axes, [inner]), depth), scan.state()
        before = self.step(f"0.875 * {scan.previous(h)}")
        return scan.write(h, f"{before} + {key} * ({value} - sum({before} * {key}, {inner}))")

    def coupled(self, axes, depth):
        scan = Scan(self, axes)
        x, y = scan.operand(axes, depth), scan.operand(self.some(axes))
        cell, h = scan.state(), scan.state()
        before = self.step(scan.previous(h))
        gate = self.step(f"sigmoid({y} + 0.5 * {before})")
        self.steps[cell] = f"0.5 * {gate} * {scan.earlier(cell)} + (1 - {gate}) * tanh({x})"
        return scan.write(h, f"{gate} * tanh({cell}) + 0.25 * {before}")

    def swapped(self, axes, depth):
        if not without(axes, [REST, "p"]):
            return self.linear(axes, depth)
        scan = Scan(self, axes, extra=["p"])
        x, h = scan.operand(scan.axes, depth), scan.state()
        flipped, first = (scan.earlier(h, p=each) for each in (f"{self.literal - 1} - p", "0"))
        return scan.write(h, f"0.5 * cos({x}) * {flipped} + 0.25 * sin({first}) + {x}")

    def permuted(self, axes, depth):
        scan = Scan(self, axes, others=1)
        axis, x = scan.others[0], scan.operand(scan.axes, depth)
        index, h = self.index(self.some(scan.axes), axis), scan.state()
        if scan.axis in self.axes[index]:
            # A shifted axis can be in no other subscript of the same read.
            picked = self.read(self.step(scan.previous(h), scan.axes), {axis: index})
        else:
            picked = scan.earlier(h, **{axis: index})
        return scan.write(h, f"sin(0.75 * {picked} + {x})")

    def diffusion(self, axes, depth):
        scan = Scan(self, axes, others=1)
        x, h = scan.operand(scan.axes, depth), scan.state()
        before = self.step(scan.previous(h), scan.axes)
        near, far = (self.read(before, self.shifted(scan.others)) for _ in range(2))
        return scan.write(h, f"0.5 * {near} + 0.25 * sin({far} + {x})")

    def propagation(self, axes, depth):
        scan = Scan(self, axes, others=1)
        node, edge = scan.others[0], self.other_axis(scan.axes, named=True)
        self.spaces.append([*without(scan.axes, [node]), edge])
        x, w = scan.operand(scan.axes, depth), self.input([edge])
        source, target, h = self.index([edge], node), self.index([edge], node), scan.state()
        total = f"sum({w} * {scan.earlier(h, **{node: source})}, {edge}, by={target})"
        return scan.write(h, f"tanh({total} / (1 + 2 * sum(1, {edge}, by={target})) + {x})")

    def segments(self, axes):
        """For a result with these axes: the operand's, and the last arguments of the scatter."""
        target = self.named_axis(axes)
        kept, sources = without(axes, [target]), [self.other_axis(axes)]
        if self.chance(0.3):
            self.features.add("scatter over several axes")
            sources.append(self.other_axis(axes + sources))
        batch = self.some(kept) if self.chance(0.6) else []
        if batch:
            self.features.add("index with more axes")
        self.spaces.append([*kept, *sources])
        return [*kept, *sources], f"{self.over(sources)}, by={self.index(batch + sources, target)}"

    def scattered(self, name, axes, depth):
        """An empty segment is not finite, except in a sum, so a branch avoids it."""
        other = self.input(axes)
        sources, by = self.segments(axes)
        text = f"{name}({self.expression(sources, depth)}, {by})"
        if name == "sum":
            return self.rng.choice(BINARY).format(f"asinh({text})", other)
        return f"({text} if sum(1, {by}) > 0 else {other})"

    def segment_sum(self, axes, depth):
        return self.scattered("sum", axes, depth)

    def segment_mean(self, axes, depth):
        return self.scattered("mean", axes, depth)

    def segment_amax(self, axes, depth):
        return self.scattered("amax", axes, depth)

    def segment_amin(self, axes, depth):
        return self.scattered("amin", axes, depth)

    def segment_logsumexp(self, axes, depth):
        return self.scattered("logsumexp", axes, depth)

    def segment_quantifier(self, axes, depth):
        first, (sources, by) = self.input(axes), self.segments(axes)
        x = self.input(sources)
        return f"({first} if any({x} > 1, {by}) else 0.5 if all({x} > -1.5, {by}) else a)"

    def grouping(self, axes):
        """An index that groups some of these axes: those, the index, and the axis of the groups."""
        sources = self.some(axes)
        target = self.twin(self.rng.choice(without(sources, [REST]) or ["g"]))
        self.spaces += [[*without(axes, sources), target], [target[:-1]]]
        return sources, self.index(union(self.some(axes, 0), sources), target), target

    def segment_softmax(self, axes, depth):
        sources, index, _ = self.grouping(axes)
        return f"softmax({self.expression(axes, depth)}, {self.over(sources)}, by={index})"

    def gather_of_scatter(self, axes, depth):
        x, (sources, index, target) = self.step(self.expression(axes, depth)), self.grouping(axes)
        name = self.rng.choice(["mean", "amax", "logsumexp"])
        step = self.step(
            f"{name}({x}, {self.over(sources)}, by={index})", [*without(axes, sources), target]
        )
        return f"sin({x} - {self.read(step, {target: index})})"

    def scatter_of_gather(self, axes, depth):
        node, edge = self.named_axis(axes), self.other_axis(axes, named=True)
        self.spaces.append([*without(axes, [node]), edge])
        x = self.step(f"cos({self.expression(axes, depth)})", axes)
        message = f"{self.input([edge])} * {self.read(x, {node: self.index([edge], node)})}"
        return f"asinh(sum({message}, {edge}, by={self.index([edge], node)}))"

    def double_gather(self, axes, depth):
        rows, first = self.some(axes), self.other_axis(axes, named=True)
        second = self.other_axis([*axes, first], named=True)
        table = self.input([first, second, *without(axes, rows)])
        subscripts = {first: self.index(rows, first), second: self.index(self.some(rows), second)}
        if shiftable := without(axes, [*rows, REST]):
            subscripts |= self.shifted(shiftable)
        return self.read(table, subscripts)

    def stencil(self, axes, depth):
        x, taps, subscripts = self.step(f"sin({self.expression(axes, depth)})", axes), [], {}
        for axis in without(axes, [REST])[:2]:
            taps.append(self.other_axis(axes + taps, named=True))
            subscripts[axis] = f"{axis} {self.rng.choice('+-')} {taps[-1]} - 1"
        self.spaces.append(axes + taps)
        window = self.reduced(f"{self.read(x, subscripts)} * {self.input(taps)}", taps, "sum")
        return f"({window} - {self.read(x, self.shifted(axes))})"
