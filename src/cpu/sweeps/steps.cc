#include "cpu/sweeps/steps.h"

#include <algorithm>

#include "core/strided.h"
#include "cpu/sweeps/folds.h"
#include "opwright/gemm.h"
#include "opwright/parallel.h"

namespace opwright::detail {
namespace {

template <typename T>
T element_of(const Lanes& lanes, int64_t row, int64_t column) {
  return reinterpret_cast<const T*>(lanes.data + row * lanes.row_bytes)[lanes.repeats ? 0 : column];
}

// Infinities and NaNs that came in are no overflow.
bool overflowed_by_itself(const Step& step, const Block& block) {
  const auto reads_finite = [&](int64_t row, int64_t column) {
    for (size_t i = 0; i < step.feeds.size(); ++i) {
      if (step.feeds[i].dtype != DType::float32) continue;
      if (!math::isfinite(element_of<float>(block.reads[i], row, column))) return false;
    }
    return true;
  };
  bool all_finite = true;
  for (int64_t row = 0; row < block.rows; ++row) {
    for (int64_t column = 0; column < block.count; ++column) {
      const bool is_spoilt = step.dtype == DType::float32 &&
                             !math::isfinite(element_of<float>(block.result, row, column));
      if (!is_spoilt && !all_finite) continue;
      const bool is_finite = reads_finite(row, column);
      if (is_spoilt && is_finite) return true;
      all_finite &= is_finite;
    }
  }
  return all_finite;
}

class BlockRunner {
 public:
  BlockRunner(const Step& step, Cursor& cursor, const PerDim& extents, int64_t part)
      : step_(step), cursor_(cursor), extents_(extents), part_(part), item_(size_of(step.dtype)) {
    if (step.stream_bytes == 0) return;
    const int64_t item = size_of(step.stream.view.dtype);
    const auto address = reinterpret_cast<uintptr_t>(step.stream.view.data);
    // As a number, since it may lie past the end of the data.
    ahead_ = {address + step.stream.offset_at(cursor) * item + step.stream_bytes, item * kLanes};
  }

  bool run() {
    rows_ = extent_of(step_.row);
    count_ = extent_of(step_.column);
    const Source& target = step_.target;
    char* const result =
        target.start(cursor_) +
        (target.offset_at(cursor_) + part_ * step_.part_stride) * size_of(target.view.dtype);
    Lanes values{cursor_.scratch + step_.values, whole_lanes(count_) * item_, false};
    if (step_.sweep->flags & kProduct) {
      step_.dtype == DType::float32 ? multiply<float>(values) : multiply<double>(values);
    } else if (!step_.loop) {
      values = step_.feeds[0].read(cursor_, rows_, count_);
    } else if (step_.fold == Fold::none && count_ >= kLanes && target.view.dtype == step_.dtype &&
               target.view.strides[step_.column] == 1) {
      return compute({result, target.view.strides[step_.row] * item_, false});
    } else if (!compute(values)) {
      return false;
    }
    if (step_.fold != Fold::none) return fold(values, result);
    store(values, result);
    return true;
  }

 private:
  int64_t extent_of(int dim) const {
    return std::min(step_.block[dim], cursor_.tile[dim] + extents_[dim] - cursor_.at[dim]);
  }

  bool compute(const Lanes& result) {
    SmallVector<Lanes, 12> reads;
    for (const Feed& feed : step_.feeds) reads.push_back(feed.read(cursor_, rows_, count_));
    const Block block{reads.data(), result, rows_, std::max(count_, kLanes), ahead_};
    const uint32_t trouble = step_.loop->run(step_.loop->element, block);
    ahead_.address += ahead_.step * rows_ * count_ / kLanes;
    return !trouble || !(trouble & kMissedAngle || overflowed_by_itself(step_, block));
  }

  template <typename T>
  void multiply(const Lanes& result) const {
    const int64_t depth = extent_of(step_.depth), pitch = result.row_bytes / sizeof(T);
    const auto matrix = [&](const Feed& feed, int first) {
      const Lanes lanes = feed.read(cursor_, extent_of(feed.row), extent_of(feed.column));
      return Matrix<T>{reinterpret_cast<const T*>(lanes.data), lanes.row_bytes / item_,
                       feed.row != first};
    };
    // The factor that varies along the rows comes first.
    const bool swaps = step_.feeds[1].row == step_.row || step_.feeds[1].column == step_.row;
    const Matrix<T> a = matrix(step_.feeds[swaps], step_.row);
    const Matrix<T> b = matrix(step_.feeds[!swaps], step_.depth);
    T* const values = reinterpret_cast<T*>(result.data);
    {
      const OnThisThread as_on_any_count;
      gemm<T>(rows_, count_, depth, 1, a, b, 0, values, pitch);
    }
    if (!(step_.sweep->flags & kGated)) return;
    const auto at = [](const Matrix<T>& x, int64_t i, int64_t j) {
      return x.data[x.transposed ? j * x.row_stride + i : i * x.row_stride + j];
    };
    for (int64_t i = 0; i < rows_; ++i) {
      for (int64_t j = 0; j < count_; ++j) {
        if (!math::isnan(values[i * pitch + j])) continue;
        T total = 0;
        for (int64_t k = 0; k < depth; ++k) {
          if ((swaps ? at(b, k, j) : at(a, i, k)) != 0) total += at(a, i, k) * at(b, k, j);
        }
        values[i * pitch + j] = total;
      }
    }
  }

  bool fold(const Lanes& values, char* result) const {
    const View& view = step_.target.view;
    bool is_first = step_.target.kind == Source::kTile;
    for (const int dim : step_.loops) {
      is_first &= !has_dim(step_.folded, dim) || cursor_.at[dim] == cursor_.tile[dim];
    }
    const bool is_large = fold_block({step_.fold, is_first, step_.dtype, values.data, rows_, count_,
                                      values.row_bytes / item_, view.dtype, result,
                                      view.strides[step_.row], view.strides[step_.column]});
    return !(is_large && step_.sweep->flags & kWatched);
  }

  void store(const Lanes& values, char* result) const {
    const View& view = step_.target.view;
    const RowCopy copy = row_copy(step_.dtype, view.dtype);
    const int64_t stride = view.strides[step_.column], row_stride = view.strides[step_.row];
    if (values.row_bytes == count_ * item_ && row_stride == count_ * stride) {
      return copy(values.data, 1, result, stride, rows_ * count_);
    }
    for (int64_t row = 0; row < rows_; ++row) {
      copy(values.data + row * values.row_bytes, 1,
           result + row * row_stride * static_cast<int64_t>(size_of(view.dtype)), stride, count_);
    }
  }

  const Step& step_;
  Cursor& cursor_;
  const PerDim& extents_;
  const int64_t part_;
  const int64_t item_;
  Ahead ahead_{reinterpret_cast<uintptr_t>(this), 0};
  int64_t rows_;
  int64_t count_;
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

}  // namespace opwright::detail
