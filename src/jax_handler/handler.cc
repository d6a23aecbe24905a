// The one XLA handler behind opwright.jax, which compiles it on first use.
//
// A call evaluates an op of any library, or a nested vector-Jacobian product of it. It runs the op
// again and leaves the rest to our own autograd, so XLA sees pure functions of arrays, and nothing
// here depends on how the op's gradients are declared.
#include <algorithm>
#include <map>
#include <mutex>

#include "core/random_internals.h"
#include "core/tensor_internals.h"
#include "jax_handler/plan.h"
#include "opwright/autograd.h"
#include "opwright/context.h"
#include "opwright/dygraph_functions.h"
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
    throw RuntimeError(std::string(key), " has not been through opwright.jax.wrap in this process");
  }

 private:
  std::mutex mutex_;
  std::map<std::string, const Op*, std::less<>> ops_;
};

// Never destroyed, as XLA's threads may outlive static objects.
Registry& registry = *new Registry;

DType dtype_for(ffi::DataType type) {
  switch (type) {
    case ffi::DataType::PRED:
      return DType::boolean;
    case ffi::DataType::U8:
      return DType::uint8;
    case ffi::DataType::S32:
      return DType::int32;
    case ffi::DataType::S64:
      return DType::int64;
    case ffi::DataType::F16:
      return DType::float16;
    case ffi::DataType::BF16:
      return DType::bfloat16;
    case ffi::DataType::F32:
      return DType::float32;
    case ffi::DataType::F64:
      return DType::float64;
    default:
      throw TypeError("an array has a dtype that opwright lacks");
  }
}

// XLA keeps the buffer alive until the handler returns, and no tensor lives longer.
Tensor borrow(const ffi::AnyBuffer& buffer, bool read_only) {
  const Shape shape(buffer.dimensions().begin(), buffer.dimensions().end());
  return detail::adopt_memory(shape, contiguous_strides(shape), dtype_for(buffer.element_type()),
                              {buffer.untyped_data(), read_only, nullptr, nullptr});
}

// Hands out the operands in order.
class Operands {
 public:
  explicit Operands(const ffi::RemainingArgs& buffers) {
    for (size_t i = 0; i < buffers.size(); ++i) {
      tensors_.push_back(borrow(buffers.get<ffi::AnyBuffer>(i).value(), true));
    }
  }

  Tensor& operator[](size_t index) { return tensors_.at(index); }

  TensorList take(size_t count) {
    TensorList taken;
    while (taken.size() < count) taken.push_back(tensors_.at(used_++));
    return taken;
  }

 private:
  TensorList tensors_;
  size_t used_ = 0;
};

// The outputs that are present, with lists flattened.
TensorList call_op(const Op& op, PlanReader& plan, Operands& operands) {
  BoxedArguments arguments;
  for (const detail::TensorSpec& input : op.inputs) {
    const TensorList given = operands.take(plan.take<size_t>());
    if (input.has(detail::kList)) {
      arguments.add(given);
    } else {
      arguments.add(given.empty() ? Tensor() : given[0]);
    }
  }
  for (size_t i = 0; i < op.attributes.size(); ++i) plan.take_attribute(&arguments);
  TensorList results;
  for (const TensorList& output : op.boxed(arguments.data())) {
    std::copy_if(output.begin(), output.end(), std::back_inserter(results),
                 [](const Tensor& tensor) { return tensor.defined(); });
  }
  return results;
}

// An undefined tensor stands for zeros, in `earlier` and in the result.
TensorList pull_back(const TensorList& earlier, const Level& level, Operands& operands,
                     bool create_graph) {
  const TensorList cotangents = operands.take(level.seeded.size());
  TensorList outputs, seeds, inputs;
  for (size_t i = 0; i < cotangents.size(); ++i) {
    const Tensor& output = earlier.at(level.seeded[i]);
    if (!output || !output.requires_grad()) continue;
    outputs.push_back(output);
    const bool narrowed = cotangents[i].dtype() != output.dtype();
    seeds.push_back(narrowed ? ops::cast(cotangents[i], output.dtype()) : cotangents[i]);
  }
  for (const size_t index : level.wanted) inputs.push_back(operands[index]);
  if (outputs.empty()) return TensorList(inputs.size());
  TensorList gradients = grad(outputs, inputs, seeds, {create_graph, std::nullopt, true});
  for (Tensor& each : gradients) {
    if (each && each.layout() != Layout::dense) each = ops::sparse_to_dense(each);
  }
  return gradients;
}

void store(const Op& op, const TensorList& results, const ffi::RemainingRets& buffers) {
  if (results.size() != buffers.size()) {
    throw RuntimeError(op.name, ": gave ", results.size(), " tensors, but ", buffers.size(),
                       " on the meta back end");
  }
  for (size_t i = 0; i < results.size(); ++i) {
    Tensor target = borrow(*buffers.get<ffi::AnyBuffer>(i).value(), false);
    if (!results[i]) {
      Context().fill(0, &target);
    } else if (results[i].shape() == target.shape()) {
      // This also narrows 64-bit results where JAX has those types turned off.
      Context().copy(results[i], &target);
    } else {
      throw RuntimeError(op.name, ": gave the shape ", results[i].shape(), ", but ", target.shape(),
                         " on the meta back end");
    }
  }
}

void evaluate(const Op& op, PlanReader plan, Operands operands, const ffi::RemainingRets& buffers) {
  // XLA may call from a Python thread, whose modes must not change a compiled program's meaning.
  const detail::ModeGuard records(detail::kNoGrad, false);
  const detail::ModeGuard uses_kernels(detail::kCompositeGradients, false);
  const detail::HostLockScope holds_lock(false);
  const detail::NoDrawsScope no_draws(kWhyNoDraws);

  const auto levels = plan.take<std::vector<Level>>();
  for (const Level& level : levels) {
    for (const size_t index : level.wanted) operands[index].set_requires_grad();
  }
  TensorList results = call_op(op, plan, operands);
  for (const Level& level : levels) {
    results = pull_back(results, level, operands, &level != &levels.back());
  }
  store(op, results, buffers);
}

ffi::Error handle(ffi::RemainingArgs operands, ffi::RemainingRets results, std::string_view key,
                  ffi::Span<const int64_t> plan) {
  try {
    evaluate(registry.find(key), PlanReader(plan.begin(), plan.size()), Operands(operands),
             results);
    return ffi::Error::Success();
  } catch (const Error& error) {
    return ffi::Error::InvalidArgument(error.what());
  } catch (const std::exception& error) {
    return ffi::Error::Internal(std::string(key) + ": " + error.what());
  } catch (...) {
    return ffi::Error::Internal(std::string(key) + ": threw what is not a std::exception");
  }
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
