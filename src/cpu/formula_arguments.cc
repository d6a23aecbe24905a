#include "opwright/detail/formula_arguments.h"

#include <cmath>

#include "opwright/errors.h"

namespace opwright::detail {

int64_t integer_for(const math::Wide& wide, DType dtype, const char* name, UsedAs use) {
  const int64_t lowest = lowest_of(dtype), highest = highest_of(dtype);
  const long double value = wide.value();
  if (use == UsedAs::lower_limit && value <= lowest) return lowest;
  if (use == UsedAs::upper_limit && value >= highest) return highest;
  const auto shown = static_cast<double>(value);
  if (use == UsedAs::exponent && value < 0) {
    throw ValueError(name, " is ", shown, ", but a tensor of ", dtype,
                     " has no negative powers; cast it to a floating dtype first");
  }
  const bool is_whole = value == std::trunc(value);
  if (is_whole && value >= lowest && value <= highest) return static_cast<int64_t>(value);
  const bool fits_int64 = is_whole && value >= INT64_MIN && value <= INT64_MAX;
  throw ValueError(name, " is ", shown, ", which does not fit a tensor of ", dtype,
                   "; cast the tensor to ", fits_int64 ? "int64" : "a floating dtype", " first");
}

void refuse_absent(const char* input) {
  throw ValueError(input, " is None, but only an input that is added or subtracted reads as zero; ",
                   "pass it, or have the formula test '", input, " is None'");
}

}  // namespace opwright::detail
