# Products beyond matmul. Dtypes promote, and integers wrap round.

- op : einsum
  doc : |
    Sums products of the tensors' elements, as an equation such as "ij,jk->ik" says.

    A letter names an axis, and "..." the remaining ones. Axes of size 1 broadcast. A letter that
    one tensor repeats means a diagonal, also in the result. Without "->", the result has "..." and
    then the letters that appear once, in the order of ASCII. Tensors are multiplied in pairs, the
    smallest product first.

    Paddle keeps what its gradient needs in `inner_cache` and `xshape`. Here they hold an empty
    tensor for each of x, and the gradient takes x itself, so that it can be differentiated.
  args : (Tensor[] x, str equation)
  output : Tensor(out), Tensor[](inner_cache){x.size()}, Tensor[](xshape){x.size()}
  composite :
    func : einsum
  pure : true
  autocast : low
  backward : einsum_grad

- backward_op : einsum_grad
  forward : einsum
  args : (Tensor[] x, Tensor out_grad, str equation)
  output : Tensor[](x_grad){x.size()}
  composite : auto

- op : multi_dot
  doc : |
    The product of two or more matrices, in the order that takes the fewest operations.

    The first and the last may be vectors.
  args : (Tensor[] x)
  output : Tensor(out)
  composite :
    func : multi_dot
  pure : true
  autocast : low
  backward : auto

- op : dot
  doc : The inner product along the last axis of two tensors of one shape.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  composite : |
    if x.ndim == 0 or x.shape != y.shape:
      raise ValueError(f"x and y must have one shape with an axis, but have {x.shape} and {y.shape}")
    out, _, _ = einsum([x, y], "...i,...i->...")
  backward : auto

- op : cross
  doc : |
    The cross product along an axis of size 3, of two tensors of one shape.

    The default, 9, stands for the first such axis.
  args : (Tensor x, Tensor y, int axis = 9)
  output : Tensor(out)
  composite : |
    assert x.shape == y.shape, f"x and y must have one shape, but have {x.shape} and {y.shape}"
    assert 3 in x.shape, f"x must have an axis of size 3, but has shape {x.shape}"
    along = [i for i in range(x.ndim) if x.shape[i] == 3][0] if axis == 9 else normalize_axis(axis, x.ndim)
    assert x.shape[along] == 3, f"axis {axis} must have size 3, but x has shape {x.shape}"
    dtype = promote(x.dtype, y.dtype)
    if dtype == "bool":
      raise TypeError("x and y must be numbers, but are bool")
    # The two products may nearly cancel, so they are not rounded to 16 bits.
    wide = cast(x, "float32") if dtype == "float16" or dtype == "bfloat16" else x
    out = roll(wide * roll(y, [-1], [along]) - roll(wide, [-1], [along]) * y, [-1], [along])
    if out.dtype != dtype:
      out = cast(out, dtype)
  backward : auto

- op : baddbmm
  doc : |
    beta * input + alpha * bmm(x, y).

    `input` is broadcast, and its values do not matter if beta is zero. With integer tensors, beta
    and alpha are whole numbers.
  args : (Tensor input, Tensor x, Tensor y, float beta = 1.0, float alpha = 1.0)
  output : Tensor(out)
  composite : |
    if x.ndim != 3 or y.ndim != 3 or x.shape[0] != y.shape[0] or x.shape[2] != y.shape[1]:
      raise ValueError(f"x and y must have shapes [b, m, k] and [b, k, n], but have {x.shape} and {y.shape}")
    shape = [x.shape[0], x.shape[1], y.shape[2]]
    if input.ndim > 3 or any([input.shape[i] != 1 and input.shape[i] != shape[i] for i in range(-input.ndim, 0)]):
      raise ValueError(f"input must broadcast to {shape}, but has shape {input.shape}")
    dtype = promote(input.dtype, promote(x.dtype, y.dtype))
    # In float16, the product may overflow before alpha scales it.
    wide = "float32" if dtype == "float16" else dtype
    product, _, _ = einsum([x if x.dtype == wide else cast(x, wide), y], "bij,bjk->bik")
    addend = input if input.dtype == wide else cast(input, wide)
    if beta == 0:
      addend = where(zeros([], "bool", input.place), addend, 0)
    if dtype.is_floating:
      out = (product if alpha == 1 else product * alpha) + (addend if beta == 1 else addend * beta)
    else:
      assert beta == int(beta) and alpha == int(alpha), f"integers need a whole beta and alpha, not {beta} and {alpha}"
      out = product * int(alpha) + addend * int(beta)
    if out.dtype != dtype:
      out = cast(out, dtype)
  inplace : (input -> out)
  autocast : low
  backward : baddbmm_grad

- backward_op : baddbmm_grad
  forward : baddbmm
  args : (Tensor input, Tensor x, Tensor y, Tensor out_grad, float alpha, float beta)
  output : Tensor(input_grad), Tensor(x_grad), Tensor(y_grad)
  composite : auto

- op : bilinear
  doc : x[b] @ weight[o] @ y[b] + bias[0, o], for each row b and each matrix o.
  args : (Tensor x, Tensor y, Tensor weight, Tensor bias)
  output : Tensor(out)
  composite : |
    if x.ndim != 2 or y.ndim != 2 or x.shape[0] != y.shape[0]:
      raise ValueError(f"x and y must be matrices with equally many rows, but have shapes {x.shape} and {y.shape}")
    if weight.shape[1:] != [x.shape[1], y.shape[1]]:
      raise ValueError(f"weight must hold matrices of {x.shape[1]} by {y.shape[1]}, but has shape {weight.shape}")
    out, _, _ = einsum([x, weight, y], "bi,oij,bj->bo")
    if bias is not None:
      assert bias.shape == [1, weight.shape[0]], f"bias must have shape [1, {weight.shape[0]}], but has {bias.shape}"
      out = out + bias
  optional : bias
  through_steps : true
  autocast : low
  backward : bilinear_grad

- backward_op : bilinear_grad
  forward : bilinear
  args : (Tensor x, Tensor y, Tensor weight, Tensor out_grad)
  output : Tensor(x_grad), Tensor(y_grad), Tensor(weight_grad), Tensor(bias_grad)
  composite : |
    if x.ndim != 2 or y.ndim != 2 or weight.shape[1:] != [x.shape[1], y.shape[1]] or y.shape[0] != x.shape[0]:
      raise ValueError(f"x, y and weight of shapes {x.shape}, {y.shape} and {weight.shape} do not fit")
    shape = [x.shape[0], weight.shape[0]]
    assert out_grad.shape == shape, f"out_grad must have shape {shape}, but has {out_grad.shape}"
    x_grad, _, _ = einsum([out_grad, weight, y], "bo,oij,bj->bi")
    y_grad, _, _ = einsum([out_grad, weight, x], "bo,oij,bi->bj")
    weight_grad, _, _ = einsum([out_grad, x, y], "bo,bi,bj->oij")
    bias_grad = sum(out_grad, [0], keepdim=True)

- op : batch_fc
  doc : input[s] @ w[s] + bias[s], which is a linear layer for each s.
  args : (Tensor input, Tensor w, Tensor bias)
  output : Tensor(out)
  composite : |
    if input.ndim != 3 or w.ndim != 3 or w.shape[:2] != [input.shape[0], input.shape[2]] or bias.shape != [w.shape[0], w.shape[2]]:
      raise ValueError(f"expected shapes [s, n, i], [s, i, o] and [s, o], but they are {input.shape}, {w.shape} and {bias.shape}")
    out = matmul(input, w) + unsqueeze(bias, [1])
  autocast : low
  backward : auto
