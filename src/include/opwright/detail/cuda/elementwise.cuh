// The kernel around a formula's element function. It takes any strides and dtypes, and one launch
// serves many members of a list.
#pragma once

#include "opwright/detail/cuda/runtime.h"
#include "opwright/detail/cuda/wide.cuh"

namespace opwright::detail::cuda {

template <int kOperands>
struct Members {
  static constexpr int kRoom = (3600 - 65 * kOperands) / (8 * kOperands + 12);
  static constexpr int kMost = kRoom < 1 ? 1 : kRoom < 48 ? kRoom : 48;

  int count;
  int outer_rank;
  int64_t rows;
  int64_t outer_sizes[kMostElementwiseDims];
  // The step along a row comes first.
  int64_t strides[kOperands][kMostElementwiseDims];
  DType dtypes[kOperands];
  uintptr_t data[kMost][kOperands];
  int64_t lengths[kMost];
  int first_blocks[kMost];
};

struct DeviceWideTrig {
  static OPWRIGHT_DEVICE math::DeviceWide sin(math::DeviceWide x) { return math::sin(x); }
  static OPWRIGHT_DEVICE math::DeviceWide cos(math::DeviceWide x) { return math::cos(x); }
  static OPWRIGHT_DEVICE math::DeviceWide tan(math::DeviceWide x) { return math::tan(x); }
};

template <typename Element, typename = typename Element::Inputs,
          typename = typename Element::Outputs>
struct Elements;

template <typename Element, typename... In, typename... Out>
struct Elements<Element, Types<In...>, Types<Out...>> {
  using T = typename Element::Number;
  static constexpr int kInputs = sizeof...(In), kOutputs = sizeof...(Out);
  static constexpr int kOperands = kInputs + kOutputs;
  // Eight 16-bit floats are 16 bytes.
  static constexpr int kLanes = sizeof(T) == 8 ? 2 : kOperands > 8 ? 4 : 8;
  static constexpr bool kWatches = Element::kMayOverflow && std::is_floating_point_v<T>;
  static constexpr DType input_dtypes[kInputs + 1] = {dtype_of<In>..., DType::undefined};

  using Inputs = Pack<T, kInputs + !kInputs>;
  using Outputs = Pack<T, kOutputs>;

  template <size_t... I>
  static __device__ __attribute__((noinline)) Outputs mend(const Element element, const Inputs in,
                                                           std::index_sequence<I...>) {
    Guarded<DeviceWideTrig, math::DeviceWide> unused;
    return [&](std::conditional_t<std::is_same_v<Out, bool>, bool, math::DeviceWide>... values) {
      element.in_wide_numbers()(unused, static_cast<In>(in.at[I])..., values...);
      return Outputs{{static_cast<T>(values)...}};
    }(Out{}...);
  }

  template <size_t... I, size_t... O>
  static OPWRIGHT_DEVICE Outputs compute(const Element& element, const Inputs& in, uint64_t wanted,
                                         std::index_sequence<I...> each_input,
                                         std::index_sequence<O...>) {
    Guarded<ExactTrig, T> guard;
    const Outputs out = [&](Out... values) {
      element(guard, static_cast<In>(in.at[I])..., values...);
      return Outputs{{static_cast<T>(values)...}};
    }(Out{}...);
    if constexpr (kWatches) {
      (guard.watch(wanted >> O & 1 ? out.at[O] : T(0)), ...);
      if (guard.overflowed() && (math::isfinite(in.at[I]) && ...))
        return mend(element, in, each_input);
    }
    return out;
  }

