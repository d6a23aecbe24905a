# Reading images between their pixels.

- op : interpolate
  doc : |
    Resizes a batch of signals, images or volumes. The `*_interp` ops are its methods.

    interp_method is "nearest" or, as x has 1, 2 or 3 axes to resize, "linear", "bilinear" or "bicubic",
    or "trilinear". data_format says whether the channels come first, as in "NCHW", or last. Integers
    stay as they are under "nearest", and otherwise give float32.

    The first of these that is given sets the sizes: size_tensor, with a tensor for each axis;
    out_size; scale_tensor, with one factor or one for each axis; `scale`; and out_d, out_h and out_w.
    A scaled size is rounded down, but 10 * 0.7 gives 7, where Paddle may give 6. Pixels are 1 / scale
    apart, or size / new size if there is no scale or size_tensor is given. If no size changes, x is copied.

    With align_corners, the first and last pixels of both sizes coincide. Without it, a linear
    method aligns the images' edges under align_mode 0, as torch does, and their first pixels under 1.
    "bicubic" then always aligns the edges, and "nearest" the first pixels. With aligned edges, a lone
    pixel is the middle of its axis, where Paddle's 2-d methods take the first.
  args : &resizing (Tensor x, Tensor out_size, Tensor[] size_tensor, Tensor scale_tensor, str data_format = "NCHW", int out_d = 0, int out_h = 0, int out_w = 0, float[] scale = {}, str interp_method = "bilinear", bool align_corners = true, int align_mode = 1)
  output : Tensor(output)
  infer_meta :
    func : InterpolateInferMeta
  kernel :
    func : interpolate
    data_type : x
  data_transform :
    skip_transform : scale_tensor
  optional : &sizes out_size, size_tensor, scale_tensor
  pure : true
  dtypes : all
  backward : interpolate_grad

- backward_op : interpolate_grad
  forward : interpolate
  args : &resizing_gradient (Tensor x, Tensor out_size, Tensor[] size_tensor, Tensor scale_tensor, Tensor output_grad, str data_format, int out_d, int out_h, int out_w, float[] scale, str interp_method, bool align_corners, int align_mode)
  output : Tensor(x_grad)
  infer_meta :
    func : InterpolateGradInferMeta
  kernel :
    func : interpolate_grad
    data_type : output_grad
  data_transform :
    skip_transform : scale_tensor
  optional : *sizes
  no_need_buffer : x
  checks_shapes : true
  backward : interpolate_double_grad

- backward_op : interpolate_double_grad
  forward : interpolate_grad (Tensor x, Tensor out_size, Tensor[] size_tensor, Tensor scale_tensor, Tensor grad_output, str data_format, int out_d, int out_h, int out_w, float[] scale, str interp_method, bool align_corners, int align_mode) -> Tensor(grad_x)
  args : (Tensor out_size, Tensor[] size_tensor, Tensor scale_tensor, Tensor grad_x_grad, str data_format, int out_d, int out_h, int out_w, float[] scale, str interp_method, bool align_corners, int align_mode)
  output : Tensor(grad_output_grad)
  invoke : interpolate(grad_x_grad, out_size, size_tensor, scale_tensor, data_format, out_d, out_h, out_w, scale, interp_method, align_corners, align_mode)
  optional : *sizes

- op : nearest_interp
  doc : |
    Resizes signals, images or volumes by taking the nearest pixel.

    The arguments are those of `interpolate`, and interp_method must be "nearest".
  args : *resizing
  output : Tensor(output)
  composite : |
    assert interp_method == "nearest", f"interp_method must be 'nearest', but is '{interp_method}'"
    output = interpolate(x, out_size, size_tensor, scale_tensor, data_format, out_d, out_h, out_w, scale, interp_method, align_corners, align_mode)
  optional : *sizes
  through_steps : true
  backward : nearest_interp_grad

- backward_op : nearest_interp_grad
  forward : nearest_interp
  args : *resizing_gradient
  output : Tensor(x_grad)
  composite : &resize_back |
    x_grad = interpolate_grad(x, out_size, size_tensor, scale_tensor, output_grad, data_format, out_d, out_h, out_w, scale, interp_method, align_corners, align_mode)
  optional : *sizes
  no_need_buffer : x

- op : linear_interp
  doc : |
    Resizes signals by linear interpolation.

    The arguments are those of `interpolate`, and interp_method must be "linear".
  args : *resizing
  output : Tensor(output)
  composite : |
    assert interp_method == "linear", f"interp_method must be 'linear', but is '{interp_method}'"
    output = interpolate(x, out_size, size_tensor, scale_tensor, data_format, out_d, out_h, out_w, scale, interp_method, align_corners, align_mode)
  optional : *sizes
  through_steps : true
  backward : linear_interp_grad

