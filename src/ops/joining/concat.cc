#include "opwright/dygraph_functions.h"
#include "opwright/op/concat.h"
#include "opwright/op/stack.h"

namespace opwright::composite {
namespace {

// One op cuts all the pieces, so that the next order joins them in one pass too.
void hand_out(TensorList pieces, const TensorPointers& wanted) {
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i]) *wanted[i] = std::move(pieces[i]);
  }
}

}  // namespace

void concat_grad(const TensorList& x, const Tensor& out_grad, Scalar axis,
                 const TensorPointers& x_grad) {
  IntArray sections;
  for (const Tensor& member : x) sections.push_back(member.dim(axis.to<int64_t>()));
  hand_out(ops::split(out_grad, sections, axis), x_grad);
}

void stack_grad(const TensorList&, const Tensor& out_grad, int axis, const TensorPointers& x_grad) {
  hand_out(ops::unstack(out_grad, axis), x_grad);
}

}  // namespace opwright::composite
