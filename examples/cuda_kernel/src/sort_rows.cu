#include "opwright/cuda.cuh"
#include "rank.h"
#include "sorting/op/sort_rows.h"

namespace sorting::cuda_kernels {

constexpr int kThreads = 256;

template <typename T>
__global__ void move_to_rank(const T* x, int64_t count, int64_t length, T* out, int64_t* rank) {
  const int64_t at = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (at >= count) return;
  const int64_t start = at - at % length;
  rank[at] = rank_in(x + start, length, at - start);
  out[start + rank[at]] = x[at];
}

template <typename T>
void sort_rows(const Context& ctx, const Tensor& x, Tensor* out, Tensor* rank) {
  launch(ctx, move_to_rank<T>, (x.numel() + kThreads - 1) / kThreads, kThreads, x.data<T>(),
         x.numel(), x.dim(-1), out->data<T>(), rank->data<int64_t>());
}
OPWRIGHT_INSTANTIATE(sort_rows);

}  // namespace sorting::cuda_kernels
