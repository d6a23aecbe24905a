# Dense ops for sparse_on_values.yaml.

- op : bend
  args : (Tensor v, float by = 2)
  output : Tensor(bent)
  formula : by * v * v + 1
  backward : auto

- op : stretch
  args : (Tensor x, Scalar by)
  output : Tensor(out)
  formula : x * by
  dtypes : integers, floats
  backward : stretch_grad

- backward_op : stretch_grad
  forward : stretch
  args : (Tensor out_grad, float by)
  output : Tensor(x_grad)
  formula : out_grad * by

- op : grow
  args : (Tensor x)
  output : Tensor(out)
  formula : x * exp(x)
  promote_integers : true
  backward : grow_grad

- backward_op : grow_grad
  forward : grow
  args : (Tensor out, Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  formula : out_grad * (out + exp(x))

- op : is_large
  args : (Tensor x)
  output : Tensor(out)
  formula : x > 2
