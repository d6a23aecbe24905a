#include "cuda/passes.h"

#include <algorithm>
#include <map>

namespace opwright::detail::cuda {
namespace {

// Of the least power of two that is at least `count`, up to a block's threads.
int bits_for(int64_t count) {
  int bits = 0;
  while (bits < kThreadBits && int64_t{1} << bits < count) ++bits;
  return bits;
}

class PassMaker {
 public:
  PassMaker(const Job& job, const TeamTiling& tiling, const Step& step)
      : job_(job), extents_(tiling.extents()), step_(step) {
    for (int dim = 0; dim < job.rank; ++dim) dims_ |= DimSet{extents_[dim] != 1} << dim;
    dims_ &= step.dims;
  }

  // Everywhere at once, or at one position of a recurrence.
  Pass over(uint32_t writes, DimSet folded, bool is_in_order, bool is_stepped) const {
    Pass pass = with_writes(writes);
    pass.stepped = is_stepped ? step_.along : -1;
    const DimSet dims = is_stepped ? dims_ & ~(1 << step_.along) : dims_;
    folded &= dims;
    pass.vector = vector_among(is_in_order ? dims & ~folded : dims);
    const bool is_row = !is_in_order && (!folded || has_dim(folded, pass.vector));
    pass.inner = is_row ? pass.vector : is_in_order ? last_of(folded) : longest_of(folded);
    if (is_row && pass.folds && !folded) pass.inner = spare();
    pass.kept = dims & ~folded & ~(1 << pass.inner);
    pass.outer = folded & ~(1 << pass.inner);
    if (pass.inner == pass.vector) {
      // A warp for each row, unless that would leave threads idle.
      const int for_rows = std::max(5, kThreadBits - bits_for(job_.points(pass.kept, extents_)));
      pass.team_bits = std::min(bits_for(packs(pass.vector)), for_rows);
    } else if (!is_in_order) {
      pass.team_bits = spare_bits(pass, extents_[pass.inner]);
    }
    return pass;
  }

  // A recurrence that keeps its state in registers.
  Pass carrying(uint32_t writes) const {
    Pass pass = with_writes(writes, step_.writes[step_.state_write].reads);
    pass.inner = step_.along;
    pass.kept = dims_ & ~(1 << pass.inner);
    pass.vector = vector_among(pass.kept);
    pass.carried_read = step_.state_read;
    pass.carried_result = step_.state_write;
    pass.reads &= ~(1u << step_.state_read);
    // A scan computes each step three times, so it needs four members to gain anything.
    const int bits = step_.is_linear ? spare_bits(pass, extents_[pass.inner] / 2) : 0;
    pass.team_bits = bits >= 2 ? bits : 0;
    return pass;
  }

 private:
  // Two dimensions of size one follow the job's own.
  int spare() const { return job_.rank - 1; }

  int vector_among(DimSet dims) const {
    const int found = job_.vector_of(step_, dims);
    return found >= 0 ? found : spare() - 1;
  }

  int last_of(DimSet dims) const { return dims ? 31 - __builtin_clz(dims) : spare(); }

  int longest_of(DimSet dims) const {
    int best = last_of(dims);
    for (int dim = 0; dim < job_.rank; ++dim)
      best = has_dim(dims, dim) && extents_[dim] > extents_[best] ? dim : best;
    return best;
  }

  int64_t packs(int dim) const { return (extents_[dim] + job_.lanes() - 1) / job_.lanes(); }

  // The threads that the kept points leave over, as far as there is work to share.
  int spare_bits(const Pass& pass, int64_t work) const {
    const int64_t teams =
        packs(pass.vector) * job_.points(pass.kept & ~(1 << pass.vector), extents_);
    return std::min(kThreadBits - bits_for(teams), bits_for(work));
  }

  Pass with_writes(uint32_t writes, uint32_t reads = 0) const {
    Pass pass{.element = step_.element,
              .reads = reads,
              .together = 1,
              .stepped = -1,
              .is_backwards = step_.is_backwards,
              .carried_read = -1,
              .carried_result = -1};
    for (size_t i = 0; i < step_.writes.size(); ++i) {
      if (!has_dim(writes, i)) continue;
      const Write& write = step_.writes[i];
      (write.is_scatter()         ? pass.scatters
       : write.fold == Fold::none ? pass.stores
                                  : pass.folds) |= 1u << i;
      pass.reads |= write.reads;
      if (job_.restart && job_.kernel.dtype == DType::float32 && write.flags & kMagnified)
        pass.magnified_reads |= write.reads;
    }
    uint32_t present = 0;
    for (size_t i = 0; i < step_.reads.size(); ++i)
      present |= uint32_t{step_.reads[i].exists()} << i;
    pass.reads &= present;
    pass.magnified_reads &= present;
    return pass;
  }

  const Job& job_;
  const PerDim& extents_;
  const Step& step_;
  DimSet dims_ = 0;
};

}  // namespace

std::vector<Pass> passes_of(const Job& job, const TeamTiling& tiling, const Step& step) {
  const PassMaker make(job, tiling, step);
  uint32_t unfolded = 0;
  std::map<std::pair<DimSet, bool>, uint32_t> folds;
  for (size_t i = 0; i < step.writes.size(); ++i) {
    const Write& write = step.writes[i];
    if (!write.target.exists()) continue;
    const bool is_fold = write.fold != Fold::none && !write.is_scatter();
    (is_fold ? folds[{write.folded, write.flags & kInOrder}] : unfolded) |= 1u << i;
  }
  std::vector<Pass> passes;
  // Once its states are known, the rest of a carried recurrence is an ordinary step.
  if (step.is_carried) {
    const uint32_t first = std::exchange(unfolded, 0);
    passes.push_back(step.state_read >= 0 ? make.carrying(first)
                                          : make.over(first, 0, false, true));
  }
  const bool is_stepped = step.along >= 0 && !step.is_carried;
  for (const auto& [way, writes] : folds) {
    passes.push_back(
        make.over(writes | std::exchange(unfolded, 0), way.first, way.second, is_stepped));
  }
  if (unfolded) passes.push_back(make.over(unfolded, 0, false, is_stepped));
  return passes;
}

}  // namespace opwright::detail::cuda
