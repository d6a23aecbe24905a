// One kernel's run under an Inspection: it protects the inputs, and puts names to addresses.
#pragma once

#include <string>
#include <vector>

#include "core/inspection/guarded_buffer.h"
#include "opwright/detail/op.h"

namespace opwright::detail {

class KernelWatch {
 public:
  // Both do nothing without an Inspection. The operands must stay until `stop`.
  static void start(const void* call, const Op& op, Span<TensorArgument> inputs,
                    Span<OutputArgument> outputs);
  static void stop(const void* call);
  // Of the innermost kernel that is running on this thread, or null.
  static KernelWatch* current();

  const Op& op() const { return op_; }
  void add_temporary(GuardedBuffer& buffer) {
    temporaries_.push_back({&buffer, buffer.generation()});
  }
  // Those of the outputs, and of the temporaries that are still in use.
  std::vector<GuardedBuffer*> writable() const;
  // Such as "output out, element [1, 2]".
  std::string describe(const GuardedBuffer& buffer, const char* address) const;
  // How many instructions of its loops have run in lockstep.
  int& steps_taken() { return steps_taken_; }

 private:
  struct Operand {
    const TensorSpec* spec;
    size_t member;
    const Tensor* tensor;
    GuardedBuffer* buffer;
    bool is_output;
  };
  struct Temporary {
    GuardedBuffer* buffer;
    uint64_t generation;
  };

  KernelWatch(const void* call, const Op& op, Span<TensorArgument> inputs,
              Span<OutputArgument> outputs);
  // Those in guarded buffers. A kernel may assign an output, so they are looked up each time.
  std::vector<Operand> operands() const;
  void protect_inputs();

  const void* call_;
  const Op& op_;
  Span<TensorArgument> inputs_;
  Span<OutputArgument> outputs_;
  KernelWatch* outer_;
  std::vector<GuardedBuffer*> protected_;
  std::vector<Temporary> temporaries_;
  int steps_taken_ = 0;
};

// Tells this thread's Inspection of any stray access to the buffer.
void report_strays(GuardedBuffer& buffer);

}  // namespace opwright::detail
