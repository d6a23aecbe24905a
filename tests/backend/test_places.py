"""Where kernels run, and what reaches them. The toy device has kernels for only a few ops."""

import copy
import pickle

import numpy as np
import pytest

import opwright
from opwright import ops
from opwright._dtypes import BY_NAME

pytestmark = pytest.mark.builds

TOY = "toy:0"
DTYPES = list(BY_NAME)
GRID = [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]


def on(place, data, dtype="float32", requires_grad=False):
    result = opwright.tensor(data, dtype).to(place)
    result.requires_grad = requires_grad
    return result


def text(result):
    return bytes(result.tolist()).decode().strip()


def probe(toy, x, others=None, kept=None, count=None):
    return text(toy.probe(x, others, kept, count))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("data", [GRID, 1.0, np.zeros((0, 2))], ids=["grid", "0-d", "empty"])
def test_data_survives_a_tour_of_the_places(data, dtype):
    start = x = opwright.tensor(data, dtype)
    for place in (TOY, "toy:1", "bare", TOY, "cpu"):
        x = x.T.to(place).T
        assert (x.place, x.dtype, x.shape) == (place, start.dtype, start.shape)
        assert x.tolist() == start.tolist()


def test_to_takes_a_place_a_dtype_or_both():
    x = opwright.tensor(GRID)
    for y in (
        x.to(TOY, "float64"),
        x.to(opwright.float64, TOY),
        x.to(TOY, dtype=np.float64),
        x.to("float64", place=TOY),
        x.to(TOY).to("float64"),
    ):
        assert (y.place, y.dtype, y.tolist()) == (TOY, opwright.float64, GRID)
    assert x.to() is x.to("cpu") is x.to("float32") is x.to(place="cpu", dtype="float32") is x
    assert x.to(TOY).to("meta").place == "meta"


@pytest.mark.parametrize(
    ("args", "keywords", "error", "message"),
    [
        (["gpu"], {}, ValueError, "place must be one of 'cpu', 'meta'.*'gpu'"),
        ([3], {}, TypeError, "to: dtype must be one of"),
        ([], {"place": 3}, TypeError, "to: place must be a str, but is int"),
        ([], {"dtype": "cpu"}, TypeError, "to: dtype must be one of"),
        (["cpu", TOY], {}, TypeError, "to: place was given twice"),
        (["int32"], {"dtype": "int64"}, TypeError, "to: dtype was given twice"),
    ],
)
def test_to_refuses(args, keywords, error, message):
    with pytest.raises(error, match=message):
        opwright.tensor(GRID).to(*args, **keywords)


def test_meta_has_no_data_for_a_device():
    with pytest.raises(ValueError, match="no data"):
        on("meta", GRID).to(TOY)
    with pytest.raises(ValueError, match="x is on meta, but y is on toy:0"):
        on("meta", GRID) + on(TOY, GRID)


def test_kernels_run_later_and_outlive_their_tensors(toy):
    x = on(TOY, GRID)
    before = toy.control("wait").tolist()[1]
    toy.control("hold")
    try:
        y = ops.tanh(x + ops.copy_to(opwright.tensor(1.0), TOY, blocking=False))
        del x
        assert toy.control("count").tolist()[1] == before
    finally:
        toy.control("release")
    np.testing.assert_allclose(y.numpy(), np.tanh(np.add(GRID, 1)), rtol=1e-6)
    assert toy.control("count").tolist()[1] == before + 2


def test_a_late_error_reaches_whoever_waits(toy):
    y = toy.pause(on(TOY, GRID), -1)
    with pytest.raises(RuntimeError, match="back in time"):
        y.tolist()
    assert y.tolist() == GRID


def test_a_full_device_raises():
    with pytest.raises(MemoryError, match="toy has no room"):
        ops.tanh(ops.expand(on(TOY, 1.0), [1 << 27]))


def test_standard_ops_their_gradients_and_other_libraries_use_the_devices_kernels(toy, guest):
    x, expected = on(TOY, GRID), opwright.tensor(GRID)
    for op in (
        ops.tanh,
        lambda x: ops.softmax(x, 0),
        guest.triple,
        lambda x: ops.tanh_grad(x, x),
        lambda x: x + x,
    ):
        before = toy.control("wait").tolist()[1]
        with opwright.no_fallback():
            result = op(x.T)
        assert result.place == TOY
        np.testing.assert_allclose(result.numpy(), op(expected.T).numpy(), rtol=1e-6)
        assert toy.control("count").tolist()[1] == before + 1


def test_inputs_are_brought_to_the_kernels_place_dtype_and_layout(toy):
    others = [on("cpu", GRID, "float64"), on(TOY, GRID, "float16").T, on("cpu", 1, "int32")]
    assert probe(toy, on("cpu", GRID).T, others) == (
        "toy:0, toy:0 float32, toy:0 float32, toy:0 float32, toy:0 int32"
    )


