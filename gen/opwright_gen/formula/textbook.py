"""Respells what textbooks write, such as log(1 + exp(x)), so that it neither overflows nor cancels.

This comes before differentiation, so gradients of every order and their composite rules gain too.
Each function here gives None for a term that it has no better spelling of.
"""

from __future__ import annotations

import math

from opwright_gen.formula.algebra import (
    Product,
    addends_of,
    are_opposite,
    exponent_of,
    product_of,
    total,
)
from opwright_gen.formula.functions import tanh_slope
from opwright_gen.formula.graph import ACROSS, Graph, Term, walk
from opwright_gen.formula.zeros import is_steep

_BASES = {"log": math.e, "log1p": math.e, "log2": 2, "log10": 10}
_GROWING = ("exp", "expm1", "pow", "sinh", "cosh")
_BOUNDING = ("sigmoid", "tanh", "logaddexp", "log")


def respell(graph: Graph, term: Term) -> Term:
    """The term's own arguments have been respelt already."""
    if term.uniform:
        return term
    if term.op in ("+", "-"):
        return _difference(graph, addends_of(term)) or term
    if term.op == "/" and term.args[1].op == "sum" and term.args[1].args[0] is term.args[0]:
        if exponent := exponent_of(graph, term.args[0]):
            return graph.reduce("softmax", exponent, term.args[1].over)
    if term.op in ("*", "/", "power"):
        product = product_of(term)
        return _masked(graph, term, product) or _fraction(graph, product) or term
    if term.op == "pow" and term.args[0].is_constant(math.e):
        return graph.apply("exp", term.args[1])
    if term.op in _BASES:
        inner = term.args[0]
        if term.op == "log1p":
            inner = respell(graph, graph.apply("+", 1, inner))
        if natural := _logarithm(graph, inner):
            return graph.apply("/", natural, math.log(_BASES[term.op]))
    return term


def _difference(graph: Graph, addends: list[Product]) -> Term | None:
    """1 - exp(u) and its like, times any common factor."""
    if len(addends) != 2:
        return None
    for first, second in (addends, addends[::-1]):
        ratio = second.times(first, -1)
        if len(ratio.powers) == 1 and (better := _one_plus(graph, ratio)):
            # Dividing by it must not have made the function appear.
            if ratio.powers.keys() <= second.powers.keys():
                return first.times(better).term(graph)
    a, b = (each.sole_factor for each in addends)
    if a and b and a.op == b.op == "exp" and are_opposite(a.args[0], b.args[0]):
        function = {1.0: "cosh", -1.0: "sinh"}.get(addends[1].coefficient / addends[0].coefficient)
        if function:
            return graph.apply("*", 2 * addends[0].coefficient, graph.apply(function, a.args[0]))
    return None


def _one_plus(graph: Graph, addend: Product) -> Product | None:
    ((factor, power),) = addend.powers.items()
    if len(factor.args) != 1 or factor.uniform:
        return None
    f, u, sign = graph.apply, factor.args[0], addend.coefficient

    def form(coefficient: float, function: str, scale: float, exponent: int = 1) -> Product:
        return Product(coefficient, {f(function, f("*", scale, u)): exponent})

    match (sign, factor.op, power):
        case (-1, "exp", 1):
            return form(-1, "expm1", 1)
        case (-1, "sigmoid", 1):
            return form(1, "sigmoid", -1)
        case (-2, "sigmoid", 1):
            return form(-1, "tanh", 0.5)
        case (1 | -1, "tanh", 1):
            return form(2, "sigmoid", 2 * sign)
        case (-1, "tanh", 2):
            return product_of(tanh_slope(f, u))
        case (1 | -1, "erf", 1):
            return form(1, "erfc", -sign)
        case (-1, "erfc", 1):
            return form(1, "erf", 1)
        case (-1, "normal_cdf", 1):
            return form(1, "normal_cdf", -1)
        case (-1, "cos", 1):
            return form(2, "sin", 0.5, 2)
        case (-1, "cosh", 1):
            return form(-2, "sinh", 0.5, 2)
    return None


