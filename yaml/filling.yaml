# Ops whose result follows from shapes and attributes, and not from any tensor's elements.

- op : zeros_like
  doc : Zeros in the shape of x. They have its dtype and place, unless others are given.
  args : (Tensor x, DataType dtype = DataType::UNDEFINED, Place place = {})
  output : Tensor(out)
  composite : full_like(x, 0, dtype, place)
  no_need_buffer : x

- op : ones_like
  doc : Ones in the shape of x. They have its dtype and place, unless others are given.
  args : (Tensor x, DataType dtype = DataType::UNDEFINED, Place place = {})
  output : Tensor(out)
  composite : full_like(x, 1, dtype, place)
  no_need_buffer : x

- op : eye
  doc : |
    A matrix with ones on its main diagonal, and zeros elsewhere.

    With `num_columns` of -1, it is square.
  args : (Scalar num_rows, Scalar num_columns, DataType dtype = DataType::FLOAT32, Place place = {})
  output : Tensor(out)
  composite : |
    rows, columns = int(num_rows), int(num_rows if num_columns == -1 else num_columns)
    is_whole = rows == num_rows and num_columns in (columns, -1)
    assert is_whole and min(rows, columns) >= 0, f"a matrix cannot have {num_rows} rows and {num_columns} columns"
    count = min(rows, columns)
    # In rows that are one element longer, the diagonal is the first column.
    longer = pad(ones([count, 1], dtype, place), [0, rows - count, 0, columns], 0)
    out = reshape(slice(reshape(longer, [-1]), [0], [0], [rows * columns], [], []), [rows, columns])

- op : empty
  doc : |
    A tensor that is to be filled in later.

    It holds zeros, so that it never shows what the memory held before.
  args : (IntArray shape, DataType dtype = DataType::FLOAT32, Place place = CPUPlace())
  output : Tensor(out)
  composite : zeros(shape, dtype, place)

- op : empty_like
  doc : |
    A tensor in the shape of x that is to be filled in later.

    It holds zeros, and has the dtype and place of x unless others are given.
  args : (Tensor x, DataType dtype = DataType::UNDEFINED, Place place = {})
  output : Tensor(out)
  composite : zeros_like(x, dtype, place)
  no_need_buffer : x

- op : fill
  doc : x with `value` in the place of every element. Its gradient is zero.
  args : (Tensor x, Scalar(double) value = 0)
  output : Tensor(out)
  infer_meta :
    func : FullLikeInferMeta
    param : [x, value, DataType::UNDEFINED]
    spmd_rule : ElementwiseInferSpmd
  kernel :
    func : full
    param : [value]
    data_type : x
  pure : true
  dtypes : all
  native_16bit : true
  strided : true
  inplace : (x -> out)
  inplace_kernel : true
  backward : fill_grad

- backward_op : fill_grad
  forward : fill
  args : (Tensor out_grad, Scalar value)
  output : Tensor(x_grad)
  invoke : full_like(out_grad, 0)

- op : full_
  doc : |
    Makes `output` a tensor of that shape and dtype, in which every element is `value`.

    `output` keeps its place. It gets new memory if its shape or dtype changes.
  args : (Tensor output, IntArray shape, Scalar(double) value, DataType dtype = DataType::FLOAT32, Place place = CPUPlace())
  output : Tensor(out)
  infer_meta :
    func : FullInferMeta
    param : [shape, value, dtype]
  kernel :
    func : full
    param : [value]
    data_type : dtype
    backend : place > output
  pure : true
  data_transform :
    skip_transform : output
  dtypes : all
  native_16bit : true
  strided : true
  inplace : (output -> out)
  zero_grad : output

- op : full_with_tensor
  doc : |
    A tensor in which every element is the one that `value` holds.

    That is converted as by `cast`.
  args : (Tensor value, IntArray shape, DataType dtype = DataType::FLOAT32)
  output : Tensor(out)
  composite : |
    assert value.size == 1, f"value must hold one element, but has shape {value.shape}"
    assert all(size >= 0 for size in shape), f"shape cannot have a negative size, but is {shape}"
    out = cast(expand(reshape(value, []), shape), dtype)
  backward : auto

- op : full_batch_size_like
  doc : |
    A tensor of `value`, one of whose sizes is taken from `input`.

    Axis `output_dim_idx` of `shape` gets the size that `input` has on axis `input_dim_idx`.
  args : (Tensor input, int[] shape, DataType dtype, Scalar(double) value, int input_dim_idx, int output_dim_idx, Place place = CPUPlace())
  output : Tensor(out)
  composite : |
    size = input.shape[normalize_axis(input_dim_idx, input.ndim)]
    axis = normalize_axis(output_dim_idx, len(shape))
    out = full([*shape[:axis], size, *shape[axis + 1:]], value, dtype, place)
  no_need_buffer : input

- op : from_values
  doc : A tensor of that shape, which holds `values` in row-major order.
  args : (int[] shape, DataType dtype, Scalar[] values, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : FromValuesInferMeta
    param : [shape, dtype, values]
  kernel :
    func : from_values
    param : [values]
    data_type : dtype
    backend : place
  pure : true
  dtypes : all
  native_16bit : true

- op : assign_value_
  doc : |
    Makes `output` a tensor of that shape and dtype, which holds `values`.

    They are in row-major order. `output` keeps its place. It gets new memory if its shape or dtype changes.
  args : (Tensor output, int[] shape, DataType dtype, Scalar[] values, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : FromValuesInferMeta
    param : [shape, dtype, values]
  kernel :
    func : from_values
    param : [values]
    data_type : dtype
    backend : place > output
  pure : true
  data_transform :
    skip_transform : output
  dtypes : all
  native_16bit : true
  inplace : (output -> out)
  zero_grad : output

- op : full_int_array
  doc : A vector that holds the integers of `value`.
  args : (int64_t[] value, DataType dtype = DataType::FLOAT32, Place place = CPUPlace())
  output : Tensor(out)
  composite : from_values([len(value)], dtype, value, place)

- op : numel
  doc : The number of elements, as a 0-d int64 tensor on the place of x.
  args : (Tensor x)
  output : Tensor(size)
  composite : full([], x.size, "int64", x.place)
  no_need_buffer : x

- op : is_empty
  doc : Whether x has no elements, as a 0-d tensor on its place.
  args : (Tensor x)
  output : Tensor(out)
  composite : full([], x.size == 0, "bool", x.place)
  no_need_buffer : x

- op : shape
  doc : The sizes of `input`, as an int32 vector on its place. One that does not fit raises.
  args : (Tensor input)
  output : Tensor(out)
  composite : full_int_array(input.shape, "int32", input.place)
  no_need_buffer : input

- op : shape64
  doc : The sizes of `input`, as an int64 vector on its place.
  args : (Tensor input)
  output : Tensor(out)
  composite : full_int_array(input.shape, "int64", input.place)
  no_need_buffer : input
