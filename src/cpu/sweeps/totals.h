// Running a schedule whose outputs hold totals.
#pragma once

#include "opwright/detail/sweeps.h"

namespace opwright::detail::sweeps {

// A run may turn out to need float64, or meet a bad index, after it has written to its outputs. An
// addition cannot be taken back, so such a run writes to temporaries or is rehearsed first.
// Returns false, with no total changed, if float32 has proved too narrow.
bool run_into_totals(const SweepCall& call, bool (*run)(const SweepCall&, bool rehearses));

}  // namespace opwright::detail::sweeps
