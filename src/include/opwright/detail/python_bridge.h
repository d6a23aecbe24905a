// The conversions between Python and C++. They are compiled once, into opwright._core, and every
// op library reaches them through this interface.
#pragma once

#include <nanobind/nanobind.h>

#include "opwright/detail/op.h"

namespace opwright::detail {

namespace nb = nanobind;

// Names an argument in an error message.
struct ArgumentName {
  const char* function;
  const char* argument;
};

class PythonBridge {
 public:
  // None gives an undefined tensor, or an empty list if the input is optional.
  virtual const Tensor& tensor(ArgumentName name, nb::handle value) const = 0;
  virtual TensorList tensors(ArgumentName name, nb::handle value, bool optional) const = 0;

  virtual void read(ArgumentName name, nb::handle value, bool* result) const = 0;
  virtual void read(ArgumentName name, nb::handle value, int* result) const = 0;
  virtual void read(ArgumentName name, nb::handle value, int64_t* result) const = 0;
  virtual void read(ArgumentName name, nb::handle value, double* result) const = 0;
  virtual void read(ArgumentName name, nb::handle value, std::string* result) const = 0;
  virtual void read(ArgumentName name, nb::handle value, Scalar* result) const = 0;
  virtual void read(ArgumentName name, nb::handle value, DType* result) const = 0;
  virtual void read(ArgumentName name, nb::handle value, Place* result) const = 0;
  virtual void read(ArgumentName name, nb::handle value, IntArray* result) const = 0;
  template <typename T>
  void read(ArgumentName name, nb::handle value, std::vector<T>* result) const {
    for (const nb::handle item : items(name, value)) {
      T each;
      read(name, item, &each);
      result->push_back(each);
    }
  }
  // Throws unless `value` is a sequence.
  virtual nb::tuple items(ArgumentName name, nb::handle value) const = 0;

  virtual nb::object wrap(Tensor tensor) const = 0;

  // Calls a gradient function, and adds its results to `into`. `handles` end with `needs` and that.
  virtual nb::object add_into(const Op& op, const nb::handle* handles) const = 0;

  // The parts of a function's definition that come from its descriptor.
  virtual const char* parameter_name(const Op& op, size_t parameter) const = 0;
  virtual nb::object default_value(const Op& op, size_t parameter) const = 0;
  virtual std::string signature(const Op& op) const = 0;
  virtual void remember(nb::module_& module, const Op& op) const = 0;

  // Throws unless `function` is the runtime's `run_pending_setups`, and not a second runtime's.
  virtual void expect_same_runtime(void (*function)()) const = 0;

 protected:
  ~PythonBridge() = default;
};

}  // namespace opwright::detail
