"""When a formula cannot do without an optional input.

An absent input reads as zero, which is right only where it is added or subtracted, or where it
stands in for what a shifted read finds outside its tensor.
"""

from __future__ import annotations

from opwright_gen.formula.graph import Graph, Term, walk
from opwright_gen.model import GRAD, Entry


def refusals(graph: Graph, entry: Entry, outputs: tuple[Term, ...]) -> tuple[tuple[str, Term], ...]:
    """Optional inputs, each with a test on the arguments under which its absence is an error."""
    found = []
    for name in (str(arg.name) for arg in entry.inputs if arg.name in entry.optional):
        # A gradient that is absent really is zero.
        if entry.is_backward and name.endswith(GRAD):
            continue
        pairs = zip(entry.outputs, outputs, strict=True)
        roots = [term for each, term in pairs if not entry.is_backward or each.name != name + GRAD]
        test = graph.apply("and", graph.leaf("absent", name, True), _misread(graph, name, roots))
        if not test.is_constant(False):
            found.append((name, test))
    return tuple(found)


def _pads(select: Term) -> bool:
    """Whether it is like `h0 if t == 0 else h[t - 1]`."""
    test, *branches = select.args
    reads = (t for t in walk(branches, lambda each: each.op != "select") if t.op == "read")
    shifted = {each.axis for read in reads for each, _ in read.subscripts if each.steps}
    return any(term.op == "position" and term.value in shifted for term in walk([test]))


def _misread(graph: Graph, name: str, roots: list[Term]) -> Term:
    """The test under which the roots, without that input, would read it as more than an addend."""
    absent, never = graph.leaf("absent", name, True), graph.constant(False)
    roots = graph.rewrite(roots, lambda term, _: graph.constant(True) if term is absent else None)

    def any_of(tests: list[Term]) -> Term:
        result = never
        for test in dict.fromkeys(tests):
            result = graph.apply("or", result, test)
        return result

    def chosen(term: Term, table: dict[Term, Term]) -> Term:
        test, a, b = term.args
        if test.uniform:
            return graph.select(test, table[a], table[b])
        return any_of([table[a], table[b]])

    # Under which test each term is the input itself, and under which it has misread it.
    bare: dict[Term, Term] = {}
    misread: dict[Term, Term] = {}
    for term in walk(roots):
        bare[term] = graph.constant(term.op == "input" and term.value == name)
        reads = [misread[arg] for arg in term.args]
        if term.op == "select":
            bare[term] = never if _pads(term) else chosen(term, bare)
            reads = [reads[0], bare[term.args[0]], chosen(term, misread)]
        elif term.op in ("neg", "read", "detach"):
            bare[term] = bare[term.args[0]]
            reads += [bare[index] for index in term.args[1:]]
        # `w != w` only lets a NaN through.
        elif term.op not in ("+", "-") and not (term.op == "!=" and len(set(term.args)) == 1):
            reads += [bare[arg] for arg in term.args]
        misread[term] = any_of(reads)
    return any_of([table[root] for root in roots for table in (bare, misread)])
