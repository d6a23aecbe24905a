"""cudnn_lstm and its gradient, against torch.nn.LSTM."""

import numpy as np
import pytest

import opwright
from ops.lstm.samples import weight_shapes
from opwright import ops
from samples import convert


def problem(shape=(4, 3, 2), hidden=3, layers=2, both=True, dtype="float64", **attributes):
    """Keyword arguments of cudnn_lstm, whose tensors all require a gradient."""
    rng = np.random.default_rng(0)

    def leaf(shape):
        return opwright.tensor(rng.uniform(-0.5, 0.5, shape), dtype, requires_grad=True)

    state = (layers * (1 + both), shape[1], hidden)
    return dict(
        x=leaf(shape),
        init_h=leaf(state),
        init_c=leaf(state),
        weight_list=[leaf(each) for each in weight_shapes(shape[2], hidden, layers, 1 + both)],
        is_bidirec=both,
        hidden_size=hidden,
        num_layers=layers,
        **attributes,
    )


def leaves(args):
    return [args["x"], args["init_h"], args["init_c"], *args["weight_list"]]


def incoming(outputs):
    return [np.random.default_rng(i).normal(size=each.shape) for i, each in enumerate(outputs)]


def results(args):
    """The three outputs, then every gradient."""
    outputs = ops.cudnn_lstm(**args)[:3]
    seeds = [opwright.tensor(each, outputs[0].dtype) for each in incoming(outputs)]
    return [each.numpy() for each in (*outputs, *opwright.grad(outputs, leaves(args), seeds))]


def torch_results(args):
    torch = pytest.importorskip("torch")
    x, h, c, *weights = (torch.tensor(each.numpy().astype(float)) for each in leaves(args))
    sizes = x.shape[2], args["hidden_size"], args["num_layers"]
    model = torch.nn.LSTM(*sizes, bidirectional=args["is_bidirec"], dtype=torch.float64)
    parameters = [each for part in (0, 2) for p in model.all_weights for each in p[part : part + 2]]
    for parameter, value in zip(parameters, weights, strict=True):
        parameter.data.copy_(value)
    inputs = [each.requires_grad_() for each in (x, h, c)]
    if "sequence_length" in args:
        rnn, lengths = torch.nn.utils.rnn, args["sequence_length"].numpy().tolist()
        out, state = model(rnn.pack_padded_sequence(x, lengths, enforce_sorted=False), (h, c))
        out = rnn.pad_packed_sequence(out, total_length=len(x))[0]
    else:
        out, state = model(x, (h, c))
    outputs = [out, *state]
    seeds = [torch.tensor(each) for each in incoming(outputs)]
    gradients = torch.autograd.grad(outputs, inputs + parameters, seeds)
    return [each.detach().numpy() for each in (*outputs, *gradients)]


def assert_all_close(found, expected, tolerance=1e-11):
    for ours, theirs in zip(found, expected, strict=True):
        scale = np.abs(theirs).max(initial=1)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * scale, equal_nan=False)


def gradient_arguments(args):
    out, last_h, last_c, reserve, state_out = ops.cudnn_lstm_intermediate(**args)
    grads = map(opwright.tensor, incoming([out, last_h, last_c]))
    given = dict(zip(("out_grad", "last_h_grad", "last_c_grad"), grads, strict=True))
    saved = {"out": out, "reserve": reserve, "state_out": state_out}
    return {"sequence_length": None} | saved | given | args


@pytest.mark.parametrize("layers", [1, 3])
@pytest.mark.parametrize("both", [False, True])
@pytest.mark.parametrize("lengths", [None, [6, 1, 4, 6, 2]])
def test_matches_torch(layers, both, lengths):
    args = problem((7, 5, 11), 19, layers, both)
    if lengths:
        args["sequence_length"] = opwright.tensor(lengths, "int32")
    assert_all_close(results(args), torch_results(args))


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float32", 1e-5), ("float16", 3e-3), ("bfloat16", 2e-2)]
)
def test_narrow_floats_match_torch(dtype, tolerance):
    args = problem((5, 3, 7), 37, dtype=dtype)
    assert ops.cudnn_lstm(**args)[0].dtype == dtype
    assert_all_close(results(args), torch_results(args), tolerance)


@pytest.mark.parametrize("batch", [1, 2])
def test_lone_sequences_match_torch(batch):
    args = problem((6, batch, 5), 21)
    assert_all_close(results(args), torch_results(args))


def test_threads_share_the_batch():
    lengths = opwright.tensor(np.arange(70) % 17)
    args = problem((16, 70, 5), 32, sequence_length=lengths, dropout_prob=0.2, seed=3)
    before, found = opwright.get_num_threads(), []
    try:
        for count in (1, 3):
            opwright.set_num_threads(count)
            found.append(results(args))
    finally:
        opwright.set_num_threads(before)
    assert_all_close(*found)


def test_layers_and_directions_share_no_scratch():
    x = opwright.tensor(np.array([[[1, 2]], [[-1, 0.5]]]), requires_grad=True)
    shapes = weight_shapes(2, 1, 3, 2)
    weights = [opwright.tensor(np.full(each, 0.5 * (len(each) == 2))) for each in shapes]
    state = opwright.tensor(np.zeros((6, 1, 1)))
    loss = ops.cudnn_lstm(x, state, state, None, weights, None, 0.0, True, 1, 3)[0].sum()
    loss.backward()
    assert loss.item() == pytest.approx(0.1887432, abs=1e-7)
    expected = [[[0.06429624] * 2], [[0.06841737] * 2]]
    np.testing.assert_allclose(x.grad.numpy(), expected, atol=1e-8)


