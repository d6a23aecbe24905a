# Diagonals. A positive offset names one above the main diagonal. In a flattened matrix, a diagonal
# is a slice whose step is one more than the width.

- op : diagonal
  doc : A copy of a diagonal of two axes, which are replaced by one at the end.
  args : (Tensor x, int offset = 0, int axis1 = 0, int axis2 = 1)
  output : Tensor(out)
  composite : |
    assert x.ndim >= 2, f"x must have 2 or more axes, but has shape {x.shape}"
    pair = [normalize_axis(axis1, x.ndim), normalize_axis(axis2, x.ndim)]
    assert pair[0] != pair[1], f"the two axes must differ, but are {axis1} and {axis2}"
    rows, columns = [x.shape[i] for i in pair]
    others = [i for i in range(x.ndim) if i not in pair]
    length = max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)
    start = 0 if length == 0 else offset if offset > 0 else -offset * columns
    flat = flatten(transpose(x, others + pair), -2, -1)
    out = strided_slice(flat, [-1], [start], [start + length * (columns + 1)], [columns + 1])
  through_steps : true
  backward : diagonal_grad

- backward_op : diagonal_grad
  forward : diagonal
  args : (Tensor x, Tensor out_grad, int offset = 0, int axis1 = 0, int axis2 = 1)
  output : Tensor(x_grad)
  composite : x_grad = fill_diagonal_tensor(zeros(x.shape, out_grad.dtype, out_grad.place), out_grad, offset, axis1, axis2)
  no_need_buffer : x

- op : fill_diagonal_tensor
  doc : |
    x with y in the place of diagonal(x, offset, dim1, dim2), whose shape y has.

    Unlike Paddle's, the gradient has a second output, for y.
  args : (Tensor x, Tensor y, int64_t offset = 0, int dim1 = 0, int dim2 = 1)
  output : Tensor(out)
  composite : |
    assert x.ndim >= 2, f"x must have 2 or more axes, but has shape {x.shape}"
    pair = [normalize_axis(dim1, x.ndim), normalize_axis(dim2, x.ndim)]
    assert pair[0] != pair[1], f"the two axes must differ, but are {dim1} and {dim2}"
    rows, columns = [x.shape[i] for i in pair]
    others = [i for i in range(x.ndim) if i not in pair]
    length = max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)
    shape = [x.shape[i] for i in others] + [length]
    assert y.shape == shape, f"y must have the diagonal's shape {shape}, but has {y.shape}"
    if y.dtype.is_floating and not x.dtype.is_floating:
      raise TypeError(f"y is {y.dtype}, which x of {x.dtype} cannot hold")
    start = 0 if length == 0 else offset if offset > 0 else -offset * columns
    moved = transpose(x, others + pair)
    flat = set_value_with_tensor(flatten(moved, -2, -1), y, [start], [start + length * (columns + 1)], [columns + 1], [-1], [], [])
    back = [x.ndim - 2 if i == pair[0] else x.ndim - 1 if i == pair[1] else len([j for j in others if j < i]) for i in range(x.ndim)]
    out = transpose(reshape(flat, moved.shape), back)
  inplace : (x -> out)
  through_steps : true
  backward : fill_diagonal_tensor_grad

- backward_op : fill_diagonal_tensor_grad
  forward : fill_diagonal_tensor
  args : (Tensor out_grad, int64_t offset, int dim1, int dim2)
  output : Tensor(x_grad), Tensor(y_grad)
  composite : |
    y_grad = diagonal(out_grad, offset, dim1, dim2)
    x_grad = fill_diagonal_tensor(out_grad, full_like(y_grad, 0), offset, dim1, dim2)

