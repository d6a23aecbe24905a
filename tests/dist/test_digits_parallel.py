"""Each way to train in examples/digits_parallel.py gives the weights of examples/digits.py."""

import pytest

from dist.launcher import launch

pytest.importorskip("sklearn")

PROGRAM = """
import sys
import numpy as np

sys.path.insert(0, sys.argv[1])
import digits, digits_parallel

data, digits.EPOCHS = digits.load(), 1
expected = digits.train(digits.with_autograd, data)
for name, (mesh, kinds) in digits_parallel.layouts().items():
    for ours, theirs in zip(digits_parallel.train(mesh, kinds, data, 1), expected, strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-5, err_msg=name)
    print(name)
"""


def test_an_epoch_matches_one_process(root):
    job = launch(4, "-c", PROGRAM, root / "examples")
    assert job.stdout == ["data-parallel\ntensor-parallel\nboth, 2 x 2\n"] * 4
