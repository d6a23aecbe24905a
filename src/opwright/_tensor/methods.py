"""The methods of Tensor that are written in Python. `_core.pyi` declares their types."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from opwright import _core, _dtypes, _pickling, ops
from opwright._call import proxy
from opwright._call.modes import Mode, unobserved
from opwright._core import Tensor
from opwright._interop import exchange
from opwright._tensor import indexing

_DLPACK_CPU = (1, 0)
# A Function may print a tensor without depending on it.
_UNWATCHED = Mode(_core.WATCHING_READS, 0)

Axes = int | Tensor | Sequence[int | Tensor] | None
# `keepdims` and `keepdim` are alike, and False if neither is given.
Keep = bool | None


def _as_list(values: tuple[Any, ...]) -> Any:
    """Accepts both f(2, 3) and f((2, 3))."""
    return values[0] if len(values) == 1 else values


def _is_empty(axes: object) -> bool:
    return not axes if isinstance(axes, (tuple, list)) else getattr(axes, "shape", None) == (0,)


def _keeps(op: Any, keepdims: Keep, keepdim: Keep) -> bool:
    if keepdim is None:
        return False if keepdims is None else keepdims
    if keepdims is not None:
        raise TypeError(f"{op.__name__}: keepdim was given twice, once as keepdims")
    return keepdim


def _reduce(
    op: Any, x: Tensor, axis: Axes, keepdims: Keep, keepdim: Keep, **options: Any
) -> Tensor:
    if keepdims is not None or keepdim is not None:
        options["keepdim"] = _keeps(op, keepdims, keepdim)
    # To the ops an empty list means every axis, and to NumPy none.
    if axis is not None and type(axis) is not int and _is_empty(axis):
        x, axis, options["keepdim"] = ops.expand(x, (1, *x.shape)), 0, False
    result: Tensor = op(x, axis, **options)
    return result


def _is_on_device(self: Tensor) -> bool:
    return self.place not in ("cpu", "meta")


def _readable_by_numpy(self: Tensor) -> Tensor:
    self = proxy.readable(self)
    if _is_on_device(self):
        with unobserved(), _UNWATCHED:
            self = ops.copy_to(self, "cpu")
    if self.dtype is _dtypes.bfloat16:
        with unobserved(), _UNWATCHED:
            self = ops.cast(self.detach(), _dtypes.float32)
    return self


def numpy(self: Tensor) -> np.ndarray[Any, Any]:
    """A read-only array over the same memory. A device gives a copy, and bfloat16 a float32 one."""
    _core.report_leaving(self)
    return _core.export_numpy(_readable_by_numpy(self))


def _glance(self: Tensor) -> np.ndarray[Any, Any]:
    """As `numpy`, for an array that no caller gets, so that no write through it is looked for."""
    return _core.glance(_readable_by_numpy(self))


def tolist(self: Tensor) -> Any:
    _core.report_leaving(self)
    return _glance(self).tolist()


def to_array(self: Tensor, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
    if copy is False and _is_on_device(self):
        raise ValueError(f"a tensor on {self.place} cannot become an array without a copy")
    if copy is False and self.dtype is _dtypes.bfloat16:
        raise ValueError("a bfloat16 tensor cannot become an array without a copy")
    _core.report_leaving(self)
    if copy:
        return np.array(_glance(self), dtype)
    # Before NumPy 2, `copy=None` raises and `copy=False` allows a copy.
    shared = numpy(self)
    result = np.asarray(shared, dtype)
    if copy is False and result.dtype != shared.dtype:
        raise ValueError(f"a {self.dtype} tensor cannot become {result.dtype} without a copy")
    return result


def to_jax_array(self: Tensor) -> np.ndarray[Any, Any]:
    """A copy, since JAX may keep the memory and takes it never to change.

    It is NumPy's, so that JAX narrows 64 bits only after any conversion that it was asked for.
    """
    # Importing JAX teaches NumPy the name bfloat16.
    return to_array(self, self.dtype.name, copy=True)


def _expect_exportable(self: Tensor) -> None:
    if self.place != "cpu" and _core.cuda_number(self) is None:
        advice = "; call to('cpu') first" if _is_on_device(self) else ""
        raise BufferError(f"a tensor on {self.place} cannot be exported{advice}")


def dlpack_device(self: Tensor) -> tuple[int, int]:
    _expect_exportable(self)
    number = _core.cuda_number(self)
    return _DLPACK_CPU if number is None else (exchange.DLPACK_CUDA, number)


def to_dlpack(self: Tensor, **options: Any) -> Any:
    """Shares the memory if the consumer can take it, read-only if it requires a gradient."""
    is_fetched = _is_on_device(self) and options.get("dl_device") == _DLPACK_CPU
    if not is_fetched:
        _expect_exportable(self)
    _core.report_leaving(self)
    _core.note_use(self, "values")
    obstacle = (
        f"the tensor is on {self.place}" if is_fetched else exchange.why_unshareable(self, options)
    )
    copy = options.pop("copy", None)
    if obstacle and copy is False:
        raise BufferError(f"__dlpack__: copy is False, but {obstacle}; allow a copy")
    if not (copy or obstacle):
        return exchange.capsule_for(self, options)
    with unobserved():
        source = self.detach()
        copied = ops.copy_to(source, "cpu") if is_fetched else ops.cast(source, self.dtype)
    capsule = exchange.capsule_for(copied, options)
    _core.flag_as_copied(capsule)
    return capsule


def contiguous(self: Tensor) -> Tensor:
    """This tensor if it is contiguous, else a copy that is."""
    if payload := _core.payload_of(self):
        return cast(Tensor, payload.contiguous(self))
    if self.is_contiguous():
        return self
    # copy_to needs no kernel.
    return ops.copy_to(self, self.place, False) if _is_on_device(self) else astype(self, self.dtype)


def to_dense(self: Tensor) -> Tensor:
    """This tensor if it is dense, else a dense copy."""
    return self if self.layout == "dense" else ops.sparse_to_dense(self)


def astype(self: Tensor, dtype: _dtypes.DTypeLike) -> Tensor:
    """A contiguous copy in that dtype."""
    return ops.cast(self, dtype)


def to(
    self: Tensor,
    *targets: _dtypes.DTypeLike | None,
    place: str | None = None,
    dtype: _dtypes.DTypeLike | None = None,
) -> Tensor:
    """This tensor on a place, in a dtype, or both. It is itself if nothing changes."""
    given: dict[str, Any] = {"place": place, "dtype": dtype}
    for target in targets:
        if target is None:
            continue
        name = "place" if isinstance(target, str) and target not in _dtypes.BY_NAME else "dtype"
        if given[name] is not None:
            raise TypeError(f"to: {name} was given twice, as {given[name]!r} and {target!r}")
        given[name] = target
    place = self.place if given["place"] is None else given["place"]
    if not isinstance(place, str):
        raise TypeError(f"to: place must be a str, but is {type(place).__name__}")
    wanted = self.dtype if given["dtype"] is None else _dtypes.resolve(given["dtype"], "to: dtype")
    # The CPU converts if it is at either end, as a device may have no kernel for that.
    if wanted is not self.dtype and self.place == "cpu":
        self = ops.cast(self, wanted)
    if place != self.place:
        self = ops.copy_to(self, place)
    return self if wanted is self.dtype else ops.cast(self, wanted)


def sum_(
    self: Tensor,
    axis: Axes = None,
    dtype: _dtypes.DTypeLike | None = None,
    keepdims: Keep = None,
    *,
    keepdim: Keep = None,
) -> Tensor:
    """Over one axis, several, or by default all. `dtype` is that of the result."""
    return _reduce(ops.sum, self, axis, keepdims, keepdim, dtype=dtype)


def mean(self: Tensor, axis: Axes = None, *, keepdims: Keep = None, keepdim: Keep = None) -> Tensor:
    """Over one axis, several, or by default all."""
    return _reduce(ops.mean, self, axis, keepdims, keepdim)


def max_(self: Tensor, axis: Axes = None, *, keepdims: Keep = None, keepdim: Keep = None) -> Tensor:
    """Over one axis, several, or by default all. Tied elements share the gradient."""
    return _reduce(ops.max, self, axis, keepdims, keepdim)


def min_(self: Tensor, axis: Axes = None, *, keepdims: Keep = None, keepdim: Keep = None) -> Tensor:
    """Over one axis, several, or by default all. Tied elements share the gradient."""
    return _reduce(ops.min, self, axis, keepdims, keepdim)


def all_(self: Tensor, axis: Axes = None, *, keepdims: Keep = None, keepdim: Keep = None) -> Tensor:
    """Whether every element is true, over one axis, several, or by default all."""
    return _reduce(ops.all, self, axis, keepdims, keepdim)


def any_(self: Tensor, axis: Axes = None, *, keepdims: Keep = None, keepdim: Keep = None) -> Tensor:
    """Whether some element is true, over one axis, several, or by default all."""
    return _reduce(ops.any, self, axis, keepdims, keepdim)


def argmax(
    self: Tensor, axis: int | Tensor | None = None, *, keepdims: Keep = None, keepdim: Keep = None
) -> Tensor:
    """The position of the largest element along an axis, or in the flattened tensor."""
    return ops.argmax(self, axis, _keeps(ops.argmax, keepdims, keepdim))


def argmin(
    self: Tensor, axis: int | Tensor | None = None, *, keepdims: Keep = None, keepdim: Keep = None
) -> Tensor:
    """The position of the smallest element along an axis, or in the flattened tensor."""
    return ops.argmin(self, axis, _keeps(ops.argmin, keepdims, keepdim))


def contains(self: Tensor, value: Any) -> bool:
    matches: object = self == value
    return isinstance(matches, Tensor) and bool(ops.any(matches))


def reshape(self: Tensor, *shape: Any) -> Tensor:
    """The same elements in that shape: a view where the strides allow. One size may be -1."""
    return ops.reshape(self, _as_list(shape))


def transpose(self: Tensor, *axes: Any) -> Tensor:
    """A view with the axes in that order, or by default reversed."""
    return ops.transpose(self, _as_list(axes) if axes else range(self.ndim - 1, -1, -1))


def to_bool(self: Tensor) -> bool:
    if self.size != 1:
        raise ValueError(f"the truth of a tensor of shape {self.shape} is ambiguous")
    return bool(self.item())


def to_index(self: Tensor) -> int:
    # As an index a bool is a mask, and not 0 or 1.
    if self.dtype.name not in _dtypes.INTEGERS or self.size != 1:
        raise TypeError(
            "only an integer tensor of one element can stand for an int, but this is "
            f"{self.dtype} of shape {self.shape}"
        )
    return int(self.item())


def length(self: Tensor) -> int:
    if self.ndim == 0:
        raise TypeError("a 0-d tensor has no len()")
    return self.shape[0]


@unobserved()
def describe(self: Tensor) -> str:
    if payload := _core.payload_of(self):
        parts = [f"shape={self.shape}", *payload.describe()]
    elif self.place == "meta":
        parts = ["...", f"shape={self.shape}", "place='meta'"]
    elif self.layout != "dense":
        parts = [f"layout='{self.layout}'", f"shape={self.shape}", f"nnz={self.nnz}"]
    else:
        parts = [np.array2string(_glance(self), separator=", ", prefix="tensor(")]
        if self.size == 0 and self.ndim != 1:
            parts.append(f"shape={self.shape}")
    if _is_on_device(self):
        parts.append(f"place='{self.place}'")
    parts.append(f"dtype={self.dtype}")
    if self.requires_grad:
        parts.append("requires_grad=True")
    return f"tensor({', '.join(parts)})"


def _piece(self: Tensor) -> Any:
    return getattr(_core.payload_of(self), "piece", None)


def placements(self: Tensor) -> list[Any] | None:
    """One for each dimension of its mesh, or None if it is not sharded."""
    _core.note_use(self, "placements")
    return (piece := _piece(self)) and list(piece.placements)


def local(self: Tensor) -> Tensor:
    """This rank's piece of a sharded tensor: empty outside its mesh. A plain tensor is its own."""
    if not _piece(self):
        if _core.payload_of(self):
            raise NotImplementedError(
                "trace: a program cannot hold local(), whose result depends on the sharding"
            )
        return self
    return cast(Tensor, _core.payload_of(self).local(self))


