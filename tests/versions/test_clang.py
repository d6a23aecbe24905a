"""A user's library built by clang, whichever compiler built opwright."""

import shutil
import sys
from pathlib import Path

import pytest

from plugin.projects import environment, run

pytestmark = [
    pytest.mark.builds,
    pytest.mark.skipif(not shutil.which("clang++"), reason="clang++ is not on PATH"),
]


def test_a_library_builds_without_warnings_and_is_right(tmp_path):
    script = Path(__file__).with_name("user_library.py")
    settings = environment(CXX="clang++", OPWRIGHT_CACHE_DIR=tmp_path)
    assert "built myops" in run(sys.executable, script, env=settings)
