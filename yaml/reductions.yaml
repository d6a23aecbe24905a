# Reductions. An empty list of axes means all of them.

- op : sum
  doc : The sum over some axes. Bools and integers give int64, unless `dtype` says otherwise.
  args : (Tensor x, IntArray axis = {}, DataType dtype = DataType::UNDEFINED, bool keepdim = false)
  output : Tensor(out)
  infer_meta :
    func : SumInferMeta
    spmd_rule : ReductionSumInferSpmd
  kernel :
    func : sum
    param : [x, axis, dtype]
    data_type : x
  pure : true
  dtypes : all
  native_16bit : true
  autocast : float32
  backward : sum_grad

- backward_op : sum_grad
  forward : sum
  args : (Tensor x, Tensor out_grad, IntArray axis, bool keepdim, bool reduce_all = false)
  output : Tensor(x_grad)
  infer_meta :
    func : ReduceGradInferMeta
    spmd_rule : ReductionSumGradInferSpmd
  checks_shapes : true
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
    spmd_rule : ReductionMeanInferSpmd
  kernel :
    func : mean
    param : [x, axis]
  pure : true
  dtypes : floats
  autocast : float32
  backward : mean_grad

- backward_op : mean_grad
  forward : mean
  args : (Tensor x, Tensor out_grad, IntArray axis, bool keepdim, bool reduce_all = false)
  output : Tensor(x_grad)
  infer_meta :
    func : ReduceGradInferMeta
    spmd_rule : ReductionMeanGradInferSpmd
  checks_shapes : true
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
    spmd_rule : ReductionInferSpmd
  kernel :
    func : argmax
    param : [x, axis, flatten]
    data_type : x
  pure : true
  dtypes : all

- op : argmin
  doc : The index of the first smallest element along an axis, or in all of x. NaN is the smallest.
  args : (Tensor x, Scalar(int64_t) axis, bool keepdims = false, bool flatten = false, DataType dtype = DataType::INT64)
  output : Tensor(out)
  infer_meta :
    func : ArgMinMaxInferMeta
    spmd_rule : ReductionInferSpmd
  kernel :
    func : argmin
    param : [x, axis, flatten]
    data_type : x
  pure : true
  dtypes : all

- op : max
  doc : The largest element over some axes, or NaN if there is one.
    Tied elements share the gradient.
  args : (Tensor x, IntArray axis = {}, bool keepdim = false)
  output : Tensor(out)
  infer_meta :
    func : ExtremeInferMeta
    spmd_rule : ReductionInferSpmd
  kernel :
    func : max
    param : [x, axis]
  pure : true
  dtypes : all
  backward : max_grad

- backward_op : max_grad
  forward : max
  args : (Tensor x, Tensor out, Tensor out_grad, IntArray axis = {}, bool keepdim = false, bool reduce_all = false)
  output : Tensor(x_grad)
  infer_meta :
    func : ReduceWithOutGradInferMeta
    spmd_rule : ReductionGradInferSpmd
  kernel :
    func : max_grad
    param : [x, out, out_grad, axis, reduce_all]
  composite : max_grad(x, out, out_grad, axis, keepdim, reduce_all, x_grad)

- op : min
  doc : The smallest element over some axes, or NaN if there is one.
    Tied elements share the gradient.
  args : (Tensor x, IntArray axis = {}, bool keepdim = false)
  output : Tensor(out)
  infer_meta :
    func : ExtremeInferMeta
    spmd_rule : ReductionInferSpmd
  kernel :
    func : min
    param : [x, axis]
  pure : true
  dtypes : all
  backward : min_grad

- backward_op : min_grad
  forward : min
  args : (Tensor x, Tensor out, Tensor out_grad, IntArray axis = {}, bool keepdim = false, bool reduce_all = false)
  output : Tensor(x_grad)
  infer_meta :
    func : ReduceWithOutGradInferMeta
    spmd_rule : ReductionGradInferSpmd
  kernel :
    func : max_grad
    param : [x, out, out_grad, axis, reduce_all]
  composite : max_grad(x, out, out_grad, axis, keepdim, reduce_all, x_grad)

- op : amax
  doc : The largest element over some axes, or NaN if there is one.
    Tied elements share the gradient.
  args : (Tensor x, int64_t[] axis = {}, bool keepdim = false)
  output : Tensor(out)
  infer_meta :
    func : ExtremeInferMeta
    spmd_rule : ReductionInferSpmd
  kernel :
    func : max
    param : [x, axis]
  pure : true
  dtypes : all
  backward : amax_grad

- backward_op : amax_grad
  forward : amax
  args : (Tensor x, Tensor out, Tensor out_grad, int64_t[] axis = {}, bool keepdim = false, bool reduce_all = false)
  output : Tensor(x_grad)
  infer_meta :
    func : ReduceWithOutGradInferMeta
    spmd_rule : ReductionGradInferSpmd
  kernel :
    func : amax_grad
    param : [x, out, out_grad, axis, reduce_all]
  composite : amax_grad(x, out, out_grad, axis, keepdim, reduce_all, x_grad)

