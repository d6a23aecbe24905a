# Ops that read or write a window of a tensor. Starts and ends count and clamp as in Python.

- op : slice
  doc : A view of the elements from `starts` up to `ends` along `axes`. Each axis in decrease_axis
    must be left with one element, and is dropped. infer_flags has no effect.
  args : (Tensor input, int64_t[] axes, IntArray starts, IntArray ends, int64_t[] infer_flags, int64_t[] decrease_axis)
  output : Tensor(out)
  infer_meta :
    func : SliceInferMeta
    param : [input, axes, starts, ends, decrease_axis]
    spmd_rule : SliceInferSpmd
  kernel :
    func : slice
    param : [input, axes, starts, ends, decrease_axis]
  pure : true
  dtypes : all
  view : (input -> out)
  backward : slice_grad

- backward_op : slice_grad
  forward : slice
  args : (Tensor input, Tensor out_grad, int64_t[] axes, IntArray starts, IntArray ends, int64_t[] infer_flags, int64_t[] decrease_axis)
  output : Tensor(input_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [input]
    spmd_rule : SliceGradInferSpmd
  kernel :
    func : slice_grad
    param : [out_grad, axes, starts, ends, decrease_axis]
  native_16bit : true
  strided : true
  accumulates : input_grad
  composite : slice_grad(input, out_grad, axes, starts, ends, infer_flags, decrease_axis, input_grad)
  no_need_buffer : input

- op : strided_slice
  doc : A view of the elements from `starts` up to `ends` along `axes`, in steps that may be negative.
  args : (Tensor x, int[] axes, IntArray starts, IntArray ends, IntArray strides)
  output : Tensor(out)
  infer_meta :
    func : StridedSliceInferMeta
    spmd_rule : SliceInferSpmd
  kernel :
    func : strided_slice
  pure : true
  dtypes : all
  view : (x -> out)
  backward : strided_slice_grad

- backward_op : strided_slice_grad
  forward : strided_slice
  args : (Tensor x, Tensor out_grad, int[] axes, IntArray starts, IntArray ends, IntArray strides)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
    spmd_rule : SliceGradInferSpmd
  kernel :
    func : strided_slice_grad
    param : [out_grad, axes, starts, ends, strides]
  native_16bit : true
  strided : true
  accumulates : x_grad
  composite : strided_slice_grad(x, out_grad, axes, starts, ends, strides, x_grad)
  no_need_buffer : x

- op : set_value_with_tensor
  doc : x with `values` broadcast into a window, as in `x[key] = values`. The window loses
    decrease_axes, and then has axes of size 1 put in at none_axes, one after the other.
  args : (Tensor x, Tensor values, IntArray starts, IntArray ends, IntArray steps, int64_t[] axes, int64_t[] decrease_axes, int64_t[] none_axes)
  output : Tensor(out)
  infer_meta :
    func : SetValueInferMeta
    spmd_rule : SetValueInferSpmd
  kernel :
    func : set_value_with_tensor
    data_type : x
  pure : true
  data_transform :
    skip_transform : values
  dtypes : all
  native_16bit : true
  strided : true
  inplace : (x -> out)
  inplace_kernel : true
  backward : set_value_with_tensor_grad

- backward_op : set_value_with_tensor_grad
  forward : set_value_with_tensor
  args : (Tensor values, Tensor out_grad, IntArray starts, IntArray ends, IntArray steps, int64_t[] axes, int64_t[] decrease_axes, int64_t[] none_axes)
  output : Tensor(x_grad), Tensor(values_grad)
  infer_meta :
    func : SetValueGradInferMeta
    spmd_rule : SetValueGradInferSpmd
  checks_shapes : true
  composite : set_value_with_tensor_grad(values, out_grad, starts, ends, steps, axes, decrease_axes, none_axes, x_grad, values_grad)
  no_need_buffer : values

- op : pad
  doc : x with pad_value around it. `paddings` holds the widths before and after axis 0, then axis
    1, and so on.
  args : (Tensor x, int[] paddings, Scalar pad_value)
  output : Tensor(out)
  infer_meta :
    func : PadInferMeta
    spmd_rule : PadInferSpmd
  kernel :
    func : pad
  pure : true
  dtypes : all
  native_16bit : true
  strided : true
  backward : pad_grad

- backward_op : pad_grad
  forward : pad
  args : (Tensor x, Tensor out_grad, int[] paddings, Scalar pad_value)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
    spmd_rule : PadGradInferSpmd
  kernel :
    func : pad_grad
    param : [out_grad, paddings]
  native_16bit : true
  strided : true
  composite : pad_grad(x, out_grad, paddings, pad_value, x_grad)
  no_need_buffer : x
