// Q(a, x), in double. Its loops run for as long as an element needs, which no formula can say.
#include "ops/common/op.h"

namespace opwright {
namespace {

constexpr double kLostInSum = 0x1p-53;

double log_gamma(double x) {
  int sign;
  return lgamma_r(x, &sign);
}

// u - log(1 + u), for u = x / a - 1.
double deviance(double a, double x) {
  const double u = (x - a) / a;
  if (std::fabs(u) > 0.125) return u - (u > 0 ? std::log1p(u) : std::log(x / a));
  double series = 0;
  for (int k = 20; k >= 2; --k) series = 1.0 / k - u * series;
  return u * u * series;
}

// The logarithm of x^a e^-x / gamma(a). For a large a, its terms would cancel.
double log_weight(double a, double x) {
  if (a < 20) return a * std::log(x) - x - log_gamma(a);
  const double t = 1 / (a * a);
  const double stirling =
      (1. / 12 - t * (1. / 360 - t * (1. / 1260 - t * (1. / 1680 - t / 1188)))) / a;
  return 0.5 * std::log(a / (2 * M_PI)) - a * deviance(a, x) - stirling;
}

// Temme's expansion, where the others would take thousands of steps.
double tail_for_large_shape(double a, double x) {
  const double half_square = deviance(a, x), z = std::copysign(std::sqrt(2 * half_square), x - a);
  if (std::fabs(z) > 0.2) return x < a;
  const double first =
      -1. / 3 +
      z * (1. / 12 +
           z * (-2. / 135 + z * (1. / 864 + z * (1. / 2835 + z * (-139. / 777600 + z / 25515)))));
  const double second = -1. / 540 + z * (-1. / 288 + z / 378);
  return 0.5 * std::erfc(z * std::sqrt(a / 2)) +
         std::exp(-a * half_square) / std::sqrt(2 * M_PI * a) * (first + second / a);
}

// For a and x below 1, where Q may be lost beside 1.
double tail_near_zero(double a, double x) {
  double sum = 0, term = 1;
  for (int n = 1; n < 20; ++n) sum += (term *= -x / n) / (a + n);
  const double kept = (1 + a) - 1;
  const double per_a = kept == 0 ? -0.5772156649015329 : log_gamma(1 + kept) / kept;
  const double exponent = a * (std::log(x) - per_a);
  return -std::expm1(exponent) - a * std::exp(exponent) * sum;
}

double upper_tail(double a, double x) {
  if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || std::isinf(a)))) return NAN;
  if (a == 0 || std::isinf(x)) return 0;
  if (x == 0 || std::isinf(a)) return 1;
  if (a > 1e5) return tail_for_large_shape(a, x);
  if (a < 1 && x < 1) return tail_near_zero(a, x);
  const double weight = std::exp(log_weight(a, x));
  if (weight == 0) return x < a;
  if (x < a) {
    double sum = 1, term = 1;
    for (int n = 1; term > sum * kLostInSum; ++n) sum += term *= x / (a + n);
    return 1 - weight * sum / a;
  }
  // Legendre's continued fraction, from the front.
  double above = INFINITY, below = 1 / (x + 1 - a), fraction = below, change = 0;
  for (int n = 1; n < 10000 && std::fabs(change - 1) > 4 * kLostInSum; ++n) {
    const double numerator = n * (a - n), denominator = x + 1 - a + 2 * n;
    below = 1 / (denominator + numerator * below);
    above = denominator + numerator / above;
    fraction *= change = above * below;
  }
  return weight * fraction;
}

double gamma_density(double a, double x) {
  if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || std::isinf(a)))) return NAN;
  if (x == 0) return a < 1 ? INFINITY : a == 1;
  return std::isinf(a) || std::isinf(x) ? 0 : std::exp(log_weight(a, x) - std::log(x));
}

// Sets each element of `out` to function(x, y, its position).
template <typename T, typename Function>
void map_pairs(const Context& ctx, const Tensor& x, const Tensor& y, Tensor* out,
               const Function& function) {
  const Tensor first = copy_of(ctx, x, out->shape()), second = copy_of(ctx, y, out->shape());
  const T *left = first.data<T>(), *right = second.data<T>();
  T* results = out->data<T>();
  parallel_for(out->numel(), grain_for(200), [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) results[i] = T(function(left[i], right[i], i));
  });
}

}  // namespace

void infer_meta::GammainccInferMeta(In x, In y, Out out) {
  const DType dtype = promote(x.dtype(), y.dtype());
  *out = MetaTensor(broadcast_shapes(x.shape(), y.shape()),
                    is_floating(dtype) ? dtype : DType::float32);
}

namespace kernels {

template <typename T>
void gammaincc(const Context& ctx, const Tensor& x, const Tensor& y, Tensor* out) {
  map_pairs<T>(ctx, x, y, out, [](T a, T b, int64_t) { return upper_tail(a, b); });
}
OPWRIGHT_INSTANTIATE(gammaincc);

template <typename T>
void gammaincc_grad(const Context& ctx, const Tensor& x, const Tensor& y, const Tensor& out_grad,
                    Tensor* y_grad) {
  Tensor each = ctx.empty(out_grad.shape(), dtype_of<T>);
  map_pairs<T>(ctx, x, y, &each, [g = out_grad.data<T>()](T a, T b, int64_t i) {
    return -g[i] * gamma_density(a, b);
  });
  ctx.sum_to(each, y_grad);
}
OPWRIGHT_INSTANTIATE(gammaincc_grad);

}  // namespace kernels

void composite::gammaincc_grad(const Tensor& x, const Tensor& y, const Tensor& out_grad,
                               Tensor* y_grad) {
  const Tensor a = ops::cast(x, DType::float64), b = ops::cast(y, DType::float64);
  const Tensor base = ops::where(ops::logical_and(a == 1, b == 0), constant(1, b), b);
  const Tensor density = ops::exp((a - 1) * ops::log(base) - b - ops::lgamma(a));
  *y_grad = ops::cast(sum_to(-density * out_grad, y.shape()), y.dtype());
}

}  // namespace opwright
