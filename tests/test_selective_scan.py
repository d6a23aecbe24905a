import runpy

import pytest

pytest.importorskip("sklearn")


@pytest.mark.builds
def test_the_state_carries_a_digit_to_its_last_pixel(root):
    example = runpy.run_path(str(root / "examples" / "selective_scan.py"))
    training, held_out = example["load"]()
    # The scores are read at the last pixel, which is nearly always blank.
    assert example["accuracy"](example["train"](training, epochs=5), held_out) >= 0.85
