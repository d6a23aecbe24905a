// The ops of toy.yaml, on the CPU and on the device.
#include <algorithm>
#include <thread>

#include "device.h"
#include "toy/declarations.h"

namespace toy {
namespace {

constexpr int64_t kTextLength = 256;

void tally_on_device(const Context& ctx, const Tensor& x, Tensor& counter, Tensor* out) {
  ctx.copy(x, out);
  device_of(ctx.place()).launch([data = counter.data<float>(), count = counter.numel()] {
    for (int64_t i = 0; i < count; ++i) ++mapped(data)[i];
  });
}

void pause_on_device(const Context& ctx, const Tensor& x, int milliseconds, Tensor* out) {
  device_of(ctx.place()).launch([=] {
    if (milliseconds < 0) throw RuntimeError("toy cannot go back in time");
    std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
  });
  ctx.copy(x, out);
}

}  // namespace

void infer_meta::TextInferMeta(const MetaTensor&, MetaTensor* out) {
  *out = MetaTensor({kTextLength}, DType::uint8);
}

namespace kernels {

template <typename T>
void probe(const Context& ctx, const Tensor& x, const TensorList& others, const Tensor& kept,
           const Tensor& count, Tensor* out) {
  TensorList inputs{x};
  inputs.insert(inputs.end(), others.begin(), others.end());
  inputs.insert(inputs.end(), {kept, count});
  std::string text = ctx.place().name();
  for (const Tensor& input : inputs) {
    if (!input) continue;
    text += std::string(", ") + input.place().name() + " " + name_of(input.dtype());
    if (!input.is_contiguous()) text += " strided";
  }
  text.resize(kTextLength, ' ');
  ctx.copy(Tensor::from_values<uint8_t>({kTextLength}, {text.begin(), text.end()}), out);
}
OPWRIGHT_INSTANTIATE(probe);

template <typename T>
void tally(const Context& ctx, const Tensor& x, Tensor& counter, Tensor* out) {
  ctx.copy(x, out);
  for (int64_t i = 0; i < counter.numel(); ++i) ++counter.data<T>()[i];
}
OPWRIGHT_INSTANTIATE(tally);

template <typename T>
void pause(const Context& ctx, const Tensor& x, int, Tensor* out) {
  ctx.copy(x, out);
}
OPWRIGHT_INSTANTIATE(pause);

}  // namespace kernels

void register_own_kernels(Place place) {
  // float16 is left to the float32 kernel, and float64 to the CPU.
  for (const DType dtype : {DType::float32, DType::bfloat16}) {
    register_kernel({"toy", "probe"}, place, dtype, kernels::probe<float>);
    register_kernel({"toy", "probe_at"}, place, dtype, kernels::probe<float>);
  }
  register_kernel({"toy", "tally"}, place, DType::float32, tally_on_device);
  register_kernel({"toy", "pause"}, place, DType::float32, pause_on_device);
}

Tensor manual::control_impl(const std::string& command) {
  Device& device = device_of(Place("toy:0"));
  if (command == "hold" || command == "release") device.hold(command == "hold");
  if (command == "wait") device.synchronize();
  return Tensor::from_values<int64_t>({2}, {device.live_buffers, device.kernels_run});
}

Tensor manual::misregister_impl(const std::string& mistake) {
  const Place place("toy:0");
  const DType dtype = DType::float32;
  const auto kernel = pause_on_device;
  if (mistake == "taken name") register_backend("cpu", std::make_unique<Device>());
  if (mistake == "odd name") register_backend("a b", nullptr);
  if (mistake == "null back end") register_backend("nothing", nullptr);
  if (mistake == "unknown op") register_kernel({"toy", "paws"}, place, dtype, kernel);
  if (mistake == "unknown library") register_kernel({"tie", "pause"}, place, dtype, kernel);
  if (mistake == "null name") register_kernel({"toy", nullptr}, place, dtype, kernel);
  if (mistake == "layouts") {
    register_kernel({"toy", "pause", {Layout::sparse_coo, Layout::dense}}, place, dtype, kernel);
  }
  if (mistake == "signature") register_kernel({"opwright", "tanh"}, place, dtype, kernel);
  if (mistake == "cpu") register_kernel({"toy", "pause"}, Place::cpu(), dtype, kernel);
  if (mistake == "no place") register_kernel({"toy", "pause"}, Place(), dtype, kernel);
  if (mistake == "no dtype") register_kernel({"toy", "pause"}, place, DType::undefined, kernel);
  return Tensor::empty({0}, dtype);
}

}  // namespace toy
