# Making sparse tensors, taking them apart, and changing their layout.

- op : sparse_coo_tensor
  doc : A COO tensor. Each column of `indices` is the position of one row of `values`, in any order;
    repeats are summed. Without a shape, it is the smallest that holds them.
  args : (Tensor values, Tensor indices, int64_t[] shape = {})
  output : Tensor(out)
  infer_meta :
    func : sparse::SparseCooTensorInferMeta
  kernel :
    func : sparse_coo_tensor{dense, dense -> sparse_coo}
    data_type : values
  pure : true
  dtypes : all
  native_16bit : true
  backward : sparse_coo_tensor_grad

- backward_op : sparse_coo_tensor_grad
  forward : sparse_coo_tensor
  args : (Tensor indices, Tensor out_grad)
  output : Tensor(values_grad)
  infer_meta :
    func : sparse::SparseCooTensorGradInferMeta
  checks_shapes : true
  kernel :
    func : sparse_coo_tensor_grad{dense, sparse_coo -> dense}

- op : sparse_csr_tensor
  doc : A CSR matrix, or a batch of them whose row pointers each start at zero. Columns may come in
    any order; repeats are summed.
  args : (Tensor values, Tensor crows, Tensor cols, int64_t[] shape)
  output : Tensor(out)
  infer_meta :
    func : sparse::SparseCsrTensorInferMeta
  kernel :
    func : sparse_csr_tensor{dense, dense, dense -> sparse_csr}
    data_type : values
  pure : true
  dtypes : all
  native_16bit : true
  backward : sparse_csr_tensor_grad

- backward_op : sparse_csr_tensor_grad
  forward : sparse_csr_tensor
  args : (Tensor crows, Tensor cols, Tensor out_grad)
  output : Tensor(values_grad)
  infer_meta :
    func : sparse::SparseCsrTensorGradInferMeta
  checks_shapes : true
  kernel :
    func : sparse_csr_tensor_grad{dense, dense, sparse_csr -> dense}

- op : selected_rows
  doc : A tensor of `height` rows that stores only those named, in any order; repeats are summed.
  args : (Tensor values, Tensor rows, int64_t height)
  output : Tensor(out)
  infer_meta :
    func : sparse::SelectedRowsInferMeta
  kernel :
    func : sparse_selected_rows{dense, dense -> selected_rows}
    data_type : values
  pure : true
  dtypes : all
  native_16bit : true
  backward : selected_rows_grad

- backward_op : selected_rows_grad
  forward : selected_rows
  args : (Tensor rows, Tensor out_grad)
  output : Tensor(values_grad)
  infer_meta :
    func : sparse::SelectedRowsGradInferMeta
  checks_shapes : true
  kernel :
    func : sparse_selected_rows_grad{dense, selected_rows -> dense}

- op : with_values
  doc : The pattern of `mask`, with these values.
  args : (Tensor mask, Tensor values)
  output : Tensor(out)
  infer_meta :
    func : sparse::WithValuesInferMeta
  kernel :
    func : sparse_with_values{sparse_coo, dense -> sparse_coo},
      sparse_with_values{sparse_csr, dense -> sparse_csr},
      sparse_with_values{selected_rows, dense -> selected_rows}
    param : [values]
    data_type : values
  pure : true
  dtypes : all
  native_16bit : true
  no_need_buffer : mask
  backward : with_values_grad

- backward_op : with_values_grad
  forward : with_values
  args : (Tensor mask, Tensor out_grad)
  output : Tensor(values_grad)
  infer_meta :
    func : sparse::WithValuesGradInferMeta
  checks_shapes : true
  composite : sparse_with_values_grad(mask, out_grad, values_grad)
  no_need_buffer : mask

- op : values
  doc : A copy of the stored values, in row-major order of their positions.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : sparse::ValuesInferMeta
  kernel :
    func : sparse_values{sparse_coo -> dense},
      sparse_values{sparse_csr -> dense},
      sparse_values{selected_rows -> dense}
  pure : true
  dtypes : all
  native_16bit : true
  backward : values_grad

- backward_op : values_grad
  forward : values
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  invoke : with_values(x, out_grad)
  no_need_buffer : x

- op : indices
  doc : The stored positions, with one row for each sparse axis.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : sparse::IndicesInferMeta
  kernel :
    func : sparse_indices{sparse_coo -> dense},
      sparse_indices{sparse_csr -> dense},
      sparse_indices{selected_rows -> dense}
  pure : true
  dtypes : all
  native_16bit : true
  no_need_buffer : x

