"""opwright.jax: values, gradients and transforms of wrapped ops, and what is refused."""

import inspect
import re
import subprocess
import sys

import numpy as np
import pytest

import opwright
from opwright import ops
from plugin.projects import formula_op, kernel, kernel_op
from samples import convert, spread

jax = pytest.importorskip("jax")
jnp = jax.numpy
check_grads = pytest.importorskip("jax.test_util").check_grads
wrap = opwright.jax.wrap
Failure = jax.errors.JaxRuntimeError

pytestmark = pytest.mark.builds

X, Y = spread(2, 3), spread(2, 3, seed=1)
LABELS = np.array([[2], [0]])
UPSCALE = "upscale_in_train"
SAMPLES = {
    "formula": (ops.tanh, X),
    "broadcast": (ops.multiply, X, spread(3)),
    "scalar": (ops.pow, X, 3),
    "zero-dimensional": (ops.exp, spread()),
    "condition": (ops.where, X > 0, X, Y),
    "flags": (ops.matmul, X, Y, False, True),
    "list in": (ops.concat, [X, Y, spread(2, 1)], 1),
    "list out": (ops.split, X, [1, 2], 1),
    "hand-written": (ops.add_n, [X, Y]),
    "view": (ops.transpose, X, [1, 0]),
    "intermediates": (ops.layer_norm, X, spread(3), spread(3, seed=1)),
    "absent input": (ops.layer_norm, X, None, spread(3)),
    "absent output": (ops.fused_rotary_position_embedding, spread(1, 2, 1, 4), *[None] * 5),
    "output_grads": (ops.cross_entropy_with_softmax, X, LABELS),
    "integer output": (ops.topk, X, 2),
    "sparse gradient": (ops.embedding, np.array([1, 1]), X, -1, True),
    "strings": (ops.conv2d, spread(1, 1, 3, 3), spread(2, 1, 2, 2), [1, 1], [0, 0], "SAME"),
    "saves shapes only": (ops.add, X, spread(3)),
    "gradient function": (ops.tanh_grad, X / 4, Y),
    "gradient of a list": (ops.concat_grad, [X, Y], spread(4, 3), 0),
    "seeded": (ops.dropout, spread(4, 4), np.array([7], np.int32), 0.5, False, UPSCALE, 0, False),
}

EVERY_KIND = (
    "Tensor x, bool a, int b, int64_t c, float d, str e, Scalar f, DataType g, bool[] h, "
    "int64_t[] i, double[] j, str[] k, Scalar[] l"
)
DESCRIBE = kernel(
    "describe",
    "v",
    "bool a, int b, int64_t c, double d, const std::string& e, Scalar f, DType g, "
    "const std::vector<bool>& h, const IntArray& i, const std::vector<double>& j, "
    "const std::vector<std::string>& k, const std::vector<Scalar>& l, ",
    """if (a) throw ValueError(b, " ", c, " ", d, " ", e, " ", f.to<int64_t>(), " ", g, " ", h[0],
        h[1], " ", i, " ", j[1], " ", k[1], " ", l[0].is_bool(), l[1].is_floating(), ".");""",
)
ADDRESS = kernel(
    "address",
    "v * 0 + T(reinterpret_cast<uintptr_t>(out->data<T>()))",
    "bool keep, ",
    "static Tensor kept; kept = keep ? *out : Tensor();",
)
SWAPPED_YAML = """\
- op : swapped
  args : (Tensor x)
  output : Tensor(first), Tensor(second)
  infer_meta :
    func : GeneralBinaryGradInferMeta
    param : [x, x]
  kernel :
    func : swapped
"""
SWAPPED = """
namespace myops::kernels {
template <typename T>
void swapped(const Context& context, const Tensor&, Tensor* first, Tensor* second) {
  context.fill(1, first);
  context.fill(2, second);
  std::swap(*first, *second);
}
OPWRIGHT_INSTANTIATE(swapped);
}
"""


@pytest.fixture(scope="module", autouse=True)
def cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch, jax.enable_x64():
        patch.setenv("OPWRIGHT_CACHE_DIR", str(folder))
        yield folder


@pytest.fixture(scope="module")
def myops():
    yaml = formula_op("soft", "k * tanh(x / k)", "Tensor x, double k = 1.0") + "  backward : auto\n"
    yaml += kernel_op("describe", EVERY_KIND) + kernel_op("address", "Tensor x, bool keep")
    return opwright.load(yaml + SWAPPED_YAML, [DESCRIBE + ADDRESS + SWAPPED])


