"""Rewrites that keep a program's results. Each edits it in place, and returns how many it made."""

from __future__ import annotations

from bisect import bisect
from typing import Any

from opwright import ops
from opwright._call.boxed import members, schema_of
from opwright.ir._graph import Operation, Use, Value
from opwright.ir._program import Program, graph_of, remove_unused


def eliminate_dead_code(program: Program) -> int:
    """Erases the ops that no result depends on, unless they update state."""
    return remove_unused(graph_of(program, "eliminate_dead_code"))


def eliminate_common_subexpressions(program: Program) -> int:
    """Merges pure ops that have the same inputs and attributes."""
    first_with: dict[Any, Operation] = {}
    graph = graph_of(program, "eliminate_common_subexpressions")
    returned, written = graph.shared_with_caller(), graph.written()
    count = 0
    for op in program.ops:
        if op._updates_state:
            # Equal calls on either side may read different state.
            first_with.clear()
            continue
        if not written.isdisjoint(members(op.outputs)):
            continue
        # Equality would confuse 0.0 with -0.0.
        spelled = repr(op._attributes)
        first = first_with.setdefault(
            (op._function, op.inputs, spelled, op._needs, op.recorded), op
        )
        if first is op or (op._is_op and not schema_of(op._function).pure):
            continue
        pairs = list(zip(members(op.outputs), members(first.outputs), strict=True))
        # Two results stay two tensors, as the caller may write to one.
        if any(old in returned and new in returned for old, new in pairs):
            continue
        for old, new in pairs:
            old.replace_all_uses_with(new)
            if old in returned:
                returned.add(new)
        op.erase()
        count += 1
    return count


def fuse_gemm_epilogue(program: Program) -> int:
    """Makes one `fused_gemm_epilogue` of a matmul, its bias, and a relu or a gelu by tanh."""
    updates = [op for op in graph_of(program, "fuse_gemm_epilogue") if op._updates_state]
    return sum(_fuse(program, op, updates) for op in program.ops if _is(op, "matmul"))


def optimize(program: Program) -> int:
    """Runs the three other passes."""
    graph_of(program, "optimize")
    passes = (eliminate_dead_code, eliminate_common_subexpressions, fuse_gemm_epilogue)
    return sum(each(program) for each in passes)


def _count_before(ops: list[Operation], op: Operation) -> int:
    return bisect(ops, op._position, key=lambda each: each._position)


def _is(op: Operation, name: str) -> bool:
    return op.name == name and op.library == "opwright"


def _reads_data(use: Use) -> bool:
    return not (use.op._is_op and schema_of(use.op._function).inputs[use.input].shape_only)


def _activation_of(op: Operation) -> str | None:
    if _is(op, "gelu") and op.attrs["approximate"]:
        return "gelu"
    return "relu" if _is(op, "relu") else None


def _fuse(program: Program, matmul: Operation, updates: list[Operation]) -> bool:
    (x, y), (product,) = matmul.inputs, matmul.outputs
    readers = list(filter(_reads_data, product.uses))
    if len(readers) != 1 or not _is(readers[0].op, "add"):
        return False
    add = readers[0].op
    bias: Value = add.inputs[1 - readers[0].input]
    trans_x, trans_y = matmul.attrs["transpose_x"], matmul.attrs["transpose_y"]
    fits = (
        len(y.shape) == 2
        and (len(x.shape) == 2 or (len(x.shape) > 2 and not trans_x))
        and bias.shape == product.shape[-1:]
        and x.dtype is y.dtype is bias.dtype
        and x.place == y.place == bias.place
        and _count_before(updates, matmul) == _count_before(updates, add)
        and add.recorded == matmul.recorded
        and all(use.op._position >= add._position for use in product.uses)
    )
    if not fits:
        return False
    (total,) = add.outputs
    users = (use.op for use in total.uses if use.op.recorded == add.recorded)
    near = (op for op in users if _count_before(updates, op) == _count_before(updates, add))
    last = next((op for op in near if _activation_of(op)), None)
    activation = _activation_of(last) if last else "none"
    out, before_activation = program.insert(
        ops.fused_gemm_epilogue, x, y, bias, trans_x, trans_y, activation, before=add
    )
    if last:
        last.outputs[0].replace_all_uses_with(out)
        last.erase()
    total.replace_all_uses_with(before_activation if last else out)
    add.erase()
    # Only its shape is still wanted.
    product.replace_all_uses_with(out)
    matmul.erase()
    return True
