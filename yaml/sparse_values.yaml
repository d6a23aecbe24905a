# Ops on the stored values of sparse tensors. Each runs the dense op of the same name on them.

- op : acos
  doc : The acos of each stored value.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : sparse_acos{sparse_coo -> sparse_coo},
      sparse_acos{sparse_csr -> sparse_csr}
  pure : true
  dtypes : floats
  backward : acos_grad

- backward_op : acos_grad
  forward : acos
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : sparse_acos_grad{sparse_coo, sparse_coo -> sparse_coo},
      sparse_acos_grad{sparse_csr, sparse_csr -> sparse_csr}

- op : acosh
  doc : The acosh of each stored value.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : sparse_acosh{sparse_coo -> sparse_coo},
      sparse_acosh{sparse_csr -> sparse_csr}
  pure : true
  dtypes : floats
  backward : acosh_grad

- backward_op : acosh_grad
  forward : acosh
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : sparse_acosh_grad{sparse_coo, sparse_coo -> sparse_coo},
      sparse_acosh_grad{sparse_csr, sparse_csr -> sparse_csr}

- op : asin
  doc : The asin of each stored value.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : sparse_asin{sparse_coo -> sparse_coo},
      sparse_asin{sparse_csr -> sparse_csr}
  pure : true
  dtypes : floats
  backward : asin_grad

- backward_op : asin_grad
  forward : asin
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : sparse_asin_grad{sparse_coo, sparse_coo -> sparse_coo},
      sparse_asin_grad{sparse_csr, sparse_csr -> sparse_csr}

- op : asinh
  doc : The asinh of each stored value.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : sparse_asinh{sparse_coo -> sparse_coo},
      sparse_asinh{sparse_csr -> sparse_csr}
  pure : true
  dtypes : floats
  backward : asinh_grad

- backward_op : asinh_grad
  forward : asinh
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : sparse_asinh_grad{sparse_coo, sparse_coo -> sparse_coo},
      sparse_asinh_grad{sparse_csr, sparse_csr -> sparse_csr}

- op : atan
  doc : The atan of each stored value.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : sparse_atan{sparse_coo -> sparse_coo},
      sparse_atan{sparse_csr -> sparse_csr}
  pure : true
  dtypes : floats
  backward : atan_grad

- backward_op : atan_grad
  forward : atan
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : sparse_atan_grad{sparse_coo, sparse_coo -> sparse_coo},
      sparse_atan_grad{sparse_csr, sparse_csr -> sparse_csr}

- op : atanh
  doc : The atanh of each stored value.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : sparse_atanh{sparse_coo -> sparse_coo},
      sparse_atanh{sparse_csr -> sparse_csr}
  pure : true
  dtypes : floats
  backward : atanh_grad

- backward_op : atanh_grad
  forward : atanh
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : sparse_atanh_grad{sparse_coo, sparse_coo -> sparse_coo},
      sparse_atanh_grad{sparse_csr, sparse_csr -> sparse_csr}

- op : log1p
  doc : The log1p of each stored value.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : sparse_log1p{sparse_coo -> sparse_coo},
      sparse_log1p{sparse_csr -> sparse_csr}
  pure : true
  dtypes : floats
  backward : log1p_grad

- backward_op : log1p_grad
  forward : log1p
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : sparse_log1p_grad{sparse_coo, sparse_coo -> sparse_coo},
      sparse_log1p_grad{sparse_csr, sparse_csr -> sparse_csr}

- op : sin
  doc : The sin of each stored value.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : sparse_sin{sparse_coo -> sparse_coo},
      sparse_sin{sparse_csr -> sparse_csr}
  pure : true
  dtypes : floats
  backward : sin_grad

- backward_op : sin_grad
  forward : sin
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : sparse_sin_grad{sparse_coo, sparse_coo -> sparse_coo},
      sparse_sin_grad{sparse_csr, sparse_csr -> sparse_csr}

- op : sinh
  doc : The sinh of each stored value.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : sparse_sinh{sparse_coo -> sparse_coo},
      sparse_sinh{sparse_csr -> sparse_csr}
  pure : true
  dtypes : floats
  backward : sinh_grad

