"""Slips that would build and then mean something else. `»` marks where each finding must point."""
# ruff: noqa: E501

import pytest

from generator.entries import NO_KERNEL, formula, gradient, invoking, op

BETA = "(Tensor x, double beta = 1.0)"
SCALED = formula("beta * x", args=BETA, backward="f_grad")
TWO = op(args="(Tensor x, Tensor y)")
BOTH = {"args": "(Tensor x, Tensor y, Tensor out_grad)", "output": "Tensor(x_grad), Tensor(y_grad)"}


def taking(attributes, **keys):
    return gradient(args=f"(Tensor x, Tensor out_grad, {attributes})", **keys)


def second(line, attributes="", outputs="Tensor(grad_x)"):
    args = f"(Tensor grad_x_grad{attributes})"
    forward = f"f_grad ({line}) -> {outputs}"
    return gradient("f_double_grad", forward=forward, args=args, output="Tensor(grad_out_grad)")


def own_default(name, meant, of="f"):
    return f"'{name}' would always have its default, as '{of}' has no such attribute; call it '{meant}', or add '{meant}' to 'args' beside it"


def misordered(first, then, order="x, y, out_grad, x_grad, y_grad"):
    return f"'composite' has '{first}' before '{then}', but a rule is given ({order}); use that order, here and in the C++"


def swapped(ours, theirs, order):
    return f"'forward' has '{ours}' where 'f_grad' has '{theirs}'; they are matched by position, so keep its order ({order})"


TAG = "YAML reads a leading '!' as a tag, and drops it; write 'not' in a formula, and quote any other value"
JOINED = "YAML joins these lines, so this comment would hide the rest of the formula; start the value with '|'"
DIFFER = "is also declared at ops.yaml:1:8, and they differ; remove or rename one"
FRACTION = "this '/' is between integers, so it drops the fraction; write '1.0 * a / b'"
LOWER = "Tensor x, Tensor grad_out"

# fmt: off
ERRORS = [
    # Attributes.
    *((SCALED + taking(f"double »{name} = 2.0"), own_default(name, "beta")) for name in ("betta", "Beta", "beta_", "bete", "gain")),
    (op(args=BETA) + taking("int »beat = 3"), own_default("beat", "beta")),
    (op(args=BETA) + taking("Scalar »gain = 1"), own_default("gain", "beta")),
    (op(args="(Tensor x, int axis)") + taking("int64_t »dim = 0"), own_default("dim", "axis")),
    (op(args=BETA) + taking("double »betta = 2.0", forward=f"f {BETA} -> Tensor"), own_default("betta", "beta")),
    (TWO + taking("double »y = 1.0"), "'y' would always have its default, as it is a tensor in 'f'; take it as one, or rename it"),
    (op(args=BETA) + taking("double beta") + second(f"{LOWER}, double beta", ", double »betta = 2.0"), own_default("betta", "beta", "f_grad")),
    (op(args=BETA) + taking("double beta") + second(f"{LOWER}, double b", ", double »beta = 2.0"), own_default("beta", "b", "f_grad")),
    (op(args=BETA) + gradient() + second(LOWER, ", double »beta = 1.0"), "'beta' would always have its default, as 'f_grad' does not pass 'beta' on; add 'beta' to its 'args'"),
    (SCALED + taking("int »gain = 1"), own_default("gain", "beta")),
    (formula("n * x", args="(Tensor x, int n = 2)", backward="f_grad") + taking("int »k = 3"), own_default("k", "n")),
    # Fractions.
    *((op(args=f"(Tensor x, {each})"), FRACTION) for each in ("double k = 1 »/ 2", "Scalar k = 2.0 * (1 »/ 3)", "float[] k = {1, -3 »/ 2}")),
    *((invoking(f"scale(x, {each})"), FRACTION) for each in ("1 »/ 2", "1 »/ 2 * x.numel()")),
    # Orders.
    (op() + gradient() + second("Tensor »grad_out, Tensor x"), swapped("grad_out", "x", "x, out_grad")),
    (op(args="(Tensor x, int a, int b)") + taking("int a, int b") + second(f"{LOWER}, int »b, int a"), swapped("b", "a", "x, out_grad, a, b")),
    (TWO + gradient(**BOTH) + second("Tensor x, Tensor y, Tensor grad_out", outputs="Tensor(»grad_y), Tensor(grad_x)"), swapped("grad_y", "x_grad", "x_grad, y_grad")),
    (TWO + gradient(**BOTH, composite="r(»y, x, out_grad, x_grad, y_grad)"), misordered("y", "x")),
    (TWO + gradient(**BOTH, composite="r(x, y, out_grad, »y_grad, x_grad)"), misordered("y_grad", "x_grad")),
    (TWO + gradient(**BOTH, composite="r(x, »out_grad, y)"), misordered("out_grad", "y")),
    (invoking("g(x, »b = 1)", args="(Tensor x, int b)"), "a call takes its arguments by position; give only the value"),
    # Keys.
    *((op() + f"  »{key} : x\n", f"unknown key '{key}'; did you mean '{meant}'?") for key, meant in {
        "backwards": "backward", "Backward": "backward", "zero-grad": "zero_grad", "in_place": "inplace",
        "noNeedBuffer": "no_need_buffer", "veiw": "view", "dtype": "dtypes",
    }.items()),
    (op() + "    »datatype : x\n", "unknown key 'datatype'; did you mean 'data_type'?"),
    (op(infer_meta={"func": "M", "»params": "[x]"}), "unknown key 'params'; did you mean 'param'?"),
    (op(data_transform={"»skip_transforms": "x"}), "unknown key 'skip_transforms'; did you mean 'skip_transform'?"),
    (op() + "  »data_type : x\n", "unknown key 'data_type'; it belongs under 'kernel'"),
    (op() + "  »params : [x]\n", "unknown key 'params'; 'param' belongs under 'infer_meta' or 'kernel'"),
    (op(infer_meta={"func": "M", "»data_type": "x"}), "unknown key 'data_type'; it belongs under 'kernel'"),
    (op() + "    »optional : x\n", "unknown key 'optional'; it does not belong under 'kernel'"),
    (op() + "    »backward : f_grad\n", "unknown key 'backward'; it does not belong under 'kernel'"),
    (formula({"out": "x", "»zero_grad": "x"}), "no output uses the step 'zero_grad'; as a key, it does not belong under 'formula'"),
    (op("g") + invoking("g(x)", "»f") + gradient(), "'f' would have the gradient of 'g', and not 'f_grad'; add 'backward : f_grad'"),
    # Keys that would have no effect.
    (invoking("g(x)") + "  »composite : r(x)\n", "'composite' belongs in a backward_op; here the gradient would be that of the invoked op"),
    (op("g") + invoking("g(x)", zero_grad="»x"), "'zero_grad' needs a 'backward', as the gradient is otherwise that of 'g'"),
    (invoking("g(x)", "f_", inplace="(»x -> out)"), "'f_' would not write to its input, as 'invoke' cannot; give it a 'kernel' or a 'formula'"),
    (op(kernel={"func": "f", "param": "[x, »DataType::UINT16]"}), "opwright has no dtype UINT16"),
    # Two entries.
    (invoking("g(x, 2)") + invoking("g(x, 3)", "»f"), f"'f' {DIFFER}"),
    (invoking("g(x, 1 / 2)") + invoking("g(x, 1.0 / 2)", "»f"), f"'f' {DIFFER}"),
    (op() + gradient("»f"), f"'f' {DIFFER}"),
    (gradient() + op() + gradient("»f_grad", kernel={"func": "other"}), f"'f_grad' {DIFFER}".replace("1:8", "1:17")),
    # YAML's own syntax.
    *((formula(text), TAG) for text in ("»! (x > 0)", "»!x + 1", "»!(x)+x", "»!!x + 1")),
    (formula({"out": "»! (x > 0)"}), TAG),
    (op(optional="»! [x]"), TAG),
    (formula("»&x + 1"), "YAML reads '&x' as an anchor, and drops it; remove the '&'"),
    (op(no_need_buffer="[»&x]"), "YAML reads '&x' as an anchor, and drops it; remove the '&'"),
    (formula(">\n    x  »# the input\n    + 1"), JOINED),
    (formula('"x  »# the input\n    + 1"'), JOINED),
    (op(args="(Tensor x, Tensor y)", data_transform="{skip_transform : x, »y}"), "unknown key 'y'; between braces, quote a value that holds a comma"),
    (op(kernel={"func": "f", "param": '[x, »""]'}), """YAML drops these quotes; write a string as '"text"'"""),
    (op() + "  << : {strided : true}\n  »<< : {dtypes : all}\n", "duplicate key '<<'; merge several as '<< : [*a, *b]'"),
    (op() + "  << : {dtypes : all, »dtypes : bool}\n", "duplicate key 'dtypes'; the first is on line 8"),
    (op(args="(Tensor[] x)") + gradient(args="(Tensor out_grad)", output="Tensor[](x_grad){»xs.size()}"), "'xs' is not an argument of 'f_grad'; did you mean 'x'?"),
]

