"""Runs a Python program as an MPI job on this machine."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

TESTS = Path(__file__).parents[1]
# The project's own options need a plugin, and ranks load none.
NO_ADDOPTS = ("-o", "addopts=--import-mode=importlib")
# There may be more ranks than processors, so a rank that waits must sleep, and not spin.
_SETTINGS = {
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1",
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT": "32",
    "OPWRIGHT_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


class Job(NamedTuple):
    returncode: int
    stdout: list[str]
    """Of each rank."""
    stderr: list[str]
    launcher_output: str

    def __str__(self):
        ranks = enumerate(zip(self.stdout, self.stderr, strict=True))
        return "".join(f"--- rank {rank}\n{out}{err}" for rank, (out, err) in ranks) + (
            f"--- mpiexec gave {self.returncode}\n{self.launcher_output}"
        )


def find_mpiexec():
    """The one beside the interpreter comes first, as it matches the library that mpi4py loads."""
    folders = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    return shutil.which("mpiexec", path=folders) or pytest.skip("mpiexec is not installed")


def launch(ranks, *arguments, timeout=120, check=True, env=None, prefix=()):
    """Runs `python *arguments` on that many ranks, which can import from tests/.

    The test fails, showing each rank's output, if the job takes too long or, with `check`, fails.
    """
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(TESTS)]))
    with tempfile.TemporaryDirectory() as folder:
        command = [*prefix, find_mpiexec(), "-launcher", "fork", "-n", str(ranks)]
        command += ["-outfile-pattern", f"{folder}/out%r", "-errfile-pattern", f"{folder}/err%r"]
        process = subprocess.Popen(
            [*command, sys.executable, "-u", *map(str, arguments)],
            env={**os.environ, **_SETTINGS, "PYTHONPATH": path, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        try:
            output, hung = process.communicate(timeout=timeout)[0], False
        except subprocess.TimeoutExpired:
            output, hung = _end(process), True
        except BaseException:
            _end(process)
            raise

        def written(stream):
            files = [Path(folder, f"{stream}{rank}") for rank in range(ranks)]
            return [each.read_text() if each.exists() else "" for each in files]

        job = Job(process.returncode, written("out"), written("err"), output)
    if hung:
        pytest.fail(f"the job was still running after {timeout} s\n{job}", pytrace=False)
    if check and job.returncode:
        pytest.fail(f"the job failed\n{job}", pytrace=False)
    return job


def _end(process):
    """Each rank has a process group of its own, so it is mpiexec that must end them."""
    process.terminate()
    try:
        return process.communicate(timeout=10)[0]
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        return process.communicate()[0]


def run_checks(ranks, *names, **options):
    """Runs pytest on every rank, over those files in on_ranks/."""
    command = ["-m", "pytest", "-xqs", "--tb=short", "-p", "no:cacheprovider", *NO_ADDOPTS]
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **options.pop("env", {})}
    files = [TESTS / "dist" / "on_ranks" / f"{name}.py" for name in names]
    # Ranks that must take turns anyway waste least on one processor, where a yield reaches a peer.
    processors = os.sched_getaffinity(0)
    prefix = ["taskset", "-c", str(max(processors))] if ranks > len(processors) else []
    return launch(ranks, *command, *files, env=env, prefix=prefix, **options)
