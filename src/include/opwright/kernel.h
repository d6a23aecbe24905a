// Everything that a kernel or an infer_meta function usually needs.
#pragma once

#include "opwright/context.h"
#include "opwright/errors.h"
#include "opwright/parallel.h"
#include "opwright/tensor.h"
#include "opwright/vectorized.h"

// Put after a kernel's definition, in its namespace. Instantiates it for its entry's dtypes.
#define OPWRIGHT_INSTANTIATE(kernel) \
  OPWRIGHT_DETAIL_TYPES_##kernel(OPWRIGHT_DETAIL_INSTANCE_##kernel) static_assert(true)
