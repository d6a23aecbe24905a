# Linear layers with their neighbouring steps folded into the matrix product.

- op : fused_gemm_epilogue
  doc : activation(x @ y + bias), for a matrix y. `trans_x` sums over the first axis of x instead
    of the last. `activation` is "none", "relu" or "gelu" (the approximation by tanh).
    `reserve_space` is the value before the activation, or None if there is no activation.
  args : (Tensor x, Tensor y, Tensor bias, bool trans_x, bool trans_y, str activation)
  output : Tensor(out), Tensor(reserve_space)
  infer_meta :
    func : FusedGemmEpilogueInferMeta
    spmd_rule : FusedGemmEpilogueInferSpmd
  kernel :
    func : fused_gemm_epilogue
  pure : true
  dtypes : floats
  native_16bit : true
  optional : reserve_space
  autocast : low
  backward : fused_gemm_epilogue_grad
  support_dygraph_mode : true

- backward_op : fused_gemm_epilogue_grad
  forward : fused_gemm_epilogue
  args : (Tensor x, Tensor y, Tensor reserve_space, Tensor out_grad, bool trans_x, bool trans_y, str activation)
  output : Tensor(x_grad), Tensor(y_grad), Tensor(bias_grad)
  infer_meta :
    func : FusedGemmEpilogueGradInferMeta
    spmd_rule : FusedGemmEpilogueGradInferSpmd
  checks_shapes : true
  kernel :
    func : fused_gemm_epilogue_grad
  native_16bit : true
  optional : reserve_space
  read_only_for : (x -> y_grad), (y -> x_grad)
  accumulates : x_grad, y_grad
  composite : fused_gemm_epilogue_grad(x, y, reserve_space, out_grad, trans_x, trans_y, activation, x_grad, y_grad, bias_grad)
  output_grads : fused_gemm_epilogue_through_product(x, y, reserve_space_grad, trans_x, trans_y, x_grad, y_grad, bias_grad)
  support_dygraph_mode : true

- op : fused_linear_param_grad_add
  doc : The gradients of `weight` and `bias` in x @ weight + bias, given the result's gradient
    `dout`, added to `dweight` and `dbias` where those are given. No input changes.
    `multi_precision` makes the results float32 for a 16-bit `dout`. `dbias_out` is None without
    `has_bias`.
  args : (Tensor x, Tensor dout, Tensor dweight, Tensor dbias, bool multi_precision = true, bool has_bias = true)
  output : Tensor(dweight_out), Tensor(dbias_out)
  infer_meta :
    func : FusedLinearParamGradAddInferMeta
    spmd_rule : FusedLinearParamGradAddInferSpmd
  kernel :
    func : fused_linear_param_grad_add
    param : [x, dout, dweight, dbias]
    data_type : dout
  pure : true
  data_transform :
    skip_transform : x, dweight, dbias
  dtypes : floats
  native_16bit : true
  optional : dweight, dbias, dbias_out
  support_dygraph_mode : true
