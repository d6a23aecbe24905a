// The Tensor type. Its methods that only call ops are added in opwright/_tensor/methods.py.
#include "autograd/read_watch.h"
#include "python/module.h"
#include "python/tracing.h"
#include "python/values.h"

namespace opwright::python {

namespace {

nb::object detach(const Tensor& self) {
  return bridge().wrap(detail::detach_and_report(noting("memory", self)));
}

nb::object item(const Tensor& self) {
  detail::report_read(self, detail::Use::outside);
  if (!detail::impl(self).proxy) return to_python(noting("values", self).item());
  return helper("_call.proxy", "readable")(bridge().wrap(self)).attr("item")();
}

}  // namespace

void bind_tensor(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Tensor> type(module, "Tensor", nb::pooled(), nb::is_final(),
                          nb::type_slots(operator_slots()),
                          "A strided array that autograd can follow. Make one with tensor().");
  tensor_type = type;
  type.def_prop_ro(
          "shape", [](const Tensor& self) { return to_tuple(noting("type", self).shape()); },
          "The size of each axis.")
      .def_prop_ro(
          "strides", [](const Tensor& self) { return to_tuple(noting("strides", self).strides()); },
          "The step along each axis, in elements.")
      .def_prop_ro(
          "ndim", [](const Tensor& self) { return noting("type", self).rank(); },
          "The number of axes.")
      .def_prop_ro(
          "size", [](const Tensor& self) { return noting("type", self).numel(); },
          "The number of elements.")
      .def_prop_ro(
          "dtype", [](const Tensor& self) { return to_python(noting("type", self).dtype()); },
          "The type of its elements.")
      .def_prop_ro(
          "place", [](const Tensor& self) { return self.place().name(); },
          "Where its elements are, such as `cpu` or `meta`.")
      .def_prop_ro(
          "layout", [](const Tensor& self) { return name_of(self.layout()); },
          "`dense`, or the name of a sparse layout.")
      .def_prop_ro(
          "nnz", [](const Tensor& self) { return self.pattern().size(); },
          "How many positions a sparse tensor stores.")
      .def_prop_ro(
          "is_leaf", [](const Tensor& self) { return noting("is_leaf", self).is_leaf(); },
          "Whether no recorded op made it.")
      .def_prop_rw(
          "requires_grad",
          [](const Tensor& self) { return noting("requires_grad", self).requires_grad(); },
          [](Tensor& self, bool value) {
            noting(value ? "set trainable" : "set frozen", self);
            self.set_requires_grad(value);
          })
      .def_prop_rw(
          "grad", [](const Tensor& self) { return bridge().wrap(noting("grad", self).grad()); },
          [](Tensor& self, nb::handle grad) {
            noting("set grad", self);
            self.set_grad(bridge().tensor({"Tensor", "grad"}, grad));
          },
          nb::for_setter(nb::arg("grad").none()))
      .def(
          "is_contiguous",
          [](const Tensor& self) { return noting("strides", self).is_contiguous(); },
          "Whether its elements lie in row-major order, with no gaps.")
      .def("item", item, "Its one element, as a Python number.")
      .def("detach", detach, "The same memory, with no history.");
}

}  // namespace opwright::python
