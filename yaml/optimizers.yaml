# Optimizer steps and loss scaling.
#
# Under Paddle's signatures only squared_l2_norm can be a formula. The others are kernels, since
# an elementwise formula
# - has only dense inputs, and every step also takes a SelectedRows gradient;
# - broadcasts, and would spread a gradient of the wrong shape over the parameter;
# - promotes, so a float64 learning rate would make the whole step float64;
# - gives all its outputs one shape, and the powers of beta, the flag and the scale have another.
# A formula with `shapes` can do the last, but takes no lists, and writes in place through a copy.
# With a signature of your own a step is a formula: see examples/formulas/optimizers.yaml.
#
# The kernels take each tensor in its own dtype, and convert one block of it at a time.

- op : sgd_
  doc : param -= learning_rate * grad. With a SelectedRows gradient, only its rows are touched.
  args : (Tensor param, Tensor learning_rate, Tensor grad, Tensor master_param, bool multi_precision = false)
  output : Tensor(param_out), Tensor(master_param_out)
  infer_meta :
    func : SgdInferMeta
    spmd_rule : ElementwiseInferSpmd
  kernel :
    func : sgd{dense, dense, dense, dense -> dense, dense},
      sgd{dense, dense, selected_rows, dense -> dense, dense},
      sgd{selected_rows, dense, selected_rows, dense -> selected_rows, dense}
    param : [learning_rate, grad, multi_precision]
    data_type : param
  pure : true
  dtypes : floats
  native_16bit : true
  data_transform :
    skip_transform : learning_rate, grad, master_param
  optional : master_param, master_param_out
  inplace : (param -> param_out), (master_param -> master_param_out)

- op : momentum_
  doc : One step of gradient descent with momentum. regularization_method is "" or "l2_decay".
  args : (Tensor param, Tensor grad, Tensor velocity, Tensor learning_rate, Tensor master_param, float mu, bool use_nesterov = false, str regularization_method = "", float regularization_coeff = 0.0, bool multi_precision = false, float rescale_grad = 1.0)
  output : Tensor(param_out), Tensor(velocity_out), Tensor(master_param_out)
  infer_meta :
    func : MomentumInferMeta
    spmd_rule : ElementwiseInferSpmd
  kernel :
    func : momentum{dense, dense, dense, dense, dense -> dense, dense, dense},
      momentum{dense, selected_rows, dense, dense, dense -> dense, dense, dense}
    param : [grad, learning_rate, mu, use_nesterov, regularization_method, regularization_coeff, multi_precision, rescale_grad]
    data_type : param
  pure : true
  dtypes : floats
  native_16bit : true
  data_transform :
    skip_transform : grad, velocity, learning_rate, master_param
  optional : master_param, master_param_out
  inplace : (param -> param_out), (velocity -> velocity_out), (master_param -> master_param_out)

- op : adagrad_
  doc : One step of Adagrad. With a SelectedRows gradient, only its rows are touched.
  args : (Tensor param, Tensor grad, Tensor moment, Tensor learning_rate, Tensor master_param, float epsilon = 1e-6, bool multi_precision = false)
  output : Tensor(param_out), Tensor(moment_out), Tensor(master_param_out)
  infer_meta :
    func : AdagradInferMeta
    spmd_rule : ElementwiseInferSpmd
  kernel :
    func : adagrad{dense, dense, dense, dense, dense -> dense, dense, dense},
      adagrad{dense, selected_rows, dense, dense, dense -> dense, dense, dense}
    param : [grad, learning_rate, epsilon, multi_precision]
    data_type : param
  pure : true
  dtypes : floats
  native_16bit : true
  data_transform :
    skip_transform : grad, moment, learning_rate, master_param
  optional : master_param, master_param_out
  inplace : (param -> param_out), (moment -> moment_out), (master_param -> master_param_out)

