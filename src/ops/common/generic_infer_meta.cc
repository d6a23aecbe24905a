// The infer_meta functions that belong to no op. Any library's YAML may name them.
#include "ops/common/checks.h"

namespace opwright::infer_meta {

using namespace support;

void UnchangedInferMeta(In x, Out out) { *out = x; }

void UnchangedMultiInferMeta(const MetaTensorList& x, MetaTensorList* out) { *out = x; }

void ElementwiseInferMeta(In x, In y, Out out) {
  *out = MetaTensor(broadcast_shapes(x.shape(), y.shape()), promote(x.dtype(), y.dtype()));
}

void GeneralUnaryGradInferMeta(In a, Out da) { *da = a; }

void GeneralBinaryGradInferMeta(In a, In b, Out da, Out db) {
  *da = a;
  *db = b;
}

void GeneralTernaryGradInferMeta(In a, In b, In c, Out da, Out db, Out dc) {
  GeneralBinaryGradInferMeta(a, b, da, db);
  *dc = c;
}

void GeneralQuaternaryGradInferMeta(In a, In b, In c, In d, Out da, Out db, Out dc, Out dd) {
  GeneralTernaryGradInferMeta(a, b, c, da, db, dc);
  *dd = d;
}

void GeneralQuinaryGradInferMeta(In a, In b, In c, In d, In e, Out da, Out db, Out dc, Out dd,
                                 Out de) {
  GeneralQuaternaryGradInferMeta(a, b, c, d, da, db, dc, dd);
  *de = e;
}

void FloatingGradInferMeta(In x, Out x_grad) {
  expect_floating("x", x);
  *x_grad = x;
}

}  // namespace opwright::infer_meta
