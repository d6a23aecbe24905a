"""Editing a program, and the passes."""

import itertools

import numpy as np
import pytest

import opwright
from ir.graphs import assert_same, names, tensors
from opwright import ir, ops
from plugin.projects import kernel_op
from samples import all_samples


@pytest.fixture
def x():
    return tensors((2, 3))[0]


@pytest.fixture
def program(x):
    return ir.trace(lambda x: ops.concat([ops.scale(ops.exp(x), 2), x], 0), x)


def test_reading_a_graph(program):
    exp, scale, concat = program.ops
    (given,) = program.inputs
    assert dict(scale.attrs) == {"scale": 2, "bias": 0, "bias_after_scale": True}
    assert concat.inputs == ((scale.outputs[0], given),)
    assert given.uses == ((exp, 0, None), (concat, 0, 1))
    assert not given.has_one_use() and not given.use_empty() and given.producer is None
    assert exp.outputs[0].has_one_use() and exp.outputs[0].producer is exp
    assert [use.op.name for use in program.outputs[0].uses] == ["return"]


def test_each_edit_takes_effect_at_the_next_call(program, x):
    original = program.copy()
    exp, scale, _ = program.ops
    assert_same(program(x)[:2], 2 * ops.exp(x))
    scale.attrs["scale"] = 3
    assert_same(program(x)[:2], 3 * ops.exp(x))
    new = program.insert(lambda v: ops.sin(v) + x, exp.inputs[0], after=exp)
    exp.outputs[0].replace_all_uses_with(new)
    assert exp.outputs[0].use_empty()
    exp.erase()
    assert names(program) == ["sin", "add", "scale", "concat"]
    assert_same(program(x)[:2], 3 * (ops.sin(x) + x))
    (returned,) = program.outputs[0].uses
    returned.set(program.insert(ops.scale, program.outputs[0], scale=-1))
    assert_same(program(x)[2:], -x)
    assert_same(original(x)[:2], 2 * ops.exp(x))


def test_a_bad_edit_is_refused_and_changes_nothing(program, x):
    exp, scale, concat = program.ops
    (given,) = program.inputs
    narrow = program.insert(ops.cast, given, "float32", before=exp)
    erased = program.insert(ops.sin, given, before=exp)
    erased.producer.erase()
    other = program.copy()
    text, result = str(program), program(x)
    for edit, words in (
        (lambda: exp.outputs[0].replace_all_uses_with(narrow), "another type"),
        (lambda: exp.outputs[0].replace_all_uses_with(concat.outputs[0]), "another type"),
        # Its second use could take it, but its first cannot.
        (lambda: given.replace_all_uses_with(scale.outputs[0]), "before it is defined"),
        (lambda: exp.outputs[0].replace_all_uses_with(scale.outputs[0]), "before it is defined"),
        (lambda: exp.outputs[0].replace_all_uses_with(erased), "was erased"),
        (lambda: exp.outputs[0].replace_all_uses_with(other.inputs[0]), "another program"),
        (lambda: program.insert(ops.sin, scale.outputs[0], before=scale), "before it is defined"),
        (lambda: program.insert(ops.sin, given, before=other.ops[0]), "not among"),
        (lambda: program.insert(lambda v: ops.sin(v) @ v, given), "matmul"),
        (lambda: concat.attrs.update(axis=1), "would change its outputs"),
        (scale.erase, "concat uses"),
        (concat.erase, "return uses"),
        (erased.producer.erase, "was erased"),
    ):
        with pytest.raises(ValueError, match=words):
            edit()
        assert str(program) == text
    with pytest.raises(TypeError, match="scale"):
        scale.attrs["scale"] = "two"
    assert_same(program(x), result)


def test_order_survives_many_insertions_at_one_place(program):
    first, (given,) = program.ops[0], program.inputs
    for _ in range(500):
        program.insert(ops.sin, given, after=first)
        program.insert(ops.sin, given, before=program.ops[0])
    assert all(a._position < b._position for a, b in itertools.pairwise(program.ops))


def test_dead_code(x):
    program = ir.trace(lambda x: [ops.sin(ops.exp(x)), ops.cos(x)][1], x)
    assert ir.eliminate_dead_code(program) == 2
    assert names(program) == ["cos"]


def test_common_subexpressions(x):
    def function(x):
        twice = ops.softmax(ops.exp(x), 0) + ops.softmax(ops.exp(x), 0)
        return twice + ops.softmax(ops.exp(x), 1), x * 0.0, 1 / (x * -0.0), ops.sin(x), ops.sin(x)

    program = ir.trace(function, x)
    assert ir.eliminate_common_subexpressions(program) == 3
    assert_same(program(x), function(x))
    assert not np.shares_memory(*(each.numpy() for each in program(x)[3:]))


@pytest.mark.parametrize(
    "draw",
    [
        lambda x: ops.uniform([64], "float64", 0, 1, 0),
        lambda x: ops.dropout(x, None, 0.5, False, "upscale_in_train", 0, False),
    ],
)
def test_random_ops_are_never_merged(draw):
    (x,) = tensors((64,))
    program = ir.trace(lambda x: draw(x) - draw(x), x)
    opwright.seed(0)
    assert ir.optimize(program) == 0
    found = program(x)
    opwright.seed(0)
    assert_same(found, draw(x) - draw(x))


