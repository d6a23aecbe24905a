#include "ops/common/broadcast.h"
#include "ops/common/op.h"
#include "ops/common/picks.h"

namespace opwright {
namespace {

enum class Reduce { assign, add, multiply, mean, amax, amin };

Reduce reduce_named(const std::string& name) {
  if (name == "assign") return Reduce::assign;
  if (name == "add") return Reduce::add;
  if (name == "mul" || name == "multiply") return Reduce::multiply;
  if (name == "mean") return Reduce::mean;
  if (name == "amax") return Reduce::amax;
  if (name == "amin") return Reduce::amin;
  throw ValueError("reduce must be 'assign', 'add', 'mul', 'multiply', 'mean', 'amax' or 'amin', ",
                   "but is '", name, "'");
}

}  // namespace

void infer_meta::PutAlongAxisInferMeta(In arr, In indices, In values, int axis,
                                       const std::string& reduce, Out out) {
  TakeAlongAxisInferMeta(arr, indices, axis, out);
  if (!broadcasts_to(values.shape(), indices.shape())) {
    throw ValueError("values has shape ", values.shape(),
                     ", which cannot be broadcast to that of indices, ", indices.shape());
  }
  expect_same_kind("values", values, "arr", arr);
  if (reduce_named(reduce) == Reduce::mean && !is_floating(arr.dtype())) {
    throw NotImplementedError("reduce 'mean' needs floats, but arr is ", arr.dtype());
  }
  *out = arr;
}

void infer_meta::PutAlongAxisGradInferMeta(In arr, In indices, In values, In out_grad, int axis,
                                           const std::string& reduce, Out arr_grad,
                                           Out values_grad) {
  expect_floating("arr", arr);
  expect_floats("out_grad", out_grad, arr.shape());
  PutAlongAxisInferMeta(arr, indices, values, axis, reduce, arr_grad);
  *values_grad = values;
}

namespace kernels {
namespace {

// With no branch, which random data would mispredict.
template <typename T>
T kept_if(bool keeps, T value) {
  const T choices[] = {0, value};
  return choices[keeps];
}

// Divides each picked element by the number of its terms: the values for which `counts` holds, and
// its own if `counts_own` does.
template <typename T, typename Counts, typename CountsOwn>
void divide_among_terms(const Picks& picks, Counts counts, CountsOwn counts_own, T* whole) {
  const int64_t* places = picks.rows.data<int64_t>();
  const int64_t count = picks.rows.numel();
  Tensor tally = Context().zeros({picks.whole.size}, DType::int64);
  int64_t* terms = tally.data<int64_t>();
  for (int64_t k = 0; k < count; ++k) terms[places[k]] += counts(k);
  for (int64_t place = 0; place < picks.whole.size; ++place) {
    whole[place] /= std::max<int64_t>(terms[place] + counts_own(place), 1);
  }
}

template <typename T>
void reduce_picks(const Picks& picks, const Tensor& values, Reduce reduce, bool include_self,
                  Tensor* out) {
  const auto write = [&](auto combine) { write_picks<T>(picks, values, combine, out); };
  const bool is_extreme = reduce == Reduce::amax || reduce == Reduce::amin;
  if (reduce == Reduce::assign || (is_extreme && !include_self)) {
    write([](T, T value) { return value; });
  } else if (!include_self) {
    write([neutral = T(reduce == Reduce::multiply)](T, T) { return neutral; });
  }
  if (is_extreme) {
    write([largest = reduce == Reduce::amax](T best, T value) {
      const T choices[] = {best, value};
      return choices[(largest ? value > best : value < best) | (value != value)];
    });
  } else if (reduce == Reduce::multiply) {
    // Unsigned, so that integers wrap round.
    using Factor = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    write([](Factor a, Factor b) {
      const Factor product = a * b;
      return static_cast<T>(product);
    });
  } else if (reduce != Reduce::assign) {
    add_picks<T>(picks, values, out);
  }
  if constexpr (std::is_floating_point_v<T>) {
    if (reduce != Reduce::mean) return;
    divide_among_terms(
        picks, [](int64_t) { return true; }, [=](int64_t) { return include_self; }, out->data<T>());
  }
}

}  // namespace

template <typename T>
void put_along_axis(const Context& ctx, const Tensor& arr, const Tensor& indices,
                    const Tensor& values, int axis, const std::string& reduce, bool include_self,
                    Tensor* out) {
  const Picks picks = picks_by_element(ctx, arr.shape(), indices, axis);
  ctx.copy(arr, out);
  reduce_picks<T>(picks, broadcast_to(ctx, values, indices.shape()), reduce_named(reduce),
                  include_self, out);
}
OPWRIGHT_INSTANTIATE(put_along_axis);

template <typename T>
void put_along_axis_grad(const Context& ctx, const Tensor& arr, const Tensor& indices,
                         const Tensor& values, const Tensor& out_grad, int axis,
                         const std::string& name, bool include_self, Tensor* arr_grad,
                         Tensor* values_grad) {
  const Reduce reduce = reduce_named(name);
  const Picks picks = picks_by_element(ctx, arr.shape(), indices, axis);
  const Tensor spread = broadcast_to(ctx, values, indices.shape());
  const bool needs_sum = values_grad && values.shape() != indices.shape();
  Tensor left = arr_grad ? *arr_grad : ctx.empty(arr.shape(), dtype_of<T>);
  Tensor taken = values_grad && !needs_sum ? *values_grad : ctx.empty(indices.shape(), dtype_of<T>);
  ctx.copy(out_grad, &left);
  const int64_t count = indices.numel();
  const int64_t* places = picks.rows.data<int64_t>();
  const T *own = arr.data<T>(), *given = spread.data<T>();
  T *grad = left.data<T>(), *shares = taken.data<T>();

  if (reduce == Reduce::assign) {
    for (int64_t k = count; k-- > 0;) shares[k] = std::exchange(grad[places[k]], 0);
  } else if (reduce == Reduce::multiply) {
    // The factors before each, times those after it. A division would fail at zeros.
    Tensor products = ctx.empty(arr.shape(), dtype_of<T>);
    include_self ? ctx.copy(arr, &products) : ctx.fill(1, &products);
    T* before = products.data<T>();
    for (int64_t k = 0; k < count; ++k) {
      shares[k] = std::exchange(before[places[k]], before[places[k]] * given[k]);
    }
    for (int64_t k = count; k-- > 0;) {
      shares[k] *= std::exchange(grad[places[k]], grad[places[k]] * given[k]);
    }
  } else {
    Tensor extremes;
    if (reduce == Reduce::amax || reduce == Reduce::amin) {
      extremes = copy_of(ctx, arr, arr.shape());
      reduce_picks<T>(picks, spread, reduce, include_self, &extremes);
    }
    // A NaN among the terms is always their extreme.
    const auto has_share = [best = extremes ? extremes.data<T>() : nullptr](T term, int64_t place) {
      return !best || ((term == best[place]) | (term != term));
    };
    const auto counts = [&](int64_t k) { return has_share(given[k], places[k]); };
    const auto counts_own = [&](int64_t at) { return include_self && has_share(own[at], at); };
    if (reduce != Reduce::add) divide_among_terms(picks, counts, counts_own, grad);
    for (int64_t k = 0; k < count; ++k) shares[k] = kept_if(counts(k), grad[places[k]]);
    for (int64_t k = 0; extremes && k < count; ++k) {
      grad[places[k]] = kept_if(counts_own(places[k]), grad[places[k]]);
    }
  }
  for (int64_t k = 0; !include_self && k < count; ++k) grad[places[k]] = 0;
  if (needs_sum) ctx.sum_to(taken, values_grad);
}
OPWRIGHT_INSTANTIATE(put_along_axis_grad);

}  // namespace kernels
}  // namespace opwright
