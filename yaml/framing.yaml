# Ops on the positions of a sequence: windows that may overlap, and encodings.

- op : tensor_unfold
  doc : |
    A view of the windows of `size` elements along an axis, `step` apart.

    That axis then counts the windows, and a new last one runs through each. Windows that overlap cannot be
    written to. Their gradients add up, where Paddle keeps only one.
  args : (Tensor input, int64_t axis, int64_t size, int64_t step)
  output : Tensor(out)
  infer_meta :
    func : UnfoldAxisInferMeta
  kernel :
    func : tensor_unfold
  pure : true
  dtypes : all
  view : (input -> out)
  backward : tensor_unfold_grad

- backward_op : tensor_unfold_grad
  forward : tensor_unfold
  args : (Tensor input, Tensor out_grad, int64_t axis, int64_t size, int64_t step)
  output : Tensor(input_grad)
  composite : |
    if out_grad.size == 0:
      input_grad = zeros(input.shape, out_grad.dtype, out_grad.place)
    elif input.ndim == 0:
      input_grad = reshape(out_grad, [])
    else:
      at, last = normalize_axis(axis, input.ndim), input.ndim - 1
      frames = transpose(out_grad, [*range(at), *range(at + 1, last + 2), at])
      covered = overlap_add(frames, min(step, input.shape[at]))
      moved = transpose(covered, [*range(at), last, *range(at, last)])
      input_grad = slice_grad(input, moved, [at], [0], [covered.shape[-1]], [], [])
  no_need_buffer : input

- op : as_strided
  doc : |
    The elements of `input` that lie at these strides, in shape `dims`.

    Positions count the elements of `input` in row-major order, and may not leave it. `offset` is the first, in
    bytes. The result is a view if `input` is contiguous, and else a copy. Paddle reads the memory under `input`
    as it lies, from the start of the buffer, so that its result depends on how `input` was made.
    The gradients of an element that is read twice add up, where Paddle keeps only one.
  args : (Tensor input, int64_t[] dims = {}, int64_t[] stride = {}, int64_t offset = 0)
  output : Tensor(out)
  infer_meta :
    func : AsStridedInferMeta
  kernel :
    func : as_strided
  pure : true
  dtypes : all
  view : (input -> out)
  backward : as_strided_grad

