# x, `times` times over. No gradient here takes `times`, so its shape cannot be inferred.
- &repeat
  op : repeat
  args : (Tensor x, int times)
  output : Tensor(out)
  infer_meta :
    func : RepeatInferMeta
  kernel :
    func : repeat
  backward : repeat_grad

- &fold
  backward_op : repeat_grad
  forward : repeat
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : fold
  backward : repeat_double_grad

- backward_op : repeat_double_grad
  forward : repeat_grad (Tensor x, Tensor grad_out) -> Tensor(grad_x)
  args : (Tensor x, Tensor grad_out, Tensor grad_x_grad)
  output : Tensor(grad_out_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [grad_out]
  kernel :
    func : fill_with_copies
    param : [grad_x_grad]

- {<< : *repeat, op : checked, backward : checked_grad}
- << : *fold
  backward_op : checked_grad
  forward : checked
  infer_meta :
    func : FoldInferMeta
  checks_shapes : true
  backward :

# Only the kernel knows the shape.
- << : *repeat
  op : deferred
  infer_meta :
    func : DeferredInferMeta
    param : [x]
  backward : deferred_grad
- {<< : *fold, backward_op : deferred_grad, forward : deferred, backward : null}

# An attribute of the gradient's own may change what the shapes should be.
- {<< : *repeat, op : with_mode, backward : with_mode_grad}
- << : *fold
  backward_op : with_mode_grad
  forward : with_mode
  args : (Tensor x, Tensor out_grad, int times, bool mode = false)
  kernel :
    func : fold
    param : [x, out_grad]
  backward :

# The gradient does not take x, but the output is shaped like it.
- op : weigh
  args : (Tensor x, Tensor weight)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : weigh
  backward : weigh_grad

- backward_op : weigh_grad
  forward : weigh
  args : (Tensor weight, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [weight]
  kernel :
    func : weigh

# A list that is sized by an input which the gradient does not take.
- op : first
  args : (Tensor[] x)
  output : Tensor(out)
  invoke : first_impl(x)
  backward : first_grad

- backward_op : first_grad
  forward : first
  args : (Tensor out_grad)
  output : Tensor[](x_grad){x.size()}
  invoke : first_grad_impl(out_grad, x_grad)
  checks_shapes : true

- op : same
  args : (Tensor[] x)
  output : Tensor, Tensor[]{x.size()}
  invoke : same_impl(x)
  backward : same_grad

- backward_op : same_grad
  forward : same (Tensor[] x) -> Tensor(first), Tensor[](all)
  args : (Tensor[] all, Tensor[] all_grad)
  output : Tensor[](x_grad){x.size()}
  invoke : same_grad_impl(all_grad)

- {op : copies, args : "(Tensor[] x)", output : "Tensor[](out){x.size()}", invoke : same_grad_impl(x), backward : copies_grad}
- backward_op : copies_grad
  forward : copies
  args : (Tensor[] x, Tensor[] out_grad)
  output : Tensor[](x_grad)
  invoke : same_grad_impl(out_grad)

# Calls the C++ function that returns values.
- op : call_from_cpp
  args : (Tensor x, Tensor gradient)
  output : Tensor(out)
  invoke : call_from_cpp_impl(x, gradient)

# Attributes that are passed on as a narrower type.
- op : times
  args : (Tensor x, double by)
  output : Tensor(out)
  formula : x * by
  backward : times_grad

- backward_op : times_grad
  forward : times
  args : (Tensor out_grad, int by)
  output : Tensor(x_grad)
  formula : out_grad * by
  backward : times_double_grad_that_is_misspelt

- op : repeat_by
  args : (Tensor x, double times)
  output : Tensor(out)
  invoke : repeat(x, times)
