"""Seeded random formulas with named axes, against the interpreter and its finite differences.

OPWRIGHT_ROW_SEEDS=100:200 runs those seeds in place of the usual ones. So does
OPWRIGHT_SCAN_SEEDS, for recurrences and scatters. `-k scan_op` runs only those.
"""

import contextlib
import itertools
import math
import os

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose, assert_array_equal

import opwright
from formulas.interpreter import Formula
from formulas.random_rows import FORMS, REDUCTIONS, REST, RandomOp, without
from formulas.random_scans import INDEXING, RECURRENCES, RandomScan
from gradients import both_paths, values

pytestmark = pytest.mark.builds
KINDS = {"row": RandomOp, "scan": RandomScan}
USUAL_SEEDS = {"row": "0:30", "scan": "0:13"}
# Of the largest element. A 16-bit result is rounded once, but a gradient may read one back.
TOLERANCE = {"float64": 1e-10, "float32": 5e-5, "bfloat16": 2**-7}
GRADIENT_TOLERANCE = {"float64": 1e-10, "float32": 2e-4, "bfloat16": 2**-5}
# The sizes of the free axes, in turn.
SIZES = {
    "ones": [1],
    "small": [3, 5, 2, 4],
    "equal": [4],
    "ragged": [19, 35, 3, 2],
    "ragged_reversed": [2, 17, 33, 3],
    "whole_vectors": [16, 32, 2, 1],
}
MANY_POINTS = 200_000
# More than a block, but few enough for the interpreter's loop.
MOST_STEPS = 131
# Central differences of the fourth order, as steps and their weights.
STENCIL = [(-2, 1 / 12), (-1, -2 / 3), (1, 2 / 3), (2, -1 / 12)]


def seeds_of(kind, settings=os.environ):
    text = settings.get(f"OPWRIGHT_{kind.upper()}_SEEDS", USUAL_SEEDS[kind])
    return range(*map(int, text.split(":")))


def library_of(kind):
    entries = [KINDS[kind](seed).entry for seed in seeds_of(kind)]
    return opwright.load(yaml.safe_dump(entries, sort_keys=False, width=math.inf))


@pytest.fixture(scope="module")
def row_library():
    return library_of("row")


@pytest.fixture(scope="module")
def scan_library():
    return library_of("scan")


@pytest.fixture(
    params=[(kind, seed) for kind in KINDS for seed in seeds_of(kind)],
    ids=lambda param: "{}_op{}".format(*param),
)
def op(request):
    kind, seed = request.param
    op = KINDS[kind](seed)
    op.library = request.getfixturevalue(f"{kind}_library")
    # pytest shows this beside a failure.
    print(yaml.safe_dump([op.entry], sort_keys=False, width=math.inf))
    return op


def rounded(array, dtype):
    return values(opwright.tensor(array, dtype))


def assert_close(found, expected, tolerance, name):
    assert found.shape == expected.shape, name
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    assert_allclose(found, expected, rtol=0, atol=tolerance * scale, err_msg=name)


def sizes_of(op, kind):
    return dict(zip(op.free_axes, itertools.cycle(SIZES[kind])))


def large_sizes(op, kind, many=MANY_POINTS):
    """Sizes at which the op has many points, most of them along its first or last axis."""
    first, last = op.free_axes[:1], op.free_axes[-1:]
    growing, others = {
        "short_rows": (first, 3),
        "long_row": (last, 1),
        "columns": (first, 21),
        "square": (op.free_axes, None),
    }[kind]
    spaces = [each for each in op.spaces if {*each} & {*growing}]
    size = 2
    while True:
        sizes = dict.fromkeys(op.free_axes, others) | dict.fromkeys(growing, size)
        sizes |= {axis: min(sizes[axis], MOST_STEPS) for axis in op.scanned & {*sizes}}
        known = op.all_sizes(sizes)
        points = max((math.prod(map(known.get, each)) for each in spaces), default=math.inf)
        if max(points, size) > many:
            return sizes
        size += size // 8 + 1