- backward_op : as_strided_grad
  forward : as_strided
  args : (Tensor input, Tensor out_grad, int64_t[] dims = {}, int64_t[] stride = {}, int64_t offset = 0)
  output : Tensor(input_grad)
  composite : |
    item = 8 if input.dtype == "float64" else 4 if input.dtype == "float32" else 2
    positions = cumsum(ones([input.size], "int64", out_grad.place), exclusive=True)
    index = reshape(as_strided(positions, dims, stride, offset // item * 8), [out_grad.size, 1])
    total = scatter_nd_add(zeros([input.size], out_grad.dtype, out_grad.place), index, reshape(out_grad, [-1]))
    input_grad = reshape(total, input.shape)
  no_need_buffer : input

- op : frame
  doc : |
    A copy of the windows of `frame_length` elements, `hop_length` apart.

    With axis -1, [..., length] gives [..., frame_length, frames]. With axis 0, [length, ...] gives
    [frames, frame_length, ...].
  args : (Tensor x, int frame_length, int hop_length, int axis = -1)
  output : Tensor(out)
  composite : |
    assert axis in (0, -1), f"axis must be 0 or -1, but is {axis}"
    assert x.ndim > 0, "x must have an axis"
    assert 0 < frame_length <= x.shape[axis], f"frame_length must be in [1, {x.shape[axis]}], but is {frame_length}"
    assert hop_length > 0, f"hop_length must be positive, but is {hop_length}"
    order = [0, x.ndim, *range(1, x.ndim)] if axis == 0 else [*range(x.ndim - 1), x.ndim, x.ndim - 1]
    out = transpose(tensor_unfold(x, axis, frame_length, hop_length), order)
  backward : auto

- op : overlap_add
  doc : |
    The sum of frames that start `hop_length` apart.

    With axis -1, [..., frame_length, frames] gives [..., length]. With axis 0, [frames, frame_length, ...] gives
    [length, ...]. A hop that is longer than a frame leaves zeros, where Paddle raises.
  args : (Tensor x, int hop_length, int axis = -1)
  output : Tensor(out)
  composite : |
    assert axis in (0, -1), f"axis must be 0 or -1, but is {axis}"
    assert x.ndim >= 2, f"x must have 2 or more axes, but has shape {x.shape}"
    assert hop_length > 0, f"hop_length must be positive, but is {hop_length}"
    lead = x.ndim - 2
    frames = transpose(x, [*range(2, x.ndim), 0, 1] if axis == 0 else [*range(lead), lead + 1, lead])
    count, size = frames.shape[lead:]
    assert count > 0 and size > 0, f"x must have frames that are not empty, but has shape {x.shape}"
    hop = hop_length if count > 1 else size
    batch, pieces = prod(frames.shape[:lead]), (size + hop - 1) // hop
    if size % hop:
      frames = pad(frames, [0] * (2 * lead + 3) + [pieces * hop - size], 0)
    # Piece j of frame i belongs at i + j. That is symmetric, so the sum can run over the shorter axis.
    grid = reshape(frames, [batch, count, pieces, hop])
    if pieces < count:
      grid = transpose(grid, [0, 2, 1, 3])
    # Rows that are read one piece shorter than they were written each shift by one more.
    rows, width = min(count, pieces), (count + pieces - 1) * hop
    padded = reshape(pad(grid, [0, 0, 0, 0, 0, rows, 0, 0], 0), [batch, rows * (width + hop)])
    shifted = reshape(slice(padded, [1], [0], [rows * width], [], []), [batch, rows, width])
    length = (count - 1) * hop + size
    out = reshape(slice(sum(shifted, [1], x.dtype), [1], [0], [length], [], []), [*frames.shape[:lead], length])
    if axis == 0:
      out = transpose(out, [lead, *range(lead)])
  backward : overlap_add_grad

- backward_op : overlap_add_grad
  forward : overlap_add
  args : (Tensor x, Tensor out_grad, int hop_length, int axis)
  output : Tensor(x_grad)
  composite : x_grad = frame(out_grad, x.shape[1 if axis == 0 else -2], hop_length, axis)
  no_need_buffer : x

- op : add_position_encoding
  doc : |
    alpha * x + beta * the sines and cosines of each position.

    x has shape [batch, positions, 2 * half]. Channel k gets the sine of position / 10000 ** (k / (half - 1)), and
    channel half + k its cosine. If half is 1, the divisor is 10000.
  args : (Tensor x, float alpha = 1.0, float beta = 1.0)
  output : Tensor(out)
  composite : |
    if not x.dtype.is_floating:
      raise TypeError(f"x must be floating, but is {x.dtype}")
    assert x.ndim == 3 and x.shape[2] % 2 == 0, f"x must have 3 axes, and an even last one, but has shape {x.shape}"
    half = x.shape[2] // 2
    wide = promote(x.dtype, "float32")
    channels = cumsum(ones([half], "float64", x.place), exclusive=half > 1)
    positions = cumsum(ones([x.shape[1], 1], "float64", x.place), 0, exclusive=True)
    angles = positions / 10000.0 ** (channels / max(half - 1, 1))
    encoding = cast(concat([sin(angles), cos(angles)], 1) * beta, wide)
    out = (x if x.dtype == wide else cast(x, wide)) * alpha + encoding
    if x.dtype != wide:
      out = cast(out, x.dtype)
  backward : add_position_encoding_grad

- backward_op : add_position_encoding_grad
  forward : add_position_encoding
  args : (Tensor x, Tensor out_grad, float alpha = 1.0, float beta = 1.0)
  output : Tensor(x_grad)
  composite : x_grad = out_grad * alpha
  no_need_buffer : x
