// Sharing memory with NumPy and other libraries, through DLPack.
#include "autograd/read_watch.h"
#include "autograd/shared_memory.h"
#include "core/strided.h"
#include "core/tensor_memory.h"
#include "cuda/device.h"
#include "python/dlpack.h"
#include "python/held_object.h"
#include "python/module.h"

namespace opwright::python {

using detail::cuda::Device;

Place place_of(nb::dlpack::device device) {
  if (device.device_type == nb::device::cpu::value) return Place::cpu();
  if (device.device_type == nb::device::cuda::value) return detail::cuda_place(device.device_id);
  throw ValueError("from_dlpack: the array must be on the CPU or on CUDA; copy it there first");
}

nb::dlpack::device device_of(Place place) {
  if (place == Place::cpu()) return {nb::device::cpu::value, 0};
  if (detail::is_cuda(place)) return {nb::device::cuda::value, Device::of(place).number()};
  throw ValueError("a tensor on ", place, " cannot be shared; call to('cpu') first");
}

nb::dlpack::dtype to_dlpack(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  constexpr Code kByKind[] = {Code::Int, Code::Bool, Code::UInt, Code::Int, Code::Float};
  const Code code =
      dtype == DType::bfloat16 ? Code::Bfloat : kByKind[static_cast<int>(detail::kind_of(dtype))];
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

DType from_dlpack(nb::dlpack::dtype given) {
  for (size_t code = 1; code < detail::kDTypeCount; ++code) {
    if (to_dlpack(static_cast<DType>(code)) == given) return static_cast<DType>(code);
  }
  constexpr const char* kKinds[] = {"int", "uint", "float", "opaque", "bfloat", "complex"};
  std::string known = name_of(DType(1));
  for (size_t code = 2; code < detail::kDTypeCount; ++code) {
    known += detail::join(code + 1 < detail::kDTypeCount ? ", " : " or ", DType(code));
  }
  throw TypeError("from_dlpack: the dtype must be ", known, ", but is ",
                  given.code < 6 ? kKinds[given.code] : "other", given.bits);
}

namespace {

using Array = nb::ndarray<nb::ro>;

struct Imported {
  Array array;
  Place place;
  std::optional<HeldObject> source;
  Imported* next_to_free = nullptr;
};

// An array may own a tensor that owns an array, and so on. Such a chain is freed by a loop.
void release_imported(detail::Storage& storage) {
  static thread_local Imported* pending = nullptr;
  static thread_local bool freeing = false;
  auto* imported = static_cast<Imported*>(storage.owner);
  // Its owner may reuse the memory at once, on another stream.
  if (imported->place != Place::cpu()) Device::of(imported->place).finish_work();
  imported->next_to_free = std::exchange(pending, imported);
  if (std::exchange(freeing, true)) return;
  while (pending) delete std::exchange(pending, pending->next_to_free);
  freeing = false;
}

// `source` is the object that the capsule holds a reference to, if that is known.
Tensor import_capsule(nb::capsule capsule, nb::handle source = {}, bool known_writable = false) {
  // Only a versioned capsule can itself say that memory is writable.
  const bool may_be_writable = known_writable || contents_of<ManagedTensor>(capsule);
  Array array;
  nb::ndarray<> writable;
  const bool read_only = !may_be_writable || !nb::try_cast(capsule, writable, false);
  if (!read_only) {
    array = Array(writable);
  } else if (!nb::try_cast(capsule, array, false)) {
    throw TypeError("from_dlpack: the object did not give a usable DLPack capsule");
  }
  const Place place = place_of({array.device_type(), array.device_id()});
  const DType dtype = from_dlpack(array.dtype());
  const Shape shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  const IntArray strides = array.stride_ptr()
                               ? IntArray(array.stride_ptr(), array.stride_ptr() + array.ndim())
                               : contiguous_strides(shape);
  if (!array.data() && array.size() > 0) {
    throw ValueError("from_dlpack: the array has no memory; it may have been freed");
  }
  auto* imported = new Imported{array, place};
  if (source) imported->source.emplace(source, HeldObject::Cycles::collected, 1);
  return detail::adopt_memory(
      shape, strides, dtype,
      {const_cast<void*>(array.data()), read_only, imported, release_imported, place});
}

// NumPy's capsules hold the array itself, which can lead back to a tensor if it is of a subclass.
bool may_form_cycle(const nb::capsule& capsule, nb::handle array) {
  const auto holds_array = [&](const auto* form) { return form && form->owner == array.ptr(); };
  return PyObject_GC_IsTracked(array.ptr()) &&
         (holds_array(contents_of<ManagedTensor>(capsule)) ||
          holds_array(contents_of<UnversionedTensor>(capsule)));
}

nb::object import_shared(nb::capsule capsule, nb::handle array, bool known_writable) {
  const auto* managed = contents_of<ManagedTensor>(capsule);
  if (managed && (managed->flags & ManagedTensor::kIsCopied)) {
    throw ValueError(
        "from_dlpack: the array gave a copy, so its memory cannot be shared; opwright.tensor() "
        "takes a copy");
  }
  const nb::handle source = may_form_cycle(capsule, array) ? array : nb::handle();
  Tensor tensor = import_capsule(capsule, source, known_writable);
  detail::mark_as_imported(tensor);
  return bridge().wrap(std::move(tensor));
}

// The array keeps an `Owner`, which is made from the tensor.
template <typename Owner, typename... Traits>
nb::object export_as(const Tensor& tensor) {
  char* data = detail::bytes_of(tensor);
  const nb::dlpack::device device = device_of(tensor.place());
  if ((std::is_same_v<Traits, nb::numpy> || ...) && tensor.place() != Place::cpu()) {
    throw ValueError("a tensor on ", tensor.place(), " cannot be shared; call to('cpu') first");
  }
  const nb::capsule owner(new Owner(tensor.detach()),
                          [](void* held) noexcept { delete static_cast<Owner*>(held); });
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return nb::cast(nb::ndarray<Traits...>(data, shape.size(), shape.data(), owner,
                                         tensor.strides().data(), to_dlpack(tensor.dtype()),
                                         device.device_type, device.device_id));
}

bool is_read_only_outside(const Tensor& tensor) {
  const auto& storage = detail::impl(tensor).storage;
  return tensor.requires_grad() || (storage && storage->read_only);
}

nb::object export_dlpack(const Tensor& tensor) {
  return is_read_only_outside(tensor) ? export_as<detail::Export, nb::array_api, nb::ro>(tensor)
                                      : export_as<detail::Export, nb::array_api>(tensor);
}

// Has another library's stream wait for the tensor. Null stands for one that needs no waiting.
void hand_to_stream(const Tensor& tensor, uintptr_t stream) {
  Device& device = Device::of(tensor.place());
  const detail::cuda::Entered entered(tensor.place());
  device.note_exported(detail::impl(tensor).storage->data);
  if (stream) detail::cuda::driver().order(reinterpret_cast<CUstream_st*>(stream), device.stream());
}

void flag_as_copied(nb::capsule capsule) {
  if (auto* managed = contents_of<ManagedTensor>(capsule)) {
    managed->flags |= ManagedTensor::kIsCopied;
  }
}

}  // namespace

HeldObject* holder_of(const detail::Storage& storage) {
  if (storage.release_data != release_imported) return nullptr;
  std::optional<HeldObject>& source = static_cast<Imported*>(storage.owner)->source;
  return source ? &*source : nullptr;
}

void bind_exchange(nb::module_& module) {
  // These two are for memory that one call borrows, so nothing looks for writes from outside.
  module.def("import_capsule",
             [](nb::capsule capsule) { return bridge().wrap(import_capsule(capsule)); });
  module.def("glance", export_as<Tensor, nb::numpy, nb::ro>);

  module.def("import_shared", import_shared);
  module.def("export_numpy", export_as<detail::Export, nb::numpy, nb::ro>);
  module.def("export_dlpack", export_dlpack);
  module.def("is_read_only_outside", is_read_only_outside);
  module.def("hand_to_stream", hand_to_stream);
  module.def("cuda_number", [](const Tensor& tensor) {
    return detail::is_cuda(tensor.place())
               ? nb::object(nb::int_(Device::of(tensor.place()).number()))
               : nb::none();
  });
  module.def("cuda_stream",
             [](int number) { return uintptr_t(Context(detail::cuda_place(number)).stream()); });
  module.def("flag_as_copied", flag_as_copied);
  module.def("report_leaving",
             [](const Tensor& tensor) { detail::report_read(tensor, detail::Use::outside); });
  module.attr("WATCHING_READS") = static_cast<uint32_t>(detail::kWatchingReads);
}

}  // namespace opwright::python
