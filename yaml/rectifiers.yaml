# Activations that shrink, limit or bend their input.

- op : celu
  doc : x above zero, and alpha * (exp(x / alpha) - 1) elsewhere. alpha cannot be 0.
  args : (Tensor x, float alpha = 1.0)
  output : Tensor(out)
  formula : x if x > 0 else alpha * expm1(x / expect(alpha, alpha != 0, "alpha cannot be 0"))
  backward : celu_grad

- backward_op : celu_grad
  forward : celu
  args : (Tensor x, Tensor out_grad, float alpha)
  output : Tensor(x_grad)
  formula : out_grad * exp(x / alpha) if x <= 0 else out_grad

- op : selu
  doc : |
    scale * elu(x, alpha).

    The gradient tells the two sides apart by the output's sign, so `scale` must be positive and
    `alpha` cannot be negative.
  args : (Tensor x, float scale = 1.0507009873554805, float alpha = 1.6732632423543772)
  output : Tensor(out)
  formula :
    outer : expect(scale, scale > 0, "scale must be positive")
    inner : expect(alpha, alpha >= 0, "alpha must be 0 or more")
    out : outer * x if x > 0 else outer * inner * expm1(x)
  backward : selu_grad

- backward_op : selu_grad
  forward : selu
  args : (Tensor out, Tensor out_grad, float scale, float alpha)
  output : Tensor(x_grad)
  formula : out_grad * (out + scale * alpha if out <= 0 else scale)

- op : hardshrink
  doc : x where abs(x) is above the threshold, and zero elsewhere.
  args : (Tensor x, float threshold = 0.5)
  output : Tensor(out)
  formula : 0 if abs(x) <= threshold else x
  backward : auto

- op : softshrink
  doc : x moved towards zero by the threshold, which cannot be negative, and no further.
  args : (Tensor x, float threshold = 0.5)
  output : Tensor(out)
  formula :
    width : expect(threshold, threshold >= 0, "threshold must be 0 or more")
    out : 0 if abs(x) <= width else x - width * sign(x)
  backward : auto

- op : hardsigmoid
  doc : slope * x + offset, limited to [0, 1].
  args : (Tensor x, float slope = 0.2, float offset = 0.5)
  output : Tensor(out)
  formula : clamp(slope * x + offset, 0, 1)
  backward : hardsigmoid_grad

- backward_op : hardsigmoid_grad
  forward : hardsigmoid
  args : (Tensor out, Tensor out_grad, float slope, float offset)
  output : Tensor(x_grad)
  formula : out_grad * slope if 0 < out < 1 else 0

- op : hardtanh
  doc : x limited to [t_min, t_max]. Unlike clip, it has no gradient at a limit.
  args : (Tensor x, float t_min = 0, float t_max = 24)
  output : Tensor(out)
  formula :
    top : expect(t_max, t_min <= t_max, "t_min must be at most t_max")
    out : t_min if x <= t_min else top if x >= top else x
  dtypes : integers, floats
  inplace : (x -> out)
  backward : auto

- op : thresholded_relu
  doc : x above the threshold, and `value` elsewhere.
  args : (Tensor x, float threshold = 1.0, float value = 0.0)
  output : Tensor(out)
  formula : value if x <= threshold else x
  dtypes : integers, floats
  inplace : (x -> out)
  backward : auto

- op : stanh
  doc : scale_b * tanh(scale_a * x).
  args : (Tensor x, float scale_a = 0.67, float scale_b = 1.7159)
  output : Tensor(out)
  formula : scale_b * tanh(scale_a * x)
  promote_integers : true
  backward : auto

- op : swish
  doc : Another name for silu.
  args : (Tensor x)
  output : Tensor(out)
  composite : silu(x)
  backward : auto

- op : sloped_relu
  doc : x above zero, and x * slope elsewhere, with broadcasting.
  args : (Tensor x, Tensor slope)
  output : Tensor(out)
  formula : x if x > 0 else x * slope
  backward : auto

- op : prelu
  doc : |
    x above zero, and x * alpha elsewhere, where alpha is learnt.

    With the `mode` "all", alpha has one element. With "channel" it has one for each channel, and
    with "element" the shape [1, *x.shape[1:]]. The channels are axis 1 for the `data_format`
    "NCHW", and the last axis for "NHWC".
  args : (Tensor x, Tensor alpha, str data_format = "NCHW", str mode = "all")
  output : Tensor(out)
  composite : |
    assert data_format == "NCHW" or data_format == "NHWC", f"data_format must be NCHW or NHWC, but is '{data_format}'"
    shape = x.shape[:0]
    if mode == "channel":
      assert x.ndim >= 2, f"in the mode channel, x must have 2 or more axes, but has shape {x.shape}"
      shape = x.shape[-1:] if data_format == "NHWC" else [x.shape[1]] + [1] * (x.ndim - 2)
    elif mode == "element":
      assert x.ndim >= 1, "in the mode element, x must have an axis"
      shape = x.shape[1:]
      assert alpha.shape == [1] + shape, f"in the mode element, alpha must have shape {[1] + shape}, but has {alpha.shape}"
    elif mode != "all":
      raise ValueError(f"mode must be all, channel or element, but is '{mode}'")
    assert alpha.size == prod(shape), f"in the mode {mode}, alpha must have a size of {prod(shape)}, but has shape {alpha.shape}"
    out = sloped_relu(x, squeeze(alpha, [0]) if mode == "element" else reshape(flatten(alpha, 0, -1), shape))
  backward : auto

- op : rrelu
  doc : |
    x above zero, and x times a random slope from [lower, upper] elsewhere.

    With `is_test` the slope is the middle of that range. `noise` holds each element's factor. As
    in torch, an element that is zero gets a slope too.
  args : (Tensor x, float lower = 1.0 / 8, float upper = 1.0 / 3, bool is_test = false)
  output : Tensor(out), Tensor(noise)
  composite : |
    if not x.dtype.is_floating:
      raise TypeError(f"x must have a floating dtype, but is {x.dtype}")
    assert -inf < lower <= upper < inf, f"lower must be at most upper, and both finite, but they are {lower} and {upper}"
    if is_test:
      slope = full([], (lower + upper) / 2, x.dtype, x.place)
    else:
      slope = uniform(x.shape, "float32", 0, 1, 0, x.place)
      slope = scale(slope if x.dtype == "float32" else cast(slope, x.dtype), upper - lower, lower)
    noise = where(x > 0, 1, slope)
    out = x * noise
  intermediate : noise
  through_steps : true
  backward : rrelu_grad

- backward_op : rrelu_grad
  forward : rrelu
  args : (Tensor x, Tensor noise, Tensor out_grad)
  output : Tensor(x_grad)
  formula : out_grad * detach(noise)
