# Matrix products.

- op : matmul
  doc : The matrix product, broadcast over leading axes. A 1-d operand is a vector, as in NumPy.
  args : (Tensor x, Tensor y, bool transpose_x = false, bool transpose_y = false)
  output : Tensor(out)
  infer_meta :
    func : MatmulInferMeta
    spmd_rule : MatmulInferSpmd
  kernel :
    func : matmul
  pure : true
  dtypes : floats
  strided : true
  autocast : low
  backward : matmul_grad

- backward_op : matmul_grad
  forward : matmul
  args : (Tensor x, Tensor y, Tensor out_grad, bool transpose_x, bool transpose_y)
  output : Tensor(x_grad), Tensor(y_grad)
  infer_meta :
    func : GeneralBinaryGradInferMeta
    param : [x, y]
    spmd_rule : MatmulGradInferSpmd
  kernel :
    func : matmul_grad
  strided : true
  composite : matmul_grad(x, y, out_grad, transpose_x, transpose_y, x_grad, y_grad)
