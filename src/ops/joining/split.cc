#include "ops/common/op.h"
#include "ops/common/window.h"
#include "ops/joining/pieces.h"

namespace opwright {

void infer_meta::SplitInferMeta(In x, const IntArray& sections, Scalar axis, MetaTensorList* out) {
  const int64_t along = existing_axis(x, axis);
  if (sections.empty()) throw ValueError("sections must hold at least one size, but is empty");
  int64_t left = x.shape()[along];
  bool has_rest = false;
  for (const int64_t size : sections) {
    if (size < -1 || (size == -1 && std::exchange(has_rest, true))) {
      throw ValueError("sections may hold sizes and one -1, but is ", sections);
    }
    if (size > 0 && left >= 0) left -= size;
  }
  if (left < 0 || (left > 0 && !has_rest)) {
    throw ValueError("sections ", sections, " must add up to ", x.shape()[along],
                     ", the size of axis ", along);
  }
  Shape shape = x.shape();
  for (size_t i = 0; i < sections.size(); ++i) {
    shape[along] = sections[i] == -1 ? left : sections[i];
    (*out)[i] = MetaTensor(shape, x.dtype());
  }
}

void infer_meta::SplitWithNumInferMeta(In x, int num, Scalar axis, MetaTensorList* out) {
  const int64_t along = existing_axis(x, axis);
  Shape shape = x.shape();
  if (num <= 0 || shape[along] % num != 0) {
    throw ValueError("num must be positive and divide ", shape[along], ", the size of axis ", along,
                     ", but is ", num);
  }
  shape[along] /= num;
  out->assign(num, MetaTensor(shape, x.dtype()));
}

namespace kernels {

template <typename T>
void split(const Context& ctx, const Tensor& x, Scalar axis, const TensorPointers& out) {
  const int64_t along = normalize_axis(axis.to<int64_t>(), x.rank());
  int64_t start = 0;
  for (Tensor* piece : out) {
    ctx.copy(narrowed(x, along, start, piece->dim(along)), piece);
    start += piece->dim(along);
  }
}
OPWRIGHT_INSTANTIATE(split);

}  // namespace kernels
}  // namespace opwright
