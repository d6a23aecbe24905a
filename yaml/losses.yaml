# Losses. As in Paddle, their gradient functions give no gradient for labels or weights.

- op : bce_loss
  doc : |
    The cross entropy of each probability in `input` with its label.

    Each logarithm is at least -100, and the gradient's divisor at least 1e-12, as in torch. The two
    tensors broadcast. An `input` outside [0, 1] gives NaN.
  args : (Tensor input, Tensor label)
  output : Tensor(out)
  formula : -label * max(log(input), -100) - (1 - label) * max(log1p(-input), -100)
  inplace : (input -> out)
  autocast : float32
  backward : bce_loss_grad

- backward_op : bce_loss_grad
  forward : bce_loss
  args : (Tensor input, Tensor label, Tensor out_grad)
  output : Tensor(input_grad)
  formula : out_grad * ((input - label) / max((1 - input) * input, 1e-12))

- op : log_loss
  doc : |
    The cross entropy of each probability with its label, with `epsilon` in both logs.

    That is -label * log(input + epsilon) - (1 - label) * log(1 - input + epsilon). The two tensors
    broadcast.
  args : (Tensor input, Tensor label, float epsilon)
  output : Tensor(out)
  formula : -label * log(input + epsilon) - (1 - label) * log((1 - input) + epsilon)
  autocast : float32
  backward : log_loss_grad

- backward_op : log_loss_grad
  forward : log_loss
  args : (Tensor input, Tensor label, Tensor out_grad, float epsilon)
  output : Tensor(input_grad)
  formula : out_grad * ((1 - label) / ((1 - input) + epsilon) - label / (input + epsilon))

- op : hinge_loss
  doc : |
    max(0, 1 - logits * (2 * labels - 1)), for labels of 0 or 1.

    The two tensors broadcast.
  args : (Tensor logits, Tensor labels)
  output : Tensor(loss)
  formula : max(1 - logits * (2 * labels - 1), 0)
  backward : hinge_loss_grad

- backward_op : hinge_loss_grad
  forward : hinge_loss
  args : (Tensor logits, Tensor labels, Tensor loss_grad)
  output : Tensor(logits_grad)
  formula : 0 if logits * (2 * labels - 1) >= 1 else loss_grad * (1 - 2 * labels)

- op : huber
  doc : x * x / 2 within `delta` of zero, and the tangent to that beyond.
  args : (Tensor x, float delta = 1.0)
  output : Tensor(out)
  formula : 0.5 * x * x if abs(x) <= delta else delta * (abs(x) - 0.5 * delta)
  backward : huber_grad

- backward_op : huber_grad
  forward : huber
  args : (Tensor x, Tensor out_grad, float delta)
  output : Tensor(x_grad)
  formula : out_grad * clamp(x, -delta, delta)

- op : huber_loss
  doc : |
    The `huber` function of `label - input`, which is the `residual`.

    The two have one shape, and `delta` is at least 0.
  args : (Tensor input, Tensor label, float delta)
  output : Tensor(out), Tensor(residual)
  composite : |
    assert label.shape == input.shape, f"label must have shape {input.shape}, but has {label.shape}"
    assert delta >= 0, f"delta must be at least 0, but is {delta}"
    residual = label - input
    if residual.dtype == "float16":
      # The difference can overflow where the loss does not.
      out = cast(huber(cast(label, "float32") - cast(input, "float32"), delta), "float16")
    else:
      out = huber(residual, delta)
  intermediate : residual
  through_steps : true
  backward : huber_loss_grad

- backward_op : huber_loss_grad
  forward : huber_loss
  args : (Tensor residual, Tensor out_grad, float delta)
  output : Tensor(input_grad), Tensor(label_grad)
  composite : |
    assert out_grad.shape == residual.shape, f"out_grad must have shape {residual.shape}, but has {out_grad.shape}"
    label_grad = huber_grad(residual, out_grad, delta)
    input_grad = -label_grad
  output_grads : huber_loss_through_residual(residual_grad, input_grad, label_grad)

- op : identity_loss
  doc : |
    The sum of x if `reduction` is 0, its mean if that is 1, and a copy if it is 2.

    In place, the result must have the shape of x.
  args : (Tensor x, int reduction = 1)
  output : Tensor(out)
  composite : |
    assert 0 <= reduction <= 2, f"reduction must be 0 (sum), 1 (mean) or 2 (none), but is {reduction}"
    out = sum(x) if reduction == 0 else mean(x) if reduction == 1 else x
  inplace : (x -> out)
  backward : auto

