# Sorting. NaN is larger than every number, and equal elements keep their order.

- op : argsort
  doc : x sorted along an axis, and where each element came from. The sort is always stable.
  args : (Tensor x, int axis = -1, bool descending = false, bool stable = false)
  output : Tensor(out), Tensor(indices)
  infer_meta :
    func : ArgsortInferMeta
    param : [x, axis]
    spmd_rule : AlongAxesInferSpmd
  kernel :
    func : argsort
    param : [x, axis, descending]
  pure : true
  dtypes : all
  backward : argsort_grad

- backward_op : argsort_grad
  forward : argsort
  args : (Tensor indices, Tensor x, Tensor out_grad, int axis, bool descending, bool stable)
  output : Tensor(x_grad)
  infer_meta :
    func : SortGradInferMeta
    param : [x, indices]
    spmd_rule : AlongAxesInferSpmd
  kernel :
    func : argsort_grad
    param : [indices, out_grad, axis]
    data_type : out_grad
  composite : argsort_grad(indices, x, out_grad, axis, descending, stable, x_grad)
  no_need_buffer : x

- op : topk
  doc : The k largest or smallest elements along an axis, and where each came from. They always
    come sorted, from the most extreme.
  args : (Tensor x, Scalar(int) k = 1, int axis = -1, bool largest = true, bool sorted = true)
  output : Tensor(out), Tensor(indices)
  infer_meta :
    func : TopKInferMeta
    param : [x, k, axis]
    spmd_rule : AlongAxesInferSpmd
  kernel :
    func : argsort
    param : [x, axis, largest]
  pure : true
  dtypes : all
  backward : topk_grad

- backward_op : topk_grad
  forward : topk
  args : (Tensor x, Tensor indices, Tensor out_grad, Scalar k, int axis, bool largest, bool sorted)
  output : Tensor(x_grad)
  infer_meta :
    func : SortGradInferMeta
    param : [x, indices]
    spmd_rule : AlongAxesInferSpmd
  kernel :
    func : argsort_grad
    param : [indices, out_grad, axis]
    data_type : out_grad
  composite : topk_grad(x, indices, out_grad, k, axis, largest, sorted, x_grad)
  no_need_buffer : x
