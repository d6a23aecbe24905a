# Ops that move elements between tensors, written over the ops that slice, join and expand.

- op : broadcast_tensors
  doc : Copies of the tensors, each broadcast to the shape that they give together.
  args : (Tensor[] input)
  output : Tensor[](out){input.size()}
  composite : |
    assert input, "input must hold a tensor"
    rank = max([each.ndim for each in input])
    shape = [1] * rank
    for tensor in input:
      own = [1] * (rank - tensor.ndim) + tensor.shape
      fits = all(own[i] in (1, shape[i]) or shape[i] == 1 for i in range(rank))
      assert fits, f"shape {tensor.shape} cannot be broadcast with {shape}"
      shape = [own[i] if shape[i] == 1 else shape[i] for i in range(rank)]
    out = [assign(expand(each, shape)) for each in input]
  backward : auto

- op : expand_as
  doc : |
    A copy of x, broadcast to the shape of y, or without y to `target_shape`.

    If both are given, they must agree. For a view, use `expand`.
  args : (Tensor x, Tensor y, int[] target_shape = {})
  output : Tensor(out)
  composite : |
    if y is None:
      out = expand(x, target_shape)
    else:
      assert not target_shape or target_shape == y.shape, f"y has shape {y.shape}, but target_shape is {target_shape}"
      out = expand(x, y.shape)
  optional : y
  no_need_buffer : y
  through_steps : true
  backward : expand_as_grad

- backward_op : expand_as_grad
  forward : expand_as
  args : (Tensor x, Tensor out_grad, int[] target_shape)
  output : Tensor(x_grad)
  composite : |
    x_grad = expand_grad(x, out_grad, target_shape if target_shape else out_grad.shape)
  checks_shapes : true
  no_need_buffer : x

- op : meshgrid
  doc : |
    For each vector, a grid that has it along its own axis and repeats it along the others.

    The results are copies. A 0-d tensor counts as a vector of one element.
  args : (Tensor[] inputs)
  output : Tensor[](out){inputs.size()}
  composite : |
    assert inputs, "inputs must hold a tensor"
    for vector in inputs:
      assert vector.ndim <= 1, f"inputs must hold vectors, but one has shape {vector.shape}"
    shape = [each.size for each in inputs]
    out = [
      assign(expand(reshape(inputs[i], [shape[i]] + [1] * (len(shape) - 1 - i)), shape))
      for i in range(len(shape))
    ]
  backward : auto

- op : crop
  doc : |
    A copy of the block of x that has that shape and starts at `offsets`.

    A size of -1 reaches the end of its axis. With no `shape` all do, and with no `offsets` they are zeros.
  args : (Tensor x, IntArray shape = {}, IntArray offsets = {})
  output : Tensor(out)
  composite : |
    starts = offsets if offsets else [0] * x.ndim
    sizes = shape if shape else [-1] * x.ndim
    assert len(starts) == len(sizes) == x.ndim, f"shape {shape} and offsets {offsets} need an entry for each axis of {x.shape}"
    axes = range(x.ndim)
    ends = [x.shape[i] if sizes[i] == -1 else starts[i] + sizes[i] for i in axes]
    fits = all(0 <= starts[i] <= ends[i] <= x.shape[i] for i in axes)
    assert fits, f"a block of shape {shape} at {offsets} is not within {x.shape}"
    out = slice(x, axes, starts, ends, [], [])
  through_steps : true
  backward : crop_grad

- backward_op : crop_grad
  forward : crop
  args : (Tensor x, Tensor out_grad, IntArray offsets)
  output : Tensor(x_grad)
  composite : |
    starts = offsets if offsets else [0] * x.ndim
    assert len(starts) == out_grad.ndim == x.ndim, f"out_grad and offsets need an entry for each axis of {x.shape}"
    axes = range(x.ndim)
    ends = [starts[i] + out_grad.shape[i] for i in axes]
    fits = all(0 <= starts[i] and ends[i] <= x.shape[i] for i in axes)
    assert fits, f"a block of shape {out_grad.shape} at {offsets} is not within {x.shape}"
    x_grad = slice_grad(x, out_grad, axes, starts, ends, [], [])
  checks_shapes : true
  no_need_buffer : x

- op : unbind
  doc : |
    The pieces of `input` along an axis, without that axis.

    They are copies, as those of `unstack` are. Iterating over a tensor gives views.
  args : (Tensor input, int axis = 0)
  output : Tensor[](out)
  composite : unstack(input, axis)
  through_steps : true
  backward : unbind_grad

- backward_op : unbind_grad
  forward : unbind
  args : (Tensor[] out_grad, int axis)
  output : Tensor(input_grad)
  invoke : stack(out_grad, axis)

- op : reverse
  doc : A copy of x with these axes reversed, as from `flip`.
  args : (Tensor x, IntArray axis)
  output : Tensor(out)
  composite : flip(x, axis)
  through_steps : true
  backward : reverse_grad

