import norms
import numpy as np

import opwright
from opwright.testing import check_op

rng = np.random.default_rng(0)
X, WEIGHT = rng.normal(size=(3, 5)), rng.normal(size=5)


def test_values():
    expected = X / np.sqrt((X * X).mean(-1, keepdims=True) + 1e-6) * WEIGHT
    out = norms.rms_norm(opwright.tensor(X), opwright.tensor(WEIGHT))
    np.testing.assert_allclose(out, expected)


def test_gradients():
    check_op(norms.rms_norm, opwright.tensor(X), opwright.tensor(WEIGHT), order=2)
