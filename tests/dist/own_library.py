"""A user's ops. They are built before the job starts, so that its ranks find them in the cache."""

import opwright
from plugin.projects import formula_op, kernel, kernel_op


def _with_rule(entry, rule):
    return entry.replace("    param :", f"    spmd_rule : {rule}\n    param :")


_AUTO = "  backward : auto\n"
YAML = "".join(
    [
        formula_op("blend", "x * tanh(y)", "Tensor x, Tensor y") + _AUTO,
        formula_op("triple", "3 * x") + _AUTO + "  infer_meta :\n    spmd_rule : TripleRule\n",
        _with_rule(kernel_op("cube"), "CubeRule"),
    ]
)


def load():
    return opwright.load(YAML, [kernel("cube", "v * v * v")])
