// `into=` of a gradient function, which adds its results to the caller's tensors.
#include <algorithm>
#include <cstring>
#include <functional>

#include "autograd/leaf.h"
#include "call/list_writes.h"
#include "call/primitives.h"
#include "call/totals.h"
#include "core/extents.h"
#include "core/tensor_memory.h"
#include "opwright/detail/node.h"
#include "python/module.h"

namespace opwright::python {
namespace {

using namespace detail;

// For the checks of a write, and to tell checkpoints and Functions of it.
constexpr TensorSpec kWriteInputs[] = {{"into", kDifferentiable},
                                       {"an input", kList | kDifferentiable}};
constexpr TensorSpec kWriteOutputs[] = {{"into", kInPlace, 0}};

bool is_list(nb::handle value) { return PyList_Check(value.ptr()) || PyTuple_Check(value.ptr()); }

class CallInto {
 public:
  CallInto(const Op& op, const nb::handle* handles)
      : op_(op), handles_(handles), count_(op.inputs.size() + op.attributes.size()) {
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      const ArgumentName name{op.name, op.inputs[i].name};
      inputs_.push_back(op.inputs[i].has(kList)
                            ? bridge().tensors(name, handles[i], op.inputs[i].has(kOptional))
                            : TensorList{bridge().tensor(name, handles[i])});
      for (const Tensor& each : inputs_.back()) {
        if (each) present_.push_back(each);
      }
    }
    read_targets(handles[count_ + 1]);
  }

  nb::object run() {
    const bool is_recorded = needs_recording();
    const ModeGuard mode(kNoGrad, fills_only_grads_ || (thread_state().mode & kNoGrad));
    for (const Target& target : targets_) check_before(target);
    const bool offers = !is_recorded && all_fit();
    Totals totals(op_.library, op_.name, Adding::kInPlace);
    if (offers) offer(totals);
    nb::list results = call(false);
    TensorList gradients;
    for (const Target& target : targets_) gradients.push_back(checked_result(target, results));
    for (size_t i = 0; i < targets_.size(); ++i) {
      const Target& target = targets_[i];
      if (!totals.take_back(Totals::key_of(op_, target.output), target.member))
        add(target, gradients[i]);
      if (op_.outputs[target.output].has(kList)) {
        results[target.output][target.member] = target.object;
      } else {
        results[target.output] = target.object;
      }
    }
    return op_.outputs.size() == 1 ? nb::object(results[0]) : nb::tuple(results);
  }

 private:
  struct Target {
    size_t output;
    size_t member;
    // Of its list, in `into`.
    size_t members;
    nb::object object;
    Tensor tensor;
  };

  // A gradient that is added to a grad has no history, as in backward().
  static bool is_grad(const Tensor& tensor) {
    return !tensor.requires_grad() && LeafNode::is_in_a_grad(tensor);
  }

  std::string name_of(const Target& target) const {
    const TensorSpec& spec = op_.outputs[target.output];
    return join(op_.name, ": into's tensor for ", spec.name,
                spec.has(kList) ? join("[", target.member, "]") : "");
  }

  // A mistake in `needs` is left to the function.
  bool is_skipped(size_t output, std::optional<size_t> member) const {
    nb::object flags = nb::borrow(handles_[count_]);
    for (const std::optional<size_t> index : {std::optional(output), member}) {
      if (!index || !PySequence_Check(flags.ptr())) break;
      const nb::tuple items = bridge().items({op_.name, "needs"}, flags);
      if (*index < items.size()) flags = items[*index];
    }
    const std::optional<Scalar> flag =
        is_list(flags) || flags.is_none() ? std::nullopt : as_number(flags);
    return flag && !flag->to<bool>();
  }

  void read_targets(nb::handle into) {
    const ArgumentName name{op_.name, "into"};
    const bool is_bare =
        op_.outputs.size() == 1 &&
        (op_.outputs[0].has(kList) ? is_list(into) && nb::len(into) &&
                                         (nb::len(into) > 1 || as_tensor(nb::object(into[0])))
                                   : as_tensor(into) != nullptr);
    const nb::tuple entries = is_bare ? nb::make_tuple(into) : bridge().items(name, into);
    if (entries.size() != op_.outputs.size()) {
      throw ValueError(op_.name, ": into must have one entry for each output, ", op_.outputs.size(),
                       " in all, but has ", entries.size());
    }
    for (size_t i = 0; i < entries.size(); ++i) {
      const bool has_members = op_.outputs[i].has(kList) && !entries[i].is_none();
      const nb::tuple members =
          has_members ? bridge().items(name, entries[i]) : nb::make_tuple(entries[i]);
      for (size_t member = 0; member < members.size(); ++member) {
        const Tensor& tensor = bridge().tensor(name, members[member]);
        if (is_skipped(i, has_members ? std::optional(member) : std::nullopt)) continue;
        if (tensor) targets_.push_back({i, member, members.size(), members[member], tensor});
        fills_only_grads_ &= tensor && is_grad(tensor);
      }
    }
  }

  bool needs_recording() const {
    const auto has_history = [](const Target& each) { return each.tensor.requires_grad(); };
    return !(thread_state().mode & kNoGrad) && !fills_only_grads_ &&
           (std::any_of(present_.begin(), present_.end(), std::mem_fn(&Tensor::requires_grad)) ||
            std::any_of(targets_.begin(), targets_.end(), has_history));
  }

