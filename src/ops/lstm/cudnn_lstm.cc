#include <cstring>

#include "ops/common/op.h"
#include "ops/lstm/lstm_pass.h"
#include "opwright/random.h"

namespace opwright {
namespace {

void expect_bytes(const char* argument, In tensor, const Shape& shape) {
  expect_dtype(argument, tensor, DType::uint8);
  expect_shape(argument, tensor, shape);
}

Shape out_shape(const LstmSizes& sizes) { return {sizes.steps, sizes.batch, sizes.output()}; }

Shape state_shape(const LstmSizes& sizes) { return {sizes.passes(), sizes.batch, sizes.hidden}; }

Shape reserve_shape(const LstmSizes& sizes, DType dtype) {
  return {sizes.reserve_size() * static_cast<int64_t>(size_of(widened(dtype)))};
}

// Checks what the op and its gradient share.
LstmSizes checked_sizes(In x, In init_h, In init_c, In sequence_length, double dropout_prob,
                        bool is_bidirec, int hidden_size, int num_layers) {
  expect_floating("x", x);
  if (x.rank() != 3) {
    throw ValueError("x must have shape [steps, batch, input], but has ", x.shape());
  }
  if (hidden_size < 1) throw ValueError("hidden_size must be positive, but is ", hidden_size);
  if (num_layers < 1) throw ValueError("num_layers must be positive, but is ", num_layers);
  expect_probability("dropout_prob", dropout_prob);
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

void expect_packed_weights(In w, const LstmSizes& sizes) {
  expect_floating("w", w);
  const int64_t inputs = sizes.directions * (sizes.input + (sizes.layers - 1) * sizes.output());
  const int64_t size = sizes.gates() * (inputs + sizes.passes() * (sizes.hidden + 2));
  if (w.numel() != size) {
    throw ValueError("w must have ", size, " elements, but has shape ", w.shape());
  }
}

}  // namespace

void infer_meta::LstmInferMeta(In x, In init_h, In init_c, In w, const MetaTensorList& weight_list,
                               In sequence_length, double dropout_prob, bool is_bidirec,
                               int hidden_size, int num_layers, Out out, Out last_h, Out last_c,
                               Out reserve, Out state_out) {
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

void infer_meta::LstmGradInferMeta(In x, In init_h, In init_c, const MetaTensorList& weight_list,
                                   In sequence_length, In reserve, In state_out, In out_grad,
                                   In last_h_grad, In last_c_grad, double dropout_prob,
                                   bool is_bidirec, int hidden_size, int num_layers, Out x_grad,
                                   Out init_h_grad, Out init_c_grad,
                                   MetaTensorList* weight_list_grad) {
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

namespace kernels {
namespace {

Tensor checked_lengths(const Context& ctx, const Tensor& sequence_length, int64_t steps) {
  if (!sequence_length) return {};
  const Tensor lengths = ctx.contiguous(sequence_length, DType::int64);
  for (int64_t b = 0; b < lengths.numel(); ++b) {
    const int64_t length = lengths.data<int64_t>()[b];
    if (length < 0 || length > steps) {
      throw ValueError("sequence_length[", b, "] must be in [0, ", steps, "], but is ", length);
    }
  }
  return lengths;
}

// Padding may hold anything, and zero times NaN would reach the gradient of the weights.
template <typename T>
Tensor with_zero_padding(const Context& ctx, const Tensor& x, const int64_t* lengths) {
  Tensor copy = copy_of(ctx, x, x.shape());
  const int64_t steps = x.dim(0), batch = x.dim(1), width = x.dim(2);
  for (int64_t b = 0; b < batch; ++b) {
    for (int64_t step = lengths[b]; step < steps; ++step) {
      std::fill_n(copy.data<T>() + (step * batch + b) * width, width, 0);
    }
  }
  return copy;
}

template <typename T>
std::vector<const T*> weights_of(const LstmSizes& sizes, const TensorList& list, const Tensor& w) {
  std::vector<const T*> weights;
  for (int64_t i = 0, offset = 0; i < sizes.weight_count(); ++i) {
    weights.push_back(list.empty() ? w.data<T>() + offset : list[i].data<T>());
    offset += numel_of(sizes.weight_shape(i));
  }
  return weights;
}

// In strips, so that both sides are read and written a cache line at a time.
template <typename T>
void transpose_matrix(const T* from, int64_t rows, int64_t columns, T* to) {
  constexpr int64_t kStrip = 16;
  for (int64_t first = 0; first < rows; first += kStrip) {
    const int64_t last = std::min(rows, first + kStrip);
    for (int64_t c = 0; c < columns; ++c) {
      for (int64_t r = first; r < last; ++r) to[c * rows + r] = from[r * columns + c];
    }
  }
}

// Dropout on the input of every layer but the first. The mask depends only on state_out.
class LayerDropout {
 public:
  LayerDropout(const LstmSizes& sizes, double probability, bool is_test)
      : count_(sizes.rows() * sizes.output()),
        probability_(is_test || sizes.layers == 1 ? 0 : probability) {}

  void choose_key(int seed, Tensor* state_out) const {
    uint32_t key[2] = {static_cast<uint32_t>(seed), 0};
    if (seed == 0 && probability_ > 0) RandomStream::next().bits(0, 2, key);
    std::memcpy(state_out->data<uint8_t>(), key, sizeof key);
  }

  template <typename T>
  void apply(const Tensor& state_out, int64_t layer, T* values) const {
    if (probability_ == 0) return;
    uint64_t key;
    std::memcpy(&key, state_out.data<uint8_t>(), sizeof key);
    const RandomStream stream(key);
    const T factor = probability_ == 1 ? 0 : 1 / (1 - probability_);
    // With 31 bits, the threshold for a probability of 1 still fits a word.
    const auto threshold = static_cast<uint32_t>(probability_ * 0x1p31);
    parallel_for(count_, grain_for(2), [&](int64_t begin, int64_t end) {
      constexpr int64_t kBlock = 2048;
      uint32_t words[kBlock];
      for (int64_t first = begin; first < end; first += kBlock) {
        const int64_t count = std::min(kBlock, end - first);
        stream.bits((layer - 1) * count_ + first, count, words);
        vectorized([=, words = +words, block = values + first] {
          for (int64_t i = 0; i < count; ++i) {
            block[i] = words[i] >> 1 >= threshold ? block[i] * factor : 0;
          }
        });
      }
    });
  }

 private:
  const int64_t count_;
  const double probability_;
};

// A caller may pass any view of bytes as the reserve.
template <typename T>
Tensor aligned_for(const Context& ctx, const Tensor& bytes) {
  if (reinterpret_cast<uintptr_t>(bytes.data<uint8_t>()) % alignof(T) == 0) return bytes;
  return copy_of(ctx, bytes, bytes.shape());
}

template <typename T>
void write_weight_grads(const Context& ctx, const LstmSizes& sizes, int64_t pass, const T* input,
                        const T* previous_hiddens, const Tensor& gates_grad,
                        const TensorPointers& grads) {
  if (grads.empty()) return;
  const Matrix<T> transposed{gates_grad.data<T>(), sizes.gates(), true};
  for (const auto& [grad, factor] : {std::pair(grads[sizes.w_ih(pass)], input),
                                     std::pair(grads[sizes.w_hh(pass)], previous_hiddens)}) {
    if (!grad) continue;
    const int64_t width = grad->dim(1);
    gemm<T>(sizes.gates(), width, sizes.rows(), 1, transposed, {factor, width}, 0,
            grad->template data<T>(), width);
  }
  Tensor* b_ih = grads[sizes.b_ih(pass)];
  Tensor* b_hh = grads[sizes.b_hh(pass)];
  if (b_ih || b_hh) ctx.sum_to(gates_grad, b_ih ? b_ih : b_hh);
  if (b_ih && b_hh) ctx.copy(*b_ih, b_hh);
}

}  // namespace

template <typename T>
void cudnn_lstm(const Context& ctx, const Tensor& x, const Tensor& init_h, const Tensor& init_c,
                const Tensor& w, const TensorList& weight_list, const Tensor& sequence_length,
                double dropout_prob, bool is_bidirec, int hidden_size, int num_layers, bool is_test,
                int seed, Tensor* out, Tensor* last_h, Tensor* last_c, Tensor* reserve,
                Tensor* state_out) {
  const LstmSizes sizes(x.shape(), is_bidirec, hidden_size, num_layers);
  const Tensor lengths = checked_lengths(ctx, sequence_length, sizes.steps);
  const LayerDropout dropout(sizes, dropout_prob, is_test);
  dropout.choose_key(seed, state_out);
  const std::vector<const T*> weights = weights_of<T>(sizes, weight_list, w);
  T* saved = reinterpret_cast<T*>(reserve->data<uint8_t>());
  Tensor w_hh_transposed = ctx.empty({sizes.hidden, sizes.gates()}, dtype_of<T>);
  std::vector<T> bias(sizes.gates());
  const T* input = x.data<T>();
  for (int64_t layer = 0; layer < sizes.layers; ++layer) {
    const bool is_last = layer + 1 == sizes.layers;
    T* output = is_last ? out->data<T>() : saved + sizes.input_offset(layer + 1);
    const int64_t width = sizes.input_of(layer);
    for (int64_t direction = 0; direction < sizes.directions; ++direction) {
      const int64_t index = layer * sizes.directions + direction;
      const LstmPass<T> pass(sizes, index, saved, lengths ? lengths.data<int64_t>() : nullptr);
      gemm<T>(sizes.rows(), sizes.gates(), width, 1, {input, width},
              {weights[sizes.w_ih(index)], width, true}, 0, pass.gates(), sizes.gates());
      transpose_matrix(weights[sizes.w_hh(index)], sizes.gates(), sizes.hidden,
                       w_hh_transposed.data<T>());
      for (int64_t k = 0; k < sizes.gates(); ++k) {
        bias[k] = weights[sizes.b_ih(index)][k] + weights[sizes.b_hh(index)][k];
      }
      const int64_t state = index * sizes.batch * sizes.hidden;
      pass.forward(w_hh_transposed.data<T>(), bias.data(), init_h.data<T>() + state,
                   init_c.data<T>() + state, output, last_h->data<T>() + state,
                   last_c->data<T>() + state);
    }
    if (!is_last) dropout.apply(*state_out, layer + 1, output);
    input = output;
  }
}
OPWRIGHT_INSTANTIATE(cudnn_lstm);

template <typename T>
void cudnn_lstm_grad(const Context& ctx, const Tensor& x, const TensorList& weight_list,
                     const Tensor& sequence_length, const Tensor& reserve, const Tensor& state_out,
                     const Tensor& out_grad, const Tensor& last_h_grad, const Tensor& last_c_grad,
                     double dropout_prob, bool is_bidirec, int hidden_size, int num_layers,
                     bool is_test, Tensor* x_grad, Tensor* init_h_grad, Tensor* init_c_grad,
                     const TensorPointers& weight_list_grad) {
  const LstmSizes sizes(x.shape(), is_bidirec, hidden_size, num_layers);
  const Tensor checked = checked_lengths(ctx, sequence_length, sizes.steps);
  const int64_t* lengths = checked ? checked.data<int64_t>() : nullptr;
  const LayerDropout dropout(sizes, dropout_prob, is_test);
  const Tensor first_input = lengths ? with_zero_padding<T>(ctx, x, lengths) : x;
  const Tensor bytes = aligned_for<T>(ctx, reserve);
  const T* saved = reinterpret_cast<const T*>(bytes.data<uint8_t>());
  const auto running = [&](const Tensor& last_grad, Tensor* init_grad) {
    Tensor grad = init_grad ? *init_grad : ctx.empty(last_grad.shape(), dtype_of<T>);
    ctx.copy(last_grad, &grad);
    return grad;
  };
  Tensor h_grad = running(last_h_grad, init_h_grad);
  Tensor c_grad = running(last_c_grad, init_c_grad);
  Tensor gates_grad = ctx.empty({sizes.rows(), sizes.gates()}, dtype_of<T>);
  Tensor output_grad = out_grad;
  for (int64_t layer = sizes.layers - 1; layer >= 0; --layer) {
    const int64_t width = sizes.input_of(layer);
    const T* input = layer == 0 ? first_input.data<T>() : saved + sizes.input_offset(layer);
    Tensor input_grad = layer > 0 ? ctx.empty(out_grad.shape(), dtype_of<T>)
                        : x_grad  ? *x_grad
                                  : Tensor();
    for (int64_t direction = 0; direction < sizes.directions; ++direction) {
      const int64_t index = layer * sizes.directions + direction;
      const LstmPass<const T> pass(sizes, index, saved, lengths);
      const int64_t state = index * sizes.batch * sizes.hidden;
      pass.backward(weight_list[sizes.w_hh(index)].data<T>(), output_grad.data<T>(),
                    h_grad.data<T>() + state, c_grad.data<T>() + state, gates_grad.data<T>());
      write_weight_grads(ctx, sizes, index, input, pass.previous_hiddens(), gates_grad,
                         weight_list_grad);
      if (!input_grad) continue;
      gemm<T>(sizes.rows(), width, sizes.gates(), 1, {gates_grad.data<T>(), sizes.gates()},
              {weight_list[sizes.w_ih(index)].data<T>(), width}, direction == 0 ? 0 : 1,
              input_grad.data<T>(), width);
    }
    if (layer > 0) dropout.apply(state_out, layer, input_grad.data<T>());
    output_grad = input_grad;
  }
}
OPWRIGHT_INSTANTIATE(cudnn_lstm_grad);

}  // namespace kernels
}  // namespace opwright
