- op : affine
  args : (Tensor x, Tensor weight, Tensor bias)
  output : Tensor(out)
  composite : matmul(x, weight) + bias
  backward : affine_grad

- backward_op : affine_grad
  forward : affine
  args : (Tensor x, Tensor weight, Tensor bias, Tensor out_grad)
  output : Tensor(x_grad), Tensor(weight_grad), Tensor(bias_grad)
  composite : |
    x_grad, weight_grad = matmul_grad(x, weight, out_grad)
    bias_grad = reshape(sum(out_grad, [0]), bias.shape)

- op : spread_out
  args : (Tensor x, Tensor weight)
  output : Tensor(out)
  composite : |
    like = full([x.shape[0], weight.shape[0]], 0, x.dtype, x.place)
    out, _ = matmul_grad(like, weight, x)
  backward : auto

- op : turned
  args : (Tensor x, int turns = 1)
  output : Tensor(out)
  composite : |
    out = x
    for _ in range(turns % 4):
      out = transpose(flip(out, [1]), [1, 0])
  through_steps : true
  backward : turned_grad

- backward_op : turned_grad
  forward : turned
  args : (Tensor out_grad, int turns)
  output : Tensor(x_grad)
  composite : x_grad = turned(out_grad, -turns)

- op : cubed
  args : (Tensor x)
  output : Tensor(out)
  formula : x ** 3
  backward : cubed_grad

- backward_op : cubed_grad
  forward : cubed
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  composite : |
    x_grad = 3 * x ** 2 * out_grad

- op : product_of
  args : (Tensor[] xs, Tensor scale)
  output : Tensor(out)
  composite : |
    out = scale
    for each in xs:
      out = out * each
  backward : product_of_grad

- backward_op : product_of_grad
  forward : product_of
  args : (Tensor[] xs, Tensor scale, Tensor out_grad)
  output : Tensor[](xs_grad){xs.size()}, Tensor(scale_grad)
  composite : |
    xs_grad = [product_of(xs[:i] + xs[i + 1:], scale * out_grad) for i in range(len(xs))]
    scale_grad = product_of(xs, out_grad)

- op : blend
  args : (Tensor x, Tensor y, float share = 0.5)
  output : Tensor(out), Tensor(gap)
  composite : |
    gap = y - x
    out = x * x + share * gap
  inplace : (x -> out)
  backward : auto

- op : track_
  args : (Tensor average, Tensor count, Tensor x)
  output : Tensor(average_out), Tensor(count_out)
  composite : |
    count_out = count + detach(x > 0)
    average_out = (average + detach(x)) / 2
  inplace : (average -> average_out), (count -> count_out)

- op : with_numbers
  args : (Tensor x, Tensor y, float limit = 0.1)
  output : Tensor(picked), Tensor(larger), Tensor(power), Tensor(sized)
  composite : |
    assert x.dtype.is_floating, "x must be floating"
    picked = where(x > 0, x, limit)
    larger = maximum(0, y)
    power = 2 ** x + x ** x
    sized = full([int(limit * 25), floor(limit * 25), ceil(limit * 25)], float(x.size), promote(x.dtype, y.dtype))

- op : first_positive
  args : (Tensor[] xs, str which)
  output : Tensor(out), Tensor(again)
  composite :
    func : first_positive
  pure : true
  backward : auto

- op : slope_of_cube
  args : (Tensor x)
  output : Tensor(out)
  composite : cubed_grad(x, full_like(x, 1))
  backward : auto

- op : wrapped
  args : (Tensor x, Scalar shift = 0)
  output : Tensor(out)
  composite : |
    out = minimum(x % 0.1, 1e5) if x.dtype.is_floating else x + int(shift)

- op : set_row
  args : (Tensor x, Tensor row)
  output : Tensor(out)
  composite : index_put(x, [full([], 0, "int64", x.place)], row * sum(x))
  inplace : (x -> out)
  backward : auto

- op : swap
  args : (Tensor x, Tensor y)
  output : Tensor(a), Tensor(b)
  composite : |
    a = y * y
    b = x
  inplace : (x -> a), (y -> b)
  backward : auto

- op : shifted
  args : (Tensor x, Tensor bias)
  output : Tensor(out)
  optional : bias
  formula : x + bias
  backward : shifted_grad

- backward_op : shifted_grad
  forward : shifted
  args : (Tensor bias, Tensor out_grad)
  output : Tensor(x_grad), Tensor(bias_grad)
  optional : bias
  composite : |
    x_grad = out_grad
    if bias is not None:
      total = sum(out_grad, [0])
      if total.ndim > 0:
        bias_grad = total
