"""What a framework must save for a call, and which call then gives its gradients.

The quick way is to call the op's gradient function. The general way is a pullback, which covers
`output_grads`, `invoke` and composite rules. Either is another `Call`, so the
framework differentiates it in the same way, to any order.

Tensors are numbered through the call's inputs, then its outputs, then the outputs' gradients.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import Any

from opwright._call.boxed import map_slots, members
from opwright._call.schema import is_recorded_as_its_ops, sibling
from opwright._dtypes import DType
from opwright._interop.call import Call, Op, Pullback, op_of
from opwright._interop.shapes import Form
from opwright._interop.structure import Structure, flatten, frozen


class Step:
    """A call that gives gradients, and how it connects to the call that it differentiates."""

    def __init__(self, route: Route, call: Call, sources: list[int], targets: Structure) -> None:
        self.call = call
        # For each of its results, the input whose gradient that is.
        self.targets = targets
        self._count = route.input_count
        first = route.first_gradient
        held = [*route.saved, *range(first, 2 * first - route.input_count)]
        # Where each input is among the saved tensors and gradients, and whose shape it has.
        self.picks = [
            (held.index(i) if i in held else -1, i if i < first else i - first + self._count)
            for i in sources
        ]
        self._saved = len(route.saved)
        self._pairs: dict[Structure, list[tuple[int, int]]] = {}

    def inputs(
        self, saved: Sequence[Any], incoming: Sequence[Any], forms: Any, zeros: Callable[..., Any]
    ) -> list[Any]:
        """A tensor that was not saved, or a gradient that did not arrive, is `zeros(*form)`."""
        held = (*saved, *incoming, None)
        tensors = []
        for pick, like in self.picks:
            tensor = held[pick]
            tensors.append(zeros(*forms[like]) if tensor is None else tensor)
        return tensors

    def results(self, wanted: tuple[int, ...]) -> tuple[Structure, list[int]]:
        """The places of its results if it gives all of these, and whose gradient each is."""
        targets: list[int] = []
        kept = map_slots(lambda place: place if place in wanted else None, self.targets)
        return flatten(kept, targets), targets

    def turned(
        self, structure: Structure, reached: Sequence[int]
    ) -> tuple[Call, list[int], list[int]] | None:
        """Its transpose, which takes its inputs and then tangents, and gives tangents.

        `structure` has the places of its own results. Also gives the inputs whose tangents that
        takes, and the outputs whose tangents it gives. None if they are all zero.
        """
        pairs = sorted(_pair(self.targets, structure), key=lambda pair: pair[1])
        outputs = {
            position: pick - self._saved
            for position, (pick, _) in enumerate(self.picks)
            if pick - self._saved in reached
        }
        if not pairs or not outputs:
            return None
        call, last = self.call, Pullback(tuple(outputs), tuple(place for _, place in pairs))
        turned = call.op.call(call.inputs, call.attributes, call.needs, (*call.pullbacks, last))
        return turned, [target for target, _ in pairs], list(outputs.values())

    def place(self, structure: Structure, flat: Sequence[Any]) -> list[Any]:
        """The step's results as one gradient, or None, for each input."""
        pairs = self._pairs.get(structure)
        if pairs is None:
            pairs = self._pairs[structure] = list(_pair(self.targets, structure))
        gradients = [None] * self._count
        for target, place in pairs:
            gradients[target] = flat[place]
        return gradients


def _pair(targets: Structure, structure: Structure) -> Iterator[tuple[int, int]]:
    # A list of which no member is needed may come back empty.
    for target, place in zip(targets, structure, strict=False):
        if isinstance(target, tuple):
            yield from _pair(target, place or ())
        elif target is not None and place is not None:
            yield target, place


@functools.cache
def _gradient_of(op: Op) -> Op | None:
    """The gradient function, if it takes the forward's attributes without converting them."""
    function = sibling(op.function, op.schema.backward)
    if function is None or op.schema.forward:
        return None
    gradient = op_of(function, in_backward=True)
    passed = (each for each in gradient.attributes if each.role.origin == "attribute")
    fits = all(each.kind == op.attributes[each.role.position].kind for each in passed)
    return gradient if fits else None


def _plain(default: Any) -> Any:
    return default.name if isinstance(default, DType) else frozen(default)


