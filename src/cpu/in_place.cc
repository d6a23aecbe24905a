#include "cpu/in_place.h"

#include <cstring>

#include "core/strided.h"
#include "opwright/parallel.h"

namespace opwright::detail {
namespace {

// The buffers are on the stack, and so are few and short.
constexpr size_t kMostOperands = 16;
constexpr int64_t kBlock = 512;

class Update {
 public:
  Update(const ElementLoops& loops, const void* element) : loops_(loops), element_(element) {}

  bool add_input(const Tensor& input, const Tensor& model) {
    if (!input) return add({Role::repeated, nullptr, 0, nullptr, false});
    const bool repeats = input.numel() == 1 && input.rank() <= model.rank();
    if (!is_packed(input) || (!repeats && input.shape() != model.shape())) return false;
    return add(input, repeats ? Role::repeated : Role::read, row_copy(input.dtype(), next_dtype()));
  }

  bool add_output(const Tensor* output, const Tensor& model) {
    if (!output) return add({Role::dropped, nullptr, 0, nullptr, false});
    if (!is_packed(*output) || output->shape() != model.shape()) return false;
    return add(*output, Role::written, row_copy(next_dtype(), output->dtype()));
  }

  void run(int64_t begin, int64_t end) const {
    Buffers buffers;
    fill_repeated(buffers, std::min(kBlock, end - begin));
    for (int64_t at = begin; at < end;) {
      if (loops_.one_pass && !converts_) {
        const int64_t most = needs_buffers_ ? std::min(kBlock, end - at) : end - at;
        const int64_t done = run_one_pass(buffers, at, most);
        at += done;
        if (done == most) continue;
      }
      const int64_t count = std::min(kBlock, end - at);
      run_block(buffers, at, count);
      at += count;
    }
  }

 private:
  enum class Role { read, repeated, written, dropped };

  struct Operand {
    char* address(int64_t position) const { return data + position * item; }

    Role role;
    // Null if the operand is absent.
    char* data;
    int64_t item;
    // To its buffer for an input, and from it for an output.
    RowCopy copy;
    bool converts;
  };

  struct alignas(64) Buffers {
    char of[kMostOperands][kBlock * sizeof(double)];
  };

  static bool is_packed(const Tensor& tensor) {
    return tensor.is_contiguous() && impl(tensor).has_dense_data();
  }
  static bool moves(const Operand& operand) {
    return operand.role == Role::read || operand.role == Role::written;
  }
  DType next_dtype() const { return loops_.dtypes[count_]; }

  bool add(const Tensor& tensor, Role role, RowCopy copy) {
    const auto item = static_cast<int64_t>(size_of(tensor.dtype()));
    return add({role, impl(tensor).data, item, copy, tensor.dtype() != next_dtype()});
  }

  bool add(const Operand& operand) {
    operands_[count_++] = operand;
    converts_ |= moves(operand) && operand.converts;
    needs_buffers_ |= !moves(operand);
    return true;
  }

  void fill_repeated(Buffers& buffers, int64_t count) const {
    for (size_t i = 0; i < count_; ++i) {
      const Operand& operand = operands_[i];
      if (operand.role != Role::repeated) continue;
      if (operand.data) {
        operand.copy(operand.data, 0, buffers.of[i], 1, count);
      } else {
        std::memset(buffers.of[i], 0, count * sizeof(double));
      }
    }
  }

  int64_t run_one_pass(Buffers& buffers, int64_t at, int64_t count) const {
    void* pointers[kMostOperands];
    for (size_t i = 0; i < count_; ++i) {
      pointers[i] = moves(operands_[i]) ? operands_[i].address(at) : buffers.of[i];
    }
    return loops_.one_pass(element_, pointers, count);
  }

  // A loop that may read its inputs again writes to the buffers.
  void run_block(Buffers& buffers, int64_t at, int64_t count) const {
    void* pointers[kMostOperands];
    for (size_t i = 0; i < count_; ++i) {
      const Operand& operand = operands_[i];
      const bool waits = operand.role == Role::written && loops_.may_repeat;
      const bool is_direct = moves(operand) && !operand.converts && !waits;
      pointers[i] = is_direct ? operand.address(at) : buffers.of[i];
      if (operand.role == Role::read && !is_direct) {
        operand.copy(operand.address(at), 1, buffers.of[i], 1, count);
      }
    }
    loops_.all_outputs(element_, pointers, count);
    for (size_t i = 0; i < count_; ++i) {
      const Operand& operand = operands_[i];
      if (operand.role == Role::written && pointers[i] == buffers.of[i]) {
        operand.copy(buffers.of[i], 1, operand.address(at), 1, count);
      }
    }
  }

  const ElementLoops& loops_;
  const void* element_;
  Operand operands_[kMostOperands];
  size_t count_ = 0;
  bool converts_ = false;
  bool needs_buffers_ = false;
};

}  // namespace

bool run_in_place(const ElementLoops& loops, const void* element, Span<const Tensor*> inputs,
                  Span<Tensor*> outputs, const Tensor& model) {
  if (loops.dtypes.size() > kMostOperands) return false;
  Update update(loops, element);
  for (const Tensor* input : inputs) {
    if (!update.add_input(*input, model)) return false;
  }
  for (const Tensor* output : outputs) {
    if (!update.add_output(output, model)) return false;
  }
  parallel_for(model.numel(), grain_for(1),
               [&](int64_t begin, int64_t end) { update.run(begin, end); });
  return true;
}

}  // namespace opwright::detail
