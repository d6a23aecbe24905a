// Feeds a formula's contiguous inner loop, block by block, from tensors of any shape, strides and
// dtype.
#include "opwright/detail/elementwise.h"

#include <cstring>

#include "core/strided.h"
#include "core/tensor_memory.h"
#include "cpu/in_place.h"
#include "opwright/context.h"
#include "opwright/parallel.h"

namespace opwright::detail {
namespace {

// Small enough that every operand's block stays in the first-level cache.
constexpr int64_t kBlock = 1024;
// Rows at least this long are read where they lie. Shorter ones are packed into blocks.
constexpr int64_t kLongRow = 48;
constexpr int64_t kGrain = grain_for(1);

using Pointers = SmallVector<void*, 8>;

bool is_overwritten(const Tensor& input, Span<Tensor*> outputs) {
  return std::any_of(outputs.begin(), outputs.end(),
                     [&](const Tensor* output) { return output && shares_memory(input, *output); });
}

bool wants_all(Span<Tensor*> outputs) {
  for (const Tensor* output : outputs) {
    if (!output) return false;
  }
  return true;
}

bool adds_to_any(Span<Tensor*> outputs) {
  return std::any_of(outputs.begin(), outputs.end(),
                     [](const Tensor* output) { return Context().accumulates(output); });
}

// Whether a block's inputs may be read again after one of its outputs has been written.
bool reads_again(const ElementLoops& loops, Span<Tensor*> outputs) {
  return loops.may_repeat || !wants_all(outputs);
}

// Runs the loop for all outputs, or one loop for each that is wanted.
void run_block(const ElementLoops& loops, const void* element, void* const* pointers,
               Span<Tensor*> outputs, int64_t count) {
  if (wants_all(outputs)) return loops.all_outputs(element, pointers, count);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i]) loops.one_output[i](element, pointers, count);
  }
}

template <typename T>
void accumulate(const char* block, int64_t count, double* totals, int64_t stride) {
  const auto* values = reinterpret_cast<const T*>(block);
  vectorized([=] {
    if (stride == 0) {
      double sum = 0;
#pragma omp simd reduction(+ : sum)
      for (int64_t i = 0; i < count; ++i) sum += values[i];
      *totals += sum;
    } else {
      OPWRIGHT_INDEPENDENT
      for (int64_t i = 0; i < count; ++i) totals[i * stride] += values[i];
    }
  });
}

// The general case: any operand may need gathering, converting, scattering or summing.
class BlockRunner {
 public:
  BlockRunner(const ElementLoops& loops, const void* element, Span<const Tensor*> inputs,
              Span<Tensor*> outputs, const Shape& shape)
      : loops_(loops), element_(element), outputs_(outputs), shape_(shape) {
    numel_ = numel_of(shape);
    parts_ = std::clamp<int64_t>(numel_ / kGrain, 1, get_num_threads());
    for (const Tensor* input : inputs) add_input(*input);
    for (const Tensor* output : outputs) add_output(output, inputs);
    merge_axes(shape_, strides_.data(), strides_.size());
  }

