"""Static graphs of ops: trace a function, differentiate it, decompose it, and rewrite it."""

from opwright.ir._differentiation import grad
from opwright.ir._graph import Operation, Use, Value
from opwright.ir._passes import (
    eliminate_common_subexpressions,
    eliminate_dead_code,
    fuse_gemm_epilogue,
    optimize,
)
from opwright.ir._program import Program, trace

__all__ = [
    "Operation",
    "Program",
    "Use",
    "Value",
    "eliminate_common_subexpressions",
    "eliminate_dead_code",
    "fuse_gemm_epilogue",
    "grad",
    "optimize",
    "trace",
]
