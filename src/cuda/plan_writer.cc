#include "cuda/plan_writer.h"

#include <algorithm>
#include <cstring>

#include "core/strided.h"
#include "cuda/device.h"
#include "cuda/passes.h"

namespace opwright::detail::cuda {
namespace {

// Gives where the items start.
template <typename T>
int append(std::vector<uint64_t>& words, const std::vector<T>& items) {
  const size_t start = words.size();
  words.resize(start + (items.size() * sizeof(T) + 7) / 8);
  std::copy_n(reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T),
              reinterpret_cast<char*>(words.data() + start));
  return start * 8;
}

}  // namespace

bool PlanWriter::is_always_inside(const Move& move) const {
  int64_t least = move.offset, most = move.offset;
  for (int dim = 0; dim < job_.rank; ++dim) {
    if (has_dim(move.plus, dim)) most += job_.limits[dim] - 1;
    if (has_dim(move.minus, dim)) least -= job_.limits[dim] - 1;
  }
  return move.index.dtype == DType::undefined && least >= 0 && most < job_.limits[move.dim];
}

// `item` is the size of an element, if its dtype does not give that.
Operand& PlanWriter::add_operand(const Access& access, size_t number, int64_t item) {
  Operand operand{.address = uintptr_t(access.view.data), .dtype = access.view.dtype};
  PerDim given = access.view.strides;
  if (access.local >= 0) {
    const TeamTiling::Room& room = tiling_.room(access.local);
    operand = {.address = uintptr_t(room.offset),
               .home = room.home,
               .dtype = job_.locals[access.local].dtype};
    given = room.strides;
  } else if (access.position >= 0) {
    operand = {.address = uintptr_t(access.position), .home = Operand::kPosition};
  }
  for (int64_t& stride : given) stride *= item ? item : size_of(operand.dtype);
  PerDim strides = given;
  for (const Move& move : access.moves) strides[move.dim] = 0;
  operand.first_limit = limits_.size();
  for (const Move& move : access.moves) {
    const int64_t stride = given[move.dim];
    if (is_always_inside(move)) {
      operand.address += move.offset * stride;
      for (int dim = 0; dim < job_.rank; ++dim)
        strides[dim] += (has_dim(move.plus, dim) - has_dim(move.minus, dim)) * stride;
      continue;
    }
    const int index = move.index.dtype == DType::undefined ? -1 : operands_.size();
    if (index >= 0) add_operand({move.index}, index, 0);
    limits_.push_back({job_.limits[move.dim], move.offset, stride, move.plus, move.minus, index});
    ++operand.limits;
  }
  operand.plain_dtype = operand.limits ? DType::undefined : operand.dtype;
  operands_.resize(std::max(operands_.size(), number + 1));
  strides_.resize(operands_.size() * job_.rank);
  std::copy_n(strides.begin(), job_.rank, strides_.begin() + number * job_.rank);
  return operands_[number] = operand;
}

void PlanWriter::add(const Step& step, const std::vector<Layout>& layouts) {
  const size_t first = operands_.size(), first_result = first + step.reads.size();
  operands_.resize(first_result + step.writes.size());
  for (size_t i = 0; i < step.reads.size(); ++i) add_operand(step.reads[i], first + i, 0);
  for (size_t i = 0; i < step.writes.size(); ++i) {
    const Write& write = step.writes[i];
    Operand& operand =
        add_operand(write.target, first_result + i, write.is_scatter() ? sizeof(Segment) : 0);
    operand.copy_bytes = layouts[i].copy_bytes;
    operand.spans = layouts[i].spans;
    operand.addend_bits = layouts[i].addend_bits;
    operand.fold = write.fold;
    const uint32_t flags = job_.restart && !(write.flags & kExact) ? write.flags : 0;
    operand.is_watched = flags & kWatched;
    operand.is_magnified = flags & kMagnified;
  }
  if (operands_.size() > kMostOperands) {
    throw ValueError("the formula is too large for one CUDA kernel; split it into several ops");
  }
  for (Pass pass : passes_of(job_, tiling_, step)) {
    pass.first_operand = first;
    pass.first_result = first_result;
    if (pass.stepped >= 0 && step.cycle == cycle_) {
      ++passes_[leader_].together;
    } else {
      leader_ = passes_.size();
      cycle_ = pass.stepped >= 0 ? step.cycle : -1;
    }
    passes_.push_back(pass);
  }
}

void PlanWriter::launch(bool adds) {
  std::vector<Pass> passes = passes_;
  for (Pass& pass : passes) {
    for (int i = 0; adds && pass.scatters >> i; ++i) {
      if (operands_[pass.first_result + i].fold != Fold::sum) pass.scatters &= ~(1u << i);
    }
    if (adds) pass.stores = pass.folds = 0;
    if (adds && !pass.scatters) pass.reads = 0;
  }
  const int64_t blocks = tiling_.blocks(), scratch_bytes = tiling_.scratch_bytes();
  const Tensor scratch =
      scratch_bytes ? job_.ctx.empty({blocks, scratch_bytes}, DType::uint8) : Tensor();
  KernelPlan plan{.rank = job_.rank,
                  .pass_count = int(passes.size()),
                  .operand_count = int(operands_.size()),
                  .adds = adds,
                  .scratch = scratch ? bytes_of(scratch) : nullptr,
                  .scratch_bytes = scratch_bytes,
                  .restart = job_.restart};
  std::copy_n(job_.begin.begin(), kMostDims, plan.begin);
  std::copy_n(job_.sizes.begin(), kMostDims, plan.sizes);
  std::copy_n(tiling_.extents().begin(), kMostDims, plan.extents);
  std::copy_n(tiling_.spans().begin(), kMostDims, plan.spans);
  std::vector<uint64_t> words(sizeof plan / 8);
  plan.passes_at = append(words, passes);
  plan.operands_at = append(words, operands_);
  plan.strides_at = append(words, strides_);
  plan.limits_at = append(words, limits_);
  std::memcpy(words.data(), &plan, sizeof plan);

  const int64_t bytes = words.size() * 8;
  PackedPlan packed{job_.condition};
  Tensor uploaded;
  if (bytes <= PackedPlan::kMostBytes) {
    std::memcpy(packed.words, words.data(), packed.bytes = bytes);
  } else {
    uploaded = job_.ctx.empty({bytes}, DType::uint8);
    driver().upload(bytes_of(uploaded), words.data(), bytes, job_.ctx.stream());
    packed.elsewhere = reinterpret_cast<const KernelPlan*>(bytes_of(uploaded));
  }
  job_.kernel.launch(job_.kernel.elements, packed, blocks, job_.ctx.stream());
}

}  // namespace opwright::detail::cuda
