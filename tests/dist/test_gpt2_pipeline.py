"""examples/gpt2_pipeline.py on the pretrained model."""

import re

import pytest

from dist.launcher import launch

for module in ("huggingface_hub", "safetensors", "tokenizers"):
    pytest.importorskip(module)


def test_two_stages_learn_as_one_process_does(root):
    options = ["--steps", "2", "--micro-batches", "2", "--length", "16"]
    job = launch(2, root / "examples" / "gpt2_pipeline.py", *options, timeout=600)
    for printed in job.stdout:
        steps = re.findall(r"loss (\S+), in one process (\S+); gradients within (\S+)", printed)
        assert len(steps) == 2
        for loss, expected, error in (map(float, each) for each in steps):
            # Random weights would give log(50257), which is 10.8.
            assert loss == pytest.approx(expected, abs=1e-3) and 1 < loss < 7
            assert error < 1e-3