  static OPWRIGHT_DEVICE void run(const Element& element, const Members<kOperands>& members) {
    int member = 0;
    while (member + 1 < members.count && members.first_blocks[member + 1] <= int(blockIdx.x))
      ++member;
    const int64_t length = members.lengths[member], packs = (length + kLanes - 1) / kLanes;
    int64_t row = int64_t(blockIdx.x - members.first_blocks[member]) * kThreads + threadIdx.x;
    if (row >= members.rows * packs) return;
    const int64_t first = kLanes * (members.outer_rank ? divide(row, packs) : row);
    const int count = smaller<int64_t>(length - first, kLanes);

    uintptr_t at[kOperands];
#pragma unroll
    for (int i = 0; i < kOperands; ++i)
      at[i] = members.data[member][i] + first * members.strides[i][0];
#pragma unroll 1
    for (int dim = 1; dim <= members.outer_rank; ++dim) {
      const int64_t position = divide(row, members.outer_sizes[dim]);
#pragma unroll
      for (int i = 0; i < kOperands; ++i) at[i] += position * members.strides[i][dim];
    }

    Pack<T, kLanes> values[kOperands] = {};
#pragma unroll
    for (int i = 0; i < kInputs; ++i) {
      const DType dtype = members.dtypes[i];
      const int64_t step = members.strides[i][0];
      if (is_quick<T>(dtype)) {
        values[i] = load_quickly<T, kLanes>(at[i], step, count, dtype);
      } else if (dtype != DType::undefined) {
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane) {
          values[i].at[lane] = load_any<T>(at[i] + smaller(lane, count - 1) * step, dtype);
        }
      }
    }
    uint64_t wanted = 0;
#pragma unroll
    for (int i = 0; i < kInputs; ++i) widen(values[i], members.dtypes[i]);
#pragma unroll
    for (int i = 0; i < kOutputs; ++i)
      wanted |= uint64_t{members.dtypes[kInputs + i] != DType::undefined} << i;

#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      Inputs in{};
#pragma unroll
      for (int i = 0; i < kInputs; ++i) in.at[i] = values[i].at[lane];
      const Outputs out = compute(element, in, wanted, std::index_sequence_for<In...>(),
                                  std::index_sequence_for<Out...>());
#pragma unroll
      for (int i = 0; i < kOutputs; ++i) values[kInputs + i].at[lane] = out.at[i];
    }
#pragma unroll
    for (int i = kInputs; i < kOperands; ++i) {
      if (wanted >> (i - kInputs) & 1)
        store(at[i], members.strides[i][0], count, members.dtypes[i], values[i]);
    }
  }
};

template <typename Element>
__global__ void __launch_bounds__(kThreads)
    elementwise_kernel(const Element element,
                       const __grid_constant__ Members<Elements<Element>::kOperands> members) {
  Elements<Element>::run(element, members);
}

template <typename Element>
void launch_elementwise(const void* element, const Elementwise& work, Stream stream) {
  constexpr int kOperands = Elements<Element>::kOperands, kLanes = Elements<Element>::kLanes;
  Members<kOperands> members{};
  const int rank = members.outer_rank = work.outer_sizes.size();
  members.rows = numel_of(work.outer_sizes);
  for (int dim = 1; dim <= rank; ++dim) members.outer_sizes[dim] = work.outer_sizes[rank - dim];
  for (int i = 0; i < kOperands; ++i) {
    members.dtypes[i] = work.dtypes[i];
    for (int dim = 0; dim <= rank; ++dim)
      members.strides[i][dim] = work.byte_strides[i][rank - dim];
  }
  for (size_t next = 0; next < work.lengths.size();) {
    int64_t blocks = 0;
    for (members.count = 0; members.count < members.kMost && next < work.lengths.size(); ++next) {
      const int own = members.count++;
      members.first_blocks[own] = blocks;
      members.lengths[own] = work.lengths[next];
      for (int i = 0; i < kOperands; ++i)
        members.data[own][i] = uintptr_t(work.data[next * kOperands + i]);
      blocks +=
          (members.rows * ((work.lengths[next] + kLanes - 1) / kLanes) + kThreads - 1) / kThreads;
    }
    launch_on(stream, elementwise_kernel<Element>, blocks, kThreads,
              *static_cast<const Element*>(element), members);
  }
}

template <typename Element>
ElementwiseKernel kernel_of(const Element& element) {
  return {launch_elementwise<Element>, &element, std::is_empty_v<Element> ? 0 : sizeof element,
          dtype_of<typename Element::Number>, Elements<Element>::input_dtypes};
}

template <typename Element>
void run_elementwise(const Context& ctx, const Element& element,
                     std::initializer_list<const Tensor*> inputs,
                     std::initializer_list<Tensor*> outputs) {
  run_kernel(ctx, kernel_of(element), {inputs.begin(), inputs.size()},
             {outputs.begin(), outputs.size()});
}

}  // namespace opwright::detail::cuda
