#include "cuda/tiling.h"

#include <algorithm>
#include <numeric>

namespace opwright::detail::cuda {
namespace {

// Enough to keep the largest GPUs busy. Each block of a long fold also has a copy to be joined.
constexpr int64_t kMostBlocks = 4096;
constexpr int64_t kMostBlocksWithCopies = 512;
constexpr int64_t kWarp = 32;
constexpr int64_t kLargestTileInScratch = 1 << 20;
// For all blocks' scratch and copies together, unless a tensor is larger.
constexpr int64_t kSpareBytes = 64 << 20;

int64_t rounded_up(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }

int64_t bytes_of(const Job& job, const Local& local, const PerDim& extents, PerDim* strides) {
  const int64_t count = job.pack(local.dims, extents, local.fastest, job.lanes(), strides);
  return rounded_up(count * size_of(local.dtype), 16) * 16;
}

int64_t local_bytes(const Job& job, const PerDim& extents) {
  int64_t total = 0;
  PerDim unused;
  for (const Local& local : job.locals) total += bytes_of(job, local, extents, &unused);
  return total;
}

PerDim smallest_tile(const Job& job) {
  PerDim extents = job.sizes;
  for (int dim = 0; dim < job.rank; ++dim) {
    if (has_dim(job.tiled, dim)) extents[dim] = std::min<int64_t>(extents[dim], 1);
  }
  return extents;
}

const Step& largest_step(const Job& job) {
  return *std::max_element(job.steps.begin(), job.steps.end(), [&](const Step& a, const Step& b) {
    return std::pair(a.along >= 0, job.points(a.dims)) <
           std::pair(b.along >= 0, job.points(b.dims));
  });
}

}  // namespace

TeamTiling::TeamTiling(const Job& job) : job_(job), extents_(smallest_tile(job)) {
  grow_tiles();
  place_locals();
  join_tiles();
}

DimSet TeamTiling::cut() const {
  DimSet dims = 0;
  for (int dim = 0; dim < job_.rank; ++dim) dims |= DimSet{extents_[dim] < job_.sizes[dim]} << dim;
  return dims;
}

int64_t TeamTiling::blocks(DimSet along) const {
  int64_t count = 1;
  for (int dim = 0; dim < job_.rank; ++dim) {
    if (has_dim(along & cut(), dim)) count *= rounded_up(job_.sizes[dim], spans_[dim]);
  }
  return count;
}

void TeamTiling::grow_tiles() {
  const Step& main = largest_step(job_);
  // A recurrence's threads can share only its channels, but for a linear one's.
  const DimSet dims = main.along < 0 ? main.dims : main.dims & ~(1 << main.along);
  const int64_t all = job_.points(dims), widest = kThreads * job_.lanes();
  const int64_t enough = main.along < 0 ? std::clamp<int64_t>(all / 1024, 2 * widest, 32 * widest)
                                        : std::clamp<int64_t>(all / 256, kWarp, widest);
  const int vector = job_.vector_of(main, dims);
  const bool cuts_vector = vector >= 0 && has_dim(job_.tiled, vector);
  if (cuts_vector) extents_[vector] = std::min(job_.sizes[vector], kWarp);
  const int64_t room =
      local_bytes(job_, extents_) <= kSharedBytes ? kSharedBytes : kLargestTileInScratch;
  const auto grow = [&](int dim, int64_t most) {
    while (extents_[dim] < std::min(job_.sizes[dim], most) &&
           job_.points(dims, extents_) < enough) {
      PerDim larger = extents_;
      larger[dim] = std::min(2 * larger[dim], job_.sizes[dim]);
      if (local_bytes(job_, larger) > room) return;
      extents_ = larger;
    }
  };
  if (cuts_vector) grow(vector, widest);
  for (int dim = job_.rank - 1; dim >= 0; --dim) {
    if (dim != vector) grow(dim, INT64_MAX);
  }
  if (cuts_vector) grow(vector, INT64_MAX);
}

void TeamTiling::place_locals() {
  rooms_.resize(job_.locals.size());
  std::vector<std::pair<int64_t, size_t>> by_size;
  for (size_t i = 0; i < rooms_.size(); ++i) {
    by_size.emplace_back(bytes_of(job_, job_.locals[i], extents_, &rooms_[i].strides), i);
  }
  std::sort(by_size.begin(), by_size.end());
  int64_t shared_bytes = 0;
  for (const auto& [bytes, i] : by_size) {
    const bool fits = shared_bytes + bytes <= kSharedBytes;
    int64_t& used = fits ? shared_bytes : scratch_bytes_;
    rooms_[i].home = fits ? Operand::kShared : Operand::kScratch;
    rooms_[i].offset = std::exchange(used, used + bytes);
  }
}

int64_t TeamTiling::bytes_of_blocks() const {
  double total = double(scratch_bytes_) * blocks();
  for (const Step& step : job_.steps) {
    for (const Write& write : step.writes) {
      if (write.is_scatter() || !(write.folded & cut())) continue;
      total += 8.0 * (blocks(write.folded) - 1) * job_.points(step.dims & ~write.folded);
    }
  }
  return std::min(total, 0x1p62);
}

// Gives each block a run of tiles, until there are few enough blocks and they take little memory.
void TeamTiling::join_tiles() {
  spans_ = extents_;
  int64_t room = kSpareBytes, most = kMostBlocks;
  for (const Step& step : job_.steps) {
    for (const Access& read : step.reads) room = std::max(room, 4 * read.view.tensor.numel());
    for (const Write& write : step.writes) {
      if (!write.is_scatter() && write.folded & cut()) most = kMostBlocksWithCopies;
    }
  }
  while (blocks() > most || (blocks() > 1 && bytes_of_blocks() > room)) {
    std::tuple<int64_t, int64_t, int> best{INT64_MAX, 0, 0};
    for (int dim = 0; dim < job_.rank; ++dim) {
      const int64_t own = blocks(1 << dim);
      if (own == 1) continue;
      spans_[dim] *= 2;
      best = std::min(best, {bytes_of_blocks(), -own, dim});
      spans_[dim] /= 2;
    }
    spans_[std::get<2>(best)] *= 2;
  }
}

void keep_rows(Job& job) {
  const Step& main = largest_step(job);
  const int vector = job.vector_of(main, ~0u);
  if (main.along >= 0 || vector < 0 || has_dim(job.tiled, vector)) return;
  const DimSet dims = main.dims;
  const auto is_row = [&](const Access& read) {
    const View& view = read.view;
    for (int dim = 0; dim < job.rank; ++dim) {
      if ((view.strides[dim] != 0) != (has_dim(dims, dim) && job.sizes[dim] != 1)) return false;
    }
    return read.moves.empty() && is_floating(view.dtype) &&
           size_of(view.dtype) <= size_of(job.kernel.dtype);
  };
  // A step of this job may be what writes it.
  const auto is_written = [&](const View& view) {
    return std::any_of(job.steps.begin(), job.steps.end(), [&](const Step& step) {
      return std::any_of(step.writes.begin(), step.writes.end(),
                         [&](const Write& write) { return write.target.view.data == view.data; });
    });
  };
  std::vector<Access*> rows;
  for (Step& step : job.steps) {
    for (Access& read : step.reads) {
      if (step.dims == dims && is_row(read) && !is_written(read.view)) rows.push_back(&read);
    }
  }
  std::vector<Step> copies;
  for (const Access* each : rows) {
    const Access row = *each;
    const auto is_same = [&](const Access* other) {
      return other->view.data == row.view.data && other->view.strides == row.view.strides &&
             other->view.dtype == row.view.dtype;
    };
    if (row.local >= 0 || std::count_if(rows.begin(), rows.end(), is_same) < 2) continue;
    job.locals.push_back({dims, row.view.dtype, vector});
    if (local_bytes(job, smallest_tile(job)) > kSharedBytes) {
      job.locals.pop_back();
      continue;
    }
    const Access kept{.local = int(job.locals.size()) - 1};
    copies.push_back({kItsRead, dims, {row}, {{kept}}});
    for (Access* other : rows) {
      if (is_same(other)) *other = kept;
    }
  }
  job.steps.insert(job.steps.begin(), copies.begin(), copies.end());
}

}  // namespace opwright::detail::cuda
