"""The manual's examples and seeded random formulas give on a device what they give on the CPU.

OPWRIGHT_CUDA_SEEDS=100:120 runs those seeds in place of the usual ones.
"""

import functools
import math
import os

import numpy as np
import pytest
import yaml

import opwright
from formulas.random_rows import RandomOp
from formulas.random_scans import RandomScan
from formulas.test_random_rows import Call, large_sizes, sizes_of
from formulas.test_unusual_scans import ENTRIES, PADDED, SPELT, arguments_for
from frameworks.kinds import normal
from gpu.comparing import LAYOUTS, compare
from gpu.toolkit import EXAMPLES
from opwright.testing._samples import samples

FILES = [EXAMPLES / "formulas" / name for name in ("rows.yaml", "scans.yaml")]
NAMES = [entry["op"] for each in FILES for entry in yaml.safe_load(each.read_text())]
SEEDS = range(*map(int, os.environ.get("OPWRIGHT_CUDA_SEEDS", "0:4").split(":")))
RANDOM = [kind(seed) for kind in (RandomOp, RandomScan) for seed in SEEDS]


@functools.cache
def examples():
    return opwright.load(FILES, name="examples", cuda=True)


@functools.cache
def random_library(kind):
    entries = [op.entry for op in RANDOM if type(op) is kind]
    return opwright.load(yaml.safe_dump(entries, sort_keys=False, width=math.inf), cuda=True)


@pytest.mark.parametrize("name", NAMES)
def test_examples(name):
    op = getattr(examples(), name)
    described = opwright.schema(op)
    for number, sample in enumerate(samples(described, {})):
        print(sample.sizes)
        args = [sample.choices[0][each.name] for each in described.arguments]
        layout = [*LAYOUTS.values()][number % len(LAYOUTS)]
        for dtype in ["float32", "float64", "bfloat16"][: 3 if number < 3 else 1]:
            compare(op, args, dtype, layout)


def test_the_example_with_a_kernel_of_its_own():
    folder = EXAMPLES / "cuda_kernel"
    sorting = opwright.load(folder / "ops.yaml", folder / "src", name="sorting", cuda=True)
    x = normal(9, 70).round(1)
    x[0, 3:6] = np.nan
    out, _ = compare(sorting.sort_rows, [x], "float64")
    np.testing.assert_array_equal(out, np.sort(x))
    compare(sorting.sort_rows, [x[:0]], "bfloat16")
    compare(sorting.sort_rows, [x], "bfloat16")


@pytest.mark.parametrize("op", RANDOM, ids=lambda op: f"{type(op).__name__} {op.seed}")
def test_random_formulas(op):
    function = getattr(random_library(type(op)), op.name)
    names = [each.name for each in opwright.schema(function).arguments]
    print(yaml.safe_dump([op.entry], sort_keys=False, width=math.inf))
    rests = [(2, 1), (3,), (2, 3)]
    optional = op.entry.get("optional", "").replace(",", " ").split()

    def check(call, dtype="float64", layout="plain", **more):
        args = [call.arguments[name] for name in names]
        compare(function, args, dtype, LAYOUTS[layout], **more)

    check(Call(op, sizes_of(op, "small"), rest=lambda number: rests[number % 3]))
    check(Call(op, sizes_of(op, "ones"), flag=False, absent=optional))
    check(Call(op, sizes_of(op, "ragged")), "float32", "unaligned")
    check(Call(op, sizes_of(op, "whole_vectors")), "float32", needs=(0).__eq__)
    check(Call(op, sizes_of(op, "ragged_reversed")), layout="transposed")
    for kind in ("short_rows", "long_row", "columns", "square"):
        check(Call(op, large_sizes(op, kind, 80_000 if kind == "long_row" else 15_000)))
    for axis in sorted(set(op.free_axes) - set(op.positions_on.values())):
        check(Call(op, sizes_of(op, "equal") | {axis: 0}))


@pytest.mark.skipif("OPWRIGHT_CUDA_SEEDS" not in os.environ, reason="they take long to compile")
def test_unusual_recurrences():
    library = opwright.load(yaml.safe_dump([*ENTRIES.values()], sort_keys=False), cuda=True)
    for name in SPELT:
        for dtype in ("float64", "float32"):
            compare(getattr(library, name), [*arguments_for(name).values()], dtype)
    keep = np.arange(60) < np.array([[40], [60], [1]])
    x, a = (np.where(keep[..., None], normal(3, 60, 2, seed=n) / 2, np.nan) for n in (0, 1))
    for name in PADDED:
        compare(getattr(library, name), [x, a, keep], "float64")
