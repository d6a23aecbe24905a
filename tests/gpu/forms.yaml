- op : snake
  args : (Tensor x, Tensor a, Tensor bias, double scale = 1.0)
  output : Tensor(out)
  formula : scale * x / sqrt(1 + x * x) + sin(a * x) + bias
  optional : bias
  backward : auto

- op : whole
  args : (Tensor x, Tensor y, Scalar limit)
  output : Tensor(out), Tensor(is_below)
  formula :
    out : x * y - x
    is_below : x < limit
  dtypes : bool, integers

- op : assign
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  formula : y
  inplace : (x -> out)

- op : descend
  args : (Tensor[] params, Tensor[] grads, Tensor lr)
  output : Tensor[](out)
  formula : params - lr * grads
  inplace : (params -> out)
  backward : auto

- op : rms_norm
  args : (Tensor x, Tensor weight, float eps = 0)
  output : Tensor(out)
  shapes : x[..., d], weight[d], out[..., d]
  formula : x * rsqrt(mean(x * x, d) + eps) * weight
  backward : auto

- op : recurrence
  args : (Tensor a, Tensor x)
  output : Tensor(h)
  shapes : a[t, d], x[t, d], h[t, d]
  formula : a * h[t - 1, d] + x
  backward : auto

- op : segments
  args : (Tensor x, Tensor index, int64_t count)
  output : Tensor(total), Tensor(top)
  shapes : x[i, d], index[i] in s, total[s, d], top[s, d], s = count
  formula :
    total : sum(x, i, by=index)
    top : amax(x, i, by=index)
  backward : auto

# Its gradient scatters at every step.
- op : spread
  args : (Tensor x, Tensor index)
  output : Tensor(h)
  shapes : x[t, n], index[n] in n, h[t, n]
  formula : 0.5 * h[t - 1, index] + x
  backward : auto

- op : add_picked
  args : (Tensor total, Tensor x, Tensor index)
  output : Tensor(out)
  shapes : total[i], x[n], index[i] in n, out[i]
  formula : total + x[index]
  inplace : (total -> out)

- op : room
  doc : Memory that is left unwritten.
  args : (Tensor like, int64_t count)
  output : Tensor(out)
  shapes : like[1], out[n], n = count
  kernel :
    func : room
  dtypes : float32, float16
  native_16bit : true

- op : row_sums
  args : (Tensor x, str mistake = "")
  output : Tensor(out)
  shapes : x[n, d], out[n]
  kernel :
    func : row_sums
  backward : row_sums_grad

# It has no CUDA kernel.
- backward_op : row_sums_grad
  forward : row_sums
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : row_sums_grad
