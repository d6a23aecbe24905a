// The short way to an elementwise formula's kernel.
#include "call/key.h"
#include "call/totals.h"
#include "core/output_scope.h"
#include "core/tensor_memory.h"
#include "opwright/detail/call.h"
#include "opwright/detail/thread_state.h"

namespace opwright::detail {

DType prepare_plain(const Op& op, std::initializer_list<const Tensor*> inputs,
                    std::initializer_list<Tensor*> outputs) {
  constexpr DType kNotPlain = DType::undefined;
  const TensorImpl* model = TensorAccess::get(**inputs.begin());
  if (!model || model->numel >= kLongWork || op.has(kWritesInPlace)) return kNotPlain;
  const DType dtype = model->meta.dtype();
  if (!runs_unconverted(op, dtype)) return kNotPlain;
  if (process_mode() & kWatchesKernels) return kNotPlain;
  if (op.has(kGradient) && Totals::forbid_temporaries()) return kNotPlain;

  const TensorSpec* spec = op.inputs.begin();
  for (const Tensor* input : inputs) {
    const TensorImpl* self = TensorAccess::get(*input);
    const bool is_plain = self && self->place == Place::cpu() && self->contiguous &&
                          self->meta.layout() == Layout::dense &&
                          (self->data || (spec->has(kShapeOnly) && !self->proxy));
    if (!is_plain) return kNotPlain;
    if (self != model &&
        (self->meta.dtype() != dtype || self->meta.shape() != model->meta.shape())) {
      return kNotPlain;
    }
    ++spec;
  }
  DType found = kNotPlain;
  OutputScope* const scope = OutputScope::on(Place::cpu());
  try {
    for (Tensor* output : outputs) {
      if (!output) continue;
      *output = scope ? scope->provide(model->meta.shape(), dtype) : allocate_like(*model);
      found = dtype;
    }
  } catch (...) {
    rethrow_from(op);
  }
  return found;
}

}  // namespace opwright::detail
