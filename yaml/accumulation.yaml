# Adding up and applying gradients, which may be SelectedRows.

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

- op : sgd_
  doc : param -= learning_rate * grad. With a SelectedRows gradient, only its rows are touched.
    Master weights are not supported.
  args : (Tensor param, Tensor learning_rate, Tensor grad, Tensor master_param, bool multi_precision = false)
  output : Tensor(param_out), Tensor(master_param_out)
  infer_meta :
    func : SgdInferMeta
    spmd_rule : ElementwiseInferSpmd
  kernel :
    func : sgd{dense, dense, dense, dense -> dense, dense},
      sgd{dense, dense, selected_rows, dense -> dense, dense},
      sgd{selected_rows, dense, selected_rows, dense -> selected_rows, dense}
    param : [learning_rate, grad]
    data_type : param
  pure : true
  dtypes : floats
  data_transform :
    support_trans_dtype : learning_rate
  optional : master_param, master_param_out
  inplace : (param -> param_out), (master_param -> master_param_out)
