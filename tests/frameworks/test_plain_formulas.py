"""Formulas as torch's own ops give what the kernels give, NaNs included, to the second order."""

import functools

import numpy as np
import pytest
import yaml

import opwright
from formulas.random_rows import RandomOp
from formulas.random_scans import RandomScan
from formulas.test_random_rows import Call, library_of, seeds_of, sizes_of
from formulas.test_unusual_scans import ENTRIES, PADDED, SPELT, arguments_for
from frameworks.bridged import derivatives, repeatable_dense_samples
from frameworks.kinds import normal
from frameworks.plain import assert_all_close, native, plain_torch
from opwright import ops

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.builds


@pytest.fixture(autouse=True)
def as_plain():
    with plain_torch():
        yield


def leaf(array, requires_grad):
    return torch.tensor(array, requires_grad=requires_grad)


LOSSES_OF_FIXED_LABELS = {"bce_loss", "log_loss", "hinge_loss"}


def with_constants(function, described):
    """Detaches the inputs that the gradient leaves out, such as a loss's label."""

    def call(*args):
        pairs = zip(args, described.arguments, strict=False)
        is_constant = [hasattr(x, "detach") and not each.differentiable for x, each in pairs]
        return function(*(x.detach() if c else x for x, c in zip(args, is_constant, strict=True)))

    return call


def compare(op, args, order=2, tolerance=1e-9):
    ours, plain = op, opwright.torch.wrap(op)
    if op.__name__ in LOSSES_OF_FIXED_LABELS:
        ours, plain = (with_constants(each, opwright.schema(op)) for each in (ours, plain))
    expected = native(ours, args, order)
    with opwright.profile() as profile:
        found = derivatives(plain, args, order, leaf, torch.autograd.grad)
    assert_all_close(found, expected, tolerance, op.__name__)
    assert not [event for event in profile.events if event.place == "cpu"]


def standard_formulas():
    for sample in repeatable_dense_samples():
        op = getattr(ops, sample.name)
        described = opwright.schema(op)
        gradient = described.backward and opwright.schema(getattr(ops, described.backward))
        if described.has_formula and (not gradient or gradient.has_formula):
            yield op, sample.args


def test_the_standard_formulas():
    found = list(standard_formulas())
    for op, args in found:
        compare(op, args, tolerance=1e-6)
    assert len({op for op, _ in found}) > 50


SPECIAL = np.array([0, -0.0, 1, -1, 0.5, -2.5, 3, np.inf, -np.inf, np.nan])


def test_kinks_infinities_and_nans():
    for op, args in dict(standard_formulas()).items():
        count = sum(getattr(each, "dtype", None) == "float64" for each in args)
        if 0 < count < 3 and count == sum(isinstance(each, np.ndarray) for each in args):
            grid = iter(np.meshgrid(*[SPECIAL] * count))
            compare(op, [next(grid) if isinstance(x, np.ndarray) else x for x in args], 1, 1e-6)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int64"])
def test_integers(dtype):
    x, y = np.array([0, 1, 100, -7]).astype(dtype), np.array([3, 1, 100, 2]).astype(dtype)
    binary = [ops.add, ops.multiply, ops.maximum, ops.divide, ops.less_than, ops.logical_and]
    calls = [(op, (x, y)) for op in binary]
    calls += [(ops.abs, (x,)), (ops.sign, (x,)), (ops.sqrt, (y,)), (ops.pow, (y, 2))]
    calls += [(ops.clip, (x, -1e30, 50)), (ops.scale, (x, 2, 1, True)), (ops.scale, (x, 0.5))]
    calls += [(ops.pow, (x, -1)), *((ops.round, (x + y, decimals)) for decimals in (0, 5, -1, -3))]
    for op, args in calls:
        try:
            native(op, args, 0)
        except (ValueError, NotImplementedError) as error:
            with pytest.raises(type(error), match=op.__name__):
                derivatives(opwright.torch.wrap(op), args, 0, leaf, None)
        else:
            compare(op, args, 0, 1e-6)


RANDOM = [*map(RandomOp, seeds_of("row")), *map(RandomScan, seeds_of("scan"))]


@functools.cache
def random_library(kind):
    return library_of(kind)


@pytest.mark.parametrize(
    "op",
    # NumPy has no bfloat16 to compare.
    [op for op in RANDOM if "bfloat16" not in str(op.entry)],
    ids=lambda op: f"{type(op).__name__} {op.seed}",
)
def test_random_formulas(op):
    function = getattr(random_library("scan" if isinstance(op, RandomScan) else "row"), op.name)
    names = [each.name for each in opwright.schema(function).arguments]
    rests = [(2, 1), (3,), (2, 3)]
    optional = op.entry.get("optional", "").replace(",", " ").split()
    calls = [Call(op, sizes_of(op, "small"), rest=lambda number: rests[number % 3])]
    calls += [Call(op, sizes_of(op, "ones"), flag=False, absent=optional)]
    for axis in set(op.free_axes) - set(op.positions_on.values()):
        calls.append(Call(op, sizes_of(op, "equal") | {axis: 0}))
    for number, call in enumerate(calls):
        args = [call.arguments[name] for name in names]
        try:
            native(function, args, 0)
        except ValueError:
            continue
        compare(function, args, 2 if number < 2 else 0, 1e-5)


@pytest.fixture(scope="module")
def unusual():
    return opwright.load(yaml.safe_dump([*ENTRIES.values()], sort_keys=False))


@pytest.mark.parametrize("name", SPELT)
def test_unusual_recurrences(unusual, name):
    compare(getattr(unusual, name), list(arguments_for(name).values()))


@pytest.mark.parametrize("name", PADDED)
def test_padded_steps_may_hold_nans(unusual, name):
    keep = np.arange(6) < np.array([[4], [6], [1]])
    x, a = (np.where(keep[..., None], normal(3, 6, 2, seed=n), np.nan) for n in (0, 1))
    compare(getattr(unusual, name), [x, a, keep], 3)


@pytest.mark.parametrize("bad", [-1, 5])
def test_a_bad_index_raises(unusual, bad):
    x, index = map(torch.tensor, arguments_for("picked").values())
    index[2, 3] = bad
    for function in (
        unusual.torch.picked,
        lambda *x: torch.vmap(unusual.torch.picked)(*(t[None] for t in x)),
    ):
        with pytest.raises(RuntimeError, match="picked: index holds a position that is out of"):
            function(x, index)


def test_sixteen_bits_are_computed_in_float32():
    x = torch.tensor([300.0, -0.001], dtype=torch.float16, requires_grad=True)
    out = ops.torch.silu(x)
    (gradient,) = torch.autograd.grad(out.sum(), x)
    assert (out.dtype, gradient.dtype) == (x.dtype, x.dtype)
    torch.testing.assert_close(out, torch.nn.functional.silu(x))
    # This attribute is beyond float32.
    assert ops.torch.scale(torch.tensor([1e-20]), 1e45).item() == pytest.approx(1e25)
