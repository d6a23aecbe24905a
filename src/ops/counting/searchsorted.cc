#include "ops/common/op.h"
#include "ops/counting/order.h"

namespace opwright {

void infer_meta::SearchsortedInferMeta(In sorted_sequence, In values, bool out_int32, Out out) {
  const Shape &rows = sorted_sequence.shape(), &shape = values.shape();
  if (rows.empty()) throw ValueError("sorted_sequence must have an axis, but is 0-d");
  if (rows.size() > 1 &&
      (shape.size() != rows.size() || !std::equal(rows.begin(), rows.end() - 1, shape.begin()))) {
    throw ValueError("sorted_sequence has shape ", rows,
                     ", so values may differ only in the last axis, but has shape ", shape);
  }
  if (out_int32 && rows.back() > INT32_MAX) {
    throw ValueError("out_int32 is set, but int32 cannot hold ", rows.back());
  }
  *out = MetaTensor(shape, out_int32 ? DType::int32 : DType::int64);
}

namespace kernels {
namespace {

template <typename T>
void search_rows(const Context& ctx, const Tensor& sequence, const Tensor& values, bool right,
                 int64_t* found) {
  const Tensor table = ctx.contiguous(sequence, dtype_of<T>);
  const Tensor wanted = ctx.contiguous(values, dtype_of<T>);
  const T *rows = table.data<T>(), *keys = wanted.data<T>();
  const int64_t length = table.dim(-1);
  const int64_t per_row = table.rank() == 1 ? wanted.numel() : wanted.dim(-1);
  parallel_for(wanted.numel(), grain_for(16), [=](int64_t begin, int64_t end) {
    // Searches that advance together wait for memory together, and none has a branch to mispredict.
    constexpr int64_t kTogether = 16;
    for (int64_t first = begin, count; first < end; first += count) {
      count = std::min({kTogether, end - first, per_row - first % per_row});
      const T* row = rows + first / per_row * length;
      int64_t passed[kTogether] = {};
      for (int64_t left = length, step; left > 0; left -= step) {
        step = (left + 1) / 2;
        for (int64_t i = 0; i < count; ++i) {
          const T element = row[passed[i] + step - 1], key = keys[first + i];
          passed[i] += step * (right ? !sorts_before(key, element) : sorts_before(element, key));
        }
      }
      std::copy_n(passed, count, found + first);
    }
  });
}

}  // namespace

template <typename T>
void searchsorted(const Context& ctx, const Tensor& sorted_sequence, const Tensor& values,
                  bool out_int32, bool right, Tensor* out) {
  auto search = search_rows<double>;
  if (is_floating(dtype_of<T>) == is_floating(values.dtype())) {
    const DType dtype = widened(promote(promote(dtype_of<T>, values.dtype()), DType::int32));
    if (dtype == DType::int32) search = search_rows<int32_t>;
    if (dtype == DType::int64) search = search_rows<int64_t>;
    if (dtype == DType::float32) search = search_rows<float>;
  }
  Tensor found = out_int32 ? ctx.empty(out->shape(), DType::int64) : *out;
  search(ctx, sorted_sequence, values, right, found.data<int64_t>());
  if (out_int32) ctx.copy(found, out);
}
OPWRIGHT_INSTANTIATE(searchsorted);

}  // namespace kernels
}  // namespace opwright
