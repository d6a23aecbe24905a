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
  type.def_prop_ro("shape",
                   [](const Tensor& self) { return to_tuple(noting("type", self).shape()); })
      .def_prop_ro("strides",
                   [](const Tensor& self) { return to_tuple(noting("strides", self).strides()); })
      .def_prop_ro("ndim", [](const Tensor& self) { return noting("type", self).rank(); })
      .def_prop_ro("size", [](const Tensor& self) { return noting("type", self).numel(); })
      .def_prop_ro("dtype",
                   [](const Tensor& self) { return to_python(noting("type", self).dtype()); })
      .def_prop_ro("place", [](const Tensor& self) { return self.place().name(); })
      .def_prop_ro("layout", [](const Tensor& self) { return name_of(self.layout()); })
      .def_prop_ro("nnz", [](const Tensor& self) { return self.pattern().size(); })
      .def_prop_ro("is_leaf", [](const Tensor& self) { return noting("is_leaf", self).is_leaf(); })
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
      .def("is_contiguous",
           [](const Tensor& self) { return noting("strides", self).is_contiguous(); })
      .def("item", item)
      .def("detach", detach)
      .def(
          "backward",
          [](const Tensor& self, nb::handle grad, bool retain_graph) {
            const detail::HostLockScope holds_lock(true);
            self.backward(bridge().tensor({"backward", "grad"}, grad), retain_graph);
          },
          "grad"_a = nb::none(), "retain_graph"_a = false,
          "Add this tensor's gradient to `.grad` of every leaf that it depends on.");
}

}  // namespace opwright::python
