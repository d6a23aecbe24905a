// Element functions for generated kernels, in namespace opwright::math.
//
// The float functions are branch-free, so that a loop over them vectorises, and are within 4 ULP
// with or without fused multiply-adds, normal_cdf and normal_pdf apart. A subnormal result may
// become zero. sin, cos and tan are the exception: they branch to libm for large arguments, and
// detail::FastTrig is their branch-free form. For double, exp and sigmoid are branch-free and the
// other transcendental functions call libm.
//
// Compile with -fno-math-errno -fno-trapping-math, or the loops stay scalar. Never use
// -ffast-math: it reorders the range reductions. The polynomials are minimax fits over the
// intervals their comments name, and scripts/check_math.cc measures the resulting errors.
#pragma once

#include "opwright/detail/math_basic.h"
#include "opwright/detail/math_erf.h"
#include "opwright/detail/math_exp.h"
#include "opwright/detail/math_log.h"
#include "opwright/detail/math_trig.h"
