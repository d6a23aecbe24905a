"""Making sharded tensors, moving them, and reading them. All of it is differentiable."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, cast

from opwright import _core, _dtypes, ops
from opwright._call.boxed import Type
from opwright._call.modes import unaffected
from opwright._core import Tensor
from opwright._tensor.function import Function
from opwright.dist import _collectives
from opwright.dist._agreement import Terms, agree, described, expect_equal_replicas
from opwright.dist._mesh import Mesh
from opwright.dist._moving import copied
from opwright.dist._owed import accumulating, owed_by, owed_like
from opwright.dist._pieces import Piece
from opwright.dist._placements import (
    PARTIAL,
    REPLICATE,
    Box,
    Placement,
    Placements,
    Shard,
    box_of,
    checked,
    summed,
    within,
)
from opwright.dist._sharded import Sharded, locally, piece_of, to_tensor


def shard_tensor(tensor: Tensor, mesh: Mesh, placements: Sequence[Placement]) -> Tensor:
    """Each rank keeps its piece of `tensor`, which must be the same on all. No data is sent.

    A leaf gives a new leaf with the same `requires_grad`. Any other tensor keeps its history.
    """
    _expect_dense_on_cpu("shard_tensor", tensor, mesh)
    target = checked("shard_tensor", mesh, placements, tensor.ndim, tensor.dtype)
    _expect_mesh("shard_tensor", tensor, mesh)
    if not tensor.is_leaf:
        return _move("shard_tensor", tensor, mesh, target)
    _agree("shard_tensor", tensor, mesh, target)
    sharded = moved_copy(tensor, mesh, target)
    sharded.requires_grad = tensor.requires_grad
    return sharded


def reshard(
    tensor: Tensor,
    mesh: Mesh | Sequence[Placement] | None = None,
    placements: Sequence[Placement] | None = None,
) -> Tensor:
    """`reshard(tensor, placements)` is a copy with other placements.

    `reshard(tensor, mesh, placements)` is the same, and takes a plain tensor as replicated.
    """
    if placements is None and not isinstance(mesh, Mesh):
        mesh, placements = None, mesh
    if placements is None:
        raise TypeError("reshard takes a tensor, optionally its mesh, and placements")
    _expect_dense_on_cpu("reshard", tensor, mesh)
    # `checked` refuses what is no mesh.
    on = _own_piece("reshard", tensor).mesh if mesh is None else cast(Mesh, mesh)
    target = checked("reshard", on, placements, tensor.ndim, tensor.dtype)
    _expect_mesh("reshard", tensor, on)
    return _move("reshard", tensor, on, target)


def from_local(piece: Tensor | None, mesh: Mesh, placements: Sequence[Placement]) -> Tensor:
    """The tensor that the ranks' pieces make up, for one that fits on no rank.

    Every rank of the job calls it; one outside the mesh may pass None. Pieces may have any sizes
    along sharded axes, and are evened out if they are not cut as `Shard` says. A leaf gives a new
    leaf, which shares its memory unless it is Partial or had to be evened out.
    """
    forms = _collectives.from_every_rank("from_local", _form_of(piece))
    if not isinstance(mesh, Mesh):
        raise TypeError(f"from_local: mesh must be a Mesh, but is {type(mesh).__name__}")
    forms = [forms[rank] for rank in mesh._members]
    for rank, form in zip(mesh._members, forms, strict=True):
        if isinstance(form, str):
            raise TypeError(
                f"from_local: piece must be a dense CPU tensor, but on rank {rank} is {form}"
            )
        if (len(form[0]), *form[1:]) != (len(forms[0][0]), *forms[0][1:]):
            raise ValueError(
                "from_local: all pieces must agree in their number of axes, dtype, requires_grad "
                f"and is_leaf, but rank {mesh._members[0]} has {forms[0]} "
                f"and rank {rank} has {form}"
            )
    first, name, requires_grad, is_leaf = forms[0]
    dtype = _dtypes.BY_NAME[name]
    target = checked("from_local", mesh, placements, len(first), dtype)
    shape, boxes = _assemble(mesh, target, [form[0] for form in forms])
    whole = Type(shape, dtype, "cpu")
    if piece is None or mesh.coordinate is None:
        piece = ops.full((0,), 0, dtype)
        piece.requires_grad = requires_grad
    expect_equal_replicas("from_local: piece", mesh, target, piece)
    if not is_leaf:
        joined: Tensor = _Join.apply(piece, whole, mesh, target, boxes)
        return joined
    joined = _join(piece, whole, mesh, target, boxes)
    joined.requires_grad = requires_grad
    return joined


def local(tensor: Tensor) -> Tensor:
    own = _own_piece("local", tensor)
    own.expect_no_communication()
    piece: Tensor = _Split.apply(tensor, own.placements, None)
    return piece


def full(tensor: Tensor) -> Tensor:
    _agree("full", tensor, _own_piece("full", tensor).mesh, ())
    whole: Tensor = _Gather.apply(tensor)
    return whole


def placed_like(gradient: Tensor, like: Tensor) -> Tensor:
    payload = _core.payload_of(like)
    if owed_by(gradient):
        piece = _core.payload_of(gradient).live_piece()
        weight, piece.is_for = piece.is_for or _core.address_of(like), 0
        if weight in accumulating and (payload is None or payload.piece.mesh == piece.mesh):
            with locally():
                kept = owed_like(piece, payload and payload.piece.placements)
            return gradient if kept is piece else to_tensor(kept)
    if payload is None:
        return full(gradient)
    own, given = payload.piece, _core.payload_of(gradient)
    _expect_mesh("backward", gradient, own.mesh)
    is_placed = given and given.piece.placements == given.piece.at_hand == own.placements
    if is_placed and not given.piece.owed:
        return gradient
    is_plain = given is None and gradient.layout == "dense" and not gradient.requires_grad
    if is_plain and PARTIAL not in own.placements and own.mesh.coordinate is not None:
        # This rank's part keeps its memory, which may lie in a bucket.
        _agree("grad", gradient, own.mesh, own.placements)
        box = box_of(gradient.shape, own.placements, own.mesh.shape, own.mesh.coordinate)
        with locally():
            part = gradient[within(box, tuple(map(range, gradient.shape)))]
        return _join(part, own.type._replace(dtype=gradient.dtype), own.mesh, own.placements, None)
    return _move("grad", gradient, own.mesh, own.placements)


def _own_piece(function: str, tensor: Tensor) -> Piece:
    payload = _core.payload_of(tensor)
    if not isinstance(payload, Sharded):
        raise TypeError(f"{function}: the tensor is not sharded; shard_tensor makes one that is")
    return payload.live_piece()


def _expect_dense_on_cpu(function: str, tensor: object, mesh: object) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(
            f"{function}: tensor must be an opwright.Tensor, but is {type(tensor).__name__}"
        )
    outside = isinstance(mesh, Mesh) and mesh.coordinate is None
    if tensor.layout != "dense" or tensor.place not in ("cpu", "meta" if outside else "cpu"):
        raise ValueError(
            f"{function}: tensor must be dense and on the CPU, "
            f"but is {tensor.layout} on {tensor.place}"
        )


def _expect_mesh(function: str, tensor: Tensor, mesh: Mesh) -> None:
    if (own := piece_of(tensor, mesh).mesh) != mesh:
        raise ValueError(f"{function}: the tensor is on {own}, and cannot move to {mesh}")


def _agree(function: str, tensor: Tensor, mesh: Mesh, placements: Placements) -> None:
    piece = piece_of(tensor, mesh)
    name = "the gradient" if function == "grad" else "tensor"
    terms = Terms(function, {name: described(piece), "placements": list(placements)}, [name])
    agree(terms, mesh, [piece])


def _form_of(piece: object) -> Any:
    """Or, for what cannot be a piece, words for it: every rank is to raise the same error."""
    if not isinstance(piece, Tensor):
        return "None" if piece is None else type(piece).__name__
    if _core.payload_of(piece):
        return "sharded or traced"
    if (piece.layout, piece.place) != ("dense", "cpu"):
        return f"{piece.layout} on {piece.place}"
    return piece.shape, piece.dtype.name, piece.requires_grad, piece.is_leaf


def _coordinates(mesh: Mesh) -> list[tuple[int, ...]]:
    return list(itertools.product(*map(range, mesh.shape)))


def _assemble(
    mesh: Mesh, placements: Placements, shapes: list[tuple[int, ...]]
) -> tuple[tuple[int, ...], list[Box]]:
    """The shape of the whole, and where each rank's piece lies in it."""
    whole, along_axes = [], []
    for axis in range(len(shapes[0])):
        cutting = [index for index, each in enumerate(placements) if each == Shard(axis)]
        runs = [tuple(each[index] for index in cutting) for each in _coordinates(mesh)]
        lengths = dict(zip(runs, (shape[axis] for shape in shapes), strict=True))
        if any(lengths[run] != shape[axis] for run, shape in zip(runs, shapes, strict=True)):
            raise ValueError(
                f"from_local: pieces of shapes {shapes} do not fit together along axis {axis} "
                f"as {list(placements)} on {mesh}"
            )
        ends = dict(zip(lengths, itertools.accumulate(lengths.values()), strict=True))
        whole.append(sum(lengths.values()))
        along_axes.append([range(ends[run] - lengths[run], ends[run]) for run in runs])
    return tuple(whole), [tuple(each[index] for each in along_axes) for index in range(mesh.size)]


