"""What a traced function read in Python. A replay does not read it again, so it must still hold."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from opwright import _core
from opwright._call.modes import unaffected
from opwright._core import Tensor


class Fact(NamedTuple):
    read: Callable[[Any], object]
    # Completes "the function ...", with a place for the subject.
    deed: str
    cure: str = "trace again"


def address_of_data(tensor: Tensor) -> int | None:
    has_data = tensor.layout == "dense" and tensor.place != "meta" and not _core.payload_of(tensor)
    return _core.data_address(tensor) if has_data else None


def _type(tensor: Tensor) -> tuple[object, ...]:
    return tensor.shape, tensor.dtype, tensor.place


def _elements(array: Any) -> object:
    return array.shape, array.dtype, array.tobytes()


class _Identity:
    """Keeps its tensor alive, so that no other gets the address."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    def __eq__(self, other: object) -> bool:
        address = _core.address_of(self._tensor)
        return isinstance(other, _Identity) and _core.address_of(other._tensor) == address


FACTS = {
    "type": Fact(_type, "read the shape or dtype of {}"),
    "strides": Fact(
        lambda tensor: (tensor.shape, tensor.strides),
        "read the strides of {}",
        "call contiguous() on it, without asking whether it is",
    ),
    "memory": Fact(
        lambda tensor: (_type(tensor), tensor.strides, address_of_data(tensor)), "detached {}"
    ),
    "values": Fact(
        lambda tensor: _elements(tensor.to_dense().numpy()),
        "read the values of {}",
        "compute with the tensor itself, or trace again",
    ),
    "array": Fact(
        _elements, "copied {}", "share it with opwright.from_dlpack(), or pass it as an input"
    ),
    "requires_grad": Fact(
        lambda tensor: tensor.requires_grad,
        "depends on requires_grad of {}",
        "trace it as it is replayed, and use detach() to stop a gradient",
    ),
    "is_leaf": Fact(lambda tensor: tensor.is_leaf, "depends on {} being a leaf or not"),
    "grad": Fact(
        lambda tensor: None if tensor.grad is None else _Identity(tensor.grad),
        "read .grad of {}",
        "pass the gradient as an input",
    ),
    "placements": Fact(
        lambda tensor: (tensor.mesh, tensor.placements),
        "depends on the placements of {}",
        "read them outside the function",
    ),
}


class Guard(NamedTuple):
    fact: str
    # The position of an input, or else a tensor or an array.
    subject: Any
    expected: object

    def refusal(self) -> RuntimeError:
        if type(self.subject) is int:
            named = f"input {self.subject}"
        else:
            kind = "a constant" if isinstance(self.subject, Tensor) else "an array"
            named = f"{kind} of shape {self.subject.shape}"
        _, deed, cure = FACTS[self.fact]
        return RuntimeError(
            f"program: the traced function {deed.format(named)}, which is not as it was in the "
            f"trace; {cure}"
        )


class PassGuard(NamedTuple):
    """A traced `opwright.grad` stopped at the program's inputs, and ran the hooks of that time.

    An input is given by its position, and a constant as itself.
    """

    sources: Sequence[int | Tensor]
    targets: Sequence[int | Tensor]
    hooks: Sequence[list[object]]

    @classmethod
    def of(cls, sources: Sequence[int | Tensor], targets: Sequence[int | Tensor]) -> PassGuard:
        hooks = [_core.hooks_of(each) if isinstance(each, Tensor) else [] for each in targets]
        return cls(sources, targets, hooks)

    def check(self, inputs: Sequence[Tensor]) -> None:
        given_sources, constant_sources = _by_kind(self.sources, inputs)
        given_targets, constant_targets = _by_kind(self.targets, inputs)
        targets = given_targets + constant_targets
        with unaffected():
            is_connected = (
                _core.leads_to_any(given_sources, targets)
                or _core.leads_to_any(constant_sources, given_targets)
                or _overlap(given_sources, constant_targets)
                or _overlap(constant_sources, given_targets)
            )
        if is_connected:
            raise RuntimeError(
                "program: the traced function calls opwright.grad for a tensor that one of its "
                "inputs or constants is, or was computed from, which the trace did not see; "
                "compute that one inside the function, or detach() it"
            )
        for target, hooks in zip(self.targets, self.hooks, strict=True):
            if _core.hooks_of(inputs[target] if isinstance(target, int) else target) != hooks:
                raise RuntimeError(
                    "program: the traced function calls opwright.grad for a tensor with other "
                    "hooks than the trace ran; apply them to the gradient inside the function"
                )
        # A trace that calls this program depends on the same.
        _core.note_use((given_sources + constant_sources, targets), "pass")


def _by_kind(
    ends: Sequence[int | Tensor], inputs: Sequence[Tensor]
) -> tuple[list[Tensor], list[Tensor]]:
    given = [inputs[each] for each in ends if isinstance(each, int)]
    return given, [each for each in ends if isinstance(each, Tensor)]


def _overlap(some: Sequence[Tensor], others: Sequence[Tensor]) -> bool:
    addresses = {_core.address_of(each) for each in others if each.requires_grad}
    return not addresses.isdisjoint(map(_core.address_of, some))


class Guarded:
    """Stands for a replay, which it runs only if every guard holds."""

    def __init__(
        self,
        replay: _core.Replay,
        guards: Iterable[Guard],
        passes: Iterable[PassGuard],
        needs_grad_mode: bool,
    ) -> None:
        self._replay = replay
        self._guards = list(guards)
        self._passes = list(passes)
        self._needs_grad_mode = needs_grad_mode

    def run(self, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        if self._needs_grad_mode and _core.mode() & _core.NO_GRAD:
            raise RuntimeError(
                "program: the traced function read whether a result requires a gradient, which "
                "none does under no_grad; put no_grad inside the function, and trace again"
            )
        subjects = [_subject_of(guard.subject, inputs) for guard in self._guards]
        # The replay refuses inputs that are missing or are no tensors.
        checks = [pair for pair in zip(self._guards, subjects, strict=True) if pair[1] is not None]
        with unaffected():
            for guard, subject in checks:
                if FACTS[guard.fact].read(subject) != guard.expected:
                    raise guard.refusal()
        for each in self._passes:
            ends = (*each.sources, *each.targets)
            if all(_subject_of(end, inputs) is not None for end in ends):
                each.check(inputs)
        # A trace that calls this program depends on the same facts.
        for guard, subject in checks:
            _core.note_use(subject, guard.fact)
        return self._replay.run(inputs)


def _subject_of(subject: object, inputs: Sequence[object]) -> object:
    if type(subject) is not int:
        return subject
    given = inputs[subject] if subject < len(inputs) else None
    return given if isinstance(given, Tensor) else None
