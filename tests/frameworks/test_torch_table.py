"""Each kind of op through each of torch's features, against the same in torch's own ops."""

import copy
import functools
import inspect
import io
import pickle

import numpy as np
import pytest

import opwright
from frameworks import kinds
from frameworks.kinds import FORMULAS, KINDS, converted, flat, of_arrays
from frameworks.plain import plain_torch

torch = pytest.importorskip("torch")
FakeTensorMode = pytest.importorskip("torch._subclasses.fake_tensor").FakeTensorMode
CompileCounter = pytest.importorskip("torch._dynamo.testing").CompileCounterWithBackend
func, functional, forward_ad = torch.func, torch.autograd.functional, torch.autograd.forward_ad
assert_close = torch.testing.assert_close
pytestmark = [pytest.mark.builds, pytest.mark.filterwarnings("ignore:.*only its C.. infer_meta")]
every_kind = pytest.mark.parametrize("name", KINDS)
every_formula = pytest.mark.parametrize("name", FORMULAS)
# Probing for vector instructions and precompiling headers would take most of the time.
QUICKLY = {"cpp.vec_isa_ok": False, "cpp_cache_precompile_headers": False}


@pytest.fixture(scope="module")
def library():
    return kinds.load()


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


@pytest.fixture
def as_plain():
    with plain_torch():
        yield


class Pair:
    """Our op and its reference, as functions of tensors alone."""

    def __init__(self, library, name, length=4):
        kind, self.name = KINDS[name], name
        self.ours, _ = of_arrays(getattr(library.torch, name), kind.sample(length))
        self.theirs, _ = of_arrays(functools.partial(kind.reference, torch), kind.sample(length))
        self.tensors = self.sample(length)

    def sample(self, length):
        return tuple(map(torch.tensor, of_arrays(None, KINDS[self.name].sample(length))[1]))

    def agree(self, feature):
        assert_close(*(feature(each, *self.tensors) for each in (self.ours, self.theirs)))


def floats(tensors):
    return tuple(i for i, each in enumerate(tensors) if each.is_floating_point())


def leaves(tensors):
    return [each.clone().requires_grad_(each.is_floating_point()) for each in tensors]


def loss_of(function):
    return lambda *tensors: sum(each.sin().sum() for each in function(*tensors))


def of_floats(function, tensors):
    at = floats(tensors)

    def call(*given):
        return function(*(given[at.index(i)] if i in at else x for i, x in enumerate(tensors)))

    return call, tuple(tensors[i] for i in at)


def both_passes(function, *tensors):
    given = leaves(tensors)
    outputs = function(*given)
    total = sum(each.sin().sum() for each in outputs)
    return outputs, torch.autograd.grad(total, [given[i] for i in floats(given)])


def second_order(function, *tensors):
    given = leaves(tensors)
    trained = [given[i] for i in floats(given)]
    first = torch.autograd.grad(loss_of(function)(*given), trained, create_graph=True)
    return torch.autograd.grad(sum(each.square().sum() for each in first), trained)


def with_duals(function, *tensors):
    with forward_ad.dual_level():
        duals = [forward_ad.make_dual(x, x.cos()) if x.is_floating_point() else x for x in tensors]
        return [tuple(forward_ad.unpack_dual(each)) for each in function(*duals)]


def jvp(function, *tensors):
    call, primals = of_floats(function, tensors)
    return func.jvp(call, primals, tuple(each.cos() for each in primals))


def batch_of(x):
    return torch.stack([x, x.flip(0), x * 0.5 if x.is_floating_point() else x * 0], -1)


def vmap_of_each(function, *tensors):
    results = [func.vmap(function, -1)(*map(batch_of, tensors))]
    for i in range(len(tensors)):
        dims = tuple(-1 if j == i else None for j in range(len(tensors)))
        results.append(
            func.vmap(function, dims)(*tensors[:i], batch_of(tensors[i]), *tensors[i + 1 :])
        )
    return results


