// A replay repeats only ops, so a trace must hear of all else that Python does with a tensor.
#pragma once

#include "python/module.h"

namespace opwright::python {

// `use` is one of those that opwright/ir/_watching.py knows.
void tell_tracer(nb::handle subject, const char* use);

inline const Tensor& noting(const char* use, const Tensor& tensor) {
  if (detail::thread_state().mode & detail::kTracing) tell_tracer(bridge().wrap(tensor), use);
  return tensor;
}

}  // namespace opwright::python
