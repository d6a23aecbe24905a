#include "core/inspection/kernel_watch.h"

#include <algorithm>
#include <memory>

#include "core/inspection/inspection.h"
#include "opwright/errors.h"

namespace opwright::detail {
namespace {

thread_local KernelWatch* innermost = nullptr;

// Such as "element [1, 2]". One that lies outside is counted as if the tensor were flat.
std::string describe_element(const Shape& shape, DType dtype, const char* first,
                             const char* address) {
  const auto item = static_cast<int64_t>(size_of(dtype));
  int64_t position = (address - first - (address < first ? item - 1 : 0)) / item;
  const int64_t count = numel_of(shape);
  if (position < 0 || position >= count) {
    return join("element [", position, "] of ", count, ", which is ",
                position < 0 ? "before the start" : "past the end", " of its ", dtype, shape);
  }
  IntArray index(shape.size());
  for (size_t axis = index.size(); axis-- > 0; position /= shape[axis]) {
    index[axis] = position % shape[axis];
  }
  return join("element ", index);
}

std::string describe_unnamed(const char* kind, const GuardedBuffer& buffer, const char* address) {
  return join(kind, ", ", describe_element(buffer.shape(), buffer.dtype(), buffer.data(), address));
}

}  // namespace

KernelWatch::KernelWatch(const void* call, const Op& op, Span<TensorArgument> inputs,
                         Span<OutputArgument> outputs)
    : call_(call), op_(op), inputs_(inputs), outputs_(outputs), outer_(innermost) {}

KernelWatch* KernelWatch::current() { return innermost; }

void KernelWatch::start(const void* call, const Op& op, Span<TensorArgument> inputs,
                        Span<OutputArgument> outputs) {
  const Inspection* inspection = Inspection::current();
  if (!inspection) return;
  innermost = new KernelWatch(call, op, inputs, outputs);
  if (inspection->conditions().protects_inputs) innermost->protect_inputs();
}

void KernelWatch::stop(const void* call) {
  if (!innermost || innermost->call_ != call) return;
  const std::unique_ptr<KernelWatch> watch(innermost);
  for (GuardedBuffer* buffer : GuardedBuffer::with_strays()) report_strays(*buffer);
  for (GuardedBuffer* buffer : watch->protected_) buffer->set_read_only(false);
  innermost = watch->outer_;
}

std::vector<KernelWatch::Operand> KernelWatch::operands() const {
  std::vector<Operand> found;
  const auto add = [&](const TensorSpec& spec, size_t member, const Tensor* tensor,
                       bool is_output) {
    if (!tensor || !*tensor) return;
    GuardedBuffer* buffer = GuardedBuffer::holding(impl(*tensor).data);
    if (buffer) found.push_back({&spec, member, tensor, buffer, is_output});
  };
  for (size_t i = 0; i < inputs_.size(); ++i) {
    for (size_t j = 0; j < inputs_[i].size(); ++j) add(op_.inputs[i], j, &inputs_[i][j], false);
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    for (size_t j = 0; j < outputs_[i].size(); ++j) add(op_.outputs[i], j, outputs_[i][j], true);
  }
  return found;
}

std::vector<GuardedBuffer*> KernelWatch::writable() const {
  std::vector<GuardedBuffer*> found;
  const auto add = [&](GuardedBuffer* buffer) {
    if (std::find(found.begin(), found.end(), buffer) == found.end()) found.push_back(buffer);
  };
  for (const Operand& each : operands()) {
    if (each.is_output || each.spec->has(kMutated)) add(each.buffer);
  }
  for (const Temporary& each : temporaries_) {
    if (each.buffer->generation() == each.generation) add(each.buffer);
  }
  return found;
}

void KernelWatch::protect_inputs() {
  const std::vector<GuardedBuffer*> written = writable();
  for (const Operand& each : operands()) {
    const bool is_written = std::find(written.begin(), written.end(), each.buffer) != written.end();
    if (is_written || each.buffer->is_read_only()) continue;
    each.buffer->set_read_only(true);
    protected_.push_back(each.buffer);
  }
}

std::string KernelWatch::describe(const GuardedBuffer& buffer, const char* address) const {
  for (const Operand& each : operands()) {
    if (each.buffer != &buffer) continue;
    const std::string name = join(each.is_output ? "output " : "input ", each.spec->name,
                                  each.spec->has(kList) ? join("[", each.member, "]") : "");
    const Tensor& tensor = *each.tensor;
    if (tensor.pattern() || !tensor.is_contiguous()) {
      return describe_unnamed(join("the memory of ", name).c_str(), buffer, address);
    }
    return join(name, ", ",
                describe_element(tensor.shape(), tensor.dtype(), impl(tensor).data, address));
  }
  return describe_unnamed("a temporary", buffer, address);
}

void report_strays(GuardedBuffer& buffer) {
  const Strays strays = buffer.take_strays();
  Inspection* inspection = Inspection::current();
  for (const char* address : {strays.write, strays.read}) {
    if (!address || !inspection) continue;
    const char* access = address == strays.write ? " writes to " : " reads ";
    inspection->report(
        innermost ? join(innermost->op().name, access, innermost->describe(buffer, address))
                  : join("it", access, describe_unnamed("a tensor", buffer, address)));
  }
}

}  // namespace opwright::detail