class Call:
    """Random arguments for an op. `rest` gives a tensor's `...`, by default a single axis."""

    def __init__(self, op, sizes, dtype="float64", *, rest=None, flag=True, absent=()):
        self.op, self.formula, self.rng = op, Formula(op.entry), np.random.default_rng(0)
        sizes = op.all_sizes(sizes) | self.formula.literals
        self.arguments, self.dtypes = {}, {}
        for number, (name, kind) in enumerate(op.kinds.items()):
            shape = []
            for factors in self.formula.shapes[name]:
                has_own = factors == [REST] and rest
                shape += rest(number) if has_own else [math.prod(map(sizes.get, factors))]
            if name in absent:
                data = None
            elif kind == "mask":
                data = self.rng.random(shape) < 0.6
            elif kind == "target":
                data = self.rng.integers(max(sizes[op.positions_on[name]], 1), size=shape)
                data = np.where(self.rng.random(shape) < 0.3 * (name in op.ignored), -100, data)
                data = data.astype("int32" if number % 2 else "int64")
            else:
                mixed = "float32" if self.dtypes else "bfloat16"
                self.dtypes[name] = mixed if dtype == "mixed" else dtype
                data = rounded(self.rng.uniform(-2, 2, shape), self.dtypes[name])
            self.arguments[name] = data if data is None else np.asarray(data)
        self.attributes = {"a": -0.875, "flag": flag, "groups": 2}
        self.arguments |= self.attributes
        self.floats = list(self.dtypes)
        print(sizes, {name: np.shape(each) for name, each in self.arguments.items()})

    def interpret(self):
        self.expected = self.formula(self.arguments)
        self.seeds = {
            name: rounded(self.rng.uniform(-1, 1, each.shape), "bfloat16")
            for name, each in self.expected.outputs.items()
            if name != "extra" and name not in self.op.intermediate
        }
        return self

    def tensors(self, needs=(), make=opwright.tensor, dtype=None):
        tensors = {}
        for name in self.op.kinds:
            data = self.arguments[name]
            if name in self.dtypes:
                data = data.astype(self.dtypes[name].replace("bfloat16", "float32"))
                tensors[name] = make(data)
                if dtype or self.dtypes[name] == "bfloat16":
                    tensors[name] = opwright.tensor(data, dtype or "bfloat16")
                tensors[name].requires_grad = name in needs
            else:
                tensors[name] = None if data is None else make(data)
        return tensors

    def run(self, tensors, with_intermediate=False):
        hidden = [] if with_intermediate else self.op.intermediate
        suffix = "_intermediate" if with_intermediate and self.op.intermediate else ""
        found = getattr(self.op.library, self.op.name + suffix)(**tensors, **self.attributes)
        names = [name for name in self.op.outputs if name not in hidden]
        return dict(zip(names, found if len(names) > 1 else [found], strict=True))

    def check_values(self, make=opwright.tensor):
        dtypes = sorted({*self.dtypes.values()}, key=TOLERANCE.get)
        for name, found in self.run(self.tensors(make=make), with_intermediate=True).items():
            expected = self.expected.outputs[name]
            dtype = self.expected.casts.get(name, "bool" if expected.dtype == bool else dtypes[0])
            dtype = self.dtypes.get(dtype.removesuffix(".dtype"), dtype)
            if name in self.op.intermediate and dtype == "bfloat16":
                dtype = "float32"
            assert found.dtype == getattr(opwright, dtype), name
            tolerance = max(TOLERANCE.get(dtype, 0), TOLERANCE[dtypes[0]])
            assert_close(values(found), expected.astype("float64"), tolerance, name)

    def gradients(self, needs=None, path="kernel", make=opwright.tensor, dtype=None):
        tensors = self.tensors(needs or self.floats, make, dtype)
        outputs = self.run(tensors)
        seeds = [seed_for(outputs[name], seed, make) for name, seed in self.seeds.items()]
        leaves = {name: tensors[name] for name in needs or self.floats}
        with opwright.composite_gradients() if path == "rule" else contextlib.nullcontext():
            found = grad([outputs[name] for name in self.seeds], leaves, seeds)
        for name, each in found.items():
            assert (each.shape, each.dtype) == (leaves[name].shape, leaves[name].dtype), name
        return {name: values(each) for name, each in found.items()}

    def direction(self, names):
        return {name: self.rng.uniform(-1, 1, self.arguments[name].shape) for name in names}

    def differences(self, step, *directions):
        """Each output's derivative along all of these directions."""
        total = dict.fromkeys(self.seeds, 0.0)
        for points in itertools.product(STENCIL, repeat=len(directions)):
            moved = dict(self.arguments)
            for (count, _), direction in zip(points, directions, strict=True):
                for name, each in direction.items():
                    moved[name] = np.asarray(moved[name] + count * step * each)
            outputs = self.formula(moved, like=self.expected).outputs
            weight = math.prod(weight / step for _, weight in points)
            for name in total:
                total[name] += weight * (outputs[name] - self.expected.outputs[name])
        return total

    def check_along(self, gradient, direction, differences, tolerance, name):
        """The gradient's product with a direction is that of the seeds with the differences."""
        terms = np.concatenate([np.ravel(self.seeds[n] * differences[n]) for n in self.seeds])
        # A float32 output, as of a cast, may be read back.
        tolerance = max(tolerance, 1e-6 * ("float32" in self.expected.casts.values()))
        margin = tolerance * max(np.linalg.norm(terms), np.linalg.norm(gradient), 1)
        assert_allclose((gradient * direction).sum(), terms.sum(), 0, margin, err_msg=name)

    def check_gradients(self, path="kernel", together=False):
        """`together` moves all inputs at once, which saves runs of the interpreter."""
        found = self.gradients(path=path)
        for names in [[*found]] if together else [[name] for name in found]:
            direction = self.direction(names)
            joined = (
                np.concatenate([each[n].ravel() for n in names]) for each in (found, direction)
            )
            self.check_along(*joined, self.differences(2e-5, direction), 1e-7, str(names))