- op : fill_diagonal
  doc : |
    x with `value` on a diagonal.

    In a tall matrix, only the top square is filled. With `wrap`, so is each further square, after a
    gap of one row. If x has more than two axes, they have one size, and the elements whose indices
    are all equal are filled, moved by `offset` along the last axis.
  args : (Tensor x, float value = 0, int offset = 0, bool wrap = false)
  output : Tensor(out)
  composite : |
    assert x.ndim >= 2, f"x must have 2 or more axes, but has shape {x.shape}"
    width = x.shape[-1]
    if x.ndim > 2 and any([size != width for size in x.shape]):
      raise ValueError(f"x has more than 2 axes, so they must have one size, but its shape is {x.shape}")
    height = min(x.shape[0], width + 1) if wrap else x.shape[0]
    step = sum([width ** i for i in range(x.ndim)])
    first = max(-offset, 0)
    count = max(min(min(height, width), width - offset) - first, 0)
    start = first * step + offset if count > 0 else 0
    block = [height, *x.shape[1:]]
    mask = set_value_with_tensor(zeros([prod(block)], "bool", x.place), ones([], "bool", x.place), [start], [start + count * step], [step], [0], [], [])
    mask = reshape(mask, block)
    if height < x.shape[0]:
      mask = slice(tile(mask, [x.shape[0] // height + 1, 1]), [0], [0], [x.shape[0]], [], [])
    out = where(mask, full([], value, x.dtype, x.place), x)
  inplace : (x -> out)
  backward : fill_diagonal_grad

- backward_op : fill_diagonal_grad
  forward : fill_diagonal
  args : (Tensor out_grad, float value, int offset, bool wrap)
  output : Tensor(x_grad)
  composite : x_grad = fill_diagonal(out_grad, 0, offset, wrap)

- op : diag_embed
  doc : Square matrices on axes dim1 and dim2, with the last axis of `input` as a diagonal.
  args : (Tensor input, int offset = 0, int dim1 = -2, int dim2 = -1)
  output : Tensor(out)
  composite : |
    assert input.ndim >= 1, "input must have an axis, but has shape []"
    rank = input.ndim + 1
    pair = [normalize_axis(dim1, rank), normalize_axis(dim2, rank)]
    assert pair[0] != pair[1], f"the two axes must differ, but are {dim1} and {dim2}"
    side = input.shape[-1] + abs(offset)
    shape = [side if i in pair else input.shape[i - len([j for j in pair if j < i])] for i in range(rank)]
    out = fill_diagonal_tensor(zeros(shape, input.dtype, input.place), input, offset, dim1, dim2)
  backward : auto

- op : diag
  doc : |
    A diagonal of a matrix, or a square matrix with a vector as a diagonal.

    The square matrix holds `padding_value` elsewhere. A 0-d x counts as a vector.
  args : (Tensor x, int offset = 0, float padding_value = 0.0)
  output : Tensor(out)
  composite : |
    assert x.ndim <= 2, f"x must have at most 2 axes, but has shape {x.shape}"
    if x.ndim == 2:
      out = diagonal(x, offset)
    else:
      side = x.size + abs(offset)
      out = fill_diagonal_tensor(full([side, side], padding_value, x.dtype, x.place), reshape(x, [x.size]), offset)
  through_steps : true
  backward : diag_grad

- backward_op : diag_grad
  forward : diag
  args : (Tensor x, Tensor out_grad, int offset)
  output : Tensor(x_grad)
  composite : |
    if x.ndim == 2:
      x_grad = diagonal_grad(x, out_grad, offset)
    else:
      side = x.size + abs(offset)
      assert out_grad.shape == [side, side], f"out_grad must have shape {[side, side]}, but has {out_grad.shape}"
      x_grad = reshape(diagonal(out_grad, offset), x.shape)
  no_need_buffer : x

- op : trace
  doc : |
    The sum of a diagonal of two axes.

    Integers narrower than int32 give int64, and so do bools.
  args : (Tensor x, int offset = 0, int axis1 = 0, int axis2 = 1)
  output : Tensor(out)
  composite : |
    dtype = x.dtype if x.dtype.is_floating or x.dtype == "int32" else "int64"
    out = sum(diagonal(x, offset, axis1, axis2), [-1], dtype)
  through_steps : true
  backward : trace_grad

- backward_op : trace_grad
  forward : trace
  args : (Tensor x, Tensor out_grad, int offset, int axis1, int axis2)
  output : Tensor(x_grad)
  composite : |
    blank = zeros(x.shape, out_grad.dtype, out_grad.place)
    spread = expand(unsqueeze(out_grad, [-1]), diagonal(blank, offset, axis1, axis2).shape)
    x_grad = fill_diagonal_tensor(blank, spread, offset, axis1, axis2)
  no_need_buffer : x