- op : rmsprop_
  doc : One step of RMSProp, with epsilon under the root. Only a centered step uses mean_grad.
  args : (Tensor param, Tensor mean_square, Tensor grad, Tensor moment, Tensor learning_rate, Tensor mean_grad, Tensor master_param, float epsilon = 1e-10, float decay = 0.9, float momentum = 0.0, bool centered = false, bool multi_precision = false)
  output : Tensor(param_out), Tensor(moment_out), Tensor(mean_square_out), Tensor(mean_grad_out), Tensor(master_param_outs)
  infer_meta :
    func : RmspropInferMeta
    spmd_rule : ElementwiseInferSpmd
  kernel :
    func : rmsprop{dense, dense, dense, dense, dense, dense, dense -> dense, dense, dense, dense, dense},
      rmsprop{dense, dense, selected_rows, dense, dense, dense, dense -> dense, dense, dense, dense, dense}
    param : [grad, learning_rate, epsilon, decay, momentum, centered, multi_precision]
    data_type : param
  pure : true
  dtypes : floats
  native_16bit : true
  data_transform :
    skip_transform : mean_square, grad, moment, learning_rate, mean_grad, master_param
  optional : mean_grad, master_param, mean_grad_out, master_param_outs
  inplace : (param -> param_out), (moment -> moment_out), (mean_square -> mean_square_out), (mean_grad -> mean_grad_out), (master_param -> master_param_outs)

- op : adam_
  doc : One step of Adam. beta1_pow and beta2_pow start as beta1 and beta2.
  args : (Tensor param, Tensor grad, Tensor learning_rate, Tensor moment1, Tensor moment2, Tensor moment2_max, Tensor beta1_pow, Tensor beta2_pow, Tensor master_param, Tensor skip_update, Scalar beta1 = 0.9, Scalar beta2 = 0.999, Scalar epsilon = 1e-8, bool lazy_mode = false, int64_t min_row_size_to_use_multithread = 1000, bool multi_precision = false, bool use_global_beta_pow = false, bool amsgrad = false)
  output : Tensor(param_out), Tensor(moment1_out), Tensor(moment2_out), Tensor(moment2_max_out), Tensor(beta1_pow_out), Tensor(beta2_pow_out), Tensor(master_param_out)
  infer_meta :
    func : AdamInferMeta
    param : [param, grad, learning_rate, moment1, moment2, moment2_max, beta1_pow, beta2_pow, master_param, skip_update, beta1, beta2, epsilon, multi_precision, use_global_beta_pow, amsgrad]
    spmd_rule : StandardAdamInferSpmd
  kernel :
    func : adam{dense, dense, dense, dense, dense, dense, dense, dense, dense, dense -> dense, dense, dense, dense, dense, dense, dense},
      adam{dense, selected_rows, dense, dense, dense, dense, dense, dense, dense, dense -> dense, dense, dense, dense, dense, dense, dense}
    param : [grad, learning_rate, beta1_pow, beta2_pow, skip_update, beta1, beta2, epsilon, 1.0, 0.0, false, lazy_mode, min_row_size_to_use_multithread, multi_precision, use_global_beta_pow, amsgrad]
    data_type : param
  pure : true
  dtypes : floats
  native_16bit : true
  data_transform : &adam_transform
    skip_transform : grad, learning_rate, moment1, moment2, moment2_max, beta1_pow, beta2_pow, master_param
  optional : moment2_max, master_param, skip_update, moment2_max_out, master_param_out
  inplace : &adam_writes (param -> param_out), (moment1 -> moment1_out), (moment2 -> moment2_out), (moment2_max -> moment2_max_out), (beta1_pow -> beta1_pow_out), (beta2_pow -> beta2_pow_out), (master_param -> master_param_out)

