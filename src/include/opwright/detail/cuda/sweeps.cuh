// The kernel of a formula with named axes. It holds all of the formula's element functions around
// one loop, and each launch carries out one stage's plan.
#pragma once

#include "opwright/detail/cuda/runtime.h"
#include "opwright/detail/cuda/tile.cuh"

namespace opwright::detail::cuda {

template <int kNumber, typename Element>
struct Numbered {
  Element element;
};

template <typename Numbers, typename... Elements>
struct Bundle;
template <int... kNumbers, typename... Elements>
struct Bundle<std::integer_sequence<int, kNumbers...>, Elements...>
    : Numbered<kNumbers, Elements>... {};

// A bit for each type that must be held in a double.
template <typename... Each>
constexpr uint32_t exact_among(Types<Each...>) {
  uint32_t bits = 0, bit = 1;
  ((bits |= std::is_same_v<Each, double> || std::is_same_v<Each, Position> ? bit : 0, bit <<= 1),
   ...);
  return bits;
}

// What a schedule's kernel needs room and code for.
struct Needs {
  int reads = 1;
  int results = 1;
  uint32_t exact = 0;
  bool carries = false;
  bool scatters = false;
};

constexpr Needs needs_of(const Schedule& schedule) {
  Needs needs;
  for (const Sweep& sweep : schedule.sweeps) {
    if (int(sweep.reads.size()) > needs.reads) needs.reads = sweep.reads.size();
    if (sweep.count > needs.results) needs.results = sweep.count;
    if (sweep.element < 0 && schedule.results[sweep.first].flags & kExact) needs.exact = 0b11;
    needs.carries |= sweep.recurrence.is_carried;
  }
  for (const Result& result : schedule.results) needs.scatters |= result.targets.size() > 0;
  return needs;
}

template <const Schedule& kSchedule>
struct Scheduled {
  static constexpr Needs kNeeds = needs_of(kSchedule);
  static constexpr int kReads = kNeeds.reads, kResults = kNeeds.results;
  static constexpr uint32_t kExact = kNeeds.exact;
  static constexpr bool kCarries = kNeeds.carries, kScatters = kNeeds.scatters;
};

// A pack for each operand. The compiler keeps only the one of the two types that a slot uses.
template <typename T, int kLanes, int kCount, uint32_t kExact>
struct Slots {
  template <typename Visit>
  OPWRIGHT_DEVICE void each(uint32_t chosen, const Visit& visit) {
    each(chosen, visit, std::make_integer_sequence<int, kCount>());
  }
  template <typename Visit, int... I>
  OPWRIGHT_DEVICE void each(uint32_t chosen, const Visit& visit, std::integer_sequence<int, I...>) {
    ((chosen >> I & 1 ? visit(I, slot<I>()) : void()), ...);
  }
  template <int I>
  OPWRIGHT_DEVICE auto& slot() {
    if constexpr (kExact >> I & 1) {
      return exact[I];
    } else {
      return usual[I];
    }
  }

  Pack<T, kLanes> usual[kCount];
  Pack<double, kLanes> exact[kCount];
};

template <typename T, typename Shape, typename... Elements>
struct Passes {
  using All = Bundle<std::make_integer_sequence<int, sizeof...(Elements)>, Elements...>;
  static constexpr int kLanes = lanes_for(dtype_of<T>);
  static constexpr int kReads = Shape::kReads, kResults = Shape::kResults;
  static constexpr bool kIsFloat = std::is_same_v<T, float>;
  using Reads =
      Slots<T, kLanes, kReads, (Shape::kExact | ... | exact_among(typename Elements::Inputs()))>;
  using Results =
      Slots<T, kLanes, kResults, (Shape::kExact | ... | exact_among(typename Elements::Outputs()))>;

  struct Guard : Guarded<ExactTrig, T> {
    OPWRIGHT_DEVICE bool holds(int truth) const { return truth; }
  };

  // Lost in any float32, it shows in a sum that is zero only because its addends have underflowed.
  static constexpr double kTrace = 1e-300;
  // A state so large that what a linear recurrence adds to it hardly counts.
  static constexpr double kProbe = kIsFloat ? 0x1p60 : 0x1p400;
  // A linear recurrence's members find out what their steps add and multiply by, and then run them.
  enum Phase { kFromZero, kFromProbe, kInEarnest };

