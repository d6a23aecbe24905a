"""Valid calls of every standard op, for the tests that are driven by the schemas.

Each ops/<family>/samples.py has `samples()`, which yields `(op_name, args)`. NumPy arrays, and
lists of them, stand for tensors. A dense family keeps those that are not for the frameworks'
bridges, which take no sparse tensors, in sparse_samples.py. A module may also have:

- `order(name, args)`: 1 for an op whose gradient has no derivative. Second order must then raise.
  0 for one that takes floats, but has no gradient.
- `is_random(name, args)`: whether the op draws random numbers, and so is not pure.
- `needs_data(name, args)`: whether the shape of a result depends on the inputs' elements.
- `integer_calls(x, y)`: for test_every_integer_op.py, yields `(op_name, args, NumPy's result)`.
- `differs_from_paddle(name, args)`: the reason, if Paddle cannot be the reference for that call.
  The op's own tests then compare it with torch or NumPy.
- `differs_from_paddle_gradient(name, args)`: the same, where only the gradient differs.
- `outputs_paddle_gives(name, args)` and `outputs_paddle_differentiates(name, args)`: the positions
  of the outputs to compare, and to send gradients into, where not all can be.
- `for_installed_paddle(name, described)`: adapts a list of `(YAML type, value, differentiable)`,
  where the installed Paddle's signature has moved on from the YAML that ours follows.
"""

import importlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import opwright


class Sample(NamedTuple):
    id: str
    name: str
    args: tuple
    module: Any

    def reason(self, question):
        return getattr(self.module, question, lambda name, args: None)(self.name, self.args)


def spread(*shape, low=-2.0, high=2.0, seed=0):
    """Float64 values in a random order, well apart from each other and from the bounds."""
    rng = np.random.default_rng([seed, *shape])
    size = int(np.prod(shape))
    fractions = (rng.permutation(size) + rng.uniform(0.2, 0.8, size)) / max(size, 1)
    return (low + (high - low) * fractions).reshape(shape)


def convert(args, make=opwright.tensor):
    """The arguments, with `make` applied to each array."""

    def one(arg):
        if isinstance(arg, list) and arg and isinstance(arg[0], np.ndarray):
            return [make(each) for each in arg]
        return make(arg) if isinstance(arg, np.ndarray) else arg

    return [one(arg) for arg in args]


def all_samples():
    found = []
    for path in sorted(Path(__file__).parent.glob("ops/*/*samples.py")):
        module = importlib.import_module(f"ops.{path.parent.name}.{path.stem}")
        for name, args in module.samples():
            number = sum(each.name == name for each in found)
            found.append(Sample(f"{name}-{number}", name, tuple(args), module))
    return found
