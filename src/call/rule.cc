// A call of a composite rule. Its conversions are ops, so that they can be differentiated too.
#include "call/primitives.h"
#include "call/totals.h"
#include "core/tensor_memory.h"
#include "opwright/detail/call.h"
#include "opwright/detail/thread_state.h"

namespace opwright::detail {

bool Call::prepare_rule() {
  // The rule may call the kernel, and go on from its result.
  Totals::withdraw();
  if (watched_) report(Stage::preparing);
  for (size_t i = 0; i < outputs_.size(); ++i) {
    // An optional input that is absent has no gradient, whatever the rule would write.
    const int source = op_.outputs[i].source;
    const bool absent = source >= 0 && given_[source].size() == 1 && !given_[source][0];
    if (absent || (op_.has(kFormula) && !metas_[i])) outputs_[i].drop();
  }
  if (!wants_anything()) return false;
  compute_dtype_ = widened(dtype_);
  // Labels may be too long for float32, and a rule cannot always look at them.
  for (size_t i = 0; i < inputs_.size() && op_.has(kFormula) && op_.shapes; ++i) {
    if (op_.inputs[i].has(kShapeOnly | kAsGiven | kTruth) || !given_[i][0]) continue;
    const DType dtype = given_[i][0].dtype();
    if (dtype == DType::int32 || dtype == DType::int64) compute_dtype_ = DType::float64;
  }
  if (process_mode() & kLogging) log(true);
  if (op_.has(kFormula) && !is_floating(dtype_)) throw_no_kernel();
  for (size_t i = 0; i < inputs_.size() && is_floating(dtype_); ++i) {
    const TensorSpec& spec = op_.inputs[i];
    if (spec.has(kShapeOnly | kKeepsDType | kAsGiven | kBoolean)) continue;
    for (size_t member = 0; member < given_[i].size(); ++member) {
      const Tensor& tensor = given_[i][member];
      if (!tensor || tensor.dtype() == compute_dtype_) continue;
      if (is_floating(tensor.dtype()) || op_.has(kFormula) || spec.has(kConverts)) {
        own(i)[member] = primitives.cast(tensor, compute_dtype_);
      }
    }
  }
  return true;
}

void Call::finish_rule() {
  // No result may share memory with an input or another result: the caller may write to it.
  TensorList taken;
  for (const TensorArgument& input : given_) taken.insert(taken.end(), input.begin(), input.end());
  const auto is_private = [](const Tensor& result) {
    return !impl(result).is_view && impl(result).unique() && !has_other_handles(result);
  };
  const auto is_taken = [&](const Tensor& result) {
    if (is_private(result)) return false;
    for (const Tensor& other : taken) {
      if (same_tensor(result, other) || shares_memory(result, other)) return true;
    }
    return !result.is_contiguous();
  };
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const TensorSpec& spec = op_.outputs[i];
    for (size_t member = 0; member < outputs_[i].size(); ++member) {
      if (!outputs_[i][member]) continue;
      Tensor& result = *outputs_[i][member];
      MetaTensor meta = meta_of(i, member);
      if (!meta && spec.source >= 0) meta = source_of(i, member).meta();
      if (!result && (spec.has(kOptional) || (meta && !is_floating(meta.dtype())))) continue;
      if (!result) throw RuntimeError("the composite rule did not set ", spec.name);
      if (meta && !meta.is_deferred() && result.shape() != meta.shape()) {
        throw RuntimeError("the composite rule gave ", spec.name, " the shape ", result.shape(),
                           ", but it must be ", meta.shape());
      }
      const DType dtype = meta ? meta.dtype() : is_16bit(dtype_) ? dtype_ : result.dtype();
      if (result.dtype() != dtype || is_taken(result)) result = primitives.cast(result, dtype);
      if (!is_private(result)) taken.push_back(result);
    }
  }
}

}  // namespace opwright::detail
