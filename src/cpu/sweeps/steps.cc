#include "cpu/sweeps/steps.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <new>

#include "cpu/sweeps/folds.h"
#include "cpu/sweeps/limited_block.h"
#include "cpu/sweeps/rows.h"
#include "opwright/gemm.h"
#include "opwright/parallel.h"

namespace opwright::detail::sweeps {
namespace {

class BlockRunner {
 public:
  BlockRunner(const Step& step, Cursor& cursor, const PerDim& extents, int64_t part)
      : step_(step), cursor_(cursor), extents_(extents), part_(part) {
    std::fill_n(ahead_, kMostAhead, Ahead{reinterpret_cast<uintptr_t>(this), 0});
    Ahead* ahead = ahead_;
    for (const Stream& stream : step.streams) {
      const int64_t tile = cursor.offset_in(*stream.view) * size_of(stream.view->dtype);
      // As a number, since it may lie past the end of the data.
      *ahead++ = {reinterpret_cast<uintptr_t>(stream.view->data) + tile + stream.start,
                  stream.step};
    }
  }

  bool run() {
    rows_ = extent_of(step_.row);
    count_ = extent_of(step_.column);
    if (!step_.loop) {
      step_.sinks[0].dtype == DType::float32 ? multiply<float>() : multiply<double>();
      return true;
    }
    pitch_ = whole_lanes(count_);
    if (step_.recurrence().is_carried) return carry();
    if (step_.is_flat && rows_ * count_ >= kLanes) return sweep_flat();
    Lanes operands[kMostOperands];
    Lanes* next = operands;
    // Built in place: a copy would wait for all the stores of the block before.
    for (const Feed& feed : step_.feeds) new (next++) Lanes(feed.read(cursor_, rows_, count_));
    if (scatters_its_read(operands[0])) return true;
    Lanes* const results = next;
    for (const Sink& sink : step_.sinks) new (next++) Lanes(open(sink));
    const bool is_sound = step_.loop(step_.element, {operands, rows_, count_, ahead_});
    const int64_t strips = rows_ * count_ >> __builtin_ctz(step_.lanes);
    for (size_t i = 0; i < step_.streams.size(); ++i) ahead_[i].address += ahead_[i].step * strips;
    close_all(results);
    return is_sound;
  }

 private:
  bool sweep_flat() {
    pitch_ = count_;
    Lanes operands[kMostOperands];
    Lanes* next = operands;
    for (const Feed& feed : step_.feeds) *next++ = feed.read_flat(cursor_, rows_, count_);
    if (scatters_its_read(operands[0])) return true;
    Lanes* const results = next;
    for (const Sink& sink : step_.sinks) {
      const View& view = sink.target.view;
      const bool fits = sink.result && !sink.adds && sink.fold == Fold::none &&
                        view.dtype == sink.dtype && view.strides[step_.column] == 1 &&
                        view.strides[step_.row] == count_;
      *next++ = {fits ? target_of(sink) : buffer_of(sink), count_ * int64_t(size_of(sink.dtype))};
    }
    const bool is_sound = step_.loop(step_.element, {operands, 1, rows_ * count_, ahead_});
    close_all(results);
    return is_sound;
  }

  // That needs no copy in between.
  bool scatters_its_read(const Lanes& read) const {
    const Sink& sink = step_.sinks[0];
    if (step_.sweep->element != kItsRead || sink.scattered.limits.empty() || read.stays)
      return false;
    scatter(sink, read);
    return true;
  }

  // A block of a recurrence. A state's rows are in its buffer, and are read there a little later.
  bool carry() {
    const bool is_backwards = step_.recurrence().is_backwards;
    int64_t& at = cursor_.at[step_.row];
    const int64_t first = cursor_.tile[step_.row], done = at - first;
    if (is_backwards) at = first + extents_[step_.row] - done - rows_;
    Lanes operands[kMostOperands];
    Lanes* const results = operands + step_.feeds.size();
    Lanes* const end = results + step_.sinks.size();
    for (size_t i = 0; i < step_.sinks.size(); ++i) {
      new (results + i) Lanes(open(step_.sinks[i]));
      if (step_.sinks[i].margin > 0) fill_margin(step_.sinks[i], results[i], done == 0);
    }
    for (size_t i = 0; i < step_.feeds.size(); ++i) {
      const Feed& feed = step_.feeds[i];
      if (feed.carried < 0) {
        new (operands + i) Lanes(feed.read(cursor_, rows_, count_));
      } else {
        const Lanes& state = results[feed.carried];
        new (operands + i) Lanes{state.data + feed.carried_from * state.row_bytes, state.row_bytes};
      }
    }
    look_ahead(is_backwards);
    if (is_backwards) turn(operands, end);
    const bool is_sound = step_.loop(step_.element, {operands, rows_, count_, ahead_});
    if (is_backwards) turn(results, end);
    close_all(results);
    at = first + done;
    return is_sound;
  }

