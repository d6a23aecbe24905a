"""Each form of kernel, at the sizes and the values where it takes another path."""

import numpy as np
import pytest

import opwright
from frameworks.kinds import normal, positions
from gpu.comparing import LAYOUTS, as_is, compare, results_on
from gpu.toolkit import emulator, forms, only_emulated, variable

FLOATS = ["float32", "float64", "float16", "bfloat16", ("bfloat16", "float32")]
# Few or many rows, short or long, whole packs or not.
SIZES = [(1, 1), (3, 5), (0, 4), (4, 0), (600, 3), (37, 257), (2, 1024), (1, 70001), (2100, 8)]
CALLS = {
    "snake": lambda n, d: (normal(n, d), normal(d, seed=1), normal(n, 1, seed=2), 0.5),
    "descend": lambda n, d: (
        [normal(n, d), normal(d)],
        [normal(n, d, seed=1), normal(1)],
        normal()[...],
    ),
    "rms_norm": lambda n, d: (normal(n, d), normal(d, seed=1), 0.01),
    "recurrence": lambda n, d: (np.cos(normal(d, n)), normal(d, n, seed=1)),
    "segments": lambda n, d: (normal(d, n), positions(5, d), 6),
    "spread": lambda n, d: (normal(min(n, 4), d), positions(d or 1, d)),
}


def on_cuda(array, dtype="float32"):
    return as_is(np.asarray(array), dtype, "cuda")


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("size", SIZES, ids="{0[0]}x{0[1]}".format)
def test_sizes(name, size):
    compare(getattr(forms(), name), CALLS[name](*size))


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_dtypes_and_layouts(name, dtype, layout):
    compare(getattr(forms(), name), CALLS[name](8, 40), dtype, LAYOUTS[layout])


@pytest.mark.parametrize("name", CALLS)
def test_each_gradient_alone(name):
    for wanted in range(3):
        compare(getattr(forms(), name), CALLS[name](5, 33), needs=wanted.__eq__)


@only_emulated
@pytest.mark.parametrize("name", CALLS)
def test_the_order_of_blocks_and_warps_changes_no_bit(name):
    found = []
    for variable("is_reversed").value in (1, 0):
        results = results_on(
            "cuda", getattr(forms(), name), CALLS[name](70, 300), "float32", as_is, lambda _: True
        )
        found.append([each.numpy().tobytes() for each in results])
    assert found[0] == found[1]


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int16", "int32", "int64"])
@pytest.mark.parametrize("limit", [2, 2.5, -1e30, 2**62 + 1, np.nan])
def test_integers_wrap_and_compare_exactly(dtype, limit):
    x = np.array([0, 2, 3, -7, 2**31 - 1, 2**62, 2**62 + 1, -(2**63), 100]).astype(dtype)
    compare(forms().whole, (x, x[::-1].copy(), limit))


@pytest.mark.parametrize(("dtype", "size"), [("float32", 1e30), ("float64", 1e200)])
def test_an_element_that_overflows_is_computed_again(dtype, size):
    x = np.array([size, -size, 1, np.inf, np.nan])
    out, *_ = compare(forms().snake, (x, np.zeros(1), None), dtype)
    assert out.tolist()[:2] == [1, -1]


@pytest.mark.parametrize("size", [1e20, 1e-30])
@pytest.mark.parametrize("length", [6, 70001])
def test_a_call_restarts_in_float64(size, length):
    out, *_ = compare(forms().rms_norm, (np.full((1, length), size), np.ones(length)))
    np.testing.assert_allclose(out, 1, rtol=1e-6)


@pytest.mark.parametrize("odd", [10.0, np.inf, np.nan])
def test_a_scan_whose_factors_overflow(odd):
    a, x = np.full((900, 1), 0.5), np.zeros((900, 1))
    a[100:400], x[400:] = odd, 1
    compare(forms().recurrence, (a, x), needs=lambda _: False)


@pytest.mark.parametrize("length", [100, 200, 512, 3000])
def test_a_scan_does_not_magnify_its_rounding(length):
    a, x = np.full((length, 1), 2.0), np.full((length, 1), -1.0)
    a[:20], x[:20] = 0, 1
    assert (forms().recurrence(on_cuda(a), on_cuda(x)).numpy() == 1).all()


def test_segments_are_exact_whatever_their_addends():
    rows = [
        [1e30, 1, -1e30],
        [np.inf, 1, 1],
        [np.inf, -np.inf, 1],
        [np.nan, 1, 1],
        [-np.inf, 0, 0],
        [1e-310, 1e-310, 0],
    ]
    x, index = np.array(rows).T, on_cuda([1, 1, 1], "int64")
    total, top = forms().segments(on_cuda(x[:, 1:], "float64"), index, 2)
    np.testing.assert_array_equal(total, [[0] * 5, [np.inf, np.nan, np.nan, -np.inf, 2e-310]])
    np.testing.assert_array_equal(top, [[-np.inf] * 5, x[:, 1:].max(0)])
    many = on_cuda(np.full((100_000, 1), 0.1)), on_cuda(np.zeros(100_000), "int32")
    assert forms().segments(*many, 1)[0].item() == pytest.approx(10_000, rel=1e-7)


def test_many_dimensions():
    shapes = [(2, 1) * 5, (1, 2) * 5]
    compare(forms().snake, (normal(*shapes[0]), normal(*shapes[1], seed=1), None))


def test_offsets_beyond_32_bits():
    memory = forms().room(on_cuda([0], "float16"), 2**32 + 3)
    far = memory[:: 2**31 + 1]
    forms().assign_(far, on_cuda([3, 4, 12], "float16"))
    assert memory[2**32 + 2].item() == 12
    found = forms().rms_norm(far, far).tolist()
    assert found == pytest.approx(np.array([9, 16, 144]) * 3**0.5 / 13, rel=2e-3)


def test_a_list_is_updated_in_place():
    arrays = [normal(size, seed=size) for size in range(130)]
    params, grads = ([on_cuda(each) for each in arrays] for _ in range(2))
    rate = on_cuda(0.25)
    before = emulator and variable("launches").value
    forms().descend_(params, grads, rate)
    assert not emulator or variable("launches").value - before <= 5
    for param, array in zip(params, arrays, strict=True):
        np.testing.assert_allclose(param, 0.75 * array, rtol=1e-6)


def test_a_kernel_that_is_written_by_hand():
    x = on_cuda(normal(5, 100))
    x.requires_grad = True
    with opwright.no_fallback():
        out = forms().row_sums(x)
        assert forms().row_sums(x[:0]).shape == (0,)
    np.testing.assert_allclose(out.detach(), normal(5, 100).sum(1), atol=1e-5)
    with pytest.warns(RuntimeWarning, match="row_sums_grad: no kernel for float32 on cuda"):
        out.backward(on_cuda(np.arange(5)))
    assert (x.grad.place, x.grad.tolist()[3][0]) == ("cuda", 3)
