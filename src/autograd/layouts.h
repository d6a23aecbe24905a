// What the engine needs beyond dense tensors.
#pragma once

#include "call/primitives.h"
#include "core/tensor_memory.h"
#include "cpu/copy.h"
#include "opwright/detail/thread_state.h"

namespace opwright::detail {

// A trace gets them as an op, so that its program does not hold them as a constant.
inline Tensor zero_gradient(const MetaTensor& meta, Place place) {
  if (thread_state().mode & kTracing) return primitives.full(meta.shape(), 0, meta.dtype(), place);
  return filled(meta, place, 0);
}

// Gives a gradient the layout and pattern of the tensor that it is for. Only a leaf may keep one
// with just some of its rows, which is what makes a sparse embedding gradient cheap.
inline Tensor in_layout_of(const MetaTensor& meta, Place place, bool is_leaf, Tensor gradient) {
  const bool takes_rows = meta.layout() == Layout::dense || meta.layout() == Layout::selected_rows;
  if (is_leaf && takes_rows && gradient.layout() == Layout::selected_rows) return gradient;
  if (!meta.pattern()) return primitives.to_dense(gradient);
  if (gradient.layout() == meta.layout() && meta.pattern().same_positions(gradient.pattern())) {
    return gradient;
  }
  return primitives.to_pattern_of(gradient, hollow(meta, place));
}

}  // namespace opwright::detail
