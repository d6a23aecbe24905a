# The poolings that are made from pool2d, whose attributes they share, and unpooling. A volume is
# pooled in each layer and then along the depth, which leaves the same winners of ties.

- op : pool3d
  doc : |
    pool2d for volumes, "NCDHW" or "NDHWC".

    `paddings` has one width for each axis, or the widths before and after each.
  args : (Tensor x, int[] kernel_size, int[] strides, int[] paddings, bool ceil_mode, bool exclusive, str data_format, str pooling_type, bool global_pooling, bool adaptive, str padding_algorithm)
  output : Tensor(out)
  composite : |
    last = data_format == "NDHWC"
    assert last or data_format == "NCDHW", f"data_format must be 'NCDHW' or 'NDHWC', but is '{data_format}'"
    assert x.ndim == 5, f"x must have the 5 axes {data_format}, but has shape {x.shape}"
    axis = 1 if last else 2
    depth = x.shape[axis]
    kernel = [1, 1, 1] if global_pooling else kernel_size
    adapts = adaptive or global_pooling
    assert len(kernel) == 3 and min(kernel) >= (0 if adapts else 1), f"kernel_size must be [depth, height, width], each positive, but is {kernel}"
    steps = [1, 1, 1] if adapts else strides
    assert len(steps) == 3 and min(steps) > 0, f"strides must be [depth, height, width], each positive, but is {strides}"
    sides = [0] * 6
    if padding_algorithm == "EXPLICIT" and not adapts:
      assert len(paddings) in [3, 6] and min(paddings) >= 0, f"paddings must have 3 or 6 widths, none negative, but is {paddings}"
      sides = [paddings[i * len(paddings) // 6] for i in range(6)]
    if padding_algorithm != "SAME" and not adapts:
      padded = depth + sides[0] + sides[1]
      assert kernel[0] - padded < (steps[0] if ceil_mode else 1), f"the kernel spans a depth of {kernel[0]}, but the input has only {padded}, padding included"
    wide = promote(x.dtype, "float32") if x.dtype.is_floating else x.dtype
    volumes = x if x.dtype == wide else cast(x, wide)
    planes = reshape(volumes, [x.shape[0] * depth, *x.shape[2:]] if last else [x.shape[0], x.shape[1] * depth, *x.shape[3:]])
    planes = pool2d(planes, kernel[1:], steps[1:], sides[2:], ceil_mode, exclusive, "NHWC" if last else "NCHW", pooling_type, False, adapts, padding_algorithm)
    layer = planes.shape[axis:]
    columns = reshape(planes, [prod(x.shape[:axis]), depth, 1, prod(layer)])
    out = pool2d(columns, [kernel[0], 1], [steps[0], 1], [*sides[:2], 0, 0], ceil_mode, exclusive, "NHWC", pooling_type, False, adapts, padding_algorithm)
    out = reshape(out, [*x.shape[:axis], out.shape[1], *layer])
    if x.dtype != wide:
      out = cast(out, x.dtype)
  backward : pool3d_grad

- backward_op : pool3d_grad
  forward : pool3d
  args : (Tensor x, Tensor out, Tensor out_grad, int[] kernel_size, int[] strides, int[] paddings, bool ceil_mode, bool exclusive, str data_format, str pooling_type, bool global_pooling, bool adaptive, str padding_algorithm)
  output : Tensor(x_grad)
  composite : auto

- op : max_pool3d_with_index
  doc : |
    The largest element of each window on "NCDHW" volumes, and its position in its volume.

    The position is (layer * height + row) * width + column. The first of tied elements wins, and NaN
    beats every number.
  args : (Tensor x, int[] kernel_size, int[] strides = {1, 1, 1}, int[] paddings = {0, 0, 0}, bool global_pooling = false, bool adaptive = false, bool ceil_mode = false)
  output : Tensor(out), Tensor(mask)
  composite : |
    assert x.ndim == 5, f"x must have the 5 axes NCDHW, but has shape {x.shape}"
    batch, channels, depth, height, width = x.shape
    assert prod(x.shape[2:]) < 2 ** 31, f"an int32 mask cannot index the volumes of x, which has shape {x.shape}"
    kernel = [1, 1, 1] if global_pooling else kernel_size
    adapts = adaptive or global_pooling
    assert len(kernel) == 3 and min(kernel) >= (0 if adapts else 1), f"kernel_size must be [depth, height, width], each positive, but is {kernel}"
    steps = [1, 1, 1]
    sides = [0] * 6
    if not adapts:
      assert len(strides) == 3 and min(strides) > 0, f"strides must be [depth, height, width], each positive, but is {strides}"
      assert len(paddings) in [3, 6] and min(paddings) >= 0, f"paddings must have 3 or 6 widths, none negative, but is {paddings}"
      steps = strides
      sides = [paddings[i * len(paddings) // 6] for i in range(6)]
      padded = depth + sides[0] + sides[1]
      assert kernel[0] - padded < (steps[0] if ceil_mode else 1), f"the kernel spans a depth of {kernel[0]}, but the input has only {padded}, padding included"
    planes, in_plane = max_pool2d_with_index(reshape(x, [batch * channels, depth, height, width]), kernel[1:], steps[1:], sides[2:], False, adapts, ceil_mode)
    layer = planes.shape[2:]
    columns = reshape(planes, [batch, channels, depth, prod(layer)])
    largest, winners = max_pool2d_with_index(columns, [kernel[0], prod(layer) if adapts else 1], [steps[0], 1], [*sides[:2], 0, 0], False, adapts, ceil_mode)
    out = reshape(largest, [*largest.shape[:3], *layer])
    starts = cumsum(full([depth, 1, 1], height * width, "int32", x.place), 0, exclusive=True)
    positions = reshape(in_plane + starts, [batch, channels, depth * prod(layer)])
    mask = reshape(take_along_axis(positions, flatten(winners, 2, 3), 2), out.shape)
  backward : max_pool3d_with_index_grad

- backward_op : max_pool3d_with_index_grad
  forward : max_pool3d_with_index
  args : (Tensor x, Tensor mask, Tensor out_grad, int[] kernel_size, int[] strides, int[] paddings, bool global_pooling, bool adaptive, bool ceil_mode = false)
  output : Tensor(x_grad)
  composite : |
    volumes = zeros([*x.shape[:2], prod(x.shape[2:])], out_grad.dtype, out_grad.place)
    x_grad = reshape(put_along_axis(volumes, flatten(mask, 2, 4), flatten(out_grad, 2, 4), 2, "add"), x.shape)
  no_need_buffer : x

- op : lp_pool2d
  doc : |
    sum(x ** norm_type) ** (1 / norm_type) over each window on images.

    As in Paddle, no absolute value is taken, and a norm_type of inf gives the largest element.
    norm_type cannot be zero, and pooling_type must be "lp" or empty. Nothing is counted, so both
    values of `exclusive` give the same. A window whose sum is zero has a gradient of zero, as in
    torch, unless norm_type is 1.
  args : (Tensor x, IntArray kernel_size, int[] strides = {1, 1}, int[] paddings = {0, 0}, bool ceil_mode = false, bool exclusive = true, str data_format = "NCHW", str pooling_type = "", bool global_pooling = false, bool adaptive = false, str padding_algorithm = "EXPLICIT", float norm_type = 0.0)
  output : Tensor(out)
  composite : |
    if not x.dtype.is_floating:
      raise TypeError(f"x must be floating, but is {x.dtype}")
    assert pooling_type == "lp" or pooling_type == "", f"pooling_type must be 'lp' or empty, but is '{pooling_type}'"
    assert abs(norm_type) > 0, f"norm_type must be a number other than zero, but is {norm_type}"
    wide = promote(x.dtype, "float32")
    terms = x if x.dtype == wide else cast(x, wide)
    is_extreme = abs(norm_type) == inf
    is_power = not is_extreme and norm_type != 1
    if norm_type == -inf:
      terms = -terms
    elif is_power:
      terms = square(terms) if norm_type == 2 else pow(terms, norm_type)
    out = pool2d(terms, kernel_size, strides, paddings, ceil_mode, exclusive, data_format, "max" if is_extreme else "sum", global_pooling, adaptive, padding_algorithm)
    if norm_type == -inf:
      out = -out
    elif is_power:
      is_zero = out == 0
      out = where(is_zero, 1, out)
      out = where(is_zero, 0 if norm_type > 0 else inf, sqrt(out) if norm_type == 2 else pow(out, 1 / norm_type))
    if x.dtype != wide:
      out = cast(out, x.dtype)
  backward : lp_pool2d_grad

- backward_op : lp_pool2d_grad
  forward : lp_pool2d
  args : (Tensor x, Tensor out, Tensor out_grad, IntArray kernel_size, int[] strides, int[] paddings, bool ceil_mode, bool exclusive, str data_format, str pooling_type, bool global_pooling, bool adaptive, str padding_algorithm, float norm_type)
  output : Tensor(x_grad)
  composite : auto

- op : maxout
  doc : |
    The largest of each run of `groups` elements along an axis.

    The first of tied elements gets the gradient. Paddle takes only the channels of images.
  args : (Tensor x, int groups, int axis = 1)
  output : Tensor(out)
  composite : |
    assert x.ndim > 0, "x must have an axis"
    at = normalize_axis(axis, x.ndim)
    size = x.shape[at]
    assert groups > 0 and size % groups == 0, f"groups must be positive and divide the {size} elements along axis {axis}, but is {groups}"
    runs = reshape(x, [prod(x.shape[:at]), size, 1, prod(x.shape[at + 1:])])
    largest = pool2d(runs, [groups, 1], [groups, 1], [0, 0], False, True, "NHWC", "max", False, False, "VALID")
    out = reshape(largest, [*x.shape[:at], size // groups, *x.shape[at + 1:]])
  backward : maxout_grad

- backward_op : maxout_grad
  forward : maxout
  args : (Tensor x, Tensor out, Tensor out_grad, int groups, int axis)
  output : Tensor(x_grad)
  composite : auto

- op : unpool
  doc : |
    Images of zeros, with each element of x at the position that max pooling found for it.

    output_size is their [height, width]. If it is empty or zeros, it is the least that a pooling
    with ksize, strides and `padding` could have had. data_format is "NCHW" or "NHWC". The last of
    repeated indices wins, but each gets that position's gradient, as in Paddle and torch.
  args : (Tensor x, Tensor indices, int[] ksize, int[] strides, int[] padding, IntArray output_size, str data_format)
  output : Tensor(out)
  infer_meta :
    func : UnpoolInferMeta
  kernel :
    func : unpool
    param : [x, indices, data_format]
    data_type : x
  pure : true
  dtypes : all
  backward : unpool_grad

- backward_op : unpool_grad
  forward : unpool
  args : (Tensor x, Tensor indices, Tensor out, Tensor out_grad, int[] ksize, int[] strides, int[] padding, IntArray output_size, str data_format)
  output : Tensor(x_grad)
  composite : |
    axis = 1 if data_format == "NHWC" else 2
    x_grad = reshape(take_along_axis(flatten(out_grad, axis, axis + 1), flatten(indices, axis, axis + 1), axis), x.shape)
  no_need_buffer : x, out

- op : unpool3d
  doc : unpool for volumes, "NCDHW" or "NDHWC".
  args : (Tensor x, Tensor indices, int[] ksize, int[] strides = {1, 1, 1}, int[] paddings = {0, 0, 0}, int[] output_size = {0, 0, 0}, str data_format = "NCDHW")
  output : Tensor(out)
  composite : |
    last = data_format == "NDHWC"
    assert last or data_format == "NCDHW", f"data_format must be 'NCDHW' or 'NDHWC', but is '{data_format}'"
    assert x.ndim == 5, f"x must have the 5 axes {data_format}, but has shape {x.shape}"
    assert indices.shape == x.shape, f"indices must have shape {x.shape}, but has {indices.shape}"
    assert len(ksize) == 3 and len(strides) == 3 and len(paddings) == 3 and len(output_size) in [0, 3], (
      f"ksize, strides, paddings and output_size must be [depth, height, width], but are {ksize}, {strides}, {paddings} and {output_size}")
    assert min(ksize + strides) > 0 and min(paddings) >= 0, f"ksize and strides must be positive and paddings not negative, but are {ksize}, {strides} and {paddings}"
    axis = 1 if last else 2
    sizes = output_size
    if all([size == 0 for size in output_size]):
      sizes = [(x.shape[axis + i] - 1) * strides[i] + ksize[i] - 2 * paddings[i] for i in range(3)]
    assert min(sizes) > 0, f"the output's sizes must be positive, but are {sizes}"
    images = unpool(flatten(x, axis, axis + 1), flatten(indices, axis, axis + 1), [1, 1], [1, 1], [0, 0], [sizes[0] * sizes[1], sizes[2]], "NHWC" if last else "NCHW")
    out = reshape(images, [*x.shape[:axis], *sizes, *x.shape[axis + 3:]])
  backward : unpool3d_grad

- backward_op : unpool3d_grad
  forward : unpool3d
  args : (Tensor x, Tensor indices, Tensor out, Tensor out_grad, int[] ksize, int[] strides, int[] paddings, int[] output_size, str data_format)
  output : Tensor(x_grad)
  composite : auto
