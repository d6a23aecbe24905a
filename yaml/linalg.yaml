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
  dtypes : integers, floats
  native_16bit : true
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
  native_16bit : true
  strided : true
  read_only_for : (x -> y_grad), (y -> x_grad)
  accumulates : x_grad, y_grad
  composite : matmul_grad(x, y, out_grad, transpose_x, transpose_y, x_grad, y_grad)

- op : addmm
  doc : beta * input + alpha * (x @ y), for matrices x and y. `input` is broadcast, and is not read
    if beta is zero.
  args : (Tensor input, Tensor x, Tensor y, float beta = 1.0, float alpha = 1.0)
  output : Tensor(out)
  infer_meta :
    func : AddmmInferMeta
    spmd_rule : AddmmInferSpmd
  kernel :
    func : addmm
  pure : true
  dtypes : integers, floats
  native_16bit : true
  strided : true
  inplace : (input -> out)
  inplace_kernel : true
  autocast : low
  backward : addmm_grad

- backward_op : addmm_grad
  forward : addmm
  args : (Tensor input, Tensor x, Tensor y, Tensor out_grad, float alpha, float beta)
  output : Tensor(input_grad), Tensor(x_grad), Tensor(y_grad)
  infer_meta :
    func : GeneralTernaryGradInferMeta
    param : [input, x, y]
    spmd_rule : AddmmGradInferSpmd
  kernel :
    func : addmm_grad
    param : [x, y, out_grad, alpha, beta]
  native_16bit : true
  strided : true
  read_only_for : (x -> y_grad), (y -> x_grad)
  accumulates : input_grad, x_grad, y_grad
  composite : addmm_grad(input, x, y, out_grad, alpha, beta, input_grad, x_grad, y_grad)
  no_need_buffer : input

- op : bmm
  doc : The product of each matrix of x with the same one of y. Both have three axes.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  composite : |
    if x.ndim != 3 or y.ndim != 3 or x.shape[0] != y.shape[0]:
      raise ValueError(f"expected equally many matrices, but the shapes are {x.shape} and {y.shape}")
    out = matmul(x, y)
  autocast : low
  backward : auto

- op : mv
  doc : The product of a matrix and a vector.
  args : (Tensor x, Tensor vec)
  output : Tensor(out)
  composite : |
    if x.ndim != 2 or vec.ndim != 1:
      raise ValueError(f"expected a matrix and a vector, but the shapes are {x.shape} and {vec.shape}")
    out = matmul(x, vec)
  autocast : low
  backward : auto

- op : kron
  doc : The Kronecker product, which holds a copy of y times each element of x.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  composite : |
    rank = max(x.ndim, y.ndim)
    blocks = [1] * (rank - x.ndim) + x.shape
    block = [1] * (rank - y.ndim) + y.shape
    outer = reshape(x, [1 if i % 2 else blocks[i // 2] for i in range(2 * rank)])
    inner = reshape(y, [block[i // 2] if i % 2 else 1 for i in range(2 * rank)])
    out = reshape(outer * inner, [blocks[i] * block[i] for i in range(rank)])
  backward : auto