def _recut(
    piece: Tensor, mesh: Mesh, placements: Placements, haves: list[Box], wants: list[Box]
) -> Tensor:
    if haves == wants:
        # A write to a shared addend would outdate the kept sum, and other ranks would not know.
        return copied(piece) if PARTIAL in placements else piece
    # Only the ranks that hold different parts of one copy, or of one addend, trade with each other.
    here = mesh.coordinate
    assert here is not None
    apart = [index for index, each in enumerate(placements) if not isinstance(each, Shard)]
    trades = [all(each[index] == here[index] for index in apart) for each in _coordinates(mesh)]
    nothing = (range(0),) * piece.ndim
    haves, wants = (
        [box if trade else nothing for box, trade in zip(boxes, trades, strict=True)]
        for boxes in (haves, wants)
    )
    with unaffected():
        return _collectives.all_to_all(mesh._communicator(), piece, haves, wants, same_boxes=False)


def _even_boxes(shape: tuple[int, ...], mesh: Mesh, placements: Placements) -> list[Box]:
    return [box_of(shape, placements, mesh.shape, each) for each in _coordinates(mesh)]


def _join(
    piece: Tensor, whole: Type, mesh: Mesh, placements: Placements, boxes: list[Box] | None
) -> Tensor:
    if mesh.coordinate is None:
        return to_tensor(Piece(whole, mesh, placements, None))
    even = _even_boxes(whole.shape, mesh, placements)
    with locally():
        held = _recut(piece.detach(), mesh, placements, boxes or even, even)
    joined = Piece(whole, mesh, placements, held)
    if _core.shares_memory(held, piece):
        joined.expose()
    return to_tensor(joined)


