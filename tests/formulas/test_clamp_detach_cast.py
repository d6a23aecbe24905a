"""The functions that work with `shapes` and without."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwright
from opwright import tensor

pytestmark = pytest.mark.builds
FORMULAS = {
    "clamped": "clamp(x, y, 2)",
    "at_least": "clamp(x * y, 0, None)",
    "straight": "x * y + detach(round(x) - x)",
    "squared": "x * detach(x) * y",
    "like_x": "cast(x * y, x.dtype)",
    "quantised": "cast(clamp(round(x * y), -128, 127), int8)",
}
with_and_without = pytest.mark.parametrize("suffix", ["", "_shaped"])


@pytest.fixture(scope="module")
def library():
    return opwright.load(
        "".join(
            f"- op : {name}{suffix}\n  args : (Tensor x, Tensor y)\n  output : Tensor(out)\n"
            f"  formula : {formula}\n{shapes}" + "  backward : auto\n" * (name != "quantised")
            for name, formula in FORMULAS.items()
            for suffix, shapes in [("", ""), ("_shaped", "  shapes : x[d], y[d], out[d]\n")]
        )
    )


def leaves(*lists):
    return [tensor(each, "float64", requires_grad=True) for each in lists]


@with_and_without
@pytest.mark.parametrize("create_graph", [False, True])
def test_clamp_is_torchs_at_the_limits_and_at_nan(library, suffix, create_graph):
    torch = pytest.importorskip("torch")
    values = [-1, 0, 1, 2, 3, np.nan, 1, 1], [0, 0, 0, 0, 0, 0, np.nan, 5]
    x, y = leaves(*values)
    a, b = (torch.tensor(each, dtype=torch.float64, requires_grad=True) for each in values)
    out, expected = getattr(library, f"clamped{suffix}")(x, y), a.clamp(b, torch.tensor(2.0))
    assert_array_equal(out.detach().numpy(), expected.detach().numpy())
    numbers = ~np.isnan(expected.detach().numpy())
    found = opwright.grad(out.sum(), [x, y], create_graph=create_graph)
    for ours, theirs in zip(found, torch.autograd.grad(expected.sum(), [a, b]), strict=True):
        assert_array_equal(ours.detach().numpy()[numbers], theirs.numpy()[numbers])


@with_and_without
def test_a_limit_may_be_none(library, suffix):
    assert getattr(library, f"at_least{suffix}")(*leaves([-1, 1e300], [1, 1])).tolist() == [
        0,
        1e300,
    ]


@with_and_without
def test_detach_passes_no_gradient_at_any_order(library, suffix):
    x, y = leaves([1.25, 2.75], [1, 1])
    out = getattr(library, f"straight{suffix}")(x, y)
    assert (out.tolist(), opwright.grad(out.sum(), [x])[0].tolist()) == ([1, 3], [1, 1])
    (slope,) = opwright.grad(
        getattr(library, f"squared{suffix}")(x, y).sum(), [x], create_graph=True
    )
    assert slope.tolist() == x.tolist()
    assert [each.tolist() for each in opwright.grad(slope.sum(), [x, y])] == [[0, 0], x.tolist()]


@with_and_without
def test_cast_gives_the_dtype(library, suffix):
    x, y = tensor([1.5, -300], "float16", True), tensor([3.0, 1.0], "float32", True)
    out = getattr(library, f"like_x{suffix}")(x, y)
    out.sum().backward()
    assert (out.dtype, x.grad.dtype, y.grad.dtype) == ("float16", "float16", "float32")
    assert (out.tolist(), y.grad.tolist()) == ([4.5, -300], [1.5, -300])
    whole = getattr(library, f"quantised{suffix}")(y.detach() * 0 + x.detach(), y.detach())
    assert (whole.dtype, whole.tolist()) == ("int8", [4, -128])
