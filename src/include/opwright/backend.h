// Adding a place from outside: its memory, its copies and its kernels. See docs/backends.md.
#pragma once

#include "opwright/context.h"
#include "opwright/detail/op.h"
#include "opwright/device.h"

namespace opwright {

// Which kernel of which op.
struct KernelName {
  const char* library;  // "opwright" for the standard ops
  const char* op;       // as in Python, such as "add" or "matmul_grad"
  // For an op with several kernels: the layouts of the inputs, then of the outputs. Empty for the
  // one that takes dense tensors.
  std::vector<Layout> layouts = {};
};

namespace detail {
// Throws ValueError if there is no such kernel, and TypeError if it has another signature.
std::vector<KernelSlots*> kernel_slots(const KernelName& name, Place place, DType dtype,
                                       const std::type_info& signature);
}  // namespace detail

// `kernel` has the parameters of the op's CPU kernel, which `opwright show` prints.
template <typename... Params>
void register_kernel(const KernelName& name, Place place, DType dtype,
                     void (*kernel)(const Context&, Params...)) {
  using Function = void(const Context&, Params...);
  for (detail::KernelSlots* slots : detail::kernel_slots(name, place, dtype, typeid(Function))) {
    static_cast<detail::Kernel<Function>*>(slots)->add(place, {dtype, kernel});
  }
}

}  // namespace opwright
