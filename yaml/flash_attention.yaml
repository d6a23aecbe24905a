# FlashAttention's arguments, over fused_dot_product_attention.

- op : flash_attn
  doc : |
    dropout(softmax(q @ k.T / sqrt(size) + attn_mask)) @ v, without storing the scores.

    The tensors are [batch, sequence, heads, size], and consecutive heads of q share a head of k and v.
    `attn_mask` broadcasts to [batch, heads, queries, keys], and has no gradient. With `causal`, the last query
    sees every key, and each one before it sees one fewer. A query that sees no key gives zeros.

    `softmax_lse` is each query's logsumexp, [batch, heads, queries]. `seed_offset` is dropout's seed and whether
    it was used. `softmax` is None, so `return_softmax` is refused. So are `fixed_seed_offset` and `rng_name`
    if anything is dropped; call `opwright.seed`. The second derivative stores all the scores.
  args : (Tensor q, Tensor k, Tensor v, Tensor fixed_seed_offset, Tensor attn_mask, float dropout = 0.0, bool causal = false, bool return_softmax = false, bool is_test = false, str rng_name = "")
  output : Tensor(out), Tensor(softmax), Tensor(softmax_lse), Tensor(seed_offset)
  optional : fixed_seed_offset, attn_mask, softmax
  composite : |
    if return_softmax:
      raise NotImplementedError("return_softmax is not supported, as the scores are never stored")
    if dropout > 0 and not is_test and (fixed_seed_offset is not None or rng_name != ""):
      raise NotImplementedError("fixed_seed_offset and rng_name are not supported; call opwright.seed")
    assert 0 <= dropout <= 1, f"dropout must be in [0, 1], but is {dropout}"
    assert q.ndim == 4 and k.ndim == 4, f"q and k must have 4 axes, but have shapes {q.shape} and {k.shape}"
    if attn_mask is not None and not attn_mask.dtype.is_floating:
      raise TypeError(f"attn_mask is added to the scores, so it must be floating, but is {attn_mask.dtype}")
    # The fused causal mask starts from the first query, which is the same only for equal lengths.
    kind = "causal" if causal and q.shape[1] == k.shape[1] else "none"
    bias = attn_mask
    if causal and kind == "none":
      bias = triu(full([q.shape[1], k.shape[1]], -inf, q.dtype, q.place), k.shape[1] - q.shape[1] + 1)
      bias = bias if attn_mask is None else bias + attn_mask
    out, lse, seed_offset = fused_dot_product_attention(
      q, k, v, bias, None, None, max(q.shape[3], 1) ** -0.5, dropout, not is_test, kind, "post_scale_bias")
    softmax = None
    softmax_lse = squeeze(lse, [3])
  autocast : low
  backward : flash_attn_grad

- backward_op : flash_attn_grad
  forward : flash_attn
  args : (Tensor q, Tensor k, Tensor v, Tensor out, Tensor softmax_lse, Tensor seed_offset, Tensor attn_mask, Tensor out_grad, float dropout, bool causal)
  output : Tensor(q_grad), Tensor(k_grad), Tensor(v_grad)
  optional : attn_mask
  composite : |
    assert q.ndim == 4 and k.ndim == 4, f"q and k must have 4 axes, but have shapes {q.shape} and {k.shape}"
    kind = "causal" if causal and q.shape[1] == k.shape[1] else "none"
    bias = attn_mask
    if causal and kind == "none":
      bias = triu(full([q.shape[1], k.shape[1]], -inf, q.dtype, q.place), k.shape[1] - q.shape[1] + 1)
      bias = bias if attn_mask is None else bias + attn_mask
    q_grad, k_grad, v_grad, _ = fused_dot_product_attention_grad(
      q, k, v, bias, None, None, out, unsqueeze(softmax_lse, [3]), seed_offset, out_grad,
      max(q.shape[3], 1) ** -0.5, dropout, kind, "post_scale_bias")
  # The weights are made again from q and k. These two only spare some of that work.
  zero_grad : out, softmax_lse
  backward : flash_attn_double_grad

