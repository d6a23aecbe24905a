"""Runs Paddle's ops for test_paddle.py, in a process of its own, as Paddle can abort."""

import os
import pickle
import sys

import numpy as np


def convert(paddle, kind, value, differentiable, leaves):
    if kind == "Tensor[]" and value is not None:
        return [convert(paddle, "Tensor", each, differentiable, leaves) for each in value]
    if isinstance(value, np.ndarray):
        wanted = differentiable and value.dtype.kind == "f"
        tensor = paddle.to_tensor(value, stop_gradient=not wanted)
        if wanted:
            leaves.append(tensor)
        return tensor
    if kind == "DataType" and value is not None:
        return getattr(paddle, value)
    if kind == "Place":
        return paddle.CPUPlace()
    return list(value) if isinstance(value, tuple) else value


def flat(result):
    if isinstance(result, list | tuple):
        return [each for item in result for each in flat(item)]
    return [result]


def has_data(tensor):
    return tensor is not None and (tensor._is_initialized() or 0 in tensor.shape)


def run(paddle, name, arguments, seeds):
    leaves = []
    args = [convert(paddle, *argument, leaves) for argument in arguments]
    outputs = flat(getattr(paddle._C_ops, name)(*args))
    values = [each.numpy() if has_data(each) else None for each in outputs]
    if not seeds:
        return values, []
    seeded = [outputs[index] for index in seeds]
    incoming = [paddle.to_tensor(seed) for seed in seeds.values()]
    gradients = paddle.grad(seeded, leaves, incoming, allow_unused=True)
    return values, [None if each is None else each.numpy() for each in gradients]


def main():
    # Paddle prints to standard output, which carries the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    import paddle

    while sys.stdin.buffer.peek(1):
        request = pickle.load(sys.stdin.buffer)
        try:
            reply = run(paddle, *request)
        except Exception as error:
            reply = f"{type(error).__name__}: {error}"
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    main()
