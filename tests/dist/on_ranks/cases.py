"""Compares a call and its gradients with one process's, however the inputs are placed."""

import itertools
import random

import numpy as np

import opwright
import samples
from dist.on_ranks.common import all_placements, assert_same, place
from frameworks.bridged import flat
from opwright import dist, ops


class Case:
    """A call, as a function of its tensors."""

    def __init__(self, name, args):
        self.op, self.args = getattr(ops, name), args
        self.tensors = []
        for argument, given in zip(opwright.schema(self.op).arguments, args, strict=False):
            for each in flat(samples.convert([given])):
                if isinstance(each, opwright.Tensor):
                    each.requires_grad = argument.differentiable and each.dtype.is_floating
                    self.tensors.append(each)

    def __call__(self, tensors):
        remaining = iter(tensors)
        opwright.seed(0)
        return flat(self.op(*samples.convert(self.args, lambda _: next(remaining))))

    def results(self, tensors, order):
        """The outputs, and for each order the gradient of each input that has one."""
        outputs = self(tensors)
        leaves = [each for each in tensors if each.requires_grad]
        levels, live = [], [each for each in outputs if each.requires_grad]
        live = live[-1:] if self.op is ops.cross_entropy_with_softmax else live[:1]
        for remaining in reversed(range(order if live else 0)):
            loss = ops.add_n([ops.sin(each.to_dense()).sum().to("float64") for each in live])
            if remaining or order == 1:
                level = opwright.grad(loss, leaves, create_graph=bool(remaining), allow_unused=True)
            else:
                loss.backward()
                level = [each.grad for each in leaves]
            levels.append(level)
            live = [each for each in level if each is not None]
        return outputs, leaves, levels

    def check(self, mesh, combinations, order):
        copies = [place(each, mesh, None) for each in self.tensors]
        outputs, _, levels = self.results(copies, order)
        for combination in combinations:
            placed = [place(t, mesh, p) for t, p in zip(self.tensors, combination, strict=True)]
            found, leaves, found_levels = self.results(placed, order)
            for a, b in zip(found, outputs, strict=True):
                assert_same(a, b, combination)
            for found_level, level in zip(found_levels, levels, strict=True):
                for source, a, b in zip(leaves, found_level, level, strict=True):
                    assert (a is None) == (b is None), combination
                    if a is not None:
                        assert a.placements == source.placements, combination
                        assert_same(a, b, combination)


def combinations(tensors, mesh, limit):
    """All, or a sample where there are more than `limit`. None stands for a plain tensor."""
    plain = [None] * (mesh.size == dist.world_size())
    options = [[*all_placements(each, mesh), *plain] for each in tensors]
    if np.prod([len(each) for each in options], dtype=float) <= limit:
        found = itertools.product(*options)
    else:
        chooser = random.Random(repr([each.shape for each in tensors]))
        found = ([chooser.choice(each) for each in options] for _ in range(limit))
    return [each for each in found if any(each)]
