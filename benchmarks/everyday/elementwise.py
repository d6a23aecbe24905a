"""Special functions, divisions and rectifiers."""

import numpy as np
import torch
from torch.nn import functional

from opwright import ops


def cases():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 16, 64, 32, 32)).astype("float32")
    positive, unit = 0.1 + 5 * abs(x), rng.uniform(0.01, 0.99, x.shape).astype("float32")
    for name in ("i0", "i0e", "i1", "i1e"):
        yield name, getattr(ops, name), getattr(torch.special, name), [3 * x]
    yield "lgamma", ops.lgamma, torch.lgamma, [positive]
    yield "digamma", ops.digamma, torch.digamma, [positive]
    yield "polygamma", lambda x: ops.polygamma(x, 2), lambda x: x.polygamma(2), [positive[0]]
    yield "erfinv", ops.erfinv, torch.erfinv, [unit]
    yield "logit", ops.logit, lambda x: x.logit(1e-6), [unit]
    yield "remainder", ops.remainder, torch.remainder, [x, positive[::-1].copy()]
    for name in ("celu", "selu", "softshrink"):
        yield name, getattr(ops, name), getattr(functional, name), [x]
    yield "lerp", ops.lerp, torch.lerp, [x, y, unit]
    slopes = unit[0, :, 0, 0].copy()
    yield "prelu", lambda *each: ops.prelu(*each, "NCHW", "channel"), functional.prelu, [x, slopes]