def per_sample_gradients(function, *tensors):
    gradient = func.grad(loss_of(function), floats(tensors))
    return vmap_of_each(gradient, *tensors)


def gradient_of_vmap(function, *tensors):
    return both_passes(
        func.vmap(func.vmap(function, -1), -1), *(batch_of(batch_of(x)) for x in tensors)
    )


def pulled_later(function, *tensors):
    call, primals = of_floats(function, tensors)
    outputs, pull = func.vjp(call, *primals)
    return pull(outputs)


def nested(outer, inner):
    def feature(function, *tensors):
        at = floats(tensors)
        return outer(inner(loss_of(function), at), at)(*tensors)

    return feature


def vectorized(transform, **options):
    def feature(function, *tensors):
        return transform(
            *of_floats(loss_of(function) if transform is functional.hessian else function, tensors),
            vectorize=True,
            **options,
        )

    return feature


def checkpointed(function, *tensors):
    run = functools.partial(torch.utils.checkpoint.checkpoint, function, use_reentrant=False)
    return both_passes(run, *tensors)


TRANSFORMS = {
    "backward": both_passes,
    "second order": second_order,
    "checkpoint": checkpointed,
    "dual tensors": with_duals,
    "grad": lambda f, *x: func.grad(loss_of(f), floats(x))(*x),
    "vjp": pulled_later,
    "jvp": jvp,
    "vmap": vmap_of_each,
    "vmap of grad": per_sample_gradients,
    "grad of vmap": gradient_of_vmap,
    "jacrev": lambda f, *x: func.jacrev(f, floats(x))(*x),
    "jacfwd": lambda f, *x: func.jacfwd(f, floats(x))(*x),
    "hessian": lambda f, *x: func.hessian(loss_of(f), floats(x))(*x),
    "jacfwd twice": nested(func.jacfwd, func.jacfwd),
    "jacrev of jacfwd": nested(func.jacrev, func.jacfwd),
    "vectorized jacobian": vectorized(functional.jacobian),
    "vectorized forward jacobian": vectorized(functional.jacobian, strategy="forward-mode"),
    "vectorized hessian": vectorized(functional.hessian),
}
every_transform = pytest.mark.parametrize("feature", TRANSFORMS.values(), ids=TRANSFORMS)


@every_kind
@every_transform
def test_transforms(library, name, feature):
    Pair(library, name).agree(feature)


@every_formula
@every_transform
def test_transforms_where_there_is_no_kernel(library, name, feature, as_plain):
    with opwright.profile() as profile:
        Pair(library, name).agree(feature)
    assert not [event for event in profile.events if event.place == "cpu"]


@every_kind
@pytest.mark.parametrize("feature", ["backward", "dual tensors", "hessian", "vmap of grad"])
def test_transforms_of_the_operator_itself(library, name, feature):
    pair = Pair(library, name)
    pair.ours, _ = of_arrays(getattr(torch.ops.kinds, name), KINDS[name].sample(4))
    pair.agree(TRANSFORMS[feature])


@pytest.mark.parametrize(
    "name", ["snake", "polar", "rms_norm", "cross_entropy", "attention", "descend"]
)
def test_vmap_is_one_call(library, name):
    pair = Pair(library, name)
    batches = [x if name == "rms_norm" and x.ndim == 1 else batch_of(x) for x in pair.tensors]
    dims = tuple(None if a is b else -1 for a, b in zip(batches, pair.tensors, strict=True))
    counts = []
    for run in (lambda: pair.ours(*pair.tensors), lambda: func.vmap(pair.ours, dims)(*batches)):
        with opwright.profile() as profile:
            run()
        counts.append(sum(event.place == "cpu" for event in profile.events))
    assert counts[0] == counts[1] > 0


