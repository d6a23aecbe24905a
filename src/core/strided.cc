#include "core/strided.h"

#include <cstring>

#include "opwright/detail/half.h"
#include "opwright/vectorized.h"

namespace opwright::detail {
namespace {

// Another library's bools may be any byte, so they are read as bytes.
template <typename From>
using Loaded = std::conditional_t<std::is_same_v<From, bool>, uint8_t, From>;

template <typename To, typename From>
To convert_loaded(Loaded<From> value) {
  if constexpr (std::is_same_v<From, bool> && std::is_floating_point_v<To>) {
    // Through an int, as a bool would become a branch.
    return static_cast<To>(std::min<int>(value, 1));
  } else if constexpr (std::is_same_v<From, bool>) {
    return convert_element<To>(value != 0);
  } else {
    return convert_element<To>(value);
  }
}

template <typename From, typename To>
void copy_row(const char* source_bytes, int64_t source_stride, char* target_bytes,
              int64_t target_stride, int64_t count) {
  const auto* source = reinterpret_cast<const Loaded<From>*>(source_bytes);
  auto* target = reinterpret_cast<To*>(target_bytes);
  if (target_stride == 1 && source_stride == 0) {
    std::fill_n(target, count, convert_loaded<To, From>(*source));
  } else if (target_stride != 1 || source_stride != 1) {
    for (int64_t i = 0; i < count; ++i) {
      target[i * target_stride] = convert_loaded<To, From>(source[i * source_stride]);
    }
  } else if constexpr (std::is_same_v<Loaded<From>, To> && !std::is_same_v<From, bool>) {
    std::memmove(target, source, count * sizeof(To));
  } else {
    const auto convert = [=] {
      OPWRIGHT_INDEPENDENT
      for (int64_t i = 0; i < count; ++i) target[i] = convert_loaded<To, From>(source[i]);
    };
    if constexpr (std::is_same_v<From, float> || std::is_same_v<To, float>) {
      vectorized(convert);
    } else {
      convert();
    }
  }
}

#define TO(id, name, T, ...) copy_row<From, T>,
template <typename From>
constexpr RowCopy kCopiesFrom[] = {nullptr, OPWRIGHT_DTYPE_TABLE(TO)};

#define FROM(id, name, T, ...) kCopiesFrom<T>,
constexpr const RowCopy* kCopies[] = {nullptr, OPWRIGHT_DTYPE_TABLE(FROM)};

template <typename From, typename To>
void add_row(const char* source_bytes, int64_t source_stride, char* target_bytes,
             int64_t target_stride, int64_t count) {
  using Sum = std::conditional_t<sizeof(From) == 8 || sizeof(To) == 8, double, float>;
  const auto* source = reinterpret_cast<const From*>(source_bytes);
  auto* target = reinterpret_cast<To*>(target_bytes);
  const auto add = [](To& total, From value) {
    total = convert_element<To>(convert_element<Sum>(total) + convert_element<Sum>(value));
  };
  if (target_stride != 1 || source_stride != 1) {
    for (int64_t i = 0; i < count; ++i) add(target[i * target_stride], source[i * source_stride]);
    return;
  }
  vectorized([=] {
    OPWRIGHT_INDEPENDENT
    for (int64_t i = 0; i < count; ++i) add(target[i], source[i]);
  });
}

template <typename From, typename To>
constexpr RowCopy add_for() {
  if constexpr (is_floating(dtype_of<From>) && is_floating(dtype_of<To>)) return add_row<From, To>;
  return nullptr;
}

#define ADD_TO(id, name, T, ...) add_for<From, T>(),
template <typename From>
constexpr RowCopy kAddsFrom[] = {nullptr, OPWRIGHT_DTYPE_TABLE(ADD_TO)};

#define ADD_FROM(id, name, T, ...) kAddsFrom<T>,
constexpr const RowCopy* kAdds[] = {nullptr, OPWRIGHT_DTYPE_TABLE(ADD_FROM)};

}  // namespace

RowCopy row_add(DType source, DType target) {
  if (is_floating(source) && is_floating(target)) {
    return kAdds[static_cast<int>(source)][static_cast<int>(target)];
  }
  throw TypeError("only floats can be added up, but these are ", source, " and ", target);
}

RowCopy row_copy(DType source, DType target) {
  return kCopies[static_cast<int>(source)][static_cast<int>(target)];
}

IntArray broadcast_strides(const Tensor& tensor, const Shape& shape) {
  if (!broadcasts_to(tensor.shape(), shape)) {
    throw ValueError("shape ", tensor.shape(), " cannot be broadcast to ", shape);
  }
  IntArray strides(shape.size(), 0);
  int64_t* tail = strides.end() - tensor.rank();
  for (int64_t i = 0; i < tensor.rank(); ++i) {
    if (tensor.shape()[i] != 1) tail[i] = tensor.strides()[i];
  }
  return strides;
}

void merge_axes(Shape& shape, IntArray* strides, size_t count) {
  size_t kept = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const bool merges = kept > 0 && std::all_of(strides, strides + count, [&](const IntArray& s) {
                          return s[kept - 1] == s[axis] * shape[axis];
                        });
    if (merges) {
      shape[kept - 1] *= shape[axis];
    } else {
      shape[kept++] = shape[axis];
    }
    for (size_t i = 0; i < count; ++i) strides[i][kept - 1] = strides[i][axis];
  }
  shape.resize(kept);
  if (kept == 0) shape.push_back(1);
  for (size_t i = 0; i < count; ++i) {
    strides[i].resize(kept);
    if (kept == 0) strides[i].push_back(1);
  }
}

}  // namespace opwright::detail