- op : adamw_
  doc : adam_ at learning_rate * lr_ratio. With with_decay, the weights first shrink by that times coeff.
  args : (Tensor param, Tensor grad, Tensor learning_rate, Tensor moment1, Tensor moment2, Tensor moment2_max, Tensor beta1_pow, Tensor beta2_pow, Tensor master_param, Tensor skip_update, Scalar beta1 = 0.9, Scalar beta2 = 0.999, Scalar epsilon = 1e-8, float lr_ratio = 1.0, float coeff = 0.01, bool with_decay = false, bool lazy_mode = false, int64_t min_row_size_to_use_multithread = 1000, bool multi_precision = false, bool use_global_beta_pow = false, bool amsgrad = false)
  output : Tensor(param_out), Tensor(moment1_out), Tensor(moment2_out), Tensor(moment2_max_out), Tensor(beta1_pow_out), Tensor(beta2_pow_out), Tensor(master_param_out)
  infer_meta :
    func : AdamInferMeta
    param : [param, grad, learning_rate, moment1, moment2, moment2_max, beta1_pow, beta2_pow, master_param, skip_update, beta1, beta2, epsilon, multi_precision, use_global_beta_pow, amsgrad]
    spmd_rule : StandardAdamInferSpmd
  kernel :
    func : adam{dense, dense, dense, dense, dense, dense, dense, dense, dense, dense -> dense, dense, dense, dense, dense, dense, dense},
      adam{dense, selected_rows, dense, dense, dense, dense, dense, dense, dense, dense -> dense, dense, dense, dense, dense, dense, dense}
    param : [grad, learning_rate, beta1_pow, beta2_pow, skip_update, beta1, beta2, epsilon, lr_ratio, coeff, with_decay, lazy_mode, min_row_size_to_use_multithread, multi_precision, use_global_beta_pow, amsgrad]
    data_type : param
  pure : true
  dtypes : floats
  native_16bit : true
  data_transform : *adam_transform
  optional : moment2_max, master_param, skip_update, moment2_max_out, master_param_out
  inplace : *adam_writes

- op : merged_adam_
  doc : adam_ on each member of its lists, which the threads share.
  args : (Tensor[] param, Tensor[] grad, Tensor[] learning_rate, Tensor[] moment1, Tensor[] moment2, Tensor[] moment2_max, Tensor[] beta1_pow, Tensor[] beta2_pow, Tensor[] master_param, Scalar beta1 = 0.9, Scalar beta2 = 0.999, Scalar epsilon = 1e-8, bool multi_precision = false, bool use_global_beta_pow = false, bool amsgrad = false)
  output : Tensor[](param_out){param.size()}, Tensor[](moment1_out){param.size()}, Tensor[](moment2_out){param.size()}, Tensor[](moment2_max_out){moment2_max.size()}, Tensor[](beta1_pow_out){param.size()}, Tensor[](beta2_pow_out){param.size()}, Tensor[](master_param_out){master_param.size()}
  infer_meta :
    func : MergedAdamInferMeta
    spmd_rule : StandardAdamInferSpmd
  kernel :
    func : merged_adam
    param : [grad, learning_rate, beta1_pow, beta2_pow, beta1, beta2, epsilon, multi_precision, use_global_beta_pow, amsgrad]
    data_type : param
  pure : true
  dtypes : floats
  native_16bit : true
  data_transform :
    skip_transform : param, grad, learning_rate, moment1, moment2, moment2_max, beta1_pow, beta2_pow, master_param
  optional : moment2_max, master_param, moment2_max_out, master_param_out
  inplace : *adam_writes

