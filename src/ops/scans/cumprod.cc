#include "ops/scans/scan.h"

namespace opwright {

void infer_meta::CumprodInferMeta(In x, int dim, Out out) {
  normalize_axis(dim, x.rank(), "dim");
  const bool is_narrow = !is_floating(x.dtype()) && size_of(x.dtype()) < 4;
  *out = MetaTensor(x.shape(), is_narrow ? DType::int64 : x.dtype());
}

namespace kernels {
namespace {

template <typename T, typename Result>
void running_product(AxisSplit split, const T* from, bool exclusive, bool reverse, Result* to) {
  // Unsigned, so that integers wrap around.
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;
  scan(split, reverse, Total{1}, [=](Total& total, ScanPoint at) {
    const Total before = total;
    total *= from[at.element];
    to[at.element] = static_cast<Result>(exclusive ? before : total);
  });
}

}  // namespace

template <typename T>
void cumprod(const Context& ctx, const Tensor& x, int dim, bool exclusive, bool reverse,
             Tensor* out) {
  using Result = std::conditional_t<sizeof(T) < 4, int64_t, T>;
  const Tensor factors = ctx.contiguous(x, dtype_of<Result>);
  running_product(split_at_axis(x.shape(), dim), factors.data<Result>(), exclusive, reverse,
                  out->data<Result>());
}
OPWRIGHT_INSTANTIATE(cumprod);

// Each element gets the product of those before it, times the gradients after it, each of which is
// weighted by the elements in between.
template <typename T>
void cumprod_grad(const Context& ctx, const Tensor& x, const Tensor& out_grad, int dim,
                  bool exclusive, bool reverse, Tensor* x_grad) {
  const AxisSplit split = split_at_axis(x.shape(), dim);
  Tensor scratch = x.dtype() == DType::float64 ? *x_grad : ctx.empty(x.shape(), DType::float64);
  double* products = scratch.data<double>();
  const T* factors = x.data<T>();
  running_product(split, factors, /*exclusive=*/true, reverse, products);
  const int64_t last = reverse ? 0 : split.size - 1;
  scan(split, !reverse, 0.0,
       [=, g = out_grad.data<T>(), dx = x_grad->data<T>()](double& carried, ScanPoint at) {
         const double before = products[at.element];
         const double after = exclusive ? carried : carried + g[at.element];
         // No exclusive product has the last element in it, even if that is infinite.
         const bool is_unused = exclusive && at.position == last;
         // Past a zero nothing counts, although `after` may have overflowed.
         const bool is_cut_off = before == 0 && std::isinf(after);
         const double factor = factors[at.element];
         dx[at.element] = is_unused || is_cut_off ? 0 : static_cast<T>(before * after);
         const double passed = is_unused || (factor == 0 && std::isinf(after)) ? 0 : after * factor;
         carried = exclusive ? passed + g[at.element] : passed;
       });
}
OPWRIGHT_INSTANTIATE(cumprod_grad);

}  // namespace kernels
}  // namespace opwright
