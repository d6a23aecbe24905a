// Running one launch's blocks, one after another.
#pragma once

#include "cuda_runtime.h"

namespace emulator {

// Gives the mistake that the kernel has made, or null. With `is_reversed`, the last block and the
// last warp go first.
const char* run_blocks(const void* kernel, dim3 grid, dim3 block, bool is_reversed,
                       const std::function<void()>& body);

}  // namespace emulator
