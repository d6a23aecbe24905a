"""Changes to a valid call. Most are small, so that the call gets past the first checks."""

from any_call import values
from any_call.values import DTYPES, FLOATS, Recipe


def map_recipes(value, change):
    if isinstance(value, Recipe):
        return change(value)
    return [map_recipes(each, change) for each in value] if isinstance(value, list) else value


def recipes_in(value):
    found = []
    map_recipes(value, found.append)
    return found


def _reshaped(recipe, shape):
    return recipe._replace(shape=tuple(shape)) if values.is_affordable(shape) else recipe


def _change_together(rng, args):
    """One change to every tensor, which tends to keep them consistent."""
    sizes = [size for recipe in recipes_in(args) for size in recipe.shape] or [1]
    resized = {rng.choice(sizes): rng.choice([0, 0, 1, 1, 2, 5, 17, 33, 70])}
    emptied = {rng.choice(sizes): 2**40, rng.choice(sizes): 0}
    dtype, size = rng.choice(FLOATS + DTYPES), rng.choice(values.SIZES)
    change = rng.choice(
        [
            *[lambda r: _reshaped(r, [resized.get(each, each) for each in r.shape])] * 3,
            lambda r: _reshaped(r, [emptied.get(each, each) for each in r.shape]),
            lambda r: _reshaped(r, (size, *r.shape)),
            lambda r: _reshaped(r, r.shape[1:]),
            *[lambda r: r._replace(dtype=dtype) if r.dtype in FLOATS else r] * 2,
            lambda r: r._replace(place="meta"),
        ]
    )
    return map_recipes(args, change)


def _change_tensor(rng, recipe):
    shape = list(recipe.shape)
    if shape:
        axis = rng.randrange(len(shape))
        shape[axis] = rng.choice([0, 1, shape[axis] + 1, max(shape[axis] - 1, 0)])
    return rng.choice(
        [
            *[lambda: recipe._replace(values=values.random_values(rng, recipe.dtype))] * 3,
            *[lambda: recipe._replace(dtype=rng.choice(DTYPES))] * 2,
            *[lambda: _reshaped(recipe, shape)] * 3,
            lambda: _reshaped(recipe, recipe.shape[::-1]),
            lambda: _reshaped(recipe, (*recipe.shape, 1)),
            lambda: recipe._replace(shape=values.random_shape(rng)),
            lambda: recipe._replace(place="meta"),
            lambda: recipe._replace(sparse=values.random_sparsity(rng)),
            lambda: None,
        ]
    )()


def _change_value(rng, kind, value, words):
    if isinstance(value, Recipe):
        return _change_tensor(rng, value)
    if isinstance(value, list) and value and rng.random() < 0.8:
        at = rng.randrange(len(value))
        member = kind[:-2] if kind.endswith("[]") else "int64_t"
        changed = [_change_value(rng, member, value[at], words)]
        return value[:at] + rng.choice([changed] * 4 + [[], [value[at]] * 2]) + value[at + 1 :]
    if isinstance(value, bool):
        return not value
    if isinstance(value, int) and rng.random() < 0.4:
        return rng.choice([value + 1, value - 1, -value])
    return values.random_value(rng, kind, words)


def mutate(rng, kinds, args, words):
    """`args`, whose YAML types are `kinds`, with one change."""
    roll, at = rng.random(), rng.randrange(len(args))
    if roll < 0.35:
        return _change_together(rng, args)
    attributes = [i for i, kind in enumerate(kinds) if not kind.startswith("Tensor")]
    if roll < 0.38:
        value = rng.choice(values.NONSENSE)
    elif roll < 0.43:
        # Equal recipes become one tensor, so this makes two arguments share memory.
        value = rng.choice(
            [arg for kind, arg in zip(kinds, args, strict=True) if kind == kinds[at]]
        )
    else:
        at = rng.choice(attributes) if attributes and roll < 0.6 else at
        value = _change_value(rng, kinds[at], args[at], words)
    return [*args[:at], value, *args[at + 1 :]]


def disguise(rng, schema, args):
    """The same call with other strides, and with some tensors needing a gradient."""
    histories = rng.choice([["none"], ["leaf", "result"], ["none", "leaf", "result"]])
    allowed = dict.fromkeys(recipes_in(args), histories)
    # Autograd refuses most writes to tensors that it tracks, which would hide the kernel.
    overwritten = {each.overwrites for each in schema.outputs}
    for argument, arg in zip(schema.arguments, args, strict=True):
        if (argument.mutated or argument.name in overwritten) and rng.random() < 0.9:
            writable = ["none"] if argument.mutated else ["none", "result"]
            allowed |= dict.fromkeys(recipes_in(arg), writable)
    disguises = {
        each: each._replace(layout=rng.choice(values.LAYOUTS), history=rng.choice(choices))
        for each, choices in allowed.items()
    }
    return map_recipes(args, disguises.get)
