- op : lower
  args : (Tensor x)
  output : Tensor(out@StringTensor)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : unreachable
