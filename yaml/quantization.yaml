# Ops that round as integer storage would, for training that allows for it.

- op : round_to_levels
  doc : |
    x rounded to a multiple of scale / levels, or zero where the scale is.

    Ties go to even multiples, or with `ties_away` away from zero.
  args : (Tensor x, Tensor scale, int levels, bool ties_away = false)
  output : Tensor(out)
  formula :
    exact : x * levels / scale
    is_tie : abs(exact - trunc(exact)) == 0.5
    level : trunc(exact) + sign(exact) if ties_away and is_tie else round(exact)
    out : 0 if scale == 0 else level * scale / levels
  backward : auto

- op : fake_channel_wise_quantize_dequantize_abs_max
  doc : |
    x rounded as by signed integers of `bit_length` bits, with a scale for each channel.

    `out_scale` is the largest magnitude at each position on `quant_axis`, and the largest integer stands for it.
    `round_type` 0 takes ties to even, and 1 away from zero. The gradient of `out` goes straight through to x, and
    `out_scale` has none.
  args : (Tensor x, int bit_length = 8, int round_type = 1, int quant_axis = 0)
  output : Tensor(out), Tensor(out_scale)
  composite : |
    if not x.dtype.is_floating:
      raise TypeError(f"x must be floating, but is {x.dtype}")
    assert 2 <= bit_length <= 16, f"bit_length must be in [2, 16], but is {bit_length}"
    assert round_type in (0, 1), f"round_type must be 0 or 1, but is {round_type}"
    axis = normalize_axis(quant_axis, x.ndim)
    channels = reshape(x, [prod(x.shape[:axis]), x.shape[axis], prod(x.shape[axis + 1:])])
    out_scale = amax(abs(channels), [0, 2]) if x.size else zeros([x.shape[axis]], x.dtype, x.place)
    scale = reshape(out_scale, [x.shape[axis]] + [1] * (x.ndim - 1 - axis))
    out = round_to_levels(x, scale, 2 ** (bit_length - 1) - 1, round_type == 1)
  backward : fake_channel_wise_quantize_dequantize_abs_max_grad

- backward_op : fake_channel_wise_quantize_dequantize_abs_max_grad
  forward : fake_channel_wise_quantize_dequantize_abs_max
  args : (Tensor out_grad, int bit_length = 8, int round_type = 1, int quant_axis = 0)
  output : Tensor(x_grad)
  invoke : assign(out_grad)
  inexact : true

- op : fake_quantize_dequantize_abs_max
  doc : |
    x rounded as by signed integers of `bit_length` bits, with one scale.

    `out_scale` has shape [1], and is the largest magnitude, for which the largest integer stands. `round_type` 0
    takes ties to even, and 1 away from zero. The gradient of `out` goes straight through to x, and `out_scale` has none.
  args : (Tensor x, int bit_length = 8, int round_type = 1)
  output : Tensor(out), Tensor(out_scale)
  composite : |
    rounded, out_scale = fake_channel_wise_quantize_dequantize_abs_max(reshape(x, [1, x.size]), bit_length, round_type)
    out = reshape(rounded, x.shape)
  backward : fake_quantize_dequantize_abs_max_grad

- backward_op : fake_quantize_dequantize_abs_max_grad
  forward : fake_quantize_dequantize_abs_max
  args : (Tensor out_grad, int bit_length = 8, int round_type = 1)
  output : Tensor(x_grad)
  invoke : assign(out_grad)
  inexact : true
