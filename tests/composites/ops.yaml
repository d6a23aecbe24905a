- op : gram
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  composite : tanh(matmul(x, y, transpose_y=True))
  autocast : low
  backward : auto

- op : grouped_norm
  args : (Tensor x, Tensor weight, int groups = 1, float epsilon = 1e-5)
  output : Tensor(out), Tensor(mean)
  optional : weight
  composite : |
    n, c = x.shape[:2]
    assert groups > 0 and c % groups == 0, f"{groups} groups cannot share {c} channels"
    rows = reshape(x, [n, groups, prod(x.shape[1:]) // groups])
    mean = mean(rows, -1, keepdim=True)
    rows = rows - mean
    out = reshape(rows * rsqrt(mean(rows * rows, -1, True) + epsilon), x.shape)
    if weight is not None:
      out = out * reshape(weight, [c] + [1] * (x.ndim - 2))  # One for each channel.
  backward : auto

- op : moved
  args : (Tensor x, int source, int target)
  output : Tensor(out)
  composite : |
    source = normalize_axis(source, x.ndim)
    target = normalize_axis(target, x.ndim)
    rest = [axis for axis in range(x.ndim) if axis != source]
    out = transpose(x, [*rest[:target], source, *rest[target:]])
  backward : auto

- op : weighted_pieces
  args : (Tensor[] xs, Scalar factor = 2)
  output : Tensor[](outs), Tensor(total)
  composite : |
    outs = [xs[i] * (factor * (i + 1)) for i in range(len(xs))]
    total = sum(concat([flatten(each, 0, -1) for each in outs], 0))
  backward : auto

- op : twins
  args : (Tensor x)
  output : Tensor(a), Tensor(b), Tensor[](same)
  composite : |
    a = exp(x)
    b = reshape(a, [-1])
    same = [x * 2] * 2

- op : largest
  args : (Tensor x, Tensor shift, int k)
  output : Tensor(out), Tensor(where)
  composite : topk(x + shift, k)
  zero_grad : shift
  intermediate : where
  backward : auto

- op : reduced
  args : (Tensor x, Tensor mask, str how = "sum")
  output : Tensor(out)
  optional : mask
  composite : |
    if x.dtype == "bool":
      raise TypeError(f"x cannot be {x.dtype}")
    if how == "masked":
      out = sum(x * reshape(mask, mask.shape))
    elif how == "mask":
      out = mask
    elif how in ("sum", "mean"):
      out = sum(gram(x, x)) / (x.size if how == "mean" else 1)
    else:
      raise ValueError(f'how cannot be "{how}" \\')
  backward : reduced_grad

- backward_op : reduced_grad
  forward : reduced
  args : (Tensor x, Tensor mask, Tensor out, Tensor out_grad, str how)
  output : Tensor(x_grad), Tensor(mask_grad)
  optional : mask, mask_grad
  composite : auto

- op : straight_round
  args : (Tensor x)
  output : Tensor(out)
  composite : round(x * 4) / 4
  backward : straight_round_grad

- backward_op : straight_round_grad
  forward : straight_round
  args : (Tensor out_grad)
  output : Tensor(x_grad)
  formula : out_grad
  inexact : true

- op : noisy
  args : (Tensor x)
  output : Tensor(out)
  composite : x * uniform(x.shape, x.dtype, 1, 2, 0, x.place)

- op : integers
  args : (int64_t a, int64_t b, int[] items = {})
  output : Tensor(out)
  composite : |
    found = [a // b, a % b, -a, abs(a), min(a, b), max(a, 0), a * b, sum(items), len(items[a:b])]
    found = found + [a ** abs(b)] + range(a, b, 2)[-2:] + range(b, a, -3) + items[:a] + items[b:]
    truths = [a in items, a < b <= 3, not items, all(each > a for each in items), a / b > 0.5]
    out = stack([full([], each, "int64") for each in found] + [full([], t, "int64") for t in truths])

- op : doubled
  args : (Tensor[] xs, int count)
  output : Tensor(out), Tensor[](rest){1}
  composite : |
    rows, first = count, 0
    out = expand(cast(xs[first], "float64" if rows else "float32"), [rows, *xs[first].shape])
    rest = xs[1:]

- op : squares
  args : (Tensor x, Tensor[] others, int[] divisors = {})
  output : Tensor[](outs)
  optional : others
  composite : |
    factor = 1 if all(6 // each > 9 for each in divisors) else 0.5
    outs = [each * each * factor for each in [x, *others]]
  backward : auto
