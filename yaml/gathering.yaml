# Ops that read or write at the places that a tensor of indices names. A negative index counts from
# the end, except in embedding and segment_amax.

- op : gather
  doc : The slices of x at some indices along an axis. `index` has shape (n,) or (n, 1); a 0-d one
    drops the axis.
  args : (Tensor x, Tensor index, Scalar axis = 0)
  output : Tensor(out)
  infer_meta :
    func : GatherInferMeta
    spmd_rule : GatherInferSpmd
  kernel :
    func : gather
    data_type : x
  pure : true
  dtypes : all
  native_16bit : true
  backward : gather_grad

- backward_op : gather_grad
  forward : gather
  args : (Tensor x, Tensor index, Tensor out_grad, Scalar axis = 0)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
    spmd_rule : GatherGradInferSpmd
  kernel :
    func : gather_grad
    param : [index, out_grad, axis]
    data_type : out_grad
  composite : gather_grad(x, index, out_grad, axis, x_grad)
  no_need_buffer : x

- op : gather_nd
  doc : The slices of x at some coordinates. The last axis of `index` holds a position in the
    leading axes of x.
  args : (Tensor x, Tensor index)
  output : Tensor(out)
  infer_meta :
    func : GatherNdInferMeta
  kernel :
    func : gather_nd
    data_type : x
  pure : true
  dtypes : all
  native_16bit : true
  backward : gather_nd_grad

