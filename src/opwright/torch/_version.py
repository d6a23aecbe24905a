"""Refuses a torch that the bridge cannot serve."""

from __future__ import annotations

import functools
import re

from opwright._interop.sharing import require

require("torch")

import torch  # noqa: E402
import torch._functorch.config  # noqa: E402

_OLDEST = (2, 11)
# What the bridge needs, and torch has no public name for.
_INTERNALS = """
Tensor.__dlpack_c_exchange_api__ Tensor._is_zerotensor _add_batch_dim _remove_batch_dim
_C._AutoDispatchBelowAutograd _C._DisableTorchDispatch _C._are_functorch_transforms_active
_C._len_torch_dispatch_stack _C._will_engine_execute_node _C._vmapmode_increment_nesting
_C._functorch.get_interpreter_stack _C._functorch.is_legacy_batchedtensor
_C._functorch.unwrap_if_dead _C._is_tracing _assert_async _C._is_torch_function_mode_enabled
_C._dynamo.guards._empty_strided_cpu
Tensor._is_view _C._vmapmode_decrement_nesting _C._functorch.CVmapInterpreterPtr
_C._functorch.RandomnessType _functorch.config.activation_memory_budget _C._exit_dual_level
_C._enter_dual_level _unpack_dual _C._dispatch_tls_is_dispatch_key_excluded
autograd.forward_ad._current_level
autograd.forward_ad._set_fwd_grad_enabled autograd.profiler._is_profiler_enabled
"""


def _check() -> None:
    found = str(torch.__version__)
    if tuple(map(int, re.findall(r"\d+", found)[:2])) < _OLDEST:
        oldest = ".".join(map(str, _OLDEST))
        raise ImportError(f"opwright.torch needs torch {oldest} or later, but found {found}")
    for path in _INTERNALS.split():
        try:
            functools.reduce(getattr, path.split("."), torch)
        except AttributeError:
            raise ImportError(
                f"opwright.torch cannot serve torch {found}, which lacks torch.{path}; "
                "upgrade opwright, or install torch 2.13"
            ) from None


_check()
