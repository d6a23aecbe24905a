# Attention, on tensors laid out as [batch, sequence, heads, head size].

- op : fused_rotary_position_embedding
  doc : Turns pairs of elements of q, and of k and v if given, by angles that depend on the position.
    A pair is two neighbours with `use_neox_rotary_style`, else one element from each half of a head.
    `sin` and `cos` have a row for each position and a column for each element. Without them, pair i
    turns by position / rotary_emb_base ** (2 * i / head size). `position_ids` is [batch, sequence].
    `time_major` swaps the first two axes of q, k and v.
  args : (Tensor q, Tensor k, Tensor v, Tensor sin, Tensor cos, Tensor position_ids, bool use_neox_rotary_style = true, bool time_major = false, float rotary_emb_base = 10000.0)
  output : Tensor(out_q), Tensor(out_k), Tensor(out_v)
  infer_meta :
    func : FusedRopeInferMeta
    param : [q, k, v, sin, cos, position_ids, time_major, rotary_emb_base]
    spmd_rule : FusedRopeInferSpmd
  kernel :
    func : fused_rotary_position_embedding
    data_type : q
  pure : true
  dtypes : floats
  optional : k, v, sin, cos, position_ids, out_k, out_v
  backward : fused_rotary_position_embedding_grad
  support_dygraph_mode : true

- backward_op : fused_rotary_position_embedding_grad
  forward : fused_rotary_position_embedding
  args : (Tensor sin, Tensor cos, Tensor position_ids, Tensor out_q_grad, Tensor out_k_grad, Tensor out_v_grad, bool use_neox_rotary_style, bool time_major, float rotary_emb_base)
  output : Tensor(q_grad), Tensor(k_grad), Tensor(v_grad)
  infer_meta :
    func : FusedRopeGradInferMeta
    param : [sin, cos, position_ids, out_q_grad, out_k_grad, out_v_grad, time_major, rotary_emb_base]
    spmd_rule : FusedRopeGradInferSpmd
  checks_shapes : true
  kernel :
    func : fused_rotary_position_embedding_grad
    data_type : out_q_grad
  optional : sin, cos, position_ids, out_k_grad, out_v_grad, k_grad, v_grad
  backward : fused_rotary_position_embedding_double_grad
  support_dygraph_mode : true

- backward_op : fused_rotary_position_embedding_double_grad
  forward : fused_rotary_position_embedding_grad (Tensor sin, Tensor cos, Tensor position_ids, Tensor grad_out_q, Tensor grad_out_k, Tensor grad_out_v, bool use_neox_rotary_style, bool time_major, float rotary_emb_base) -> Tensor(grad_q), Tensor(grad_k), Tensor(grad_v)
  args : (Tensor sin, Tensor cos, Tensor position_ids, Tensor grad_q_grad, Tensor grad_k_grad, Tensor grad_v_grad, bool use_neox_rotary_style, bool time_major, float rotary_emb_base)
  output : Tensor(grad_out_q_grad), Tensor(grad_out_k_grad), Tensor(grad_out_v_grad)
  invoke : fused_rotary_position_embedding(grad_q_grad, grad_k_grad, grad_v_grad, sin, cos, position_ids, use_neox_rotary_style, time_major, rotary_emb_base)
  optional : sin, cos, position_ids, grad_k_grad, grad_v_grad, grad_out_k_grad, grad_out_v_grad
  support_dygraph_mode : true

- op : fused_dot_product_attention
  doc : dropout(softmax(scaling_factor * q @ k.T)) @ v for each head, without storing the scores.
    `mask_type_str` is "none", "causal", "padding" or "padding_causal". Padding takes the lengths of
    the sequences from the steps of `cu_seqlen_q` and `cu_seqlen_kv`. `bias_type_str` is "none",
    "pre_scale_bias" or "post_scale_bias". `softmax_out` is the logsumexp of each query's scores, and
    `rng_state` is dropout's seed and whether it was used. There is no second derivative.
  args : (Tensor q, Tensor k, Tensor v, Tensor bias, Tensor cu_seqlen_q, Tensor cu_seqlen_kv, float scaling_factor, float dropout_probability, bool is_training = false, str mask_type_str = "none", str bias_type_str = "none")
  output : Tensor(out), Tensor(softmax_out), Tensor(rng_state)
  infer_meta :
    func : FusedDotProductAttentionInferMeta
    param : [q, k, v, bias, cu_seqlen_q, cu_seqlen_kv, scaling_factor, dropout_probability, mask_type_str, bias_type_str]
    spmd_rule : AttentionInferSpmd
  kernel :
    func : fused_dot_product_attention
    data_type : q
  dtypes : floats
  optional : bias, cu_seqlen_q, cu_seqlen_kv
  autocast : low
  backward : fused_dot_product_attention_grad
  support_dygraph_mode : true

- backward_op : fused_dot_product_attention_grad
  forward : fused_dot_product_attention
  args : (Tensor q, Tensor k, Tensor v, Tensor bias, Tensor cu_seqlen_q, Tensor cu_seqlen_kv, Tensor out, Tensor softmax_out, Tensor rng_state, Tensor out_grad, float scaling_factor, float dropout_probability, str mask_type_str, str bias_type_str)
  output : Tensor(q_grad), Tensor(k_grad), Tensor(v_grad), Tensor(bias_grad)
  infer_meta :
    func : FusedDotProductAttentionGradInferMeta
    param : [q, k, v, bias, rng_state]
    spmd_rule : AttentionGradInferSpmd
  kernel :
    func : fused_dot_product_attention_grad
    data_type : q
  optional : bias, cu_seqlen_q, cu_seqlen_kv
  support_dygraph_mode : true