class Route:
    """The backward of one call, given which of its inputs require gradients."""

    def __init__(
        self, call: Call, outputs: Structure, requires: tuple[bool, ...], reruns: bool = False
    ) -> None:
        self.call = call
        self.input_count = count = len(requires)
        self.first_gradient = count + len(members(outputs))
        self.wanted = tuple(i for i in range(count) if requires[i])
        self._steps: dict[tuple[tuple[int, ...], tuple[int, ...]], Step] = {}
        self._gradient = None if reruns or call.pullbacks else _gradient_of(call.op)
        self._can_pull_back = True
        read: set[int] = set()
        taken: set[int] = set()
        if gradient := self._gradient:
            self._incoming = map_slots(lambda place: place + self.first_gradient, outputs)
            by_origin = {
                "input": call.inputs,
                "output": map_slots(lambda place: place + count, outputs),
                "output_grad": self._incoming,
            }
            # Of the gradient function's inputs, and of the tensors that its outputs belong to.
            self._sources = [by_origin[a.role.origin][a.role.position] for a in gradient.inputs]
            self._targets = tuple(call.inputs[o.role.position] for o in gradient.schema.outputs)
            taken = set(members(self._sources))
            read = set(
                members(compress(self._sources, (not a.shape_only for a in gradient.inputs)))
            )
            # A gradient may flow from any output of steps, whichever the function takes.
            is_made = is_recorded_as_its_ops(call.op.schema)
            flowing = (is_made or each.differentiable for each in call.op.schema.outputs)
            passed_on = members(compress(self._incoming, flowing))
            self._can_pull_back = not (
                set(self.wanted) <= set(members(self._targets)) and set(passed_on) <= taken
            )
        if self._can_pull_back:
            read.update(range(count))
        self._taken = taken
        self.saved = sorted(i for i in read if i < self.first_gradient)
        # Zeros stand in for a tensor whose data is not read, and for the gradient of an output
        # that gets none while another does.
        several = range(count, self.first_gradient) if self.first_gradient > count + 1 else ()
        self.shaped = sorted({*(i for i in taken - read if i < self.first_gradient), *several})

    @staticmethod
    def of(call: Call, outputs: Structure, requires: tuple[bool, ...]) -> Route:
        route: Route | None = call.routes.get((outputs, requires))
        if route is None:
            route = call.routes[outputs, requires] = Route(call, outputs, requires)
        return route

    def step(self, wanted: tuple[int, ...], reached: tuple[int, ...]) -> Step:
        """How to get these inputs' gradients from those of these outputs."""
        step = self._steps.get((wanted, reached))
        if step is None:
            step = self._steps[wanted, reached] = self._plan(wanted, reached)
        return step

    def differentiable_outputs(self, outputs: Structure) -> list[int]:
        """Those that can pass a gradient on, if they are floating. Raises if there are none."""
        op = self.call.op
        # These leave it to the ops that they are made of.
        is_made = op.schema.invokes or (op.schema.forward and op.schema.has_composite)
        if self.call.pullbacks or is_made:
            return list(range(self.first_gradient - self.input_count))
        found = members(compress(outputs, (each.differentiable for each in op.outputs)))
        if not found:
            raise NotImplementedError(f"{op.name}: forward mode needs its gradient, which it lacks")
        return found

    def operands(
        self, step: Step, inputs: Sequence[Form], outputs: Sequence[Form], reached: Sequence[int]
    ) -> tuple[Form, ...]:
        """What the step's call takes, given what this one took and gave."""
        forms = (*inputs, *outputs)
        saved = [forms[i] for i in self.saved]
        incoming = [each if i in reached else None for i, each in enumerate(outputs)]
        return tuple(
            step.inputs(saved, incoming, forms, lambda *form: Form(form[0], form[1], True))
        )

    def _plan(self, wanted: tuple[int, ...], reached: tuple[int, ...]) -> Step:
        call = self.call
        arrived = [self.first_gradient + i for i in reached]
        stray = set(arrived) - self._taken
        if self._gradient and not stray and set(wanted) <= set(members(self._targets)):
            return self._direct(self._gradient, wanted, arrived)
        if not self._can_pull_back:
            pairs = zip(call.op.outputs, self._incoming, strict=True)
            names = [output.name for output, place in pairs if stray & set(members([place]))]
            raise RuntimeError(
                f"{call.op.name}: a gradient reached its output {names[0]}, "
                "which has no derivative; detach that output"
            )
        pullbacks = (*call.pullbacks, Pullback(wanted, reached))
        pullback = call.op.call(call.inputs, call.attributes, call.needs, pullbacks)
        return Step(self, pullback, [*range(self.input_count), *arrived], wanted)

    def _direct(self, gradient: Op, wanted: tuple[int, ...], arrived: list[int]) -> Step:
        places = []
        for argument, place in zip(gradient.inputs, self._sources, strict=True):
            missing = type(place) is int and place >= self.first_gradient and place not in arrived
            places.append(None if missing and argument.optional else place)
        attributes = tuple(
            _plain(a.default) if a.role.origin == "own" else self.call.attributes[a.role.position]
            for a in gradient.attributes
        )
        needs = tuple(
            tuple(i in wanted for i in target) if isinstance(target, tuple) else target in wanted
            for target in self._targets
        )
        sources: list[int] = []
        call = gradient.call(flatten(places, sources), attributes, needs)
        return Step(self, call, sources, self._targets)
