# Products with sparse matrices. Axes before the last two are a batch, and are not broadcast.

- op : matmul
  doc : The product of a sparse x and a y that is dense or has x's layout. The result has y's layout.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  infer_meta :
    func : sparse::MatmulInferMeta
  kernel :
    func : sparse_matmul{sparse_csr, dense -> dense},
      sparse_matmul{sparse_csr, sparse_csr -> sparse_csr},
      sparse_matmul{sparse_coo, dense -> dense},
      sparse_matmul{sparse_coo, sparse_coo -> sparse_coo}
  pure : true
  dtypes : floats
  autocast : low
  backward : matmul_grad

- backward_op : matmul_grad
  forward : matmul
  args : (Tensor x, Tensor y, Tensor out_grad)
  output : Tensor(x_grad), Tensor(y_grad)
  infer_meta :
    func : GeneralBinaryGradInferMeta
    param : [x, y]
  kernel :
    func : sparse_matmul_grad{sparse_csr, dense, dense -> sparse_csr, dense},
      sparse_matmul_grad{sparse_csr, sparse_csr, sparse_csr -> sparse_csr, sparse_csr},
      sparse_matmul_grad{sparse_coo, dense, dense -> sparse_coo, dense},
      sparse_matmul_grad{sparse_coo, sparse_coo, sparse_coo -> sparse_coo, sparse_coo}

- op : mv
  doc : The product of a sparse matrix and a dense vector.
  args : (Tensor x, Tensor vec)
  output : Tensor(out)
  infer_meta :
    func : sparse::MvInferMeta
  kernel :
    func : sparse_matmul{sparse_coo, dense -> dense},
      sparse_matmul{sparse_csr, dense -> dense}
  pure : true
  dtypes : floats
  autocast : low
  backward : mv_grad

- backward_op : mv_grad
  forward : mv
  args : (Tensor x, Tensor vec, Tensor out_grad)
  output : Tensor(x_grad), Tensor(vec_grad)
  infer_meta :
    func : GeneralBinaryGradInferMeta
    param : [x, vec]
  kernel :
    func : sparse_matmul_grad{sparse_coo, dense, dense -> sparse_coo, dense},
      sparse_matmul_grad{sparse_csr, dense, dense -> sparse_csr, dense}

- op : addmm
  doc : beta * input + alpha * (x @ y), for a sparse x. `input` has y's layout, and is broadcast if
    that is dense. With a beta of 0, its values are not read.
  args : (Tensor input, Tensor x, Tensor y, float beta = 1.0, float alpha = 1.0)
  output : Tensor(out)
  infer_meta :
    func : sparse::AddmmInferMeta
  kernel :
    func : sparse_addmm{dense, sparse_csr, dense -> dense},
      sparse_addmm{sparse_csr, sparse_csr, sparse_csr -> sparse_csr},
      sparse_addmm{dense, sparse_coo, dense -> dense},
      sparse_addmm{sparse_coo, sparse_coo, sparse_coo -> sparse_coo}
  pure : true
  dtypes : floats
  autocast : low
  backward : addmm_grad

# Unlike the op, its gradient takes alpha before beta.
- backward_op : addmm_grad
  forward : addmm
  args : (Tensor input, Tensor x, Tensor y, Tensor out_grad, float alpha = 1.0, float beta = 1.0)
  output : Tensor(input_grad), Tensor(x_grad), Tensor(y_grad)
  infer_meta :
    func : GeneralTernaryGradInferMeta
    param : [input, x, y]
  kernel :
    func : sparse_addmm_grad{dense, sparse_csr, dense, dense -> dense, sparse_csr, dense},
      sparse_addmm_grad{sparse_csr, sparse_csr, sparse_csr, sparse_csr -> sparse_csr, sparse_csr, sparse_csr},
      sparse_addmm_grad{dense, sparse_coo, dense, dense -> dense, sparse_coo, dense},
      sparse_addmm_grad{sparse_coo, sparse_coo, sparse_coo, sparse_coo -> sparse_coo, sparse_coo, sparse_coo}
    param : [x, y, out_grad, alpha, beta]
  no_need_buffer : input

- op : masked_matmul
  doc : The product of dense x and y, computed only at the positions that `mask` stores.
  args : (Tensor x, Tensor y, Tensor mask)
  output : Tensor(out)
  infer_meta :
    func : sparse::MaskedMatmulInferMeta
  kernel :
    func : sparse_masked_matmul{dense, dense, sparse_csr -> sparse_csr}
    param : [x, y]
  pure : true
  dtypes : floats
  no_need_buffer : mask
  autocast : low
  backward : masked_matmul_grad

- backward_op : masked_matmul_grad
  forward : masked_matmul
  args : (Tensor x, Tensor y, Tensor out_grad)
  output : Tensor(x_grad), Tensor(y_grad)
  infer_meta :
    func : sparse::MaskedMatmulGradInferMeta
  checks_shapes : true
  kernel :
    func : sparse_masked_matmul_grad{dense, dense, sparse_csr -> dense, dense}

- op : fused_attention
  doc : softmax(query @ key^T / sqrt(width)) @ value, for tensors of shape [batch, heads, length,
    width], over the positions that `sparse_mask` [batch * heads, queries, keys] stores. A zero in
    `key_padding_mask` [batch, keys] or `attn_mask` [queries, keys] hides a position too. A query
    that sees no key gives zeros.
  args : (Tensor query, Tensor key, Tensor value, Tensor sparse_mask, Tensor key_padding_mask, Tensor attn_mask)
  output : Tensor(out), Tensor(softmax)
  infer_meta :
    func : sparse::FusedAttentionInferMeta
  kernel :
    func : sparse_fused_attention{dense, dense, dense, sparse_csr, dense, dense -> dense, sparse_csr}
    param : [query, key, value, key_padding_mask, attn_mask]
    data_type : query
  pure : true
  data_transform :
    skip_transform : key_padding_mask, attn_mask
  dtypes : floats
  optional : key_padding_mask, attn_mask
  no_need_buffer : sparse_mask
  zero_grad : key_padding_mask, attn_mask
  intermediate : softmax
  autocast : low
  backward : fused_attention_grad

- backward_op : fused_attention_grad
  forward : fused_attention
  args : (Tensor query, Tensor key, Tensor value, Tensor softmax, Tensor out_grad)
  output : Tensor(query_grad), Tensor(key_grad), Tensor(value_grad)
  infer_meta :
    func : sparse::FusedAttentionGradInferMeta
  checks_shapes : true
  kernel :
    func : sparse_fused_attention_grad{dense, dense, dense, sparse_csr, dense -> dense, dense, dense}
    data_type : query
