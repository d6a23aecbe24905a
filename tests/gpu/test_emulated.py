"""Runs the checks of this folder under the emulator, each group in a process of its own."""

import os
import platform
import shutil
import sys

import pytest

from plugin.projects import environment, run

pytestmark = [
    pytest.mark.builds,
    pytest.mark.skipif(
        platform.machine() != "x86_64" or not shutil.which("g++"),
        reason="the emulator needs GCC on x86-64",
    ),
]


@pytest.fixture(scope="module")
def python(root, tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")

    def python(*arguments, kind="emulated", **options):
        env = environment(root / "tests", OPWRIGHT_CACHE_DIR=cache, OPWRIGHT_TEST_CUDA=kind)
        if kind == "sanitized":
            # ASan must come first, and must find the C++ library's `throw` when it starts.
            names = ("libasan.so", "libstdc++.so")
            paths = [run("g++", f"-print-file-name={name}").strip() for name in names]
            if not os.path.isabs(paths[0]):
                pytest.skip("GCC has no AddressSanitizer")
            env |= {"LD_PRELOAD": " ".join(paths), "ASAN_OPTIONS": "detect_leaks=0"}
        return run(sys.executable, *arguments, cwd=root / "tests" / "gpu", env=env, **options)

    return python


def test_the_forms_the_place_and_the_bridges(python):
    files = ["form", "place", "emulated_bridge", "bridge"]
    python("-m", "pytest", "-q", *(f"{each}_checks.py" for each in files))


@pytest.mark.release
def test_examples_and_random_formulas(python):
    python("-m", "pytest", "-q", "formula_checks.py")


@pytest.mark.release
def test_every_form_under_the_sanitizers(python):
    chosen = "not 32_bits and not 70001"
    python("-m", "pytest", "-q", "--capture=sys", "form_checks.py", "-k", chosen, kind="sanitized")


@pytest.mark.release
@pytest.mark.parametrize(
    ("mistake", "report"), [("overrun", "heap-buffer-overflow"), ("misaligned", "misaligned")]
)
def test_the_sanitizers_see_into_a_kernel(python, mistake, report):
    program = (
        "from gpu.form_checks import forms, on_cuda; "
        f"forms().row_sums(on_cuda([[1] * 64]), '{mistake}').numpy()"
    )
    assert report in python("-c", program, kind="sanitized", fails=True)