- op : amin
  doc : The smallest element over some axes, or NaN if there is one.
    Tied elements share the gradient.
  args : (Tensor x, int64_t[] axis = {}, bool keepdim = false)
  output : Tensor(out)
  infer_meta :
    func : ExtremeInferMeta
    spmd_rule : ReductionInferSpmd
  kernel :
    func : min
    param : [x, axis]
  pure : true
  dtypes : all
  backward : amin_grad

- backward_op : amin_grad
  forward : amin
  args : (Tensor x, Tensor out, Tensor out_grad, int64_t[] axis = {}, bool keepdim = false, bool reduce_all = false)
  output : Tensor(x_grad)
  infer_meta :
    func : ReduceWithOutGradInferMeta
    spmd_rule : ReductionGradInferSpmd
  kernel :
    func : amax_grad
    param : [x, out, out_grad, axis, reduce_all]
  composite : amax_grad(x, out, out_grad, axis, keepdim, reduce_all, x_grad)

- op : all
  doc : Whether every element over some axes is other than zero.
  args : (Tensor x, int64_t[] axis = {}, bool keepdim = false)
  output : Tensor(out)
  infer_meta :
    func : ReduceToBoolInferMeta
    spmd_rule : ReductionInferSpmd
  kernel :
    func : all
    param : [x, axis]
  pure : true
  dtypes : all
  native_16bit : true

- op : any
  doc : Whether some element over some axes is other than zero.
  args : (Tensor x, int64_t[] axis = {}, bool keepdim = false)
  output : Tensor(out)
  infer_meta :
    func : ReduceToBoolInferMeta
    spmd_rule : ReductionInferSpmd
  kernel :
    func : any
    param : [x, axis]
  pure : true
  dtypes : all
  native_16bit : true

- op : prod
  doc : The product over some axes, or over all with `reduce_all`. Integers narrower than int32 give
    int64, and so do bools.
  args : (Tensor x, IntArray axis, bool keepdim, bool reduce_all)
  output : Tensor(out)
  infer_meta :
    func : ProdInferMeta
    spmd_rule : ReductionInferSpmd
  kernel :
    func : prod
    param : [x, axis, reduce_all]
  pure : true
  dtypes : all
  autocast : float32
  backward : prod_grad

- backward_op : prod_grad
  forward : prod
  args : (Tensor x, Tensor out, Tensor out_grad, IntArray axis, bool keepdim, bool reduce_all)
  output : Tensor(x_grad)
  infer_meta :
    func : ReduceWithOutGradInferMeta
    spmd_rule : ReductionGradInferSpmd
  kernel :
    func : prod_grad
    param : [x, out_grad, axis, reduce_all]
  composite : prod_grad(x, out, out_grad, axis, keepdim, reduce_all, x_grad)
  no_need_buffer : out

- op : logsumexp
  doc : log(sum(exp(x))) over some axes, or over all with `reduce_all`, without overflow.
  args : (Tensor x, int[] axis = {0}, bool keepdim = false, bool reduce_all = false)
  output : Tensor(out)
  infer_meta :
    func : LogsumexpInferMeta
    spmd_rule : ReductionInferSpmd
  kernel :
    func : logsumexp
    param : [x, axis, reduce_all]
  data_transform :
    support_trans_dtype : x
  pure : true
  dtypes : floats
  promote_integers : true
  autocast : float32
  backward : logsumexp_grad

- backward_op : logsumexp_grad
  forward : logsumexp
  args : (Tensor x, Tensor out, Tensor out_grad, int[] axis, bool keepdim, bool reduce_all)
  output : Tensor(x_grad)
  infer_meta :
    func : ReduceWithOutGradInferMeta
    spmd_rule : ReductionGradInferSpmd
  kernel :
    func : logsumexp_grad
    param : [x, out, out_grad, axis, reduce_all]
  composite : logsumexp_grad(x, out, out_grad, axis, keepdim, reduce_all, x_grad)

- op : cumsum
  doc : The running sum along an axis, or along all of x with `flatten`. `exclusive` leaves each
    element out of its own sum, and `reverse` starts from the end. bool gives int64.
  args : (Tensor x, Scalar axis = -1, bool flatten = false, bool exclusive = false, bool reverse = false)
  output : Tensor(out)
  infer_meta :
    func : CumsumInferMeta
    param : [x, axis, flatten]
    spmd_rule : AlongAxesInferSpmd
  kernel :
    func : cumsum
  pure : true
  dtypes : all
  inplace : (x -> out)
  autocast : float32
  backward : cumsum_grad

- backward_op : cumsum_grad
  forward : cumsum
  args : (Tensor x, Tensor out_grad, Scalar axis, bool flatten, bool exclusive, bool reverse)
  output : Tensor(x_grad)
  infer_meta :
    func : FloatingGradInferMeta
    param : [x]
    spmd_rule : AlongAxesInferSpmd
  kernel :
    func : cumsum_grad
    param : [out_grad, axis, flatten, exclusive, reverse]
  composite : cumsum_grad(x, out_grad, axis, flatten, exclusive, reverse, x_grad)
  no_need_buffer : x
