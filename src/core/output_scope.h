// Control over where ops put their outputs, for a framework that must own them.
#pragma once

#include "opwright/tensor.h"

namespace opwright::detail {

// While one lives, it gives the dense outputs of its thread's calls on one place their memory.
class OutputScope {
 public:
  explicit OutputScope(Place place);
  OutputScope(const OutputScope&) = delete;

  // Null unless there is one for this place.
  static OutputScope* on(Place place);

  Place place() const { return place_; }

  // A contiguous tensor.
  virtual Tensor provide(const Shape& shape, DType dtype) = 0;

 protected:
  ~OutputScope();

 private:
  Place place_;
  OutputScope* before_;
};

}  // namespace opwright::detail
