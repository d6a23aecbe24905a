// A formula would step in float32, so this works on each dtype's own bits.
#include <cstring>

#include "ops/common/op.h"
#include "opwright/convert.h"

namespace opwright::kernels {
namespace {

template <typename T>
auto bits_of(T value) {
  std::conditional_t<sizeof(T) == 2, uint16_t,
                     std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>
      bits;
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

template <typename Bits>
Bits next_bits(Bits x, Bits y, Bits infinity) {
  constexpr Bits kSign = Bits{1} << (8 * sizeof(Bits) - 1);
  const Bits x_size = x & (kSign - 1), y_size = y & (kSign - 1);
  const bool shrinks = (x_size > y_size) | ((x ^ y) >= kSign);
  const Bits moved = x_size == 0 ? (y & kSign) | 1 : shrinks ? x - 1 : x + 1;
  const bool gives_y = (y_size > infinity) | (x == y) | ((x_size | y_size) == 0);
  return x_size > infinity ? x : gives_y ? y : moved;
}

}  // namespace

template <typename T>
void nextafter(const Context& ctx, const Tensor& x, const Tensor& y, Tensor* out) {
  const Shape& shape = out->shape();
  const Tensor from = x.shape() == shape ? x : copy_of(ctx, x, shape);
  const Tensor to = y.shape() == shape ? y : copy_of(ctx, y, shape);
  const T *starts = from.data<T>(), *ends = to.data<T>();
  T* results = out->data<T>();
  const auto infinity = bits_of(convert<T>(INFINITY));
  parallel_for(out->numel(), grain_for(2), [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const auto bits = next_bits(bits_of(starts[i]), bits_of(ends[i]), infinity);
      std::memcpy(static_cast<void*>(results + i), &bits, sizeof bits);
    }
  });
}
OPWRIGHT_INSTANTIATE(nextafter);

}  // namespace opwright::kernels
