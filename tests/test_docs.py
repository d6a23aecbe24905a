"""The docs say what the product does. Some pages have tests of their own."""

import pkgutil
import re
import runpy
import subprocess
import sys

import pytest

import opwright


def blocks(path, language):
    return re.findall(rf"```{language}\n(.*?)```", path.read_text(encoding="utf-8"), re.S)


def test_the_list_of_ops_is_current(root):
    script = runpy.run_path(str(root / "scripts" / "list_ops.py"))
    listed = script["PAGE"].read_text(encoding="utf-8").partition(script["MARK"])[2]
    assert listed == script["listing"](), "run scripts/list_ops.py"


@pytest.fixture(scope="module")
def api(root):
    return runpy.run_path(str(root / "scripts" / "list_api.py"))


def test_every_public_name_has_a_docstring(api):
    assert api["undocumented"]() == []


def test_the_api_page_is_current_and_needs_no_extra(api):
    program = (
        "import runpy, sys; "
        "sys.modules.update(dict.fromkeys(['torch', 'jax', 'paddle', 'mpi4py'])); "
        "print(runpy.run_path(sys.argv[1])['page'](), end='')"
    )
    command = [sys.executable, "-X", "utf8", "-c", program, api["__file__"]]
    written = subprocess.check_output(command, encoding="utf-8")
    assert api["PAGE"].read_text(encoding="utf-8") == written, "run scripts/list_api.py"


def test_the_api_page_has_every_public_module(api):
    found = (each.name for each in pkgutil.iter_modules(opwright.__path__))
    public = {f"opwright.{name}" for name in found if name[0] != "_" and name != "ops"}
    assert set(api["MODULES"]) == {"opwright", *public}


@pytest.mark.parametrize("module", [opwright, opwright.ir])
def test_the_api_page_has_every_member_that_a_class_has_at_run_time(api, module):
    for entry in api["exported"](module.__name__):
        if isinstance(value := getattr(module, entry.name), type):
            public = {name for name in vars(value) if name[0] != "_"}
            assert public - {each.name for each in entry.members} == set(), entry.name


@pytest.mark.parametrize(
    "page", ["autograd.md", "optimizers.md", "scheduling.md", "sparse.md", "testing.md"]
)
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
    for gradient in (names["weight"].grad, names["dw"]):
        assert gradient.tolist() == pytest.approx([0.2, 1.4], rel=2e-7)
    assert names["dx"].tolist()[0] == pytest.approx([1.68, -0.24], rel=2e-6)


def test_every_page_is_linked_and_every_link_leads_somewhere(root):
    readme = (root / "README.md").read_text(encoding="utf-8")
    pages = list((root / "docs").glob("*.md"))
    assert [page.name for page in pages if f"(docs/{page.name})" not in readme] == []
    for page in [root / "README.md", *pages]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_every_link_to_a_section_finds_its_heading(root):
    def prose(page):
        return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)

    for page in [*root.glob("*.md"), *(root / "docs").glob("*.md")]:
        for target, anchor in re.findall(r"\]\(([\w./]+\.md)?#([^)]+)\)", prose(page)):
            headings = re.findall(r"^#+ (.*)", prose(page.parent / (target or page.name)), re.M)
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert anchor in anchors, f"{page.name} links to {target}#{anchor}"
