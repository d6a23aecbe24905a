# Dropout with the steps that follow it. For the same seed, each drops the same elements as dropout.

- op : fused_dropout_add
  doc : dropout(x) + y, for x and y of one shape. No mask is stored. The gradient draws it again
    from `seed_offset`, two integers whose sum seeds it.
  args : (Tensor x, Tensor y, Tensor seed_tensor, Scalar p, bool is_test, str mode, int seed = 0, bool fix_seed = false)
  output : Tensor(out), Tensor(seed_offset)
  infer_meta :
    func : FusedDropoutAddInferMeta
    param : [x, y, seed_tensor, p, mode]
    spmd_rule : DropoutInferSpmd
  kernel :
    func : fused_dropout_add
    data_type : x
  dtypes : floats
  optional : seed_tensor
  backward : fused_dropout_add_grad
  support_dygraph_mode : true

- backward_op : fused_dropout_add_grad
  forward : fused_dropout_add
  args : (Tensor seed_offset, Tensor out_grad, Scalar p, bool is_test, str mode, bool fix_seed)
  output : Tensor(x_grad), Tensor(y_grad)
  infer_meta :
    func : FusedDropoutAddGradInferMeta
    param : [seed_offset, out_grad, p, mode]
    spmd_rule : DropoutInferSpmd
  checks_shapes : true
  kernel :
    func : fused_dropout_add_grad
    param : [seed_offset, out_grad, p, is_test, mode]
    data_type : out_grad
  composite : fused_dropout_add_grad(seed_offset, out_grad, p, is_test, mode, fix_seed, x_grad, y_grad)
  support_dygraph_mode : true

- op : fused_bias_dropout_residual_layer_norm
  doc : layer_norm(residual + dropout(x + bias)) over the last axis, with `ln_scale` and `ln_bias`.
    `dropout_implementation` is dropout's `mode`. With `dropout_fix_seed`, `dropout_seed` fixes
    which elements are dropped.
  args : (Tensor x, Tensor residual, Tensor bias, Tensor ln_scale, Tensor ln_bias, float dropout_rate = 0.5f, bool is_test = false, bool dropout_fix_seed = false, int dropout_seed = 1, str dropout_implementation = "downgrade_in_infer", float ln_epsilon = 1e-5)
  output : Tensor(y), Tensor(bias_dropout_residual_out), Tensor(dropout_mask_out), Tensor(ln_mean), Tensor(ln_variance)
  infer_meta :
    func : FusedBiasDropoutResidualLnInferMeta
    param : [x, residual, bias, ln_scale, ln_bias, dropout_rate, dropout_implementation, ln_epsilon]
    spmd_rule : FusedBiasDropoutResidualLnInferSpmd
  kernel :
    func : fused_bias_dropout_residual_layer_norm
    data_type : x
  dtypes : floats
  optional : bias, ln_scale, ln_bias
  intermediate : bias_dropout_residual_out, dropout_mask_out, ln_mean, ln_variance
  autocast : float32
  backward : fused_bias_dropout_residual_layer_norm_grad
  support_dygraph_mode : true

- backward_op : fused_bias_dropout_residual_layer_norm_grad
  forward : fused_bias_dropout_residual_layer_norm
  args : (Tensor x, Tensor residual, Tensor bias, Tensor ln_scale, Tensor ln_bias, Tensor ln_mean, Tensor ln_variance, Tensor bias_dropout_residual_out, Tensor dropout_mask_out, Tensor y_grad, float dropout_rate, bool is_test, bool dropout_fix_seed, int dropout_seed, str dropout_implementation, float ln_epsilon)
  output : Tensor(x_grad), Tensor(residual_grad), Tensor(bias_grad), Tensor(ln_scale_grad), Tensor(ln_bias_grad)
  infer_meta :
    func : FusedBiasDropoutResidualLnGradInferMeta
    param : [x, residual, bias, ln_scale, ln_bias, dropout_mask_out]
    spmd_rule : FusedBiasDropoutResidualLnGradInferSpmd
  kernel :
    func : fused_bias_dropout_residual_layer_norm_grad
    param : [ln_scale, ln_mean, ln_variance, bias_dropout_residual_out, dropout_mask_out, y_grad, dropout_rate, is_test, dropout_implementation, ln_epsilon]
    data_type : y_grad
  optional : bias, ln_scale, ln_bias, bias_grad, ln_scale_grad, ln_bias_grad
  no_need_buffer : x, residual, bias, ln_bias
  composite : fused_bias_dropout_residual_layer_norm_grad(x, residual, bias, ln_scale, ln_bias, ln_mean, ln_variance, bias_dropout_residual_out, dropout_mask_out, y_grad, dropout_rate, is_test, dropout_fix_seed, dropout_seed, dropout_implementation, ln_epsilon, x_grad, residual_grad, bias_grad, ln_scale_grad, ln_bias_grad)
  output_grads : fused_bias_dropout_residual_layer_norm_through_intermediates(bias_dropout_residual_out, dropout_mask_out, ln_mean, bias_dropout_residual_out_grad, ln_mean_grad, ln_variance_grad, dropout_rate, is_test, dropout_implementation, x_grad, residual_grad, bias_grad)
  support_dygraph_mode : true
