from pathlib import Path

import numpy as np
import pytest

import opwright


@pytest.fixture(scope="session")
def myops():
    # Generated code has a namespace of this name too.
    return opwright.load(Path(__file__).with_name("ops.yaml"), name="steps")


@pytest.fixture
def leaf():
    rng = np.random.default_rng(0)

    def make(*shape, dtype="float64", requires_grad=True):
        return opwright.tensor(rng.normal(size=shape), dtype, requires_grad=requires_grad)

    return make