def _masked(graph: Graph, term: Term, product: Product) -> Term | None:
    """A product with a test is a choice, in which only an input's NaN gets past the test."""
    masks = [f for f, n in product.powers.items() if f.op == "number" and n > 0 and not f.uniform]
    others = Product(1.0, {f: n for f, n in product.powers.items() if f not in masks})
    if not masks or not is_steep(rest := others.term(graph)):
        return None
    keep = graph.constant(True)
    for mask in masks:
        keep = graph.apply("and", keep, mask.args[0])
    for leaf in walk([rest], lambda each: each.op in ACROSS):
        if leaf.op in ("input", *ACROSS) and not leaf.is_truth:
            keep = graph.apply("or", keep, graph.apply("!=", leaf, leaf))
    return graph.select(keep, term, 0)


def _log_of_exponential(graph: Graph, product: Product) -> Term | None:
    exponents = [exponent_of(graph, factor) for factor in product.powers]
    if product.coefficient <= 0 or None in exponents:
        return None
    pairs = zip(product.powers.values(), exponents, strict=True)
    parts = [graph.apply("*", power, each) for power, each in pairs if each]
    return total(graph, [*parts, graph.constant(math.log(product.coefficient))])


def _log_of_sum(graph: Graph, addends: list[Product]) -> Term | None:
    """For a sum of exponentials and positive numbers."""
    logs = [log for each in addends if (log := _log_of_exponential(graph, each))]
    if len(logs) < len(addends):
        return None
    result, *others = sorted(logs, key=lambda each: each.uniform)
    for each in others:
        result = graph.apply("logaddexp", result, each)
    return result


def _fraction(graph: Graph, given: Product) -> Term | None:
    """Quotients of exponentials, as sigmoids and tanh."""
    if given.coefficient == 1 and (sole := given.sole_factor) and sole.op in ("sinh", "cosh"):
        return sole
    product = given
    for factor, power in given.powers.items():
        if factor.op in ("+", "-") and not factor.uniform:
            for _ in range(min(-power, 8)):
                product = _divided(graph, product, factor)
    product = _merged(graph, _paired(graph, product))
    if product.powers == given.powers:
        return None
    growing = [factor for factor in product.powers if _grows(factor)]
    if not growing or (len(growing) == 1 and growing[0].op == "exp" and _is_lone(product)):
        return product.term(graph)
    return _distributed(graph, given)


def _grows(factor: Term) -> bool:
    terms = walk([factor], lambda each: each.uniform or each.op in _BOUNDING)
    return any(each.op in _GROWING and not each.uniform for each in terms)


def _is_lone(product: Product) -> bool:
    """Whether no sigmoid, which may vanish, has to make up for the product's exponential."""
    return all(factor.op != "sigmoid" for factor in product.powers)


def _divided(graph: Graph, product: Product, divisor: Term) -> Product:
    """With one power of a sum of exponentials taken out of its denominator."""
    f, addends = graph.apply, addends_of(divisor)
    whole = _log_of_sum(graph, addends)
    if whole is None:
        return product
    product = product.with_factor(divisor)
    above = {factor for factor, power in product.powers.items() if power > 0}
    shares = [each for each in addends if each.powers and each.powers.keys() <= above]
    if not any(factor.op == "exp" for factor in above):
        shares += [each for each in addends if not each.powers]
    if not shares:
        return product.with_factor(f("exp", f("neg", whole)))
    own = _log_of_exponential(graph, shares[0])
    rest = _log_of_sum(graph, [each for each in addends if each is not shares[0]])
    assert own and rest
    share = f("sigmoid", total(graph, [own, f("neg", rest)]))
    return product.times(shares[0], -1).with_factor(share)


def _paired(graph: Graph, product: Product) -> Product:
    """With the factors joined that make a bounded function together."""
    f = graph.apply
    for a in list(product.powers):
        for b in list(product.powers):
            m, n = product.powers.get(a, 0), product.powers.get(b, 0)
            if m <= 0 or len(a.args) != 1 or len(b.args) != 1:
                continue
            u, v = a.args[0], b.args[0]
            if (a.op, b.op) == ("sinh", "cosh") and n < 0 and (u is v or are_opposite(u, v)):
                joined = f("tanh", u)
            elif a.op in ("exp", "expm1") and b.op == "sigmoid" and n > 0 and are_opposite(u, v):
                joined = f("sigmoid", u) if a.op == "exp" else f("tanh", f("*", 0.5, u))
            else:
                continue
            pair = Product(1.0, {a: -1, b: -1 if n > 0 else 1, joined: 1})
            product = product.times(pair, min(m, abs(n)))
    return product


