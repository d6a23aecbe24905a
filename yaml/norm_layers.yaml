# Normalisation layers that are composites over fused formulas. The result has the dtype of x, and
# statistics are at least float32.

- op : group_norm
  doc : |
    Normalises each group of channels in each sample, then scales and shifts each channel.

    Channels are on axis 1 for "NCHW", "NCL" and "NCDHW", and last for "NHWC", "NLC" and "NDHWC".
    Any of them serves for any number of axes. `mean` and the biased `variance` have shape
    [samples, groups].
  args : (Tensor x, Tensor scale, Tensor bias, float epsilon = 1e-5, int groups = -1, str data_format = "NCHW")
  output : Tensor(y), Tensor(mean), Tensor(variance)
  composite : |
    if not x.dtype.is_floating:
      raise TypeError(f"x must be floating, but is {x.dtype}")
    assert x.ndim >= 2, f"x must have 2 or more axes, but has shape {x.shape}"
    assert epsilon >= 0, f"epsilon must not be negative, but is {epsilon}"
    is_last = data_format in ["NHWC", "NLC", "NDHWC"]
    if not is_last and data_format not in ["NCHW", "NCL", "NCDHW"]:
      raise ValueError(f"data_format must be NCHW or NHWC, but is '{data_format}'")
    channels = x.shape[-1] if is_last else x.shape[1]
    if groups < 1 or channels % groups != 0 or groups > max(channels, 1):
      raise ValueError(f"{groups} groups cannot share {channels} channels")
    dtype = promote(x.dtype, "float32")
    gain = ones([channels], dtype, x.place) if scale is None else cast(scale, dtype)
    shift = zeros([channels], dtype, x.place) if bias is None else cast(bias, dtype)
    assert gain.shape == [channels], f"scale must have shape [{channels}], but has {gain.shape}"
    assert shift.shape == [channels], f"bias must have shape [{channels}], but has {shift.shape}"
    positions = prod(x.shape[1:-1] if is_last else x.shape[2:])
    if is_last:
      pixels = reshape(x, [x.shape[0], positions, channels])
      group = cumsum(ones([channels], "int64", x.place), exclusive=True) // max(channels // groups, 1)
      y, averages, variance = normalize_groups_last(pixels, gain, shift, group, epsilon, groups)
      mean = mean(reshape(averages, [x.shape[0], groups, channels // groups]), [2])
    elif 0 < positions < 128:
      rows = [groups, channels // groups * positions]
      gain = reshape(expand(unsqueeze(gain, [1]), [channels, positions]), rows)
      shift = reshape(expand(unsqueeze(shift, [1]), [channels, positions]), rows)
      y, mean, variance = normalize_groups_flat(reshape(x, [x.shape[0], *rows]), gain, shift, epsilon)
    else:
      planes = reshape(x, [x.shape[0], channels, positions])
      y, mean, variance = normalize_groups(planes, gain, shift, epsilon, groups)
    y = reshape(y, x.shape)
  optional : scale, bias
  intermediate : mean, variance
  autocast : float32
  backward : group_norm_grad

- backward_op : group_norm_grad
  forward : group_norm
  args : (Tensor x, Tensor scale, Tensor bias, Tensor y, Tensor mean, Tensor variance, Tensor y_grad, float epsilon, int groups, str data_format)
  output : Tensor(x_grad), Tensor(scale_grad), Tensor(bias_grad)
  composite : auto
  optional : scale, bias

- op : instance_norm
  doc : |
    Normalises each channel of each sample, then scales and shifts it.

    Channels are on axis 1. The saved statistics are flat, and `saved_variance` is
    1 / sqrt(the biased variance + epsilon).
  args : (Tensor x, Tensor scale, Tensor bias, float epsilon = 1e-5)
  output : Tensor(y), Tensor(saved_mean), Tensor(saved_variance)
  composite : |
    if not x.dtype.is_floating:
      raise TypeError(f"x must be floating, but is {x.dtype}")
    assert x.ndim >= 2 and x.shape[1] > 0, f"x must have channels on axis 1, but has shape {x.shape}"
    assert epsilon >= 0, f"epsilon must not be negative, but is {epsilon}"
    samples, channels = x.shape[:2]
    dtype = promote(x.dtype, "float32")
    gain = ones([channels], dtype, x.place) if scale is None else cast(scale, dtype)
    shift = zeros([channels], dtype, x.place) if bias is None else cast(bias, dtype)
    assert gain.shape == [channels], f"scale must have shape [{channels}], but has {gain.shape}"
    assert shift.shape == [channels], f"bias must have shape [{channels}], but has {shift.shape}"
    planes = reshape(x, [samples, channels, prod(x.shape[2:])])
    y, average, variance = normalize_groups(planes, gain, shift, epsilon, channels)
    y = reshape(y, x.shape)
    saved_mean = flatten(average, 0, 1)
    saved_variance = flatten(rsqrt(variance + epsilon), 0, 1)
  optional : scale, bias
  intermediate : saved_mean, saved_variance
  through_steps : true
  autocast : float32
  backward : instance_norm_grad

- backward_op : instance_norm_grad
  forward : instance_norm
  args : (Tensor x, Tensor scale, Tensor saved_mean, Tensor saved_variance, Tensor y_grad, float epsilon = 1e-5)
  output : Tensor(x_grad), Tensor(scale_grad), Tensor(bias_grad)
  composite : |
    assert x.ndim >= 2, f"x must have channels on axis 1, but has shape {x.shape}"
    samples, channels = x.shape[:2]
    dtype = promote(x.dtype, "float32")
    gain = ones([channels], dtype, x.place) if scale is None else cast(scale, dtype)
    shape = [samples, channels, prod(x.shape[2:])]
    planes = reshape(x, shape)
    # Found again, so that higher orders send no gradient to the saved one.
    average = mean(planes, [2])
    average = average + mean(planes - unsqueeze(average, [2]), [2])
    planes_grad, gain_grad, bias_grad = normalize_groups_grad(planes, gain, gain, average, reshape(y_grad, shape), None, None, epsilon, channels)
    x_grad = reshape(planes_grad, x.shape)
    scale_grad = gain_grad
  optional : scale

- op : rms_norm
  doc : |
    Scales x + residual + bias to a root mean square of 1, then by `norm_weight`.

    The mean is over the axes from `begin_norm_axis` on, and `norm_bias` is added last. `bias`,
    `norm_weight` and `norm_bias` have the shape of those axes, or are flat. `residual_out` is the
    sum that is normalised, or None without a `residual`.

    With a positive `quant_scale`, out is int8. It is multiplied by quant_scale * quant_max_bound,
    rounded, and limited to the two bounds, which must fit int8. `quant_round_type` 0 rounds half to
    even, and 1 away from zero.

    Autograd covers `bias`, `residual` and `residual_out`, which `rms_norm_grad` leaves out.
  args : (Tensor x, Tensor bias, Tensor residual, Tensor norm_weight, Tensor norm_bias, float epsilon, int begin_norm_axis, float quant_scale, int quant_round_type, float quant_max_bound, float quant_min_bound)
  output : Tensor(out), Tensor(residual_out), Tensor(inv_var)
  composite : |
    if not x.dtype.is_floating:
      raise TypeError(f"x must be floating, but is {x.dtype}")
    assert epsilon >= 0, f"epsilon must not be negative, but is {epsilon}"
    first = normalize_axis(begin_norm_axis, x.ndim)
    row = x.shape[first:]
    width = prod(row)
    dtype = promote(x.dtype, "float32")
    assert quant_scale == quant_scale, "quant_scale must not be NaN"
    is_quantised = quant_scale > 0
    total = cast(x, dtype) if is_quantised and x.dtype != dtype else x
    if residual is not None:
      assert residual.shape == x.shape, f"residual must have shape {x.shape}, but has {residual.shape}"
      total = total + residual
    if bias is not None:
      assert bias.shape == row or bias.shape == [width], f"bias must have shape {row}, but has {bias.shape}"
      total = total + reshape(bias, row)
    residual_out = None
    if residual is not None:
      residual_out = total if total.dtype == x.dtype else cast(total, x.dtype)
    if norm_weight.shape != row and norm_weight.shape != [width]:
      raise ValueError(f"norm_weight must have shape {row}, but has {norm_weight.shape}")
    rows = reshape(total, x.shape[:first] + [width])
    gain = cast(reshape(norm_weight, [width]), dtype)
    if norm_bias is None:
      out, inv_var = normalize_rms(rows, gain, None, epsilon)
    else:
      if norm_bias.shape != row and norm_bias.shape != [width]:
        raise ValueError(f"norm_bias must have shape {row}, but has {norm_bias.shape}")
      out, inv_var = normalize_rms(rows, gain, cast(reshape(norm_bias, [width]), dtype), epsilon)
    out = reshape(out, x.shape)
    if is_quantised:
      if not -128 <= quant_min_bound <= quant_max_bound <= 127:
        raise ValueError(f"the bounds must be in order and fit int8, but are {quant_min_bound} and {quant_max_bound}")
      assert quant_round_type in [0, 1], f"quant_round_type must be 0 or 1, but is {quant_round_type}"
      level = clip(detach(out) * (quant_scale * quant_max_bound), -129, 129)
      nearest = round(level)
      if quant_round_type == 1:
        nearest = where(abs(nearest - level) == 0.5, level + 0.5 * sign(level), nearest)
      out = cast(clip(nearest, quant_min_bound, quant_max_bound), "int8")
    elif out.dtype != x.dtype:
      out = cast(out, x.dtype)
  optional : bias, residual, norm_bias, residual_out
  intermediate : inv_var
  autocast : float32
  through_steps : true
  backward : rms_norm_grad

- backward_op : rms_norm_grad
  forward : rms_norm
  args : (Tensor x, Tensor bias, Tensor residual, Tensor norm_weight, Tensor norm_bias, Tensor inv_var, Tensor out_grad, float epsilon, int begin_norm_axis, float quant_scale)
  output : Tensor(x_grad), Tensor(norm_weight_grad), Tensor(norm_bias_grad)
  composite : |
    assert not quant_scale > 0, "a quantised result has no gradient"
    for each in [out_grad] + ([] if residual is None else [residual]):
      assert each.shape == x.shape, f"out_grad and residual must have shape {x.shape}, but one has {each.shape}"
    row = x.shape[normalize_axis(begin_norm_axis, x.ndim):]
    flat = x.shape[:x.ndim - len(row)] + [prod(row)]
    total = x if residual is None else x + residual
    if bias is not None:
      total = total + reshape(bias, row)
    shift = None if norm_bias is None else reshape(norm_bias, flat[-1:])
    x_grad, norm_weight_grad, norm_bias_grad = normalize_rms_grad(reshape(total, flat), reshape(norm_weight, flat[-1:]), shift, reshape(out_grad, flat), None, epsilon)
    x_grad = reshape(x_grad, x.shape)
    norm_weight_grad = reshape(norm_weight_grad, norm_weight.shape)
    if norm_bias is not None:
      norm_bias_grad = reshape(norm_bias_grad, norm_bias.shape)
  optional : bias, residual, norm_bias, norm_bias_grad

- op : affine_channel
  doc : |
    Multiplies each channel of x by its `scale`, and adds its `bias`.

    Channels are on axis 1 for "NCHW", and last for "NHWC" and "AnyLayout".
  args : (Tensor x, Tensor scale, Tensor bias, str data_layout = "AnyLayout")
  output : Tensor(out)
  composite : |
    assert x.ndim >= 2, f"x must have 2 or more axes, but has shape {x.shape}"
    if data_layout not in ["NCHW", "NHWC", "AnyLayout"]:
      raise ValueError(f"data_layout must be NCHW, NHWC or AnyLayout, but is '{data_layout}'")
    along = 1 if data_layout == "NCHW" else x.ndim - 1
    channels = x.shape[along]
    assert scale.shape == [channels], f"scale must have shape [{channels}], but has {scale.shape}"
    assert bias.shape == [channels], f"bias must have shape [{channels}], but has {bias.shape}"
    column = [channels] + [1] * (x.ndim - 1 - along)
    out = multiply_add(x, reshape(scale, column), reshape(bias, column))
  inplace : (x -> out)
  backward : auto
