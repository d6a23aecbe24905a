#include "cuda/launch.h"

#include <algorithm>

#include "core/strided.h"
#include "cuda/device.h"
#include "cuda/plan_writer.h"

namespace opwright::detail::cuda {
namespace {

// A pass needs two dimensions of size one, for when it has too few of its own.
constexpr int kSpareDims = 2;

// Doubles, in one or more copies, that a later launch joins and stores as the result.
struct Unfinished {
  View source;
  DimSet dims;
  int64_t copies;
  Write write;
  // For a scatter.
  int64_t segments = 0;
  int addend_bits = 0;
};

DimSet without_variation(const Job& job, const View& view, DimSet dims) {
  for (int dim = 0; dim < job.rank; ++dim) {
    if (view.strides[dim] != 0 || job.sizes[dim] == 1) dims &= ~(1 << dim);
  }
  return dims;
}

View new_doubles(const Job& job, DimSet dims, int fastest, int64_t copies, int64_t* count) {
  PerDim strides;
  *count = job.pack(dims, job.sizes, fastest, 1, &strides);
  const Tensor memory = job.ctx.empty({copies, *count}, DType::float64);
  return {memory, bytes_of(memory), DType::float64, strides};
}

// Points the write at a buffer, and says what is left to do with that.
Unfinished divert(const Job& job, const TeamTiling& tiling, const Step& step, Write& write,
                  PlanWriter::Layout& layout) {
  Unfinished rest{{}, step.dims & ~write.folded, 1, write};
  rest.write.target.moves.clear();
  rest.write.folded = 0;
  rest.write.reads = 1;
  int64_t count;
  if (write.is_scatter()) {
    for (const Move& move : write.target.moves) rest.dims |= 1 << move.dim;
    constexpr int64_t kWords = sizeof(Segment) / 8;
    write.target.view = rest.source = new_doubles(job, rest.dims, -1, kWords, &rest.segments);
    for (int64_t& stride : rest.source.strides) stride *= kWords;
    if (rest.segments)
      driver().zero(rest.source.data, rest.segments * sizeof(Segment), job.ctx.stream());
    layout.addend_bits = rest.addend_bits = 64 - __builtin_clzll(job.points(write.folded) | 1);
  } else {
    rest.copies = tiling.blocks(write.folded);
    write.target.view = rest.source =
        new_doubles(job, rest.dims, job.vector_of(step, rest.dims), rest.copies, &count);
    rest.source.strides[job.rank - kSpareDims] = count;
    layout = {count * 8, write.folded & tiling.cut()};
  }
  return rest;
}

void finish(const Job& from, const Unfinished& rest) {
  if (rest.segments) {
    driver().finish_segments(reinterpret_cast<Segment*>(rest.source.data), rest.segments,
                             rest.write.fold, rest.addend_bits, from.ctx.stream());
  }
  Job job{
      from.ctx, driver().plain_stage(), from.rank - kSpareDims, from.limits, from.sizes, from.begin,
      rest.dims};
  job.condition = from.condition;
  job.restart = from.restart;
  Step& step = job.steps.emplace_back(Step{kItsRead, rest.dims, {{rest.source}}, {rest.write}});
  if (rest.copies > 1) {
    job.limits[job.rank] = job.sizes[job.rank] = rest.copies;
    step.dims |= step.writes[0].folded = 1 << job.rank++;
  }
  run(std::move(job));
}

}  // namespace

void run(Job job) {
  if (job.rank + kSpareDims > kMostDims)
    throw ValueError("the inputs' strides need too many loops; make them contiguous");
  job.rank += kSpareDims;
  bool has_work = false;
  for (int dim = 0; dim < job.rank; ++dim) {
    if (job.sizes[dim] == 0) job.tiled &= ~(1 << dim);
  }
  // The gradient of an input whose `...` was broadcast is summed.
  for (Step& step : job.steps) {
    for (Write& write : step.writes) {
      DimSet dims = step.dims & ~write.folded;
      for (const Move& move : write.target.moves) dims |= 1 << move.dim;
      const DimSet spread =
          write.target.view.data ? without_variation(job, write.target.view, dims) : 0;
      if (write.target.view.data && write.target.view.tensor.numel() == 0) write.target = {};
      has_work |= write.target.exists() && job.points(dims & ~spread) > 0;
      const bool is_extreme = write.fold > Fold::sum && job.points(write.folded) != 1;
      if (spread && !is_extreme && !write.is_scatter())
        write.fold = Fold::sum, write.folded |= spread;
    }
  }
  if (!has_work) return;
  keep_rows(job);
  const TeamTiling tiling(job);
  PlanWriter writer(job, tiling);
  std::vector<Unfinished> unfinished;
  for (Step& step : job.steps) {
    std::vector<PlanWriter::Layout> layouts(step.writes.size());
    for (size_t i = 0; i < step.writes.size(); ++i) {
      Write& write = step.writes[i];
      if (!write.target.view.data) continue;
      const bool is_spread = without_variation(job, write.target.view, step.dims & ~write.folded);
      if (write.is_scatter() || write.folded & tiling.cut() || is_spread) {
        unfinished.push_back(divert(job, tiling, step, write, layouts[i]));
      }
    }
    writer.add(step, layouts);
  }
  writer.launch(false);
  const auto is_sum = [](const Unfinished& each) {
    return each.segments && each.write.fold == Fold::sum;
  };
  if (std::any_of(unfinished.begin(), unfinished.end(), is_sum)) writer.launch(true);
  for (const Unfinished& each : unfinished) finish(job, each);
}

bool add_up(const Context& ctx, const Tensor& source, const Tensor& target) {
  Shape shape = source.shape();
  IntArray strides[] = {source.strides(), broadcast_strides(target, shape)};
  merge_axes(shape, strides, 2);
  if (shape.size() + kSpareDims + 1 > kMostDims) return false;
  Job job{ctx, driver().plain_stage(), int(shape.size())};
  job.sizes.fill(1);
  View from{source, bytes_of(source), source.dtype()}, to{target, bytes_of(target), target.dtype()};
  std::copy(shape.begin(), shape.end(), job.sizes.begin());
  std::copy(strides[0].begin(), strides[0].end(), from.strides.begin());
  std::copy(strides[1].begin(), strides[1].end(), to.strides.begin());
  job.limits = job.sizes;
  job.tiled = (1 << job.rank) - 1;
  job.steps.push_back({kItsRead, job.tiled, {{from}}, {{{to}}}});
  run(std::move(job));
  return true;
}

Tensor new_flag(const Context& ctx) {
  const Tensor flag = ctx.empty({}, DType::int32);
  driver().zero(bytes_of(flag), sizeof(int), ctx.stream());
  return flag;
}

void flag_beyond(const Context& ctx, const Tensor& tensor, double limit, const Tensor& flag) {
  const Tensor packed = ctx.contiguous(tensor);
  driver().flag_beyond(bytes_of(packed), packed.dtype(), packed.numel(), limit,
                       reinterpret_cast<int*>(bytes_of(flag)), ctx.stream());
}

}  // namespace opwright::detail::cuda