  template <typename Element, typename... In, typename... Out, int... I, int... O>
  OPWRIGHT_DEVICE void apply(const Element& element, Types<In...>, Types<Out...>,
                             std::integer_sequence<int, I...>, std::integer_sequence<int, O...>) {
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      [&](Out... values) {
        element(guard,
                std::conditional_t<std::is_same_v<In, Position>, double, In>(
                    reads.template slot<I>().at[lane])...,
                values...);
        ((results.template slot<O>().at[lane] = values), ...);
      }(Out{}...);
    }
  }

  template <typename... Each>
  static OPWRIGHT_DEVICE auto numbers_of(Types<Each...>) {
    return std::make_integer_sequence<int, sizeof...(Each)>();
  }

  template <int kNumber, typename Element>
  OPWRIGHT_DEVICE void apply_if(int number, const Numbered<kNumber, Element>& own) {
    const typename Element::Inputs inputs{};
    const typename Element::Outputs outputs{};
    if (number == kNumber)
      apply(own.element, inputs, outputs, numbers_of(inputs), numbers_of(outputs));
  }

  template <int... kNumbers>
  OPWRIGHT_DEVICE void compute(int number, std::integer_sequence<int, kNumbers...>) {
    (apply_if<kNumbers>(number, elements), ...);
    if (number >= 0) return;
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      const auto first = reads.template slot<0>().at[lane];
      const auto second = reads.template slot<(kReads > 1)>().at[lane];
      const bool is_shut =
          number == kGatedProduct && to_bits(first) == to_bits(decltype(first)(-0.0));
      results.template slot<0>().at[lane] = number == kItsRead ? first
                                            : is_shut          ? 0
                                                               : first * second;
    }
  }

  template <typename Value>
  OPWRIGHT_DEVICE void load(int slot, Pack<Value, kLanes>& pack, int count) {
    const int number = pass.first_operand + slot;
    const DType dtype = tile.operand(number).plain_dtype;
    pack = is_quick<Value>(dtype)
               ? load_quickly<Value, kLanes>(read_at[slot], tile.stride(number, pass.vector), count,
                                             dtype)
               : load_slowly<Value, kLanes>(tile, number, read_at[slot], point, pass.vector, count);
  }

  template <typename Value>
  OPWRIGHT_DEVICE void add_to_totals(int slot, const Pack<Value, kLanes>& pack, int count) {
    const Fold fold = tile.operand(pass.first_result + slot).fold;
    if (pass.vector == pass.inner) {
      Value joined = pack.at[0];
#pragma unroll
      for (int lane = 1; lane < kLanes; ++lane)
        joined = lane < count ? fold_two(fold, joined, pack.at[lane]) : joined;
      totals[slot][0] = fold_two<double>(fold, totals[slot][0], joined);
    } else {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane)
        totals[slot][lane] = fold_two<double>(fold, totals[slot][lane], pack.at[lane]);
    }
  }

  // At `point`, and the `count - 1` positions after it along the vector.
  OPWRIGHT_DEVICE void visit(int count, bool writes) {
    reads.each(pass.reads, [&](int slot, auto& pack) { load(slot, pack, count); });
    reads.each(pass.reads, [&](int slot, auto& pack) {
      widen(pack, tile.operand(pass.first_operand + slot).plain_dtype);
    });
    reads.each(kIsFloat ? pass.magnified_reads : 0, [&](int, auto& pack) {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane)
        nonzero_lanes |= uint32_t{pack.at[lane] != 0} << lane;
    });
    const bool carries = Shape::kCarries && pass.carried_read >= 0;
    reads.each(carries ? 1u << pass.carried_read : 0, [&](int, auto& pack) {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) pack.at[lane] = state[lane];
    });
    compute(pass.element, std::make_integer_sequence<int, sizeof...(Elements)>());
    results.each(carries ? 1u << pass.carried_result : 0, [&](int, auto& pack) {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) state[lane] = pack.at[lane];
    });
    results.each(writes ? pass.stores : 0, [&](int slot, auto& pack) {
      const int number = pass.first_result + slot;
      store(result_at[slot], tile.stride(number, pass.vector), count, tile.operand(number).dtype,
            pack);
    });
    results.each(pass.folds, [&](int slot, auto& pack) { add_to_totals(slot, pack, count); });
    if constexpr (Shape::kScatters) {
      results.each(pass.scatters, [&](int slot, auto& pack) {
        const int number = pass.first_result + slot;
        const uint32_t traced = tile.operand(number).is_magnified ? nonzero_lanes : 0;
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane) {
          const double value = pack.at[lane] + (traced >> lane & 1 ? kTrace : 0);
          if (lane < count)
            scatter_lane(tile, number, result_at[slot], point, pass.vector, lane, value);
        }
      });
      if (pass.scatters) nonzero_lanes = 0;
    }
  }

  // Along `inner` from `first`, while that is before `end` in the direction of `step`.
  OPWRIGHT_DEVICE void walk(int64_t first, int64_t end, int64_t step, int kept_lanes, bool writes) {
    const int inner = pass.inner;
    point.on[inner] = tile.origin[inner] + first;
    const uint32_t written = pass.stores | pass.scatters;
    reads.each(pass.reads, [&](int slot, auto&) {
      read_at[slot] = tile.address_of(pass.first_operand + slot, point);
    });
    results.each(written, [&](int slot, auto&) {
      result_at[slot] = tile.address_of(pass.first_result + slot, point);
    });
#pragma unroll 1
    for (int64_t at = first; step > 0 ? at < end : at > end; at += step) {
      point.on[inner] = tile.origin[inner] + at;
      visit(pass.vector == inner ? smaller<int64_t>(end - at, kLanes) : kept_lanes, writes);
      reads.each(pass.reads, [&](int slot, auto&) {
        read_at[slot] += step * tile.stride(pass.first_operand + slot, inner);
      });
      results.each(written, [&](int slot, auto&) {
        result_at[slot] += step * tile.stride(pass.first_result + slot, inner);
      });
    }
  }

  // Sets `state` for the next phase. False if the scan cannot be trusted.
  OPWRIGHT_DEVICE bool end_phase(int phase, double (&addends)[kLanes], bool is_active) {
    bool is_sound = true;
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      if (phase == kFromZero) {
        addends[lane] = state[lane];
        state[lane] = kProbe;
      } else {
        const double factor = (state[lane] - addends[lane]) / kProbe;
        const int spacing = kThreads >> pass.team_bits;
        state[lane] = scan_across(factor, addends[lane], spacing, tile.exchange);
        // How much the members' rounding errors grow; at most their count, if no factor exceeds 1.
        const double growth = scan_across(math::abs(factor), 1, spacing, tile.exchange);
        is_sound &= !is_active || (math::abs(state[lane]) < kProbe && growth <= 4 * kThreads &&
                                   math::abs(factor) <= 4 * kThreads);
      }
    }
    return !__syncthreads_or(!is_sound);
  }

  // One team's work at one point of `kept`.
  OPWRIGHT_DEVICE void run_team(int member, bool is_active, int kept_lanes) {
    const int64_t length = tile.extents[pass.inner],
                  rounds = is_active ? tile.points(pass.outer) : 0;
    const bool carries = Shape::kCarries && pass.carried_read >= 0;
    const int width = pass.vector == pass.inner ? kLanes : 1;
    results.each(pass.folds, [&](int slot, auto&) {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane)
        totals[slot][lane] = start_of(tile.operand(pass.first_result + slot).fold);
    });
    nonzero_lanes = 0;
    double addends[kLanes] = {};
    bool is_shared = true;
