// Control over where ops put their outputs, for a framework that must own them.
#pragma once

#include "opwright/tensor.h"

namespace opwright::detail {

// While one lives, it gives the dense CPU outputs of the calls on its thread their memory.
class OutputScope {
 public:
  OutputScope();
  OutputScope(const OutputScope&) = delete;

  static OutputScope* current();

  // A contiguous tensor.
  virtual Tensor provide(const Shape& shape, DType dtype) = 0;

 protected:
  ~OutputScope();

 private:
  OutputScope* before_;
};

}  // namespace opwright::detail
