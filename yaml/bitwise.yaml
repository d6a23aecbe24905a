# The bits of integers and bools.

- op : bitwise_and
  doc : x & y, bit by bit, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  formula : x & y
  dtypes : bool, integers
  inplace : (x -> out)

- op : bitwise_or
  doc : x | y, bit by bit, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  formula : x | y
  dtypes : bool, integers
  inplace : (x -> out)

- op : bitwise_xor
  doc : x ^ y, bit by bit, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  formula : x ^ y
  dtypes : bool, integers
  inplace : (x -> out)

- op : bitwise_not
  doc : Flips each bit of an integer, or negates a bool.
  args : (Tensor x)
  output : Tensor(out)
  formula : ~x
  dtypes : bool, integers
  inplace : (x -> out)

- op : bitwise_left_shift
  doc : |
    x << y, with broadcasting.

    A count that is negative, or at least the dtype's width, gives 0. An arithmetic shift to the
    left is the same as a logical one, so both values of `is_arithmetic` give this.
  args : (Tensor x, Tensor y, bool is_arithmetic = true)
  output : Tensor(out)
  formula : x << y
  dtypes : integers
  inplace : (x -> out)

- op : bitwise_right_shift
  doc : |
    x >> y, with broadcasting.

    It shifts in copies of the sign, or zeros without `is_arithmetic`. A count that is negative, or
    at least the dtype's width, shifts every bit out.
  args : (Tensor x, Tensor y, bool is_arithmetic = true)
  output : Tensor(out)
  formula : x >> y if is_arithmetic else logical_right_shift(x, y)
  dtypes : integers
  inplace : (x -> out)
