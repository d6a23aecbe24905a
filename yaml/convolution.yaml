# Convolution. `paddings` is [height, width] or [top, bottom, left, right]. padding_algorithm
# "VALID" replaces it with none, and "SAME" with what makes the output ceil(input / stride).

- op : conv2d
  doc : The cross-correlation of a batch of images, "NCHW" or "NHWC", with filters of shape
    [out channels, in channels / groups, height, width].
  args : (Tensor input, Tensor filter, int[] strides = {1, 1}, int[] paddings = {0, 0}, str padding_algorithm = "EXPLICIT", int[] dilations = {1, 1}, int groups = 1, str data_format = "NCHW")
  output : Tensor(out)
  infer_meta :
    func : ConvInferMeta
  kernel :
    func : conv2d
  pure : true
  dtypes : floats
  autocast : low
  backward : conv2d_grad

- backward_op : conv2d_grad
  forward : conv2d
  args : (Tensor input, Tensor filter, Tensor out_grad, int[] strides, int[] paddings, str padding_algorithm, int[] dilations, int groups, str data_format)
  output : Tensor(input_grad), Tensor(filter_grad)
  infer_meta :
    func : ConvGradInferMeta
    param : [input, filter]
  kernel :
    func : conv2d_grad
  backward : conv2d_grad_grad

- backward_op : conv2d_grad_grad
  forward : conv2d_grad (Tensor input, Tensor filter, Tensor grad_out, int[] strides, int[] paddings, str padding_algorithm, int[] dilations, int groups, str data_format) -> Tensor(grad_input), Tensor(grad_filter)
  args : (Tensor input, Tensor filter, Tensor grad_out, Tensor grad_input_grad, Tensor grad_filter_grad, int[] strides, int[] paddings, str padding_algorithm, int[] dilations, int groups, str data_format)
  output : Tensor(input_grad), Tensor(filter_grad), Tensor(grad_out_grad)
  infer_meta :
    func : GeneralTernaryGradInferMeta
    param : [input, filter, grad_out]
  composite : conv2d_grad_grad(input, filter, grad_out, grad_input_grad, grad_filter_grad, strides, paddings, padding_algorithm, dilations, groups, data_format, input_grad, filter_grad, grad_out_grad)
  optional : grad_input_grad, grad_filter_grad
