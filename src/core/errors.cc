#include "opwright/errors.h"

#include <cstdio>
#include <stdexcept>

#include "opwright/detail/op.h"
#include "opwright/detail/thread_state.h"

namespace opwright {

Error::~Error() = default;

void Error::add_context(const char* context) {
  const std::string prefix = std::string(context) + ": ";
  if (message_.compare(0, prefix.size(), prefix) != 0) message_.insert(0, prefix);
}

namespace detail {

void append(std::string& text, const char* part) { text += part; }
void append(std::string& text, const std::string& part) { text += part; }
void append(std::string& text, long long part) { text += std::to_string(part); }
void append(std::string& text, DType part) { text += name_of(part); }
void append(std::string& text, Place part) { text += part.name(); }

void append(std::string& text, double part) {
  char digits[32];
  std::snprintf(digits, sizeof digits, "%g", part);
  text += digits;
}

void append(std::string& text, const IntArray& part) {
  text += '[';
  for (size_t i = 0; i < part.size(); ++i) text += (i ? ", " : "") + std::to_string(part[i]);
  text += ']';
}

const void* Value::checked(const std::type_info& wanted) const {
  if (*type_ == wanted) return address_;
  throw TypeError("a boxed call needs a ", wanted.name(), ", but was given a ", type_->name());
}

void rethrow_from(const Op& op) {
  if (host.owns_exception && host.owns_exception()) throw;
  try {
    throw;
  } catch (Error& error) {
    error.add_context(op.name);
    throw;
  } catch (const std::bad_alloc&) {
    throw MemoryError(op.name, ": out of memory");
  } catch (const std::out_of_range& error) {
    throw IndexError(op.name, ": ", error.what());
  } catch (const std::invalid_argument& error) {
    throw ValueError(op.name, ": ", error.what());
  } catch (const std::domain_error& error) {
    throw ValueError(op.name, ": ", error.what());
  } catch (const std::length_error& error) {
    throw ValueError(op.name, ": ", error.what());
  } catch (const std::exception& error) {
    throw RuntimeError(op.name, ": ", error.what());
  } catch (...) {
    throw RuntimeError(op.name, ": an exception that is not a std::exception was thrown");
  }
}

}  // namespace detail
}  // namespace opwright
