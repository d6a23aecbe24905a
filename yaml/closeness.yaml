# Numbers that are close to each other.

- op : isclose
  doc : |
    Whether abs(x - y) <= atol + rtol * abs(y), with broadcasting.

    An infinity is close only to itself, and NaN is close to NaN only with `equal_nan`. Integers
    are compared as float32, as in torch. Neither tolerance may be negative.
  args : (Tensor x, Tensor y, Scalar(double) rtol = 1e-5, Scalar(double) atol = 1e-8, bool equal_nan = false)
  output : Tensor(out)
  formula :
    relative : expect(rtol, rtol >= 0, "rtol must be 0 or more")
    absolute : expect(atol, atol >= 0, "atol must be 0 or more")
    is_near : isfinite(x) and isfinite(y) and abs(x - y) <= absolute + relative * abs(y)
    out : x == y or is_near or (equal_nan and isnan(x) and isnan(y))
  promote_integers : true

- op : allclose
  doc : Whether isclose holds for every element.
  args : (Tensor x, Tensor y, Scalar(double) rtol = 1e-5, Scalar(double) atol = 1e-8, bool equal_nan = false)
  output : Tensor(out)
  composite : all(isclose(x, y, rtol, atol, equal_nan))

- op : equal_all
  doc : Whether x and y have the same shape and equal elements.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  composite : all(x == y) if x.shape == y.shape else full([], False, "bool", x.place)

- op : nextafter
  doc : The float that follows x in the direction of y, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  infer_meta :
    func : ElementwiseInferMeta
  kernel :
    func : nextafter
  data_transform :
    support_trans_dtype : x, y
  pure : true
  dtypes : floats
  native_16bit : true
