"""Each pair of functions in each order, against torch."""

import pytest

from ops.losses.against_torch import assert_as_torch, torch
from opwright import ops, tensor
from samples import spread

BINARY = {"elementwise_add": torch.add, "elementwise_mul": torch.mul}
UNARY = {
    "relu": torch.relu,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "gelu": torch.nn.GELU("tanh"),
    "scale": lambda x: x * 0.3,
}
X, Y = spread(2, 3, 4), spread(3)


@pytest.mark.parametrize("unary", UNARY)
@pytest.mark.parametrize("binary", BINARY)
def test_pairs(binary, unary):
    def ours(*names, output=0):
        op = ops.fused_elemwise_activation_intermediate
        return lambda x, y: op(x, y, names, 1, 0.3, True)[output]

    f, g = BINARY[binary], UNARY[unary]
    assert_as_torch(ours(unary, binary), lambda x, y: g(f(x, y[:, None])), [X, Y])
    assert_as_torch(ours(unary, binary, output=1), lambda x, y: f(x, y[:, None]), [X, Y])
    assert_as_torch(ours(binary, unary), lambda x, y: f(x[:, None], g(y)), [Y, X])
    assert_as_torch(ours(binary, unary, output=1), lambda x, y: g(y), [X, Y])


@pytest.mark.parametrize(
    ("names", "axis", "message"),
    [
        (["relu"], 1, "must name 2 functions"),
        (["relu", "tanh"], 1, "a binary function and an activation"),
        (["relu", "elementwise_add"], 3, "axis must be from -1 to 2"),
        (["relu", "elementwise_add"], -1, "broadcast"),
    ],
)
def test_errors(names, axis, message):
    with pytest.raises(ValueError, match=message):
        ops.fused_elemwise_add_activation(tensor(X), tensor(Y), names, axis)