@every_kind
def test_functions_are_ordinary_python(library, name):
    op = getattr(library, name)
    assert opwright.torch.wrap(op) is getattr(library.torch, name)
    for function in (op, opwright.torch.wrap(op)):
        assert pickle.loads(pickle.dumps(function)) is function is copy.deepcopy(function)
        parameters = inspect.signature(function).parameters
        assert list(parameters) == [each.name for each in opwright.schema(op).arguments]
    assert function.__doc__
    assert all(each.annotation is not each.empty for each in parameters.values())


@every_kind
def test_opcheck(library, name):
    args = converted(KINDS[name].sample(4), lambda array: leaves([torch.tensor(array)])[0])
    report = torch.library.opcheck(getattr(torch.ops.kinds, name).default, args)
    assert set(report.values()) == {"SUCCESS"}


@every_kind
def test_the_profiler_names_it(library, name):
    pair = Pair(library, name)
    with torch.profiler.profile() as profile:
        both_passes(pair.ours, *pair.tensors)
    names = [event.name for event in profile.events()]
    assert names.count(f"kinds::{name}") == names.count(f"kinds::{name}_grad") == 1


@every_kind
def test_results_are_ordinary_tensors(library, name):
    pair = Pair(library, name)
    outputs, gradients = both_passes(pair.ours, *pair.tensors)
    for each in (*pair.ours(*pair.tensors), *gradients):
        assert type(each) is torch.Tensor and not each._is_view()
        before = each.flatten().clone()
        assert torch.equal(each.resize_(10_000)[: len(before)], before)
    outputs[0].mul_(2)
    with torch.inference_mode():
        assert pair.ours(*pair.tensors)[0].is_inference()


def forms(results):
    return [(each.shape, each.dtype, each.device) for each in flat(results)]


@every_kind
def test_the_meta_device(library, name):
    pair = Pair(library, name)
    expected = [each.to("meta") for each in flat(both_passes(pair.theirs, *pair.tensors))]
    assert forms(both_passes(pair.ours, *(x.to("meta") for x in pair.tensors))) == forms(expected)


@every_kind
def test_fake_cuda_tensors(library, name):
    pair = Pair(library, name)
    expected = pair.theirs(*pair.tensors)
    with FakeTensorMode():
        given = [torch.empty(x.shape, dtype=x.dtype, device="cuda") for x in pair.tensors]
        if not KINDS[name].is_formula:
            with pytest.raises(ValueError, match=f"{name}: .* no kernel for cuda; call .cpu"):
                pair.ours(*given)
            return
        like = [torch.empty(x.shape, dtype=x.dtype, device="cuda") for x in expected]
        assert forms(pair.ours(*given)) == forms(like)


@every_kind
def test_twenty_lengths_compile_no_more_than_torchs_own_ops(library, name):
    pair, counter = Pair(library, name), CompileCounter("aot_eager")
    if not KINDS[name].has_symbolic_shapes:
        with pytest.warns(UserWarning, match=f"{name}: .*`shapes` in its YAML entry would avoid"):
            torch.compile(pair.ours, backend=counter, dynamic=True)(*pair.tensors)
        return
    compiled = torch.compile(pair.ours, backend=counter, fullgraph=True)
    for length in range(4, 24):
        tensors = pair.sample(length)
        assert_close(both_passes(compiled, *tensors), both_passes(pair.theirs, *tensors))
    # One for the first length, and one for any.
    assert counter.frame_count == 2
    assert f"torch.ops.kinds.{name}.default" in counter.graphs[-1].code


