- op : softclip
  args : (Tensor x, double limit = 1.0)
  output : Tensor(out)
  formula : limit * tanh(x / limit)
  backward : auto
