# Comparisons, truth values and selection.

- op : equal
  doc : x == y, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  formula : x == y
  dtypes : all
  inplace : (x -> out)

- op : not_equal
  doc : x != y, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  formula : x != y
  dtypes : all
  inplace : (x -> out)

- op : less_than
  doc : x < y, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  formula : x < y
  dtypes : all
  inplace : (x -> out)

- op : less_equal
  doc : x <= y, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  formula : x <= y
  dtypes : all
  inplace : (x -> out)

- op : greater_than
  doc : x > y, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  formula : x > y
  dtypes : all
  inplace : (x -> out)

- op : greater_equal
  doc : x >= y, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  formula : x >= y
  dtypes : all
  inplace : (x -> out)

- op : logical_and
  doc : Whether both are nonzero.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  formula : x and y
  dtypes : all
  inplace : (x -> out)

- op : logical_or
  doc : Whether either is nonzero.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  formula : x or y
  dtypes : all
  inplace : (x -> out)

- op : logical_xor
  doc : Whether exactly one is nonzero.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  formula : (x or y) and not (x and y)
  dtypes : all
  inplace : (x -> out)

- op : logical_not
  doc : Whether x is zero.
  args : (Tensor x)
  output : Tensor(out)
  formula : not x
  dtypes : all
  inplace : (x -> out)

- op : isnan
  doc : Whether x is NaN.
  args : (Tensor x)
  output : Tensor(out)
  formula : isnan(x)
  dtypes : all

- op : isinf
  doc : Whether x is an infinity.
  args : (Tensor x)
  output : Tensor(out)
  formula : isinf(x)
  dtypes : all

- op : isfinite
  doc : Whether x is neither NaN nor an infinity.
  args : (Tensor x)
  output : Tensor(out)
  formula : isfinite(x)
  dtypes : all

- op : where
  doc : x where the condition holds and y elsewhere, with broadcasting.
  args : (Tensor condition, Tensor x, Tensor y)
  output : Tensor(out)
  formula : x if condition else y
  dtypes : all
  inplace : (x -> out)
  backward : auto
