"""Recurrences and scatters at their edges: no steps, low precision, strides, size, bad indices."""

import contextlib
import itertools
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright
from formulas.orders import normal
from formulas.with_features import SCANS
from gradients import both_paths, evaluate, values
from opwright import tensor

pytestmark = pytest.mark.builds
INF, NAN = np.inf, np.nan
SEGMENTS = "x[i], index[i] in s, out[s], s = 4"
# The tensors, shapes and formula of each op. One that ends in _ overwrites x, and has no gradient.
OPS = {
    **{
        f"segment_{name}": ("x index", SEGMENTS, f"{name}(x, i, by=index)")
        for name in ["mean", "amax", "amin", "logsumexp"]
    },
    "lookup": ("x index", "x[v], index[i] in v, out[i]", "x[index]"),
    "masked": (
        "a x keep",
        "a[t, d], x[t, d], keep[t], out[t, d]",
        "tanh(a * out[t - 1, d] + log(x)) if keep else out[t - 1, d]",
    ),
    "filter": ("x w", "x[t], w[k], out[t]", "x + sum(w * out[t - 1 - k], k)"),
    "cumsum_": ("x", "x[t], out[t]", "x + out[t - 1]"),
    "add_at_": (
        "x y index",
        "x[s, d], y[i, d], index[i] in s, out[s, d]",
        "x + sum(y, i, by=index)",
    ),
    "permute_": ("x index", "x[i, d], index[i] in i, out[i, d]", "x[index, d]"),
}
MAMBA = ["bdt", "bdt", "dn", "bnt", "bnt", "d", "bdt", "d"]
# The axes of each example's tensors. An index is on the axis after its colon, and ? is a mask.
AXES = {
    "linear_recurrence": ["btd", "btd", "bd"],
    "tanh_recurrence": ["btd", "btd"],
    "discounted_returns": ["tbd", "tbd:?"],
    "selective_scan": MAMBA,
    "causal_conv1d": ["bdt", "dn", "d"],
    "token_shift": ["btd", "d"],
    "laplacian": ["btd"],
    "segment_sum": ["td", "t:n"],
    "segment_softmax": ["td", "t:n"],
    "edge_softmax": ["td", "t:n"],
    "message_passing": ["nd", "t", "t:n", "t:n"],
}
RAGGED = {"b": 2, "t": 37, "d": 19, "n": 5}
each_example = pytest.mark.parametrize("name", AXES)
sixteen_bits = pytest.mark.parametrize("dtype", ["float16", "bfloat16"])


@pytest.fixture(scope="module")
def scans():
    return opwright.load(SCANS)


@pytest.fixture(scope="module")
def library():
    return opwright.load(
        "".join(
            f"- op : {name}\n  args : ({', '.join(f'Tensor {each}' for each in tensors.split())})\n"
            f"  output : Tensor(out)\n  shapes : {shapes}\n  formula : {formula}\n"
            + ("  inplace : (x -> out)\n" if name.endswith("_") else "  backward : auto\n")
            for name, (tensors, shapes, formula) in OPS.items()
        )
    )


class Example:
    """Random arguments that are exact in every dtype, and with which no state grows."""

    def __init__(self, scans, name, **sizes):
        self.op, self.sizes, self.arrays = getattr(scans, name), RAGGED | sizes, []
        self.attributes = [self.sizes["n"]] if name.startswith(("segment", "edge")) else []
        self.rng = np.random.default_rng(0)
        for each in AXES[name]:
            axes, _, kind = each.partition(":")
            shape = [self.sizes[axis] for axis in axes]
            if kind == "?":
                self.arrays.append(self.rng.random(shape) < 0.2)
            else:
                on = self.sizes.get(kind)
                self.arrays.append(self.rng.integers(on, size=shape) if kind else self.draw(shape))
        if name == "selective_scan":
            self.arrays[2] = -np.abs(self.arrays[2])
        self.seed = None

    def draw(self, shape):
        return self.rng.integers(-64, 65, shape) / 64

    def tensors(self, dtype="float64", make=lambda each: each):
        return [make(tensor(x, dtype if x.dtype.kind == "f" else None)) for x in self.arrays]

    def results(self, tensors, path="kernel"):
        """The output, and the floating inputs' gradients."""
        leaves = [each for each in tensors if each.dtype.is_floating]
        for each in leaves:
            each.requires_grad = True
        out = self.op(*tensors, *self.attributes)
        if self.seed is None:
            self.seed = self.draw(out.shape)
        with opwright.composite_gradients() if path == "rule" else contextlib.nullcontext():
            found = [out, *opwright.grad(out, leaves, tensor(self.seed, out.dtype))]
        assert [(x.shape, x.dtype) for x in found[1:]] == [(x.shape, x.dtype) for x in leaves]
        assert out.dtype == leaves[0].dtype
        return [values(each) for each in found]


