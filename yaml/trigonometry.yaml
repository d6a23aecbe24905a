# Circular and hyperbolic functions.

- op : sin
  doc : The sine.
  args : (Tensor x)
  output : Tensor(out)
  formula : sin(x)
  promote_integers : true
  inplace : (x -> out)
  backward : auto

- op : cos
  doc : The cosine.
  args : (Tensor x)
  output : Tensor(out)
  formula : cos(x)
  promote_integers : true
  inplace : (x -> out)
  backward : auto

- op : tan
  doc : The tangent.
  args : (Tensor x)
  output : Tensor(out)
  formula : tan(x)
  promote_integers : true
  inplace : (x -> out)
  backward : auto

- op : asin
  doc : The inverse sine.
  args : (Tensor x)
  output : Tensor(out)
  formula : asin(x)
  promote_integers : true
  inplace : (x -> out)
  backward : auto

- op : acos
  doc : The inverse cosine.
  args : (Tensor x)
  output : Tensor(out)
  formula : acos(x)
  promote_integers : true
  inplace : (x -> out)
  backward : auto

- op : atan
  doc : The inverse tangent.
  args : (Tensor x)
  output : Tensor(out)
  formula : atan(x)
  promote_integers : true
  inplace : (x -> out)
  backward : auto

- op : atan2
  doc : The angle of the point (y, x), in [-pi, pi].
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  formula : atan2(x, y)
  promote_integers : true
  backward : auto

- op : sinh
  doc : The hyperbolic sine.
  args : (Tensor x)
  output : Tensor(out)
  formula : sinh(x)
  promote_integers : true
  inplace : (x -> out)
  backward : auto

- op : cosh
  doc : The hyperbolic cosine.
  args : (Tensor x)
  output : Tensor(out)
  formula : cosh(x)
  promote_integers : true
  inplace : (x -> out)
  backward : auto

- op : tanh
  doc : The hyperbolic tangent.
  args : (Tensor x)
  output : Tensor(out)
  formula : tanh(x)
  promote_integers : true
  inplace : (x -> out)
  backward : tanh_grad

- backward_op : tanh_grad
  forward : tanh
  args : (Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  formula : out_grad * (1 - out * out)
  backward : tanh_double_grad

- backward_op : tanh_double_grad
  forward : tanh_grad (Tensor out, Tensor grad_out) -> Tensor(grad_x)
  args : (Tensor out, Tensor grad_out, Tensor grad_x_grad)
  output : Tensor(out_grad), Tensor(grad_out_grad)
  formula :
    out_grad : -2 * out * grad_out * grad_x_grad
    grad_out_grad : grad_x_grad * (1 - out * out)

- op : asinh
  doc : The inverse hyperbolic sine.
  args : (Tensor x)
  output : Tensor(out)
  formula : asinh(x)
  promote_integers : true
  inplace : (x -> out)
  backward : auto

- op : acosh
  doc : The inverse hyperbolic cosine.
  args : (Tensor x)
  output : Tensor(out)
  formula : acosh(x)
  promote_integers : true
  inplace : (x -> out)
  backward : auto

- op : atanh
  doc : The inverse hyperbolic tangent.
  args : (Tensor x)
  output : Tensor(out)
  formula : atanh(x)
  promote_integers : true
  inplace : (x -> out)
  backward : auto
