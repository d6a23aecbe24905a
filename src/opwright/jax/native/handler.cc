// The one XLA handler behind opwright.jax, which compiles it on first use.
//
// A call evaluates an op or a gradient function of any library, or a nested vector-Jacobian product
// of one. For a product it runs the function again, and leaves the rest to our own autograd.
#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>
#include <optional>

#include "autograd/pull_back.h"
#include "call/primitives.h"
#include "core/allocator.h"
#include "core/draw_scope.h"
#include "core/float_mode.h"
#include "core/tensor_memory.h"
#include "cpu/copy.h"
#include "lending.h"
#include "opwright/context.h"
#include "plan.h"
#include "xla/ffi/api/ffi.h"

namespace opwright::jax {
namespace {

namespace ffi = xla::ffi;
using detail::Op;

constexpr const char* kWhyNoDraws =
    "JAX may repeat, merge or reorder calls, so an op cannot draw from opwright's generator; "
    "give the op a seed of its own";

// Programs name their ops, as an address would not survive in a serialised one.
class Registry {
 public:
  void add(const char* key, const Op* op) {
    const std::lock_guard<std::mutex> lock(mutex_);
    ops_[key] = op;
  }

  const Op& find(std::string_view key) {
    const std::lock_guard<std::mutex> lock(mutex_);
    const auto found = ops_.find(key);
    if (found != ops_.end()) return *found->second;
    throw RuntimeError(std::string(key), " is unknown; import its library's jax module first");
  }

 private:
  std::mutex mutex_;
  std::map<std::string, const Op*, std::less<>> ops_;
};

// Never destroyed, as XLA's threads may outlive static objects.
Registry& registry = *new Registry;

DType dtype_for(ffi::DataType type) {
#define ROW(id, name, T, kind, size, xla) \
  if (type == ffi::DataType::xla) return DType::id;
  OPWRIGHT_DTYPE_TABLE(ROW)
#undef ROW
  throw TypeError("an array has a dtype that opwright lacks");
}

// XLA keeps the buffer alive until the handler returns, and no tensor lives longer.
Tensor borrow(const ffi::AnyBuffer& buffer, bool read_only, Place place) {
  const Shape shape(buffer.dimensions().begin(), buffer.dimensions().end());
  return detail::adopt_memory(shape, contiguous_strides(shape), dtype_for(buffer.element_type()),
                              {buffer.untyped_data(), read_only, nullptr, nullptr, place});
}

// Zeros that take no memory, for a tensor whose data is not read or a gradient that did not arrive.
Tensor blank(PlanReader& plan, Place place) {
  const auto dtype = plan.take<DType>();
  const auto shape = plan.take<IntArray>();
  return Context(place).zeros({}, dtype).as_strided(shape, IntArray(shape.size(), 0), 0);
}

// Hands out the operands in order.
class Operands {
 public:
  Operands(PlanReader& plan, const ffi::RemainingArgs& buffers, Place place) {
    size_t next = 0;
    for (auto left = plan.take<size_t>(); left > 0; --left) {
      tensors_.push_back(plan.take<bool>()
                             ? blank(plan, place)
                             : borrow(buffers.get<ffi::AnyBuffer>(next++).value(), true, place));
    }
  }

  Tensor next() { return tensors_.at(used_++); }
  Tensor& operator[](size_t index) { return tensors_.at(index); }