#pragma unroll 1
    for (int phase = carries && pass.team_bits ? kFromZero : kInEarnest; phase <= kInEarnest;
         ++phase) {
      int64_t first = member * width, end = length, step = width << pass.team_bits;
      if (carries) {
        const int64_t share = is_shared ? ((length - 1) >> pass.team_bits) + 1 : length;
        first = smaller(member * share, length), end = smaller(first + share, length), step = 1;
        if (pass.is_backwards) first = length - 1 - first, end = length - 1 - end, step = -1;
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane) {
          if (phase == kFromZero || !is_shared || !pass.team_bits) state[lane] = 0;
        }
      }
      const auto seen = guard.seen;
#pragma unroll 1
      for (int64_t round = 0; round < rounds; ++round) {
        if (pass.outer) move_to(tile, pass.outer, round, point);
        walk(first, end, step, kept_lanes, phase == kInEarnest);
      }
      if (Shape::kCarries && phase != kInEarnest) {
        guard.seen = seen;
        is_shared = end_phase(phase, addends, is_active);
      }
    }
    results.each(pass.folds, [&](int slot, auto&) {
      const int number = pass.first_result + slot;
      const uint32_t traced = tile.operand(number).is_magnified ? nonzero_lanes : 0;
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        if (lane > 0 && width > 1) break;
        const bool has_trace = width > 1 ? traced : traced >> lane & 1;
        finish_fold(tile, pass, number, point, lane, is_active && member == 0 && lane < kept_lanes,
                    totals[slot][lane] + (has_trace ? kTrace : 0));
      }
    });
  }

  OPWRIGHT_DEVICE void run() {
    const int vector = pass.vector, teams = kThreads >> pass.team_bits;
    // Neighbouring threads always take neighbouring lanes.
    const bool is_row = vector == pass.inner;
    const int team = is_row ? threadIdx.x >> pass.team_bits : threadIdx.x & (teams - 1);
    const int member = is_row ? threadIdx.x & ((1 << pass.team_bits) - 1)
                              : threadIdx.x >> (kThreadBits - pass.team_bits);
    const DimSet others = pass.kept & ~(1u << vector);
    const int64_t packs = is_row ? 1 : (tile.extents[vector] + kLanes - 1) / kLanes;
    const int64_t count = packs * tile.points(others);
#pragma unroll 1
    for (int64_t done = 0; done < count; done += teams) {
      int64_t number = done + team;
      const bool is_active = number < count;
      const int64_t first = is_row ? 0 : kLanes * divide(number, packs);
      point.on[vector] = tile.origin[vector] + first;
      if (is_active) move_to(tile, others, number, point);
      run_team(member, is_active,
               is_row ? 1 : smaller<int64_t>(tile.extents[vector] - first, kLanes));
    }
    if (kIsFloat && guard.overflowed() && tile.plan->restart) *tile.plan->restart = 1;
  }

  Tile& tile;
  const Pass& pass;
  const All& elements;
  Point& point;
  Guard guard;
  Reads reads;
  Results results;
  uintptr_t read_at[kReads];
  uintptr_t result_at[kResults];
  double totals[kResults][kLanes];
  T state[kLanes];
  uint32_t nonzero_lanes;
};

