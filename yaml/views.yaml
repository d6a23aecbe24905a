# Ops whose result shares its input's memory.

- op : reshape
  doc : The same elements in another shape, as a view if the strides allow one. A size of -1 is
    worked out, and 0 keeps the size that x has there, unless x is empty.
  args : (Tensor x, IntArray shape)
  output : Tensor(out)
  infer_meta :
    func : ReshapeInferMeta
  view : (x -> out)
  inplace : (x -> out)
  backward : reshape_grad

- backward_op : reshape_grad
  forward : reshape
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : GradSameWithXInferMeta
  view : (out_grad -> x_grad)
  composite : reshape_grad(x, out_grad, x_grad)
  no_need_buffer : x

- op : transpose
  doc : A view in which axis i is axis perm[i] of x.
  args : (Tensor x, int[] perm)
  output : Tensor(out)
  infer_meta :
    func : TransposeInferMeta
  kernel :
    func : transpose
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
  kernel :
    func : expand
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
  kernel :
    func : expand_grad
    param : [out_grad]
  composite : expand_grad(x, out_grad, shape, x_grad)
  no_need_buffer : x
