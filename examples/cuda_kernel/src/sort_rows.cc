#include "sorting/op/sort_rows.h"

#include "rank.h"

namespace sorting {

void infer_meta::SortRowsInferMeta(const MetaTensor& x, MetaTensor* out, MetaTensor* rank) {
  if (x.rank() == 0) throw ValueError("x needs an axis, but has shape ", x.shape());
  *out = MetaTensor(x.shape(), x.dtype());
  *rank = MetaTensor(x.shape(), DType::int64);
}

namespace kernels {

template <typename T>
void sort_rows(const Context&, const Tensor& x, Tensor* out, Tensor* rank) {
  const int64_t length = x.dim(-1);
  for (int64_t at = 0; at < x.numel(); ++at) {
    const int64_t start = at - at % length;
    rank->data<int64_t>()[at] = rank_in(x.data<T>() + start, length, at - start);
    out->data<T>()[start + rank->data<int64_t>()[at]] = x.data<T>()[at];
  }
}
OPWRIGHT_INSTANTIATE(sort_rows);

}  // namespace kernels
}  // namespace sorting
