// What the runtime needs of the registered back ends.
#pragma once

#include "opwright/device.h"

namespace opwright::detail {

struct PlaceAccess {
  static Place at(size_t index) { return Place(static_cast<int8_t>(index)); }
};

// Whether it was registered from outside.
inline bool is_device(Place place) { return place.index() > Place::meta().index(); }
// The CPU and meta included.
size_t place_count();
void synchronize_devices();

}  // namespace opwright::detail
