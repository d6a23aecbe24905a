import sys
from pathlib import Path

import pytest

from plugin.projects import run


@pytest.mark.builds
def test_on_four_devices():
    """JAX fixes the number of devices when it starts."""
    pytest.importorskip("jax")
    checks = Path(__file__).with_name("mesh_checks.py")
    run(sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", checks)