- backward_op : flash_attn_double_grad
  forward : flash_attn_grad (Tensor q, Tensor k, Tensor v, Tensor out, Tensor softmax_lse, Tensor seed_offset, Tensor attn_mask, Tensor grad_out, float dropout, bool causal) -> Tensor(grad_q), Tensor(grad_k), Tensor(grad_v)
  args : (Tensor q, Tensor k, Tensor v, Tensor seed_offset, Tensor attn_mask, Tensor grad_out, Tensor grad_q_grad, Tensor grad_k_grad, Tensor grad_v_grad, float dropout, bool causal)
  output : Tensor(q_grad), Tensor(k_grad), Tensor(v_grad), Tensor(grad_out_grad)
  optional : attn_mask
  composite : |
    batch, queries, heads, size = q.shape
    _, keys, shared, _ = k.shape
    factor = max(size, 1) ** -0.5
    whole = [batch, heads, queries, keys]
    grouped = [batch, shared, heads // max(shared, 1), queries, keys]
    # Each as [batch, key heads, heads that share one, sequence, size].
    qs, ks, vs, gs, dqs, dks, dvs = [
      reshape(transpose(each, [0, 2, 1, 3]), [batch, shared, each.shape[2] // max(shared, 1), each.shape[1], each.shape[3]])
      for each in [q, k, v, grad_out, grad_q_grad, grad_k_grad, grad_v_grad]]

    scores = reshape(matmul(qs, ks, False, True) * factor, whole)
    if attn_mask is not None:
      scores = scores + attn_mask
    if causal:
      scores = scores + triu(full([queries, keys], -inf, q.dtype, q.place), keys - queries + 1)
    is_blind = all(scores == -inf, [3], True)
    weights = reshape(where(is_blind, 0, exp(log_softmax(where(is_blind, 0, scores), 3))), grouped)
    kept = full([], 1, q.dtype, q.place)
    if dropout > 0:
      seed, was_used = split(seed_offset, [1, 1], 0)
      kept = dropout(full(grouped, 1, q.dtype, q.place), seed, dropout, False, "upscale_in_train", 0, False)
      kept = where(was_used != 0, kept, 1)

    # The first gradient of the scores is weights * slope, and `change` is what that is multiplied by.
    slope = matmul(gs, vs, False, True) * kept
    change = (matmul(dqs, ks, False, True) + matmul(qs, dks, False, True)) * factor
    slope, change = [each - sum(weights * each, [4], keepdim=True) for each in [slope, change]]
    first = weights * slope
    second = softmax_grad(weights, slope * change + matmul(gs, dvs, False, True) * kept, 4)
    mixing = weights * change * kept
    q_grad = reshape(transpose(matmul(second, ks) + matmul(first, dks), [0, 3, 1, 2, 4]), q.shape) * factor
    k_grad = transpose(sum(matmul(second, qs, True) + matmul(first, dqs, True), [2]), [0, 2, 1, 3]) * factor
    v_grad = transpose(sum(matmul(mixing, gs, True), [2]), [0, 2, 1, 3])
    grad_out_grad = reshape(transpose(matmul(mixing, vs) + matmul(weights * kept, dvs), [0, 3, 1, 2, 4]), grad_out.shape)

- op : flash_attn_qkvpacked
  doc : |
    `flash_attn` of one tensor, of [batch, sequence, groups + 2, key heads, size].

    The last two along axis 2 are k and v. The others are the heads of q, in row-major order.
  args : (Tensor qkv, Tensor fixed_seed_offset, Tensor attn_mask, float dropout = 0.0, bool causal = false, bool return_softmax = false, bool is_test = false, str rng_name = "")
  output : Tensor(out), Tensor(softmax), Tensor(softmax_lse), Tensor(seed_offset)
  optional : fixed_seed_offset, attn_mask, softmax
  composite : |
    assert qkv.ndim == 5 and qkv.shape[2] >= 3, f"qkv must be [batch, sequence, 3 or more, heads, size], but is {qkv.shape}"
    q, k, v = [flatten(each, 2, 3) for each in split(qkv, [qkv.shape[2] - 2, 1, 1], 2)]
    out, softmax, softmax_lse, seed_offset = flash_attn(
      q, k, v, fixed_seed_offset, attn_mask, dropout, causal, return_softmax, is_test, rng_name)
  through_steps : true
  autocast : low
  backward : flash_attn_qkvpacked_grad

- backward_op : flash_attn_qkvpacked_grad
  forward : flash_attn_qkvpacked
  args : (Tensor qkv, Tensor out, Tensor softmax_lse, Tensor seed_offset, Tensor attn_mask, Tensor out_grad, float dropout, bool causal)
  output : Tensor(qkv_grad)
  optional : attn_mask
  composite : |
    assert qkv.ndim == 5 and qkv.shape[2] >= 3, f"qkv must be [batch, sequence, 3 or more, heads, size], but is {qkv.shape}"
    q, k, v = [flatten(each, 2, 3) for each in split(qkv, [qkv.shape[2] - 2, 1, 1], 2)]
    q_grad, k_grad, v_grad = flash_attn_grad(q, k, v, out, softmax_lse, seed_offset, attn_mask, out_grad, dropout, causal)
    qkv_grad = reshape(concat([q_grad, k_grad, v_grad], 2), qkv.shape)
