#include <cstring>

#include "ops/common/long_sums.h"
#include "ops/common/op.h"
#include "ops/common/sparse.h"

namespace opwright {

void infer_meta::EmbeddingGradInferMeta(In weight, bool sparse, Out weight_grad) {
  *weight_grad = sparse ? MetaTensor::deferred(weight.dtype()) : weight;
}

void infer_meta::EmbeddingInferMeta(In x, In weight, int64_t padding_idx, Out out) {
  expect_indices("x", x);
  expect_floating("weight", weight);
  if (weight.rank() != 2)
    throw ValueError("weight must be a matrix, but has shape ", weight.shape());
  if (padding_idx < -1 || padding_idx >= weight.dim(0)) {
    throw IndexError("padding_idx must be -1 or in [0, ", weight.dim(0), "), but is ", padding_idx);
  }
  Shape shape = x.shape();
  shape.push_back(weight.dim(1));
  *out = MetaTensor(shape, weight.dtype());
}

namespace kernels {
namespace {

Tensor checked_ids(const Context& ctx, const Tensor& x, int64_t rows) {
  const Tensor ids = ctx.contiguous(x, DType::int64);
  const int64_t* first = ids.data<int64_t>();
  const int64_t* last = first + ids.numel();
  const int64_t* bad = std::find_if(first, last, [=](int64_t id) { return id < 0 || id >= rows; });
  if (bad != last) throw IndexError("x must hold ids in [0, ", rows, "), but holds ", *bad);
  return ids;
}

Keys row_keys(const Tensor& ids, int64_t padding_idx) {
  Keys keys(ids.data<int64_t>(), ids.data<int64_t>() + ids.numel());
  std::replace(keys.begin(), keys.end(), padding_idx, int64_t{-1});
  return keys;
}

}  // namespace

template <typename T>
void embedding(const Context& ctx, const Tensor& x, const Tensor& weight, int64_t padding_idx,
               Tensor* out) {
  const Tensor checked = checked_ids(ctx, x, weight.dim(0));
  if (out->numel() == 0) return;
  if (weight.pattern()) {
    const Tensor rows = blocks_at(ctx, weight, 1, row_keys(checked, padding_idx));
    return ctx.copy(ctx.reshape(rows, out->shape()), out);
  }
  const int64_t* ids = checked.data<int64_t>();
  const int64_t width = weight.dim(1);
  const T* table = weight.data<T>();
  T* rows = out->data<T>();
  parallel_for(x.numel(), grain_for(width), [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      if (ids[i] == padding_idx) {
        std::memset(rows + i * width, 0, width * sizeof(T));
      } else {
        std::memcpy(rows + i * width, table + ids[i] * width, width * sizeof(T));
      }
    }
  });
}
OPWRIGHT_INSTANTIATE(embedding);

template <typename T>
void embedding_grad(const Context& ctx, const Tensor& x, const Tensor& weight,
                    const Tensor& out_grad, int64_t padding_idx, bool sparse, Tensor* weight_grad) {
  const int64_t rows = weight.dim(0);
  const int64_t width = weight.dim(1);
  const Tensor checked = checked_ids(ctx, x, rows);
  if (sparse) {
    *weight_grad = assemble(ctx, Layout::selected_rows, {rows}, row_keys(checked, padding_idx),
                            ctx.reshape(out_grad, {x.numel(), width}));
    return;
  }
  if (weight_grad->numel() == 0) return;
  const int64_t* ids = checked.data<int64_t>();
  const int64_t count = x.numel();
  const T* g = out_grad.data<T>();
  T* table = weight_grad->data<T>();
  RowSums<T> sums(table, {1, rows, width}, ids, count);
  const auto add = sums.adder();
  const bool adds = ctx.accumulates(weight_grad);
  // Each thread owns some rows of the table, so every row adds up in the order of the ids.
  parallel_for(rows, grain_for(width * (1 + count / rows)), [=](int64_t begin, int64_t end) {
    if (!adds) std::memset(table + begin * width, 0, (end - begin) * width * sizeof(T));
    vectorized([=] {
      for (int64_t i = 0; i < count; ++i) {
        if (ids[i] < begin || ids[i] >= end || ids[i] == padding_idx) continue;
        add(0, ids[i], 0, 1, g + i * width, width);
      }
    });
  });
  sums.finish();
}
OPWRIGHT_INSTANTIATE(embedding_grad);

}  // namespace kernels
}  // namespace opwright
