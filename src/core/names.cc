// The names of dtypes and layouts.
#include "opwright/errors.h"

namespace opwright {

const char* name_of(DType dtype) {
#define ROW(id, name, ...) name,
  constexpr const char* kNames[] = {"undefined", OPWRIGHT_DTYPE_TABLE(ROW)};
#undef ROW
  return kNames[static_cast<int>(dtype)];
}

const char* name_of(Layout layout) {
  constexpr const char* kNames[] = {"dense", "selected_rows", "sparse_coo", "sparse_csr",
                                    "strings"};
  return kNames[static_cast<int>(layout)];
}

}  // namespace opwright
