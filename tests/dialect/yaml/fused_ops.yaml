- op : fused_cube
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : cube
  backward : fused_cube_grad
  support_dygraph_mode : true

- backward_op : fused_cube_grad
  forward : fused_cube
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : cube_grad
  support_dygraph_mode : true

- op : fused_for_the_compiler
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : cube
