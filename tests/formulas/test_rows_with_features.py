"""Formulas with named axes under the modes, in graphs, in place, and under the frameworks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opwright
from formulas.with_features import ALL_CALLS as CALLS
from formulas.with_features import leaves, load, normal, scalar
from opwright import ir, ops, tensor
from opwright.testing import check_op

pytestmark = pytest.mark.builds
each_op = pytest.mark.parametrize("name", CALLS)


@pytest.fixture(scope="module")
def library():
    return load()


def loss_of(library, name, wrap=lambda op: op):
    op = wrap(getattr(library, name))
    return lambda *tensors: scalar(op(*tensors, *CALLS[name][1]))


def eager(library, name):
    """The loss and the floating inputs' gradients."""
    tensors = leaves(CALLS[name][0])
    value = loss_of(library, name)(*tensors)
    gradients = opwright.grad(value, [each for each in tensors if each.requires_grad])
    return [each.detach().numpy() for each in (value, *gradients)]


def assert_all_close(found, expected):
    for a, b in zip(found, expected, strict=True):
        assert_allclose(
            np.asarray(a.detach().numpy() if hasattr(a, "detach") else a), b, 1e-9, 1e-12
        )


@each_op
def test_check_op_needs_no_tensors(library, name):
    check_op(getattr(library, name), order=2)


def test_check_op_takes_a_gradient_function_and_attributes(library):
    check_op(library.loss_grad, order=1)
    check_op(library.turn, groups=3)


@each_op
@pytest.mark.parametrize("form", ["traced", "optimized", "decomposed"])
def test_a_graph_and_its_gradient(library, name, form):
    tensors = [tensor(each) for each in CALLS[name][0]]
    program = ir.trace(loss_of(library, name), *tensors)
    gradient = ir.grad(program, [i for i, each in enumerate(tensors) if each.dtype.is_floating])
    if form == "optimized":
        ir.optimize(gradient)
    elif form == "decomposed":
        gradient = gradient.decompose()
        assert [each.partition(".")[2] for each in gradient.non_primitives()] == [name]
    assert (f"{name}_grad" in str(gradient)) == (form != "decomposed")
    for _ in range(2):
        assert_all_close([program(*tensors), *gradient(*tensors)], eager(library, name))


def test_a_replay_checks_each_new_index(library):
    logits, target = map(tensor, CALLS["loss"][0])
    program = ir.trace(library.loss, logits, target)
    with pytest.raises(IndexError, match=r"target holds 5, but the positions on v are in \[0, 4\)"):
        program(logits, tensor([0, 1, 5, 2, 3]))


def test_a_replay_scatters_by_each_new_index(library):
    src = tensor([1.0, 2.0, 4.0])
    program = ir.trace(lambda *each: library.segment_sum(*each, 2), src, tensor([0, 0, 1]))
    assert program(src, tensor([1, 0, 1])).tolist() == [2, 5]
    with pytest.raises(IndexError, match="index holds 2"):
        program(src, tensor([1, 2, 1]))


@each_op
@pytest.mark.parametrize("compiled", [False, True])
def test_under_torch(library, name, compiled):
    torch = pytest.importorskip("torch")
    import opwright.torch

    tensors = [torch.tensor(x, requires_grad=x.dtype.kind == "f") for x in CALLS[name][0]]
    trained = [each for each in tensors if each.requires_grad]
    function = loss_of(library, name, opwright.torch.wrap)
    if compiled:
        torch.compiler.reset()
        function = torch.compile(function, backend="aot_eager", fullgraph=True)
    value = function(*tensors)
    assert_all_close([value, *torch.autograd.grad(value, trained)], eager(library, name))
    assert compiled or torch.autograd.gradgradcheck(function, tensors)


@each_op
def test_under_jax(library, name):
    jax = pytest.importorskip("jax")
    import opwright.jax

    arrays = CALLS[name][0]
    trained = [i for i, each in enumerate(arrays) if each.dtype.kind == "f"]
    with jax.enable_x64():
        function = jax.jit(jax.value_and_grad(loss_of(library, name, opwright.jax.wrap), trained))
        value, gradients = function(*arrays)
    assert_all_close([value, *gradients], eager(library, name))


