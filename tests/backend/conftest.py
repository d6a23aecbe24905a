import gc
import importlib
import warnings
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def packages(build_packages):
    """The folder with the libraries here, built against the opwright that is importable."""
    return build_packages(Path(__file__).parent)


def load(packages, name):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(packages)
        return importlib.import_module(name)


@pytest.fixture(scope="session")
def guest(packages):
    return load(packages, "guest")


@pytest.fixture(scope="session")
def toy(packages, guest):
    load(packages, "bare")
    return load(packages, "toy")


@pytest.fixture(autouse=True)
def no_leak(toy):
    """Every test here must give back all the device memory that it took."""

    def live_buffers():
        return toy.control("wait").tolist()[0]

    before = live_buffers()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*falls back to the CPU", RuntimeWarning)
        yield
    if live_buffers() > before:
        gc.collect()
    assert live_buffers() <= before
