# Arithmetic. Paddle's `axis` on these gradients is kept for its signature: only -1 is supported.

- op : add
  doc : x + y, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  infer_meta :
    spmd_rule : LinearInferSpmd
  formula : x + y
  dtypes : all
  inplace : (x -> out)
  backward : add_grad

- backward_op : add_grad
  forward : add
  args : (Tensor x, Tensor y, Tensor out_grad, int axis = -1)
  output : Tensor(x_grad), Tensor(y_grad)
  formula :
    x_grad : out_grad
    y_grad : out_grad

- op : subtract
  doc : x - y, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  infer_meta :
    spmd_rule : LinearInferSpmd
  formula : x - y
  dtypes : integers, floats
  inplace : (x -> out)
  backward : subtract_grad

- backward_op : subtract_grad
  forward : subtract
  args : (Tensor x, Tensor y, Tensor out_grad, int axis = -1)
  output : Tensor(x_grad), Tensor(y_grad)
  formula :
    x_grad : out_grad
    y_grad : -out_grad

- op : multiply
  doc : x * y, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  formula : x * y
  dtypes : all
  inplace : (x -> out)
  backward : multiply_grad

- backward_op : multiply_grad
  forward : multiply
  args : (Tensor x, Tensor y, Tensor out_grad, int axis = -1)
  output : Tensor(x_grad), Tensor(y_grad)
  formula :
    x_grad : out_grad * y
    y_grad : out_grad * x
  backward : multiply_double_grad

- backward_op : multiply_double_grad
  forward : multiply_grad (Tensor x, Tensor y, Tensor grad_out, int axis) -> Tensor(grad_x), Tensor(grad_y)
  args : (Tensor x, Tensor y, Tensor grad_out, Tensor grad_x_grad, Tensor grad_y_grad, int axis = -1)
  output : Tensor(x_grad), Tensor(y_grad), Tensor(grad_out_grad)
  optional : grad_x_grad, grad_y_grad
  formula :
    x_grad : 0 if grad_y_grad is None else grad_y_grad * grad_out
    y_grad : 0 if grad_x_grad is None else grad_x_grad * grad_out
    through_x : 0 if grad_x_grad is None else grad_x_grad * y
    grad_out_grad : through_x if grad_y_grad is None else through_x + grad_y_grad * x

- op : divide
  doc : x / y, with broadcasting. Integers give float32.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  formula : x / y
  promote_integers : true
  inplace : (x -> out)
  backward : divide_grad

- backward_op : divide_grad
  forward : divide
  args : (Tensor x, Tensor y, Tensor out, Tensor out_grad, int axis = -1)
  output : Tensor(x_grad), Tensor(y_grad)
  formula :
    x_grad : out_grad / y
    y_grad : -out_grad * (out / y)

- op : scale
  doc : x * scale + bias, or (x + bias) * scale.
  args : (Tensor x, Scalar scale = 1.0, Scalar bias = 0.0, bool bias_after_scale = true)
  output : Tensor(out)
  infer_meta :
    spmd_rule : ScaleInferSpmd
  formula : x * scale + bias if bias_after_scale else (x + bias) * scale
  dtypes : integers, floats
  inplace : (x -> out)
  backward : scale_grad

- backward_op : scale_grad
  forward : scale
  args : (Tensor out_grad, Scalar scale = 1.0)
  output : Tensor(x_grad)
  infer_meta :
    spmd_rule : ScaleGradInferSpmd
  formula : out_grad * scale

- op : pow
  doc : x to the power of the number y.
  args : (Tensor x, Scalar y = 1.0)
  output : Tensor(out)
  formula : x ** 2 if y == 2 else x ** 3 if y == 3 else x ** y
  dtypes : integers, floats
  inplace : (x -> out)
  backward : auto

- op : elementwise_pow
  doc : x to the power of y, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  formula : x ** y
  dtypes : integers, floats
  backward : auto

- op : maximum
  doc : The larger of x and y, or NaN if either is. At a tie, each gets half the gradient.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  formula : maximum(x, y)
  dtypes : all
  backward : auto

- op : minimum
  doc : The smaller of x and y, or NaN if either is. At a tie, each gets half the gradient.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  formula : minimum(x, y)
  dtypes : all
  backward : auto

- op : clip
  doc : x limited to [min, max].
  args : (Tensor x, Scalar(float) min, Scalar(float) max)
  output : Tensor(out)
  formula : minimum(maximum(x, min), max)
  dtypes : integers, floats
  inplace : (x -> out)
  backward : clip_grad

- backward_op : clip_grad
  forward : clip
  args : (Tensor x, Tensor out_grad, Scalar min, Scalar max)
  output : Tensor(x_grad)
  formula : out_grad if min <= x <= max else 0