def test_padding_is_never_used():
    args = problem(sequence_length=opwright.tensor([4, 2, 0]))
    expected = results(args)
    x = args["x"].numpy().copy()
    x[2:, 1] = x[:, 2] = np.nan
    assert_all_close(results(args | {"x": opwright.tensor(x, requires_grad=True)}), expected)
    out, last_h, last_c = expected[:3]
    assert not out[:, 2].any()
    np.testing.assert_array_equal(last_h[:, 2], args["init_h"].numpy()[:, 2])
    np.testing.assert_array_equal(last_c[:, 2], args["init_c"].numpy()[:, 2])


def test_dropout_follows_its_seed():
    def run(**attributes):
        return ops.cudnn_lstm(**problem(**attributes))[0].numpy().tobytes()

    assert run(dropout_prob=0.5, seed=1) == run(dropout_prob=0.5, seed=1)
    assert run(dropout_prob=0.5, seed=1) != run(dropout_prob=0.5, seed=2)
    opwright.seed(7)
    first = run(dropout_prob=0.5)
    assert first != run(dropout_prob=0.5)
    opwright.seed(7)
    assert first == run(dropout_prob=0.5)
    assert run(dropout_prob=0.5, is_test=True) == run() != first
    assert run(dropout_prob=0.5, layers=1) == run(layers=1)


@pytest.mark.parametrize("probability", [0.25, 1.0])
def test_dropout_zeroes_its_share_and_scales_the_rest(probability):
    args = problem((1, 4000, 2), 1, 2, False, dropout_prob=probability, seed=1)
    _, last_h, last_c, _ = (each.numpy() for each in ops.cudnn_lstm(**args))
    second = {
        "init_h": opwright.tensor(args["init_h"].numpy()[1:]),
        "init_c": opwright.tensor(args["init_c"].numpy()[1:]),
        "weight_list": [args["weight_list"][i] for i in (2, 3, 6, 7)],
        "hidden_size": 1,
    }

    def agrees(factor):
        alone = ops.cudnn_lstm(opwright.tensor(last_h[:1] * factor), **second)[2].numpy()
        return np.abs(alone - last_c[1:]) < 1e-14

    assert agrees(0).mean() == pytest.approx(probability, abs=0.03)
    assert (agrees(0) | agrees(1 / 0.75)).all()


def test_packed_weights_serve_the_forward_only():
    args = problem()
    w = opwright.tensor(np.concatenate([each.numpy().ravel() for each in args["weight_list"]]))
    packed = ops.cudnn_lstm(**args | {"weight_list": None, "w": w})
    for ours, listed in zip(packed, ops.cudnn_lstm(**args), strict=True):
        np.testing.assert_allclose(ours.numpy(), listed.numpy(), atol=1e-15)
    with pytest.raises(TypeError, match="weight_list"):
        packed[0].sum().backward()


def test_direct_gradient_matches_backward():
    args = problem(dropout_prob=0.5, seed=2)
    given = gradient_arguments(args)
    # A reserve that is not aligned for its floats.
    shifted = np.concatenate([np.zeros(1, np.uint8), given["reserve"].numpy()])[1:]
    *first, weights = ops.cudnn_lstm_grad(**given | {"reserve": opwright.from_dlpack(shifted)})
    assert_all_close([each.numpy() for each in (*first, *weights)], results(args)[3:])
    wanted = [i % 3 == 0 for i in range(16)]
    *first, some = ops.cudnn_lstm_grad(**given, needs=(False, False, False, wanted))
    assert first == [None] * 3
    assert [each is not None for each in some] == wanted
    assert_all_close([each.numpy() for each in some[::3]], [each.numpy() for each in weights[::3]])


def zeros(*shape, dtype="float64"):
    return np.zeros(shape, dtype)


SHARED_MISTAKES = [
    ("x", zeros(4, 3), ValueError),
    ("init_h", zeros(2, 3, 3), ValueError),
    ("init_c", zeros(4, 3, 3, dtype="int32"), TypeError),
    ("weight_list", None, (TypeError, ValueError)),
    ("weight_list", [zeros(12, 2)], ValueError),
    ("weight_list", [zeros(12, 2)] * 16, ValueError),
    ("sequence_length", np.array([1, 2]), ValueError),
    ("sequence_length", np.array([1, 5, 2]), ValueError),
    ("sequence_length", np.array([1, -1, 2]), ValueError),
    ("sequence_length", zeros(3), TypeError),
    ("dropout_prob", 1.5, ValueError),
    ("dropout_prob", float("nan"), ValueError),
    ("hidden_size", 0, ValueError),
    ("num_layers", -1, ValueError),
]


@pytest.mark.parametrize(
    ("name", "value", "error"), [*SHARED_MISTAKES, ("w", zeros(5), ValueError)]
)
def test_forward_names_a_bad_argument(name, value, error):
    with pytest.raises(error, match=rf"cudnn_lstm.*\b{name}\b"):
        ops.cudnn_lstm(**problem() | {name: convert([value])[0]})


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        *SHARED_MISTAKES,
        ("reserve", zeros(64, dtype="uint8"), ValueError),
        ("reserve", zeros(64), TypeError),
        ("state_out", zeros(0, dtype="uint8"), ValueError),
        ("out_grad", zeros(4, 3, 3), ValueError),
        ("last_h_grad", zeros(4, 3), ValueError),
        ("last_c_grad", zeros(4, 3, 4), ValueError),
    ],
)
def test_gradient_names_a_bad_argument(name, value, error):
    with pytest.raises(error, match=rf"cudnn_lstm_grad.*\b{name}\b"):
        ops.cudnn_lstm_grad(**gradient_arguments(problem()) | {name: convert([value])[0]})
