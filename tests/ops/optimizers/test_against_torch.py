"""Several steps from fresh state against torch.optim, on torch's own tensors through the bridge."""

import numpy as np
import pytest

from ops.optimizers.steps import ADAM, EACH, NUMBERS, arguments, as_lists, stepped
from opwright import ops
from samples import spread

torch = pytest.importorskip("torch")
wrap = pytest.importorskip("opwright.torch").wrap
RATE = NUMBERS["learning_rate"]
DECAY = {"regularization_method": "l2_decay", "regularization_coeff": 0.25}


def as_torch(args):
    return {k: torch.tensor(v) if isinstance(v, np.ndarray) else v for k, v in args.items()}


@pytest.mark.parametrize(
    ("name", "attributes", "peer", "options"),
    [
        (
            "momentum_",
            {"mu": 0.5, "use_nesterov": True} | DECAY,
            "SGD",
            {"momentum": 0.5, "nesterov": True, "weight_decay": 0.25},
        ),
        ("adagrad_", {}, "Adagrad", {"eps": 1e-6}),
        (
            "rmsprop_",
            {"epsilon": 0.0, "momentum": 0.5, "centered": True},
            "RMSprop",
            {"eps": 0, "alpha": 0.9, "momentum": 0.5, "centered": True},
        ),
        ("adam_", {"amsgrad": True}, "Adam", {"amsgrad": True}),
        ("adamw_", {"with_decay": True}, "AdamW", {}),
        ("adamw_", {"with_decay": True, "lr_ratio": 0.5}, "AdamW", {"lr": RATE / 2}),
    ],
)
def test_steps(name, attributes, peer, options):
    args = as_torch(arguments(name, attributes, (3, 4)))
    for key, each in args.items():
        if key in ("beta1_pow", "beta2_pow"):
            each.fill_(args[key.removesuffix("_pow")])
        elif isinstance(each, torch.Tensor) and key not in ("param", "learning_rate"):
            each.zero_()
    ours, theirs = (torch.nn.Parameter(args["param"].clone()) for _ in range(2))
    optimizer = getattr(torch.optim, peer)([theirs], **{"lr": RATE} | options)
    for step in range(5):
        theirs.grad = torch.tensor(spread(3, 4, seed=step)) / (1 + step) ** 3
        optimizer.step()
        with torch.no_grad():
            wrap(getattr(ops, name))(**args | {"param": ours, "grad": theirs.grad})
        torch.testing.assert_close(ours, theirs, rtol=1e-12, atol=1e-12)
    assert ours._version >= 5


@pytest.mark.parametrize(("name", "attributes"), EACH)
def test_master_weights_through_the_bridge(name, attributes):
    arrays = arguments(name, attributes | {"multi_precision": True}, (5,))
    args = {k: v.float() if torch.is_tensor(v) else v for k, v in as_torch(arrays).items()}
    args["param"] = args["param"].bfloat16()
    wrap(getattr(ops, name))(**args)
    np.testing.assert_allclose(args["master_param"], stepped(name, arrays)["param"], atol=1e-6)
    assert torch.equal(args["param"], args["master_param"].bfloat16())


@pytest.mark.parametrize("compiled", [False, True])
def test_a_scaled_step_over_lists(compiled):
    unscale, update, adam = map(
        wrap, (ops.check_finite_and_unscale_, ops.update_loss_scaling_, ops.merged_adam_)
    )
    arrays = [arguments("adam_", ADAM, (size,)) for size in (2, 3)]
    args = as_lists([as_torch(each | {"grad": each["grad"] * 4}) for each in arrays])
    state = torch.tensor([4.0]), *(torch.zeros(1, dtype=torch.int32) for _ in range(2))

    def step(args, state):
        _, found = unscale(args["grad"], state[0])
        update(args["grad"], found, *state, 1, 1, 2.0, 0.5)
        adam(*args.values())
        return found

    run = torch.compile(step, backend="aot_eager", fullgraph=True) if compiled else step
    assert (run(args, state).tolist(), state[0].item()) == ([False], 8)
    for i, each in enumerate(arrays):
        for key in ("param", "beta2_pow"):
            np.testing.assert_allclose(args[key][i], stepped("adam_", each)[key], atol=1e-12)


def test_shared_state_raises_through_the_bridge():
    args = as_torch(arguments("adam_", ADAM, (3,)))
    with pytest.raises(ValueError, match="both written in place"):
        wrap(ops.adam_)(**args | {"moment2": args["moment1"]})
