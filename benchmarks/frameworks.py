"""The few things that the workloads need, in each framework's own quickest public spelling."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

SNAKE = """
- op : snake
  args : (Tensor x, Tensor a)
  output : Tensor(out)
  formula : x + sin(a * x) ** 2 / a
  backward : auto

- op : fixed_snake
  args : (Tensor x, double a)
  output : Tensor(out)
  formula : x + sin(a * x) ** 2 / a
  backward : auto
"""


def opwright(threads: int) -> SimpleNamespace:
    import opwright
    from opwright import ops

    opwright.set_num_threads(threads)

    def snake(learned: bool) -> Any:
        library = opwright.load(SNAKE)
        return library.snake if learned else library.fixed_snake

    return SimpleNamespace(
        version=opwright.__version__,
        tensor=lambda array, trainable=False: opwright.tensor(array, requires_grad=trainable),
        add=ops.add,
        multiply=ops.multiply,
        tanh=ops.tanh,
        tanh_grad=ops.tanh_grad,
        relu=ops.relu,
        linear=lambda x, w, b: ops.add(ops.matmul(x, w), b),
        loss=lambda scores, labels: ops.mean(ops.cross_entropy_with_softmax(scores, labels)[1]),
        grad=opwright.grad,
        snake=snake,
    )


def torch(threads: int) -> SimpleNamespace:
    import torch

    torch.set_num_threads(threads)
    return SimpleNamespace(
        version=torch.__version__,
        tensor=lambda array, trainable=False: torch.tensor(array, requires_grad=trainable),
        add=torch.add,
        multiply=torch.mul,
        tanh=torch.tanh,
        tanh_grad=torch.ops.aten.tanh_backward.default,
        relu=torch.relu,
        linear=lambda x, w, b: torch.addmm(b, x, w),
        loss=lambda scores, labels: torch.nn.functional.cross_entropy(scores, labels.view(-1)),
        grad=torch.autograd.grad,
        snake=lambda learned: lambda x, a: x + torch.sin(a * x) ** 2 / a,
    )


def paddle(threads: int) -> SimpleNamespace:
    import paddle

    ops = paddle._C_ops
    paddle.base.core.set_num_threads(threads)

    def loss(scores: Any, labels: Any) -> Any:
        losses = ops.cross_entropy_with_softmax(scores, labels, False, True, True, -100, -1)[1]
        return ops.mean(losses, [], False)

    return SimpleNamespace(
        version=paddle.__version__,
        tensor=lambda array, trainable=False: paddle.to_tensor(array, stop_gradient=not trainable),
        add=ops.add,
        multiply=ops.multiply,
        tanh=ops.tanh,
        tanh_grad=ops.tanh_grad,
        relu=ops.relu,
        linear=lambda x, w, b: ops.add(ops.matmul(x, w, False, False), b),
        loss=loss,
        grad=paddle.grad,
        snake=lambda learned: lambda x, a: x + paddle.sin(a * x) ** 2 / a,
    )


ALL = {"opwright": opwright, "torch": torch, "paddle": paddle}
