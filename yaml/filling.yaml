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
    rows = max([num_rows])
    columns = rows if num_columns == -1 else max([num_columns])
    assert rows >= 0 and columns >= 0, f"a matrix cannot have {rows} rows and {columns} columns"
    count = min(rows, columns)
    # In rows that are one element longer, the diagonal is the first column.
    longer = pad(ones([count, 1], dtype, place), [0, rows - count, 0, columns], 0)
    out = reshape(slice(reshape(longer, [-1]), [0], [0], [rows * columns], [], []), [rows, columns])
