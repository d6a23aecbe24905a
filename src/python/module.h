// What the files of opwright._core share.
#pragma once

#include <optional>

#include "opwright/detail/python_bridge.h"
#include "opwright/detail/thread_state.h"

namespace opwright::python {

namespace nb = nanobind;

// The Python type of Tensor.
extern nb::handle tensor_type;

// Null for anything else. Throws for an instance that was never initialised.
Tensor* as_tensor(nb::handle value);
// Python's and NumPy's real numbers.
std::optional<Scalar> as_number(nb::handle value);
std::string kind_of_object(nb::handle value);
nb::object to_python(DType dtype);
nb::object to_python(Scalar value);
// A function of the package's own Python modules.
nb::object helper(const char* module, const char* name);

void set_python_error(const std::exception_ptr& exception) noexcept;

// Names an argument in an error message.
struct ArgumentName {
  const char* function;
  const char* argument;
};

// The conversions between Python's values and the ops'.
class Bridge final : public detail::PythonBridge {
 public:
  // None gives an undefined tensor, or an empty list if the input is optional.
  const Tensor& tensor(ArgumentName name, nb::handle value) const;
  TensorList tensors(ArgumentName name, nb::handle value, bool optional) const;

  // A tensor may stand for a number, or for a list of them.
  void read(ArgumentName name, nb::handle value, bool* result) const;
  void read(ArgumentName name, nb::handle value, int* result) const;
  void read(ArgumentName name, nb::handle value, int64_t* result) const;
  void read(ArgumentName name, nb::handle value, double* result) const;
  void read(ArgumentName name, nb::handle value, std::string* result) const;
  void read(ArgumentName name, nb::handle value, Scalar* result) const;
  void read(ArgumentName name, nb::handle value, DType* result) const;
  void read(ArgumentName name, nb::handle value, Place* result) const;
  void read(ArgumentName name, nb::handle value, IntArray* result) const;
  template <typename T>
  void read(ArgumentName name, nb::handle value, std::vector<T>* result) const;
  // Throws unless `value` is a sequence.
  nb::tuple items(ArgumentName name, nb::handle value) const;

  nb::object wrap(Tensor tensor) const;

  void define(nb::module_& module, detail::Span<detail::Binding> bindings) const override;
  void expect_same_runtime(void (*function)()) const override;
};

inline const Bridge& bridge() {
  static constexpr Bridge instance{};
  return instance;
}

// The Python function of an op whose module has been imported.
nb::handle function_of(const detail::Op& op);

// The constants of a Replay object that no graph shares. Null for any other object.
const TensorList* own_constants_of(nb::handle object);

// The node that a Finish object keeps, if it is still to be called. Null for any other object.
detail::Node* root_of_finish(nb::handle object);

// Whether this is a gradient function that takes no argument called `into`.
bool has_into_keyword(const detail::Op& op);
// Calls one, and adds its results to `into`. `handles` end with `needs` and that.
nb::object add_into(const detail::Op& op, const nb::handle* handles);

const PyType_Slot* operator_slots();
void bind_tensor(nb::module_& module);
void bind_calls(nb::module_& module);
void bind_exchange(nb::module_& module);
void bind_modes(nb::module_& module);
void bind_inspection(nb::module_& module);
void bind_proxies(nb::module_& module);
void bind_replay(nb::module_& module);
void bind_sharding(nb::module_& module);
void bind_framework_bridge(nb::module_& module);
void bind_torch_shortcut(nb::module_& module);
void bind_hooks(nb::module_& module);
void bind_function(nb::module_& module);
void bind_backward(nb::module_& module);
void bind_checkpoint(nb::module_& module);
void bind_graph(nb::module_& module);
void collect_cycles_through_graphs();

}  // namespace opwright::python
