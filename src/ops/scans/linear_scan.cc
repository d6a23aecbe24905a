#include "ops/scans/scan.h"

namespace opwright {

void infer_meta::LinearScanInferMeta(In x, In gates, int axis, Out out) {
  expect_rank("x", x, 1, /*or_more=*/true);
  Shape links = x.shape();
  int64_t& size = links[normalize_axis(axis, x.rank())];
  size = std::max<int64_t>(size - 1, 0);
  expect_floats("gates", gates, links);
  *out = MetaTensor(x.shape(), promote(x.dtype(), gates.dtype()));
}

namespace kernels {

template <typename T>
void linear_scan(const Context&, const Tensor& x, const Tensor& gates, int axis, bool reverse,
                 Tensor* out) {
  const AxisSplit split = split_at_axis(x.shape(), axis);
  const int64_t start = reverse ? split.size - 1 : 0;
  const int64_t behind = reverse ? 0 : 1;
  scan(split, reverse, 0.0,
       [=, from = x.data<T>(), gate = gates.data<T>(), to = out->data<T>()](double& total,
                                                                            ScanPoint at) {
         // Each plane of gates is one row shorter than one of x.
         if (at.position != start) total *= gate[at.element - (at.outer + behind) * split.inner];
         total += from[at.element];
         to[at.element] = static_cast<T>(total);
       });
}
OPWRIGHT_INSTANTIATE(linear_scan);

}  // namespace kernels
}  // namespace opwright
