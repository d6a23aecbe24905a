"""Every way of computing an op's gradient must give the same, right, answer."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

import opwright
from opwright import _core, ops
from opwright._call.schema import sibling
from opwright.testing._by_hand import check_into, check_unread_inputs
from opwright.testing._comparison import compare
from opwright.testing._conditions import GUARDING_ENDS, GUARDING_STARTS, fail, stage
from opwright.testing._crashes import first_to_crash
from opwright.testing._differences import first_mismatch, random_like
from opwright.testing._subject import Subject, Tensors, dense_results, flatten, stem, unflatten
from opwright.testing._trial import Trial

# With more gradients than this, only each one alone and each one left out are tried.
_MOST_FOR_ALL_MASKS = 5


def is_exact(op: Callable[..., Any], order: int) -> bool:
    """Whether its gradient of that order is meant to be the derivative."""
    described = opwright.schema(op)
    if described.inexact_gradient:
        return False
    gradient = sibling(op, described.backward)
    return order == 1 or gradient is None or is_exact(gradient, order - 1)


def check_differences(trial: Trial, is_made_up: bool = False) -> None:
    """`is_made_up` says that the point is not the caller's, and so may lie on a kink."""
    if not (trial.names and is_exact(trial.subject.op, trial.order)):
        return
    seeds = trial.seeds
    # Each output alone as well, as the others' gradients are then absent.
    has_several = trial.order == 1 < len(seeds) and not is_made_up
    alone = [{name: seed} for name, seed in seeds.items()] if has_several else []
    for chosen in (seeds, *alone):
        if found := first_mismatch(trial.function, trial.inputs, trial.names, chosen, is_made_up):
            fail(found if chosen is seeds else f"{found} (of {next(iter(chosen))} alone)")


def check_composite(trial: Trial, expected: Tensors, create_graph: bool) -> None:
    with stage("the composite rule, against the kernel at order 1"):
        with opwright.composite_gradients():
            compare(trial.evaluate(), expected)
        compare(trial.evaluate(create_graph), expected)


def check_masks(trial: Trial, expected: Tensors) -> None:
    choices = [list(itertools.compress(trial.names, mask)) for mask in _masks(len(trial.names))]
    _expect_null_checks(trial, choices)
    for names in choices:
        with stage(f"order 1, with only the gradients of {names} needed"):
            found = trial._replace(names=names).under(GUARDING_STARTS)
            compare(found, {name: expected[name] for name in found})
    if trial.subject.schema.forward:
        _check_needs(trial.subject, trial.inputs)
    elif trial.names:
        with stage("preparing a direct call of the gradient"):
            direct = _direct_call(trial)
        if direct:
            _check_needs(direct, direct.inputs)


def _expect_null_checks(trial: Trial, choices: list[list[str]]) -> None:
    gradient = sibling(trial.subject.op, trial.subject.schema.backward)
    if len(trial.names) < 2 or gradient is None or opwright.schema(gradient).has_formula:
        return
    trials = [trial._replace(names=names) for names in choices]
    crashed = first_to_crash([functools.partial(each.under, GUARDING_STARTS) for each in trials])
    if crashed is not None:
        with stage(f"order 1, with only the gradients of {choices[crashed]} needed"):
            fail("the gradient crashes; one that is not needed is a null pointer, so test for that")


def _masks(count: int) -> list[tuple[bool, ...]]:
    if count <= _MOST_FOR_ALL_MASKS:
        return list(itertools.product((False, True), repeat=count))
    return [
        tuple((i == k) == on for i in range(count)) for k in range(count) for on in (True, False)
    ]


def _direct_call(trial: Trial) -> Subject | None:
    """The call of the gradient function."""
    subject = trial.subject
    gradient = sibling(subject.op, subject.schema.backward)
    if gradient is None:
        return None
    outputs = subject.whole().results(trial.inputs)
    flat = flatten(list(outputs), list(outputs.values()))
    floating = {name: each for name, each in flat.items() if each.dtype.is_floating}
    seeds = random_like(floating, np.random.default_rng(0))
    seeds |= {
        n: ops.sparse_mask_as(seed, flat[n])
        for n, seed in seeds.items()
        if flat[n].layout != "dense"
    }
    bound = subject.bind(trial.inputs)
    values, count = [bound[name] for name in subject.arguments], len(subject.tensor_names)
    known = {
        "input": values[:count],
        "attribute": values[count:],
        "output": list(outputs.values()),
        "output_grad": [unflatten(name, like, seeds) for name, like in outputs.items()],
    }
    passed = [each for each in opwright.schema(gradient).arguments if each.role.origin in known]
    return Subject(gradient, (), {a.name: known[a.role.origin][a.role.position] for a in passed})


def _check_needs(gradient: Subject, inputs: Tensors) -> None:
    def call(mask: tuple[bool, ...]) -> Tensors:
        with GUARDING_ENDS.applied():
            return dense_results(_core.call_as_autograd(gradient.results, inputs, needs=mask))

    outputs = [each.name for each in gradient.schema.outputs]
    # A gradient that is sized by an absent list cannot be asked for.
    possible = [
        gradient.values.get(each.role.name or "", ()) is not None
        for each in gradient.schema.outputs
    ]
    with stage(f"a direct call of {gradient.schema.name}"):
        everything = call(tuple(possible))
    for mask in _masks(len(outputs)):
        mask = tuple(a and b for a, b in zip(mask, possible, strict=True))
        with stage(f"{gradient.schema.name} with needs={mask}"):
            wanted = list(itertools.compress(outputs, mask))
            expected = {name: each for name, each in everything.items() if stem(name) in wanted}
            compare(call(mask), expected)
        if len(wanted) == 1:
            check_unread_inputs(gradient, inputs, mask, expected)
    check_into(gradient, inputs, tuple(possible))
