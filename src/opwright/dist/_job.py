"""Joins the MPI job, and makes sure that one rank's failure ends it."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
import traceback
import zlib
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NoReturn

from opwright import _core

try:
    from mpi4py import MPI
except (ImportError, RuntimeError) as error:  # The latter, if it finds no MPI library.
    raise ModuleNotFoundError(
        "opwright.dist needs mpi4py and an MPI library: pip install 'opwright[dist]'", name="mpi4py"
    ) from error

__all__ = ["MPI", "WORLD", "compare", "meet", "rank", "world_size"]

# A copy, so that our messages never mix with the program's own.
WORLD = MPI.COMM_WORLD.Dup()
# The launcher drops what it has not yet forwarded when a job is aborted.
_SECONDS_TO_FORWARD_OUTPUT = 0.3
_GOODBYE = b"\xff" * 8
# The last byte of a comparison. That of a meeting is zero.
_COMPARING, _DIFFERS, _FLAGGED = 4, 2, 1
_DIGEST_BITS = 56
_PROCESS = os.getpid()
_meeting = threading.Lock()
_heard = bytearray(8)


def rank() -> int:
    """This process's rank in the job."""
    return int(WORLD.rank)


def world_size() -> int:
    """The number of ranks in the job."""
    return int(WORLD.size)


def meet(members: Sequence[int], name: str, details: object = None) -> None:
    """Comes before each collective. Ends the job if a member has exited, or is in another one.

    Each rank hears from the member before it, so any difference is seen by some rank.
    """
    if len(members) == 1:
        return
    index = members.index(rank())
    before, after = members[index - 1], members[(index + 1) % len(members)]
    said = zlib.crc32(repr((members, name, details)).encode()).to_bytes(8, "little")
    if (heard := _shake_hands(said, after, before)) != said:
        _fail_to_meet(name, before, heard)


def compare(
    partners: Sequence[tuple[int, int]], name: str, digest: int, flag: bool
) -> tuple[bool, bool]:
    """Whether any two members' digests differ, and whether any has set its flag. All learn both.

    `partners` are the members 1, 2, 4 and so on places after and before this one, so that each
    round doubles the number of those that it has heard of.
    """
    digest &= (1 << _DIGEST_BITS) - 1
    news = _COMPARING | flag
    for after, before in partners:
        said = (news << _DIGEST_BITS | digest).to_bytes(8, "little")
        if (heard := _shake_hands(said, after, before)) != said:
            if heard[-1] & ~(_DIFFERS | _FLAGGED) != _COMPARING:
                _fail_to_meet(name, before, heard)
            news |= heard[-1] | _DIFFERS * (heard[:-1] != said[:-1])
    return bool(news & _DIFFERS), bool(news & _FLAGGED)


def _shake_hands(said: bytes, after: int, before: int) -> bytes:
    # Two threads' messages look alike, so each could get the other's data.
    if not _meeting.acquire(blocking=False):
        _fail(f"rank {rank()} is in collectives on two threads; use sharded tensors from one")
    try:
        hearing = WORLD.Irecv(_heard, before)
        WORLD.Send(said, after)
        # MPI would spin, and the awaited rank may be waiting for this very processor.
        while not hearing.Test():
            os.sched_yield()
        return bytes(_heard)
    finally:
        _meeting.release()


def _fail_to_meet(name: str, other: int, heard: bytes) -> NoReturn:
    deed = "has exited" if heard == _GOODBYE else "is in another collective"
    _fail(
        f"rank {rank()} is in {name}, but rank {other} {deed}; "
        "every rank must make the same calls on sharded tensors"
    )


def _fail(message: str) -> NoReturn:
    """Other ranks may be inside the collective already, so no handler could recover."""
    stack = ["Traceback (most recent call last):\n", *traceback.format_stack()]
    _end_job(lambda: print(*stack, f"RuntimeError: {message}", sep="", file=sys.stderr))


def _say_goodbye() -> None:
    """Answers any `meet` that waits for this rank, as after `sys.exit` on it alone."""
    if MPI.Is_finalized() or os.getpid() != _PROCESS:
        return
    others = [each for each in range(world_size()) if each != rank()]
    sends = [WORLD.Isend(_GOODBYE, each) for each in others]
    for each in others:
        WORLD.Recv(bytearray(8), each)
    MPI.Request.Waitall(sends)


def _end_job(report: Callable[[], object]) -> NoReturn:
    try:
        print(f"On rank {rank()} of {world_size()}:", file=sys.stderr)
        report()
        sys.stdout.flush()
        sys.stderr.flush()
        time.sleep(_SECONDS_TO_FORWARD_OUTPUT)
    finally:
        MPI.COMM_WORLD.Abort(1)
        os._exit(1)  # MPICH's Abort may return before the launcher has acted on it.


def _end_job_on_uncaught_exception() -> None:
    """Otherwise the others would go on until their next collective, or wait in one of their own."""
    report = sys.excepthook

    def report_and_abort(*exception: Any) -> None:
        if MPI.Is_finalized() or os.getpid() != _PROCESS:
            report(*exception)
        else:
            _end_job(lambda: report(*exception))

    sys.excepthook = report_and_abort


def _share_processors() -> None:
    """By default each rank would start a thread for every processor that it may run on."""
    if sys.platform == "linux":
        mine = os.sched_getaffinity(0)
    else:
        mine = set(range(os.cpu_count() or 1))
    machine = WORLD.Split_type(MPI.COMM_TYPE_SHARED)
    neighbours = machine.allgather(mine)
    machine.Free()
    if os.environ.get("OPWRIGHT_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS"):
        return
    share = sum(Fraction(1, sum(each in theirs for theirs in neighbours)) for each in mine)
    most = min(_core.get_num_threads(), share, _core.processor_quota() / len(neighbours))
    _core.set_num_threads(max(1, int(most)))


if world_size() > 1:
    _end_job_on_uncaught_exception()
    atexit.register(_say_goodbye)
    _share_processors()
