"""Cross entropy over sharded classes: the scores stay put, and a few numbers a sample move.

The numbers of the samples are float64 arrays, which keep the axis of classes with size one.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from opwright import _core, ops
from opwright._call.modes import NonFiniteError, check_nan_inf
from opwright._core import Tensor
from opwright._dtypes import DType, float32, float64, int64
from opwright._tensor.creation import tensor
from opwright.dist._collectives import memory_of
from opwright.dist._rules import Call, LocalCall, Plan, register_rule
from opwright.dist._standard_rules import Labels

_CLASS = "class"


@register_rule("CrossEntropyWithSoftmaxInferSpmd", "CrossEntropyWithSoftmaxGradInferSpmd")
def cross_entropy(call: Call) -> Plan:
    rank = len(call.shapes["softmax"])
    axis = call.attrs["axis"] % rank
    scores: Labels = [_CLASS if each == axis else each for each in range(rank)]
    loss = [None if each == _CLASS else each for each in scores]
    label = [each for each in loss if each is not None or len(call.shapes["label"]) == rank]
    axes = {"input": scores, "softmax": scores, "loss": loss}
    axes["label"] = scores if call.attrs["soft_label"] else label
    return Plan(axes, compute=functools.partial(_compute, call), together=True, complete=["loss"])


def _compute(call: Call, local: LocalCall) -> Any:
    if _CLASS not in local.ranges:
        return local.run()
    # On the way, infinities stand for classes that are impossible or elsewhere.
    with check_nan_inf(False), np.errstate(all="ignore"):
        share = _Share(call, local)
        results = (share.gradient(),) if call.is_gradient else share.softmax_and_loss()
        results = tuple(each.to(call.dtypes["softmax"]) for each in results)
    for each in results if _core.mode() & _core.CHECK_FINITE else ():
        try:
            ops.assign(each)
        except NonFiniteError:
            raise NonFiniteError(f"{call.name}: a result holds a NaN or an infinity") from None
    return results


class _Share:
    """One rank's classes, of which it may have none."""

    def __init__(self, call: Call, local: LocalCall) -> None:
        self._local, self._own = local, local.ranges[_CLASS]
        self._axis = call.attrs["axis"] % len(call.shapes["softmax"])
        self._is_soft, self._uses_softmax = call.attrs["soft_label"], call.attrs["use_softmax"]
        self._dtype: DType = float64 if call.dtypes["softmax"] is float64 else float32
        self._scores = local.inputs["softmax" if call.is_gradient else "input"].to(self._dtype)
        shape = self._scores.shape
        self._samples = (*shape[: self._axis], 1, *shape[self._axis + 1 :])
        if self._is_soft:
            self._weights = local.inputs["label"].to(self._dtype)
            return
        labels = ops.cast(local.inputs["label"], int64).numpy().reshape(self._samples)
        self._counts = labels != call.attrs["ignore_index"]
        self._expect_classes(call, labels[self._counts])
        self._is_here = self._counts & (labels >= self._own.start) & (labels < self._own.stop)
        self._target = tensor(np.where(self._is_here, labels - self._own.start, 0))

    def softmax_and_loss(self) -> tuple[Tensor, ...]:
        if not self._uses_softmax:
            loss = self._plain_call()[1].numpy() if self._own else np.zeros(self._samples)
            return ops.assign(self._scores), tensor(self._totals(loss)[0])
        softmax, largest, log_sum = self._own_softmax()
        overall = self._local.largest(_CLASS, tensor(np.fmax(largest, -np.inf))).numpy()
        is_impossible, is_top = largest == -np.inf, largest == overall
        mass = np.where(is_impossible, 0, np.exp(largest - overall + log_sum))
        # The largest score's term is counted apart, or a sum near one would lose the small ones.
        # If all classes are impossible, that gives NaN, as in one process.
        rest = np.where(is_top, np.expm1(log_sum), mass)
        tops, rest, *terms = self._totals(is_top, rest, *self._terms_of_loss(overall))
        rest += tops - 1
        surprise, weight, count = terms if self._is_soft else (terms[0], 1, self._counts)
        loss = np.where(count, surprise + weight * np.log1p(rest), 0)
        self._clear(softmax, is_impossible)
        return ops.multiply_(softmax, self._column(mass / (1 + rest))), tensor(loss)

    def gradient(self) -> Tensor:
        p, incoming = self._scores, self._local.inputs["loss_grad"].to(self._dtype)
        if not self._uses_softmax:
            return self._plain_call(loss_grad=incoming) if self._own else ops.assign(p)
        if self._is_soft:
            # Saved probabilities have been rounded, so they need not sum to one.
            weight, total = self._totals(self._sums(self._weights), self._sums(p))
            factor = self._column(weight / np.where(total == 0, 1, total))
            return ops.multiply_(ops.subtract_(p * factor, self._weights), incoming)
        own, gradient = self._at_target(p), ops.multiply(p, incoming).contiguous()
        self._put(gradient, 0)
        # 1 - p would cancel where p is near one, so there the other classes are added up.
        (rest,) = self._totals(self._sums(gradient))
        self._put(gradient, -np.where(own > 0.5, rest, _array(incoming) * (1 - own)))
        self._clear(gradient, ~self._counts)
        return gradient

    def _expect_classes(self, call: Call, labels: Any) -> None:
        """Every rank raises, even one that holds other samples."""
        classes = call.shapes["softmax"][self._axis]
        bad = labels[(labels < 0) | (labels >= classes)]
        self._local.raise_together(
            IndexError(
                f"{call.name}: label must hold classes in [0, {classes}) or ignore_index "
                f"({call.attrs['ignore_index']}), but holds {bad[0]}"
            )
            if bad.size
            else None
        )

    def _plain_call(self, **changed: Any) -> Any:
        """Without softmax, each class has a term of the loss, and a gradient, of its own."""
        changed["softmax" if changed else "input"] = self._scores
        if not self._is_soft:
            label = tensor(np.where(self._is_here, self._target.numpy(), -1))
            changed |= {"label": label, "ignore_index": -1}
        return self._local.run(**changed)

    def _own_softmax(self) -> tuple[Tensor, Any, Any]:
        """Over this rank's classes. Also the largest score, and log(sum(exp(score - that)))."""
        x, axis = self._scores, self._axis
        if not self._own:
            nothing = np.full(self._samples, -np.inf)
            return ops.assign(x), nothing, np.full(self._samples, np.nan)
        # The loss of the largest score is that logarithm, with all of its digits. Those matter only
        # if the loss is small, and so the label is there.
        at = ops.argmax(x, axis, True) if self._is_soft else self._target
        softmax, loss = ops.cross_entropy_with_softmax(x, at, axis=axis)
        largest, likeliest = (_array(ops.max(each, [axis], True)) for each in (x, softmax))
        is_there = _array(ops.take_along_axis(x, at, axis)) == largest
        return softmax, largest, np.where(is_there, _array(loss), -np.log(likeliest))

    def _terms_of_loss(self, largest: Any) -> tuple[Any, ...]:
        if not self._is_soft:
            return (np.where(self._is_here, largest - self._at_target(self._scores), 0),)
        # A class with no weight adds nothing, even if it is impossible.
        has_weight = self._weights != 0
        terms = ops.multiply_(self._column(largest) - self._scores, self._weights)
        terms = ops.where(has_weight, terms, ops.full((), 0, self._dtype))
        return self._sums(terms), self._sums(self._weights), self._sums(has_weight)

    def _totals(self, *addends: Any) -> list[Any]:
        """Over all classes, in one all-reduce."""
        stacked = tensor(np.stack(addends).astype("float64"))
        return list(self._local.total(_CLASS, stacked).numpy().copy())

    def _sums(self, values: Tensor) -> Any:
        return _array(ops.sum(values, [self._axis], None, True))

    def _column(self, values: Any) -> Tensor:
        return tensor(values, self._dtype)

    def _clear(self, values: Tensor, samples: Any) -> None:
        if self._own and samples.any():
            np.moveaxis(_memory(values), self._axis, -1)[samples.squeeze(self._axis)] = 0

    def _at_target(self, values: Tensor) -> Any:
        if not self._own:
            return np.zeros(self._samples)
        return _array(ops.take_along_axis(values, self._target, self._axis))

    def _put(self, values: Tensor, new: Any) -> None:
        """At the labels that are among this rank's classes."""
        if values.size:
            new = np.where(self._is_here, new, self._at_target(values))
            np.put_along_axis(_memory(values), self._target.numpy(), new, self._axis)


def _memory(fresh: Tensor) -> Any:
    """To write a few elements of a contiguous tensor, where an op would go over all of them."""
    return np.frombuffer(memory_of(fresh), fresh.dtype.name).reshape(fresh.shape)


def _array(values: Tensor) -> Any:
    return ops.cast(values, float64).numpy()
