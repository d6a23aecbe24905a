"""OPWRIGHT_LOG, which is read once, at import."""

import sys

import pytest

from plugin.projects import environment, run

START = "import opwright; from opwright import ops; x = opwright.from_dlpack(ones)\n"


def logged(script, level="debug", **more):
    prologue = "import numpy; ones = numpy.ones((2, 2), 'float32'); " + START
    env = environment(OPWRIGHT_LOG=level, **more)
    return run(sys.executable, "-c", prologue + script, env=env).splitlines()


def test_each_call_gives_its_key_its_kernel_and_its_conversions():
    exp, gradient, _, mixed, _, norm, _, meta, rule, *inside = logged(
        "ops.exp(x); ops.sin_grad(x, x); x @ x.astype('float64')\n"
        "ops.layer_norm(x.T, None, None); ops.exp(ops.full([1], 0, 'float32', 'meta'))\n"
        "with opwright.composite_gradients(): ops.sin_grad(x, x)"
    )
    key = "key (cpu, dense, float32)"
    assert exp == f"opwright: opwright.exp: {key}, kernel exp for float32 on cpu"
    assert f"sin_grad: {key}, kernel sin_grad for float32" in gradient
    assert mixed.endswith("for float64 on cpu; x converted from float32 to float64")
    assert norm.endswith("; x made contiguous")
    assert meta.endswith("key (meta, dense, float32), no kernel needed")
    assert rule.endswith(f"sin_grad: {key}, composite rule")
    assert any("opwright.cos:" in line for line in inside)


def test_backward_sparse_and_16_bit_calls():
    text = "\n".join(
        logged(
            "ops.sparse_relu(ops.sparse_to_sparse_csr(x)); x.requires_grad = True\n"
            "ops.softmax(x.astype('float16'), 0).sum().backward()"
        )
    )
    assert "sparse_relu: key (cpu, sparse_csr, float32)" in text
    assert "softmax_grad: key (cpu, dense, float16), kernel softmax_grad for float32" in text


def test_other_levels():
    assert logged("ops.exp(x)", "off") == []
    assert logged("ops.exp(x)", "loud") == [
        "opwright: OPWRIGHT_LOG must be debug or off, but is loud"
    ]


@pytest.mark.builds
def test_another_library(library, library_recipe, library_cache):
    script = f"opwright.load(*{library_recipe!r}, name='moded').doubled(x)"
    assert logged(script, OPWRIGHT_CACHE_DIR=library_cache) == [
        "opwright: moded.doubled: key (cpu, dense, float32), kernel doubled for float32 on cpu"
    ]
