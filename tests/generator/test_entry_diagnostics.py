"""One minimal input for each finding about a single entry. `»` marks where it must point."""
# ruff: noqa: E501

import pytest

from generator.entries import NO_KERNEL, formula, gradient, invoking, op


def default(text):
    return op(args=f"(Tensor x, {text})")


def sized(size):
    return op(args="(Tensor x, Tensor[] xs, float r, str s)", output=f"Tensor[](out){{{size}}}")


def kernel(**keys):
    return op(args="(Tensor x, int n)", kernel={"func": "f", **keys})


# fmt: off
ERRORS = [
    # What a gradient kernel promises.
    (op() + gradient(accumulates="»y_grad"), "'y_grad' is not an output of 'f_grad'; did you mean 'x_grad'?"),
    (op() + gradient(read_only_for="(»w -> x_grad)"), "'w' is not a tensor input of 'f_grad'"),
    (op() + gradient(**NO_KERNEL, formula="out_grad", accumulates="»x_grad"), "'accumulates' and 'read_only_for' describe a 'kernel'"),
    # The shape of a file and of an entry.
    ("»op : f\n", "expected a list of entries, each starting with '- op : NAME'"),
    (op() + "- »two words\n", "expected an entry that starts with 'op : NAME'"),
    ("- »opp : f\n  args : ()\n", "this entry has neither 'op' nor 'backward_op'; did you mean 'op'?"),
    (op() + "  »args : ()\n", "duplicate key 'args'; the first is on line 2"),
    ("- op : f\n»\targs : ()\n", "a tab cannot indent YAML; use spaces"),
    ("»```yaml\n" + op(), "invalid YAML: this is a Markdown fence; remove it"),
    ("- »[a] : b\n", "a key must be a plain word"),
    ("- »*other\n", "the alias '*other' has no finished anchor above"),
    ("- <<: »word\n", "'<<' can only merge a map"),
    (op(args=None).replace("op", "»op"), "this entry needs 'args', such as 'args : (Tensor x)'"),
    (op(output="").replace("output", "»output"), "this entry needs 'output', such as 'output : Tensor(out)'"),
    (op("").replace("op", "»op"), "this entry needs 'op', such as 'op : NAME'"),
    ("- »" + gradient(forward=None)[2:], "this entry needs 'forward', such as 'forward : NAME (Tensor x) -> Tensor(out)'"),
    (op() + "  »backward_op : g\n", "a new entry starts with '- '"),
    (op(doc="»[a]"), "expected text, but found a list"),
    (op(strided="»maybe"), "expected true or false, but found 'maybe'"),
    (op(kernel="»f"), "expected keys under 'kernel', such as 'func'"),
    (op(kernel={"param": "[x]"}).replace("kernel", "»kernel"), "'kernel' needs 'func'"),
    (op(kernel={"func": "»[]"}), "expected a kernel's name"),
    # Names and signatures.
    (op("f »g"), "expected the end of the value, but found 'g'"),
    (op("»2d"), "expected a name, but found '2'"),
    (op("»é"), "expected a name, but found 'é'"),
    (op("»_f"), "an op's name cannot start with '_', which marks private names"),
    (op(args="»Tensor x"), "expected '(', but found 'Tensor'"),
    (op(args="(Tensor »x"), "expected ',' or ')', but found the end of the value"),
    (op(args="(Tensor x\n    »int n)"), "expected ',' or ')', but found 'int'"),
    (op(args="'(Tensor»)'"), "expected a name after 'Tensor', but found ')'"),
    (op(args=">\n    (Tensor x,\n    »flaot r)"), "unknown type 'flaot'; did you mean 'float'?"),
    (op(args="(Tensor x, int »x)"), "duplicate argument 'x'"),
    (op(args="(Tensor lambda, int »lambda_)"), "duplicate argument 'lambda_'"),
    (op(args="(int n, Tensor »x)"), "tensors come before attributes, but 'x' follows 'n'"),
    (op() + gradient(args="(Tensor out_grad, int »needs = 0)"), "'needs' collides with the keyword that every gradient function has"),
    (op(output="Tensor, Tensor(»out)"), "duplicate output 'out'"),
    (op(output="»tensor(out)"), "an output is a Tensor or a Tensor[], not 'tensor'; did you mean 'Tensor'?"),
    (op(output="Tensor(out)»{2}"), "only a Tensor[] has a size"),
    (op(output="Tensor[](»out)"), "a list output needs a size, as in 'Tensor[](out){x.size()}'"),
    # Defaults.
    (op(args="(Tensor x = »{})"), "a tensor has no default; list it under 'optional'"),
    (default("int n = »)"), "expected a value, but found ')'"),
    (default("int n = »1.5"), "expected a value of type int, but found 1.5"),
    (default("bool b = »2"), "expected a value of type bool, but found 2"),
    (default('Scalar s = »"one"'), "expected a value of type Scalar, but found 'one'"),
    (default("int n = »{1}"), "expected a value of type int, not a list"),
    (default("int n = »INT64_MAX"), "this number does not fit the type int"),
    (default(f"float r = »{'9' * 320}"), "this number is too large"),
    (default("int n = 1 »/ 0"), "this '/' has no value"),
    (default("int n = 1 »<< 99"), "this '<<' has no value"),
    (default("int n = »f(1)"), "expected a constant"),
    (default("int n = »INT_MAXX"), "unknown constant 'INT_MAXX'; did you mean 'INT_MAX'?"),
    (default("str s = »NCHW"), "unknown constant 'NCHW'; a string needs quotes"),
    (default("DataType t = »DataType::FLAOT32"), "unknown dtype 'FLAOT32'; did you mean 'FLOAT32'?"),
    # Sizes.
    (sized("»r"), "a list's size must be an integer"),
    (sized("»xss.size()"), "'xss' is not an argument of 'f'; did you mean 'xs'?"),
    (sized("xs.»sise()"), "a Tensor[] has no 'sise()'; did you mean 'size'?"),
    (sized("s »+ 1"), "only arithmetic on numbers, sizes and shapes is supported here"),
    # Keys that name arguments and outputs.
    (op(optional="»xx"), "'xx' is not a tensor input or output of 'f'; did you mean 'x'?"),
    (op(intermediate="»x"), "'x' is not an output of 'f'"),
    (op(intermediate="»out"), "at least one output must not be an intermediate"),
    *((op(**{key: "»y"}), "'y' is not a tensor input of 'f'") for key in ("no_need_buffer", "mutates", "zero_grad")),
    *((op(data_transform={key: "»y"}), "'y' is not a tensor input of 'f'") for key in ("skip_transform", "support_trans_dtype")),
    (op(infer_meta={"func": "M", "param": "[x, »y]"}), "'y' is not an argument of 'f'"),
    (op(dtypes="»float"), "unknown dtype 'float'; did you mean 'floats'?"),
    (op(mutates="»x", no_need_buffer="x"), "only a kernel that is given the data of 'x' can mutate it"),
    (op(inplace="(x», out)"), "expected '->', but found ','"),
    (op(inplace="(»y -> out)"), "'y' is not a tensor input of 'f'"),
    (op(view="(x -> »outt)"), "'outt' is not an output of 'f'; did you mean 'out'?"),
    (op(inplace="(x -> out), (x -> »out)"), "duplicate 'inplace' output 'out'"),
    (op(args="(Tensor[] x)", view="(»x -> out)"), "'view' pairs a list with a single tensor"),
    # Kernels.
    *((kernel(**{key: "»y"}), "'y' is not an argument of 'f'") for key in ("param", "data_type", "backend", "layout")),
    (kernel(data_type="»n"), "'data_type' takes a tensor or a DataType, not 'n'"),
    (kernel(backend="»n"), "'backend' takes a tensor or a Place, not 'n'"),
    (op("»f", kernel={"func": "f", "data_type": "3"}), "'data_type' takes a tensor or a DataType"),
    (kernel(func="f{»dence -> dense}"), "unknown layout 'dence'; did you mean 'dense'?"),
    (kernel(func="»f{dense, dense -> dense}"), "'f' has layouts for 2 inputs and 1 outputs, but 'f' has 1 and 1"),
    (op("»f", inplace_kernel="true"), "'inplace_kernel' needs both 'kernel' and 'inplace'"),
    # What implements an entry.
    (op("»f", **NO_KERNEL), "'f' needs 'kernel', 'formula', 'composite' or 'invoke'"),
    (op() + gradient("»g", **NO_KERNEL), "'g' needs 'kernel', 'formula', 'composite' or 'invoke'"),
    (op("»f", invoke="g(x)"), "'f' has both 'kernel' and 'invoke'; keep one"),
    (op("»f", infer_meta=None), "'f' needs 'infer_meta' or 'shapes' to describe its outputs"),
    (op(backward="»auto"), "'backward : auto' needs a 'formula' or an op's 'composite' to differentiate"),
    (formula("x", args="(Tensor[] x)", output="Tensor(»out)"), "a formula over lists gives lists; write 'Tensor[](out)'"),
    (formula("x", output="Tensor[](»out){2}"), "the formula takes no list, so 'out' cannot be one"),
    (formula("x", args="(Tensor[] x)", output="Tensor[](out){»2}"), "'out' is as long as the formula's lists; leave its size out, or write 'x.size()'"),
    (formula("x", args="(Tensor[] »x)", output="Tensor[](out)", optional="x"), "a formula over lists needs one that is not optional"),
    (formula("x", args="(Tensor[] »x)", shapes="x[d], out[d]"), "'shapes' describes single tensors, but 'x' is a list"),
    (op() + gradient(**NO_KERNEL, args="(Tensor[] out_grad)", output="Tensor(»x_grad)", formula="out_grad"), "'x_grad' is summed to the shape of 'x', which must be in 'args'"),
    (op() + gradient(**NO_KERNEL, args="(Tensor x, Tensor[] out_grad)", formula="out_grad", composite="»g(x)"), "a formula over lists is its own composite rule"),
    (formula("x", "»f", args="(Tensor[] x)", output="Tensor[](out)", infer_meta={"spmd_rule": "R"}), "a formula over lists splits each member in its own way; remove 'spmd_rule'"),
    (formula("1", "»f", args="()"), "a formula needs at least one tensor input"),
    (formula("x", view="(»x -> out)"), "a formula's output cannot be a view"),
    (formula("»x", output="Tensor(a), Tensor(b)").replace("formula", "invoke : g(x)\n  formula"), "with several outputs, 'formula' maps each name to its own"),
    (invoking("g(»y)"), "'y' is not an argument of 'f'"),
    (invoking("»g(x, a)", output="Tensor(a), Tensor(b)"), "'g' must be given each output once, or none of them"),
    (invoking("g(x, out)", output="Tensor[](»out)"), "the list 'out' needs a size"),
]

