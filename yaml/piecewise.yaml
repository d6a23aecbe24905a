# Functions that are made of straight pieces.

- op : fmax
  doc : |
    The larger of x and y, with broadcasting. It is NaN only if both are.

    At a tie, x gets the gradient.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  formula : x if x >= y or isnan(y) else y
  dtypes : all
  backward : auto

- op : fmin
  doc : |
    The smaller of x and y, with broadcasting. It is NaN only if both are.

    At a tie, x gets the gradient.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  formula : x if x <= y or isnan(y) else y
  dtypes : all
  backward : auto

- op : copysign
  doc : abs(x) with the sign of y, with broadcasting. Integers stay integers.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  formula : copysign(x, y)
  dtypes : integers, floats
  inplace : (x -> out)
  backward : auto

- op : heaviside
  doc : 1 where x is above zero, y where it is zero, and 0 elsewhere, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  formula : y if x == 0 else x > 0
  dtypes : all
  backward : auto

- op : lerp
  doc : |
    x + weight * (y - x), with broadcasting.

    A weight of 0 or 1 gives x or y exactly. `lerp_grad` also gives the weight's gradient, which
    Paddle's lacks.
  args : (Tensor x, Tensor y, Tensor weight)
  output : Tensor(out)
  formula :
    # y - x could overflow.
    half : 0.5 * y - 0.5 * x
    out : x + 2 * (weight * half) if weight < 0.5 else y - 2 * ((1 - weight) * half)
  inplace : (x -> out)
  backward : lerp_grad

- backward_op : lerp_grad
  forward : lerp
  args : (Tensor x, Tensor y, Tensor weight, Tensor out, Tensor out_grad)
  output : Tensor(x_grad), Tensor(y_grad), Tensor(weight_grad)
  formula :
    x_grad : out_grad * (1 - weight)
    y_grad : out_grad * weight
    weight_grad : out_grad * (y - x)

- op : increment
  doc : x + value, for an x with one element.
  args : (Tensor x, float value = 1.0)
  output : Tensor(out)
  composite : |
    assert x.size == 1, f"x must have one element, but has shape {x.shape}"
    out = scale(x, 1, value)
  inplace : (x -> out)

- op : angle
  doc : The phase of a real number, which is pi below zero and 0 elsewhere. NaN stays NaN.
  args : (Tensor x)
  output : Tensor(out)
  formula : pi if x < 0 else 0 if x >= 0 else nan
  promote_integers : true
  backward : auto

- op : conj
  doc : The complex conjugate, which for real numbers is a copy.
  args : (Tensor x)
  output : Tensor(out)
  composite : assign(x)
  through_steps : true
  backward : conj_grad

- backward_op : conj_grad
  forward : conj
  args : (Tensor out_grad)
  output : Tensor(x_grad)
  invoke : assign(out_grad)
