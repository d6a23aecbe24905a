// Convolution in 2-d and 3-d as matrix products: for each image and group, the filters times the
// patches. Depthwise filters, and float32 filters of many channels, have quicker ways of their own.
#include "ops/common/op.h"
#include "ops/sliding_windows/depthwise.h"
#include "ops/sliding_windows/direct.h"
#include "ops/sliding_windows/integers.h"
#include "ops/sliding_windows/patches.h"
#include "opwright/dygraph_grad_functions.h"
#include "opwright/gemm.h"

namespace opwright {

namespace {

DType convolved_dtype(In input, In filter) {
  expect_alike("input", input, "filter", filter);
  return promote(input.dtype(), filter.dtype());
}

}  // namespace

void infer_meta::ConvInferMeta(In input, In filter, const IntArray& strides,
                               const IntArray& paddings, const std::string& padding_algorithm,
                               const IntArray& dilations, int groups,
                               const std::string& data_format, Out out) {
  const DType dtype = convolved_dtype(input, filter);
  const Sliding sliding = read_convolution(2, input.shape(), filter.shape(), strides, paddings,
                                           padding_algorithm, dilations, groups, data_format);
  *out = MetaTensor(sliding.out.shape(), dtype);
}

void infer_meta::Conv3DInferMeta(In input, In filter, const IntArray& strides,
                                 const IntArray& paddings, const std::string& padding_algorithm,
                                 int groups, const IntArray& dilations,
                                 const std::string& data_format, Out out) {
  const DType dtype = convolved_dtype(input, filter);
  const Sliding sliding = read_convolution(3, input.shape(), filter.shape(), strides, paddings,
                                           padding_algorithm, dilations, groups, data_format);
  const int64_t batch = input.dim(0), filters = filter.dim(0), depth = sliding.layers.count;
  const int64_t height = sliding.rows.count, width = sliding.columns.count;
  *out = MetaTensor(sliding.in.channels_last ? Shape{batch, depth, height, width, filters}
                                             : Shape{batch, filters, depth, height, width},
                    dtype);
}

void infer_meta::ConvGradInferMeta(In input, In filter, Out input_grad, Out filter_grad) {
  expect_floating("input", input);
  expect_floating("filter", filter);
  *input_grad = input;
  *filter_grad = filter;
}

namespace kernels {
namespace {

// A view of the images in NCHW, or of the volumes in NCDHW.
Tensor channels_first(const Tensor& images, const Sliding& sliding) {
  if (!sliding.in.channels_last) return images;
  const IntArray order = images.rank() == 4 ? IntArray{0, 3, 1, 2} : IntArray{0, 4, 1, 2, 3};
  return images.as_strided(permuted(images.shape(), order), permuted(images.strides(), order));
}

// Calls write(result) for a contiguous NCHW tensor, which then reaches `images`.
template <typename Write>
void write_channels_first(const Context& ctx, const Sliding& sliding, Tensor* images, Write write) {
  Tensor target = channels_first(*images, sliding);
  if (target.is_contiguous()) return write(target);
  Tensor buffer = ctx.empty(target.shape(), target.dtype());
  write(buffer);
  ctx.copy(buffer, &target);
}

// The products, on NCHW data that is not empty. A part is one group of one image.
template <typename T>
class Convolution {
 public:
  Convolution(const Context& ctx, const Sliding& sliding, int64_t groups)
      : ctx_(ctx),
        patches_(sliding, sliding.in.channels / groups),
        out_(sliding.out),
        groups_(groups),
        filters_(out_.channels / groups),
        taps_(sliding.in.channels / groups * sliding.taps()),
        positions_(out_.height * out_.width),
        part_size_(sliding.in.channels / groups * sliding.in.height * sliding.in.width) {
    // A band's patches should stay in the cache, but be wide enough for an efficient product.
    const int64_t positions = std::max<int64_t>((1 << 16) / taps_, 256);
    bands_ = std::clamp<int64_t>(positions_ / positions, 1, out_.height);
    band_rows_ = (out_.height + bands_ - 1) / bands_;
    bands_ = (out_.height + band_rows_ - 1) / band_rows_;
    band_work_ = numel_of({taps_, band_rows_, out_.width}) * (1 + filters_ / 32);
  }

