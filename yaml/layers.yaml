# Building blocks of neural networks.

- op : addmm
  doc : beta * input + alpha * (x @ y), for matrices x and y. `input` is broadcast, and is not read
    if beta is zero.
  args : (Tensor input, Tensor x, Tensor y, float beta = 1.0, float alpha = 1.0)
  output : Tensor(out)
  infer_meta :
    func : AddmmInferMeta
  kernel :
    func : addmm
  pure : true
  dtypes : floats
  strided : true
  inplace : (input -> out)
  autocast : low
  backward : addmm_grad

- backward_op : addmm_grad
  forward : addmm
  args : (Tensor input, Tensor x, Tensor y, Tensor out_grad, float alpha, float beta)
  output : Tensor(input_grad), Tensor(x_grad), Tensor(y_grad)
  infer_meta :
    func : GeneralTernaryGradInferMeta
    param : [input, x, y]
  kernel :
    func : addmm_grad
    param : [x, y, out_grad, alpha, beta]
  strided : true
  composite : addmm_grad(input, x, y, out_grad, alpha, beta, input_grad, x_grad, y_grad)
  no_need_buffer : input

- op : swiglu
  doc : silu(x) * y. Without y, the two are the halves of the last axis of x.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  infer_meta :
    func : SwiGLUInferMeta
  kernel :
    func : swiglu
  pure : true
  dtypes : floats
  optional : y
  backward : swiglu_grad

- backward_op : swiglu_grad
  forward : swiglu
  args : (Tensor x, Tensor y, Tensor out_grad)
  output : Tensor(x_grad), Tensor(y_grad)
  infer_meta :
    func : GeneralBinaryGradInferMeta
    param : [x, y]
  kernel :
    func : swiglu_grad
  optional : y
  composite : swiglu_grad(x, y, out_grad, x_grad, y_grad)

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
  no_need_buffer : weight
  backward : embedding_double_grad

- backward_op : embedding_double_grad
  forward : embedding_grad (Tensor x, Tensor weight, Tensor grad_out, int64_t padding_idx, bool sparse) -> Tensor(grad_weight)
  args : (Tensor x, Tensor grad_weight_grad, int64_t padding_idx)
  output : Tensor(grad_out_grad)
  invoke : embedding(x, grad_weight_grad, padding_idx)
