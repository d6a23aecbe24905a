#include "opwright/detail/list_call.h"

#include <algorithm>
#include <deque>

#include "call/list_writes.h"
#include "call/primitives.h"
#include "call/totals.h"
#include "core/backends.h"
#include "core/tensor_memory.h"
#include "cpu/copy.h"
#include "cuda/batch.h"
#include "opwright/detail/thread_state.h"
#include "opwright/parallel.h"

namespace opwright::detail {
namespace {

constexpr int64_t kGrain = grain_for(1);
// What starting a member's kernel costs, in elements.
constexpr int64_t kMemberCost = 256;

// An optional list that is empty is absent, and fits any length.
size_t common_length(const Op& op, Span<TensorArgument> inputs) {
  const TensorSpec* first = nullptr;
  size_t length = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorSpec& spec = op.inputs[i];
    if (!spec.has(kList) || (spec.has(kOptional) && inputs[i].size() == 0)) continue;
    if (!first) first = &spec, length = inputs[i].size();
    if (inputs[i].size() == length) continue;
    throw ValueError("the lists must have one length, but ", first->name, " has ", length,
                     " members and ", spec.name, " has ", inputs[i].size());
  }
  return length;
}

const Tensor& member_of(const TensorSpec& spec, const TensorArgument& input, size_t member) {
  static const Tensor absent;
  return !spec.has(kList) ? input[0] : input.size() ? input[member] : absent;
}

// Runs `step`, and has its errors say which member they are about.
template <typename Step>
void in_member(const Op& op, size_t member, const Step& step) {
  try {
    step();
  } catch (Error& error) {
    const std::string start = join(op.name, ": "), message = error.what();
    const size_t skipped = message.rfind(start, 0) == 0 ? start.size() : 0;
    error = Error(start, "member ", member, ": ", message.substr(skipped));
    throw;
  }
}

std::vector<TensorSpec> as_single(Span<TensorSpec> specs) {
  std::vector<TensorSpec> single(specs.begin(), specs.end());
  for (TensorSpec& spec : single) spec.flags &= ~kList;
  return single;
}

Tensor sum_on_device(const TensorList& parts, const Tensor& like, const Context& ctx) {
  const Tensor rows = ctx.empty({int64_t(parts.size()), like.numel()}, DType::float64);
  for (size_t i = 0; i < parts.size(); ++i) {
    Tensor row = rows.as_strided(like.shape(), contiguous_strides(like.shape()), i * like.numel());
    ctx.copy(parts[i], &row);
  }
  const Tensor total = ctx.empty(like.shape(), like.dtype());
  Tensor flat = ctx.reshape(total, {like.numel()});
  ctx.sum_to(rows, &flat);
  return total;
}

// In float64 and in the members' order, so that it does not depend on the threads.
Tensor sum_of(const TensorList& parts, const Tensor& like) {
  const Place place = parts.empty() ? like.place() : parts[0].place();
  if (place == Place::meta()) return hollow(like.meta(), place);
  if (is_cuda(place) && !parts.empty()) return sum_on_device(parts, like, Context(place));
  const Context cpu;
  Tensor total = cpu.zeros(like.shape(), DType::float64);
  double* sums = total.data<double>();
  for (const Tensor& part : parts) {
    const Tensor wide = cpu.contiguous(moved_to(part, Place::cpu()), DType::float64);
    const double* values = wide.data<double>();
    for (int64_t i = 0; i < total.numel(); ++i) sums[i] += values[i];
  }
  return moved_to(cpu.contiguous(total, like.dtype()), place);
}

// By halves, which keeps both the rounding error and the graph shallow.
Tensor recorded_sum_of(const Tensor* parts, size_t count) {
  if (count == 1) return *parts;
  const Tensor first = recorded_sum_of(parts, count / 2);
  return primitives.add(first, recorded_sum_of(parts + count / 2, count - count / 2));
}

class HostUnlocked {
 public:
  explicit HostUnlocked(bool unlocks) : token_(unlocks ? host.unlock() : nullptr) {}
  HostUnlocked(const HostUnlocked&) = delete;
  ~HostUnlocked() {
    if (token_) host.lock(token_);
  }

 private:
  void* token_;
};

}  // namespace

