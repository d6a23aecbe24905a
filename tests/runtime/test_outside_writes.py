"""Backward notices what another library has written to shared memory."""

import numpy as np
import pytest

import opwright
from exports import writable_export
from opwright import ir, ops

CHANGED = "saved for backward and has since been modified in place"


def weights(*shape):
    return opwright.tensor(np.ones(shape, "float32"), requires_grad=True)


def through_torch(convert):
    return lambda x: convert(pytest.importorskip("torch"), x)


EXPORTS = {
    "numpy": writable_export,
    "numpy, of a view": lambda x: writable_export(x[::-1]),
    "torch": through_torch(lambda torch, x: torch.from_dlpack(x)),
    "torch, of numpy()": through_torch(lambda torch, x: torch.from_dlpack(x.numpy())),
    "import of an export": lambda x: opwright.from_dlpack(writable_export(x)),
}
exports = pytest.mark.parametrize("export", EXPORTS.values(), ids=EXPORTS)


@exports
@pytest.mark.parametrize("when", ["before", "after", "after, and dropped", "before, and dropped"])
def test_a_write_to_a_saved_input(export, when):
    w, x = weights(3), opwright.tensor([1.0, 2.0, 3.0])
    shared = export(x) if "before" in when else None
    loss = (w * x).sum()
    shared = export(x) if shared is None else shared
    shared[1] = 100
    if "dropped" in when:
        del shared
    with pytest.raises(RuntimeError, match=f"multiply: y was {CHANGED}"):
        loss.backward()
    assert w.grad is None
    (w * x).sum().backward()
    assert w.grad.tolist() == [1, 100, 3]


def test_torch_ignores_the_read_only_mark_on_a_leaf_and_on_a_saved_output():
    torch = pytest.importorskip("torch")
    for pick in (lambda w, y: w, lambda w, y: y):
        w = weights(2)
        y = ops.exp(w * w)
        torch.from_dlpack(pick(w, y)).neg_()
        with pytest.raises(RuntimeError, match=CHANGED):
            y.sum().backward()


VIEWS = {
    "whole": lambda x: x,
    "transposed": lambda x: x.T,
    "reversed": lambda x: x[::-1, ::-2],
    "column": lambda x: x[:, 4],
    "expanded": lambda x: ops.expand(x[2], [3, 9]),
    "one": lambda x: x[2, 4],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_exactly_the_saved_elements_of_imported_memory_are_watched(view, dtype):
    array = np.arange(1, 46, dtype=dtype).reshape(5, 9)
    x = view(opwright.from_dlpack(array))
    saved = set(np.ravel(x.tolist()))
    w = opwright.tensor(np.ones(x.shape, dtype), requires_grad=True)
    loss = (w * x).sum()
    for index in np.ndindex(array.shape):
        array[index] *= -1
        if -array[index] in saved:
            with pytest.raises(RuntimeError, match=CHANGED):
                opwright.grad(loss, w, retain_graph=True)
        else:
            assert opwright.grad(loss, w, retain_graph=True)[0].tolist() == x.tolist()
        array[index] *= -1


@pytest.mark.parametrize("change", [np.negative, np.flip, lambda a: np.roll(a, len(a) // 2)])
@pytest.mark.parametrize("size", [16, 1024])
def test_changes_that_keep_a_sum_or_a_parity(change, size):
    array = np.arange(size) - (size - 1) / 2
    loss = (weights(size) * opwright.from_dlpack(array)).sum()
    array[:] = change(array).copy()
    with pytest.raises(RuntimeError, match=CHANGED):
        loss.backward()


def test_two_imports_of_one_array_and_saved_indices():
    array = np.array([0, 1])
    loss = ops.gather(weights(3), opwright.from_dlpack(array)).sum()
    other = opwright.from_dlpack(array)
    other += 1
    with pytest.raises(RuntimeError, match=CHANGED):
        loss.backward()


class Times(opwright.Function):
    @staticmethod
    def forward(ctx, w, x):
        ctx.save_for_backward(x)
        return w * x

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.saved_tensors[0], None


def as_one_node(w, x):
    program = ir.trace(lambda w, x: ops.multiply_grad(w, x, w)[0], w, x)
    return program(w, x)


@pytest.mark.parametrize("product", [Times.apply, as_one_node])
def test_functions_and_programs_over_a_retained_graph(product):
    w, x = weights(2), opwright.tensor([1.0, 2.0])
    loss = product(w, x).sum()
    assert opwright.grad(loss, w, retain_graph=True)[0].tolist() == [1, 2]
    writable_export(x)[:] = 100
    with pytest.raises(RuntimeError, match=CHANGED):
        loss.backward()


@exports
def test_reading_and_writing_between_steps_are_free(export):
    w, x = weights(2), opwright.tensor([1.0, 1.0])
    older = (w * x).sum()
    for value in (2, 3):
        shared = export(x)
        shared[:] = value
        loss = (w * x).sum()
        del shared
        assert (x.numpy().sum(), x.tolist(), repr(x) != "") == (2 * value, [value] * 2, True)
        assert opwright.grad(loss, w)[0].tolist() == [value] * 2
    with pytest.raises(RuntimeError, match=CHANGED):
        older.backward()


def test_a_function_that_writes_to_its_argument_or_gradient_from_outside():
    class Forward(opwright.Function):
        @staticmethod
        def forward(ctx, x):
            writable_export(x.detach())[:] = 0
            return x * 1

    class Backward(opwright.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 2

        @staticmethod
        def backward(ctx, gradient):
            writable_export(gradient)[:] *= 2
            return gradient

    with pytest.raises(RuntimeError, match="changed argument 0 in place"):
        Forward.apply(weights(2) * 1)
    w = weights(2)
    with pytest.raises(RuntimeError, match="changed the gradient of output 0 in place"):
        ((Backward.apply(w) + w) * w.detach()).sum().backward()
