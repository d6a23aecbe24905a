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
  doc : arr with `values`, broadcast to the shape of `indices`, put where take_along_axis reads.
    With reduce "assign" the last of repeated indices wins. With "add" they add up, on top of arr's
    element if include_self.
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
    func : GeneralBinaryGradInferMeta
    param : [arr, values]
    spmd_rule : AtIndicesInferSpmd
  composite : put_along_axis_grad(arr, indices, values, out, out_grad, axis, reduce, include_self, arr_grad, values_grad)
  no_need_buffer : arr, values, out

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

- op : segment_amax
  doc : For each of `count` segments, the largest of the rows of x that `index` assigns to it, or
    -inf if there is none. Tied elements share the gradient.
  args : (Tensor x, Tensor index, int64_t count)
  output : Tensor(out)
  shapes : x[i, ...], index[i] in s, out[s, ...], s = count
  formula : amax(x, i, by=index)
  backward : auto
