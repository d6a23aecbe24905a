- op : triple
  args : (Tensor x)
  output : Tensor(out)
  formula : 3 * x
  dtypes : float32, float64

- op : same
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  formula : x == y
  dtypes : float32, bool
  inplace : (x -> out)

- op : scale_all
  args : (Tensor[] x, Tensor w)
  output : Tensor[](out)
  formula : x * w
  dtypes : float32
  inplace : (x -> out)
  backward : auto
