#include "opwright/detail/abi.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace opwright::detail {

// It runs before main, where nothing could catch an exception. Python's packages check earlier.
bool require_abi(const char* built_for) {
  if (std::strcmp(built_for, kAbi) == 0) return true;
  std::fprintf(stderr,
               "opwright: this program, or a library of its ops, was built against ABI %s, but the "
               "opwright that it has loaded has ABI %s. Rebuild it against this one.\n",
               built_for, kAbi);
  std::_Exit(EXIT_FAILURE);
}

}  // namespace opwright::detail
