"""Groups values into stages, which go over their axes one tile at a time.

A stage is tiled along some leading axes. A result that has them all is made and used within one
tile, and is made again by any other stage that needs it. Any other result is finished by an earlier
stage, and kept whole. So a norm is one stage over rows, statistics over a batch are a stage each,
and a pairwise sum keeps one tile of its pairs.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from opwright_gen.formula.shapes import Shapes
from opwright_gen.model import Entry
from opwright_gen.schedule.values import Value

Axes = frozenset[str]


class _Placement(NamedTuple):
    """One way to compute a result."""

    leading: Axes
    tiled: Axes
    local: set[Value]
    earlier: set[Value]


class Stages:
    def __init__(
        self, values: list[Value], entry: Entry, shapes: Shapes, whole: set[Value]
    ) -> None:
        self.values = values
        self.shapes = shapes
        names = [*(arg.name for arg in entry.inputs), *(output.name for output in entry.outputs)]
        self.arguments = [Axes(shapes.of(name).axes) for name in names]
        # Segments are no more a choice of the schedule's than an argument is.
        self.arguments += [value.axes for value in values if value.targets]
        # The axes on which each result is read only at its reader's own position.
        self.free = {value: value.axes - value.onto for value in values}
        for value in values:
            for term, source in value.reads.items():
                for each, _ in term.subscripts if source and source.result is not term else ():
                    assert source
                    self.free[source] -= {each.axis, *dict(each.steps)}
        for cycle in {value.cycle for value in values if value.cycle}:
            shared = Axes.intersection(*(self.free[value] for value in cycle.values))
            self.free.update(dict.fromkeys(cycle.values, shared - {cycle.loop.axis}))
        self.whole = whole | {value for value in values if value.checks}
        self.whole |= {value for value in values if self._would_narrow_tiles(value)}
        # Each stage's tiled axes and its values.
        self.groups = self._merged(self._placements())
        if dear := set(filter(self._is_gathered_again, values)):
            self.whole |= dear
            self.groups = self._merged(self._placements())

    def is_large(self, axes: Axes) -> bool:
        return not any(axes <= each for each in self.arguments)

    def _is_gathered_again(self, value: Value) -> bool:
        """Whether several stages would each go to scattered places for it."""
        reads = (term for term in value.reads if term.op == "read")
        return (
            any(at.axes and at.axes <= value.axes for read in reads for _, at in read.subscripts)
            and not (value.cycle or value.fold or self.is_large(value.axes))
            and any(each.targets for each in value.sources)
            and sum(value in members for _, members in self.groups) > 1
        )

    def _would_narrow_tiles(self, value: Value) -> bool:
        """Whether it sums over pairs, of which a tile would have to hold a whole row for it."""
        if not value.fold or value.cycle or self.is_large(value.axes):
            return False
        readers = [each for each in self.values if value in each.sources]
        placement = self._best_placement(value)
        return (
            all(each.space == value.axes and each.output is not None for each in readers)
            and bool(placement.tiled & value.folded)
            and any(each.cycle or self.is_large(each.axes) for each in placement.local)
        )

    def _placements(self) -> dict[Value, _Placement]:
        while True:
            roots = [s for s in self.values if s.output is not None or s in self.whole]
            placed = {root: self._best_placement(root) for root in roots}
            if not (more := set[Value]().union(*(p.earlier for p in placed.values())) - self.whole):
                return placed
            self.whole |= more

    def _best_placement(self, root: Value) -> _Placement:
        def cost(placement: _Placement) -> tuple[int, int]:
            held = [each.axes - placement.tiled for each in placement.local]
            large = sum(map(self.is_large, held + [each.axes for each in placement.earlier]))
            return sum(bool(each.cycle) for each in placement.earlier), large

        choices = [self._leading_axes(root), *(Axes([a]) for a in self.shapes.ordered(root.space))]
        if any(value.cycle for value in self.values):
            # A state that shares no axis with its reader is kept no longer than its stage.
            choices.append(Axes())
        return min((self._placed(root, each) for each in choices), key=cost)

    def _leading_axes(self, root: Value) -> Axes:
        """The fewest of the slowest axes whose tiles would keep nothing large."""
        feeding = self._placed(root, Axes()).local
        among = [root, *(each for each in self.values if each in feeding)]
        axes = max(among, key=lambda each: len(each.space)).space
        order = self.shapes.ordered(axes.intersection(*(self.free[e] for e in among if e.cycle)))
        prefixes = (Axes(order[:count]) for count in range(1, len(order)))
        fitting = (p for p in prefixes if not any(self.is_large(s.axes - p) for s in feeding))
        return next(fitting, Axes(order))

    def _placed(self, root: Value, leading: Axes) -> _Placement:
        tiled, local, earlier, waiting = root.space, set(), set(), list(root.sources)
        waiting += root.cycle.values if root.cycle else ()
        while waiting:
            value = waiting.pop()
            is_apart = value in self.whole or not leading <= self.free[value] & root.space
            if is_apart and not (value.cycle and value.cycle is root.cycle):
                earlier.add(value)
            elif value not in local:
                local.add(value)
                tiled &= self.free[value]
                waiting += value.sources
        return _Placement(leading, tiled, local, earlier)

    def _merged(self, placed: dict[Value, _Placement]) -> list[tuple[Axes, set[Value]]]:
        levels: dict[Value, int] = {}
        groups: dict[tuple[int, Axes, bool], list[Value]] = defaultdict(list)
        # What needs no fold comes first, so that waiting for it parts no two passes over the data.
        simple: set[Value] = set()
        for value in self.values:
            if (
                not (value.fold or value.cycle)
                and value.result
                and simple.issuperset(value.sources)
            ):
                simple.add(value)
        for root, placement in placed.items():
            # A result that lacks the leading axes only finishes what an earlier stage has summed.
            is_led = placement.leading <= placement.tiled
            least = -len(self.values) if root in simple else 1
            levels[root] = max([least, *(levels[each] + 1 for each in placement.earlier)])
            groups[levels[root], placement.leading if is_led else root.space, is_led].append(root)
        stages = []
        for _, roots in sorted(groups.items(), key=lambda item: item[0][0]):
            members = set(roots).union(*(placed[root].local for root in roots))
            tiled = Axes.intersection(*(placed[root].tiled for root in roots))
            stages.append((tiled, members))
        return stages
