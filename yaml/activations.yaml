# Activation functions.

- op : relu
  doc : max(x, 0).
  args : (Tensor x)
  output : Tensor(out)
  formula : 0 if x <= 0 else x
  dtypes : integers, floats
  inplace : (x -> out)
  backward : relu_grad

- backward_op : relu_grad
  forward : relu
  args : (Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  formula : 0 if out <= 0 else out_grad

- op : relu6
  doc : x limited to [0, 6].
  args : (Tensor x)
  output : Tensor(out)
  formula : 0 if x <= 0 else 6 if x >= 6 else x
  dtypes : integers, floats
  backward : relu6_grad

- backward_op : relu6_grad
  forward : relu6
  args : (Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  formula : 0 if out <= 0 or out >= 6 else out_grad

- op : leaky_relu
  doc : x above zero, and x * negative_slope elsewhere.
  args : (Tensor x, float negative_slope = 0.02)
  output : Tensor(out)
  formula : x if x > 0 else x * negative_slope
  inplace : (x -> out)
  backward : auto

- op : elu
  doc : x above zero, and alpha * (exp(x) - 1) elsewhere.
  args : (Tensor x, float alpha = 1.0)
  output : Tensor(out)
  formula : x if x > 0 else alpha * expm1(x)
  inplace : (x -> out)
  backward : elu_grad

- backward_op : elu_grad
  forward : elu
  args : (Tensor x, Tensor out, Tensor out_grad, float alpha)
  output : Tensor(x_grad)
  formula : out_grad * alpha * exp(x) if x <= 0 else out_grad

- op : gelu
  doc : x times the normal distribution function at x, or its approximation by tanh.
  args : (Tensor x, bool approximate = false)
  output : Tensor(out)
  formula :
    # (1 + tanh(u)) / 2 is sigmoid(2 * u). It is 0 or 1 long before the cube overflows.
    rough : x > 0 if abs(x) > 30 else sigmoid(2 * sqrt(2 / pi) * (x + 0.044715 * x ** 3))
    out : x * (rough if approximate else normal_cdf(x))
  backward : auto

- op : hardswish
  doc : x * relu6(x + 3) / 6.
  args : (Tensor x)
  output : Tensor(out)
  formula : 0 if x <= -3 else x * (x + 3) / 6 if x < 3 else x
  backward : auto

- op : sigmoid
  doc : 1 / (1 + exp(-x)).
  args : (Tensor x)
  output : Tensor(out)
  formula : sigmoid(x)
  promote_integers : true
  inplace : (x -> out)
  backward : sigmoid_grad

- backward_op : sigmoid_grad
  forward : sigmoid
  args : (Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  formula : out_grad * (out * (1 - out))

- op : logsigmoid
  doc : log(sigmoid(x)).
  args : (Tensor x)
  output : Tensor(out)
  formula : log(sigmoid(x))
  backward : logsigmoid_grad

- backward_op : logsigmoid_grad
  forward : logsigmoid
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  formula : out_grad * sigmoid(-x)

- op : silu
  doc : x * sigmoid(x).
  args : (Tensor x)
  output : Tensor(out)
  formula : x * sigmoid(x)
  backward : silu_grad

- backward_op : silu_grad
  forward : silu
  args : (Tensor x, Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  formula :
    s : sigmoid(x)
    # `1 - s` would be respelt to keep its tail, which costs time and is lost beside the 1.
    x_grad : out_grad * s * (1 + (x - silu(x)))

- op : softplus
  doc : log(1 + exp(beta * x)) / beta, and x where beta * x is above the threshold.
  args : (Tensor x, float beta = 1.0, float threshold = 20.0)
  output : Tensor(out)
  formula :
    z : beta * x
    out : x if z > threshold else log(1 + exp(z)) / beta
  backward : softplus_grad

- backward_op : softplus_grad
  forward : softplus
  args : (Tensor x, Tensor out_grad, float beta, float threshold)
  output : Tensor(x_grad)
  formula : out_grad if beta * x > threshold else out_grad * sigmoid(beta * x)

- op : mish
  doc : x * tanh(softplus(x)), where lambda is softplus's threshold.
  args : (Tensor x, float lambda)
  output : Tensor(out)
  formula :
    # tanh(log(1 + exp(x))), in terms that keep both tails.
    s : sigmoid(x)
    q : sigmoid(-x)
    # tanh's slope is zero long before 400, and a huge x times that slope's factors would overflow.
    out : x * (tanh(min(x, 400)) if x > lambda_ else s * (1 + q) / (1 + q * q))
  backward : auto

- op : softsign
  doc : x / (1 + abs(x)).
  args : (Tensor x)
  output : Tensor(out)
  formula : x / (1 + abs(x))
  promote_integers : true
  backward : softsign_grad

- backward_op : softsign_grad
  forward : softsign
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  formula : out_grad * (1 + abs(x)) ** -2

- op : tanh_shrink
  doc : x - tanh(x).
  args : (Tensor x)
  output : Tensor(out)
  formula :
    # Near zero the difference cancels, so there it comes from a Pade approximant of tanh.
    small : x if abs(x) < 0.5 else 0
    z : small * small
    above : 675675 + z * (45045 + z * (594 + z))
    below : 2027025 + z * (945945 + z * (51975 + z * (630 + z)))
    out : small * z * above / below if abs(x) < 0.5 else x - tanh(x)
  promote_integers : true
  backward : tanh_shrink_grad

- backward_op : tanh_shrink_grad
  forward : tanh_shrink
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  formula : out_grad * tanh(x) ** 2

- op : swiglu
  doc : silu(x) * y. Without y, the two are the halves of the last axis of x.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  infer_meta :
    func : SwiGLUInferMeta
    spmd_rule : SwiGLUInferSpmd
  kernel :
    func : swiglu
  pure : true
  dtypes : floats
  optional : y
  backward : swiglu_grad

- backward_op : swiglu_grad
  forward : swiglu
  args : (Tensor x, Tensor y, Tensor out_grad)
  output : Tensor(x_grad), Tensor(y_grad)
  infer_meta :
    func : GeneralBinaryGradInferMeta
    param : [x, y]
    spmd_rule : SwiGLUGradInferSpmd
  kernel :
    func : swiglu_grad
  optional : y
  composite : swiglu_grad(x, y, out_grad, x_grad, y_grad)
