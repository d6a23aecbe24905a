#include <algorithm>

#include "ops/common/numbers.h"
#include "opwright/op/sparse_addmm.h"
#include "opwright/op/sparse_fused_attention.h"
#include "opwright/op/sparse_masked_matmul.h"
#include "opwright/op/sparse_matmul.h"
#include "opwright/op/sparse_mv.h"

namespace opwright::infer_meta::sparse {
namespace {

using In = const MetaTensor&;
using Out = MetaTensor*;

MetaTensor product_of(In x, In y) {
  expect_floating("x", x);
  expect_floating("y", y);
  if (x.rank() < 2 || x.rank() != y.rank() || x.dim(-1) != y.dim(-2) ||
      !std::equal(x.shape().begin(), x.shape().end() - 2, y.shape().begin())) {
    throw ValueError("x and y must have shapes [*, m, k] and [*, k, n] with the same *, but have ",
                     x.shape(), " and ", y.shape());
  }
  Shape shape = x.shape();
  shape.back() = y.dim(-1);
  numel_of(shape);
  return {shape, promote(x.dtype(), y.dtype())};
}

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

void MatmulInferMeta(In x, In y, Out out) { *out = product_of(x, y); }

void MvInferMeta(In x, In vec, Out out) {
  expect_floating("x", x);
  expect_floating("vec", vec);
  if (x.rank() != 2) throw ValueError("x must be a matrix, but has shape ", x.shape());
  expect_shape("vec", vec, {x.dim(1)});
  *out = {{x.dim(0)}, promote(x.dtype(), vec.dtype())};
}

void AddmmInferMeta(In input, In x, In y, double beta, double alpha, Out out) {
  expect_floating("input", input);
  const MetaTensor product = product_of(x, y);
  if (input.pattern() || !broadcasts_to(input.shape(), product.shape())) {
    expect_shape("input", input, product.shape());
  }
  *out = product.with_dtype(promote(input.dtype(), product.dtype()));
  support::expect_factor("beta", beta, out->dtype());
  support::expect_factor("alpha", alpha, out->dtype());
}

void MaskedMatmulInferMeta(In x, In y, In mask, Out out) {
  const MetaTensor product = product_of(x, y);
  expect_shape("mask", mask, product.shape());
  *out = mask.with_dtype(product.dtype());
}

void MaskedMatmulGradInferMeta(In x, In y, In out_grad, Out x_grad, Out y_grad) {
  expect_shape("out_grad", out_grad, product_of(x, y).shape());
  *x_grad = x;
  *y_grad = y;
}

void FusedAttentionInferMeta(In query, In key, In value, In sparse_mask, In key_padding_mask,
                             In attn_mask, Out out, Out softmax) {
  *out = {attention_shape(query, key, value, "sparse_mask", sparse_mask), query.dtype()};
  if (key_padding_mask) {
    expect_shape("key_padding_mask", key_padding_mask, {query.dim(0), key.dim(2)});
  }
  if (attn_mask) expect_shape("attn_mask", attn_mask, {query.dim(2), key.dim(2)});
  *softmax = sparse_mask.with_dtype(widened(query.dtype()));
}

void FusedAttentionGradInferMeta(In query, In key, In value, In softmax, In out_grad,
                                 Out query_grad, Out key_grad, Out value_grad) {
  expect_floating("softmax", softmax);
  expect_shape("out_grad", out_grad, attention_shape(query, key, value, "softmax", softmax));
  *query_grad = query;
  *key_grad = key;
  *value_grad = value;
}

}  // namespace opwright::infer_meta::sparse
