# Ops that group, count or look up values. None has a gradient.

- op : searchsorted
  doc : |
    For each value, where it would go in a row that is sorted in ascending order.

    That is before equal elements, or after them with `right`. NaN comes last, as in argsort. One row
    serves all the values; with more, `values` has the same leading axes. The order is not checked.
    An integer and a float are compared as float64.
  args : (Tensor sorted_sequence, Tensor values, bool out_int32 = false, bool right = false)
  output : Tensor(out)
  infer_meta :
    func : SearchsortedInferMeta
    param : [sorted_sequence, values, out_int32]
  kernel :
    func : searchsorted
    data_type : sorted_sequence
  data_transform :
    skip_transform : values
  pure : true
  dtypes : all

- op : unique
  doc : |
    The distinct elements of x in ascending order, or its distinct slices along an axis.

    `axis` is empty or holds one axis. `indices` says where each first occurs, `inverse` which of
    them each element or slice of x is, and `counts` how often each occurs. These have one axis and
    that `dtype`, int32 or int64, and are None unless asked for. Every NaN is distinct.
  args : (Tensor x, bool return_index, bool return_inverse, bool return_counts, int[] axis, DataType dtype = DataType::INT64)
  output : Tensor(out), Tensor(indices), Tensor(inverse), Tensor(counts)
  infer_meta :
    func : UniqueInferMeta
  kernel :
    func : unique
    param : [x, return_index, return_inverse, return_counts, axis]
    data_type : x
  optional : indices, inverse, counts
  pure : true
  dtypes : all

- op : unique_consecutive
  doc : |
    The first of each run of equal elements of x, or of equal slices along an axis.

    `index` says which run each element or slice is in, and `counts` how long each run is. The rest
    is as in unique. `dtype` defaults to int64, as Paddle refuses its own default, float32.
  args : (Tensor x, bool return_inverse = false, bool return_counts = false, int[] axis = {}, DataType dtype = DataType::INT64)
  output : Tensor(out), Tensor(index), Tensor(counts)
  infer_meta :
    func : UniqueConsecutiveInferMeta
  kernel :
    func : unique_consecutive
    param : [x, return_inverse, return_counts, axis]
    data_type : x
  optional : index, counts
  pure : true
  dtypes : all

- op : bincount
  doc : |
    How often each of 0, 1, 2 and so on occurs in x, or the sum of its weights.

    The result reaches x's largest element, and has at least `minlength` elements. Counts are int64.
    Sums have the dtype of floating weights, and are float64 for others.
  args : (Tensor x, Tensor weights, Scalar(int) minlength = 0)
  output : Tensor(out)
  infer_meta :
    func : BincountInferMeta
  kernel :
    func : bincount
    data_type : x
  data_transform :
    skip_transform : weights
  optional : weights
  pure : true
  dtypes : integers

- op : histogram
  doc : |
    How many elements fall in each of `bins` equal parts of [min, max].

    A bin holds its lower edge, and the last holds max too. Other elements, and NaNs, are left out.
    If min equals max, the range is that of the elements, which must be finite; a range of one number
    gains 1 on each side. With `weight`, each element counts that much. With `density`, the result
    integrates to 1. Either makes it float32, and else it is int64. For integers, Paddle drops the
    fractions of min and max, and this does not.
  args : (Tensor input, Tensor weight, int64_t bins = 100, float min = 0.0, float max = 0.0, bool density = false)
  output : Tensor(out)
  infer_meta :
    func : HistogramInferMeta
  kernel :
    func : histogram
    data_type : input
  data_transform :
    skip_transform : weight
  optional : weight
  pure : true
  dtypes : integers, floats
