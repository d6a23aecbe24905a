#include "ops/common/op.h"
#include "ops/common/sparse.h"
#include "ops/sparse_products/sparse_matrices.h"

namespace opwright {

void infer_meta::sparse::MatmulInferMeta(In x, In y, Out out) { *out = product_of(x, y); }

void infer_meta::sparse::MvInferMeta(In x, In vec, Out out) {
  expect_floating("x", x);
  expect_floating("vec", vec);
  if (x.rank() != 2) throw ValueError("x must be a matrix, but has shape ", x.shape());
  expect_shape("vec", vec, {x.dim(1)});
  *out = {{x.dim(0)}, promote(x.dtype(), vec.dtype())};
}

void infer_meta::sparse::AddmmInferMeta(In input, In x, In y, double beta, double alpha, Out out) {
  expect_floating("input", input);
  const MetaTensor product = product_of(x, y);
  if (input.pattern() || !broadcasts_to(input.shape(), product.shape())) {
    expect_shape("input", input, product.shape());
  }
  *out = product.with_dtype(promote(input.dtype(), product.dtype()));
  expect_factor("beta", beta, out->dtype());
  expect_factor("alpha", alpha, out->dtype());
}

namespace kernels {
namespace {

// Finds the pairs of entries that meet in the product of two sparse tensors. It works from the keys
// alone, so that rows and columns with no entries cost nothing.
class Meetings {
 public:
  Meetings(const Tensor& x, const Tensor& y)
      : x_keys_(element_keys(x.meta())),
        y_keys_(element_keys(y.meta())),
        rows_(x.dim(-2)),
        inner_(x.dim(-1)),
        columns_(y.dim(-1)) {}

  // The columns that y uses, in order.
  Keys used_columns() const {
    Keys used = y_columns();
    std::sort(used.begin(), used.end());
    used.erase(std::unique(used.begin(), used.end()), used.end());
    return used;
  }

  // For each entry of y, where its column is among the used ones.
  Keys slots_in(const Keys& used) const {
    Keys slots = y_columns();
    for (int64_t& slot : slots) slot = position_of(used, slot);
    return slots;
  }

  // For each row of x, calls start(key), then meet(entry of x, entry of y) for each of its pairs,
  // then finish(key). The key is that of the row's first column in the product.
  template <typename Start, typename Meet, typename Finish>
  void visit(const Start& start, const Meet& meet, const Finish& finish) const {
    for (size_t i = 0; i < x_keys_.size();) {
      const int64_t row = x_keys_[i] / inner_;
      start(row * columns_);
      for (; i < x_keys_.size() && x_keys_[i] / inner_ == row; ++i) {
        const int64_t first = (row / rows_ * inner_ + x_keys_[i] % inner_) * columns_;
        size_t j = position_of(y_keys_, first);
        for (; j < y_keys_.size() && y_keys_[j] < first + columns_; ++j) meet(i, j);
      }
      finish(row * columns_);
    }
  }

  static size_t position_of(const Keys& sorted, int64_t key) {
    return std::lower_bound(sorted.begin(), sorted.end(), key) - sorted.begin();
  }

 private:
  Keys y_columns() const {
    Keys columns = y_keys_;
    for (int64_t& key : columns) key %= columns_;
    return columns;
  }

