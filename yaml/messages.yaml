# Ops that pass rows along the edges of a graph, and reduce what arrives at each node.

- op : message_sum
  doc : |
    For each of `count` nodes, the sum of x[source] over the edges that have it as target.

    With y, which has a row for each edge, that row is added to x's, or `multiplies` it.
  args : (Tensor x, Tensor y, Tensor source, Tensor target, int64_t count, bool multiplies = false)
  output : Tensor(out)
  shapes : x[n, ...], y[e, ...], source[e] in n, target[e] in s, out[s, ...], s = count
  formula :
    sent : x[source, ...]
    out : sum(sent if y is None else sent * y if multiplies else sent + y, e, by=target)
  optional : y
  backward : auto

- op : message_amax
  doc : |
    As message_sum, but the largest of the messages times `factor`, or -inf for none.

    Tied messages share the gradient.
  args : (Tensor x, Tensor y, Tensor source, Tensor target, int64_t count, bool multiplies = false, float factor = 1.0)
  output : Tensor(out)
  shapes : x[n, ...], y[e, ...], source[e] in n, target[e] in s, out[s, ...], s = count
  formula :
    sent : x[source, ...]
    out : amax(factor * (sent if y is None else sent * y if multiplies else sent + y), e, by=target)
  optional : y
  backward : auto

- op : message_reduce
  doc : |
    What send_u_recv, send_ue_recv and segment_pool compute, for a given number of nodes.

    It is send_ue_recv with y optional. `degrees` is the number of edges that reach each node.
  args : (Tensor x, Tensor y, Tensor src_index, Tensor dst_index, int64_t count, str message_op = "ADD", str reduce_op = "SUM")
  output : Tensor(out), Tensor(degrees)
  optional : y
  composite : |
    assert message_op == "ADD" or message_op == "MUL", f"message_op must be 'ADD' or 'MUL', but is '{message_op}'"
    if reduce_op != "SUM" and reduce_op != "MEAN" and reduce_op != "MAX" and reduce_op != "MIN":
      raise ValueError(f"the reduction must be 'SUM', 'MEAN', 'MAX' or 'MIN', but is '{reduce_op}'")
    assert x.ndim > 0, "x must have at least one axis, but is 0-d"
    if src_index.ndim == 0 or src_index.shape != dst_index.shape or src_index.size != src_index.shape[0] or src_index.ndim > 2:
      raise ValueError(f"src_index and dst_index must both have shape (n,) or (n, 1), but have {src_index.shape} and {dst_index.shape}")
    edges = src_index.size
    source = reshape(src_index, [edges])
    target = reshape(dst_index, [edges])
    multiplies = message_op == "MUL"
    dtype = x.dtype
    if y is not None:
      assert y.shape[:1] == [edges], f"y must have a row for each of {edges} edges, but has shape {y.shape}"
      dtype = promote(dtype, y.dtype)

    # This also refuses negative indices, which gather and put_along_axis would take.
    arrivals = message_sum(full(x.shape[:1], 1, "float64", x.place), None, source, target, count)
    degrees = cast(arrivals, "int32")

    if not dtype.is_floating:
      if reduce_op == "MEAN":
        raise NotImplementedError(f"'MEAN' needs floats, but the messages are {dtype}")
      sent = gather(x, source)
      if y is not None:
        sent = reshape(sent, [edges] + [1] * (y.ndim - x.ndim) + x.shape[1:])
        own = reshape(y, [edges] + [1] * (x.ndim - y.ndim) + y.shape[1:])
        sent = sent * own if multiplies else sent + own
      places = expand(reshape(target, [edges] + [1] * (sent.ndim - 1)), sent.shape)
      how = "add" if reduce_op == "SUM" else "amax" if reduce_op == "MAX" else "amin"
      out = put_along_axis(full([count, *sent.shape[1:]], 0, dtype, x.place), places, sent, 0, how, False)
    elif reduce_op == "SUM":
      out = message_sum(x, y, source, target, count, multiplies)
    elif reduce_op == "MEAN":
      # A sum may overflow float16 where the mean does not.
      wide = promote(dtype, "float32")
      total = message_sum(x if x.dtype == wide else cast(x, wide), y, source, target, count, multiplies)
      out = total / reshape(cast(maximum(arrivals, 1), wide), [count] + [1] * (total.ndim - 1))
      if dtype != wide:
        out = cast(out, dtype)
    else:
      best = message_amax(x, y, source, target, count, multiplies, 1.0 if reduce_op == "MAX" else -1.0)
      is_reached = reshape(arrivals > 0, [count] + [1] * (best.ndim - 1))
      out = where(is_reached, best if reduce_op == "MAX" else -best, 0)
  backward : message_reduce_grad

- backward_op : message_reduce_grad
  forward : message_reduce
  args : (Tensor x, Tensor y, Tensor src_index, Tensor dst_index, Tensor out_grad, int64_t count, str message_op, str reduce_op)
  output : Tensor(x_grad), Tensor(y_grad)
  composite : auto
  optional : y
