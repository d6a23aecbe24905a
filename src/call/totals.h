// Having a gradient kernel add its results to existing tensors, with no temporary.
#pragma once

#include "opwright/detail/op.h"

namespace opwright::detail {

class HandledCall;

// While one lives, its thread's next call of one gradient function may add to what is offered. The
// caller adds the other results itself, so a call that cannot is slower but never wrong.
class Totals {
 public:
  struct Offer {
    size_t key;
    size_t member;
    // Dense, writable, and apart from the other offers.
    Tensor total;
    bool may_be_wider = false;
    bool is_added = false;
  };

  Totals(const char* library, const char* gradient, Adding adding);
  Totals(const Totals&) = delete;
  ~Totals();

  // What a result is known by: the forward's input that it is the gradient of, if that is known.
  static size_t key_of(const Op& gradient, size_t output);
  void offer(Offer offer) { offers_.push_back(std::move(offer)); }
  // Lets go of that total, and says whether the kernel has added to it.
  bool take_back(size_t key, size_t member);

  // The offers for this call, or null. No later call gets them.
  static Totals* claim(const Op& op);
  // For a caller that goes on to other code than that function.
  static void withdraw();
  static bool forbid_temporaries();
  Offer* find(const Op& op, size_t output, size_t member) { return at(key_of(op, output), member); }
  Adding adding() const { return adding_; }

 private:
  Offer* at(size_t key, size_t member);

  const char* library_;
  const char* gradient_;
  Adding adding_;
  // A proxy makes calls of its own, on parts of the tensors.
  const HandledCall* handled_;
  std::vector<Offer> offers_;
  bool is_open_ = true;
  Totals* before_;
};

}  // namespace opwright::detail
