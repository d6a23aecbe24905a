import numpy as np

import opwright
from ops.optimizers.steps import ADAM, CASES, EACH, arguments, as_lists
from samples import spread


def samples():
    for name, attributes in CASES:
        yield name, arguments(name, attributes, (2, 3)).values()
    yield "adamw_", arguments("adamw_", ADAM | {"multi_precision": True}, ()).values()
    yield "lamb_", arguments(*EACH[-1], (0, 2)).values()
    for attributes in [ADAM, ADAM | {"amsgrad": True, "use_global_beta_pow": True}]:
        members = [arguments("adam_", attributes, shape) for shape in [(2, 3), (), (4,)]]
        yield "merged_adam_", as_lists(members).values()
    for shape in [(2, 3), (), (0, 2)]:
        yield "squared_l2_norm", (spread(*shape),)
    yield "check_finite_and_unscale_", ([spread(2, 3), spread(4)], np.array([4.0]))
    for found in (False, True):
        counts = np.array([1], "int32"), np.array([0], "int32")
        state = np.array([found]), np.array([8.0]), *counts
        yield "update_loss_scaling_", ([spread(2, 3), spread(4)], *state, 2, 1, 2.0, 0.5)


def _named(name, args):
    described = opwright.schema(getattr(opwright.ops, name)).arguments
    return {each.name: value for each, value in zip(described, args, strict=False)}


def differs_from_paddle(name, args):
    named = _named(name, args)
    if named.get("rescale_grad", 1) != 1 or named.get("multi_precision"):
        return "Paddle's CPU kernel ignores rescale_grad, and the master of a wide parameter"
    if named.get("lr_ratio", 1) != 1:
        return "Paddle's CPU kernel applies lr_ratio to the decay alone"
    if name == "lamb_" and not named["param"].size:
        return "Paddle does not advance the powers of an empty parameter"
    return None


def outputs_paddle_gives(name, args):
    # Paddle gives an absent list as empty tensors, which moves the outputs that follow.
    return range(9) if name == "merged_adam_" and not _named(name, args)["amsgrad"] else None
