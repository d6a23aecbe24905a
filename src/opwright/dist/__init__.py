"""Tensors that are sharded over the ranks of an MPI job. Start the job with `mpiexec`.

Every rank runs the same program. Ops, operators, gradient functions, `backward` and `grad` take
sharded tensors, and move what data they must.
"""

from opwright.dist import (  # noqa: F401
    _axis_rules,
    _batch_norm_rules,
    _cross_entropy_rules,
    _layer_rules,
    _optimizer_rules,
    _standard_rules,
)
from opwright.dist._accumulation import sum_gradients_once
from opwright.dist._collectives import count_collectives
from opwright.dist._gather_warning import GatherWarning
from opwright.dist._job import rank, world_size
from opwright.dist._mesh import Mesh
from opwright.dist._messages import recv, send
from opwright.dist._placements import Partial, Replicate, Shard
from opwright.dist._rules import Call, LocalCall, Plan, register_rule
from opwright.dist._tensors import from_local, reshard, shard_tensor

__all__ = [
    "Call",
    "GatherWarning",
    "LocalCall",
    "Mesh",
    "Partial",
    "Plan",
    "Replicate",
    "Shard",
    "count_collectives",
    "from_local",
    "rank",
    "recv",
    "register_rule",
    "reshard",
    "send",
    "shard_tensor",
    "sum_gradients_once",
    "world_size",
]