- op : relative_entropy
  doc : |
    label * (log(label) - x), for log-probabilities x, and 0 where label is not positive.

    With `log_target`, `label` holds logarithms too.
  args : (Tensor x, Tensor label, bool log_target = false)
  output : Tensor(out)
  formula : exp(label) * (label - x) if log_target else 0 if label <= 0 else label * (log(label) - x)
  autocast : float32
  backward : auto

- op : kldiv_loss
  doc : |
    The Kullback-Leibler divergence of `label` from the log-probabilities x.

    Its terms are those of `relative_entropy`. `reduction` is "none", "sum", "mean", or "batchmean",
    which divides the sum by the size of the first axis.
  args : (Tensor x, Tensor label, str reduction = "mean", bool log_target = false)
  output : Tensor(out)
  composite : |
    assert label.shape == x.shape, f"label must have shape {x.shape}, but has {label.shape}"
    if reduction not in ["none", "sum", "mean", "batchmean"]:
      raise ValueError(f"reduction must be 'none', 'sum', 'mean' or 'batchmean', but is '{reduction}'")
    out = relative_entropy(x, label, log_target)
    if reduction == "batchmean" and x.ndim > 1:
      out = sum(out, range(1, x.ndim))
    if reduction != "none":
      out = sum(out) if reduction == "sum" else mean(out)
  autocast : float32
  backward : kldiv_loss_grad

- backward_op : kldiv_loss_grad
  forward : kldiv_loss
  args : (Tensor x, Tensor label, Tensor out_grad, str reduction, bool log_target)
  output : Tensor(x_grad)
  composite : auto

- op : label_smooth
  doc : |
    (1 - epsilon) * label + epsilon * prior_dist, for classes on the last axis.

    `prior_dist` has one element for each class. Without it, the classes are equally likely.
  args : (Tensor label, Tensor prior_dist, float epsilon = 0.0)
  output : Tensor(out)
  optional : prior_dist
  composite : |
    if not label.dtype.is_floating:
      raise TypeError(f"label must be floating, but is {label.dtype}")
    assert label.ndim > 0, "label needs an axis of classes"
    classes = label.shape[-1]
    if prior_dist is None:
      out = scale(label, 1 - epsilon, epsilon / max(classes, 1))
    else:
      if prior_dist.size != classes:
        raise ValueError(f"prior_dist must hold {classes} classes, but has shape {prior_dist.shape}")
      out = label * (1 - epsilon) + reshape(prior_dist, [classes]) * epsilon
  through_steps : true
  backward : label_smooth_grad

- backward_op : label_smooth_grad
  forward : label_smooth
  args : (Tensor out_grad, float epsilon)
  output : Tensor(label_grad)
  composite : label_grad = out_grad * (1 - epsilon)

- op : checked_indices
  doc : |
    The indices x as int64, if all are in [0, count). Otherwise it raises IndexError.

    The error calls them `name`. This lets a composite check its labels, as its tests cannot read a tensor.
  args : (Tensor x, int64_t count, str name = "x")
  output : Tensor(out)
  infer_meta :
    func : CheckedIndicesInferMeta
    param : [x, name]
  kernel :
    func : checked_indices
  pure : true
  dtypes : int32, int64

- op : nll_loss
  doc : |
    Minus the log-probability that `input` gives each label, times that class's weight.

    `input` has the classes on axis 1, and `label` has its other axes. A label of `ignore_index`
    counts for nothing. `reduction` is "none", "sum", or "mean", which divides by `total_weight`, the sum
    of the labels' weights, unless that is zero. With "none", `total_weight` is zero.
  args : (Tensor input, Tensor label, Tensor weight, int64_t ignore_index = -100, str reduction = "mean")
  output : Tensor(out), Tensor(total_weight)
  optional : weight
  composite : |
    if not input.dtype.is_floating:
      raise TypeError(f"input must be floating, but is {input.dtype}")
    if label.dtype not in ["int32", "int64"]:
      raise TypeError(f"label must be int32 or int64, but is {label.dtype}")
    assert reduction in ["none", "sum", "mean"], f"reduction must be 'none', 'sum' or 'mean', but is '{reduction}'"
    assert input.ndim >= 2, f"input needs axes of samples and classes, but has shape {input.shape}"
    samples = [input.shape[0], *input.shape[2:]]
    classes = input.shape[1]
    assert label.shape == samples, f"label must have shape {samples}, but has {label.shape}"
    wide = promote(input.dtype, "float32")
    counted = label != ignore_index
    index = checked_indices(where(counted, label, 0), classes, "label")
    terms = where(counted, reshape(take_along_axis(input, unsqueeze(index, [1]), 1), samples), 0)
    if input.dtype != wide:
      terms = cast(terms, wide)
    if weight is None:
      shares = counted
    else:
      assert weight.shape == [classes], f"weight must have shape {[classes]}, but has {weight.shape}"
      shares = where(counted, reshape(gather(weight, reshape(index, [index.size])), samples), 0)
      terms = terms * shares
    if reduction == "none":
      total_weight = full([], 0, wide, input.place)
    else:
      total_weight = sum(shares, [], wide)
      terms = sum(terms)
      if reduction == "mean":
        terms = terms / (maximum(total_weight, 1) if weight is None else where(total_weight == 0, 1, total_weight))
    out = -terms
    if out.dtype != input.dtype:
      out, total_weight = [cast(each, input.dtype) for each in [out, total_weight]]
  autocast : float32
  backward : nll_loss_grad

