import numpy as np

from samples import spread


def weight_shapes(inputs, hidden, layers, directions):
    """In the order of weight_list."""
    widths = [inputs] * directions + [directions * hidden] * (directions * (layers - 1))
    matrices = [(4 * hidden, each) for width in widths for each in (width, hidden)]
    return matrices + [(4 * hidden,)] * len(matrices)


def call(shape, hidden, layers, both, lengths=None, dropout=0.0, is_test=False, seed=0):
    state = (layers * (1 + both), shape[1], hidden)
    shapes = weight_shapes(shape[2], hidden, layers, 1 + both)
    weights = [spread(*each, low=-1, high=1, seed=i) for i, each in enumerate(shapes)]
    lengths = None if lengths is None else np.array(lengths, np.int32)
    tensors = (spread(*shape), spread(*state), spread(*state, seed=1), None, weights, lengths)
    return "cudnn_lstm", (*tensors, dropout, both, hidden, layers, is_test, seed)


def samples():
    yield call((3, 2, 3), 2, 1, False)
    yield call((3, 3, 2), 1, 2, True, lengths=[2, 0, 3], dropout=0.3, seed=5)
    yield call((3, 2, 1), 1, 3, False, dropout=0.4)
    yield call((2, 1, 1), 1, 2, False, dropout=0.5, is_test=True)
    for empty in ((0, 2, 1), (2, 0, 1), (2, 1, 0)):
        yield call(empty, 1, 1, True)


def order(name, args):
    return 1


def differs_from_paddle(name, args):
    return "Paddle has no CPU kernel"
