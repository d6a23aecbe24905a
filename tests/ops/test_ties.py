"""An op that selects among equal elements hands out its gradient once."""

import pytest

from gradients import both_paths, evaluate
from opwright import ops

FLOATS = ["float16", "bfloat16", "float32", "float64"]
POOL = ([2, 2], [2, 2], [0, 0], False, True, "NCHW", "max", False, False, "EXPLICIT")

SELECTIONS = {
    "max": lambda x: x.max(),
    "min": lambda x: x.min(),
    "amax": ops.amax,
    "amin": ops.amin,
    "topk": lambda x: ops.topk(x.reshape(4))[0],
    "argsort": lambda x: ops.argsort(x.reshape(4))[0][0],
    "pool2d": lambda x: ops.pool2d(x, *POOL),
    "max_pool2d_with_index": lambda x: ops.max_pool2d_with_index(x, [2, 2])[0],
}


@both_paths
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", SELECTIONS)
def test_selecting_among_copies_is_the_identity(name, dtype, path):
    def select(s):
        return SELECTIONS[name](ops.expand(s, [1, 1, 2, 2]))

    assert evaluate(select, [3], dtype=dtype, path=path)[1] == 1
