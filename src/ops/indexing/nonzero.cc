#include "ops/common/op.h"
#include "ops/indexing/masks.h"

namespace opwright {

void infer_meta::NonZeroInferMeta(In, Out out) { *out = MetaTensor::deferred(DType::int64); }

namespace kernels {
namespace {

Tensor coordinates_of_nonzeros(const Context& ctx, const Tensor& x) {
  const Tensor flat = positions_of_nonzeros(ctx, x);
  const int64_t count = flat.numel(), rank = x.rank();
  if (rank == 1) return ctx.reshape(flat, {count, 1});
  Tensor result = ctx.empty({count, rank}, DType::int64);
  const int64_t *positions = flat.data<int64_t>(), *sizes = x.shape().begin();
  int64_t* coordinates = result.data<int64_t>();
  parallel_for(rank ? count : 0, grain_for(4 * rank), [=](int64_t begin, int64_t end) {
    for (int64_t k = begin; k < end; ++k) {
      int64_t rest = positions[k];
      for (int64_t axis = rank - 1; axis > 0; --axis) {
        const int64_t size = sizes[axis];
        coordinates[k * rank + axis] = rest % size;
        rest /= size;
      }
      coordinates[k * rank] = rest;
    }
  });
  return result;
}

}  // namespace

template <typename T>
void nonzero(const Context& ctx, const Tensor& condition, Tensor* out) {
  *out = coordinates_of_nonzeros(ctx, condition);
}
OPWRIGHT_INSTANTIATE(nonzero);

}  // namespace kernels
}  // namespace opwright
