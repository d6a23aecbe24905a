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


def first(outputs: Any) -> Any:
    return outputs[0] if isinstance(outputs, list | tuple) else outputs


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
        exp=ops.exp,
        sum=ops.sum,
        transposed=lambda x: ops.transpose(x, [1, 0]).contiguous(),
        gelu=ops.gelu,
        silu=ops.silu,
        softmax=lambda x: ops.softmax(x, -1),
        layer_norm=lambda x, w, b: ops.layer_norm(x, w, b, 1e-5, 1),
        matmul=ops.matmul,
        embedding=ops.embedding,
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
        exp=torch.exp,
        sum=torch.sum,
        transposed=lambda x: x.t().contiguous(),
        gelu=torch.nn.functional.gelu,
        silu=torch.nn.functional.silu,
        softmax=lambda x: torch.softmax(x, -1),
        layer_norm=lambda x, w, b: torch.layer_norm(x, w.shape, w, b, 1e-5),
        matmul=torch.mm,
        embedding=lambda ids, table: torch.embedding(table, ids),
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
        exp=ops.exp,
        sum=lambda x, axes: ops.sum(x, axes, None, False),
        transposed=lambda x: ops.transpose(x, [1, 0]).contiguous(),
        gelu=lambda x: ops.gelu(x, False),
        silu=ops.silu,
        softmax=lambda x: ops.softmax(x, -1),
        layer_norm=lambda x, w, b: first(ops.layer_norm(x, w, b, 1e-5, 1)),
        matmul=lambda x, y: ops.matmul(x, y, False, False),
        embedding=lambda ids, table: ops.embedding(ids, table, -1, False),
        grad=paddle.grad,
        snake=lambda learned: lambda x, a: x + paddle.sin(a * x) ** 2 / a,
    )


ALL = {"opwright": opwright, "torch": torch, "paddle": paddle}
