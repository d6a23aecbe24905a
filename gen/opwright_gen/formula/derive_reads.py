"""The gradient of a read: a read the other way, a sum or a scatter."""

from __future__ import annotations

from opwright_gen.formula.graph import ACROSS, Graph, Subscript, Term, walk


def _read_in_parts(
    graph: Graph, read: Term, g: Term, inverse: list[tuple[Subscript, Term]], window: set[str]
) -> Term:
    """`g` at the inverse of `read`, with no need to store it for every place in the window."""
    moved = {subscript.axis for subscript, _ in inverse}

    def is_whole(term: Term) -> bool:
        is_apart = term.op in (*ACROSS, "call") or not term.args
        return is_apart or term.axes.isdisjoint(window) or term.axes.isdisjoint(moved)

    def visit(term: Term, _: tuple[Term, ...]) -> Term | None:
        if not is_whole(term):
            return None
        if term.op == "read" and term.subscripts == read.subscripts:
            return term.args[0]
        return term if term.axes.isdisjoint(moved) else graph.read(term, inverse)

    if is_whole(g) or g.is_open:
        return graph.read(g, inverse)
    (inside,) = graph.rewrite([g], visit, is_whole)
    factors = [
        t for t in walk([g], lambda t: is_whole(t) or t.op != "*") if is_whole(t) or t.op != "*"
    ]
    is_filter = all(is_whole(each) and each.op != "read" for each in factors) and all(
        each.op == "input" or each.uniform for each in factors if each.axes.isdisjoint(moved)
    )
    # Weights times a read are zero outside already.
    return (
        inside if is_filter else graph.select(graph.read(graph.constant(True), inverse), inside, 0)
    )


def adjoint_of_read(graph: Graph, read: Term, g: Term) -> Term:
    """For each element of the read's operand, the sum of `g` over the places that read it."""
    f = graph.apply
    is_here, inverse, indices = graph.constant(True), [], []
    summed = set(read.axes - (read.args[0].axes - {each.axis for each, _ in read.subscripts}))
    for subscript, term in read.subscripts:
        if term.axes & summed:
            indices.append((subscript.axis, term))
            continue
        if not subscript.steps:
            is_here = f("and", is_here, f("==", graph.leaf("position", subscript.axis), term))
            continue
        (own, sign), *others = subscript.steps
        steps = ((subscript.axis, sign), *((axis, -sign * each) for axis, each in others))
        inverse.append((Subscript(own, steps), f("*", -sign, term)))
        summed.remove(own)
    is_window = bool(inverse) and not g.is_truth and len(inverse) == len(read.subscripts)
    moved = _read_in_parts(graph, read, g, inverse, summed) if is_window else graph.read(g, inverse)
    addend = graph.select(is_here, moved, 0)
    if indices:
        return graph.scatter("sum", addend, summed, indices)
    return graph.reduce("sum", addend, summed)
