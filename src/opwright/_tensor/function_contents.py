"""Looking into what a Function is given, and what its forward leaves for backward."""

from __future__ import annotations

import contextlib
import functools
import types
import weakref
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Set
from typing import Any, ClassVar

import numpy as np

from opwright._core import Tensor

_INERT = frozenset({int, bool, str, bytes, range, type(None)})
_PLAIN = _INERT | {float, Tensor, np.ndarray}
_NUMBERS = (float, np.floating)
_CODE = (type, types.ModuleType)
# Objects that are further in are seldom a Function's own, and may lead to the whole program.
_OBJECTS_DEEP = 2


def members(value: object, objects_deep: int = 0) -> Iterator[object]:
    """What nested containers hold, and the attributes of objects down to that depth."""
    pending, seen = deque([(value, objects_deep)]), set()
    while pending:
        item, depth = pending.popleft()
        if type(item) in _PLAIN:
            yield item
        elif id(item) not in seen:
            seen.add(id(item))
            if isinstance(item, list | tuple | dict | set | frozenset | deque):
                inside = item.values() if isinstance(item, dict) else item
                pending.extend((each, depth) for each in inside)
                continue
            yield item
            is_ours = type(item).__module__.startswith("opwright.")
            if depth and isinstance(item, types.FunctionType):
                pending.extend((each, depth - 1) for each in _captured_by(item))
            elif depth and not is_ours and not isinstance(item, _CODE):
                pending.extend((each, depth - 1) for each in _attributes_of(item))


def is_floating(value: Any) -> bool:
    """For a tensor or an array."""
    if isinstance(value, Tensor):
        return value.dtype.is_floating
    if isinstance(value, np.ndarray):
        return bool(value.dtype.kind == "f")
    return _is_torch_tensor(value) and bool(value.is_floating_point())


