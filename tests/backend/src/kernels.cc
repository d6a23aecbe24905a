// The device's kernels for other libraries' ops, and its registration.
#include <algorithm>
#include <cmath>

#include "device.h"

namespace toy {
namespace {

using namespace opwright;

// Reads a contiguous tensor as if it were broadcast to `shape`. It holds no Tensor, so the runtime
// is free to release the memory while the work is still queued.
template <typename T>
auto reader(const Tensor& tensor, const Shape& shape) {
  if (!tensor.is_contiguous()) throw RuntimeError("toy was given a strided tensor");
  return [data = tensor.data<T>(), shape, sizes = tensor.shape(), strides = tensor.strides()](
             int64_t i) { return mapped(data)[offset_of(i, shape, sizes, strides)]; };
}

template <typename T, typename Out = T, typename Function, typename... Inputs>
void map(const Context& ctx, Tensor* out, Function function, const Inputs&... inputs) {
  if (!out->is_contiguous()) throw RuntimeError("toy was given a strided output");
  const auto launch = [&](auto... read) {
    device_of(ctx.place()).launch([=, target = out->data<Out>(), count = out->numel()] {
      for (int64_t i = 0; i < count; ++i) mapped(target)[i] = function(read(i)...);
    });
  };
  launch(reader<T>(inputs, out->shape())...);
}

template <typename T>
void add(const Context& ctx, const Tensor& x, const Tensor& y, Tensor* out) {
  map<T>(ctx, out, std::plus<T>(), x, y);
}

template <typename T>
void tanh(const Context& ctx, const Tensor& x, Tensor* out) {
  map<T>(ctx, out, [](T value) { return std::tanh(value); }, x);
}

template <typename T>
void tanh_grad(const Context& ctx, const Tensor& out, const Tensor& out_grad, Tensor* x_grad) {
  map<T>(ctx, x_grad, [](T y, T dy) { return dy * (1 - y * y); }, out, out_grad);
}

template <typename T>
void sparse_tanh(const Context& ctx, const Tensor& x, Tensor* out) {
  Tensor values = out->values();
  tanh<T>(ctx, x.values(), &values);
}

template <typename T>
void softmax(const Context& ctx, const Tensor& x, int axis, Tensor* out) {
  if (x.numel() == 0) return;
  if (axis < 0) axis += x.rank();
  const int64_t size = x.rank() ? x.shape()[axis] : 1;
  const int64_t step = x.rank() ? x.strides()[axis] : 1;
  device_of(ctx.place()).launch([=, from = x.data<T>(), to = out->data<T>(), count = x.numel()] {
    for (int64_t i = 0; i < count; ++i) {
      const T* row = mapped(from) + i - i / step % size * step;
      T total = 0;
      for (int64_t k = 0; k < size; ++k) total += std::exp(row[k * step] - mapped(from)[i]);
      mapped(to)[i] = 1 / total;
    }
  });
}

void triple(const Context& ctx, const Tensor& x, Tensor* out) {
  map<float>(ctx, out, [](float value) { return 3 * value; }, x);
}

void same(const Context& ctx, const Tensor& x, const Tensor& y, Tensor* out) {
  map<float, bool>(ctx, out, std::equal_to<float>(), x, y);
}

template <typename T>
void register_standard_kernels(Place place) {
  register_kernel({"opwright", "add"}, place, dtype_of<T>, add<T>);
  register_kernel({"opwright", "tanh"}, place, dtype_of<T>, tanh<T>);
  register_kernel({"opwright", "tanh_grad"}, place, dtype_of<T>, tanh_grad<T>);
  register_kernel({"opwright", "softmax"}, place, dtype_of<T>, softmax<T>);
  register_kernel({"opwright", "sparse_tanh", {Layout::sparse_coo, Layout::sparse_coo}}, place,
                  dtype_of<T>, sparse_tanh<T>);
}

void set_up() {
  for (const char* name : {"toy:0", "toy:1"}) {
    const Place place = register_backend(name, std::make_unique<Device>());
    register_standard_kernels<float>(place);
    register_standard_kernels<double>(place);
    register_kernel({"guest", "triple"}, place, DType::float32, triple);
    register_kernel({"guest", "same"}, place, DType::float32, same);
    register_own_kernels(place);
  }
}
OPWRIGHT_ON_LOAD(set_up);

}  // namespace
}  // namespace toy
