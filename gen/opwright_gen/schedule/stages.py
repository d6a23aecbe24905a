"""Groups sweeps into stages, which go over their axes one tile at a time.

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
from opwright_gen.schedule.sweeps import Sweep

Axes = frozenset[str]


class Stage(NamedTuple):
    tiled: Axes
    sweeps: list[Sweep]


class _Placement(NamedTuple):
    """One way to compute a result."""

    leading: Axes
    tiled: Axes
    local: set[Sweep]
    earlier: set[Sweep]


class Stages:
    def __init__(self, sweeps: list[Sweep], entry: Entry, shapes: Shapes) -> None:
        self.sweeps = sweeps
        self.shapes = shapes
        names = [*(arg.name for arg in entry.inputs), *(output.name for output in entry.outputs)]
        self.arguments = [Axes(shapes.of(name).axes) for name in names]
        # The axes on which each result is read only at its reader's own position.
        self.free = {sweep: sweep.axes for sweep in sweeps}
        for sweep in sweeps:
            for term, source in sweep.reads.items():
                for each, _ in term.subscripts if source and source.result is not term else ():
                    assert source
                    self.free[source] -= {each.axis, *dict(each.steps)}
        self.whole = {sweep for sweep in sweeps if sweep.checks}
        self.stages = self._merged(self._placements())

    def large(self) -> dict[Sweep, Axes]:
        held = (
            (sweep, sweep.axes if sweep in self.whole else sweep.axes - stage.tiled)
            for stage in self.stages
            for sweep in stage.sweeps
        )
        return {sweep: axes for sweep, axes in held if self._is_large(axes)}

    def _is_large(self, axes: Axes) -> bool:
        return not any(axes <= each for each in self.arguments)

    def _placements(self) -> dict[Sweep, _Placement]:
        while True:
            roots = [s for s in self.sweeps if s.output is not None or s in self.whole]
            placed = {root: self._best_placement(root) for root in roots}
            if not (more := set[Sweep]().union(*(p.earlier for p in placed.values())) - self.whole):
                return placed
            self.whole |= more

    def _best_placement(self, root: Sweep) -> _Placement:
        def cost(placement: _Placement) -> int:
            held = [each.axes - placement.tiled for each in placement.local]
            return sum(map(self._is_large, held + [each.axes for each in placement.earlier]))

        choices = [self._leading_axes(root), *(Axes([a]) for a in self.shapes.ordered(root.space))]
        return min((self._placed(root, each) for each in choices), key=cost)

    def _leading_axes(self, root: Sweep) -> Axes:
        """The fewest of the slowest axes whose tiles would keep nothing large."""
        feeding = self._placed(root, Axes()).local
        among = [root, *(each for each in self.sweeps if each in feeding)]
        order = self.shapes.ordered(max((each.space for each in among), key=len))
        prefixes = (Axes(order[:count]) for count in range(1, len(order)))
        fitting = (p for p in prefixes if not any(self._is_large(s.axes - p) for s in feeding))
        return next(fitting, Axes(order))

    def _placed(self, root: Sweep, leading: Axes) -> _Placement:
        tiled, local, earlier, waiting = root.space, set(), set(), list(root.sources)
        while waiting:
            sweep = waiting.pop()
            if sweep in self.whole or not leading <= self.free[sweep] & root.space:
                earlier.add(sweep)
            elif sweep not in local:
                local.add(sweep)
                tiled &= self.free[sweep]
                waiting += sweep.sources
        return _Placement(leading, tiled, local, earlier)

    def _merged(self, placed: dict[Sweep, _Placement]) -> list[Stage]:
        levels: dict[Sweep, int] = {}
        groups: dict[tuple[int, Axes, bool], list[Sweep]] = defaultdict(list)
        # What needs no fold comes first, so that waiting for it parts no two passes over the data.
        simple: set[Sweep] = set()
        for sweep in self.sweeps:
            if not sweep.fold and sweep.result and simple.issuperset(sweep.sources):
                simple.add(sweep)
        for root, placement in placed.items():
            # A result that lacks the leading axes only finishes what an earlier stage has summed.
            is_led = placement.leading <= placement.tiled
            least = -len(self.sweeps) if root in simple else 1
            levels[root] = max([least, *(levels[each] + 1 for each in placement.earlier)])
            groups[levels[root], placement.leading if is_led else root.space, is_led].append(root)
        stages = []
        for _, roots in sorted(groups.items(), key=lambda item: item[0][0]):
            members = set(roots).union(*(placed[root].local for root in roots))
            tiled = Axes.intersection(*(placed[root].tiled for root in roots))
            stages.append(Stage(tiled, [sweep for sweep in self.sweeps if sweep in members]))
        return stages
