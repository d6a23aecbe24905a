#include "cpu/sweeps/places.h"

#include <algorithm>
#include <cstring>

#include "opwright/context.h"

namespace opwright::detail::sweeps {
namespace {

// An index gives the CPU no way to guess which rows come next.
constexpr int64_t kRowsAhead = 32;
constexpr int64_t kMostBytesAhead = 512;

// Scattered accesses keep the CPU from seeing that the index itself is read in order.
[[gnu::always_inline]] inline void ask_for_positions(const Places& places, int64_t i) {
  // As a number, since it may lie past the end.
  __builtin_prefetch(reinterpret_cast<const void*>(uintptr_t(places.positions) + 8 * i + 2048));
}

template <typename T>
[[gnu::always_inline]] inline void ask_for(const T* data, const Places& places, Runs runs,
                                           int64_t i) {
  ask_for_positions(places, i);
  if (i >= runs.count || !places.is_inside(i)) return;
  const int64_t bytes = std::min<int64_t>(runs.width * sizeof(T), kMostBytesAhead);
  const char* first = reinterpret_cast<const char*>(data + places[i]);
  __builtin_prefetch(first);
  for (int64_t at = 64; at < bytes; at += 64) __builtin_prefetch(first + at);
}

template <int kWidth, typename Visit>
[[gnu::always_inline]] inline int64_t in_strips(int64_t done, int64_t width, const Visit& visit) {
  for (; done + kWidth <= width; done += kWidth) {
#pragma omp simd
    for (int k = 0; k < kWidth; ++k) visit(done + k);
  }
  return done;
}

// Calls `visit` with a function that goes over one run. A loop of any length would cost a short
// run more than its elements do.
template <typename Visit>
void with_run_loop(int64_t width, const Visit& visit) {
  const auto fixed = [&](auto length) {
    vectorized([=] {
      visit([](const auto& each) {
        in_strips<decltype(length)::value>(0, decltype(length)::value, each);
      });
    });
  };
  if (width == 4) return fixed(std::integral_constant<int, 4>{});
  if (width == 8) return fixed(std::integral_constant<int, 8>{});
  vectorized([=] {
    visit([=](const auto& each) {
      in_strips<1>(in_strips<4>(in_strips<16>(0, width, each), width, each), width, each);
    });
  });
}

// For single elements. An index into a vector, which is the common case, needs no arithmetic.
template <typename Inside, typename Outside>
void each_place(Places places, int64_t count, Inside inside, Outside outside) {
  constexpr int64_t kLine = 8;
  int64_t i = 0;
  if (places.lowest == 0 && places.step == 0 && places.stride == 1) {
    for (; i + kLine <= count; i += kLine) {
      ask_for_positions(places, i);
#pragma GCC unroll 8
      for (int64_t k = 0; k < kLine; ++k) {
        const uint64_t position = places.positions[i + k];
        __builtin_expect(position < places.size, true) ? inside(i + k, places.first + position)
                                                       : outside(i + k);
      }
    }
  }
  for (; i < count; ++i) places.is_inside(i) ? inside(i, places[i]) : outside(i);
}

template <typename Item>
void gather_items(const char* source, Places places, Runs runs, char* buffer) {
  typedef Item __attribute__((may_alias)) Bits;
  const Bits* const from = reinterpret_cast<const Bits*>(source);
  Bits* const to = reinterpret_cast<Bits*>(buffer);
  if (runs.width == 1 && runs.pitch == 1) {
    return each_place(
        places, runs.count, [=](int64_t i, int64_t at) { to[i] = from[at]; },
        [=](int64_t i) { to[i] = 0; });
  }
  with_run_loop(runs.width, [=](const auto& over_run) {
    for (int64_t i = 0; i < kRowsAhead; ++i) ask_for(from, places, runs, i);
    for (int64_t i = 0; i < runs.count; ++i) {
      ask_for(from, places, runs, i + kRowsAhead);
      Bits* const own = to + i * runs.pitch;
      if (__builtin_expect(places.is_inside(i), true)) {
        over_run([own, run = from + places[i]](int64_t k) { own[k] = run[k]; });
      } else {
        std::memset(own, 0, runs.width * sizeof(Item));
      }
    }
  });
}

template <typename T>
bool has_nan(const T* values, int64_t count) {
  return vectorized([=] {
    int found = 0;
    for (int64_t i = 0; i < count; ++i) found |= values[i] != values[i];
    return found != 0;
  });
}

template <Fold kFold, typename T, typename Target>
void scatter_items(const char* buffer, Places places, Runs runs, char* target) {
  const T* const from = reinterpret_cast<const T*>(buffer);
  Target* const to = reinterpret_cast<Target*>(target);
  // Without NaNs an extreme is one instruction, and no branch for the CPU to guess at.
  if (runs.width == 1 && runs.pitch == 1 && (kFold == Fold::sum || !has_nan(from, runs.count))) {
    return each_place(
        places, runs.count,
        [=](int64_t i, int64_t at) {
          const Target a = to[at], b = from[i];
          to[at] = kFold == Fold::sum ? a + b : (kFold == Fold::max ? b > a : b < a) ? b : a;
        },
        [](int64_t) {});
  }
  with_run_loop(runs.width, [=](const auto& over_run) {
    for (int64_t i = 0; i < kRowsAhead; ++i) ask_for(to, places, runs, i);
    for (int64_t i = 0; i < runs.count; ++i) {
      ask_for(to, places, runs, i + kRowsAhead);
      if (__builtin_expect(!places.is_inside(i), false)) continue;
      over_run([own = to + places[i], run = from + i * runs.pitch](int64_t k) {
        own[k] = combine<kFold, Target>(own[k], run[k]);
      });
    }
  });
}

template <typename T>
auto scatter_of(Fold fold, DType target) {
  return fold == Fold::max          ? scatter_items<Fold::max, T, T>
         : fold == Fold::min        ? scatter_items<Fold::min, T, T>
         : target == DType::float64 ? scatter_items<Fold::sum, T, double>
                                    : scatter_items<Fold::sum, T, T>;
}

}  // namespace

void gather(const char* source, int64_t item, Places places, Runs runs, char* buffer) {
  const auto loop = item == 8   ? gather_items<uint64_t>
                    : item == 4 ? gather_items<uint32_t>
                    : item == 2 ? gather_items<uint16_t>
                                : gather_items<uint8_t>;
  loop(source, places, runs, buffer);
}

void scatter(Fold fold, const char* buffer, DType dtype, Places places, Runs runs, char* target,
             DType target_dtype) {
  const auto loop = dtype == DType::float32 ? scatter_of<float> : scatter_of<double>;
  loop(fold, target_dtype)(buffer, places, runs, target);
}

int64_t most_repeats(const Tensor& index, int64_t size) {
  const Tensor packed = Context().contiguous(index, DType::int64);
  Tensor counts = Context().zeros({size}, DType::int64);
  int64_t* const count = counts.data<int64_t>();
  for (const int64_t position : Span<int64_t>(packed.data<int64_t>(), packed.numel())) {
    if (uint64_t(position) < uint64_t(size)) ++count[position];
  }
  return size == 0 ? 0 : *std::max_element(count, count + size);
}

}  // namespace opwright::detail::sweeps
