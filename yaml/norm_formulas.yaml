# The fused loops of the norms, which reshape their arguments to fit.

- op : row_length
  doc : The root of the sum of squares along the last axis.
  args : (Tensor x)
  output : Tensor(out)
  shapes : x[..., d], out[...]
  formula : sqrt(sum(x * x, d))
  backward : row_length_grad

- backward_op : row_length_grad
  forward : row_length
  args : (Tensor x, Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  composite : x_grad = power_norm_grad(x, unsqueeze(out, [-1]), unsqueeze(out_grad, [-1]), 2, [-1])

- op : normalize_groups
  doc : |
    group_norm of samples by channels by positions, with `scale` and `bias` required.

    The statistics have the widest of the three dtypes.
  args : (Tensor x, Tensor scale, Tensor bias, float epsilon, int groups)
  output : Tensor(y), Tensor(average), Tensor(variance)
  shapes : x[n, g * c, s], scale[g * c], bias[g * c], y[n, g * c, s], average[n, g], variance[n, g], g = groups
  formula :
    # A mean is off by a few units in its last place, which would be all the variance of a flat plane.
    rough : mean(x, (c, s))
    drift : mean(x - rough, (c, s))
    average : rough + drift
    variance : max(mean((x - rough) ** 2, (c, s)) - drift ** 2, 0)
    y : cast((x - average) * (rsqrt(variance + epsilon) * scale) + bias, x.dtype)
  backward : normalize_groups_grad

# Two passes over x, where the derived gradient takes more. The variance is found again, since the
# saved one may have overflowed.
- backward_op : normalize_groups_grad
  forward : normalize_groups
  args : (Tensor x, Tensor scale, Tensor bias, Tensor average, Tensor y_grad, Tensor average_grad, Tensor variance_grad, float epsilon, int groups)
  output : Tensor(x_grad), Tensor(scale_grad), Tensor(bias_grad)
  formula :
    count : len(c) * len(s)
    centred : x - average
    inverse : rsqrt(sum(sum(centred ** 2, s), c) / count + epsilon)
    total : sum(y_grad, s)
    aligned : sum(y_grad * centred, s) * inverse if count > 0 else 0
    slope : ((0 if variance_grad is None else 2 * variance_grad / inverse) - sum(aligned * scale, c) * inverse) / count
    level : (average_grad - sum(total * scale, c) * inverse) / count
    x_grad : (y_grad * scale + centred * slope) * inverse + level
    scale_grad : sum(aligned, n)
    bias_grad : sum(total, n)
  optional : average_grad, variance_grad
  no_need_buffer : bias

# For small images, whose channels are too short for vectors.
- op : normalize_groups_flat
  doc : normalize_groups with each group as one row, and a scale and bias for each element.
  args : (Tensor x, Tensor scale, Tensor bias, float epsilon)
  output : Tensor(y), Tensor(average), Tensor(variance)
  shapes : x[n, g, k], scale[g, k], bias[g, k], y[n, g, k], average[n, g], variance[n, g]
  formula :
    rough : mean(x, k)
    drift : mean(x - rough, k)
    average : rough + drift
    variance : max(mean((x - rough) ** 2, k) - drift ** 2, 0)
    y : cast((x - average) * rsqrt(variance + epsilon) * scale + bias, x.dtype)
  backward : normalize_groups_flat_grad

- backward_op : normalize_groups_flat_grad
  forward : normalize_groups_flat
  args : (Tensor x, Tensor scale, Tensor bias, Tensor average, Tensor y_grad, Tensor average_grad, Tensor variance_grad, float epsilon)
  output : Tensor(x_grad), Tensor(scale_grad), Tensor(bias_grad)
  formula :
    centred : x - average
    scaled : y_grad * scale
    inverse : rsqrt(mean(centred ** 2, k) + epsilon)
    slope : (0 if variance_grad is None else 2 * variance_grad / len(k) / inverse) - mean(scaled * centred, k) * inverse * inverse
    level : average_grad / len(k) - mean(scaled, k) * inverse
    x_grad : (scaled + centred * slope) * inverse + level
    scale_grad : sum(y_grad * centred * inverse, n)
    bias_grad : sum(y_grad, n)
  optional : average_grad, variance_grad
  no_need_buffer : bias

# Groups meet only in the statistics of whole channels, so that vectors span all the channels.
- op : normalize_groups_last
  doc : |
    normalize_groups of samples by positions by channels, whose groups `group` names.

    `average` is that of each channel.
  args : (Tensor x, Tensor scale, Tensor bias, Tensor group, float epsilon, int groups)
  output : Tensor(y), Tensor(average), Tensor(variance)
  shapes : x[n, s, c], scale[c], bias[c], group[c] in g, y[n, s, c], average[n, c], variance[n, g], centre[n, g], rest[n, g], g = groups
  formula :
    rough : mean(x, s)
    drift : mean(x - rough, s)
    average : rough + drift
    centre : mean(average, c, by=group)
    rest : mean(average - centre[n, group], c, by=group)
    offset : average - centre[n, group] - rest[n, group]
    variance : mean(max(mean((x - rough) ** 2, s) - drift ** 2, 0) + offset ** 2, c, by=group)
    gain : rsqrt(variance[n, group] + epsilon) * scale
    y : cast((x - average) * gain + (offset * gain + bias), x.dtype)
  backward : normalize_groups_last_grad

- backward_op : normalize_groups_last_grad
  forward : normalize_groups_last
  args : (Tensor x, Tensor scale, Tensor bias, Tensor group, Tensor average, Tensor y_grad, Tensor average_grad, Tensor variance_grad, float epsilon, int groups)
  output : Tensor(x_grad), Tensor(scale_grad), Tensor(bias_grad)
  shapes : x[n, s, c], scale[c], bias[c], group[c] in g, average[n, c], y_grad[n, s, c],
    average_grad[n, c], variance_grad[n, g], x_grad[n, s, c], scale_grad[c], bias_grad[c],
    centre[n, g], rest[n, g], spread[n, g], pull[n, g], push[n, g], members[g], g = groups
  formula :
    centre : mean(average, c, by=group)
    rest : mean(average - centre[n, group], c, by=group)
    offset : average - centre[n, group] - rest[n, group]
    spread : mean(mean((x - average) ** 2, s) + offset ** 2, c, by=group)
    inverse : rsqrt(spread[n, group] + epsilon)
    total : sum(y_grad, s)
    aligned : (sum(y_grad * (x - average), s) + offset * total) * inverse if len(s) > 0 else 0
    pull : mean(aligned * scale, c, by=group)
    push : mean(total * scale, c, by=group)
    members : sum(1, c, by=group)
    direct : 0 if variance_grad is None else 2 * variance_grad[n, group] / members[group] / inverse
    slope : (direct - pull[n, group] * inverse) / len(s)
    level : (average_grad - push[n, group] * inverse) / len(s) + offset * slope * inverse
    x_grad : (y_grad * scale + (x - average) * slope) * inverse + level
    scale_grad : sum(aligned, n)
    bias_grad : sum(total, n)
  optional : average_grad, variance_grad
  no_need_buffer : bias

- op : normalize_rms
  doc : |
    x times `inverse` times `scale`, plus `bias`, where `inverse` undoes each row's RMS.

    `inverse` is 1 / sqrt(mean(x * x) + epsilon) along the last axis, in the widest of the dtypes.
  args : (Tensor x, Tensor scale, Tensor bias, float epsilon)
  output : Tensor(out), Tensor(inverse)
  shapes : x[..., d], scale[d], bias[d], out[..., d], inverse[...]
  formula :
    inverse : rsqrt(mean(x * x, d) + epsilon)
    out : cast(x * inverse * scale + bias, x.dtype)
  optional : bias
  backward : auto

- op : multiply_add
  doc : x * y + z, with broadcasting.
  args : (Tensor x, Tensor y, Tensor z)
  output : Tensor(out)
  formula : x * y + z
  backward : auto