def full(self: Tensor) -> Tensor:
    """All of a sharded tensor, as a plain one: on meta outside its mesh. Every rank calls it."""
    if not _piece(self):
        return self
    return cast(Tensor, _core.payload_of(self).full(self))


def install() -> None:
    members: dict[str, Any] = {
        "T": property(transpose),
        "__array__": to_array,
        # Makes NumPy leave `array + tensor` to the tensor.
        "__array_priority__": 1000,
        "__bool__": to_bool,
        "__contains__": contains,
        "__copy__": _pickling.copy,
        "__deepcopy__": _pickling.deepcopy,
        "__delitem__": indexing.delete_item,
        "__dlpack__": to_dlpack,
        "__dlpack_device__": dlpack_device,
        "__float__": lambda self: float(self.item()),
        "__format__": lambda self, spec: format(self.item(), spec) if spec else describe(self),
        "__getitem__": indexing.get_item,
        "__index__": to_index,
        "__int__": lambda self: int(self.item()),
        "__iter__": indexing.iterate,
        "__jax_array__": to_jax_array,
        "__len__": length,
        "__module__": "opwright",
        "__reduce__": _pickling.reduce,
        "__repr__": describe,
        "__setitem__": indexing.set_item,
        "all": all_,
        "any": any_,
        "argmax": argmax,
        "argmin": argmin,
        "astype": astype,
        "contiguous": contiguous,
        "full": full,
        "local": local,
        "mesh": property(lambda self: placements(self) and _piece(self).mesh),
        "placements": property(placements),
        "indices": lambda self: ops.sparse_indices(self),
        "max": max_,
        "mean": mean,
        "min": min_,
        "numpy": numpy,
        "reshape": reshape,
        "sum": sum_,
        "to": to,
        "to_dense": to_dense,
        "tolist": tolist,
        "transpose": transpose,
        "values": lambda self: ops.sparse_values(self),
    }
    for name, member in members.items():
        setattr(Tensor, name, member)
