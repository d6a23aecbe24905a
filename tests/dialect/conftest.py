import importlib
import subprocess
import sys
from pathlib import Path

import pytest

import opwright


@pytest.fixture(scope="session")
def lib(tmp_path_factory):
    """The library in this folder, built against the opwright that is importable."""
    build = tmp_path_factory.mktemp("dialect")
    configure = [
        *("cmake", "-S", Path(__file__).parent, "-B", build, "-DCMAKE_BUILD_TYPE=Debug"),
        # Without optimisation or debug information, it compiles quickest.
        "-DCMAKE_CXX_FLAGS_DEBUG=-O0",
        f"-Dopwright_DIR={Path(opwright.__file__).parent / 'cmake'}",
        f"-DPython_EXECUTABLE={sys.executable}",
    ]
    for command in (configure, ["cmake", "--build", build, "--parallel", "2"]):
        run = subprocess.run(command, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(build / "python")
        return importlib.import_module("dialect")
