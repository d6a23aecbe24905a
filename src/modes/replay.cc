#include "modes/replay.h"

#include <algorithm>
#include <functional>
#include <memory>

#include "autograd/read_watch.h"
#include "call/key.h"
#include "core/allocator.h"
#include "core/proxy.h"
#include "core/tensor_memory.h"
#include "opwright/detail/thread_state.h"

namespace opwright::detail {
namespace {

constexpr size_t kStepsBetweenInterruptChecks = 64;
constexpr size_t kSpareBytes = size_t{1} << 20;
// Counted for each spare tensor, besides its elements.
constexpr size_t kHandleBytes = sizeof(TensorImpl) + sizeof(Storage);

const Tensor absent;

// Autograd follows some inputs of which only the shape is read, so those must stay whole.
bool reads_only_shape(const Replay::Step& step, size_t input) {
  if (!step.op) return false;
  const TensorSpec& spec = step.op->inputs[input];
  return spec.has(kShapeOnly) && !spec.has(kDifferentiable | kZeroGrad);
}

bool has_meta(const Tensor& tensor, const Tensor& type) {
  return tensor.shape() == type.shape() && tensor.dtype() == type.dtype() &&
         tensor.layout() == Layout::dense;
}

std::string describe(const Tensor& tensor) {
  if (!tensor) return "None";
  return join(name_of(tensor.layout()), " ", tensor.dtype(), tensor.shape(), " on ",
              tensor.place());
}

}  // namespace

// The values of one call, and what can be kept for the next.
class Replay::Run {
 public:
  explicit Run(const Replay& replay)
      : replay_(replay),
        values_(replay.type_of_.size()),
        acquired_(values_.size()),
        spares_(replay.types_.size()),
        calls_(replay.steps_.size()) {
    for (size_t index = 0; index < calls_.size(); ++index) {
      if (replay.steps_[index].op) bind(replay.steps_[index], &calls_[index]);
    }
  }

  TensorList operator()(const TensorList& given) {
    std::copy(given.begin(), given.end(), values_.begin());
    run_steps();
    TensorList results;
    results.reserve(replay_.results_.size());
    for (const uint32_t result : replay_.results_) results.push_back(values_[result]);
    for (const uint32_t result : replay_.results_) values_[result] = Tensor();
    std::fill_n(values_.begin(), replay_.given_count(), Tensor());
    return results;
  }

 private:
  // A step's arguments, which refer to `values_`. A list holds its members only during the call.
  struct BoundCall {
    TensorLists lists;
    std::vector<TensorPointers> targets;
    BoxedArguments arguments;
  };

  Tensor* target(uint32_t value) { return value == kAbsent ? nullptr : &values_[value]; }
  const Tensor& source(uint32_t value) const { return value == kAbsent ? absent : values_[value]; }

  void bind(const Step& step, BoundCall* call) {
    const Op& op = *step.op;
    std::vector<TensorArgument> inputs;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const bool is_list = op.inputs[i].has(kList);
      if (is_list) call->lists.resize(step.inputs.size());
      inputs.push_back(is_list ? TensorArgument(call->lists[i]) : source(step.inputs[i][0]));
    }
    for (const Operand& output : step.outputs) {
      TensorPointers& pointers = call->targets.emplace_back();
      for (const uint32_t value : output) {
        pointers.push_back(value == kAbsent && !op.has(kGradient) ? &unwanted_ : target(value));
      }
    }
    call->arguments =
        box_arguments(op, {inputs.data(), inputs.size()}, step.attributes, call->targets);
  }

  void run_steps() {
    // The trace holds its casts already.
    const ModeGuard as_traced(kAutocast, false);
    ThreadState& state = thread_state();
    const uint32_t mode = state.mode;
    const bool unwatched = !((mode | process_mode()) & ~(kNoGrad | kNoFallback));
    for (size_t index = 0; index < calls_.size(); ++index) {
      if (index % kStepsBetweenInterruptChecks == kStepsBetweenInterruptChecks - 1 &&
          state.holds_host_lock) {
        host.check_interrupt();
      }
      const Step& step = replay_.steps_[index];
      const Plan& plan = replay_.plans_[index];
      state.mode = step.recorded ? mode : mode | kNoGrad;
      if (unwatched && plan.kernel_dtype != DType::undefined &&
          inputs_are_ready(step, !(state.mode & kNoGrad))) {
        call_kernel(index);
      } else {
        call_eager(step, &calls_[index]);
      }
      expect_outputs(step);
      for (const uint32_t value : plan.hollow) {
        Tensor shape = acquired_[value] ? replay_.type(value) : shape_of(values_[value]);
        release(value);
        values_[value] = std::move(shape);
      }
      for (const uint32_t value : plan.dead) release(value);
    }
  }

