"""Zeros that a formula's structure puts there, which must stay zeros when they meet an infinity."""

from __future__ import annotations

from collections.abc import Set

from opwright_gen.formula.graph import Graph, Term, walk

_GENTLE = ("input", "+", "-", "neg", "abs", "minimum", "maximum", "select", "read")
_KEEPING_ZEROS = ("select", "+", "-", "neg", "*", "/", "sum", "read", "scatter")


def is_steep(root: Term) -> bool:
    """Whether its value or its slope may be infinite or NaN at finite inputs."""

    def is_level(term: Term) -> bool:
        return term.uniform or term.is_truth or term.op == "number"

    def is_gentle(term: Term) -> bool:
        return term.op in _GENTLE or (term.op == "*" and any(map(is_level, term.args)))

    return not all(is_level(term) or is_gentle(term) for term in walk([root], is_level))


def split_zeros(graph: Graph, gradient: Term) -> tuple[Term, Term]:
    """A test under which a gradient is zero by construction, and its value elsewhere."""
    f, never = graph.apply, graph.constant(False)
    zero: dict[Term, Term] = {}
    for term in walk([gradient], lambda each: each.op not in _KEEPING_ZEROS):
        parts = [zero.get(arg, never) for arg in term.args]
        if term.op == "sum":
            zero[term] = graph.reduce("all", parts[0], parts[0].axes.intersection(term.over))
        elif term.op == "scatter" and term.fold == "sum":
            indices = [(each.axis, index) for each, index in term.targets]
            zero[term] = f("==", graph.scatter("sum", f("not", parts[0]), term.over, indices), 0)
        elif term.op == "read":
            is_other = graph.read(f("not", parts[0]), term.subscripts)
            is_shifted = any(subscript.steps for subscript, _ in term.subscripts)
            # A forward's state is a factor like any other, and not a gradient that has moved.
            is_shifted &= term.args[0].op != "scan"
            zero[term] = f("not", is_other) if is_shifted or parts[0] is not never else never
        elif term.op == "number":
            zero[term] = f("not", term.args[0])
        elif term.op == "select":
            zero[term] = _choose(graph, term.args[0], parts[1], parts[2])
        elif term.op in ("+", "-", "*") and parts != [never, never]:
            is_shared = parts[0] is parts[1]
            zero[term] = parts[0] if is_shared else f("or" if term.op == "*" else "and", *parts)
        elif term.op in ("neg", "/"):
            zero[term] = parts[0]
        else:
            zero[term] = graph.constant(True) if term.is_constant(0) else never
    value = gradient
    while value.op == "select" and any(arg.is_constant(0) for arg in value.args[1:]):
        value = value.args[2 if value.args[1].is_constant(0) else 1]
    return zero[gradient], value


def _choose(graph: Graph, test: Term, a: Term, b: Term) -> Term:
    """A choice between truths, in `and` and `or`, which drop what is known."""
    f = graph.apply
    if a is b:
        return a
    if a.is_constant(True) or b.is_constant(True):
        return f("or", test, b) if a.is_constant(True) else f("or", f("not", test), a)
    return f("or", f("and", test, a), f("and", f("not", test), b))


def unless_idle(graph: Graph, gradient: Term, product: Term) -> Term:
    """An output that nobody uses has a gradient of zeros, and must add nothing.

    Only a NaN is replaced, so that the product can still be differentiated by the gradient.
    """
    if not is_steep(product):
        return product
    return graph.select(graph.apply("idle", gradient, product), 0, product)


def without_idle_products(graph: Graph, outputs: list[Term], incoming: Set[Term]) -> list[Term]:
    """The same for a gradient written by hand, in each product with an incoming gradient."""
    if len(incoming) < 2:
        return outputs
    # For each rewritten term that is a multiple of an incoming gradient, that gradient.
    scaled = {each: each for each in incoming}

    def closed(term: Term) -> Term:
        return unless_idle(graph, scaled[term], term) if term in scaled else term

    def visit(term: Term, args: tuple[Term, ...]) -> Term | None:
        if term.op in ("+", "-"):
            return graph.apply(term.op, *map(closed, args))
        if term.op == "select":
            return graph.select(args[0], *map(closed, args[1:]))
        if term.op not in ("*", "/", "neg"):
            return term
        product = graph.apply(term.op, *args)
        factors = args if term.op == "*" else args[:1]
        if gradient := next((scaled[each] for each in factors if each in scaled), None):
            scaled[product] = gradient
        return product

    return [closed(each) for each in graph.rewrite(outputs, visit)]
