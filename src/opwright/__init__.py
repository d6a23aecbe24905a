"""Differentiable operators from YAML.

`opwright.ops` holds the standard ops and their gradients.
"""

import importlib as _importlib
import types as _types

from opwright import _methods, ops, sparse
from opwright._autograd import composite_gradients, grad, no_grad
from opwright._core import Tensor, get_num_threads, set_num_threads
from opwright._creation import from_dlpack, tensor
from opwright._dtypes import DType, bfloat16, float16, float32, float64, int32, int64, uint8
from opwright._dtypes import bool_ as bool
from opwright._load import load
from opwright._random import seed
from opwright._schema import Schema, schema
from opwright._version import VERSION as __version__

_methods.install()


def __getattr__(name: str) -> _types.ModuleType:
    # Each of these imports its framework, so it waits until it is asked for.
    if name in ("jax", "paddle", "torch"):
        return _importlib.import_module(f"opwright.{name}")
    raise AttributeError(f"module 'opwright' has no attribute {name!r}")


__all__ = [
    "DType",
    "Schema",
    "Tensor",
    "__version__",
    "bfloat16",
    "bool",
    "composite_gradients",
    "float16",
    "float32",
    "float64",
    "from_dlpack",
    "get_num_threads",
    "grad",
    "int32",
    "int64",
    "load",
    "no_grad",
    "ops",
    "schema",
    "seed",
    "set_num_threads",
    "sparse",
    "tensor",
    "uint8",
]
