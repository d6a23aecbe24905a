#include "ops/common/op.h"
#include "ops/sparse_products/sparse_matrices.h"

namespace opwright {
namespace {

// Checks the operands against each other, and returns the shape of the result.
Shape attention_shape(In query, In key, In value, const char* weights_name, In weights) {
  for (const auto& [name, each] : {std::pair("query", &query), {"key", &key}, {"value", &value}}) {
    expect_floating(name, *each);
    if (each->rank() == 4) continue;
    throw ValueError(name, " must have shape [batch, heads, length, width], but has ",
                     each->shape());
  }
  const int64_t batch = query.dim(0), heads = query.dim(1), keys = key.dim(2);
  expect_shape("key", key, {batch, heads, keys, query.dim(3)});
  expect_shape("value", value, {batch, heads, keys, value.dim(3)});
  expect_shape(weights_name, weights, {numel_of({batch, heads}), query.dim(2), keys});
  return {batch, heads, query.dim(2), value.dim(3)};
}

}  // namespace

void infer_meta::sparse::FusedAttentionInferMeta(In query, In key, In value, In sparse_mask,
                                                 In key_padding_mask, In attn_mask, Out out,
                                                 Out softmax) {
  *out = {attention_shape(query, key, value, "sparse_mask", sparse_mask), query.dtype()};
  if (key_padding_mask) {
    expect_shape("key_padding_mask", key_padding_mask, {query.dim(0), key.dim(2)});
  }
  if (attn_mask) expect_shape("attn_mask", attn_mask, {query.dim(2), key.dim(2)});
  *softmax = sparse_mask.with_dtype(widened(query.dtype()));
}

void infer_meta::sparse::FusedAttentionGradInferMeta(In query, In key, In value, In softmax,
                                                     In out_grad, Out query_grad, Out key_grad,
                                                     Out value_grad) {
  expect_floating("softmax", softmax);
  expect_shape("out_grad", out_grad, attention_shape(query, key, value, "softmax", softmax));
  *query_grad = query;
  *key_grad = key;
  *value_grad = value;
}

namespace kernels {
namespace {

double scale_for(const Tensor& query) { return 1 / std::sqrt(std::max<double>(query.dim(-1), 1)); }

// Calls visit(row, first, stop) with the entries of each row that has any.
template <typename Visit>
void for_each_row(const Pattern& pattern, const Visit& visit) {
  if (pattern.size() == 0) return;
  const std::vector<int64_t>& starts = pattern.rows().starts;
  const auto rows = static_cast<int64_t>(starts.size()) - 1;
  parallel_for(rows, grain_for(4 * pattern.size() / rows + 1), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      if (starts[row] < starts[row + 1]) visit(row, starts[row], starts[row + 1]);
    }
  });
}

// Zeros, if every score is minus infinity.
template <typename T>
void softmax_in_place(T* scores, int64_t count) {
  vectorized([=] {
    T largest = -INFINITY;
    for (int64_t i = 0; i < count; ++i) largest = std::max(largest, scores[i]);
    if (largest == -INFINITY) largest = 0;
    for (int64_t i = 0; i < count; ++i) scores[i] = math::exp(scores[i] - largest);
    double sum = 0;
    for (int64_t i = 0; i < count; ++i) sum += scores[i];
    const T factor = sum == 0 ? 0 : 1 / sum;
    for (int64_t i = 0; i < count; ++i) scores[i] *= factor;
  });
}

}  // namespace

template <typename T>
void sparse_fused_attention(const Context& ctx, const Tensor& query, const Tensor& key,
                            const Tensor& value, const Tensor& key_padding_mask,
                            const Tensor& attn_mask, Tensor* out, Tensor* softmax) {
  const SparseMatrices matrices(softmax->meta());
  T* weights = softmax->values().data<T>();
  matrices.sample<T>(scale_for(query), query.data<T>(), key.data<T>(), query.dim(-1), weights);
  const Tensor by_batch = ctx.contiguous(key_padding_mask, DType::boolean);
  const Tensor by_query = ctx.contiguous(attn_mask, DType::boolean);
  const int64_t heads = query.dim(1), queries = query.dim(2), keys = key.dim(2);
  for_each_row(matrices.pattern(), [&](int64_t row, int64_t first, int64_t stop) {
    const int64_t* columns = matrices.pattern().rows().columns.data();
    const auto hide = [&](const bool* visible) {
      for (int64_t i = first; i < stop; ++i) {
        if (!visible[columns[i]]) weights[i] = -INFINITY;
      }
    };
    if (by_batch) hide(by_batch.data<bool>() + row / (heads * queries) * keys);
    if (by_query) hide(by_query.data<bool>() + row % queries * keys);
    softmax_in_place(weights + first, stop - first);
  });
  matrices.multiply<T>(1, weights, value.data<T>(), value.dim(-1), out->data<T>());
}
OPWRIGHT_INSTANTIATE(sparse_fused_attention);

template <typename T>
void sparse_fused_attention_grad(const Context& ctx, const Tensor& query, const Tensor& key,
                                 const Tensor& value, const Tensor& softmax, const Tensor& out_grad,
                                 Tensor* query_grad, Tensor* key_grad, Tensor* value_grad) {
  const SparseMatrices matrices(softmax.meta());
  const T* weights = softmax.values().data<T>();
  const T* incoming = out_grad.data<T>();
  if (value_grad) {
    matrices.multiply_transposed<T>(1, weights, incoming, value.dim(-1), value_grad->data<T>());
  }
  if (!query_grad && !key_grad) return;
  Tensor scores_grad = ctx.empty({matrices.pattern().size()}, dtype_of<T>);
  T* grad = scores_grad.data<T>();
  matrices.sample<T>(1, incoming, value.data<T>(), value.dim(-1), grad);
  for_each_row(matrices.pattern(), [&](int64_t, int64_t first, int64_t stop) {
    double mean = 0;
    for (int64_t i = first; i < stop; ++i) mean += grad[i] * weights[i];
    for (int64_t i = first; i < stop; ++i) grad[i] = weights[i] * (grad[i] - mean);
  });
  const T scale = scale_for(query);
  const int64_t width = query.dim(-1);
  if (query_grad) matrices.multiply(scale, grad, key.data<T>(), width, query_grad->data<T>());
  if (key_grad) {
    matrices.multiply_transposed(scale, grad, query.data<T>(), width, key_grad->data<T>());
  }
}
OPWRIGHT_INSTANTIATE(sparse_fused_attention_grad);

}  // namespace kernels
}  // namespace opwright
