"""Seeds from torch's generator, which a call draws only if its kernel asks for one.

Outside a tensor, a seed is a number, or the function that draws it.
"""

from __future__ import annotations

import functools
from typing import Any

import torch

from opwright._interop.call import Call

_NOT_DRAWN, _MAY_NOT_DRAW = -1, -2


def draw_seed() -> int:
    """From torch's generator, which `manual_seed` sets and checkpointing rewinds."""
    return int(torch.randint(2**62, (), device="cpu"))


def seed_to_come() -> torch.Tensor:
    """What the operator is given before any draw, which it makes itself."""
    has_budget = torch._functorch.config.activation_memory_budget < 1
    if has_budget and torch.compiler.is_compiling() and torch.is_grad_enabled():
        return torch.full((), _MAY_NOT_DRAW, device="cpu")
    # torch never merges two `empty`, nor so two calls that may each draw.
    return torch.empty(0, dtype=torch.int64, device="cpu")


def seed_in(call: Call, tensor: torch.Tensor) -> Any:
    seed = int(tensor) if tensor.numel() else _NOT_DRAWN
    if seed == _MAY_NOT_DRAW:
        return functools.partial(_refuse_to_draw, call.op.name)
    return draw_seed if seed == _NOT_DRAWN else seed


def as_output(seed: Any) -> torch.Tensor:
    return torch.full((), _NOT_DRAWN if callable(seed) else seed, device="cpu")


def _refuse_to_draw(name: str) -> int:
    raise RuntimeError(
        f"{name}: to meet activation_memory_budget, torch may repeat it with another draw; "
        "give the op a seed of its own, or set the budget to 1"
    )


def catch_up(used: torch.Tensor) -> None:
    """Makes the draw of a call that a mode answered from memory, as selective checkpoints do."""
    with torch._C._DisableTorchDispatch():
        if int(used) != _NOT_DRAWN:
            state = torch.get_rng_state()
            if draw_seed() != int(used):
                torch.set_rng_state(state)
