// Which elements a sparse tensor stores.
//
// Every sparse layout is kept in one form. The leading axes are sparse and any others dense: all
// are sparse in CSR, and one in SelectedRows. Each stored entry has a key, its row-major position
// in the sparse axes, and a block of values with the shape of the dense ones. Keys are sorted and
// never repeat, so kernels need no case for unsorted input and can serve several layouts.
#pragma once

#include <vector>

#include "opwright/detail/ref.h"
#include "opwright/dtype.h"
#include "opwright/place.h"
#include "opwright/shape.h"

namespace opwright {

namespace detail {
struct PatternImpl;
template <>
void destroy<PatternImpl>(RefCounted* object) noexcept;
}  // namespace detail

// The keys as compressed rows. The last sparse axis is the columns, and all others are the rows.
struct CompressedRows {
  std::vector<int64_t> starts;  // one more than there are rows
  std::vector<int64_t> columns;
};

// Immutable, and cheap to copy.
class Pattern {
 public:
  // That of a dense tensor. It has nothing but its truth value.
  Pattern() = default;
  // Throws ValueError unless the keys rise, within `shape`. `index_dtype` is only what users are
  // shown indices as.
  Pattern(Layout layout, Shape shape, std::vector<int64_t> keys, DType index_dtype = DType::int64);

  explicit operator bool() const { return static_cast<bool>(impl_); }

  Layout layout() const;
  // Of the sparse axes.
  const Shape& shape() const;
  int64_t rank() const { return static_cast<int64_t>(shape().size()); }
  const std::vector<int64_t>& keys() const;
  int64_t size() const { return static_cast<int64_t>(keys().size()); }
  DType index_dtype() const;
  // Made on first use and then kept. It takes memory for every row, stored or not.
  const CompressedRows& rows() const;

  // Whether both store the same positions, in whichever layouts.
  bool same_positions(const Pattern& other) const;

 private:
  const detail::PatternImpl& self() const;

  detail::Ref<detail::PatternImpl> impl_;
};

}  // namespace opwright
