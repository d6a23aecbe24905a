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

template <typename T>
void fused_linear_param_grad_add(const Context& ctx, const Tensor& x, const Tensor& dout,
                                 const Tensor& dweight, const Tensor& dbias, Tensor* dweight_out,
                                 Tensor* dbias_out) {
  const Tensor a = ctx.reshape(x, as_matrix(x.shape(), false));
  const Tensor g = ctx.reshape(dout, as_matrix(dout.shape(), false));
  if (dweight) ctx.copy(dweight, dweight_out);
  add_product<T>(ctx, 1, transposed(a), g, dweight ? 1 : 0, dweight_out);
  if (!*dbias_out) return;
  ctx.sum_to(g, dbias_out);
  if (dbias) add_row(dbias.data<T>(), dbias.numel(), dbias_out->data<T>());
}
OPWRIGHT_INSTANTIATE(fused_linear_param_grad_add);

}  // namespace kernels
}  // namespace opwright
