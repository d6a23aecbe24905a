// The steps of a call that involves a device: choosing the place, moving inputs, falling back.
#include <algorithm>
#include <cstdio>
#include <mutex>
#include <set>

#include "core/backends.h"
#include "cpu/copy.h"
#include "opwright/detail/call.h"
#include "opwright/detail/thread_state.h"

namespace opwright::detail {
namespace {

bool is_viewed(const Op& op, size_t input) {
  return std::any_of(op.outputs.begin(), op.outputs.end(), [&](const TensorSpec& output) {
    return output.has(kView) && output.source == static_cast<int>(input);
  });
}

// Such an op's kernel only works out strides, so the CPU's serves every place.
bool only_views(const Op& op) {
  return std::all_of(op.outputs.begin(), op.outputs.end(), [&](const TensorSpec& output) {
    return output.has(kView) && !op.inputs[output.source].has(kMutated);
  });
}

// Returns whether this changed anything.
bool set_warned(const Op& op, Place place, bool warned) {
  static std::mutex mutex;
  static auto* seen = new std::set<std::pair<const KernelSlots*, int>>;
  // An op and its in-place form share their kernels.
  const std::pair<const KernelSlots*, int> key(op.kernels[0], place.index());
  const std::lock_guard lock(mutex);
  return warned ? seen->insert(key).second : seen->erase(key);
}

// Warns, once for each op and place, or throws if fallback is forbidden.
void report_fallback(const Op& op, Place place, DType dtype) {
  const std::string lack = join(op.name, ": no kernel for ", dtype, " on ", place);
  if (thread_state().mode & kNoFallback) {
    throw NotImplementedError(lack, ", and falling back to the CPU is forbidden");
  }
  if (!set_warned(op, place, true)) return;
  const std::string message = lack + ", so it falls back to the CPU";
  try {
    if (host.warn) return host.warn(message.c_str());
  } catch (...) {
    // A warning that was turned into an error must stop the next call too.
    set_warned(op, place, false);
    throw;
  }
  std::fprintf(stderr, "opwright: warning: %s\n", message.c_str());
}

}  // namespace

void Call::settle_place(Place requested) {
  const TensorSpec* found_by = nullptr;
  Place found;
  bool has_proxy = false;
  Place picked = requested;
  for (size_t i = 0; i < inputs_.size() && !picked.defined(); ++i) {
    if (op_.inputs[i].has(kPicksPlace) && inputs_[i].size()) picked = inputs_[i][0].place();
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    for (const Tensor& tensor : inputs_[i]) {
      const Place place = tensor.place();
      has_proxy |= tensor && impl(tensor).proxy;
      if (!tensor || place == found) continue;
      const bool clash = place == Place::meta() || found == Place::meta() ||
                         (is_device(place) && is_device(found) && !picked.defined());
      if (found_by && clash) {
        throw ValueError(op_.name, ": ", found_by->name, " is on ", found, ", but ",
                         op_.inputs[i].name, " is on ", place);
      }
      if (!is_device(found)) found = place, found_by = &op_.inputs[i];
    }
  }
  place_ = picked.defined() ? picked : found;
  if (op_.has(kWritesInPlace) && found_by &&
      (place_ == Place::meta()) != (found == Place::meta())) {
    throw ValueError(op_.name, ": ", found_by->name, " is on ", found, ", but is to be written on ",
                     place_);
  }
  off_cpu_ = place_ != Place::meta() && (is_device(found) || is_device(place_) || has_proxy);
}

void Call::choose_kernel_off_cpu() {
  needs_finish_ = true;
  if (!is_device(place_)) return choose_kernel();
  if (!op_.kernels.size()) return;
  on_cuda_ = is_cuda(place_);
  slot_place_ = on_cuda_ ? cuda_place(0) : place_;
  if (const int own = find_kernel(place_, dtype_); own >= 0) {
    kernel_index_ = own;
    compute_dtype_ = dtype_;
    return;
  }
  if (!has_kernel()) throw_no_kernel();
  // An op with a policy for autocast does arithmetic, so a float32 kernel serves it as well.
  const DType wide_dtype =
      op_.has(kAutocastLow | kAutocastFloat32) ? widened(dtype_) : compute_dtype_;
  if (const int wide = find_kernel(place_, wide_dtype); wide >= 0) {
    kernel_index_ = wide;
    slot_dtype_ = compute_dtype_ = wide_dtype;
    return;
  }
  if (!only_views(op_)) report_fallback(op_, place_, dtype_);
  place_ = slot_place_ = Place::cpu();
  on_cuda_ = false;
  choose_kernel();
}

void Call::bring_inputs() {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const TensorSpec& spec = op_.inputs[i];
    for (const Tensor& tensor : given_[i]) {
      if (tensor && impl(tensor).proxy) throw_bad_read(impl(tensor), tensor.dtype());
    }
    // A CPU kernel could not read an input that stayed on a device.
    const bool stays =
        is_device(place_) ? spec.has(kKeepsDType) : only_views(op_) && is_viewed(op_, i);
    if (stays || spec.has(kShapeOnly)) continue;
    for (size_t member = 0; member < given_[i].size(); ++member) {
      const Tensor& tensor = given_[i][member];
      if (tensor && tensor.place() != place_) own(i)[member] = moved_to(tensor, place_);
    }
  }
}

}  // namespace opwright::detail
