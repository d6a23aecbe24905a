# Fused norms and losses, as formulas with named axes. Build them with opwright.load.

- op : rms_norm
  doc : Scale each row to a root mean square of one, then by weight.
  args : (Tensor x, Tensor weight, float eps = 1e-6)
  output : Tensor(out)
  shapes : x[..., d], weight[d], out[..., d]
  formula : x * rsqrt(mean(x * x, d) + eps) * weight
  backward : auto

- op : layer_norm
  doc : Give each row a mean of zero and a variance of one, then scale and shift it.
  args : (Tensor x, Tensor weight, Tensor bias, float eps = 1e-5)
  output : Tensor(out)
  shapes : x[..., d], weight[d], bias[d], out[..., d]
  formula :
    centred : x - mean(x, d)
    out : centred * rsqrt(mean(centred ** 2, d) + eps) * weight + bias
  optional : bias
  backward : auto

- op : masked_softmax
  doc : Softmax over the keys that the mask keeps. A row that keeps none is zero.
  args : (Tensor x, Tensor mask, float scale = 1.0, bool causal = false)
  output : Tensor(out)
  shapes : x[..., q, k], mask[..., q, k], out[..., q, k]
  formula :
    keep : mask and (k <= q or not causal)
    out : softmax(x * scale if keep else -inf, k) if any(keep, k) else 0
  backward : auto

- op : cross_entropy
  doc : Each row's cross entropy with a z-loss, or zero where the target is ignore_index.
  args : (Tensor logits, Tensor target, float z = 1e-4, int64_t ignore_index = -100)
  output : Tensor(loss), Tensor(lse)
  shapes : logits[..., v], target[...] in v, loss[...], lse[...]
  formula :
    lse : logsumexp(logits, v)
    loss : 0 if target == ignore_index else lse - logits[..., target] + z * lse ** 2
  intermediate : lse
  backward : auto

- op : kl_div
  doc : Each row's Kullback-Leibler divergence of p from q, given their logarithms.
  args : (Tensor log_q, Tensor log_p)
  output : Tensor(out)
  shapes : log_q[..., v], log_p[..., v], out[...]
  formula : sum(exp(log_p) * (log_p - log_q) if log_p != -inf else 0, v)
  backward : auto

- op : jsd
  doc : Each row's generalised Jensen-Shannon divergence, given the logarithms of q and p.
  args : (Tensor log_q, Tensor log_p, float beta = 0.5)
  output : Tensor(out)
  shapes : log_q[..., v], log_p[..., v], out[...]
  formula :
    p : beta * exp(log_p)
    q : (1 - beta) * exp(log_q)
    log_m : log(p + q)
    out : sum((p * (log_p - log_m) if p != 0 else 0) + (q * (log_q - log_m) if q != 0 else 0), v)
  backward : auto

- op : swiglu
  doc : Gate the second half of the last axis by the SiLU of the first.
  args : (Tensor x)
  output : Tensor(out)
  shapes : x[..., 2 * h], out[..., h]
  formula : silu(x[..., 0, h]) * x[..., 1, h]
  backward : auto

- op : rotary
  doc : Rotate each head's two halves by an angle for each position and frequency.
  args : (Tensor x, Tensor cos, Tensor sin)
  output : Tensor(out)
  shapes : x[..., t, n, p * h], cos[t, h], sin[t, h], out[..., t, n, p * h], p = 2
  formula : x * cos + (2 * p - 1) * x[..., t, n, 1 - p, h] * sin
  backward : auto

- op : group_norm
  doc : Normalise each group of channels in each sample, then scale and shift each channel.
  args : (Tensor x, Tensor weight, Tensor bias, int groups, float eps = 1e-5)
  output : Tensor(out)
  shapes : x[n, g * c, ...], weight[g * c], bias[g * c], out[n, g * c, ...], g = groups
  formula :
    centred : x - mean(x, (c, ...))
    out : centred * rsqrt(mean(centred ** 2, (c, ...)) + eps) * weight + bias
  backward : auto

- op : kernel_sum
  doc : For each point of x, the weighted sum of a Gaussian kernel over the points of y.
  args : (Tensor x, Tensor y, Tensor w, float gamma = 1.0)
  output : Tensor(out)
  shapes : x[i, d], y[j, d], w[j], out[i]
  formula : sum(exp(-gamma * sum((x - y) ** 2, d)) * w, j)
  backward : auto
