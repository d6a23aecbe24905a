from pathlib import Path

import pytest

import opwright


@pytest.fixture(scope="session")
def myops():
    # Generated code has a namespace of this name too.
    return opwright.load(Path(__file__).with_name("ops.yaml"), name="steps")
