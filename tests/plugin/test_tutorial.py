"""Follows docs/tutorial.md, block by block, in a new environment."""

import importlib.util
import os
import re
import site
import subprocess
import sys

import pytest

from opwright_gen.project import installed, requirement
from plugin.projects import PACKAGE, environment, run

pytestmark = pytest.mark.builds

BLOCK = re.compile(r"(?:^(Write|Add to) `(\S+)`:\n\n)?^```(\w+)\n(.*?)^```", re.M | re.S)


@pytest.fixture
def activated(tmp_path, monkeypatch):
    """An environment with a wheel of this opwright. It borrows all else, and so needs no index."""
    venv = tmp_path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    for tool in ("pip", "pytest"):
        (venv / "bin" / tool).write_text(f'#!/bin/sh\nexec "{venv}/bin/python" -m {tool} "$@"\n')
        (venv / "bin" / tool).chmod(0o755)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setattr(installed, "installed_package", lambda: PACKAGE)
    env = environment(PIP_NO_INDEX=1, VIRTUAL_ENV=venv, CCACHE_BASEDIR=tmp_path)
    env["PATH"] = f"{venv / 'bin'}{os.pathsep}{env['PATH']}"
    del env["PYTHONPATH"]
    wheel = str(requirement.of_installed())
    run("pip", "install", "--no-deps", "--ignore-installed", wheel, env=env)
    return env


def test_the_tutorial(root, tmp_path, activated):
    pytest.importorskip("pip")
    page = (root / "docs" / "tutorial.md").read_text()
    before_torch, _ = page.split("## 8. Use it in a torch model")
    has_torch = importlib.util.find_spec("torch") is not None
    folder, output, compared = tmp_path, None, 0
    for verb, name, language, text in BLOCK.findall(page if has_torch else before_torch):
        if verb:
            with open(folder / name, "x" if verb == "Write" else "a") as file:
                file.write(text)
        elif language == "sh":
            lines = run("sh", "-ec", f"{text}pwd", cwd=folder, env=activated).splitlines()
            folder = folder / lines[-1]
        elif language == "python":
            # A rebuild on import reports on stderr.
            output = subprocess.check_output(["python", "-c", text], env=activated, text=True)
        else:
            assert (language, output) == ("text", text)
            compared += 1
    assert compared == (4 if has_torch else 3)
    assert f"{3 + has_torch} passed" in run("pytest", cwd=folder, env=activated)
