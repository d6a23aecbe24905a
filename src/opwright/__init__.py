"""Differentiable operators from YAML.

`opwright.ops` holds the standard ops and their gradients.
"""

import importlib as _importlib
import types as _types

from opwright import _blas as _blas  # first, as it loads the runtime
from opwright import ops, sparse
from opwright._build.load import load
from opwright._call.modes import (
    NonFiniteError,
    autocast,
    check_nan_inf,
    composite_gradients,
    enable_grad,
    no_fallback,
    no_grad,
)
from opwright._call.profile import Profile, profile
from opwright._call.schema import Schema, schema
from opwright._core import Tensor, get_num_threads, set_num_threads
from opwright._dtypes import (
    DType,
    bfloat16,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
)
from opwright._dtypes import bool_ as bool
from opwright._tensor import methods as _methods
from opwright._tensor.autograd import grad
from opwright._tensor.checkpoint import checkpoint
from opwright._tensor.creation import from_dlpack, tensor
from opwright._tensor.forward_mode import jvp
from opwright._tensor.function import Function
from opwright._tensor.graph_picture import to_dot
from opwright._tensor.random import get_rng_state, seed, set_rng_state
from opwright._version import VERSION as __version__

_methods.install()


def __getattr__(name: str) -> _types.ModuleType:
    # These take long to import, so each waits until it is asked for.
    if name in ("dist", "ir", "jax", "paddle", "testing", "torch"):
        return _importlib.import_module(f"opwright.{name}")
    raise AttributeError(f"module 'opwright' has no attribute {name!r}")


__all__ = [
    "DType",
    "Function",
    "NonFiniteError",
    "Profile",
    "Schema",
    "Tensor",
    "__version__",
    "autocast",
    "bfloat16",
    "bool",
    "check_nan_inf",
    "checkpoint",
    "composite_gradients",
    "enable_grad",
    "float16",
    "float32",
    "float64",
    "from_dlpack",
    "get_num_threads",
    "get_rng_state",
    "grad",
    "int8",
    "int16",
    "int32",
    "int64",
    "jvp",
    "load",
    "no_fallback",
    "no_grad",
    "ops",
    "profile",
    "schema",
    "seed",
    "set_num_threads",
    "set_rng_state",
    "sparse",
    "tensor",
    "to_dot",
    "uint8",
]
