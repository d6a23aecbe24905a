import runpy

import numpy as np
import pytest

pytest.importorskip("sklearn")


@pytest.fixture(scope="module")
def example(root):
    return runpy.run_path(str(root / "examples" / "pipeline_schedule.py"))


# With three images, a micro-batch is empty.
@pytest.mark.parametrize("count", [3, 64, 101])
def test_the_schedule_gives_the_gradients_of_autograd(example, count):
    images, _, labels, _ = example["load"]()
    task = example["initial_stages"](), images[:count], labels[:count]
    pairs = zip(example["scheduled"](*task), example["with_autograd"](*task), strict=True)
    for found, expected in pairs:
        assert np.abs(expected.numpy()).max() > 1e-2
        np.testing.assert_allclose(found.numpy(), expected.numpy(), atol=1e-6)


def test_training_reaches_95_percent(example):
    train_images, test_images, train_labels, test_labels = example["load"]()
    stages = example["train"](train_images, train_labels)
    assert example["accuracy"](stages, test_images, test_labels) >= 0.95
