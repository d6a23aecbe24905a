# Ops that pick elements by their place in sorted order. As in argsort, NaN is larger than every
# number, and equal elements keep their order.

- op : arg_select
  doc : |
    The indices that argsort would give at `ranks` in each row, found without sorting.

    Rows lie along the last axis. `ranks` has the other axes of x, and any number of ranks a row.
  args : (Tensor x, Tensor ranks)
  output : Tensor(indices)
  infer_meta :
    func : ArgSelectInferMeta
  kernel :
    func : arg_select
    data_type : x
  pure : true
  dtypes : all

- op : kthvalue
  doc : The k-th smallest element along an axis, counting from 1, and its index.
  args : (Tensor x, int k = 1, int axis = -1, bool keepdim = false)
  output : Tensor(out), Tensor(indices)
  composite : |
    along = normalize_axis(axis, x.ndim)
    whole = x if x.ndim > 0 else reshape(x, [1])
    size = whole.shape[along]
    assert 1 <= k <= size, f"k must be in [1, {size}] for axis {axis} of shape {x.shape}, but is {k}"
    rows = transpose(whole, [i for i in range(whole.ndim) if i != along] + [along])
    found = arg_select(rows, full(rows.shape[:-1] + [1], k - 1, "int64", x.place))
    kept = [1 if i == along else whole.shape[i] for i in range(whole.ndim)]
    shape = kept[:x.ndim] if keepdim else rows.shape[:-1]
    out = reshape(take_along_axis(whole, reshape(found, kept), along), shape)
    indices = reshape(found, shape)
  through_steps : true
  backward : kthvalue_grad

- backward_op : kthvalue_grad
  forward : kthvalue
  args : (Tensor x, Tensor indices, Tensor out_grad, int k, int axis, bool keepdim)
  output : Tensor(x_grad)
  composite : x_grad = mode_grad(x, indices, out_grad, axis, keepdim)
  no_need_buffer : x

- op : mode
  doc : |
    The most frequent element along an axis, and the index where it last appears.

    Of equally frequent ones, it is the smallest. No NaN equals another.
  args : (Tensor x, int axis = -1, bool keepdim = false)
  output : Tensor(out), Tensor(indices)
  composite : |
    along = normalize_axis(axis, x.ndim)
    whole = x if x.ndim > 0 else reshape(x, [1])
    size = whole.shape[along]
    assert size > 0, f"axis {axis} of shape {x.shape} is empty, so it has no mode"
    rows = transpose(whole, [i for i in range(whole.ndim) if i != along] + [along])
    ordered, sources = argsort(rows)
    places = cumsum(ones([size], "int64", x.place), 0, exclusive=True)
    run_starts, _ = cummax(where(ordered != roll(ordered, [1], [-1]), places, 0))
    found = take_along_axis(sources, argmax(places - run_starts, -1, True), -1)
    kept = [1 if i == along else whole.shape[i] for i in range(whole.ndim)]
    shape = kept[:x.ndim] if keepdim else rows.shape[:-1]
    out = reshape(take_along_axis(whole, reshape(found, kept), along), shape)
    indices = reshape(found, shape)
  through_steps : true
  backward : mode_grad

- backward_op : mode_grad
  forward : mode
  args : (Tensor x, Tensor indices, Tensor out_grad, int axis, bool keepdim)
  output : Tensor(x_grad)
  composite : |
    along = normalize_axis(axis, x.ndim)
    kept = [1 if i == along else x.shape[i] for i in range(x.ndim)]
    x_grad = put_along_axis(zeros(x.shape, out_grad.dtype, out_grad.place), reshape(indices, kept), reshape(out_grad, kept), axis)
  no_need_buffer : x

- op : nanmedian
  doc : |
    The median over some axes of the elements that are not NaN, and where it lies.

    An empty list of axes means all of them. Of an even count, `mode` "min" takes the lower middle
    element, and "avg" the mean of both, which is float32 for integers. `medians` holds the index in
    the flattened axes, and for "avg" both indices on a last axis. Those elements get the gradient.
    If there is no number, out is NaN and the index is -1.
  args : (Tensor x, IntArray axis = {}, bool keepdim = true, str mode = "avg")
  output : Tensor(out), Tensor(medians)
  composite : |
    assert mode == "avg" or mode == "min", f"mode must be avg or min, but is '{mode}'"
    named = [normalize_axis(each, x.ndim) for each in axis]
    kept = [i for i in range(x.ndim) if len(axis) > 0 and i not in named]
    reduced = [i for i in range(x.ndim) if i not in kept]
    assert len(axis) <= max(len(reduced), 1), f"axis {axis} names an axis twice"
    outer = [x.shape[i] for i in kept]
    shape = [x.shape[i] if i in kept else 1 for i in range(x.ndim)] if keepdim else outer
    length = prod([x.shape[i] for i in reduced])
    rows = reshape(transpose(x, kept + reduced), [prod(outer), length])
    if length == 0:
      assert x.dtype.is_floating, f"the axes of shape {x.shape} are empty, so integers have no median"
      rows = pad(rows, [0, 0, 0, 1], nan)
    count = rows.shape[1] - sum(isnan(rows), [1], keepdim=True)
    twice_ranks = maximum(count - 1, 0)
    if mode == "avg":
      twice_ranks = concat([twice_ranks, count], 1)
    found = arg_select(rows, twice_ranks // 2)
    middle = take_along_axis(rows, found, 1)
    if x.dtype.is_floating:
      middle = where(count > 0, middle, nan)
    if mode == "avg":
      low, high = unstack(cast(middle, "float64"), 1)
      # Halves cannot overflow, but may underflow.
      middle = where(isinf(low + high), low * 0.5 + high * 0.5, (low + high) * 0.5)
      middle = cast(middle, x.dtype if x.dtype.is_floating else "float32")
    out = reshape(middle, shape)
    medians = reshape(where(count > 0, found, -1), shape + [2] if mode == "avg" else shape)
  backward : nanmedian_grad

- backward_op : nanmedian_grad
  forward : nanmedian
  args : (Tensor x, Tensor medians, Tensor out_grad, IntArray axis, bool keepdim, str mode)
  output : Tensor(x_grad)
  composite : auto
