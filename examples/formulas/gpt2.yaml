# GPT-2's norm, activation and loss, which gpt2.py puts into a pretrained model.

- op : layer_norm
  doc : Give each row a mean of zero and a variance of one, then scale and shift it.
  args : (Tensor x, Tensor weight, Tensor bias, float eps = 1e-5)
  output : Tensor(out)
  shapes : x[..., d], weight[d], bias[d], out[..., d]
  formula :
    centred : x - mean(x, d)
    out : centred * rsqrt(mean(centred ** 2, d) + eps) * weight + bias
  backward : auto

- op : gelu_new
  doc : GELU, with a tanh in place of the normal distribution.
  args : (Tensor x)
  output : Tensor(out)
  formula : 0.5 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x ** 3)))
  backward : auto

- op : cross_entropy
  doc : Each row's cross entropy, or zero where the target is ignore_index.
  args : (Tensor logits, Tensor target, int64_t ignore_index = -100)
  output : Tensor(loss), Tensor(lse)
  shapes : logits[..., v], target[...] in v, loss[...], lse[...]
  formula :
    lse : logsumexp(logits, v)
    loss : 0 if target == ignore_index else lse - logits[..., target]
  intermediate : lse
  backward : auto
