# Losses that add up every alignment of a sequence of labels with a longer one of frames. Each kernel
# finds the gradient as it goes, and saves that. What lies beyond a sequence's length is not read.

- op : warpctc
  doc : |
    The CTC loss of each sequence of labels, from logits of [frames, batch, classes].

    The softmax over the classes is part of the op. `label` is [batch, labels], and may not hold `blank`.
    A length that is None is the whole axis. `norm_by_times` divides each sequence's gradient by its
    number of frames, and leaves the loss as it is. Labels that cannot fit their frames give inf, as
    in torch, where Paddle gives 0. Their gradient is zero.
  args : (Tensor logits, Tensor label, Tensor logits_length, Tensor labels_length, int blank = 0, bool norm_by_times = false)
  output : Tensor(loss), Tensor(warpctcgrad)
  shapes : logits[t, b, v], label[b, l] in v, logits_length[b] in t, labels_length[b] in l, loss[b, 1], warpctcgrad[t, b, v]
  kernel :
    func : warpctc
    param : [logits, label, logits_length, labels_length, blank]
    data_type : logits
  pure : true
  dtypes : floats
  optional : logits_length, labels_length
  intermediate : warpctcgrad
  autocast : float32
  backward : warpctc_grad

- backward_op : warpctc_grad
  forward : warpctc
  args : (Tensor logits, Tensor logits_length, Tensor warpctcgrad, Tensor loss_grad, int blank, bool norm_by_times)
  output : Tensor(logits_grad)
  composite : |
    if logits.ndim != 3 or warpctcgrad.shape != logits.shape:
      raise ValueError(f"logits and warpctcgrad must have the same 3 axes, but are {logits.shape} and {warpctcgrad.shape}")
    frames, batch, _ = logits.shape
    assert loss_grad.shape == [batch, 1], f"loss_grad must have shape {[batch, 1]}, but has {loss_grad.shape}"
    if norm_by_times and logits_length is None:
      loss_grad = loss_grad / max(frames, 1)
    elif norm_by_times:
      loss_grad = loss_grad / reshape(maximum(logits_length, 1), [batch, 1])
    logits_grad = warpctcgrad * loss_grad
  optional : logits_length
  no_need_buffer : logits
  inexact : true
  output_grads : warpctc_through_gradient(logits, label, logits_length, labels_length, warpctcgrad_grad, blank, logits_grad)

- op : warprnnt
  doc : |
    The RNN-T loss of each sequence of labels, from log-probabilities.

    `input` is [batch, frames, labels + 1, classes]. As in Paddle on the CPU, it is not normalised here, so
    call `log_softmax` first. `label` is [batch, labels], and may not hold `blank`. FastEmit multiplies the
    gradient at the labels by 1 + fastemit_lambda, and leaves the loss as it is.
  args : (Tensor input, Tensor label, Tensor input_lengths, Tensor label_lengths, int blank = 0, float fastemit_lambda = 0.0)
  output : Tensor(loss), Tensor(warprnntgrad)
  shapes : input[b, t, u, v], label[b, l] in v, input_lengths[b] in t, label_lengths[b] in l, loss[b], warprnntgrad[b, t, u, v], u = l + 1
  kernel :
    func : warprnnt
    data_type : input
  pure : true
  dtypes : floats
  intermediate : warprnntgrad
  autocast : float32
  backward : warprnnt_grad

- backward_op : warprnnt_grad
  forward : warprnnt
  args : (Tensor input, Tensor input_lengths, Tensor warprnntgrad, Tensor loss_grad, int blank, float fastemit_lambda)
  output : Tensor(input_grad)
  composite : |
    if input.ndim != 4 or warprnntgrad.shape != input.shape:
      raise ValueError(f"input and warprnntgrad must have the same 4 axes, but are {input.shape} and {warprnntgrad.shape}")
    assert loss_grad.shape == input.shape[:1], f"loss_grad must have shape {input.shape[:1]}, but has {loss_grad.shape}"
    input_grad = warprnntgrad * unsqueeze(loss_grad, [1, 2, 3])
  no_need_buffer : input
  inexact : true
  output_grads : warprnnt_through_gradient(input, label, input_lengths, label_lengths, warprnntgrad_grad, blank, fastemit_lambda, input_grad)

# The kernels' gradients once more, in steps. Only the higher orders run these.

