# Special functions. Integers give float32.

- op : lgamma
  doc : The logarithm of the gamma function's absolute value.
  args : (Tensor x)
  output : Tensor(out)
  formula : lgamma(x)
  promote_integers : true
  inplace : (x -> out)
  backward : auto

- op : gammaln
  doc : Another name for lgamma.
  args : (Tensor x)
  output : Tensor(out)
  composite : lgamma(x)
  inplace : (x -> out)
  backward : auto

- op : digamma
  doc : The derivative of lgamma.
  args : (Tensor x)
  output : Tensor(out)
  formula : digamma(x)
  promote_integers : true
  inplace : (x -> out)
  backward : auto

- op : polygamma
  doc : |
    The nth derivative of digamma.

    n must be in [0, 2 ** 24). With n = 0 it is digamma, where Paddle's kernel gives -inf.
  args : (Tensor x, int n)
  output : Tensor(out)
  formula : digamma(x) if n == 0 else trigamma(x) if n == 1 else polygamma(n, x)
  promote_integers : true
  inplace : (x -> out)
  backward : auto

- op : gammaincc
  doc : |
    The regularised upper incomplete gamma function Q(x, y), with broadcasting.

    As in torch, it is NaN if x or y is negative or both are zero, and only y has a gradient.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  infer_meta :
    func : GammainccInferMeta
  kernel :
    func : gammaincc
  data_transform :
    support_trans_dtype : x, y
  pure : true
  dtypes : floats
  promote_integers : true
  inplace : (x -> out)
  backward : gammaincc_grad

- backward_op : gammaincc_grad
  forward : gammaincc
  args : (Tensor x, Tensor y, Tensor out_grad)
  output : Tensor(y_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [y]
  kernel :
    func : gammaincc_grad
  data_transform :
    support_trans_dtype : x, y
  composite : gammaincc_grad(x, y, out_grad, y_grad)

- op : erfinv
  doc : The inverse of erf.
  args : (Tensor x)
  output : Tensor(out)
  formula : erfinv(x)
  promote_integers : true
  inplace : (x -> out)
  backward : erfinv_grad

- backward_op : erfinv_grad
  forward : erfinv
  args : (Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  formula : out_grad * (sqrt(pi) / 2 * exp(out * out))

- op : i0
  doc : The modified Bessel function of the first kind and order 0.
  args : (Tensor x)
  output : Tensor(out)
  formula : i0(x)
  promote_integers : true
  inplace : (x -> out)
  backward : auto

- op : i0e
  doc : i0(x) * exp(-abs(x)), which does not overflow.
  args : (Tensor x)
  output : Tensor(out)
  formula : i0e(x)
  promote_integers : true
  backward : i0e_grad

- backward_op : i0e_grad
  forward : i0e
  args : (Tensor x, Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  formula : out_grad * derivative(i0e(x), x)

- op : i1
  doc : The modified Bessel function of the first kind and order 1.
  args : (Tensor x)
  output : Tensor(out)
  formula : i1(x)
  promote_integers : true
  backward : i1_grad

- backward_op : i1_grad
  forward : i1
  args : (Tensor x, Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  formula : out_grad * derivative(i1(x), x)

- op : i1e
  doc : i1(x) * exp(-abs(x)), which does not overflow.
  args : (Tensor x)
  output : Tensor(out)
  formula : i1e(x)
  promote_integers : true
  backward : i1e_grad

- backward_op : i1e_grad
  forward : i1e
  args : (Tensor x, Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  formula : out_grad * derivative(i1e(x), x)

- op : logit
  doc : |
    log(x / (1 - x)), the inverse of sigmoid.

    With a positive `eps`, which must be at most 0.5, x is first limited to [eps, 1 - eps].
    Otherwise an x outside [0, 1] gives NaN, and so does its gradient.
  args : (Tensor x, float eps = 1e-6)
  output : Tensor(out)
  formula :
    least : expect(eps, eps <= 0.5, "eps must be at most 0.5")
    # By the distance to the nearer end, so that 1 - eps is not rounded and nothing cancels at 0.5.
    gap : x if x < 0.5 else 1 - x
    kept : least if gap < least and least > 0 else gap
    size : log1p((1 - 2 * kept) / kept) if kept != 0 else inf
    out : -size if x < 0.5 else size
  promote_integers : true
  inplace : (x -> out)
  backward : logit_grad

- backward_op : logit_grad
  forward : logit
  args : (Tensor x, Tensor out_grad, float eps)
  output : Tensor(x_grad)
  formula :
    is_limited : eps > 0 and (x < eps or x > 1 - eps or x == 1)
    x_grad : 0 if is_limited else nan if x < 0 or x > 1 else out_grad / abs(x * (1 - x))
