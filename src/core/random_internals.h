// Control over the process's generator that only the runtime and the bridges use.
#pragma once

namespace opwright::detail {

// While one lives, RandomStream::next() on its thread throws RuntimeError with this message. It is
// for callers that may repeat a call, and need the same result each time.
class NoDrawsScope {
 public:
  explicit NoDrawsScope(const char* message);
  NoDrawsScope(const NoDrawsScope&) = delete;
  ~NoDrawsScope();

 private:
  const char* before_;
};

}  // namespace opwright::detail
