# Ops that join tensors or cut one into pieces. Their results are copies.

- op : concat
  doc : The tensors joined along an axis that they have. Their dtypes promote.
  args : (Tensor[] x, Scalar axis = 0)
  output : Tensor(out)
  infer_meta :
    func : ConcatInferMeta
    spmd_rule : ConcatInferSpmd
  kernel :
    func : concat
  pure : true
  dtypes : all
  native_16bit : true
  strided : true
  backward : concat_grad

- backward_op : concat_grad
  forward : concat
  args : (Tensor[] x, Tensor out_grad, Scalar axis = 0)
  output : Tensor[](x_grad){x.size()}
  infer_meta :
    func : UnchangedMultiInferMeta
    param : [x]
    spmd_rule : ConcatGradInferSpmd
  kernel :
    func : concat_grad
  native_16bit : true
  strided : true
  composite : concat_grad(x, out_grad, axis, x_grad)
  no_need_buffer : x

- op : stack
  doc : The tensors, all of one shape, joined along a new axis. Their dtypes promote.
  args : (Tensor[] x, int axis = 0)
  output : Tensor(out)
  infer_meta :
    func : StackInferMeta
    spmd_rule : StackInferSpmd
  kernel :
    func : stack
  pure : true
  dtypes : all
  native_16bit : true
  strided : true
  backward : stack_grad

- backward_op : stack_grad
  forward : stack
  args : (Tensor[] x, Tensor out_grad, int axis)
  output : Tensor[](x_grad){x.size()}
  infer_meta :
    func : UnchangedMultiInferMeta
    param : [x]
    spmd_rule : StackGradInferSpmd
  kernel :
    func : unstack
    param : [out_grad, axis]
  dtypes : all
  native_16bit : true
  strided : true
  composite : stack_grad(x, out_grad, axis, x_grad)
  no_need_buffer : x

- op : split
  doc : x cut along an axis into pieces of these sizes. One size may be -1, for what is left.
  args : (Tensor x, IntArray sections, Scalar(int) axis)
  output : Tensor[](out){sections.size()}
  infer_meta :
    func : SplitInferMeta
    spmd_rule : SplitInferSpmd
  kernel :
    func : split
    param : [x, axis]
  pure : true
  dtypes : all
  native_16bit : true
  strided : true
  backward : split_grad

- backward_op : split_grad
  forward : split
  args : (Tensor[] out_grad, Scalar axis = -1)
  output : Tensor(x_grad)
  invoke : concat(out_grad, axis)

- op : split_with_num
  doc : x cut along an axis into `num` pieces of equal size.
  args : (Tensor x, int num, Scalar(int) axis)
  output : Tensor[](out){num}
  infer_meta :
    func : SplitWithNumInferMeta
    spmd_rule : SplitInferSpmd
  kernel :
    func : split
    param : [x, axis]
  pure : true
  dtypes : all
  native_16bit : true
  strided : true
  backward : split_with_num_grad

- backward_op : split_with_num_grad
  forward : split_with_num
  args : (Tensor[] out_grad, Scalar axis = -1)
  output : Tensor(x_grad)
  invoke : concat(out_grad, axis)

- op : unstack
  doc : The pieces of x along an axis, without that axis. `num` is the size of the axis, or 0.
  args : (Tensor x, int axis = 0, int num = 0)
  # A bad axis gives no pieces here, and infer_meta then says what is wrong.
  output : "Tensor[](out){axis >= x.dims().size() || axis < -x.dims().size() ? 0
    : x.dims()[axis < 0 ? axis + x.dims().size() : axis]}"
  infer_meta :
    func : UnstackInferMeta
    spmd_rule : UnstackInferSpmd
  kernel :
    func : unstack
    param : [x, axis]
  pure : true
  dtypes : all
  native_16bit : true
  strided : true
  backward : unstack_grad

- backward_op : unstack_grad
  forward : unstack
  args : (Tensor[] out_grad, int axis)
  output : Tensor(x_grad)
  invoke : stack(out_grad, axis)
