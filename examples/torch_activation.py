"""Trains a torch model whose activation, with a learnt frequency, is one opwright formula."""

from __future__ import annotations

import torch

import opwright

YAML = """
- op : snake
  doc : x, plus a ripple of frequency `alpha`.
  args : (Tensor x, Tensor alpha)
  output : Tensor(out)
  formula : x + sin(alpha * x) ** 2 / alpha
  backward : auto
"""

library = opwright.load(YAML)


class Snake(torch.nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.alpha = torch.nn.Parameter(torch.ones(width))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return library.torch.snake(x, self.alpha)


def main() -> None:
    torch.manual_seed(0)
    x = torch.linspace(-3, 3, 256).unsqueeze(1)
    y = torch.sin(3 * x) + x / 2
    model = torch.nn.Sequential(torch.nn.Linear(1, 32), Snake(32), torch.nn.Linear(32, 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for step in range(501):
        loss = torch.nn.functional.mse_loss(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 100 == 0:
            print(f"step {step:3}  loss {loss.item():.5f}")


if __name__ == "__main__":
    main()