class ListCall {
 public:
  ListCall(const Op& op, std::initializer_list<TensorArgument> inputs,
           std::initializer_list<OutputArgument> outputs)
      : op_(op),
        inputs_(inputs),
        outputs_(outputs),
        input_specs_(as_single(op.inputs)),
        output_specs_(as_single(op.outputs)),
        member_op_(op),
        parts_(outputs.size()) {
    member_op_.inputs = {input_specs_.data(), input_specs_.size()};
    member_op_.outputs = {output_specs_.data(), output_specs_.size()};
    expect_inputs(op, inputs);
    length_ = common_length(op, {inputs_.data(), inputs_.size()});
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const TensorSpec& spec = op.outputs[i];
      if (spec.has(kList)) {
        expect_pointers(op, spec.name, outputs_[i].size(), length_);
      } else if (is_summed(i)) {
        parts_[i].resize(length_);
        output_specs_[i].flags &= ~kAccumulates;
      }
    }
  }

  void run(MemberFunction kernel) {
    const bool in_place = op_.has(kWritesInPlace);
    if (in_place) keep_apart();
    if (op_.has(kGradient)) totals_ = Totals::claim(op_);
    compute(kernel, in_place);
    for (Call& call : calls_) call.finish();
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (is_summed(i)) *outputs_[i][0] = sum_of(parts_[i], shared_input(i));
    }
  }

  void run_rule(MemberFunction rule) {
    for (size_t member = 0; member < length_; ++member) {
      in_member(op_, member, [&] {
        Call& call = add_call(member);
        if (!call.prepare_rule()) return;
        rule(call);
        call.finish_rule();
      });
      calls_.clear();
    }
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (!is_summed(i)) continue;
      const Tensor& like = shared_input(i);
      const Tensor total = length_ ? recorded_sum_of(parts_[i].data(), length_)
                                   : primitives.full(like.shape(), 0, like.dtype(), like.place());
      *outputs_[i][0] =
          total.dtype() == like.dtype() ? total : primitives.cast(total, like.dtype());
    }
  }

 private:
  // A member that has something to compute.
  struct Job {
    Call* call;
    int64_t cost;
  };

  const Tensor& shared_input(size_t output) const { return inputs_[op_.outputs[output].source][0]; }

  // Whether this is the wanted gradient of a single tensor that has one.
  bool is_summed(size_t output) const {
    return !op_.outputs[output].has(kList) && outputs_[output][0] &&
           is_floating(shared_input(output).dtype());
  }

  void keep_apart() {
    safe_inputs_ = apart_from_writes(op_, {inputs_.data(), inputs_.size()});
    for (size_t i = 0; i < inputs_.size(); ++i) inputs_[i] = safe_inputs_[i];
  }

  // With its outputs described.
  Call& add_call(size_t member) {
    SmallVector<TensorArgument, 8> inputs;
    SmallVector<OutputArgument, 8> outputs;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      inputs.push_back(member_of(op_.inputs[i], inputs_[i], member));
    }
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const bool has_members = op_.outputs[i].has(kList) && outputs_[i].size();
      outputs.push_back(has_members         ? outputs_[i][member]
                        : parts_[i].empty() ? nullptr
                                            : &parts_[i][member]);
    }
    Call& call = calls_.emplace_back(member_op_, Span(inputs.data(), inputs.size()),
                                     Span(outputs.data(), outputs.size()));
    call.totals_ = totals_;
    call.member_ = member;
    call.infer_elementwise();
    // A sum of 16-bit floats is rounded only once.
    for (size_t i = 0; i < outputs_.size(); ++i) {
      MetaTensor& meta = *call.meta(i);
      if (!parts_[i].empty()) meta = meta.with_dtype(widened(meta.dtype()));
    }
    return call;
  }

  void compute(MemberFunction kernel, bool in_place) {
    // No Call may let go of the interpreter's lock while others are still to be prepared.
    const bool holds_lock = thread_state().holds_host_lock;
    const HostLockScope kept(false);
    std::vector<Job> jobs;
    int64_t total = 0;
    for (size_t member = 0; member < length_; ++member) {
      in_member(op_, member, [&] {
        Call& call = add_call(member);
        if (!call.prepare()) return;
        if (in_place) rehearse(call, kernel);
        jobs.push_back({&call, cost_of(call)});
        total += jobs.back().cost;
      });
    }
    for (size_t i = 0; in_place && i < jobs.size(); ++i) count_writes(*jobs[i].call);
    const HostUnlocked unlocked(holds_lock && total >= kLongWork);
    share_among_threads(jobs, total, kernel);
  }

  // A formula's kernel checks its attributes against the member's dtype. With no outputs, that is
  // all it does.
  void rehearse(Call& call, MemberFunction kernel) {
    if (!call.converts_itself()) return;
    if (std::exchange(rehearsed_[static_cast<int>(call.dtype_)], true)) return;
    const auto outputs = call.outputs_;
    for (OutputArgument& output : call.outputs_) output.drop();
    kernel(call);
    call.outputs_ = outputs;
  }

  // `finish` counts those that it stores itself.
  static void count_writes(const Call& call) {
    for (size_t i = 0; i < call.outputs_.size(); ++i) {
      if (!call.op_.outputs[i].has(kInPlace) || !call.output(i)) continue;
      if (same_tensor(*call.output(i), call.source_of(i, 0))) count_write(*call.output(i));
    }
  }

  static int64_t cost_of(const Call& call) {
    int64_t elements = 0;
    for (const TensorArgument& input : call.inputs_)
      elements = std::max(elements, input[0].numel());
    for (const OutputArgument& output : call.outputs_) {
      if (output[0]) elements = std::max(elements, output[0]->numel());
    }
    return elements + kMemberCost;
  }

  // A large member's loop is cut among the threads. The small ones are laid end to end, and each
  // thread takes those that start in its part.
  static void share_among_threads(const std::vector<Job>& jobs, int64_t total,
                                  MemberFunction kernel) {
    const int64_t threads = get_num_threads();
    const int64_t large = std::min(threads * kGrain, std::max(total / threads, 2 * kGrain));
    std::vector<const Call*> small;
    std::vector<int64_t> starts{0};
    cuda::Batch on_devices;
    for (const Job& job : jobs) {
      if (job.cost >= large || job.call->place_ != Place::cpu()) {
        kernel(*job.call);
      } else {
        small.push_back(job.call);
        starts.push_back(starts.back() + job.cost);
      }
    }
    on_devices.launch();
    parallel_for(starts.back(), kGrain, [&](int64_t begin, int64_t end) {
      size_t i = std::lower_bound(starts.begin(), starts.end(), begin) - starts.begin();
      for (; starts[i] < end; ++i) kernel(*small[i]);
    });
  }

  const Op& op_;
  SmallVector<TensorArgument, 8> inputs_;
  SmallVector<OutputArgument, 8> outputs_;
  // The op as a member's Call sees it: with no lists.
  const std::vector<TensorSpec> input_specs_;
  std::vector<TensorSpec> output_specs_;
  Op member_op_;
  size_t length_;
  Totals* totals_ = nullptr;
  std::vector<TensorList> safe_inputs_;
  // For each output that is summed, what each member adds.
  std::vector<TensorList> parts_;
  std::deque<Call> calls_;
  bool rehearsed_[kDTypeCount] = {};
};

void run_members(const Op& op, std::initializer_list<TensorArgument> inputs,
                 std::initializer_list<OutputArgument> outputs, MemberFunction kernel) {
  try {
    ListCall(op, inputs, outputs).run(kernel);
  } catch (...) {
    rethrow_from(op);
  }
}

void run_member_rules(const Op& op, std::initializer_list<TensorArgument> inputs,
                      std::initializer_list<OutputArgument> outputs, MemberFunction rule) {
  try {
    ListCall(op, inputs, outputs).run_rule(rule);
  } catch (...) {
    rethrow_from(op);
  }
}

MetaTensorList member_metas(const Op& op, std::initializer_list<TensorArgument> inputs) {
  MetaTensorList metas(common_length(op, {inputs.begin(), inputs.size()}));
  for (size_t member = 0; member < metas.size(); ++member) {
    Shape shape;
    for (size_t i = 0; i < inputs.size(); ++i) {
      shape = broadcast_shapes(shape, member_of(op.inputs[i], inputs.begin()[i], member).shape());
    }
    // A member of integers may stand among floats, and is given a gradient of zeros like them.
    metas[member] = MetaTensor(std::move(shape), DType::float32);
  }
  return metas;
}

}  // namespace opwright::detail
