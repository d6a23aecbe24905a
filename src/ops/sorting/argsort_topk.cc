// Every dtype and both directions go through one sort of unsigned integers.
#include <cstring>

#include "ops/common/op.h"
#include "ops/common/picks.h"
#include "ops/common/rows.h"

namespace opwright {

void infer_meta::ArgsortInferMeta(In x, int axis, Out out, Out indices) {
  normalize_axis(axis, x.rank());
  *out = x;
  *indices = MetaTensor(x.shape(), DType::int64);
}

void infer_meta::TopKInferMeta(In x, Scalar k, int axis, Out out, Out indices) {
  const int64_t count = integer_of("k", k);
  const int64_t size = split_at_axis(x.shape(), axis).size;
  const int64_t least = x.rank() == 0 ? 1 : 0;
  if (count < least || count > size) {
    throw ValueError("k must be in [", least, ", ", size, "] for axis ", axis, " of shape ",
                     x.shape(), ", but is ", count);
  }
  Shape shape = x.shape();
  if (x.rank() > 0) shape[normalize_axis(axis, x.rank())] = count;
  *out = MetaTensor(shape, x.dtype());
  *indices = MetaTensor(shape, DType::int64);
}

void infer_meta::SortGradInferMeta(In x, In indices, Out x_grad) {
  expect_floating("x", x);
  expect_indices("indices", indices);
  *x_grad = x;
}

namespace kernels {
namespace {

// An element's key above its index. No two are equal, which makes any sort stable.
__extension__ using Entry = unsigned __int128;

// An integer that orders as the value does.
template <typename T>
uint64_t key_of(T value) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if constexpr (std::is_floating_point_v<T>) {
    if (value != value) return ~uint64_t{0};
    // Adding zero turns minus zero into zero.
    const double wide = static_cast<double>(value) + 0.0;
    uint64_t bits;
    std::memcpy(&bits, &wide, sizeof bits);
    return bits & kSign ? ~bits : bits | kSign;
  } else {
    return static_cast<uint64_t>(value) ^ kSign;
  }
}

// Puts the `count` smallest entries first, in order.
void sort_first(std::vector<Entry>& entries, int64_t count) {
  const auto middle = entries.begin() + count;
  // A heap is quickest while it is small, as few entries then enter it.
  if (count <= static_cast<int64_t>(entries.size() / 64)) {
    return std::partial_sort(entries.begin(), middle, entries.end());
  }
  std::nth_element(entries.begin(), middle, entries.end());
  std::sort(entries.begin(), middle);
}

}  // namespace

// As many of the first elements in sorted order as `out` has room for, so it serves topk too.
template <typename T>
void argsort(const Context& ctx, const Tensor& x, int axis, bool descending, Tensor* out,
             Tensor* indices) {
  if (out->numel() == 0) return;
  const Rows<T> rows(ctx, x, axis);
  OutputRows<T> values(ctx, out, axis);
  OutputRows<int64_t> sources(ctx, indices, axis);
  const int64_t count = out->numel() / rows.count;
  const uint64_t flip = descending ? ~uint64_t{0} : 0;
  parallel_for(rows.count, grain_for(8 * rows.length), [&](int64_t begin, int64_t end) {
    std::vector<Entry> entries(rows.length);
    for (int64_t row = begin; row < end; ++row) {
      const T* from = rows.data + row * rows.length;
      for (int64_t i = 0; i < rows.length; ++i) {
        entries[i] = Entry{key_of(from[i]) ^ flip} << 64 | static_cast<uint64_t>(i);
      }
      sort_first(entries, count);
      for (int64_t i = 0; i < count; ++i) {
        const auto source = static_cast<int64_t>(entries[i]);
        sources.data[row * count + i] = source;
        values.data[row * count + i] = from[source];
      }
    }
  });
  values.commit(ctx);
  sources.commit(ctx);
}
OPWRIGHT_INSTANTIATE(argsort);

template <typename T>
void argsort_grad(const Context& ctx, const Tensor& indices, const Tensor& out_grad, int axis,
                  Tensor* x_grad) {
  add_picks_to_zeros<T>(ctx, picks_by_element(ctx, x_grad->shape(), indices, axis), out_grad,
                        x_grad);
}
OPWRIGHT_INSTANTIATE(argsort_grad);

}  // namespace kernels

// Adds each gradient to the element of x that it came from.
void composite::argsort_grad(const Tensor& indices, const Tensor& x, const Tensor& out_grad,
                             int axis, bool, bool, Tensor* x_grad) {
  *x_grad = ops::put_along_axis(zeros(x.shape(), out_grad), indices, out_grad, axis, "add");
}

void composite::topk_grad(const Tensor& x, const Tensor& indices, const Tensor& out_grad, Scalar,
                          int axis, bool largest, bool sorted, Tensor* x_grad) {
  argsort_grad(indices, x, out_grad, axis, largest, sorted, x_grad);
}

}  // namespace opwright