 private:
  TensorList tensors_;
  size_t used_ = 0;
};

// A dense table may have a gradient of only some rows.
TensorList made_dense(TensorList tensors) {
  for (Tensor& each : tensors) {
    if (each && each.layout() != Layout::dense) each = detail::primitives.to_dense(each);
  }
  return tensors;
}

// With lists flattened: the outputs that are present, or the gradients that the plan asks for.
TensorList call_op(const Op& op, PlanReader& plan, Operands& operands) {
  // In the plan, a single tensor that is absent is a list of none.
  const auto take_members = [&](const detail::TensorSpec& spec) {
    auto members = plan.take<std::vector<bool>>();
    if (!spec.has(detail::kList)) members.resize(1);
    return members;
  };
  detail::Invocation call{&op};
  for (const detail::TensorSpec& input : op.inputs) {
    TensorList& given = call.inputs.emplace_back();
    for (const bool present : take_members(input))
      given.push_back(present ? operands.next() : Tensor());
  }
  while (call.attributes.size() < op.attributes.size()) {
    call.attributes.push_back(plan.take<detail::Attribute>());
  }
  const bool is_gradient = op.has(detail::kGradient);
  for (size_t i = 0; is_gradient && i < op.outputs.size(); ++i) {
    call.wanted.push_back(take_members(op.outputs[i]));
  }
  detail::TensorLists outputs = call.call();
  TensorList results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    for (size_t member = 0; member < outputs[i].size(); ++member) {
      Tensor& result = outputs[i][member];
      if (is_gradient ? call.wanted[i][member] : result.defined())
        results.push_back(std::move(result));
    }
  }
  return is_gradient ? made_dense(std::move(results)) : std::move(results);
}

// An undefined tensor stands for zeros, in `earlier` and in the result.
TensorList differentiate(const TensorList& earlier, const Level& level, Operands& operands,
                         bool create_graph) {
  TensorList outputs, seeds, inputs;
  for (const size_t index : level.seeded) {
    const Tensor& output = outputs.emplace_back(earlier.at(index));
    const Tensor seed = operands.next();
    const bool narrowed = output && seed.dtype() != output.dtype();
    seeds.push_back(narrowed ? detail::primitives.cast(seed, output.dtype()) : seed);
  }
  for (const size_t index : level.wanted) inputs.push_back(operands[index]);
  return made_dense(detail::pull_back(outputs, inputs, seeds, create_graph));
}

// JAX holds 64-bit results in 32 bits, unless told otherwise.
template <typename Wide, typename Narrow>
void expect_range(const Op& op, const Tensor& result) {
  const Tensor packed = Context().contiguous(detail::moved_to(result, Place::cpu()));
  const Wide* first = packed.data<Wide>();
  const Wide* last = first + packed.numel();
  const Wide* lost = std::find_if(first, last, [](Wide value) {
    if constexpr (std::is_integral_v<Wide>) return static_cast<Narrow>(value) != value;
    return std::isfinite(value) && std::isinf(static_cast<Narrow>(value));
  });
  if (lost == last) return;
  throw ValueError(op.name, ": gave the ", result.dtype(), " value ", *lost,
                   ", which does not fit the 32 bits that JAX holds it in; turn on jax_enable_x64");
}

void expect_fit(const Op& op, const Tensor& result, DType held) {
  if (result.dtype() == DType::int64 && held == DType::int32) {
    expect_range<int64_t, int32_t>(op, result);
  } else if (result.dtype() == DType::float64 && held == DType::float32) {
    expect_range<double, float>(op, result);
  } else if (result.dtype() != held && !(is_floating(result.dtype()) && is_floating(held))) {
    throw RuntimeError(op.name, ": gave ", result.dtype(), ", but ", held,
                       " when the program was traced; trace it again");
  }
}

// XLA's buffers for the results.
class Targets {
 public:
  Targets(const ffi::RemainingRets& buffers, Place place) : ctx_(place) {
    for (size_t i = 0; i < buffers.size(); ++i) {
      const ffi::AnyBuffer buffer = *buffers.get<ffi::AnyBuffer>(i).value();
      tensors_.push_back(borrow(buffer, false, place));
      buffers_.push_back({buffer.untyped_data(), buffer.size_bytes()});
    }
  }

  Place place() const { return ctx_.place(); }
  const TensorList& tensors() const { return tensors_; }
  const std::vector<detail::Buffer>& buffers() const { return buffers_; }

  // Copies the results that were not computed in their own buffers.
  void store(const Op& op, TensorList results, const Indices& hidden) {
    expect_shapes(op, results);
    std::vector<size_t> pending;
    for (size_t i = 0; i < results.size(); ++i) {
      if (is_in_place(results[i], i)) continue;
      pending.push_back(i);
      // Backward runs the op again, rather than read an intermediate that was narrowed.
      if (results[i] && !std::count(hidden.begin(), hidden.end(), i)) {
        expect_fit(op, results[i], tensors_[i].dtype());
      }
    }
    // A result that lies in a buffer which is about to be written must first move out.
    for (const size_t i : pending) {
      const auto overlaps = [&](size_t j) {
        return detail::shares_memory(results[i], tensors_[j]);
      };
      if (std::none_of(pending.begin(), pending.end(), overlaps)) continue;
      Tensor moved = ctx_.empty(results[i].shape(), results[i].dtype());
      ctx_.copy(results[i], &moved);
      results[i] = moved;
    }
    for (const size_t i : pending) {
      if (results[i]) {
        // This also narrows 64-bit results where JAX has those types turned off.
        ctx_.copy(results[i], &tensors_[i]);
      } else {
        ctx_.fill(0, &tensors_[i]);
      }
    }
  }

  void expect_returned(const Op& op) const {
    for (const detail::Buffer& buffer : buffers_) {
      if (!detail::is_on_loan(buffer.data)) continue;
      throw RuntimeError(op.name, ": kept a tensor after the call, but its memory belongs to JAX");
    }
  }

 private:
  bool is_in_place(const Tensor& result, size_t index) const {
    return result && detail::impl(result).data == buffers_[index].data && result.is_contiguous() &&
           result.dtype() == tensors_[index].dtype();
  }

