# Ops that count: evenly spaced numbers, and positions.

- op : linspace
  doc : |
    `number` evenly spaced numbers from `start` to `stop`, both included.

    Each of the three holds one element. For an integer dtype, the ends and then the results are truncated.
  args : (Tensor start, Tensor stop, Tensor number, DataType dtype, Place place)
  output : Tensor(out)
  infer_meta :
    func : SpacedInferMeta
    param : [start, stop, number, start, dtype]
  kernel :
    func : linspace
    param : [start, stop, number, dtype]
    data_type : dtype
    backend : place
  pure : true
  data_transform :
    skip_transform : start, stop, number
  dtypes : integers, floats

- op : logspace
  doc : |
    `base` to the power of `num` evenly spaced numbers from `start` to `stop`.

    Each of the four holds one element. For an integer dtype, the ends and then the results are truncated.
    Paddle then truncates `base` too, which torch does not.
  args : (Tensor start, Tensor stop, Tensor num, Tensor base, DataType dtype, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : SpacedInferMeta
    param : [start, stop, num, base, dtype]
  kernel :
    func : logspace
    param : [start, stop, num, base]
    data_type : dtype
    backend : place
  pure : true
  data_transform :
    skip_transform : start, stop, num, base
  dtypes : integers, floats

- op : tril_indices
  doc : |
    The rows and columns of a matrix's elements on and below a diagonal.

    The result has shape [2, count], in row-major order. Diagonal 0 is the main one, and 1 is above it.
  args : (int rows, int cols, int offset, DataType dtype, Place place = {})
  output : Tensor(out)
  composite : |
    assert rows >= 0 and cols >= 0, f"a matrix cannot have {rows} rows and {cols} columns"
    if dtype not in ("int32", "int64"):
      raise TypeError(f"dtype must be int32 or int64, but is {dtype}")
    # The rows that are not empty grow by one element each, until they are whole.
    first = max(-offset, 0)
    height, shortest = rows - first, min(first + offset + 1, cols)
    if height <= 0 or cols == 0:
      out = zeros([2, 0], dtype, place)
    else:
      growing = min(height, cols - shortest)
      count = growing * shortest + growing * (growing - 1) // 2 + (height - growing) * cols
      marks = zeros([count], "int64", place)
      units = ones([height], "int64", place)
      starts = cumsum(minimum(cumsum(units) + (shortest - 1), cols), exclusive=True)
      row = cumsum(put_along_axis(marks, starts, units, 0)) - 1
      column = cumsum(ones_like(marks), exclusive=True) - gather(starts, row)
      out = cast(stack([row + first, column]), dtype)

- op : triu_indices
  doc : |
    The rows and columns of a matrix's elements on and above a diagonal.

    The result has shape [2, count], in row-major order. Diagonal 0 is the main one, and 1 is above it.
  args : (int row, int col, int offset, DataType dtype, Place place = {})
  output : Tensor(out)
  composite : |
    assert row >= 0 and col >= 0, f"a matrix cannot have {row} rows and {col} columns"
    # Half a turn makes it a lower triangle.
    turned = tril_indices(row, col, col - row - min(max(offset, -row), col), dtype, place)
    out = from_values([2, 1], dtype, [row - 1, col - 1], place) - flip(turned, [1])

- op : sequence_mask
  doc : |
    Adds a last axis, on which the first x elements are one and the rest are zero.

    Its size is `max_len`, or the largest length if that is negative. The shape then depends on the data.
  args : (Tensor x, Scalar(int) max_len, DataType out_dtype)
  output : Tensor(y)
  composite : |
    assert max_len == int(max_len), f"max_len must be a whole number, but is {max_len}"
    lengths = cast(detach(x), "float64" if x.dtype.is_floating else "int64")
    if max_len < 0:
      longest = max(pad(reshape(lengths, [-1]), [0, 1], 0))
      positions = arange(zeros_like(longest), longest, ones_like(longest), "int64", x.place)
    else:
      positions = cumsum(ones([int(max_len)], "int64", x.place), exclusive=True)
    y = cast(positions < unsqueeze(lengths, [-1]), out_dtype)
  zero_grad : x

- op : shard_index
  doc : |
    Each index counted from the start of one shard, or `ignore_value` if it is in another.

    The indices below `index_num` are cut into `nshards` runs of ceil(index_num / nshards). `input` may have
    any shape, where Paddle's needs a last axis of size 1.
  args : (Tensor input, int index_num, int nshards, int shard_id, int ignore_value = -1)
  output : Tensor(out)
  infer_meta :
    func : ShardIndexInferMeta
    param : [input, index_num, nshards, shard_id]
    spmd_rule : ElementwiseInferSpmd
  kernel :
    func : shard_index
  pure : true
  dtypes : int32, int64
