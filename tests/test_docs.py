"""The docs say what the product does. Some pages have tests of their own."""

import math
import re
import runpy

import pytest


def blocks(path, language):
    return re.findall(rf"```{language}\n(.*?)```", path.read_text(encoding="utf-8"), re.S)


def test_the_list_of_ops_is_current(root):
    script = runpy.run_path(str(root / "scripts" / "list_ops.py"))
    listed = script["PAGE"].read_text(encoding="utf-8").partition(script["MARK"])[2]
    assert listed == script["listing"](), "run scripts/list_ops.py"


@pytest.mark.parametrize("page", ["autograd.md", "sparse.md", "testing.md"])
def test_the_examples_run(root, page):
    examples = blocks(root / "docs" / page, "python")
    assert examples
    exec("\n".join(examples), {})


@pytest.mark.builds
def test_the_readme_example_runs(root, tmp_path, monkeypatch):
    (tmp_path / "ops.yaml").write_text(blocks(root / "README.md", "yaml")[0])
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(blocks(root / "README.md", "python")[0], names)
    # The direct call is recorded, so it runs the composite rule, which rounds in its own way.
    for gradient in (names["x"].grad, names["dx"]):
        assert gradient.tolist() == pytest.approx([1, 1 - math.tanh(1) ** 2], rel=2e-7)


def test_every_page_is_linked_and_every_link_leads_somewhere(root):
    readme = (root / "README.md").read_text(encoding="utf-8")
    pages = list((root / "docs").glob("*.md"))
    assert [page.name for page in pages if f"(docs/{page.name})" not in readme] == []
    for page in [root / "README.md", *pages]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