def test_bfloat16_with_a_float32_weight(library):
    x, weight = tensor(normal(3, 64), "bfloat16", True), tensor(normal(64), "float32", True)
    out = library.norm(x, weight)
    out.sum().backward()
    assert (out.dtype, x.grad.dtype, weight.grad.dtype) == ("bfloat16", "bfloat16", "float32")
    wide = library.norm(ops.cast(x, "float32"), weight)
    assert out.tolist() == ops.cast(wide, "bfloat16").tolist()


def test_autocast_leaves_an_index_and_a_saved_statistic_alone():
    library = opwright.load(
        "- {op: pick, args: '(Tensor x, Tensor at)', output: 'Tensor(out), Tensor(lse)',"
        " shapes: 'x[v], at[] in v, out[], lse[]', intermediate: lse, autocast: low,"
        " formula: {lse: 'logsumexp(x, v)', out: 'lse - x[at]'}, backward: auto}"
    )
    x = tensor(np.linspace(0, 20, 301), "float32", requires_grad=True)
    with opwright.autocast("bfloat16"):
        out = library.pick(x, tensor(299))
        out.backward()
    rounded = ops.cast(x, "bfloat16").detach().numpy().astype("float64")
    expected = np.exp(rounded) / np.exp(rounded).sum() - (np.arange(301) == 299)
    assert out.dtype == "bfloat16"
    assert_allclose(x.grad.numpy(), expected, rtol=2**-8)


def test_the_nan_check_and_the_profile_see_it(library):
    with opwright.profile() as profile:
        library.pairs(*leaves(CALLS["pairs"][0])).sum().backward()
    assert "pairs_grad" in profile.table()
    with opwright.check_nan_inf(), pytest.raises(FloatingPointError, match="norm"):
        library.norm(tensor([0.0, 0.0]), tensor([1.0, 1.0]), eps=0)


def test_the_nan_check_and_the_profile_see_a_scan(library):
    with opwright.profile() as profile:
        library.tanh_recurrence(*leaves(CALLS["tanh_recurrence"][0])).sum().backward()
    assert "tanh_recurrence_grad" in profile.table()
    with opwright.check_nan_inf(), pytest.raises(FloatingPointError, match="discounted_returns"):
        library.discounted_returns(tensor([np.inf, -np.inf]), tensor([False, False]))


def test_in_place_reads_nothing_that_it_has_written(library):
    x = tensor(np.arange(1.0, 100_001))
    assert library.shift_(x) is x
    assert x.tolist() == list(range(100_000))
    x, weight = map(tensor, CALLS["norm"][0])
    expected = library.norm(x, weight).tolist()
    assert library.norm_(x, weight).tolist() == x.tolist() == expected


def test_a_direct_call_checks_its_gradients_and_saved_outputs(library):
    x, w = map(tensor, CALLS["by_hand"][0])
    with pytest.raises(ValueError, match=r"out_grad must have shape \[5\], but has \[1\]"):
        library.by_hand_grad(x, w, tensor([1.0]))
    logits, target = map(tensor, CALLS["loss"][0])
    with pytest.raises(ValueError, match=r"lse must have shape \[5\]"):
        library.loss_grad(logits, target, tensor([0.0]), tensor(np.ones(5)))
    with pytest.raises(TypeError, match="target holds positions on v, so it must have an integer"):
        library.loss(logits, tensor(np.zeros(5)))


def test_the_schema_has_the_axes(library):
    schema = opwright.schema(library.turn)
    assert [(a.name, a.size, a.splits) for a in schema.axes] == [
        ("n", None, True),
        ("g", "groups", False),
        ("c", None, False),
    ]
    assert schema.inputs[0].shape == (("n",), ("g", "c"))
    assert (schema.has_formula, schema.elementwise) == (True, False)
    assert opwright.schema(library.loss).inputs[1].positions_on == "v"
