#include <cstring>

#include "ops/common/op.h"

namespace opwright {

void infer_meta::TriangleInferMeta(In x, Out out) {
  if (x.rank() < 2) throw ValueError("x must have at least 2 axes, but has shape ", x.shape());
  *out = x;
}

namespace kernels {
namespace {

// Keeps, of each row r, the columns before r + offset, or else those from there on.
void copy_triangle(const Tensor& x, const void* source, int64_t offset, bool keeps_left,
                   void* target) {
  if (x.numel() == 0) return;
  const int64_t rows = x.dim(-2);
  const int64_t columns = x.dim(-1);
  const int64_t item = size_of(x.dtype());
  const int64_t width = columns * item;
  parallel_for(x.numel() / columns, grain_for(columns), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const char* from = static_cast<const char*>(source) + row * width;
      char* to = static_cast<char*>(target) + row * width;
      const int64_t cut = std::clamp<int64_t>(row % rows + offset, 0, columns) * item;
      if (keeps_left) {
        std::memcpy(to, from, cut);
        std::memset(to + cut, 0, width - cut);
      } else {
        std::memset(to, 0, cut);
        std::memcpy(to + cut, from + cut, width - cut);
      }
    }
  });
}

}  // namespace

template <typename T>
void tril(const Context&, const Tensor& x, int diagonal, Tensor* out) {
  copy_triangle(x, x.data<T>(), int64_t{diagonal} + 1, true, out->data<T>());
}
OPWRIGHT_INSTANTIATE(tril);

template <typename T>
void triu(const Context&, const Tensor& x, int diagonal, Tensor* out) {
  copy_triangle(x, x.data<T>(), diagonal, false, out->data<T>());
}
OPWRIGHT_INSTANTIATE(triu);

}  // namespace kernels
}  // namespace opwright
