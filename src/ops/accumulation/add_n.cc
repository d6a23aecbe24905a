// add_n chooses its method by the layouts in a list, which `kernel.func` cannot say.
#include "ops/common/long_sums.h"
#include "ops/common/op.h"
#include "ops/common/sparse.h"
#include "opwright/api.h"
#include "opwright/sparse_api.h"

namespace opwright {
namespace {

Tensor sum_sparse(const Context& ctx, const TensorList& inputs, DType dtype) {
  const Pattern& first = inputs[0].pattern();
  Keys keys;
  for (const Tensor& input : inputs) {
    keys.insert(keys.end(), input.pattern().keys().begin(), input.pattern().keys().end());
  }
  Shape shape = inputs[0].meta().values_shape();
  shape[0] = keys.size();
  const Tensor blocks = ctx.empty(shape, dtype);
  int64_t done = 0;
  for (const Tensor& input : inputs) {
    const Tensor values = input.values();
    Tensor part = blocks.as_strided(values.shape(), values.strides(), done);
    ctx.copy(values, &part);
    done += values.numel();
  }
  return assemble(ctx, first.layout(), first.shape(), keys, blocks, first.index_dtype());
}

// Many inputs add up by halves, so that the error does not grow with their number.
Tensor sum_dense(const Tensor* inputs, size_t count, DType dtype) {
  if (count > kLongestRun) {
    const size_t half = count / 2;
    return api::add_(sum_dense(inputs, half, dtype), sum_dense(inputs + half, count - half, dtype));
  }
  Tensor total;
  for (const Tensor* input = inputs; input != inputs + count; ++input) {
    const Tensor dense = input->pattern() ? api::sparse_to_dense(*input) : *input;
    total = total ? api::add_(total, dense) : api::cast(dense, dtype);
  }
  return total;
}

}  // namespace

void infer_meta::AddNGradInferMeta(const MetaTensorList& inputs, In out_grad,
                                   MetaTensorList* inputs_grad) {
  for (const MetaTensor& input : inputs) expect_shape("out_grad", out_grad, input.shape());
  *inputs_grad = inputs;
}

Tensor manual::add_n_impl(const TensorList& inputs) {
  if (inputs.empty()) throw ValueError("inputs must hold at least one tensor");
  const Tensor& first = inputs[0];
  DType dtype = first.dtype();
  Place place = first.place();
  bool all_sparse = true;
  for (const Tensor& input : inputs) {
    expect_shape("each of inputs", input.meta(), first.shape());
    if (place == Place::cpu() && input.place() != Place::meta()) place = input.place();
    if (input.place() != place && (input.place() != Place::cpu() || place == Place::meta())) {
      throw ValueError("inputs are on both ", place, " and ", input.place());
    }
    dtype = promote(dtype, input.dtype());
    all_sparse &= input.pattern() && input.layout() == first.layout() &&
                  input.pattern().rank() == first.pattern().rank();
  }
  if (all_sparse && place == Place::meta()) {
    throw NeedsData("the pattern of out depends on data, which meta lacks");
  }
  // Patterns are merged by the CPU, wherever the values are.
  const Tensor total =
      all_sparse ? sum_sparse(Context(), inputs, dtype)
                 : Context(first.place())
                       .contiguous(sum_dense(inputs.data(), inputs.size(), widened(dtype)), dtype);
  return total.place() == place ? total : api::copy_to(total, place, false);
}

void composite::add_n_grad(const TensorList& inputs, const Tensor& out_grad,
                           const TensorPointers& inputs_grad) {
  for (size_t i = 0; i < inputs_grad.size(); ++i) {
    if (inputs_grad[i] && is_floating(inputs[i].dtype())) {
      *inputs_grad[i] = in_layout_of(inputs[i], out_grad);
    }
  }
}

}  // namespace opwright
