// While Python shuts down, it ends a daemon thread that asks for the lock by unwinding it. Our
// destructors would then touch Python objects without the lock, so such a thread sleeps instead.
#pragma once

#include <unistd.h>

#include "python/module.h"

namespace opwright::python {

// For a step that may ask for the lock, and throws nothing.
template <typename Step>
void sleep_if_unwound(Step step) {
  struct Guard {
    bool unwound = true;
    ~Guard() {
      while (unwound) pause();
    }
  } guard;
  step();
  guard.unwound = false;
}

template <typename... Arguments>
nb::object call_python(nb::handle function, Arguments&&... arguments) {
  const nb::tuple packed = nb::make_tuple(std::forward<Arguments>(arguments)...);
  PyObject* result = nullptr;
  sleep_if_unwound([&] { result = PyObject_CallObject(function.ptr(), packed.ptr()); });
  if (!result) throw nb::python_error();
  return nb::steal(result);
}

}  // namespace opwright::python