- backward_op : sinh_grad
  forward : sinh
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : sparse_sinh_grad{sparse_coo, sparse_coo -> sparse_coo},
      sparse_sinh_grad{sparse_csr, sparse_csr -> sparse_csr}

- op : tan
  doc : The tan of each stored value.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : sparse_tan{sparse_coo -> sparse_coo},
      sparse_tan{sparse_csr -> sparse_csr}
  pure : true
  dtypes : floats
  backward : tan_grad

- backward_op : tan_grad
  forward : tan
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : sparse_tan_grad{sparse_coo, sparse_coo -> sparse_coo},
      sparse_tan_grad{sparse_csr, sparse_csr -> sparse_csr}

- op : abs
  doc : The abs of each stored value.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : sparse_abs{sparse_coo -> sparse_coo},
      sparse_abs{sparse_csr -> sparse_csr}
  pure : true
  dtypes : integers, floats
  backward : abs_grad

- backward_op : abs_grad
  forward : abs
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : sparse_abs_grad{sparse_coo, sparse_coo -> sparse_coo},
      sparse_abs_grad{sparse_csr, sparse_csr -> sparse_csr}

- op : square
  doc : The square of each stored value.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : sparse_square{sparse_coo -> sparse_coo},
      sparse_square{sparse_csr -> sparse_csr}
  pure : true
  dtypes : integers, floats
  backward : square_grad

- backward_op : square_grad
  forward : square
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : sparse_square_grad{sparse_coo, sparse_coo -> sparse_coo},
      sparse_square_grad{sparse_csr, sparse_csr -> sparse_csr}

- op : expm1
  doc : The expm1 of each stored value.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : sparse_expm1{sparse_coo -> sparse_coo},
      sparse_expm1{sparse_csr -> sparse_csr}
  pure : true
  dtypes : floats
  backward : expm1_grad

