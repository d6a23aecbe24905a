"""Records the ops that run, and presents them as a table or a trace."""

from __future__ import annotations

import math
import os
import threading
from typing import TYPE_CHECKING, Any, NamedTuple

from opwright import _core

if TYPE_CHECKING:
    from opwright._dtypes import DType

    # A tensor's shape and dtype, or None for an absent one.
    Form = tuple[tuple[int, ...], DType] | None


class ProfileEvent(NamedTuple):
    """One of `Profile.events`: a call of an op. Only `total_ns` includes the ops that it called."""

    library: str
    name: str
    is_gradient: bool
    inputs: dict[str, Form | list[Form]]
    outputs: dict[str, Form | list[Form]]  # empty if the op raised
    attributes: dict[str, Any]
    dtype: DType | None  # the kernel's; None if the op ran none itself
    place: str | None
    fell_back: bool
    thread: int
    depth: int
    start_ns: int
    total_ns: int
    self_ns: int
    infer_meta_ns: int
    kernel_ns: int
    bytes: int


class Profile:
    """The ops that ran within its `with` blocks, on each thread that entered one."""

    def __init__(self) -> None:
        self._recorder = _core.Recorder()
        self._thread_names: dict[int, str] = {}
        self._nesting = threading.local()

    def __enter__(self) -> Profile:
        depth = getattr(self._nesting, "depth", 0)
        if depth == 0:
            self._thread_names[threading.get_ident()] = threading.current_thread().name
            self._recorder.start()
        self._nesting.depth = depth + 1
        return self

    def __exit__(self, *exception: object) -> None:
        depth = getattr(self._nesting, "depth", 0)
        if depth <= 1:
            self._recorder.stop()
        self._nesting.depth = depth - 1

    @property
    def events(self) -> list[ProfileEvent]:
        """The calls that have ended, in the order in which they started."""
        events = (ProfileEvent(**fields) for fields in self._recorder.events())
        return sorted(events, key=lambda event: (event.start_ns, event.depth))

    def table(self) -> str:
        """A row for each op, kernel dtype and place, with the most time of its own first."""
        groups: dict[tuple[str, str, str], list[ProfileEvent]] = {}
        for event in self.events:
            place = f"{event.place} (fallback)" if event.fell_back else event.place
            key = _title(event), str(event.dtype or "-"), place or "-"
            groups.setdefault(key, []).append(event)
        rows = [_HEADINGS]
        for key in sorted(groups, key=lambda key: -sum(event.self_ns for event in groups[key])):
            rows.append((*key, *_totals(groups[key])))
        return _align(rows)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Writes a trace in Chrome's JSON format, which Perfetto opens."""
        import json

        if not isinstance(path, str | bytes | os.PathLike):
            raise TypeError(
                f"export: path must be a str or an os.PathLike, but is {type(path).__name__}"
            )
        events = self.events
        # Viewers keep thread ids in 32 bits, and Python's are addresses.
        threads = dict.fromkeys(event.thread for event in events)
        tracks = {thread: {"pid": os.getpid(), "tid": i} for i, thread in enumerate(threads, 1)}
        records = [
            {"ph": "M", "name": "thread_name", "args": {"name": self._thread_names[thread]}} | track
            for thread, track in tracks.items()
        ]
        records += [_slice(event, events[0].start_ns) | tracks[event.thread] for event in events]
        with open(path, "w", encoding="utf-8") as file:
            json.dump({"traceEvents": records, "displayTimeUnit": "ns"}, file, allow_nan=False)


def profile() -> Profile:
    """Within this block, this thread's ops and gradients are recorded with their times."""
    return Profile()


_LABELS = ("op", "dtype", "place")
_HEADINGS: tuple[str, ...] = (
    *_LABELS,
    *("calls", "total ms", "self ms", "infer_meta ms", "kernel ms", "bytes"),
)


def _title(event: ProfileEvent) -> str:
    return event.name if event.library == "opwright" else f"{event.library}.{event.name}"


def _totals(events: list[ProfileEvent]) -> list[str]:
    times = ((e.total_ns, e.self_ns, e.infer_meta_ns, e.kernel_ns) for e in events)
    return [
        str(len(events)),
        *(f"{sum(column) / 1e6:.3f}" for column in zip(*times, strict=True)),
        f"{sum(event.bytes for event in events):,}",
    ]


def _align(rows: list[tuple[str, ...]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(widths[i]) if i < len(_LABELS) else cell.rjust(widths[i])
            for i, cell in enumerate(row)
        )
        for row in rows
    )


def _slice(event: ProfileEvent, origin_ns: int) -> dict[str, Any]:
    shown = ("inputs", "outputs", "attributes", "dtype", "place", "fell_back", "bytes")
    return {
        "ph": "X",
        "name": _title(event),
        "cat": "gradient" if event.is_gradient else "forward",
        "ts": (event.start_ns - origin_ns) / 1000,
        "dur": event.total_ns / 1000,
        "args": {
            field: _to_json(getattr(event, field))
            for field in (*shown, "infer_meta_ns", "kernel_ns")
        },
    }


def _to_json(value: object) -> object:
    if isinstance(value, dict):
        return {key: _to_json(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json(member) for member in value]
    if isinstance(value, float) and math.isfinite(value):  # JSON has no NaN or infinity
        return value
    return value if value is None or isinstance(value, int) else str(value)
