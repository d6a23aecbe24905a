// The ops of the loaded libraries by name, for back ends to add kernels to.
#include <cxxabi.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>

#include "core/backends.h"
#include "opwright/backend.h"

namespace opwright::detail {
namespace {

std::atomic<const Registration*> registrations{nullptr};

std::string readable(const std::type_info& type) {
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), std::free);
  return text ? text.get() : type.name();
}

bool has_layouts(const KernelSlots& kernel, const std::vector<Layout>& layouts) {
  const auto is_dense = [](Layout layout) { return layout == Layout::dense; };
  if (std::all_of(layouts.begin(), layouts.end(), is_dense)) return kernel.layouts.size() == 0;
  return std::equal(layouts.begin(), layouts.end(), kernel.layouts.begin(), kernel.layouts.end());
}

}  // namespace

Registration::Registration(Span<const Op*> ops) : ops(ops), next(registrations) {
  while (!registrations.compare_exchange_weak(next, this)) {
  }
}

std::vector<KernelSlots*> kernel_slots(const KernelName& name, Place place, DType dtype,
                                       const std::type_info& signature) {
  if (!name.library || !name.op) throw ValueError("register_kernel: a name is null");
  const std::string context = join("register_kernel: ", name.library, ".", name.op);
  if (!is_device(place)) throw ValueError(context, ": ", place, " is not a registered back end");
  if (is_cuda(place) && place != cuda_place(0))
    throw ValueError(context, ": the kernels of 'cuda' serve every device");
  if (dtype == DType::undefined) throw ValueError(context, ": the dtype is undefined");
  // Libraries in different packages may share a name.
  std::vector<KernelSlots*> found;
  const KernelSlots* mismatch = nullptr;
  for (const Registration* each = registrations; each; each = each->next) {
    for (const Op* op : each->ops) {
      if (std::strcmp(op->library, name.library) || std::strcmp(op->name, name.op)) continue;
      if (op->has(kFormula) && is_cuda(place)) {
        throw ValueError(context,
                         ": a formula's CUDA kernels are generated; build its library with CUDA");
      }
      for (KernelSlots* kernel : op->kernels) {
        if (!has_layouts(*kernel, name.layouts)) continue;
        if (*kernel->signature == signature) {
          found.push_back(kernel);
        } else {
          mismatch = kernel;
        }
      }
    }
  }
  if (!found.empty()) return found;
  if (mismatch) {
    throw TypeError(context, ": the kernel must be a ", readable(*mismatch->signature),
                    ", but is a ", readable(signature));
  }
  throw ValueError(context, ": no library that is loaded has a kernel by this name and layouts");
}

}  // namespace opwright::detail
