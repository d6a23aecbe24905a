"""Trying calls in a copy of the process, for the mistakes that no guard page can survive."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import resource
import signal
import warnings
from collections.abc import Callable, Sequence

# A lock that another thread held at the fork could stop the copy for ever.
_MOST_SECONDS = 60


def first_to_crash(calls: Sequence[Callable[[], object]]) -> int | None:
    """The position of the first call that uses an invalid address. Exceptions are passed over."""
    reader, writer = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python and JAX warn of any fork beside threads
        child = os.fork()
    if child == 0:
        try:
            faulthandler.disable()
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(_MOST_SECONDS)
            for call in calls:
                with contextlib.suppress(Exception):
                    call()
                os.write(writer, b".")
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        survived = len(pipe.read())
    has_crashed = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGSEGV
    return survived if has_crashed else None
