#include "ops/common/broadcast.h"
#include "ops/common/op.h"
#include "ops/common/picks.h"
#include "ops/indexing/masks.h"

namespace opwright {
namespace {

Shape broadcast_indices(const Shape& earlier, const Shape& next) {
  try {
    return broadcast_shapes(earlier, next);
  } catch (const ValueError&) {
    throw IndexError("indices of shapes ", earlier, " and ", next, " cannot be broadcast together");
  }
}

void expect_to_fill(const Shape& value, const Shape& selected) {
  if (broadcasts_to(value, selected)) return;
  throw ValueError("value has shape ", value, ", which cannot be broadcast to ", selected);
}

struct Selected {
  Picks picks;
  Shape shape;
};

// A mask is one index into its axes merged.
Selected select_by(const Context& ctx, const Shape& shape, const TensorList& indices) {
  Tensor rows;
  int64_t axis = 0, size = 1;
  for (const Tensor& index : indices) {
    const bool is_mask = index.dtype() == DType::boolean;
    const int64_t extent = is_mask ? index.numel() : shape[axis];
    Tensor next =
        is_mask ? positions_of_nonzeros(ctx, index) : picks_along(ctx, shape, index, axis).rows;
    axis += is_mask ? index.rank() : 1;
    size = numel_of({size, extent});
    if (rows) {
      const Shape common = broadcast_indices(rows.shape(), next.shape());
      rows = broadcast_to(ctx, rows, common);
      next = broadcast_to(ctx, next, common);
      const int64_t* major = rows.data<int64_t>();
      int64_t* minor = next.data<int64_t>();
      for (int64_t k = 0, count = next.numel(); k < count; ++k) minor[k] += major[k] * extent;
    }
    rows = next;
  }
  Shape result = rows.shape();
  result.append(shape.begin() + axis, shape.end());
  return {{{1, size, numel_of(Shape(shape.begin() + axis, shape.end()))}, rows}, result};
}

}  // namespace

void infer_meta::IndexGetInferMeta(In x, const MetaTensorList& indices, Out out) {
  if (indices.empty()) throw ValueError("indices must hold at least one tensor");
  Shape shape;
  const int64_t* sizes = x.shape().begin();
  bool has_mask = false;
  for (In index : indices) {
    const bool is_mask = index.dtype() == DType::boolean;
    const int64_t axes = is_mask ? index.rank() : 1;
    if (axes > x.shape().end() - sizes) {
      throw IndexError("indices cover more axes than x has, whose shape is ", x.shape());
    }
    if (!is_mask) {
      expect_indices("indices", index);
      shape = broadcast_indices(shape, index.shape());
    } else if (index.shape() != Shape(sizes, sizes + axes)) {
      throw IndexError("a mask of shape ", index.shape(), " does not fit shape ", x.shape(),
                       " at axis ", sizes - x.shape().begin());
    }
    has_mask |= is_mask;
    sizes += axes;
  }
  shape.append(sizes, x.shape().end());
  *out = has_mask ? MetaTensor::deferred(x.dtype()) : MetaTensor(shape, x.dtype());
}

void infer_meta::IndexGetGradInferMeta(In x, const MetaTensorList& indices, In out_grad,
                                       Out x_grad) {
  expect_floating("x", x);
  IndexGetInferMeta(x, indices, x_grad);
  if (!x_grad->is_deferred()) expect_shape("out_grad", out_grad, x_grad->shape());
  *x_grad = x;
}

void infer_meta::IndexPutInferMeta(In x, const MetaTensorList& indices, In value, Out out) {
  IndexGetInferMeta(x, indices, out);
  if (!out->is_deferred()) expect_to_fill(value.shape(), out->shape());
  expect_same_kind("value", value, "x", x);
  *out = x;
}

namespace kernels {

template <typename T>
void index_get(const Context& ctx, const Tensor& x, const TensorList& indices, Tensor* out) {
  const Selected selected = select_by(ctx, x.shape(), indices);
  if (!*out) *out = ctx.empty(selected.shape, x.dtype());
  read_picks<T>(selected.picks, x, out);
}
OPWRIGHT_INSTANTIATE(index_get);

template <typename T>
void index_get_grad(const Context& ctx, const TensorList& indices, const Tensor& out_grad,
                    Tensor* x_grad) {
  const Selected selected = select_by(ctx, x_grad->shape(), indices);
  expect_shape("out_grad", out_grad.meta(), selected.shape);
  add_picks_to_zeros<T>(ctx, selected.picks, out_grad, x_grad);
}
OPWRIGHT_INSTANTIATE(index_get_grad);

template <typename T>
void index_put(const Context& ctx, const Tensor& x, const TensorList& indices, const Tensor& value,
               bool accumulate, Tensor* out) {
  const Selected selected = select_by(ctx, x.shape(), indices);
  expect_to_fill(value.shape(), selected.shape);
  if (out->numel() == 0) return;
  if (out->data<T>() != x.data<T>()) ctx.copy(x, out);
  // An input that overlaps the output arrives as a copy, unless it has the very same elements.
  const Tensor values = value.data<T>() == out->data<T>()
                            ? copy_of(ctx, value, selected.shape)
                            : broadcast_to(ctx, value, selected.shape);
  const auto assigned = [](auto, auto given) { return given; };
  if (!accumulate) {
    write_picks<T>(selected.picks, values, assigned, out);
  } else if constexpr (is_16bit(dtype_of<T>)) {
    // Only the picked elements of `sums` are ever touched.
    Tensor sums = ctx.empty(out->shape(), DType::float32);
    Tensor picked = ctx.empty(selected.shape, out->dtype());
    read_picks<T>(selected.picks, *out, &picked);
    Tensor wide = ctx.contiguous(picked, DType::float32);
    write_picks<float>(selected.picks, wide, assigned, &sums);
    add_picks<float>(selected.picks, ctx.contiguous(values, DType::float32), &sums);
    read_picks<float>(selected.picks, sums, &wide);
    write_picks<T>(selected.picks, ctx.contiguous(wide, out->dtype()), assigned, out);
  } else {
    add_picks<T>(selected.picks, values, out);
  }
}
OPWRIGHT_INSTANTIATE(index_put);

}  // namespace kernels
}  // namespace opwright
