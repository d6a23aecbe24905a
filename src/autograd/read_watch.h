// Seeing which tensors some code reads, where autograd may not record it.
#pragma once

#include "opwright/detail/node.h"

namespace opwright::detail {

enum class Use {
  recorded,
  unrecorded,
  // By an op whose result has no gradient, such as a comparison.
  compared,
  // The elements go to the host language, or to another library.
  outside,
};

// While one lives it hears of its thread's reads, in place of the one before.
class ReadWatch {
 public:
  ReadWatch();
  ReadWatch(const ReadWatch&) = delete;

  // Null if there is none, or kWatchingReads is off for work that is not the user's.
  static ReadWatch* current();

  virtual void on_read(const Tensor& tensor, Use use, bool writes) = 0;
  virtual void on_detach(const Tensor& /*source*/, const Tensor& /*view*/) {}
  virtual void on_new_node(const Node& /*node*/) {}
  // Asked for each call, which takes the slower way through the modes if so.
  virtual bool wants_results() const { return false; }
  // Whether it is to hear of the results of a call on these.
  virtual bool follows(const std::vector<TensorList>& /*inputs*/) const { return false; }
  virtual void on_results(const std::vector<TensorList>& /*results*/) {}

 protected:
  ~ReadWatch();

 private:
  ReadWatch* before_;
  ModeGuard watching_{kWatchingReads, true};
};

// Each tells the current watch, if there is one.
void report_read(const Tensor& tensor, Use use);
void report_inputs(const Op& op, std::initializer_list<TensorArgument> inputs);
void report_new_node(const Node& node);
// Gives `tensor.detach()`.
Tensor detach_and_report(const Tensor& tensor);

}  // namespace opwright::detail
