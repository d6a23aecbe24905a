// parallel_for under an Inspection: the same parts in the same order, on any machine.
#pragma once

#include "core/inspection/inspection.h"
#include "opwright/parallel.h"

namespace opwright::detail {

void run_split(Inspection& inspection, int64_t count, RangeFunction function, const void* closure);

}  // namespace opwright::detail
