// Every method is separable, so the axes are resized one at a time.
#include "ops/common/long_sums.h"
#include "ops/common/op.h"
#include "ops/resampling/resample.h"

namespace opwright {
namespace {

enum class Method { nearest, linear, cubic };

// What is known of a call without reading a tensor.
struct Resizing {
  Resizing(const Shape& x, const std::string& data_format, const std::string& interp_method,
           bool align_corners, int align_mode)
      : shape(x), axes(static_cast<int64_t>(x.size()) - 2), align_corners(align_corners) {
    constexpr const char* kLinear[] = {"linear", "bilinear", "trilinear"};
    constexpr const char* kFirst[] = {"NCW", "NCHW", "NCDHW"};
    constexpr const char* kLast[] = {"NWC", "NHWC", "NDHWC"};
    if (axes < 1 || axes > 3) throw ValueError("x must have 3, 4 or 5 axes, but has shape ", x);
    if (interp_method == kLinear[axes - 1]) {
      method = Method::linear;
    } else if (interp_method == "bicubic" && axes == 2) {
      method = Method::cubic;
    } else if (interp_method != "nearest") {
      throw ValueError("interp_method must be 'nearest'", axes == 2 ? ", 'bicubic'" : "", " or '",
                       kLinear[axes - 1], "' for x of shape ", x, ", but is '", interp_method, "'");
    }
    if (data_format == "NHWC" || data_format == kLast[axes - 1]) {
      first_axis = 1;
    } else if (data_format != "NCHW" && data_format != kFirst[axes - 1]) {
      throw ValueError("data_format must be '", kFirst[axes - 1], "' or '", kLast[axes - 1],
                       "', but is '", data_format, "'");
    }
    if (align_mode != 0 && align_mode != 1) {
      throw ValueError("align_mode must be 0 or 1, but is ", align_mode);
    }
    aligns_centres = !align_corners &&
                     (method == Method::cubic || (method == Method::linear && align_mode == 0));
    for (int64_t i = 0; i < axes; ++i) {
      if (x[first_axis + i] == 0) throw ValueError("x of shape ", x, " has no pixels to resize");
    }
  }

