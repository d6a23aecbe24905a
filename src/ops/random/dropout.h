// Reading dropout's attributes, for its infer_meta functions, kernels and rule alike.
#pragma once

#include "opwright/errors.h"
#include "opwright/scalar.h"

namespace opwright::support {

inline void expect_probability(const char* argument, double p) {
  if (!(p >= 0 && p <= 1)) throw ValueError(argument, " must be in [0, 1], but is ", p);
}

// What the kept elements are multiplied by. Throws for a bad p or mode.
inline double dropout_factor(Scalar p, bool is_test, const std::string& mode,
                             const char* mode_argument = "mode") {
  expect_probability("p", p.to<double>());
  const double kept = 1 - p.to<double>();
  if (mode == "upscale_in_train") return is_test || kept == 0 ? 1 : 1 / kept;
  // Paddle's ops and its Python functions spell this mode differently.
  if (mode == "downgrade_in_infer" || mode == "downscale_in_infer") return is_test ? kept : 1;
  throw ValueError(mode_argument, " must be 'upscale_in_train' or 'downgrade_in_infer', but is '",
                   mode, "'");
}

}  // namespace opwright::support
