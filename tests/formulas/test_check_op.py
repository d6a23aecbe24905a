"""check_op must catch each kind of fault that it says it does."""

import numpy as np
import pytest

import opwright
from opwright import ops
from opwright.testing import check_op
from samples import spread

pytestmark = pytest.mark.builds

YAML = """
- op : product
  args : (Tensor x, Tensor y, str fault = "")
  output : Tensor(out)
  infer_meta : {func : UnchangedInferMeta, param : [x]}
  kernel : {func : product}
  strided : true
  backward : product_grad

- backward_op : product_grad
  forward : product
  args : (Tensor x, Tensor y, Tensor out_grad, str fault)
  output : Tensor(x_grad), Tensor(y_grad)
  infer_meta : {func : GeneralBinaryGradInferMeta, param : [x, y]}
  kernel : {func : product_grad}
  composite : product_grad(x, y, out_grad, fault, x_grad, y_grad)

- op : first
  args : (Tensor x)
  output : Tensor(out)
  invoke : first_of(x)

- op : no_gradient
  args : (Tensor x)
  output : Tensor(out)
  formula : x + 1
"""
SOURCE = """
#include "myops/declarations.h"
#include "opwright/operators.h"

namespace myops::kernels {
template <typename T>
void product(const Context& ctx, const Tensor& x, const Tensor& y, const std::string& fault,
             Tensor* out) {
  const Tensor a = ctx.contiguous(x), b = ctx.contiguous(y);
  for (int64_t i = 0; i < x.numel(); ++i) {
    out->data<T>()[i] = a.data<T>()[i] * b.data<T>()[i];
    if (fault == "strides" && !x.is_contiguous()) out->data<T>()[i] = x.data<T>()[0];
    if (fault == "float32" && sizeof(T) == 4) out->data<T>()[i] *= 2;
  }
}
OPWRIGHT_INSTANTIATE(product);

template <typename T>
void product_grad(const Context&, const Tensor& x, const Tensor& y, const Tensor& out_grad,
                  const std::string& fault, Tensor* x_grad, Tensor* y_grad) {
  for (int64_t i = 0; i < x.numel(); ++i) {
    const T g = out_grad.data<T>()[i];
    if (x_grad) x_grad->data<T>()[i] = g * y.data<T>()[i];
    if (y_grad) y_grad->data<T>()[i] = g * x.data<T>()[i];
    if (y_grad && fault == "element" && i == 4) y_grad->data<T>()[i] *= 1.001;
    if (y_grad && fault == "last" && i == x.numel() - 1) y_grad->data<T>()[i] = 0;
    if (y_grad && fault == "nan") y_grad->data<T>()[i] = __builtin_nan("");
    if (y_grad && fault == "mask" && !x_grad) y_grad->data<T>()[i] = 0;
  }
}
OPWRIGHT_INSTANTIATE(product_grad);
}

namespace myops::composite {
void product_grad(const Tensor& x, const Tensor& y, const Tensor& out_grad,
                  const std::string& fault, Tensor* x_grad, Tensor* y_grad) {
  if (x_grad) *x_grad = out_grad * (fault == "detached" ? y.detach() : y);
  if (y_grad) *y_grad = out_grad * (fault == "rule" ? x + 1 : x);
  // Zero, and so is its slope, but its curvature is not.
  const Tensor bump = (x - x.detach()) * (x - x.detach());
  if (y_grad && fault == "curvature") *y_grad = *y_grad + bump;
}
}

namespace myops::manual {
Tensor first_of(const Tensor& x) {
  return Tensor::empty(x.place() == Place::meta() ? Shape{1} : Shape{0}, x.dtype(), x.place());
}
}
"""


@pytest.fixture(scope="module")
def library():
    return opwright.load(YAML, [SOURCE])


def operands(*shape):
    return [opwright.tensor(spread(*shape, seed=seed), "float32") for seed in (0, 1)]


def test_a_right_op_passes_and_its_arguments_are_untouched(library):
    x, y = operands(2, 3)
    with opwright.no_grad():
        check_op(library.product, x, y=y, order=3)
    check_op(ops.add_, x, y)
    assert (x.requires_grad, x.grad) == (False, None)
    assert x.tolist() == operands(2, 3)[0].tolist()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("element", r"order 1: input y, element \[1, 1\]"),
        ("nan", r"order 1: input y, element \[0, 0\]: the gradient is nan"),
        ("rule", r"composite rule.*input y, element \[0, 0\]"),
        ("detached", r"order 2: input y, element \[0, 0\]"),
        ("curvature", r"order 3: input x, element \[0, 0\]"),
        ("mask", r"only the gradients of \['y'\] needed.*input y, element \[0, 0\]"),
        ("strides", r"non-contiguous.*output out, element \[0, 0\]"),
        ("float32", r"float32, against float64: output out"),
    ],
)
def test_each_fault_is_found_and_located(library, fault, message):
    with pytest.raises(AssertionError, match=rf"check_op\(product\): .*{message}"):
        check_op(library.product, *operands(2, 3), fault, order=3)


def test_one_wrong_element_among_many_is_found(library):
    with pytest.raises(AssertionError, match=r"input y, element \[39, 49\]"):
        check_op(library.product, *operands(40, 50), "last", order=1)


def test_a_wrong_meta_shape_is_found(library):
    with pytest.raises(AssertionError, match=r"meta.*\[1\], not float64\[0\]"):
        check_op(library.first, np.ones(2), order=0)


def test_a_missing_gradient_is_found(library):
    check_op(library.no_gradient, np.ones(2), order=0)
    with pytest.raises(AssertionError, match="no backward entry"):
        check_op(library.no_gradient, np.ones(2))


def test_wrong_use():
    with pytest.raises(TypeError, match="generated function"):
        check_op(np.tanh, np.ones(2))
    with pytest.raises(TypeError, match="do not fit"):
        check_op(ops.add, np.ones(2))
    with pytest.raises(ValueError, match="order"):
        check_op(ops.tanh, np.ones(2), order=-1)
    with pytest.raises(ValueError, match="x must be a plain tensor on the CPU, but is on meta"):
        check_op(ops.tanh, ops.full([2], 0, "float64", "meta"))


def test_a_random_op_whose_calls_often_agree_is_still_repeatable():
    draws = set()
    for _ in range(10):
        check_op(ops.dropout, spread(), None, 0.2, False, "upscale_in_train", 0, False, order=1)
        draws.add(ops.uniform([], "float64", 0, 1, 0).item())
    assert len(draws) == 10