def is_float(value):
    return hasattr(value, "dtype") and jnp.issubdtype(value.dtype, jnp.floating)


def in_floats(function, args):
    """`function` from the floating arrays among `args` to its floating results, and those."""
    leaves, structure = jax.tree.flatten(args)

    def of_floats(*floats):
        given = iter(floats)
        filled = [next(given) if is_float(each) else each for each in leaves]
        results = function(*jax.tree.unflatten(structure, filled))
        return [each for each in jax.tree.leaves(results) if is_float(each)]

    return of_floats, tuple(each for each in leaves if is_float(each))


def finish(function, *args):
    return jax.block_until_ready(function(*args))


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


@pytest.mark.parametrize("kind", SAMPLES)
def test_results_are_the_ops_own(kind):
    op, *args = SAMPLES[kind]
    got, expected = wrap(op)(*convert(args, jnp.asarray)), op(*convert(args))
    assert jax.tree.structure(got) == jax.tree.structure(expected)
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
        assert isinstance(ours, jax.Array)
        np.testing.assert_array_equal(ours, theirs.numpy(), strict=True)


@pytest.mark.parametrize("kind", SAMPLES)
def test_gradients_to_second_order(kind):
    op, *args = SAMPLES[kind]
    function, floats = in_floats(wrap(op), args)
    check_grads(function, floats, order=2, modes=["fwd", "rev"], eps=1e-5)


def test_fourth_order_under_jit():
    ours, theirs = wrap(ops.tanh), jnp.tanh
    for _ in range(4):
        ours, theirs = jax.grad(ours), jax.grad(theirs)
        np.testing.assert_allclose(jax.jit(ours)(0.3), theirs(0.3), rtol=1e-12)


def model(matmul, tanh):
    return lambda w, x: tanh(matmul(x, w)).sum() + tanh(w).sum()


def scanned(loss):
    return lambda w, xs: jax.lax.scan(lambda total, x: (total + loss(w, x), None), 0.0, xs)[0]


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: jax.jit(jax.value_and_grad(f, (0, 1))),
        lambda f: jax.vmap(f, (None, 1)),
        lambda f: jax.jit(jax.vmap(jax.grad(f), (None, 0))),
        lambda f: jax.grad(lambda w, x: jax.vmap(f, (None, 0))(w, x).sum()),
        lambda f: jax.jacrev(jax.jacrev(f), 1),
        lambda f: jax.grad(jax.checkpoint(f)),
        lambda f: jax.grad(scanned(f)),
    ],
    ids=["jit", "vmap", "vmap of grad", "grad of vmap", "mixed partials", "checkpoint", "scan"],
)
def test_transforms_agree_with_jax(transform):
    w, x = spread(3, 2), spread(4, 2, 3) / 2
    got = transform(model(wrap(ops.matmul), wrap(ops.tanh)))(w, x)
    expected = transform(model(jnp.matmul, jnp.tanh))(w, x)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-12), got, expected)


def test_only_wanted_gradients_are_asked_for():
    matmul = wrap(ops.matmul)
    program = jax.jit(jax.grad(lambda w, x: matmul(x, w).sum())).lower(spread(3, 5), X).as_text()
    calls = [line for line in program.splitlines() if "custom_call" in line]
    assert [line.rpartition("-> ")[2] for line in calls] == ["tensor<3x5xf64>"]


def test_a_gradient_function_takes_needs():
    matmul_grad, seed = wrap(ops.matmul_grad), spread(2, 2)
    x_grad, y_grad = jax.jit(lambda *a: matmul_grad(*a, needs=[False, True]))(X, Y.T, seed)
    assert x_grad is None
    np.testing.assert_allclose(y_grad, X.T @ seed)
    first, second = wrap(ops.concat_grad)([X, Y], np.vstack([Y, X]), 0, needs=[[False, True]])
    assert first is None
    np.testing.assert_array_equal(second, X)
    with pytest.raises(ValueError, match="needs must have one entry for each output"):
        matmul_grad(X, Y.T, seed, needs=[True])


@pytest.mark.parametrize(
    ("op", "args", "kept"),
    [(ops.tanh, [X], [np.tanh(X)]), (ops.add, [X, Y], []), (ops.matmul, [X, Y.T], [X, Y.T])],
)
def test_backward_is_the_gradient_function_on_what_it_reads(op, args, kept):
    value, pull = jax.vjp(wrap(op), *map(jnp.asarray, args))
    for saved, expected in zip(jax.tree.leaves(pull), kept, strict=True):
        np.testing.assert_allclose(saved, expected)
    program = jax.jit(pull).lower(value).as_text()
    assert re.findall(r'op = "[\w.]*\.(\w+)"', program) == [f"{op.__name__}_grad"]


