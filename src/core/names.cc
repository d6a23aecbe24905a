// The names of dtypes and layouts.
#include "opwright/errors.h"

namespace opwright {

const char* name_of(DType dtype) {
  constexpr const char* kNames[] = {"undefined", "bool",     "uint8",   "int32",  "int64",
                                    "float16",   "bfloat16", "float32", "float64"};
  return kNames[static_cast<int>(dtype)];
}

const char* name_of(Layout layout) {
  constexpr const char* kNames[] = {"dense", "selected_rows", "sparse_coo", "sparse_csr",
                                    "strings"};
  return kNames[static_cast<int>(layout)];
}

}  // namespace opwright
