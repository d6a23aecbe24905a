"""The collectives on Open MPI. Its launcher is `mpiexec.openmpi`, or named by OPEN_MPI_EXEC."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dist.launcher import NO_ADDOPTS, TESTS


def test_collectives_on_open_mpi():
    launcher = os.environ.get("OPEN_MPI_EXEC") or shutil.which("mpiexec.openmpi")
    if not launcher:
        pytest.skip("Open MPI is not installed")
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(TESTS)]))
    library = Path(launcher).parents[1] / "lib" / "libmpi.so.40"
    settings = {
        "PYTHONPATH": path,
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "MPI4PY_LIBMPI": str(library) if library.exists() else library.name,
    }
    options = ["--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,sm", "-n", "2"]
    checks = [
        "-m",
        "pytest",
        "-xq",
        "-p",
        "no:cacheprovider",
        *NO_ADDOPTS,
        TESTS / "dist/on_ranks/transport.py",
    ]
    command = [launcher, *options, sys.executable, *checks]
    done = subprocess.run(
        command, env=os.environ | settings, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr
