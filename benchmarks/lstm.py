"""Times the LSTM, forward with backward in float32, beside torch.nn.LSTM, and prints the ratio.

Both run on one thread and take turns. Each keeps its best round, in CPU time.
"""

from __future__ import annotations

import time
import timeit
from collections.abc import Callable

import numpy as np
import torch

import opwright
from opwright import ops

ROUNDS = 7
# Steps, batch, input, hidden, layers, both directions.
CASES = [
    (50, 32, 128, 128, 1, False),
    (50, 64, 256, 256, 2, False),
    (35, 16, 128, 256, 2, True),
    (100, 1, 64, 128, 1, False),
    (30, 32, 16, 32, 2, True),
]
Step = Callable[[], np.ndarray]


def both_steps(
    steps: int, batch: int, inputs: int, hidden: int, layers: int, both: bool
) -> tuple[Step, Step]:
    """Ours and torch's, with the same weights. Each returns the gradient of x."""
    model = torch.nn.LSTM(inputs, hidden, layers, bidirectional=both)
    their_weights = [w for part in (0, 2) for p in model.all_weights for w in p[part : part + 2]]
    their_x = torch.randn(steps, batch, inputs, requires_grad=True)
    their_seed = torch.randn(steps, batch, (1 + both) * hidden)
    x, *weights = (
        opwright.tensor(each.detach().numpy(), requires_grad=True)
        for each in (their_x, *their_weights)
    )
    seed = opwright.tensor(their_seed.numpy())
    state = opwright.tensor(np.zeros((layers * (1 + both), batch, hidden), np.float32))

    def ours() -> np.ndarray:
        out = ops.cudnn_lstm(x, state, state, None, weights, None, 0.0, both, hidden, layers)[0]
        return opwright.grad([out], [x, *weights], [seed])[0].numpy()

    def theirs() -> np.ndarray:
        out = model(their_x)[0]
        return torch.autograd.grad([out], [their_x, *their_weights], [their_seed])[0].numpy()

    return ours, theirs


def main() -> None:
    opwright.set_num_threads(1)
    torch.set_num_threads(1)
    print("| steps, batch, input, hidden, layers, both directions | opwright | torch | ratio |")
    print("|---|---|---|---|")
    for case in CASES:
        pair = both_steps(*case)
        np.testing.assert_allclose(pair[0](), pair[1](), atol=1e-4)
        rounds = [
            [timeit.timeit(step, timer=time.process_time, number=2) / 2 for step in pair]
            for _ in range(ROUNDS)
        ]
        ours, theirs = 1e3 * np.min(rounds, axis=0)
        name = ", ".join(map(str, case))
        print(f"| {name} | {ours:.2f} ms | {theirs:.2f} ms | {ours / theirs:.2f} |")


if __name__ == "__main__":
    main()
