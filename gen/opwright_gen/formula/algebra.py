"""Terms seen as products and sums, however their author ordered and bracketed them."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from opwright_gen.formula.graph import Graph, Term

# How far a view looks into a term, and so how many parts it can have.
_DEPTH = 5
_ORDINARY = 1e30


@dataclass
class Product:
    coefficient: float = 1.0
    # Each factor with its exponent, which is not zero.
    powers: dict[Term, int] = field(default_factory=dict)

    def times(self, other: Product, exponent: int = 1) -> Product:
        powers = dict(self.powers)
        for factor, power in other.powers.items():
            powers[factor] = powers.get(factor, 0) + power * exponent
        coefficient = self.coefficient * other.coefficient**exponent
        return Product(coefficient, {factor: n for factor, n in powers.items() if n})

    def with_factor(self, factor: Term, exponent: int = 1) -> Product:
        return self.times(Product(1.0, {factor: 1}), exponent)

    def scaled(self, number: float) -> Product:
        return self.times(Product(number))

    @property
    def sole_factor(self) -> Term | None:
        return next(iter(self.powers)) if list(self.powers.values()) == [1] else None

    def term(self, graph: Graph) -> Term:
        result = graph.constant(self.coefficient)
        for factor, power in sorted(self.powers.items(), key=lambda item: item[1] < 0):
            raised = graph.apply("pow", factor, abs(power))
            result = graph.apply("*" if power > 0 else "/", result, raised)
        return result


def product_of(term: Term, depth: int = _DEPTH) -> Product:
    whole = Product(1.0, {term: 1})
    if term.op == "constant":
        found = Product(float(term.amount))
    elif not depth or term.op not in ("*", "/", "neg", "power"):
        return whole
    elif term.op == "power" and isinstance(term.value, int):
        found = Product().times(product_of(term.args[0], depth - 1), term.value)
    elif term.op == "neg":
        found = product_of(term.args[0], depth - 1).scaled(-1)
    else:
        left, right = (product_of(arg, depth - 1) for arg in term.args)
        found = left.times(right, 1 if term.op == "*" else -1)
    is_ordinary = 1 / _ORDINARY < abs(found.coefficient) < _ORDINARY
    return found if is_ordinary else whole


def addends_of(term: Term, depth: int = _DEPTH) -> list[Product]:
    product = product_of(term)
    inner = product.sole_factor
    if not depth or inner is None or inner.op not in ("+", "-"):
        return [product]
    left, right = (addends_of(arg, depth - 1) for arg in inner.args)
    right = [each.scaled(1 if inner.op == "+" else -1) for each in right]
    return [each.scaled(product.coefficient) for each in left + right]


def total(graph: Graph, terms: list[Term]) -> Term:
    result, *others = [each for each in terms if not each.is_constant(0)] or [graph.constant(0)]
    for each in others:
        result = graph.apply("+", result, each)
    return result


def are_opposite(a: Term, b: Term) -> bool:
    return product_of(a) == product_of(b).scaled(-1)


def exponent_of(graph: Graph, factor: Term) -> Term | None:
    """u, if the factor is exp(u) or another positive number's power."""
    if factor.op == "exp":
        return factor.args[0]
    if factor.op == "pow" and factor.args[0].op == "constant":
        if 0 < (base := factor.args[0].amount) < math.inf:
            return graph.apply("*", math.log(base), factor.args[1])
    return None
