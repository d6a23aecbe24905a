# Ops that copy a tensor's elements to other places.

- op : assign
  doc : A contiguous copy of x.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
    spmd_rule : LinearInferSpmd
  kernel :
    func : assign
  pure : true
  dtypes : all
  native_16bit : true
  strided : true
  inplace : (x -> out)
  backward : assign_grad

- backward_op : assign_grad
  forward : assign
  args : (Tensor out_grad)
  output : Tensor(x_grad)
  invoke : assign(out_grad)

- op : tile
  doc : x repeated along each axis. The shorter of its shape and repeat_times gets ones in front.
  args : (Tensor x, IntArray repeat_times = {})
  output : Tensor(out)
  infer_meta :
    func : TileInferMeta
    spmd_rule : TileInferSpmd
  kernel :
    func : tile
  pure : true
  dtypes : all
  native_16bit : true
  strided : true
  backward : tile_grad

- backward_op : tile_grad
  forward : tile
  args : (Tensor x, Tensor out_grad, IntArray repeat_times)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
    spmd_rule : TileGradInferSpmd
  kernel :
    func : tile_grad
    param : [out_grad, repeat_times]
  composite : tile_grad(x, out_grad, repeat_times, x_grad)
  no_need_buffer : x

- op : flip
  doc : A copy of x with these axes reversed.
  args : (Tensor x, int[] axis)
  output : Tensor(out)
  infer_meta :
    func : FlipInferMeta
    spmd_rule : AlongAxesInferSpmd
  kernel :
    func : flip
  pure : true
  dtypes : all
  native_16bit : true
  strided : true
  backward : flip_grad

- backward_op : flip_grad
  forward : flip
  args : (Tensor out_grad, int[] axis)
  output : Tensor(x_grad)
  invoke : flip(out_grad, axis)

- op : roll
  doc : x with its elements moved along each axis, wrapping round. With no axis, one shift moves
    the flattened elements.
  args : (Tensor x, IntArray shifts = {}, int64_t[] axis = {})
  output : Tensor(out)
  infer_meta :
    func : RollInferMeta
    spmd_rule : AlongAxesInferSpmd
  kernel :
    func : roll
  pure : true
  dtypes : all
  native_16bit : true
  strided : true
  backward : roll_grad

- backward_op : roll_grad
  forward : roll
  args : (Tensor x, Tensor out_grad, IntArray shifts, int64_t[] axis)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
    spmd_rule : AlongAxesInferSpmd
  composite : roll_grad(x, out_grad, shifts, axis, x_grad)
  no_need_buffer : x

- op : tril
  doc : x with zeros above a diagonal of its last two axes. Diagonal 0 is the main one, and 1 is
    above it.
  args : (Tensor x, int diagonal)
  output : Tensor(out)
  infer_meta :
    func : TriangleInferMeta
    param : [x]
    spmd_rule : TriangleInferSpmd
  kernel :
    func : tril
  pure : true
  dtypes : all
  native_16bit : true
  inplace : (x -> out)
  backward : tril_grad

- backward_op : tril_grad
  forward : tril
  args : (Tensor out_grad, int diagonal)
  output : Tensor(x_grad)
  invoke : tril(out_grad, diagonal)

- op : triu
  doc : x with zeros below a diagonal of its last two axes. Diagonal 0 is the main one, and 1 is
    above it.
  args : (Tensor x, int diagonal)
  output : Tensor(out)
  infer_meta :
    func : TriangleInferMeta
    param : [x]
    spmd_rule : TriangleInferSpmd
  kernel :
    func : triu
  pure : true
  dtypes : all
  native_16bit : true
  inplace : (x -> out)
  backward : triu_grad

- backward_op : triu_grad
  forward : triu
  args : (Tensor out_grad, int diagonal)
  output : Tensor(x_grad)
  invoke : triu(out_grad, diagonal)