  const Keys x_keys_, y_keys_;
  const int64_t rows_, inner_, columns_;
};

// Appends the entries of alpha * x @ y in order.
template <typename T>
void append_product(T alpha, const Tensor& x, const Tensor& y, Keys* keys, std::vector<T>* values) {
  const Meetings meetings(x, y);
  const Keys used = meetings.used_columns();
  const Keys slots = meetings.slots_in(used);
  const T* left = x.values().data<T>();
  const T* right = y.values().data<T>();
  std::vector<double> sums(used.size());
  std::vector<bool> is_touched(used.size());
  Keys touched;
  meetings.visit([&](int64_t) { touched.clear(); },
                 [&](size_t i, size_t j) {
                   if (!is_touched[slots[j]]) touched.push_back(slots[j]);
                   is_touched[slots[j]] = true;
                   sums[slots[j]] += left[i] * right[j];
                 },
                 [&](int64_t row_key) {
                   std::sort(touched.begin(), touched.end());
                   for (const int64_t slot : touched) {
                     keys->push_back(row_key + used[slot]);
                     values->push_back(alpha * std::exchange(sums[slot], 0));
                     is_touched[slot] = false;
                   }
                 });
}

template <typename T>
void sparse_product_grad(const Context& ctx, T alpha, const Tensor& x, const Tensor& y,
                         const Tensor& out_grad, Tensor* x_grad, Tensor* y_grad) {
  const Meetings meetings(x, y);
  const Keys used = meetings.used_columns();
  const Keys slots = meetings.slots_in(used);
  const Keys grad_keys = element_keys(out_grad.meta());
  const T* left = x.values().data<T>();
  const T* right = y.values().data<T>();
  const T* incoming = out_grad.values().data<T>();
  const auto totals_for = [&](const Tensor* grad) {
    return grad ? ctx.zeros({grad->values().numel()}, DType::float64) : Tensor();
  };
  Tensor left_totals = totals_for(x_grad), right_totals = totals_for(y_grad);
  double* left_grad = x_grad ? left_totals.data<double>() : nullptr;
  double* right_grad = y_grad ? right_totals.data<double>() : nullptr;
  // The current row of out_grad, by slot. Null where it stores nothing.
  std::vector<const T*> row(used.size());
  Keys touched;
  meetings.visit(
      [&](int64_t row_key) {
        size_t at = Meetings::position_of(grad_keys, row_key);
        for (; at < grad_keys.size() && grad_keys[at] < row_key + y.dim(-1); ++at) {
          const size_t slot = Meetings::position_of(used, grad_keys[at] - row_key);
          if (slot == used.size() || used[slot] != grad_keys[at] - row_key) continue;
          row[slot] = incoming + at;
          touched.push_back(slot);
        }
      },
      [&](size_t i, size_t j) {
        const T* grad = row[slots[j]];
        if (grad && left_grad) left_grad[i] += alpha * *grad * right[j];
        if (grad && right_grad) right_grad[j] += alpha * *grad * left[i];
      },
      [&](int64_t) {
        for (const int64_t slot : touched) row[slot] = nullptr;
        touched.clear();
      });
  if (x_grad) store_values(ctx, left_totals, x_grad);
  if (y_grad) store_values(ctx, right_totals, y_grad);
}

int64_t width_of(const Tensor& dense) { return dense.rank() == 1 ? 1 : dense.dim(-1); }

template <typename T>
void dense_product(T alpha, const Tensor& x, const Tensor& y, Tensor* out) {
  SparseMatrices(x.meta()).multiply(alpha, x.values().data<T>(), y.data<T>(), width_of(y),
                                    out->data<T>());
}

template <typename T>
void product_grad(const Context& ctx, T alpha, const Tensor& x, const Tensor& y,
                  const Tensor& out_grad, Tensor* x_grad, Tensor* y_grad) {
  if (!x_grad && !y_grad) return;
  if (y.pattern()) return sparse_product_grad(ctx, alpha, x, y, out_grad, x_grad, y_grad);
  const SparseMatrices matrices(x.meta());
  const T* incoming = out_grad.data<T>();
  if (x_grad) {
    matrices.sample(alpha, incoming, y.data<T>(), width_of(y), x_grad->values().data<T>());
  }
  if (y_grad) {
    matrices.multiply_transposed(alpha, x.values().data<T>(), incoming, width_of(y),
                                 y_grad->data<T>());
  }
}

template <typename T>
Tensor as_tensor(const std::vector<T>& values) {
  return Tensor::from_values({static_cast<int64_t>(values.size())}, values);
}

// Zero, and not NaN, where a factor of zero meets a value that is not finite.
template <typename T>
T weighted(double factor, T value) {
  return factor == 0 ? 0 : static_cast<T>(factor) * value;
}

}  // namespace

template <typename T>
void sparse_matmul(const Context&, const Tensor& x, const Tensor& y, Tensor* out) {
  if (!y.pattern()) return dense_product<T>(1, x, y, out);
  Keys keys;
  std::vector<T> values;
  append_product<T>(1, x, y, &keys, &values);
  Shape shape = x.shape();
  shape.back() = y.dim(-1);
  const Pattern pattern(x.layout(), shape, std::move(keys), x.pattern().index_dtype());
  *out = Tensor::sparse(pattern, as_tensor(values));
}
OPWRIGHT_INSTANTIATE(sparse_matmul);

template <typename T>
void sparse_matmul_grad(const Context& ctx, const Tensor& x, const Tensor& y,
                        const Tensor& out_grad, Tensor* x_grad, Tensor* y_grad) {
  product_grad<T>(ctx, 1, x, y, out_grad, x_grad, y_grad);
}
OPWRIGHT_INSTANTIATE(sparse_matmul_grad);

template <typename T>
void sparse_addmm(const Context& ctx, const Tensor& input, const Tensor& x, const Tensor& y,
                  double beta, double alpha, Tensor* out) {
  if (y.pattern()) {
    Keys keys = element_keys(input.meta());
    const T* added = input.values().data<T>();
    std::vector<T> values(added, added + keys.size());
    for (T& value : values) value = weighted(beta, value);
    append_product<T>(alpha, x, y, &keys, &values);
    *out = assemble(ctx, x.layout(), input.shape(), keys, as_tensor(values),
                    x.pattern().index_dtype());
    return;
  }
  dense_product<T>(alpha, x, y, out);
  Tensor spread = input;
  if (input.shape() != out->shape()) {
    spread = ctx.empty(out->shape(), dtype_of<T>);
    ctx.copy(input, &spread);
  }
  const T* added = spread.data<T>();
  T* sums = out->data<T>();
  parallel_for(out->numel(), grain_for(1), [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) sums[i] += weighted(beta, added[i]);
  });
}
OPWRIGHT_INSTANTIATE(sparse_addmm);

template <typename T>
void sparse_addmm_grad(const Context& ctx, const Tensor& x, const Tensor& y, const Tensor& out_grad,
                       double alpha, double beta, Tensor* input_grad, Tensor* x_grad,
                       Tensor* y_grad) {
  product_grad<T>(ctx, alpha, x, y, out_grad, x_grad, y_grad);
  if (!input_grad) return;
  Tensor values = y.pattern() ? input_grad->values() : *input_grad;
  if (y.pattern()) {
    store_values(ctx, values_on(ctx, out_grad, input_grad->meta()), input_grad);
  } else {
    ctx.sum_to(out_grad, input_grad);
  }
  T* first = values.data<T>();
  std::transform(first, first + values.numel(), first, [=](T sum) { return weighted(beta, sum); });
}
OPWRIGHT_INSTANTIATE(sparse_addmm_grad);

}  // namespace kernels
}  // namespace opwright
