"""Forward mode, from two backward passes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from opwright import _core, ops
from opwright._call.modes import enable_grad
from opwright._core import Tensor
from opwright._tensor.autograd import grad


def jvp(
    fn: Callable[..., Any], primals: Tensor | Sequence[Tensor], tangents: Tensor | Sequence[Tensor]
) -> tuple[Any, Any]:
    """`fn(*primals)`, and how fast that changes as the primals move along `tangents`.

    `fn` returns a tensor, or a tuple or list of them. One that is not floating has None for its
    tangent. Each op that `fn` calls needs a gradient that is differentiable. Both results can be
    differentiated again.
    """
    points, moves = _checked(primals, tangents)
    is_recording = not _core.mode() & _core.NO_GRAD
    with enable_grad():
        # One tensor may be several primals, or be read by `fn` in another way too.
        inputs = [ops.assign(x) if x.requires_grad else _leaf(x) for x in points]
        leaves = [own for own, x in zip(inputs, points, strict=True) if not x.requires_grad]
        result = fn(*inputs)
        outputs = list(result) if isinstance(result, tuple | list) else [result]
        for each in outputs:
            if not isinstance(each, Tensor):
                raise TypeError(f"jvp: fn must return tensors, but gave {type(each).__name__}")
        # A gradient is linear in its seed, so its derivative by that seed is the Jacobian.
        roots = [each for each in outputs if each.requires_grad]
        seeds = [_leaf(ops.full_like(each.detach(), 1)) for each in roots]
        found = iter(_pull_back(_pull_back(roots, inputs, seeds), seeds, moves))
        changes = [_tangent_of(y, next(found) if y.requires_grad else None) for y in outputs]
    leaves += seeds
    outputs, changes = (
        [_settled(each, leaves, is_recording) for each in group] for group in (outputs, changes)
    )
    if isinstance(result, Tensor):
        return outputs[0], changes[0]
    return (outputs, changes) if isinstance(result, list) else (tuple(outputs), tuple(changes))


def _checked(primals: Any, tangents: Any) -> tuple[list[Tensor], list[Tensor]]:
    points, moves = (list(x) if isinstance(x, tuple | list) else [x] for x in (primals, tangents))
    if len(points) != len(moves):
        raise ValueError(f"jvp: there are {len(points)} primals, but {len(moves)} tangents")
    for position, (x, move) in enumerate(zip(points, moves, strict=True)):
        if not (isinstance(x, Tensor) and isinstance(move, Tensor) and x.dtype.is_floating):
            raise TypeError(f"jvp: primal {position} and its tangent must be floating tensors")
        if (x.shape, x.dtype) != (move.shape, move.dtype):
            raise ValueError(
                f"jvp: primal {position} is {x.dtype}{list(x.shape)}, but its tangent is "
                f"{move.dtype}{list(move.shape)}"
            )
    return points, moves


def _leaf(x: Tensor) -> Tensor:
    leaf = x.detach()
    leaf.requires_grad = True
    return leaf


def _pull_back(roots: Sequence[Any], inputs: list[Tensor], seeds: list[Tensor]) -> Sequence[Any]:
    pairs = [(y, s) for y, s in zip(roots, seeds, strict=True) if y is not None and y.requires_grad]
    if not (pairs and inputs):
        return [None] * len(inputs)
    ends, given = zip(*pairs, strict=True)
    return grad(ends, inputs, given, create_graph=True, allow_unused=True)


def _tangent_of(output: Tensor, found: Tensor | None) -> Tensor | None:
    if found is None and output.dtype.is_floating:
        return ops.full_like(output.detach(), 0)
    return found


def _settled(x: Any, leaves: list[Tensor], is_recording: bool) -> Any:
    """With no history, unless that leads to something of the caller's."""
    if x is None or not x.requires_grad:
        return x
    nodes, _ = _core.describe_graph([x, *leaves])
    has_more = sum(node["op"] is None for node in nodes) > len(leaves)
    return x if is_recording and has_more else x.detach()
