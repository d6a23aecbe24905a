- op : snake
  doc : x plus a periodic bump.
  args : (Tensor x, Tensor bias, float a = 1.0)
  output : Tensor(out)
  formula : x + sin(a * x) ** 2 / a + bias
  optional : bias
  backward : auto

- op : polar
  args : (Tensor r, Tensor angle)
  output : Tensor(x), Tensor(y)
  formula :
    x : r * cos(angle)
    y : r * sin(angle)
  backward : auto

- op : rms_norm
  args : (Tensor x, Tensor weight, float eps = 1e-6)
  output : Tensor(out)
  shapes : x[..., d], weight[d], out[..., d]
  formula : x * rsqrt(mean(x * x, d) + eps) * weight
  autocast : float32
  backward : auto

- op : cross_entropy
  args : (Tensor logits, Tensor target, int64_t ignore_index = -100)
  output : Tensor(loss), Tensor(lse)
  shapes : logits[..., v], target[...] in v, loss[...], lse[...]
  formula :
    lse : logsumexp(logits, v)
    loss : 0 if target == ignore_index else lse - logits[..., target]
  intermediate : lse
  backward : auto

- op : attention
  args : (Tensor query, Tensor key)
  output : Tensor(out)
  shapes : query[b, q, d], key[b, k, d], out[b, q, d]
  formula : sum(softmax(sum(query * key, d) if k <= q else -inf, k) * key, k)
  autocast : low
  backward : auto

- op : group_center
  args : (Tensor x, int groups)
  output : Tensor(out)
  shapes : x[n, g * c], out[n, g * c], g = groups
  formula : tanh(x - mean(x, c))
  backward : auto

- op : recurrence
  args : (Tensor a, Tensor x)
  output : Tensor(h)
  shapes : a[d], x[b, t, d], h[b, t, d]
  formula : tanh(a * h[b, t - 1, d] + x)
  backward : auto

- op : causal_filter
  args : (Tensor x, Tensor w)
  output : Tensor(out)
  shapes : x[t, d], w[k], out[t, d]
  formula : sin(sum(w * x[t - k, d], k))
  backward : auto

- op : segment_sum
  args : (Tensor x, Tensor index, int64_t count)
  output : Tensor(out)
  shapes : x[i, d], index[i] in s, out[s, d], s = count
  formula : sum(sin(x), i, by=index)
  backward : auto

- op : descend
  args : (Tensor[] params, Tensor[] grads, float rate)
  output : Tensor[](out)
  formula : params - rate * tanh(grads)
  inplace : (params -> out)
  backward : auto

- op : cube
  args : (Tensor x, float k = 1.0)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : cube
  inplace : (x -> out)
  backward : cube_grad

- backward_op : cube_grad
  forward : cube (Tensor x, float k = 1.0) -> Tensor(out)
  args : (Tensor x, Tensor out_grad, float k)
  output : Tensor(x_grad)
  formula : out_grad * 3 * k * x * x

- op : row_squares
  args : (Tensor x)
  output : Tensor(out)
  shapes : x[..., d], out[...]
  kernel :
    func : row_squares
  pure : true
  backward : row_squares_grad

- backward_op : row_squares_grad
  forward : row_squares (Tensor x) -> Tensor(out)
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  formula : 2 * x * out_grad

- op : all_squares
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : TotalInferMeta
  kernel :
    func : all_squares
  backward : all_squares_grad

- backward_op : all_squares_grad
  forward : all_squares (Tensor x) -> Tensor(out)
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  formula : 2 * x * out_grad

# Its gradient is a kernel, and so has no derivative.
- op : once
  args : (Tensor x)
  output : Tensor(out)
  formula : x * x
  backward : once_grad

- backward_op : once_grad
  forward : once (Tensor x) -> Tensor(out)
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : once_grad

- op : never
  args : (Tensor x)
  output : Tensor(out)
  formula : x * x

- op : rounded
  args : (Tensor x)
  output : Tensor(out)
  formula : round(x)
  backward : rounded_grad

- backward_op : rounded_grad
  forward : rounded (Tensor x) -> Tensor(out)
  args : (Tensor out_grad)
  output : Tensor(x_grad)
  formula : out_grad

- op : tally
  args : (Tensor x, Tensor total)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : tally
  mutates : total

- op : odd_defaults
  args : (Tensor x, float lambda = INFINITY, int stamp, str name = "a\"b", int64_t[] sizes = {1, 2}, DataType dtype = DataType::FLOAT16)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : cube
    param : [x, lambda]
