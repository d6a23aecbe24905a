#include <sstream>

#include "dialect/declarations.h"

namespace dialect::kernels {
namespace {

// Does nothing for an output that is absent or not wanted.
template <typename T, typename Element>
void set_each(Tensor* out, Element element) {
  for (int64_t i = 0; out && i < out->numel(); ++i) out->data<T>()[i] = element(i);
}

template <typename T>
T at(const Tensor& tensor, int64_t index) {
  return tensor ? tensor.data<T>()[index] : T(0);
}

}  // namespace

template <typename T>
void copies(const Context&, const Tensor& x, const TensorPointers& out) {
  for (size_t k = 0; k < out.size(); ++k) {
    set_each<T>(out[k], [&](int64_t i) { return at<T>(x, i) * T(k + 1); });
  }
}
OPWRIGHT_INSTANTIATE(copies);

template <typename T>
void add_all(const Context& ctx, const Tensor& x, const TensorList& weight_list, Tensor* out) {
  ctx.copy(x, out);
  for (const Tensor& weight : weight_list) {
    set_each<T>(out, [&](int64_t i) { return at<T>(*out, i) + at<T>(weight, i); });
  }
}
OPWRIGHT_INSTANTIATE(add_all);

template <typename T>
void add_all_grad(const Context& ctx, const TensorList&, const Tensor& out_grad, Tensor* x_grad,
                  const TensorPointers& weight_list_grad) {
  if (x_grad) ctx.copy(out_grad, x_grad);
  for (Tensor* each : weight_list_grad) {
    if (each) ctx.copy(out_grad, each);
  }
}
OPWRIGHT_INSTANTIATE(add_all_grad);

template <typename T>
void square_plus(const Context&, const Tensor& x, const Tensor& bias, Tensor* slope, Tensor* out,
                 Tensor* twice_bias) {
  set_each<T>(slope, [&](int64_t i) { return 2 * at<T>(x, i); });
  set_each<T>(out, [&](int64_t i) { return at<T>(x, i) * at<T>(x, i) + at<T>(bias, i); });
  if (bias) set_each<T>(twice_bias, [&](int64_t i) { return 2 * at<T>(bias, i); });
}
OPWRIGHT_INSTANTIATE(square_plus);

template <typename T>
void cube(const Context&, const Tensor& x, Tensor* out) {
  set_each<T>(out, [&](int64_t i) { return at<T>(x, i) * at<T>(x, i) * at<T>(x, i); });
}
OPWRIGHT_INSTANTIATE(cube);

template <typename T>
void cube_grad(const Context&, const Tensor& x, const Tensor& out_grad, Tensor* x_grad) {
  set_each<T>(x_grad,
              [&](int64_t i) { return 3 * at<T>(x, i) * at<T>(x, i) * at<T>(out_grad, i); });
}
OPWRIGHT_INSTANTIATE(cube_grad);

template <typename T>
void step(const Context&, const Tensor& param, const Tensor& grad, const Tensor& master,
          Tensor* param_out, Tensor* master_out) {
  set_each<T>(param_out, [&](int64_t i) { return at<T>(param, i) - at<T>(grad, i); });
  if (master) set_each<T>(master_out, [&](int64_t i) { return at<T>(master, i) - at<T>(grad, i); });
}
OPWRIGHT_INSTANTIATE(step);

template <typename T>
void negate_all(const Context&, const TensorList& x, const TensorPointers& out) {
  for (size_t k = 0; k < x.size(); ++k) {
    set_each<T>(out[k], [&](int64_t i) { return -at<T>(x[k], i); });
  }
}
OPWRIGHT_INSTANTIATE(negate_all);

template <typename T>
void counted(const Context& ctx, const Tensor& x, Tensor& count, Tensor* out, Tensor*) {
  ctx.copy(x, out);
  set_each<T>(&count, [&](int64_t i) { return at<T>(count, i) + 1; });
}
OPWRIGHT_INSTANTIATE(counted);

// Whether each input arrived with the kernel's dtype.
template <typename T>
void dtypes_seen(const Context&, const Tensor& plain, const Tensor& skipped,
                 const Tensor& converted, Tensor* out) {
  const Tensor inputs[] = {plain, skipped, converted};
  set_each<bool>(out, [&](int64_t i) { return inputs[i].dtype() == dtype_of<T>; });
}
OPWRIGHT_INSTANTIATE(dtypes_seen);

template <typename T>
void echo(const Context&, bool b, int i, int64_t l, double f, double lambda, const std::string& s,
          Scalar number, DType dtype, Place place, const std::string& layout,
          const std::vector<bool>& bs, const IntArray& is, const IntArray& shape,
          const std::vector<double>& fs, const std::vector<std::string>& ss,
          const std::vector<Scalar>& ns, Tensor* out) {
  std::ostringstream text;
  const auto field = [&](const auto& items) {
    text << '|';
    for (const auto& each : items) text << each << ';';
  };
  text << sizeof(T) << '|' << b << '|' << i << '|' << l << '|' << f << '|' << lambda << '|' << s
       << '|' << number.to<double>() << '|' << name_of(dtype) << '|' << place.name() << '|'
       << layout;
  field(bs);
  field(is);
  field(shape);
  field(fs);
  field(ss);
  text << '|';
  for (const Scalar each : ns) text << each.to<double>() << (each.is_floating() ? "f;" : ";");
  const std::string bytes = text.str();
  *out = Tensor::from_values<uint8_t>({int64_t(bytes.size())}, {bytes.begin(), bytes.end()});
}
OPWRIGHT_INSTANTIATE(echo);

template <typename T>
void unreachable(const Context&, const Tensor&, Tensor*) {
  throw RuntimeError("a kernel was given a layout that it does not take");
}
OPWRIGHT_INSTANTIATE(unreachable);

}  // namespace dialect::kernels
