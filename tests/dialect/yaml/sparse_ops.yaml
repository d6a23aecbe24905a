- op : cube
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : unreachable{sparse_coo -> sparse_coo},
           unreachable{sparse_csr -> sparse_csr}
    layout : x
  backward : cube_grad

- backward_op : cube_grad
  forward : cube
  args : (Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : unreachable{sparse_coo -> sparse_coo}

- op : either
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : unreachable {selected_rows -> selected_rows}
           cube {dense -> dense}
