# Ops that make or convert tensors.

- op : full
  doc : A tensor in which every element is `value`.
  args : (IntArray shape, Scalar(double) value, DataType dtype = DataType::FLOAT32, Place place = CPUPlace())
  output : Tensor(out)
  infer_meta :
    func : FullInferMeta
    param : [shape, value, dtype]
  kernel :
    func : full
    param : [value]
    data_type : dtype
    backend : place
  pure : true
  dtypes : all
  native_16bit : true

- op : full_like
  doc : A tensor shaped like x in which every element is `value`. It has the dtype and place of x,
    unless others are given.
  args : (Tensor x, Scalar value, DataType dtype = DataType::UNDEFINED, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : FullLikeInferMeta
    param : [x, value, dtype]
    spmd_rule : ElementwiseInferSpmd
  kernel :
    func : full
    param : [value]
    data_type : dtype > x
    backend : place > x
  pure : true
  dtypes : all
  native_16bit : true
  no_need_buffer : x

- op : zeros
  doc : A tensor of zeros.
  args : (IntArray shape, DataType dtype = DataType::FLOAT32, Place place = CPUPlace())
  output : Tensor(out)
  composite : full(shape, 0, dtype, place)

- op : ones
  doc : A tensor of ones.
  args : (IntArray shape, DataType dtype = DataType::FLOAT32, Place place = CPUPlace())
  output : Tensor(out)
  composite : full(shape, 1, dtype, place)

- op : arange
  doc : The numbers from `start` up to but not including `end`, `step` apart. Each of the three holds
    one element. With no dtype, theirs are promoted. For integers, `start` and `step` must be whole.
  args : (Tensor start, Tensor end, Tensor step, DataType dtype, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : ArangeInferMeta
    param : [start, end, step, dtype]
  kernel :
    func : arange
    param : [start, end, step, dtype]
    data_type : dtype > start > end > step
    backend : place
  pure : true
  data_transform :
    skip_transform : start, end, step
  dtypes : integers, floats

- op : cast
  doc : A contiguous copy of x in that dtype. A sparse tensor keeps its pattern.
  args : (Tensor x, DataType dtype)
  output : Tensor(out)
  infer_meta :
    func : CastInferMeta
    spmd_rule : LinearInferSpmd
  kernel :
    func : cast{dense -> dense}, cast{sparse_coo -> sparse_coo}, cast{sparse_csr -> sparse_csr},
      cast{selected_rows -> selected_rows}
    param : [x]
    data_type : x
  pure : true
  dtypes : all
  native_16bit : true
  strided : true
  inplace : (x -> out)
  backward : cast_grad

- backward_op : cast_grad
  forward : cast
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  invoke : cast(out_grad, x.dtype())
  composite : cast_grad(x, out_grad, x_grad)
  no_need_buffer : x

- op : copy_to
  doc : A contiguous copy of x on that place. Unless `blocking`, a device may finish it later.
  args : (Tensor x, Place place, bool blocking = true)
  output : Tensor(out)
  infer_meta :
    spmd_rule : LinearInferSpmd
  invoke : copy_to_impl(x, place, blocking)
  pure : true
  backward : copy_to_grad

- backward_op : copy_to_grad
  forward : copy_to
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  invoke : copy_to(out_grad, x.place(), false)
  no_need_buffer : x

- op : one_hot
  doc : Adds a last axis of float32 zeros, with a one at each index of x.
  args : (Tensor x, Scalar(int) num_classes)
  output : Tensor(out)
  infer_meta :
    func : OneHotInferMeta
    spmd_rule : OneHotInferSpmd
  kernel :
    func : one_hot
    param : [x]
  pure : true
  dtypes : int32, int64
