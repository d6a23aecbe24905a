// How a library's extension hands its functions to opwright._core. All that has to do with Python's
// values is compiled once, there, and follows each function's descriptor.
#pragma once

#include <nanobind/nanobind.h>

#include "opwright/detail/op.h"

namespace opwright::detail {

namespace nb = nanobind;

// A function of any signature. `thunk` takes the address of each argument, and of a place for each
// result.
struct Callable {
  const void* function = nullptr;
  void (*thunk)(const void* function, const void* const* arguments, void* const* results) = nullptr;
};

// What Python may pass besides the declared types and names. A position counts every argument.
struct Leniency {
  // A bit for each input that a number may stand for.
  uint64_t numbers = 0;
  // The attribute for which None means all axes, and the switch that then has to be on.
  int axes = -1;
  int switch_for_all = -1;
  // The attribute that has other names.
  int aliased = -1;
  const char* aliases[2] = {};
};

struct Binding {
  const Op* op;
  // The eager function. A gradient comes in its pointer form.
  Callable function;
  const char* doc;
  Leniency leniency = {};
  // For a gradient with list outputs. Given an output's position and the arguments, its length.
  Callable sizes = {};
};

class PythonBridge {
 public:
  // Adds a function to the module for each binding.
  virtual void define(nb::module_& module, Span<Binding> bindings) const = 0;

  // Throws unless `function` is the runtime's `run_pending_setups`, and not a second runtime's.
  virtual void expect_same_runtime(void (*function)()) const = 0;

 protected:
  ~PythonBridge() = default;
};

}  // namespace opwright::detail
