"""Under torch's compiler and dispatch modes, a wrapped op does what it does eagerly."""

import contextlib
import functools
import io

import numpy as np
import pytest

import opwright
from frameworks.bridged import dropout_args
from opwright import ops

torch = pytest.importorskip("torch")
checkpointing = pytest.importorskip("torch.utils.checkpoint")
FlopCounterMode = pytest.importorskip("torch.utils.flop_counter").FlopCounterMode
wrap = opwright.torch.wrap
checkpoint = functools.partial(checkpointing.checkpoint, use_reentrant=False)
compiled = functools.partial(torch.compile, backend="aot_eager", fullgraph=True)

UNARY = ["tanh", "relu", "sin", "cos", "exp", "abs", "square", "sigmoid", "atan", "sinh"]


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


class Activation(torch.nn.Module):
    def __init__(self, op):
        super().__init__()
        self.function = wrap(op)

    def forward(self, x):
        return self.function(x)


class Subclass(torch.Tensor):
    pass


def test_more_ops_than_the_limit_on_recompiling_are_each_themselves():
    x = torch.tensor([-1.0, 2.0])
    for name in UNARY:
        out = compiled(wrap(getattr(ops, name)), backend="eager")(x)
        torch.testing.assert_close(out, getattr(torch, name)(x))


@pytest.mark.parametrize("given", ["in a module", "as an argument"])
def test_code_that_is_given_another_op_runs_it(given):
    x, apply = torch.tensor([-1.0, 2.0]), compiled(lambda function, x: function(x))
    for name in ("tanh", "relu", "tanh"):
        op = getattr(ops, name)
        out = compiled(Activation(op))(x) if given == "in a module" else apply(wrap(op), x)
        torch.testing.assert_close(out, getattr(torch, name)(x))


def test_modules_with_one_op_share_a_compilation():
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    for _ in range(3):
        compiled(Activation(ops.tanh), backend=backend)(torch.ones(2))
    assert len(graphs) == 1


def test_equal_attributes_of_other_kinds_are_kept_apart():
    full = wrap(ops.full)
    with FlopCounterMode(display=False):
        signs = [full([], each, "float32").signbit().item() for each in (0.0, -0.0, 0)]
    assert signs == [False, True, False]


def test_an_exported_program_is_saved_and_loaded():
    x, file = torch.tensor([-1.0, 2.0]), io.BytesIO()
    torch.export.save(torch.export.export(Activation(ops.tanh), (x,)), file)
    file.seek(0)
    torch.testing.assert_close(torch.export.load(file).module()(x), x.tanh())


def under_a_mode(function, x):
    with FlopCounterMode(display=False):
        return function(x)


WAYS = {
    "under a mode": under_a_mode,
    "on a subclass": lambda function, x: function(x.as_subclass(Subclass)).as_subclass(type(x)),
    "compiled": lambda function, x: compiled(function)(x),
    "checkpointed, compiled": lambda function, x: compiled(lambda x: checkpoint(function, x))(x),
}
scale, softmax, dropout = wrap(ops.scale), wrap(ops.softmax), wrap(ops.dropout)
CALLS = {
    "a formula": lambda x: scale(x, 2.0),
    "a kernel": lambda x: softmax(x, 0),
    "a random op that draws nothing": lambda x: dropout(x, None, 0.5, False, UPSCALE, 7, True),
    "two draws": lambda x: dropout(*dropout_args(x)) * 3 + dropout(*dropout_args(x)),
}
UPSCALE = "upscale_in_train"


def outcome(function):
    torch.manual_seed(1)
    x = torch.linspace(1, 2, 64, requires_grad=True)
    out = function(x)
    return out, *torch.autograd.grad(out.square().sum(), x), torch.get_rng_state()


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_the_generator_moves_as_it_does_eagerly(way, call):
    torch.testing.assert_close(outcome(functools.partial(way, call)), outcome(call))


@pytest.mark.builds
def test_draws_under_the_default_back_end():
    def function(x):
        return checkpoint(CALLS["two draws"], softmax(x, 0)) + CALLS["two draws"](x)

    # Probing for vector instructions and precompiling headers would take most of the time.
    options = {"cpp.vec_isa_ok": False, "cpp_cache_precompile_headers": False}
    found = outcome(torch.compile(function, fullgraph=True, options=options))
    torch.testing.assert_close(found, outcome(function))


def saving_wrapped_ops():
    own = torch.ops.opwright
    saved = [own.scale.default, own.softmax.default, own.dropout.flat]
    return checkpointing.create_selective_checkpoint_contexts(saved)


@pytest.mark.parametrize("first", ["a formula", "a kernel", "two draws"])
@pytest.mark.parametrize("selective", [False, True])
def test_a_checkpoint_sees_the_same_mask(first, selective):
    def function(x):
        return torch.nn.functional.dropout(CALLS[first](x))

    def checkpointed(x):
        with contextlib.nullcontext() if selective else FlopCounterMode(display=False):
            options = {"context_fn": saving_wrapped_ops} if selective else {}
            return checkpoint(function, x, **options)

    torch.testing.assert_close(outcome(checkpointed), outcome(function))


def test_a_memory_budget_refuses_only_a_draw():
    pure = CALLS["a random op that draws nothing"]
    with torch._functorch.config.patch(activation_memory_budget=0.5):
        torch.testing.assert_close(outcome(compiled(pure)), outcome(pure))
        with pytest.raises(RuntimeError, match=r"(?s)dropout: .*activation_memory_budget"):
            outcome(compiled(CALLS["two draws"]))


def test_tracing_leaves_our_own_generator_alone():
    uniform, draws = wrap(ops.uniform), []
    for function in (lambda: None, compiled(lambda: uniform([2], "float32", 0, 1, 0))):
        opwright.seed(0)
        function()
        draws.append(ops.uniform([2], "float32", 0, 1, 0).numpy())
    np.testing.assert_array_equal(*draws)
