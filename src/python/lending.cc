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

CUstream_st* current_stream(const ExchangeApi& api, Place place) {
  const nb::dlpack::device device = device_of(place);
  CUstream_st* stream = nullptr;
  if (api.current_stream(device.device_type, device.device_id, &stream) != 0)
    throw nb::python_error();
  return stream;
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
  const Place place = place_of(given.device);
  if (!given.data && numel_of(shape)) throw ValueError("a tensor has no data on ", place);
  const DType dtype = from_dlpack(given.dtype);
  const IntArray strides = given.strides ? IntArray(given.strides, given.strides + given.ndim)
                                         : contiguous_strides(shape);
  char* data = static_cast<char*>(given.data) + given.byte_offset;
  if (reinterpret_cast<uintptr_t>(data) % size_of(dtype) != 0 && numel_of(shape)) {
    if (place != Place::cpu()) throw ValueError("a tensor on ", place, " is not aligned");
    if (!read_only) throw ValueError("a tensor that is written in place is not aligned");
    return aligned_copy(data, shape, strides, dtype);
  }
  const auto release = [](detail::Storage& storage) {
    auto* owner = static_cast<ManagedTensor*>(storage.owner);
    owner->deleter(owner);
  };
  return detail::adopt_memory(shape, strides, dtype,
                              {data, read_only, held.release(), release, place});
}

FrameworkStream::FrameworkStream(const ExchangeApi& api, Place place)
    : Lender(place, current_stream(api, place)), api_(api), device_(device_of(place)) {}

detail::cuda::Loan FrameworkStream::lend(size_t bytes) {
  int64_t size = bytes;
  nb::dlpack::dltensor like{
      .device = device_, .ndim = 1, .dtype = to_dlpack(DType::uint8), .shape = &size};
  ManagedTensor* made = nullptr;
  if (api_.allocate(&like, &made, nullptr, [](void*, const char*, const char*) {}) != 0) return {};
  return {static_cast<char*>(made->tensor.data) + made->tensor.byte_offset, made, [](void* owner) {
            static_cast<ManagedTensor*>(owner)->deleter(static_cast<ManagedTensor*>(owner));
          }};
}

Tensor dense(Tensor result, Place place) {
  // A dense table may have a gradient of only some rows.
  if (result.layout() == Layout::selected_rows) result = detail::primitives.to_dense(result);
  if (result.layout() != Layout::dense || result.place() != place) {
    throw ValueError("only dense results on ", place, " can be shared, but one is ",
                     name_of(result.layout()), " on ", result.place());
  }
  return result;
}

}  // namespace opwright::python
