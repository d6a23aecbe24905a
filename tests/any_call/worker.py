"""The process that makes the calls. It writes each to a journal first, in case it dies of it.

Each line of standard input asks for one function's calls, and gets one line back.
"""

import contextlib
import ctypes
import faulthandler
import json
import os
import random
import resource
import signal
import sys
from pathlib import Path

import numpy as np

import opwright
from any_call import mutations, refusals, values
from any_call.valid import ValidCalls
from opwright import ops

# A call that takes this long on tensors so small has hung. The signals end the process.
CPU_SECONDS, WALL_SECONDS = 20, 600
SPARE_BYTES = 256 << 20
# Larger results are not read or differentiated. A view can have any size.
MOST_RESULT_ELEMENTS = 50_000


def limit_memory():
    """Makes a large allocation fail. AddressSanitizer has an option for that instead."""
    statm = Path("/proc/self/statm")
    if hasattr(ctypes.CDLL(None), "__asan_init") or not statm.exists():
        return
    # BLAS aborts if it cannot get its buffers, so it takes them now.
    for dtype in ("float32", "float64"):
        ops.full([300, 300], 1, dtype) @ ops.full([300, 300], 1, dtype)
    used = int(statm.read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(
        resource.RLIMIT_AS, (used + SPARE_BYTES, resource.getrlimit(resource.RLIMIT_AS)[1])
    )


def read(result):
    """The small tensors in a result, after touching every element of each."""
    if isinstance(result, list | tuple):
        return [tensor for each in result[:100] for tensor in read(each)]
    if result is None or max((result.size, *result.shape)) > MOST_RESULT_ELEMENTS:
        return []
    if result.place == "cpu" and result.size:
        ops.cast(result.detach(), "float64")
    return [result]


def differentiate(rng, outputs, leaves):
    while outputs := [each for each in outputs if each.requires_grad and rng.random() < 0.9]:
        seeds = [ops.full_like(each, 1.5) for each in outputs]
        if rng.random() < 0.2:
            outputs[0].backward(seeds[0])
            read([each.grad for each in leaves])
            return
        wanted = rng.sample(leaves, rng.randint(1, len(leaves)))
        again = rng.random() < 0.4
        outputs = read(opwright.grad(outputs, wanted, seeds, create_graph=again, allow_unused=True))


def random_needs(rng, schema):
    def one(output):
        if output.type == "Tensor[]" and rng.random() < 0.5:
            return [rng.random() < 0.6 for _ in range(rng.randint(0, 4))]
        return rng.random() < 0.7

    needs = [one(output) for output in schema.outputs]
    return needs if rng.random() < 0.95 else rng.choice([[*needs, True], *values.NONSENSE])


class Caller:
    def __init__(self, journal):
        self.journal = os.open(journal, os.O_WRONLY)
        self.valid = ValidCalls(self.call)

    def call(self, name, args, keywords=None, modes=(), rng=None):
        """The result, or None if the call was refused. With `rng`, backward passes follow."""
        text = f"ops.{name}(*{args}, **{keywords or {}}) under {[each.__name__ for each in modes]}"
        os.pwrite(self.journal, text.encode() + b"\0", 0)
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        signal.alarm(WALL_SECONDS)
        leaves, result = [], None
        made = {each: each.make(leaves) for each in dict.fromkeys(mutations.recipes_in(args))}
        with contextlib.ExitStack() as stack, refusals.allowed():
            for mode in modes:
                stack.enter_context(mode())
            result = getattr(ops, name)(*mutations.map_recipes(args, made.get), **(keywords or {}))
            outputs = read(result)
            if rng:
                differentiate(rng, outputs, leaves)
        return result

    def exercise(self, name, seed, count):
        """How many of `count` random calls gave a result."""
        rng = random.Random(f"{name} {seed}")
        opwright.seed(seed)
        schema = opwright.schema(getattr(ops, name))
        kinds = [each.type for each in schema.arguments]
        valid, words, returned = self.valid.of(name), self.valid.words, 0
        for _ in range(count):
            if valid and rng.random() < 0.9:
                args = rng.choice(valid)
                for _ in range(rng.choice([0, 1, 1, 1, 1, 2, 2, 3])):
                    args = mutations.mutate(rng, kinds, args, words)
            else:
                args = [values.random_value(rng, kind, words) for kind in kinds]
            asks = schema.forward and rng.random() < 0.5
            keywords = {"needs": random_needs(rng, schema)} if asks else {}
            modes = [
                m for m in (opwright.no_grad, opwright.composite_gradients) if rng.random() < 0.2
            ]
            result = self.call(name, mutations.disguise(rng, schema, args), keywords, modes, rng)
            returned += result is not None
        return returned


def main():
    faulthandler.enable()
    np.seterr(all="ignore")
    caller = Caller(sys.argv[1])
    limit_memory()
    for line in sys.stdin:
        print(caller.exercise(*json.loads(line)), flush=True)
        signal.alarm(0)


if __name__ == "__main__":
    main()
