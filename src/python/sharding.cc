// What opwright.dist needs of the runtime besides proxies.
#include "autograd/shared_memory.h"
#include "core/draw_scope.h"
#include "core/proxy.h"
#include "core/strided.h"
#include "opwright/context.h"
#include "opwright/piece.h"
#include "python/values.h"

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

nb::object with_piece(nb::handle function, nb::handle whole, nb::handle starts, nb::handle sizes) {
  const auto read = [](nb::handle numbers) {
    Shape shape;
    for (const nb::handle each : numbers) shape.push_back(nb::cast<int64_t>(each));
    return shape;
  };
  const PieceOfWhole piece(read(whole), read(starts), read(sizes));
  return function();
}

// The name of the gradient function that a backward pass is calling, or None.
nb::object running_gradient() {
  const detail::Op* op = detail::RunningNode::current();
  return op && op->backward ? nb::object(nb::str(op->backward)) : nb::none();
}

nb::object empty(nb::handle shape, nb::handle dtype) {
  const MetaTensor meta = meta_from_python("empty", shape, dtype);
  return bridge().wrap(Tensor::empty(meta.shape(), meta.dtype()));
}

// Autograd refuses the writes through a view that it could not record on the base.
void mark_as_view(const Tensor& view, const Tensor& base, bool under_no_grad) {
  detail::TensorImpl& self = detail::impl(view);
  self.is_view = true;
  self.views_graph = detail::impl(base).views_graph || base.requires_grad();
  self.epoch = detail::impl(base).epoch;
  self.detached = detail::impl(base).detached || under_no_grad;
}

// Of the elements in row-major order, so that ranks may hold equal tensors with other strides.
uint64_t fingerprint(const Tensor& tensor) {
  return detail::fingerprint_of(Context(Place::cpu()).contiguous(tensor, tensor.dtype()));
}

// None if another library has had the memory, as its writes are not counted.
nb::object version_of(const Tensor& tensor) {
  const detail::Storage& storage = *detail::impl(tensor).storage;
  return storage.sharing || storage.owner ? nb::none() : nb::object(nb::int_(storage.version));
}

}  // namespace

void bind_sharding(nb::module_& module) {
  module.def("enable_sharding", [] { detail::set_process_mode(detail::kSharding, true); });
  module.def("with_agreed_draws", with_agreed_draws);
  module.def("with_piece", with_piece);
  module.def("running_gradient", running_gradient);
  module.def("mark_as_view", mark_as_view);
  module.def("mark_as_read_only",
             [](const Tensor& tensor) { detail::impl(tensor).storage->read_only = true; });
  module.def("fingerprint", fingerprint);
  module.def("version_of", version_of);
  module.def("empty", empty);
  module.def("data_address", [](const Tensor& tensor) {
    return reinterpret_cast<uintptr_t>(detail::bytes_of(tensor));
  });
}

}  // namespace opwright::python
