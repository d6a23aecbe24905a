"""Says so, once for each op, when a sharded input has to be gathered for want of a rule."""

from __future__ import annotations

import os
import sys
import warnings
from types import FrameType

from opwright._call.boxed import Function, schema_of
from opwright._call.schema import sibling

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_warned: set[tuple[str, str]] = set()


class GatherWarning(UserWarning):
    """An op cannot be split along a sharded axis, and so every rank gathers that axis."""

    __module__ = "opwright.dist"


def warn_of_gather(function: Function, operand: str, axis: int) -> None:
    """An op, its variants and its gradients count as one."""
    called = root = schema_of(function)
    while forward := sibling(function, root.forward):
        root = schema_of(forward)
    key = root.library, root.brief.removesuffix("_")
    if key in _warned:
        return
    warnings.warn(
        f"{called.brief} has no sharding rule for axis {axis} of {operand} in this call, so every "
        "rank gathers that axis; shard another one, or reshard first",
        GatherWarning,
        stacklevel=_frames_to_the_user(),
    )
    # Only now, so that a filter that makes it an error does so every time.
    _warned.add(key)


def _frames_to_the_user() -> int:
    frame: FrameType | None = sys._getframe(1)
    count = 1
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, count = frame.f_back, count + 1
    return count
