#include "ops/lstm/layout.h"
#include "opwright/op/cudnn_lstm.h"

namespace opwright::infer_meta {
namespace {

using support::LstmSizes;

void expect_floats(const char* argument, const MetaTensor& tensor, const Shape& shape) {
  expect_floating(argument, tensor);
  expect_shape(argument, tensor, shape);
}

void expect_bytes(const char* argument, const MetaTensor& tensor, const Shape& shape) {
  if (tensor.dtype() != DType::uint8) {
    throw TypeError(argument, " must be uint8, but is ", tensor.dtype());
  }
  expect_shape(argument, tensor, shape);
}

Shape out_shape(const LstmSizes& sizes) { return {sizes.steps, sizes.batch, sizes.output()}; }

Shape state_shape(const LstmSizes& sizes) { return {sizes.passes(), sizes.batch, sizes.hidden}; }

Shape reserve_shape(const LstmSizes& sizes, DType dtype) {
  return {sizes.reserve_size() * static_cast<int64_t>(size_of(widened(dtype)))};
}

// Checks what the op and its gradient share.
LstmSizes checked_sizes(const MetaTensor& x, const MetaTensor& init_h, const MetaTensor& init_c,
                        const MetaTensor& sequence_length, double dropout_prob, bool is_bidirec,
                        int hidden_size, int num_layers) {
  expect_floating("x", x);
  if (x.rank() != 3) {
    throw ValueError("x must have shape [steps, batch, input], but has ", x.shape());
  }
  if (hidden_size < 1) throw ValueError("hidden_size must be positive, but is ", hidden_size);
  if (num_layers < 1) throw ValueError("num_layers must be positive, but is ", num_layers);
  if (!(dropout_prob >= 0 && dropout_prob <= 1)) {
    throw ValueError("dropout_prob must be in [0, 1], but is ", dropout_prob);
  }
  const LstmSizes sizes(x.shape(), is_bidirec, hidden_size, num_layers);
  expect_floats("init_h", init_h, state_shape(sizes));
  expect_floats("init_c", init_c, state_shape(sizes));
  // An estimate from above of the bytes in the reserve and in the weights.
  const double bytes = 64.0 * sizes.passes() * sizes.hidden *
                       ((sizes.steps + 1.0) * sizes.batch + sizes.input + 2.0 * sizes.hidden);
  if (bytes > 0x1p62) {
    throw ValueError("x of shape ", x.shape(), " is too large for hidden_size ", hidden_size);
  }
  if (sequence_length) {
    expect_indices("sequence_length", sequence_length);
    expect_shape("sequence_length", sequence_length, {sizes.batch});
  }
  return sizes;
}

void expect_weight_list(const MetaTensorList& weight_list, const LstmSizes& sizes) {
  if (static_cast<int64_t>(weight_list.size()) != sizes.weight_count()) {
    throw ValueError("weight_list must have ", sizes.weight_count(),
                     " tensors, 4 for each layer and direction, but has ", weight_list.size());
  }
  for (int64_t i = 0; i < sizes.weight_count(); ++i) {
    const std::string name = "weight_list[" + std::to_string(i) + "]";
    expect_floats(name.c_str(), weight_list[i], sizes.weight_shape(i));
  }
}

void expect_packed_weights(const MetaTensor& w, const LstmSizes& sizes) {
  expect_floating("w", w);
  const int64_t inputs = sizes.directions * (sizes.input + (sizes.layers - 1) * sizes.output());
  const int64_t size = sizes.gates() * (inputs + sizes.passes() * (sizes.hidden + 2));
  if (w.numel() != size) {
    throw ValueError("w must have ", size, " elements, but has shape ", w.shape());
  }
}

}  // namespace

void LstmInferMeta(const MetaTensor& x, const MetaTensor& init_h, const MetaTensor& init_c,
                   const MetaTensor& w, const MetaTensorList& weight_list,
                   const MetaTensor& sequence_length, double dropout_prob, bool is_bidirec,
                   int hidden_size, int num_layers, MetaTensor* out, MetaTensor* last_h,
                   MetaTensor* last_c, MetaTensor* reserve, MetaTensor* state_out) {
  const LstmSizes sizes = checked_sizes(x, init_h, init_c, sequence_length, dropout_prob,
                                        is_bidirec, hidden_size, num_layers);
  if (!w && weight_list.empty()) {
    throw TypeError("the weights must be in weight_list or w, but both are None");
  }
  if (w) expect_packed_weights(w, sizes);
  if (!weight_list.empty()) expect_weight_list(weight_list, sizes);
  *out = MetaTensor(out_shape(sizes), x.dtype());
  *last_h = *last_c = MetaTensor(state_shape(sizes), x.dtype());
  *reserve = MetaTensor(reserve_shape(sizes, x.dtype()), DType::uint8);
  *state_out = MetaTensor({LstmSizes::kStateBytes}, DType::uint8);
}

void LstmGradInferMeta(const MetaTensor& x, const MetaTensor& init_h, const MetaTensor& init_c,
                       const MetaTensorList& weight_list, const MetaTensor& sequence_length,
                       const MetaTensor& reserve, const MetaTensor& state_out,
                       const MetaTensor& out_grad, const MetaTensor& last_h_grad,
                       const MetaTensor& last_c_grad, double dropout_prob, bool is_bidirec,
                       int hidden_size, int num_layers, MetaTensor* x_grad, MetaTensor* init_h_grad,
                       MetaTensor* init_c_grad, MetaTensorList* weight_list_grad) {
  if (weight_list.empty()) {
    throw TypeError("weight_list must hold the weights, but is None; a packed w has no gradient");
  }
  const LstmSizes sizes = checked_sizes(x, init_h, init_c, sequence_length, dropout_prob,
                                        is_bidirec, hidden_size, num_layers);
  expect_weight_list(weight_list, sizes);
  expect_bytes("reserve", reserve, reserve_shape(sizes, x.dtype()));
  expect_bytes("state_out", state_out, {LstmSizes::kStateBytes});
  expect_floats("out_grad", out_grad, out_shape(sizes));
  expect_floats("last_h_grad", last_h_grad, state_shape(sizes));
  expect_floats("last_c_grad", last_c_grad, state_shape(sizes));
  *x_grad = x;
  *init_h_grad = init_h;
  *init_c_grad = init_c;
  *weight_list_grad = weight_list;
}

}  // namespace opwright::infer_meta
