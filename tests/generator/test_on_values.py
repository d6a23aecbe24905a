"""The key `on_values`, as far as it shows without compiling. `»` marks a finding's place."""

import re

import pytest

from generator.entries import NO_KERNEL, formula, gradient, op

SPARSE = "sparse_ops.yaml"
NOT_ELEMENTWISE = "is not elementwise: a dense op with a 'formula'"
NOT_UNARY = "must take one tensor of numbers, and return one"


def on_values(dense, more=""):
    return f"- op : g\n  on_values : {dense}\n{more}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (on_values("»no_such_op"), "no dense op is called 'no_such_op'"),
        (on_values("»softmax"), f"'softmax' {NOT_ELEMENTWISE}"),
        (on_values("»relu_grad"), f"'relu_grad' {NOT_ELEMENTWISE}"),
        (on_values("»sparse_sin"), f"'sparse_sin' {NOT_ELEMENTWISE}"),
        (on_values("»sparse_g"), f"'sparse_g' {NOT_ELEMENTWISE}"),
        (on_values("»multiply"), f"'multiply' {NOT_UNARY}"),
        (on_values("sin", "  args : (Tensor x, int »n)"), "'sin' takes 1 arguments, not 2"),
        (on_values("pow", "  args : (Tensor x, str »y)"), "'pow' takes Scalar for 'y', not str"),
        (on_values("pow", "  args : (Tensor x, float »x)"), "duplicate argument 'x'"),
        (
            on_values("pow", "  args : (Tensor x, float »needs)"),
            "'needs' collides with the keyword that every gradient function has",
        ),
        (
            on_values("pow", "  args : (Tensor x, float »out_grad)"),
            "duplicate argument 'out_grad'",
        ),
        (
            on_values("sin", "  »dtypes : all"),
            "'dtypes' cannot stand beside 'on_values'; only 'doc' and 'args' can",
        ),
        ("- op : g\n  »on_values :\n", "this entry needs 'on_values', such as 'on_values : sin'"),
        (
            on_values("»sin") + op("g_grad"),
            f"'on_values' derives 'sparse_g_grad', which is declared at {SPARSE}:3:8",
        ),
    ],
)
def test_misuse_is_a_located_error(project, text, message):
    project.expect_finding(text, f"error: {message}", SPARSE)


def test_it_belongs_to_a_sparse_forward_entry(project):
    message = "error: 'on_values' belongs to an 'op' in a file whose name starts with 'sparse_'"
    project.expect_finding("- op : g\n  »on_values : sin\n", message)
    project.expect_finding("- backward_op : g\n  »on_values : sin\n", message, SPARSE)


def findings_beside(project, dense, name="f"):
    paths = project.write(dense), project.write(on_values(name), SPARSE)
    return [each.partition("error: ")[2] for each in project.run("check", *paths).findings]


@pytest.mark.parametrize(
    "dense",
    [
        formula({"a": "x", "b": "-x"}, output="Tensor(a), Tensor(b)"),
        formula("1 if x else 2"),
    ],
)
def test_an_op_of_ones_own_must_be_unary_too(project, dense):
    assert findings_beside(project, dense) == [f"'f' {NOT_UNARY}"]


def test_an_op_over_lists_is_refused(project):
    dense = formula("x", args="(Tensor[] x)", output="Tensor[](out)")
    assert findings_beside(project, dense) == ["'f' takes lists, which 'on_values' cannot"]


def test_a_close_name_is_suggested(project):
    assert findings_beside(project, formula("x", "smooth"), "smoth") == [
        "no dense op is called 'smoth'; did you mean 'smooth'?"
    ]


@pytest.mark.parametrize("dense", [formula("x", optional="q"), formula("x + q")])
def test_a_mistake_in_the_dense_op_is_reported_once(project, dense):
    assert len(findings_beside(project, dense)) == 1


@pytest.mark.parametrize(
    ("dense_gradient", "is_pure"),
    [(gradient(**NO_KERNEL, formula="out_grad"), True), (gradient(), False)],
)
def test_it_is_pure_only_if_the_dense_gradient_is(project, dense_gradient, is_pure):
    dense = project.write(formula("x", backward="f_grad") + dense_gradient)
    schemas = project.generate(dense, project.write(on_values("f"), SPARSE))["schemas.cc"]
    descriptor = re.search(r"descriptors::sparse_g_grad\{.*?\};", schemas, re.S)[0]
    assert ("kPure" in descriptor) == is_pure


def test_there_is_nothing_to_write(project):
    shown = project.run("show", "sparse_g", project.write(on_values("tanh"), SPARSE)).stdout
    assert "backward: sparse_g_grad, which saves out" in shown
    assert shown.endswith("There is no C++ to write.\n")


def test_a_library_can_invoke_a_standard_one(project):
    text = op(**NO_KERNEL, invoke="sparse_pow(x, 2)")
    assert "::opwright::api::sparse_pow(x, 2" in project.output_of(text)["api.cc"]


def test_the_documented_example_is_accepted(project, root):
    page = (root / "docs" / "sparse.md").read_text(encoding="utf-8")
    example = re.search(r"```yaml\n(.*?)```", page, re.S)[1]
    assert project.check(example, name=SPARSE)[:2] == (0, "checked 2 ops and 2 gradients\n")
