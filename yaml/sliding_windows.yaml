# Convolution. `paddings` is [height, width] or [top, bottom, left, right]. padding_algorithm
# "VALID" replaces it with none, and "SAME" with what makes the output ceil(input / stride).

- op : conv2d
  doc : The cross-correlation of a batch of images, "NCHW" or "NHWC", with filters of shape
    [out channels, in channels / groups, height, width].
  args : (Tensor input, Tensor filter, int[] strides = {1, 1}, int[] paddings = {0, 0}, str padding_algorithm = "EXPLICIT", int[] dilations = {1, 1}, int groups = 1, str data_format = "NCHW")
  output : Tensor(out)
  infer_meta :
    func : ConvInferMeta
    spmd_rule : Conv2dInferSpmd
  kernel :
    func : conv2d
  pure : true
  dtypes : integers, floats
  autocast : low
  backward : conv2d_grad

- backward_op : conv2d_grad
  forward : conv2d
  args : (Tensor input, Tensor filter, Tensor out_grad, int[] strides, int[] paddings, str padding_algorithm, int[] dilations, int groups, str data_format)
  output : Tensor(input_grad), Tensor(filter_grad)
  infer_meta :
    func : ConvGradInferMeta
    param : [input, filter]
    spmd_rule : Conv2dGradInferSpmd
  kernel :
    func : conv2d_grad
  read_only_for : (input -> filter_grad), (filter -> input_grad)
  backward : conv2d_grad_grad

- backward_op : conv2d_grad_grad
  forward : conv2d_grad (Tensor input, Tensor filter, Tensor grad_out, int[] strides, int[] paddings, str padding_algorithm, int[] dilations, int groups, str data_format) -> Tensor(grad_input), Tensor(grad_filter)
  args : (Tensor input, Tensor filter, Tensor grad_out, Tensor grad_input_grad, Tensor grad_filter_grad, int[] strides, int[] paddings, str padding_algorithm, int[] dilations, int groups, str data_format)
  output : Tensor(input_grad), Tensor(filter_grad), Tensor(grad_out_grad)
  infer_meta :
    func : GeneralTernaryGradInferMeta
    param : [input, filter, grad_out]
    spmd_rule : Conv2dGradInferSpmd
  composite : conv2d_grad_grad(input, filter, grad_out, grad_input_grad, grad_filter_grad, strides, paddings, padding_algorithm, dilations, groups, data_format, input_grad, filter_grad, grad_out_grad)
  optional : grad_input_grad, grad_filter_grad

- op : conv3d
  doc : |
    conv2d for volumes, with filters [out channels, in channels / groups, depth, height, width].

    data_format is "NCDHW" or "NDHWC". `paddings` has one width for each axis, or the widths before
    and after each.
  args : (Tensor input, Tensor filter, int[] strides = {1, 1, 1}, int[] paddings = {0, 0, 0}, str padding_algorithm = "EXPLICIT", int groups = 1, int[] dilations = {1, 1, 1}, str data_format = "NCDHW")
  output : Tensor(out)
  infer_meta :
    func : Conv3DInferMeta
  kernel :
    func : conv3d
  pure : true
  dtypes : integers, floats
  autocast : low
  backward : conv3d_grad

- backward_op : conv3d_grad
  forward : conv3d
  args : (Tensor input, Tensor filter, Tensor out_grad, int[] strides, int[] paddings, str padding_algorithm, int groups, int[] dilations, str data_format)
  output : Tensor(input_grad), Tensor(filter_grad)
  infer_meta :
    func : ConvGradInferMeta
    param : [input, filter]
  kernel :
    func : conv3d_grad
  read_only_for : (input -> filter_grad), (filter -> input_grad)
  backward : conv3d_double_grad

- backward_op : conv3d_double_grad
  forward : conv3d_grad (Tensor input, Tensor filter, Tensor grad_out, int[] strides, int[] paddings, str padding_algorithm, int groups, int[] dilations, str data_format) -> Tensor(grad_input), Tensor(grad_filter)
  args : (Tensor input, Tensor filter, Tensor grad_out, Tensor grad_input_grad, Tensor grad_filter_grad, int[] strides, int[] paddings, str padding_algorithm, int groups, int[] dilations, str data_format)
  output : Tensor(input_grad), Tensor(filter_grad), Tensor(grad_out_grad)
  infer_meta :
    func : GeneralTernaryGradInferMeta
    param : [input, filter, grad_out]
  composite : conv3d_double_grad(input, filter, grad_out, grad_input_grad, grad_filter_grad, strides, paddings, padding_algorithm, groups, dilations, data_format, input_grad, filter_grad, grad_out_grad)
  optional : grad_input_grad, grad_filter_grad

