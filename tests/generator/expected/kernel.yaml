- op : shift
  doc : x + by.
  args : (Tensor x, float by = 1.0f/8)
  output : Tensor
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : shift
  inplace : (x -> out)
  backward : shift_grad

- backward_op : shift_grad
  forward : shift (Tensor x, float by) -> Tensor(out)
  args : (Tensor x, Tensor out_grad, float by = 0)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : shift_grad
    param : [out_grad]
  composite : shift_grad(x, out_grad, by, x_grad)
  no_need_buffer : x