def assert_all_close(found, expected, tolerance):
    for number, (a, b) in enumerate(zip(found, expected, strict=True)):
        most = tolerance * np.abs(b).max(initial=0)
        assert_allclose(a, b, 0, most, equal_nan=False, err_msg=f"result {number}")


@each_example
@both_paths
@pytest.mark.parametrize("axis", "btd")
def test_an_empty_axis_gives_zeros(scans, name, axis, path):
    if any(axis in each for each in AXES[name]):
        example = Example(scans, name, **{axis: 0})
        for each in example.results(example.tensors(), path):
            assert not each.any()


@both_paths
def test_one_step_reads_only_the_initial_state(scans, path):
    found = evaluate(scans.linear_recurrence, [[[[2]]], [[[3]]], [[5]]], path=path)
    assert [each.item() for each in found] == [13, 5, 1, 2]
    found = evaluate(
        lambda a, x: scans.linear_recurrence(a, x, None), [[[[2]]], [[[3]]]], path=path
    )
    assert [each.item() for each in found] == [3, 0, 1]


@both_paths
def test_a_window_of_states_wider_than_the_input_or_empty(library, path):
    out, dx, dw = evaluate(library.filter, [[1, 0, 0], [2, 3, *[7] * 35]], path=path)
    assert_array_equal([out, dx], [[1, 2, 7], [10, 3, 1]])
    assert_array_equal(dw, [5, 1, *[0] * 35])
    out, dx, dw = evaluate(library.filter, [[1, 2], []], path=path)
    assert (out.tolist(), dx.tolist(), dw.tolist()) == ([1, 2], [1, 1], [])


@both_paths
@pytest.mark.parametrize(
    ("name", "empty"), [("mean", NAN), ("amax", -INF), ("amin", INF), ("logsumexp", -INF)]
)
def test_empty_segments(library, name, empty, path):
    op = getattr(library, f"segment_{name}")
    out, dx = evaluate(lambda x: op(x, tensor([2, 0])), [[3, -5]], [1, 2, 3, 4], path=path)
    assert_array_equal(out, [-5, empty, 3, empty])
    assert_array_equal(dx, [3, 1])
    out, dx = evaluate(lambda x: op(x, tensor([], "int64")), [[]], path=path)
    assert_array_equal(out, [empty] * 4)


@both_paths
def test_no_segments(scans, path):
    index = tensor([], "int64")
    out, dx = evaluate(lambda x: scans.segment_sum(x, index, 0), [np.zeros((0, 3))], path=path)
    assert out.shape == dx.shape == (0, 3)
    with pytest.raises(IndexError):
        scans.segment_sum(tensor([1.0]), tensor([0]), 0)


@both_paths
@pytest.mark.parametrize(("name", "sign"), [("amax", 1), ("amin", -1)])
def test_ties_share_a_segments_gradient(library, name, sign, path):
    op, index = getattr(library, f"segment_{name}"), tensor([0, 1, 0, 0, 1, 2, 3, 0, 3])
    x = sign * np.array([2, 2, 1, 2, 0, 2, 5, 2, 5])
    out, dx = evaluate(lambda x: op(x, index), [x], [3, 5, 7, 8], path=path)
    assert_array_equal(out, sign * np.array([2, 2, 2, 5]))
    assert_allclose(dx, [1, 5, 0, 1, 0, 7, 4, 1, 4], 1e-6)


@pytest.mark.parametrize("name", ["mean", "amax", "amin", "logsumexp"])
def test_a_nan_stays_in_its_segment(library, name):
    x, index = tensor([NAN, 1, 1, NAN, 1, 1]), tensor([0, 0, 1, 1, 2, 3])
    assert_array_equal(getattr(library, f"segment_{name}")(x, index), [NAN, NAN, 1, 1])


def test_each_segment_has_its_own_offset(library):
    x, index = tensor([1e4, 1e4, -1e4, -1e4, -INF, -INF, 0], "float32"), [0, 0, 1, 1, 2, 3, 3]
    out = library.segment_logsumexp(x, tensor(index))
    assert_allclose(values(out), [1e4 + np.log(2), -1e4 + np.log(2), -INF, 0], 2e-7)


@both_paths
@pytest.mark.parametrize("filling", [NAN, INF, -1])
def test_a_masked_step_may_hold_anything(library, filling, path):
    keep = normal(37) > -0.3
    keep[[0, -1]] = False
    a, x = normal(37, 19), np.exp(normal(37, 19, seed=1))

    def results(filling):
        inputs = [np.where(keep[:, None], each, filling) for each in (a, x)]
        return evaluate(lambda a, x: library.masked(a, x, tensor(keep)), inputs, path=path)

    assert_all_close(results(filling), results(1), 1e-5)


