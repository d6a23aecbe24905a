# Pooling of images, and of the features of a click-through model.

- op : max_pool2d_v2
  doc : |
    `max_pool2d_with_index` for "NCHW" or "NHWC" images.

    `saved_idx` is laid out as `out` is, and holds each maximum's row * width + column.
  args : (Tensor x, int[] kernel_size, int[] strides = {1, 1}, int[] paddings = {0, 0}, str data_format = "NCHW", bool global_pooling = false, bool adaptive = false)
  output : Tensor(out), Tensor(saved_idx)
  composite : |
    assert data_format in ["NCHW", "NHWC"], f"data_format must be 'NCHW' or 'NHWC', but is '{data_format}'"
    assert x.ndim == 4, f"x must have 4 axes, but has shape {x.shape}"
    planes = x if data_format == "NCHW" else transpose(x, [0, 3, 1, 2])
    out, saved_idx = max_pool2d_with_index(planes, kernel_size, strides, paddings, global_pooling, adaptive)
    if data_format == "NHWC":
      out, saved_idx = [transpose(each, [0, 2, 3, 1]) for each in [out, saved_idx]]
  intermediate : saved_idx
  through_steps : true
  backward : max_pool2d_v2_grad
  support_dygraph_mode : true

- backward_op : max_pool2d_v2_grad
  forward : max_pool2d_v2
  args : (Tensor x, Tensor out, Tensor saved_idx, Tensor out_grad, int[] kernel_size, int[] strides, int[] paddings, str data_format, bool global_pooling, bool adaptive)
  output : Tensor(x_grad)
  composite : |
    order = [0, 1, 2, 3] if data_format == "NCHW" else [0, 3, 1, 2]
    planes, mask, incoming = [transpose(each, order) for each in [x, saved_idx, out_grad]]
    x_grad = max_pool2d_with_index_grad(planes, mask, incoming, kernel_size, strides, paddings, global_pooling, adaptive)
    if data_format == "NHWC":
      x_grad = transpose(x_grad, [0, 2, 3, 1])
  support_dygraph_mode : true

- op : cvm
  doc : |
    Rows of [shows, clicks, features...], with the counts as logarithms or dropped.

    With `use_cvm` they become log(1 + shows) and log(1 + clicks) - log(1 + shows). As in Paddle, the
    gradient at those two columns is no derivative: it is `cvm`, of [rows, 2], which carries each row's
    new counts back to its table.
  args : (Tensor x, Tensor cvm, bool use_cvm = true)
  output : Tensor(out)
  composite : |
    if not (x.dtype.is_floating and cvm.dtype.is_floating):
      raise TypeError(f"x and cvm must be floating, but are {x.dtype} and {cvm.dtype}")
    assert x.ndim == 2 and x.shape[1] >= 2, f"x must be a matrix of 2 or more columns, but has shape {x.shape}"
    assert cvm.shape == [x.shape[0], 2], f"cvm must have shape {[x.shape[0], 2]}, but has {cvm.shape}"
    shows, clicks, out = split(x, [1, 1, x.shape[1] - 2], 1)
    if use_cvm:
      out = concat([log1p(shows), log1p(clicks) - log1p(shows), out], 1)
  zero_grad : cvm
  backward : cvm_grad
  support_dygraph_mode : true

- backward_op : cvm_grad
  forward : cvm
  args : (Tensor x, Tensor cvm, Tensor out_grad, bool use_cvm)
  output : Tensor(x_grad)
  composite : |
    x_grad = concat([cvm, slice(out_grad, [1], [2 if use_cvm else 0], [x.shape[1]], [], [])], 1)
  no_need_buffer : x
  inexact : true
  support_dygraph_mode : true

- op : fused_seqpool_cvm
  doc : |
    `cvm` of `pad_value` plus the sum of each sequence, for each tensor of a list.

    There is no LoD, so each tensor is [batch, steps, width] and padded with zeros, or [batch, width] for
    sequences of one step. `pooltype` must be "SUM". The first `cvm_offset` columns are counts, which are
    dropped without `use_cvm`. Their gradient is `cvm`, of [batch, cvm_offset], whose own is zero.
  args : (Tensor[] x, Tensor cvm, str pooltype = "SUM", float pad_value = 0.0, bool use_cvm = true, int cvm_offset = 2)
  output : Tensor[](out){x.size()}
  composite : |
    if pooltype != "SUM":
      raise NotImplementedError(f"pooltype must be 'SUM', but is '{pooltype}'")
    assert cvm_offset >= 2, f"cvm_offset must be at least 2, but is {cvm_offset}"
    assert cvm.ndim == 2 and cvm.shape[1] == cvm_offset, f"cvm must be [batch, {cvm_offset}], but has shape {cvm.shape}"
    for each in x:
      if not (each.dtype.is_floating and cvm.dtype.is_floating):
        raise TypeError(f"x and cvm must be floating, but are {each.dtype} and {cvm.dtype}")
      if each.ndim not in [2, 3] or each.shape[0] != cvm.shape[0] or each.shape[-1] < cvm_offset:
        raise ValueError(f"x must hold {cvm.shape[0]} sequences of {cvm_offset} or more columns, but has shape {each.shape}")
    pooled = [(sum(each, [1]) if each.ndim == 3 else each) + pad_value for each in x]
    if use_cvm:
      out = [cvm(each, slice(cvm, [1], [0], [2], [], [])) for each in pooled]
    else:
      out = [slice(each, [1], [cvm_offset], [each.shape[1]], [], []) for each in pooled]
  backward : fused_seqpool_cvm_grad
  support_dygraph_mode : true

- backward_op : fused_seqpool_cvm_grad
  forward : fused_seqpool_cvm
  args : (Tensor[] x, Tensor cvm, Tensor[] out_grad, str pooltype, float pad_value, bool use_cvm, int cvm_offset)
  output : Tensor[](x_grad){x.size()}, Tensor(cvm_grad)
  composite : |
    rows = [concat([cvm, slice(each, [1], [cvm_offset if use_cvm else 0], [each.shape[1]], [], [])], 1) for each in out_grad]
    x_grad = [assign(expand(unsqueeze(rows[i], [1]), x[i].shape)) if x[i].ndim == 3 else rows[i] for i in range(len(x))]
    cvm_grad = full_like(cvm, 0)
  inexact : true
  support_dygraph_mode : true
