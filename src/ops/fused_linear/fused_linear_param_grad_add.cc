#include "ops/common/fused.h"

#include <cmath>

#include "ops/random/dropout.h"
#include "ops/common/numbers.h"
#include "opwright/op/dropout.h"
#include "opwright/op/fused_bias_dropout_residual_layer_norm.h"
#include "opwright/op/fused_dot_product_attention.h"
#include "opwright/op/fused_dropout_add.h"
#include "opwright/op/fused_gemm_epilogue.h"
#include "opwright/op/fused_linear_param_grad_add.h"
#include "opwright/op/fused_rotary_position_embedding.h"

namespace opwright::infer_meta {
namespace {

using In = const MetaTensor&;
using Out = MetaTensor*;
using Names = const char* const (&)[3];

void expect_floats(const char* argument, In tensor, const Shape& shape) {
  if (!tensor) return;
  expect_floating(argument, tensor);
  expect_shape(argument, tensor, shape);
}

void expect_rank(const char* argument, In tensor, int64_t rank, bool or_more = false) {
  expect_floating(argument, tensor);
  if (tensor.rank() == rank || (or_more && tensor.rank() > rank)) return;
  throw ValueError(argument, " must have ", rank, or_more ? " or more" : "",
                   " axes, but has shape ", tensor.shape());
}

void expect_dtype(const char* argument, In tensor, DType dtype) {
  if (tensor && tensor.dtype() != dtype) {
    throw TypeError(argument, " must be ", dtype, ", but is ", tensor.dtype());
  }
}

void expect_both_or_neither(const char* first_name, In first, const char* second_name, In second) {
  if (first.defined() == second.defined()) return;
  throw ValueError(first_name, " and ", second_name, " must be given together, but ",
                   first ? second_name : first_name, " is None");
}

Shape product_shape(In x, In y, bool trans_x, bool trans_y) {
  expect_rank("x", x, 2, true);
  expect_rank("y", y, 2);
  if (x.dim(trans_x ? 0 : -1) != y.dim(trans_y ? 1 : 0)) {
    throw ValueError("the ", trans_x ? "first" : "last", " axis of x must match the ",
                     trans_y ? "last" : "first", " of y, but their shapes are ", x.shape(), " and ",
                     y.shape());
  }
  Shape shape(x.shape().begin() + trans_x, x.shape().end() - !trans_x);
  shape.push_back(y.dim(trans_y ? 0 : 1));
  return shape;
}

void check_rotary(Names names, In q, In k, In v, In sin, In cos, In position_ids, bool time_major,
                  double base) {
  expect_rank(names[0], q, 4);
  const int64_t batch = q.dim(time_major ? 1 : 0);
  const int64_t length = q.dim(time_major ? 0 : 1);
  const int64_t size = q.dim(3);
  if (size % 2) throw ValueError(names[0], " must have an even head size, but has ", size);
  for (const auto& [name, other] : {std::pair{names[1], &k}, std::pair{names[2], &v}}) {
    if (!*other) continue;
    expect_rank(name, *other, 4);
    expect_shape(name, *other, {q.dim(0), q.dim(1), other->dim(2), size});
  }
  if (position_ids) {
    expect_indices("position_ids", position_ids);
    expect_shape("position_ids", position_ids, {batch, length});
  }
  expect_both_or_neither("sin", sin, "cos", cos);
  if (!sin) {
    if (base > 0 && std::isfinite(base)) return;
    throw ValueError("rotary_emb_base must be positive and finite, but is ", base);
  }
  expect_floating("sin", sin);
  const bool fits =
      sin.rank() == 2 ||
      (sin.rank() == 4 && (sin.dim(0) == 1 || sin.dim(0) == batch) && sin.dim(2) == 1);
  if (!fits || sin.dim(-1) != size) {
    throw ValueError("sin must have shape [positions, ", size, "] or [1 or ", batch,
                     ", positions, 1, ", size, "], but has ", sin.shape());
  }
  expect_floats("cos", cos, sin.shape());
  if (!position_ids && sin.dim(sin.rank() == 4) < length) {
    throw ValueError("sin must cover ", length, " positions, but has shape ", sin.shape());
  }
}

void check_attention_bias(In bias, const std::string& type, const Shape& scores) {
  if (type != "none" && type != "pre_scale_bias" && type != "post_scale_bias") {
    throw ValueError(
        "bias_type_str must be 'none', 'pre_scale_bias' or 'post_scale_bias', but is '", type, "'");
  }
  if (!bias) return;
  if (type == "none") throw ValueError("bias is given, so bias_type_str cannot be 'none'");
  expect_floating("bias", bias);
  if (!broadcasts_to(bias.shape(), scores)) {
    throw ValueError("bias must broadcast to ", scores, ", but has shape ", bias.shape());
  }
}

}  // namespace

void FusedGemmEpilogueInferMeta(In x, In y, In bias, bool trans_x, bool trans_y,
                                const std::string& activation, Out out, Out reserve_space) {
  const Shape shape = product_shape(x, y, trans_x, trans_y);
  expect_floats("bias", bias, {shape.back()});
  *out = MetaTensor(shape, promote(promote(x.dtype(), y.dtype()), bias.dtype()));
  if (support::activation_named(activation) != support::Activation::none) *reserve_space = *out;
}

void FusedGemmEpilogueGradInferMeta(In x, In y, In reserve_space, In out_grad, bool trans_x,
                                    bool trans_y, const std::string& activation, Out x_grad,
                                    Out y_grad, Out bias_grad) {
  const Shape shape = product_shape(x, y, trans_x, trans_y);
  expect_floats("out_grad", out_grad, shape);
  expect_floats("reserve_space", reserve_space, shape);
  if (support::activation_named(activation) != support::Activation::none && !reserve_space) {
    throw TypeError("reserve_space must be a tensor for '", activation, "', but is None");
  }
  *x_grad = x;
  *y_grad = y;
  *bias_grad = MetaTensor({shape.back()}, out_grad.dtype());
}

void FusedLinearParamGradAddInferMeta(In x, In dout, In dweight, In dbias, bool multi_precision,
                                      bool has_bias, Out dweight_out, Out dbias_out) {
  expect_rank("x", x, 1, true);
  expect_rank("dout", dout, 1, true);
  if (support::as_matrix(x.shape(), false)[0] != support::as_matrix(dout.shape(), false)[0]) {
    throw ValueError("x and dout must have as many rows, but have shapes ", x.shape(), " and ",
                     dout.shape());
  }
  const DType dtype = multi_precision ? widened(dout.dtype()) : dout.dtype();
  *dweight_out = MetaTensor({x.dim(-1), dout.dim(-1)}, dtype);
  expect_dtype("dweight", dweight, dtype);
  expect_floats("dweight", dweight, dweight_out->shape());
  if (!has_bias) return;
  *dbias_out = MetaTensor({dout.dim(-1)}, dtype);
  expect_dtype("dbias", dbias, dtype);
  expect_floats("dbias", dbias, dbias_out->shape());
}

void FusedDropoutAddInferMeta(In x, In y, In seed_tensor, Scalar p, const std::string& mode,
                              Out out, Out seed_offset) {
  expect_floating("x", x);
  expect_floats("y", y, x.shape());
  MetaTensor mask;
  DropoutInferMeta(x, seed_tensor, p, mode, out, &mask);
  *seed_offset = MetaTensor({2}, DType::int64);
}

void FusedDropoutAddGradInferMeta(In seed_offset, In out_grad, Scalar p, const std::string& mode,
                                  Out x_grad, Out y_grad) {
  support::dropout_factor(p, false, mode);
  expect_dtype("seed_offset", seed_offset, DType::int64);
  expect_shape("seed_offset", seed_offset, {2});
  *x_grad = *y_grad = out_grad;
}

void FusedBiasDropoutResidualLnInferMeta(In x, In residual, In bias, In ln_scale, In ln_bias,
                                         double rate, const std::string& mode, double epsilon,
                                         Out y, Out sum, Out mask, Out mean, Out variance) {
  expect_rank("x", x, 1, true);
  expect_floats("residual", residual, x.shape());
  expect_floats("bias", bias, {x.dim(-1)});
  expect_floats("ln_scale", ln_scale, {x.dim(-1)});
  expect_floats("ln_bias", ln_bias, {x.dim(-1)});
  support::expect_probability("dropout_rate", rate);
  support::dropout_factor(rate, false, mode, "dropout_implementation");
  if (!(epsilon >= 0)) throw ValueError("ln_epsilon must be at least 0, but is ", epsilon);
  *y = x;
  // The gradient normalises the sum again, so that is kept as precise as its statistics.
  *sum = x.with_dtype(widened(x.dtype()));
  *mask = MetaTensor(x.shape(), DType::uint8);
  *mean = *variance = MetaTensor({support::as_matrix(x.shape(), false)[0]}, widened(x.dtype()));
}

void FusedBiasDropoutResidualLnGradInferMeta(In x, In residual, In bias, In ln_scale, In ln_bias,
                                             In mask, Out x_grad, Out residual_grad, Out bias_grad,
                                             Out ln_scale_grad, Out ln_bias_grad) {
  expect_dtype("dropout_mask_out", mask, DType::uint8);
  *x_grad = x;
  *residual_grad = residual;
  *bias_grad = bias;
  *ln_scale_grad = ln_scale;
  *ln_bias_grad = ln_bias;
}

void FusedRopeInferMeta(In q, In k, In v, In sin, In cos, In position_ids, bool time_major,
                        double base, Out out_q, Out out_k, Out out_v) {
  check_rotary({"q", "k", "v"}, q, k, v, sin, cos, position_ids, time_major, base);
  *out_q = q;
  if (k) *out_k = MetaTensor(k.shape(), q.dtype());
  if (v) *out_v = MetaTensor(v.shape(), q.dtype());
}

void FusedRopeGradInferMeta(In sin, In cos, In position_ids, In out_q_grad, In out_k_grad,
                            In out_v_grad, bool time_major, double base, Out q_grad, Out k_grad,
                            Out v_grad) {
  check_rotary({"out_q_grad", "out_k_grad", "out_v_grad"}, out_q_grad, out_k_grad, out_v_grad, sin,
               cos, position_ids, time_major, base);
  *q_grad = out_q_grad;
  *k_grad = out_k_grad;
  *v_grad = out_v_grad;
}

void FusedDotProductAttentionInferMeta(In q, In k, In v, In bias, In cu_seqlen_q, In cu_seqlen_kv,
                                       double scaling_factor, double dropout_probability,
                                       const std::string& mask_type, const std::string& bias_type,
                                       Out out, Out softmax_out, Out rng_state) {
  expect_rank("q", q, 4);
  expect_rank("k", k, 4);
  expect_rank("v", v, 4);
  const int64_t batch = q.dim(0);
  const int64_t heads = q.dim(2);
  expect_shape("k", k, {batch, k.dim(1), k.dim(2), q.dim(3)});
  expect_shape("v", v, {batch, k.dim(1), k.dim(2), v.dim(3)});
  if (k.dim(2) ? heads % k.dim(2) : heads) {
    throw ValueError("the heads of q must be a multiple of the ", k.dim(2), " of k, but are ",
                     heads);
  }
  support::expect_factor("scaling_factor", scaling_factor,
                         promote(q.dtype(), promote(k.dtype(), v.dtype())));
  support::expect_probability("dropout_probability", dropout_probability);
  check_attention_bias(bias, bias_type, {batch, heads, q.dim(1), k.dim(1)});
  expect_both_or_neither("cu_seqlen_q", cu_seqlen_q, "cu_seqlen_kv", cu_seqlen_kv);
  if (support::AttentionMask(mask_type).padded && !cu_seqlen_q) {
    throw ValueError("the mask '", mask_type, "' needs cu_seqlen_q and cu_seqlen_kv");
  }
  if (cu_seqlen_q) {
    expect_indices("cu_seqlen_q", cu_seqlen_q);
    expect_indices("cu_seqlen_kv", cu_seqlen_kv);
    expect_shape("cu_seqlen_q", cu_seqlen_q, {batch + 1});
    expect_shape("cu_seqlen_kv", cu_seqlen_kv, {batch + 1});
  }
  *out = MetaTensor({batch, q.dim(1), heads, v.dim(3)}, q.dtype());
  *softmax_out = MetaTensor({batch, heads, q.dim(1), 1}, widened(q.dtype()));
  *rng_state = MetaTensor({2}, DType::int64);
}

void FusedDotProductAttentionGradInferMeta(In q, In k, In v, In bias, In rng_state, Out q_grad,
                                           Out k_grad, Out v_grad, Out bias_grad) {
  expect_dtype("rng_state", rng_state, DType::int64);
  *q_grad = q;
  *k_grad = k;
  *v_grad = v;
  *bias_grad = bias;
}

}  // namespace opwright::infer_meta
