# x * x * scale, or x * scale if not `squares`.
- op : squared
  args : (Tensor x, str fault = "", double scale = 1.0, int times = 1, bool squares = true)
  output : Tensor(out)
  infer_meta : {func : UnchangedInferMeta, param : [x]}
  kernel : {func : squared}
  dtypes : floats, int8, int32, int64
  inplace : (x -> out)
  backward : squared_grad

- backward_op : squared_grad
  forward : squared
  args : (Tensor x, Tensor out_grad, str fault, double scale, int times, bool squares)
  output : Tensor(x_grad)
  infer_meta : {func : UnchangedInferMeta, param : [x]}
  kernel : {func : squared_grad}

# The sum of each row of x * w.
- op : weighted
  args : (Tensor x, Tensor w, str fault = "")
  output : Tensor(out)
  shapes : x[r, c], w[c], out[r]
  kernel : {func : weighted}
  backward : weighted_grad

- backward_op : weighted_grad
  forward : weighted
  args : (Tensor x, Tensor w, Tensor out_grad, str fault)
  output : Tensor(x_grad), Tensor(w_grad)
  kernel : {func : weighted_grad}

# Each member's copy, and for the first its signs, its positions and its largest element.
- op : survey
  args : (Tensor[] xs, str fault = "")
  output : Tensor[](copies){xs.size()}, Tensor(signs), Tensor(top), Tensor(positions)
  infer_meta : {func : SurveyInferMeta, param : [xs]}
  kernel : {func : survey}
  intermediate : positions

- op : halved
  args : (Tensor x, str fault = "")
  output : Tensor(out)
  infer_meta : {func : UnchangedInferMeta, param : [x]}
  kernel : {func : halved}
  dtypes : floats, int32
  native_16bit : true

- op : histogram
  args : (Tensor bins, str fault = "")
  output : Tensor(counts)
  infer_meta : {func : UnchangedInferMeta, param : [bins]}
  kernel : {func : histogram}
  dtypes : int64

- op : by_hand
  args : (Tensor x, int order = 0, str reference = "")
  output : Tensor(out)
  invoke : scribble(x, order)

- op : straight
  args : (Tensor x)
  output : Tensor(out)
  formula : x + detach(round(x) - x)
  backward : auto

- op : calls_straight
  args : (Tensor x)
  output : Tensor(out)
  invoke : straight(x)

- op : narrowed
  args : (Tensor x)
  output : Tensor(out)
  formula : cast(abs(x), bfloat16)
  backward : auto

- op : declared
  args : (Tensor x)
  output : Tensor(out)
  formula : round(x)
  backward : declared_grad

- backward_op : declared_grad
  forward : declared
  args : (Tensor out_grad)
  output : Tensor(x_grad)
  formula : out_grad
  inexact : true

- op : undeclared
  args : (Tensor x)
  output : Tensor(out)
  formula : round(x)
  backward : undeclared_grad

- backward_op : undeclared_grad
  forward : undeclared
  args : (Tensor out_grad)
  output : Tensor(x_grad)
  formula : out_grad