- backward_op : linear_interp_grad
  forward : linear_interp
  args : *resizing_gradient
  output : Tensor(x_grad)
  composite : *resize_back
  optional : *sizes
  no_need_buffer : x

- op : bilinear_interp
  doc : |
    Resizes images by linear interpolation.

    The arguments are those of `interpolate`, and interp_method must be "bilinear".
  args : *resizing
  output : Tensor(output)
  composite : |
    assert interp_method == "bilinear", f"interp_method must be 'bilinear', but is '{interp_method}'"
    output = interpolate(x, out_size, size_tensor, scale_tensor, data_format, out_d, out_h, out_w, scale, interp_method, align_corners, align_mode)
  optional : *sizes
  through_steps : true
  backward : bilinear_interp_grad

- backward_op : bilinear_interp_grad
  forward : bilinear_interp
  args : *resizing_gradient
  output : Tensor(x_grad)
  composite : *resize_back
  optional : *sizes
  no_need_buffer : x

- op : bicubic_interp
  doc : |
    Resizes images by cubic interpolation.

    The arguments are those of `interpolate`, and interp_method must be "bicubic".
  args : *resizing
  output : Tensor(output)
  composite : |
    assert interp_method == "bicubic", f"interp_method must be 'bicubic', but is '{interp_method}'"
    output = interpolate(x, out_size, size_tensor, scale_tensor, data_format, out_d, out_h, out_w, scale, interp_method, align_corners, align_mode)
  optional : *sizes
  through_steps : true
  backward : bicubic_interp_grad

- backward_op : bicubic_interp_grad
  forward : bicubic_interp
  args : *resizing_gradient
  output : Tensor(x_grad)
  composite : *resize_back
  optional : *sizes
  no_need_buffer : x

- op : trilinear_interp
  doc : |
    Resizes volumes by linear interpolation.

    The arguments are those of `interpolate`, and interp_method must be "trilinear".
  args : *resizing
  output : Tensor(output)
  composite : |
    assert interp_method == "trilinear", f"interp_method must be 'trilinear', but is '{interp_method}'"
    output = interpolate(x, out_size, size_tensor, scale_tensor, data_format, out_d, out_h, out_w, scale, interp_method, align_corners, align_mode)
  optional : *sizes
  through_steps : true
  backward : trilinear_interp_grad

- backward_op : trilinear_interp_grad
  forward : trilinear_interp
  args : *resizing_gradient
  output : Tensor(x_grad)
  composite : *resize_back
  optional : *sizes
  no_need_buffer : x

- op : grid_sample
  doc : |
    Reads "NCHW" images or "NCDHW" volumes at the points of a grid.

    `grid` is [batch, height, width, 2] or [batch, depth, height, width, 3]. A point is (x, y) or
    (x, y, z), from -1 to 1 across the image: between the centres of its outer pixels with
    align_corners, and otherwise between its edges. `mode` is "bilinear", "nearest" or torch's
    "bicubic". padding_mode is "zeros", "border" or "reflection".
  args : (Tensor x, Tensor grid, str mode = "bilinear", str padding_mode = "zeros", bool align_corners = true)
  output : Tensor(out)
  infer_meta :
    func : GridSampleInferMeta
    param : [x, grid, mode, padding_mode]
  kernel :
    func : grid_sample
  pure : true
  dtypes : floats
  backward : grid_sample_grad

