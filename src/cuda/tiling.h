// Cutting a job into tiles and blocks. It follows from the shapes alone, and so do the sums' bits.
#pragma once

#include "cuda/job.h"

namespace opwright::detail::cuda {

class TeamTiling {
 public:
  explicit TeamTiling(const Job& job);

  // Where a temporary is.
  struct Room {
    Operand::Home home;
    int64_t offset;
    PerDim strides;
  };

  const PerDim& extents() const { return extents_; }
  const PerDim& spans() const { return spans_; }
  // The dimensions that have several tiles.
  DimSet cut() const;
  int64_t blocks(DimSet along = ~0u) const;
  const Room& room(int local) const { return rooms_[local]; }
  // Of global memory, for each block's temporaries that shared memory cannot hold.
  int64_t scratch_bytes() const { return scratch_bytes_; }

 private:
  void grow_tiles();
  void place_locals();
  void join_tiles();
  int64_t bytes_of_blocks() const;

  const Job& job_;
  PerDim extents_;
  PerDim spans_;
  std::vector<Room> rooms_;
  int64_t scratch_bytes_ = 0;
};

// Has a row that several steps read copied to shared memory first, if it fits.
void keep_rows(Job& job);

}  // namespace opwright::detail::cuda
