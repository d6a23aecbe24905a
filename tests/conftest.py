from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def root():
    """The checkout."""
    return ROOT


@pytest.fixture(scope="session")
def corpus():
    """Paddle's own op YAML, if it lies beside the checkout."""
    folder = ROOT.parent / "shared" / "paddle-yaml"
    if not folder.is_dir():
        pytest.skip("Paddle's YAML is not in ../shared/paddle-yaml")
    return folder
