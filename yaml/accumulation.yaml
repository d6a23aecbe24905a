# Adding up gradients, which may be SelectedRows.

- op : add_n
  doc : The sum of tensors of one shape. It is sparse if all of them have the same sparse layout.
  args : (Tensor[] inputs)
  output : Tensor(out)
  infer_meta :
    spmd_rule : LinearInferSpmd
  invoke : add_n_impl(inputs)
  pure : true
  backward : add_n_grad

- backward_op : add_n_grad
  forward : add_n
  args : (Tensor[] inputs, Tensor out_grad)
  output : Tensor[](inputs_grad){inputs.size()}
  infer_meta :
    func : AddNGradInferMeta
    spmd_rule : ElementwiseInferSpmd
  checks_shapes : true
  composite : add_n_grad(inputs, out_grad, inputs_grad)
  no_need_buffer : inputs
