"""arange, full_like, and the ops that draw random numbers."""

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


def arange(start, end, step, dtype):
    return ops.arange(*(tensor(np.array(each)) for each in (start, end, step)), dtype)


@pytest.mark.parametrize("dtype", [*FLOATS, "int32", "int64"])
@pytest.mark.parametrize("bounds", [(0, 10, 3), (10, -5, -5), (4, 4, 1), (4, 0, 1), (0, 4, -1)])
def test_arange_matches_range(bounds, dtype):
    result = arange(*bounds, dtype)
    assert result.dtype == dtype
    assert result.tolist() == list(range(*bounds))


def test_arange_is_exact_at_the_ends_of_int64():
    for bounds in [(-(2**63), 2**63 - 1, 2**62 + 1), (2**63 - 1, -(2**63), -(2**63))]:
        assert arange(*bounds, "int64").tolist() == list(range(*bounds))


def test_arange_does_not_accumulate_rounding():
    expected = np.arange(100_000) * np.float64(np.float32(0.1))
    assert np.array_equal(arange(0, 10_000, 0.1, "float32").numpy(), expected.astype("float32"))


def test_arange_promotes_without_a_dtype():
    assert ops.arange(tensor(0), tensor(2), tensor(0.5), None).tolist() == [0, 0.5, 1, 1.5]
    assert ops.arange(tensor(0, "int32"), tensor(2**33), tensor(2**32), None).tolist() == [0, 2**32]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((0, 1, 0, "int64"), "step cannot be zero"),
        ((0, 1, 0.5, "int64"), "step cannot be zero"),
        ((0, math.inf, 1, "float32"), "end must be a finite"),
        ((math.nan, 1, 1, "int64"), "start must be a finite"),
        ((0, 1, 1e-300, "float64"), "too many elements"),
        ((2**31 - 2, 2**31 + 2, 1, "int32"), "does not fit int32"),
        (([0, 1], 4, 1, "int64"), "start must hold one element"),
    ],
)
def test_arange_refuses(args, message):
    with pytest.raises(ValueError, match=f"arange: .*{message}"):
        arange(*args)


def test_arange_does_not_drop_a_gradient():
    result = ops.arange(tensor(0.0, requires_grad=True), tensor(2.0), tensor(1.0), "float32")
    with pytest.raises(RuntimeError, match="arange"):
        result.sum().backward()


def test_full_like_takes_only_the_shape():
    x = tensor(np.ones((2, 3)), requires_grad=True).T
    result = ops.full_like(x, 2.5)
    assert (result.dtype, result.requires_grad) == ("float64", False)
    assert result.tolist() == [[2.5, 2.5]] * 3
    assert ops.full_like(x, 2**60 + 1, "int64").tolist() == [[2**60 + 1] * 2] * 3
    meta = ops.full_like(x, 0, place="meta")
    assert (meta.place, ops.full_like(meta, 1).place) == ("meta", "meta")
    assert ops.full_like(meta, 1, place="cpu").tolist() == [[1, 1]] * 3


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
