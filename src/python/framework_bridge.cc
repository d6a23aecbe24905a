// Runs a function on another framework's tensors: the part of the bridges that every call pays.
#include <algorithm>
#include <cstring>
#include <memory>

#include "call/primitives.h"
#include "core/draw_scope.h"
#include "core/output_scope.h"
#include "core/tensor_memory.h"
#include "cpu/copy.h"
#include "opwright/context.h"
#include "python/dlpack.h"
#include "python/module.h"
#include "python/values.h"

namespace opwright::python {
namespace {

// Draws from `seed`. If that is a function, it is called for one, and replaced by the result.
class SeededDraws final : detail::DrawScope {
 public:
  explicit SeededDraws(nb::object* seed) : seed_(*seed) {}

 private:
  // The seed is asked for at the first draw, so that an op that is not random costs nothing.
  uint64_t next_key() override {
    if (!key_) key_ = detail::key_for_seed(first_seed());
    return (*key_)++;
  }

  uint64_t first_seed() {
    const nb::gil_scoped_acquire lock;
    if (PyCallable_Check(seed_.ptr())) seed_ = seed_();
    return nb::cast<uint64_t>(nb::int_(seed_));
  }

  nb::object& seed_;
  std::optional<uint64_t> key_;
};

// Frameworks take data at any address, as from a mapped file, and kernels do not.
Tensor aligned_copy(const char* data, const Shape& shape, const IntArray& strides, DType dtype) {
  const auto item = static_cast<int64_t>(size_of(dtype));
  const detail::Reach reach = detail::reach_of(shape, strides);
  const Tensor copy = Tensor::empty({reach.high - reach.low + 1}, dtype);
  std::memcpy(detail::impl(copy).data, data + reach.low * item, copy.numel() * item);
  return copy.as_strided(shape, strides, -reach.low);
}

Tensor borrow(const ExchangeApi& api, nb::handle object, bool read_only) {
  ManagedTensor* managed = nullptr;
  if (api.from_object(object.ptr(), &managed) != 0) throw nb::python_error();
  std::unique_ptr<ManagedTensor, void (*)(ManagedTensor*)> held(managed, managed->deleter);
  const nb::dlpack::dltensor& given = managed->tensor;
  const Shape shape(given.shape, given.shape + given.ndim);
  if (given.device.device_type != nb::device::cpu::value || (!given.data && numel_of(shape))) {
    throw ValueError("a tensor has no data on the CPU");
  }
  const DType dtype = from_dlpack(given.dtype);
  const IntArray strides = given.strides ? IntArray(given.strides, given.strides + given.ndim)
                                         : contiguous_strides(shape);
  char* data = static_cast<char*>(given.data) + given.byte_offset;
  if (reinterpret_cast<uintptr_t>(data) % size_of(dtype) != 0 && numel_of(shape)) {
    if (!read_only) throw ValueError("a tensor that is written in place is not aligned");
    return aligned_copy(data, shape, strides, dtype);
  }
  const auto release = [](detail::Storage& storage) {
    auto* owner = static_cast<ManagedTensor*>(storage.owner);
    owner->deleter(owner);
  };
  return detail::adopt_memory(shape, strides, dtype, {data, read_only, held.release(), release});
}

Tensor dense(Tensor result) {
  // A dense table may have a gradient of only some rows.
  if (result.layout() == Layout::selected_rows) result = detail::primitives.to_dense(result);
  if (result.layout() != Layout::dense || result.place() != Place::cpu()) {
    throw ValueError("only dense results on the CPU can be shared, but one is ",
                     name_of(result.layout()), " on ", result.place());
  }
  return result;
}

// A framework cannot see that tensors from DLPack overlap, so each gets memory of its own.
Tensor unshared(Tensor result) {
  return detail::is_sole_owner(result) ? std::move(result) : detail::copy_of(result, Place::cpu());
}

nb::object hand_over(const ExchangeApi& api, Tensor result) {
  struct Gift : detail::Pooled {
    ManagedTensor managed{};
    Tensor tensor;
  };
  auto* gift = new Gift{{}, {}, std::move(result)};
  detail::TensorImpl& self = detail::impl(gift->tensor);
  gift->managed.owner = gift;
  gift->managed.deleter = [](ManagedTensor* dead) { delete static_cast<Gift*>(dead->owner); };
  nb::dlpack::dltensor& described = gift->managed.tensor;
  described.data = self.data;
  described.device.device_type = nb::device::cpu::value;
  described.ndim = static_cast<int32_t>(self.meta.rank());
  described.dtype = to_dlpack(self.meta.dtype());
  described.shape = const_cast<int64_t*>(self.meta.shape().data());
  described.strides = self.strides.data();
  void* object = nullptr;
  if (api.to_object(&gift->managed, &object) != 0) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(object));
}

// Outputs in tensors that the framework has made, which it can resize, unlike those from DLPack.
class OwnedOutputs final : detail::OutputScope {
 public:
  // `makers` has a function from a shape to a new tensor for each dtype's code.
  OwnedOutputs(const ExchangeApi& api, nb::handle makers) : api_(api), makers_(makers) {}