- backward_op : reverse_grad
  forward : reverse
  args : (Tensor out_grad, IntArray axis)
  output : Tensor(x_grad)
  invoke : flip(out_grad, axis)

- op : view_shape
  doc : |
    The same elements in another shape, as from `reshape`.

    It is a view if the strides allow one. Otherwise it is a copy, where Paddle raises.
  args : (Tensor input, int64_t[] dims = {})
  output : Tensor(out)
  infer_meta :
    func : ReshapeInferMeta
  view : (input -> out)
  backward : view_shape_grad

- backward_op : view_shape_grad
  forward : view_shape
  args : (Tensor input, Tensor out_grad, int64_t[] dims = {})
  output : Tensor(input_grad)
  composite : input_grad = reshape(out_grad, input.shape)
  no_need_buffer : input

- op : trans_layout
  doc : A view in which axis i is axis perm[i] of x, as from `transpose`.
  args : (Tensor x, int[] perm)
  output : Tensor(out)
  infer_meta :
    func : TransposeInferMeta
    spmd_rule : TransposeInferSpmd
  kernel :
    func : transpose
  pure : true
  dtypes : all
  view : (x -> out)
  backward : trans_layout_grad

- backward_op : trans_layout_grad
  forward : trans_layout
  args : (Tensor x, Tensor out_grad, int[] perm)
  output : Tensor(x_grad)
  composite : x_grad = transpose_grad(out_grad, perm)
  no_need_buffer : x

- op : share_data
  doc : |
    A view of x through which no gradient flows.

    The gradient of x is zero. For a view that does not require one at all, use `detach`.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  view : (x -> out)
  backward : share_data_grad

- backward_op : share_data_grad
  forward : share_data
  args : (Tensor out_grad)
  output : Tensor(x_grad)
  invoke : full_like(out_grad, 0)
  inexact : true

- op : assign_out_
  doc : |
    Makes `output` a copy of x.

    It gets new memory if its shape or dtype changes.
  args : (Tensor x, Tensor output)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : assign
    param : [x]
    data_type : x
  pure : true
  data_transform :
    skip_transform : output
  dtypes : all
  native_16bit : true
  strided : true
  inplace : (output -> out)
  zero_grad : output
  backward : assign_out__grad

- backward_op : assign_out__grad
  forward : assign_out_
  args : (Tensor out_grad)
  output : Tensor(x_grad)
  invoke : assign(out_grad)

- op : set_value
  doc : |
    x with numbers broadcast into a window, as in `x[key] = values`.

    `values` holds the elements of a tensor of that `shape`, and the dtype of x must hold each. The window is
    that of `set_value_with_tensor`.
  args : (Tensor x, IntArray starts, IntArray ends, IntArray steps, int64_t[] axes, int64_t[] decrease_axes, int64_t[] none_axes, int64_t[] shape, Scalar[] values)
  output : Tensor(out)
  composite : |
    source = from_values(shape, x.dtype, values, x.place)
    out = set_value_with_tensor(x, source, starts, ends, steps, axes, decrease_axes, none_axes)
  inplace : (x -> out)
  through_steps : true
  backward : set_value_grad

- backward_op : set_value_grad
  forward : set_value
  args : (Tensor out_grad, IntArray starts, IntArray ends, IntArray steps, int64_t[] axes, int64_t[] decrease_axes, int64_t[] none_axes)
  output : Tensor(x_grad)
  composite : x_grad = set_value(out_grad, starts, ends, steps, axes, decrease_axes, none_axes, [], [0])
  checks_shapes : true

- op : partial_concat
  doc : |
    The same columns of each matrix, side by side.

    They are `length` columns from `start_index` on, which may count from the end. A length of -1 takes the rest.
  args : (Tensor[] x, int start_index = 0, int length = -1)
  output : Tensor(out)
  composite : |
    assert x, "x must hold a tensor"
    shape = x[0].shape
    assert len(shape) == 2, f"x must hold matrices, but one has shape {shape}"
    for matrix in x:
      assert matrix.shape == shape, f"x must have one shape, but has {shape} and {matrix.shape}"
    start = start_index + shape[1] if start_index < 0 else start_index
    end = shape[1] if length == -1 else start + length
    assert 0 <= start <= end <= shape[1], f"{length} columns from {start_index} on are not among {shape[1]}"
    out = concat([slice(each, [1], [start], [end], [], []) for each in x], 1)
  backward : auto

- op : partial_sum
  doc : |
    The sum of the same columns of each matrix.

    They are those of `partial_concat`.
  args : (Tensor[] x, int start_index = 0, int length = -1)
  output : Tensor(out)
  composite : |
    joined = partial_concat(x, start_index, length)
    rows, columns = joined.shape
    out = sum(reshape(joined, [rows, len(x), columns // len(x)]), [1], joined.dtype)
  backward : auto
