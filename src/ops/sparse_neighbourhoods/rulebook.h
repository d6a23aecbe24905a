// Which stored sites of a sparse tensor a sliding window takes to which sites of its output.
#pragma once

#include "ops/common/op.h"
#include "ops/common/sparse.h"

namespace opwright::support {

// Throws ValueError unless x is [batch, 2 or 3 spatial axes, channels], with only the last dense.
void expect_sites(const char* name, const MetaTensor& x);

// The number of positions in a window over x. Throws ValueError for bad sizes.
int64_t window_volume(const MetaTensor& x, const char* name, const IntArray& sizes);

// A window over the spatial axes of x. The constructor checks every attribute.
class SiteWindow {
 public:
  // With `subm`, the window is centred on each site of x, and the output has only those.
  SiteWindow(const MetaTensor& x, const char* sizes_name, const IntArray& sizes,
             const IntArray& paddings, const IntArray& dilations, const IntArray& strides,
             bool subm);

  int64_t volume() const { return volume_; }
  Shape out_shape(int64_t channels) const;

 private:
  friend class Rulebook;

  int64_t volume_;
  bool subm_;
  IntArray sizes_, before_, dilations_, strides_;
  Shape out_sites_;  // the batch and the spatial axes
};

// Rule i takes site sources[i] of x to site targets[i] of the output.
class Rulebook {
 public:
  // Also finds the output's sites.
  Rulebook(const Pattern& x, const SiteWindow& window, Pattern* out);
  // From what store() wrote. Throws unless the rules fit these patterns.
  Rulebook(const Context& ctx, const Tensor& rulebook, const Tensor& counter, const Pattern& x,
           const Pattern& out);

  void store(const Context& ctx, Tensor* rulebook, Tensor* counter) const;

  int64_t positions() const { return static_cast<int64_t>(starts.size()) - 1; }

  // The rules of the window's position p are those from starts[p] up to starts[p + 1].
  std::vector<int64_t> starts{0};
  std::vector<int64_t> sources;
  std::vector<int64_t> targets;

 private:
  void append_rules(const Keys& indices, const SiteWindow& window, int64_t position);
  void number_targets(const Keys& out_keys);
};

inline void describe_rules(const SiteWindow& window, Out rulebook, Out counter) {
  *rulebook = MetaTensor::deferred(DType::int64);
  *counter = {{window.volume()}, DType::int64};
}

inline void expect_rules(In rulebook, In counter, int64_t volume) {
  expect_indices("rulebook", rulebook);
  expect_indices("counter", counter);
  if (rulebook.rank() != 2 || rulebook.dim(0) != 3) {
    throw ValueError("rulebook must have shape [3, rules], but has ", rulebook.shape());
  }
  expect_shape("counter", counter, {volume});
}

}  // namespace opwright::support
