#include "ops/common/op.h"

namespace opwright {

void infer_meta::ArgSelectInferMeta(In x, In ranks, Out indices) {
  expect_indices("ranks", ranks);
  if (x.rank() == 0 || ranks.rank() != x.rank() ||
      !std::equal(x.shape().begin(), x.shape().end() - 1, ranks.shape().begin())) {
    throw ValueError("x and ranks must have a last axis, and agree in the others, but have shapes ",
                     x.shape(), " and ", ranks.shape());
  }
  *indices = MetaTensor(ranks.shape(), DType::int64);
}

namespace kernels {
namespace {

template <typename T>
int64_t index_of_rank(const T* row, int64_t length, int64_t rank, std::vector<T>& numbers) {
  const auto find = [=](int64_t skipped, auto matches) {
    int64_t index = 0;
    while (index < length - 1 && !(matches(row[index]) && skipped-- == 0)) ++index;
    return index;
  };
  const auto count = static_cast<int64_t>(numbers.size());
  if (rank >= count) return find(rank - count, [](T each) { return each != each; });
  const auto chosen = numbers.begin() + rank;
  std::nth_element(numbers.begin(), chosen, numbers.end());
  const T value = *chosen;
  const auto is_equal = [=](T each) { return each == value; };
  return find(std::count_if(numbers.begin(), chosen, is_equal), is_equal);
}

template <typename T>
void select_in_rows(const Tensor& x, const Tensor& ranks, Tensor* indices) {
  const int64_t length = x.dim(-1);
  const int64_t count = ranks.dim(-1);
  parallel_for(ranks.numel() / count, grain_for(8 * length), [&](int64_t begin, int64_t end) {
    std::vector<T> numbers;
    for (int64_t row = begin; row < end; ++row) {
      const T* values = x.data<T>() + row * length;
      numbers.assign(values, values + length);
      numbers.erase(std::remove_if(numbers.begin(), numbers.end(), [](T v) { return v != v; }),
                    numbers.end());
      for (int64_t i = row * count; i < (row + 1) * count; ++i) {
        const int64_t rank = ranks.data<int64_t>()[i];
        if (rank < 0 || rank >= length) {
          throw IndexError("rank ", rank, " is out of range for a row of ", length);
        }
        indices->data<int64_t>()[i] = index_of_rank(values, length, rank, numbers);
      }
    }
  });
}

}  // namespace

template <typename T>
void arg_select(const Context& ctx, const Tensor& x, const Tensor& ranks, Tensor* indices) {
  using Wide = std::conditional_t<std::is_floating_point_v<T>, T, int64_t>;
  if (ranks.numel() == 0) return;
  select_in_rows<Wide>(ctx.contiguous(x, dtype_of<Wide>), ctx.contiguous(ranks, DType::int64),
                       indices);
}
OPWRIGHT_INSTANTIATE(arg_select);

}  // namespace kernels
}  // namespace opwright
