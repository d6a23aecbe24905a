# Recurrences, windows and segments. Build them with opwright.load("scans.yaml").

- op : linear_recurrence
  doc : The running state h = a * h + x along t, which starts from h0 or from zero.
  args : (Tensor a, Tensor x, Tensor h0)
  output : Tensor(h)
  shapes : a[b, t, d], x[b, t, d], h0[b, d], h[b, t, d]
  formula : a * (h0 if t == 0 else h[b, t - 1, d]) + x
  optional : h0
  backward : auto

- op : tanh_recurrence
  doc : The same through tanh, from a state of zero.
  args : (Tensor a, Tensor x)
  output : Tensor(h)
  shapes : a[b, t, d], x[b, t, d], h[b, t, d]
  formula : tanh(a * h[b, t - 1, d] + x)
  backward : auto

- op : discounted_returns
  doc : Each step's reward, plus gamma times the next step's return unless the episode is done.
  args : (Tensor reward, Tensor done, float gamma = 0.99)
  output : Tensor(out)
  shapes : reward[t, ...], done[t, ...], out[t, ...]
  formula : reward + (0 if done else gamma * out[t + 1, ...])
  backward : auto

- op : selective_scan
  doc : The scan of a Mamba block. Its state h is never stored whole.
  args : (Tensor u, Tensor delta, Tensor A, Tensor B, Tensor C, Tensor D, Tensor z, Tensor bias)
  output : Tensor(out)
  shapes : u[b, d, t], delta[b, d, t], A[d, n], B[b, n, t], C[b, n, t], D[d], z[b, d, t], bias[d],
    h[b, d, t, n], out[b, d, t]
  formula :
    dt : softplus(delta + bias)
    h : exp(dt * A) * h[b, d, t - 1, n] + dt * B * u
    out : (sum(h * C, n) + D * u) * silu(z)
  backward : auto

- op : causal_conv1d
  doc : A filter for each channel over the latest steps, and then silu.
  args : (Tensor x, Tensor weight, Tensor bias)
  output : Tensor(out)
  shapes : x[b, c, t], weight[c, k], bias[c], out[b, c, t]
  formula : silu(sum(weight * x[b, c, t + k - (len(k) - 1)], k) + bias)
  optional : bias
  backward : auto

- op : token_shift
  doc : Each token mixed with the one before it.
  args : (Tensor x, Tensor mix)
  output : Tensor(out)
  shapes : x[b, t, d], mix[d], out[b, t, d]
  formula : x + mix * (x[b, t - 1, d] - x)
  backward : auto

- op : laplacian
  doc : The five-point stencil, with zeros beyond the edges.
  args : (Tensor x)
  output : Tensor(out)
  shapes : x[..., i, j], out[..., i, j]
  formula : x[..., i - 1, j] + x[..., i + 1, j] + x[..., i, j - 1] + x[..., i, j + 1] - 4 * x
  backward : auto

- op : segment_sum
  doc : For each of `count` segments, the sum of the rows that index assigns to it.
  args : (Tensor src, Tensor index, int64_t count)
  output : Tensor(out)
  shapes : src[i, ...], index[i] in s, out[s, ...], s = count
  formula : sum(src, i, by=index)
  backward : auto

- op : segment_softmax
  doc : A softmax among the rows of each segment.
  args : (Tensor src, Tensor index, int64_t count)
  output : Tensor(out)
  shapes : src[i, ...], index[i] in s, top[s, ...], total[s, ...], out[i, ...], s = count
  formula :
    top : detach(amax(src, i, by=index))
    p : exp(src - top[index, ...])
    total : sum(p, i, by=index)
    out : p / total[index, ...]
  backward : auto

- op : edge_softmax
  doc : The same in one call, whose gradient reads the output back.
  args : (Tensor src, Tensor index, int64_t count)
  output : Tensor(out)
  shapes : src[i, ...], index[i] in s, out[i, ...], s = count
  formula : softmax(src, i, by=index)
  backward : auto

- op : message_passing
  doc : For each node, the weighted sum of the features at the sources of its incoming edges.
  args : (Tensor x, Tensor weight, Tensor source, Tensor target)
  output : Tensor(out)
  shapes : x[n, d], weight[e], source[e] in n, target[e] in n, out[n, d]
  formula : sum(weight * x[source, d], e, by=target)
  backward : auto
