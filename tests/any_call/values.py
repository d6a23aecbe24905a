"""Random arguments. A tensor is a recipe until the call, so that a call can be printed first."""

import math
from typing import NamedTuple

import numpy as np

import opwright
from opwright import ops
from opwright._dtypes import INTEGERS

FLOATS = ["float16", "bfloat16", "float32", "float64"]
DTYPES = [*FLOATS, "float32", "float64", *INTEGERS, "bool"]
LAYOUTS = ["contiguous", "reversed", "transposed", "gapped", "broadcast"]
SIZES = [0, 1, 1, 2, 2, 3, 3, 4, 5, 17]
HUGE_INT32 = [2**31 - 1, -(2**31), 2**31 - 2, 1 - 2**31, 2**30]
HUGE = [*HUGE_INT32, 2**31, 2**32, 2**32 + 1, 2**40, 2**62, 2**63 - 1, -(2**63), 1 - 2**63]
ODD_FLOATS = [math.nan, math.inf, -math.inf, 0.0, -0.0, 1e308, -1e308, 1e-320, 3e38, 2.0**63]
NONSENSE = [None, "x", 1.5, -1, 2**64, [], [None], [1.5], [[1]], {}, b"", True, 1j]
MOST_ELEMENTS = 4000


class Recipe(NamedTuple):
    shape: tuple
    dtype: str
    values: tuple  # repeated as often as the shape needs
    layout: str = "contiguous"
    place: str = "cpu"
    history: str = "none"  # or "leaf", or "result"
    sparse: tuple = ()  # or a sparse layout and its number of sparse axes; zeros are not stored

    @classmethod
    def of(cls, array, dtype=None):
        return cls(array.shape, dtype or array.dtype.name, tuple(array.ravel().tolist()))

    def make(self, leaves):
        """The tensor. If it needs a gradient, its leaf is added to `leaves`."""
        if self.place == "meta" or 0 in self.shape:
            tensor = ops.full(self.shape, 0, self.dtype, self.place)
        elif self.dtype == "bfloat16":
            # NumPy lacks it, so a transposed view is the only other layout.
            array = self._array("float32")
            tensor = opwright.tensor(array if self.layout == "contiguous" else array.T, self.dtype)
            tensor = tensor if self.layout == "contiguous" else tensor.T
        else:
            tensor = opwright.from_dlpack(_laid_out(self._array(self.dtype), self.layout))
        if self.sparse:
            tensor = _as_sparse(tensor, *self.sparse)
        if self.history == "none" or self.dtype not in FLOATS:
            return tensor
        tensor.requires_grad = True
        leaves.append(tensor)
        return tensor if self.history == "leaf" else ops.cast(tensor, self.dtype)

    def _array(self, dtype):
        size = math.prod(self.shape)
        values = self.values or (0,)
        return np.array((values * -(-size // len(values)))[:size]).astype(dtype).reshape(self.shape)


def _as_sparse(dense, layout, rank):
    """The tensor in that layout, or as it is if its shape or place does not allow it."""
    if dense.place == "meta" or dense.ndim < max(rank, 1 + (layout == "sparse_csr")):
        return dense
    if layout == "sparse_csr":
        return ops.sparse_to_sparse_csr(dense)
    coo = ops.sparse_to_sparse_coo(dense, 1 if layout == "selected_rows" else rank)
    if layout == "sparse_coo":
        return coo
    return ops.sparse_selected_rows(coo.values(), coo.indices().reshape(-1), dense.shape[0])


def random_sparsity(rng):
    return rng.choice(
        [(), (rng.choice(["sparse_coo", "sparse_csr", "selected_rows"]), rng.randrange(4))]
    )


def _laid_out(array, layout):
    if layout == "contiguous" or array.ndim == 0:
        return array
    if layout == "reversed":
        return np.flip(np.flip(array).copy())
    if layout == "transposed":
        return np.asfortranarray(array)
    if layout == "gapped":
        return np.repeat(array, 2, -1)[..., ::2]
    return np.lib.stride_tricks.as_strided(array[:1].copy(), array.shape, (0, *array.strides[1:]))


def is_affordable(shape):
    """Whether the shape is small, or empty with a product of other sizes that a tensor may have."""
    return math.prod(shape) <= MOST_ELEMENTS and math.prod(filter(None, shape)) <= 2**56


def random_shape(rng):
    while True:
        shape = [rng.choice(SIZES) for _ in range(rng.choice([0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5]))]
        if 0 in shape and rng.random() < 0.3:
            # An empty tensor costs no memory, however long a loop over another axis would be.
            shape.insert(rng.randrange(len(shape) + 1), rng.choice([2**31, 2**40]))
        if rng.random() < 0.02:
            shape += [1] * (rng.choice([9, 32]) - len(shape))
        if is_affordable(shape):
            return tuple(shape)


def random_integer(rng, huge=HUGE):
    return (
        rng.choice(huge) if rng.random() < 0.2 else rng.choice([-5, -2, -1, 0, 0, 1, 1, 2, 3, 64])
    )


def random_float(rng):
    return rng.choice(ODD_FLOATS) if rng.random() < 0.3 else round(rng.uniform(-2, 2), 2)


def random_values(rng, dtype):
    if dtype in FLOATS:
        return tuple(random_float(rng) for _ in range(7))
    if rng.random() < 0.5:
        return tuple(rng.randrange(2) for _ in range(7))
    return tuple(random_integer(rng) for _ in range(rng.choice([1, 7])))


def random_recipe(rng):
    dtype = rng.choice(DTYPES)
    return Recipe(random_shape(rng), dtype, random_values(rng, dtype))


def random_value(rng, kind, words):
    """A value for an argument of this YAML type. `words` are strings that some op accepts."""
    if kind.endswith("[]") or kind == "IntArray":
        member = "int64_t" if kind == "IntArray" else kind[:-2]
        return [random_value(rng, member, words) for _ in range(rng.choice([0, 1, 1, 2, 2, 3, 4]))]
    if kind.startswith("Scalar"):
        kind = rng.choice(["int64_t", "int64_t", "float", "float", "bool"])
    makers = {
        "Tensor": lambda: random_recipe(rng),
        "int": lambda: random_integer(rng, HUGE_INT32),
        "int64_t": lambda: random_integer(rng),
        "float": lambda: random_float(rng),
        "double": lambda: random_float(rng),
        "bool": lambda: rng.random() < 0.5,
        "str": lambda: rng.choice([*words, "", "%s\0é"]),
        "DataType": lambda: rng.choice([*DTYPES, None]),
        "Place": lambda: rng.choice(["cpu", "cpu", "meta", None]),
    }
    return makers[kind]()