@pytest.mark.parametrize("name", ["snake", "rms_norm", "descend", "cube"])
@pytest.mark.parametrize("mode", ["training", "inference", "plain"])
def test_a_float_that_changes_compiles_twice(library, name, mode, request):
    if mode == "plain":
        request.getfixturevalue("as_plain") if name in FORMULAS else pytest.skip("a kernel")
    function, counter = getattr(library.torch, name), CompileCounter("aot_eager")
    compiled = torch.compile(lambda *args: function(*args), backend=counter, fullgraph=True)
    *args, _ = KINDS[name].sample(4)
    graphs = []
    for value in (0.5, 0.75, 1.25, 2.5, 3.5):
        found = []
        for each in (compiled, functools.partial(KINDS[name].reference, torch)):
            call, arrays = of_arrays(each, [*args, value])
            tensors = map(torch.tensor, arrays)
            with torch.inference_mode(mode == "inference"):
                found.append(call(*tensors) if mode == "inference" else both_passes(call, *tensors))
        assert_close(*found)
        graphs.append(counter.frame_count)
    assert graphs[1] == graphs[-1]


@pytest.mark.parametrize("way", ["kernels", "plain"])
def test_a_float_that_changes_under_inductor(library, way, request):
    if way == "plain":
        request.getfixturevalue("as_plain")
    compiled = torch.compile(library.torch.rms_norm, fullgraph=True, options=QUICKLY)
    for step, eps in enumerate((0.5, 0.75, 1.25, 2.5)):
        with torch.compiler.set_stance("fail_on_recompile" if step > 1 else "default"):
            ours, theirs = (
                both_passes(lambda *x, f=f, e=eps: [f(*x, e)], *Pair(library, "rms_norm").tensors)
                for f in (compiled, functools.partial(kinds.rms_norm, torch))
            )
        assert_close(ours, theirs)


def test_a_size_that_is_an_attribute_stays_symbolic(library):
    counter = CompileCounter("aot_eager")
    compiled = torch.compile(library.torch.segment_sum, backend=counter, fullgraph=True)
    x, index = Pair(library, "segment_sum").tensors
    for count in range(3, 9):
        ours, theirs = (
            both_passes(lambda x, f=f, n=count: [f(x, index, n)], x)
            for f in (compiled, functools.partial(kinds.segment_sum, torch))
        )
        assert_close(ours, theirs)
    assert counter.frame_count == 2


def all_at_once(pairs, side):
    def function(*groups):
        return [y for pair, x in zip(pairs, groups, strict=True) for y in getattr(pair, side)(*x)]

    return function


@pytest.mark.parametrize("way", ["kernels", "plain"])
def test_inductor(library, way, request):
    """One graph holds them all, as each takes seconds to compile."""
    if way == "plain":
        request.getfixturevalue("as_plain")
    names = [name for name in FORMULAS if name != "recurrence"] if way == "plain" else [*KINDS][:-1]
    pairs = [Pair(library, name) for name in names]
    compiled = torch.compile(all_at_once(pairs, "ours"), fullgraph=True, options=QUICKLY)
    for length in (11, 7):
        found = []
        for function in (compiled, all_at_once(pairs, "theirs")):
            groups = [leaves(pair.sample(length)) for pair in pairs]
            for each in flat(groups):
                if length in each.shape:
                    torch._dynamo.mark_dynamic(each, each.shape.index(length))
            with torch.compiler.set_stance("fail_on_recompile" if length == 7 else "default"):
                outputs = function(*groups)
            trained = [each for each in flat(groups) if each.requires_grad]
            found.append(
                (outputs, torch.autograd.grad(sum(y.sin().sum() for y in outputs), trained))
            )
        assert_close(*found)


@every_kind
@pytest.mark.parametrize("feature", ["vmap of grad", "jvp", "dual tensors"])
def test_compiled_transforms(library, name, feature):
    pair, transform = Pair(library, name), TRANSFORMS[feature]
    compiled = torch.compile(
        lambda *x: transform(pair.ours, *x), backend="aot_eager", fullgraph=True
    )
    assert_close(compiled(*pair.tensors), transform(pair.theirs, *pair.tensors))


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *tensors):
        return self.function(*tensors)


def exported(pair, length, **options):
    size = torch.export.Dim.DYNAMIC if KINDS[pair.name].has_symbolic_shapes else None
    tensors = pair.sample(length)
    dims = [{x.shape.index(length): size} if length in x.shape else None for x in tensors]
    return torch.export.export(Module(pair.ours), tensors, dynamic_shapes=[tuple(dims)], **options)


