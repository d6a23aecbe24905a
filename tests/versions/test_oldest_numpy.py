"""The tests of exchange, under the oldest NumPy that opwright declares."""

import re
import sys

import pytest

from plugin.projects import environment, run

pytestmark = [
    pytest.mark.packaging,
    pytest.mark.skipif(sys.version_info >= (3, 13), reason="that NumPy has no wheel"),
]
FILES = ["cycles", "dlpack", "dtypes", "exchange", "numbers_in_data", "odd_arrays", "pickling"]


def test_exchange(root, tmp_path):
    oldest = re.search(r'"numpy>=([\d.]+)"', (root / "pyproject.toml").read_text())[1]
    run(sys.executable, "-m", "pip", "install", "--target", tmp_path, f"numpy=={oldest}")

    def python(*arguments):
        return run(sys.executable, *arguments, cwd=root, env=environment(tmp_path))

    assert python("-c", "import numpy; print(numpy.__version__)").startswith(oldest)
    files = (f"tests/runtime/test_{name}.py" for name in FILES)
    # The installed torch need not work with it.
    assert " passed" in python("-m", "pytest", "-q", "-k", "not torch", *files)