- backward_op : nll_loss_grad
  forward : nll_loss
  args : (Tensor input, Tensor label, Tensor weight, Tensor total_weight, Tensor out_grad, int64_t ignore_index, str reduction)
  output : Tensor(input_grad)
  optional : weight
  composite : auto

- op : logistic_loss
  doc : |
    The cross entropy of sigmoid(x) with `label`, and 0 where that is `ignore_index`.

    With `pos_weight` it is (1 - label) * x - pos_weight * log(sigmoid(x)). So to weigh the positive
    term by p, pass 1 + (p - 1) * label. The tensors broadcast.
  args : (Tensor x, Tensor label, Tensor pos_weight, int ignore_index = -100)
  output : Tensor(out)
  formula :
    positive : label if pos_weight is None else pos_weight - (1 - label)
    out : 0 if label == ignore_index else (1 - label) * log(1 + exp(x)) + positive * log(1 + exp(-x))
  optional : pos_weight
  autocast : float32
  backward : auto

- op : sigmoid_cross_entropy_with_logits
  doc : |
    `logistic_loss`, which `normalize` divides by the number of labels that count.

    `label` has the shape of x, and `pos_weight` broadcasts to it. Only a label that equals
    `ignore_index` is ignored, where Paddle first drops its fraction.
  args : (Tensor x, Tensor label, Tensor pos_weight, bool normalize = false, int ignore_index = -100)
  output : Tensor(out)
  optional : pos_weight
  composite : |
    assert label.shape == x.shape, f"label must have shape {x.shape}, but has {label.shape}"
    out = logistic_loss(x, label, pos_weight, ignore_index)
    assert out.shape == x.shape, f"pos_weight must broadcast to {x.shape}, but has shape {pos_weight.shape}"
    if normalize:
      count = sum(label != ignore_index, [], promote(out.dtype, "float32"))
      out = cast(out / maximum(count, 1), out.dtype)
  inplace : (x -> out)
  autocast : float32
  backward : sigmoid_cross_entropy_with_logits_grad

- backward_op : sigmoid_cross_entropy_with_logits_grad
  forward : sigmoid_cross_entropy_with_logits
  args : (Tensor x, Tensor label, Tensor pos_weight, Tensor out_grad, bool normalize, int ignore_index)
  output : Tensor(x_grad)
  optional : pos_weight
  composite : auto

- op : margin_cross_entropy
  doc : |
    Softmax and cross entropy of scaled cosines, with a margin at the label (ArcFace).

    `logits` is [samples, classes], and `label` is [samples] or [samples, 1]. The label's cos(t) becomes
    cos(margin1 * t + margin2) - margin3, and then all are multiplied by `scale`. As in Paddle, `softmax`
    is returned whatever `return_softmax` says. The classes cannot be split, so `nranks` must be 1
    and `rank` 0, for which every `ring_id` gives the same.
  args : (Tensor logits, Tensor label, bool return_softmax = false, int ring_id = 0, int rank = 0, int nranks = 1, float margin1 = 1.0, float margin2 = 0.5, float margin3 = 0.0, float scale = 64.0)
  output : Tensor(softmax), Tensor(loss)
  composite : |
    if nranks != 1 or rank != 0:
      raise NotImplementedError(f"only rank 0 of 1 is supported, not rank {rank} of {nranks}")
    if not logits.dtype.is_floating:
      raise TypeError(f"logits must be floating, but is {logits.dtype}")
    assert logits.ndim == 2, f"logits must be [samples, classes], but has shape {logits.shape}"
    samples, classes = logits.shape
    if label.shape != [samples] and label.shape != [samples, 1]:
      raise ValueError(f"label must have shape {[samples]} or {[samples, 1]}, but has {label.shape}")
    index = checked_indices(reshape(label, [samples, 1]), classes, "label")
    wide = promote(logits.dtype, "float32")
    cosines = logits if logits.dtype == wide else cast(logits, wide)
    target = take_along_axis(cosines, index, 1)
    if margin1 != 1 or margin2 != 0:
      target = cos(margin1 * acos(target) + margin2)
    scores = put_along_axis(cosines * scale, index, (target - margin3) * scale, 1)
    softmax, loss = cross_entropy_with_softmax(scores, index)
    if logits.dtype != wide:
      softmax = cast(softmax, logits.dtype)
      loss = cast(loss, logits.dtype)
  autocast : float32
  backward : margin_cross_entropy_grad

