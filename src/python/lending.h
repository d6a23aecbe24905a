// What a call on another framework's tensors is made of: their memory, and their random seed.
#pragma once

#include <algorithm>
#include <vector>

#include "core/draw_scope.h"
#include "core/output_scope.h"
#include "cuda/device.h"
#include "opwright/context.h"
#include "python/dlpack.h"
#include "python/module.h"
#include "python/values.h"

namespace opwright::python {

const ExchangeApi& exchange_api(nb::handle capsule);
Tensor borrow(const ExchangeApi& api, nb::handle object, bool read_only);
// Throws for a result that cannot be shared.
Tensor dense(Tensor result, Place place = Place::cpu());

// Work on a device goes to the framework's current stream, in its memory, and never to the CPU.
class FrameworkStream final : detail::cuda::Lender {
 public:
  FrameworkStream(const ExchangeApi& api, Place place);

 private:
  detail::cuda::Loan lend(size_t bytes) override;

  const ExchangeApi& api_;
  const nb::dlpack::device device_;
  const detail::ModeGuard stays_{detail::kNoFallback, true};
};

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

// Outputs in tensors that the framework has made, which it can resize, unlike those from DLPack.
class OwnedOutputs final : detail::OutputScope {
 public:
  // `makers` has a function of a shape, strides and a dtype, and then the dtype for each code.
  OwnedOutputs(const ExchangeApi& api, nb::handle makers, Place place = Place::cpu())
      : OutputScope(place), api_(api), makers_(makers) {}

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
    Context(place()).copy(result, &copy);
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
    const auto item = [&](int at) { return nb::handle(PyTuple_GetItem(makers_.ptr(), at)); };
    return item(0)(to_tuple(shape), to_tuple(contiguous_strides(shape)),
                   item(static_cast<int>(dtype)));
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

}  // namespace opwright::python
