"""One minimal input for each finding about `shapes` and named axes. `»` marks where it points."""
# ruff: noqa: E501

import pytest

ROWS = "x[..., d], out[..., d]"
SUMS = "x[..., d], out[...]"
STEPS = "x[t, d], out[t, d]"
SEGMENTS = "x[i], index[i] in s, out[s], s = 4"
NOT_EARLIER = "inside its recurrence, 'out' can be read only at earlier positions, as with the subscript 't - 1'"
TWO_AXES = "a recurrence runs along one axis, but this has t, d; to shift an earlier position along another, make that read a step of its own"


def of(shapes, formula="x", args="Tensor x", more=""):
    if isinstance(formula, dict):
        formula = "".join(f"\n    {name} : {text}" for name, text in formula.items())
    shapes = f"  shapes : {shapes}\n" if shapes else ""
    return f"- op : f\n  args : ({args})\n  output : Tensor(out)\n{shapes}  formula : {formula}\n{more}"


def kernel(shapes, args="Tensor x", more=""):
    return f"- op : f\n  args : ({args})\n  output : Tensor(out)\n  shapes : {shapes}\n  kernel :\n    func : f\n{more}"


PICK = {"args": "Tensor x, Tensor index"}
G = of(ROWS, "x - mean(x, d)").replace("op : f", "op : g")

