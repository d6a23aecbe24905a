# Ops that draw random numbers. opwright.seed() restarts the generator that they share.

- op : uniform
  doc : Random numbers spread evenly over [min, max). A `seed` other than 0 fixes them.
  args : (IntArray shape, DataType dtype, Scalar min, Scalar max, int seed, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : UniformInferMeta
    param : [shape, dtype, min, max]
  kernel :
    func : uniform
    param : [dtype, min, max, seed]
    data_type : dtype
    backend : place
  dtypes : floats

- op : gaussian
  doc : Normally distributed random numbers. A `seed` other than 0 fixes them.
  args : (IntArray shape, float mean, float std, int seed, DataType dtype, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : GaussianInferMeta
    param : [shape, mean, std, dtype]
  kernel :
    func : gaussian
    param : [mean, std, seed]
    data_type : dtype
    backend : place
  dtypes : floats

- op : dropout
  doc : Zeroes each element with probability p, unless `is_test`. `mode` says what makes up for it.
    "upscale_in_train" divides the rest by 1 - p, and "downgrade_in_infer" multiplies by 1 - p under
    `is_test`. The choice is fixed by the integer in `seed_tensor`, else by `seed` with `fix_seed`.
    `mask` is 1 where an element is kept.
  args : (Tensor x, Tensor seed_tensor, Scalar p, bool is_test, str mode, int seed, bool fix_seed)
  output : Tensor(out), Tensor(mask)
  infer_meta :
    func : DropoutInferMeta
    param : [x, seed_tensor, p, mode]
    spmd_rule : DropoutInferSpmd
  kernel :
    func : dropout
    data_type : x
  dtypes : floats
  optional : seed_tensor
  intermediate : mask
  backward : dropout_grad

- backward_op : dropout_grad
  forward : dropout
  args : (Tensor mask, Tensor out_grad, Scalar p, bool is_test, str mode)
  output : Tensor(x_grad)
  infer_meta :
    func : DropoutGradInferMeta
    param : [mask, out_grad, p, mode]
    spmd_rule : ElementwiseInferSpmd
  checks_shapes : true
  kernel :
    func : dropout_grad
    data_type : out_grad
  pure : true
  composite : dropout_grad(mask, out_grad, p, is_test, mode, x_grad)