# It also needs two norms of the whole tensor between its two passes.
- op : lamb_
  doc : One step of LAMB. It is as long as learning_rate times the weights' norm, if weight_decay is
    above zero or always_adapt is set, and is otherwise adam_'s.
  args : (Tensor param, Tensor grad, Tensor learning_rate, Tensor moment1, Tensor moment2, Tensor beta1_pow, Tensor beta2_pow, Tensor master_param, Tensor skip_update, float weight_decay, float beta1 = 0.9, float beta2 = 0.999, float epsilon = 1e-6, bool always_adapt = false, bool multi_precision = false)
  output : Tensor(param_out), Tensor(moment1_out), Tensor(moment2_out), Tensor(beta1_pow_out), Tensor(beta2_pow_out), Tensor(master_param_outs)
  infer_meta :
    func : LambInferMeta
    param : [param, grad, learning_rate, moment1, moment2, beta1_pow, beta2_pow, master_param, skip_update, weight_decay, beta1, beta2, epsilon, multi_precision]
    spmd_rule : StandardLambInferSpmd
  kernel :
    func : lamb{dense, dense, dense, dense, dense, dense, dense, dense, dense -> dense, dense, dense, dense, dense, dense},
      lamb{dense, selected_rows, dense, dense, dense, dense, dense, dense, dense -> dense, dense, dense, dense, dense, dense}
    param : [grad, learning_rate, skip_update, weight_decay, beta1, beta2, epsilon, always_adapt, multi_precision]
    data_type : param
  pure : true
  dtypes : floats
  native_16bit : true
  data_transform :
    skip_transform : grad, learning_rate, moment1, moment2, beta1_pow, beta2_pow, master_param
  optional : master_param, skip_update, beta1_pow_out, beta2_pow_out, master_param_outs
  inplace : (param -> param_out), (moment1 -> moment1_out), (moment2 -> moment2_out), (beta1_pow -> beta1_pow_out), (beta2_pow -> beta2_pow_out), (master_param -> master_param_outs)

- op : squared_l2_norm
  doc : The sum of the squares of all elements, with shape [1].
  args : (Tensor x)
  output : Tensor(out)
  shapes : x[...], out[k], k = 1
  formula : sum(x * x, ...) if k == 0 else 0
  autocast : float32
  backward : auto

- op : check_finite_and_unscale_
  doc : Divides each tensor by scale. found_infinite says whether any then holds a NaN or an infinity.
  args : (Tensor[] x, Tensor scale)
  output : Tensor[](out){x.size()}, Tensor(found_infinite)
  infer_meta :
    func : CheckFiniteAndUnscaleInferMeta
    spmd_rule : StandardUnscaleInferSpmd
  kernel :
    func : check_finite_and_unscale
    param : [scale]
    data_type : x
  pure : true
  dtypes : floats
  native_16bit : true
  data_transform :
    skip_transform : x, scale
  inplace : (x -> out)

- op : update_loss_scaling_
  doc : Sets each tensor to zero if found_infinite is true. Unless stop_update is set, it also counts the
    step as good or bad, and after enough of one kind in a row multiplies the scale by that kind's ratio.
  args : (Tensor[] x, Tensor found_infinite, Tensor prev_loss_scaling, Tensor in_good_steps, Tensor in_bad_steps, int incr_every_n_steps, int decr_every_n_nan_or_inf, float incr_ratio, float decr_ratio, Scalar stop_update = false)
  output : Tensor[](out){x.size()}, Tensor(loss_scaling), Tensor(out_good_steps), Tensor(out_bad_steps)
  infer_meta :
    func : UpdateLossScalingInferMeta
    param : [x, found_infinite, prev_loss_scaling, in_good_steps, in_bad_steps, incr_every_n_steps, decr_every_n_nan_or_inf, incr_ratio, decr_ratio]
    spmd_rule : StandardLossScalingInferSpmd
  kernel :
    func : update_loss_scaling
    param : [found_infinite, incr_every_n_steps, decr_every_n_nan_or_inf, incr_ratio, decr_ratio, stop_update]
    data_type : x
  pure : true
  dtypes : floats
  native_16bit : true
  data_transform :
    skip_transform : x, prev_loss_scaling
  inplace : (x -> out), (prev_loss_scaling -> loss_scaling), (in_good_steps -> out_good_steps), (in_bad_steps -> out_bad_steps)
