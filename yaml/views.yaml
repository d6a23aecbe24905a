# Ops whose result shares its input's memory.

- op : reshape
  doc : The same elements in another shape, as a view if the strides allow one. A size of -1 is
    worked out, and 0 keeps the size that x has there, unless x is empty.
  args : (Tensor x, IntArray shape)
  output : Tensor(out)
  infer_meta :
    func : ReshapeInferMeta
    spmd_rule : ReshapeInferSpmd
  view : (x -> out)
  inplace : (x -> out)
  backward : reshape_grad

- backward_op : reshape_grad
  forward : reshape
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : GradSameWithXInferMeta
    spmd_rule : ReshapeGradInferSpmd
  checks_shapes : true
  view : (out_grad -> x_grad)
  composite : reshape_grad(x, out_grad, x_grad)
  no_need_buffer : x

- op : transpose
  doc : A view in which axis i is axis perm[i] of x.
  args : (Tensor x, int[] perm)
  output : Tensor(out)
  infer_meta :
    func : TransposeInferMeta
    spmd_rule : TransposeInferSpmd
  kernel :
    func : transpose
  pure : true
  dtypes : all
  view : (x -> out)
  inplace : (x -> out)
  backward : transpose_grad

- backward_op : transpose_grad
  forward : transpose
  args : (Tensor out_grad, int[] perm)
  output : Tensor(x_grad)
  infer_meta :
    func : TransposeGradInferMeta
    spmd_rule : TransposeGradInferSpmd
  checks_shapes : true
  kernel :
    func : transpose_grad
  view : (out_grad -> x_grad)
  composite : transpose_grad(out_grad, perm, x_grad)

- op : expand
  doc : A view of x broadcast to that shape. A size of -1 keeps the size that x has.
  args : (Tensor x, IntArray shape = {})
  output : Tensor(out)
  infer_meta :
    func : ExpandInferMeta
    spmd_rule : ExpandInferSpmd
  kernel :
    func : expand
  pure : true
  dtypes : all
  view : (x -> out)
  backward : expand_grad

- backward_op : expand_grad
  forward : expand
  args : (Tensor x, Tensor out_grad, IntArray shape)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
    spmd_rule : ExpandGradInferSpmd
  kernel :
    func : expand_grad
    param : [out_grad]
  composite : expand_grad(x, out_grad, shape, x_grad)
  no_need_buffer : x

- op : squeeze
  doc : A view without those of the given axes that have size 1, or without all such axes.
  args : (Tensor x, IntArray axis = {})
  output : Tensor(out)
  infer_meta :
    func : SqueezeInferMeta
    spmd_rule : ReshapeInferSpmd
  view : (x -> out)
  inplace : (x -> out)
  backward : squeeze_grad

- backward_op : squeeze_grad
  forward : squeeze
  args : (Tensor x, Tensor out_grad, IntArray axis)
  output : Tensor(x_grad)
  infer_meta :
    func : GradSameWithXInferMeta
    param : [x, out_grad]
    spmd_rule : ReshapeGradInferSpmd
  view : (out_grad -> x_grad)
  composite : squeeze_grad(x, out_grad, axis, x_grad)
  no_need_buffer : x

- op : unsqueeze
  doc : A view with axes of size 1 put in, one after the other.
  args : (Tensor x, IntArray axis = {})
  output : Tensor(out)
  infer_meta :
    func : UnsqueezeInferMeta
    spmd_rule : ReshapeInferSpmd
  view : (x -> out)
  inplace : (x -> out)
  backward : unsqueeze_grad

- backward_op : unsqueeze_grad
  forward : unsqueeze
  args : (Tensor x, Tensor out_grad, IntArray axis)
  output : Tensor(x_grad)
  infer_meta :
    func : GradSameWithXInferMeta
    param : [x, out_grad]
    spmd_rule : ReshapeGradInferSpmd
  view : (out_grad -> x_grad)
  composite : unsqueeze_grad(x, out_grad, axis, x_grad)
  no_need_buffer : x

- op : flatten
  doc : Merges the axes from start_axis to stop_axis, both included, as a view if the strides
    allow one.
  args : (Tensor x, int start_axis = 1, int stop_axis = 1)
  output : Tensor(out)
  infer_meta :
    func : FlattenInferMeta
    spmd_rule : ReshapeInferSpmd
  view : (x -> out)
  inplace : (x -> out)
  backward : flatten_grad

- backward_op : flatten_grad
  forward : flatten
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : GradSameWithXInferMeta
    spmd_rule : ReshapeGradInferSpmd
  checks_shapes : true
  view : (out_grad -> x_grad)
  composite : reshape_grad(x, out_grad, x_grad)
  no_need_buffer : x
