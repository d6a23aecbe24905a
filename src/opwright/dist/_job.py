"""Joins the MPI job, and makes sure that one rank's failure ends it."""

from __future__ import annotations

import atexit
import functools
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
from opwright.dist._post import Post, Stuck

try:
    from mpi4py import MPI
except (ImportError, RuntimeError) as error:  # The latter, if it finds no MPI library.
    raise ModuleNotFoundError(
        "opwright.dist needs mpi4py and an MPI library: pip install 'opwright[dist]'", name="mpi4py"
    ) from error

__all__ = [
    "MPI",
    "POST",
    "WORLD",
    "compare",
    "in_use",
    "meet",
    "partners_among",
    "rank",
    "world_size",
]

# A copy, so that our messages never mix with the program's own.
WORLD = MPI.COMM_WORLD.Dup()
POST = Post(MPI.COMM_WORLD.Dup(), MPI.Query_thread() == MPI.THREAD_MULTIPLE)
# The launcher drops what it has not yet forwarded when a job is aborted.
_SECONDS_TO_FORWARD_OUTPUT = 0.3
_GOODBYE = b"\xff" * 8
# The last byte of a comparison. That of a meeting is zero.
_COMPARING, _DIFFERS, _FLAGGED = 4, 2, 1
_DIGEST_BITS = 56
_PROCESS = os.getpid()
in_use = threading.Lock()
_heard = bytearray(8)


def rank() -> int:
    """This process's rank in the job."""
    return int(WORLD.rank)


def world_size() -> int:
    """The number of ranks in the job."""
    return int(WORLD.size)


def meet(members: Sequence[int], name: str, details: object = None, everyone: bool = False) -> None:
    """Comes before each collective. Ends the job if a member has exited, or is in another one.

    Each rank hears from the member before it, so any difference is seen by some rank. With
    `everyone`, none goes on until all have come, as a rank that waits inside MPI answers no probe.
    """
    if len(members) == 1:
        return
    index, count = members.index(rank()), len(members)
    said = zlib.crc32(repr((members, name, details)).encode()).to_bytes(8, "little")
    for power in range((count - 1).bit_length() if everyone else 1):
        before, after = members[index - (1 << power)], members[(index + (1 << power)) % count]
        if (heard := _shake_hands(name, said, after, before)) != said:
            _fail_to_meet(name, before, heard)


@functools.cache
def partners_among(members: tuple[int, ...]) -> list[tuple[int, int]]:
    """For `compare`."""
    here, count = members.index(rank()), len(members)
    distances = (1 << power for power in range((count - 1).bit_length()))
    return [(members[(here + each) % count], members[here - each]) for each in distances]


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
        if (heard := _shake_hands(name, said, after, before)) != said:
            if heard[-1] & ~(_DIFFERS | _FLAGGED) != _COMPARING:
                _fail_to_meet(name, before, heard)
            news |= heard[-1] | _DIFFERS * (heard[:-1] != said[:-1])
    return bool(news & _DIFFERS), bool(news & _FLAGGED)


def _shake_hands(name: str, said: bytes, after: int, before: int) -> bytes:
    # Two threads' messages look alike, so each could get the other's data.
    if not in_use.acquire(blocking=False):
        _fail(f"rank {rank()} is in collectives on two threads; use sharded tensors from one")
    try:
        hearing = WORLD.Irecv(_heard, before)
        WORLD.Send(said, after)
        POST.handshakes_said[after] += 1
        if not hearing.Test():
            POST.wait(hearing.Test, name, before)
        POST.handshakes_heard[before] += 1
        return bytes(_heard)
    except Stuck as reason:
        _fail(f"{reason}; every rank must make the same calls on sharded tensors")
    finally:
        in_use.release()


def _fail_to_meet(name: str, other: int, heard: bytes) -> NoReturn:
    deed = "has exited" if heard == _GOODBYE else "is in another collective"
    _fail(
        f"rank {rank()} is in {name}, but rank {other} {deed}; "
        "every rank must make the same calls on sharded tensors"
    )


def _fail(message: str) -> NoReturn:
    """Other ranks may be inside the collective already, so no handler could recover."""
    stack = ["Traceback (most recent call last):\n", *traceback.format_stack()]
    # A rank that cleans up after an error of its own gets out of step, and that error is the cause.
    if (cause := sys.exc_info()[1]) is not None and not isinstance(cause, Stuck):
        stack = [*traceback.format_exception(cause), "\nWhile that was handled:\n\n", *stack]
    _end_job(lambda: print(*stack, f"RuntimeError: {message}", sep="", file=sys.stderr))


def _say_goodbye() -> None:
    """Answers any `meet` or `recv` that waits for this rank, as after `sys.exit` on it alone."""
    others = [each for each in range(world_size()) if each != rank()]
    sends = [WORLD.Isend(_GOODBYE, each) for each in others]
    POST.close()
    for sender, labels in enumerate(POST.labels):
        if labels:
            shape, dtype = labels[0]
            _fail(
                f"rank {rank()} exits, but has not received {len(labels)} of the tensors that rank "
                f"{sender} sent it; the first is {dtype}{list(shape)}"
            )
    for each in others:
        WORLD.Recv(bytearray(8), each)
    MPI.Request.Waitall(sends)
    POST.flush()


def _say_goodbye_at_the_end() -> None:
    """That is at exit, or before if the program finalizes MPI, which first deletes this key."""
    key = MPI.Comm.Create_keyval(delete_fn=lambda *_: _say_goodbye())
    MPI.COMM_SELF.Set_attr(key, True)

    @atexit.register
    def delete_key() -> None:
        if not MPI.Is_finalized() and os.getpid() == _PROCESS:
            MPI.COMM_SELF.Delete_attr(key)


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
    _say_goodbye_at_the_end()
    _share_processors()
