"""How long the generator takes on Paddle's YAML, and how much it writes and rewrites.

Times are CPU seconds of whole commands, the least of several runs, into an empty folder.
"""

from __future__ import annotations

import argparse
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LOAD = "import sys, yaml\nfor path in sys.argv[1:]: yaml.load(open(path), yaml.SafeLoader)"
# The keys whose value starts with the name of an entry, or of something that it declares.
NAMING = re.compile(r"\b(op|backward_op|forward|backward|invoke|composite|func)(\s*:\s*)(?=\w)")


def cpu_seconds(*arguments: str | Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def generate(files: Sequence[Path], out: Path) -> float:
    shutil.rmtree(out, ignore_errors=True)
    return cpu_seconds(ROOT / "gen" / "opwright_gen", "generate", *files, "--out", out)


def read(out: Path) -> dict[Path, str]:
    return {path: path.read_text() for path in out.rglob("[!.]*") if path.is_file()}


def copies(files: Sequence[Path], folder: Path, texts: Sequence[str]) -> list[Path]:
    folder.mkdir()
    for file, text in zip(files, texts, strict=True):
        (folder / file.name).write_text(text)
    return [folder / file.name for file in files]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    corpus = ROOT.parent / "shared" / "paddle-yaml"
    parser.add_argument("folder", nargs="?", type=Path, default=corpus)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    files = [each for each in sorted(options.folder.rglob("*.yaml")) if each.stem != "primitive"]
    if not files:
        parser.error(f"there is no YAML in {options.folder}")
    texts = [file.read_text() for file in files]
    with tempfile.TemporaryDirectory() as name:
        scratch, out = Path(name), Path(name, "out")
        runs = [
            (cpu_seconds("-c", LOAD, *files), generate(files, out)) for _ in range(options.runs)
        ]
        load, once = map(min, zip(*runs, strict=True))
        print(f"PyYAML's pure-Python load  {load:6.2f} s")
        print(f"generate                   {once:6.2f} s  {once / load:.2f} times that")
        output = read(out)
        lines = sum(text.count("\n") for text in output.values())

        tenfold = ["\n".join(NAMING.sub(rf"\1\2n{i}_", t) for i in range(10)) for t in texts]
        large = generate(copies(files, scratch / "tenfold", tenfold), out)
        print(f"generate, ten times as much {large:5.2f} s  {large / once:.1f} times as long")
        print(f"output                     {lines:,} lines in {len(output):,} files")

        edits = {
            "one default changed": [text.replace("beta=1.0,", "beta=2.0,", 1) for text in texts],
            "entries moved down": ["\n" + text for text in texts],
        }
        for edit, edited in edits.items():
            generate(copies(files, scratch / edit, edited), out)
            changed = sum(text != output.get(path) for path, text in read(out).items())
            print(f"{edit:26} {changed} files rewritten, {changed / len(output):.1%}")


if __name__ == "__main__":
    main()
