"""Valid calls of every function: the samples, and the gradient calls that follow from them."""

import numpy as np

import opwright
from any_call.mutations import map_recipes
from any_call.values import Recipe
from opwright import ops
from samples import all_samples, spread


def _as_recipes(value):
    if isinstance(value, np.ndarray):
        return Recipe.of(value)
    if isinstance(value, opwright.Tensor):
        sparse = () if value.layout == "dense" else (value.layout, value.indices().shape[0])
        return Recipe.of(value.to_dense().numpy(), value.dtype.name)._replace(sparse=sparse)
    return [_as_recipes(each) for each in value] if isinstance(value, list | tuple) else value


def _gradient_like(recipe):
    return Recipe.of(spread(*recipe.shape), recipe.dtype)._replace(sparse=recipe.sparse)


def _usual_name(name):
    """Entries of higher order write `grad_out` for `out_grad`."""
    return f"{_usual_name(name[5:])}_grad" if name.startswith("grad_") else name


class ValidCalls:
    def __init__(self, call):
        self.call = call
        self.known = {}
        for sample in all_samples():
            defaults = opwright.schema(getattr(ops, sample.name)).arguments[len(sample.args) :]
            args = _as_recipes([*sample.args, *(each.default for each in defaults)])
            self.known.setdefault(sample.name, []).append(args)
        everything = [arg for calls in self.known.values() for args in calls for arg in args]
        self.words = sorted({arg for arg in everything if isinstance(arg, str)})

    def of(self, name):
        if name not in self.known:
            schema = opwright.schema(getattr(ops, name))
            plain = name.removesuffix("_").removesuffix("_intermediate")
            if schema.forward:
                self.known[name] = [self._derive(schema, each) for each in self.of(schema.forward)]
            else:
                self.known[name] = self.known.get(plain, [])
        return self.known[name]

    def _derive(self, gradient, args):
        whole = f"{gradient.forward}_intermediate"
        name = whole if whole in ops.__all__ else gradient.forward
        forward = opwright.schema(getattr(ops, name))
        offered = {each.name: arg for each, arg in zip(forward.arguments, args, strict=True)}
        result = self.call(name, args)
        results = result if isinstance(result, tuple) else [result] * len(forward.outputs)
        for output, value in zip(forward.outputs, _as_recipes(results), strict=True):
            offered[output.name] = value
            offered[f"{output.name}_grad"] = map_recipes(value, _gradient_like)
        offered = {_usual_name(name): value for name, value in offered.items()}
        # A tensor that the entry has renamed in some other way is most often shaped like the first.
        return [
            offered.get(_usual_name(each.name), args[0] if each.type == "Tensor" else each.default)
            for each in gradient.arguments
        ]
