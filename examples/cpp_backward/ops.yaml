- op : softclip
  doc : Squash x smoothly into (-limit, limit).
  args : (Tensor x, double limit = 1.0)
  output : Tensor(out)
  formula : limit * tanh(x / limit)
  backward : auto
