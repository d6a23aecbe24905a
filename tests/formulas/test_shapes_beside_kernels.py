"""`shapes` in place of a kernel's infer_meta, and the mistakes that check_op's own sizes find."""

import numpy as np
import pytest

import opwright
from opwright import tensor
from opwright.testing import check_op

pytestmark = pytest.mark.builds

ENTRY = """
- op : NAME
  args : (Tensor x, Tensor w)
  output : Tensor(out)
  shapes : x[..., r, c], w[c], out[..., r]
  kernel :
    func : product
  backward : NAME_grad

- backward_op : NAME_grad
  forward : NAME
  args : (Tensor x, Tensor w, Tensor out_grad, int fault = FAULT)
  output : Tensor(x_grad), Tensor(w_grad)
  kernel :
    func : product_grad
"""
FAULTS = {"right": 0, "swaps_axes": 1, "trips_on_one": 2, "leaves_empty_unset": 3}
SOURCE = """
#include "myops/op/right.h"

namespace myops::kernels {

template <typename T>
void product(const Context& ctx, const Tensor& x, const Tensor& w, Tensor* out) {
  ctx.fill(0, out);
  for (int64_t i = 0; i < x.numel(); ++i) {
    out->data<T>()[i / w.numel()] += x.data<T>()[i] * w.data<T>()[i % w.numel()];
  }
}
OPWRIGHT_INSTANTIATE(product);

template <typename T>
void product_grad(const Context& ctx, const Tensor& x, const Tensor& w, const Tensor& out_grad,
                  int fault, Tensor* x_grad, Tensor* w_grad) {
  const int64_t columns = w.numel(), rows = x.dim(-2);
  if (w_grad) ctx.fill(fault == 3 && x.numel() == 0 ? 7 : 0, w_grad);
  for (int64_t i = 0; i < x.numel(); ++i) {
    const bool swaps = fault == 1 && rows == columns;
    const int64_t column = swaps ? i / columns % rows : i % columns;
    const T g = out_grad.data<T>()[i / columns] * (fault == 2 && columns == 1 ? 2 : 1);
    if (x_grad) x_grad->data<T>()[i] = g * w.data<T>()[column];
    if (w_grad) w_grad->data<T>()[column] += g * x.data<T>()[i];
  }
}
OPWRIGHT_INSTANTIATE(product_grad);

}  // namespace myops::kernels
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    source = tmp_path_factory.mktemp("product") / "product.cc"
    source.write_text(SOURCE)
    entries = (ENTRY.replace("NAME", name).replace("FAULT", str(n)) for name, n in FAULTS.items())
    return opwright.load("".join(entries), [source])


def test_the_output_has_its_shape_and_the_kernels_dtype(library):
    out = library.right(tensor(np.ones((4, 2, 3)), "float32"), tensor(np.ones(3)))
    assert (out.dtype, out.tolist()) == ("float64", [[3, 3]] * 4)
    assert not any(axis.splits for axis in opwright.schema(library.right).axes)


def test_nothing_that_does_not_fit_reaches_the_kernel(library):
    x, w = tensor(np.ones((4, 2, 3))), tensor(np.ones(3))
    with pytest.raises(ValueError, match=r"right: w\[c\] has c = 2, but x\[..., r, c\] has c = 3"):
        library.right(x, w[:2])
    with pytest.raises(ValueError, match=r"x\[..., r, c\] must have at least 2 axes"):
        library.right(w, w)
    with pytest.raises(ValueError, match="out_grad must have shape"):
        library.right_grad(x, w, tensor(np.ones((1, 2))))


def test_a_right_kernel_passes_at_every_size(library):
    check_op(library.right, order=1)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [("swaps_axes", "r = 3, c = 3"), ("trips_on_one", "c = 1"), ("leaves_empty_unset", "r = 0")],
)
def test_a_fault_is_found_at_the_sizes_that_show_it(library, name, sizes):
    with pytest.raises(AssertionError, match=f"finite differences.*; with .*{sizes}"):
        check_op(getattr(library, name), order=1)