# fmt: off
ERRORS = [
    # The key itself.
    (of("»x[..., d]"), "'shapes' must list 'out' too, as in 'out[..., d]'"),
    (of("»xx[d], out[d]"), "'xx' is not a tensor input, an output or a step; did you mean 'x'?"),
    (of("x[d], out[d], »x[d]"), "'shapes' lists 'x' twice"),
    (of("x[d, »d], out[d]"), "a shape can have 'd' only once; name the second apart, and add 'd2 = d'"),
    (of("x[..., »...], out[...]"), "a shape can have '...' only once"),
    (of("x[»d + 1], out[d]"), "an axis is a name, a number, a product of those, or '...'; give any other size a name at the end, as in 'm = n + 1'"),
    (of("x[»n], out[n]", args="Tensor x, int n"), "the axis 'n' has the name of an argument; give the axis a name of its own, and add 'NAME = n'"),
    (of("x[»s], out[s]", {"s": "x", "out": "s"}), "the axis 's' has the name of an output or a step"),
    (of("x[dim], out[»dimm]"), "the size of 'dimm' cannot be worked out: no input has it, so add 'dimm = ...' with a number or an integer attribute; did you mean 'dim'?"),
    (of("x[»g * c], out[g * c]"), "the size of 'g' cannot be worked out: add 'g = ...' with a number or an integer attribute"),
    (of("x[d], out[»..., d]"), "the size of '...' cannot be worked out: no input has it"),
    (of("x[d], out[d], »a = b, b = a"), "the size of 'a' cannot be worked out: it depends on itself, or on another unknown size"),
    (of("x[g * c], out[g * c], g = »group", args="Tensor x, int groups"), "'group' is neither an axis nor an attribute; did you mean 'groups'?"),
    (of("x[g * c], out[g * c], g = »k", args="Tensor x, float k"), "a size needs an integer, but 'k' is of type float"),
    (of("x[d], out[d], n = »d / 2"), "a size is made of integers, integer attributes and other sizes, with + - * // and %"),
    (of("x[dim], index[] in »dimm, out[dim]", **PICK), "unknown axis 'dimm'; did you mean 'dim'?"),
    (of("x[d], »out[d] in d"), "only an input can hold positions, and 'out' is none"),
    (of(f"»x[{', '.join(f'a{i}' for i in range(13))}], out[]"), "'shapes' has more than the limit of 12 axes"),
    (kernel("»" + ROWS, more="  infer_meta :\n    func : UnchangedInferMeta\n"), "'shapes' takes the place of 'infer_meta'; keep one"),
    (kernel(ROWS, "Tensor[] »x"), "'shapes' describes single tensors, but 'x' is a list"),
    (of(ROWS, "x", more="  dtypes : »int32\n"), "a formula with 'shapes' needs floats, but 'dtypes' has others"),
    # Reductions.
    (of(SUMS, "»x * x"), "out[...] is declared, but its formula also has d; reduce over that, as in 'sum(..., d)'"),
    (of(ROWS, "»sum(x, d)"), "out[..., d] is declared, but its formula lacks d; take that out of 'shapes'"),
    (of("x[n, 3], out[n]", "»x"), "out[n] is declared, but its formula also has 3; reduce over that, after naming it in 'shapes', as in 'p = 3'"),
    (of("x[..., dim], out[...]", "sum(x, »dimm)"), "unknown axis 'dimm'; did you mean 'dim'?"),
    (of(SUMS, "sum(x, »-1)"), "expected an axis by its name: ..., d"),
    (of(SUMS, "»sum(x)"), "'sum' takes a value and an axis, or a tuple of axes, as in 'sum(x, d)'"),
    (of(SUMS, "»sum(x, axis=d)"), "'sum' takes no keyword but 'by'; write it as in 'sum(x, d)'"),
    (of(SUMS, "sum(sum(x, d), »d)"), "'sum' goes over d, but its operand has only ..."),
    (of(SUMS, "sum(x, »(d, d))"), "'sum' needs one or more different axes"),
    (of(ROWS, "x - »max(x, d)"), "'max' is elementwise: 'amax' goes over d, and 'maximum' compares with its positions"),
    (of(None, "»sum(x, d)"), "'sum' works on named axes; add a key such as 'shapes : x[..., d], ...'"),
    (G + of(ROWS, "»g(x)"), "'g' has 'shapes', so no formula can call it; write it out here"),
    # Subscripts.
    (of(SUMS, "»x[0]"), "x[..., d] takes 2 subscripts: ..., d"),
    (of(SUMS, "x[»0, ...]"), "'...' must stand where x[..., d] has it"),
    (of(SUMS, "x[..., »-1]"), "a subscript cannot be negative; the last position is len(d) - 1"),
    (of("x[..., 2 * h], out[..., h]", "x[..., »2, h]"), "position 2 is beyond an axis of size 2"),
    (of(ROWS, "x[..., 2 * »d]"), "a subscript cannot multiply d; a stride is a split axis"),
    (of(ROWS, "x[..., d + »0.5]"), "a subscript is an index tensor alone, or a sum of axes and integers"),
    (of(ROWS, "x[..., »1:]"), "a formula has no slices; name the axis, or split it as in 'x[2 * h]'"),
    (of("x[i, j], out[i]", "x[i, »i]"), "this reads a diagonal: each subscript needs an axis that no other has"),
    (of(SUMS, {"y": "exp(x)", "out": "»y[..., 0]"}), "to take subscripts, 'y' must be listed in 'shapes'"),
    (of(SUMS, "»exp(x)[..., 0]"), "only a name takes subscripts; make this a step, and list it in 'shapes'"),
    (of(SUMS + ", index[...]", "x[..., »index]", **PICK), "an index on d is an input that 'shapes' lists with 'in d'"),
    # Recurrences.
    (of(STEPS, "x + »out"), "'out' is used before the step that gives it; a recurrence reads it with a subscript such as 't - 1'"),
    (of(STEPS, "x + »out[t, d]"), NOT_EARLIER),
    (of(STEPS, "x + »out[0, d]"), NOT_EARLIER),
    (of(STEPS, "x + »out[len(t) - 1 - t, d]"), NOT_EARLIER),
    (of(STEPS + ", index[t] in t", "x + »out[index, d]", **PICK), NOT_EARLIER),
    (of(STEPS, {"own": "»out[t, d]", "out": "x + own"}), NOT_EARLIER),
    (of(STEPS, "x + »out[t - 1, d - 1]"), TWO_AXES),
    (of(STEPS, "x + out[t - 1, d] + »out[t, d - 1]"), TWO_AXES),
    (of(STEPS, "x + out[t - 1, d] + »out[t + 1, d]"), "a recurrence runs one way along t, but this reads both earlier and later positions"),
    (of("x[t], w[k], out[t]", "x + sum(w * »out[t - k], k)", "Tensor x, Tensor w"), "'out' may read its own position on t here, or both sides of it; write 't - 1', or 't + 1' to run backwards"),
    (of("x[t], w[k], out[t]", "x + sum(w, k) * »out[t - len(k)]", "Tensor x, Tensor w"), "'out' may read its own position on t here, or both sides of it; write 't - 1', or 't + 1' to run backwards"),
    (of(STEPS, "x + »out[t - n, d]", "Tensor x, int n"), "how far back 'out' is read must be a number, and not an attribute"),
    (of(STEPS, "x + sum(out[t - 1, d], »t)"), "'sum' needs every position on t, but the recurrence has only the earlier ones here"),
    (of(STEPS, {"last": "out[t - 1, d]", "out": "x + softmax(last, »t)"}), "'softmax' needs every position on t, but the recurrence has only the earlier ones here"),
    (of(STEPS, {"h": "x + »h[t - 1, d]", "out": "h"}), "to take subscripts, 'h' must be listed in 'shapes'"),
    # Scatters.
    (of("x[i], index[i], out[i]", "sum(x, i, by=»index)", **PICK), "'by' takes an input that 'shapes' lists as in 'index[i] in s'"),
    (of(SEGMENTS, "sum(x, i, by=»index + 1)", **PICK), "'by' takes an input that 'shapes' lists as in 'index[i] in s'"),
    (of(SEGMENTS, "sum(x, i, by=»indx)", **PICK), "unknown name 'indx'; did you mean 'index'?"),
    (of(SEGMENTS, "sum(x, s, by=»index)", **PICK), "index[i] has none of the axes that this goes over"),
    (of("x[i, s], index[i] in s, out[s]", "sum(x, i, by=»index)", **PICK), "this adds the axis s, which is there already; give one of the two another name in 'shapes', as in 's2 = s'"),
    # What needs no shapes.
    (of(None, "2 * »cast(x, int8)"), "'cast' gives an output its dtype, so it must be its outermost call"),
    (of(None, {"y": "»cast(x, int8)", "out": "y"}), "'cast' gives an output its dtype, but 'y' is only a step"),
    (of(None, "cast(x, »int9)"), "unknown dtype 'int9'; did you mean 'int8'?"),
    (of(None, "cast(x, »y.dtype)"), "'y' is not a tensor input"),
    (of(None, "»cast(x, int8)", more="  inplace : (x -> out)\n"), "'out' overwrites 'x', so it must have x.dtype"),
    (of(None, "»clamp(x, 0)"), "'clamp' takes a value and two limits, either of which may be None"),
]
# fmt: on