- backward_op : expm1_grad
  forward : expm1
  args : (Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [out]
  kernel :
    func : sparse_expm1_grad{sparse_coo, sparse_coo -> sparse_coo},
      sparse_expm1_grad{sparse_csr, sparse_csr -> sparse_csr}

- op : relu
  doc : The relu of each stored value.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : sparse_relu{sparse_coo -> sparse_coo},
      sparse_relu{sparse_csr -> sparse_csr}
  pure : true
  dtypes : floats
  backward : relu_grad

- backward_op : relu_grad
  forward : relu
  args : (Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [out]
  kernel :
    func : sparse_relu_grad{sparse_coo, sparse_coo -> sparse_coo},
      sparse_relu_grad{sparse_csr, sparse_csr -> sparse_csr}

- op : relu6
  doc : The relu6 of each stored value.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : sparse_relu6{sparse_coo -> sparse_coo},
      sparse_relu6{sparse_csr -> sparse_csr}
  pure : true
  dtypes : floats
  backward : relu6_grad

- backward_op : relu6_grad
  forward : relu6
  args : (Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [out]
  kernel :
    func : sparse_relu6_grad{sparse_coo, sparse_coo -> sparse_coo},
      sparse_relu6_grad{sparse_csr, sparse_csr -> sparse_csr}

- op : sqrt
  doc : The sqrt of each stored value.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : sparse_sqrt{sparse_coo -> sparse_coo},
      sparse_sqrt{sparse_csr -> sparse_csr}
  pure : true
  dtypes : floats
  backward : sqrt_grad

- backward_op : sqrt_grad
  forward : sqrt
  args : (Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [out]
  kernel :
    func : sparse_sqrt_grad{sparse_coo, sparse_coo -> sparse_coo},
      sparse_sqrt_grad{sparse_csr, sparse_csr -> sparse_csr}

- op : tanh
  doc : The tanh of each stored value.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : sparse_tanh{sparse_coo -> sparse_coo},
      sparse_tanh{sparse_csr -> sparse_csr}
  pure : true
  dtypes : floats
  backward : tanh_grad

- backward_op : tanh_grad
  forward : tanh
  args : (Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [out]
  kernel :
    func : sparse_tanh_grad{sparse_coo, sparse_coo -> sparse_coo},
      sparse_tanh_grad{sparse_csr, sparse_csr -> sparse_csr}

- op : leaky_relu
  doc : The leaky_relu of each stored value.
  args : (Tensor x, float alpha)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : sparse_leaky_relu{sparse_coo -> sparse_coo},
      sparse_leaky_relu{sparse_csr -> sparse_csr}
  pure : true
  dtypes : floats
  backward : leaky_relu_grad

- backward_op : leaky_relu_grad
  forward : leaky_relu
  args : (Tensor x, Tensor out_grad, float alpha)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : sparse_leaky_relu_grad{sparse_coo, sparse_coo -> sparse_coo},
      sparse_leaky_relu_grad{sparse_csr, sparse_csr -> sparse_csr}

- op : pow
  doc : The pow of each stored value.
  args : (Tensor x, float factor)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : sparse_pow{sparse_coo -> sparse_coo},
      sparse_pow{sparse_csr -> sparse_csr}
  pure : true
  dtypes : integers, floats
  backward : pow_grad

- backward_op : pow_grad
  forward : pow
  args : (Tensor x, Tensor out_grad, float factor)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : sparse_pow_grad{sparse_coo, sparse_coo -> sparse_coo},
      sparse_pow_grad{sparse_csr, sparse_csr -> sparse_csr}

- op : scale
  doc : The scale of each stored value.
  args : (Tensor x, float scale, float bias, bool bias_after_scale)
  output : Tensor(out)
  infer_meta :
    func : sparse::ScaleInferMeta
    param : [x, scale, bias]
  kernel :
    func : sparse_scale{sparse_coo -> sparse_coo},
      sparse_scale{sparse_csr -> sparse_csr},
      sparse_scale{selected_rows -> selected_rows}
  pure : true
  dtypes : integers, floats
  backward : scale_grad

- backward_op : scale_grad
  forward : scale
  args : (Tensor out_grad, float scale)
  output : Tensor(x_grad)
  invoke : scale(out_grad, scale, 0.0, true)

- op : divide_scalar
  doc : The stored values divided by a number.
  args : (Tensor x, float scalar)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : sparse_divide_scalar{sparse_coo -> sparse_coo},
      sparse_divide_scalar{sparse_csr -> sparse_csr},
      sparse_divide_scalar{selected_rows -> selected_rows}
  pure : true
  dtypes : floats
  backward : divide_scalar_grad

- backward_op : divide_scalar_grad
  forward : divide_scalar
  args : (Tensor out_grad, float scalar)
  output : Tensor(x_grad)
  invoke : divide_scalar(out_grad, scalar)

- op : isnan
  doc : Whether each stored value is NaN.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : sparse::TruthInferMeta
  kernel :
    func : sparse_isnan{sparse_coo -> sparse_coo},
      sparse_isnan{sparse_csr -> sparse_csr}
  pure : true
  dtypes : all

- op : full_like
  doc : The pattern of x, with `value` at every stored position.
  args : (Tensor x, Scalar value, DataType dtype = DataType::UNDEFINED)
  output : Tensor(out)
  infer_meta :
    func : sparse::FullLikeInferMeta
  kernel :
    func : sparse_full_like{sparse_coo -> sparse_coo},
      sparse_full_like{sparse_csr -> sparse_csr}
    param : [value]
    data_type : dtype > x
  pure : true
  dtypes : all
  native_16bit : true
  no_need_buffer : x

- op : cast
  doc : A copy with other dtypes for the indices, the values or both.
  args : (Tensor x, DataType index_dtype = DataType::UNDEFINED, DataType value_dtype = DataType::UNDEFINED)
  output : Tensor(out)
  infer_meta :
    func : sparse::CastInferMeta
  kernel :
    func : cast{sparse_coo -> sparse_coo},
      cast{sparse_csr -> sparse_csr}
    param : [x]
    data_type : x
  pure : true
  dtypes : all
  native_16bit : true
  backward : cast_grad

- backward_op : cast_grad
  forward : cast
  args : (Tensor x, Tensor out_grad, DataType value_dtype)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : sparse_project{sparse_coo, sparse_coo -> sparse_coo},
      sparse_project{sparse_csr, sparse_csr -> sparse_csr}
    param : [out_grad]
    data_type : out_grad
  no_need_buffer : x

- op : add
  doc : x + y wherever either stores a value. A dense y must be a bias over the dense axes of x,
    and is added to each stored block.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  infer_meta :
    func : sparse::AddInferMeta
  kernel :
    func : sparse_add{sparse_coo, sparse_coo -> sparse_coo},
      sparse_add{sparse_csr, sparse_csr -> sparse_csr},
      sparse_add{selected_rows, selected_rows -> selected_rows},
      sparse_add{sparse_coo, dense -> sparse_coo}
  pure : true
  dtypes : integers, floats
  backward : add_grad

- backward_op : add_grad
  forward : add
  args : (Tensor x, Tensor y, Tensor out_grad)
  output : Tensor(x_grad), Tensor(y_grad)
  infer_meta :
    func : GeneralBinaryGradInferMeta
    param : [x, y]
  kernel :
    func : sparse_add_grad{sparse_coo, sparse_coo, sparse_coo -> sparse_coo, sparse_coo},
      sparse_add_grad{sparse_csr, sparse_csr, sparse_csr -> sparse_csr, sparse_csr},
      sparse_add_grad{selected_rows, selected_rows, selected_rows -> selected_rows, selected_rows},
      sparse_add_grad{sparse_coo, dense, sparse_coo -> sparse_coo, dense}
    param : [x, out_grad]
  no_need_buffer : x, y

- op : subtract
  doc : x - y wherever either stores a value.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  infer_meta :
    func : sparse::ElementwiseInferMeta
  kernel :
    func : sparse_subtract{sparse_coo, sparse_coo -> sparse_coo},
      sparse_subtract{sparse_csr, sparse_csr -> sparse_csr},
      sparse_subtract{selected_rows, selected_rows -> selected_rows}
  pure : true
  dtypes : integers, floats
  backward : subtract_grad

- backward_op : subtract_grad
  forward : subtract
  args : (Tensor x, Tensor y, Tensor out_grad)
  output : Tensor(x_grad), Tensor(y_grad)
  infer_meta :
    func : GeneralBinaryGradInferMeta
    param : [x, y]
  kernel :
    func : sparse_subtract_grad{sparse_coo, sparse_coo, sparse_coo -> sparse_coo, sparse_coo},
      sparse_subtract_grad{sparse_csr, sparse_csr, sparse_csr -> sparse_csr, sparse_csr},
      sparse_subtract_grad{selected_rows, selected_rows, selected_rows -> selected_rows, selected_rows}
    param : [out_grad]
  no_need_buffer : x, y

- op : multiply
  doc : x * y wherever either stores a value.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  infer_meta :
    func : sparse::ElementwiseInferMeta
  kernel :
    func : sparse_multiply{sparse_coo, sparse_coo -> sparse_coo},
      sparse_multiply{sparse_csr, sparse_csr -> sparse_csr}
  pure : true
  dtypes : integers, floats
  backward : multiply_grad

- backward_op : multiply_grad
  forward : multiply
  args : (Tensor x, Tensor y, Tensor out_grad)
  output : Tensor(x_grad), Tensor(y_grad)
  infer_meta :
    func : GeneralBinaryGradInferMeta
    param : [x, y]
  kernel :
    func : sparse_multiply_grad{sparse_coo, sparse_coo, sparse_coo -> sparse_coo, sparse_coo},
      sparse_multiply_grad{sparse_csr, sparse_csr, sparse_csr -> sparse_csr, sparse_csr}

- op : divide
  doc : x / y wherever either stores a value.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  infer_meta :
    func : sparse::ElementwiseInferMeta
  kernel :
    func : sparse_divide{sparse_coo, sparse_coo -> sparse_coo},
      sparse_divide{sparse_csr, sparse_csr -> sparse_csr}
  pure : true
  dtypes : floats
  backward : divide_grad

- backward_op : divide_grad
  forward : divide
  args : (Tensor x, Tensor y, Tensor out, Tensor out_grad)
  output : Tensor(x_grad), Tensor(y_grad)
  infer_meta :
    func : GeneralBinaryGradInferMeta
    param : [x, y]
  kernel :
    func : sparse_divide_grad{sparse_coo, sparse_coo, sparse_coo, sparse_coo -> sparse_coo, sparse_coo},
      sparse_divide_grad{sparse_csr, sparse_csr, sparse_csr, sparse_csr -> sparse_csr, sparse_csr}