  void run() {
    parallel_for(parts_, 1, [&](int64_t first, int64_t last) {
      for (int64_t part = first; part < last; ++part) run_part(part);
    });
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const Operand& operand = operands_[operands_.size() - outputs_.size() + i];
      if (operand.role != Role::sum) continue;
      const bool adds = context_.accumulates(outputs_[i]);
      const Tensor sums =
          adds ? context_.empty(outputs_[i]->shape(), DType::float64) : *outputs_[i];
      Tensor row = context_.reshape(sums, {sums.numel()});
      context_.sum_to(operand.tensor, &row);
      if (adds) context_.add(sums, outputs_[i]);
    }
  }

 private:
  enum class Role { skip, read, write, add, sum };

  struct Operand {
    Role role = Role::skip;
    Tensor tensor;  // for a sum: one row of float64 totals for each part
    DType as = DType::undefined;
    char* data = nullptr;
    bool buffered = false;
  };

  void add(Role role, Tensor tensor, IntArray strides, bool buffered) {
    const DType as = loops_.dtypes[operands_.size()];
    char* data = tensor ? bytes_of(tensor) : nullptr;
    buffered |= tensor.dtype() != as;
    operands_.push_back({role, std::move(tensor), as, data, buffered});
    strides_.push_back(std::move(strides));
  }

  void add_input(const Tensor& given) {
    Tensor input = given ? given : context_.zeros({}, loops_.dtypes[operands_.size()]);
    // A transposed input is quicker to copy in tiles than to gather from.
    if (input.numel() > kGrain && std::abs(input.strides().back()) > 8) {
      input = context_.contiguous(input);
    }
    IntArray strides = broadcast_strides(input, shape_);
    add(Role::read, std::move(input), std::move(strides), false);
  }

  void add_output(const Tensor* output, Span<const Tensor*> inputs) {
    if (!output) return add(Role::skip, {}, IntArray(shape_.size(), 0), false);
    IntArray strides = broadcast_strides(*output, shape_);
    if (output->numel() != numel_) {
      const Tensor totals = context_.zeros({parts_, output->numel()}, DType::float64);
      strides = broadcast_strides(hollow(output->meta(), Place::cpu()), shape_);
      return add(Role::sum, totals, std::move(strides), true);
    }
    if (context_.accumulates(output)) return add(Role::add, *output, std::move(strides), true);
    const bool overwrites = std::any_of(inputs.begin(), inputs.end(), [&](const Tensor* input) {
      return shares_memory(*input, *output);
    });
    add(Role::write, *output, std::move(strides), overwrites && reads_again(loops_, outputs_));
  }

  void run_part(int64_t part) const {
    const int64_t row = shape_.back();
    const bool by_rows = row >= kLongRow || shape_.size() == 1;
    const int64_t slot = std::min(kBlock, numel_) * sizeof(double);
    const Tensor scratch = context_.empty({slot * int64_t(operands_.size())}, DType::uint8);
    Pointers pointers(operands_.size());
    // What a buffer holds already, for an input that repeats one element along the row.
    SmallVector<const char*, 8> repeated(operands_.size());
    const int64_t end = numel_ * (part + 1) / parts_;
    for (int64_t at = numel_ * part / parts_, count; at < end; at += count) {
      count = std::min({kBlock, end - at, by_rows ? row - at % row : kBlock});
      for (size_t i = 0; i < operands_.size(); ++i) {
        const Operand& operand = operands_[i];
        if (operand.role == Role::skip) continue;
        const int64_t item = size_of(operand.tensor.dtype());
        char* first = operand.data + offset_at(shape_, strides_[i], at) * item;
        const bool in_line = by_rows ? strides_[i].back() == 1 : is_packed(i);
        char* buffer = bytes_of(scratch) + slot * i;
        pointers[i] = in_line && !operand.buffered ? first : buffer;
        if (operand.role != Role::read || pointers[i] == first) continue;
        if (!by_rows || strides_[i].back() != 0) {
          gather(i, at, count, buffer);
        } else if (std::exchange(repeated[i], first) != first) {
          row_copy(operand.tensor.dtype(), operand.as)(first, 0, buffer, 1, std::min(kBlock, row));
        }
      }
      run_block(loops_, element_, pointers.data(), outputs_, count);
      for (size_t i = operands_.size() - outputs_.size(); i < operands_.size(); ++i) {
        const char* buffer = bytes_of(scratch) + slot * i;
        if (pointers[i] == buffer) store(i, at, count, buffer, part);
      }
    }
  }

  bool is_packed(size_t i) const {
    const Tensor& tensor = operands_[i].tensor;
    return tensor.is_contiguous() && tensor.numel() == numel_;
  }

  void gather(size_t i, int64_t at, int64_t count, char* buffer) const {
    const Operand& operand = operands_[i];
    const RowCopy copy = row_copy(operand.tensor.dtype(), operand.as);
    const int64_t item = size_of(operand.tensor.dtype());
    const int64_t buffer_item = size_of(operand.as);
    const int64_t stride = strides_[i].back();
    for_each_row(shape_, strides_[i], at, count, [&](int64_t offset, int64_t done, int64_t length) {
      copy(operand.data + offset * item, stride, buffer + done * buffer_item, 1, length);
    });
  }

  void store(size_t i, int64_t at, int64_t count, const char* buffer, int64_t part) const {
    const Operand& operand = operands_[i];
    const RowCopy copy =
        (operand.role == Role::add ? row_add : row_copy)(operand.as, operand.tensor.dtype());
    const auto add_up = operand.as == DType::float32 ? accumulate<float> : accumulate<double>;
    const int64_t item = size_of(operand.tensor.dtype());
    const int64_t stride = strides_[i].back();
    for_each_row(shape_, strides_[i], at, count, [&](int64_t offset, int64_t done, int64_t length) {
      const char* values = buffer + done * size_of(operand.as);
      if (operand.role != Role::sum) {
        copy(values, 1, operand.data + offset * item, stride, length);
      } else {
        double* totals = reinterpret_cast<double*>(operand.data) + part * operand.tensor.shape()[1];
        add_up(values, length, totals + offset, stride);
      }
    });
  }

  const Context context_;
  const ElementLoops& loops_;
  const void* element_;
  Span<Tensor*> outputs_;
  Shape shape_;
  int64_t numel_;
  int64_t parts_;
  SmallVector<Operand, 6> operands_;
  SmallVector<IntArray, 6> strides_;
};

