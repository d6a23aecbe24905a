- op : probe
  doc : Text that tells where the kernel ran, and what each input was when it got there.
  args : (Tensor x, Tensor[] others, Tensor kept, Tensor count)
  output : Tensor(out)
  infer_meta :
    func : TextInferMeta
    param : [x]
  kernel :
    func : probe
    data_type : x
  data_transform :
    skip_transform : kept
    support_trans_dtype : count
  optional : others, kept, count
  dtypes : floats

- op : probe_at
  doc : The same, on `place` or else on the place of x.
  args : (Tensor x, Tensor[] others, Tensor kept, Tensor count, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : TextInferMeta
    param : [x]
  kernel :
    func : probe
    param : [x, others, kept, count]
    data_type : x
    backend : place > x
  optional : others, kept, count
  dtypes : floats

- op : tally
  doc : A copy of x. Adds one to each element of `counter`.
  args : (Tensor x, Tensor counter)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : tally
  mutates : counter

- op : pause
  doc : A copy of x that takes a device this long. A negative time fails, once the queue gets to it.
  args : (Tensor x, int milliseconds)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : pause

- op : control
  doc : Gives toy:0 a command, and returns its counts of live buffers and of kernels that have run.
  args : (str command)
  output : Tensor(out)
  invoke : control_impl(command)

- op : misregister
  doc : Makes the named mistake in registering.
  args : (str mistake)
  output : Tensor(out)
  invoke : misregister_impl(mistake)
