// The order that argsort gives: NaN comes last.
#pragma once

namespace opwright {

template <typename T>
bool sorts_before(T a, T b) {
  return (a < b) | ((a == a) & (b != b));
}

}  // namespace opwright
