"""A picture of the autograd graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from opwright import _core
from opwright._core import Tensor
from opwright._tensor import dot


def to_dot(tensor: Tensor | Sequence[Tensor], names: Mapping[str, Tensor] | None = None) -> str:
    """The recorded graph behind one tensor or several, as DOT text that notebooks draw.

    `names` labels tensors in the graph, as in `{"weight": w}`.
    """
    roots = list(tensor) if isinstance(tensor, list | tuple) else [tensor]
    if not isinstance(names, Mapping | None):
        raise TypeError(f"to_dot: names must be a dict, but is {type(names).__name__}")
    tensors = [_checked("tensor", root) for root in roots]
    named = {str(key): _checked(f"names[{key!r}]", value) for key, value in (names or {}).items()}
    named = {name: value for name, value in named.items() if value.requires_grad}
    nodes, ends = _core.describe_graph([*tensors, *named.values()])
    results = set(ends[: len(tensors)])
    labels = dict(zip(ends[len(tensors) :], named, strict=True))
    by_id = {node["id"]: node for node in nodes}

    graph = dot.Digraph("autograd")
    for node in nodes:
        lines = [_title(node)]
        slots = [(node["id"], slot) for slot in range(len(node["outputs"]))]
        for slot, output in zip(slots, node["outputs"], strict=True):
            if output["dtype"] is not None:
                name = labels.get(slot, output["name"] if len(slots) > 1 else "")
                lines.append(_describe(name, output, node["place"]))
        colour = "palegreen" if results.intersection(slots) else "white"
        graph.node(
            f"n{node['id']}",
            "\n".join(lines),
            style="filled" if node["op"] else "filled,rounded",
            fillcolor=colour if node["op"] else "lightblue",
        )
        for argument, source, position in node["inputs"]:
            outputs = by_id[source]["outputs"]
            label = f"{outputs[position]['name']} as {argument}" if len(outputs) > 1 else argument
            graph.edge(f"n{source}", f"n{node['id']}", label)
    return graph.text()


def _checked(argument: str, value: object) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"to_dot: {argument} must be a Tensor, but is {type(value).__name__}")
    return value


def _title(node: dict[str, Any]) -> str:
    if node["library"] in ("", "opwright", "python"):
        return node["op"] or "leaf"
    return f"{node['library']}.{node['op']}"


def _describe(name: str, output: dict[str, Any], place: str) -> str:
    parts = [f"{name + ': ' if name else ''}{output['dtype']}{list(output['shape'])}"]
    if place != "cpu":
        parts.append(f"on {place}")
    if output["hooks"]:
        parts.append(f"{output['hooks']} hook{'s' * (output['hooks'] > 1)}")
    if output["retained"]:
        parts.append("retains grad")
    return ", ".join(parts)