  void forward(const T* input, const T* filter, T* out) const {
    parallel_for(
        out_.batch * groups_ * bands_, grain_for(band_work_), [&](int64_t begin, int64_t end) {
          Tensor scratch = band_scratch();
          for (int64_t task = begin; task < end; ++task) {
            const int64_t part = task / bands_;
            const Span band = band_at(task % bands_);
            gemm<T>(filters_, band.size() * out_.width, taps_, 1,
                    {filter + filter_offset(part), taps_}, patches_of(input, part, band, scratch),
                    0, out + out_offset(part, band), positions_);
          }
        });
  }

  // Bands overlap on the input, so one thread takes a whole part.
  void input_grad(const T* filter, const T* out_grad, T* result) const {
    parallel_for(out_.batch * groups_, grain_for(band_work_ * bands_),
                 [&](int64_t begin, int64_t end) {
                   Tensor scratch = band_scratch();
                   for (int64_t part = begin; part < end; ++part) {
                     const Matrix<T> weights{filter + filter_offset(part), taps_, true};
                     T* planes = result + part * part_size_;
                     const auto multiply = [&](Span band, T* matrix) {
                       const int64_t width = band.size() * out_.width;
                       gemm<T>(taps_, width, filters_, 1, weights,
                               {out_grad + out_offset(part, band), positions_}, 0, matrix, width);
                     };
                     if (patches_.are_the_input()) {
                       multiply({0, out_.height}, planes);
                       continue;
                     }
                     std::fill_n(planes, part_size_, 0);
                     for (int64_t index = 0; index < bands_; ++index) {
                       multiply(band_at(index), scratch.data<T>());
                       patches_.add_back(scratch.data<T>(), band_at(index), planes);
                     }
                   }
                 });
  }

  // The batch is dealt into shares that are summed apart. Their number depends on the shapes alone,
  // so the order of the additions does not depend on the threads.
  void filter_grad(const T* input, const T* out_grad, Tensor* result) const {
    const int64_t shares =
        std::clamp<int64_t>((1 << 20) / result->numel(), 1, std::min<int64_t>(out_.batch, 16));
    Tensor total = ctx_.reshape(*result, {1, result->numel()});
    Tensor sums = shares > 1 ? ctx_.empty({shares, result->numel()}, result->dtype()) : total;
    const int64_t grain = grain_for(band_work_ * bands_ * (out_.batch / shares));
    parallel_for(shares * groups_, grain, [&](int64_t begin, int64_t end) {
      Tensor scratch = band_scratch();
      for (int64_t task = begin; task < end; ++task) {
        T* sum = sums.data<T>() + task * filters_ * taps_;
        RunningSum<T> running(sum, filters_ * taps_);
        for (int64_t part = task; part < out_.batch * groups_; part += shares * groups_) {
          for (int64_t index = 0; index < bands_; ++index) {
            const Span band = band_at(index);
            Matrix<T> patches = patches_of(input, part, band, scratch);
            patches.transposed = true;
            gemm<T>(filters_, taps_, band.size() * out_.width, 1,
                    {out_grad + out_offset(part, band), positions_}, patches,
                    part == task && index == 0 ? 0 : 1, sum, taps_);
            running.count_term();
          }
        }
        running.finish();
      }
    });
    if (shares > 1) ctx_.sum_to(sums, &total);
  }

 private:
  Span band_at(int64_t index) const {
    return {index * band_rows_, std::min((index + 1) * band_rows_, out_.height)};
  }
  int64_t filter_offset(int64_t part) const { return part % groups_ * filters_ * taps_; }
  int64_t out_offset(int64_t part, Span band) const {
    return part * filters_ * positions_ + band.begin * out_.width;
  }
  Tensor band_scratch() const {
    return patches_.are_the_input() ? Tensor()
                                    : ctx_.empty({taps_, band_rows_, out_.width}, dtype_of<T>);
  }

  Matrix<T> patches_of(const T* input, int64_t part, Span band, Tensor& scratch) const {
    const T* planes = input + part * part_size_;
    if (patches_.are_the_input()) return {planes + band.begin * out_.width, positions_};
    patches_.gather(planes, band, scratch.data<T>());
    return {scratch.data<T>(), band.size() * out_.width};
  }

