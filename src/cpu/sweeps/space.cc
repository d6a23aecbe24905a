#include "cpu/sweeps/space.h"

#include "core/strided.h"
#include "opwright/context.h"

namespace opwright::detail::sweeps {

View View::zeros(DType dtype) {
  static double zero = 0;
  return {{}, reinterpret_cast<char*>(&zero), dtype};
}

Space::Space(const SweepCall& call)
    : call_sizes_(call.sizes), group_(call.sizes.op().shapes->group) {
  sizes_.fill(1);
  for (int axis = 0; axis < static_cast<int>(call.sizes.op().shapes->axes.size()); ++axis) {
    axis == group_ ? add_group(call, axis) : add_dim(axis, call.sizes[axis]);
  }
  for (int dim = 0; dim < rank_; ++dim) {
    single_dims_ |= DimSet{sizes_[dim] == 1} << dim;
    empty_dims_ |= DimSet{sizes_[dim] == 0} << dim;
  }
}

void Space::add_dim(int axis, int64_t size) {
  if (rank_ == kMostDims - 3) {
    throw ValueError("the inputs' strides need more than ", rank_, " loops; make them contiguous");
  }
  dims_[axis] |= 1 << rank_;
  sizes_[rank_++] = size;
}

void Space::add_group(const SweepCall& call, int axis) {
  const Op& op = call.sizes.op();
  const Shape& group = call.sizes.group();
  const auto merges = [&](int slower, int faster) {
    for (size_t i = 0; i < op.shapes->tensors.size(); ++i) {
      const bool is_input = i < op.inputs.size();
      const Tensor* tensor = is_input ? call.inputs[i] : call.outputs[i - op.inputs.size()];
      if (!tensor || !*tensor || (is_input && op.inputs[i].has(kShapeOnly))) continue;
      const ShapeSpec& spec = op.shapes->tensors[i];
      if (group_stride(*tensor, spec, slower) !=
          group_stride(*tensor, spec, faster) * group[faster]) {
        return false;
      }
    }
    return true;
  };
  for (int position = 0; position < static_cast<int>(group.size()); ++position) {
    if (group[position] == 1) continue;
    if (dims_[axis] && merges(group_positions_[rank_ - 1], position)) {
      sizes_[rank_ - 1] *= group[position];
    } else {
      add_dim(axis, group[position]);
    }
    group_positions_[rank_ - 1] = position;
  }
}

int64_t Space::group_stride(const Tensor& tensor, const ShapeSpec& spec, int position) const {
  int64_t before = -1, named = 0;
  for (int i = 0; i < spec.count; ++i) {
    if (spec.axes[i] == group_) {
      before = named;
    } else {
      named += !spec.continues(i);
    }
  }
  const int64_t lacking = call_sizes_.group().size() - (tensor.rank() - named);
  if (before < 0 || position < lacking) return 0;
  const int64_t axis = before + position - lacking;
  return tensor.shape()[axis] == 1 ? 0 : tensor.strides()[axis];
}

DimSet Space::dims_of(AxisSet axes) const {
  DimSet dims = 0;
  for (; axes; axes &= axes - 1) dims |= dims_[__builtin_ctz(axes)];
  return dims;
}

DimSet Space::dims_of(const View& view) const {
  DimSet dims = 0;
  for (int dim = 0; dim < rank_; ++dim) dims |= DimSet{view.strides[dim] != 0} << dim;
  return dims;
}

int64_t Space::points(DimSet dims, const PerDim& extents) const {
  int64_t count = 1;
  bool overflows = false;
  for (; dims; dims &= dims - 1) {
    const int64_t extent = extents[__builtin_ctz(dims)];
    if (extent == 0) return 0;
    overflows |= __builtin_mul_overflow(count, extent, &count);
  }
  if (overflows || count > INT64_MAX / 1024) throw ValueError("the axes have too many positions");
  return count;
}

View Space::view_of(const Tensor& tensor, const ShapeSpec& spec) const {
  View view{tensor, bytes_of(tensor), tensor.dtype()};
  int64_t named = 0;
  for (int i = 0; i < spec.count; ++i) named += spec.axes[i] != group_ && !spec.continues(i);
  int64_t memory_axis = tensor.rank(), stride = 0;
  for (int i = spec.count - 1; i >= 0; --i) {
    if (spec.axes[i] == group_) {
      memory_axis -= tensor.rank() - named;
      for (DimSet dims = dims_[group_]; dims; dims &= dims - 1) {
        const int dim = __builtin_ctz(dims);
        view.strides[dim] = group_stride(tensor, spec, group_positions_[dim]);
      }
      continue;
    }
    if (i + 1 == spec.count || !spec.continues(i + 1)) stride = tensor.strides()[--memory_axis];
    const int dim = dim_of(spec.axes[i]);
    view.strides[dim] = sizes_[dim] == 1 ? 0 : stride;
    stride *= sizes_[dim];
  }
  return view;
}

PerDim Space::packed_strides(DimSet dims, const PerDim& extents, int fastest) const {
  PerDim strides{};
  int64_t stride = 1;
  const auto take = [&](int dim) {
    if (!has_dim(dims, dim) || extents[dim] == 1) return;
    strides[dim] = stride;
    stride *= extents[dim];
  };
  take(fastest);
  for (int dim = rank_ - 1; dim >= 0; --dim) {
    if (dim != fastest) take(dim);
  }
  return strides;
}

View Space::new_view(DimSet dims, DType dtype, int fastest, int64_t copies) const {
  const Tensor memory = Tensor::empty({copies * points(dims)}, dtype);
  return {memory, bytes_of(memory), dtype, packed_strides(dims, sizes_, fastest)};
}

void Space::copy(const View& source, const View& target, bool adds) const {
  if (target.tensor.numel() == 0) return;
  Shape shape;
  IntArray from, to;
  for (DimSet dims = dims_of(target); dims; dims &= dims - 1) {
    const int dim = __builtin_ctz(dims);
    shape.push_back(sizes_[dim]);
    from.push_back(source.strides[dim]);
    to.push_back(target.strides[dim]);
  }
  const int64_t offset =
      (target.data - bytes_of(target.tensor)) / static_cast<int64_t>(size_of(target.dtype));
  Tensor elements = target.tensor.as_strided(shape, to, offset);
  const Tensor values = source.tensor.as_strided(shape, from);
  adds ? Context().add(values, &elements) : Context().copy(values, &elements);
}

}  // namespace opwright::detail::sweeps
