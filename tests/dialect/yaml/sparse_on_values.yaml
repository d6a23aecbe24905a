- op : bend
  on_values : bend

- op : stretch
  doc : Stretches what is stored.
  args : (Tensor input, int times = 3)
  on_values : stretch

- op : grow
  on_values : grow

- op : is_large
  on_values : is_large

- op : cosine
  on_values : cos
