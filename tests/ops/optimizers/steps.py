"""Calls of each optimizer, by the names of its arguments, and what they should do in float64."""

import numpy as np

import opwright
from opwright import ops
from samples import spread

ADAM = {"beta1": 0.75, "beta2": 0.875, "epsilon": 1e-3}
# Between them, these give each attribute that changes a dense result both of its ways.
CASES = [
    ("sgd_", {}),
    ("momentum_", {"mu": 0.75}),
    ("momentum_", {"mu": 0.5, "use_nesterov": True, "regularization_coeff": 0.25}),
    ("momentum_", {"mu": 0.5, "regularization_method": "l2_decay", "regularization_coeff": 0.25}),
    ("momentum_", {"mu": 0.5, "rescale_grad": 0.25}),
    ("adagrad_", {"epsilon": 0.125}),
    ("rmsprop_", {"epsilon": 0.125, "decay": 0.75}),
    ("rmsprop_", {"momentum": 0.5, "centered": True}),
    ("adam_", ADAM),
    ("adam_", ADAM | {"amsgrad": True, "use_global_beta_pow": True}),
    ("adamw_", ADAM | {"coeff": 0.5}),
    ("adamw_", ADAM | {"coeff": 0.5, "with_decay": True, "amsgrad": True}),
    ("adamw_", ADAM | {"coeff": 0.5, "with_decay": True, "lr_ratio": 0.25}),
    ("lamb_", ADAM | {"weight_decay": 0.0}),
    ("lamb_", ADAM | {"weight_decay": 0.0, "always_adapt": True}),
    ("lamb_", ADAM | {"weight_decay": 0.25}),
]
# The last case of each op.
EACH = list(dict(CASES).items())
SQUARES = {"moment2", "moment2_max", "mean_square", "moment"}
NUMBERS = {"learning_rate": 0.125, "beta1_pow": 0.5, "beta2_pow": 0.625}
# An optional tensor, and the attribute that uses it.
USED_BY = {"master_param": "multi_precision", "moment2_max": "amsgrad", "mean_grad": "centered"}


def arguments(name, attributes, shape):
    """All of them, in order, with float64 arrays for the tensors."""
    schema = opwright.schema(getattr(ops, name))
    found = {}
    for seed, key in enumerate(each.name for each in schema.inputs):
        if key == "skip_update" or (key in USED_BY and not attributes.get(USED_BY[key])):
            found[key] = None
        elif key in NUMBERS:
            found[key] = np.array([NUMBERS[key]])
        elif key == "master_param":
            found[key] = found["param"].copy()
        else:
            low, high = (1, 2) if key in SQUARES else (-0.9, 0.9)
            found[key] = np.array(spread(*shape, low=low, high=high, seed=seed))
    return found | {each.name: each.default for each in schema.attributes} | attributes


def as_tensors(args, dtype="float64", state_dtype=None):
    """The parameter and its gradient get `dtype`."""

    def converted(key, array):
        own = dtype if key in ("param", "grad") else state_dtype or dtype
        return opwright.tensor(array, "float64" if key in NUMBERS else own)

    return {k: converted(k, v) if isinstance(v, np.ndarray) else v for k, v in args.items()}


def as_arrays(args):
    return {
        key: each.detach().to_dense().to("float64").numpy().copy()
        if isinstance(each, opwright.Tensor)
        else each
        for key, each in args.items()
    }


def as_lists(members):
    """merged_adam_'s arguments, from those of adam_ for each member."""
    schema = opwright.schema(ops.merged_adam_)
    lists = {each.name: [member[each.name] for member in members] for each in schema.inputs}
    lists = {key: None if each[0] is None else each for key, each in lists.items()}
    return lists | {each.name: members[0][each.name] for each in schema.attributes}


def stepped(name, args):
    """The arguments after one step."""
    a = dict(args)
    weights = a["master_param"] if a["multi_precision"] else a["param"]
    a["param"] = weights - _RULES[name](a, weights, a["grad"], a["learning_rate"].item())
    if a["multi_precision"]:
        a["master_param"] = a["param"]
    return a


def _momentum(a, weights, grad, rate):
    grad = grad * a["rescale_grad"]
    if a["regularization_method"]:
        grad = grad + a["regularization_coeff"] * weights
    a["velocity"] = a["mu"] * a["velocity"] + grad
    return rate * (grad + a["mu"] * a["velocity"] if a["use_nesterov"] else a["velocity"])


def _adagrad(a, weights, grad, rate):
    a["moment"] = a["moment"] + grad**2
    return rate * grad / (np.sqrt(a["moment"]) + a["epsilon"])


def _average(a, key, new, kept):
    a[key] = kept * a[key] + (1 - kept) * new
    return a[key]


def _rmsprop(a, weights, grad, rate):
    variance = _average(a, "mean_square", grad**2, a["decay"])
    if a["centered"]:
        variance = variance - _average(a, "mean_grad", grad, a["decay"]) ** 2
    a["moment"] = a["momentum"] * a["moment"] + rate * grad / np.sqrt(variance + a["epsilon"])
    return a["moment"]


def _direction(a, grad):
    first = _average(a, "moment1", grad, a["beta1"])
    second = _average(a, "moment2", grad**2, a["beta2"])
    if a.get("amsgrad"):
        second = a["moment2_max"] = np.maximum(second, a["moment2_max"])
    first, second = first / (1 - a["beta1_pow"].item()), second / (1 - a["beta2_pow"].item())
    for beta in () if a.get("use_global_beta_pow") else ("beta1", "beta2"):
        a[f"{beta}_pow"] = a[f"{beta}_pow"] * a[beta]
    return first / (np.sqrt(second) + a["epsilon"])


def _adamw(a, weights, grad, rate):
    return rate * a["lr_ratio"] * (_direction(a, grad) + a["with_decay"] * a["coeff"] * weights)


def _lamb(a, weights, grad, rate):
    direction = _direction(a, grad) + a["weight_decay"] * weights
    norm, length = (np.sqrt(np.sum(each**2)) for each in (weights, direction))
    adapts = (a["weight_decay"] or a["always_adapt"]) and norm and length
    return rate * direction * (norm / length if adapts else 1)


_RULES = {
    "sgd_": lambda a, weights, grad, rate: rate * grad,
    "momentum_": _momentum,
    "adagrad_": _adagrad,
    "rmsprop_": _rmsprop,
    "adam_": lambda a, weights, grad, rate: rate * _direction(a, grad),
    "adamw_": _adamw,
    "lamb_": _lamb,
}