  Shape shape;
  int64_t axes;  // how many are resized
  int64_t first_axis = 2;
  Method method = Method::nearest;
  bool align_corners;
  bool aligns_centres;
};

// Paddle and torch find sizes and nearest pixels in float32, which decides the close calls. That
// would skip pixels of a very long axis.
double as_peers_round(double value, double length) {
  return length < 0x1p22 ? static_cast<float>(value) : value;
}

void expect_scales(const Resizing& resizing, const std::vector<double>& scales) {
  if (!scales.empty() && static_cast<int64_t>(scales.size()) != resizing.axes) {
    throw ValueError("scale must have ", resizing.axes, " members, but has ", scales.size());
  }
  for (const double scale : scales) {
    if (!(scale > 0 && scale < 0x1p56)) {
      throw ValueError("each scale must be positive and below 2^56, but one is ", scale);
    }
  }
}

Shape with_sizes(const Resizing& resizing, const IntArray& sizes) {
  Shape shape = resizing.shape;
  for (int64_t i = 0; i < resizing.axes; ++i) {
    if (sizes[i] < 1) throw ValueError("the output's sizes must be positive, but are ", sizes);
    shape[resizing.first_axis + i] = sizes[i];
  }
  numel_of(shape);
  return shape;
}

// The output's shape, where no tensor gives its sizes.
Shape scaled_shape(const Resizing& resizing, const std::vector<double>& scales, IntArray sizes) {
  sizes = IntArray(sizes.end() - resizing.axes, sizes.end());
  for (size_t i = 0; i < scales.size(); ++i) {
    const double size = resizing.shape[resizing.first_axis + i];
    const double length = std::max(size, size * scales[i]);
    if (length >= 0x1p56) throw ValueError("a scale of ", scales[i], " is too large");
    sizes[i] = as_peers_round(size * as_peers_round(scales[i], length), length);
  }
  return with_sizes(resizing, sizes);
}

}  // namespace

void infer_meta::InterpolateInferMeta(In x, In out_size, const MetaTensorList& size_tensor,
                                      In scale_tensor, const std::string& data_format, int out_d,
                                      int out_h, int out_w, const std::vector<double>& scale,
                                      const std::string& interp_method, bool align_corners,
                                      int align_mode, Out out) {
  const Resizing resizing(x.shape(), data_format, interp_method, align_corners, align_mode);
  expect_scales(resizing, scale);
  if ((resizing.axes < 3 && out_d > 0) || (resizing.axes < 2 && out_h > 0)) {
    throw ValueError("x of shape ", x.shape(), " has no axis for ", out_d > 0 ? "out_d" : "out_h");
  }
  if (out_size) {
    expect_indices("out_size", out_size);
    expect_shape("out_size", out_size, {resizing.axes});
  }
  for (In size : size_tensor) {
    expect_indices("size_tensor", size);
    if (size.numel() != 1 || static_cast<int64_t>(size_tensor.size()) != resizing.axes) {
      throw ValueError("size_tensor must be ", resizing.axes, " tensors of one element each");
    }
  }
  if (scale_tensor && scale_tensor.numel() != 1) {
    expect_shape("scale_tensor", scale_tensor, {resizing.axes});
  }
  const bool is_exact = is_floating(x.dtype()) || resizing.method == Method::nearest;
  const DType dtype = is_exact ? x.dtype() : DType::float32;
  *out = out_size || scale_tensor || !size_tensor.empty()
             ? MetaTensor::deferred(dtype)
             : MetaTensor(scaled_shape(resizing, scale, {out_d, out_h, out_w}), dtype);
}

void infer_meta::InterpolateGradInferMeta(In x, In out_size, const MetaTensorList& size_tensor,
                                          In scale_tensor, In output_grad,
                                          const std::string& data_format, int out_d, int out_h,
                                          int out_w, const std::vector<double>& scale,
                                          const std::string& interp_method, bool align_corners,
                                          int align_mode, Out x_grad) {
  expect_floating("x", x);
  MetaTensor out;
  InterpolateInferMeta(x, out_size, size_tensor, scale_tensor, data_format, out_d, out_h, out_w,
                       scale, interp_method, align_corners, align_mode, &out);
  // The kernel checks sizes that come from tensors.
  expect_floats("output_grad", output_grad, out.is_deferred() ? output_grad.shape() : out.shape());
  *x_grad = x;
}

namespace kernels {
namespace {

struct Resized {
  Shape shape;
  std::vector<double> scales;  // empty where the sizes alone set the pixels' spacing
};

Resized read_sizes(const Context& ctx, const Resizing& resizing, const Tensor& out_size,
                   const TensorList& size_tensor, const Tensor& scale_tensor, IntArray sizes,
                   std::vector<double> scales) {
  if (!size_tensor.empty()) {
    sizes = {};
    for (const Tensor& size : size_tensor) sizes.push_back(size.item().to<int64_t>());
    return {with_sizes(resizing, sizes), {}};
  }
  if (scale_tensor) {
    const Tensor values = ctx.contiguous(scale_tensor, DType::float64);
    scales.resize(resizing.axes);
    for (int64_t i = 0; i < resizing.axes; ++i)
      scales[i] = values.data<double>()[i % values.numel()];
    expect_scales(resizing, scales);
  }
  if (!out_size) return {scaled_shape(resizing, scales, sizes), scales};
  const Tensor values = ctx.contiguous(out_size, DType::int64);
  const int64_t* first = values.data<int64_t>();
  return {with_sizes(resizing, IntArray(first, first + resizing.axes)), scales};
}

// `spacing` is the distance between the targets, counted in sources.
AxisMap map_axis(const Resizing& resizing, int64_t axis, int64_t targets, double spacing) {
  AxisMap map{axis, resizing.shape[axis], {0}, {}};
  const double last = map.sources - 1, length = std::max(map.sources, targets);
  const auto add = [&](double source, double weight) {
    map.taps.push_back({static_cast<int64_t>(std::clamp(source, 0.0, last)), weight});
  };
  for (int64_t i = 0; i < targets; ++i) {
    double at = resizing.aligns_centres ? (i + 0.5) * spacing - 0.5 : i * spacing;
    if (resizing.method == Method::nearest) {
      at = as_peers_round(i * as_peers_round(spacing, length), length);
      add(resizing.align_corners ? at + 0.5 : at, 1);
    } else if (resizing.method == Method::linear) {
      at = std::clamp(at, 0.0, last);
      add(at, 1 - (at - std::floor(at)));
      add(std::floor(at) + 1, at - std::floor(at));
    } else {
      for (int k = -1; k <= 2; ++k) {
        add(std::floor(at) + k, cubic_weight(std::abs(at - std::floor(at) - k)));
      }
    }
    map.starts.push_back(map.taps.size());
  }
  return map;
}

// The maps of the axes that change.
std::vector<AxisMap> map_axes(const Resizing& resizing, const Resized& resized) {
  std::vector<AxisMap> maps;
  for (int64_t i = 0; i < resizing.axes && resized.shape != resizing.shape; ++i) {
    const int64_t axis = resizing.first_axis + i;
    const double sources = resizing.shape[axis], targets = resized.shape[axis];
    double spacing = sources / targets;
    if (resizing.align_corners) {
      spacing = (sources - 1) / std::max(targets - 1, 1.0);
    } else if (!resized.scales.empty()) {
      const double scale = std::max(resized.scales[i], 0x1p-56);
      const bool is_nearest = resizing.method == Method::nearest;
      spacing = 1 / (is_nearest ? as_peers_round(scale, std::max(sources, targets)) : scale);
    }
    if (sources == targets && spacing == 1) continue;
    maps.push_back(map_axis(resizing, axis, resized.shape[axis], spacing));
  }
  return maps;
}

void apply_maps(const Context& ctx, std::vector<AxisMap> maps, Tensor x, Tensor* out) {
  // Axes that shrink go first. The last axis has no vectors, so it goes where the data is least.
  const auto growth = [&](const AxisMap& map) {
    return map.axis + 1 == x.rank() ? 1 : static_cast<double>(map.targets()) / map.sources;
  };
  std::stable_sort(maps.begin(), maps.end(),
                   [&](const AxisMap& a, const AxisMap& b) { return growth(a) < growth(b); });
  DType dtype = is_floating(out->dtype()) ? out->dtype() : DType::int64;
  for (const AxisMap& map : maps) {
    if (is_long_sum<float>(map.most_taps()) && is_floating(dtype)) dtype = DType::float64;
  }
  x = ctx.contiguous(x, dtype);
  const auto run = dtype == DType::float32   ? resample<float>
                   : dtype == DType::float64 ? resample<double>
                                             : resample<int64_t>;
  for (const AxisMap& map : maps) {
    if (&map == &maps.back() && dtype == out->dtype()) return run(map, x, out);
    Shape shape = x.shape();
    shape[map.axis] = map.targets();
    Tensor next = ctx.empty(shape, dtype);
    run(map, x, &next);
    x = next;
  }
  ctx.copy(x, out);
}

}  // namespace

template <typename T>
void interpolate(const Context& ctx, const Tensor& x, const Tensor& out_size,
                 const TensorList& size_tensor, const Tensor& scale_tensor,
                 const std::string& data_format, int out_d, int out_h, int out_w,
                 const std::vector<double>& scale, const std::string& interp_method,
                 bool align_corners, int align_mode, Tensor* out) {
  const Resizing resizing(x.shape(), data_format, interp_method, align_corners, align_mode);
  const Resized resized =
      read_sizes(ctx, resizing, out_size, size_tensor, scale_tensor, {out_d, out_h, out_w}, scale);
  if (out_size || scale_tensor || !size_tensor.empty()) {
    const bool is_exact = std::is_floating_point_v<T> || resizing.method == Method::nearest;
    *out = ctx.empty(resized.shape, is_exact ? dtype_of<T> : DType::float32);
  }
  if (out->numel() > 0) apply_maps(ctx, map_axes(resizing, resized), x, out);
}
OPWRIGHT_INSTANTIATE(interpolate);

template <typename T>
void interpolate_grad(const Context& ctx, const Tensor& x, const Tensor& out_size,
                      const TensorList& size_tensor, const Tensor& scale_tensor,
                      const Tensor& output_grad, const std::string& data_format, int out_d,
                      int out_h, int out_w, const std::vector<double>& scale,
                      const std::string& interp_method, bool align_corners, int align_mode,
                      Tensor* x_grad) {
  const Resizing resizing(x.shape(), data_format, interp_method, align_corners, align_mode);
  const Resized resized =
      read_sizes(ctx, resizing, out_size, size_tensor, scale_tensor, {out_d, out_h, out_w}, scale);
  expect_shape("output_grad", output_grad.meta(), resized.shape);
  if (x_grad->numel() == 0) return;
  std::vector<AxisMap> maps = map_axes(resizing, resized);
  for (AxisMap& map : maps) map = map.adjoint();
  apply_maps(ctx, std::move(maps), output_grad, x_grad);
}
OPWRIGHT_INSTANTIATE(interpolate_grad);

}  // namespace kernels
}  // namespace opwright
