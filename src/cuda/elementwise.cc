// Broadcasting for an elementwise kernel, and the sums that undo it.
#include <algorithm>
#include <cstring>

#include "core/strided.h"
#include "cuda/batch.h"
#include "cuda/device.h"

namespace opwright::detail::cuda {
namespace {

thread_local Batch* innermost = nullptr;

// False if the strides need more dimensions than a kernel has.
bool describe(const TensorList& operands, Shape shape, Elementwise* work) {
  std::vector<IntArray> strides;
  for (const Tensor& each : operands) {
    strides.push_back(each ? broadcast_strides(each, shape) : IntArray(shape.size(), 0));
  }
  merge_axes(shape, strides.data(), strides.size());
  if (shape.size() > kMostElementwiseDims) return false;
  *work = {Shape(shape.begin(), shape.end() - 1), {shape.back()}};
  for (size_t i = 0; i < operands.size(); ++i) {
    for (int64_t& stride : strides[i]) stride *= size_of(operands[i].dtype());
    work->dtypes.push_back(operands[i].dtype());
    work->data.push_back(operands[i] ? bytes_of(operands[i]) : nullptr);
  }
  work->byte_strides = std::move(strides);
  return true;
}

void launch(const Context& ctx, const ElementwiseKernel& kernel, const TensorList& operands,
            const Shape& shape, bool may_wait) {
  if (Elementwise work; describe(operands, shape, &work)) {
    if (may_wait && Batch::current()) return Batch::current()->add(ctx.place(), kernel, work);
    return kernel.launch(kernel.element, work, ctx.stream());
  }
  const Shape rest(shape.begin() + 1, shape.end());
  for (int64_t position = 0; position < shape[0]; ++position) {
    TensorList parts = operands;
    for (Tensor& each : parts) {
      if (!each) continue;
      const IntArray strides = broadcast_strides(each, shape);
      each = each.as_strided(rest, IntArray(strides.begin() + 1, strides.end()),
                             position * strides[0]);
    }
    launch(ctx, kernel, parts, rest, false);
  }
}

}  // namespace

Batch::Batch() : before_(std::exchange(innermost, this)) {}
Batch::~Batch() { innermost = before_; }
Batch* Batch::current() { return innermost; }

void Batch::add(Place place, const ElementwiseKernel& kernel, const Elementwise& member) {
  const auto is_alike = [&](const Group& group) {
    return group.place == place && group.launch == kernel.launch &&
           std::memcmp(group.element.data(), kernel.element, kernel.element_bytes) == 0 &&
           group.work.outer_sizes == member.outer_sizes && group.work.dtypes == member.dtypes &&
           group.work.byte_strides == member.byte_strides;
  };
  const auto found = std::find_if(groups_.rbegin(), groups_.rend(), is_alike);
  if (found == groups_.rend()) {
    std::vector<std::max_align_t> element(kernel.element_bytes / sizeof(std::max_align_t) + 1);
    std::memcpy(element.data(), kernel.element, kernel.element_bytes);
    groups_.push_back({place, kernel.launch, std::move(element), member});
  } else {
    found->work.lengths.push_back(member.lengths[0]);
    found->work.data.insert(found->work.data.end(), member.data.begin(), member.data.end());
  }
}

void Batch::launch() {
  for (const Group& group : std::exchange(groups_, {})) {
    Device& device = Device::of(group.place);
    const Current current(device.number());
    group.launch(group.element.data(), group.work, device.stream());
  }
}

void run_kernel(const Context& ctx, const ElementwiseKernel& kernel, Span<const Tensor*> inputs,
                Span<Tensor*> outputs) {
  if (std::none_of(outputs.begin(), outputs.end(), [](Tensor* each) { return each; })) return;
  Shape shape;
  TensorList operands;
  // A conversion's operands may be temporaries.
  bool may_wait = kernel.launch != driver().conversion(kernel.dtype).launch;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Tensor& input = operands.emplace_back(*inputs[i]);
    if (!input) continue;
    shape = broadcast_shapes(shape, input.shape());
    // The kernel's dtype may take a small or a large number for zero.
    if (kernel.input_dtypes[i] == DType::boolean && input.dtype() != DType::boolean) {
      input = ctx.contiguous(input, DType::boolean);
      may_wait = false;
    }
  }
  for (const Tensor* output : outputs)
    shape = output ? broadcast_shapes(shape, output->shape()) : shape;
  const int64_t count = numel_of(shape);
  for (const Tensor* output : outputs) {
    const bool is_summed = output && output->numel() != count;
    operands.push_back(is_summed ? ctx.empty(shape, kernel.dtype) : output ? *output : Tensor());
    may_wait &= !is_summed;
  }
  if (count > 0) launch(ctx, kernel, operands, shape, may_wait);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] && outputs[i]->numel() != count)
      ctx.sum_to(operands[inputs.size() + i], outputs[i]);
  }
}

void copy_or_sum(const Context& ctx, const Tensor& input, Tensor* output) {
  if (!output) return;
  broadcasts_to(input.shape(), output->shape()) ? ctx.copy(input, output)
                                                : ctx.sum_to(input, output);
}

}  // namespace opwright::detail::cuda
