- op : rms_norm
  doc : x divided by its root mean square over the last axis, times a weight for each column.
  args : (Tensor x, Tensor weight, double epsilon = 1e-6)
  output : Tensor(out)
  infer_meta :
    func : RmsNormInferMeta
  kernel :
    func : rms_norm
  dtypes : floats
  backward : rms_norm_grad

- backward_op : rms_norm_grad
  forward : rms_norm
  args : (Tensor x, Tensor weight, Tensor out_grad, double epsilon)
  output : Tensor(x_grad), Tensor(weight_grad)
  infer_meta :
    func : GeneralBinaryGradInferMeta
    param : [x, weight]
  kernel :
    func : rms_norm_grad
  composite : rms_norm_grad(x, weight, out_grad, epsilon, x_grad, weight_grad)
