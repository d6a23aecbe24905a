// A stage's steps for one call: the shape of each one's blocks, and where its operands are.
#pragma once

#include <vector>

#include "cpu/sweeps/chunks.h"
#include "cpu/sweeps/tiling.h"

namespace opwright::detail::sweeps {

// Those of its axes that it may go over in any order.
AxisSet unordered_axes(const Schedule& schedule, const Sweep& sweep);

class StagePlan {
 public:
  // With `keeps_whole`, no result is kept for a tile alone. Only the tiling is chosen yet.
  StagePlan(const Run& run, AxisSet tiled, Span<int> sweeps, const Flags& wanted, bool keeps_whole,
            const Chunks* chunks = nullptr);

  const Tiling& tiling() const { return tiling_; }
  // Null if a tile has all its steps at once.
  const Chunks* chunks() const { return chunks_; }
  // What a tile holds for each step of its recurrences.
  int64_t step_bytes() const;
  // Also allocates the results that are kept whole.
  void lay_out();

  Span<Step> steps() const { return {steps_.data(), steps_.size()}; }
  // One thread's memory, with its buffers marked as empty.
  Tensor new_scratch() const;

 private:
  Demands demands(Span<int> sweeps, const Flags& wanted, bool keeps_whole);
  void add_reads(const Step& step, Demands& all) const;
  DimSet dims_of(const Source& source) const;
  bool can_be_flat(const Sweep& sweep) const;
  int column_of(const Step& step) const;
  const Sink& sink_of(int result) const;
  uint32_t live_reads(const Step& step) const;
  int64_t reserve(int64_t bytes);
  int longest_among(DimSet dims, int64_t enough) const;
  void set_block(Step& step, int dim, int64_t most) const;
  ElementLoop loop_for(const Step& step, Sink* sinks) const;
  bool suits_wide_loop(const Step& step, const ElementLoop& loop) const;
  void choose_loop(Step& step, const ElementLoop& loop) const;
  void add_indices(Span<Subscript> subscripts, const Step& step, Demands& all) const;
  void shape_block(Step& step, Feed* feeds, uint64_t staying) const;
  void shape_product(Step& step, Feed* feeds) const;
  void find_source(const Read& read, const Step& step, Source& source);
  const View& near_copy(const View& view, const Step& step);
  void apply_subscripts(Span<Subscript> subscripts, Source& source) const;
  void give_buffer(Feed& feed, const Step& step);
  void give_buffer(Sink& sink, const Step& step);
  int64_t addends_of(const Sink& sink, const Step& step) const;
  void place(Sink& sink, const Step& step);
  void find_carried(Step& step, Feed* feeds, Sink* sinks) const;
  void assign_carried_streams();
  void assign_streams();

  struct Copy {
    const View* of;
    int column;
    View view;
  };
  struct Buffer {
    const Feed* feed;
    int64_t bytes;
  };

  const Run& run_;
  const Space& space_;
  const Chunks* const chunks_;
  SmallVector<Step, 6> steps_;
  SmallVector<Feed, 16> feeds_;
  SmallVector<Sink, 10> sinks_;
  const Demands demands_;
  const Tiling tiling_;
  std::vector<Copy> copies_;
  SmallVector<Buffer, 16> buffers_;
  int64_t scratch_bytes_ = 0;
};

}  // namespace opwright::detail::sweeps
