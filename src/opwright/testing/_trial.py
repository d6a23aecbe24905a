"""A function at one point, with the gradients to send back, to be run under any conditions."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from opwright.testing._comparison import first_index
from opwright.testing._conditions import Conditions, fail
from opwright.testing._differences import Function, leaves, next_order, pull_back, random_like
from opwright.testing._subject import Subject, Tensors, as_array, copies, stem


class Trial(NamedTuple):
    subject: Subject
    function: Function
    inputs: Tensors
    # The inputs whose gradients are taken, and the incoming gradients by output.
    names: list[str]
    seeds: Tensors
    order: int = 1

    @classmethod
    def forward(cls, subject: Subject, inputs: Tensors) -> Trial:
        return cls(subject, subject, inputs, [], {})

    @classmethod
    def of(cls, subject: Subject, inputs: Tensors, with_gradients: bool) -> Trial:
        names = subject.differentiable_inputs(inputs) if with_gradients else []
        outputs = subject.differentiable_outputs(inputs) if names else {}
        seeds = random_like(outputs, np.random.default_rng(0))
        return cls(subject, subject, inputs, names if seeds else [], seeds)

    def next_order(self) -> Trial:
        """Its function is this one's gradient, whose incoming gradients count as inputs."""
        renamed = {name: f"{name}_grad (incoming at order {self.order})" for name in self.seeds}
        function = next_order(self.function, self.names, renamed)
        inputs = self.inputs | {renamed[name]: seed for name, seed in self.seeds.items()}
        names = [*self.names, *renamed.values()]
        seeds = random_like(function(leaves(inputs, names)), np.random.default_rng(self.order))
        return Trial(self.subject, function, inputs, names, seeds, self.order + 1)

    def evaluate(self, create_graph: bool = False) -> Tensors:
        """The outputs and the gradients, under the names that failures use."""
        point = leaves(self.inputs, self.names)
        outputs = self.function(point)
        seeds = self.seeds if self.names else {}
        gradients = pull_back(outputs, point, self.names, seeds, create_graph)
        return {f"output {name}": each for name, each in outputs.items()} | {
            f"the gradient of input {name}": each for name, each in gradients.items()
        }

    def comparable(self, results: Tensors) -> Tensors:
        """Without intermediate integers, which may be the bytes of floats, rounded any way."""
        private = {
            f"output {each.name}" for each in self.subject.schema.outputs if each.intermediate
        }
        return {n: t for n, t in results.items() if t.dtype.is_floating or stem(n) not in private}

    def under(self, conditions: Conditions) -> Tensors:
        """As `evaluate`, on copies that are guarded as the conditions say."""
        with Conditions(edge=conditions.edge).applied():
            fresh = self._replace(inputs=copies(self.inputs), seeds=copies(self.seeds))
        inspection = conditions.applied()
        with inspection:
            found = fresh.evaluate()
        if inspection.suspects_race and conditions.order != "stepped":
            self.under(conditions._replace(order="stepped"))
        # The runtime protects the inputs of kernels, and a function that `invoke` names is none.
        if conditions.protects_inputs and not self.subject.schema.kernels:
            _expect_unchanged(fresh.inputs, self.inputs)
        return found


def _expect_unchanged(after: Tensors, before: Tensors) -> None:
    for name in before:
        new, old = as_array(after[name]), as_array(before[name])
        if (changed := (new != old) & ~(np.isnan(new) & np.isnan(old))).any():
            fail(f"it writes to input {name}, element {list(first_index(changed))}")
