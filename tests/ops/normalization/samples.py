from samples import spread


def samples():
    yield from _layer_norms()
    yield from _batch_norms("batch_norm")
    yield from _batch_norms("sync_batch_norm_")


def _layer_norms():
    scale, bias = spread(4, seed=1), spread(4, seed=2)
    for each in [(scale, bias), (scale, None), (None, bias), (None, None)]:
        yield "layer_norm", (spread(2, 4), *each, 1e-5, 1)
    yield "layer_norm", (spread(2, 2, 2), scale, bias, 1e-3, 1)
    yield "layer_norm", (spread(2, 1, 4), scale, bias, 1e-5, 2)
    yield "layer_norm", (spread(0, 4), scale, bias, 1e-5, 1)
    yield "layer_norm", (spread(2, 2), scale.reshape(2, 2), bias, 0.5, 0)
    yield "layer_norm", (spread(2, 4), scale, bias, 1e-5, -1)
    yield "layer_norm", (spread(2, 0), None, None, 1e-5, 1)
    yield "layer_norm", (spread(), spread(1), None, 0.5, 0)


def _batch_norms(name):
    def call(shape, data_format, is_test=False, use_global=False, trainable=False, affine=True):
        running = spread(2, seed=1), spread(2, low=0.5, seed=2)
        parameters = (spread(2, seed=3), spread(2, seed=4)) if affine else (None, None)
        attributes = is_test, 0.75, 1e-3, data_format, use_global, trainable
        return name, (spread(*shape), *running, *parameters, *attributes)

    yield call((2, 2, 1, 3), "NCHW")
    yield call((2, 1, 3, 2), "NHWC")
    yield call((4, 2), "NCHW", affine=False)
    yield call((2, 2, 2), "NCHW", is_test=True)
    yield call((2, 2, 2), "NHWC", use_global=True)
    yield call((2, 2, 2), "NCHW", is_test=True, trainable=True)
    yield call((0, 2, 3), "NCHW")


def differs_from_paddle(name, args):
    if name == "layer_norm" and args[4] < 1:
        return "Paddle needs a positive begin_norm_axis"
    if name == "sync_batch_norm_":
        return "Paddle has no CPU kernel"
    return None


def differs_from_paddle_gradient(name, args):
    if name == "batch_norm" and args[5] and args[10]:
        return "Paddle's gradient ignores trainable_statistics"
    return None


def outputs_paddle_gives(name, args):
    if name != "batch_norm":
        return None
    # Paddle leaves the saved statistics unset if it takes none from the batch.
    frozen = args[9] or (args[5] and not args[10])
    return (0, 1, 2) if frozen or args[0].size == 0 else None


def outputs_paddle_differentiates(name, args):
    differs = differs_from_paddle_gradient(name, args)
    return (0,) if name == "batch_norm" and not differs else None
