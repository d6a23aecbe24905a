import contextlib
import io
import re
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest

from opwright_gen.cli import main


class Run(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def findings(self):
        """The first line of each."""
        return re.findall(r"^.*:\d+:\d+: (?:error|warning): .*$", self.stdout + self.stderr, re.M)


class Project:
    """The current folder, and the `opwright` command run in this process."""

    def write(self, text, name="ops.yaml"):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return name

    def run(self, *arguments):
        stdout, stderr = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
            try:
                status = main([str(each) for each in arguments])
            except SystemExit as usage_error:
                status = usage_error.code
        return Run(status, stdout.getvalue(), stderr.getvalue())

    def check(self, text, *options, name="ops.yaml"):
        return self.run("check", self.write(text, name), *options)

    def expect_finding(self, marked, expected, name="ops.yaml"):
        """The text gives that one finding, at the place that `»` marks."""
        before = marked.partition("»")[0].split("\n")
        run = self.check(marked.replace("»", "").encode(), name=name)
        assert run.findings == [f"{name}:{len(before)}:{len(before[-1]) + 1}: {expected}"]
        assert run.status == expected.startswith("error")

    def read(self, folder="out"):
        """The generated files, by their paths in the folder."""
        paths = sorted(Path(folder).rglob("[!.]*"))
        return {p.relative_to(folder).as_posix(): p.read_text() for p in paths if p.is_file()}

    def generate(self, *arguments, out="out"):
        run = self.run("generate", *arguments, "--out", out)
        assert run.status == 0, run.stderr
        return self.read(out)

    def output_of(self, text, name="ops.yaml"):
        return self.generate(self.write(text, name))


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project()
