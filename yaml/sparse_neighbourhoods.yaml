# Layers over the stored sites of a COO tensor [batch, depth, height, width, channels], or of one
# with no depth. Its channels are dense.
#
# A rule says that one position of the window takes one stored site of x to one of the output.
# `rulebook` has a column (position, site of x, site of out) for each, ordered by position, and
# `counter` has the number of rules for each position.

- op : conv3d
  doc : Convolves x with a `kernel` of shape [depth, height, width, in / groups, out], with no depth
    for a 4-d x. The result stores each site whose window holds a stored site of x. With `subm` it
    stores exactly x's sites, with the window centred on each, and `paddings` and `strides` have no
    effect. Nor has `key`.
  args : (Tensor x, Tensor kernel, int[] paddings, int[] dilations, int[] strides, int groups, bool subm, str key = "")
  output : Tensor(out), Tensor(rulebook), Tensor(counter)
  infer_meta :
    func : sparse::Conv3dInferMeta
    param : [x, kernel, paddings, dilations, strides, groups, subm]
  kernel :
    func : sparse_conv3d{sparse_coo, dense -> sparse_coo, dense, dense}
    param : [x, kernel, paddings, dilations, strides, groups, subm]
  pure : true
  dtypes : floats
  intermediate : rulebook, counter
  autocast : low
  backward : conv3d_grad

- backward_op : conv3d_grad
  forward : conv3d
  args : (Tensor x, Tensor kernel, Tensor out, Tensor rulebook, Tensor counter, Tensor out_grad, int[] paddings, int[] dilations, int[] strides, int groups, bool subm, str key)
  output : Tensor(x_grad), Tensor(kernel_grad)
  infer_meta :
    func : sparse::Conv3dGradInferMeta
    param : [x, kernel, out, rulebook, counter]
  kernel :
    func : sparse_conv3d_grad{sparse_coo, dense, sparse_coo, dense, dense, sparse_coo -> sparse_coo, dense}
    param : [x, kernel, out, rulebook, counter, out_grad, groups]
  no_need_buffer : out

- op : maxpool
  doc : The largest stored value in each window that holds a stored site. At a tie, the first gets
    the gradient.
  args : (Tensor x, int[] kernel_sizes, int[] paddings, int[] dilations, int[] strides)
  output : Tensor(out), Tensor(rulebook), Tensor(counter)
  infer_meta :
    func : sparse::MaxpoolInferMeta
  kernel :
    func : sparse_maxpool{sparse_coo -> sparse_coo, dense, dense}
  pure : true
  dtypes : floats
  intermediate : rulebook, counter
  backward : maxpool_grad

- backward_op : maxpool_grad
  forward : maxpool
  args : (Tensor x, Tensor rulebook, Tensor counter, Tensor out, Tensor out_grad, int[] kernel_sizes)
  output : Tensor(x_grad)
  infer_meta :
    func : sparse::MaxpoolGradInferMeta
    param : [x, rulebook, counter, out, kernel_sizes]
  kernel :
    func : sparse_maxpool_grad{sparse_coo, dense, dense, sparse_coo, sparse_coo -> sparse_coo}
    param : [x, rulebook, counter, out, out_grad]

- op : batch_norm_
  doc : batch_norm of x's values, so the statistics are those of the stored sites alone.
  args : (Tensor x, Tensor mean, Tensor variance, Tensor scale, Tensor bias, bool is_test, float momentum, float epsilon, str data_format, bool use_global_stats, bool trainable_statistics)
  output : Tensor(out), Tensor(mean_out), Tensor(variance_out), Tensor(saved_mean), Tensor(saved_variance), Tensor(reserve_space)
  infer_meta :
    func : sparse::BatchNormInferMeta
    param : [x, mean, variance, scale, bias, epsilon, data_format]
  kernel :
    func : sparse_batch_norm{sparse_coo, dense, dense, dense, dense -> sparse_coo, dense, dense, dense, dense, dense}
    data_type : x
  pure : true
  dtypes : floats
  optional : reserve_space
  mutates : mean, variance
  inplace : (mean -> mean_out), (variance -> variance_out)
  backward : batch_norm_grad

- backward_op : batch_norm_grad
  forward : batch_norm_
  args : (Tensor x, Tensor scale, Tensor bias, Tensor mean_out, Tensor variance_out, Tensor saved_mean, Tensor saved_variance, Tensor reserve_space, Tensor out_grad, float momentum, float epsilon, str data_format, bool is_test, bool use_global_stats, bool trainable_statistics)
  output : Tensor(x_grad), Tensor(scale_grad), Tensor(bias_grad)
  infer_meta :
    func : sparse::BatchNormGradInferMeta
    param : [x, scale, bias, mean_out, variance_out, saved_mean, saved_variance, out_grad, epsilon, data_format, is_test, use_global_stats, trainable_statistics]
  checks_shapes : true
  kernel :
    func : sparse_batch_norm_grad{sparse_coo, dense, dense, dense, dense, dense, dense, dense, sparse_coo -> sparse_coo, dense, dense}
    param : [x, scale, mean_out, variance_out, saved_mean, saved_variance, out_grad, epsilon, data_format, is_test, use_global_stats, trainable_statistics]
    data_type : x
  optional : mean_out, variance_out, reserve_space
  no_need_buffer : bias, reserve_space
