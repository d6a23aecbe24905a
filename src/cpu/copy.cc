// Copying, adding, filling and reshaping, and the members of Tensor that may need a copy.
#include "cpu/copy.h"

#include "core/backends.h"
#include "core/strided.h"
#include "core/tensor_memory.h"
#include "cpu/transpose.h"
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
  bool computes;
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

void copy_tile(const CopyPlan& plan, size_t axis, const char* source, char* target, int64_t rows,
               int64_t columns) {
  const IntArray& from = plan.strides[0];
  const IntArray& to = plan.strides[1];
  if (!plan.computes && to.back() == 1 && plan.source_item >= 4) {
    const auto transpose =
        plan.source_item == 4 ? transpose_tile<uint32_t> : transpose_tile<uint64_t>;
    return transpose(source, from.back(), target, to[axis], rows, columns);
  }
  for (int64_t row = 0; row < rows; ++row) {
    plan.copy(source + row * plan.source_item, from.back(),
              target + row * to[axis] * plan.target_item, to.back(), columns);
  }
}

// For a source that is contiguous along `axis` and not along the last: goes tile by tile, so that
// each cache line is read once.
void copy_tiles(const CopyPlan& plan, size_t axis) {
  constexpr int64_t kTileRows = 256;
  constexpr int64_t kTileColumns = 64;
  const IntArray& from = plan.strides[0];
  const IntArray& to = plan.strides[1];
  const int64_t rows = plan.shape[axis];
  const int64_t columns = plan.shape.back();
  const int64_t bands = (rows + kTileRows - 1) / kTileRows;
  const int64_t across = (columns + kTileColumns - 1) / kTileColumns;
  Shape planes = plan.shape;
  planes[axis] = planes.back() = 1;
  const auto copy_range = [&](int64_t begin, int64_t end) {
    for (int64_t band = begin / across; band * across < end; ++band) {
      const int64_t row = band % bands * kTileRows;
      const int64_t source_at = offset_at(planes, from, band / bands) + row;
      const int64_t target_at = offset_at(planes, to, band / bands) + row * to[axis];
      const int64_t first = std::max<int64_t>(begin - band * across, 0) * kTileColumns;
      const int64_t last = std::min((end - band * across) * kTileColumns, columns);
      for (int64_t column = first; column < last; column += kTileColumns) {
        copy_tile(plan, axis, plan.source + (source_at + column * from.back()) * plan.source_item,
                  plan.target + (target_at + column * to.back()) * plan.target_item,
                  std::min(kTileRows, rows - row), std::min(kTileColumns, columns - column));
      }
    }
  };
  const int64_t tile = std::min(kTileRows, rows) * std::min(kTileColumns, columns);
  parallel_for(numel_of(planes) * bands * across, grain_for(tile), copy_range);
}

// For dense tensors on the CPU, of which the target is not empty.
void transfer(const Tensor& source, IntArray strides, const Tensor& target, bool adds) {
  CopyPlan plan{bytes_of(source),
                bytes_of(target),
                static_cast<int64_t>(size_of(source.dtype())),
                static_cast<int64_t>(size_of(target.dtype())),
                (adds ? row_add : row_copy)(source.dtype(), target.dtype()),
                adds || source.dtype() != target.dtype(),
                target.shape(),
                {std::move(strides), target.strides()}};
  merge_axes(plan.shape, plan.strides, 2);
  const IntArray& from = plan.strides[0];
  const size_t unit_axis = std::find(from.begin(), from.end(), 1) - from.begin();
  if (unit_axis + 1 < from.size() && from.back() != 0 && from.back() != 1) {
    copy_tiles(plan, unit_axis);
  } else {
    copy_rows(plan, target.numel());
  }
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
  IntArray strides = broadcast_strides(source, target->shape());
  if (target->numel() == 0 || target->place() == Place::meta()) return;
  if (is_device(source.place()) || is_device(target->place())) {
    return copy_with_device(source, target);
  }
  transfer(source, std::move(strides), *target, false);
}

void Context::add(const Tensor& source, Tensor* target) const {
  IntArray strides = broadcast_strides(source, target->shape());
  if (source.place() != Place::cpu() || target->place() != Place::cpu()) {
    throw NotImplementedError("Context::add takes only tensors on the CPU");
  }
  if (target->numel() > 0) transfer(source, std::move(strides), *target, true);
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

Tensor detail::filled(const MetaTensor& meta, Place place, Scalar value) {
  Tensor result = allocate(meta, place);
  Context(place).fill(value, &result);
  return result;
}

Tensor detail::repeated_zero(const MetaTensor& meta, Place place) {
  return filled({{}, meta.dtype()}, place, 0).as_strided(meta.shape(), IntArray(meta.rank(), 0));
}

Tensor detail::copy_of(const Tensor& tensor, Place place) {
  Tensor result = allocate(tensor.meta(), place);
  Context(place).copy(tensor, &result);
  return result;
}

Tensor detail::moved_to(const Tensor& tensor, Place place) {
  return !tensor || tensor.place() == place ? tensor : copy_of(tensor, place);
}

Scalar Tensor::item() const {
  if (state().proxy) throw_bad_read(state(), dtype());
  if (numel() != 1) throw ValueError("item needs one element, but the shape is ", shape());
  if (pattern()) return (pattern().size() ? values() : filled({{}, dtype()}, place(), 0)).item();
  if (is_device(place())) return moved_to(*this, Place::cpu()).item();
  const Context context(place());
  if (is_floating(dtype())) return *context.contiguous(*this, DType::float64).data<double>();
  const int64_t value = *context.contiguous(*this, DType::int64).data<int64_t>();
  return dtype() == DType::boolean ? Scalar(value != 0) : Scalar(value);
}

Tensor Tensor::sparse(const Pattern& pattern, const Tensor& values) {
  if (values.rank() == 0 || values.pattern() || values.dim(0) != pattern.size()) {
    throw ValueError("values must be dense with ", pattern.size(), " rows, but has shape ",
                     values.shape());
  }
  Shape shape = pattern.shape();
  shape.append(values.shape().begin() + 1, values.shape().end());
  const Tensor packed = Context(values.place()).contiguous(values);
  return relabel(packed, MetaTensor(shape, values.dtype(), pattern));
}

}  // namespace opwright
