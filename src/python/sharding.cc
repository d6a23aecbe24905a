// What opwright.dist needs of the runtime besides proxies.
#include "core/random_internals.h"
#include "core/strided.h"
#include "python/core.h"

namespace opwright::python {
namespace {

// Every rank takes a key from its own generator, and `agree` says which of them all use.
class AgreedDraws final : detail::DrawScope {
 public:
  explicit AgreedDraws(nb::handle agree) : agree_(agree) {}

 private:
  uint64_t next_key() override {
    const nb::gil_scoped_acquire lock;
    return nb::cast<uint64_t>(agree_(detail::take_process_key()));
  }

  nb::handle agree_;
};

nb::object with_agreed_draws(nb::handle function, nb::handle agree) {
  const AgreedDraws draws(agree);
  return function();
}

nb::object empty(nb::handle shape, nb::handle dtype) {
  Shape sizes;
  DType type;
  bridge().read({"empty", "shape"}, shape, &sizes);
  bridge().read({"empty", "dtype"}, dtype, &type);
  return bridge().wrap(Tensor::empty(sizes, type));
}

// Autograd refuses the writes through a view that it could not record on the base.
void mark_as_view(const Tensor& view, const Tensor& base, bool under_no_grad) {
  detail::TensorImpl& self = detail::impl(view);
  self.is_view = true;
  self.views_graph = detail::impl(base).views_graph || base.requires_grad();
  self.epoch = detail::impl(base).epoch;
  self.detached = detail::impl(base).detached || under_no_grad;
}

}  // namespace

void bind_sharding(nb::module_& module) {
  module.def("enable_sharding", [] { detail::set_process_mode(detail::kSharding, true); });
  module.def("with_agreed_draws", with_agreed_draws);
  module.def("mark_as_view", mark_as_view);
  module.def("empty", empty);
  module.def("data_address", [](const Tensor& tensor) {
    return reinterpret_cast<uintptr_t>(detail::bytes_of(tensor));
  });
}

}  // namespace opwright::python
