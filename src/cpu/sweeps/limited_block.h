// A block whose subscripts may fall outside its tensor: shifted reads, gathers and scatters.
#pragma once

#include "cpu/sweeps/places.h"
#include "cpu/sweeps/sources.h"

namespace opwright::detail::sweeps {

// Rows of numbers in a buffer. The pitch counts elements.
struct Buffered {
  char* data;
  DType dtype;
  int64_t pitch;
};

class LimitedBlock {
 public:
  LimitedBlock(const Source& source, const Cursor& cursor, int row, int column, int64_t offset = 0)
      : source_(source),
        cursor_(cursor),
        row_(row),
        column_(column),
        start_(source.offset_at(cursor) + offset) {}

  // Whether it lies as a block with no limits would.
  bool is_inside(int64_t rows, int64_t count) const;
  // 1 or -1 if each row is the one before it, moved by so many columns. Else 0.
  int slide() const;
  // Sets rows `first` to `end` of the buffer. What is outside reads as zero.
  void read(int64_t first, int64_t end, int64_t count, const Buffered& buffer) const;
  // Folds each value into its place, in order. What is outside is skipped.
  void scatter(Fold fold, int64_t rows, int64_t count, const Buffered& values) const;

 private:
  bool has_index_along(int dim) const;
  bool has_limit_along(int dim) const;
  int64_t subscript_at(const Limit& limit, int64_t row, int64_t column) const;
  const int64_t* positions_of(const Limit& limit, int64_t row, int64_t column, int dim,
                              int64_t count, int64_t* copy) const;
  Places find(int64_t row, int64_t column, int dim, int64_t count, int64_t* offsets) const;
  bool has_whole_rows() const;
  void gather_into(Places places, Runs runs, DType dtype, char* target) const;
  void read_elements(int64_t first, int64_t end, int64_t count, const Buffered& buffer) const;
  void read_shifted(int64_t first, int64_t end, int64_t count, const Buffered& buffer) const;

  const Source& source_;
  const Cursor& cursor_;
  const int row_;
  const int column_;
  const int64_t start_;
};

}  // namespace opwright::detail::sweeps
