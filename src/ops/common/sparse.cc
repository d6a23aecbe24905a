#include "ops/common/sparse.h"

#include <algorithm>
#include <numeric>

#include "opwright/dygraph_functions.h"

namespace opwright::support {
namespace {

Shape trailing(const Shape& shape, int64_t rank, int64_t first) {
  Shape result{first};
  result.append(shape.begin() + rank, shape.end());
  return result;
}

Keys spread_keys(const Keys& keys, int64_t block) {
  if (block == 1) return keys;
  Keys spread;
  spread.reserve(numel_of({static_cast<int64_t>(keys.size()), block}));
  for (const int64_t key : keys) {
    for (int64_t i = 0; i < block; ++i) spread.push_back(key < 0 ? -1 : key * block + i);
  }
  return spread;
}

// Where each wanted key is among the sorted ones, or -1.
Keys find_all(const Keys& sorted, const Keys& wanted) {
  Keys found(wanted.size());
  auto at = sorted.begin();
  for (size_t i = 0; i < wanted.size(); ++i) {
    // Keys mostly come in order, so the next one is tried before a search.
    if (at != sorted.end() && *at < wanted[i]) ++at;
    if (at == sorted.end() || *at != wanted[i]) {
      at = std::lower_bound(sorted.begin(), sorted.end(), wanted[i]);
    }
    found[i] = at != sorted.end() && *at == wanted[i] ? at - sorted.begin() : -1;
  }
  return found;
}

Tensor take_blocks(const Context& ctx, const Tensor& blocks, const Keys& rows, const Shape& shape) {
  Tensor result = ctx.empty(shape, blocks.dtype());
  if (result.numel() == 0) return result;
  const int64_t width = result.numel() / shape[0];
  detail::with_element_type(blocks.dtype(), [&](auto zero) {
    using T = decltype(zero);
    const T* from = blocks.data<T>();
    T* to = result.data<T>();
    for (const int64_t row : rows) {
      to = row < 0 ? std::fill_n(to, width, zero) : std::copy_n(from + row * width, width, to);
    }
  });
  return result;
}

template <typename T, typename Total>
void sum_runs(const Tensor& blocks, const Keys& keys, const std::vector<int64_t>& order,
              Tensor* sums) {
  const int64_t width = blocks.numel() / blocks.dim(0);
  const T* from = blocks.data<T>();
  T* to = sums->data<T>();
  std::vector<Total> total(width);
  for (size_t i = 0; i < order.size(); ++i) {
    const int64_t key = keys[order[i]];
    if (key < 0) continue;
    const T* block = from + order[i] * width;
    const bool starts = i == 0 || keys[order[i - 1]] != key;
    for (int64_t k = 0; k < width; ++k) total[k] = starts ? block[k] : total[k] + block[k];
    if (i + 1 == order.size() || keys[order[i + 1]] != key) {
      to = std::copy(total.begin(), total.end(), to);
    }
  }
}

}  // namespace

Keys element_keys(const MetaTensor& sparse) {
  const Shape block = trailing(sparse.shape(), sparse.pattern().rank(), 1);
  return spread_keys(sparse.pattern().keys(), numel_of(block));
}

Keys restride(const MetaTensor& sparse, const IntArray& strides) {
  return map_keys(element_keys(sparse), sparse.shape(), [&](const IntArray& indices) {
    return std::inner_product(indices.begin(), indices.end(), strides.begin(), int64_t{0});
  });
}

Tensor blocks_at(const Context& ctx, const Tensor& source, int64_t rank, const Keys& keys) {
  const Shape shape = trailing(source.shape(), rank, keys.size());
  if (!source.pattern()) return take_blocks(ctx, ctx.contiguous(source), keys, shape);
  if (source.pattern().rank() == rank) {
    return take_blocks(ctx, source.values(), find_all(source.pattern().keys(), keys), shape);
  }
  const Keys wanted = spread_keys(keys, numel_of(trailing(shape, 1, 1)));
  const Keys found = find_all(element_keys(source.meta()), wanted);
  return ctx.reshape(take_blocks(ctx, source.values(), found, {numel_of(shape)}), shape);
}

Tensor values_on(const Context& ctx, const Tensor& source, const MetaTensor& like) {
  expect_shape("the other tensor", source.meta(), like.shape());
  if (like.pattern().same_positions(source.pattern())) return source.values();
  return blocks_at(ctx, source, like.pattern().rank(), like.pattern().keys());
}

std::vector<int64_t> sorting_order(const Keys& keys) {
  std::vector<int64_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  if (std::is_sorted(keys.begin(), keys.end())) return order;
  std::vector<std::pair<int64_t, int64_t>> pairs;
  pairs.reserve(keys.size());
  for (const int64_t i : order) pairs.emplace_back(keys[i], i);
  std::sort(pairs.begin(), pairs.end());
  for (size_t i = 0; i < pairs.size(); ++i) order[i] = pairs[i].second;
  return order;
}

Tensor assemble(const Context& ctx, Layout layout, const Shape& shape, const Keys& keys,
                const Tensor& blocks, DType index_dtype) {
  const std::vector<int64_t> order = sorting_order(keys);
  Keys unique;
  for (const int64_t i : order) {
    if (keys[i] >= 0 && (unique.empty() || unique.back() != keys[i])) unique.push_back(keys[i]);
  }
  const DType dtype = is_floating(blocks.dtype()) ? widened(blocks.dtype()) : DType::int64;
  Tensor sums = ctx.empty(trailing(blocks.shape(), 1, unique.size()), dtype);
  const auto sum = dtype == DType::float32   ? sum_runs<float, double>
                   : dtype == DType::float64 ? sum_runs<double, double>
                                             : sum_runs<int64_t, int64_t>;
  if (sums.numel() > 0) sum(ctx.contiguous(blocks, dtype), keys, order, &sums);
  return Tensor::sparse(Pattern(layout, shape, std::move(unique), index_dtype),
                        ctx.contiguous(sums, blocks.dtype()));
}

void store_values(const Context& ctx, const Tensor& values, Tensor* sparse) {
  Tensor target = sparse->values();
  ctx.copy(ctx.reshape(values, target.shape()), &target);
}

void densify(const Context& ctx, const Tensor& sparse, Tensor* dense) {
  ctx.fill(0, dense);
  const Tensor values = sparse.values();
  if (values.numel() == 0) return;
  const int64_t width = values.numel() / values.dim(0);
  detail::with_element_type(values.dtype(), [&](auto zero) {
    using T = decltype(zero);
    const T* from = values.data<T>();
    T* to = dense->data<T>();
    for (const int64_t key : sparse.pattern().keys()) {
      std::copy_n(std::exchange(from, from + width), width, to + key * width);
    }
  });
}

Tensor in_layout_of(const Tensor& like, const Tensor& tensor) {
  if (like.pattern()) return ops::sparse_mask_as(tensor, like);
  return tensor.pattern() ? ops::sparse_to_dense(tensor) : tensor;
}

}  // namespace opwright::support
