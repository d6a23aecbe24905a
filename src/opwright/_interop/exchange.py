"""What DLPack cannot say about an array, and what its consumers cannot take."""

from __future__ import annotations

import itertools
import sys
from types import SimpleNamespace
from typing import Any

import numpy as np

from opwright import _core, _dtypes
from opwright._core import Tensor

# NumPy's limit, at which it refuses a list that holds itself.
_MOST_AXES = 64
DLPACK_CUDA = 2
# What DLPack calls CUDA's default stream, and the lack of any need to wait.
_DEFAULT_STREAM, _NO_STREAM = 1, -1


def share(array: Any) -> Tensor:
    """A tensor over the array's memory, which either side may write to."""
    if _is_torch(array):
        _expect_memory("from_dlpack", array)
        if reason := _why_only_a_copy(array):
            raise ValueError(f"from_dlpack: the tensor {reason}; opwright.tensor() copies it")
        array = _without_attributes(array)
    capsule, known_writable = _capsule_of(array)
    shared = _core.import_shared(capsule, array, known_writable)
    if _has_odd_bools(shared):
        raise ValueError(
            "from_dlpack: the array has bools whose bytes are not 0 or 1; "
            "opwright.tensor() converts them"
        )
    if _is_torch(array):
        _forbid_resizing(array)
    return shared


def borrow(array: Any) -> Tensor:
    """The array's values, in memory that may be its own, for a caller that copies them at once."""
    if _is_torch(array):
        _expect_memory("tensor", array)
        if _why_only_a_copy(array):
            array = sys.modules["torch"].empty_like(array).copy_(array)
    capsule, _ = _capsule_of(array)
    borrowed = _core.import_capsule(capsule)
    if _has_odd_bools(borrowed):
        return borrow(np.asarray(_core.glance(borrowed).view(np.uint8) != 0))
    return borrowed


def expect_memory_of_members(data: object) -> None:
    """NumPy reads the torch tensors in a nested list whether or not they have memory."""
    torch_tensor = getattr(sys.modules.get("torch"), "Tensor", None)
    if torch_tensor is None or not isinstance(data, list | tuple):
        return
    level: list[Any] = [data]
    for _ in range(_MOST_AXES):
        kinds = set(map(type, itertools.chain.from_iterable(level)))
        if any(issubclass(kind, torch_tensor) for kind in kinds):
            for tensor in filter(_is_torch, itertools.chain.from_iterable(level)):
                _expect_memory("tensor", tensor)
        if not any(issubclass(kind, list | tuple) for kind in kinds):
            return
        inside = itertools.chain.from_iterable(level)
        level = list({id(each): each for each in inside if isinstance(each, list | tuple)}.values())


def why_unshareable(tensor: Tensor, options: dict[str, Any]) -> str | None:
    """Why whoever called `__dlpack__` with these options can only be given a copy."""
    if min(tensor.strides, default=0) < 0 and not _takes_negative_strides(options):
        return f"only NumPy can share a tensor with the negative strides {tensor.strides}"
    # JAX names only a stream. It does not pass `copy` on, and a write can outrun its own copy.
    if options.keys() == {"stream"}:
        return "JAX takes the memory never to change"
    if _core.is_read_only_outside(tensor) and not _reads_flags(options.get("max_version")):
        return "a consumer older than DLPack 1 cannot be told that the tensor is read-only"
    return None


def capsule_for(tensor: Tensor, options: dict[str, Any]) -> object:
    """On CUDA, the consumer's stream waits for ours."""
    if _core.cuda_number(tensor) is not None:
        stream = options.pop("stream", None) or _DEFAULT_STREAM
        _core.hand_to_stream(tensor, 0 if stream == _NO_STREAM else stream)
    return _core.export_dlpack(tensor).__dlpack__(**options)


def _reads_flags(max_version: object) -> bool:
    return isinstance(max_version, tuple) and max_version >= (1, 0)


def _takes_negative_strides(options: dict[str, Any]) -> bool:
    """Whether `__dlpack__` was called by NumPy. torch would end the process, and JAX raise.

    Only NumPy spells out the default of `copy` or `dl_device`, and yet names no stream.
    """
    spelt_out = options.keys() == {"copy", "dl_device", "max_version"}
    return spelt_out and None in (options["copy"], options["dl_device"])


def _capsule_of(array: Any) -> tuple[object, bool]:
    """And whether the memory is known to be writable, though the capsule cannot say so."""
    kind, number = array.__dlpack_device__() if hasattr(array, "__dlpack_device__") else (None, 0)
    stream = {"stream": _core.cuda_stream(number)} if kind == DLPACK_CUDA else {}
    try:
        return array.__dlpack__(max_version=(1, 0), **stream), False
    except TypeError:
        if not isinstance(array, np.ndarray):
            return array.__dlpack__(**stream), False
    return _unversioned_capsule_of(array)


def _unversioned_capsule_of(array: np.ndarray[Any, Any]) -> tuple[object, bool]:
    """NumPy before 2.1 exports only writable arrays, so a read-only one goes by an alias."""
    interface = array.__array_interface__
    address, is_read_only = interface["data"]
    if is_read_only:
        unlocked = {**interface, "data": (address, False)}
        array = np.asarray(SimpleNamespace(__array_interface__=unlocked, owner=array))
    return array.__dlpack__(), not is_read_only


def _has_odd_bools(tensor: Tensor) -> bool:
    if tensor.dtype is not _dtypes.bool_:
        return False
    return bool(_core.glance(tensor).view(np.uint8).max(initial=0) > 1)


def _is_torch(array: object) -> bool:
    """Other layouts and devices are refused on the way through DLPack."""
    torch: Any = sys.modules.get("torch")
    is_tensor = isinstance(array, getattr(torch, "Tensor", ()))
    given: Any = array
    return is_tensor and given.layout == torch.strided and given.is_cpu and not given.is_nested


def _expect_memory(function: str, tensor: Any) -> None:
    if tensor.numel() == 0 or tensor._is_zerotensor():
        return
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    needed = (tensor.storage_offset() + last + 1) * tensor.element_size()
    storage = tensor.untyped_storage()
    held = storage.nbytes() if storage.data_ptr() else 0
    if held < needed:
        raise ValueError(
            f"{function}: the torch tensor needs {needed} bytes, but its storage has {held}, as "
            "after it was freed or resized; pass a tensor that has its data"
        )


def _why_only_a_copy(tensor: Any) -> str | None:
    if tensor.is_neg():
        return "is lazily negated, until resolve_neg() is called"
    if tensor._is_zerotensor():
        return "stands for zeros, and has no memory"
    if tensor.data_ptr() % tensor.element_size():
        return "is not aligned for its dtype"
    return None


def _without_attributes(tensor: Any) -> Any:
    """A capsule keeps its tensor's attributes, which could lead back to ours unseen."""
    return tensor if tensor.requires_grad else tensor.detach()


def _forbid_resizing(tensor: Any) -> None:
    """A capsule keeps the storage but not its memory. Sharing with NumPy makes torch keep that."""
    torch = sys.modules["torch"]
    if tensor.numel():
        torch.empty(0, dtype=torch.uint8, device="cpu").set_(tensor.untyped_storage()).numpy()
