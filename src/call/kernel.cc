// The second half of a call: giving a kernel its operands, and putting its results in place.
#include <algorithm>

#include "call/list_writes.h"
#include "call/totals.h"
#include "core/backends.h"
#include "core/extents.h"
#include "core/inspection/kernel_watch.h"
#include "core/output_scope.h"
#include "core/tensor_memory.h"
#include "cpu/copy.h"
#include "cuda/device.h"
#include "opwright/detail/axes.h"
#include "opwright/detail/call.h"
#include "opwright/detail/thread_state.h"

namespace opwright::detail {
namespace {

bool takes_index(const Op& op) {
  const auto is_index = [](const ShapeSpec& each) { return each.positions_on >= 0; };
  return op.shapes && std::any_of(op.shapes->tensors.begin(), op.shapes->tensors.end(), is_index);
}

// Whether an in-place op's result can be stored in its target's memory.
bool fits(const Op& op, const TensorSpec& spec, const Shape& shape, DType dtype,
          const Tensor& target, bool converted) {
  return !spec.has(kView) && shape == target.shape() &&
         (dtype == target.dtype() || (op.has(kFormula) && !spec.has(kBoolean)) ||
          (converted && is_floating(dtype) && is_floating(target.dtype())));
}

}  // namespace

Call::~Call() {
  if (watched_) KernelWatch::stop(this);
  relock();
}

void Call::relock() {
  if (!host_token_) return;
  host.lock(std::exchange(host_token_, nullptr));
  thread_state().holds_host_lock = true;
}

MetaTensor& Call::meta_of(size_t output, size_t member) {
  if (!op_.outputs[output].has(kList)) return metas_[output];
  // A rule with no infer_meta has no lists yet.
  if (meta_lists_.empty() || meta_lists_[output].empty())
    meta_list(output, outputs_[output].size());
  if (meta_lists_[output].size() != outputs_[output].size()) {
    throw RuntimeError("infer_meta changed the length of ", op_.outputs[output].name);
  }
  return meta_lists_[output][member];
}

const Tensor& Call::source_of(size_t output, size_t member) const {
  static const Tensor absent;
  const TensorArgument& source = given_[op_.outputs[output].source];
  return member < source.size() ? source[member] : absent;
}

TensorList& Call::own(size_t index) {
  owned_.resize(inputs_.size());
  TensorList& owned = owned_[index];
  if (owned.empty()) {
    owned.assign(inputs_[index].begin(), inputs_[index].end());
    inputs_[index] = op_.inputs[index].has(kList) ? TensorArgument(owned) : owned[0];
  }
  return owned;
}

bool Call::wants_anything() const {
  for (const OutputArgument& output : outputs_) {
    for (const Tensor* tensor : output) {
      if (tensor) return true;
    }
  }
  return false;
}

bool Call::reads(size_t input) const {
  const TensorSpec& spec = op_.inputs[input];
  if (spec.has(kShapeOnly) || !op_.has(kGradient)) return !spec.has(kShapeOnly);
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const auto is_wanted = [](const Tensor* each) { return each != nullptr; };
    if (spec.is_read_for(i) && std::any_of(outputs_[i].begin(), outputs_[i].end(), is_wanted)) {
      return true;
    }
  }
  return false;
}

