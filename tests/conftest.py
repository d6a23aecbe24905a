import gc
import subprocess
import sys
import typing
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keeps the tests that share a built library on one worker: a file's, or a whole folder's."""
    for item in items:
        shares_fixtures = (
            item.path.parent != ROOT / "tests" and (item.path.parent / "conftest.py").exists()
        )
        group = item.path.parent if shares_fixtures else item.path
        item.add_marker(pytest.mark.xdist_group(group.relative_to(ROOT).as_posix()))


def pytest_collection_finish():
    # Each full collection would otherwise walk every test and every framework's modules.
    gc.freeze()


def pytest_unconfigure():
    gc.unfreeze()
    # torch never frees its modules, nor so `typing`, whose table of overloads leads through
    # pytest's plugins to every test's parameters. nanobind would report those tensors as leaks.
    if hasattr(typing, "clear_overloads"):
        typing.clear_overloads()


@pytest.fixture(scope="session")
def root():
    """The checkout."""
    return ROOT


@pytest.fixture
def leaf():
    """Makes seeded random tensors."""
    import opwright

    rng = np.random.default_rng(0)

    def make(*shape, dtype="float64", requires_grad=True):
        return opwright.tensor(rng.normal(size=shape), dtype, requires_grad=requires_grad)

    return make


@pytest.fixture(scope="session")
def corpus():
    """Paddle's own op YAML, if it lies beside the checkout."""
    folder = ROOT.parent / "shared" / "paddle-yaml"
    if not folder.is_dir():
        pytest.skip("Paddle's YAML is not in ../shared/paddle-yaml")
    return folder


@pytest.fixture(scope="session")
def build_packages(tmp_path_factory):
    """Builds a CMake project against the opwright that is importable, and gives its packages."""
    import opwright

    def build(source):
        folder = tmp_path_factory.mktemp(source.name)
        configure = [
            *("cmake", "-S", source, "-B", folder, "-DCMAKE_BUILD_TYPE=Debug"),
            # Without optimisation or debug information, it compiles quickest.
            "-DCMAKE_CXX_FLAGS_DEBUG=-O0",
            f"-Dopwright_DIR={Path(opwright.__file__).parent / 'cmake'}",
            f"-DPython_EXECUTABLE={sys.executable}",
        ]
        for command in (configure, ["cmake", "--build", folder, "--parallel", "2"]):
            run = subprocess.run(command, capture_output=True, text=True)
            assert run.returncode == 0, run.stdout + run.stderr
        return folder / "python"

    return build
