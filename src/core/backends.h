// What the runtime needs of the registered back ends.
#pragma once

#include "opwright/backend.h"

namespace opwright::detail {

struct PlaceAccess {
  static Place at(size_t index) { return Place(static_cast<int8_t>(index)); }
};

// Whether it was registered from outside.
inline bool is_device(Place place) { return place.index() > Place::meta().index(); }
// The CPU and meta included.
size_t place_count();
void synchronize_devices();

// Context::copy, where either dense tensor is on a device.
void copy_with_device(const Tensor& source, Tensor* target);
// `tensor` itself if it is there, else a contiguous copy that is. Autograd does not record it.
Tensor moved_to(const Tensor& tensor, Place place);

// Warns, once for each op and place, or throws if fallback is forbidden.
void report_fallback(const Op& op, Place place, DType dtype);

}  // namespace opwright::detail
