// The first half of a call: checking the inputs and choosing a kernel.
#include "call/key.h"

#include "core/backends.h"
#include "opwright/detail/axes.h"
#include "opwright/detail/call.h"
#include "opwright/detail/thread_state.h"

namespace opwright::detail {
namespace {

[[noreturn, gnu::cold]] void throw_absent(const Op& op, const TensorSpec& spec) {
  throw TypeError(
      op.name, ": ", spec.name,
      spec.has(kList) ? " must hold only tensors, but has None" : " must be a tensor, but is None");
}

void expect_input(const Op& op, const TensorSpec& spec, const Tensor& tensor) {
  if (!tensor && (!spec.has(kOptional) || spec.has(kList))) throw_absent(op, spec);
}

bool fits_layouts(const KernelSlots& kernel, const SmallVector<TensorArgument, 4>& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Layout layout = i < kernel.layouts.size() ? kernel.layouts[i] : Layout::dense;
    for (const Tensor& tensor : inputs[i]) {
      if (tensor && tensor.layout() != layout) return false;
    }
  }
  return true;
}

}  // namespace

void expect_inputs(const Op& op, std::initializer_list<TensorArgument> inputs) {
  const TensorSpec* spec = op.inputs.begin();
  for (const TensorArgument& input : inputs) {
    for (const Tensor& tensor : input) expect_input(op, *spec, tensor);
    ++spec;
  }
}

Call::Call(const Op& op, std::initializer_list<TensorArgument> inputs,
           std::initializer_list<OutputArgument> outputs, KernelRequest request)
    : op_(op), given_(inputs), inputs_(inputs), outputs_(outputs), metas_(outputs.size()) {
  choose_key(request);
  watched_ = process_mode() & kWatchesKernels;
  if (watched_) report(Stage::inferring);
}

Call::Call(const Op& op, Span<TensorArgument> inputs, Span<OutputArgument> outputs)
    : op_(op), metas_(outputs.size()), is_member_(true) {
  given_.append(inputs.begin(), inputs.end());
  inputs_.append(inputs.begin(), inputs.end());
  outputs_.append(outputs.begin(), outputs.end());
  choose_key({});
  watched_ = process_mode() & kWatchesKernels;
  if (watched_) report(Stage::inferring);
}

void Call::choose_key(KernelRequest request) {
  bool all_on_cpu = true;
  DTypeChoice choice(op_);
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const TensorSpec& spec = op_.inputs[i];
    for (const Tensor& tensor : inputs_[i]) {
      expect_input(op_, spec, tensor);
      if (!tensor) continue;
      all_on_cpu &= tensor.place() == Place::cpu() && !impl(tensor).proxy;
      if (spec.has(kBoolean) && tensor.dtype() != DType::boolean) {
        throw TypeError(op_.name, ": ", spec.name, " must be bool, but is ", tensor.dtype());
      }
      choice.add(spec, tensor.dtype());
    }
  }
  place_ = Place::cpu();
  if (!all_on_cpu || request.place.index() > Place::cpu().index()) settle_place(request.place);
  home_ = place_;
  slot_dtype_ = dtype_ = choice.result(request.dtype);
  compute_dtype_ = op_.has(kNative16Bit) ? dtype_ : widened(dtype_);
}

int Call::find_kernel(Place place, DType dtype) const {
  if (place != Place::cpu() && is_cuda(place)) place = cuda_place(0);
  for (size_t i = 0; i < op_.kernels.size(); ++i) {
    const KernelSlots& kernel = *op_.kernels[i];
    if (kernel.has(place, dtype) && fits_layouts(kernel, inputs_)) return static_cast<int>(i);
  }
  return -1;
}

// The meta back end runs no kernel, but refuses what the CPU would.
void Call::choose_kernel() {
  // An op that only reshapes has no kernel.
  const int kernel = op_.kernels.size() ? find_kernel(Place::cpu(), dtype_) : 0;
  if (kernel < 0) throw_no_kernel();
  kernel_index_ = kernel;
}

