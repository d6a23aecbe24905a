"""Names without an underscore are permanent, so a module shows only those that it means to."""

import subprocess
import sys

import pytest

NEEDS = {"dist": "mpi4py", "jax": "jax", "paddle": "paddle", "torch": "torch"}


def is_missing(package):
    """Tries the import itself, as scripts/sanitize hides a package behind a module that raises."""
    run = subprocess.run([sys.executable, "-c", f"import {package}"], capture_output=True)
    return b"ModuleNotFoundError" in run.stderr


@pytest.mark.parametrize("name", ["", ".ir", ".sparse", ".testing", *(f".{n}" for n in NEEDS)])
def test_a_module_shows_only_what_it_exports(name):
    # In a process of its own, as the frameworks and MPI do not all share one.
    program = (
        f"import opwright; module = opwright{name}; "
        "print(*(n for n in dir(module) if n[0] != '_' and n not in module.__all__))"
    )
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    needed = NEEDS.get(name[1:])
    if run.returncode != 0 and needed and is_missing(needed):
        pytest.skip(f"{needed} is not installed")
    assert run.returncode == 0, run.stderr
    assert run.stdout.split() == []
