"""Carries messages between two ranks, and finds the ranks that wait for each other in vain.

A rank waits for one other at a time. If that takes long, it sends it a probe. A rank that is itself
waiting, and has not sent what the prober lacks, passes the probe on. So a probe comes back only
round a circle of ranks of which none can ever go on. The last of them to wait always finds it.
"""

from __future__ import annotations

import os
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

# Notes have one tag, so that those from one rank keep their order.
_NOTE, _CONTENTS = 0, 1
_SECONDS_BEFORE_A_PROBE = 0.1
_SECONDS_ASLEEP = 0.0005
# The name of the wait for a message. Any other is for a handshake.
RECV = "recv"


class Wait(NamedTuple):
    rank: int
    name: str
    awaited: int
    # How many messages, or handshakes, it has had from that rank.
    had: int
    # Tells it from the rank's other waits.
    serial: int

    def __str__(self) -> str:
        return f"rank {self.rank} waits in {self.name} for rank {self.awaited}"


class Stuck(RuntimeError):
    """What a rank waits for can never come."""


class Post:
    def __init__(self, communicator: Any, is_threaded: bool) -> None:
        self._communicator, self._is_threaded = communicator, is_threaded
        self._rank, ranks = communicator.rank, communicator.size
        # For each rank, the labels of its messages whose contents are still to be received.
        self.labels: list[deque[Any]] = [deque() for _ in range(ranks)]
        self.exited: set[int] = set()
        self.handshakes_said, self.handshakes_heard = [0] * ranks, [0] * ranks
        self._sent: Counter[int] = Counter()
        self._received: Counter[int] = Counter()
        self._wait: Wait | None = None
        self._waits = 0
        # Each request, with what owns its memory.
        self._under_way: deque[tuple[Any, object]] = deque()
        self._lock = threading.Lock()
        self._pusher: threading.Thread | None = None

    def send(self, rank: int, label: object, parts: Sequence[Any], owner: object) -> None:
        """Returns at once. `owner` is kept until the parts have left."""
        self._note(rank, "label", label)
        self._sent[rank] += 1
        for part in parts:
            self._under_way.append((self._communicator.Isend(part, rank, _CONTENTS), owner))
        with self._lock:
            if not self._has_all_left() and self._is_threaded and self._pusher is None:
                self._pusher = threading.Thread(target=self._push, daemon=True)
                self._pusher.start()

    def next_label(self, rank: int) -> Any:
        """Waits for that rank's next message, which `receive` then takes."""

        def has_come() -> bool:
            while not self.labels[rank] and self._read_note():
                pass
            if not self.labels[rank] and rank in self.exited:
                raise Stuck(f"rank {rank} has exited, and has sent nothing more")
            return bool(self.labels[rank])

        self.wait(has_come, RECV, rank)
        return self.labels[rank][0]

    def receive(self, rank: int, parts: Sequence[Any]) -> None:
        self.labels[rank].popleft()
        self._received[rank] += 1
        requests = [self._communicator.Irecv(part, rank, _CONTENTS) for part in parts]
        try:
            for request in requests:
                while not request.Test():
                    os.sched_yield()
        finally:
            # Even after an interrupt, as the caller frees the memory.
            for request in requests:
                request.Wait()

    def wait(self, is_over: Callable[[], bool], name: str, awaited: int) -> None:
        # MPI would spin, and the awaited rank may be waiting for this very processor.
        patience = time.monotonic() + _SECONDS_BEFORE_A_PROBE
        while not is_over():
            if time.monotonic() > patience:
                return self._wait_long(is_over, name, awaited)
            os.sched_yield()
        return None

    def read_notes(self) -> None:
        while self._read_note():
            pass

    def close(self) -> None:
        """Returns once every other rank has closed too. No label is then on its way."""
        others = [each for each in range(len(self.labels)) if each != self._rank]
        for each in others:
            self._note(each, "exit", None)
        while len(self.exited) < len(others):
            if not self._read_note():
                time.sleep(_SECONDS_ASLEEP)

    def flush(self) -> None:
        if pusher := self._pusher:
            pusher.join()
        while not self._has_all_left():
            os.sched_yield()

    def _wait_long(self, is_over: Callable[[], bool], name: str, awaited: int) -> None:
        self._waits += 1
        had = (self._received if name == RECV else self.handshakes_heard)[awaited]
        self._wait = Wait(self._rank, name, awaited, had, self._waits)
        try:
            self._note(awaited, "probe", [self._wait])
            while not is_over():
                if name == RECV or not self._read_note():
                    time.sleep(_SECONDS_ASLEEP)
        finally:
            self._wait = None

    def _note(self, rank: int, kind: str, value: object) -> None:
        request = self._communicator.isend((self._rank, kind, value), rank, _NOTE)
        self._under_way.append((request, None))
        with self._lock:
            self._has_all_left()

    def _read_note(self) -> bool:
        found = self._communicator.improbe(tag=_NOTE)
        if found is None:
            return False
        sender, kind, value = found.recv()
        if kind == "label":
            self.labels[sender].append(value)
        elif kind == "exit":
            self.exited.add(sender)
        elif kind == "probe":
            self._pass_on(value)
        elif self._wait in value:
            self._give_up(value)
        return True

    def _pass_on(self, chain: list[Wait]) -> None:
        own, last = self._wait, chain[-1]
        given = (self._sent if last.name == RECV else self.handshakes_said)[last.rank]
        if own is None or given > last.had:
            return
        if own in chain:
            self._give_up(chain[chain.index(own) :])
        elif all(each.rank != self._rank for each in chain):
            self._note(own.awaited, "probe", [*chain, own])

    def _give_up(self, circle: list[Wait]) -> None:
        """The news goes back round the circle, ahead of what a rank may send once it has raised."""
        own = self._wait
        assert own is not None
        at = circle.index(own)
        # A rank in a handshake stays there, as one that gives up a recv may still join it.
        stays = own.name != RECV and any(each.name == RECV for each in circle)
        self._note(circle[at - 1].rank, "circle", circle)
        if not stays:
            raise Stuck("no rank can go on: " + ", and ".join(map(str, circle[at:] + circle[:at])))

    def _has_all_left(self) -> bool:
        while self._under_way and self._under_way[0][0].Test():
            self._under_way.popleft()
        return not self._under_way

    def _push(self) -> None:
        """MPI moves a large message only while its sender calls it, and the sender has work."""
        while True:
            time.sleep(_SECONDS_ASLEEP)
            with self._lock:
                if self._has_all_left():
                    self._pusher = None
                    return