# Pooling. Padding is as in a convolution. With `adaptive`, kernel_size is the output's size, and
# with `global_pooling` that size is one; neither has strides or padding. `ceil_mode` adds a last
# window that hangs over the edge, if it starts on the input.

- op : pool2d
  doc : |
    The largest element ("max"), the mean ("avg") or the "sum" of each window on images.

    data_format is "NCHW" or "NHWC". An `exclusive` mean does not count the padding. Integers take only "max".
  args : (Tensor x, IntArray kernel_size, int[] strides, int[] paddings, bool ceil_mode, bool exclusive, str data_format, str pooling_type, bool global_pooling, bool adaptive, str padding_algorithm)
  output : Tensor(out)
  infer_meta :
    func : Pool2DInferMeta
    spmd_rule : Pool2dInferSpmd
  kernel :
    func : pool2d
  pure : true
  dtypes : integers, floats
  backward : pool2d_grad

- backward_op : pool2d_grad
  forward : pool2d
  args : (Tensor x, Tensor out, Tensor out_grad, IntArray kernel_size, int[] strides, int[] paddings, bool ceil_mode, bool exclusive, str data_format, str pooling_type, bool global_pooling, bool adaptive, str padding_algorithm)
  output : Tensor(x_grad)
  infer_meta :
    func : FloatingGradInferMeta
    param : [x]
    spmd_rule : Pool2dGradInferSpmd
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
    spmd_rule : Pool2dGradInferSpmd
  composite : pool2d_double_grad(x, grad_x_grad, kernel_size, strides, paddings, ceil_mode, exclusive, data_format, pooling_type, global_pooling, adaptive, padding_algorithm, grad_out_grad)

- op : max_pool2d_with_index
  doc : The largest element of each window on a batch of "NCHW" images, and its position in its
    plane, row * width + column. The first of tied elements wins, and NaN beats every number.
  args : (Tensor x, int[] kernel_size, int[] strides = {1, 1}, int[] paddings = {0, 0}, bool global_pooling = false, bool adaptive = false, bool ceil_mode = false)
  output : Tensor(out), Tensor(mask)
  infer_meta :
    func : MaxPoolWithIndexInferMeta
    spmd_rule : Pool2dInferSpmd
  kernel :
    func : max_pool2d_with_index
  pure : true
  dtypes : integers, floats
  backward : max_pool2d_with_index_grad

- backward_op : max_pool2d_with_index_grad
  forward : max_pool2d_with_index
  args : (Tensor x, Tensor mask, Tensor out_grad, int[] kernel_size, int[] strides, int[] paddings, bool global_pooling, bool adaptive, bool ceil_mode = false)
  output : Tensor(x_grad)
  infer_meta :
    func : MaxPoolWithIndexGradInferMeta
    param : [x, mask]
    spmd_rule : Pool2dGradInferSpmd
  kernel :
    func : max_pool2d_with_index_grad
    param : [mask, out_grad]
    data_type : out_grad
  composite : max_pool2d_with_index_grad(x, mask, out_grad, kernel_size, strides, paddings, global_pooling, adaptive, ceil_mode, x_grad)
  no_need_buffer : x

# The windows themselves, as the columns of a matrix.

- op : unfold
  doc : |
    Each window on "NCHW" images as a column: [batch, channels * taps, windows].

    `paddings` is [height, width] or, unlike a convolution's, [top, left, bottom, right].
  args : (Tensor x, int[] kernel_sizes, int[] strides, int[] paddings, int[] dilations)
  output : Tensor(out)
  infer_meta :
    func : UnfoldInferMeta
  kernel :
    func : unfold
  pure : true
  dtypes : floats
  backward : unfold_grad

- backward_op : unfold_grad
  forward : unfold
  args : (Tensor x, Tensor out_grad, int[] kernel_sizes, int[] strides, int[] paddings, int[] dilations)
  output : Tensor(x_grad)
  infer_meta :
    func : FloatingGradInferMeta
    param : [x]
  kernel :
    func : unfold_grad
    param : [out_grad, kernel_sizes, strides, paddings, dilations]
    data_type : out_grad
  no_need_buffer : x
  backward : unfold_double_grad

- backward_op : unfold_double_grad
  forward : unfold_grad (Tensor x, Tensor grad_out, int[] kernel_sizes, int[] strides, int[] paddings, int[] dilations) -> Tensor(grad_x)
  args : (Tensor grad_x_grad, int[] kernel_sizes, int[] strides, int[] paddings, int[] dilations)
  output : Tensor(grad_out_grad)
  invoke : unfold(grad_x_grad, kernel_sizes, strides, paddings, dilations)