  // Whether the eager call would neither record, refuse nor rearrange an input.
  bool inputs_are_ready(const Step& step, bool may_record) const {
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      if (step.inputs[i][0] == kAbsent) continue;
      const TensorImpl& self = impl(values_[step.inputs[i][0]]);
      const bool is_outdated = self.storage && self.storage->epoch != self.epoch;
      if (self.proxy || self.place != Place::cpu()) return false;
      if (may_record && (self.requires_grad || is_outdated)) return false;
      if (step.op->inputs[i].has(kShapeOnly)) continue;
      if (!self.data || !(self.contiguous || step.op->has(kStrided))) return false;
    }
    return true;
  }

  // Tracing has run the checks and infer_meta on these very types.
  void call_kernel(size_t index) {
    const Step& step = replay_.steps_[index];
    try {
      for (const Operand& output : step.outputs) {
        if (output[0] != kAbsent) acquire(output[0]);
      }
      step.op->boxed_kernel(replay_.plans_[index].kernel_dtype, calls_[index].arguments.data());
    } catch (...) {
      rethrow_from(*step.op);
    }
    unwanted_ = Tensor();
  }

  void call_eager(const Step& step, BoundCall* call) {
    if (!step.op) {
      const Tensor& self = values_[step.inputs[0][0]];
      values_[step.outputs[0][0]] = step.method ? step.method(self) : detach_and_report(self);
      return;
    }
    for (size_t i = 0; i < call->lists.size(); ++i) {
      for (const uint32_t value : step.inputs[i]) call->lists[i].push_back(source(value));
    }
    TensorLists outputs = step.op->boxed(call->arguments.data());
    for (TensorList& list : call->lists) list.clear();
    for (size_t i = 0; i < outputs.size(); ++i) {
      for (size_t member = 0; member < std::min(outputs[i].size(), step.outputs[i].size());
           ++member) {
        if (Tensor* value = target(step.outputs[i][member])) *value = std::move(outputs[i][member]);
      }
    }
  }

  // Later kernels rely on it. A shape that followed from a constant's data can have changed.
  void expect_outputs(const Step& step) const {
    for (size_t i = 0; step.op && i < step.outputs.size(); ++i) {
      for (const uint32_t value : step.outputs[i]) {
        if (value == kAbsent || has_meta(values_[value], replay_.type(value))) continue;
        throw ValueError(step.op->name, ": ", step.op->outputs[i].name, " was traced as ",
                         describe(replay_.type(value)), ", but is now ", describe(values_[value]),
                         "; trace again");
      }
    }
  }

  void acquire(uint32_t value) {
    acquired_[value] = true;
    TensorList& spares = spares_[replay_.type_of_[value]];
    if (spares.empty()) {
      values_[value] = allocate_like(impl(replay_.type(value)));
      return;
    }
    values_[value] = std::move(spares.back());
    spares.pop_back();
    spare_bytes_ -= impl(values_[value]).storage->bytes + kHandleBytes;
  }

  // Keeps a small tensor that nothing else can see, as making one costs as much as a small kernel.
  void release(uint32_t value) {
    Tensor dead = std::exchange(values_[value], Tensor());
    const TensorImpl& self = impl(dead);
    if (!std::exchange(acquired_[value], false) || self.is_view || !is_sole_owner(dead)) return;
    const size_t bytes = self.storage->bytes + kHandleBytes;
    if (spare_bytes_ + bytes > kSpareBytes || is_on_loan(self.data)) return;
    spare_bytes_ += bytes;
    spares_[replay_.type_of_[value]].push_back(std::move(dead));
  }

  const Replay& replay_;
  TensorList values_;
  // Only what was acquired is kept, so there are never more spares than a call can use.
  std::vector<char> acquired_;
  // For each type.
  std::vector<TensorList> spares_;
  size_t spare_bytes_ = 0;
  std::vector<BoundCall> calls_;
  // Stands for the outputs that a forward kernel leaves absent.
  Tensor unwanted_;
};

Replay::Replay(TensorList types, std::vector<uint32_t> type_of, size_t input_count,
               TensorList constants, std::vector<Step> steps, std::vector<uint32_t> results)
    : types_(std::move(types)),
      type_of_(std::move(type_of)),
      input_count_(input_count),
      constants_(std::move(constants)),
      steps_(std::move(steps)),
      results_(std::move(results)),
      plans_(steps_.size()),
      may_defer_(suits_deferring()) {
  plan_cleanups();
  for (size_t i = 0; i < steps_.size(); ++i) plans_[i].kernel_dtype = direct_dtype(steps_[i]);
}

Replay::~Replay() { delete idle_.load(); }

void Replay::plan_cleanups() {
  enum Need : char { kNothing, kShape, kData };
  // What the steps after the present one need of each value. The caller holds the given ones.
  std::vector<Need> later(type_of_.size(), kNothing);
  std::fill_n(later.begin(), given_count(), kData);
  for (const uint32_t result : results_) later[result] = kData;
  for (size_t index = steps_.size(); index-- > 0;) {
    const Step& step = steps_[index];
    const auto note = [&](const Operand& operand, Need need) {
      for (const uint32_t value : operand) {
        if (value == kAbsent || later[value] >= need) continue;
        (later[value] == kNothing ? plans_[index].dead : plans_[index].hollow).push_back(value);
        later[value] = need;
      }
    };
    for (const Operand& output : step.outputs) note(output, kData);
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      note(step.inputs[i], reads_only_shape(step, i) ? kShape : kData);
    }
  }
}

