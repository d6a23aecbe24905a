# Ops that select or overwrite by indices and masks. A negative index counts from the end.

- op : index_get
  doc : |
    x[indices], for integer tensors and masks that index the leading axes as in NumPy.

    The indices broadcast together. A mask covers as many axes as it has, and stands for the
    coordinates of its true elements, so the result's shape then depends on data.
  args : (Tensor x, Tensor[] indices)
  output : Tensor(out)
  infer_meta :
    func : IndexGetInferMeta
  kernel :
    func : index_get
    data_type : x
  pure : true
  dtypes : all
  native_16bit : true
  backward : index_get_grad

- backward_op : index_get_grad
  forward : index_get
  args : (Tensor x, Tensor[] indices, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : IndexGetGradInferMeta
  checks_shapes : true
  kernel :
    func : index_get_grad
    param : [indices, out_grad]
    data_type : out_grad
  composite : |
    x_grad = index_put(full(x.shape, 0, out_grad.dtype, out_grad.place), indices, out_grad, True)
  no_need_buffer : x

- op : index_put
  doc : |
    x with `value` broadcast into the elements that index_get reads, or added to them.

    Without `accumulate`, the last of repeated indices wins, and it alone has a gradient. Paddle gives
    one to each. In place on a contiguous x, the time follows the number of elements that are written.
  args : (Tensor x, Tensor[] indices, Tensor value, bool accumulate = false)
  output : Tensor(out)
  infer_meta :
    func : IndexPutInferMeta
    param : [x, indices, value]
  kernel :
    func : index_put
    data_type : x
  pure : true
  dtypes : all
  native_16bit : true
  inplace : (x -> out)
  inplace_kernel : true
  backward : index_put_grad

- backward_op : index_put_grad
  forward : index_put
  args : (Tensor x, Tensor[] indices, Tensor value, Tensor out_grad, bool accumulate = false)
  output : Tensor(x_grad), Tensor(value_grad)
  composite : |
    x_grad = out_grad
    if not accumulate:
      x_grad = index_put(out_grad, indices, full([], 0, out_grad.dtype, out_grad.place))
    taken = index_get(out_grad, indices)
    if not accumulate:
      depth = sum([each.ndim if each.dtype == "bool" else 1 for each in indices])
      slices = taken.shape[:taken.ndim - (x.ndim - depth)]
      order = reshape(cumsum(full(slices, 1, "int64", out_grad.place), 0, True), slices)
      winners = index_put(full(x.shape[:depth], 0, "int64", out_grad.place), indices, order)
      is_last = index_get(winners, indices) == order
      taken = where(reshape(is_last, slices + [1] * (x.ndim - depth)), taken, 0)
    sizes = [1] * (taken.ndim - value.ndim) + value.shape
    spread = [axis for axis in range(taken.ndim) if sizes[axis] != taken.shape[axis]]
    if len(spread) > 0:
      taken = sum(taken, spread)
    value_grad = reshape(taken, value.shape)
  no_need_buffer : x, value

- op : index_select
  doc : |
    The slices of x at some indices along an axis, which the result keeps.

    `index` has shape (n,) or (n, 1). A 0-d one selects one slice, as in torch.
  args : (Tensor x, Tensor index, int axis = 0)
  output : Tensor(out)
  composite : gather(x, reshape(index, [1]) if index.ndim == 0 else index, axis)
  backward : index_select_grad

- backward_op : index_select_grad
  forward : index_select
  args : (Tensor x, Tensor index, Tensor out_grad, int axis)
  output : Tensor(x_grad)
  composite : auto

- op : index_select_strided
  doc : |
    The slice of x at one index along an axis, which the result drops.

    It is a copy, where Paddle gives a view. `x[index]` gives a view.
  args : (Tensor x, int64_t index, int axis = 0)
  output : Tensor(out)
  composite : |
    assert x.ndim > 0, "x must have at least one axis, but is 0-d"
    along = normalize_axis(axis, x.ndim)
    size = x.shape[along]
    if index < -size or index >= size:
      raise IndexError(f"index {index} is out of range for axis {axis} of size {size}")
    out = slice(x, [along], [index % size], [index % size + 1], [], [along])
  backward : index_select_strided_grad

- backward_op : index_select_strided_grad
  forward : index_select_strided
  args : (Tensor x, Tensor out_grad, int64_t index, int axis)
  output : Tensor(x_grad)
  composite : auto

- op : index_sample
  doc : |
    From each row of the matrix x, the elements that the same row of `index` names.
  args : (Tensor x, Tensor index)
  output : Tensor(out)
  composite : |
    if x.ndim != 2 or index.ndim != 2 or x.shape[0] != index.shape[0]:
      raise ValueError(f"x and index must be matrices with equally many rows, but have shapes {x.shape} and {index.shape}")
    out = take_along_axis(x, index, 1)
  backward : index_sample_grad

- backward_op : index_sample_grad
  forward : index_sample
  args : (Tensor x, Tensor index, Tensor out_grad)
  output : Tensor(x_grad)
  composite : auto

- op : index_add
  doc : |
    x with add_value added to the slices that index_select reads. Repeats add up.
  args : (Tensor x, Tensor index, Tensor add_value, int axis = 0)
  output : Tensor(out)
  composite : |
    assert x.ndim > 0, "x must have at least one axis, but is 0-d"
    assert index.ndim <= 1, f"index must have one axis, but has shape {index.shape}"
    along = normalize_axis(axis, x.ndim)
    shape = [*x.shape[:along], index.size, *x.shape[along + 1:]]
    assert add_value.shape == shape, f"add_value must have shape {shape}, but has {add_value.shape}"
    if index.dtype != "int32" and index.dtype != "int64":
      raise TypeError(f"index must be int32 or int64, but is {index.dtype}")
    if add_value.dtype != x.dtype and not (x.dtype.is_floating and add_value.dtype.is_floating):
      raise TypeError(f"add_value is {add_value.dtype}, which cannot be added to x of {x.dtype}")
    order = [along if i == 0 else 0 if i == along else i for i in range(x.ndim)]
    rows = [reshape(index, [index.size])]
    if along == 0:
      out = index_put(x, rows, add_value, True)
    else:
      out = transpose(index_put(transpose(x, order), rows, transpose(add_value, order), True), order)
  inplace : (x -> out)
  through_steps : true
  backward : index_add_grad

- backward_op : index_add_grad
  forward : index_add
  args : (Tensor index, Tensor add_value, Tensor out_grad, int axis)
  output : Tensor(x_grad), Tensor(add_value_grad)
  composite : |
    assert index.ndim <= 1, f"index must have one axis, but has shape {index.shape}"
    assert out_grad.ndim > 0, "out_grad must have at least one axis, but is 0-d"
    along = normalize_axis(axis, out_grad.ndim)
    shape = [*out_grad.shape[:along], index.size, *out_grad.shape[along + 1:]]
    assert add_value.shape == shape, f"add_value must have shape {shape}, but has {add_value.shape}"
    x_grad = out_grad
    add_value_grad = gather(out_grad, reshape(index, [index.size]), axis)
  no_need_buffer : add_value

- op : scatter
  doc : |
    x with the rows that `index` names replaced by those of `updates`.

    `index` has shape (n,) or (n, 1), and rows of `updates` beyond n are not used. With a 0-d index,
    `updates` is one row. With `overwrite`, the last of repeated indices wins, and it alone has a
    gradient, where Paddle gives one to each. Without, the row is replaced by the sum of them.
  args : (Tensor x, Tensor index, Tensor updates, bool overwrite = true)
  output : Tensor(out)
  composite : |
    assert x.ndim > 0, "x must have at least one axis, but is 0-d"
    assert index.shape[1:] == [] or index.shape[1:] == [1], f"index must have shape (), (n,) or (n, 1), but has {index.shape}"
    if index.dtype != "int32" and index.dtype != "int64":
      raise TypeError(f"index must be int32 or int64, but is {index.dtype}")
    given = reshape(updates, [1, *updates.shape]) if index.ndim == 0 else updates
    if given.ndim != x.ndim or given.shape[1:] != x.shape[1:] or given.shape[0] < index.size:
      raise ValueError(f"updates must hold {index.size} rows of shape {x.shape[1:]}, but has shape {updates.shape}")
    if given.shape[0] > index.size:
      given = slice(given, [0], [0], [index.size], [], [])
    rows = [reshape(index, [index.size])]
    if overwrite:
      out = index_put(x, rows, given)
    else:
      out = index_put(index_put(x, rows, full([], 0, x.dtype, x.place)), rows, given, True)
  inplace : (x -> out)
  through_steps : true
  backward : scatter_grad

- backward_op : scatter_grad
  forward : scatter
  args : (Tensor index, Tensor updates, Tensor out_grad, bool overwrite)
  output : Tensor(x_grad), Tensor(updates_grad)
  composite : |
    assert index.shape[1:] == [] or index.shape[1:] == [1], f"index must have shape (), (n,) or (n, 1), but has {index.shape}"
    if index.dtype != "int32" and index.dtype != "int64":
      raise TypeError(f"index must be int32 or int64, but is {index.dtype}")
    shape = [1, *updates.shape] if index.ndim == 0 else updates.shape
    if len(shape) != out_grad.ndim or out_grad.ndim == 0 or shape[1:] != out_grad.shape[1:] or shape[0] < index.size:
      raise ValueError(f"updates must hold {index.size} rows of shape {out_grad.shape[1:]}, but has shape {updates.shape}")
    rows = reshape(index, [index.size])
    x_grad = index_put(out_grad, [rows], full([], 0, out_grad.dtype, out_grad.place))
    used = gather(out_grad, rows)
    if overwrite:
      order = cumsum(full_like(rows, 1, "int64"))
      winners = index_put(full(out_grad.shape[:1], 0, "int64", out_grad.place), [rows], order)
      used = where(reshape(gather(winners, rows) == order, [index.size] + [1] * (len(shape) - 1)), used, 0)
    if shape[0] > index.size:
      used = pad(used, [0, shape[0] - index.size] + [0, 0] * (len(shape) - 1), 0)
    updates_grad = reshape(used, updates.shape)
  no_need_buffer : updates

- op : nonzero
  doc : |
    The coordinates of the elements that are not zero, one row for each, in row-major order.

    They are int64. A 0-d tensor gives rows of no coordinates, as in torch.
  args : (Tensor condition)
  output : Tensor(out)
  infer_meta :
    func : NonZeroInferMeta
  kernel :
    func : nonzero
    data_type : condition
  pure : true
  dtypes : all
  native_16bit : true

- op : masked_select
  doc : |
    The elements of x where the mask is true, in row-major order. The two broadcast.
  args : (Tensor x, Tensor mask)
  output : Tensor(out)
  composite : |
    if mask.dtype != "bool":
      raise TypeError(f"mask must be bool, but is {mask.dtype}")
    ours = [1] * (mask.ndim - x.ndim) + x.shape
    theirs = [1] * (x.ndim - mask.ndim) + mask.shape
    shape = [theirs[i] if ours[i] == 1 else ours[i] for i in range(len(ours))]
    if any([theirs[i] != 1 and theirs[i] != shape[i] for i in range(len(shape))]):
      raise ValueError(f"mask has shape {mask.shape}, which cannot be broadcast with {x.shape}")
    out = index_get(x if x.shape == shape else expand(x, shape), [expand(mask, shape)])
  backward : masked_select_grad

- backward_op : masked_select_grad
  forward : masked_select
  args : (Tensor x, Tensor mask, Tensor out_grad)
  output : Tensor(x_grad)
  composite : auto

- op : repeat_interleave
  doc : |
    x with each slice along an axis repeated in place, `repeats` times.
  args : (Tensor x, int repeats, int axis)
  output : Tensor(out)
  composite : |
    assert repeats >= 0, f"repeats cannot be negative, but is {repeats}"
    along = normalize_axis(axis, x.ndim)
    size = x.shape[along] if x.ndim > 0 else 1
    before = x.shape[:along]
    after = x.shape[along + 1:]
    copies = expand(reshape(x, [*before, size, 1, *after]), [*before, size, repeats, *after])
    out = reshape(copies, [*before, size * repeats, *after])
  backward : auto

- op : repeat_positions
  doc : |
    Each of 0, 1, 2 and so on, as many times as its element of `repeats` says.
  args : (Tensor repeats)
  output : Tensor(out)
  infer_meta :
    func : RepeatPositionsInferMeta
  kernel :
    func : repeat_positions
  pure : true
  dtypes : int32, int64

- op : repeat_interleave_with_tensor_index
  doc : |
    x with each slice along an axis repeated as often as its element of `repeats` says.

    One element serves every slice, as in torch.
  args : (Tensor x, Tensor repeats, int axis)
  output : Tensor(out)
  composite : |
    along = normalize_axis(axis, x.ndim)
    slices = x if x.ndim > 0 else reshape(x, [1])
    size = slices.shape[along]
    if repeats.dtype != "int32" and repeats.dtype != "int64":
      raise TypeError(f"repeats must be int32 or int64, but is {repeats.dtype}")
    if repeats.ndim > 1 or (repeats.size != 1 and repeats.size != size):
      raise ValueError(f"repeats must have shape ({size},) or one element, but has shape {repeats.shape}")
    out = gather(slices, repeat_positions(expand(repeats, [size])), along)
  backward : repeat_interleave_with_tensor_index_grad

- backward_op : repeat_interleave_with_tensor_index_grad
  forward : repeat_interleave_with_tensor_index
  args : (Tensor x, Tensor repeats, Tensor out_grad, int axis)
  output : Tensor(x_grad)
  composite : auto

- op : multiplex
  doc : |
    Row i of the result is row i of the input that index[i] names.

    The inputs have one shape, of two or more axes. `index` has shape (n, 1), with at most as many rows.
  args : (Tensor[] inputs, Tensor index)
  output : Tensor(out)
  composite : |
    assert len(inputs) > 0, "inputs must hold at least one tensor"
    shape = inputs[0].shape
    assert len(shape) >= 2, f"inputs must have two or more axes, but have shape {shape}"
    if index.shape[1:] != [1] or index.shape[0] > shape[0]:
      raise ValueError(f"index must have shape (n, 1) with n at most {shape[0]}, but has {index.shape}")
    if index.dtype != "int32" and index.dtype != "int64":
      raise TypeError(f"index must be int32 or int64, but is {index.dtype}")
    rows = cumsum(full_like(index, 1, "int64"), 0, exclusive=True)
    out = gather_nd(stack(inputs), concat([index, rows], 1))
  backward : multiplex_grad

- backward_op : multiplex_grad
  forward : multiplex
  args : (Tensor[] inputs, Tensor index, Tensor out_grad)
  output : Tensor[](inputs_grad){inputs.size()}
  composite : auto