- backward_op : margin_cross_entropy_grad
  forward : margin_cross_entropy
  args : (Tensor logits, Tensor label, Tensor softmax, Tensor loss_grad, bool return_softmax, int ring_id, int rank, int nranks, float margin1, float margin2, float margin3, float scale)
  output : Tensor(logits_grad)
  composite : auto

- op : hsigmoid_loss
  doc : |
    Hierarchical softmax: the logistic losses along each label's path through a tree.

    x is [samples, features]. `w` has a row and `bias` an element for each inner node. By default the
    tree is the complete binary one with `num_classes` leaves. Otherwise `path` lists each sample's nodes,
    up to the first negative one, `code` says which way it turns, and neither `label` nor `num_classes`
    is used. With `is_sparse`, the gradient of `w` is SelectedRows.

    `pre_out` is the softplus of each node's score, and `w_out` is None. As in Paddle, a path that is
    shorter than the others adds log(2) for each missing node. Unlike there, scores are not clipped at 40.
  args : (Tensor x, Tensor label, Tensor w, Tensor bias, Tensor path, Tensor code, int num_classes, bool is_sparse)
  output : Tensor(out), Tensor(pre_out), Tensor(w_out)
  optional : path, code, bias, w_out
  composite : |
    if not (x.dtype.is_floating and w.dtype.is_floating):
      raise TypeError(f"x and w must be floating, but are {x.dtype} and {w.dtype}")
    if x.ndim != 2 or w.ndim != 2 or x.shape[1] != w.shape[1]:
      raise ValueError(f"x and w must be matrices of one width, but have shapes {x.shape} and {w.shape}")
    samples = x.shape[0]
    nodes = w.shape[0]
    if label.shape != [samples] and label.shape != [samples, 1]:
      raise ValueError(f"label must have shape {[samples]} or {[samples, 1]}, but has {label.shape}")
    assert (path is None) == (code is None), "path and code must be given together"
    if path is None:
      assert num_classes >= 2, f"num_classes must be at least 2, but is {num_classes}"
      assert nodes >= num_classes - 1, f"w needs {num_classes - 1} rows, but has {nodes}"
      # Counting from 1 at the root, node n has the children 2n and 2n + 1, and the leaves come last.
      leaf = checked_indices(reshape(label, [samples, 1]), num_classes, "label") + num_classes
      child = leaf // stack([full([], 2 ** up, "int64", x.place) for up in range(31) if 2 ** up < num_classes])
      taken = child > 1
      path = child // 2 - 1
      code = child % 2
    else:
      if path.dtype not in ["int32", "int64"] or code.dtype not in ["int32", "int64"]:
        raise TypeError(f"path and code must be int32 or int64, but are {path.dtype} and {code.dtype}")
      if path.ndim != 2 or path.shape[0] != samples or code.shape != path.shape:
        raise ValueError(f"path and code must be [{samples}, depth], but have shapes {path.shape} and {code.shape}")
      taken = cumsum(path < 0, 1) == 0
    index = checked_indices(where(taken, path, 0), nodes, "path")
    scores = reshape(matmul(embedding(index, w, -1, is_sparse), unsqueeze(x, [2])), index.shape)
    if bias is not None:
      assert bias.size == nodes, f"bias must hold {nodes} nodes, but has shape {bias.shape}"
      scores = scores + reshape(embedding(index, reshape(bias, [nodes, 1])), index.shape)
    scores = where(taken, scores, 0)
    out = sum(logistic_loss(scores, cast(code != 0, scores.dtype)), [1], keepdim=True)
    pre_out = softplus(scores, 1, 40)
    w_out = None
  backward : hsigmoid_loss_grad

- backward_op : hsigmoid_loss_grad
  forward : hsigmoid_loss
  args : (Tensor x, Tensor w, Tensor label, Tensor path, Tensor code, Tensor bias, Tensor pre_out, Tensor out_grad, int num_classes, bool is_sparse)
  output : Tensor(x_grad), Tensor(w_grad), Tensor(bias_grad)
  optional : path, code, bias, bias_grad
  composite : auto