def seed_for(output, seed, make=opwright.tensor):
    return make(seed) if output.dtype == opwright.float64 else opwright.tensor(seed, output.dtype)


def grad(outputs, leaves, seeds, **options):
    """By name, with zeros for a leaf that the outputs do not depend on."""
    pairs = [pair for pair in zip(outputs, seeds, strict=True) if pair[0].requires_grad]
    found = [None] * len(leaves)
    if pairs:
        outputs, seeds = map(list, zip(*pairs, strict=True))
        found = opwright.grad(outputs, list(leaves.values()), seeds, allow_unused=True, **options)
    return {
        name: opwright.tensor(np.zeros(leaf.shape), leaf.dtype) if each is None else each
        for (name, leaf), each in zip(leaves.items(), found, strict=True)
    }


def test_the_usual_seeds_use_every_feature():
    assert set().union(*(RandomOp(seed).features for seed in seeds_of("row", {}))) >= {
        *FORMS,
        *REDUCTIONS,
        *("any", "all", "over ...", "cast", "split axis", "several outputs", "intermediate"),
        *("output in another order", "output that is not floating"),
        *(f"{axis} has a given size" for axis in "pgr"),
    }
    assert set().union(*(RandomScan(seed).features for seed in seeds_of("scan", {}))) >= {
        *RECURRENCES,
        *INDEXING,
        *("forwards", "backwards", "scan axis first", "scan axis last", "scan axis only"),
        *("state is an output", "state is an intermediate", "state is reduced"),
        *("index with more axes", "scatter over several axes"),
    }


@pytest.mark.parametrize("sizes", SIZES)
def test_values(op, sizes):
    for dtype in ["float64", "float32", "bfloat16", "mixed"]:
        Call(op, sizes_of(op, sizes), dtype).interpret().check_values()


@both_paths
def test_gradients(op, path):
    for sizes in SIZES:
        Call(op, sizes_of(op, sizes)).interpret().check_gradients(path)


@both_paths
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "mixed"])
def test_gradients_in_low_precision(op, dtype, path):
    for sizes in ["small", "ragged"]:
        call = Call(op, sizes_of(op, sizes), dtype).interpret()
        expected = call.gradients(dtype="float64")
        tolerance = max(GRADIENT_TOLERANCE[each] for each in call.dtypes.values())
        for name, found in call.gradients(path=path).items():
            assert_close(found, expected[name], tolerance, name)


@pytest.mark.parametrize("sizes", ["ones", "small", "equal"])
def test_second_order(op, sizes):
    call = Call(op, sizes_of(op, sizes)).interpret()
    tensors = call.tensors(call.floats)
    leaves, outputs = {name: tensors[name] for name in call.floats}, call.run(tensors)
    seeds = {n: opwright.tensor(each, outputs[n].dtype, True) for n, each in call.seeds.items()}
    first = grad([outputs[name] for name in seeds], leaves, seeds.values(), create_graph=True)
    along = call.direction(leaves)
    second = grad(first.values(), leaves | seeds, map(opwright.tensor, along.values()))
    for name in leaves:
        direction = call.direction([name])
        differences = call.differences(5e-4, along, direction)
        call.check_along(values(second[name]), direction[name], differences, 2e-6, name)
    for name, expected in call.differences(2e-5, along).items():
        assert_close(values(second[name]), np.asarray(expected), 1e-6, name)


@both_paths
def test_every_mask_of_needs(op, path):
    call = Call(op, sizes_of(op, "ragged")).interpret()
    expected = call.gradients()
    tolerance = 1e-6 if "float32" in call.expected.casts.values() else 1e-10
    function = getattr(op.library, f"{op.name}_grad")
    schema, tensors = opwright.schema(function), call.tensors()
    outputs = call.run(tensors, with_intermediate=True)
    known = tensors | outputs | call.attributes
    for name, each in outputs.items():
        known[f"{name}_grad"] = seed_for(each, call.seeds.get(name, np.zeros(each.shape)))
    arguments = [known[each.name] for each in schema.arguments]
    names = [each.name.removesuffix("_grad") for each in schema.outputs]
    for needs in itertools.product([False, True], repeat=len(names)):
        with opwright.composite_gradients() if path == "rule" else contextlib.nullcontext():
            direct = function(*arguments, needs=needs)
        direct = dict(zip(names, direct if len(names) > 1 else [direct], strict=True))
        wanted = [name for name in itertools.compress(names, needs) if name in expected]
        assert all(direct[name] is None for name in names if not needs[names.index(name)])
        for name, found in call.gradients(wanted, path).items() if wanted else ():
            assert_close(found, expected[name], tolerance, f"{name} of {wanted}")
            assert_close(values(direct[name]), expected[name], tolerance, f"{name} of {wanted}")


