// How threads join their numbers. The order follows from the plan alone, so the bits always repeat.
#pragma once

#include "opwright/detail/cuda/memory.cuh"
#include "opwright/detail/cuda/plan.h"

namespace opwright::detail::cuda {

struct Exchange {
  double values[2][kThreads];
};

// A NaN wins.
template <typename T>
OPWRIGHT_DEVICE T fold_two(Fold fold, T a, T b) {
  if (fold == Fold::sum) return a + b;
  return (fold == Fold::max ? b > a : b < a) || b != b ? b : a;
}

OPWRIGHT_DEVICE double start_of(Fold fold) {
  return fold == Fold::sum ? 0 : fold == Fold::max ? -double(kInfinity) : double(kInfinity);
}

// Over each team, whose members are `spacing` threads apart. The whole block must call it.
OPWRIGHT_DEVICE_CALL double fold_across(Fold fold, double value, int spacing, int team_bits,
                                        Exchange& exchange) {
  for (int distance = spacing; distance < spacing << team_bits; distance *= 2) {
    double other;
    if (distance < 32) {
      other = __shfl_xor_sync(~0u, value, distance);
    } else {
      exchange.values[0][threadIdx.x] = value;
      __syncthreads();
      other = exchange.values[0][threadIdx.x ^ distance];
      __syncthreads();
    }
    value = fold_two(fold, value, other);
  }
  return value;
}

// Each member's steps turn a state h into `factor * h + addend`. Gives the state that the members
// before this one leave, from zero. The whole block must call it.
OPWRIGHT_DEVICE_CALL double scan_across(double factor, double addend, int spacing,
                                        Exchange& exchange) {
  const int own = threadIdx.x;
  auto& [factors, addends] = exchange.values;
  for (int distance = spacing;; distance *= 2) {
    factors[own] = factor, addends[own] = addend;
    __syncthreads();
    if (distance >= kThreads) break;
    if (own >= distance) {
      addend += factor * addends[own - distance];
      factor *= factors[own - distance];
    }
    __syncthreads();
  }
  const double state = own >= spacing ? addends[own - spacing] : 0;
  __syncthreads();
  return state;
}

// Scatters meet in no fixed order, so they use only what is exact: maxima, and sums of integers.

inline constexpr unsigned long long kTopBit = 1ull << 63;

// It is ordered as the numbers are, above zero, with NaN the highest.
OPWRIGHT_DEVICE unsigned long long key_of(double value) {
  return value != value             ? ~0ull
         : to_bits(value) & kTopBit ? ~to_bits(value)
                                    : to_bits(value) | kTopBit;
}

// The power of two by which the addends become integers whose sum fits.
OPWRIGHT_DEVICE int scale_of(const Segment& segment, int addend_bits) {
  return 62 - addend_bits - (int(segment.top >> 52) - 1022);
}

OPWRIGHT_DEVICE_CALL void scatter_one(Segment& segment, Fold fold, int addend_bits, bool adds,
                                      double value) {
  if (!adds) {
    atomicMax(&segment.top, fold == Fold::sum ? to_bits(value) & ~kTopBit
                                              : key_of(fold == Fold::max ? value : -value));
  } else if (math::isinf(value)) {
    atomicAdd(value > 0 ? &segment.high : &segment.low, 1ull);
  } else if (math::isfinite(from_bits(uint64_t{segment.top}))) {
    const double scaled = ::ldexp(value, scale_of(segment, addend_bits)),
                 high = math::round(scaled);
    const auto low = static_cast<long long>(math::round(::ldexp(scaled - high, 62 - addend_bits)));
    atomicAdd(&segment.high, static_cast<unsigned long long>(static_cast<long long>(high)));
    if (low) atomicAdd(&segment.low, static_cast<unsigned long long>(low));
  }
}

OPWRIGHT_DEVICE double result_of(const Segment& segment, Fold fold, int addend_bits) {
  if (fold != Fold::sum) {
    if (!segment.top) return start_of(fold);
    const double value =
        from_bits(uint64_t{segment.top & kTopBit ? segment.top ^ kTopBit : ~segment.top});
    return fold == Fold::max ? value : -value;
  }
  const double top = from_bits(uint64_t{segment.top});
  if (!math::isfinite(top)) return (segment.high ? top : 0) - (segment.low || top != top ? top : 0);
  const double low = ::ldexp(double(static_cast<long long>(segment.low)), addend_bits - 62);
  return ::ldexp(double(static_cast<long long>(segment.high)) + low,
                 -scale_of(segment, addend_bits));
}

}  // namespace opwright::detail::cuda
