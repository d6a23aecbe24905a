# Reductions. An empty list of axes means all of them.

- op : sum
  doc : The sum over some axes. Bools and integers give int64, unless `dtype` says otherwise.
  args : (Tensor x, IntArray axis = {}, DataType dtype = DataType::UNDEFINED, bool keepdim = false)
  output : Tensor(out)
  infer_meta :
    func : SumInferMeta
  kernel :
    func : sum
    param : [x, axis, dtype]
    data_type : x
  dtypes : all
  native_16bit : true
  backward : sum_grad

- backward_op : sum_grad
  forward : sum
  args : (Tensor x, Tensor out_grad, IntArray axis, bool keepdim, bool reduce_all = false)
  output : Tensor(x_grad)
  infer_meta :
    func : ReduceGradInferMeta
  kernel :
    func : sum_grad
    param : [out_grad, axis, reduce_all]
  native_16bit : true
  composite : sum_grad(x, out_grad, axis, keepdim, reduce_all, x_grad)
  no_need_buffer : x

- op : mean
  doc : The mean over some axes.
  args : (Tensor x, IntArray axis = {}, bool keepdim = false)
  output : Tensor(out)
  infer_meta :
    func : ReduceIntArrayAxisInferMeta
  kernel :
    func : mean
    param : [x, axis]
  dtypes : floats
  backward : mean_grad

- backward_op : mean_grad
  forward : mean
  args : (Tensor x, Tensor out_grad, IntArray axis, bool keepdim, bool reduce_all = false)
  output : Tensor(x_grad)
  infer_meta :
    func : ReduceGradInferMeta
  kernel :
    func : mean_grad
    param : [out_grad, axis, reduce_all]
  composite : mean_grad(x, out_grad, axis, keepdim, reduce_all, x_grad)
  no_need_buffer : x

- op : argmax
  doc : The index of the first largest element along an axis, or in all of x. NaN is the largest.
  args : (Tensor x, Scalar(int64_t) axis, bool keepdims = false, bool flatten = false, DataType dtype = DataType::INT64)
  output : Tensor(out)
  infer_meta :
    func : ArgMinMaxInferMeta
  kernel :
    func : argmax
    param : [x, axis, flatten]
    data_type : x
  dtypes : all
