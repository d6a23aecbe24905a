"""Any call of any op function returns, or raises an error that the docs promise.

None crashes, hangs, exhausts memory or reports a broken invariant.

OPWRIGHT_FUZZ_CALLS sets the number of calls of each function, and OPWRIGHT_FUZZ_SEED picks others.
A function's calls depend on nothing else, so its seed and `-k NAME` repeat a failure. The long mode
goes on to further seeds until the minutes are spent, which the functions share evenly:

    OPWRIGHT_FUZZ_MINUTES=20 scripts/sanitize tests/test_any_call.py
"""

import itertools
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from opwright import ops

CALLS = int(os.environ.get("OPWRIGHT_FUZZ_CALLS", "100"))
SEED = int(os.environ.get("OPWRIGHT_FUZZ_SEED", "0"))
MINUTES = float(os.environ.get("OPWRIGHT_FUZZ_MINUTES", "0"))


class Worker:
    def __init__(self, folder):
        self.journal = folder / "journal"
        self.log = folder / "log"
        self.process = None

    def exercise(self, name, seed):
        """How many calls gave a result. Fails with the call that ended the process, if one did."""
        if self.process is None:
            self.start()
        print(json.dumps([name, seed, CALLS]), file=self.process.stdin, flush=True)
        if reply := self.process.stdout.readline():
            return int(reply)
        status = self.stop()
        cause = "A hang" if -status in (signal.SIGPROF, signal.SIGALRM) else f"Exit status {status}"
        call = self.journal.read_text().partition("\0")[0]
        # AddressSanitizer warns of each allocation that it refuses.
        log = re.sub(r".*failed to allocate.*\n", "", self.log.read_text(errors="replace"))
        pytest.fail(
            f"{cause} with seed {seed}, in this call or its backward:\n{call}\n{log[:6000]}",
            pytrace=False,
        )

    def start(self):
        self.journal.write_text("")
        tests = str(Path(__file__).parent)
        code = f"import sys; sys.path[0] = {tests!r}; from any_call.worker import main; main()"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-c", code, self.journal],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def stop(self):
        process, self.process = self.process, None
        process.communicate()
        return process.returncode


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    worker = Worker(tmp_path_factory.mktemp("any_call"))
    yield worker
    if worker.process:
        assert worker.stop() == 0, worker.log.read_text(errors="replace")


@pytest.fixture(scope="module")
def deadlines(request):
    """When each of the selected functions has had its share of the minutes."""
    count = sum(item.path == request.path for item in request.session.items)
    start = time.monotonic()
    return (start + 60 * MINUTES * (i + 1) / count for i in itertools.count())


@pytest.mark.parametrize("name", ops.__all__)
def test_returns_or_raises(name, worker, deadlines):
    deadline, seed = next(deadlines), SEED
    returned = worker.exercise(name, seed)
    while time.monotonic() < deadline:
        seed += 1
        worker.exercise(name, seed)
    assert returned >= CALLS // 20, "nearly all calls were refused, so the kernel is barely tested"