WARNINGS = [
    (op() + "    »force_backend : x\n", "unknown key 'force_backend'; did you mean 'backend'?"),
    (op() + "    »traits : x\n", "unknown key 'traits'; it does not belong under 'kernel'"),
    (op() + "  »composite : g(x)\n", "'composite' belongs in a backward_op; it is ignored"),
    (default("DataType t = »DataType::COMPLEX64"), "opwright has no dtype COMPLEX64, so 't' has no default"),
    (default("Place p = »GPUPlace()"), "opwright has no place GPUPlace, so 'p' has no default"),
    (kernel(data_type="»DataType::UINT16"), "opwright has no dtype UINT16, so 'data_type' is ignored"),
    (formula("x", infer_meta={"func": "»M"}), "a formula needs no 'infer_meta'; it is ignored"),
    (op() + gradient(composite="r(»x = 1, out_grad, x_grad)"), "a call takes no default; it is ignored"),
    (invoking("g(x)", inplace="(»x -> out)"), "'inplace' is ignored beside 'invoke'"),
    (op() + gradient(inplace="(»grad_out -> x_grad)"), "'grad_out' is not a tensor input of 'f_grad'; a gradient's 'inplace' is not used"),
    ("»- op : f\n  inputs : {x : X}\n", "this file declares no op, only notes on ops; it is skipped"),
]
# fmt: on


