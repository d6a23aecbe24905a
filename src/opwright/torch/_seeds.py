"""Seeds from torch's generator, which a call draws only if its kernel asks for one.

A seed is a number, the function that draws it, or a tensor that stands for either.
"""

from __future__ import annotations

import functools
from typing import Any

import torch

from opwright._interop.call import Call
from opwright.torch._arrays import transforms_of

_NOT_DRAWN, _UNDER_BUDGET, _UNDER_VMAP = -1, -2, -3
_WHY_NOT = {
    _UNDER_BUDGET: "to meet activation_memory_budget, torch may repeat it with another draw; "
    "give the op a seed of its own, or set the budget to 1",
    _UNDER_VMAP: "it draws random numbers, so vmap needs randomness='same' or 'different'",
}


def draw_seed() -> int:
    """From torch's generator, which `manual_seed` sets and checkpointing rewinds."""
    return int(torch.randint(2**62, (), device="cpu"))


def seed_for_training() -> Any:
    has_budget = torch._functorch.config.activation_memory_budget < 1
    is_bound = has_budget and torch.compiler.is_compiling()
    return torch.full((), _UNDER_BUDGET, device="cpu") if is_bound else draw_seed


def seed_to_come() -> torch.Tensor:
    """What the operator is given before any draw, which it makes itself."""
    # torch never merges two `empty`, nor so two calls that may each draw.
    return torch.empty(0, dtype=torch.int64, device="cpu")


def seed_under_vmap() -> Any:
    """Drawn at once, so that vmap gives each member of a batch the same seed, or its own."""
    functorch = torch._C._functorch
    ways = [functorch.CVmapInterpreterPtr(each).randomness() for each in transforms_of("Vmap")]
    if functorch.RandomnessType.Error in ways:
        return torch.full((), _UNDER_VMAP, device="cpu")
    return torch.randint(2**62, (), device="cpu") if ways else draw_seed


def seed_in(call: Call, tensor: torch.Tensor) -> Any:
    seed = int(tensor) if tensor.numel() else _NOT_DRAWN
    if seed in _WHY_NOT:
        return functools.partial(_refuse_to_draw, f"{call.op.name}: {_WHY_NOT[seed]}")
    return draw_seed if seed == _NOT_DRAWN else seed


def as_output(seed: Any) -> torch.Tensor:
    if isinstance(seed, torch.Tensor):
        return seed
    return torch.full((), _NOT_DRAWN if callable(seed) else seed, device="cpu")


def _refuse_to_draw(message: str) -> int:
    raise RuntimeError(message)


def catch_up(used: torch.Tensor) -> None:
    """Makes the draw of a call that a mode answered from memory, as selective checkpoints do."""
    with torch._C._DisableTorchDispatch():
        if int(used) != _NOT_DRAWN:
            state = torch.get_rng_state()
            if draw_seed() != int(used):
                torch.set_rng_state(state)
