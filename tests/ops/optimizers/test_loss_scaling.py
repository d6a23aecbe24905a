"""check_finite_and_unscale_, update_loss_scaling_ and squared_l2_norm."""

import numpy as np
import pytest

import opwright
from ops.against_numpy import TOLERANCES, assert_close, draw
from opwright import ir, ops, tensor


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_squared_l2_norm(dtype):
    (x,), (a,) = draw(dtype, (7, 301))
    assert_close([ops.squared_l2_norm(x)], [(a * a).sum().reshape(1)], dtype)


def test_squared_l2_norm_is_float32_under_autocast():
    with opwright.autocast("float16"):
        assert ops.squared_l2_norm(tensor([300.0, 400.0], "float16")).tolist() == [250_000]


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("fault", [None, np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("position", [0, 700, -1])
def test_unscaling(dtype, fault, position):
    values = np.arange(1031.0) % 64
    values[position] = 1 if fault is None else fault
    x = [tensor(8.0, "float64"), tensor([], "float16"), tensor(values, dtype), tensor([[4.0, 8]]).T]
    out, found = ops.check_finite_and_unscale_(x, tensor([4.0]))
    assert found.tolist() == [fault is not None]
    np.testing.assert_array_equal([x[2].numpy(), out[2].numpy()], [values / 4] * 2)
    assert (x[0].item(), x[3].tolist()) == (2, [[1], [2]])


@pytest.mark.parametrize(
    ("x", "dtype", "scale", "found"),
    [
        (65504.0, "float16", 1.0, False),
        (65504.0, "float16", 0.5, True),
        (3e38, "float32", 0.5, True),
        (1.0, "float32", 0.0, True),
        (1.0, "float32", np.nan, True),
        (1e300, "float64", 2.0, False),
    ],
)
def test_it_is_the_results_that_must_be_finite(x, dtype, scale, found):
    assert (
        ops.check_finite_and_unscale_([tensor([x] * 40, dtype)], tensor(scale))[1].item() is found
    )


def test_no_gradients_are_finite():
    assert ops.check_finite_and_unscale_([], tensor(2.0))[1].tolist() == [False]


def test_the_scale_may_be_one_of_the_tensors():
    x = [tensor([2.0]), tensor([6.0])]
    ops.check_finite_and_unscale_(x, x[0])
    assert [each.item() for each in x] == [1, 3]


def test_unscaling_raises_before_anything_is_written():
    x = tensor([2.0, 4.0])
    with pytest.raises(ValueError, match=r"x\[0\] and x\[1\] are both written"):
        ops.check_finite_and_unscale_([x, x[1:]], tensor(2.0))
    with pytest.raises(TypeError, match="member 1: x must have a floating dtype"):
        ops.check_finite_and_unscale_([x, tensor([1])], tensor(2.0))
    with pytest.raises(ValueError, match="scale must have one element"):
        ops.check_finite_and_unscale_([x], tensor([2.0, 2.0]))
    assert x.tolist() == [2, 4]


def scales_after(flags, scale, traced=False, **changed):
    state = tensor([scale]), tensor([0], "int32"), tensor([0], "int32")
    options = {"incr_every_n_steps": 3, "decr_every_n_nan_or_inf": 2} | changed
    options = {"incr_ratio": 2.0, "decr_ratio": 0.25} | options

    def step(x):
        _, found = ops.check_finite_and_unscale_([x], state[0])
        return ops.update_loss_scaling_([x], found, *state, **options)[0]

    run, scales = ir.trace(step, tensor([1.0, 1.0])) if traced else step, []
    for flag in flags:
        x = tensor([np.nan if flag == "x" else 1.0, state[0].item()])
        run(x)
        assert x[1].item() == (flag != "x") and x[0].item() >= 0
        scales.append(state[0].item())
    return scales


@pytest.mark.parametrize("traced", [False, True])
def test_the_scale_follows_streaks(traced):
    assert scales_after("..x...x.xxxx", 16.0, traced) == [*[16] * 5, *[32] * 4, 8, 8, 2]


def test_the_scale_stays_finite_and_at_least_one():
    assert scales_after("xx", 2.0) == [2, 1]
    assert scales_after("...", 2.0**126, incr_ratio=4.0) == [2.0**126] * 3


def test_stop_update_still_clears_the_gradients():
    assert scales_after("xx...", 16.0, stop_update=True) == [16] * 5


@pytest.mark.parametrize(
    "changed", [{"incr_every_n_steps": 0}, {"incr_ratio": 0.5}, {"decr_ratio": 2.0}], ids=str
)
def test_a_schedule_that_makes_no_sense_raises(changed):
    with pytest.raises(ValueError, match=f"{next(iter(changed))} must be"):
        scales_after(".", 1.0, **changed)
