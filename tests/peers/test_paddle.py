"""Values and gradients of every sample, against Paddle's `_C_ops` on the same arguments."""

import importlib.util
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import opwright
from opwright import ops
from samples import all_samples, convert, spread

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("paddle"), reason="needs paddle")
SAMPLES = [each for each in all_samples() if not each.reason("differs_from_paddle")]


class Paddle:
    def __init__(self):
        self.process = None

    def __call__(self, *request):
        if self.process is None:
            command = [sys.executable, str(Path(__file__).with_name("paddle_worker.py"))]
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        pickle.dump(request, self.process.stdin)
        self.process.stdin.flush()
        try:
            reply = pickle.load(self.process.stdout)
        except EOFError:
            self.close()
            reply = "it aborted"
        assert not isinstance(reply, str), f"Paddle failed: {reply[:300]}"
        return reply

    def close(self):
        if self.process:
            self.process.communicate()
        self.process = None


@pytest.fixture(scope="module")
def paddle():
    worker = Paddle()
    yield worker
    worker.close()


def flat(result):
    if isinstance(result, list | tuple):
        return [each for item in result for each in flat(item)]
    return [result]


def assert_same(ours, theirs, what):
    assert theirs is not None, f"Paddle gave no {what}"
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), what
    # Paddle rounds float attributes, and some of its constants, to float32.
    np.testing.assert_allclose(ours.numpy(), theirs, rtol=2e-6, atol=1e-6, err_msg=what)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.id)
def test_matches_paddle(sample, paddle):
    op = getattr(ops, sample.name)
    arguments = opwright.schema(op).arguments
    args = [*sample.args, *(each.default for each in arguments[len(sample.args) :])]
    tensors, leaves = convert(args), []
    for argument, value in zip(arguments, tensors, strict=True):
        for each in flat(value) if argument.differentiable and value is not None else ():
            if each.dtype.is_floating:
                each.requires_grad = True
                leaves.append(each)
    outputs = flat(op(*tensors))
    seeds = {
        index: spread(*each.shape, seed=index).astype(each.dtype)
        for index, each in enumerate(outputs)
        if each is not None and each.requires_grad
    }
    seeds = {i: seeds[i] for i in sample.reason("outputs_paddle_differentiates") or seeds}
    if sample.reason("differs_from_paddle_gradient"):
        seeds = {}

    described = [
        (each.type, str(value) if each.type == "DataType" and value else value, each.differentiable)
        for each, value in zip(arguments, args, strict=True)
    ]
    adapt = getattr(sample.module, "for_installed_paddle", lambda name, described: described)
    values, gradients = paddle(sample.name, adapt(sample.name, described), seeds)
    for index in sample.reason("outputs_paddle_gives") or range(len(outputs)):
        if outputs[index] is not None:
            assert_same(outputs[index], values[index], f"output {index}")
    if seeds:
        incoming = [opwright.tensor(seed) for seed in seeds.values()]
        found = opwright.grad([outputs[index] for index in seeds], leaves, incoming)
        for index, (ours, theirs) in enumerate(zip(found, gradients, strict=True)):
            assert_same(ours, theirs, f"gradient {index}")