@pytest.mark.parametrize(("text", "message"), ERRORS, ids=[each[1] for each in ERRORS])
def test_error(project, text, message):
    project.expect_finding(text, f"error: {message}")


@pytest.mark.parametrize(("text", "message"), WARNINGS, ids=[each[1] for each in WARNINGS])
def test_warning(project, text, message):
    project.expect_finding(text, f"warning: {message}")


def test_a_finding_shows_its_line_and_a_caret(project):
    assert project.check(op(optional="x, yy")).stdout.splitlines()[:3] == [
        "ops.yaml:8:17: error: 'yy' is not a tensor input or output of 'f'",
        "  optional : x, yy",
        "                ^",
    ]


def test_the_caret_stays_under_its_place_in_a_long_line(project):
    args = ", ".join(f"int a{index}" for index in range(200))
    _, line, caret = project.check(op(args=f"({args}, innt n)")).stdout.splitlines()[:3]
    assert len(line) <= 160 and line[caret.index("^") :].startswith("innt")


def test_one_run_reports_every_key_entry_and_file_in_order(project):
    project.write(op(args="(Tensr x, flaot r)", dtypes="x") + op("g", inplace="x"), "a.yaml")
    project.write("- op : [\n", "b.yaml")
    project.write(formula("y", "h"), "c.yaml")
    places = [each.partition(": ")[0] for each in project.run("check", ".").findings]
    assert [each.rpartition(":")[0] for each in places] == [
        *("./a.yaml:2", "./a.yaml:2", "./a.yaml:8", "./a.yaml:16", "./b.yaml:2", "./c.yaml:4")
    ]


def test_invalid_yaml_suggests_quoting(project):
    (finding,) = project.check(op(doc="note: this")).findings
    assert finding.startswith("ops.yaml:8:13: error: invalid YAML: mapping values")
    assert finding.endswith("quote a value that holds ': '")


def test_keys_for_paddles_compiler_pass_silently(project):
    rules = {"func": "M", "spmd_rule": "S", "local_shape": "out", "global_shape": "out"}
    text = op(traits="pir::A, b::C", interfaces="d::E", infer_meta=rules)
    assert project.check(text).stdout == "checked 1 op and 0 gradients\n"
