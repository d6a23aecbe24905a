# Ops along the axes of sparse tensors. Where they change the shape, every axis becomes sparse.

- op : reshape
  doc : The same elements in another shape.
  args : (Tensor x, IntArray shape)
  output : Tensor(out)
  infer_meta :
    func : ReshapeInferMeta
  kernel :
    func : sparse_reshape{sparse_coo -> sparse_coo},
      sparse_reshape{sparse_csr -> sparse_csr}
    data_type : x
  pure : true
  dtypes : all
  native_16bit : true
  backward : reshape_grad

- backward_op : reshape_grad
  forward : reshape
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : GradSameWithXInferMeta
  checks_shapes : true
  kernel :
    func : sparse_reshape_grad{sparse_coo, sparse_coo -> sparse_coo},
      sparse_reshape_grad{sparse_csr, sparse_csr -> sparse_csr}
    param : [out_grad]
  no_need_buffer : x

- op : transpose
  doc : x with its axes permuted.
  args : (Tensor x, int[] perm)
  output : Tensor(out)
  infer_meta :
    func : TransposeInferMeta
  kernel :
    func : sparse_transpose{sparse_coo -> sparse_coo},
      sparse_transpose{sparse_csr -> sparse_csr}
    data_type : x
  pure : true
  dtypes : all
  native_16bit : true
  backward : transpose_grad

- backward_op : transpose_grad
  forward : transpose
  args : (Tensor out_grad, int[] perm)
  output : Tensor(x_grad)
  infer_meta :
    func : TransposeGradInferMeta
  checks_shapes : true
  kernel :
    func : sparse_transpose_grad{sparse_coo -> sparse_coo},
      sparse_transpose_grad{sparse_csr -> sparse_csr}

- op : slice
  doc : The part of x from each start up to each end, which may count from the end.
  args : (Tensor x, IntArray axes, IntArray starts, IntArray ends)
  output : Tensor(out)
  infer_meta :
    func : sparse::SliceInferMeta
  kernel :
    func : sparse_slice{sparse_coo -> sparse_coo},
      sparse_slice{sparse_csr -> sparse_csr}
    data_type : x
  pure : true
  dtypes : all
  native_16bit : true
  backward : slice_grad

- backward_op : slice_grad
  forward : slice
  args : (Tensor x, Tensor out_grad, IntArray axes, IntArray starts, IntArray ends)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : sparse_slice_grad{sparse_coo, sparse_coo -> sparse_coo},
      sparse_slice_grad{sparse_csr, sparse_csr -> sparse_csr}
    param : [out_grad, axes, starts, ends]
  no_need_buffer : x

- op : sum
  doc : The sum over some axes, or over all if none is named.
  args : (Tensor x, IntArray axis = {}, DataType dtype = DataType::UNDEFINED, bool keepdim = false)
  output : Tensor(out)
  infer_meta :
    func : SumInferMeta
  kernel :
    func : sparse_sum{sparse_coo -> sparse_coo},
      sparse_sum{sparse_csr -> sparse_csr}
    data_type : x
  pure : true
  dtypes : all
  native_16bit : true
  autocast : float32
  backward : sum_grad

- backward_op : sum_grad
  forward : sum
  args : (Tensor x, Tensor out_grad, IntArray axis, bool keepdim)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : sparse_sum_grad{sparse_coo, sparse_coo -> sparse_coo},
      sparse_sum_grad{sparse_csr, sparse_csr -> sparse_csr}
    param : [out_grad, axis]
  no_need_buffer : x

- op : softmax
  doc : The softmax of the stored values along an axis. The others count as minus infinity.
  args : (Tensor x, int axis = -1)
  output : Tensor(out)
  infer_meta :
    func : SoftmaxInferMeta
  kernel :
    func : sparse_softmax{sparse_coo -> sparse_coo},
      sparse_softmax{sparse_csr -> sparse_csr}
  pure : true
  dtypes : floats
  autocast : float32
  backward : softmax_grad

- backward_op : softmax_grad
  forward : softmax
  args : (Tensor out, Tensor out_grad, int axis)
  output : Tensor(x_grad)
  infer_meta :
    func : SoftmaxInferMeta
    param : [out, axis]
  kernel :
    func : sparse_softmax_grad{sparse_coo, sparse_coo -> sparse_coo},
      sparse_softmax_grad{sparse_csr, sparse_csr -> sparse_csr}
