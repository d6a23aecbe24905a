// The names of dtypes, layouts and back ends.
#include <iterator>

#include "opwright/errors.h"

namespace opwright {
namespace {

constexpr const char* kBackends[] = {"cpu", "meta"};
static_assert(std::size(kBackends) <= detail::kMaxBackends);

}  // namespace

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

Place::Place(const std::string& name) {
  std::string known;
  for (size_t i = 0; i < std::size(kBackends); ++i) {
    if (name == kBackends[i]) index_ = static_cast<int8_t>(i);
    known += detail::join(i ? ", '" : "'", kBackends[i], "'");
  }
  if (!defined()) throw ValueError("place must be one of ", known, ", but is '", name, "'");
}

const char* Place::name() const { return defined() ? kBackends[index_] : "undefined"; }

}  // namespace opwright
