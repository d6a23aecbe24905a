"""The standard optimizers that a Plan cannot describe, and loss scaling.

Each member of their lists is split in its own way, and every rank works out the powers of beta
alike. So these rules place the pieces themselves, and call the op on them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

from opwright import ops
from opwright._call.boxed import Type, is_list, map_slots, members, schema_of
from opwright._core import Tensor
from opwright._dtypes import bool_, float32, float64, int32
from opwright.dist._mesh import Mesh
from opwright.dist._moving import moved
from opwright.dist._pieces import Piece
from opwright.dist._placements import PARTIAL, REPLICATE, Placements, Shard
from opwright.dist._rules import Answer, Call, register_rule
from opwright.dist._sharded import piece_of, to_tensor

# The first that is sharded decides. So each rank updates the weights whose state it holds.
_LEADERS = ("moment1", "param")
_SHAPED_LIKE_PARAM = (*_LEADERS, "grad", "moment2", "moment2_max", "master_param")


class _Share:
    """This rank's part of a call. Inputs in `split` are cut like `leaders`; others are whole."""

    def __init__(
        self, call: Call, inputs: dict[str, Any], leaders: Sequence[str], split: Collection[str]
    ) -> None:
        self._call = call
        self.mesh: Mesh = next(each.mesh for each in members(inputs.values()) if each.mesh)
        self.everywhere: Placements = (REPLICATE,) * self.mesh.ndim
        by_member = zip(*(members([inputs[name]]) for name in leaders), strict=True)
        cuts = list(map(self._first_shards, by_member))
        # How a value is placed that each rank has summed over its own elements.
        self._addends: Placements = tuple(
            PARTIAL if any(cut[dimension] != REPLICATE for cut in cuts) else REPLICATE
            for dimension in range(self.mesh.ndim)
        )
        self._pieces: dict[str, Any] = {}
        for name, slot in inputs.items():
            placed = [
                piece_of(each, self.mesh).placed(cuts[i] if name in split else self.everywhere)
                for i, each in enumerate(members([slot]))
            ]
            self._pieces[name] = placed if is_list(slot) else next(iter(placed), None)

    def _first_shards(self, tensors: Sequence[Tensor]) -> Placements:
        placements = (piece_of(each, self.mesh).placements for each in tensors)
        return tuple(
            next((each for each in along if isinstance(each, Shard)), REPLICATE)
            for along in zip(*placements, strict=True)
        )

    @property
    def is_in_mesh(self) -> bool:
        return self.mesh.coordinate is not None

    @property
    def is_split(self) -> bool:
        return PARTIAL in self._addends

    def local(self) -> dict[str, Any]:
        slots = map_slots(lambda each: each.local.detach(), self._pieces.values())
        return dict(zip(self._pieces, slots, strict=True))

    def run(self) -> Any:
        """Calls the op on the pieces."""
        op = getattr(ops, self._call.name)
        return op(*self.local().values(), *self._call.attrs.values()) if self.is_in_mesh else None

    def total(self, addend: Tensor) -> Tensor:
        return moved(addend, addend.shape, self.mesh, self._addends, self.everywhere)

    def written(self) -> tuple[Any, ...]:
        """The outputs that overwrite an input."""
        outputs = schema_of(getattr(ops, self._call.name)).outputs
        return map_slots(to_tensor, [self._pieces[o.overwrites] for o in outputs if o.overwrites])


def _in_place(call: Call, leaders: Sequence[str], split: Collection[str]) -> Callable[..., Any]:
    def update(**inputs: Any) -> tuple[Any, ...]:
        share = _Share(call, inputs, leaders, split)
        share.run()
        return share.written()

    return update


@register_rule("StandardAdamInferSpmd")
def adam(call: Call) -> Answer:
    return _in_place(call, _LEADERS, _SHAPED_LIKE_PARAM)


@register_rule("StandardLossScalingInferSpmd")
def update_loss_scaling(call: Call) -> Answer:
    return _in_place(call, ["x"], ["x"])


@register_rule("StandardUnscaleInferSpmd")
def check_finite_and_unscale(call: Call) -> Answer:
    def unscale(**inputs: Any) -> tuple[Any, ...]:
        share, found = _Share(call, inputs, ["x"], ["x"]), None
        if share.is_in_mesh:
            found = share.total(share.run()[1].to(int32)).to(bool_)
        flag = Piece(Type((1,), bool_, "cpu"), share.mesh, share.everywhere, found)
        return *share.written(), to_tensor(flag)

    return unscale


@register_rule("StandardLambInferSpmd")
def lamb(call: Call) -> Answer:
    def update(**inputs: Any) -> tuple[Any, ...]:
        share = _Share(call, inputs, _LEADERS, _SHAPED_LIKE_PARAM)
        if not (share.is_split and (call.attrs["weight_decay"] > 0 or call.attrs["always_adapt"])):
            share.run()
        elif share.is_in_mesh:
            _lamb_by_whole_norms(share, call)
        return share.written()

    return update


def _lamb_by_whole_norms(share: _Share, call: Call) -> None:
    """The kernel would take the norms of this rank's piece. One all-reduce gives the true ones."""
    local, attrs = share.local(), call.attrs
    if local["skip_update"] is not None and local["skip_update"].item():
        return
    rate = local["learning_rate"].item()
    weights = local["master_param" if attrs["multi_precision"] else "param"]
    wide = float64 if weights.dtype is float64 else float32
    kept = local["moment1"], local["moment2"]
    moment1, moment2 = (each.to(wide) for each in kept)
    # Adam's step from zero, at a rate of -1, is its direction.
    direction = ops.full(weights.shape, 0, wide)
    powers = local["beta1_pow"], local["beta2_pow"]
    state = moment1, moment2, None, *powers, None, None
    betas = attrs["beta1"], attrs["beta2"]
    ops.adam_(direction, local["grad"], _number(-1), *state, *betas, attrs["epsilon"])
    for narrow, new in zip(kept, (moment1, moment2), strict=True):
        if narrow.dtype is not wide:
            narrow[...] = new
    ops.sgd_(direction, _number(-attrs["weight_decay"]), weights, None)
    squares = ops.concat([ops.squared_l2_norm(each.to(float64)) for each in (weights, direction)])
    norm, length = map(math.sqrt, share.total(squares).tolist())
    rate *= norm / length if norm > 0 and length > 0 else 1
    master = local["master_param"], attrs["multi_precision"]
    ops.sgd_(local["param"], _number(rate), direction, *master)


def _number(value: float) -> Tensor:
    return ops.full((), value, float64)
