#include "ops/common/op.h"

namespace opwright::kernels {

template <typename T>
void integer_matmul(const Context& ctx, const Tensor& x, const Tensor& y, Tensor* out) {
  if (out->numel() == 0) return;
  const int64_t rows = x.dim(-2), terms = x.dim(-1), columns = y.dim(-1);
  const Tensor converted = ctx.contiguous(y, dtype_of<T>);
  // Unsigned, so that they wrap around.
  using Word = std::make_unsigned_t<T>;
  const auto* left = reinterpret_cast<const Word*>(x.data<T>());
  const auto* right = reinterpret_cast<const Word*>(converted.data<T>());
  auto* results = reinterpret_cast<Word*>(out->data<T>());
  parallel_for(out->numel() / columns, grain_for(terms * columns), [=](int64_t begin, int64_t end) {
    vectorized([=] {
      for (int64_t row = begin; row < end; ++row) {
        const Word* matrix = right + row / rows * terms * columns;
        Word* sums = results + row * columns;
        std::fill_n(sums, columns, 0);
        for (int64_t k = 0; k < terms; ++k) {
          const Word factor = left[row * terms + k];
          OPWRIGHT_INDEPENDENT
          for (int64_t j = 0; j < columns; ++j) sums[j] += factor * matrix[k * columns + j];
        }
      }
    });
  });
}
OPWRIGHT_INSTANTIATE(integer_matmul);

}  // namespace opwright::kernels
