import numpy as np

from samples import spread


def samples():
    x = spread(2, 3)
    yield "power_norm", (x, 2.0, [0])
    yield "p_norm", (x, 2.0, -1)
    yield "p_norm", (x, -1.5, 0, 1e-12, True)
    yield "p_norm", (x, np.inf, 0, 1e-12, False, True)
    yield "frobenius_norm", (spread(2, 2, 2), [0, 2], False, False)
    yield "l1_norm", (x,)
    # Only a 0-d tensor can take the result in place.
    yield "l1_norm", (spread(),)
    yield "l1_norm", (x.astype("float32"),)
    yield "dist", (x, spread(3), 3.0)
    yield "norm", (x, 0, 0.25, False)
    yield "renorm", (x * [[1], [0.125]], 2.0, 0, 1.0)
    yield "clip_by_norm", (x, 1.0)
    yield "clip_by_norm", (x.astype("float32"), 1.0)
    yield "spectral_norm", (x, spread(3), spread(2), 1, 1, 1e-12)
    yield "mean_all", (x,)
    yield "reduce_as", (spread(2, 2, 3), spread(2, 1))


def differs_from_paddle(name, args):
    if name == "power_norm":
        return "Paddle has no such op"
    if name in ("l1_norm", "clip_by_norm") and args[0].dtype == "float64":
        return "Paddle has no float64 kernel"
    return None


def differs_from_paddle_gradient(name, args):
    if name == "clip_by_norm":
        return "Paddle has none"
    return "Paddle's is not the derivative" if name == "spectral_norm" else None


def outputs_paddle_differentiates(name, args):
    return (0,) if name == "norm" else None
