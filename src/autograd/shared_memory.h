// Memory that another library can write to. No version counter sees such a write, so the elements
// that backward needs are compared by fingerprint. Other memory pays nothing.
#pragma once

#include "opwright/tensor.h"

namespace opwright::detail {

// Of the tensor's elements, or of its whole buffer if it is a proxy. Never 0.
uint64_t fingerprint_of(const Tensor& tensor);

// For memory that its owner can write to for as long as the tensor lives.
void mark_as_imported(const Tensor& tensor);
bool is_imported(const Storage& storage);
// Whether another library can write to it at present.
bool is_shared(const Storage& storage);
// Rises when an export is found to have changed what had been saved before it began.
uint64_t count_outside_writes(const Storage& storage);

// Another library has a CPU tensor's elements for as long as this lives.
class Export {
 public:
  // `tensor` is a handle that nothing else has, so that it cannot be rebound.
  explicit Export(const Tensor& tensor);
  Export(const Export&) = delete;
  ~Export();

 private:
  Tensor elements_;
};

}  // namespace opwright::detail
