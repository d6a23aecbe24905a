# Pooling. Padding is as in convolution.yaml. With `adaptive`, kernel_size is the output's size, and
# with `global_pooling` that size is one; neither has strides or padding. `ceil_mode` adds a last
# window that hangs over the edge, if it starts on the input.

- op : pool2d
  doc : The largest element ("max") or the mean ("avg") of each window on a batch of images, "NCHW"
    or "NHWC". An `exclusive` mean does not count the padding.
  args : (Tensor x, IntArray kernel_size, int[] strides, int[] paddings, bool ceil_mode, bool exclusive, str data_format, str pooling_type, bool global_pooling, bool adaptive, str padding_algorithm)
  output : Tensor(out)
  infer_meta :
    func : Pool2DInferMeta
  kernel :
    func : pool2d
  pure : true
  dtypes : floats
  backward : pool2d_grad

- backward_op : pool2d_grad
  forward : pool2d
  args : (Tensor x, Tensor out, Tensor out_grad, IntArray kernel_size, int[] strides, int[] paddings, bool ceil_mode, bool exclusive, str data_format, str pooling_type, bool global_pooling, bool adaptive, str padding_algorithm)
  output : Tensor(x_grad)
  infer_meta :
    func : FloatingGradInferMeta
    param : [x]
  kernel :
    func : pool2d_grad
    param : [x, out_grad, kernel_size, strides, paddings, ceil_mode, exclusive, data_format, pooling_type, global_pooling, adaptive, padding_algorithm]
  no_need_buffer : out
  zero_grad : x
  backward : pool2d_double_grad

- backward_op : pool2d_double_grad
  forward : pool2d_grad (Tensor x, Tensor out, Tensor grad_out, IntArray kernel_size, int[] strides, int[] paddings, bool ceil_mode, bool exclusive, str data_format, str pooling_type, bool global_pooling, bool adaptive, str padding_algorithm) -> Tensor(grad_x)
  args : (Tensor x, Tensor grad_x_grad, IntArray kernel_size, int[] strides, int[] paddings, bool ceil_mode, bool exclusive, str data_format, str pooling_type, bool global_pooling, bool adaptive, str padding_algorithm)
  output : Tensor(grad_out_grad)
  infer_meta :
    func : Pool2DInferMeta
    param : [grad_x_grad, kernel_size, strides, paddings, ceil_mode, exclusive, data_format, pooling_type, global_pooling, adaptive, padding_algorithm]
  composite : pool2d_double_grad(x, grad_x_grad, kernel_size, strides, paddings, ceil_mode, exclusive, data_format, pooling_type, global_pooling, adaptive, padding_algorithm, grad_out_grad)

- op : max_pool2d_with_index
  doc : The largest element of each window on a batch of "NCHW" images, and its position in its
    plane, row * width + column. The first of tied elements wins, and NaN beats every number.
  args : (Tensor x, int[] kernel_size, int[] strides = {1, 1}, int[] paddings = {0, 0}, bool global_pooling = false, bool adaptive = false, bool ceil_mode = false)
  output : Tensor(out), Tensor(mask)
  infer_meta :
    func : MaxPoolWithIndexInferMeta
  kernel :
    func : max_pool2d_with_index
  pure : true
  dtypes : floats
  backward : max_pool2d_with_index_grad

- backward_op : max_pool2d_with_index_grad
  forward : max_pool2d_with_index
  args : (Tensor x, Tensor mask, Tensor out_grad, int[] kernel_size, int[] strides, int[] paddings, bool global_pooling, bool adaptive, bool ceil_mode = false)
  output : Tensor(x_grad)
  infer_meta :
    func : MaxPoolWithIndexGradInferMeta
    param : [x, mask]
  kernel :
    func : max_pool2d_with_index_grad
    param : [mask, out_grad]
    data_type : out_grad
  composite : max_pool2d_with_index_grad(x, mask, out_grad, kernel_size, strides, paddings, global_pooling, adaptive, ceil_mode, x_grad)
  no_need_buffer : x
