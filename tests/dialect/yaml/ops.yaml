# Lists.

- op : copies
  doc : Member i is x * (i + 1).
  args : (Tensor x, int first, int last)
  output : Tensor[](out){last - first + 1}
  infer_meta :
    func : CopiesInferMeta
    param : [x]
  kernel :
    func : copies
    param : [x]
  backward : copies_grad

- backward_op : copies_grad
  forward : copies (Tensor x, int first, int last) -> Tensor[](out)
  args : (Tensor[] out_grad)
  output : Tensor(x_grad)
  composite : copies_grad(out_grad, x_grad)

- op : rows
  doc : One copy of x for each index along an axis.
  args : (Tensor x, int axis = 0)
  output : Tensor[]{axis<0 ? x.dims()[x.dims().size()+axis]:x.dims()[axis]}
  infer_meta :
    func : CopiesInferMeta
    param : [x]
  kernel :
    func : copies
    param : [x]

- op : add_all
  args : (Tensor x, Tensor[] weight_list)
  output : Tensor
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : add_all
  optional : weight_list
  backward : add_all_grad

- backward_op : add_all_grad
  forward : add_all (Tensor x, Tensor[] weight_list) -> Tensor(out)
  args : (Tensor[] weight_list, Tensor out_grad)
  output : Tensor(x_grad), Tensor[](weight_list_grad){weight_list.size()}
  infer_meta :
    func : AddAllGradInferMeta
  kernel :
    func : add_all_grad
  optional : weight_list
  no_need_buffer : weight_list

# Optional inputs and outputs, and an intermediate that comes first.

- op : square_plus
  doc : x * x + bias, and 2 * bias if there is one.
  args : (Tensor x, Tensor bias)
  output : Tensor(slope), Tensor(out), Tensor(twice_bias)
  infer_meta :
    func : SquarePlusInferMeta
  kernel :
    func : square_plus
  optional : bias, twice_bias
  intermediate : slope
  backward : square_plus_grad

- backward_op : square_plus_grad
  forward : square_plus (Tensor x, Tensor bias) -> Tensor(slope), Tensor(out), Tensor(twice_bias)
  args : (Tensor bias, Tensor slope, Tensor out_grad)
  output : Tensor(bias_grad), Tensor(x_grad)
  infer_meta :
    func : GeneralBinaryGradInferMeta
    param : [bias, slope]
  composite : square_plus_grad(bias, slope, out_grad, bias_grad, x_grad)
  output_grads : square_plus_through_slope(slope_grad, x_grad)
  optional : bias

# Three orders of gradient, each with an entry. Only the first is ever a kernel.

- op : cube
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : cube
  inplace : (x -> out)
  backward : cube_grad

- backward_op : cube_grad
  forward : cube (Tensor x) -> Tensor(out)
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : cube_grad
  inplace : (out_grad -> x_grad)
  backward : cube_double_grad

- backward_op : cube_double_grad
  forward : cube_grad (Tensor x, Tensor grad_out) -> Tensor(grad_x)
  args : (Tensor x, Tensor grad_out, Tensor grad_x_grad)
  output : Tensor(x_grad), Tensor(grad_out_grad)
  invoke : cube_double_grad_impl(x, grad_out, grad_x_grad)
  backward : cube_triple_grad

- backward_op : cube_triple_grad
  forward : cube_double_grad (Tensor x, Tensor grad_out, Tensor v) -> Tensor(grad_x), Tensor(grad_grad_out)
  args : (Tensor x, Tensor grad_out, Tensor v, Tensor grad_x_grad, Tensor grad_grad_out_grad)
  output : Tensor(x_grad), Tensor(grad_out_grad), Tensor(v_grad)
  invoke : cube_triple_grad_impl(x, grad_out, v, grad_x_grad, grad_grad_out_grad, x_grad, grad_out_grad, v_grad)

# Writes and views.

