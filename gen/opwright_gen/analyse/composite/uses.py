"""Which values a composite's steps use: whose data they read, and what each output needs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from opwright_gen.analyse.composite.steps import Assign, Branch, Loop, Raise, Step, Value

# The outputs for which something is computed.
Outputs = frozenset[str]


def walk(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        if isinstance(step, Branch):
            yield from walk([*step.then, *step.otherwise])
        elif isinstance(step, Loop):
            yield from walk(step.body)


def assigned(steps: Sequence[Step]) -> Iterator[str]:
    for step in walk(steps):
        if isinstance(step, Assign):
            yield from filter(None, step.targets)
        elif isinstance(step, Loop) and step.target:
            yield step.target


def _values(step: Step) -> tuple[Value, ...]:
    if isinstance(step, Raise):
        return step.parts
    if isinstance(step, Assign):
        return (step.value,)
    return (step.test if isinstance(step, Branch) else step.items,)


def _names(value: Value) -> Iterator[str]:
    if value.form == "name":
        yield value.detail
    for operand in value.operands:
        yield from _names(operand)


def _data(value: Value) -> Iterator[str]:
    if value.form == "name":
        yield value.detail
    is_description = (value.form == "member" and value.detail != "place") or (
        value.form == "helper" and value.detail in ("is_none", "length")
    )
    for position, operand in enumerate(value.operands):
        callee = value.detail[0] if value.form == "call" else None
        is_unread = callee and callee.entry.args[position].name in callee.shape_only
        if operand.form != "name" or not (is_description or is_unread):
            yield from _data(operand)


def data_read(steps: Sequence[Step]) -> frozenset[str]:
    return frozenset(name for step in walk(steps) for each in _values(step) for name in _data(each))


def direct_writes(steps: Sequence[Step], target: str, output: str) -> Iterator[Assign]:
    """The last steps that are `output = op(target, ...)`, for an op that can write to `target`."""
    last = steps[-1] if steps else None
    if isinstance(last, Branch):
        for block in (last.then, last.otherwise):
            yield from direct_writes(block, target, output)
    elif isinstance(last, Assign) and last.targets == (output,) and last.value.form == "call":
        callee, first = last.value.detail[0].entry, last.value.operands[:1]
        if (
            callee.inplace_kernel
            and [name for name, _ in callee.inplace] == [callee.args[0].name]
            and not callee.is_backward
            and [(each.form, each.detail) for each in first] == [("name", target)]
            and not last.unpacks
        ):
            yield last


class Needs:
    """For each step of a gradient, the outputs that each of its targets serves."""

    def __init__(self, steps: Sequence[Step], outputs: Sequence[str]) -> None:
        self.everything = frozenset(outputs)
        self._found: dict[int, dict[str, Outputs]] = {}
        self._go_back(steps, {name: frozenset([name]) for name in outputs})

    def of_target(self, step: Step, name: str) -> Outputs:
        return self._found.get(id(step), {}).get(name) or self.of(step)

    def of(self, step: Step) -> Outputs:
        """A step that serves nothing may be there to raise."""
        return Outputs().union(*self._found.get(id(step), {}).values()) or self.everything

    def _go_back(self, steps: Sequence[Step], live: dict[str, Outputs]) -> dict[str, Outputs]:
        for step in reversed(steps):
            if isinstance(step, Branch):
                then, otherwise = (
                    self._go_back(b, dict(live)) for b in (step.then, step.otherwise)
                )
                live = then | {n: each | then.get(n, each) for n, each in otherwise.items()}
                needs = map(self.of, [*step.then, *step.otherwise])
                self._found[id(step)] = {"": Outputs().union(*needs)}
            elif not any(isinstance(each, Raise) for each in walk([step])):
                self._found[id(step)] = {n: live.get(n, Outputs()) for n in assigned([step])}
                # What a loop holds runs whenever it does.
                for held in walk(step.body) if isinstance(step, Loop) else ():
                    self._found[id(held)] = {"": self.of(step)}
            need = self.of(step)
            # A loop may not run at all, so what it assigns may keep an earlier value.
            for name in assigned([step]) if isinstance(step, Assign) else ():
                live.pop(name, None)
            for inner in walk([step]) if isinstance(step, Loop) else [step]:
                for name in (name for value in _values(inner) for name in _names(value)):
                    live[name] = live.get(name, need) | need
        return live
