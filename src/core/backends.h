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

// Registers "cuda", which is device 0. "cuda:N" follows when it is first named, so that nothing
// counts the devices before one is used. All have the kernels of the first.
void register_cuda(std::unique_ptr<Backend> (*make)(int number));
// Throws if there is no such device, or no library with CUDA kernels is loaded.
Place cuda_place(int number);
bool is_cuda(Place place);

}  // namespace opwright::detail
