#include "ops/common/column_sums.h"
#include "ops/common/matrices.h"
#include "ops/common/op.h"

namespace opwright {

void infer_meta::FusedLinearParamGradAddInferMeta(In x, In dout, In dweight, In dbias,
                                                  bool multi_precision, bool has_bias,
                                                  Out dweight_out, Out dbias_out) {
  expect_rank("x", x, 1, true);
  expect_rank("dout", dout, 1, true);
  if (as_matrix(x.shape(), false)[0] != as_matrix(dout.shape(), false)[0]) {
    throw ValueError("x and dout must have as many rows, but have shapes ", x.shape(), " and ",
                     dout.shape());
  }
  const DType dtype = multi_precision ? widened(dout.dtype()) : dout.dtype();
  *dweight_out = MetaTensor({x.dim(-1), dout.dim(-1)}, dtype);
  expect_dtype("dweight", dweight, dtype);
  expect_floats("dweight", dweight, dweight_out->shape());
  if (!has_bias) return;
  *dbias_out = MetaTensor({dout.dim(-1)}, dtype);
  expect_dtype("dbias", dbias, dtype);
  expect_floats("dbias", dbias, dbias_out->shape());
}

namespace kernels {

// The sums so far are not converted to T, as they may be float32 beside a 16-bit dout. Nor is x.
template <typename T>
void fused_linear_param_grad_add(const Context& ctx, const Tensor& x, const Tensor& dout,
                                 const Tensor& dweight, const Tensor& dbias, Tensor* dweight_out,
                                 Tensor* dbias_out) {
  using Sum = Widened<T>;
  const Tensor a = ctx.reshape(x, as_matrix(x.shape(), false));
  const Tensor g = ctx.reshape(dout, as_matrix(dout.shape(), false));
  if (x.dtype() == dout.dtype()) {
    if (dweight) ctx.copy(dweight, dweight_out);
    multiply_matrices<T>(ctx, transposed(a), g, *dweight_out, dweight.defined());
  } else {
    const bool is_wide = dweight_out->dtype() == dtype_of<Sum>;
    Tensor sums = is_wide ? *dweight_out : ctx.empty(dweight_out->shape(), dtype_of<Sum>);
    if (dweight) ctx.copy(dweight, &sums);
    multiply_matrices<Sum>(ctx, transposed(ctx.contiguous(a, dtype_of<Sum>)),
                           ctx.contiguous(g, dtype_of<Sum>), sums, dweight.defined());
    if (!is_wide) ctx.copy(sums, dweight_out);
  }
  if (!*dbias_out) return;
  Tensor sums = ctx.empty(dbias_out->shape(), dtype_of<Sum>);
  sum_of_rows<T>(ctx, g, &sums);
  if (dbias) {
    const Tensor so_far = ctx.contiguous(dbias, dtype_of<Sum>);
    add_row(so_far.data<Sum>(), dbias.numel(), sums.data<Sum>());
  }
  ctx.copy(sums, dbias_out);
}
OPWRIGHT_INSTANTIATE(fused_linear_param_grad_add);

}  // namespace kernels
}  // namespace opwright
