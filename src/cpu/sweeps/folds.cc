#include "cpu/sweeps/folds.h"

namespace opwright::detail::sweeps {
namespace {

template <typename T, Fold kFold, bool kIsAlong>
struct Itself {
  using Number = T;
  using Inputs = Types<T>;
  using Outputs = Types<T>;
  using Folding = Folds<kFold>;
  static constexpr bool kHasWideLoop = true;
  static constexpr uint64_t kStaying = kIsAlong ? 0b10 : 0;
  static constexpr bool kHasShortRows = false;
  static constexpr int kAhead = 2;
  static constexpr bool kUsesTrig = false;
  static constexpr bool kMayOverflow = false;

  template <typename Guard>
  void operator()(Guard&, T value, T& result) const {
    result = value;
  }
};

template <typename T, Fold kFold, bool kIsAlong>
constexpr Itself<T, kFold, kIsAlong> kItself;

template <typename T, Fold kFold>
ElementLoop plain_fold(bool is_along) {
  return is_along ? loop_of(kItself<T, kFold, true>) : loop_of(kItself<T, kFold, false>);
}

template <typename T>
ElementLoop plain_loop_of(Fold fold, bool is_along) {
  if (fold == Fold::none) return loop_of(kItself<T, Fold::none, false>);
  if (fold == Fold::sum) return plain_fold<T, Fold::sum>(is_along);
  return fold == Fold::max ? plain_fold<T, Fold::max>(is_along)
                           : plain_fold<T, Fold::min>(is_along);
}

template <Fold kFold, int kCount, typename T>
[[gnu::always_inline]] inline T across(const T* lanes) {
  if constexpr (kCount == 1) {
    return lanes[0];
  } else {
    T half[kCount / 2];
#pragma omp simd
    for (int k = 0; k < kCount / 2; ++k) half[k] = combine<kFold>(lanes[k], lanes[k + kCount / 2]);
    return across<kFold, kCount / 2>(half);
  }
}

// The same for many strips at once, which shares the shuffles among them.
template <Fold kFold, int kCount, typename T, typename Target>
[[gnu::always_inline]] inline void across_each(const T* strips, Target* target) {
  if constexpr (kCount == 1) {
#pragma omp simd
    for (int k = 0; k < kLanes; ++k) target[k] = combine<kFold, Target>(target[k], strips[k]);
  } else {
    T pairs[kLanes * kCount / 2];
#pragma omp simd
    for (int k = 0; k < kLanes * kCount / 2; ++k)
      pairs[k] = combine<kFold>(strips[2 * k], strips[2 * k + 1]);
    across_each<kFold, kCount / 2>(pairs, target);
  }
}

template <Fold kFold, typename T, typename Target>
void fold_rows(const FoldBlock& given) {
  vectorized([block = given] {
    int64_t row = 0;
    const bool are_strips = block.column_stride == 0 && block.row_stride == 1 &&
                            block.pitch == block.count && (block.count == 16 || block.count == 8);
    for (; are_strips && row + kLanes <= block.rows; row += kLanes) {
      const T* strips = reinterpret_cast<const T*>(block.values) + row * block.pitch;
      Target* target = reinterpret_cast<Target*>(block.target) + row;
      block.count == 16 ? across_each<kFold, 16>(strips, target)
                        : across_each<kFold, 8>(strips, target);
    }
    for (; row < block.rows; ++row) {
      const T* values = reinterpret_cast<const T*>(block.values) + row * block.pitch;
      Target* target = reinterpret_cast<Target*>(block.target) + row * block.row_stride;
      const auto fold_strip = [&](T value) { *target = combine<kFold, Target>(*target, value); };
      if (block.column_stride == 0 && block.count == 16) {
        fold_strip(across<kFold, 16>(values));
        continue;
      }
      if (block.column_stride == 0 && block.count == 8) {
        fold_strip(across<kFold, 8>(values));
        continue;
      }
      if (block.column_stride == 1) {
#pragma omp simd
        for (int64_t i = 0; i < block.count; ++i)
          target[i] = combine<kFold, Target>(target[i], values[i]);
        continue;
      }
      for (int64_t i = 0; i < block.count; ++i, target += block.column_stride) {
        *target = combine<kFold, Target>(*target, values[i]);
      }
    }
  });
}

template <typename T>
void fold_as(const FoldBlock& block) {
  if (block.fold == Fold::max) return fold_rows<Fold::max, T, T>(block);
  if (block.fold == Fold::min) return fold_rows<Fold::min, T, T>(block);
  if (block.target_dtype == DType::float64) return fold_rows<Fold::sum, T, double>(block);
  fold_rows<Fold::sum, T, T>(block);
}

template <typename T>
void fill(char* target, int64_t count, T value) {
  vectorized([=] {
    for (int64_t i = 0; i < count; ++i) reinterpret_cast<T*>(target)[i] = value;
  });
}

template <typename T>
bool has_outside(const char* sums, int64_t count, T least, T most) {
  return vectorized([=] {
    int found = 0;
    for (int64_t i = 0; i < count; ++i) {
      const T size = math::abs(reinterpret_cast<const T*>(sums)[i]);
      found |= (size < least) | (size > most);
    }
    return found != 0;
  });
}

}  // namespace

ElementLoop plain_loop(Fold fold, DType dtype, bool is_along) {
  return dtype == DType::float32 ? plain_loop_of<float>(fold, is_along)
                                 : plain_loop_of<double>(fold, is_along);
}

void fold_block(const FoldBlock& block) {
  block.dtype == DType::float32 ? fold_as<float>(block) : fold_as<double>(block);
}

void fill_identity(Fold fold, DType dtype, char* target, int64_t count) {
  dtype == DType::float32 ? fill<float>(target, count, identity_of(fold))
                          : fill<double>(target, count, identity_of(fold));
}

bool has_sum_outside(DType dtype, const char* sums, int64_t count, double least, double most) {
  return dtype == DType::float32 ? has_outside<float>(sums, count, least, most)
                                 : has_outside<double>(sums, count, least, most);
}

}  // namespace opwright::detail::sweeps
