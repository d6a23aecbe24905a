"""The garbage collector frees cycles that pass through a graph, and nothing that is alive."""

import gc
import weakref

import numpy as np
import pytest

import opwright
from opwright import ops


@pytest.fixture(autouse=True)
def only_explicit_collections():
    gc.collect(1)
    gc.disable()
    yield
    gc.enable()


def leaf():
    return opwright.tensor([1.0, 2.0], requires_grad=True)


class Model:
    def __init__(self):
        self.factor = 10

    def hook(self, gradient):
        return gradient * self.factor


class Keeps(opwright.Function):
    @staticmethod
    def forward(ctx, x, model):
        ctx.model = model
        return x * 1

    @staticmethod
    def backward(ctx, gradient):
        return ctx.model.hook(gradient), None


# Each makes a `model.out` that multiplies a gradient by ten and leads back to the model.
def closure(model, x):
    y = model.out = x * 1
    y.register_hook(lambda g: model.hook(g) + 0 * y.detach())


def bound_method(model, x):
    model.out = x * 1
    model.out.register_hook(model.hook)


def on_a_leaf(model, x):
    model.out = model.weight = leaf()
    model.weight.register_hook(model.hook)


def shared_nodes(model, x):
    hidden = x * 1
    hidden.register_hook(model.hook)
    model.others = {"hidden": hidden, "parts": tuple(ops.split(hidden * hidden, [1, 1], 0))}
    model.out = hidden + 0 * hidden


def context(model, x):
    model.out = Keeps.apply(x, model)


def two_graphs(model, x):
    other = Model()
    other.out, model.out = x * 1, x * 1
    other.out.register_hook(model.hook)
    model.out.register_hook(other.hook)


cycles = pytest.mark.parametrize(
    "tie", [closure, bound_method, on_a_leaf, shared_nodes, context, two_graphs]
)
generations = pytest.mark.parametrize("generation", [0, 1, 2])


@cycles
@generations
def test_a_cycle_is_collected(tie, generation):
    x, model = leaf(), Model()
    tie(model, x)
    model.out.sum().backward(retain_graph=True)
    alive = weakref.ref(model)
    del model
    gc.collect(generation)
    assert alive() is None


@cycles
def test_a_cycle_lives_as_long_as_a_graph_can_run_it(tie):
    x, model = leaf(), Model()
    tie(model, x)
    loss, alive = model.out.sum(), weakref.ref(model)
    del model
    for generation in range(3):
        gc.collect(generation)
    loss.backward(retain_graph=True)
    assert getattr(alive(), "weight", x).grad.tolist() == [10, 10]
    del loss
    gc.collect()
    assert alive() is None


@cycles
def test_a_collection_during_backward(tie):
    x, model = leaf(), Model()
    tie(model, x)
    start = getattr(model, "weight", x)
    model.loss = model.out.sum()
    model.loss.register_hook(lambda g: gc.collect(0) * 0 + g)
    alive = weakref.ref(model)
    del model
    assert opwright.grad(alive().loss, start)[0].tolist() == [10, 10]


def test_a_finaliser_may_run_the_graph_and_save_it():
    saved, x = [], leaf()

    class Rescues(Model):
        def __del__(self):
            self.out.sum().backward(retain_graph=True)
            saved.append(self.out.sum())

    closure(Rescues(), x)
    gc.collect(0)
    saved.pop().backward()
    assert x.grad.tolist() == [20, 20]


def test_a_young_collection_spares_what_an_old_object_leads_to():
    x, model = leaf(), Model()
    model.itself, alive = model, weakref.ref(model)
    gc.collect(1)
    closure(model, x)
    del model
    gc.collect(0)
    alive().out.sum().backward()
    assert x.grad.tolist() == [10, 10]


def test_a_cycle_that_python_cannot_break():
    array = np.ones(2)
    alive = weakref.ref(array)
    w = opwright.from_dlpack(array)
    w.requires_grad = True
    w.register_hook(w.__mul__)
    del array, w
    gc.collect(0)
    assert alive() is None


def test_a_collection_from_code_without_builtins():
    model = Model()
    closure(model, leaf())
    alive = weakref.ref(model)
    del model
    eval("collect(0)", {"__builtins__": {}, "collect": gc.collect})
    assert alive() is None


def test_a_long_graph_waits_for_a_full_collection():
    model, y = Model(), leaf()
    y.register_hook(model.hook)
    for _ in range(30_000):
        y = ops.scale(y, 1.0)
    model.out, alive = y, weakref.ref(model)
    del model, y
    gc.collect(0)
    assert alive() is not None
    gc.collect()
    assert alive() is None


class Array(np.ndarray):
    pass


class Saves(opwright.Function):
    @staticmethod
    def forward(ctx, w, x):
        ctx.save_for_backward(x)
        ctx.x = x
        return w * x


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize(
    "derive", [lambda x: (x, x[1:]), lambda x: leaf() * x, lambda x: Saves.apply(leaf(), x)]
)
def test_an_array_that_leads_back_to_its_tensor(library, derive):
    if library == "numpy":
        array = np.ones(2, "float32").view(Array).copy()
    else:
        array = pytest.importorskip("torch").ones(2)
    x = opwright.from_dlpack(array)
    array.tensors, array.model = derive(x), Model()
    alive, view = weakref.ref(array.model), x[::-1]
    del array, x
    gc.collect()
    assert view.tolist() == [1, 1]
    assert library == "torch" or alive() is not None
    del view
    gc.collect()
    assert alive() is None


def test_a_cycle_through_a_program_that_has_run():
    def make():
        model = Model()
        model.weight = weight = leaf()
        weight.register_hook(model.hook)
        model.program = opwright.ir.trace(lambda v: v * weight, leaf())
        model.program(leaf())
        return weakref.ref(model), model.program

    alive, program = make()
    gc.collect()
    program(leaf()).sum().backward()
    assert alive().weight.grad.tolist() == [10, 20]
    del program
    gc.collect()
    assert alive() is None
