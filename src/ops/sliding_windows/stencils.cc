#include "ops/sliding_windows/stencils.h"

#include <map>

namespace opwright::support {

std::vector<Stencils::AxisStencil> Stencils::along(const AxisLinks& links, Steps steps) {
  std::vector<AxisStencil> stencils;
  std::vector<int64_t> first_taps;  // whose source is a point's
  std::map<AxisLinks::Kind, size_t> known;
  for (int64_t target = 0; target < links.targets; ++target) {
    const AxisLinks::Kind kind = links.kind_of(target);
    const auto [entry, is_new] = known.try_emplace(kind, stencils.size());
    if (is_new) {
      int64_t first = kind[0];
      while (first < kind[1] && links.source(target, first) < 0) ++first;
      first_taps.push_back(first);
      std::vector<Stencil::Tap>& taps = stencils.emplace_back().taps;
      for (int64_t tap = first; tap < kind[1]; ++tap) {
        const int64_t source = links.source(target, tap);
        if (source < 0) continue;
        taps.push_back({tap * steps.weight, (source - links.source(target, first)) * steps.source});
      }
    }
    auto& [taps, points] = stencils[entry->second];
    const int64_t source = taps.empty() ? 0 : links.source(target, first_taps[entry->second]);
    points.push_back({source * steps.source, target * steps.target});
  }
  return stencils;
}

Stencils::Stencils(const Sliding& sliding, Direction direction, int64_t step) {
  const AxisLinks layers(sliding.layers, direction), rows(sliding.rows, direction);
  const AxisLinks columns(sliding.columns, direction);
  const Steps line = {columns.taps * step, columns.sources * step, columns.targets * step};
  const Steps plane = {rows.taps * line.weight, rows.sources * line.source,
                       rows.targets * line.target};
  const std::vector<AxisStencil> in_plane = along(rows, line);
  for (const AxisStencil& layer : along(layers, plane)) {
    for (const AxisStencil& row : in_plane) {
      auto& [taps, points] = down_.emplace_back();
      for (const Stencil::Tap z : layer.taps) {
        for (const Stencil::Tap y : row.taps)
          taps.push_back({z.weight + y.weight, z.distance + y.distance});
      }
      for (const Stencil::Point z : layer.points) {
        for (const Stencil::Point y : row.points)
          points.push_back({z.source + y.source, z.target + y.target});
      }
    }
  }
  across_ = along(columns, {step, step, step});
  const auto taps_of = [](const AxisStencil& each) {
    return Stencil::Range<Stencil::Tap>{each.taps.data(), each.taps.data() + each.taps.size()};
  };
  points_.resize(layers.targets * rows.targets * columns.targets);
  Stencil::Point* next = points_.data();
  for (const AxisStencil& down : down_) {
    for (const AxisStencil& across : across_) {
      const Stencil::Point* first = next;
      for (const Stencil::Point y : down.points) {
        for (const Stencil::Point x : across.points) {
          *next++ = {y.source + x.source, y.target + x.target};
        }
      }
      for (int64_t count = 0; first < next; first += count) {
        count = std::min<int64_t>(next - first, kMostPoints);
        stencils_.push_back({taps_of(down), taps_of(across), {first, first + count}});
      }
    }
  }
}

}  // namespace opwright::support
