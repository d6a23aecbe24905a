from pathlib import Path

import pytest

import opwright

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def planted():
    """Ops that are right, unless their `fault` attribute names a mistake."""
    return opwright.load(HERE / "ops.yaml", [HERE / "kernels.cc"], name="planted")