@pytest.mark.parametrize("kind", SAMPLES)
def test_gradients_without_64_bits(kind):
    op, *args = SAMPLES[kind]
    function, floats = in_floats(wrap(op), args)
    gradient = jax.grad(lambda xs: sum(jnp.sin(each).sum() for each in function(*xs)))
    expected = gradient(floats)
    with jax.enable_x64(False):
        got = gradient(floats)
    for narrow, wide in zip(got, expected, strict=True):
        np.testing.assert_allclose(narrow, wide, rtol=1e-3, atol=1e-4)


LARGE = spread(40, 40)
LARGE_SAMPLES = {
    "own buffer": (ops.tanh, LARGE),
    "equal sizes": (ops.split, LARGE, [20, 20], 1),
    "shared gradient": (ops.add_n, [LARGE, LARGE.T]),
    "view": (ops.transpose, LARGE, [1, 0]),
    "temporaries": (ops.matmul, LARGE / 8, LARGE.T / 8, True, True),
    "intermediates": (ops.layer_norm, spread(80, 80), spread(80), spread(80, seed=1)),
    "rerun": (ops.cross_entropy_with_softmax, LARGE, np.arange(40)[:, None]),
}


@pytest.mark.parametrize("kind", LARGE_SAMPLES)
def test_results_large_enough_to_borrow_xlas_buffers(kind):
    op, *args = LARGE_SAMPLES[kind]
    got = jax.tree.leaves(finish(wrap(op), *args))
    # These would overwrite `got`, had its buffers gone to our cache.
    clutter = [ops.full(each.shape, 7, each.dtype.name) for each in got * 2]
    for ours, theirs in zip(got, jax.tree.leaves(op(*convert(args))), strict=True):
        np.testing.assert_array_equal(ours, theirs.numpy())
    assert all((each.numpy() == 7).all() for each in clutter)
    check_grads(*in_floats(wrap(op), args), order=2, modes=["rev"], eps=1e-6, rtol=1e-4)


def test_a_large_result_is_written_where_jax_holds_it(myops):
    result = wrap(myops.address)(LARGE, False)
    assert result[0, 0] == result.unsafe_buffer_pointer()


def test_a_kernel_that_keeps_xlas_buffer_raises(myops):
    with pytest.raises(Failure, match="address: kept a tensor"):
        finish(wrap(myops.address), LARGE, True)
    myops.address(opwright.tensor(X), False)


def test_a_result_in_the_wrong_place_is_copied_safely(myops):
    x, y = wrap(myops.swapped)(LARGE)
    assert (np.unique(x).tolist(), np.unique(y).tolist()) == ([2], [1])


def test_keywords_and_defaults():
    total = wrap(ops.sum)
    assert list(inspect.signature(total).parameters) == ["x", "axis", "dtype", "keepdim"]
    got = total(keepdim=True, x=X, axis=np.int64(1), dtype=jnp.float32)
    assert (got.shape, got.dtype) == ((2, 1), jnp.float32)
    np.testing.assert_allclose(got[:, 0], X.sum(1), rtol=1e-5)
    assert wrap(ops.full)([2], 1.5).tolist() == [1.5, 1.5]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_narrow_floats(dtype):
    value, pull = jax.vjp(wrap(ops.square), jnp.array([1.5, -2], dtype))
    (gradient,) = pull(jnp.ones(2, dtype))
    assert value.dtype == gradient.dtype == dtype
    assert (value.tolist(), gradient.tolist()) == ([2.25, 4], [3, -4])


def test_without_64_bits_results_are_narrowed():
    with jax.enable_x64(False):
        indices = wrap(ops.argmax)(X, 1)
        gradient = jax.grad(lambda x: (wrap(ops.cast)(x, "float64") ** 2).sum())(jnp.ones(2))
    assert (indices.dtype, indices.tolist()) == (jnp.int32, X.argmax(1).tolist())
    assert gradient.tolist() == [2, 2]


def test_empty_arrays():
    assert jax.grad(lambda x: wrap(ops.tanh)(x).sum())(jnp.zeros((0, 3))).shape == (0, 3)


def test_a_view_does_not_outlive_its_input():
    x = jnp.arange(6.0)
    view = wrap(ops.reshape)(x, [2, 3])
    jax.jit(jnp.negative, donate_argnums=0)(x).block_until_ready()
    assert view.tolist() == [[0, 1, 2], [3, 4, 5]]


