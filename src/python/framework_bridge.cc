// Runs a function on another framework's tensors: any call of any bridge.
#include "core/tensor_memory.h"
#include "cpu/copy.h"
#include "python/lending.h"

namespace opwright::python {
namespace {

// A framework cannot see that tensors from DLPack overlap, so each gets memory of its own.
Tensor unshared(Tensor result) {
  return detail::is_sole_owner(result) ? std::move(result) : detail::copy_of(result, Place::cpu());
}

nb::object hand_over(const ExchangeApi& api, Tensor result) {
  struct Gift : detail::Pooled {
    ManagedTensor managed{};
    Tensor tensor;
  };
  auto* gift = new Gift{{}, {}, std::move(result)};
  detail::TensorImpl& self = detail::impl(gift->tensor);
  gift->managed.owner = gift;
  gift->managed.deleter = [](ManagedTensor* dead) { delete static_cast<Gift*>(dead->owner); };
  nb::dlpack::dltensor& described = gift->managed.tensor;
  described.data = self.data;
  described.device.device_type = nb::device::cpu::value;
  described.ndim = static_cast<int32_t>(self.meta.rank());
  described.dtype = to_dlpack(self.meta.dtype());
  described.shape = const_cast<int64_t*>(self.meta.shape().data());
  described.strides = self.strides.data();
  void* object = nullptr;
  if (api.to_object(&gift->managed, &object) != 0) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(object));
}

using Results = detail::SmallVector<Tensor, 4>;

// As `flatten` in _interop/structure.py.
nb::object flatten(nb::handle value, Results* flat) {
  if (value.is_none()) return nb::none();
  if (const Tensor* tensor = as_tensor(value)) {
    flat->push_back(*tensor);
    return nb::int_(flat->size() - 1);
  }
  nb::list places;
  for (const nb::handle member : value) places.append(flatten(member, flat));
  return nb::tuple(places);
}

// Calls function(*tensors). Gives the results, their structure, and the seed that repeats them.
// Without an exchange interface the tensors are our own, going in and coming out. Only those at the
// positions `written` can be written to. `makers` is None, or what OwnedOutputs takes.
nb::tuple run_lent(nb::handle exchange, nb::handle function, nb::tuple tensors, nb::object seed,
                   nb::handle makers, nb::tuple written) {
  const ExchangeApi* api = nullptr;
  Place place = Place::cpu();
  if (!exchange.is_none()) {
    api = &exchange_api(exchange);
    nb::tuple ours = nb::steal<nb::tuple>(PyTuple_New(tensors.size()));
    for (size_t i = 0, next = 0; i < tensors.size(); ++i) {
      const bool is_written = next < written.size() && nb::cast<size_t>(written[next]) == i;
      next += is_written;
      Tensor tensor = borrow(*api, tensors[i], !is_written);
      if (tensor.place() != Place::cpu()) place = tensor.place();
      PyTuple_SetItem(ours.ptr(), i, bridge().wrap(std::move(tensor)).release().ptr());
    }
    tensors = std::move(ours);
  }
  std::optional<FrameworkStream> on_device;
  if (place != Place::cpu()) on_device.emplace(*api, place);
  std::optional<OwnedOutputs> owned;
  if (api && !makers.is_none()) owned.emplace(*api, makers, place);
  Results flat;
  nb::object structure;
  {
    const SeededDraws draws(&seed);
    // The framework runs backward and compiled programs elsewhere, and expects the same dtypes.
    const detail::ModeGuard keeps_dtypes(detail::kAutocast, false);
    const nb::object values = nb::steal(PyObject_CallObject(function.ptr(), tensors.ptr()));
    if (!values) throw nb::python_error();
    structure = flatten(values, &flat);
    if (!PyTuple_Check(values.ptr())) structure = nb::make_tuple(structure);
  }
  nb::tuple results = nb::steal<nb::tuple>(PyTuple_New(flat.size()));
  for (size_t i = 0; i < flat.size(); ++i) {
    Tensor result = dense(std::move(flat[i]), owned ? place : Place::cpu());
    nb::object object = owned ? owned->owner_of(std::move(result))
                        : api ? hand_over(*api, unshared(std::move(result)))
                              : bridge().wrap(unshared(std::move(result)));
    PyTuple_SetItem(results.ptr(), i, object.release().ptr());
  }
  return nb::make_tuple(results, structure, seed);
}

}  // namespace

void bind_framework_bridge(nb::module_& module) {
  module.def("has_cuda_kernel", [](nb::capsule descriptor) {
    const auto& op = *static_cast<const detail::Op*>(descriptor.data("opwright.Op"));
    return std::any_of(op.kernels.begin(), op.kernels.end(), [](const detail::KernelSlots* kernel) {
      for (size_t i = 0; i < detail::place_count(); ++i) {
        if (kernel->dtypes[i] && detail::is_cuda(detail::PlaceAccess::at(i))) return true;
      }
      return false;
    });
  });
  module.def("run_lent", run_lent, nb::arg().none(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none() = nb::none(), nb::arg() = nb::tuple());
}

}  // namespace opwright::python