bool Call::prepare() {
  if (op_.has(kGradient) && !is_member_) totals_ = Totals::claim(op_);
  if (watched_) report(Stage::preparing);
  if (!off_cpu_) choose_kernel();
  if (op_.has(kGradient) && !wants_anything()) return false;
  // Before any target is converted or moved, which would hide what it shares.
  if (!is_member_ && writes_several(op_)) {
    const auto safe = apart_from_writes(
        op_, {given_.data(), given_.size()},
        [&](size_t i, size_t member) { return member < outputs_[i].size() && meta_of(i, member); });
    for (size_t i = 0; i < safe.size(); ++i) {
      for (size_t member = 0; member < safe[i].size() && !op_.inputs[i].has(kMutated); ++member) {
        if (!same_tensor(safe[i][member], given_[i][member])) own(i)[member] = safe[i][member];
      }
    }
  }
  if (off_cpu_) {
    choose_kernel_off_cpu();
    bring_inputs();
  }
  const bool computes = place_ != Place::meta();
  if (!converts_itself()) prepare_inputs();

  int64_t work = 0;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    for (size_t member = 0; member < outputs_[i].size(); ++member) {
      if (!outputs_[i][member]) continue;
      prepare_output(i, member);
      if (outputs_[i][member] && !op_.outputs[i].has(kView)) work |= outputs_[i][member]->numel();
    }
  }
  // A gradient that infer_meta left absent is no longer wanted.
  if (op_.has(kGradient) && !wants_anything()) return false;
  for (size_t i = 0; i < inputs_.size() && !op_.outputs[0].has(kView); ++i) {
    for (const Tensor& tensor : inputs_[i]) work |= tensor.numel();
  }
  if (watched_) {
    report(Stage::computing);
    // A list's members are all prepared before any runs, so they do not nest.
    if (computes && !is_member_) {
      KernelWatch::start(this, op_, {inputs_.data(), inputs_.size()},
                         {outputs_.data(), outputs_.size()});
    }
  }
  if (computes && work >= kLongWork && std::exchange(thread_state().holds_host_lock, false)) {
    host_token_ = host.unlock();
  }
  return computes;
}

void Call::prepare_inputs() {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const TensorSpec& spec = op_.inputs[i];
    if (spec.has(kShapeOnly)) continue;
    // `read_only_for` speaks for the entry's own kernels, and not for those that a back end adds.
    const bool is_skipped =
        op_.has(kSkipsInputs) && !op_.has(kFormula) && place_ == Place::cpu() && !reads(i);
    for (size_t member = 0; member < inputs_[i].size(); ++member) {
      const Tensor& tensor = inputs_[i][member];
      if (!tensor) continue;
      if (is_skipped && !tensor.pattern()) {
        // With no elements, so that a kernel which reads it after all raises.
        const bool follows = is_floating(tensor.dtype()) && !spec.has(kKeepsDType);
        own(i)[member] =
            hollow(tensor.meta().with_dtype(follows ? compute_dtype_ : tensor.dtype()), place_);
        continue;
      }
      if (spec.has(kMutated)) {
        expect_writable(spec.name, given_[i][member]);
        needs_finish_ = true;
      }
      const bool follows = (is_floating(tensor.dtype()) && is_floating(compute_dtype_)) ||
                           (op_.has(kFormula) && !spec.has(kBoolean));
      const bool converts = tensor.dtype() != compute_dtype_ && !spec.has(kKeepsDType | kAsGiven) &&
                            (follows || spec.has(kConverts));
      if (converts || (!tensor.is_contiguous() && !op_.has(kStrided))) {
        own(i)[member] = context().contiguous(tensor, converts ? compute_dtype_ : tensor.dtype());
      }
      converted_ |= converts;
    }
  }
  converted_ |= compute_dtype_ != dtype_;
}