@every_kind
@pytest.mark.parametrize("way", ["default", "strict", "decomposed"])
def test_export(library, name, way):
    pair, file = Pair(library, name), io.BytesIO()
    program = exported(pair, 7, strict=way == "strict")
    assert f"torch.ops.kinds.{name}.default" in program.graph_module.code
    torch.export.save(program.run_decompositions() if way == "decomposed" else program, file)
    tensors = pair.sample(9 if KINDS[name].has_symbolic_shapes else 7)
    found = both_passes(torch.export.load(io.BytesIO(file.getvalue())).module(), *tensors)
    assert_close(found, both_passes(pair.theirs, *tensors))


@every_kind
@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_the_older_tracers(library, name):
    pair = Pair(library, name)
    others = [x.flip(0) for x in pair.tensors]
    traced = torch.jit.trace(pair.ours, pair.tensors)
    assert_close(both_passes(traced, *others), both_passes(pair.theirs, *others))
    graph = torch.fx.symbolic_trace(
        lambda given: pair.ours(*(given[i] for i in range(len(others))))
    )
    assert f"torch.ops.kinds.{name}" in graph.code
    assert_close(flat(graph(others)), list(pair.theirs(*others)))


@every_kind
def test_onnx(library, name):
    pytest.importorskip("onnxscript")
    pytest.importorskip("onnxruntime")
    pair = Pair(library, name)
    pair.sample = lambda length, own=pair.sample: tuple(
        x.float() if x.is_floating_point() else x for x in own(length)
    )
    if not KINDS[name].is_formula:
        with pytest.raises(torch.onnx.OnnxExporterError, match=f"{name}: ONNX cannot hold a C"):
            torch.onnx.export(Module(pair.ours).eval(), pair.sample(7), verbose=False)
        return
    if name == "recurrence":
        program, length = (
            torch.onnx.export(Module(pair.ours).eval(), pair.sample(7), verbose=False),
            7,
        )
    else:
        program, length = torch.onnx.export(exported(pair, 7), verbose=False), 9
    assert {node.domain for node in program.model.graph} == {""}
    assert_close(tuple(program(*pair.sample(length))), pair.theirs(*pair.sample(length)))


@pytest.mark.parametrize("way", ["eager", "operator", "inference", "compiled", "vmap", "plain"])
@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("attention", torch.float32, torch.bfloat16),
        ("attention", torch.float64, torch.float64),
        ("rms_norm", torch.bfloat16, torch.float32),
        ("snake", torch.float32, torch.float32),
        ("snake", torch.bfloat16, torch.bfloat16),
    ],
)
def test_autocast(library, name, given, expected, way, request):
    if way == "plain":
        request.getfixturevalue("as_plain")
    pair = Pair(library, name)
    tensors, function = leaves(x.to(given) for x in pair.tensors), pair.ours
    if way in ("operator", "inference"):
        function, _ = of_arrays(getattr(torch.ops.kinds, name), KINDS[name].sample(4))
    elif way == "compiled":
        function = torch.compile(pair.ours, backend="aot_eager", fullgraph=True)
    elif way == "vmap":

        def function(*tensors):
            return func.vmap(pair.ours)(*(x[None] for x in tensors))[0]

    with torch.autocast("cpu"), torch.inference_mode(way == "inference"):
        (found,) = function(*tensors)
    assert_close(found, pair.ours(*(x.to(expected) for x in tensors))[0])
    assert found.dtype == expected
    if way != "inference":
        assert {each.dtype for each in torch.autograd.grad(found.sum(), tensors)} == {given}


@pytest.mark.parametrize("name", ["once", "never"])
def test_forward_mode_needs_a_gradient_that_is_differentiable(library, name):
    with pytest.raises(NotImplementedError, match=f"{name}: forward mode needs"):
        jvp(getattr(library.torch, name), torch.ones(2))


