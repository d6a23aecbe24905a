# Division that rounds down.

- op : remainder
  doc : |
    x % y, with broadcasting. It has the sign of y, as in Python.

    For integers, a zero in y raises ValueError on the CPU, and gives 0 on other devices.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  formula : x % y
  dtypes : integers, floats
  inplace : (x -> out)
  backward : auto

- op : floor_divide
  doc : |
    x // y, with broadcasting. It rounds down, as in Python.

    For integers, a zero in y raises ValueError on the CPU, and gives 0 on other devices. The
    lowest integer over -1 wraps to itself. Like `floor` it has a gradient of zero, where Paddle's
    has none.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  formula : x // y
  dtypes : integers, floats
  inplace : (x -> out)
  backward : auto
