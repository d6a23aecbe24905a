// Which of a schedule's results a call needs, on any place.
#pragma once

#include <functional>

#include "cpu/sweeps/stage.h"

namespace opwright::detail::sweeps {

// Marks what the wanted outputs are made from. A saved result is known at once, if `trusts` says so
// of it and its limit.
Flags needed_results(Run& run, const std::function<bool(const Tensor&, double)>& trusts);

// A sweep may be in several stages, and each wants only the results that it uses or leaves behind.
Flags wanted_in(const Run& run, const Stage& stage, const Flags& needed);

}  // namespace opwright::detail::sweeps
