#include "ops/common/op.h"

namespace opwright {

void infer_meta::UnpoolInferMeta(In x, In indices, const IntArray& ksize, const IntArray& strides,
                                 const IntArray& padding, const IntArray& output_size,
                                 const std::string& data_format, Out out) {
  if (data_format != "NCHW" && data_format != "NHWC") {
    throw ValueError("data_format must be 'NCHW' or 'NHWC', but is '", data_format, "'");
  }
  if (x.rank() != 4) {
    throw ValueError("x must have the 4 axes ", data_format, ", but has shape ", x.shape());
  }
  expect_indices("indices", indices);
  expect_shape("indices", indices, x.shape());
  if (ksize.size() != 2 || strides.size() != 2 || padding.size() != 2 ||
      (output_size.size() != 2 && !output_size.empty())) {
    throw ValueError("ksize, strides, padding and output_size must be [height, width], but are ",
                     ksize, ", ", strides, ", ", padding, " and ", output_size);
  }
  const bool is_given = !output_size.empty() && output_size != IntArray{0, 0};
  Shape shape = x.shape();
  for (const int axis : {0, 1}) {
    if (ksize[axis] < 1 || strides[axis] < 1 || padding[axis] < 0) {
      throw ValueError("ksize and strides must be positive and padding not negative, but are ",
                       ksize, ", ", strides, " and ", padding);
    }
    __extension__ using Wide = __int128;
    int64_t& size = shape[axis + (data_format == "NCHW" ? 2 : 1)];
    const Wide covered = Wide{size - 1} * strides[axis] + ksize[axis] - 2 * Wide{padding[axis]};
    size = is_given ? output_size[axis] : std::clamp<Wide>(covered, 0, INT64_MAX);
    if (size < 1) throw ValueError("the output's height and width must be positive");
  }
  numel_of(shape);
  *out = MetaTensor(shape, x.dtype());
}

namespace kernels {

template <typename T>
void unpool(const Context& ctx, const Tensor& x, const Tensor& indices,
            const std::string& data_format, Tensor* out) {
  ctx.fill(0, out);
  if (x.numel() == 0) return;
  // Both formats are [planes, pixels, depth].
  const int64_t depth = data_format == "NHWC" ? x.dim(3) : 1;
  const int64_t planes = data_format == "NHWC" ? x.dim(0) : x.dim(0) * x.dim(1);
  const int64_t given = x.numel() / planes, pixels = out->numel() / planes / depth;
  const Tensor positions = ctx.contiguous(indices, DType::int64);
  parallel_for(planes, grain_for(given), [&](int64_t begin, int64_t end) {
    const int64_t* at = positions.data<int64_t>();
    const T* from = x.data<T>();
    for (int64_t plane = begin; plane < end; ++plane) {
      T* to = out->data<T>() + plane * pixels * depth;
      for (int64_t i = plane * given, channel = 0; i < (plane + 1) * given; ++i) {
        if (at[i] < 0 || at[i] >= pixels) {
          throw IndexError("indices must be in [0, ", pixels, "), but one is ", at[i]);
        }
        to[at[i] * depth + channel] = from[i];
        if (++channel == depth) channel = 0;
      }
    }
  });
}
OPWRIGHT_INSTANTIATE(unpool);

}  // namespace kernels
}  // namespace opwright