def kept_by(function: Any, ctx: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Kept:
    """After the Function's forward has run."""
    variables = _shared_variables(function.forward, getattr(function, "backward", None), args)
    if not variables and _INERT.issuperset(map(type, vars(ctx).values())):
        return NOTHING_KEPT
    code = getattr(getattr(function, "backward", None), "__code__", None)
    named = frozenset((*code.co_names, *code.co_consts)) if code else frozenset()
    return Kept(vars(ctx), variables, [args, kwargs], named)


def _shared_variables(forward: Any, backward: Any, args: Iterable[object]) -> dict[str, object]:
    """The tensors and arrays that backward names, and that forward names too or was given."""
    named = _variables_of(backward)
    if not named:
        return named
    used = {id(each) for each in (*args, *_variables_of(forward).values())}
    return {name: value for name, value in named.items() if id(value) in used}


class Kept:
    """What backward will find in a ctx's attributes and in `variables`, as forward left it.

    `named` holds the attribute names and constants in backward's code.
    """

    def __init__(
        self,
        attributes: dict[str, Any],
        variables: dict[str, object],
        arguments: object,
        named: frozenset[object],
    ) -> None:
        found = [
            (f"ctx.{name}", each)
            for name, value in attributes.items()
            for each in members(value, _OBJECTS_DEEP)
            if isinstance(each, _NUMBERS) or _has_elements(each)
        ]
        given = {id(each) for each in members(arguments, _OBJECTS_DEEP)} if found else set()
        # What forward computed has no history. A module's parameters have theirs.
        made = [each for _, each in found if id(each) not in given and not _is_parameter(each)]
        self.has_made_arrays = any(map(is_floating, made))
        self.has_made_numbers = any(isinstance(each, _NUMBERS) for each in made)
        found += variables.items()
        self.tensors = [each for _, each in found if isinstance(each, Tensor)]
        # With each, the keys that backward reads, or None for all.
        self._states: list[tuple[str, _State, Set[object] | None]] = [
            (name, _State.of(each), None) for name, each in found if not isinstance(each, _NUMBERS)
        ]
        keys: Set[object] | None
        for name, value in attributes.items():
            if isinstance(value, list | dict):
                keys = (
                    {k for k in value if isinstance(k, str)} & named
                    if isinstance(value, dict)
                    else None
                )
                self._states.append((f"ctx.{name}", _State.of(value), keys or None))
            elif not isinstance(value, _CODE) and (
                keys := named.intersection(getattr(value, "__dict__", ()))
            ):
                self._states.append((f"ctx.{name}", _State.of(vars(value)), keys))

    def expect_unchanged(self, function: str) -> None:
        for name, state, keys in self._states:
            if state.has_changed(keys):
                raise RuntimeError(
                    f"{function}: {name} holds values that have been modified in place since "
                    "forward; keep a copy"
                )

    def accept_changes(self) -> None:
        """After backward, which may write to them."""
        for _, state, _ in self._states:
            state.summary = _summary_of(state.value)


NOTHING_KEPT = Kept({}, {}, (), frozenset())


class _State:
    """Shared by the contexts that keep one array or list, as the backward of each may add to it."""

    _latest: ClassVar[weakref.WeakValueDictionary[int, _State]] = weakref.WeakValueDictionary()

    def __init__(self, value: object) -> None:
        self.value = value
        self.summary = _summary_of(value)

    def has_changed(self, keys: Set[object] | None) -> bool:
        now = _summary_of(self.value)
        if isinstance(self.value, list | dict):
            # One that only grows or is emptied is a log.
            read = ((k, v) for k, v in self.summary.items() if keys is None or k in keys)
            return any(now.get(key, each) != each for key, each in read)
        return bool(now != self.summary)

    @classmethod
    def of(cls, value: object) -> _State:
        state = cls(value)
        if isinstance(value, Tensor):
            return state
        earlier = cls._latest.get(id(value))
        if earlier is not None and earlier.summary == state.summary:
            return earlier
        cls._latest[id(value)] = state
        return state


def _summary_of(value: Any) -> Any:
    """For our tensors only the form, as the runtime watches their elements."""
    if isinstance(value, Tensor):
        return value.shape, value.strides, value.dtype
    if isinstance(value, list | dict):
        return {
            key: repr(each) if isinstance(each, _NUMBERS) else id(each)
            for key, each in (value.items() if isinstance(value, dict) else enumerate(value))
            if isinstance(each, _NUMBERS) or _has_elements(each)
        }
    if not isinstance(value, np.ndarray):
        return None if value.is_inference() else value._version
    if value.dtype.hasobject:
        return None
    return value.shape, zlib.crc32(np.asarray(value).ravel("K").view(np.uint8).data)


def _attributes_of(item: object) -> Iterable[object]:
    if isinstance(item, functools.partial):
        return item.func, item.args, item.keywords
    slots = (
        slot
        for kind in type(item).__mro__
        if "__slots__" in vars(kind)
        for slot, member in vars(kind).items()
        if isinstance(member, types.MemberDescriptorType)
    )
    return [*getattr(item, "__dict__", {}).values(), *(getattr(item, slot, None) for slot in slots)]


def _captured_by(function: types.FunctionType) -> Iterator[object]:
    """The arrays and numbers in its closure and its defaults. The runtime watches tensors."""
    values = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # not assigned yet
            values.append(cell.cell_contents)
    return (
        each
        for each in values
        if isinstance(each, _NUMBERS) or (_has_elements(each) and not isinstance(each, Tensor))
    )


def _variables_of(function: Any) -> dict[str, object]:
    """The tensors and arrays among the free variables and the globals that a function names."""
    if not isinstance(function, types.FunctionType):
        return {}
    code = function.__code__
    if not code.co_freevars and not _globals_named_by(code):
        return {}
    values = {name: function.__globals__.get(name) for name in _globals_named_by(code)}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not assigned yet
            values[name] = cell.cell_contents
    return {name: each for name, each in values.items() if isinstance(each, Tensor | np.ndarray)}


@functools.lru_cache(maxsize=1024)
def _globals_named_by(code: types.CodeType) -> frozenset[str]:
    """`co_names` would take `ctx.x` for a global `x`."""
    import dis

    return frozenset(
        each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"
    )


def _has_elements(value: object) -> bool:
    return isinstance(value, Tensor | np.ndarray) or _is_torch_tensor(value)


def _is_parameter(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _is_torch_tensor(value: object) -> bool:
    return hasattr(type(value), "__torch_function__") and hasattr(type(value), "_version")
