"""The examples of docs/distributed.md run as a job."""

import re

import pytest

from dist.launcher import launch


def blocks(root, language):
    page = (root / "docs" / "distributed.md").read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", page, re.S)


def test_the_first_example_needs_one_all_reduce(root):
    job = launch(2, "-c", blocks(root, "python")[0])
    log = "[Collective(name='all_reduce', bytes=1280)]"
    assert job.stdout == [f"{rank} (64, 64) {log}\n" for rank in range(2)]


@pytest.mark.builds
def test_the_rule_is_used(root, tmp_path):
    (tmp_path / "ops.yaml").write_text(blocks(root, "yaml")[0])
    program = [f"import os; os.chdir({str(tmp_path)!r})", *blocks(root, "python")]
    launch(2, "-c", "\n".join(program), timeout=600, env={"OPWRIGHT_CACHE_DIR": str(tmp_path)})
