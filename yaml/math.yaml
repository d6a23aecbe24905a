# Roots, rounding, exponentials and logarithms.

- op : abs
  doc : The absolute value.
  args : (Tensor x)
  output : Tensor(out)
  formula : abs(x)
  dtypes : integers, floats
  inplace : (x -> out)
  backward : auto

- op : sign
  doc : -1, 0 or 1. NaN gives 0.
  args : (Tensor x)
  output : Tensor(out)
  formula : sign(x)
  dtypes : integers, floats
  backward : sign_grad

- backward_op : sign_grad
  forward : sign
  args : (Tensor out_grad)
  output : Tensor(x_grad)
  formula : 0

- op : square
  doc : x * x.
  args : (Tensor x)
  output : Tensor(out)
  formula : x ** 2
  dtypes : integers, floats
  inplace : (x -> out)
  backward : auto

- op : reciprocal
  doc : 1 / x.
  args : (Tensor x)
  output : Tensor(out)
  formula : 1 / x
  promote_integers : true
  inplace : (x -> out)
  backward : reciprocal_grad

- backward_op : reciprocal_grad
  forward : reciprocal
  args : (Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  formula : -out_grad * (out * out)

- op : sqrt
  doc : The square root.
  args : (Tensor x)
  output : Tensor(out)
  formula : sqrt(x)
  promote_integers : true
  inplace : (x -> out)
  backward : sqrt_grad

- backward_op : sqrt_grad
  forward : sqrt
  args : (Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  formula : out_grad / (2 * out)

- op : rsqrt
  doc : 1 / sqrt(x).
  args : (Tensor x)
  output : Tensor(out)
  formula : rsqrt(x)
  promote_integers : true
  inplace : (x -> out)
  backward : rsqrt_grad

- backward_op : rsqrt_grad
  forward : rsqrt
  args : (Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  formula : out_grad * (-0.5 * out * out * out)

- op : ceil
  doc : Rounds up.
  args : (Tensor x)
  output : Tensor(out)
  formula : ceil(x)
  dtypes : integers, floats
  inplace : (x -> out)
  backward : ceil_grad

- backward_op : ceil_grad
  forward : ceil
  args : (Tensor out_grad)
  output : Tensor(x_grad)
  formula : 0

- op : floor
  doc : Rounds down.
  args : (Tensor x)
  output : Tensor(out)
  formula : floor(x)
  dtypes : integers, floats
  inplace : (x -> out)
  backward : floor_grad

- backward_op : floor_grad
  forward : floor
  args : (Tensor out_grad)
  output : Tensor(x_grad)
  formula : 0

- op : trunc
  doc : Rounds towards zero.
  args : (Tensor input)
  output : Tensor(out)
  formula : trunc(input)
  dtypes : integers, floats
  inplace : (input -> out)
  backward : trunc_grad

- backward_op : trunc_grad
  forward : trunc
  args : (Tensor out_grad)
  output : Tensor(input_grad)
  formula : 0

- op : round
  doc : |
    Rounds to that many decimals, with ties to even.

    Integers are exact, and wrap. Their dtype must hold 10 ** -decimals.
  args : (Tensor x, int decimals = 0)
  output : Tensor(out)
  formula :
    unit : 10 ** abs(decimals)
    finer : round(x * unit) / unit if isfinite(x * unit) else x
    coarser : round(x / unit) * minimum(unit, 1e308) if isfinite(x) else x
    real : finer if decimals > 0 else coarser
    step : 10 ** max(-decimals, 0)
    below : x % step
    is_up : below > step - below or below == step - below and x // step % 2 == 1
    whole : x - below + (step if is_up else 0)
    out : round(x) if decimals == 0 else real if floating else whole
  dtypes : integers, floats
  inplace : (x -> out)
  backward : round_grad

- backward_op : round_grad
  forward : round
  args : (Tensor out_grad)
  output : Tensor(x_grad)
  formula : 0

- op : exp
  doc : The exponential.
  args : (Tensor x)
  output : Tensor(out)
  formula : exp(x)
  promote_integers : true
  inplace : (x -> out)
  backward : exp_grad

- backward_op : exp_grad
  forward : exp
  args : (Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  formula : out_grad * out

- op : expm1
  doc : exp(x) - 1, accurate near zero.
  args : (Tensor x)
  output : Tensor(out)
  formula : expm1(x)
  promote_integers : true
  inplace : (x -> out)
  backward : expm1_grad

- backward_op : expm1_grad
  forward : expm1
  args : (Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  formula : out_grad * (out + 1)

- op : log
  doc : The natural logarithm.
  args : (Tensor x)
  output : Tensor(out)
  formula : log(x)
  promote_integers : true
  inplace : (x -> out)
  backward : auto

- op : log2
  doc : The logarithm to base 2.
  args : (Tensor x)
  output : Tensor(out)
  formula : log2(x)
  promote_integers : true
  inplace : (x -> out)
  backward : auto

- op : log10
  doc : The logarithm to base 10.
  args : (Tensor x)
  output : Tensor(out)
  formula : log10(x)
  promote_integers : true
  inplace : (x -> out)
  backward : auto

- op : log1p
  doc : log(1 + x), accurate near zero.
  args : (Tensor x)
  output : Tensor(out)
  formula : log1p(x)
  promote_integers : true
  inplace : (x -> out)
  backward : auto

- op : erf
  doc : The error function.
  args : (Tensor x)
  output : Tensor(out)
  formula : erf(x)
  promote_integers : true
  inplace : (x -> out)
  backward : auto

- op : erfc
  doc : 1 - erf(x), accurate for large x.
  args : (Tensor x)
  output : Tensor(out)
  formula : erfc(x)
  promote_integers : true
  backward : auto