@pytest.mark.parametrize(("marked", "message"), ERRORS)
def test_error(project, marked, message):
    project.expect_finding(marked, f"error: {message}")


def test_a_temporary_larger_than_any_argument_is_a_warning(project):
    steps = {"s": "»exp(sum((x - y) ** 2, d))", "out": "sum(s[i - 1, j - 1], j)"}
    project.expect_finding(
        of("x[i, d], y[j, d], s[i, j], out[i]", steps, "Tensor x, Tensor y"),
        "warning: 'f' stores a temporary over [i, j], which is more than any of its arguments; 'opwright show' prints it",
    )


@pytest.mark.parametrize(
    ("shapes", "formula"),
    [
        ("x[b, i, d], y[b, j, d], out[b, i]", "sum(exp(-sum((x - y) ** 2, d)), j)"),
        ("x[i, d], y[j, d], out[j]", "logsumexp(sum(x * y, d), i)"),
        ("x[i, d], y[j, d], out[i, d]", "sum(softmax(sum(x * y, d), j) * y, j)"),
        ("x[i, d], y[j, d], out[]", {"s": "sum((x - y) ** 2, d)", "out": "mean(amin(s, j), i) + mean(amin(s, i), j)"}),
    ],
)  # fmt: skip
def test_no_stage_keeps_all_pairs(project, shapes, formula):
    run = project.check(of(shapes, formula, "Tensor x, Tensor y", "  backward : auto\n"))
    assert (run.status, run.findings) == (0, [])


def test_show_prints_the_sweeps_the_temporaries_and_what_is_saved(project, root):
    shown = project.run("show", "rms_norm", root / "examples" / "formulas" / "rows.yaml").stdout
    page = (root / "docs" / "formulas.md").read_text(encoding="utf-8")
    documented = page.partition("## How it runs")[2].partition("```text\n")[2].partition("```")[0]
    assert "".join(f"  {line}\n" for line in documented.splitlines()) in shown
    assert "backward: rms_norm_grad, which saves x, weight" in shown
    assert "weight_grad[d] = sum(out_grad * (x * t3), ...)" in shown


def test_a_contraction_is_a_matrix_product_in_the_gradient_too(project):
    text = of("x[m, k], y[k, n], out[m, n]", "tanh(sum(2 * x * y, k))", "Tensor x, Tensor y")
    shown = project.run("show", "f", project.write(text + "  backward : auto\n")).stdout
    assert shown.count("matmul of") == 4
