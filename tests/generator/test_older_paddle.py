"""The forms and the flaws of Paddle's older releases."""

import re

from generator.entries import NO_KERNEL, gradient, op

LISTS = op(
    args="(Tensor[] x)", output="Tensor, Tensor[]{x.size()}, Tensor[]{x.size()}", backward="f_grad"
)
LINE = "f (Tensor[] x) -> Tensor(out), Tensor[](cache), Tensor[](shapes)"


def functions(files):
    return re.findall(r"def (\w+)", files["__init__.pyi"])


def test_outputs_with_no_name_and_a_size_that_names_an_input_not_taken(project):
    args, output = "(Tensor[] shapes, Tensor out_grad)", "Tensor[](x_grad){x.size()}"
    project.write(LISTS + gradient(forward=LINE, args=args, output=output))
    files = project.generate("ops.yaml", "--strict")
    assert functions(files) == ["f", "f_grad"]
    assert "-> out, out_1, out_2" in project.run("show", "f", "ops.yaml").stdout
    assert any('"x_grad", int64_t(shapes.size())' in text for text in files.values())


def test_a_key_for_the_compiler_may_be_repeated(project):
    assert project.check(op(traits="a::B") + "  traits : c::D\n").findings == []


def test_an_infer_meta_beside_invoke_may_name_an_argument_that_is_gone(project):
    stale = {**NO_KERNEL, "infer_meta": {"func": "M", "param": "[x]"}, "invoke": "f(out_grad)"}
    text = op(backward="f_grad") + gradient(args="(Tensor out_grad)", **stale)
    assert functions(project.output_of(text)) == ["f", "f_grad"]


def test_a_misspelt_attribute_in_a_legacy_file_leaves_that_gradient_out(project):
    project.write(op(args="(Tensor x, float beta = 1.0)", backward="f_grad"), "y/legacy_ops.yaml")
    project.write(gradient(args="(Tensor out_grad, float bete = 1.0)"), "y/legacy_backward.yaml")
    assert "'f_grad' is left out" in project.run("check", "y").stdout
    assert any("f_grad: left out" in text for text in project.generate("y").values())


def test_flawed_entries_of_paddles_files_are_left_out_and_never_guessed(project):
    twice = op("g", optional="x") + "  optional : out\n"
    project.write(op("same", optional="x") + "  optional : x\n" + twice, "y/legacy_ops.yaml")
    project.write(op(), "y/a/static_ops.yaml")
    project.write(op(strided="true"), "y/b/static_ops.yaml")
    assert functions(project.generate("y")) == ["same"]


def test_the_role_of_a_file_decides_between_entries(project):
    for name in ("onednn", "update_ops", "static_ops", "z_ops"):
        project.write(op(args=f"(Tensor {name})"), f"y/{name}.yaml")
        assert f"def f({name}: " in project.generate("y")["__init__.pyi"]