def test_data_transform(toy):
    kept, count = on("cpu", GRID, "float64"), on("cpu", 1, "int64")
    assert probe(toy, on(TOY, 1), None, kept, count) == (
        "toy:0, toy:0 float32, cpu float64, toy:0 float32"
    )
    # The CPU's kernel could not read an input that stayed behind.
    assert probe(toy, on(TOY, 1, "float64"), None, on(TOY, 1)) == "cpu, cpu float64, cpu float32"


def test_16_bits_use_their_own_kernel_or_else_the_float32_one(toy):
    assert probe(toy, on(TOY, 1, "bfloat16")) == "toy:0, toy:0 bfloat16"
    assert probe(toy, on(TOY, 1, "float16")) == "toy:0, toy:0 float32"
    x, expected = on(TOY, GRID, "float16"), on("cpu", GRID, "float16")
    with opwright.no_fallback():
        y = ops.add_(ops.tanh(x), x)
    assert (y.dtype, y.tolist()) == (opwright.float16, (ops.tanh(expected) + expected).tolist())


@pytest.mark.parametrize(
    ("x", "other", "asked", "expected"),
    [
        ("cpu", TOY, None, "cpu"),
        (TOY, "toy:1", None, TOY),
        ("cpu", "cpu", "toy:1", "toy:1"),
        (TOY, "toy:1", "cpu", "cpu"),
    ],
)
def test_kernel_backend_picks_the_place(toy, x, other, asked, expected):
    result = toy.probe_at(on(x, 1), [on(other, 1)], None, None, asked)
    assert result.place == expected
    assert text(result) == f"{expected}, {expected} float32, {expected} float32"


def test_a_device_wins_over_the_cpu_but_not_over_another():
    for op in (ops.add, ops.multiply):
        for first, second in (("cpu", TOY), (TOY, "cpu")):
            result = op(on(first, [2, 2]), on(second, 2, "int64"))
            assert (result.place, result.tolist()) == (TOY, [4, 4])
        with pytest.raises(ValueError, match="x is on toy:0, but y is on toy:1"):
            op(on(TOY, 1), on("toy:1", 1))
    joined = ops.concat([on("cpu", [1]), on(TOY, [2, 3])], 0)
    assert [(each.place, each.tolist()) for each in ops.split_with_num(joined, 3, 0)] == [
        (TOY, [value]) for value in (1, 2, 3)
    ]


def test_gradients_arrive_on_each_leafs_place_in_its_dtype():
    kinds = [("cpu", "float64"), (TOY, "float32"), ("toy:1", "float16")]
    a, b, c = leaves = [on(place, [2, 3], dtype, True) for place, dtype in kinds]
    for passes in (1, 2):
        (a * b + c.to(TOY, "float32") * b).to("bare").sum().backward()
        for leaf, factor in zip(leaves, (1, 2, 1), strict=True):
            assert (leaf.grad.place, leaf.grad.dtype) == (leaf.place, leaf.dtype)
            assert leaf.grad.tolist() == [2 * factor * passes, 3 * factor * passes]


def test_higher_orders_cross_places():
    def derivatives(place):
        x = on("cpu", [0.3, -0.7], "float64", True)
        y = ops.tanh(x.to(place)) * x
        for _ in range(3):
            (y,) = opwright.grad([y.sum()], [x], create_graph=True)
            assert y.place == "cpu"
            yield y.tolist()

    np.testing.assert_allclose(list(derivatives(TOY)), list(derivatives("cpu")), rtol=1e-12)


