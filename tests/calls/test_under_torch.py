import pytest

from calls.bridged import check_lenient_calls

torch = pytest.importorskip("torch")
from opwright.ops import torch as bridged  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402

X = torch.tensor([-1.0, 2.0], dtype=torch.float64)


def test_eager_calls():
    check_lenient_calls(
        bridged, lambda data, dtype: torch.tensor(data, dtype=getattr(torch, dtype))
    )


def with_numbers(x):
    return bridged.sum(bridged.where(x > 0, bridged.maximum(x, 1), 0.1), None, keepdims=True)


@pytest.mark.parametrize(
    "transform",
    [
        lambda function: function,
        lambda function: torch.compile(function, backend="aot_eager", fullgraph=True),
        lambda function: lambda x: torch.func.vmap(function)(x[None])[0],
        lambda function: make_fx(function)(X),
    ],
)
def test_numbers_and_keywords(transform):
    x = X.clone().requires_grad_()
    found = transform(with_numbers)(x)
    assert (found.tolist(), torch.autograd.grad(found, x)[0].tolist()) == ([2.1], [0, 1])


def test_a_number_that_changes_under_the_compiler():
    compiled = torch.compile(bridged.maximum, backend="aot_eager", fullgraph=True)
    for number in (0.25, 1.5, 2.5):
        assert compiled(X.half(), number).tolist() == [number, max(number, 2)]


def scaled(x, factor):
    return bridged.scale(x, factor)


def test_a_compiled_function_reads_an_attribute_at_each_call():
    compiled = torch.compile(lambda x, factor: scaled(x + 1, factor), backend="eager")
    assert [compiled(X, torch.tensor(each)).tolist() for each in (2.0, 3.0)] == [[0, 6], [0, 9]]
    with pytest.raises(torch._dynamo.exc.Unsupported, match="an attribute is a tensor"):
        torch.compile(lambda *args: scaled(*args), backend="eager", fullgraph=True)(X, X[1])


def test_a_constant_attribute_under_a_transform():
    assert torch.func.grad(lambda x: scaled(x, X[1] + 1).sum())(X).tolist() == [3, 3]


def with_dual(factor):
    with torch.autograd.forward_ad.dual_level():
        return scaled(X, torch.autograd.forward_ad.make_dual(factor, factor))


def under_jvp(function):
    return lambda factor: torch.func.jvp(function, (factor,), (factor,))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    ("call", "fault"),
    [
        (lambda factor: scaled(X, factor.requires_grad_()), "gradient"),
        (torch.func.grad(lambda factor: scaled(X, factor).sum()), "gradient"),
        (under_jvp(lambda factor: scaled(X, factor)), "gradient"),
        (
            under_jvp(lambda factor: torch.func.grad(lambda x: scaled(x, factor).sum())(X)),
            "gradient",
        ),
        (with_dual, "gradient"),
        (lambda factor: torch.func.vmap(scaled)(X[None], factor[None]), "whole batch"),
        (lambda factor: scaled(X, factor.to("meta")), "have values"),
        (lambda factor: make_fx(scaled)(X, factor), "outside a trace"),
        (lambda factor: make_fx(scaled, tracing_mode="fake")(X, factor), "outside a trace"),
        (lambda factor: torch.jit.trace(scaled, (X, factor)), "outside a trace"),
    ],
)
def test_an_attribute_whose_value_is_not_all_there_is_to_it(call, fault):
    with pytest.raises(TypeError, match=f"scale: scale is an attribute.*{fault}"):
        call(torch.tensor(2.0))
