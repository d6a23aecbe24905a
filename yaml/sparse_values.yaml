# Ops on the stored values of sparse tensors. Each runs a dense op on them.

- op : abs
  on_values : abs

- op : acos
  on_values : acos

- op : acosh
  on_values : acosh

- op : asin
  on_values : asin

- op : asinh
  on_values : asinh

- op : atan
  on_values : atan

- op : atanh
  on_values : atanh

- op : expm1
  on_values : expm1

- op : log1p
  on_values : log1p

- op : relu
  on_values : relu

- op : relu6
  on_values : relu6

- op : sin
  on_values : sin

- op : sinh
  on_values : sinh

- op : sqrt
  on_values : sqrt

- op : square
  on_values : square

- op : tan
  on_values : tan

- op : tanh
  on_values : tanh

- op : isnan
  doc : Whether each stored value is NaN.
  on_values : isnan

- op : leaky_relu
  args : (Tensor x, float alpha)
  on_values : leaky_relu

- op : pow
  args : (Tensor x, float factor)
  on_values : pow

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