@both_paths
def test_absent_inputs_and_the_other_flag(op, path):
    optional = Formula(op.entry).optional
    for count in range(len(optional) + 1):
        for absent in itertools.combinations(optional, count):
            call = Call(op, sizes_of(op, "small"), flag=False, absent=absent).interpret()
            call.check_values()
            call.check_gradients(path)


def transposed(array):
    return opwright.from_dlpack(np.array(array, order="F"))


def with_gaps(array):
    if array.ndim == 0:
        return opwright.tensor(array)
    wide = np.zeros([2 * size + 1 for size in array.shape], array.dtype)
    view = wide[(slice(-2, None, -2),) * array.ndim]
    view[...] = array
    return opwright.from_dlpack(view)


@pytest.mark.parametrize("make", [transposed, with_gaps])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_inputs_that_are_not_contiguous(op, make, dtype):
    call = Call(op, sizes_of(op, "ragged"), dtype).interpret()
    call.check_values(make)
    expected = call.gradients()
    for name, found in call.gradients(make=make).items():
        assert_close(found, expected[name], GRADIENT_TOLERANCE[dtype], name)


@both_paths
@pytest.mark.parametrize(
    "rests",
    [[()], [(2, 1, 3)], [(2, 3), (3,), (2, 1), ()], [(1, 3), (2, 1)], [(), (1,), (17,)]],
    ids=["none", "three", "shrinking", "crossed", "growing"],
)
def test_any_number_of_axes_broadcast(op, rests, path):
    call = Call(op, sizes_of(op, "small"), rest=lambda number: rests[number % len(rests)])
    call.interpret().check_values()
    call.check_gradients(path)


@both_paths
def test_each_axis_empty(op, path):
    # No index is valid on an empty axis.
    for axis in without(op.free_axes, op.positions_on.values()):
        call = Call(op, sizes_of(op, "small") | {axis: 0})
        try:
            call.interpret()
        except ValueError:
            with pytest.raises(ValueError, match="empty"):
                call.run(call.tensors())
            continue
        call.check_values()
        if all(np.isfinite(each).all() for each in call.expected.outputs.values()):
            call.check_gradients(path)
        else:
            call.gradients(path=path)


LARGE = pytest.mark.parametrize("sizes", ["short_rows", "long_row", "columns", "square"])


@LARGE
def test_many_tiles(op, sizes):
    sizes = large_sizes(op, sizes, MANY_POINTS // 5 if op.scanned else MANY_POINTS)
    Call(op, sizes, "float32").interpret().check_values()
    call = Call(op, sizes).interpret()
    call.check_values()
    call.check_gradients(together=bool(op.scanned))


@pytest.mark.parametrize(
    ("sizes", "dtype"),
    [
        ("ragged", "bfloat16"),
        ("short_rows", "float32"),
        ("long_row", "float64"),
        ("square", "float32"),
    ],
)
def test_gradients_are_added_to_totals_once(op, sizes, dtype):
    call = Call(op, sizes_of(op, sizes) if sizes in SIZES else large_sizes(op, sizes), dtype)
    tensors = call.tensors()
    known = tensors | call.attributes | call.run(tensors, with_intermediate=True)
    known |= {f"{name}_grad": known[name] for name in op.outputs}
    gradient = getattr(op.library, f"{op.name}_grad")
    arguments = {each.name: known[each.name] for each in opwright.schema(gradient).arguments}
    expected = gradient(**arguments)
    expected = expected if isinstance(expected, tuple) else (expected,)
    totals = [each if each is None else opwright.ops.full_like(each, 0.5) for each in expected]
    gradient(**arguments, into=totals)
    for number, (total, each) in enumerate(zip(totals, expected, strict=True)):
        if each is not None:
            assert_close(values(total), values(each) + 0.5, TOLERANCE[dtype], str(number))


@LARGE
def test_the_same_bits_on_any_number_of_threads(op, sizes):
    call = Call(op, large_sizes(op, sizes), "float32").interpret()
    before, results = opwright.get_num_threads(), []
    try:
        for count in [1, 2, 3, 7]:
            opwright.set_num_threads(count)
            outputs = call.run(call.tensors(), with_intermediate=True)
            results.append({n: values(each) for n, each in outputs.items()} | call.gradients())
    finally:
        opwright.set_num_threads(before)
    for result in results[1:]:
        for name, found in result.items():
            assert_array_equal(found.view("int64"), results[0][name].view("int64"), name)
