// Tensor.backward, and what it returns for `defer`.
#include "autograd/divided_pass.h"
#include "python/module.h"

namespace opwright::python {
namespace {

using detail::DividedPass;

struct Finish {
  void call() {
    detail::expect_to_fill_grads();
    const std::unique_ptr<DividedPass> pass = std::move(rest);
    if (!pass) throw RuntimeError("finish: it has been called already, and can run only once");
    const detail::HostLockScope holds_lock(true);
    pass->finish();
  }

  std::unique_ptr<DividedPass> rest;
};

nb::handle finish_type;

TensorList weights_of(nb::handle defer) {
  if (const Tensor* single = as_tensor(defer)) return {*single};
  if (!nb::hasattr(defer, "__iter__")) {
    throw TypeError("backward: defer must be a tensor or a list of them, but is ",
                    kind_of_object(defer));
  }
  return bridge().tensors({"backward", "defer"}, nb::list(defer), false);
}

nb::object backward(const Tensor& self, nb::handle grad, bool retain_graph, nb::handle defer) {
  const Tensor& seed = bridge().tensor({"backward", "grad"}, grad);
  const TensorList weights = defer.is_none() ? TensorList() : weights_of(defer);
  const detail::HostLockScope holds_lock(true);
  if (!defer.is_none())
    return nb::cast(Finish{DividedPass::start(self, seed, weights, retain_graph)});
  self.backward(seed, retain_graph);
  return nb::none();
}

}  // namespace

detail::Node* root_of_finish(nb::handle object) {
  if (!object.type().is(finish_type) || !nb::inst_ready(object)) return nullptr;
  const auto& rest = nb::inst_ptr<Finish>(object)->rest;
  return rest ? &rest->root() : nullptr;
}

void bind_backward(nb::module_& module) {
  using namespace nb::literals;
  module.def("note_lent_grad", detail::note_lent_grad);
  finish_type = nb::class_<Finish>(module, "Finish", "What Tensor.backward returns for `defer`.")
                    .def("__call__", &Finish::call, "Add the deferred gradients to `.grad`.");
  nb::borrow<nb::class_<Tensor>>(tensor_type)
      .def("backward", backward, "grad"_a = nb::none(), "retain_graph"_a = false, nb::kw_only(),
           "defer"_a = nb::none(),
           "Add this tensor's gradient to `.grad` of every leaf that it depends on. Those in "
           "`defer` get theirs when the result is called.");
}

}  // namespace opwright::python
