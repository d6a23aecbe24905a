"""Builds one custom op with opwright and with torch.utils.cpp_extension, and prints tables.

The op is `squared_norm` from `opwright new`. That project is built whole, with its formula op too.
Nothing uses ccache or build isolation. torch is left out if it is missing.
"""

from __future__ import annotations

import argparse
import importlib
import importlib.util
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import opwright

PACKAGE = Path(opwright.__file__).parent
PIP_INSTALL = [sys.executable, "-m", "pip", "install", "--no-build-isolation", "--no-deps", "."]
# The standard tanh again, as a user's op.
TWIN = "- {op: tanh, args: (Tensor x), output: Tensor(out), formula: tanh(x), backward: auto}\n"
RMS_NORM = """
- op: rms_norm
  args: (Tensor x, Tensor weight, float eps = 1e-6)
  output: Tensor(out)
  shapes: x[..., d], weight[d], out[..., d]
  formula: x * rsqrt(mean(x * x, d) + eps) * weight
  backward: auto
"""


def run(command: list[str], folder: Path) -> tuple[float, float]:
    """Seconds on the clock, and on all processors together."""
    environment = {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(PACKAGE.parent),
        "CMAKE_PREFIX_PATH": str(PACKAGE),
        "CMAKE_CXX_COMPILER_LAUNCHER": "",
        "CCACHE_DISABLE": "1",
    }
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}")
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def count_lines(text: str) -> int:
    """Without blank lines and comments."""
    lines = (line.strip() for line in text.splitlines())
    return sum(bool(line) and not line.startswith(("# ", "//")) for line in lines)


def time_builds(folder: Path, source: Path, build: list[str], rounds: int) -> list[str]:
    def cold() -> tuple[float, float]:
        for old in ("build", "installed"):
            shutil.rmtree(folder / old, ignore_errors=True)
        return run([*PIP_INSTALL, "--target", "installed"], folder)

    def edited() -> tuple[float, float]:
        source.write_text(source.read_text().replace("sum = 0", "sum = 0 + 0"))
        return run(build, folder)

    steps = (cold, edited, lambda: run(build, folder))
    best = [min(step() for _ in range(rounds)) for step in steps]
    return [f"{wall:.2f} s ({cpu:.1f} s of CPU)" for wall, cpu in best]


def with_opwright(work: Path, rounds: int) -> tuple[list[str], Any]:
    # The requirement is never fetched. Giving one saves packing a wheel.
    run(
        [sys.executable, "-m", "opwright_gen", "new", "myops", "--opwright", "file:///unused"], work
    )
    folder, build = work / "myops", ["cmake", "--build", "build/wheel"]
    yaml = (folder / "yaml" / "ops.yaml").read_text()
    source = folder / "src" / "kernels.cc"
    lines = count_lines(yaml[yaml.index("- op : squared_norm") :]), count_lines(source.read_text())
    cells = [f"{sum(lines)} ({lines[0]} of YAML)", *time_builds(folder, source, build, rounds)]
    (folder / "yaml" / "twin.yaml").write_text(TWIN)
    run(build, folder)
    sys.path.insert(0, str(folder / "build" / "wheel" / "python"))
    return cells, importlib.import_module("myops")


def with_torch(work: Path, rounds: int) -> tuple[list[str], Any]:
    folder = Path(shutil.copytree(Path(__file__).with_name("torch_op"), work / "torch_op"))
    source, build = folder / "kernels.cc", [sys.executable, "setup.py", "build_ext"]
    cells = [str(count_lines(source.read_text())), *time_builds(folder, source, build, rounds)]
    sys.path.insert(0, str(folder / "installed"))
    importlib.import_module("torch")
    return cells, importlib.import_module("torchops")


def time_loads(work: Path, rounds: int, with_torch: bool) -> None:
    """Each in a new process, from the call until the op can run."""

    def seconds(imports: str, call: str) -> float:
        timed = f"start = time.perf_counter(); {call}; spent = time.perf_counter() - start"
        script = f"import os, time, {imports}; os.environ['OPWRIGHT_CACHE_DIR'] = 'cache'; {timed}"
        run([sys.executable, "-c", f"{script}; open('spent', 'w').write(str(spent))"], work)
        return float((work / "spent").read_text())

    def row(name: str, imports: str, call: str, text: str, edit: tuple[str, str]) -> None:
        found = []
        for _ in range(rounds):
            shutil.rmtree(work / "cache", ignore_errors=True)
            (work / "cache").mkdir()
            found.append([seconds(imports, call % each) for each in (text, text.replace(*edit))])
        cold, edited = map(min, zip(*found, strict=True))
        print(f"| {name} | {cold:.2f} s | {edited:.2f} s |")

    print("\n| Loading | Cold | After an edit |\n|---|---|---|")
    for name, text in (("an elementwise formula", TWIN), ("`rms_norm`", RMS_NORM)):
        row(name, "opwright", "opwright.load(%r)", text, ("formula: ", "formula: 2 * "))
    if with_torch:
        source = (Path(__file__).with_name("torch_op") / "kernels.cc").read_text()
        call = "cpp.load_inline('torchops', %r, build_directory='cache', no_implicit_headers=True)"
        imports = "torch.utils.cpp_extension as cpp"
        row("torch's `squared_norm`", imports, call, source, ("sum = 0", "sum = 0 + 0"))


def time_calls(calls: dict[str, tuple[Callable[[Any], Any], Any]]) -> None:
    """Ops take turns, so that all meet the same noise, and each keeps its best round."""
    best = dict.fromkeys(calls, float("inf"))
    for _ in range(50):
        for name, (op, x) in calls.items():
            seconds = timeit.timeit("op(x)", globals={"op": op, "x": x}, number=2000) / 2000
            best[name] = min(best[name], seconds)
    print("\n| A recorded call on 4 elements | Time |\n|---|---|")
    for name, seconds in best.items():
        print(f"| {name} | {seconds * 1e9:.0f} ns |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="each build keeps its best round")
    parser.add_argument("--no-torch", action="store_true")
    options = parser.parse_args()
    values = np.arange(4, dtype=np.float32)
    x = opwright.tensor(values, requires_grad=True)

    with tempfile.TemporaryDirectory() as work:
        columns = {}
        columns["opwright"], myops = with_opwright(Path(work), options.rounds)
        calls = {
            "standard `tanh`": (opwright.ops.tanh, x),
            "a user's `tanh`": (myops.tanh, x),
            "a user's `squared_norm`": (myops.squared_norm, x),
        }
        if importlib.util.find_spec("torch") and not options.no_torch:
            import torch

            columns[f"torch {torch.__version__}"], torchops = with_torch(Path(work), options.rounds)
            theirs = torch.tensor(values, requires_grad=True)
            results = torchops.squared_norm(theirs), myops.squared_norm(x)
            for result in results:
                result.backward()
            np.testing.assert_allclose(*(result.item() for result in results))
            np.testing.assert_allclose(theirs.grad.numpy(), x.grad.numpy())
            calls["torch's `squared_norm`"] = (torchops.squared_norm, theirs)

        print(f"| | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
        rows = ("Lines, without build files", "Cold `pip install`", "Kernel edit", "No change")
        for row in zip(rows, *columns.values(), strict=True):
            print(f"| {' | '.join(row)} |")
        time_calls(calls)
        time_loads(Path(work), options.rounds, len(columns) > 1)


if __name__ == "__main__":
    main()
