"""Files as people save them, as other releases of Paddle have them, and beyond the limits."""

import codecs
import re
from pathlib import Path

import pytest
import yaml

from generator.entries import formula, gradient, op
from opwright_gen import limits
from opwright_gen.load import tree

CLEAN = """\
- op : f
  doc : Café.
  args : (Tensor x, Tensor y, int n = 1)
  output : Tensor(out), Tensor(no)
  infer_meta :
    func : Meta
    param : [x, y, true]
  kernel :
    func : a {dense, dense -> dense, dense}, b {sparse_coo, dense -> dense, dense}
  optional : y, no
  inplace : (x -> out), (y -> no)
  strided : true
"""
AS_LISTS = """\
- op : f
  doc : |
    Café.
  args : [Tensor x, Tensor y, int n = 1]
  output :
  - Tensor(out)
  - Tensor(no)
  infer_meta : {func : Meta, param : "x, y, true"}
  kernel :
    func :
    - a {dense, dense -> dense, dense}
    - b {sparse_coo, dense -> dense, dense}
  optional : [y, no]
  inplace : [(x -> out), y -> no]
  strided : Yes
  backward :
"""
SAVED = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-le"),
    "UTF-16 big-endian with no mark": CLEAN.encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "UTF-32 big-endian": codecs.BOM_UTF32_BE + CLEAN.encode("utf-32-be"),
    "UTF-32 with no mark": CLEAN.encode("utf-32-le"),
    "UTF-32 big-endian with no mark": CLEAN.encode("utf-32-be"),
    "two byte-order marks": codecs.BOM_UTF8 + CLEAN.encode("utf-8-sig"),
    "document marks": f"%YAML 1.1\n---\n{CLEAN}...\n---\n".encode(),
    "comments": re.sub("\n", "  # a: (note\n", CLEAN).encode(),
    "trailing spaces": CLEAN.replace("\n", " \t \n\n").encode(),
    "no last line break": CLEAN.rstrip().encode(),
    "indented": re.sub("(?m)^", "    ", CLEAN).encode(),
    "double quotes": re.sub(r" : ([^\[\n].*)", r' : "\1"', CLEAN).encode(),
    "single quotes": re.sub(r"(\w+) : ([^\[\n].*)", r"'\1': '\2'", CLEAN).encode(),
    "lists": AS_LISTS.encode(),
    "merge key": CLEAN.replace("  strided : true", "  <<: &shared {strided : true}").encode(),
    "early Paddle": CLEAN.replace("- op", "- api").encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_saved_forms_give_the_same_output(project, form):
    assert project.output_of(SAVED[form]) == project.output_of(CLEAN)
    assert project.check(SAVED[form]).findings == []


def test_pyyaml_without_libyaml_reads_the_same(project, monkeypatch):
    expected = project.output_of(CLEAN)
    monkeypatch.setattr(tree, "_LOADER", yaml.SafeLoader)
    assert project.output_of(AS_LISTS) == expected
    project.expect_finding(
        "- op : f\n»\targs : ()\n", "error: a tab cannot indent YAML; use spaces"
    )


def test_folders_are_read_recursively_and_each_file_once(project):
    expected = project.output_of(op("f") + op("g") + op("h"))
    project.write(op("f"), "mes opérations/a b.yml")
    project.write(op("g") + "---\n" + op("h"), "mes opérations/deeper/B.YAML")
    for ignored in (".#lock.yaml", ".git/x.yaml", "notes.txt", "a.yaml~"):
        project.write("[", f"mes opérations/{ignored}")
    paths = ("mes opérations", "./mes opérations/a b.yml")
    assert project.generate(*paths, "--strict") == expected


@pytest.mark.parametrize("text", ["", "\n", "# nothing yet\n", "---\n", "[]\n", "\ufeff"])
def test_an_empty_file_is_fine(project, text):
    assert project.check(text.encode())[:2] == (0, "checked 0 ops and 0 gradients\n")
    assert "def " not in project.generate("ops.yaml")["__init__.pyi"]


def test_unreadable_files_are_located_errors(project):
    project.write(CLEAN.encode("latin-1"), "a.yaml")
    project.write(b"- op : \x01", "b.yaml")
    Path("empty").mkdir()
    assert project.run("check", "a.yaml", "b.yaml", "c.yaml", "empty").findings == [
        "a.yaml:2:12: error: this is not UTF-8 text; save the file as UTF-8",
        "b.yaml:1:8: error: the control character U+0001 is not allowed in YAML",
        "c.yaml:1:1: error: cannot read this file: No such file or directory",
        "empty:1:1: warning: this folder holds no .yaml or .yml file",
    ]


