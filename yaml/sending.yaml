# Paddle's ops on graphs and segments, over those of messages.yaml.

- op : send_u_recv
  doc : |
    For each node, the reduction of x[src_index] over the edges that have it as dst_index.

    reduce_op is "SUM", "MEAN", "MAX" or "MIN". A node that no edge reaches gets zeros. There are
    out_size nodes, or as many as x has rows if that is not positive. A negative index is out of range.
    Tied messages share the gradient, where Paddle gives each all of it. A mean of integers is refused,
    as it would be rounded.
  args : (Tensor x, Tensor src_index, Tensor dst_index, str reduce_op = "SUM", IntArray out_size = {0})
  output : Tensor(out), Tensor(dst_count)
  composite : |
    assert len(out_size) == 1, f"out_size must hold one number, but is {out_size}"
    count = x.shape[0] if out_size[0] <= 0 and x.ndim > 0 else out_size[0]
    out, dst_count = message_reduce(x, None, src_index, dst_index, count, "ADD", reduce_op)
  intermediate : dst_count
  through_steps : true
  backward : send_u_recv_grad

- backward_op : send_u_recv_grad
  forward : send_u_recv
  args : (Tensor x, Tensor src_index, Tensor dst_index, Tensor out, Tensor dst_count, Tensor out_grad, str reduce_op = "SUM")
  output : Tensor(x_grad)
  composite : |
    assert out_grad.ndim > 0, "out_grad must have at least one axis, but is 0-d"
    x_grad, _ = message_reduce_grad(x, None, src_index, dst_index, out_grad, count=out_grad.shape[0], reduce_op=reduce_op)
  optional : out, dst_count

- op : send_ue_recv
  doc : |
    send_u_recv of x[src_index] plus or times y, which has a row for each edge.

    message_op is "ADD" or "MUL". The rows of x and y broadcast.
  args : (Tensor x, Tensor y, Tensor src_index, Tensor dst_index, str message_op = "ADD", str reduce_op = "SUM", IntArray out_size = {0})
  output : Tensor(out), Tensor(dst_count)
  composite : |
    assert len(out_size) == 1, f"out_size must hold one number, but is {out_size}"
    count = x.shape[0] if out_size[0] <= 0 and x.ndim > 0 else out_size[0]
    out, dst_count = message_reduce(x, y, src_index, dst_index, count, message_op, reduce_op)
  intermediate : dst_count
  through_steps : true
  backward : send_ue_recv_grad

- backward_op : send_ue_recv_grad
  forward : send_ue_recv
  args : (Tensor x, Tensor y, Tensor src_index, Tensor dst_index, Tensor out, Tensor dst_count, Tensor out_grad, str message_op, str reduce_op)
  output : Tensor(x_grad), Tensor(y_grad)
  composite : |
    assert out_grad.ndim > 0, "out_grad must have at least one axis, but is 0-d"
    x_grad, y_grad = message_reduce_grad(x, y, src_index, dst_index, out_grad, count=out_grad.shape[0], message_op=message_op, reduce_op=reduce_op)
  optional : out, dst_count

- op : send_uv
  doc : |
    For each edge, x[src_index] plus or times y[dst_index].

    message_op is "ADD" or "MUL". The rows of x and y broadcast. A negative index counts from the end.
  args : (Tensor x, Tensor y, Tensor src_index, Tensor dst_index, str message_op = "ADD")
  output : Tensor(out)
  composite : |
    assert message_op == "ADD" or message_op == "MUL", f"message_op must be 'ADD' or 'MUL', but is '{message_op}'"
    if src_index.ndim == 0 or src_index.shape != dst_index.shape:
      raise ValueError(f"src_index and dst_index must both have shape (n,) or (n, 1), but have {src_index.shape} and {dst_index.shape}")
    assert x.ndim > 0 and y.ndim > 0, f"x and y must have rows, but have shapes {x.shape} and {y.shape}"
    sent = reshape(gather(x, src_index), [src_index.size] + [1] * (y.ndim - x.ndim) + x.shape[1:])
    met = reshape(gather(y, dst_index), [dst_index.size] + [1] * (x.ndim - y.ndim) + y.shape[1:])
    out = sent * met if message_op == "MUL" else sent + met
  backward : send_uv_grad

- backward_op : send_uv_grad
  forward : send_uv
  args : (Tensor x, Tensor y, Tensor src_index, Tensor dst_index, Tensor out_grad, str message_op = "ADD")
  output : Tensor(x_grad), Tensor(y_grad)
  composite : auto

- op : segment_pool
  doc : |
    For each id up to the largest, the reduction of the rows of x that have that id.

    pooltype is as send_u_recv's reduce_op, and an id that no row has gets zeros. Paddle needs the ids
    in order, and this does not.
  args : (Tensor x, Tensor segment_ids, str pooltype = "SUM")
  output : Tensor(out), Tensor(summed_ids)
  composite : |
    if x.ndim == 0 or (segment_ids.shape != x.shape[:1] and segment_ids.shape != [x.shape[0], 1]):
      raise ValueError(f"segment_ids must hold an id for each row of x, of shape {x.shape}, but has shape {segment_ids.shape}")
    if segment_ids.dtype != "int32" and segment_ids.dtype != "int64":
      raise TypeError(f"segment_ids must be int32 or int64, but is {segment_ids.dtype}")
    ids = reshape(segment_ids, x.shape[:1])
    sizes = bincount(ids, None)
    if pooltype == "SUM":
      out = index_put(full([sizes.size, *x.shape[1:]], 0, x.dtype, x.place), [ids], x, True)
    else:
      rows = cumsum(full_like(ids, 1, "int64"), 0, exclusive=True)
      out, _ = message_reduce(x, None, rows, ids, sizes.size, "ADD", pooltype)
    summed_ids = cast(reshape(sizes, [sizes.size, 1]), x.dtype)
  intermediate : summed_ids
  through_steps : true
  backward : segment_pool_grad

- backward_op : segment_pool_grad
  forward : segment_pool
  args : (Tensor x, Tensor segment_ids, Tensor out, Tensor summed_ids, Tensor out_grad, str pooltype)
  output : Tensor(x_grad)
  composite : |
    assert out.ndim > 0, "out must have at least one axis, but is 0-d"
    rows = cumsum(full_like(segment_ids, 1, "int64"), 0, exclusive=True)
    x_grad, _ = message_reduce_grad(x, None, rows, segment_ids, out_grad, count=out.shape[0], reduce_op=pooltype)
  optional : summed_ids
  no_need_buffer : out
