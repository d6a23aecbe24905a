# Softmax and the loss that is built on it.

- op : softmax
  doc : exp(x), scaled to sum to one along an axis.
  args : (Tensor x, int axis)
  output : Tensor(out)
  infer_meta :
    func : SoftmaxInferMeta
    spmd_rule : SoftmaxInferSpmd
  kernel :
    func : softmax
  pure : true
  dtypes : floats
  native_16bit : true
  inplace : (x -> out)
  inplace_kernel : true
  autocast : float32
  backward : softmax_grad

- backward_op : softmax_grad
  forward : softmax
  args : (Tensor out, Tensor out_grad, int axis)
  output : Tensor(x_grad)
  infer_meta :
    func : SoftmaxInferMeta
    param : [out, axis]
    spmd_rule : SoftmaxGradInferSpmd
  kernel :
    func : softmax_grad
  composite : softmax_grad(out, out_grad, axis, x_grad)

- op : log_softmax
  doc : The logarithm of softmax, which stays finite where softmax itself would round to zero.
  args : (Tensor x, int axis = -1)
  output : Tensor(out)
  infer_meta :
    func : SoftmaxInferMeta
    spmd_rule : SoftmaxInferSpmd
  kernel :
    func : log_softmax
  pure : true
  dtypes : floats
  autocast : float32
  backward : log_softmax_grad

- backward_op : log_softmax_grad
  forward : log_softmax
  args : (Tensor out, Tensor out_grad, int axis)
  output : Tensor(x_grad)
  infer_meta :
    func : SoftmaxInferMeta
    param : [out, axis]
    spmd_rule : SoftmaxGradInferSpmd
  kernel :
    func : log_softmax_grad
  composite : log_softmax_grad(out, out_grad, axis, x_grad)

- op : cross_entropy_with_softmax
  doc : The softmax of `input` along an axis, and each sample's cross entropy, which keeps that axis
    with size one. `label` holds class indices, or with `soft_label` a weight for each class. Without
    `use_softmax`, `input` holds probabilities already. It is always numerically stable.
  args : (Tensor input, Tensor label, bool soft_label = false, bool use_softmax = true, bool numeric_stable_mode = true, int ignore_index = -100, int axis = -1)
  output : Tensor(softmax), Tensor(loss)
  infer_meta :
    func : CrossEntropyWithSoftmaxInferMeta
    param : [input, label, soft_label, axis]
    spmd_rule : CrossEntropyWithSoftmaxInferSpmd
  kernel :
    func : cross_entropy_with_softmax
    param : [input, label, soft_label, use_softmax, ignore_index, axis]
    data_type : input
  pure : true
  dtypes : floats
  inplace : (input -> softmax)
  autocast : float32
  backward : cross_entropy_with_softmax_grad

- backward_op : cross_entropy_with_softmax_grad
  forward : cross_entropy_with_softmax
  args : (Tensor label, Tensor softmax, Tensor loss_grad, bool soft_label, bool use_softmax, bool numeric_stable_mode, int ignore_index, int axis)
  output : Tensor(input_grad)
  infer_meta :
    func : CrossEntropyWithSoftmaxGradInferMeta
    param : [label, softmax, loss_grad, soft_label, axis]
    spmd_rule : CrossEntropyWithSoftmaxGradInferSpmd
  checks_shapes : true
  kernel :
    func : cross_entropy_with_softmax_grad
    param : [label, softmax, loss_grad, soft_label, use_softmax, ignore_index, axis]
    data_type : softmax
  composite : cross_entropy_with_softmax_grad(label, softmax, loss_grad, soft_label, use_softmax, numeric_stable_mode, ignore_index, axis, input_grad)
  output_grads : cross_entropy_through_softmax(softmax, softmax_grad, use_softmax, axis, input_grad)
