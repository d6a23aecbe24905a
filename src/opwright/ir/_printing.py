"""A graph as text, and as a picture."""

from __future__ import annotations

from opwright._call.boxed import members
from opwright._tensor.dot import Digraph, Dot
from opwright.ir._graph import Graph, Value


def to_text(graph: Graph) -> str:
    lines = [f"{value!r} = constant" for value in graph.used_constants()]
    lines += map(repr, (*graph, graph.end))
    return "\n  ".join([f"program({', '.join(map(repr, graph.inputs))}):", *lines])


def to_dot(graph: Graph) -> Dot:
    picture = Digraph("program")
    sources: dict[Value, str] = {}
    for kind, values in (("input", graph.inputs), ("constant", graph.used_constants())):
        for value in values:
            sources[value] = f"value{value._number}"
            picture.node(sources[value], f"{kind} %{value._number}", shape="ellipse")
    for index, op in enumerate((*graph, graph.end)):
        name = f"op{index}"
        picture.node(name, "\n".join([op._qualified_name, *op._unusual_attributes()]))
        for value in members(op._inputs):
            picture.edge(sources[value], name, repr(value))
        sources.update(dict.fromkeys(members(op._outputs), name))
    return picture.text()
