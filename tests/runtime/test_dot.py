"""opwright.to_dot."""

import shutil
from xml.etree import ElementTree

import pytest

import opwright
from opwright import ops

needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")


def leaf():
    return opwright.tensor([1.0, 2.0], dtype="float32", requires_grad=True)


def drawn_lines(dot):
    return [text.text for text in ElementTree.fromstring(dot._repr_svg_()).findall(".//{*}text")]


def test_each_node_appears_once_with_its_edges():
    x = leaf()
    y = ops.tanh(x)
    dot = opwright.to_dot(y * y, {"input": x})
    assert isinstance(dot, str)
    for label in ("leaf\\ninput: float32[2]", "tanh\\nfloat32[2]", "multiply\\nfloat32[2]"):
        assert dot.count(f'label="{label}"') == 1
    assert dot.count("->") == 3


def test_gradient_calls_lists_and_several_roots():
    a, b = ops.split(leaf(), [1, 1], 0)
    dot = opwright.to_dot([ops.tanh_grad(a, b), ops.concat([b, a], 0)])
    assert "tanh_grad" in dot
    assert '"out[1] as x[0]"' in dot


@needs_graphviz
@pytest.mark.parametrize("name", ['a"];b', "\\N\\", "<b>&amp;{|}", "naïve"])
def test_names_are_drawn_as_they_are(name):
    function = type(name, (opwright.Function,), {"forward": staticmethod(lambda ctx, x: x * 2)})
    x = leaf()
    lines = drawn_lines(opwright.to_dot(function.apply(x), {name: x}))
    assert {name, f"{name}: float32[2]"} <= set(lines)


@needs_graphviz
def test_unprintable_names_are_spelled_out():
    x = leaf()
    assert "\\x00\\ud800: float32[2]" in drawn_lines(opwright.to_dot(x, {"\0\ud800": x}))


def test_without_graphviz_there_is_only_text(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert opwright.to_dot(leaf())._repr_svg_() is None


def test_a_deep_graph():
    y = leaf()
    for _ in range(20_000):
        y = ops.tanh(y)
    assert opwright.to_dot(y).count("->") == 20_000


def test_bad_arguments():
    with pytest.raises(TypeError, match="tensor must be a Tensor, but is int"):
        opwright.to_dot(3)
    with pytest.raises(TypeError, match="names must be a dict"):
        opwright.to_dot(leaf(), ["x"])
    with pytest.raises(ValueError, match="has no graph"):
        opwright.to_dot(leaf().detach())