void Call::prepare_output(size_t output, size_t member) {
  const TensorSpec& spec = op_.outputs[output];
  MetaTensor& meta = meta_of(output, member);
  Tensor& result = *outputs_[output][member];
  result = Tensor();
  if (!meta) {
    if (op_.has(kGradient)) {
      outputs_[output].drop();
    } else if (!spec.has(kOptional | kIntermediate)) {
      // A kernel that updates its inputs may leave one of them alone.
      if (op_.has(kKernelUpdates) && spec.has(kInPlace)) result = source_of(output, member);
      if (!result) throw RuntimeError("infer_meta did not describe the output ", spec.name);
    }
    return;
  }
  if (converted_ && op_.has(kPromotes) && !op_.has(kGradient) && is_floating(meta.dtype()) &&
      !meta.is_deferred()) {
    meta = meta.with_dtype(promote(meta.dtype(), dtype_));
  }
  // The kernel's layouts decide, so that one infer_meta can serve them all.
  const Span<Layout> layouts =
      op_.kernels.size() ? op_.kernels[kernel_index_]->layouts : Span<Layout>();
  const Layout layout = layouts.size() ? layouts[inputs_.size() + output] : Layout::dense;
  if (meta.layout() != layout) {
    meta = layout == Layout::dense ? MetaTensor(meta.shape(), meta.dtype())
                                   : MetaTensor::deferred(meta.dtype());
  }
  if (meta.is_deferred()) {
    if (place_ == Place::meta()) {
      throw NeedsData("the shape of ", spec.name, " depends on data, which meta lacks");
    }
    needs_finish_ = true;
    return;
  }
  const bool reuses = spec.has(kView) || (spec.has(kInPlace) && op_.has(kWritesInPlace));
  if (reuses && source_of(output, member) && prepare_in_place(output, member)) return;
  const bool staged = !converts_itself() && (converted_ || op_.has(kGradient)) &&
                      is_floating(meta.dtype()) && is_floating(compute_dtype_) &&
                      meta.dtype() != compute_dtype_;
  const bool is_final = !staged && !reuses && layout == Layout::dense;
  if (totals_ && is_final && spec.has(kAccumulates) && prepare_total(output, member)) return;
  OutputScope* const scope = is_final ? OutputScope::on(place_) : nullptr;
  result = scope ? scope->provide(meta.shape(), meta.dtype())
                 : allocate(staged ? meta.with_dtype(compute_dtype_) : meta, place_);
  needs_finish_ |= staged;
}

// True if the kernel is to add this gradient to a total.
bool Call::prepare_total(size_t output, size_t member) {
  const Totals::Offer* offer = totals_->find(op_, output, member_ + member);
  if (!offer || off_cpu_ || place_ != Place::cpu()) return false;
  const Tensor& total = offer->total;
  const MetaTensor& meta = meta_of(output, member);
  if (total.place() != place_) return false;
  if (total.shape() != meta.shape() || (total.dtype() != meta.dtype() && !offer->may_be_wider)) {
    return false;
  }
  if (!total.is_contiguous() && !op_.has(kElementwise)) return false;
  for (const TensorArgument& input : given_) {
    for (const Tensor& tensor : input) {
      if (tensor && overlap(tensor, total)) return false;
    }
  }
  Tensor& result = *outputs_[output][member] = alias(total);
  impl(result).adding = totals_->adding();
  count_write(total);
  return needs_finish_ = true;
}

// True if the output needs no buffer of its own.
bool Call::prepare_in_place(size_t output, size_t member) {
  const TensorSpec& spec = op_.outputs[output];
  const MetaTensor& meta = meta_of(output, member);
  const Tensor& target = source_of(output, member);
  const TensorSpec& target_spec = op_.inputs[spec.source];
  Tensor& result = *outputs_[output][member];
  if (spec.has(kView)) {
    needs_finish_ = true;
    if (target_spec.has(kMutated)) result = inputs_[spec.source][member];
    return place_ != Place::meta() || result;
  }
  needs_finish_ = true;
  expect_writable(target_spec.name, target);
  const bool same_shape = meta.shape() == target.shape();
  if (op_.has(kFormula) && !same_shape) {
    throw ValueError("the result has shape ", meta.shape(), ", so it cannot be written to ",
                     target_spec.name, " of shape ", target.shape());
  }
  // Already here, so that the op's other targets are not written either.
  if (!fits(op_, spec, meta.shape(), meta.dtype(), target, converted_)) {
    expect_movable(target_spec.name, target);
  }
  if (op_.has(kFormula)) {
    if (spec.has(kBoolean) && target.dtype() != DType::boolean) return false;
    if (is_floating(meta.dtype()) > is_floating(target.dtype()) ||
        (target.dtype() == DType::boolean && meta.dtype() != DType::boolean)) {
      throw TypeError("the result is ", meta.dtype(), ", so it cannot be written to ",
                      target_spec.name, " of dtype ", target.dtype());
    }
    // For a device's kernel the target may have been converted, and then cannot take bools.
    if (spec.has(kBoolean) && inputs_[spec.source][member].dtype() != DType::boolean) return false;
  } else if (!same_shape || (!converted_ && meta.dtype() != target.dtype())) {
    return false;
  }
  // Any other kernel may read an element after it has written it.
  if (!op_.has(kElementwise | kKernelUpdates)) return false;
  // `inplace_kernel` speaks for the entry's own kernels, and not for those that a back end adds.
  const bool is_added = is_device(place_) && !on_cuda_;
  if (is_added && op_.out_of_place && !op_.has(kElementwise | kFormula)) return false;
  result = op_.has(kStrided | kFormula) ? inputs_[spec.source][member]
                                        : context().contiguous(inputs_[spec.source][member]);
  if (!is_member_) count_write(target);
  if (!is_member_ && writes_several(op_)) return true;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    for (size_t j = 0; j < inputs_[i].size(); ++j) {
      const Tensor& other = inputs_[i][j];
      if (!shares_memory(other, result) || same_elements(other, result)) continue;
      if (elements_of(other).overlaps(elements_of(result))) {
        own(i)[j] = copy_of(other, other.place());
      }
    }
  }
  return true;
}