- backward_op : gather_nd_grad
  forward : gather_nd
  args : (Tensor x, Tensor index, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : gather_nd_grad
    param : [index, out_grad]
    data_type : out_grad
  composite : gather_nd_grad(x, index, out_grad, x_grad)
  no_need_buffer : x

- op : scatter_nd_add
  doc : x with `updates` added to the slices that gather_nd(x, index) reads. Repeats add up.
  args : (Tensor x, Tensor index, Tensor updates)
  output : Tensor(out)
  infer_meta :
    func : ScatterNdAddInferMeta
  kernel :
    func : scatter_nd_add
  pure : true
  dtypes : all
  backward : scatter_nd_add_grad

- backward_op : scatter_nd_add_grad
  forward : scatter_nd_add
  args : (Tensor index, Tensor updates, Tensor out_grad)
  output : Tensor(x_grad), Tensor(updates_grad)
  infer_meta :
    func : ScatterNdAddGradInferMeta
  checks_shapes : true
  composite : scatter_nd_add_grad(index, updates, out_grad, x_grad, updates_grad)
  no_need_buffer : updates

- op : take_along_axis
  doc : For each element of `indices`, the element of arr at that index along the axis, and at the
    same position along the others. Those may be shorter than arr's, and do not broadcast.
  args : (Tensor arr, Tensor indices, int axis)
  output : Tensor(out)
  infer_meta :
    func : TakeAlongAxisInferMeta
    spmd_rule : AtIndicesInferSpmd
  kernel :
    func : take_along_axis
    data_type : arr
  pure : true
  dtypes : all
  native_16bit : true
  backward : take_along_axis_grad

- backward_op : take_along_axis_grad
  forward : take_along_axis
  args : (Tensor arr, Tensor indices, Tensor out_grad, int axis)
  output : Tensor(arr_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [arr]
    spmd_rule : AtIndicesInferSpmd
  kernel :
    func : take_along_axis_grad
    param : [indices, out_grad, axis]
    data_type : out_grad
  composite : take_along_axis_grad(arr, indices, out_grad, axis, arr_grad)
  no_need_buffer : arr

- op : put_along_axis
  doc : |
    arr with `values` put where take_along_axis reads, or reduced into those places.

    `values` is broadcast to the shape of `indices`. With reduce "assign" the last of repeated
    indices wins. "add", "mul" (or "multiply"), "mean", "amax" and "amin" reduce all that go to one
    place, together with arr's element if include_self. Tied elements share the gradient, and that
    of a product is right at zeros, where Paddle gives NaN. A mean of integers is refused, as it
    would be rounded.
  args : (Tensor arr, Tensor indices, Tensor values, int axis, str reduce = "assign", bool include_self = true)
  output : Tensor(out)
  infer_meta :
    func : PutAlongAxisInferMeta
    param : [arr, indices, values, axis, reduce]
    spmd_rule : AtIndicesInferSpmd
  kernel :
    func : put_along_axis
    data_type : arr
  pure : true
  dtypes : all
  inplace : (arr -> out)
  backward : put_along_axis_grad

- backward_op : put_along_axis_grad
  forward : put_along_axis
  args : (Tensor arr, Tensor indices, Tensor values, Tensor out, Tensor out_grad, int axis, str reduce, bool include_self)
  output : Tensor(arr_grad), Tensor(values_grad)
  infer_meta :
    func : PutAlongAxisGradInferMeta
    param : [arr, indices, values, out_grad, axis, reduce]
    spmd_rule : AtIndicesInferSpmd
  kernel :
    func : put_along_axis_grad
    param : [arr, indices, values, out_grad, axis, reduce, include_self]
    data_type : out_grad
  composite : |
    zero = full([], 0, out_grad.dtype, out_grad.place)
    given = values if values.dtype == arr.dtype else cast(values, arr.dtype)
    ordinals = cumsum(full_like(indices, 1, "int64"), axis)
    left = out_grad
    if reduce == "mean":
      left = out_grad / put_along_axis(full_like(out_grad, 1), indices, zero + 1, axis, "add", include_self)
      taken = take_along_axis(left, indices, axis)
    elif reduce == "amax" or reduce == "amin":
      best = put_along_axis(detach(arr), indices, detach(given), axis, reduce, include_self)
      own_wins = logical_or(arr == best, isnan(arr))
      wins = logical_or(given == take_along_axis(best, indices, axis), isnan(given))
      share = out_grad / put_along_axis(cast(own_wins, zero.dtype), indices, cast(wins, zero.dtype), axis, "add", include_self)
      left = where(own_wins, share, 0)
      taken = where(wins, take_along_axis(share, indices, axis), 0)
    elif reduce == "mul" or reduce == "multiply":
      if include_self:
        left = put_along_axis(out_grad, indices, given, axis, "mul")
      taken = take_along_axis(out_grad * arr if include_self else out_grad, indices, axis)
      if indices.size > 1:
        # Sorting makes the factors of a place neighbours. Scans that double their reach then
        # multiply those before each and those after it, so every derivative is right at zeros.
        places, order = argsort(cast(indices, "int64") % arr.shape[axis], axis)
        factors = take_along_axis(expand(given, indices.shape), order, axis)
        others = zero + 1
        for side in [1, -1]:
          product = factors
          is_first = True
          for distance in [side] + [side * 2 ** k for k in range(62) if 2 ** k < indices.shape[axis] - 1]:
            is_fellow = logical_and(roll(places, [distance], [axis]) == places, roll(ordinals, [distance], [axis]) == ordinals - distance)
            moved = where(is_fellow, roll(product, [distance], [axis]), 1)
            product = moved if is_first else product * moved
            is_first = False
          others = others * product
        taken = taken * put_along_axis(others, order, others, axis)
    else:
      taken = take_along_axis(out_grad, indices, axis)
      if reduce == "assign":
        winners = put_along_axis(full_like(out_grad, 0, "int64"), indices, ordinals, axis)
        taken = where(take_along_axis(winners, indices, axis) == ordinals, taken, 0)
    arr_grad = left if include_self and reduce != "assign" else put_along_axis(left, indices, zero, axis)
    sizes = [1] * (taken.ndim - values.ndim) + values.shape
    spread = [i for i in range(taken.ndim) if sizes[i] != taken.shape[i]]
    values_grad = reshape(sum(taken, spread) if len(spread) > 0 else taken, values.shape)
  no_need_buffer : out

- op : embedding
  doc : The row of `weight` for each id in x. The id `padding_idx` gives zeros and no gradient; -1
    means there is no such id. With `sparse`, the gradient is SelectedRows. So may the table be,
    and a row that it does not store is zeros.
  args : (Tensor x, Tensor weight, int64_t padding_idx = -1, bool sparse = false)
  output : Tensor(out)
  infer_meta :
    func : EmbeddingInferMeta
    param : [x, weight, padding_idx]
    spmd_rule : EmbeddingInferSpmd
  kernel :
    func : embedding{dense, dense -> dense}, embedding{dense, selected_rows -> dense}
    param : [x, weight, padding_idx]
    data_type : weight
  pure : true
  dtypes : floats
  native_16bit : true
  backward : embedding_grad

- backward_op : embedding_grad
  forward : embedding
  args : (Tensor x, Tensor weight, Tensor out_grad, int64_t padding_idx, bool sparse)
  output : Tensor(weight_grad)
  infer_meta :
    func : EmbeddingGradInferMeta
    param : [weight, sparse]
    spmd_rule : EmbeddingGradInferSpmd
  kernel :
    func : embedding_grad{dense, dense, dense -> dense},
      embedding_grad{dense, selected_rows, dense -> dense}
    param : [x, weight, out_grad, padding_idx, sparse]
    data_type : out_grad
  accumulates : weight_grad
  no_need_buffer : weight
  backward : embedding_double_grad

- backward_op : embedding_double_grad
  forward : embedding_grad (Tensor x, Tensor weight, Tensor grad_out, int64_t padding_idx, bool sparse) -> Tensor(grad_weight)
  args : (Tensor x, Tensor grad_weight_grad, int64_t padding_idx)
  output : Tensor(grad_out_grad)
  invoke : embedding(x, grad_weight_grad, padding_idx)

- op : embedding_with_scaled_gradient
  doc : |
    embedding, with each row's gradient divided by the number of times that x names it.
  args : (Tensor x, Tensor weight, int64_t padding_idx = -1)
  output : Tensor(out)
  composite : embedding(x, weight, padding_idx)
  backward : embedding_with_scaled_gradient_grad

- backward_op : embedding_with_scaled_gradient_grad
  forward : embedding_with_scaled_gradient
  args : (Tensor x, Tensor weight, Tensor out_grad, int64_t padding_idx = -1)
  output : Tensor(weight_grad)
  composite : |
    assert weight.ndim == 2, f"weight must be a matrix, but has shape {weight.shape}"
    shape = [*x.shape, weight.shape[1]]
    assert out_grad.shape == shape, f"out_grad must have shape {shape}, but has {out_grad.shape}"
    ids = reshape(x, [*x.shape, 1])
    uses = scatter_nd_add(full(weight.shape[:1], 0, "int64", x.place), ids, full_like(x, 1, "int64"))
    divisors = cast(reshape(gather_nd(uses, ids), ids.shape), promote(out_grad.dtype, "float32"))
    weight_grad = embedding_grad(x, weight, out_grad / divisors, padding_idx, False)
  no_need_buffer : weight
  inexact : true

- op : segment_amax
  doc : For each of `count` segments, the largest of the rows of x that `index` assigns to it, or
    -inf if there is none. Tied elements share the gradient.
  args : (Tensor x, Tensor index, int64_t count)
  output : Tensor(out)
  shapes : x[i, ...], index[i] in s, out[s, ...], s = count
  formula : amax(x, i, by=index)
  backward : auto