def test_a_masked_step_leaks_no_nan_at_the_second_order(library):
    a, x = (tensor([[0.5], [NAN], [2.0]], "float64", True) for _ in range(2))
    out = library.masked(a, x, tensor([True, False, True]))
    da, dx = opwright.grad(out.sum(), [a, x], create_graph=True)
    for each in opwright.grad((da + dx).sum(), [a, x]):
        assert np.isfinite(values(each)).all() and values(each)[1] == 0


@both_paths
def test_nothing_passes_the_end_of_an_episode(scans, path):
    done = tensor([False, True, False, False])
    out, dx = evaluate(
        lambda x: scans.discounted_returns(x, done, 0.5),
        [[1, 2, NAN, INF]],
        [1, NAN, 2, 4],
        path=path,
    )
    assert_array_equal([out, dx], [[2, 2, NAN, INF], [1, NAN, 2, 5]])


@sixteen_bits
@both_paths
def test_a_state_is_carried_in_float32(scans, dtype, path):
    # In 16 bits, a count would stop at 256 or at 2,048.
    ones, counts = np.ones((1, 3000, 2)), np.arange(1, 3001)[None, :, None] * np.ones(2)
    expected = values(tensor(counts, dtype))
    a = tensor(ones, dtype)
    out, dx = evaluate(
        lambda x: scans.linear_recurrence(a, x, None), [ones], dtype=dtype, path=path
    )
    assert_array_equal(out, expected)
    assert_array_equal(dx, expected[:, ::-1])


@sixteen_bits
@both_paths
def test_segments_are_summed_in_float32(scans, library, dtype, path):
    index = tensor(np.zeros(4096, "int64"))
    assert scans.segment_sum(tensor(np.ones(4096), dtype), index, 1).tolist() == [4096]
    _, dx = evaluate(lambda x: library.lookup(x, index), [[1]], dtype=dtype, path=path)
    assert dx.tolist() == [4096]


@each_example
@both_paths
def test_low_precision(scans, name, path):
    example = Example(scans, name)
    expected = example.results(example.tensors())
    for dtype, tolerance in {"float32": 1e-5, "float16": 2**-9, "bfloat16": 2**-6}.items():
        assert_all_close(example.results(example.tensors(dtype), path), expected, tolerance)


def transposed(each):
    return opwright.from_dlpack(np.array(each.numpy(), order="F"))


def reversed_with_gaps(each):
    wide = np.zeros([2 * size + 1 for size in each.shape], each.numpy().dtype)
    view = wide[(slice(-2, None, -2),) * len(each.shape)]
    view[...] = each.numpy()
    return opwright.from_dlpack(view)


def with_int32_indices(each):
    return tensor(each.numpy(), "int32") if each.dtype == "int64" else each


@each_example
@pytest.mark.parametrize("make", [transposed, reversed_with_gaps, with_int32_indices])
def test_other_layouts(scans, name, make):
    example = Example(scans, name)
    expected = example.results(example.tensors())
    assert_all_close(example.results(example.tensors(make=make)), expected, 1e-12)


@each_example
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_expanded_inputs(scans, name, axis):
    def expanded(each):
        first = each.numpy().take([0], min(axis, len(each.shape) - 1))
        return opwright.ops.expand(tensor(first), each.shape)

    example = Example(scans, name)
    expected = example.results(example.tensors(make=lambda each: expanded(each).contiguous()))
    assert_all_close(example.results(example.tensors(make=expanded)), expected, 1e-12)


@both_paths
def test_a_state_has_the_axes_that_its_inputs_broadcast_to(scans, path):
    reward, done = normal(7, 3, 1), tensor(normal(7, 19, seed=1) > 0.5)
    found = evaluate(lambda x: scans.discounted_returns(x, done), [reward], path=path)
    out, dx = evaluate(lambda x: scans.discounted_returns(x, done), [reward.repeat(19, 2)])
    assert_all_close(found, [out, dx.sum(2, keepdims=True)], 1e-5)


@each_example
def test_needs(scans, name):
    example = Example(scans, name)
    tensors = example.tensors()
    out, *expected = example.results(example.tensors())
    forward, function = opwright.schema(example.op), getattr(scans, f"{name}_grad")
    backward, output = opwright.schema(function), forward.outputs[0].name
    names = [each.name for each in forward.arguments]
    known = dict(zip(names, [*tensors, *example.attributes], strict=False))
    known |= {output: tensor(out), f"{output}_grad": tensor(example.seed)}
    arguments = {each.name: known[each.name] for each in backward.arguments if each.name in known}
    count = len(expected)
    for needs in itertools.product([False, True], repeat=count):
        if sum(needs) in (0, 1, count - 1, count):
            found = function(**arguments, needs=needs)
            found = found if count > 1 else [found]
            assert tuple(each is not None for each in found) == needs
            wanted = [values(each) for each in found if each is not None]
            assert_all_close(wanted, itertools.compress(expected, needs), 1e-12)