def test_the_file_name_gives_the_family(project):
    for name in ("ops", "sparse_ops", "strings_ops"):
        project.write(op(), f"yaml/{name}.yaml")
    fused = op("g", support_dygraph_mode="true", backward="g_grad") + op("hidden")
    project.write(fused + gradient("g_grad", forward="g"), "yaml/fused_ops.yaml")
    files = project.generate("yaml")
    assert re.findall(r"def (\w+)", files["__init__.pyi"]) == ["f", "g", "sparse_f", "strings_f"]
    assert "Tensor hidden(" in files["fused_api.h"] and "hidden" not in files["dygraph_functions.h"]
    assert "void g_grad(" in files["fused_backward_api_base.h"]
    assert "Tensor g_grad(" in files["fused_backward_api.h"]
    assert "note: 2 fused entries get no eager code" in project.run("check", "yaml").stdout


def test_the_files_of_other_releases_load(project):
    tolerant = op("close", args='(Tensor x, Scalar rtol="1e-5")', backward="close_grad")
    release = {
        "legacy_ops": tolerant + "  python_api : {name : [paddle.close]}\n" + op("both"),
        "legacy_backward": gradient("close_grad", forward="close").replace("_op", "_api"),
        "fused_ops": op("both", args="(Tensor other)"),
        "static_ops": op("close") + op("send", output="") + op("feed"),
        "onednn_static": op("quantize", kernel=None),
        "op_compat": "- op : close (close_v2)\n  inputs : {x : X}\n  inputs : {y : Y}\n",
        "op_version": "- op : close\n  version :\n  - checkpoint : x\n",
        "python_api_info": "- op : close\n  name : [paddle.close]\n  args_alias : {x : [input]}\n",
        "onednn_ops_extra": "- op : close\n  extra_args : bool is_test=false\n- op : both\n",
        "ops_exclude": "- close\n- both\n",
    }
    for name, text in release.items():
        project.write(text, f"yaml/{name}.yaml")
    stub = project.generate("yaml")["__init__.pyi"]
    assert re.findall(r"def (\w+)", stub) == ["both", "close", "close_grad", "feed"]
    assert "def close(x: Tensor, rtol: float | Tensor = 1e-05)" in stub and "def both(x: " in stub
    assert "this static-graph entry is left out" in project.run("check", "yaml").stdout


def test_mistakes_in_a_users_file_with_a_similar_name_stay_errors(project):
    assert project.check(op(kernel=None), name="static_shapes.yaml").status == 1


def many(template, count):
    return ", ".join(template.format(index) for index in range(count))


LAUGHS = "- &a0 [x, x]\n" + "".join(f"- &a{i + 1} [{many(f'*a{i}', 9)}]\n" for i in range(20))
BEYOND = {
    "larger than the limit of 32 MiB": lambda: "#" * (limits.FILE_BYTES + 1),
    "nested deeper than the limit of 32": lambda: "- " * 100_000,
    "nest": lambda: "[" * 100_000,
    "aliases expand past the limit": lambda: LAUGHS,
    "has no finished anchor": lambda: "- &loop [*loop]",
    "value is longer than the limit": lambda: op(doc="a" * (limits.VALUE_CHARACTERS + 1)),
    "name is longer than the limit": lambda: op("f" * (limits.NAME_CHARACTERS + 1)),
    "more arguments than": lambda: op(args=f"({many('int a{}', limits.PARAMETERS + 1)})"),
    "more outputs than": lambda: op(output=many("Tensor(a{})", limits.PARAMETERS + 1)),
    "expression is nested deeper": lambda: op(args=f"(int n = {'(' * 20_000})"),
    "deeper than the limit of 64": lambda: op(args=f"(int n = {'1+' * 20_000}1)"),
    "a shorter chain of calls": lambda: op(output=f"Tensor[]{{x{'.size()' * 5000}}}"),
    "deeper than the limit of 400": lambda: formula("x" + " + x * x" * 500),
    "formula": lambda: formula("-" * 60_000 + "x"),
    "grows past the limit": lambda: (
        formula("x", "g0")
        + "".join(formula(" + ".join([f"g{i}(x)"] * 60), f"g{i + 1}") for i in range(3))
    ),
}


@pytest.mark.parametrize("message", BEYOND)
def test_input_beyond_a_limit_is_refused(project, message):
    run = project.check(BEYOND[message]().encode())
    assert run.status == 1 and message in run.findings[0]
    assert len(run.stdout) < 2000


def test_input_at_the_limits_generates(project):
    name = "f" * limits.NAME_CHARACTERS
    args = f"({many('Tensor a{}', limits.PARAMETERS)})"
    text = op(name, args=args, doc="a" * limits.VALUE_CHARACTERS)
    deep = formula("x" + " * x + 1" * 90, backward="auto")
    assert f"op/{name}.h" in project.output_of(text + deep)
