// Records each eager call, with its times and allocations.
#pragma once

#include <memory>
#include <mutex>

#include "call/invocation.h"
#include "call/report.h"

namespace opwright::detail {

struct TensorForm {
  Shape shape;
  DType dtype;  // undefined for an absent tensor
};

// Times are in nanoseconds. The start and the total cover the calls inside, and nothing else does.
struct ProfileEvent {
  const Op* op;
  std::vector<std::vector<TensorForm>> inputs;
  std::vector<std::vector<TensorForm>> outputs;  // empty if it threw
  std::vector<Attribute> attributes;
  uint64_t thread = 0;
  int depth = 0;
  int64_t start = 0;
  int64_t total = 0;
  int64_t inside = 0;  // the total of the calls that it made
  int64_t bytes = 0;
  Stages stages;
};

class Profile : public std::enable_shared_from_this<Profile> {
 public:
  // For this thread. Several profiles may be on at once, and one on several threads.
  void start();
  void stop();

  void add(const ProfileEvent& event);
  // In the order in which they ended.
  std::vector<ProfileEvent> events() const;

 private:
  mutable std::mutex mutex_;
  std::vector<ProfileEvent> events_;
};

}  // namespace opwright::detail
