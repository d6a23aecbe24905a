"""uniform, gaussian and dropout."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opwright
from opwright import ops, tensor

FLOATS = ["float16", "bfloat16", "float32", "float64"]
UPSCALE, DOWNGRADE = "upscale_in_train", "downgrade_in_infer"

DRAWS = {
    "uniform": lambda n, dtype="float32", seed=0: ops.uniform([n], dtype, 0, 1, seed),
    "gaussian": lambda n, dtype="float32", seed=0: ops.gaussian([n], 0, 1, seed, dtype),
    "dropout": lambda n, dtype="float32", seed=0: ops.dropout(
        ops.full([n], 1, dtype), None, 0.5, False, UPSCALE, seed, seed != 0
    ),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_seed_restarts_the_sequence(draw):
    def after(seed):
        opwright.seed(seed)
        return [draw(100).tolist() for _ in range(3)]

    assert after(1) == after(1)
    assert len({tuple(each) for each in after(1) + after(2) + after(2**64 - 1)}) == 9


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_a_seed_of_its_own_leaves_the_generator_alone(draw):
    opwright.seed(1)
    expected = draw(100).tolist()
    opwright.seed(1)
    assert draw(100, seed=7).tolist() == draw(100, seed=7).tolist() != draw(100, seed=8).tolist()
    assert draw(100).tolist() == expected


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_numbers_do_not_depend_on_threads_or_length(draw, dtype):
    before = opwright.get_num_threads()
    try:
        results = []
        for threads in (1, 3):
            opwright.set_num_threads(threads)
            results.append(draw(200_003, dtype, 5).numpy())
    finally:
        opwright.set_num_threads(before)
    assert np.array_equal(*results)
    assert np.array_equal(draw(77, dtype, 5).numpy(), results[0][:77])


def test_concurrent_calls_each_get_a_stream():
    def draw(_):
        return tuple(DRAWS["uniform"](70_000).numpy()[:4])

    opwright.seed(3)
    expected = set(map(draw, range(32)))
    opwright.seed(3)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(draw, range(32))) == expected
    assert len(expected) == 32


def test_the_generator_is_philox():
    # Philox4x32-10 gives these words for key 0 and counter 0. Dropout keeps bytes from p * 256 up.
    for position, word in enumerate([0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]):
        for offset, byte in enumerate(np.array([word], "uint32").tobytes()):
            kept = [
                ops.dropout(ops.full([512], 1), None, (byte + by) / 256, False, DOWNGRADE, 0, True)
                for by in (0, 1)
            ]
            assert [each.tolist()[128 * position + offset] for each in kept] == [1, 0]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_distributions(dtype):
    n = 100_000
    normal = (ops.gaussian([n], 3, 2, 1, dtype).numpy() - 3) / 2
    for fractions in (
        (ops.uniform([n], dtype, -1, 3, 1).numpy() + 1) / 4,
        np.array([(1 + math.erf(each / math.sqrt(2))) / 2 for each in normal]),
    ):
        # The Kolmogorov-Smirnov bound for a chance of one in a thousand.
        assert np.abs(np.sort(fractions) - np.arange(n) / n).max() < 1.95 / math.sqrt(n)
        for lag in (1, 16, 32, 64, 128, 2048):
            assert abs(np.corrcoef(fractions[lag:], fractions[:-lag])[0, 1]) < 4 / math.sqrt(n)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("low", "high"), [(0, 1), (-1, 0), (-2, -1), (0.1, 0.3), (255, 256)])
def test_rounding_stays_inside_uniforms_interval(dtype, low, high):
    result = ops.uniform([100_000], dtype, low, high, 1)
    values = result.numpy().astype("float64")
    assert result.dtype == dtype
    assert low <= values.min() <= values.max() < high


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("mode", "factor"), [(UPSCALE, 4), (DOWNGRADE, 1)])
def test_dropout_and_its_gradient_share_a_mask(dtype, mode, factor):
    x = tensor(np.arange(40_003) % 7 + 1, dtype, requires_grad=True)
    out, mask = ops.dropout_intermediate(x, None, 0.75, False, mode, 1, True)
    assert (out.dtype, mask.dtype) == (dtype, "uint8")
    assert mask.numpy().mean() == pytest.approx(0.25, abs=0.01)
    assert np.array_equal(out.numpy(), x.numpy() * mask.numpy() * factor)
    out.backward(ops.full_like(out, 1))
    assert np.array_equal(x.grad.numpy(), mask.numpy() * factor)


def test_dropout_drops_infinities():
    x = tensor([math.inf, math.nan], requires_grad=True)
    for create_graph in (False, True):
        out = ops.dropout(x, None, 1, False, UPSCALE, 0, False)
        (gradient,) = opwright.grad(out, x, x.detach(), create_graph=create_graph)
        assert out.tolist() == gradient.tolist() == [0, 0]


def test_seed_tensor_overrides_seed():
    x = ops.full([100], 1)
    by_tensor = ops.dropout(x, tensor([9]), 0.5, False, UPSCALE, 1, True)
    assert by_tensor.tolist() == ops.dropout(x, None, 0.5, False, UPSCALE, 9, True).tolist()


def test_bad_arguments():
    x, mask = tensor([1.0, 2.0]), tensor([1, 0], "uint8")
    for error, message, op, *args in [
        (ValueError, "n must be in", opwright.seed, -1),
        (TypeError, "n must be an int", opwright.seed, 1.5),
        (ValueError, "min and max", ops.uniform, [2], None, 1, 0, 0),
        (ValueError, "min and max", ops.uniform, [2], None, 0, math.inf, 0),
        (NotImplementedError, "no kernel for int32", ops.uniform, [2], "int32", 0, 1, 0),
        (ValueError, "std must", ops.gaussian, [2], 0, -1, 0, None),
        (ValueError, "p must", ops.dropout, x, None, math.nan, False, UPSCALE, 0, False),
        (ValueError, "mode must", ops.dropout, x, None, 0.5, False, "up", 0, False),
        (ValueError, "seed_tensor", ops.dropout, x, tensor([1, 2]), 0.5, False, UPSCALE, 0, False),
        (ValueError, "out_grad", ops.dropout_grad, mask, tensor([1.0]), 0.5, False, UPSCALE),
        (TypeError, "mask must", ops.dropout_grad, x, x, 0.5, False, UPSCALE),
    ]:
        with pytest.raises(error, match=message):
            op(*args)
