import importlib
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def lib(build_packages):
    """The library in this folder, built against the opwright that is importable."""
    packages = build_packages(Path(__file__).parent)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(packages)
        return importlib.import_module("dialect")
