- op : pieces
  args : (Tensor x, Tensor mask, int count)
  output : Tensor(order), Tensor[](out){count + 1}
  infer_meta :
    func : sparse::PiecesInferMeta
  kernel :
    func : pieces_coo{sparse_coo, dense -> dense, sparse_coo},
           pieces_csr{sparse_csr, dense -> dense, sparse_csr}
  optional : mask
  intermediate : order
  backward : pieces_grad

- backward_op : pieces_grad
  forward : pieces
  args : (Tensor order, Tensor[] out_grad)
  output : Tensor(x_grad)
  invoke : join_pieces(order, out_grad, x_grad)
