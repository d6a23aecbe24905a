#include "ops/common/sparse.h"
#include "ops/optimizers/step_checks.h"
#include "ops/optimizers/update.h"

namespace opwright {
using namespace optimizers;
namespace {

template <typename T>
struct SgdRule {
  void operator()(T& weight, T grad) const { weight -= rate * grad; }

  T rate;
};

Keys positions_among(const Keys& stored, Keys rows) {
  for (int64_t& row : rows) {
    const auto at = std::lower_bound(stored.begin(), stored.end(), row);
    if (at == stored.end() || *at != row) throw IndexError("param does not store the row ", row);
    row = at - stored.begin();
  }
  return rows;
}

}  // namespace

void infer_meta::SgdInferMeta(In param, In learning_rate, In grad, In master_param,
                              bool multi_precision, Out param_out, Out master_param_out) {
  if (master_param && param.layout() != Layout::dense) {
    throw NotImplementedError("a sparse param cannot have master weights");
  }
  expect_step(param, grad, learning_rate, master_param, multi_precision);
  *param_out = param;
  *master_param_out = master_param;
}

namespace kernels {

template <typename T>
void sgd(const Context&, const Tensor& learning_rate, const Tensor& grad, bool multi_precision,
         Tensor* param, Tensor* master) {
  Update update(grad, OtherRows::are_skipped, param, multi_precision ? master : nullptr, {});
  Keys positions;
  if (param->pattern()) {
    positions = positions_among(param->pattern().keys(), grad.pattern().keys());
    update.place_rows(&positions);
  }
  update.apply<0>(SgdRule<Real<T>>{Real<T>(number_in(learning_rate))});
}
OPWRIGHT_INSTANTIATE(sgd);

}  // namespace kernels
}  // namespace opwright