// The most operands that the direct way takes.
constexpr size_t kMostDirect = 16;

[[gnu::noinline]] void run_in_parts(const ElementLoops& loops, const void* element,
                                    void* const* pointers, Span<Tensor*> outputs, int64_t numel) {
  parallel_for(numel, kGrain, [&](int64_t begin, int64_t end) {
    const int64_t step = loops.may_repeat ? kBlock : end - begin;
    void* moved[kMostDirect] = {};
    for (int64_t at = begin; at < end; at += step) {
      for (size_t i = 0; i < loops.dtypes.size(); ++i) {
        if (pointers[i]) moved[i] = static_cast<char*>(pointers[i]) + at * size_of(loops.dtypes[i]);
      }
      run_block(loops, element, moved, outputs, std::min(step, end - at));
    }
  });
}

// Whether `tail`, without its leading ones, is the last axes of `shape`.
bool ends_with(const Shape& shape, const Shape& tail) {
  if (tail.size() > shape.size()) return false;
  const auto first = std::find_if(tail.begin(), tail.end(), [](int64_t size) { return size != 1; });
  return std::equal(first, tail.end(), shape.end() - (tail.end() - first));
}

void repeat_bytes(const char* source, int64_t source_bytes, char* target, int64_t target_bytes) {
  std::memcpy(target, source, source_bytes);
  for (int64_t done = source_bytes; done < target_bytes; done *= 2) {
    std::memcpy(target + done, target, std::min(done, target_bytes - done));
  }
}

// The next most common case needs no buffers either: an input may be one row that repeats, as a
// bias does. Returns false if the operands are of another kind.
[[gnu::noinline]] bool run_with_repeated_rows(const ElementLoops& loops, const void* element,
                                              Span<const Tensor*> inputs, Span<Tensor*> outputs,
                                              const Tensor& model) {
  const size_t operands = loops.dtypes.size();
  const int64_t numel = model.numel();
  if (operands > kMostDirect || numel == 0) return false;
  char* data[kMostDirect] = {};
  int64_t items[kMostDirect] = {};
  bool repeats[kMostDirect] = {};
  int64_t row = 0;
  for (size_t i = 0; i < operands; ++i) {
    const bool is_input = i < inputs.size();
    const Tensor* tensor = is_input ? inputs[i] : outputs[i - inputs.size()];
    if (!tensor) continue;
    const TensorImpl* self = TensorAccess::get(*tensor);
    if (!self || self->meta.dtype() != loops.dtypes[i] || !self->contiguous) return false;
    if (!self->has_dense_data() || !ends_with(model.shape(), tensor->shape())) return false;
    if (is_input && reads_again(loops, outputs) && is_overwritten(*tensor, outputs)) return false;
    data[i] = self->data;
    items[i] = size_of(loops.dtypes[i]);
    repeats[i] = tensor->numel() != numel;
    if (!repeats[i]) continue;
    if (!is_input || (row != 0 && row != tensor->numel())) return false;
    row = tensor->numel();
  }
  if (row == 0) return false;

  // Rows are laid end to end first, so that the loop runs on whole vectors from anywhere in a row,
  // and no store of a light loop crosses a cache line.
  constexpr int64_t kWhole = 8;
  const bool is_awkward = row < kBlock / 2 || (row % kWhole != 0 && row < 2 * kBlock);
  const bool lays_out = row < kLongRow || (is_awkward && numel > 8 * std::max(row, kBlock));
  const int64_t block = *std::max_element(items, items + operands) > 4 ? kBlock : 2 * kBlock;
  const int64_t period = lays_out ? std::min(row + block, numel) : row;
  Tensor copies;
  if (lays_out) {
    copies = Tensor::empty({static_cast<int64_t>(inputs.size()), period}, DType::float64);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!repeats[i]) continue;
      char* copy = bytes_of(copies) + i * period * sizeof(double);
      repeat_bytes(data[i], row * items[i], copy, period * items[i]);
      data[i] = copy;
    }
  }
  parallel_for(numel, kGrain, [&](int64_t begin, int64_t end) {
    const int64_t step = loops.may_repeat ? kBlock : lays_out ? block : row;
    void* pointers[kMostDirect];
    for (int64_t at = begin; at < end;) {
      const int64_t within = at % row;
      const int64_t count =
          std::min({step - (lays_out ? at % kWhole : 0), period - within, end - at});
      for (size_t i = 0; i < operands; ++i) {
        pointers[i] = data[i] + (repeats[i] ? within : at) * items[i];
      }
      run_block(loops, element, pointers, outputs, count);
      at += count;
    }
  });
  return true;
}