def test_opwrights_modes_do_not_reach_jax():
    with opwright.no_grad():
        assert jax.grad(wrap(ops.square))(3.0) == 6


def test_a_users_op(myops):
    soft = wrap(myops.soft)
    np.testing.assert_allclose(jax.jit(lambda x: soft(x, k=2))(X), 2 * np.tanh(X / 2))
    check_grads(lambda x: soft(x, 2), (X,), order=2, modes=["rev"])


def test_every_kind_of_attribute_reaches_the_kernel(myops):
    numbers = [-3, 2**40, 0.25, "é", 2**60 + 1, "int32"]
    lists = [[False, True], 5, [1, 2.5], ["", "b"], [True, np.float32(1)]]
    with pytest.raises(ValueError) as native:
        myops.describe(opwright.tensor(X), True, *numbers, *lists)
    with pytest.raises(Failure) as bridged:
        finish(wrap(myops.describe), X, True, *numbers, *lists)
    assert f"{2**60 + 1} int32 01" in str(native.value)
    assert str(native.value) in str(bridged.value)


def test_a_missing_gradient_raises(myops):
    rest = [False, 0, 0, 0, "", 0, None, [], [], [], [], []]
    with pytest.raises(Failure, match="describe: no gradient for x"):
        finish(jax.grad(lambda x: wrap(myops.describe)(x, *rest).sum()), X)


def test_a_kernels_exception_reaches_python():
    with pytest.raises(Failure, match=r"embedding: .*9"):
        finish(jax.jit(wrap(ops.embedding)), np.array([9]), X)


def test_the_shared_generator_is_refused_and_stays_usable():
    args = (None, 0.5, False, UPSCALE, 0, False)
    with pytest.raises(Failure, match=r"dropout: .*give the op a seed"):
        finish(wrap(ops.dropout), X, *args)
    assert ops.dropout(opwright.tensor(X), *args).shape == X.shape


@pytest.mark.parametrize(
    ("op", "kind", "message"),
    [
        (ops.add_, ValueError, "add_ writes to x"),
        (ops.batch_norm, ValueError, "batch_norm writes to mean"),
        (ops.sparse_to_dense, ValueError, "works on sparse tensors"),
        (np.tanh, TypeError, "must be a generated function"),
    ],
)
def test_wrap_refuses(op, kind, message):
    with pytest.raises(kind, match=message):
        wrap(op)


@pytest.mark.parametrize(
    ("op", "args", "kind", "message"),
    [
        (ops.tanh, [X.astype("complex64")], TypeError, "tanh: x must hold .*complex64; cast"),
        (ops.tanh, [opwright.tensor(X)], TypeError, "tanh: x must be a JAX array, but is Tensor"),
        (ops.tanh, [None], TypeError, "tanh: x must be .*None"),
        (ops.tanh, [], TypeError, r"tanh\(\) missing .* 'x'"),
        (ops.concat, [X], TypeError, "concat: x must be a list"),
        (ops.matmul, [X, Y], ValueError, "matmul: "),
        (ops.pow, [X, "2"], TypeError, "pow: y must be a number"),
        (ops.full, [[2], 0, "float32", "meta"], ValueError, "full: place must be 'cpu'"),
        (ops.arange, [0, 3, 1, "int32"], NotImplementedError, "shapes before there is data"),
    ],
)
def test_bad_calls_raise_before_any_work(op, args, kind, message):
    with pytest.raises(kind, match=message):
        wrap(op)(*args)


def test_the_handler_is_built_once(cache):
    script = "import opwright; print(opwright.jax.wrap(opwright.ops.square)(3.0))"
    assert python(script).returncode == 0
    done = python(script)
    assert (done.returncode, done.stdout) == (0, "9.0\n"), done.stderr
    assert "compiling" not in done.stderr
    assert len(list(cache.glob("jax-handler_*/handler.so"))) == 1


def test_a_missing_jax_gives_the_install_command():
    done = python("import sys, opwright; sys.modules['jax'] = None; opwright.jax")
    assert "pip install 'opwright[jax]'" in done.stderr


def test_the_example_in_the_docs(root):
    section = (root / "docs" / "frameworks.md").read_text(encoding="utf-8").partition("## JAX")[2]
    names = {}
    exec(section.partition("```python\n")[2].partition("```")[0], names)
    assert names["per_example"].shape == (8, 3, 4)
