// The JAX handler's path for a GPU, given the CPU's buffers, which the emulator can use as they
// are.
#include "handler.cc"

extern "C" CUstream_st* emulator_new_stream(int device, bool runs_at_once);

namespace opwright::jax {
namespace {

struct Heap final : detail::cuda::Lender {
  using Lender::Lender;
  detail::cuda::Loan lend(size_t bytes) override {
    void* data = std::malloc(bytes);
    return {data, data, std::free};
  }
};

ffi::Error as_if_on_cuda(ffi::RemainingArgs operands, ffi::RemainingRets results,
                         std::string_view key, ffi::Span<const int64_t> plan) {
  return reporting_errors(key, [&] {
    static CUstream_st* const stream = emulator_new_stream(0, true);
    const Heap heap(detail::cuda_place(0), stream);
    const detail::ModeGuard stays(detail::kNoFallback, true);
    evaluate(registry.find(key), PlanReader(plan.begin(), plan.size()), operands, results,
             detail::cuda_place(0));
  });
}

}  // namespace
}  // namespace opwright::jax

XLA_FFI_DEFINE_HANDLER_SYMBOL(emulated_handler, opwright::jax::as_if_on_cuda,
                              xla::ffi::Ffi::Bind()
                                  .RemainingArgs()
                                  .RemainingRets()
                                  .Attr<std::string_view>("op")
                                  .Attr<xla::ffi::Span<const int64_t>>("plan"));
