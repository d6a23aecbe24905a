// The inverse of the error function.
#pragma once

#include "opwright/detail/math_erf.h"
#include "opwright/detail/math_gamma.h"

namespace opwright::detail {

// erfinv(x) / x is smooth in the root below. The fit has a relative error of 6e-9 for any double.
OPWRIGHT_MATH_INLINE double rough_erfinv(double x) {
  const double rest = (1 - x) * (1 + x), u = math::sqrt(4 - log_of_normal(rest)) - 2;
  const double above = paired_polynomial(
      u, 0.8862269207147303, 0.6112945416377012, 0.8221817253401094, 0.49161333812302455,
      0.33715096524137267, 0.14687846766641482, 0.05402137807677221, 0.029761569311078793);
  const double below =
      paired_polynomial(u, 1.0, -0.35742646574008535, 0.8317438294290636, -0.08409284109424545,
                        0.2063854334895323, -0.0015317061183458673, 0.02964920974390474);
  return x * choose(rest > 0, above / below, choose(rest == 0, double{kInfinity}, kNan));
}

}  // namespace opwright::detail

namespace opwright::math {

OPWRIGHT_MATH_INLINE float erfinv(float x) { return float(detail::rough_erfinv(x)); }

// One step of Halley's method gives the other digits.
OPWRIGHT_MATH_CALL double erfinv(double x) {
  const double a = abs(x), y = detail::rough_erfinv(a);
  const double step = (a < 0.5 ? erf(y) - a : (1 - a) - erfc(y)) * 0.886226925452758 * exp(y * y);
  return copysign(a < 1 ? y - step / (1 + y * step) : y, x);
}

OPWRIGHT_OF_WIDE(erfinv, is_tiny ? x * 0.886226925452758 : in_double)

}  // namespace opwright::math
