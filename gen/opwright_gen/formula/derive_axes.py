"""Reverse-mode differentiation over named axes. The gradient is again in the language.

A term's gradient may lack some of the term's axes, along which it is then the same. A test may vary
along an axis that is summed later, so a conditional makes its branches' gradients zero at once, and
those zeros are kept whatever they are multiplied by.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from opwright_gen.formula.derive import OpCall, is_flat
from opwright_gen.formula.functions import derivatives
from opwright_gen.formula.graph import ACROSS, REDUCTIONS, Graph, State, Subscript, Term, walk
from opwright_gen.formula.loops import after_loop, make_loop, reads_state, scans_of
from opwright_gen.formula.segments import Segments
from opwright_gen.formula.zeros import split_zeros

# These only move a gradient about, and so keep its zeros.
_LINEAR = ("+", "-", "neg", "select", "sum", "mean", "read")
_DEPTH = 4


def backpropagate_over_axes(graph: Graph, seeds: Iterable[tuple[Term, Term]]) -> dict[Term, Term]:
    """The inputs' gradients, from a gradient for each of some terms."""
    with_axes = ((root, seed, seed.axes) for root, seed in seeds)
    return _backpropagate(graph, with_axes, lambda term: term.op == "input")


def _backpropagate(
    graph: Graph, seeds: Iterable[tuple[Term, Term, frozenset[str]]], is_end: Callable[[Term], bool]
) -> dict[Term, Term]:
    gradients: dict[Term, Term] = {}

    def add(target: Term, part: Term | None, axes: frozenset[str]) -> None:
        if part is not None and not is_flat(target):
            part, before = _summed(graph, part, axes - target.axes), gradients.get(target)
            gradients[target] = graph.apply("+", before, part) if before else part

    for seed in seeds:
        add(*seed)
    terms = walk(gradients, lambda each: is_flat(each) or is_end(each))
    for term in sorted(terms, key=lambda each: -each.index):
        if term.op == "loop":
            given = [gradients.pop(each, None) for each in scans_of(graph, term)]
            for target, total in _through_loop(graph, term, given):
                add(target, total, target.axes)
        elif term in gradients and term.op != "scan" and not is_end(term):
            parts = _parts(graph, term, gradients.pop(term))
            for target, part in zip(term.args, parts, strict=False):
                add(target, part, _operand_space(term))
    return gradients


def _summed(graph: Graph, part: Term, over: frozenset[str], depth: int = _DEPTH) -> Term:
    """A statistic of the row is taken out of the sum, which then need not wait for it."""
    f, (a, *rest) = graph.apply, part.args or [part]
    if depth and over & part.axes and not part.is_exact:
        if part.op == "neg":
            return f("neg", _summed(graph, a, over, depth - 1))
        if part.op in ("+", "-") and all(_statistic_of(each, over) for each in part.args):
            return f(part.op, *(_summed(graph, each, over, depth - 1) for each in part.args))
        if statistic := _statistic_of(part, over):
            other = rest[0] if statistic is a else a
            # The sum of nothing is zero, although the statistic of nothing may be NaN.
            statistic = graph.select(f("==", graph.size(over), 0), 0, statistic)
            return f("*", statistic, graph.reduce("sum", other, over))
    return graph.reduce("sum", part, over)


def _statistic_of(term: Term, over: frozenset[str]) -> Term | None:
    """Its factor, if it is a product with something that has been reduced over these very axes."""
    for factor in term.args if term.op == "*" else ():
        below = () if factor.axes & over else walk([factor], lambda each: each.op in REDUCTIONS)
        if any(each.op in REDUCTIONS and over == set(each.over) for each in below):
            return factor
    return None