  // With the last rows of the block before, which was a full one, or else of the chunk before.
  void fill_margin(const Sink& sink, const Lanes& rows, bool is_first) const {
    const int64_t bytes = sink.margin * rows.row_bytes,
                  full = step_.block[step_.row] * rows.row_bytes;
    const bool is_backwards = step_.recurrence().is_backwards;
    char* const margin = is_backwards ? rows.data + rows_ * rows.row_bytes : rows.data - bytes;
    if (!is_first)
      return void(std::memmove(margin, is_backwards ? rows.data : margin + full, bytes));
    std::memset(margin, 0, bytes);
    const int64_t at = cursor_.at[step_.row], item = size_of(sink.dtype);
    const int64_t known = std::min(sink.margin, is_backwards ? step_.length - at - rows_ : at);
    if (known == 0) return;
    const PerDim& strides = sink.target.view.strides;
    char* const steps =
        target_of(sink) + (is_backwards ? rows_ : -known) * strides[step_.row] * item;
    const Rows buffer{margin, sink.dtype, pitch_, 1};
    // Lanes past the end get a real value.
    if (count_ < kLanes)
      copy_rows({steps, sink.dtype, strides[step_.row], 0}, buffer, known, kLanes);
    copy_rows({steps, sink.dtype, strides[step_.row], strides[step_.column]}, buffer, known,
              count_);
  }

  // The CPU does not foresee rows that are far apart, or that come in reverse.
  void look_ahead(bool is_backwards) {
    const int64_t strips = (count_ + step_.lanes - 1) / step_.lanes;
    for (size_t i = 0; i < step_.streams.size(); ++i) {
      const View& view = *step_.streams[i].view;
      const int64_t item = size_of(view.dtype), row = view.strides[step_.row] * item;
      const int64_t next = is_backwards ? -1 : rows_;
      ahead_[i] = {reinterpret_cast<uintptr_t>(view.data) + cursor_.offset_in(view) * item +
                       next * row + (is_backwards ? row - 1 : 0),
                   (is_backwards ? -row : row) / strips};
    }
  }

  // Puts the last row first.
  void turn(Lanes* first, Lanes* end) const {
    for (; first != end; ++first) {
      const int64_t last = (rows_ - 1) * first->row_bytes;
      first->data ? void(first->data += last) : void(first->start += last);
      first->row_bytes = -first->row_bytes;
    }
  }

  void close_all(const Lanes* results) const {
    for (const Sink& sink : step_.sinks) {
      if (sink.result && sink.is_kept && results->data == buffer_of(sink)) close(sink, *results);
      ++results;
    }
  }

  char* buffer_of(const Sink& sink) const { return cursor_.scratch + sink.buffer; }

  int64_t extent_of(int dim) const {
    return std::min(step_.block[dim], cursor_.tile[dim] + extents_[dim] - cursor_.at[dim]);
  }

  int64_t own_copy(const Sink& sink) const { return sink.copies > 1 ? part_ * sink.count : 0; }

  char* target_of(const Sink& sink) const {
    const int64_t offset = sink.target.offset_at(cursor_) + own_copy(sink);
    return sink.target.start(cursor_) +
           offset * static_cast<int64_t>(size_of(sink.target.view.dtype));
  }

  // The target itself where it fits the loop, and else the buffer.
  Lanes open(const Sink& sink) const {
    char* const buffer = buffer_of(sink);
    if (!sink.result) return {buffer, 0, !step_.is_wide};
    const View& view = sink.target.view;
    const int64_t item = size_of(sink.dtype);
    // A wide loop sets its strips itself.
    if (sink.stays && step_.is_wide) return {buffer, step_.lanes * item, true};
    const bool may_write = !sink.adds || (sink.is_kept && sink.fold != Fold::none);
    if (may_write && count_ >= kLanes && view.dtype == sink.dtype && sink.fold == sink.own_fold &&
        view.strides[step_.column] == 1 && sink.margin == 0 && sink.scattered.limits.empty()) {
      return {target_of(sink), view.strides[step_.row] * item, false};
    }
    const bool stays = sink.stays, folds = sink.own_fold != Fold::none;
    const int64_t pitch = stays ? step_.lanes : pitch_;
    const bool is_one_row = folds && view.strides[step_.row] == 0 && !stays;
    if (folds) fill_identity(sink.fold, sink.dtype, buffer, (is_one_row ? 1 : rows_) * pitch);
    return {buffer, is_one_row ? 0 : pitch * item, stays};
  }

