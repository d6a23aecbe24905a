# Batch norm with a relu, and the blocks of a ResNet. Each moves its running statistics in place, as
# batch_norm does: by 1 - momentum, towards the batch's mean and biased variance.

- op : fused_batch_norm_act
  doc : |
    relu(batch_norm(x)) in training, for channels on the last axis.

    `act_type` must be "relu". `saved_variance` is 1 / sqrt(the batch's variance + epsilon), and
    `reserve_space` is None.
  args : (Tensor x, Tensor scale, Tensor bias, Tensor mean, Tensor variance, float momentum, float epsilon, str act_type)
  output : Tensor(out), Tensor(mean_out), Tensor(variance_out), Tensor(saved_mean), Tensor(saved_variance), Tensor(reserve_space)
  infer_meta :
    func : FusedBatchNormActInferMeta
    param : [x, x, scale, bias, mean, variance, epsilon, act_type]
  kernel :
    func : fused_bn_add_activation
    param : [x, x, scale, bias, mean, variance, momentum, epsilon, false]
    data_type : x
  pure : true
  dtypes : floats
  optional : reserve_space
  mutates : mean, variance
  view : (mean -> mean_out), (variance -> variance_out)
  backward : fused_batch_norm_act_grad
  support_dygraph_mode : true

- backward_op : fused_batch_norm_act_grad
  forward : fused_batch_norm_act
  args : (Tensor x, Tensor scale, Tensor bias, Tensor out, Tensor saved_mean, Tensor saved_variance, Tensor reserve_space, Tensor out_grad, float momentum, float epsilon, str act_type)
  output : Tensor(x_grad), Tensor(scale_grad), Tensor(bias_grad)
  composite : |
    x_grad, _, scale_grad, bias_grad = fused_bn_add_activation_grad(
      x, scale, bias, out, saved_mean, saved_variance, reserve_space, out_grad, momentum, epsilon, act_type)
  optional : reserve_space
  output_grads : last_channels_through_statistics(x, saved_mean, saved_variance, saved_mean_grad, saved_variance_grad, x_grad)
  support_dygraph_mode : true

- op : fused_bn_add_activation
  doc : |
    relu(batch_norm(x) + z) in training, for channels on the last axis.

    z has the shape of x. The rest is as in `fused_batch_norm_act`.
  args : (Tensor x, Tensor z, Tensor scale, Tensor bias, Tensor mean, Tensor variance, float momentum, float epsilon, str act_type)
  output : Tensor(out), Tensor(mean_out), Tensor(variance_out), Tensor(saved_mean), Tensor(saved_variance), Tensor(reserve_space)
  infer_meta :
    func : FusedBatchNormActInferMeta
    param : [x, z, scale, bias, mean, variance, epsilon, act_type]
  kernel :
    func : fused_bn_add_activation
    param : [x, z, scale, bias, mean, variance, momentum, epsilon, true]
    data_type : x
  pure : true
  dtypes : floats
  optional : reserve_space
  mutates : mean, variance
  view : (mean -> mean_out), (variance -> variance_out)
  backward : fused_bn_add_activation_grad
  support_dygraph_mode : true

- backward_op : fused_bn_add_activation_grad
  forward : fused_bn_add_activation
  args : (Tensor x, Tensor scale, Tensor bias, Tensor out, Tensor saved_mean, Tensor saved_variance, Tensor reserve_space, Tensor out_grad, float momentum, float epsilon, str act_type)
  output : Tensor(x_grad), Tensor(z_grad), Tensor(scale_grad), Tensor(bias_grad)
  composite : |
    assert act_type == "relu", f"act_type must be 'relu', but is '{act_type}'"
    assert out_grad.shape == out.shape, f"out_grad must have shape {out.shape}, but has {out_grad.shape}"
    z_grad = relu_grad(out, out_grad)
    x_grad, scale_grad, bias_grad = sync_batch_norm_grad(
      x, scale, bias, saved_mean, saved_variance, None, z_grad, momentum, epsilon, "NHWC", False, False, False)
  optional : reserve_space
  output_grads : last_channels_through_statistics(x, saved_mean, saved_variance, saved_mean_grad, saved_variance_grad, x_grad)
  support_dygraph_mode : true

- op : resnet_unit
  doc : |
    relu(batch_norm(conv2d(x)) + a shortcut from z).

    With `has_shortcut`, z has a convolution and a batch norm of its own. Otherwise `fuse_add` adds z as it is.
    Tensors that are not used must be None. In "NHWC", filters are [out channels, height, width, in channels / group].
    A scale, a bias or a statistic has one element for each channel, and may have axes of size 1 around that.

    With `is_test` or `use_global_stats` it normalises by the running statistics, and the saved ones are made
    from those. `act_type` must be "relu", `use_addto` is refused, and `bit_mask` is None.
  args : (Tensor x, Tensor filter_x, Tensor scale_x, Tensor bias_x, Tensor mean_x, Tensor var_x, Tensor z, Tensor filter_z, Tensor scale_z, Tensor bias_z, Tensor mean_z, Tensor var_z, int stride = 1, int stride_z = 1, int padding = 0, int dilation = 1, int group = 1, float momentum = 0.9, float epsilon = 1e-5, str data_format = "NHWC", bool fuse_add = false, bool has_shortcut = false, bool use_global_stats = false, bool is_test = false, bool use_addto = false, str act_type = "relu")
  output : Tensor(out), Tensor(bit_mask), Tensor(conv_x), Tensor(saved_mean_x), Tensor(saved_invstd_x), Tensor(running_mean_x), Tensor(running_var_x), Tensor(conv_z), Tensor(saved_mean_z), Tensor(saved_invstd_z), Tensor(running_mean_z), Tensor(running_var_z)
  infer_meta :
    func : ResnetUnitInferMeta
    param : [x, filter_x, scale_x, bias_x, mean_x, var_x, z, filter_z, scale_z, bias_z, mean_z, var_z, stride, stride_z, padding, dilation, group, epsilon, data_format, fuse_add, has_shortcut, use_addto, act_type]
  kernel :
    func : resnet_unit
    param : [x, filter_x, scale_x, bias_x, mean_x, var_x, z, filter_z, scale_z, bias_z, mean_z, var_z, stride, stride_z, padding, dilation, group, momentum, epsilon, data_format, use_global_stats, is_test]
    data_type : x
  pure : true
  dtypes : floats
  optional : z, filter_z, scale_z, bias_z, mean_z, var_z, bit_mask, conv_z, saved_mean_z, saved_invstd_z, running_mean_z, running_var_z
  mutates : mean_x, var_x, mean_z, var_z
  view : (mean_x -> running_mean_x), (var_x -> running_var_x), (mean_z -> running_mean_z), (var_z -> running_var_z)
  backward : resnet_unit_grad
  support_dygraph_mode : true

- backward_op : resnet_unit_grad
  forward : resnet_unit
  args : (Tensor x, Tensor filter_x, Tensor conv_x, Tensor scale_x, Tensor bias_x, Tensor saved_mean_x, Tensor saved_invstd_x, Tensor z, Tensor filter_z, Tensor conv_z, Tensor scale_z, Tensor bias_z, Tensor saved_mean_z, Tensor saved_invstd_z, Tensor out, Tensor bit_mask, Tensor out_grad, int stride, int stride_z, int padding, int dilation, int group, float momentum, float epsilon, str data_format, bool fuse_add, bool has_shortcut, bool use_global_stats, bool is_test, bool use_addto, str act_type)
  output : Tensor(x_grad), Tensor(filter_x_grad), Tensor(scale_x_grad), Tensor(bias_x_grad), Tensor(z_grad), Tensor(filter_z_grad), Tensor(scale_z_grad), Tensor(bias_z_grad)
  composite : |
    assert act_type == "relu" and not use_addto, "act_type must be 'relu', and use_addto false"
    assert out_grad.shape == out.shape, f"out_grad must have shape {out.shape}, but has {out_grad.shape}"
    frozen = is_test or use_global_stats
    order = [0, 3, 1, 2] if data_format == "NHWC" else [0, 1, 2, 3]
    back = [0, 2, 3, 1] if data_format == "NHWC" else [0, 1, 2, 3]
    before_relu = relu_grad(out, out_grad)
    scale, bias, mean, inverse = [reshape(each, [each.size]) for each in [scale_x, bias_x, saved_mean_x, saved_invstd_x]]
    conv_grad, scale_grad, bias_grad = sync_batch_norm_grad(
      conv_x, scale, bias, mean, inverse, None, before_relu, momentum, epsilon, data_format, frozen, False, False)
    scale_x_grad = reshape(scale_grad, scale_x.shape)
    bias_x_grad = reshape(bias_grad, bias_x.shape)
    x_grad, filter_grad = conv2d_grad(
      x, transpose(filter_x, order), conv_grad, [stride] * 2, [padding] * 2, "EXPLICIT", [dilation] * 2, group, data_format)
    filter_x_grad = transpose(filter_grad, back)
    z_grad = before_relu if fuse_add else None
    filter_z_grad = None
    scale_z_grad = None
    bias_z_grad = None
    if has_shortcut:
      if any([each is None for each in [z, filter_z, conv_z, scale_z, bias_z, saved_mean_z, saved_invstd_z]]):
        raise ValueError("has_shortcut needs z and the tensors of its convolution and batch norm")
      scale, bias, mean, inverse = [reshape(each, [each.size]) for each in [scale_z, bias_z, saved_mean_z, saved_invstd_z]]
      conv_grad, scale_grad, bias_grad = sync_batch_norm_grad(
        conv_z, scale, bias, mean, inverse, None, before_relu, momentum, epsilon, data_format, frozen, False, False)
      scale_z_grad = reshape(scale_grad, scale_z.shape)
      bias_z_grad = reshape(bias_grad, bias_z.shape)
      z_grad, filter_grad = conv2d_grad(
        z, transpose(filter_z, order), conv_grad, [stride_z] * 2, [padding] * 2, "EXPLICIT", [dilation] * 2, group, data_format)
      filter_z_grad = transpose(filter_grad, back)
  optional : z, filter_z, conv_z, scale_z, bias_z, saved_mean_z, saved_invstd_z, bit_mask, z_grad, filter_z_grad, scale_z_grad, bias_z_grad
  output_grads : resnet_unit_through_saved(x, filter_x, conv_x, saved_mean_x, saved_invstd_x, conv_x_grad, saved_mean_x_grad, saved_invstd_x_grad, z, filter_z, conv_z, saved_mean_z, saved_invstd_z, conv_z_grad, saved_mean_z_grad, saved_invstd_z_grad, stride, stride_z, padding, dilation, group, data_format, use_global_stats, is_test, x_grad, filter_x_grad, z_grad, filter_z_grad)
  support_dygraph_mode : true

- op : resnet_basic_block
  doc : |
    Two of `resnet_unit` in a row, of which the second adds x before its relu.

    With `has_shortcut`, x first goes through the third convolution and batch norm. Filters and statistics are as
    in `resnet_unit`, and `trainable_statistics` as in `batch_norm`. With `find_conv_input_max`, the last six results
    are the largest magnitude in each convolution's input and filter. They have no gradient.
  args : (Tensor x, Tensor filter1, Tensor scale1, Tensor bias1, Tensor mean1, Tensor var1, Tensor filter2, Tensor scale2, Tensor bias2, Tensor mean2, Tensor var2, Tensor filter3, Tensor scale3, Tensor bias3, Tensor mean3, Tensor var3, int stride1 = 1, int stride2 = 1, int stride3 = 1, int padding1 = 0, int padding2 = 0, int padding3 = 0, int dilation1 = 1, int dilation2 = 1, int dilation3 = 1, int group = 1, float momentum = 0.9, float epsilon = 1e-5, str data_format = "NCHW", bool has_shortcut = false, bool use_global_stats = false, bool is_test = false, bool trainable_statistics = false, str act_type = "relu", bool find_conv_input_max = true)
  output : Tensor(out), Tensor(conv1), Tensor(saved_mean1), Tensor(saved_invstd1), Tensor(mean1_out), Tensor(var1_out), Tensor(conv2), Tensor(conv2_input), Tensor(saved_mean2), Tensor(saved_invstd2), Tensor(mean2_out), Tensor(var2_out), Tensor(conv3), Tensor(saved_mean3), Tensor(saved_invstd3), Tensor(mean3_out), Tensor(var3_out), Tensor(max_input1), Tensor(max_filter1), Tensor(max_input2), Tensor(max_filter2), Tensor(max_input3), Tensor(max_filter3)
  infer_meta :
    func : ResnetBasicBlockInferMeta
    param : [x, filter1, scale1, bias1, mean1, var1, filter2, scale2, bias2, mean2, var2, filter3, scale3, bias3, mean3, var3, stride1, stride2, stride3, padding1, padding2, padding3, dilation1, dilation2, dilation3, group, epsilon, data_format, has_shortcut, act_type, find_conv_input_max]
  kernel :
    func : resnet_basic_block
    param : [x, filter1, scale1, bias1, mean1, var1, filter2, scale2, bias2, mean2, var2, filter3, scale3, bias3, mean3, var3, stride1, stride2, stride3, padding1, padding2, padding3, dilation1, dilation2, dilation3, group, momentum, epsilon, data_format, use_global_stats, is_test, trainable_statistics]
    data_type : x
  pure : true
  dtypes : floats
  optional : filter3, scale3, bias3, mean3, var3, conv3, saved_mean3, saved_invstd3, mean3_out, var3_out, max_input1, max_filter1, max_input2, max_filter2, max_input3, max_filter3
  mutates : mean1, var1, mean2, var2, mean3, var3
  view : (mean1 -> mean1_out), (var1 -> var1_out), (mean2 -> mean2_out), (var2 -> var2_out), (mean3 -> mean3_out), (var3 -> var3_out)
  backward : resnet_basic_block_grad
  support_dygraph_mode : true

- backward_op : resnet_basic_block_grad
  forward : resnet_basic_block
  args : (Tensor x, Tensor filter1, Tensor conv1, Tensor scale1, Tensor bias1, Tensor saved_mean1, Tensor saved_invstd1, Tensor filter2, Tensor conv2, Tensor conv2_input, Tensor scale2, Tensor bias2, Tensor saved_mean2, Tensor saved_invstd2, Tensor filter3, Tensor conv3, Tensor scale3, Tensor bias3, Tensor saved_mean3, Tensor saved_invstd3, Tensor max_input1, Tensor max_filter1, Tensor max_input2, Tensor max_filter2, Tensor max_input3, Tensor max_filter3, Tensor out, Tensor out_grad, int stride1, int stride2, int stride3, int padding1, int padding2, int padding3, int dilation1, int dilation2, int dilation3, int group, float momentum, float epsilon, str data_format, bool has_shortcut, bool use_global_stats, bool is_test, bool trainable_statistics, str act_type, bool find_conv_input_max)
  output : Tensor(x_grad), Tensor(filter1_grad), Tensor(scale1_grad), Tensor(bias1_grad), Tensor(filter2_grad), Tensor(scale2_grad), Tensor(bias2_grad), Tensor(filter3_grad), Tensor(scale3_grad), Tensor(bias3_grad)
  composite : |
    frozen = use_global_stats or (is_test and not trainable_statistics)
    middle_grad, filter2_grad, scale2_grad, bias2_grad, _, _, _, _ = resnet_unit_grad(
      conv2_input, filter2, conv2, scale2, bias2, saved_mean2, saved_invstd2, None, None, None, None, None, None, None, out, None, out_grad,
      stride2, 1, padding2, dilation2, group, momentum, epsilon, data_format, False, False, frozen, False, False, act_type)
    main_grad, filter1_grad, scale1_grad, bias1_grad, _, _, _, _ = resnet_unit_grad(
      x, filter1, conv1, scale1, bias1, saved_mean1, saved_invstd1, None, None, None, None, None, None, None, conv2_input, None, middle_grad,
      stride1, 1, padding1, dilation1, group, momentum, epsilon, data_format, False, False, frozen, False, False, act_type)
    if has_shortcut:
      shortcut_grad, filter3_grad, scale3_grad, bias3_grad, _, _, _, _ = resnet_unit_grad(
        x, filter3, conv3, scale3, bias3, saved_mean3, saved_invstd3, None, None, None, None, None, None, None, out, None, out_grad,
        stride3, 1, padding3, dilation3, group, momentum, epsilon, data_format, False, False, frozen, False, False, act_type)
    else:
      shortcut_grad = relu_grad(out, out_grad)
      filter3_grad = None
      scale3_grad = None
      bias3_grad = None
    x_grad = main_grad + shortcut_grad
  optional : filter3, conv3, scale3, bias3, saved_mean3, saved_invstd3, max_input1, max_filter1, max_input2, max_filter2, max_input3, max_filter3, filter3_grad, scale3_grad, bias3_grad
  output_grads : resnet_basic_block_through_saved(x, scale1, bias1, conv2_input, conv2_input_grad, filter1, conv1, saved_mean1, saved_invstd1, conv1_grad, saved_mean1_grad, saved_invstd1_grad, filter2, conv2, saved_mean2, saved_invstd2, conv2_grad, saved_mean2_grad, saved_invstd2_grad, filter3, conv3, saved_mean3, saved_invstd3, conv3_grad, saved_mean3_grad, saved_invstd3_grad, stride1, stride2, stride3, padding1, padding2, padding3, dilation1, dilation2, dilation3, group, epsilon, data_format, use_global_stats, is_test, trainable_statistics, x_grad, filter1_grad, scale1_grad, bias1_grad, filter2_grad, filter3_grad)
  support_dygraph_mode : true
