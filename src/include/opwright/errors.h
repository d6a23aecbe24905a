// The exceptions for users' mistakes. Each reaches Python as the built-in of the same name.
//
//   throw ValueError("weight must have shape ", Shape{n}, ", but has ", weight.shape());
//
// The op's name is put in front on the way out.
#pragma once

#include <exception>
#include <string>
#include <type_traits>

#include "opwright/dtype.h"
#include "opwright/place.h"
#include "opwright/shape.h"

namespace opwright {

namespace detail {

void append(std::string& text, const char* part);
void append(std::string& text, const std::string& part);
void append(std::string& text, long long part);
void append(std::string& text, double part);
void append(std::string& text, DType part);
void append(std::string& text, Place part);
void append(std::string& text, const IntArray& part);

template <typename T, typename = std::enable_if_t<std::is_integral_v<T>>>
void append(std::string& text, T part) {
  append(text, static_cast<long long>(part));
}

template <typename... Parts>
[[gnu::cold, gnu::noinline]] std::string join(const Parts&... parts) {
  std::string text;
  (append(text, parts), ...);
  return text;
}

}  // namespace detail

class Error : public std::exception {
 public:
  template <typename... Parts>
  explicit Error(const Parts&... parts) : message_(detail::join(parts...)) {}
  ~Error() override;

  const char* what() const noexcept override { return message_.c_str(); }
  // Puts "context: " in front, unless it is there already.
  void add_context(const char* context);

 private:
  std::string message_;
};

struct TypeError : Error {
  using Error::Error;
};
struct ValueError : Error {
  using Error::Error;
};
struct IndexError : Error {
  using Error::Error;
};
struct NotImplementedError : Error {
  using Error::Error;
};
// On meta, for an output that only a kernel with data could describe.
struct NeedsData : NotImplementedError {
  using NotImplementedError::NotImplementedError;
};
struct RuntimeError : Error {
  using Error::Error;
};
struct MemoryError : Error {
  using Error::Error;
};

}  // namespace opwright
