#include "ops/sparse_neighbourhoods/rulebook.h"

#include <algorithm>
#include <climits>

namespace opwright::support {
namespace {

void expect_each_axis(const char* name, const IntArray& values, size_t count, int64_t least) {
  const auto is_bad = [=](int64_t value) { return value < least || value > INT_MAX; };
  if (values.size() == count && std::none_of(values.begin(), values.end(), is_bad)) return;
  throw ValueError(name, " must be ", count, " numbers in [", least, ", ", INT_MAX, "], but is ",
                   values);
}

int64_t checked_site(int64_t site, const char* of, const Pattern& pattern) {
  if (site >= 0 && site < pattern.size()) return site;
  throw IndexError("rulebook names site ", site, ", but ", of, " stores ", pattern.size());
}

}  // namespace

void expect_sites(const char* name, const MetaTensor& x) {
  expect_floating(name, x);
  if (x.rank() != 4 && x.rank() != 5) {
    throw ValueError(name, " must have a batch, 2 or 3 spatial axes and channels, but has shape ",
                     x.shape());
  }
  if (x.pattern() && x.pattern().rank() != x.rank() - 1) {
    throw ValueError(name, " must have ", x.rank() - 1, " sparse axes and dense channels, but has ",
                     x.pattern().rank());
  }
}

int64_t window_volume(const MetaTensor& x, const char* name, const IntArray& sizes) {
  // The counter has an element for each position, however few sites there are.
  constexpr int64_t kLargest = 1 << 24;
  expect_each_axis(name, sizes, x.rank() - 2, 1);
  int64_t volume = 1;
  for (const int64_t size : sizes) {
    if ((volume *= size) <= kLargest) continue;
    throw ValueError(name, " must span at most ", kLargest, " positions, but is ", sizes);
  }
  return volume;
}

SiteWindow::SiteWindow(const MetaTensor& x, const char* sizes_name, const IntArray& sizes,
                       const IntArray& paddings, const IntArray& dilations, const IntArray& strides,
                       bool subm)
    : volume_(window_volume(x, sizes_name, sizes)),
      subm_(subm),
      sizes_(sizes),
      dilations_(dilations),
      strides_(subm ? IntArray(sizes.size(), 1) : strides),
      out_sites_{x.dim(0)} {
  const size_t rank = sizes.size();
  // Paddings may also come in pairs, before and after each axis.
  const bool paired = paddings.size() == 2 * rank;
  expect_each_axis("paddings", paddings, paired ? 2 * rank : rank, 0);
  expect_each_axis("dilations", dilations, rank, 1);
  expect_each_axis("strides", strides, rank, 1);
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t size = x.dim(axis + 1);
    if (size > INT64_MAX / 2) throw ValueError("x is too large: its shape is ", x.shape());
    before_.push_back(subm ? sizes[axis] / 2 * dilations[axis] : paddings[axis << paired]);
    const int64_t padded = size + before_[axis] + paddings[(axis << paired) + paired];
    const int64_t extent = (sizes[axis] - 1) * dilations[axis] + 1;
    if (!subm && extent > padded) {
      throw ValueError("the window spans ", extent, " along axis ", axis + 1, ", but x has only ",
                       padded, " with its paddings");
    }
    out_sites_.push_back(subm ? size : (padded - extent) / strides[axis] + 1);
  }
}

Shape SiteWindow::out_shape(int64_t channels) const {
  Shape shape = out_sites_;
  numel_of(shape);
  shape.push_back(channels);
  numel_of(shape);
  return shape;
}

Rulebook::Rulebook(const Pattern& x, const SiteWindow& window, Pattern* out) {
  Keys indices;
  map_keys(x.keys(), x.shape(), [&](const IntArray& site) {
    indices.insert(indices.end(), site.begin(), site.end());
    return 0;
  });
  // Targets are keys until number_targets(). Those of one position rise, as x's keys do.
  for (int64_t position = 0; position < window.volume(); ++position) {
    append_rules(indices, window, position);
    starts.push_back(sources.size());
  }
  if (window.subm_) {
    *out = x;
  } else {
    Keys keys = targets;
    std::stable_sort(keys.begin(), keys.end());
    *out = Pattern(x.layout(), window.out_sites_,
                   Keys(keys.begin(), std::unique(keys.begin(), keys.end())), x.index_dtype());
  }
  number_targets(out->keys());
}

