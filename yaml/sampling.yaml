# Draws from distributions, on the generator that opwright.seed() restarts.

- op : randint
  doc : |
    Random integers, each of those in [low, high) being as likely.

    The limits may be any int64, where Paddle's are int32.
  args : (int64_t low, int64_t high, IntArray shape, DataType dtype = DataType::INT64, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : RandintInferMeta
    param : [low, high, shape, dtype]
  kernel :
    func : randint
    param : [low, high]
    data_type : dtype
    backend : place
  dtypes : integers

- op : randperm
  doc : |
    The numbers from 0 to n - 1, in a random order.

    The dtype must hold each of them exactly.
  args : (int n, DataType dtype, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : RandpermInferMeta
    param : [n, dtype]
  kernel :
    func : randperm
    param : [n]
    data_type : dtype
    backend : place
  dtypes : integers, floats

- op : bernoulli
  doc : |
    For each element, one with that probability, and else zero.

    A probability outside [0, 1] raises. The gradient is zero.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
    spmd_rule : ElementwiseInferSpmd
  kernel :
    func : bernoulli
  dtypes : floats
  zero_grad : x

- op : binomial
  doc : |
    The successes among `count` trials of probability `prob`, as int64.

    The two broadcast. A count must be whole and below 2 ** 53, and a probability in [0, 1].
  args : (Tensor count, Tensor prob)
  output : Tensor(out)
  infer_meta :
    func : BinomialInferMeta
    spmd_rule : ElementwiseInferSpmd
  kernel :
    func : binomial
    data_type : prob
  data_transform :
    skip_transform : count
  dtypes : floats
  zero_grad : count, prob

- op : poisson
  doc : |
    For each element, a count from the Poisson distribution with that mean.

    A mean must be finite and not negative. The counts are rounded to the dtype of x. The gradient is zero.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
    spmd_rule : ElementwiseInferSpmd
  kernel :
    func : poisson
  dtypes : floats
  backward : poisson_grad

- backward_op : poisson_grad
  forward : poisson
  args : (Tensor out_grad)
  output : Tensor(x_grad)
  invoke : full_like(out_grad, 0)

- op : multinomial
  doc : |
    Positions on the last axis of x, drawn in proportion to the weights there.

    Weights must be finite and not negative, and need not sum to one. Without `replacement`, a row needs
    `num_samples` positive ones, and the positions come in the order in which they were drawn.
  args : (Tensor x, Scalar(int) num_samples = 1, bool replacement = false)
  output : Tensor(out)
  infer_meta :
    func : MultinomialInferMeta
  kernel :
    func : multinomial
    param : [x, replacement]
  dtypes : floats
  zero_grad : x

- op : standard_gamma
  doc : |
    For each element, a draw from the gamma distribution with that shape and scale 1.

    A shape must be finite and positive. No draw is below the least normal number, but in float16 one may
    round to zero. As in Paddle there is no gradient, and backward raises.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
    spmd_rule : ElementwiseInferSpmd
  kernel :
    func : standard_gamma
  dtypes : floats

- op : dirichlet
  doc : |
    A draw from the Dirichlet distribution for each row along the last axis.

    `alpha` must be finite and positive. No element is below the least normal number, but in float16 one may
    round to zero. As in Paddle there is no gradient, and backward raises.
  args : (Tensor alpha)
  output : Tensor(out)
  infer_meta :
    func : DirichletInferMeta
  kernel :
    func : dirichlet
  dtypes : floats

- op : truncated_gaussian_random
  doc : |
    Normally distributed random numbers, given that they are in [a, b].

    The limits are numbers, and not multiples of `std`. They may be infinite, or far in a tail. A `seed` other
    than 0 fixes the result.
  args : (int[] shape, float mean, float std, int seed, float a, float b, DataType dtype = DataType::FLOAT32, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : TruncatedGaussianInferMeta
    param : [shape, mean, std, a, b, dtype]
  kernel :
    func : truncated_gaussian_random
    param : [mean, std, seed, a, b, dtype]
    data_type : dtype
    backend : place
  dtypes : floats

- op : exponential_
  doc : Fills x with exponentially distributed numbers, whose mean is 1 / lam.
  args : (Tensor x, float lam)
  output : Tensor(out)
  composite : |
    assert 0 < lam < inf, f"lam must be finite and positive, but is {lam}"
    if not x.dtype.is_floating:
      raise TypeError(f"x must be floating, but is {x.dtype}")
    # Fractions in float32 would cut off the tail, and give zeros.
    out = cast(log(uniform(x.shape, "float64", 2.0 ** -54, 1, 0, x.place)) / -lam, x.dtype)
  inplace : (x -> out)
  backward : exponential__grad

- backward_op : exponential__grad
  forward : exponential_
  args : (Tensor out_grad)
  output : Tensor(x_grad)
  invoke : full_like(out_grad, 0)

- op : gaussian_inplace
  doc : Normally distributed numbers in the shape of x. A `seed` other than 0 fixes them.
  args : (Tensor x, float mean = 0, float std = 1.0, int seed = 0)
  output : Tensor(out)
  composite : gaussian(x.shape, mean, std, seed, x.dtype, x.place)
  inplace : (x -> out)
  backward : gaussian_inplace_grad

- backward_op : gaussian_inplace_grad
  forward : gaussian_inplace
  args : (Tensor out_grad, float mean = 0, float std = 1.0, int seed = 0)
  output : Tensor(x_grad)
  invoke : full_like(out_grad, 0)

- op : uniform_inplace
  doc : |
    Numbers spread evenly over [min, max), in the shape of x.

    A `seed` other than 0 fixes them. In row-major order and from the first on, `diag_num` elements are then
    set to `diag_val`, with `diag_step` others between each two. Paddle's CPU kernel ignores those three.
  args : (Tensor x, float min = -1.0, float max = 1.0, int seed = 0, int diag_num = 0, int diag_step = 0, float diag_val = 1.0)
  output : Tensor(out)
  composite : |
    assert diag_num >= 0 and diag_step >= 0, f"diag_num and diag_step cannot be negative, but are {diag_num} and {diag_step}"
    last = (diag_num - 1) * (diag_step + 1)
    assert last < x.size, f"the diagonal ends at element {last}, but there are only {x.size}"
    out = uniform(x.shape, x.dtype, min, max, seed, x.place)
    if diag_num > 0:
      marked = set_value(reshape(out, [-1]), [0], [last + 1], [diag_step + 1], [0], [], [], [], [diag_val])
      out = reshape(marked, x.shape)
  inplace : (x -> out)
  backward : uniform_inplace_grad

- backward_op : uniform_inplace_grad
  forward : uniform_inplace
  args : (Tensor out_grad, float min = -1.0, float max = 1.0, int seed = 0, int diag_num = 0, int diag_step = 0, float diag_val = 1.0)
  output : Tensor(x_grad)
  invoke : full_like(out_grad, 0)

- op : uniform_random_batch_size_like
  doc : |
    Numbers spread evenly over [min, max), one of whose sizes is taken from `input`.

    The shape is that of `full_batch_size_like`, and the other attributes are those of `uniform_inplace`.
  args : (Tensor input, int[] shape, int input_dim_idx = 0, int output_dim_idx = 0, float min = -1.0, float max = 1.0, int seed = 0, int diag_num = 0, int diag_step = 0, float diag_val = 1.0, DataType dtype = DataType::FLOAT32)
  output : Tensor(out)
  composite : |
    blank = full_batch_size_like(input, shape, dtype, 0, input_dim_idx, output_dim_idx, input.place)
    out = uniform_inplace(blank, min, max, seed, diag_num, diag_step, diag_val)
  no_need_buffer : input
