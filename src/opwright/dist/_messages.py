"""Plain tensors from one rank to another, as between the stages of a pipeline."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import contextmanager

from opwright import _core, _dtypes, ops
from opwright._call.modes import unaffected
from opwright._core import Tensor
from opwright.dist._collectives import memory_of
from opwright.dist._job import POST, in_use, rank, world_size
from opwright.dist._post import Stuck
from opwright.dist._transport import parts_of


def send(tensor: Tensor, dst: int) -> None:
    """Sends a copy of a plain tensor to rank `dst`. It returns without waiting for the `recv`."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"send: tensor must be an opwright.Tensor, but is {type(tensor).__name__}")
    with _talking_to("send", "dst", dst) as peer:
        if _core.payload_of(tensor):
            raise TypeError(
                "send: tensor must be plain, but is sharded or traced; "
                "send its local() or its full()"
            )
        if (tensor.layout, tensor.place) != ("dense", "cpu"):
            raise ValueError(
                f"send: tensor must be dense and on the CPU, "
                f"but is {tensor.layout} on {tensor.place}"
            )
        POST.read_notes()
        if peer in POST.exited:
            raise RuntimeError(f"send: rank {peer} has exited")
        with unaffected():
            copy = ops.cast(tensor, tensor.dtype)
        POST.send(peer, (copy.shape, copy.dtype.name), parts_of(memory_of(copy)), copy)


def recv(src: int) -> Tensor:
    """Waits for the next tensor that rank `src` has sent to this one. It has no history."""
    with _talking_to("recv", "src", src) as peer:
        try:
            shape, dtype = POST.next_label(peer)
        except Stuck as reason:
            raise RuntimeError(f"recv: {reason}") from None
        tensor = _core.empty(shape, _dtypes.BY_NAME[dtype])
        POST.receive(peer, parts_of(memory_of(tensor)))
        return tensor


@contextmanager
def _talking_to(function: str, argument: str, given: int) -> Iterator[int]:
    if isinstance(given, bool) or not hasattr(given, "__index__"):
        raise TypeError(f"{function}: {argument} must be an int, but is {type(given).__name__}")
    if _core.mode() & _core.TRACING:
        raise NotImplementedError(
            f"trace: a program cannot hold {function}; call it outside the traced function"
        )
    if _core.mode() & _core.CHECKPOINTING:
        raise NotImplementedError(
            f"{function}: a checkpoint's function runs twice; call it outside"
        )
    peer = operator.index(given)
    if not 0 <= peer < world_size():
        raise ValueError(f"{function}: there is no rank {peer} in a job of {world_size()}")
    if peer == rank():
        raise ValueError(f"{function}: {argument} must be another rank, but is this one, {peer}")
    if not in_use.acquire(blocking=False):
        raise RuntimeError(f"{function}: another thread is communicating; use dist from one")
    try:
        yield peer
    finally:
        in_use.release()