// The kernel's dtype, for a small call on the CPU in which a Call would convert nothing.
DType Replay::direct_dtype(const Step& step) const {
  constexpr DType kNotDirect = DType::undefined;
  if (!step.op || !step.op->boxed_kernel) return kNotDirect;
  const Op& op = *step.op;
  DTypeChoice choice(op);
  bool reads_constants = false;
  bool reads_others = false;
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const uint32_t value = step.inputs[i][0];
    if (value == kAbsent) continue;
    (value >= input_count_ && value < given_count() ? reads_constants : reads_others) = true;
    choice.add(op.inputs[i], type(value).dtype());
  }
  // Such a kernel may choose its output's shape itself.
  if (reads_constants && !reads_others) return kNotDirect;
  const DType dtype = choice.result();
  if (!runs_unconverted(op, dtype)) return kNotDirect;

  const auto fits = [&](uint32_t value, bool converts) {
    if (value == kAbsent) return true;
    const Tensor& tensor = type(value);
    return tensor.place() == Place::cpu() && tensor.numel() < kLongWork &&
           (tensor.dtype() == dtype || !(converts || is_floating(tensor.dtype())));
  };
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const TensorSpec& spec = op.inputs[i];
    const bool converts =
        spec.has(kConverts) || (op.has(kFormula) && !spec.has(kBoolean | kAsGiven));
    if (!fits(step.inputs[i][0], converts)) return kNotDirect;
  }
  bool computes = false;
  for (const Operand& output : step.outputs) {
    if (!fits(output[0], false)) return kNotDirect;
    computes |= output[0] != kAbsent;
  }
  // An attribute may be what chooses the kernel.
  for (const Attribute& attribute : step.attributes) {
    const DType* asked = std::get_if<DType>(&attribute);
    if (asked && *asked != DType::undefined && *asked != dtype) return kNotDirect;
  }
  return computes ? dtype : kNotDirect;
}

// It must have a rule to save, change nothing, and give results that are fresh and in one place.
bool Replay::suits_deferring() const {
  bool runs_rules = false;
  std::vector<char> fresh(type_of_.size());
  for (const Step& step : steps_) {
    // Whether such a result has a history is known only by running it.
    if (step.method && !step.recorded) return false;
    if (!step.op) continue;
    // A second run must give what the first did.
    if (!step.op->has(kPure) || step.op->has(kWritesInPlace)) return false;
    runs_rules |= step.recorded && step.op->has(kGradient) && step.op->has(kHasRule);
    for (const TensorSpec& input : step.op->inputs) {
      if (input.has(kMutated)) return false;
    }
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      for (const uint32_t value : step.outputs[i]) {
        if (value != kAbsent) fresh[value] = !step.op->outputs[i].has(kView);
      }
    }
  }
  return runs_rules && std::all_of(results_.begin(), results_.end(), [&](uint32_t result) {
           return std::exchange(fresh[result], false) &&
                  type(result).place() == type(results_[0]).place();
         });
}

std::vector<size_t> Replay::results_with_history(const TensorList& given) const {
  std::vector<char> has_history(type_of_.size());
  std::transform(given.begin(), given.end(), has_history.begin(),
                 std::mem_fn(&Tensor::requires_grad));
  for (const Step& step : steps_) {
    bool records = false;
    for (size_t i = 0; (step.op || step.method) && step.recorded && i < step.inputs.size(); ++i) {
      for (const uint32_t value : step.inputs[i]) {
        records |= value != kAbsent && has_history[value] && !reads_only_shape(step, i);
      }
    }
    for (const Operand& output : step.outputs) {
      for (const uint32_t value : output) {
        if (value != kAbsent) has_history[value] = records && is_floating(type(value).dtype());
      }
    }
  }
  std::vector<size_t> positions;
  for (size_t i = 0; i < results_.size(); ++i) {
    if (has_history[results_[i]]) positions.push_back(i);
  }
  return positions;
}

TensorList Replay::gather(Span<const Tensor*> inputs) const {
  if (inputs.size() != input_count_) {
    throw TypeError("the program takes ", input_count_, " tensors, but got ", inputs.size());
  }
  TensorList given;
  given.reserve(given_count());
  for (const Tensor* input : inputs) given.push_back(*input);
  given.insert(given.end(), constants_.begin(), constants_.end());
  for (size_t i = 0; i < given.size(); ++i) {
    if (has_meta(given[i], type(i)) && given[i].place() == type(i).place()) continue;
    throw ValueError(i < input_count_ ? join("input ", i) : "a constant", " was traced as ",
                     describe(type(i)), ", but is ", describe(given[i]),
                     "; trace again for another shape or dtype");
  }
  return given;
}

TensorList Replay::run(const TensorList& given) const {
  std::unique_ptr<Run> run(idle_.exchange(nullptr));
  if (!run) run = std::make_unique<Run>(*this);
  TensorList results = (*run)(given);
  delete idle_.exchange(run.release());
  return results;
}

}  // namespace opwright::detail
