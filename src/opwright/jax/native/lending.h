// XLA's stream and memory, for a call on a GPU.
#pragma once

#include <algorithm>
#include <memory>

#include "core/output_scope.h"
#include "cuda/device.h"
#include "opwright/detail/thread_state.h"
#include "xla/ffi/api/ffi.h"

namespace opwright::jax {

// XLA frees what it has lent when the call returns, in the order of its stream.
class XlaStream final : detail::cuda::Lender {
 public:
  XlaStream(Place place, CUstream_st* stream, xla::ffi::ScratchAllocator& scratch)
      : Lender(place, stream), scratch_(scratch) {}

 private:
  static constexpr size_t kAlignment = 256;

  // A recurrence may ask at every step, so what has been let go is lent again.
  struct Piece {
    void* data;
    size_t bytes;
    std::shared_ptr<bool> loans;
  };

  detail::cuda::Loan lend(size_t bytes) override {
    const auto fits = [&](const Piece& each) {
      return each.loans.use_count() == 1 && each.bytes == bytes;
    };
    auto piece = std::find_if(pieces_.begin(), pieces_.end(), fits);
    if (piece == pieces_.end()) {
      void* const data = scratch_.Allocate(bytes, kAlignment).value_or(nullptr);
      if (!data) return {};
      piece = pieces_.insert(piece, {data, bytes, std::make_shared<bool>()});
    }
    return {piece->data, new std::shared_ptr<bool>(piece->loans),
            [](void* loan) { delete static_cast<std::shared_ptr<bool>*>(loan); }};
  }

  xla::ffi::ScratchAllocator& scratch_;
  std::vector<Piece> pieces_;
  const detail::ModeGuard stays_{detail::kNoFallback, true};
};

// Has an op compute its outputs in XLA's buffers for the results, each in the first that fits.
class ResultBuffers final : detail::OutputScope {
 public:
  ResultBuffers(Place place, TensorList buffers)
      : OutputScope(place), unused_(std::move(buffers)) {}

 private:
  Tensor provide(const Shape& shape, DType dtype) override {
    for (Tensor& each : unused_) {
      if (each && each.shape() == shape && each.dtype() == dtype)
        return std::exchange(each, {}).detach();
    }
    return Tensor::empty(shape, dtype, place());
  }

  TensorList unused_;
};

}  // namespace opwright::jax
