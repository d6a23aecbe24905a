import runpy

import pytest

pytest.importorskip("sklearn")


@pytest.fixture(scope="module")
def example(root):
    return runpy.run_path(str(root / "examples" / "digits.py"))


@pytest.mark.parametrize("method", ["with_autograd", "by_hand"])
def test_training_reaches_95_percent(example, method):
    digits = example["load"]()
    weights = example["train"](example[method], digits)
    assert example["accuracy"](weights, digits) >= 0.95
    assert (weights[0].grad is None) == (method == "by_hand")


def test_both_ways_give_the_same_gradients(example):
    assert example["largest_difference"](example["initial_weights"](), example["load"]()) < 1e-7