  void expect_shapes(const Op& op, const TensorList& results) const {
    if (results.size() != tensors_.size()) {
      throw RuntimeError(op.name, ": gave ", results.size(), " tensors, but ", tensors_.size(),
                         " on the meta back end");
    }
    for (size_t i = 0; i < results.size(); ++i) {
      if (!results[i] || results[i].shape() == tensors_[i].shape()) continue;
      throw RuntimeError(op.name, ": gave the shape ", results[i].shape(), ", but ",
                         tensors_[i].shape(), " on the meta back end");
    }
  }

  const Context ctx_;
  TensorList tensors_;
  std::vector<detail::Buffer> buffers_;
};

TensorList compute(const Op& op, PlanReader& plan, const ffi::RemainingArgs& given,
                   const Targets& targets) {
  Operands operands(plan, given, targets.place());
  const auto levels = plan.take<std::vector<Level>>();
  for (const Level& level : levels) {
    for (const size_t index : level.wanted) operands[index].set_requires_grad();
  }
  // Only the last step's allocations can be results.
  std::optional<detail::LendingScope> lending;
  std::optional<ResultBuffers> on_device;
  const auto lend = [&] {
    if (targets.place() == Place::cpu()) {
      lending.emplace(targets.buffers());
    } else {
      on_device.emplace(targets.place(), targets.tensors());
    }
  };
  if (levels.empty()) lend();
  TensorList results = call_op(op, plan, operands);
  for (const Level& level : levels) {
    const bool is_last = &level == &levels.back();
    if (is_last) lend();
    results = differentiate(results, level, operands, !is_last);
  }
  return results;
}

void evaluate(const Op& op, PlanReader plan, const ffi::RemainingArgs& given,
              const ffi::RemainingRets& buffers, Place place) {
  // XLA may call from a Python thread, whose modes must not change a compiled program's meaning.
  const detail::ModeGuard records(detail::kNoGrad, false);
  const detail::ModeGuard uses_kernels(detail::kCompositeGradients, false);
  const detail::ModeGuard unobserved(
      detail::Mode(detail::kAutocast | detail::kCheckFinite | detail::kProfiling), false);
  const detail::HostLockScope holds_lock(false);
  const detail::NoDrawsScope no_draws(kWhyNoDraws);
  // XLA flushes subnormals to zero, and threads started from here would inherit that.
  const detail::FloatModeGuard keeps_subnormals(detail::FloatMode::standard());

  Targets targets(buffers, place);
  TensorList results = compute(op, plan, given, targets);
  targets.store(op, std::move(results), plan.take<Indices>());
  targets.expect_returned(op);
}

template <typename Work>
ffi::Error reporting_errors(std::string_view key, const Work& work) {
  try {
    work();
    return ffi::Error::Success();
  } catch (const Error& error) {
    return ffi::Error::InvalidArgument(error.what());
  } catch (const std::exception& error) {
    return ffi::Error::Internal(std::string(key) + ": " + error.what());
  } catch (...) {
    return ffi::Error::Internal(std::string(key) + ": threw what is not a std::exception");
  }
}

ffi::Error handle(ffi::RemainingArgs operands, ffi::RemainingRets results, std::string_view key,
                  ffi::Span<const int64_t> plan) {
  return reporting_errors(key, [&] {
    evaluate(registry.find(key), PlanReader(plan.begin(), plan.size()), operands, results,
             Place::cpu());
  });
}

ffi::Error handle_on_cuda(CUstream_st* stream, int32_t device, ffi::ScratchAllocator scratch,
                          ffi::RemainingArgs operands, ffi::RemainingRets results,
                          std::string_view key, ffi::Span<const int64_t> plan) {
  return reporting_errors(key, [&] {
    const Place place = detail::cuda_place(device);
    const XlaStream lent(place, stream, scratch);
    evaluate(registry.find(key), PlanReader(plan.begin(), plan.size()), operands, results, place);
  });
}

}  // namespace
}  // namespace opwright::jax

extern "C" void opwright_jax_register(const char* key, const opwright::detail::Op* op) {
  opwright::jax::registry.add(key, op);
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(opwright_jax_handler, opwright::jax::handle,
                              xla::ffi::Ffi::Bind()
                                  .RemainingArgs()
                                  .RemainingRets()
                                  .Attr<std::string_view>("op")
                                  .Attr<xla::ffi::Span<const int64_t>>("plan"));

XLA_FFI_DEFINE_HANDLER_SYMBOL(opwright_jax_cuda_handler, opwright::jax::handle_on_cuda,
                              xla::ffi::Ffi::Bind()
                                  .Ctx<xla::ffi::PlatformStream<CUstream_st*>>()
                                  .Ctx<xla::ffi::DeviceOrdinal>()
                                  .Ctx<xla::ffi::ScratchAllocator>()
                                  .RemainingArgs()
                                  .RemainingRets()
                                  .Attr<std::string_view>("op")
                                  .Attr<xla::ffi::Span<const int64_t>>("plan"));
