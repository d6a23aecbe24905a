#include "python/lending.h"

#include <cstring>
#include <memory>

#include "call/primitives.h"
#include "core/tensor_memory.h"

namespace opwright::python {
namespace {

// Frameworks take data at any address, as from a mapped file, and kernels do not.
Tensor aligned_copy(const char* data, const Shape& shape, const IntArray& strides, DType dtype) {
  const auto item = static_cast<int64_t>(size_of(dtype));
  const detail::Reach reach = detail::reach_of(shape, strides);
  const Tensor copy = Tensor::empty({reach.high - reach.low + 1}, dtype);
  std::memcpy(detail::impl(copy).data, data + reach.low * item, copy.numel() * item);
  return copy.as_strided(shape, strides, -reach.low);
}

}  // namespace

const ExchangeApi& exchange_api(nb::handle capsule) {
  const auto* api =
      static_cast<ExchangeApi*>(nb::borrow<nb::capsule>(capsule).data("dlpack_exchange_api"));
  if (api->version.major != 1) throw RuntimeError("the framework does not speak DLPack 1");
  return *api;
}

Tensor borrow(const ExchangeApi& api, nb::handle object, bool read_only) {
  ManagedTensor* managed = nullptr;
  if (api.from_object(object.ptr(), &managed) != 0) throw nb::python_error();
  std::unique_ptr<ManagedTensor, void (*)(ManagedTensor*)> held(managed, managed->deleter);
  const nb::dlpack::dltensor& given = managed->tensor;
  const Shape shape(given.shape, given.shape + given.ndim);
  if (given.device.device_type != nb::device::cpu::value || (!given.data && numel_of(shape))) {
    throw ValueError("a tensor has no data on the CPU");
  }
  const DType dtype = from_dlpack(given.dtype);
  const IntArray strides = given.strides ? IntArray(given.strides, given.strides + given.ndim)
                                         : contiguous_strides(shape);
  char* data = static_cast<char*>(given.data) + given.byte_offset;
  if (reinterpret_cast<uintptr_t>(data) % size_of(dtype) != 0 && numel_of(shape)) {
    if (!read_only) throw ValueError("a tensor that is written in place is not aligned");
    return aligned_copy(data, shape, strides, dtype);
  }
  const auto release = [](detail::Storage& storage) {
    auto* owner = static_cast<ManagedTensor*>(storage.owner);
    owner->deleter(owner);
  };
  return detail::adopt_memory(shape, strides, dtype, {data, read_only, held.release(), release});
}

Tensor dense(Tensor result) {
  // A dense table may have a gradient of only some rows.
  if (result.layout() == Layout::selected_rows) result = detail::primitives.to_dense(result);
  if (result.layout() != Layout::dense || result.place() != Place::cpu()) {
    throw ValueError("only dense results on the CPU can be shared, but one is ",
                     name_of(result.layout()), " on ", result.place());
  }
  return result;
}

}  // namespace opwright::python
