// The sizes of an LSTM and the layout of its reserve, for its infer_meta functions and kernels.
#pragma once

#include "opwright/meta_tensor.h"

namespace opwright::support {

// A pass is one layer in one direction. Passes are numbered layer by layer, forward first.
struct LstmSizes {
  // state_out holds the key of the dropout stream, from which the gradient draws the masks again.
  static constexpr int64_t kStateBytes = 8;

  LstmSizes(const Shape& x, bool is_bidirec, int hidden_size, int num_layers)
      : steps(x[0]),
        batch(x[1]),
        input(x[2]),
        hidden(hidden_size),
        layers(num_layers),
        directions(is_bidirec ? 2 : 1) {}

  int64_t passes() const { return layers * directions; }
  int64_t rows() const { return steps * batch; }
  int64_t gates() const { return 4 * hidden; }
  int64_t output() const { return directions * hidden; }
  int64_t input_of(int64_t layer) const { return layer == 0 ? input : output(); }

  // Positions in weight_list.
  int64_t weight_count() const { return 4 * passes(); }
  int64_t w_ih(int64_t pass) const { return 2 * pass; }
  int64_t w_hh(int64_t pass) const { return 2 * pass + 1; }
  int64_t b_ih(int64_t pass) const { return 2 * (passes() + pass); }
  int64_t b_hh(int64_t pass) const { return 2 * (passes() + pass) + 1; }
  Shape weight_shape(int64_t position) const {
    if (position >= b_ih(0)) return {gates()};
    return {gates(), position % 2 ? hidden : input_of(position / 2 / directions)};
  }

  // The reserve, in elements. Each pass has its activated gates [steps, batch, gates], then its
  // cell states and its hidden states [steps + 1, batch, hidden]. After the passes comes the input
  // of each layer but the first.
  int64_t states_size() const { return (rows() + batch) * hidden; }
  int64_t pass_offset(int64_t pass) const { return pass * (rows() * gates() + 2 * states_size()); }
  int64_t input_offset(int64_t layer) const {
    return pass_offset(passes()) + (layer - 1) * (rows() * output());
  }
  int64_t reserve_size() const { return input_offset(layers); }

  const int64_t steps, batch, input, hidden, layers, directions;
};

}  // namespace opwright::support
