# An activation before or after a sum or a product. These run as two ops, so for speed write a formula.

- op : fused_elemwise_activation
  doc : |
    activation(binary(x, y)) or binary(x, activation(y)), as `functor_list` orders them.

    The list names the outer function first. The binary one is "elementwise_add" or "elementwise_mul". The
    activation is "relu", "tanh", "sigmoid", "gelu" (the approximation by tanh), or "scale", which multiplies
    by `scale`. The tensor with fewer axes lines up with the other's from `axis` on, or at the end if that
    is -1. `intermediate_out` is the inner function's result with `save_intermediate_out`, and otherwise None.
  args : (Tensor x, Tensor y, str[] functor_list, int axis = -1, float scale = 0.0, bool save_intermediate_out = false)
  output : Tensor(out), Tensor(intermediate_out)
  composite : &steps |
    assert len(functor_list) == 2, f"functor_list must name 2 functions, but names {len(functor_list)}"
    outer, inner = functor_list
    activates_last = inner in ["elementwise_add", "elementwise_mul"]
    binary, unary = [inner, outer] if activates_last else [outer, inner]
    if binary not in ["elementwise_add", "elementwise_mul"] or unary not in ["relu", "tanh", "sigmoid", "gelu", "scale"]:
      raise ValueError(f"functor_list must name a binary function and an activation, but has '{outer}' and '{inner}'")
    if not (x.dtype.is_floating and y.dtype.is_floating):
      raise TypeError(f"x and y must be floating, but are {x.dtype} and {y.dtype}")
    spare = abs(x.ndim - y.ndim)
    assert -1 <= axis <= spare, f"axis must be from -1 to {spare}, but is {axis}"
    ones = [1] * (0 if axis == -1 else spare - axis)
    left = reshape(x, x.shape + ones) if x.ndim < y.ndim else x
    right = reshape(y, y.shape + ones) if y.ndim < x.ndim else y

    if activates_last:
      before = left + right if binary == "elementwise_add" else left * right
    else:
      before = right
    if unary == "relu":
      after = relu(before)
    elif unary == "tanh":
      after = tanh(before)
    elif unary == "sigmoid":
      after = sigmoid(before)
    else:
      after = gelu(before, True) if unary == "gelu" else before * scale
    if activates_last:
      out = after
    else:
      out = left + after if binary == "elementwise_add" else left * after
    intermediate_out = None
    if save_intermediate_out:
      intermediate_out = before if activates_last else reshape(after, y.shape)
  optional : intermediate_out
  intermediate : intermediate_out
  backward : fused_elemwise_activation_grad
  support_dygraph_mode : true

- &gradient
  backward_op : fused_elemwise_activation_grad
  forward : fused_elemwise_activation
  args : (Tensor x, Tensor y, Tensor out, Tensor intermediate_out, Tensor out_grad, str[] functor_list, int axis, float scale, bool save_intermediate_out)
  output : Tensor(x_grad), Tensor(y_grad)
  optional : intermediate_out
  composite : auto
  support_dygraph_mode : true

- op : fused_elemwise_add_activation
  doc : Another name for `fused_elemwise_activation`, which Paddle uses for sums.
  args : (Tensor x, Tensor y, str[] functor_list, int axis = -1, float scale = 0.0, bool save_intermediate_out = false)
  output : Tensor(out), Tensor(intermediate_out)
  composite : *steps
  optional : intermediate_out
  intermediate : intermediate_out
  backward : fused_elemwise_add_activation_grad
  support_dygraph_mode : true

- <<: *gradient
  backward_op : fused_elemwise_add_activation_grad
  forward : fused_elemwise_add_activation
