- op : sort_rows
  doc : Each row in rising order, with NaNs last.
  args : (Tensor x)
  output : Tensor(out), Tensor(rank)
  infer_meta :
    func : SortRowsInferMeta
  kernel :
    func : sort_rows
  dtypes : floats
  intermediate : rank
  backward : sort_rows_grad

- backward_op : sort_rows_grad
  forward : sort_rows
  args : (Tensor rank, Tensor out_grad)
  output : Tensor(x_grad)
  shapes : rank[..., i] in k, out_grad[..., k], x_grad[..., i]
  formula : out_grad[..., rank]