- op : path_posterior
  doc : |
    The probability of each move, among the paths through a row of states.

    `weights` is [steps, moves, batch, states], and holds the logarithm of the weight of arriving in state s
    from s - move. A path starts in state 0, and stops where the bools `ends`, of [batch, states], allow.
    Its weight is the product of its moves'. If there is no path, the result is zero.
  args : (Tensor weights, Tensor ends)
  output : Tensor(out)
  composite : |
    if not weights.dtype.is_floating or ends.dtype != "bool":
      raise TypeError(f"weights must be floating and ends bool, but they are {weights.dtype} and {ends.dtype}")
    if weights.ndim != 4 or ends.shape != weights.shape[2:]:
      raise ValueError(f"weights must have 4 axes and ends the last 2, but they are {weights.shape} and {ends.shape}")
    _, moves, batch, states = weights.shape
    out = weights
    if weights.size > 0:
      # With -inf, a state that no path reaches would give NaN.
      never = -1e30
      wide = promote(weights.dtype, "float32")
      reach = pad(full([batch, 1], 0, wide, weights.place), [0, 0, 0, states - 1], never)
      choices = [weights][:0]
      for step in unstack(maximum(cast(weights, wide), never)):
        before = pad(reach, [0, 0, moves - 1, 0], never)
        arrivals = step + stack([slice(before, [1], [start], [start + states], [], []) for start in range(moves - 1, -1, -1)])
        reach = logsumexp(arrivals, [0])
        choices = [softmax(arrivals, 0), *choices]
      reach = where(ends, reach, never)
      shares = where(all(reach < never / 2, [1], True), 0, softmax(reach, 1))
      taken = [weights][:0]
      for choice in choices:
        taken = [choice * shares, *taken]
        after = pad(taken[0], [0, 0, 0, 0, 0, moves - 1], 0)
        shares = add_n([slice(after, [0, 2], [by, by], [by + 1, by + states], [], [0]) for by in range(moves)])
      out = cast(stack(taken), weights.dtype)
  autocast : float32
  backward : auto

- op : ctc_gradient
  doc : The gradient of `warpctc` by its logits, in steps that can be differentiated.
  args : (Tensor logits, Tensor label, Tensor logits_length, Tensor labels_length, int blank = 0)
  output : Tensor(out)
  optional : logits_length, labels_length
  composite : |
    # This checks the arguments.
    loss = warpctc(detach(logits), label, logits_length, labels_length, blank)
    frames, batch, _ = logits.shape
    most = label.shape[1]
    states = 2 * most + 1
    frame, move, state = [cumsum(full([size], 1, "int64", logits.place), exclusive=True) for size in [frames, 3, states]]
    frame, move = [unsqueeze(each, [1, 2]) for each in [frame, move]]
    length = full([batch, 1], frames, "int64", logits.place) if logits_length is None else unsqueeze(logits_length, [1])
    last = 2 * (full([batch, 1], most, "int64", logits.place) if labels_length is None else unsqueeze(labels_length, [1]))
    is_live = logical_and(frame < length, loss != inf)
    scores = log_softmax(where(is_live, logits, 0), 2)

    text = pad(reshape(pad(unsqueeze(label, [2]), [0, 0, 0, 0, 1, 0], blank), [batch, 2 * most]), [0, 0, 0, 1], blank)
    text = where(state <= last, text, blank)
    can_move = logical_or(move < 2, text != slice(pad(text, [0, 0, 2, 0], blank), [1], [0], [states], [], []))
    index = expand(text, [frames, batch, states])
    emitted = where(can_move, unsqueeze(take_along_axis(scores, index, 2), [1]), -inf)
    standing = log(cast(move == 0, logits.dtype))
    posterior = path_posterior(where(unsqueeze(is_live, [1]), emitted, standing), logical_and(last - 1 <= state, state <= last))
    out = where(is_live, put_along_axis(exp(scores), index, -sum(posterior, [1]), 2, "add"), 0)
  autocast : float32
  backward : auto

- op : rnnt_gradient
  doc : The gradient of `warprnnt` by its input, in steps that can be differentiated.
  args : (Tensor input, Tensor label, Tensor input_lengths, Tensor label_lengths, int blank = 0, float fastemit_lambda = 0.0)
  output : Tensor(out)
  composite : |
    # This checks the arguments.
    loss = warprnnt(detach(input), label, input_lengths, label_lengths, blank, fastemit_lambda)
    batch, frames, states, classes = input.shape
    out = input
    if input.size > 0:
      # These broadcast to [steps, moves, batch, states].
      step, move, state = [cumsum(full([size], 1, "int64", input.place), exclusive=True) for size in [frames + states - 1, 2, states]]
      step = unsqueeze(step, [1, 2, 3])
      move = unsqueeze(move, [1, 2])
      length, last, loss = [unsqueeze(each, [1]) for each in [input_lengths, label_lengths, loss]]
      source = state - move
      frame = step - source
      can_move = logical_and(logical_and(minimum(frame, source) >= 0, frame < length), logical_and(state <= last, loss != inf))
      row = reshape(cumsum(full([batch], frames, "int64", input.place), exclusive=True), [batch, 1]) + frame
      index = (row * states + source) * classes + where(move == 0, blank, pad(label, [0, 0, 1, 0], blank))
      index = reshape(where(can_move, index, 0), [-1])
      scores = reshape(gather(reshape(input, [-1]), index), can_move.shape)
      standing = log(cast(logical_and(step >= length + last, move == 0), input.dtype))
      posterior = where(can_move, path_posterior(where(can_move, scores, standing), state == last), 0)
      terms = reshape(where(move == 0, posterior, posterior * (1 + fastemit_lambda)), [-1])
      out = reshape(put_along_axis(full([input.size], 0, input.dtype, input.place), index, -terms, 0, "add"), input.shape)
  autocast : float32
  backward : auto
