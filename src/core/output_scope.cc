#include "core/output_scope.h"

#include <utility>

namespace opwright::detail {
namespace {

thread_local OutputScope* innermost = nullptr;

}  // namespace

OutputScope::OutputScope(Place place) : place_(place), before_(std::exchange(innermost, this)) {}
OutputScope::~OutputScope() { innermost = before_; }
OutputScope* OutputScope::on(Place place) {
  return innermost && innermost->place_ == place ? innermost : nullptr;
}

}  // namespace opwright::detail