@pytest.mark.parametrize(
    ("layer", "activation", "rest"),
    [
        (lambda x, w, b: ops.relu(x @ w + b), "relu", []),
        (lambda x, w, b: ops.gelu(b + x @ w, True), "gelu", []),
        (lambda x, w, b: ops.gelu(x @ w + b, False), "none", ["gelu"]),
        (lambda x, w, b: ops.matmul(x, w, True, True) + b, "none", []),
        (lambda x, w, b: ops.relu(y := x @ w + b) * y, "relu", ["multiply"]),
    ],
)
def test_fusing(layer, activation, rest):
    inputs = tensors((3, 3), (3, 3), (3,), requires_grad=True)
    program = ir.trace(layer, *inputs)
    assert ir.fuse_gemm_epilogue(program) == 1
    assert names(program) == ["fused_gemm_epilogue", *rest]
    assert program.ops[0].attrs["activation"] == activation
    results = [each(*inputs) for each in (program, layer)]
    assert_same(*[(each, opwright.grad(each.sum(), inputs)) for each in results])


@pytest.mark.parametrize(
    "layer",
    [
        lambda x, w, b: (y := x @ w) + b + y,
        lambda x, w, b: x @ w + b.reshape(3, 1),
        lambda x, w, b: x @ w + b.astype("float32"),
        lambda x, w, b: x @ b + b,
    ],
)
def test_what_does_not_fit_is_not_fused(layer):
    assert ir.fuse_gemm_epilogue(ir.trace(layer, *tensors((3, 3), (3, 3), (3,)))) == 0


COIN = """
#include "myops/declarations.h"
#include "opwright/random.h"

namespace myops::kernels {
template <typename T>
void coin(const opwright::Context& ctx, const opwright::Tensor& p, opwright::Tensor* out) {
  if (*p.data<T>() == 0) return ctx.fill(0, out);
  T* values = out->data<T>();
  opwright::RandomStream::next().uniform<T>(0, out->numel(), values);
  for (int64_t i = 0; i < out->numel(); ++i) values[i] = values[i] < *p.data<T>();
}
OPWRIGHT_INSTANTIATE(coin);
}
"""


@pytest.mark.builds
def test_a_kernel_that_draws_only_when_it_must_is_never_merged():
    library = opwright.load(
        "- op : coin\n  args : (Tensor p)\n  output : Tensor(out)\n  dtypes : floats\n"
        "  infer_meta :\n    func : UnchangedInferMeta\n  kernel :\n    func : coin\n",
        COIN,
    )
    p = opwright.tensor(np.full(100, 0.5))
    program = ir.trace(lambda p: library.coin(p) - library.coin(p), p)
    assert ir.optimize(program) == 0
    assert program(p).tolist() != program(p).tolist()


NOISY = """
#include <cstdlib>
#include "myops/declarations.h"

namespace myops::kernels {
template <typename T>
void noisy(const Context& ctx, const Tensor&, Tensor* out) { ctx.fill(std::rand(), out); }
OPWRIGHT_INSTANTIATE(noisy);
template <typename T>
void quiet(const Context& ctx, const Tensor& x, Tensor* out) { ctx.copy(x, out); }
OPWRIGHT_INSTANTIATE(quiet);
}
"""


@pytest.mark.builds
def test_only_ops_that_are_known_to_be_pure_are_merged(x):
    head = "- op : {}\n  args : (Tensor x)\n  output : Tensor(out)\n"
    yaml = [kernel_op("noisy"), kernel_op("quiet") + "  pure : true\n"]
    yaml += [
        f"{head.format(f'{name}_too')}  invoke : {name}(x)\n" for name in ("noisy", "quiet", "exp")
    ]
    library = opwright.load("".join(yaml), NOISY)
    merges = {"noisy": 0, "noisy_too": 0, "quiet": 1, "quiet_too": 1, "exp_too": 1}
    for name, count in merges.items():
        op = getattr(library, name)
        program = ir.trace(lambda x, op=op: op(x) - op(x), x)
        assert ir.optimize(program) == count == opwright.schema(op).pure
        assert program(x).any().item() == (count == 0)

    # Differentiating a gradient's program must see the numbers that it gave.
    (w,) = tensors((1,), requires_grad=True)
    program = ir.grad(ir.trace(lambda w: (w * w * library.noisy(w.detach())).sum(), w))
    (slope,) = program(w)
    assert_same(opwright.grad(slope.sum(), w)[0] * w, slope)


def test_the_standard_ops_that_are_not_pure_are_those_that_draw():
    schemas = [opwright.schema(getattr(ops, name)) for name in ops.__all__]
    impure = {
        each.name.removesuffix("_intermediate")
        for each in schemas
        if not each.pure and not each.forward
    }
    drawing = {each.name for each in all_samples() if each.reason("is_random")}
    assert impure - drawing - {f"{name}_" for name in drawing} == {
        *("uniform", "gaussian", "dropout", "cudnn_lstm", "fused_dropout_add"),
        *("fused_bias_dropout_residual_layer_norm", "fused_dot_product_attention"),
    }
    assert drawing <= impure