  const Context& ctx_;
  const Patches<T> patches_;
  const Images out_;
  const int64_t groups_;
  const int64_t filters_;    // in a group
  const int64_t taps_;       // the elements of a filter
  const int64_t positions_;  // in a plane of the output
  const int64_t part_size_;  // on the input
  int64_t bands_;
  int64_t band_rows_;
  int64_t band_work_;  // about as costly as copying this many elements
};

}  // namespace

template <typename T>
void conv2d(const Context& ctx, const Tensor& input, const Tensor& filter, const IntArray& strides,
            const IntArray& paddings, const std::string& padding_algorithm,
            const IntArray& dilations, int groups, const std::string& data_format, Tensor* out) {
  if (input.numel() == 0 || out->numel() == 0) return ctx.fill(0, out);
  const Sliding sliding =
      read_convolution(input.rank() - 2, input.shape(), filter.shape(), strides, paddings,
                       padding_algorithm, dilations, groups, data_format);
  if constexpr (std::is_integral_v<T>) {
    convolve_integers(sliding, groups, input.data<T>(), filter.data<T>(), out->data<T>());
  } else if (Depthwise<T>::suits(sliding, groups)) {
    Depthwise<T>(ctx, sliding).forward(input, filter, out);
  } else if (std::is_same_v<T, float> && direct::suits(sliding, groups)) {
    direct::forward(ctx, sliding, groups, input, filter, out);
  } else {
    const Tensor images = ctx.contiguous(channels_first(input, sliding));
    write_channels_first(ctx, sliding, out, [&](Tensor& result) {
      Convolution<T>(ctx, sliding, groups)
          .forward(images.data<T>(), filter.data<T>(), result.data<T>());
    });
  }
}
OPWRIGHT_INSTANTIATE(conv2d);

template <typename T>
void conv2d_grad(const Context& ctx, const Tensor& input, const Tensor& filter,
                 const Tensor& out_grad, const IntArray& strides, const IntArray& paddings,
                 const std::string& padding_algorithm, const IntArray& dilations, int groups,
                 const std::string& data_format, Tensor* input_grad, Tensor* filter_grad) {
  if (input.numel() == 0 || out_grad.numel() == 0) {
    if (input_grad) ctx.fill(0, input_grad);
    if (filter_grad) ctx.fill(0, filter_grad);
    return;
  }
  const Sliding sliding =
      read_convolution(input.rank() - 2, input.shape(), filter.shape(), strides, paddings,
                       padding_algorithm, dilations, groups, data_format);
  if (Depthwise<T>::suits(sliding, groups)) {
    return Depthwise<T>(ctx, sliding).backward(input, filter, out_grad, input_grad, filter_grad);
  }
  if (std::is_same_v<T, float> && direct::suits(sliding, groups)) {
    if (input_grad) direct::input_grad(ctx, sliding, groups, filter, out_grad, input_grad);
    if (filter_grad) direct::filter_grad(ctx, sliding, groups, input, out_grad, filter_grad);
    return;
  }
  const Tensor g = ctx.contiguous(channels_first(out_grad, sliding));
  const Tensor images = filter_grad ? ctx.contiguous(channels_first(input, sliding)) : Tensor();
  const Convolution<T> convolution(ctx, sliding, groups);
  if (input_grad) {
    write_channels_first(ctx, sliding, input_grad, [&](Tensor& result) {
      convolution.input_grad(filter.data<T>(), g.data<T>(), result.data<T>());
    });
  }
  if (filter_grad) convolution.filter_grad(images.data<T>(), g.data<T>(), filter_grad);
}
OPWRIGHT_INSTANTIATE(conv2d_grad);

// Those two go by the rank of the input, so they take volumes as well.
template <typename T>
void conv3d(const Context& ctx, const Tensor& input, const Tensor& filter, const IntArray& strides,
            const IntArray& paddings, const std::string& padding_algorithm, int groups,
            const IntArray& dilations, const std::string& data_format, Tensor* out) {
  conv2d<T>(ctx, input, filter, strides, paddings, padding_algorithm, dilations, groups,
            data_format, out);
}
OPWRIGHT_INSTANTIATE(conv3d);

template <typename T>
void conv3d_grad(const Context& ctx, const Tensor& input, const Tensor& filter,
                 const Tensor& out_grad, const IntArray& strides, const IntArray& paddings,
                 const std::string& padding_algorithm, int groups, const IntArray& dilations,
                 const std::string& data_format, Tensor* input_grad, Tensor* filter_grad) {
  conv2d_grad<T>(ctx, input, filter, out_grad, strides, paddings, padding_algorithm, dilations,
                 groups, data_format, input_grad, filter_grad);
}
OPWRIGHT_INSTANTIATE(conv3d_grad);

}  // namespace kernels

namespace {

// A convolution is linear in each operand, so every order is made of itself and its first gradient.
template <typename Convolve, typename Differentiate>
void differentiate_again(const Convolve& convolve, const Differentiate& differentiate,
                         const Tensor& input, const Tensor& filter, const Tensor& grad_out,
                         const Tensor& grad_input_grad, const Tensor& grad_filter_grad,
                         Tensor* input_grad, Tensor* filter_grad, Tensor* grad_out_grad) {
  // Each operand's gradient depends on the other operand, and on its own only for the shape.
  differentiate(grad_input_grad ? grad_input_grad : input.detach(),
                grad_filter_grad ? grad_filter_grad : filter.detach(),
                grad_filter_grad ? input_grad : nullptr, grad_input_grad ? filter_grad : nullptr);
  if (grad_out_grad && grad_input_grad) *grad_out_grad = convolve(grad_input_grad, filter);
  if (grad_out_grad && grad_filter_grad) {
    const Tensor term = convolve(input, grad_filter_grad);
    *grad_out_grad = grad_input_grad ? *grad_out_grad + term : term;
  }

  const auto zeros_unless_set = [](Tensor* gradient, const Tensor& like) {
    if (gradient && !*gradient) *gradient = zeros(like.shape(), like);
  };
  zeros_unless_set(input_grad, input);
  zeros_unless_set(filter_grad, filter);
  zeros_unless_set(grad_out_grad, grad_out);
}

}  // namespace

void composite::conv2d_grad_grad(const Tensor& input, const Tensor& filter, const Tensor& grad_out,
                                 const Tensor& grad_input_grad, const Tensor& grad_filter_grad,
                                 const IntArray& strides, const IntArray& paddings,
                                 const std::string& padding_algorithm, const IntArray& dilations,
                                 int groups, const std::string& data_format, Tensor* input_grad,
                                 Tensor* filter_grad, Tensor* grad_out_grad) {
  differentiate_again(
      [&](const Tensor& images, const Tensor& weights) {
        return ops::conv2d(images, weights, strides, paddings, padding_algorithm, dilations, groups,
                           data_format);
      },
      [&](const Tensor& images, const Tensor& weights, Tensor* of_images, Tensor* of_weights) {
        ops::conv2d_grad(images, weights, grad_out, strides, paddings, padding_algorithm, dilations,
                         groups, data_format, of_images, of_weights);
      },
      input, filter, grad_out, grad_input_grad, grad_filter_grad, input_grad, filter_grad,
      grad_out_grad);
}

void composite::conv3d_double_grad(const Tensor& input, const Tensor& filter,
                                   const Tensor& grad_out, const Tensor& grad_input_grad,
                                   const Tensor& grad_filter_grad, const IntArray& strides,
                                   const IntArray& paddings, const std::string& padding_algorithm,
                                   int groups, const IntArray& dilations,
                                   const std::string& data_format, Tensor* input_grad,
                                   Tensor* filter_grad, Tensor* grad_out_grad) {
  differentiate_again(
      [&](const Tensor& images, const Tensor& weights) {
        return ops::conv3d(images, weights, strides, paddings, padding_algorithm, groups, dilations,
                           data_format);
      },
      [&](const Tensor& images, const Tensor& weights, Tensor* of_images, Tensor* of_weights) {
        ops::conv3d_grad(images, weights, grad_out, strides, paddings, padding_algorithm, groups,
                         dilations, data_format, of_images, of_weights);
      },
      input, filter, grad_out, grad_input_grad, grad_filter_grad, input_grad, filter_grad,
      grad_out_grad);
}

}  // namespace opwright
