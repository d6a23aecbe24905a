- op : rms_norm
  args : (Tensor x, Tensor weight, float eps = 1e-6)
  output : Tensor(out)
  shapes : x[..., d], weight[d], out[..., d]
  formula : x * rsqrt(mean(x * x, d) + eps) * weight
  backward : auto
