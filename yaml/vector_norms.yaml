# Lengths of vectors, and ops that scale by them. A norm of zero has a gradient of zero.

- op : power_norm
  doc : |
    sum(abs(x) ** p) ** (1 / p) over some axes, which are kept with size 1.

    p is finite and not zero; p_norm takes those too. An empty list of axes means all of them.
  args : (Tensor x, float p = 2.0, IntArray axis = {})
  output : Tensor(out)
  composite : |
    if not x.dtype.is_floating:
      raise TypeError(f"x must be floating, but is {x.dtype}")
    assert 0 < abs(p) < inf, f"p must be finite and not zero, but is {p}"
    named = [normalize_axis(each, x.ndim) for each in axis]
    reduced = [i for i in range(x.ndim) if len(axis) == 0 or i in named]
    assert len(axis) <= max(len(reduced), 1), f"axis {axis} names an axis twice"
    length = prod([x.shape[i] for i in reduced])
    assert length > 0 or p > 0, f"an empty axis has no norm of order {p}"
    # Whether no axis that is kept comes after one that is reduced. Those of size 1 do not count.
    longer = [i for i in range(x.ndim) if x.shape[i] != 1]
    is_last = all([i in reduced for i in longer[len([j for j in longer if j not in reduced]):]])
    if p == 1 or length == 0:
      out = sum(abs(x), axis, keepdim=True)
    elif p == 2 and x.dtype != "float64" and is_last:
      # Rows are fused. If that overflows, it starts again in float64.
      shape = [1 if i in reduced else x.shape[i] for i in range(x.ndim)]
      out = reshape(row_length(reshape(x, [x.size // length, length])), shape)
    else:
      # Relative to the element that counts most, no power overflows.
      sizes = abs(x)
      extreme = cast(max(sizes, axis, True) if p > 0 else min(sizes, axis, True), promote(x.dtype, "float32"))
      unit = where((extreme > 0) & isfinite(extreme), extreme, 1)
      total = sum(pow(sizes / unit, p), axis, keepdim=True)
      root = sqrt(total) if p == 2 else pow(cast(total, "float64"), 1 / p)
      out = cast(unit * root, x.dtype)
  autocast : float32
  backward : power_norm_grad

# Elementwise, so that it is as fast along any axis.
- backward_op : power_norm_grad
  forward : power_norm
  args : (Tensor x, Tensor out, Tensor out_grad, float p, IntArray axis)
  output : Tensor(x_grad)
  formula :
    ratio : x / out
    power : 0 if x == 0 else sign(x) * abs(ratio) ** (p - 1)
    x_grad : 0 if out == 0 else out_grad * (ratio if p == 2 else sign(x) if p == 1 else power)

- op : p_norm
  doc : |
    The norm of order `porder` along an axis, or of all of x with `asvector`.

    Order 0 counts the elements that are not zero. For inf and -inf, elements that tie share the
    gradient, as in torch. Paddle's gradient adds `epsilon` to the norm. This one is exact, so an
    `epsilon` above the default is refused.
  args : (Tensor x, float porder = 2, int axis = -1, float epsilon = 1.0e-12f, bool keepdim = false, bool asvector = false)
  output : Tensor(out)
  composite : |
    if not x.dtype.is_floating:
      raise TypeError(f"x must be floating, but is {x.dtype}")
    assert 0 <= epsilon <= 1e-12, f"epsilon must be in [0, 1e-12], but is {epsilon}"
    assert porder == porder, "porder must not be NaN"
    axes = range(x.ndim) if asvector else [normalize_axis(axis, x.ndim)]
    if porder == inf:
      out = max(abs(x), axes, keepdim)
    elif porder == -inf:
      out = min(abs(x), axes, keepdim)
    elif porder == 0:
      # Unlike a comparison, sign stays in the graph, with a gradient of zero.
      out = sum(where(isnan(x), 1, abs(sign(x))), axes, keepdim=keepdim)
    else:
      out = power_norm(x, porder, axes)
      if not keepdim:
        out = reshape(out, [x.shape[i] for i in range(x.ndim) if i not in axes])
  autocast : float32
  backward : p_norm_grad

- backward_op : p_norm_grad
  forward : p_norm
  args : (Tensor x, Tensor out, Tensor out_grad, float porder, int axis, float epsilon, bool keepdim, bool asvector)
  output : Tensor(x_grad)
  composite : auto

- op : frobenius_norm
  doc : The root of the sum of squares over some axes, or over all with `reduce_all`.
  args : (Tensor x, IntArray axis, bool keep_dim, bool reduce_all)
  output : Tensor(out)
  composite : |
    axes = range(x.ndim) if reduce_all else axis
    out = power_norm(x, 2, axes)
    if not keep_dim:
      out = squeeze(out, axes)
  autocast : float32
  backward : frobenius_norm_grad

- backward_op : frobenius_norm_grad
  forward : frobenius_norm
  args : (Tensor x, Tensor out, Tensor out_grad, IntArray axis, bool keep_dim, bool reduce_all)
  output : Tensor(x_grad)
  composite : auto

- op : l1_norm
  doc : The sum of the absolute values of all elements.
  args : (Tensor x)
  output : Tensor(out)
  composite : reshape(power_norm(x, 1), [])
  inplace : (x -> out)
  autocast : float32
  backward : auto

- op : dist
  doc : The norm of order p of x - y, which broadcast.
  args : (Tensor x, Tensor y, float p = 2.0)
  output : Tensor(out)
  composite : p_norm(x - y, p, asvector=True)
  autocast : float32
  backward : dist_grad

- backward_op : dist_grad
  forward : dist
  args : (Tensor x, Tensor y, Tensor out, Tensor out_grad, float p)
  output : Tensor(x_grad), Tensor(y_grad)
  composite : auto

- op : norm
  doc : |
    x divided by `norm`, which is sqrt(sum(x * x) + epsilon) along an axis.

    `norm` keeps that axis. With `is_test` it is not wanted, and has shape [0].
  args : (Tensor x, int axis, float epsilon, bool is_test)
  output : Tensor(out), Tensor(norm)
  composite : |
    assert epsilon >= 0, f"epsilon must not be negative, but is {epsilon}"
    wide = cast(x, "float32") if x.dtype == "float16" or x.dtype == "bfloat16" else x
    length = power_norm(wide, 2, [axis])
    # As a norm again, since the square of a length may overflow.
    sides = stack([length, full_like(length, epsilon ** 0.5)])
    length = squeeze(power_norm(sides, 2, [0]), [0])
    out = wide / length
    if out.dtype != x.dtype:
      out = cast(out, x.dtype)
    norm = zeros([0], x.dtype, x.place) if is_test else cast(length, x.dtype)
  autocast : float32
  backward : norm_grad

- backward_op : norm_grad
  forward : norm
  args : (Tensor x, Tensor norm, Tensor out_grad, int axis, float epsilon, bool is_test)
  output : Tensor(x_grad)
  composite : auto

- op : renorm
  doc : |
    x with each slice along an axis scaled down to a p-norm of at most `max_norm`.

    p is positive. A slice is all the elements at one position on the axis.
  args : (Tensor x, float p, int axis, float max_norm)
  output : Tensor(out)
  composite : |
    assert p > 0, f"p must be positive, but is {p}"
    assert max_norm >= 0, f"max_norm must not be negative, but is {max_norm}"
    assert x.ndim > 0, "x must have an axis, but has shape []"
    along = normalize_axis(axis, x.ndim)
    wide = cast(x, "float32") if x.dtype == "float16" or x.dtype == "bfloat16" else x
    # The axis in front gives a vector something to reduce.
    others = [i for i in range(x.ndim + 1) if i != along + 1]
    if p == inf and x.size > 0 and x.dtype.is_floating:
      norms = max(abs(unsqueeze(wide, [0])), others, True)
    else:
      norms = power_norm(unsqueeze(wide, [0]), 1.0 if p == inf else p, others)
    norms = squeeze(norms, [0])
    is_long = norms > max_norm
    # In two steps, as the derivative of max_norm / norms may underflow.
    out = wide / where(is_long, norms, 1) * where(is_long, max_norm, full_like(norms, 1))
    if out.dtype != x.dtype:
      out = cast(out, x.dtype)
  inplace : (x -> out)
  backward : auto

- op : clip_by_norm
  doc : x scaled down so that the root of its sum of squares is at most `max_norm`.
  args : (Tensor x, float max_norm)
  output : Tensor(out)
  composite : |
    if not x.dtype.is_floating:
      raise TypeError(f"x must be floating, but is {x.dtype}")
    assert max_norm >= 0, f"max_norm must not be negative, but is {max_norm}"
    wide = cast(x, "float32") if x.dtype == "float16" or x.dtype == "bfloat16" else x
    length = p_norm(wide, 2, asvector=True)
    is_short = length <= max_norm
    out = wide / where(is_short, 1, length) * where(is_short, 1, full_like(length, max_norm))
    if out.dtype != x.dtype:
      out = cast(out, x.dtype)
  backward : auto

- op : spectral_norm
  doc : |
    weight divided by an estimate of its largest singular value.

    weight is seen as a matrix whose rows lie along `dim`. The estimate is u @ matrix @ v, after
    `power_iters` steps of the power method, of which there are at most 10,000. Each step divides
    by a length plus `eps`. u and v are not changed.

    The gradient goes through those steps, and has outputs for u and v too. Paddle's is not the
    derivative. To hold u and v constant as torch does, update them first and ask for no steps.
  args : (Tensor weight, Tensor u, Tensor v, int dim = 0, int power_iters = 1, float eps = 1e-12f)
  output : Tensor(out)
  composite : |
    if not (weight.dtype.is_floating and u.dtype.is_floating and v.dtype.is_floating):
      raise TypeError(f"weight, u and v must be floating, but are {weight.dtype}, {u.dtype} and {v.dtype}")
    assert weight.ndim >= 2, f"weight must have 2 or more axes, but has shape {weight.shape}"
    assert 0 <= power_iters <= 10000, f"power_iters must be in [0, 10000], but is {power_iters}"
    assert eps >= 0, f"eps must not be negative, but is {eps}"
    along = normalize_axis(dim, weight.ndim)
    others = [i for i in range(weight.ndim) if i != along]
    rows = weight.shape[along]
    columns = prod([weight.shape[i] for i in others])
    if u.size != rows or v.size != columns:
      raise ValueError(f"u and v must have {rows} and {columns} elements, but have {u.size} and {v.size}")
    dtype = promote(weight.dtype, "float32")
    wide = weight if weight.dtype == dtype else cast(weight, dtype)
    matrix = reshape(transpose(wide, [along, *others]), [rows, columns])
    left = cast(reshape(u, [rows]), dtype)
    right = cast(reshape(v, [columns]), dtype)
    image = matmul(matrix, right) if power_iters == 0 else left
    for _ in range(power_iters):
      # The old one stays in the graph, so that v has a gradient of zero rather than none.
      right = where(zeros([], "bool", weight.place), right, matmul(left, matrix))
      right = right / (power_norm(right) + eps)
      image = matmul(matrix, right)
      left = image / (power_norm(image) + eps)
    out = wide / matmul(left, image)
    if out.dtype != weight.dtype:
      out = cast(out, weight.dtype)
  backward : auto

- op : mean_all
  doc : The mean of all elements.
  args : (Tensor x)
  output : Tensor(out)
  composite : mean(x)
  through_steps : true
  autocast : float32
  backward : mean_all_grad

- backward_op : mean_all_grad
  forward : mean_all
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  composite : x_grad = mean_grad(x, out_grad, [], False)
  no_need_buffer : x

- op : reduce_as
  doc : |
    x summed to the shape of `target`, which undoes broadcasting.

    Bools and integers give int64.
  args : (Tensor x, Tensor target)
  output : Tensor(out)
  composite : |
    shape = [1] * (x.ndim - target.ndim) + target.shape
    if target.ndim > x.ndim or any([shape[i] != 1 and shape[i] != x.shape[i] for i in range(x.ndim)]):
      raise ValueError(f"target's shape {target.shape} does not broadcast to x's, {x.shape}")
    # The axis in front keeps the list from being empty, which would mean all axes.
    axes = [0] + [i + 1 for i in range(x.ndim) if shape[i] == 1]
    out = reshape(sum(unsqueeze(x, [0]), axes), target.shape)
  no_need_buffer : target
  through_steps : true
  autocast : float32
  backward : reduce_as_grad

- backward_op : reduce_as_grad
  forward : reduce_as
  args : (Tensor x, Tensor target, Tensor out_grad)
  output : Tensor(x_grad)
  composite : x_grad = expand(out_grad, x.shape)
  no_need_buffer : x, target