def test_functionalize_is_refused(library):
    with pytest.raises(NotImplementedError, match=r"snake: torch\.func\.functionalize"):
        func.functionalize(library.torch.snake)(torch.ones(2))


@pytest.mark.parametrize("way", ["kernel", "plain"])
def test_a_gradient_that_is_written_by_hand_holds_everywhere(library, way, request):
    if way == "plain":
        request.getfixturevalue("as_plain")
    x = torch.tensor([1.25, 2.75])
    for transform in (func.jacrev, func.jacfwd):
        assert_close(transform(library.torch.rounded)(x), torch.eye(2))


@pytest.mark.parametrize("randomness", ["same", "different", "error"])
def test_vmap_draws_as_it_is_told(randomness):
    def total(x):
        out = opwright.ops.torch.dropout(x, None, 0.5, False, "upscale_in_train", 0, False)
        return out.sum(), out

    run = func.vmap(func.grad(total, has_aux=True), randomness=randomness)
    if randomness == "error":
        with pytest.raises(RuntimeError, match=r"dropout: .*randomness='same' or 'different'"):
            run(torch.ones(2, 100))
        return
    gradients, outputs = run(torch.ones(2, 100))
    assert torch.equal(gradients, outputs)
    assert torch.equal(*outputs) == (randomness == "same")


def test_vmap_over_nothing_and_over_too_few_axes(library):
    assert func.vmap(library.torch.all_squares)(torch.ones(0, 3)).shape == (0,)
    with pytest.raises(ValueError, match="must have at least 1 axis"):
        func.vmap(library.torch.rms_norm, (0, None))(torch.ones(3), torch.ones(3))


@pytest.mark.parametrize("is_compiled", [False, True])
def test_unusual_names_and_defaults(library, is_compiled):
    function = library.torch.odd_defaults
    run = torch.compile(function, backend="aot_eager", fullgraph=True) if is_compiled else function
    assert run(torch.ones(1), stamp=1).item() == torch.inf
    assert run(torch.ones(1), 2, 1, "", 5, opwright.int8).item() == 2
    with pytest.raises(TypeError, match="odd_defaults: the argument 'stamp' is missing"):
        function(torch.ones(1))


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_gradient_function_takes_needs(library, is_compiled):
    def function(x):
        return library.torch.descend_grad([x, x], [x, x], [x, x], 2.0, needs=[[False, True], False])

    run = torch.compile(function, backend="aot_eager", fullgraph=True) if is_compiled else function
    assert_close(run(torch.ones(2)), ([None, torch.ones(2)], None))


@pytest.mark.parametrize("way", ["eager", "operator", "compiled"])
def test_attributes_keep_their_values(way):
    function = opwright.ops.torch.scale
    if way == "operator":
        function = torch.ops.opwright.scale
    elif way == "compiled":
        function = torch.compile(function, backend="aot_eager", fullgraph=True)
    assert function(torch.tensor(-0.0), 1.0, -0.0).signbit()
    torch.compiler.reset()  # as its guards take one zero for the other
    assert not function(torch.tensor(-0.0), 1.0).signbit()
    assert [function(torch.tensor(3.0), np.float64(k)).item() for k in (2, 4)] == [6, 12]


def test_forward_mode_through_a_sparse_gradient():
    index, table = torch.tensor([2, 0, 2]), torch.randn(3, 2)
    found = func.jvp(
        lambda w: opwright.ops.torch.embedding(index, w, -1, True), (table,), (-table,)
    )
    assert_close(found, (table[index], -table[index]))


def test_a_node_that_is_given_no_gradient_raises():
    node = opwright.ops.torch.tanh(torch.ones(1, requires_grad=True)).grad_fn
    with torch.no_grad(), pytest.raises(TypeError, match="one gradient for each"):
        node.apply()