@pytest.mark.parametrize("op", [ops.add_, ops.multiply_], ids=["own kernel", "fallback"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(("place", "other"), [(TOY, TOY), (TOY, "cpu"), ("cpu", TOY)])
def test_writes_in_place_reach_the_base(op, dtype, place, other):
    def run(place, other):
        x = on(place, GRID, dtype)
        view = x[:, ::-2]
        assert op(view, on(other, [2, 3])) is view
        op(x[0, 1:], x[0, :-1])
        op(x, x[0])
        assert x.place == view.place == place
        return x.tolist()

    assert run(place, other) == run("cpu", "cpu")


def test_a_recorded_write_to_a_cpu_tensor_from_a_device():
    a, b = on("cpu", [2, 3], requires_grad=True), on(TOY, [5, 7], requires_grad=True)
    y = ops.multiply_(a + 0, b)
    y.sum().backward()
    assert [(each.place, each.tolist()) for each in (y, a.grad, b.grad)] == [
        ("cpu", [10, 21]),
        ("cpu", [5, 7]),
        (TOY, [2, 3]),
    ]


def test_a_condition_written_to_a_converted_input(guest):
    x = on(TOY, [True, False, True], "bool")
    assert guest.same_(x, on(TOY, [1, 0, 2])) is x
    assert (x.dtype.name, x.tolist()) == ("bool", [True, True, False])


def test_a_write_to_a_saved_tensor_is_noticed():
    y = ops.tanh(on(TOY, GRID, requires_grad=True))
    with opwright.no_grad():
        ops.multiply_(y, y)
    with pytest.raises(RuntimeError, match="modified in place"):
        y.sum().backward()


@pytest.mark.parametrize("dtype", ["float32", "float64"], ids=["own kernel", "fallback"])
@pytest.mark.parametrize("place", ["cpu", TOY])
def test_a_mutated_input_changes_where_it_is(toy, place, dtype):
    counter = on(place, GRID, dtype)
    assert toy.tally(on(TOY, 7, dtype), counter[:, 1]).item() == 7
    toy.tally(on(TOY, 7, dtype), counter)
    assert (counter.place, counter.tolist()) == (place, [[2, 4, 4], [5, 7, 7]])


def test_views_need_no_kernel_and_share_memory(toy):
    x = on(TOY, GRID)
    live = toy.control("wait").tolist()[0]
    with opwright.no_fallback():
        views = [x.T, x[1], x[:, ::-1], x.reshape(6), x[None], ops.expand(x, [2, 2, 3]), *x]
    assert toy.control("wait").tolist()[0] == live
    x[...] = 9
    x[0, :2] = opwright.tensor([9.0, 9.0])
    assert all(view.place == TOY and (view.numpy() == 9).all() for view in views)


def test_sparse_tensors_use_the_kernel_for_their_layout():
    dense = [[0.0, 1.0], [2.0, 0.0]]
    coo = ops.sparse_to_sparse_coo(opwright.tensor(dense), 2).to(TOY)
    csr = ops.sparse_to_sparse_csr(coo)
    with opwright.no_fallback():
        y = ops.sparse_tanh(coo)
        with pytest.raises(NotImplementedError, match="forbidden"):
            ops.sparse_tanh(csr)
    for each in (y, ops.sparse_tanh(csr)):
        assert each.place == TOY
        np.testing.assert_allclose(each.to_dense().numpy(), np.tanh(dense), rtol=1e-6)
    assert "place='toy:0'" in repr(coo)


def test_reading_values_copies_them_to_the_cpu():
    x = on(TOY, GRID, "bfloat16", requires_grad=True)
    with opwright.no_fallback():
        assert x.tolist() == x.numpy().tolist() == np.asarray(x).tolist() == GRID
        assert (x[1, 2].item(), float(x[0, 1]), bool(x[0, 0])) == (6, 2, True)
        assert repr(x.detach()[0]) == "tensor([1., 2., 3.], place='toy:0', dtype=bfloat16)"


def test_copies_stay_on_the_device():
    x = on(TOY, GRID, requires_grad=True)
    x.grad = on(TOY, GRID)
    with opwright.no_fallback():
        deep = copy.deepcopy(x)
        copies = [deep, deep.grad, copy.copy(x), opwright.tensor(x), x.T.contiguous().T]
    with opwright.no_grad():
        x[...] = x.grad[...] = 0
    assert all((each.place, each.tolist()) == (TOY, GRID) for each in copies)


@pytest.mark.parametrize(
    ("export", "error", "message"),
    [
        (np.from_dlpack, BufferError, r"toy:0 cannot be exported; call to\('cpu'\)"),
        (lambda x: x.__dlpack_device__(), BufferError, "toy:0 cannot be exported"),
        (pickle.dumps, TypeError, r"toy:0 cannot be pickled; call .*to\('cpu'\)"),
        (lambda x: x.__array__(copy=False), ValueError, "without a copy"),
    ],
)
def test_device_memory_is_never_handed_out(export, error, message):
    with pytest.raises(error, match=message):
        export(on(TOY, GRID))


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        ("taken name", ValueError, "'cpu' is taken"),
        ("odd name", ValueError, "letters, digits"),
        ("null back end", ValueError, "is null"),
        ("unknown op", ValueError, "toy.paws: no library that is loaded"),
        ("unknown library", ValueError, "tie.pause: no library that is loaded"),
        ("null name", ValueError, "a name is null"),
        ("layouts", ValueError, "name and layouts"),
        ("signature", TypeError, r"opwright.tanh: the kernel must be a void \(.*but is a .*int"),
        ("cpu", ValueError, "cpu is not a registered back end"),
        ("no place", ValueError, "is not a registered back end"),
        ("no dtype", ValueError, "dtype is undefined"),
    ],
)
def test_mistakes_in_registering(toy, mistake, error, message):
    with pytest.raises(error, match=message):
        toy.misregister(mistake)


def test_a_refused_back_end_is_destroyed_cleanly(toy):
    # Many times, so that its thread is caught both starting and waiting.
    for _ in range(5000):
        with pytest.raises(ValueError, match="is taken"):
            toy.misregister("taken name")


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_an_added_kernel_need_not_work_in_place_or_in_16_bits(dtype):
    x = on(TOY, GRID, dtype)
    with opwright.no_fallback():
        ops.softmax_(x, 0)
    expected = ops.softmax(on("cpu", GRID, dtype), 0)
    np.testing.assert_allclose(x.numpy(), expected.numpy(), rtol=1e-2)


def test_attributes_on_a_device_and_numbers_beside_it():
    x = on(TOY, GRID)
    found = ops.maximum(ops.sum(x, on(TOY, [1], "int64")), 7)
    assert (found.place, found.tolist()) == (TOY, [7, 15])