  void check_before(const Target& target) const {
    const Tensor& tensor = target.tensor;
    if (!is_writable(tensor)) expect_writable(name_of(target).c_str(), tensor);
    for (size_t i = 0; i < inputs_.size(); ++i) {
      for (const Tensor& input : inputs_[i]) {
        if (!input || !share_an_element(input, tensor)) continue;
        throw ValueError(name_of(target), " overlaps ", op_.inputs[i].name, " in memory");
      }
    }
    const ModeGuard mode(kNoGrad, is_grad(tensor) || (thread_state().mode & kNoGrad));
    const Op write{op_.library, op_.name, kWritesInPlace, kWriteInputs, {}, kWriteOutputs};
    const TensorList none;
    const Recording checks(write, {tensor, thread_state().mode & kNoGrad ? none : present_});
  }

  nb::list call(bool on_meta) const {
    nb::list arguments;
    for (size_t i = 0; i < count_; ++i) arguments.append(handles_[i]);
    for (size_t i = 0; on_meta && i < inputs_.size(); ++i) {
      nb::list shapes;
      for (const Tensor& each : inputs_[i]) {
        shapes.append(bridge().wrap(each ? hollow(each.meta(), Place::meta()) : each));
      }
      arguments[i] = op_.inputs[i].has(kList) ? nb::object(shapes) : shapes[0];
    }
    const nb::object found = function_of(op_)(*arguments, nb::arg("needs") = handles_[count_]);
    return op_.outputs.size() == 1 ? nb::list(nb::make_tuple(found)) : nb::list(found);
  }

  // A kernel writes before its results can be checked. It takes no total that does not fit, but
  // must not take one beside such a total either.
  bool all_fit() const {
    if (targets_.size() == 1 && !op_.outputs[targets_[0].output].has(kList)) return true;
    const ModeGuard unaffected(Mode(~0u), false);
    const ModeGuard no_grad(kNoGrad, true);
    try {
      const nb::list results = call(true);
      return std::all_of(targets_.begin(), targets_.end(), [&](const Target& each) {
        return !checked_result(each, results, Place::cpu()).pattern() &&
               impl(each.tensor).has_dense_data();
      });
    } catch (const std::exception&) {
      // The real call raises too, unless the shapes need data.
      return false;
    }
  }

  void offer(Totals& totals) const {
    const uint32_t mode = thread_state().mode;
    if ((mode & kTracing) || ((mode & kAutocast) && op_.has(kAutocastLow | kAutocastFloat32)))
      return;
    for (auto each = targets_.begin(); each != targets_.end(); ++each) {
      const auto meets = [&](const Target& other) { return overlap(other.tensor, each->tensor); };
      if (!impl(each->tensor).has_dense_data() || std::any_of(targets_.begin(), each, meets))
        continue;
      totals.offer({Totals::key_of(op_, each->output), each->member, each->tensor});
    }
  }

  Tensor checked_result(const Target& target, const nb::list& results, Place place = {}) const {
    nb::object result = results[target.output];
    if (op_.outputs[target.output].has(kList) && !result.is_none()) {
      if (nb::len(result) != target.members) {
        throw ValueError(op_.name, ": into must have one entry for each member of ",
                         op_.outputs[target.output].name, ", ", nb::len(result),
                         " in all, but has ", target.members);
      }
      result = result[target.member];
    }
    const Tensor &gradient = bridge().tensor({op_.name, "a result"}, result),
                 &tensor = target.tensor;
    if (!gradient) throw ValueError(name_of(target), " must be None, as there is no such gradient");
    if (tensor.shape() != gradient.shape()) {
      throw ValueError(name_of(target), " must have shape ", gradient.shape(), ", but has ",
                       tensor.shape());
    }
    if (tensor.dtype() != gradient.dtype()) {
      throw TypeError(name_of(target), " must be ", gradient.dtype(), ", but is ", tensor.dtype());
    }
    if (tensor.place() != (place.defined() ? place : gradient.place())) {
      throw ValueError(name_of(target), " must be on ", gradient.place(), ", but is on ",
                       tensor.place());
    }
    if (tensor.pattern() &&
        (!tensor.pattern().same_positions(gradient.pattern()) || tensor.requires_grad() ||
         (gradient.requires_grad() && !is_grad(tensor)))) {
      throw ValueError(name_of(target),
                       " must be dense, unless it stores the same positions as the gradient and "
                       "nothing is recorded");
    }
    return gradient;
  }

  static void add(const Target& target, const Tensor& gradient) {
    const Tensor& tensor = target.tensor;
    const ModeGuard mode(kNoGrad,
                         is_grad(tensor) || tensor.pattern() || (thread_state().mode & kNoGrad));
    if (tensor.pattern()) return void(primitives.add_in_place(tensor.values(), gradient.values()));
    primitives.add_in_place(tensor, gradient.pattern() ? primitives.to_dense(gradient) : gradient);
  }

  const Op& op_;
  const nb::handle* handles_;
  const size_t count_;
  std::vector<TensorList> inputs_;
  TensorList present_;
  std::vector<Target> targets_;
  bool fills_only_grads_ = true;
};

}  // namespace

bool has_into_keyword(const Op& op) {
  const auto takes_it = [](const auto& spec) { return std::strcmp(spec.name, "into") == 0; };
  return op.has(kGradient) && std::none_of(op.inputs.begin(), op.inputs.end(), takes_it) &&
         std::none_of(op.attributes.begin(), op.attributes.end(), takes_it);
}

nb::object add_into(const Op& op, const nb::handle* handles) {
  const HostLockScope holds_lock(true);
  return CallInto(op, handles).run();
}

}  // namespace opwright::python
