import numpy as np

from samples import spread

UPSCALE, DOWNGRADE = "upscale_in_train", "downgrade_in_infer"


def samples():
    for shape, seed_tensor, *attributes in [
        ((2, 4), None, 0.4, False, UPSCALE, 0, False),
        ((2, 4), None, 0.4, False, DOWNGRADE, 5, True),
        ((2, 4), np.array([7], "int32"), 0.5, False, UPSCALE, 0, False),
        ((3,), None, 0.4, True, UPSCALE, 0, False),
        ((3,), None, 0.4, True, DOWNGRADE, 0, False),
        ((3,), None, 1.0, False, UPSCALE, 0, False),
        ((), None, 0.0, False, UPSCALE, 0, False),
        ((0, 2), None, 0.5, False, UPSCALE, 0, False),
    ]:
        tensors = spread(*shape), spread(*shape, seed=1), seed_tensor
        yield "fused_dropout_add", (*tensors, *attributes)
    for shape, given, *attributes in [
        ((2, 4), (1, 1, 1), 0.4, False, True, 3, UPSCALE, 1e-5),
        ((1, 2, 3), (0, 1, 0), 0.5, False, False, 0, DOWNGRADE, 0.1),
        ((4,), (1, 0, 1), 0.25, True, True, 1, DOWNGRADE, 1e-3),
        ((2, 3), (0, 0, 0), 0.0, False, True, 1, UPSCALE, 1e-5),
        ((0, 3), (1, 1, 1), 0.5, False, True, 1, UPSCALE, 1e-5),
        ((2, 0), (1, 1, 1), 0.5, False, True, 1, UPSCALE, 1e-5),
    ]:
        rows = [spread(shape[-1], seed=2 + i) if each else None for i, each in enumerate(given)]
        tensors = spread(*shape), spread(*shape, seed=1), *rows
        yield "fused_bias_dropout_residual_layer_norm", (*tensors, *attributes)


def differs_from_paddle(name, args):
    return "Paddle has no CPU kernel"
