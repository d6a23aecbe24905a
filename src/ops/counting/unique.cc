#include <numeric>

#include "ops/common/op.h"
#include "ops/common/picks.h"
#include "ops/counting/order.h"

namespace opwright {
namespace {

// Without an axis, the slices are the elements.
AxisSplit slices_of(const Shape& shape, const IntArray& axis) {
  return axis.empty() ? AxisSplit{1, numel_of(shape), 1} : split_at_axis(shape, axis[0]);
}

}  // namespace

void infer_meta::UniqueInferMeta(In x, bool return_index, bool return_inverse, bool return_counts,
                                 const IntArray& axis, DType dtype, Out out, Out indices,
                                 Out inverse, Out counts) {
  if (axis.size() > 1) throw ValueError("axis may hold at most one axis, but is ", axis);
  if (dtype != DType::int32 && dtype != DType::int64) {
    throw TypeError("dtype must be int32 or int64, but is ", dtype);
  }
  const int64_t size = slices_of(x.shape(), axis).size;
  if (dtype == DType::int32 && size > INT32_MAX) throw ValueError("int32 cannot hold ", size);
  *out = MetaTensor::deferred(x.dtype());
  if (return_index) *indices = MetaTensor::deferred(dtype);
  if (return_inverse) *inverse = MetaTensor::deferred(dtype);
  if (return_counts) *counts = MetaTensor::deferred(dtype);
}

void infer_meta::UniqueConsecutiveInferMeta(In x, bool return_inverse, bool return_counts,
                                            const IntArray& axis, DType dtype, Out out, Out index,
                                            Out counts) {
  UniqueInferMeta(x, false, return_inverse, return_counts, axis, dtype, out, nullptr, index,
                  counts);
}

namespace kernels {
namespace {

struct Groups {
  std::vector<int64_t> firsts, inverse, counts;
};

// Its first element is at hand, as that is often all of it.
template <typename Key>
struct Slice {
  Key head;
  int64_t position;
};

bool sort_by_counting(std::vector<Slice<double>>&) { return false; }

// Ids and labels lie close together. False if these do not, and are left as they were.
bool sort_by_counting(std::vector<Slice<int64_t>>& slices) {
  int64_t low = INT64_MAX, high = INT64_MIN;
  for (const auto& each : slices) low = std::min(low, each.head), high = std::max(high, each.head);
  const uint64_t span = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  if (span > 4 * slices.size()) return false;
  std::vector<int64_t> starts(span + 2);
  for (const auto& each : slices) ++starts[each.head - low + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<Slice<int64_t>> sorted(slices.size());
  for (const auto& each : slices) sorted[starts[each.head - low]++] = each;
  slices = std::move(sorted);
  return true;
}

// Groups the equal slices: all of them if it `sorts`, and else neighbours.
template <typename Key>
Groups group_slices(const Context& ctx, const Tensor& x, AxisSplit split, bool sorts) {
  const auto [outer, size, inner] = split;
  const Tensor table = ctx.contiguous(
      x.numel() ? x.as_strided({size, outer, inner}, {inner, size * inner, 1}) : x, dtype_of<Key>);
  const Key* keys = table.data<Key>();
  const int64_t width = x.numel() ? outer * inner : 0;
  std::vector<Slice<Key>> slices(size);
  for (int64_t i = 0; i < size; ++i) slices[i] = {width ? keys[i * width] : Key{}, i};
  const auto row = [=](const Slice<Key>& slice) { return keys + slice.position * width; };
  if (sorts && !(width == 1 && sort_by_counting(slices))) {
    std::sort(slices.begin(), slices.end(), [=](const Slice<Key>& a, const Slice<Key>& b) {
      if (width <= 1) return sorts_before(a.head, b.head);
      return std::lexicographical_compare(row(a), row(a) + width, row(b), row(b) + width,
                                          sorts_before<Key>);
    });
  }
  Groups groups{{}, std::vector<int64_t>(size), {}};
  for (int64_t i = 0; i < size; ++i) {
    const Slice<Key>& slice = slices[i];
    if (i == 0 || slice.head != slices[i - 1].head ||
        (width > 1 && !std::equal(row(slice), row(slice) + width, row(slices[i - 1])))) {
      groups.firsts.push_back(slice.position);
      groups.counts.push_back(0);
    }
    groups.firsts.back() = std::min(groups.firsts.back(), slice.position);
    groups.inverse[slice.position] = groups.counts.size() - 1;
    ++groups.counts.back();
  }
  return groups;
}

Tensor as_tensor(const std::vector<int64_t>& values) {
  return Tensor::from_values({static_cast<int64_t>(values.size())}, values);
}

// Outputs that are not wanted are null. The runtime narrows the indices.
template <typename T>
void keep_distinct(const Context& ctx, const Tensor& x, const IntArray& axis, bool sorts,
                   Tensor* out, Tensor* firsts, Tensor* inverse, Tensor* counts) {
  using Key = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
  const AxisSplit split = slices_of(x.shape(), axis);
  const Groups groups = group_slices<Key>(ctx, x, split, sorts);
  const Picks picks{split, as_tensor(groups.firsts)};
  const bool is_flat = axis.empty() || x.rank() == 0;
  Shape shape = is_flat ? Shape{0} : x.shape();
  shape[is_flat ? 0 : normalize_axis(axis[0], x.rank())] = picks.rows.numel();
  *out = ctx.empty(shape, x.dtype());
  read_picks<T>(picks, x, out);
  if (firsts) *firsts = picks.rows;
  if (inverse) *inverse = as_tensor(groups.inverse);
  if (counts) *counts = as_tensor(groups.counts);
}

}  // namespace

template <typename T>
void unique(const Context& ctx, const Tensor& x, bool return_index, bool return_inverse,
            bool return_counts, const IntArray& axis, Tensor* out, Tensor* indices, Tensor* inverse,
            Tensor* counts) {
  keep_distinct<T>(ctx, x, axis, true, out, return_index ? indices : nullptr,
                   return_inverse ? inverse : nullptr, return_counts ? counts : nullptr);
}
OPWRIGHT_INSTANTIATE(unique);

template <typename T>
void unique_consecutive(const Context& ctx, const Tensor& x, bool return_inverse,
                        bool return_counts, const IntArray& axis, Tensor* out, Tensor* index,
                        Tensor* counts) {
  keep_distinct<T>(ctx, x, axis, false, out, nullptr, return_inverse ? index : nullptr,
                   return_counts ? counts : nullptr);
}
OPWRIGHT_INSTANTIATE(unique_consecutive);

}  // namespace kernels
}  // namespace opwright
