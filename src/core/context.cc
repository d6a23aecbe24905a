// Copying, filling and reshaping.
#include "opwright/context.h"

#include "core/strided.h"
#include "core/tensor_internals.h"
#include "opwright/parallel.h"

namespace opwright {
namespace {

using namespace detail;

struct CopyPlan {
  const char* source;
  char* target;
  int64_t source_item;
  int64_t target_item;
  RowCopy copy;
  Shape shape;
  IntArray strides[2];  // the source's, then the target's
};

void copy_rows(const CopyPlan& plan, int64_t numel) {
  const IntArray& from = plan.strides[0];
  const IntArray& to = plan.strides[1];
  const bool packed = plan.shape.size() == 1 ? to[0] == 1 : to == contiguous_strides(plan.shape);
  parallel_for(numel, 2 * grain_for(1), [&](int64_t begin, int64_t end) {
    for_each_row(
        plan.shape, from, begin, end - begin, [&](int64_t at, int64_t done, int64_t count) {
          const int64_t target_at = packed ? begin + done : offset_at(plan.shape, to, begin + done);
          plan.copy(plan.source + at * plan.source_item, from.back(),
                    plan.target + target_at * plan.target_item, to.back(), count);
        });
  });
}

// For a source that is contiguous along `axis` and not along the last: goes tile by tile, so that
// each cache line is read once.
void copy_tiles(const CopyPlan& plan, size_t axis) {
  constexpr int64_t kTileRows = 32;
  constexpr int64_t kTileColumns = 128;
  const IntArray& from = plan.strides[0];
  const IntArray& to = plan.strides[1];
  const int64_t rows = plan.shape[axis];
  const int64_t columns = plan.shape.back();
  const int64_t bands = (rows + kTileRows - 1) / kTileRows;
  Shape planes = plan.shape;
  planes[axis] = planes.back() = 1;
  const auto copy_bands = [&](int64_t begin, int64_t end) {
    for (int64_t band = begin; band < end; ++band) {
      const int64_t from_plane = offset_at(planes, from, band / bands);
      const int64_t to_plane = offset_at(planes, to, band / bands);
      const int64_t first_row = band % bands * kTileRows;
      for (int64_t column = 0; column < columns; column += kTileColumns) {
        for (int64_t row = first_row; row < std::min(rows, first_row + kTileRows); ++row) {
          const int64_t source_at = from_plane + row * from[axis] + column * from.back();
          const int64_t target_at = to_plane + row * to[axis] + column * to.back();
          plan.copy(plan.source + source_at * plan.source_item, from.back(),
                    plan.target + target_at * plan.target_item, to.back(),
                    std::min(kTileColumns, columns - column));
        }
      }
    }
  };
  parallel_for(numel_of(planes) * bands, grain_for(kTileRows * columns), copy_bands);
}

// The strides that show the same elements in `shape`, if there are any.
bool strides_for_view(const Tensor& tensor, const Shape& shape, IntArray* strides) {
  *strides = contiguous_strides(shape);
  if (tensor.is_contiguous()) return true;
  // Each merged axis is an evenly spaced run, which new axes may split but not cross.
  Shape runs = tensor.shape();
  IntArray steps = tensor.strides();
  merge_axes(runs, &steps, 1);
  size_t axis = shape.size();
  for (size_t run = runs.size(); run-- > 0;) {
    int64_t covered = 1;
    while (covered < runs[run] && axis > 0) {
      --axis;
      (*strides)[axis] = steps[run] * covered;
      covered *= shape[axis];
    }
    if (covered != runs[run]) return false;
  }
  return true;
}

}  // namespace

void Context::copy(const Tensor& source, Tensor* target) const {
  if (target->pattern() && target->pattern().same_positions(source.pattern())) {
    Tensor values = target->values();
    return copy(source.values(), &values);
  }
  CopyPlan plan;
  plan.shape = target->shape();
  plan.strides[0] = broadcast_strides(source, plan.shape);
  if (target->numel() == 0 || target->place() == Place::meta()) return;
  plan.source = bytes_of(source);
  plan.target = bytes_of(*target);
  plan.source_item = size_of(source.dtype());
  plan.target_item = size_of(target->dtype());
  plan.copy = row_copy(source.dtype(), target->dtype());
  plan.strides[1] = target->strides();
  merge_axes(plan.shape, plan.strides, 2);
  const IntArray& from = plan.strides[0];
  const size_t unit_axis = std::find(from.begin(), from.end(), 1) - from.begin();
  if (unit_axis + 1 < from.size() && from.back() != 0 && from.back() != 1) {
    copy_tiles(plan, unit_axis);
  } else {
    copy_rows(plan, target->numel());
  }
}

void Context::fill(Scalar value, Tensor* target) const {
  Tensor number = Tensor::empty({}, value.is_floating() ? DType::float64 : DType::int64);
  if (value.is_floating()) {
    *number.data<double>() = value.to<double>();
  } else {
    *number.data<int64_t>() = value.to<int64_t>();
  }
  Tensor elements = target->pattern() ? target->values() : *target;
  copy(number, &elements);
}

Tensor Context::zeros(const Shape& shape, DType dtype) const {
  Tensor result = empty(shape, dtype);
  fill(0, &result);
  return result;
}

Tensor Context::contiguous(const Tensor& tensor, DType dtype) const {
  if (dtype == DType::undefined) dtype = tensor.dtype();
  if (!tensor || (tensor.is_contiguous() && tensor.dtype() == dtype)) return tensor;
  Tensor result = allocate(tensor.meta().with_dtype(dtype), tensor.place());
  copy(tensor, &result);
  return result;
}

Tensor Context::reshape(const Tensor& tensor, const Shape& shape) const {
  if (numel_of(shape) != tensor.numel()) {
    throw ValueError("shape ", tensor.shape(), " cannot be reshaped to ", shape);
  }
  IntArray strides;
  if (strides_for_view(tensor, shape, &strides)) return tensor.as_strided(shape, strides);
  Tensor result = Tensor::empty(shape, tensor.dtype(), tensor.place());
  Tensor as_before = result.as_strided(tensor.shape(), contiguous_strides(tensor.shape()));
  copy(tensor, &as_before);
  return result;
}

}  // namespace opwright
