# Softmax after a mask or noise. Each gradient is that of softmax.

- op : fused_softmax_mask
  doc : |
    softmax(x + mask) along the keys, in one pass.

    x is [batch, heads, queries, keys], and `mask` is [batch, 1, queries, keys]. It has no gradient.
  args : (Tensor x, Tensor mask)
  output : Tensor(out)
  shapes : x[b, h, q, k], mask[b, 1, q, k], out[b, h, q, k]
  formula : cast(softmax(x + mask[b, 0, q, k], k), x.dtype)
  autocast : float32
  backward : fused_softmax_mask_grad

- backward_op : fused_softmax_mask_grad
  forward : fused_softmax_mask
  args : (Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  composite : x_grad = softmax_grad(out, out_grad, -1)

- op : fused_softmax_mask_upper_triangle
  doc : The softmax of each row of square matrices up to the diagonal, and zeros above it.
  args : (Tensor X)
  output : Tensor(Out)
  shapes : X[..., q, k], Out[..., q, k], k = q
  formula : softmax(X if k <= q else -inf, k)
  autocast : float32
  backward : fused_softmax_mask_upper_triangle_grad

- backward_op : fused_softmax_mask_upper_triangle_grad
  forward : fused_softmax_mask_upper_triangle
  args : (Tensor Out, Tensor Out_grad)
  output : Tensor(X_grad)
  composite : X_grad = softmax_grad(Out, Out_grad, -1)

- op : gumbel_softmax
  doc : |
    softmax((x + Gumbel noise) / temperature), which is a soft draw from softmax(x).

    With `hard` the result is one at the largest and zero elsewhere, but keeps the gradient of the `soft`
    draw. So the gradient function takes `soft` where Paddle's takes `out`, and takes `temperature` too.
    Paddle's gradient leaves out the temperature, and is zero with `hard`.
  args : (Tensor x, float temperature = 1.0, bool hard = false, int axis = -1)
  output : Tensor(out), Tensor(soft)
  composite : |
    if not x.dtype.is_floating:
      raise TypeError(f"x must be floating, but is {x.dtype}")
    assert temperature > 0, f"temperature must be positive, but is {temperature}"
    # A draw of zero would be infinite noise.
    chance = uniform(x.shape if x.ndim > 0 else [1], promote(x.dtype, "float32"), 1e-30, 1, 0, x.place)
    draw = softmax((x - log(-log(chance))) / temperature, axis)
    soft = reshape(draw if draw.dtype == x.dtype else cast(draw, x.dtype), x.shape)
    out = soft
    if hard and x.size > 0:
      peak = put_along_axis(full_like(draw, 0, x.dtype), argmax(draw, axis, True), full([], 1, x.dtype, x.place), axis)
      out = reshape(peak, x.shape) + (soft - detach(soft))
  intermediate : soft
  through_steps : true
  autocast : float32
  backward : gumbel_softmax_grad

- backward_op : gumbel_softmax_grad
  forward : gumbel_softmax
  args : (Tensor soft, Tensor out_grad, int axis, float temperature)
  output : Tensor(x_grad)
  composite : x_grad = softmax_grad(soft, out_grad, axis) / temperature
  inexact : true
