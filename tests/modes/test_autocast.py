"""opwright.autocast, and the ops' policies."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opwright
from opwright import autocast, ops
from samples import spread

LOW = pytest.mark.parametrize("low", ["bfloat16", "float16"])


def leaf(*shape, dtype="float32", seed=0):
    return opwright.tensor(spread(*shape, seed=seed), dtype, requires_grad=True)


def product_dtype():
    return (leaf(1, 1) @ leaf(1, 1)).dtype


def kernel_dtypes(profile):
    return {event.name: event.dtype for event in profile.events}


@LOW
def test_each_op_follows_its_policy(low):
    x, w = leaf(2, 3), leaf(3, 4)
    with autocast(low), opwright.profile() as profile:
        product = x @ w
        ops.softmax(ops.relu(product), -1).mean().backward()
    np.testing.assert_array_equal(product.numpy(), (x.astype(low) @ w.astype(low)).numpy())
    expected = {"matmul": low, "relu": low, "softmax": "float32", "mean": "float32"}
    expected |= {f"{name}_grad": dtype for name, dtype in expected.items()}
    assert {name: kernel_dtypes(profile)[name] for name in expected} == expected


@LOW
def test_gradients_have_each_leafs_dtype(low):
    leaves = [leaf(2, 2, dtype=each) for each in ("float32", "float16", "bfloat16")]
    with autocast(low):
        total = ops.addmm(*leaves).sum()
    total.backward()
    assert [each.grad.dtype for each in leaves] == [each.dtype for each in leaves]


def test_backward_runs_as_its_forward_did():
    x = leaf(2, 2)
    total = (x @ x).sum()
    with autocast("bfloat16"), opwright.profile() as profile:
        total.backward()
    assert kernel_dtypes(profile)["matmul_grad"] == "float32"


@LOW
def test_a_direct_gradient_call(low):
    x, y, seed = (leaf(2, 2, seed=i).detach() for i in range(3))
    with autocast(low), opwright.profile() as profile:
        dx, dy = ops.matmul_grad(x, y, seed, needs=(True, False))
    assert (kernel_dtypes(profile)["matmul_grad"], dx.dtype, dy) == (low, "float32", None)
    np.testing.assert_array_equal(dx.numpy(), (seed.astype(low) @ y.astype(low).T).numpy())


def test_a_direct_gradient_call_keeps_float32_statistics():
    q, k, v = (leaf(1, 3, 1, 4, seed=i) for i in range(3))
    absent = [None] * 3
    with autocast("bfloat16"):
        results = ops.fused_dot_product_attention(q, k, v, *absent, 2.0, 0.0)
        seed = ops.full_like(results[0], 1)
        with opwright.no_grad():
            direct = ops.fused_dot_product_attention_grad(q, k, v, *absent, *results, seed, 2.0, 0)
    expected = opwright.grad([results[0]], [q, k, v], [seed])
    assert [each.tolist() for each in direct[:3]] == [each.tolist() for each in expected]


def test_second_order():
    def penalty_gradient():
        x = leaf(3, 3)
        (first,) = opwright.grad([ops.tanh(x @ x * 0.1).sum()], [x], create_graph=True)
        return opwright.grad([(first * first).sum()], [x])[0]

    found, expected = autocast("float16")(penalty_gradient)(), penalty_gradient()
    assert found.dtype == "float32"
    np.testing.assert_allclose(found.numpy(), expected.numpy(), atol=5e-3)


def test_float64_integers_and_writes_are_left_alone():
    logits = leaf(2, 3, dtype="bfloat16").detach()
    with autocast("bfloat16"):
        assert (leaf(1, 1, dtype="float64") @ leaf(1, 1)).dtype == "float64"
        assert opwright.tensor([1, 2]).sum().dtype == "int64"
        assert ops.cross_entropy_with_softmax_(logits, opwright.tensor([[0], [1]]))[0] is logits
    np.testing.assert_allclose(logits.numpy().sum(1), 1, atol=1e-2)


def test_meta_and_sparse():
    meta = ops.full([2, 2], 0, "float32", "meta")
    x = leaf(2, 2)
    with autocast("bfloat16"):
        assert (meta @ meta).dtype == "bfloat16"
        product = ops.sparse_matmul(ops.sparse_to_sparse_csr(x), leaf(2, 2))
    product.sum().backward()
    assert (product.dtype, x.grad.dtype) == ("bfloat16", "float32")


def test_it_nests_belongs_to_its_thread_and_ends_with_an_exception():
    with pytest.raises(ValueError, match="matmul"), autocast("bfloat16"):
        with autocast(opwright.float16):
            assert product_dtype() == "float16"
            with autocast(None):
                assert product_dtype() == "float32"
        assert product_dtype() == "bfloat16"
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(product_dtype).result() == "float32"
        leaf(2, 3) @ leaf(2, 3)
    assert product_dtype() == "float32"


def test_bad_dtypes():
    with pytest.raises(ValueError, match="must be bfloat16, float16 or None, but is float32"):
        autocast("float32")
    with pytest.raises(TypeError, match="autocast: dtype"):
        autocast(3)


def test_standard_gradients_have_their_forwards_policy():
    schemas = {name: opwright.schema(getattr(ops, name)) for name in ops.__all__}
    policies = [schemas[name].autocast for name in ("conv2d", "sum", "relu")]
    assert policies == ["low", "float32", "inputs"]
    for each in schemas.values():
        assert each.forward is None or each.autocast == schemas[each.forward].autocast, each.name


@pytest.mark.builds
@LOW
def test_another_library(library, low):
    x, y = leaf(3), leaf(3, seed=1)
    with autocast(low), opwright.profile() as profile:
        library.loss(library.product(x, y)).sum().backward()
        assert library.doubled(x.detach()).dtype == low
        assert library.wide_only(x.detach()).dtype == "float32"
        assert library.labelled(x.detach(), "").dtype == "float32"
    ran = kernel_dtypes(profile)
    assert (ran["product"], ran["product_grad"]) == (low, low)
    assert (ran["loss"], ran["loss_grad"], x.grad.dtype) == ("float32",) * 3
    np.testing.assert_allclose(x.grad.numpy(), 2 * x.numpy() * y.numpy() ** 2, rtol=3e-2)
    assert opwright.schema(library.product_grad).autocast == "low"
