# Running products, extremes and sums along an axis. Floats accumulate in float64.

- op : linear_scan
  doc : |
    The running sum of x along an axis, which is multiplied by a gate before each step.

    out[t + 1] is out[t] * gates[t] + x[t + 1], so `gates` is one shorter than x along the axis.
    With `reverse`, out[t] is out[t + 1] * gates[t] + x[t].
  args : (Tensor x, Tensor gates, int axis = -1, bool reverse = false)
  output : Tensor(out)
  infer_meta :
    func : LinearScanInferMeta
    param : [x, gates, axis]
  kernel :
    func : linear_scan
  pure : true
  dtypes : floats
  autocast : float32
  backward : linear_scan_grad

- backward_op : linear_scan_grad
  forward : linear_scan
  args : (Tensor gates, Tensor out, Tensor out_grad, int axis, bool reverse)
  output : Tensor(x_grad), Tensor(gates_grad)
  composite : |
    x_grad = linear_scan(out_grad, gates, axis, not reverse)
    links = gates.shape[axis]
    source = 1 if reverse else 0
    sources = slice(out, [axis], [source], [source + links], [], [])
    gates_grad = sources * slice(x_grad, [axis], [1 - source], [1 - source + links], [], [])

- op : cumprod
  doc : |
    The running product along an axis.

    `exclusive` leaves each element out of its own product, and `reverse` starts from the end.
    Integers narrower than int32 give int64, and so do bools. The gradient divides by nothing, so it
    is right at zeros, to every order.
  args : (Tensor x, int dim, bool exclusive = false, bool reverse = false)
  output : Tensor(out)
  infer_meta :
    func : CumprodInferMeta
    param : [x, dim]
  kernel :
    func : cumprod
  pure : true
  dtypes : all
  inplace : (x -> out)
  autocast : float32
  backward : cumprod_grad

- backward_op : cumprod_grad
  forward : cumprod
  args : (Tensor x, Tensor out, Tensor out_grad, int dim, bool exclusive, bool reverse)
  output : Tensor(x_grad)
  infer_meta :
    func : FloatingGradInferMeta
    param : [x]
  kernel :
    func : cumprod_grad
    param : [x, out_grad, dim, exclusive, reverse]
  composite : |
    along = normalize_axis(dim, x.ndim)
    shape = x.shape if x.ndim > 0 else [1]
    size = shape[along]
    factors = cast(reshape(x, shape), "float64")
    seeds = cast(reshape(out_grad, shape), "float64")
    if exclusive and size > 0:
      # Each product then starts one place later.
      spare = 2 * along if reverse else 2 * along + 1
      seeds = slice(seeds, [along], [0 if reverse else 1], [size - 1 if reverse else size], [], [])
      seeds = pad(seeds, [1 if i == spare else 0 for i in range(2 * len(shape))], 0)
    gates = slice(factors, [along], [0 if reverse else 1], [size - 1 if reverse else size], [], [])
    after = linear_scan(seeds, gates, along, not reverse)
    x_grad = cast(reshape(cumprod(factors, along, True, reverse) * after, x.shape), x.dtype)
  no_need_buffer : out

- op : cummax
  doc : |
    The running maximum along an axis, and where each came from.

    The last of equal elements is taken, and NaN is the largest. `dtype` is that of the indices.
  args : (Tensor x, int axis = -1, DataType dtype = DataType::INT64)
  output : Tensor(out), Tensor(indices)
  infer_meta :
    func : RunningExtremeInferMeta
  kernel :
    func : running_extreme
    param : [x, axis, true]
    data_type : x
  pure : true
  dtypes : all
  backward : cummax_grad

- backward_op : cummax_grad
  forward : cummax
  args : (Tensor x, Tensor indices, Tensor out_grad, int axis, DataType dtype)
  output : Tensor(x_grad)
  infer_meta :
    func : RunningExtremeGradInferMeta
    param : [x, indices]
  kernel :
    func : running_extreme_grad
    param : [indices, out_grad, axis]
    data_type : out_grad
  composite : x_grad = argsort_grad(indices, x, out_grad, axis, False, False)
  no_need_buffer : x

- op : cummin
  doc : |
    The running minimum along an axis, and where each came from.

    The last of equal elements is taken, and NaN is the smallest. `dtype` is that of the indices.
  args : (Tensor x, int axis = -1, DataType dtype = DataType::INT64)
  output : Tensor(out), Tensor(indices)
  infer_meta :
    func : RunningExtremeInferMeta
  kernel :
    func : running_extreme
    param : [x, axis, false]
    data_type : x
  pure : true
  dtypes : all
  backward : cummin_grad

- backward_op : cummin_grad
  forward : cummin
  args : (Tensor x, Tensor indices, Tensor out_grad, int axis, DataType dtype)
  output : Tensor(x_grad)
  infer_meta :
    func : RunningExtremeGradInferMeta
    param : [x, indices]
  kernel :
    func : running_extreme_grad
    param : [indices, out_grad, axis]
    data_type : out_grad
  composite : x_grad = argsort_grad(indices, x, out_grad, axis, False, False)
  no_need_buffer : x

- op : logcumsumexp
  doc : |
    log(cumsum(exp(x))) along an axis, or along all of x with `flatten`, without overflow.

    `exclusive` leaves each element out of its own sum, and `reverse` starts from the end. An
    element of -inf has a gradient of zero.
  args : (Tensor x, int axis = -1, bool flatten = false, bool exclusive = false, bool reverse = false)
  output : Tensor(out)
  infer_meta :
    func : LogcumsumexpInferMeta
    param : [x, axis, flatten]
  kernel :
    func : logcumsumexp
  pure : true
  dtypes : floats
  autocast : float32
  backward : logcumsumexp_grad

- backward_op : logcumsumexp_grad
  forward : logcumsumexp
  args : (Tensor x, Tensor out, Tensor out_grad, int axis, bool flatten, bool exclusive, bool reverse)
  output : Tensor(x_grad)
  composite : |
    shape = [x.size] if flatten or x.ndim == 0 else x.shape
    along = normalize_axis(axis, len(shape))
    size = shape[along]
    terms = cast(reshape(x, shape), "float64")
    seeds = cast(reshape(out_grad, shape), "float64")
    shifts = exclusive and size > 0
    if shifts:
      size = size - 1
      first = 1 if reverse else 0
      terms = slice(terms, [along], [first], [first + size], [], [])
      seeds = slice(seeds, [along], [1 - first], [1 - first + size], [], [])
    # `out` was rounded, which shows in a difference. A finite floor keeps -inf - -inf away.
    totals = maximum(logcumsumexp(terms, along, False, False, reverse), -1.7976931348623157e308)
    earlier = slice(totals, [along], [0], [size - 1], [], [])
    later = slice(totals, [along], [1], [size], [], [])
    gates = exp(later - earlier if reverse else earlier - later)
    shares = exp(terms - totals) * linear_scan(seeds, gates, along, not reverse)
    if shifts:
      spare = 2 * along if reverse else 2 * along + 1
      shares = pad(shares, [1 if i == spare else 0 for i in range(2 * len(shape))], 0)
    x_grad = cast(reshape(shares, x.shape), x.dtype)
  no_need_buffer : out