def _merged(graph: Graph, product: Product) -> Product:
    """With its exponentials, and each cosh that divides it, as one exponential."""
    f = graph.apply
    logs = {
        factor: f("*", power, factor.args[0] if factor.op == "exp" else f("log_cosh", *factor.args))
        for factor, power in product.powers.items()
        if not factor.uniform and (factor.op == "exp" or (factor.op == "cosh" and power < 0))
    }
    if len(logs) < 2 and all(product.powers[factor] > 0 for factor in logs):
        return product
    others = {factor: power for factor, power in product.powers.items() if factor not in logs}
    merged = f("exp", total(graph, list(logs.values())))
    return Product(product.coefficient, others).with_factor(merged)


def _distributed(graph: Graph, product: Product) -> Term | None:
    """A sum of exponentials over another, as a sum of fractions."""
    sums = [f for f, n in product.powers.items() if n == 1 and f.op in ("+", "-") and _grows(f)]
    if len(sums) != 1:
        return None
    rest = product.with_factor(sums[0], -1)
    parts = [_fraction(graph, rest.times(each)) for each in addends_of(sums[0])]
    return None if None in parts else total(graph, [each for each in parts if each])


def _logarithm(graph: Graph, inner: Term) -> Term | None:
    f, product = graph.apply, product_of(inner)
    if (sole := product.sole_factor) and sole.op == "expm1" and abs(product.coefficient) == 1:
        u = sole.args[0]
        if product.coefficient < 0:
            return _log_one_minus_exp(graph, u)
        return f("+", u, _log_one_minus_exp(graph, f("neg", u)))
    logs = {factor: _log_of_positive(graph, factor) for factor in product.powers}
    if not any(logs.values()):
        return _log_of_other_sum(graph, inner) if inner.op in ("+", "-") else None
    parts = [f("*", product.powers[factor], log) for factor, log in logs.items() if log]
    others = {factor: power for factor, power in product.powers.items() if not logs[factor]}
    return total(graph, [*parts, f("log", Product(product.coefficient, others).term(graph))])


def _log_of_positive(graph: Graph, factor: Term) -> Term | None:
    f = graph.apply
    if factor.op == "sigmoid":
        return f("neg", f("logaddexp", f("neg", factor.args[0]), 0))
    if factor.op == "sum" and (exponent := exponent_of(graph, factor.args[0])):
        return graph.reduce("logsumexp", exponent, factor.over)
    if factor.op == "softmax":
        return f("-", factor.args[0], graph.reduce("logsumexp", factor.args[0], factor.over))
    # Only a shifted read can leave its tensor, and be zero.
    if factor.op == "read" and not any(each.steps for each, _ in factor.subscripts):
        whole = _log_of_positive(graph, factor.args[0])
        return whole and graph.read(whole, factor.subscripts)
    if factor.op == "cosh":
        return f("log_cosh", factor.args[0])
    if factor.op in ("+", "-"):
        return _log_of_sum(graph, addends_of(factor))
    return exponent_of(graph, factor)


def _log_one_minus_exp(graph: Graph, u: Term) -> Term:
    f = graph.apply
    near_zero, far = f("log", f("neg", f("expm1", u))), f("log1p", f("neg", f("exp", u)))
    return graph.select(f(">", u, -math.log(2)), near_zero, far)


def _log_of_other_sum(graph: Graph, inner: Term) -> Term | None:
    f, (a, b) = graph.apply, inner.args
    b = b if inner.op == "+" else f("neg", b)
    for first, second in ((a, b), (b, a)):
        if first.is_constant(1):
            return f("log1p", second)
        if second.op == "sqrt":
            square, addends = Product().times(product_of(first), 2), addends_of(second.args[0])
            if addends in ([square, Product()], [Product(), square]):
                return f("asinh", first)
    return None
