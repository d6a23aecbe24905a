"""A batch of calls: one call where the op's axes allow, and else one for each member."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from opwright._interop.batching import Batch
from opwright._interop.call import Call
from opwright._interop.shapes import Form
from opwright.torch._arrays import DTYPES, TorchArrays
from opwright.torch._running import Results
from opwright.torch._seeds import as_output, draw_seed
from opwright.torch._shapes import describe_forms

Apply = Callable[[Call, Sequence[Any], Any, Sequence[Any]], Results]
_is_old_batch = torch._C._functorch.is_legacy_batchedtensor


def vmapped(
    apply: Apply,
    call: Call,
    tensors: Sequence[Any],
    seed: Any,
    numbers: Sequence[Any],
    dims: Sequence[int | None],
    seed_dim: int | None,
    size: Any,
) -> tuple[Results, list[int]]:
    """Also gives each result's batch dimension. The seed is None if the op is pure."""
    if call.op.schema.pure:
        seed, seed_dim = draw_seed, None
    xp, has = TorchArrays(tensors), [dim is not None for dim in dims]
    tensors = [
        x if dim is None else x.movedim(dim, 0) for x, dim in zip(tensors, dims, strict=True)
    ]
    operands = [
        Form(tuple(x.shape[one:]), DTYPES[x.dtype]) for x, one in zip(tensors, has, strict=True)
    ]
    if Batch.may_serve(call) or size == 0:
        forms, places = describe_forms(call, operands, numbers)
        own = call.op.call(call.inputs, call.attributes, call.needs)
        outputs = describe_forms(own, operands[: own.count], numbers)[1]
        if batch := Batch.of(call, outputs, places, has):
            shapes = [each.shape for each in forms]
            results, at = batch.run(
                xp, lambda x: apply(call, x, seed, numbers)[0], tensors, has, size, shapes
            )
            return (results, places, None), at
        if size == 0:
            empty = [xp.zeros((0, *each.shape), getattr(torch, each.dtype)) for each in forms]
            return (empty, places, None), [0] * len(forms)
    members = [x.unbind() if one else [x] * size for x, one in zip(tensors, has, strict=True)]
    seeds = [seed] * size if seed_dim is None else seed.unbind(seed_dim)
    found = [apply(call, own, each, numbers) for each, *own in zip(seeds, *members, strict=True)]
    results = [torch.stack(each) for each in zip(*(each[0] for each in found), strict=True)]
    used = None if call.op.schema.pure else torch.stack([as_output(each[2]) for each in found])
    return (results, found[0][1], used), [0] * len(results)


def in_old_vmap(tensors: Sequence[Any]) -> bool:
    """That of `jacobian(vectorize=True)` and `is_grads_batched`, which knows no custom ops."""
    return any(map(_is_old_batch, tensors))


def under_old_vmap(
    apply: Apply, call: Call, tensors: Sequence[Any], seed: Any, numbers: Sequence[Any]
) -> Results:
    level = torch._C._vmapmode_increment_nesting() - 1
    torch._C._vmapmode_decrement_nesting()
    dims = [0 if _is_old_batch(each) else None for each in tensors]
    plain = [torch._remove_batch_dim(x, level, 1, 0) if _is_old_batch(x) else x for x in tensors]
    if in_old_vmap(plain):
        raise NotImplementedError(f"{call.op.name}: vectorize=True cannot nest; use torch.func")
    size = len(plain[dims.index(0)])
    (results, places, _), at = vmapped(apply, call, plain, seed, numbers, dims, None, size)
    # It takes views only of what has its batch first in memory.
    in_front = [x.movedim(dim, 0).contiguous() for x, dim in zip(results, at, strict=True)]
    return [torch._add_batch_dim(each, 0, level) for each in in_front], places, seed