- op : step_
  doc : Subtracts grad from param, and from master if there is one.
  args : (Tensor param, Tensor grad, Tensor master)
  output : Tensor(param_out), Tensor(master_out)
  infer_meta :
    func : GeneralBinaryGradInferMeta
    param : [param, master]
  kernel :
    func : step
    data_type : param
  optional : master
  inplace : (param -> param_out), (master -> master_out)

- op : negate_all_
  args : (Tensor[] x)
  output : Tensor[](out){x.size()}
  infer_meta :
    func : UnchangedMultiInferMeta
  kernel :
    func : negate_all
  inplace : (x -> out)

- op : counted
  doc : x, after adding one to count.
  args : (Tensor x, Tensor count)
  output : Tensor(out), Tensor(count_out)
  infer_meta :
    func : GeneralBinaryGradInferMeta
  kernel :
    func : counted
  mutates : count
  view : (count -> count_out)

- op : flat
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FlatInferMeta
  view : (x -> out)
  backward : flat_grad

- backward_op : flat_grad
  forward : flat
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  invoke : reshape(out_grad, x.shape())
  no_need_buffer : x

# `invoke` of an op.

- op : cube_again
  args : (Tensor x)
  output : Tensor(out)
  invoke : cube(x)

- op : times_rank
  args : (Tensor x, int extra = 0)
  output : Tensor(out)
  invoke : scale(x, x.dims().size() + extra)

- op : gated
  doc : x where gate is positive, plus offset.
  args : (Tensor x, Tensor gate, Tensor offset)
  output : Tensor(out)
  invoke : gated_impl(x, gate, offset)
  zero_grad : gate
  backward : gated_grad

- backward_op : gated_grad
  forward : gated
  args : (Tensor gate, Tensor out_grad)
  output : Tensor(x_grad)
  composite : gated_grad(gate, out_grad, x_grad)

# Mistakes that are warnings.

- op : bad_gradient
  args : (Tensor x)
  output : Tensor(out)
  invoke : cube(x)
  backward : bad_gradient_grad

- backward_op : bad_gradient_grad
  forward : bad_gradient
  args : (Tensor y, Tensor out_grad)
  output : Tensor(x_grad)
  composite : never_written(y, out_grad, x_grad)

- op : bad_rule
  args : (Tensor x)
  output : Tensor(out)
  invoke : cube(x)
  backward : bad_rule_grad

- backward_op : bad_rule_grad
  forward : bad_rule (Tensor renamed) -> Tensor(out)
  args : (Tensor renamed, Tensor out_grad)
  output : Tensor(renamed_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [renamed]
  kernel :
    func : cube_grad
  composite : never_written(renamed, outgrad, renamed_grad)

# What kernels are given.

- op : dtypes_seen
  args : (Tensor x, Tensor plain, Tensor skipped, Tensor converted)
  output : Tensor(out)
  infer_meta :
    func : ReportInferMeta
    param : [3]
  kernel :
    func : dtypes_seen
    param : [plain, skipped, converted]
    data_type : x
  data_transform :
    skip_transform : skipped
    support_trans_dtype : converted

- op : echo
  doc : "Its attributes as text: */ \"\"\" \\ é {{ 1 }} \\"
  args : (bool b = true, int i = (2 << 12) - 1, int64_t l = INT64_MAX, float f = 1.0f/8,
    double lambda = 1e-8, str s = "\"); ??/ é\n", Scalar(int) number = 3, DataType dtype = DataType::FLOAT64,
    Place place = CPUPlace(), DataLayout layout = DataLayout::kNCHW, bool[] bs = {true, false},
    int[] is = {1, -2}, IntArray new = {}, float[] fs = {0.5}, str[] ss = {"a", "b"}, Scalar[] ns = {1, 2.5})
  output : Tensor(out)
  infer_meta :
    func : TextInferMeta
    param : []
  kernel :
    func : echo
    data_type : dtype
    backend : place
