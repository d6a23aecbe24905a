"""What a Function reads besides its arguments, and what it takes out of the graph."""

import copy
import dataclasses
import weakref
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest

import opwright
from exports import writable_export
from opwright import ir, ops

HIDDEN = "Mine: forward used a tensor .* that requires a gradient, and would get none"


def leaf(value=2.0):
    return opwright.tensor([value], "float64", requires_grad=True)


def constant(value=3.0):
    return opwright.tensor([value], "float64")


def function(forward, backward):
    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Mine", (opwright.Function,), members).apply


def recorded_inside(x, w):
    with opwright.enable_grad():
        return x * w


USES = {
    "op": lambda x, w: x * w,
    "view": lambda x, w: x * w[0],
    "list": lambda x, w: ops.add_n([x, w]),
    "item": lambda x, w: x * w.item(),
    "numpy": lambda x, w: opwright.tensor(x.numpy() * w.numpy()),
    "returned": lambda x, w: w,
    "enable_grad": recorded_inside,
    "function": lambda x, w: function(lambda ctx, x: x * w, None)(x),
    "program": lambda x, w: ir.trace(ops.multiply, constant(), constant())(x, w),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
@pytest.mark.parametrize("x", [leaf, constant])
@pytest.mark.parametrize("is_leaf", [True, False])
def test_a_parameter_from_a_closure_does_not_lose_its_gradient(use, x, is_leaf):
    x, w = x(), leaf(3.0)
    used = w if is_leaf else w * 1
    y = function(lambda ctx, x: use(x, used), lambda ctx, g: g * 3)(x)
    for total in (y, y + w):
        with pytest.raises(RuntimeError, match=HIDDEN):
            total.backward(retain_graph=True)
        for allow_unused in (False, True):
            with pytest.raises(RuntimeError, match=HIDDEN):
                opwright.grad(total, w, allow_unused=allow_unused, retain_graph=True)
    assert (x.grad, w.grad) == (None, None)
    if x.requires_grad:
        assert opwright.grad(y, x)[0].item() == 3


def test_a_parameter_of_a_module():
    module = SimpleNamespace(weight=leaf())
    apply = function(lambda ctx, x, module: x * module.weight, lambda ctx, g: g * 2)
    for y in (apply(leaf(), module), apply(leaf(), module=module)):
        with pytest.raises(RuntimeError, match=HIDDEN):
            y.backward()


def with_a_leaf_of_its_own(x, w):
    own = x.detach()
    own.requires_grad = True
    with opwright.enable_grad():
        return opwright.grad(own * own * 1.5, own)[0]


@pytest.mark.parametrize(
    "use",
    [
        lambda x, w: x * w.detach(),
        lambda x, w: ops.where(x < w, x * 3, x),
        lambda x, w: x * ops.full_like(w, 3),
        lambda x, w: repr(w) and x * 3,
        with_a_leaf_of_its_own,
    ],
)
def test_uses_that_owe_no_gradient(use):
    x, w = leaf(), leaf(3.0)
    y = function(lambda ctx, x: use(x, w), lambda ctx, g: g * 3)(x)
    y.backward()
    assert (y.item(), x.grad.item(), w.grad) == (6, 3, None)


def checkpoint(block):
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return block(x)

    def backward(ctx, gradient):
        x = ctx.saved_tensors[0].detach()
        x.requires_grad = True
        with opwright.enable_grad():
            block(x).backward(gradient)
        return x.grad

    return function(forward, backward)


@pytest.mark.parametrize("wrap", [checkpoint, lambda block: checkpoint(checkpoint(block))])
def test_a_backward_may_give_the_gradient_with_a_pass_of_its_own(wrap):
    x, w = leaf(), leaf(3.0)
    w.register_hook(lambda g: g + 100)
    block = wrap(lambda x: x * x * w)
    block(x).backward()
    assert (x.grad.item(), w.grad.item()) == (12, 104)
    with pytest.raises(RuntimeError, match=HIDDEN):
        opwright.grad(block(x) + w, w)


def test_a_deep_chain_of_hidden_inputs_is_freed_without_recursion():
    state = [leaf()]
    step = function(lambda ctx, x: x + state[0], lambda ctx, g: g)
    for _ in range(30_000):
        state[0] = step(constant())
    assert state.pop().requires_grad


@dataclasses.dataclass(slots=True)
class Slotted:
    value: object


HOLDERS = {
    "attribute": (lambda k: k, lambda held: held),
    "containers": (lambda k: {"a": [(k,)]}, lambda held: held["a"][0][0]),
    "deque": (lambda k: deque([k]), lambda held: held[0]),
    "object": (lambda k: SimpleNamespace(all=[k]), lambda held: held.all[0]),
    "slots": (Slotted, lambda held: held.value),
}


def exported_write(k):
    writable_export(k)[:] = 100


KEPT = {
    "tensor": (constant, lambda k: k.__iadd__(1)),
    "tensor, from outside": (constant, exported_write),
    "tensor, rebound": (constant, lambda k: ops.equal_(k, k)),
    "array": (lambda: np.array([3.0]), lambda k: k.fill(100)),
    "integer array": (lambda: np.array([3]), lambda k: k.fill(100)),
    "torch": (lambda: pytest.importorskip("torch").tensor([3.0]), lambda k: k.add_(1)),
}


@pytest.mark.parametrize(("hold", "take"), HOLDERS.values(), ids=HOLDERS)
@pytest.mark.parametrize(("make", "change"), KEPT.values(), ids=KEPT)
def test_what_the_ctx_keeps_may_not_change(hold, take, make, change):
    def forward(ctx, x, k):
        ctx.k = hold(k)
        return x * 3

    x, k = leaf(), make()
    y = function(forward, lambda ctx, g: (g * take(ctx.k).item(), None))(x, k=k)
    assert opwright.grad(y, x, retain_graph=True)[0].item() == 3
    change(k)
    with pytest.raises(RuntimeError, match=r"Mine\.backward.* modified in place since forward"):
        y.backward()


@pytest.mark.parametrize("change", [lambda k: k.__iadd__(1), exported_write])
def test_a_constant_from_a_closure_may_not_change(change):
    k = constant()
    y = function(lambda ctx, x: x * k, lambda ctx, g: g * k)(leaf())
    change(k)
    with pytest.raises(RuntimeError, match="modified in place since forward"):
        y.backward()


@pytest.mark.parametrize(("make", "change"), [KEPT["tensor"], KEPT["array"]])
def test_an_array_or_an_argument_from_a_closure_may_not_change(make, change):
    k = make()
    named = function(lambda ctx, x: x * k.item(), lambda ctx, g: g * k.item())
    given = function(lambda ctx, x, a: x * a.item(), lambda ctx, g: (g * k.item(), None))
    results = named(leaf()), given(leaf(), k)
    change(k)
    for y in results:
        with pytest.raises(RuntimeError, match="modified in place since forward"):
            y.backward()


@pytest.mark.parametrize("make", [float, constant])
@pytest.mark.parametrize(
    ("hold", "backward"),
    [
        (lambda fields: fields, lambda ctx, g: (g * ctx.held["k"], None)),
        (lambda fields: SimpleNamespace(**fields), lambda ctx, g: (g * ctx.held.k, None)),
    ],
)
def test_only_the_fields_that_backward_names_must_stay(make, hold, backward):
    def forward(ctx, x, held):
        ctx.held = held
        return x * 3

    x, held = leaf(), hold({"k": make(3), "rate": 0.1})
    fields = getattr(held, "__dict__", held)
    y = function(forward, backward)(x, held)
    fields["rate"] = 0.2
    assert opwright.grad(y, x, retain_graph=True)[0].item() == 3
    fields["k"] = make(5)
    with pytest.raises(RuntimeError, match=r"ctx\.held holds values that have been modified"):
        y.backward()


@pytest.mark.parametrize("make", [float, constant])
def test_a_member_of_a_kept_list_may_be_added_but_not_replaced(make):
    def forward(ctx, x, factors):
        ctx.factors = factors
        return x * factors[0]

    x, factors = leaf(), [make(3)]
    y = function(forward, lambda ctx, g: (g * ctx.factors[0], None))(x, factors)
    factors.append(make(4))
    assert opwright.grad(y, x, retain_graph=True)[0].item() == 3
    factors[0] = make(5)
    with pytest.raises(RuntimeError, match=r"ctx\.factors holds values that have been modified"):
        y.backward()


@pytest.mark.parametrize("as_hook", [False, True])
def test_a_buffer_that_each_call_overwrites(as_hook):
    buffer = constant()

    def doubled(gradient):
        buffer[:] = gradient * 2
        return buffer

    def double(x):
        if not as_hook:
            return function(lambda ctx, x: x * 2, lambda ctx, g: doubled(g))(x)
        x.register_hook(doubled)
        return x

    a, b = leaf(), leaf()
    (double(a) * 3 + double(b) * 5).backward()
    assert (a.grad.item(), b.grad.item()) == (6, 10)


def test_a_backward_that_uses_up_what_it_kept_runs_once():
    def forward(ctx, x):
        ctx.slope = constant()
        return x * 3

    def backward(ctx, gradient):
        ctx.slope *= gradient
        return ctx.slope

    x = leaf()
    y = function(forward, backward)(x) * 2
    assert opwright.grad(y, x, retain_graph=True)[0].item() == 6
    with pytest.raises(RuntimeError, match="modified in place since forward"):
        y.backward()


@pytest.mark.parametrize("make", [lambda: constant(0.0), lambda: np.zeros(1)])
def test_backwards_may_add_to_one_counter(make):
    def forward(ctx, x, counter):
        ctx.counter = counter
        return x * 1

    def backward(ctx, gradient):
        ctx.counter += 1
        return gradient, None

    count, counter = function(forward, backward), make()
    y = count(count(leaf(), counter), counter)
    y.backward(retain_graph=True)
    y.backward()
    assert counter.item() == 4


def test_forward_keeps_neither_its_arguments_nor_its_temporaries():
    arrays = []

    def imported():
        array = np.ones(1)
        arrays.append(weakref.ref(array))
        return opwright.from_dlpack(array)

    y = function(lambda ctx, x, k: x * k * imported(), None)(leaf(), imported())
    assert (y.requires_grad, [each() for each in arrays]) == (True, [None, None])


def unrecorded_square(x):
    with opwright.no_grad():
        return x * x


def by_a_pass_of_its_own(x):
    return opwright.grad(x**3 / 3, x)[0] if x.requires_grad else x * x


SQUARES = {
    "numpy": lambda x: opwright.tensor(x.numpy() ** 2),
    "asarray": lambda x: opwright.tensor(np.asarray(x) ** 2),
    "array": lambda x: opwright.tensor(np.array(x) ** 2),
    "dlpack": lambda x: opwright.tensor(np.from_dlpack(x) ** 2),
    "item": lambda x: x.item() ** 2,
    "float": lambda x: float(x * x),
    "tolist": lambda x: x.tolist()[0] ** 2,
    "one factor": lambda x: x * x.item(),
    "detach": lambda x: x * x.detach(),
    "detach twice": lambda x: x * x.detach().detach().item(),
    "tensor": lambda x: x * opwright.tensor(x),
    "from_dlpack": lambda x: x * opwright.from_dlpack(x),
    "no_grad": unrecorded_square,
    "grad": by_a_pass_of_its_own,
}


def cube_with(square):
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    return function(forward, lambda ctx, g: g * 3 * square(*ctx.saved_tensors))


def second_derivative(cube):
    x = leaf()
    assert opwright.grad(cube(x) + x * x, x)[0].item() == 16
    (first,) = opwright.grad(cube(x) + x * x, x, create_graph=True)
    assert first.item() == 16
    return opwright.grad(first, x)[0].item()


@pytest.mark.parametrize("square", SQUARES.values(), ids=SQUARES)
def test_a_factor_from_outside_the_graph_is_right_once_and_then_raises(square):
    with pytest.raises(RuntimeError, match="cannot be differentiated, as it takes a value outside"):
        second_derivative(cube_with(square))


@pytest.mark.parametrize("read", [float, lambda x: (x * 1).item(), lambda x: x.detach().numpy()[0]])
def test_a_number_from_forward_is_right_once_and_then_raises(read):
    def forward(ctx, x):
        ctx.x = read(x)
        return x**3

    with pytest.raises(RuntimeError, match="kept a number as an attribute of ctx"):
        second_derivative(function(forward, lambda ctx, g: g * 3 * ctx.x**2))


def test_a_tensor_inside_an_object_is_right_once_and_then_raises():
    def forward(ctx, x):
        ctx.kept = SimpleNamespace(square=x * x)
        return x**3

    with pytest.raises(RuntimeError, match="attribute of ctx"):
        second_derivative(function(forward, lambda ctx, g: g * 3 * ctx.kept.square))


def test_a_gradient_that_left_the_graph_is_not_a_constant_to_its_other_sources():
    x, w = leaf(), leaf(5.0)
    y = function(lambda ctx, x: x * 5, lambda ctx, g: g * w.item())(x)
    (first,) = opwright.grad(y, x, create_graph=True)
    with pytest.raises(RuntimeError, match="cannot be differentiated"):
        opwright.grad(first + w, w)


@pytest.mark.parametrize(
    "square",
    [
        lambda x: repr(x.astype("bfloat16")) and x * x,
        lambda x: x * x * (x.detach() > 0),
        lambda x: x * x * constant(1.0).item(),
        lambda x: x * x * copy.copy(constant(1.0)),
        lambda x: x * x if (x > 0).all() else x,
    ],
)
def test_looks_that_cut_nothing_leave_every_order(square):
    assert second_derivative(cube_with(square)) == 14


def test_a_saved_constant_may_be_detached():
    def forward(ctx, x):
        ctx.save_for_backward(x, constant())
        ctx.power = 2.0
        return x**3

    def backward(ctx, gradient):
        x, three = ctx.saved_tensors
        return gradient * three.detach() * x**ctx.power

    assert second_derivative(function(forward, backward)) == 14