void Rulebook::append_rules(const Keys& indices, const SiteWindow& window, int64_t position) {
  const size_t rank = window.sizes_.size();
  IntArray shifts(rank);
  for (size_t axis = rank; axis-- > 0; position /= window.sizes_[axis]) {
    shifts[axis] = window.before_[axis] - position % window.sizes_[axis] * window.dilations_[axis];
  }
  for (size_t at = 0, site = 0; at < indices.size(); at += rank + 1, ++site) {
    int64_t key = indices[at];
    for (size_t axis = 0; axis < rank && key >= 0; ++axis) {
      const int64_t reach = indices[at + 1 + axis] + shifts[axis];
      const int64_t stride = window.strides_[axis], size = window.out_sites_[axis + 1];
      const int64_t index = stride == 1 ? reach : reach / stride;
      key = reach >= 0 && index < size && index * stride == reach ? key * size + index : -1;
    }
    if (key < 0) continue;
    sources.push_back(site);
    targets.push_back(key);
  }
}

// Drops the rules whose target is not among the keys.
void Rulebook::number_targets(const Keys& out_keys) {
  int64_t kept = 0;
  for (int64_t position = 0, rule = 0; position < positions(); ++position) {
    auto at = out_keys.begin();
    for (; rule < starts[position + 1]; ++rule) {
      // The next key is mostly near, so the search starts with short steps.
      int64_t step = 1;
      for (; step < out_keys.end() - at && at[step] < targets[rule]; step *= 2) at += step;
      at = std::lower_bound(at, at + std::min<int64_t>(step, out_keys.end() - at), targets[rule]);
      if (at == out_keys.end() || *at != targets[rule]) continue;
      sources[kept] = sources[rule];
      targets[kept++] = at - out_keys.begin();
    }
    starts[position + 1] = kept;
  }
  sources.resize(kept);
  targets.resize(kept);
}

Rulebook::Rulebook(const Context& ctx, const Tensor& rulebook, const Tensor& counter,
                   const Pattern& x, const Pattern& out) {
  const Tensor wide_rules = ctx.contiguous(rulebook, DType::int64);
  const Tensor wide_counts = ctx.contiguous(counter, DType::int64);
  const int64_t* rules = wide_rules.data<int64_t>();
  const int64_t total = rulebook.dim(1);
  int64_t rule = 0;
  for (int64_t position = 0; position < counter.numel(); ++position) {
    const int64_t count = wide_counts.data<int64_t>()[position];
    for (; rule < total && rules[rule] == position; ++rule) {
      sources.push_back(checked_site(rules[total + rule], "x", x));
      targets.push_back(checked_site(rules[2 * total + rule], "out", out));
    }
    if (rule - starts.back() != count) {
      throw ValueError("counter gives position ", position, " ", count, " rules, but rulebook has ",
                       rule - starts.back());
    }
    starts.push_back(rule);
  }
  if (rule != total) throw ValueError("counter adds up to ", rule, ", but rulebook has ", total);
}

void Rulebook::store(const Context& ctx, Tensor* rulebook, Tensor* counter) const {
  *rulebook = ctx.empty({3, starts.back()}, DType::int64);
  int64_t* next = rulebook->data<int64_t>();
  for (int64_t position = 0; position < positions(); ++position) {
    const int64_t count = starts[position + 1] - starts[position];
    counter->data<int64_t>()[position] = count;
    next = std::fill_n(next, count, position);
  }
  std::copy(targets.begin(), targets.end(), std::copy(sources.begin(), sources.end(), next));
}

}  // namespace opwright::support