- op : crows
  doc : The row pointers of a CSR tensor. In a batch, each matrix's start at zero.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : sparse::CrowsInferMeta
  kernel :
    func : sparse_crows{sparse_csr -> dense}
  pure : true
  dtypes : all
  native_16bit : true
  no_need_buffer : x

- op : to_dense
  doc : A dense copy.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : sparse_to_dense{sparse_coo -> dense},
      sparse_to_dense{sparse_csr -> dense},
      sparse_to_dense{selected_rows -> dense}
  pure : true
  dtypes : all
  native_16bit : true
  backward : to_dense_grad

- backward_op : to_dense_grad
  forward : to_dense
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  invoke : mask_as(out_grad, x)
  no_need_buffer : x

- op : to_sparse_coo
  doc : x as COO, with that many sparse axes. Of a dense x, it stores what is not zero.
  args : (Tensor x, int64_t sparse_dim)
  output : Tensor(out)
  infer_meta :
    func : sparse::ToCooInferMeta
  kernel :
    func : sparse_to_sparse_coo{dense -> sparse_coo},
      sparse_to_sparse_coo{sparse_csr -> sparse_coo}
  pure : true
  dtypes : all
  native_16bit : true
  backward : to_sparse_coo_grad

# Beyond Paddle's, this takes x, so that a sparse x is never made dense.
- backward_op : to_sparse_coo_grad
  forward : to_sparse_coo
  args : (Tensor out_grad, Tensor x)
  output : Tensor(x_grad)
  infer_meta :
    func : sparse::ConversionGradInferMeta
  checks_shapes : true
  kernel :
    func : sparse_project{sparse_coo, dense -> dense},
      sparse_project{sparse_coo, sparse_csr -> sparse_csr}
    param : [out_grad]
    data_type : out_grad
  optional : x
  no_need_buffer : x

- op : to_sparse_csr
  doc : x as CSR. Of a dense x, it stores what is not zero.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : sparse::ToCsrInferMeta
  kernel :
    func : sparse_to_sparse_csr{dense -> sparse_csr},
      sparse_to_sparse_csr{sparse_coo -> sparse_csr}
  pure : true
  dtypes : all
  native_16bit : true
  backward : to_sparse_csr_grad

- backward_op : to_sparse_csr_grad
  forward : to_sparse_csr
  args : (Tensor out_grad, Tensor x)
  output : Tensor(x_grad)
  infer_meta :
    func : sparse::ConversionGradInferMeta
  kernel :
    func : sparse_project{sparse_csr, dense -> dense},
      sparse_project{sparse_csr, sparse_coo -> sparse_coo}
    param : [out_grad]
    data_type : out_grad
  optional : x
  no_need_buffer : x

- op : mask_as
  doc : What x holds at the positions that `mask` stores, in the layout of `mask`.
  args : (Tensor x, Tensor mask)
  output : Tensor(out)
  infer_meta :
    func : sparse::MaskAsInferMeta
  kernel :
    func : sparse_project{dense, sparse_coo -> sparse_coo},
      sparse_project{dense, sparse_csr -> sparse_csr},
      sparse_project{dense, selected_rows -> selected_rows},
      sparse_project{sparse_coo, sparse_coo -> sparse_coo},
      sparse_project{sparse_coo, sparse_csr -> sparse_csr},
      sparse_project{sparse_coo, selected_rows -> selected_rows},
      sparse_project{sparse_csr, sparse_coo -> sparse_coo},
      sparse_project{sparse_csr, sparse_csr -> sparse_csr},
      sparse_project{sparse_csr, selected_rows -> selected_rows},
      sparse_project{selected_rows, sparse_coo -> sparse_coo},
      sparse_project{selected_rows, sparse_csr -> sparse_csr},
      sparse_project{selected_rows, selected_rows -> selected_rows}
    param : [x]
    data_type : x
  pure : true
  dtypes : all
  native_16bit : true
  no_need_buffer : mask
  backward : mask_as_grad

- backward_op : mask_as_grad
  forward : mask_as
  args : (Tensor x, Tensor mask, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  composite : sparse_mask_as_grad(x, mask, out_grad, x_grad)
  no_need_buffer : x, mask

- op : coalesce
  doc : A copy. Sparse tensors are always sorted and free of repeats.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : cast{sparse_coo -> sparse_coo}
  pure : true
  dtypes : all
  native_16bit : true
  backward : coalesce_grad

- backward_op : coalesce_grad
  forward : coalesce
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  invoke : mask_as(out_grad, x)
  no_need_buffer : x
