#include "core/output_scope.h"

#include <utility>

namespace opwright::detail {
namespace {

thread_local OutputScope* innermost = nullptr;

}  // namespace

OutputScope::OutputScope() : before_(std::exchange(innermost, this)) {}
OutputScope::~OutputScope() { innermost = before_; }
OutputScope* OutputScope::current() { return innermost; }

}  // namespace opwright::detail