  void close(const Sink& sink, const Lanes& values) const {
    if (!sink.scattered.limits.empty()) return scatter(sink, values);
    const View& view = sink.target.view;
    char* const target = target_of(sink);
    const int64_t item = size_of(sink.dtype), rows = values.row_bytes ? rows_ : 1;
    const int64_t stride = view.strides[step_.column], row_stride = view.strides[step_.row];
    if (sink.fold != Fold::none) {
      return fold_block({sink.fold, sink.dtype, values.data, rows,
                         values.stays ? step_.lanes : count_, values.row_bytes / item, view.dtype,
                         target, row_stride, stride});
    }
    (sink.adds ? add_rows : copy_rows)({values.data, sink.dtype, values.row_bytes / item, 1},
                                       {target, view.dtype, row_stride, stride}, rows, count_);
  }

  void scatter(const Sink& sink, const Lanes& values) const {
    const LimitedBlock block(sink.scattered, cursor_, step_.row, step_.column, own_copy(sink));
    block.scatter(sink.fold, rows_, count_,
                  {values.data, sink.dtype, values.row_bytes / int64_t(size_of(sink.dtype))});
  }

  template <typename T>
  void multiply() const {
    const int64_t depth = extent_of(step_.depth), item = sizeof(T);
    const auto matrix = [&](const Feed& feed, int first) {
      const Lanes lanes = feed.read(cursor_, extent_of(feed.row), extent_of(feed.column));
      return Matrix<T>{reinterpret_cast<const T*>(lanes.data), lanes.row_bytes / item,
                       feed.row != first};
    };
    // The factor that varies along the rows comes first.
    const bool swaps = step_.feeds[1].row == step_.row || step_.feeds[1].column == step_.row;
    const Matrix<T> a = matrix(step_.feeds[swaps], step_.row);
    const Matrix<T> b = matrix(step_.feeds[!swaps], step_.depth);
    const Lanes result{cursor_.scratch + step_.sinks[0].buffer, count_ * item, false};
    T* const values = reinterpret_cast<T*>(result.data);
    {
      const OnThisThread as_on_any_count;
      gemm<T>(rows_, count_, depth, 1, a, b, 0, values, count_);
    }
    const auto at = [](const Matrix<T>& x, int64_t i, int64_t j) {
      return x.data[x.transposed ? j * x.row_stride + i : i * x.row_stride + j];
    };
    for (int64_t n = 0; step_.sweep->element == kGatedProduct && n < rows_ * count_; ++n) {
      if (!math::isnan(values[n])) continue;
      const int64_t i = n / count_, j = n % count_;
      values[n] = 0;
      for (int64_t k = 0; k < depth; ++k) {
        const T gated = swaps ? at(b, k, j) : at(a, i, k);
        if (gated != 0 || !std::signbit(gated)) values[n] += at(a, i, k) * at(b, k, j);
      }
    }
    if (step_.sinks[0].is_kept) close(step_.sinks[0], result);
  }

  const Step& step_;
  Cursor& cursor_;
  const PerDim& extents_;
  const int64_t part_;
  Ahead ahead_[kMostAhead];
  int64_t rows_;
  int64_t count_;
  // From one row of a buffer to the next.
  int64_t pitch_;
};

}  // namespace

bool Step::run(Cursor& cursor, const PerDim& extents, int64_t part) const {
  BlockRunner runner(*this, cursor, extents, part);
  bool is_sound = true;
  // Each dimension comes back to the tile's start as the one before it moves on.
  for (size_t moving = loops.size();; moving = loops.size()) {
    is_sound &= runner.run();
    for (; moving > 0; --moving) {
      const int dim = loops[moving - 1];
      cursor.at[dim] += block[dim];
      if (cursor.at[dim] < cursor.tile[dim] + extents[dim]) break;
      cursor.at[dim] = cursor.tile[dim];
    }
    if (moving == 0) return is_sound;
  }
}

}  // namespace opwright::detail::sweeps