bool Call::has_kernel() const {
  return find_kernel(Place::cpu(), dtype_) >= 0 || (off_cpu_ && find_kernel(place_, dtype_) >= 0);
}

void Call::throw_no_kernel() const {
  std::string known;
  for (const KernelSlots* kernel : op_.kernels) {
    if (!fits_layouts(*kernel, inputs_)) continue;
    for (size_t i = 1; i < kDTypeCount; ++i) {
      const auto dtype = static_cast<DType>(i);
      if (kernel->has(Place::cpu(), dtype)) known += join(known.empty() ? "" : ", ", dtype);
    }
    const Place place = place_ == Place::meta() ? Place::cpu() : place_;
    throw NotImplementedError("no kernel for ", dtype_, " on ", place, "; there are kernels for ",
                              known);
  }
  const auto describe = [&](const auto& layout_of) {
    std::string text;
    for (size_t i = 0; i < inputs_.size(); ++i) text += join(i ? ", " : "", name_of(layout_of(i)));
    return "(" + text + ")";
  };
  for (const KernelSlots* kernel : op_.kernels) {
    known += " " + describe([&](size_t i) {
               return i < kernel->layouts.size() ? kernel->layouts[i] : Layout::dense;
             });
  }
  const std::string given = describe(
      [&](size_t i) { return inputs_[i].size() ? inputs_[i][0].layout() : Layout::dense; });
  throw NotImplementedError("no kernel for the layouts ", given, "; there are kernels for", known);
}

MetaTensorList* Call::meta_list(size_t output, size_t size) {
  expect_pointers(op_, op_.outputs[output].name, outputs_[output].size(), size);
  meta_lists_.resize(outputs_.size());
  meta_lists_[output].resize(size);
  return &meta_lists_[output];
}

void Call::infer_elementwise() {
  const Shape* shape = nullptr;
  Shape broadcast;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Tensor& tensor = input(i);
    if (!tensor || (shape && *shape == tensor.shape())) continue;
    try {
      shape = shape ? &(broadcast = broadcast_shapes(*shape, tensor.shape())) : &tensor.shape();
    } catch (const ValueError&) {
      throw ValueError(op_.inputs[i].name, " has shape ", tensor.shape(),
                       ", which cannot be broadcast with ", *shape);
    }
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const TensorSpec& spec = op_.outputs[i];
    if (op_.has(kGradient) && spec.source >= 0) {
      // A gradient is shaped like its input. An input that is absent or not floating has none.
      if (is_floating(input(spec.source).dtype())) metas_[i] = input(spec.source).meta();
    } else {
      metas_[i] = MetaTensor(shape ? *shape : broadcast, output_dtype(spec));
    }
  }
}

void Call::infer_from_shapes(std::initializer_list<int64_t> attributes) {
  const Sizes sizes(op_, inputs_.data(), attributes);
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const TensorSpec& spec = op_.outputs[i];
    if (op_.has(kGradient) && spec.source >= 0) {
      if (is_floating(input(spec.source).dtype())) metas_[i] = input(spec.source).meta();
      continue;
    }
    const DType dtype = output_dtype(spec);
    // A statistic that is saved for backward would be of no use in 16 bits.
    const bool is_statistic = op_.has(kFormula) && spec.has(kIntermediate) &&
                              spec.dtype == DType::undefined && spec.dtype_like < 0;
    metas_[i] = MetaTensor(sizes.output_shape(i), is_statistic ? widened(dtype) : dtype);
  }
}

DType Call::output_dtype(const TensorSpec& output) const {
  if (output.has(kBoolean)) return DType::boolean;
  if (output.dtype != DType::undefined) return output.dtype;
  const bool is_like = output.dtype_like >= 0 && input(output.dtype_like);
  return is_like ? input(output.dtype_like).dtype() : dtype_;
}

}  // namespace opwright::detail
