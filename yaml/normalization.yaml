# Normalisation layers. They compute in the dtype of x, and keep float32 statistics for 16-bit x.

- op : layer_norm
  doc : Gives x mean 0 and variance 1 over the axes from `begin_norm_axis` on, then multiplies by
    `scale` and adds `bias`. Those two have the shape of these axes, or are flat.
  args : (Tensor x, Tensor scale, Tensor bias, float epsilon = 1e-5, int begin_norm_axis = 1)
  output : Tensor(out), Tensor(mean), Tensor(variance)
  infer_meta :
    func : LayerNormInferMeta
    spmd_rule : LayerNormInferSpmd
  kernel :
    func : layer_norm
    param : [x, scale, bias, epsilon]
    data_type : x
  pure : true
  dtypes : floats
  optional : scale, bias
  intermediate : mean, variance
  autocast : float32
  backward : layer_norm_grad

- backward_op : layer_norm_grad
  forward : layer_norm
  args : (Tensor x, Tensor scale, Tensor bias, Tensor mean, Tensor variance, Tensor out_grad, float epsilon, int begin_norm_axis)
  output : Tensor(x_grad), Tensor(scale_grad), Tensor(bias_grad)
  infer_meta :
    func : GeneralTernaryGradInferMeta
    param : [x, scale, bias]
    spmd_rule : LayerNormGradInferSpmd
  kernel :
    func : layer_norm_grad
    param : [x, scale, mean, variance, out_grad, epsilon]
    data_type : x
  optional : scale, bias
  no_need_buffer : bias
  composite : layer_norm_grad(x, scale, bias, mean, variance, out_grad, epsilon, begin_norm_axis, x_grad, scale_grad, bias_grad)
  output_grads : layer_norm_through_statistics(x, mean, mean_grad, variance_grad, x_grad)

- op : batch_norm
  doc : Normalises each channel of x, then multiplies by `scale` and adds `bias`. With
    `use_global_stats`, or with `is_test` and no `trainable_statistics`, it normalises by `mean` and
    `variance`, and the saved statistics are zeros. Otherwise it uses the batch's mean and biased
    variance, and moves `mean` and `variance` towards them in place, by 1 - momentum.
    `saved_variance` is 1 / sqrt(the batch's variance + epsilon), and `reserve_space` is None.
  args : (Tensor x, Tensor mean, Tensor variance, Tensor scale, Tensor bias, bool is_test, float momentum, float epsilon, str data_format, bool use_global_stats, bool trainable_statistics)
  output : Tensor(out), Tensor(mean_out), Tensor(variance_out), Tensor(saved_mean), Tensor(saved_variance), Tensor(reserve_space)
  infer_meta :
    func : BatchNormInferMeta
    param : [x, mean, variance, scale, bias, epsilon, data_format]
  kernel :
    func : batch_norm
    data_type : x
  pure : true
  dtypes : floats
  optional : scale, bias, reserve_space
  mutates : mean, variance
  view : (mean -> mean_out), (variance -> variance_out)
  backward : batch_norm_grad

- backward_op : batch_norm_grad
  forward : batch_norm
  args : (Tensor x, Tensor scale, Tensor bias, Tensor mean_out, Tensor variance_out, Tensor saved_mean, Tensor saved_variance, Tensor reserve_space, Tensor out_grad, float momentum, float epsilon, str data_format, bool is_test, bool use_global_stats, bool trainable_statistics)
  output : Tensor(x_grad), Tensor(scale_grad), Tensor(bias_grad)
  infer_meta :
    func : BatchNormGradInferMeta
    param : [x, scale, bias, mean_out, variance_out, saved_mean, saved_variance, out_grad, epsilon, data_format, is_test, use_global_stats, trainable_statistics]
  checks_shapes : true
  kernel :
    func : batch_norm_grad
    param : [x, scale, mean_out, variance_out, saved_mean, saved_variance, out_grad, epsilon, data_format, is_test, use_global_stats, trainable_statistics]
    data_type : x
  optional : scale, bias, mean_out, variance_out, reserve_space
  no_need_buffer : bias, reserve_space
  composite : batch_norm_grad(x, scale, bias, mean_out, variance_out, saved_mean, saved_variance, reserve_space, out_grad, momentum, epsilon, data_format, is_test, use_global_stats, trainable_statistics, x_grad, scale_grad, bias_grad)
  output_grads : batch_norm_through_statistics(x, saved_mean, saved_variance, saved_mean_grad, saved_variance_grad, data_format, is_test, use_global_stats, trainable_statistics, x_grad)

- op : sync_batch_norm_
  doc : batch_norm, whose statistics on sharded tensors are summed over all ranks without gathering
    x. Where it normalises by `mean` and `variance`, the saved statistics are made from those.
  args : (Tensor x, Tensor mean, Tensor variance, Tensor scale, Tensor bias, bool is_test, float momentum, float epsilon, str data_format, bool use_global_stats, bool trainable_statistics)
  output : Tensor(out), Tensor(mean_out), Tensor(variance_out), Tensor(saved_mean), Tensor(saved_variance), Tensor(reserve_space)
  infer_meta :
    func : BatchNormInferMeta
    param : [x, mean, variance, scale, bias, epsilon, data_format]
    spmd_rule : SyncBatchNormInferSpmd
  kernel :
    func : sync_batch_norm
    data_type : x
  pure : true
  dtypes : floats
  optional : scale, bias, reserve_space
  mutates : mean, variance
  inplace : (mean -> mean_out), (variance -> variance_out)
  backward : sync_batch_norm_grad

- backward_op : sync_batch_norm_grad
  forward : sync_batch_norm_
  args : (Tensor x, Tensor scale, Tensor bias, Tensor saved_mean, Tensor saved_variance, Tensor reserve_space, Tensor out_grad, float momentum, float epsilon, str data_format, bool is_test, bool use_global_stats, bool trainable_statistics)
  output : Tensor(x_grad), Tensor(scale_grad), Tensor(bias_grad)
  infer_meta :
    func : SyncBatchNormGradInferMeta
    param : [x, scale, bias, saved_mean, saved_variance, out_grad, epsilon, data_format]
    spmd_rule : SyncBatchNormGradInferSpmd
  checks_shapes : true
  kernel :
    func : sync_batch_norm_grad
    param : [x, scale, saved_mean, saved_variance, out_grad, data_format, is_test, use_global_stats, trainable_statistics]
    data_type : x
  optional : scale, bias, reserve_space
  no_need_buffer : bias, reserve_space
  composite : sync_batch_norm_grad(x, scale, bias, saved_mean, saved_variance, reserve_space, out_grad, momentum, epsilon, data_format, is_test, use_global_stats, trainable_statistics, x_grad, scale_grad, bias_grad)
  output_grads : batch_norm_through_statistics(x, saved_mean, saved_variance, saved_mean_grad, saved_variance_grad, data_format, is_test, use_global_stats, trainable_statistics, x_grad)
