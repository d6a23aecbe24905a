// Element types.
#pragma once

#include <cstddef>
#include <cstdint>

#include "opwright/detail/dtype_table.h"

namespace opwright {

// The 16-bit floats are storage only. Arithmetic on them runs in float32.
struct float16 {
  uint16_t bits;
};
struct bfloat16 {
  uint16_t bits;
};

// An enumerator is the dtype's name, but `boolean` for bool. Its number may change in a release.
#define OPWRIGHT_ROW(id, ...) id,
enum class DType : uint8_t { undefined, OPWRIGHT_DTYPE_TABLE(OPWRIGHT_ROW) };
#undef OPWRIGHT_ROW

template <typename T>
inline constexpr DType dtype_of = DType::undefined;
#define OPWRIGHT_ROW(id, name, T, kind, size, ...) \
  static_assert(sizeof(T) == size);                \
  template <>                                      \
  inline constexpr DType dtype_of<T> = DType::id;
OPWRIGHT_DTYPE_TABLE(OPWRIGHT_ROW)
#undef OPWRIGHT_ROW

namespace detail {

enum class DTypeKind : uint8_t { undefined, boolean, unsigned_int, signed_int, floating };

struct DTypeRow {
  DTypeKind kind;
  uint8_t size;
};
#define OPWRIGHT_ROW(id, name, T, kind, size, ...) {DTypeKind::kind, size},
inline constexpr DTypeRow kDTypes[] = {{}, OPWRIGHT_DTYPE_TABLE(OPWRIGHT_ROW)};
#undef OPWRIGHT_ROW
inline constexpr size_t kDTypeCount = sizeof kDTypes / sizeof(DTypeRow);
static_assert(kDTypeCount <= 16, "KernelSlots::dtypes has one bit for each");

constexpr DTypeKind kind_of(DType dtype) { return kDTypes[static_cast<int>(dtype)].kind; }

}  // namespace detail

constexpr size_t size_of(DType dtype) { return detail::kDTypes[static_cast<int>(dtype)].size; }
const char* name_of(DType dtype);

constexpr bool is_floating(DType dtype) { return dtype > DType::int64; }
constexpr bool is_integer(DType dtype) { return dtype > DType::boolean && !is_floating(dtype); }
constexpr bool is_16bit(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }

// The dtype that arithmetic on `dtype` runs in.
constexpr DType widened(DType dtype) { return is_16bit(dtype) ? DType::float32 : dtype; }

namespace detail {

// The range of bool or of an integer dtype.
constexpr int64_t highest_of(DType dtype) {
  if (dtype == DType::boolean) return 1;
  return UINT64_MAX >> (64 - 8 * size_of(dtype) + (kind_of(dtype) == DTypeKind::signed_int));
}
constexpr int64_t lowest_of(DType dtype) {
  return kind_of(dtype) == DTypeKind::signed_int ? -highest_of(dtype) - 1 : 0;
}

// Whether `early` promotes to `late`, which is no earlier in the table. Any float takes an integer.
constexpr bool promotes_to(DType early, DType late) {
  if (is_floating(early)) return early == late || size_of(early) < size_of(late);
  if (!is_integer(early) || is_floating(late)) return true;
  return lowest_of(late) <= lowest_of(early) && highest_of(early) <= highest_of(late);
}

// For each pair, the first dtype that both promote to.
inline constexpr auto kPromotions = [] {
  struct {
    DType of[kDTypeCount][kDTypeCount];
  } table{};
  for (size_t a = 0; a < kDTypeCount; ++a) {
    for (size_t b = 0; b < kDTypeCount; ++b) {
      size_t to = a > b ? a : b;
      while (!promotes_to(DType(a), DType(to)) || !promotes_to(DType(b), DType(to))) ++to;
      table.of[a][b] = DType(to);
    }
  }
  return table;
}();

// Calls run(T()) with the dtype's element type.
template <typename Run>
void with_element_type(DType dtype, const Run& run) {
#define OPWRIGHT_ROW(id, name, T, ...) \
  if (dtype == DType::id) return run(T());
  OPWRIGHT_DTYPE_TABLE(OPWRIGHT_ROW)
#undef OPWRIGHT_ROW
}

}  // namespace detail

// The dtype of a result that mixes `a` and `b`. An undefined one gives way to the other.
constexpr DType promote(DType a, DType b) {
  return detail::kPromotions.of[static_cast<int>(a)][static_cast<int>(b)];
}

}  // namespace opwright