[[gnu::noinline]] void run_buffered(const ElementLoops& loops, const void* element,
                                    Span<const Tensor*> inputs, Span<Tensor*> outputs) {
  Shape shape;
  for (const Tensor* input : inputs) shape = broadcast_shapes(shape, input->shape());
  for (const Tensor* output : outputs) {
    if (output) shape = broadcast_shapes(shape, output->shape());
  }
  if (numel_of(shape) > 0) return BlockRunner(loops, element, inputs, outputs, shape).run();
  for (Tensor* output : outputs) {
    if (output && !Context().accumulates(output)) Context().fill(0, output);
  }
}

// The common case needs no buffers: every operand is contiguous, with one shape and the right
// dtype. Fills in the operands' addresses if so.
bool is_direct(const ElementLoops& loops, Span<const Tensor*> inputs, Span<Tensor*> outputs,
               const Tensor& model, void** pointers) {
  if (loops.dtypes.size() > kMostDirect) return false;
  const TensorImpl& first = impl(model);
  const DType* dtype = loops.dtypes.begin();
  const auto take = [&](const TensorImpl* self) {
    if (!self || self->meta.dtype() != *dtype || !self->contiguous) return false;
    *pointers = self->data;
    return self->has_dense_data() && (self == &first || self->meta.shape() == first.meta.shape());
  };
  for (const Tensor* input : inputs) {
    if (!take(TensorAccess::get(*input))) return false;
    if (reads_again(loops, outputs) && is_overwritten(*input, outputs)) return false;
    ++dtype, ++pointers;
  }
  for (const Tensor* output : outputs) {
    *pointers = nullptr;
    if (output && (!take(TensorAccess::get(*output)) || Context().accumulates(output)))
      return false;
    ++dtype, ++pointers;
  }
  return true;
}

}  // namespace

void run_loops(const ElementLoops& loops, const void* element, const Tensor* const* input_pointers,
               Span<Tensor*> outputs) {
  const Span<const Tensor*> inputs(input_pointers, loops.dtypes.size() - outputs.size());
  const Tensor* model = nullptr;
  for (size_t i = 0; !model && i < outputs.size(); ++i) model = outputs[i];
  if (!model) return;
  void* pointers[kMostDirect];
  if (!is_direct(loops, inputs, outputs, *model, pointers)) {
    if (adds_to_any(outputs)) return run_buffered(loops, element, inputs, outputs);
    const auto is_target = [&](const Tensor* input) { return is_overwritten(*input, outputs); };
    const bool in_place = std::any_of(inputs.begin(), inputs.end(), is_target);
    if (in_place && run_in_place(loops, element, inputs, outputs, *model)) return;
    if (run_with_repeated_rows(loops, element, inputs, outputs, *model)) return;
    run_buffered(loops, element, inputs, outputs);
  } else if (model->numel() > kBlock) {
    run_in_parts(loops, element, pointers, outputs, model->numel());
  } else if (outputs.size() == 1) {
    loops.all_outputs(element, pointers, model->numel());
  } else {
    run_block(loops, element, pointers, outputs, model->numel());
  }
}

void copy_or_sum(const Tensor& input, Tensor* output) {
  if (!output) return;
  const Context ctx;
  const bool sums = !broadcasts_to(input.shape(), output->shape());
  if (!ctx.accumulates(output)) return sums ? ctx.sum_to(input, output) : ctx.copy(input, output);
  Tensor addend = sums ? ctx.empty(output->shape(), widened(output->dtype())) : input;
  if (sums) ctx.sum_to(input, &addend);
  ctx.add(addend, output);
}

}  // namespace opwright::detail
