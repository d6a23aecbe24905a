// The parts of DLPack 1's binary interface that nanobind does not declare.
#pragma once

#include <nanobind/ndarray.h>

#include "opwright/context.h"

namespace opwright::python {

namespace nb = nanobind;

struct DLPackVersion {
  uint32_t major = 1;
  uint32_t minor = 1;
};

struct ManagedTensor {
  static constexpr const char* kCapsuleName = "dltensor_versioned";
  static constexpr uint64_t kIsCopied = 1 << 1;

  DLPackVersion version;
  void* owner;
  void (*deleter)(ManagedTensor* self);
  uint64_t flags;
  nb::dlpack::dltensor tensor;
};

// Its form before DLPack 1, which has no flags.
struct UnversionedTensor {
  static constexpr const char* kCapsuleName = "dltensor";

  nb::dlpack::dltensor tensor;
  void* owner;
  void (*deleter)(UnversionedTensor* self);
};

// Null if the capsule holds the other form, or has been consumed.
template <typename Form>
Form* contents_of(const nb::capsule& capsule) {
  if (!PyCapsule_IsValid(capsule.ptr(), Form::kCapsuleName)) return nullptr;
  return static_cast<Form*>(capsule.data(Form::kCapsuleName));
}

// What a tensor type offers as `__dlpack_c_exchange_api__`. Each function gives 0, or sets Python's
// error.
struct ExchangeApi {
  DLPackVersion version;
  void* earlier_api;
  // This one reports through `set_error`, and needs no interpreter.
  int (*allocate)(nb::dlpack::dltensor* like, ManagedTensor** result, void* context,
                  void (*set_error)(void* context, const char* kind, const char* message));
  int (*from_object)(void* object, ManagedTensor** result);
  int (*to_object)(ManagedTensor* tensor, void** result);
  // It may be null. What it fills in is valid only until Python runs again.
  int (*glance)(void* object, nb::dlpack::dltensor* result);
  int (*current_stream)(int32_t device_type, int32_t device_id, CUstream_st** result);
};

// Throws ValueError for any but the CPU and CUDA.
Place place_of(nb::dlpack::device device);
nb::dlpack::device device_of(Place place);
nb::dlpack::dtype to_dlpack(DType dtype);
// Throws TypeError for a dtype that we lack.
DType from_dlpack(nb::dlpack::dtype given);

}  // namespace opwright::python