  // The framework's tensor that holds `result`, which is copied unless it lies in one.
  nb::object owner_of(Tensor result) {
    const detail::TensorImpl& self = detail::impl(result);
    const auto holds = [&](const Made& each) { return each.storage.get() == self.storage.get(); };
    const auto found = std::find_if(made_.begin(), made_.end(), holds);
    if (found != made_.end() && self.contiguous && self.unique() &&
        self.storage->references() == 2 && found->shape == result.shape() &&
        found->dtype == result.dtype()) {
      return std::move(found->object);
    }
    const nb::object object = make(result.shape(), result.dtype());
    Tensor copy = borrow(api_, object, false);
    Context().copy(result, &copy);
    return object;
  }

 private:
  struct Made {
    detail::Ref<detail::Storage> storage;
    Shape shape;
    DType dtype;
    nb::object object;
  };

  nb::object make(const Shape& shape, DType dtype) const {
    return nb::handle(PyTuple_GetItem(makers_.ptr(), static_cast<int>(dtype)))(to_tuple(shape));
  }

  Tensor provide(const Shape& shape, DType dtype) override {
    const nb::gil_scoped_acquire lock;
    // An op that is made of others has outputs that are only steps.
    for (Made& each : made_) {
      if (each.storage && each.storage->unique()) each = {};
    }
    nb::object object = make(shape, dtype);
    Tensor tensor = borrow(api_, object, false);
    made_.push_back({detail::impl(tensor).storage, shape, dtype, std::move(object)});
    return tensor;
  }

  const ExchangeApi& api_;
  const nb::handle makers_;
  std::vector<Made> made_;
};

using Results = detail::SmallVector<Tensor, 4>;

// As `flatten` in _interop/structure.py.
nb::object flatten(nb::handle value, Results* flat) {
  if (value.is_none()) return nb::none();
  if (const Tensor* tensor = as_tensor(value)) {
    flat->push_back(*tensor);
    return nb::int_(flat->size() - 1);
  }
  nb::list places;
  for (const nb::handle member : value) places.append(flatten(member, flat));
  return nb::tuple(places);
}

// Calls function(*tensors). Gives the results, their structure, and the seed that repeats them.
// Without an exchange interface the tensors are our own, going in and coming out. Only those at the
// positions `written` can be written to. `makers` is None, or what OwnedOutputs takes.
nb::tuple run_lent(nb::handle exchange, nb::handle function, nb::tuple tensors, nb::object seed,
                   nb::handle makers, nb::tuple written) {
  const ExchangeApi* api = nullptr;
  if (!exchange.is_none()) {
    api = static_cast<ExchangeApi*>(nb::borrow<nb::capsule>(exchange).data("dlpack_exchange_api"));
    if (api->version.major != 1) throw RuntimeError("the framework does not speak DLPack 1");
    nb::tuple ours = nb::steal<nb::tuple>(PyTuple_New(tensors.size()));
    for (size_t i = 0, next = 0; i < tensors.size(); ++i) {
      const bool is_written = next < written.size() && nb::cast<size_t>(written[next]) == i;
      next += is_written;
      Tensor tensor = borrow(*api, tensors[i], !is_written);
      PyTuple_SetItem(ours.ptr(), i, bridge().wrap(std::move(tensor)).release().ptr());
    }
    tensors = std::move(ours);
  }
  std::optional<OwnedOutputs> owned;
  if (!makers.is_none()) owned.emplace(*api, makers);
  Results flat;
  nb::object structure;
  {
    const SeededDraws draws(&seed);
    // The framework runs backward and compiled programs elsewhere, and expects the same dtypes.
    const detail::ModeGuard keeps_dtypes(detail::kAutocast, false);
    const nb::object values = nb::steal(PyObject_CallObject(function.ptr(), tensors.ptr()));
    if (!values) throw nb::python_error();
    structure = flatten(values, &flat);
    if (!PyTuple_Check(values.ptr())) structure = nb::make_tuple(structure);
  }
  nb::tuple results = nb::steal<nb::tuple>(PyTuple_New(flat.size()));
  for (size_t i = 0; i < flat.size(); ++i) {
    Tensor result = dense(std::move(flat[i]));
    nb::object object = owned ? owned->owner_of(std::move(result))
                        : api ? hand_over(*api, unshared(std::move(result)))
                              : bridge().wrap(unshared(std::move(result)));
    PyTuple_SetItem(results.ptr(), i, object.release().ptr());
  }
  return nb::make_tuple(results, structure, seed);
}

}  // namespace

void bind_framework_bridge(nb::module_& module) {
  module.def("run_lent", run_lent, nb::arg().none(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none() = nb::none(), nb::arg() = nb::tuple());
}

}  // namespace opwright::python
