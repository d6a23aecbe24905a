// Moving values between patterns, which is all that most sparse kernels do besides a dense op.
// Each takes time and memory in proportion to the stored elements.
#pragma once

#include <vector>

#include "opwright/kernel.h"

namespace opwright::support {

// Row-major positions in a tensor's leading axes. A negative one stands for no position.
using Keys = std::vector<int64_t>;

// One key for each stored element, where the pattern has one for each block.
Keys element_keys(const MetaTensor& sparse);

// The blocks of `source` at these keys of its first `rank` axes, with zeros where nothing is
// stored. `source` may have any layout.
Tensor blocks_at(const Context& ctx, const Tensor& source, int64_t rank, const Keys& keys);

// What `source`, of any layout, holds at the positions of `like`. It may be its own values.
Tensor values_on(const Context& ctx, const Tensor& source, const MetaTensor& like);

// A sparse tensor from blocks in any order, with repeats summed. `shape` is of the sparse axes.
Tensor assemble(const Context& ctx, Layout layout, const Shape& shape, const Keys& keys,
                const Tensor& blocks, DType index_dtype = DType::int64);

// Writes the values of a sparse output that has its pattern already.
void store_values(const Context& ctx, const Tensor& values, Tensor* sparse);

// Writes `sparse` into a contiguous dense tensor of its shape and dtype.
void densify(const Context& ctx, const Tensor& sparse, Tensor* dense);

// The order that sorts the keys, keeping equal ones as they were.
std::vector<int64_t> sorting_order(const Keys& keys);

// Turns each key into its index along every axis, and replaces it by change(indices).
template <typename Change>
Keys map_keys(Keys keys, const Shape& shape, const Change& change) {
  IntArray indices(shape.size());
  for (int64_t& key : keys) {
    for (size_t axis = shape.size(); axis-- > 0;) {
      indices[axis] = key % shape[axis];
      key /= shape[axis];
    }
    key = change(indices);
  }
  return keys;
}

// Each element's position once its indices are weighted by `strides`.
Keys restride(const MetaTensor& sparse, const IntArray& strides);

// For composite rules: `tensor` with the layout and the pattern of `like`.
Tensor in_layout_of(const Tensor& like, const Tensor& tensor);

}  // namespace opwright::support