MEANT = {
    "an attribute of its own": op(args=BETA) + taking("int axis = -1"),
    "one beside the forward's": SCALED + taking("double beta, double betas = 1.0"),
    "one with another default": op(args="(Tensor x, int flag = 0)") + taking("int unsetflag = 1"),
    "divisions that are meant": op(args="(Tensor x, int a = 7 / 2, double b = 4 / 2, double c = 1.0 / 2, Scalar(int) d = 7 / 2)"),
    "renames at a higher order": op() + gradient() + second("Tensor input, Tensor grad_out"),
    "a comment after a formula": formula("x + 1  # shifted"),
    "comments in a literal block": formula("|\n    x  # the input\n    + 1"),
    "a comment that ends a folded block": formula(">\n    x\n    + 1  # shifted"),
    "a standard tag": formula("!!str x + 1"),
    "an anchor that is used": formula("&square x * x") + formula("*square", "g"),
    "a step with a key's name": formula({"view": "x + 1", "out": "view * x"}),
    "a rule with no kernel": TWO + gradient(**BOTH, **NO_KERNEL, composite="r(x, y, out_grad, x_grad, y_grad)"),
}
# fmt: on


@pytest.mark.parametrize(("text", "message"), ERRORS, ids=[each[1][:60] for each in ERRORS])
def test_a_slip_is_an_error(project, text, message):
    project.expect_finding(text, f"error: {message}")


@pytest.mark.parametrize("text", MEANT.values(), ids=MEANT)
def test_what_only_looks_like_a_slip_loads(project, text):
    assert project.check(text).findings == []


@pytest.mark.parametrize("name", ["b", "legacy_ops", "fused_ops"])
def test_different_entries_in_two_files_are_an_error(project, name):
    project.write(op(support_dygraph_mode="true"), "yaml/a.yaml")
    project.write(op(support_dygraph_mode="true", strided="true"), f"yaml/{name}.yaml")
    run = project.run("generate", "yaml", "--out", "out")
    assert run.status == 1 and "they differ; remove or rename one" in run.stderr
    assert project.read() == {}
