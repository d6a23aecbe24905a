- op : product
  args : (Tensor x, Tensor y, str fault = "")
  output : Tensor(out)
  shapes : x[n], y[n], out[n]
  kernel :
    func : product
  dtypes : float64
  backward : product_grad

- backward_op : product_grad
  forward : product
  args : (Tensor x, Tensor y, Tensor out_grad, str fault)
  output : Tensor(x_grad), Tensor(y_grad)
  kernel :
    func : product_grad
  accumulates : y_grad
  read_only_for : (x -> y_grad), (y -> x_grad)

- op : twice
  args : (Tensor x)
  output : Tensor(a), Tensor(b)
  formula : {a : 2 * x, b : 2 * x}
  dtypes : float64
  backward : twice_grad

- backward_op : twice_grad
  forward : twice
  args : (Tensor a_grad)
  output : Tensor(x_grad)
  formula : 2 * a_grad
  output_grads : through_b(b_grad, x_grad)