void Call::finish_slowly() {
  if (watched_) {
    KernelWatch::stop(this);
    report(Stage::finishing);
  }
  relock();
  if (!needs_finish_) return;
  if (off_cpu_ && op_.has(kWritesInPlace) && takes_index(op_) && is_cuda(place_))
    cuda::Device::of(place_).expect_indices();
  for (size_t i = 0; i < inputs_.size(); ++i) {
    for (size_t member = 0; op_.inputs[i].has(kMutated) && member < given_[i].size(); ++member) {
      Tensor target = given_[i][member];
      if (!target) continue;
      if (!same_tensor(inputs_[i][member], target)) context().copy(inputs_[i][member], &target);
      count_write(target);
    }
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    for (size_t member = 0; member < outputs_[i].size(); ++member) {
      if (outputs_[i][member] && meta_of(i, member)) finish_output(i, member);
    }
  }
}

void Call::finish_output(size_t output, size_t member) {
  const TensorSpec& spec = op_.outputs[output];
  const MetaTensor& meta = meta_of(output, member);
  Tensor& result = *outputs_[output][member];
  if (context().accumulates(&result)) {
    impl(result).adding = Adding::kNo;
    totals_->find(op_, output, member_ + member)->is_added = true;
    return;
  }
  Tensor target = spec.has(kView | kInPlace) ? source_of(output, member) : Tensor();
  if (spec.has(kView) && target) {
    if (op_.inputs[spec.source].has(kMutated)) result = target;
    // A view that the kernel leaves alone is its input in the shape that infer_meta gave.
    if (!result || same_tensor(result, target)) result = context().reshape(target, meta.shape());
    // No kernel has run, but shape inference still tells which results are views.
    if (place_ == Place::meta() && !impl(result).storage)
      impl(result).storage = impl(target).storage;
  }
  if (!result) throw RuntimeError("the kernel did not allocate the output ", spec.name);
  const bool in_place = target && spec.has(kInPlace) && op_.has(kWritesInPlace);
  if (in_place && same_tensor(result, target)) return;
  if (in_place && fits(op_, spec, result.shape(), meta.dtype(), target, converted_)) {
    context().copy(result, &target);
    count_write(target);
  } else {
    if (result.dtype() != meta.dtype()) result = context().contiguous(result, meta.dtype());
    if (off_cpu_ && !shares_memory(result, target)) {
      result = moved_to(result, in_place ? target.place() : home_);
    }
    if (in_place && !shares_memory(result, target)) {
      expect_movable(op_.inputs[spec.source].name, target);
    }
    if (in_place) rebind(target, result);
  }
  if (in_place) result = target;
}

}  // namespace opwright::detail
