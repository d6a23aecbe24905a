from samples import spread


def samples():
    x = spread(2, 3).astype("float32")
    yield "round_to_levels", (spread(2, 3), spread(3, low=1), 7, True)
    yield "fake_quantize_dequantize_abs_max", (x, 4, 1)
    yield "fake_channel_wise_quantize_dequantize_abs_max", (x, 4, 0, 1)


def differs_from_paddle(name, args):
    return "Paddle has no such op" if name == "round_to_levels" else None


def outputs_paddle_differentiates(name, args):
    return [0]
