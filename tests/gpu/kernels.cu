#include "forms/declarations.h"
#include "opwright/cuda.cuh"

namespace forms {

template <typename T>
void kernels::row_sums(const Context& ctx, const Tensor& x, const std::string&, Tensor* out) {
  Tensor column = ctx.reshape(*out, {x.dim(0), 1});
  ctx.sum_to(x, &column);
}

template <typename T>
void kernels::row_sums_grad(const Context& ctx, const Tensor& x, const Tensor& out_grad,
                            Tensor* x_grad) {
  ctx.copy(ctx.reshape(out_grad, {x.dim(0), 1}), x_grad);
}

namespace kernels {
template <typename T>
void room(const Context&, const Tensor&, int64_t, Tensor*) {}
OPWRIGHT_INSTANTIATE(room);
OPWRIGHT_INSTANTIATE(row_sums);
OPWRIGHT_INSTANTIATE(row_sums_grad);
}  // namespace kernels

namespace cuda_kernels {

template <typename T>
void room(const Context&, const Tensor&, int64_t, Tensor*) {}
OPWRIGHT_INSTANTIATE(room);

constexpr int kThreads = 64;

struct Mistakes {
  bool no_barrier, divergent_barrier, unset_shared, overrun, misaligned;
};

template <typename T>
__global__ void add_row(const T* x, int64_t length, T* out, Mistakes has) {
  __shared__ T parts[kThreads];
  const T* row = x + blockIdx.x * length;
  T sum = has.unset_shared ? parts[threadIdx.x] : 0;
  for (int64_t i = threadIdx.x; i < length + has.overrun; i += kThreads) sum += row[i];
  if (has.misaligned) sum += *reinterpret_cast<const T*>(reinterpret_cast<const char*>(row) + 1);
  parts[threadIdx.x] = sum;
  if (has.divergent_barrier && threadIdx.x > 0) return;
  if (!has.no_barrier) __syncthreads();
  for (int i = 1; threadIdx.x == 0 && i < kThreads; ++i) sum += parts[i];
  if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

template <typename T>
void row_sums(const Context& ctx, const Tensor& x, const std::string& mistake, Tensor* out) {
  const Mistakes has{mistake == "no barrier", mistake == "divergent barrier",
                     mistake == "unset shared", mistake == "overrun", mistake == "misaligned"};
  launch(ctx, add_row<T>, x.dim(0), mistake == "too many threads" ? 2048 : kThreads, x.data<T>(),
         x.dim(1), out->data<T>(), has);
}
OPWRIGHT_INSTANTIATE(row_sums);

}  // namespace cuda_kernels
}  // namespace forms