@both_paths
def test_a_million_repeats_are_summed_accurately(scans, library, path):
    # One by one in float32, these come to 100,958.
    tenths, index = np.full(1_000_000, 0.1), tensor(np.ones(1_000_000, "int64"))
    _, dx = evaluate(lambda x: library.lookup(x, index), [[1, 2]], tenths, path=path)
    assert_allclose(dx, [0, 1e5], 2e-5)
    for x in (tenths, np.stack([tenths] * 3, 1)):
        assert_allclose(values(scans.segment_sum(tensor(x, "float32"), index, 2))[1], 1e5, 2e-5)
    assert_allclose(values(library.segment_mean(tensor(tenths, "float32"), index))[1], 0.1, 2e-5)


@each_example
@pytest.mark.parametrize(
    "sizes",
    [{"b": 3, "t": 301, "d": 301}, {"b": 1, "t": 100_003, "d": 1, "n": 3}],
    ids=["wide", "long"],
)
def test_the_same_bits_on_any_number_of_threads(scans, name, sizes):
    example = Example(scans, name, **sizes)
    # Sums of the exact values would be exact in any order.
    example.arrays = [x / 1.1 if x.dtype.kind == "f" else x for x in example.arrays]
    before, results = opwright.get_num_threads(), []
    try:
        for count in [1, 2, 5]:
            opwright.set_num_threads(count)
            results.append(example.results(example.tensors("float32")))
    finally:
        opwright.set_num_threads(before)
    for result in results[1:]:
        for a, b in zip(result, results[0], strict=True):
            assert_array_equal(a.view("int64"), b.view("int64"))
    assert_all_close(results[0], example.results(example.tensors()), 1e-4)


@pytest.mark.parametrize("bad", [-1, 5, 2**32, -(2**63)])
@pytest.mark.parametrize(
    ("name", "position", "index"),
    [
        ("segment_sum", 1, "index"),
        ("segment_softmax", 1, "index"),
        ("message_passing", 2, "source"),
        ("message_passing", 3, "target"),
    ],
)
def test_a_bad_index_raises(scans, name, position, index, bad):
    for count in [1, 20_000]:
        example = Example(scans, name, t=count)
        example.arrays[position][-1] = bad
        with pytest.raises(IndexError, match=f"{name}: {index} holds {bad}, "):
            example.op(*example.tensors(), *example.attributes)


def test_a_bad_index_raises_in_a_direct_gradient_call(library):
    with pytest.raises(IndexError, match="index holds 2"):
        library.lookup_grad(tensor([1.0, 2.0]), tensor([0, 2]), tensor([1.0, 1.0]))


@pytest.mark.parametrize("count", [3, 50_000])
def test_a_bad_index_raises_before_anything_is_overwritten(library, count):
    before, index = normal(count, 3), np.arange(count)[::-1].copy()
    x, y, bad = tensor(before), tensor(before), tensor(np.append(index[:-1], count))
    for call in (lambda: library.add_at_(x, y, bad), lambda: library.permute_(x, bad)):
        with pytest.raises(IndexError):
            call()
        assert_array_equal(x, before)
    assert_array_equal(library.permute_(x, tensor(index)), before[::-1])
    assert_array_equal(library.add_at_(x, x, tensor(index)), before[::-1] + before)


def test_a_recurrence_in_place(library):
    x = tensor(np.ones(100_000))
    assert library.cumsum_(x) is x
    assert_array_equal(x, np.arange(1, 100_001))


PEAK = """
import re, sys, numpy as np, opwright

def peak():
    return int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) * 1024

op, sizes = opwright.load(sys.argv[1]).selective_scan, {"b": 2, "d": 256, "t": 1024, "n": 64}
opwright.set_num_threads(2)
shapes = [[sizes[axis] for axis in axes] for axes in sys.argv[2:]]
tensors = [opwright.tensor(np.full(shape, -0.5, "float32"), requires_grad=True) for shape in shapes]
before = peak()
op(*tensors).sum().backward()
print((peak() - before) / (4 * np.prod(list(sizes.values()))))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_selective_scan_never_holds_its_whole_state(scans):
    command = [sys.executable, "-c", PEAK, SCANS, *MAMBA]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert float(run.stdout) < 1
