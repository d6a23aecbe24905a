#include "cpu/sweeps/folds.h"

namespace opwright::detail {
namespace {

template <typename T, Fold kFold>
struct Itself {
  using Number = T;
  using Inputs = Types<T>;
  using Outputs = Types<T>;
  using Folding = Folds<kFold>;
  static constexpr bool kUsesTrig = false;
  static constexpr bool kMayOverflow = false;

  template <typename Guard>
  void operator()(Guard&, T value, T& result) const {
    result = value;
  }
};

template <typename T, Fold kFold>
constexpr Itself<T, kFold> kItself;

template <typename T>
constexpr ElementLoop kPlainLoops[] = {
    loop_of(kItself<T, Fold::none>), loop_of(kItself<T, Fold::sum>), loop_of(kItself<T, Fold::max>),
    loop_of(kItself<T, Fold::min>)};

template <Fold kFold, typename T, typename Target>
void fold_rows(const FoldBlock& given) {
  vectorized([block = given] {
    for (int64_t row = 0; row < block.rows; ++row) {
      const T* values = reinterpret_cast<const T*>(block.values) + row * block.pitch;
      Target* target = reinterpret_cast<Target*>(block.target) + row * block.row_stride;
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
bool has_unsafe(const char* sums, int64_t count) {
  return vectorized([=] {
    int beyond = 0;
    for (int64_t i = 0; i < count; ++i) {
      beyond |= math::abs(reinterpret_cast<const T*>(sums)[i]) > T(kLargestSafeSum);
    }
    return beyond != 0;
  });
}

}  // namespace

const ElementLoop& plain_loop(Fold fold, DType dtype) {
  return (dtype == DType::float32 ? kPlainLoops<float>
                                  : kPlainLoops<double>)[static_cast<int>(fold)];
}

void fold_block(const FoldBlock& block) {
  block.dtype == DType::float32 ? fold_as<float>(block) : fold_as<double>(block);
}

void fill_identity(Fold fold, DType dtype, char* target, int64_t count) {
  dtype == DType::float32 ? fill<float>(target, count, identity_of(fold))
                          : fill<double>(target, count, identity_of(fold));
}

bool has_unsafe_sum(DType dtype, const char* sums, int64_t count) {
  return dtype == DType::float32 ? has_unsafe<float>(sums, count) : has_unsafe<double>(sums, count);
}

}  // namespace opwright::detail