template <typename Own>
__global__ void __launch_bounds__(kThreads, 1)
    stage_kernel(const __grid_constant__ typename Own::All elements,
                 const __grid_constant__ PackedPlan packed) {
  if (packed.condition && !*packed.condition) return;
  __shared__ Tile tile;
  open(tile, packed);
  const Pass* const passes = tile.plan->at<Pass>(tile.plan->passes_at);
  Point point;
  for (int64_t number = 0; locate(tile, number); ++number) {
    for (int dim = 0; dim < tile.rank; ++dim) point.on[dim] = tile.origin[dim];
    for (const Pass* first = passes; first < passes + tile.plan->pass_count;
         first += first->together) {
      const int dim = first->stepped;
      const int64_t steps = dim < 0 ? 1 : tile.extents[dim];
      for (int64_t step = 0; step < steps; ++step) {
        for (const Pass* pass = first; pass < first + first->together; ++pass) {
          if (dim >= 0)
            point.on[dim] = tile.origin[dim] + (first->is_backwards ? steps - 1 - step : step);
          Own{tile, *pass, elements, point}.run();
          __syncthreads();
        }
      }
    }
    // No thread may still be reading this tile when the next is located.
    __syncthreads();
  }
}

template <typename Own>
void launch_stage(const void* elements, const PackedPlan& plan, int64_t blocks, Stream stream) {
  launch_on(stream, stage_kernel<Own>, blocks, kThreads,
            *static_cast<const typename Own::All*>(elements), plan);
}

template <typename T, const Schedule& kSchedule, typename... Elements>
Restart run_sweeps(const Context& ctx, const Sizes& sizes,
                   std::initializer_list<const Tensor*> inputs,
                   std::initializer_list<Tensor*> outputs, std::initializer_list<double> offsets,
                   const Elements&... elements) {
  using Own = Passes<T, Scheduled<kSchedule>, Elements...>;
  const typename Own::All all{{elements}...};
  return launch_schedule(
      ctx,
      {kSchedule, sizes, dtype_of<T>, inputs.begin(), outputs.begin(), offsets.begin(), nullptr},
      {launch_stage<Own>, &all, dtype_of<T>, (Elements::kMayOverflow || ...)});
}

}  // namespace opwright::detail::cuda