def moved_copy(tensor: Tensor, mesh: Mesh, placements: Placements) -> Tensor:
    with locally():
        moved = piece_of(tensor, mesh).placed(placements)
        if moved.local is not None:
            moved.local = copied(moved.local)
    return to_tensor(moved)


def _move(function: str, tensor: Tensor, mesh: Mesh, placements: Placements) -> Tensor:
    # A plain tensor may come from one mesh and be used on another, and its gradient goes back.
    if piece_of(tensor, mesh).mesh != mesh:
        tensor = full(tensor)
    _agree(function, tensor, mesh, placements)
    moved: Tensor = _Reshard.apply(tensor, mesh, placements)
    return moved


class _Reshard(Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor, mesh: Mesh, placements: Placements) -> Tensor:
        ctx.where = mesh, summed(piece_of(tensor, mesh).placements)
        # Outside the mesh, only what `full` gave can have a plain gradient, on meta.
        held = mesh.coordinate is not None or tensor.place == "meta"
        ctx.plain = held and _core.payload_of(tensor) is None
        return moved_copy(tensor, mesh, placements)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        moved = _move("grad", gradient, *ctx.where)
        return full(moved) if ctx.plain else moved


class _Gather(Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        own = _own_piece("full", tensor)
        ctx.where = own.mesh, summed(own.placements)
        whole = own.placed((REPLICATE,) * own.mesh.ndim).local
        if whole is None:
            return ops.full(tensor.shape, 0, tensor.dtype, "meta")
        return copied(whole)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _move("grad", gradient, *ctx.where)


class _Split(Function):
    """A rank's piece, cut into `boxes` if not evenly. Each addend gets the whole gradient."""

    @staticmethod
    def forward(
        ctx: Any, tensor: Tensor, placements: Placements, boxes: list[Box] | None
    ) -> Tensor:
        own = _own_piece("local", tensor)
        ctx.where = own.type, own.mesh, summed(placements), boxes
        if own.local is None:
            return ops.full((0,), 0, tensor.dtype)
        even = _even_boxes(tensor.shape, own.mesh, placements)
        held = own.local_as(placements).detach()
        if own.is_copy():
            # A write to it could not reach the view's base.
            held = copied(held)
            _core.mark_as_read_only(held)
        elif PARTIAL not in placements:
            own.expose()
        return _recut(held, own.mesh, placements, even, boxes or even)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        plain = full(gradient) if _core.payload_of(gradient) else gradient
        _, mesh, placements, _ = ctx.where
        expect_equal_replicas("backward: the gradient of local()", mesh, placements, plain)
        return _Join.apply(plain, *ctx.where)


class _Join(Function):
    @staticmethod
    def forward(
        ctx: Any,
        piece: Tensor,
        whole: Type,
        mesh: Mesh,
        placements: Placements,
        boxes: list[Box] | None,
    ) -> Tensor:
        ctx.where = mesh, summed(placements), boxes
        return _join(piece, whole, mesh, placements, boxes)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        mesh, placements, boxes = ctx.where
        return _Split.apply(_move("grad", gradient, mesh, placements), placements, boxes)


# Errors and pictures of the graph show a function by its name, so each takes that of its call.
_Reshard.__name__, _Gather.__name__ = "reshard", "full"
_Split.__name__, _Join.__name__ = "local", "from_local"