- backward_op : grid_sample_grad
  forward : grid_sample
  args : (Tensor x, Tensor grid, Tensor out_grad, str mode, str padding_mode, bool align_corners)
  output : Tensor(x_grad), Tensor(grid_grad)
  infer_meta :
    func : GeneralBinaryGradInferMeta
    param : [x, grid]
  kernel :
    func : grid_sample_grad
  # Each term is [batch, 1 or the grid's axes, points, taps in depth, in height, in width].
  composite : |
    batch, channels = x.shape[:2]
    axes = x.ndim - 2
    points = prod(grid.shape[1:-1])
    taps = 1 if mode == "nearest" else 2 if mode == "bilinear" else 4
    dtype = promote(x.dtype, grid.dtype)
    coordinates = unstack(reshape(cast(grid, dtype), [batch, 1, points, 1, 1, 1, axes]), 6)
    which = cumsum(ones([axes, 1, 1, 1, 1], dtype, grid.place), 0, exclusive=True)
    weight = ones([], dtype, grid.place)
    slopes = weight
    inside = weight > 0
    index = zeros([], "int64", grid.place)
    for axis in range(axes):
      size = x.shape[-1 - axis]
      span = size - 1 if align_corners else size
      shift = 0.0 if align_corners else 0.5
      step = cumsum(ones([taps] + [1] * axis, dtype, grid.place), 0, exclusive=True) - taps // 4
      side = sign(0.5 - step)
      at = (coordinates[axis] + 1) * (span / 2) - shift
      slope = full([], span / 2, dtype, grid.place)
      # The padding moves a cubic's taps, and otherwise the point.
      moved = floor(detach(at)) + step if taps == 4 else at
      turn = slope
      if padding_mode == "reflection":
        period = 2 * max(span, 1)
        moved = moved + shift
        moved = moved - floor(detach(moved) / period) * period
        goes_back = moved >= period / 2
        turn = where(goes_back, -turn, turn)
        moved = where(goes_back, period - moved, moved) - shift
      if padding_mode != "zeros":
        turn = where(logical_and(moved > 0, moved < size - 1), turn, 0)
        moved = where(moved > 0, where(moved < size - 1, moved, size - 1), 0)
      if taps == 4:
        d = side * (at - floor(detach(at)) - step)
        is_near = abs(step - 0.5) < 1
        share = where(is_near, (1.25 * d - 2.25) * d * d + 1, -0.75 * (d - 1) * (d - 2) * (d - 2))
        slope = slope * side * where(is_near, (3.75 * d - 4.5) * d, (3 - 2.25 * d) * (d - 2))
        tap = moved
      elif taps == 2:
        tap = floor(detach(moved)) + step
        share = 1 - side * (moved - tap)
        slope = -side * turn
      else:
        tap = round(detach(moved))
        share = full_like(tap, 1)
        slope = full_like(tap, 0)
      is_on_axis = logical_and(tap >= 0, tap < size)
      inside = logical_and(inside, is_on_axis)
      index = index + cast(where(is_on_axis, tap, 0), "int64") * prod(x.shape[x.ndim - axis:])
      weight = weight * share
      slopes = slopes * where(which == axis, slope, share)
    corners = [batch, channels, *index.shape[2:]]
    rows = [batch, channels, prod(corners[2:])]
    places = reshape(expand(index, corners), rows)
    incoming = reshape(cast(out_grad, dtype), [batch, channels, points, 1, 1, 1])
    planes = reshape(x, [batch, channels, prod(x.shape[2:])])
    terms = reshape(where(inside, incoming * weight, 0), rows)
    x_grad = reshape(put_along_axis(zeros(planes.shape, dtype, x.place), places, terms, 2, "add"), x.shape)
    pixels = where(inside, reshape(take_along_axis(planes, places, 2), corners), 0)
    by_axis = sum(sum(pixels * incoming, [1], keepdim=True) * slopes, [3, 4, 5])
    grid_grad = reshape(transpose(by_axis, [0, 2, 1]), grid.shape)

- op : affine_grid
  doc : |
    The grid for grid_sample that applies an affine map to each image of a batch.

    `input` is [batch, 2, 3] for an output_shape of [batch, channels, height, width], or [batch, 3, 4]
    for [batch, channels, depth, height, width]. The pixel of an axis that has only one is at 0, as in
    torch; with align_corners Paddle gives NaN.
  args : (Tensor input, IntArray output_shape = {}, bool align_corners = true)
  output : Tensor(output)
  composite : |
    if not input.dtype.is_floating:
      raise TypeError(f"input must be floating, but is {input.dtype}")
    axes = len(output_shape) - 2
    assert axes in [2, 3] and min(output_shape) >= 0, f"output_shape must be the shape of images or volumes, but is {output_shape}"
    expected = [output_shape[0], axes, axes + 1]
    assert input.shape == expected, f"input must have shape {expected}, but has {input.shape}"
    sizes = output_shape[2:]
    wide = promote(input.dtype, "float32")
    columns = [ones(sizes, wide, input.place)]
    for axis in range(axes):
      size = sizes[axis]
      twice = cumsum(full([min(size, prod(sizes))] + [1] * (axes - 1 - axis), 2, wide, input.place), 0, exclusive=True)
      line = (twice - (size - 1)) / max(size - 1 if align_corners else size, 1)
      columns = [expand(line, sizes) if prod(sizes) > 0 else columns[0], *columns]
    points = reshape(stack(columns, axes), [prod(sizes), axes + 1])
    output = reshape(matmul(points, cast(input, wide), False, True), [output_shape[0], *sizes, axes])
    if input.dtype != wide:
      output = cast(output, input.dtype)
  backward : affine_grid_grad

- backward_op : affine_grid_grad
  forward : affine_grid
  args : (Tensor input, Tensor output_grad, IntArray output_shape, bool align_corners = true)
  output : Tensor(input_grad)
  composite : auto