def _parts(graph: Graph, term: Term, g: Term) -> Iterable[Term | None]:
    f, select, x = graph.apply, graph.select, term.args[0]
    if term.op == "scatter":
        return [_of_scattered(graph, term, g)]
    if term.op in _LINEAR:
        if term.op == "select":
            return [None, select(x, g, 0), select(x, 0, g)]
        if term.op == "read":
            return [adjoint_of_read(graph, term, g)]
        if term.op in ("sum", "mean"):
            return [g if term.op == "sum" else f("/", g, graph.size(term.over))]
        return derivatives(graph, term, g)
    is_zero, value = split_zeros(graph, g)
    parts: Iterable[Term | None]
    if term.op == "softmax":
        # Each element's gradient reaches its whole row.
        value = g if is_zero.axes.intersection(term.over) else value
        is_zero = graph.reduce("all", is_zero, is_zero.axes.intersection(term.over))
        parts = [f("*", term, f("-", value, graph.reduce("sum", f("*", value, term), term.over)))]
    elif isinstance(segments := term.value, Segments):

        def total(addend: Term) -> Term:
            return segments.gather(graph, segments.scatter(graph, "sum", addend, index), index)

        index = term.args[1]
        parts = [f("*", term, f("-", g, total(f("*", g, term))))]
        if not is_zero.is_constant(False):
            is_zero = f("==", total(f("not", is_zero)), 0)
    elif term.op == "logsumexp":
        parts = [f("*", value, f("decay", f("-", x, term)))]
    elif term.op in ("amax", "amin"):
        ties = f("==", x, term)
        share = f("/", value, graph.reduce("sum", ties, term.over))
        parts = [select(ties, share, select(f("isnan", term), term, 0))]
    elif (term.op == "*" and x is term.args[1]) or (term.op == "power" and term.value == 2):
        # The factor goes with the gradient, which often has fewer axes.
        parts = [f("*", f("*", 2, value), x)]
    elif isinstance(term.value, OpCall):
        parts = term.value.derivatives(term, value)
    else:
        parts = derivatives(graph, term, value)
    return [part and select(is_zero, 0, part) for part in parts]


def _of_scattered(graph: Graph, scatter: Term, g: Term) -> Term:
    f, select, x = graph.apply, graph.select, scatter.args[0]
    if scatter.fold == "sum":
        return graph.read(g, scatter.targets)
    top = graph.read(scatter, scatter.targets)
    ties = f("==", x, top)
    indices = [(each.axis, index) for each, index in scatter.targets]
    count = graph.scatter("sum", ties, scatter.over, indices)
    share = f("/", graph.read(g, scatter.targets), graph.read(count, scatter.targets))
    is_zero, _ = split_zeros(graph, graph.read(g, scatter.targets))
    return select(is_zero, 0, select(ties, share, select(f("isnan", top), top, 0)))


def _through_loop(
    graph: Graph, loop: Term, given: list[Term | None]
) -> Iterator[tuple[Term, Term]]:
    """The gradient of each term that a loop takes from outside.

    The gradient of each read of a state is a state of a linear loop that runs the other way.
    """

    def is_end(term: Term) -> bool:
        return reads_state(term) or not term.is_open

    f = graph.apply
    reads = list(filter(reads_state, walk(loop.args, lambda each: is_flat(each) or is_end(each))))
    states = [State(f"#{loop.index}.{read.index}", tuple(sorted(read.axes))) for read in reads]
    has_zeros = any(not split_zeros(graph, g)[0].is_constant(False) for g in given if g)
    seeds = []
    for body, own, total in zip(loop.args, loop.loop.states, given, strict=True):
        for read, state in zip(reads, states, strict=True):
            if read.args[0].value == own:
                part = adjoint_of_read(graph, read, graph.leaf("state", state))
                total = f("+", total, part) if total else part
        if total:
            # Steps that no output uses may hold NaNs, and only the value tells which they are.
            total = graph.select(f("unused", total), 0, total) if has_zeros else total
            seeds.append((body, total, frozenset(own.axes)))
    found = _backpropagate(graph, seeds, is_end)
    bodies = [found.pop(read, graph.constant(0)) for read in reads]
    terms = after_loop(graph, loop, [*bodies, *found.values()])
    bodies, parts = terms[: len(reads)], terms[len(reads) :]
    turned = loop.loop._replace(is_backwards=not loop.loop.is_backwards, states=tuple(states))
    return zip(found, after_loop(graph, make_loop(graph, turned, bodies), parts), strict=True)


def _operand_space(term: Term) -> frozenset[str]:
    """The axes of what it passes to its operand, which may be level along some of them."""
    if term.op == "read":
        return term.args[0].axes.union(subscript.axis for subscript, _ in term.subscripts)
    if term.op == "scatter":
        return frozenset(term.over).union(*(arg.axes for arg in term.args))
    return term.axes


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
