#include "cpu/sweeps/folds.h"

#include <algorithm>

namespace opwright::detail {
namespace {

template <Fold kFold, typename T>
[[gnu::always_inline]] inline T combine(T a, T b) {
  if constexpr (kFold == Fold::sum) return a + b;
  return choose(either(kFold == Fold::max ? b > a : b < a, b != b), b, a);
}

double identity_of(Fold fold) {
  return fold == Fold::sum ? 0 : fold == Fold::max ? -__builtin_inf() : __builtin_inf();
}

template <Fold kFold, typename T, typename Target>
struct Folder {
  static constexpr int kWide = 4 * kLanes;

  template <int Count>
  [[gnu::always_inline]] static void take(T* lanes, const T* values) {
#pragma omp simd
    for (int k = 0; k < Count; ++k) lanes[k] = combine<kFold>(lanes[k], values[k]);
  }

  template <int Count>
  [[gnu::always_inline]] static void load(T* lanes, const T* values) {
#pragma omp simd
    for (int k = 0; k < Count; ++k) lanes[k] = values[k];
  }

  template <int Count>
  [[gnu::always_inline]] static T across(const T* lanes) {
    if constexpr (Count == 1) {
      return lanes[0];
    } else {
      T half[Count / 2];
      load<Count / 2>(half, lanes);
      take<Count / 2>(half, lanes + Count / 2);
      return across<Count / 2>(half);
    }
  }

  [[gnu::always_inline]] static T along(const T* values, int64_t count) {
    T result = values[0];
    int64_t i = 1;
    if (count >= kLanes) {
      T lanes[kLanes];
      load<kLanes>(lanes, values);
      i = kLanes;
      if (count >= kWide) {
        // Four vectors, so that none waits for its own last result.
        T second[kLanes], third[kLanes], fourth[kLanes];
        load<kLanes>(second, values + kLanes);
        load<kLanes>(third, values + 2 * kLanes);
        load<kLanes>(fourth, values + 3 * kLanes);
        for (i = kWide; i + kWide <= count; i += kWide) {
          take<kLanes>(lanes, values + i);
          take<kLanes>(second, values + i + kLanes);
          take<kLanes>(third, values + i + 2 * kLanes);
          take<kLanes>(fourth, values + i + 3 * kLanes);
        }
        take<kLanes>(lanes, second);
        take<kLanes>(third, fourth);
        take<kLanes>(lanes, third);
      }
      for (; i + kLanes <= count; i += kLanes) take<kLanes>(lanes, values + i);
      result = across<kLanes>(lanes);
    }
    for (; i < count; ++i) result = combine<kFold>(result, values[i]);
    return result;
  }

  [[gnu::always_inline]] static void settle(Target& target, T value, bool is_first, int& large) {
    target = is_first ? Target(value) : combine<kFold, Target>(target, value);
    if constexpr (kFold == Fold::sum && sizeof(T) == 4)
      large |= math::abs(value) > T(kLargestSafeSum);
  }

  // Folds `rows` rows into one, kLanes columns at a time.
  template <bool kIsFirst>
  [[gnu::always_inline]] static void down(const T* values, int64_t rows, const FoldBlock& block,
                                          Target* target, int* large) {
    const int64_t count = block.count, pitch = block.pitch, stride = block.column_stride;
    int64_t i = 0;
    for (; stride == 1 && i + kLanes <= count; i += kLanes) {
      T lanes[kLanes];
      load<kLanes>(lanes, values + i);
      for (int64_t row = 1; row < rows; ++row) take<kLanes>(lanes, values + row * pitch + i);
#pragma omp simd
      for (int k = 0; k < kLanes; ++k) settle(target[i + k], lanes[k], kIsFirst, large[k]);
    }
    for (; i < count; ++i) {
      T value = values[i];
      for (int64_t row = 1; row < rows; ++row)
        value = combine<kFold>(value, values[row * pitch + i]);
      settle(target[i * stride], value, kIsFirst, large[0]);
    }
  }

  static bool run(const FoldBlock& given) {
    return vectorized([block = given] {
      const auto* values = reinterpret_cast<const T*>(block.values);
      auto* target = reinterpret_cast<Target*>(block.target);
      const int64_t together = block.row_stride == 0 ? block.rows : 1;
      int large[kLanes] = {}, any = 0;
      for (int64_t row = 0; row < block.rows; row += together) {
        const T* first = values + row * block.pitch;
        Target* result = target + row * block.row_stride;
        if (block.column_stride == 0) {
          T value = along(first, block.count);
          for (int64_t other = 1; other < together; ++other) {
            value = combine<kFold>(value, along(first + other * block.pitch, block.count));
          }
          settle(*result, value, block.is_first, any);
        } else if (block.is_first) {
          down<true>(first, together, block, result, large);
        } else {
          down<false>(first, together, block, result, large);
        }
      }
      for (const int each : large) any |= each;
      return any != 0;
    });
  }
};

template <typename T>
bool fold_as(const FoldBlock& block) {
  if (block.fold == Fold::max) return Folder<Fold::max, T, T>::run(block);
  if (block.fold == Fold::min) return Folder<Fold::min, T, T>::run(block);
  if (block.target_dtype == DType::float64) return Folder<Fold::sum, T, double>::run(block);
  return Folder<Fold::sum, T, T>::run(block);
}

}  // namespace

bool fold_block(const FoldBlock& block) {
  return block.dtype == DType::float32 ? fold_as<float>(block) : fold_as<double>(block);
}

void fill_identity(Fold fold, DType dtype, char* target, int64_t count) {
  if (dtype == DType::float32) {
    std::fill_n(reinterpret_cast<float*>(target), count, identity_of(fold));
  } else {
    std::fill_n(reinterpret_cast<double*>(target), count, identity_of(fold));
  }
}

}  // namespace opwright::detail
