# What is made from conv2d, conv3d, unfold and their gradients. A convolution's padding is as in conv2d.

- op : depthwise_conv2d
  doc : conv2d, under the name that Paddle uses where `groups` is the number of channels.
  args : (Tensor input, Tensor filter, int[] strides = {1, 1}, int[] paddings = {0, 0}, str padding_algorithm = "EXPLICIT", int groups = 1, int[] dilations = {1, 1}, str data_format = "NCHW")
  output : Tensor(out)
  composite : conv2d(input, filter, strides, paddings, padding_algorithm, dilations, groups, data_format)
  autocast : low
  through_steps : true
  backward : depthwise_conv2d_grad

- backward_op : depthwise_conv2d_grad
  forward : depthwise_conv2d
  args : (Tensor input, Tensor filter, Tensor out_grad, int[] strides, int[] paddings, str padding_algorithm, int groups, int[] dilations, str data_format)
  output : Tensor(input_grad), Tensor(filter_grad)
  composite : |
    input_grad, filter_grad = conv2d_grad(input, filter, out_grad, strides, paddings, padding_algorithm, dilations, groups, data_format)

- op : conv_transpose
  doc : |
    The adjoint of conv2d or conv3d, with filters [in channels, out channels / groups, ...].

    Each size of the output is (size - 1) * stride + dilation * (kernel - 1) + 1, less the padding,
    plus output_padding. That must be below the stride or the dilation. Give output_size in its place
    to name the sizes. "SAME" takes off the padding that a convolution would put on x, as in Paddle,
    which however ignores the dilations then. For volumes, data_format "NCHW" means "NCDHW", and
    "NHWC" means "NDHWC".
  args : (Tensor x, Tensor filter, int[] strides, int[] paddings, int[] output_padding, int[] output_size, str padding_algorithm, int groups, int[] dilations, str data_format)
  output : Tensor(out)
  composite : |
    if not x.dtype.is_floating or not filter.dtype.is_floating:
      raise TypeError(f"x and filter must be floating, but are {x.dtype} and {filter.dtype}")
    axes = x.ndim - 2
    assert axes in [2, 3], f"x must have 4 or 5 axes, but has shape {x.shape}"
    channels_first = "NCHW" if axes == 2 else "NCDHW"
    channels_last = "NHWC" if axes == 2 else "NDHWC"
    last = data_format == channels_last or data_format == "NHWC"
    assert last or data_format == channels_first or data_format == "NCHW", f"data_format must be '{channels_first}' or '{channels_last}', but is '{data_format}'"
    channels = x.shape[-1 if last else 1]
    given = x.shape[1:-1] if last else x.shape[2:]
    assert filter.ndim == x.ndim and filter.shape[0] == channels, f"filter must have {x.ndim} axes, the first for the {channels} channels of x, but has shape {filter.shape}"
    assert min(given + filter.shape[2:]) > 0, f"x and filter must have pixels, but have shapes {x.shape} and {filter.shape}"
    assert groups > 0 and channels % groups == 0, f"groups must be positive and divide the {channels} channels of x, but is {groups}"
    assert len(strides) == axes and len(dilations) == axes and min(strides + dilations) > 0, f"strides and dilations must be {axes} positive numbers each, but are {strides} and {dilations}"
    assert len(output_padding) in [0, axes] and len(output_size) in [0, axes], f"output_padding and output_size must be empty or {axes} numbers each, but are {output_padding} and {output_size}"
    reach = [dilations[i] * (filter.shape[2 + i] - 1) + 1 for i in range(axes)]
    sides = [0, 0] * axes
    if padding_algorithm == "EXPLICIT":
      assert len(paddings) in [axes, 2 * axes] and min(paddings) >= 0, f"paddings must have {axes} or {2 * axes} widths, none negative, but is {paddings}"
      sides = paddings if len(paddings) > axes else [paddings[i // 2] for i in range(2 * axes)]
    elif padding_algorithm == "SAME":
      missing = [max(reach[i] - 1 - (given[i] - 1) % strides[i], 0) for i in range(axes)]
      sides = [(missing[i // 2] + i % 2) // 2 for i in range(2 * axes)]
    else:
      assert padding_algorithm == "VALID", f"padding_algorithm must be 'EXPLICIT', 'SAME' or 'VALID', but is '{padding_algorithm}'"
    least = [(given[i] - 1) * strides[i] + reach[i] - sides[2 * i] - sides[2 * i + 1] for i in range(axes)]
    most = [least[i] + max(strides[i], dilations[i]) - 1 for i in range(axes)]
    sizes = [least[i] + output_padding[i] for i in range(axes)] if len(output_padding) > 0 else least
    if len(output_size) > 0:
      assert sizes == least or sizes == output_size, f"output_padding gives the size {sizes}, but output_size is {output_size}"
      sizes = output_size
    assert all([least[i] <= sizes[i] and sizes[i] <= most[i] for i in range(axes)]), f"output_padding or output_size must give a size from {least} to {most}, but gives {sizes}"
    assert min(sizes) > 0, f"the padding leaves an output of size {sizes}"
    # A convolution would find further windows on an output that is padded by a whole stride.
    more = [i % 2 * (sizes[i // 2] - least[i // 2]) // strides[i // 2] for i in range(2 * axes)]
    windows = x if max(more) == 0 else pad(x, [0, 0, *more, 0, 0] if last else [0, 0, 0, 0, *more], 0)
    filters = filter.shape[1] * groups
    shape = [x.shape[0], *sizes, filters] if last else [x.shape[0], filters, *sizes]
    blank = expand(zeros([], promote(x.dtype, filter.dtype), x.place), shape)
    if axes == 2:
      out, _ = conv2d_grad(blank, filter, windows, strides, sides, "EXPLICIT", dilations, groups, data_format)
    else:
      out, _ = conv3d_grad(blank, filter, windows, strides, sides, "EXPLICIT", groups, dilations, channels_last if last else channels_first)
  autocast : low
  backward : auto

- op : conv2d_transpose
  doc : conv_transpose for "NCHW" or "NHWC" images.
  args : &transposed (Tensor x, Tensor filter, int[] strides = {1, 1}, int[] paddings = {0, 0}, int[] output_padding = {}, IntArray output_size = {}, str padding_algorithm = "EXPLICIT", int groups = 1, int[] dilations = {1, 1}, str data_format = "NCHW")
  output : Tensor(out)
  composite : &on_images |
    assert x.ndim == 4, f"x must have 4 axes, but has shape {x.shape}"
    out = conv_transpose(x, filter, strides, paddings, output_padding, output_size, padding_algorithm, groups, dilations, data_format)
  autocast : low
  backward : conv2d_transpose_grad

- backward_op : conv2d_transpose_grad
  forward : conv2d_transpose
  args : &transposed_gradient (Tensor x, Tensor filter, Tensor out_grad, int[] strides, int[] paddings, int[] output_padding, IntArray output_size, str padding_algorithm, int groups, int[] dilations, str data_format)
  output : Tensor(x_grad), Tensor(filter_grad)
  composite : auto

- op : depthwise_conv2d_transpose
  doc : conv2d_transpose, under Paddle's name for when `groups` is the number of channels.
  args : *transposed
  output : Tensor(out)
  composite : *on_images
  autocast : low
  backward : depthwise_conv2d_transpose_grad

- backward_op : depthwise_conv2d_transpose_grad
  forward : depthwise_conv2d_transpose
  args : *transposed_gradient
  output : Tensor(x_grad), Tensor(filter_grad)
  composite : auto

- op : conv2d_transpose_bias
  doc : conv2d_transpose, plus a bias for each channel of the output.
  args : (Tensor x, Tensor filter, Tensor bias, int[] strides = {1, 1}, int[] paddings = {0, 0}, int[] output_padding = {}, IntArray output_size = {}, str padding_algorithm = "EXPLICIT", int groups = 1, int[] dilations = {1, 1}, str data_format = "NCHW")
  output : Tensor(out)
  composite : |
    out = conv2d_transpose(x, filter, strides, paddings, output_padding, output_size, padding_algorithm, groups, dilations, data_format)
    filters = filter.shape[1] * groups
    assert bias.shape == [filters], f"bias must have shape {[filters]}, but has {bias.shape}"
    out = out + (bias if data_format == "NHWC" else reshape(bias, [filters, 1, 1]))
  autocast : low
  backward : auto

- op : conv3d_transpose
  doc : conv_transpose for "NCDHW" or "NDHWC" volumes.
  args : (Tensor x, Tensor filter, int[] strides = {1, 1, 1}, int[] paddings = {0, 0, 0}, int[] output_padding = {}, int[] output_size = {}, str padding_algorithm = "EXPLICIT", int groups = 1, int[] dilations = {1, 1, 1}, str data_format = "NCHW")
  output : Tensor(out)
  composite : |
    assert x.ndim == 5, f"x must have 5 axes, but has shape {x.shape}"
    out = conv_transpose(x, filter, strides, paddings, output_padding, output_size, padding_algorithm, groups, dilations, data_format)
  autocast : low
  backward : conv3d_transpose_grad

- backward_op : conv3d_transpose_grad
  forward : conv3d_transpose
  args : (Tensor x, Tensor filter, Tensor out_grad, int[] strides, int[] paddings, int[] output_padding, int[] output_size, str padding_algorithm, int groups, int[] dilations, str data_format)
  output : Tensor(x_grad), Tensor(filter_grad)
  composite : auto

- op : fold
  doc : |
    The adjoint of unfold: adds each column of x to its window on "NCHW" images.

    output_sizes is the images' [height, width]. The other attributes are as in unfold. Paddle
    refuses most paddings that differ between the two sides of an axis.
  args : (Tensor x, int[] output_sizes, int[] kernel_sizes, int[] strides, int[] paddings, int[] dilations)
  output : Tensor(out)
  composite : |
    if not x.dtype.is_floating:
      raise TypeError(f"x must be floating, but is {x.dtype}")
    assert x.ndim == 3, f"x must be [batch, channels * taps, windows], but has shape {x.shape}"
    assert len(output_sizes) == 2 and min(output_sizes) >= 0, f"output_sizes must be [height, width], but is {output_sizes}"
    assert len(kernel_sizes) == 2 and len(strides) == 2 and len(dilations) == 2 and min(kernel_sizes + strides + dilations) > 0, (
      f"kernel_sizes, strides and dilations must be positive pairs, but are {kernel_sizes}, {strides} and {dilations}")
    assert len(paddings) in [2, 4] and min(paddings) >= 0, f"paddings must be [height, width] or [top, left, bottom, right], but is {paddings}"
    taps = prod(kernel_sizes)
    assert x.shape[1] % taps == 0, f"axis 1 of x must be a multiple of the {taps} taps, but x has shape {x.shape}"
    slack = [output_sizes[i] + paddings[i] + paddings[i - 2] - dilations[i] * (kernel_sizes[i] - 1) - 1 for i in range(2)]
    windows = [max(slack[i] // strides[i] + 1, 0) for i in range(2)]
    assert x.shape[2] == prod(windows), f"output_sizes {output_sizes} has {windows} windows, but x has {x.shape[2]} columns"
    images = expand(zeros([], x.dtype, x.place), [x.shape[0], x.shape[1] // taps, *output_sizes])
    out = unfold_grad(images, x, kernel_sizes, strides, paddings, dilations)
  through_steps : true
  backward : fold_grad

- backward_op : fold_grad
  forward : fold
  args : (Tensor x, Tensor out_grad, int[] output_sizes, int[] kernel_sizes, int[] strides, int[] paddings, int[] dilations)
  output : Tensor(x_grad)
  composite : |
    x_grad = unfold(out_grad, kernel_sizes, strides, paddings, dilations)
  no_need_buffer : x
