# Ops that only move the pixels and channels of images. They take any dtype.

- op : pixel_shuffle
  doc : Turns each upscale_factor ** 2 channels of "NCHW" or "NHWC" images into squares of pixels.
  args : (Tensor x, int upscale_factor = 1, str data_format = "NCHW")
  output : Tensor(out)
  composite : |
    last = data_format == "NHWC"
    assert last or data_format == "NCHW", f"data_format must be 'NCHW' or 'NHWC', but is '{data_format}'"
    assert x.ndim == 4, f"x must have the 4 axes {data_format}, but has shape {x.shape}"
    r = upscale_factor
    n, c, h, w = [x.shape[0], x.shape[3], *x.shape[1:3]] if last else x.shape
    assert r > 0 and c % (r * r) == 0, f"upscale_factor must be positive and its square divide the {c} channels, but is {r}"
    c = c // (r * r)
    if last:
      out = reshape(transpose(reshape(x, [n, h, w, c, r, r]), [0, 1, 4, 2, 5, 3]), [n, h * r, w * r, c])
    else:
      out = reshape(transpose(reshape(x, [n, c, r, r, h, w]), [0, 1, 4, 2, 5, 3]), [n, c, h * r, w * r])
  through_steps : true
  backward : pixel_shuffle_grad

- backward_op : pixel_shuffle_grad
  forward : pixel_shuffle
  args : (Tensor out_grad, int upscale_factor, str data_format)
  output : Tensor(x_grad)
  composite : |
    x_grad = pixel_unshuffle(out_grad, upscale_factor, data_format)

- op : pixel_unshuffle
  doc : The inverse of pixel_shuffle, which turns squares of pixels into channels.
  args : (Tensor x, int downscale_factor = 1, str data_format = "NCHW")
  output : Tensor(out)
  composite : |
    last = data_format == "NHWC"
    assert last or data_format == "NCHW", f"data_format must be 'NCHW' or 'NHWC', but is '{data_format}'"
    assert x.ndim == 4, f"x must have the 4 axes {data_format}, but has shape {x.shape}"
    r = downscale_factor
    n, c, h, w = [x.shape[0], x.shape[3], *x.shape[1:3]] if last else x.shape
    assert r > 0 and h % r == 0 and w % r == 0, f"downscale_factor must be positive and divide the height {h} and the width {w}, but is {r}"
    h = h // r
    w = w // r
    if last:
      out = reshape(transpose(reshape(x, [n, h, r, w, r, c]), [0, 1, 3, 5, 2, 4]), [n, h, w, c * r * r])
    else:
      out = reshape(transpose(reshape(x, [n, c, h, r, w, r]), [0, 1, 3, 5, 2, 4]), [n, c * r * r, h, w])
  through_steps : true
  backward : pixel_unshuffle_grad

- backward_op : pixel_unshuffle_grad
  forward : pixel_unshuffle
  args : (Tensor out_grad, int downscale_factor, str data_format)
  output : Tensor(x_grad)
  composite : |
    x_grad = pixel_shuffle(out_grad, downscale_factor, data_format)

- op : channel_shuffle
  doc : Cuts the channels of "NCHW" or "NHWC" images into groups, and takes one from each in turn.
  args : (Tensor x, int groups, str data_format = "NCHW")
  output : Tensor(out)
  composite : |
    assert data_format == "NCHW" or data_format == "NHWC", f"data_format must be 'NCHW' or 'NHWC', but is '{data_format}'"
    assert x.ndim == 4, f"x must have the 4 axes {data_format}, but has shape {x.shape}"
    axis = 3 if data_format == "NHWC" else 1
    channels = x.shape[axis]
    assert groups > 0 and channels % groups == 0, f"the {channels} channels cannot form {groups} groups"
    grouped = reshape(x, [prod(x.shape[:axis]), groups, channels // groups, prod(x.shape[axis + 1:])])
    out = reshape(transpose(grouped, [0, 2, 1, 3]), x.shape)
  through_steps : true
  backward : channel_shuffle_grad

- backward_op : channel_shuffle_grad
  forward : channel_shuffle
  args : (Tensor out_grad, int groups, str data_format = "NCHW")
  output : Tensor(x_grad)
  composite : |
    assert out_grad.ndim == 4, f"out_grad must have the 4 axes {data_format}, but has shape {out_grad.shape}"
    channels = out_grad.shape[3 if data_format == "NHWC" else 1]
    assert groups > 0 and channels % groups == 0, f"the {channels} channels cannot form {groups} groups"
    x_grad = channel_shuffle(out_grad, max(channels // groups, 1), data_format)

- op : shuffle_channel
  doc : |
    channel_shuffle for "NCHW" images.

    Paddle's CPU kernel gives other results, as it does not move the whole of each channel.
  args : (Tensor x, int group = 1)
  output : Tensor(out)
  composite : channel_shuffle(x, group)
  through_steps : true
  backward : shuffle_channel_grad

- backward_op : shuffle_channel_grad
  forward : shuffle_channel
  args : (Tensor out_grad, int group = 1)
  output : Tensor(x_grad)
  composite : |
    x_grad = channel_shuffle_grad(out_grad, group)

- op : temporal_shift
  doc : |
    Gives each frame some channels of the frame before it, and as many of the one after.

    The batch of "NCHW" or "NHWC" images holds clips of seg_num frames. The first shift_ratio of the
    channels come from the frame before, and the next shift_ratio from the frame after. They are zero
    beyond the clip. shift_ratio is at most 0.5.
  args : (Tensor x, int seg_num, float shift_ratio = 0.25, str data_format = "NCHW")
  output : Tensor(out)
  composite : |
    assert data_format == "NCHW" or data_format == "NHWC", f"data_format must be 'NCHW' or 'NHWC', but is '{data_format}'"
    assert x.ndim == 4, f"x must have the 4 axes {data_format}, but has shape {x.shape}"
    assert seg_num > 0 and x.shape[0] % seg_num == 0, f"seg_num must be positive and divide the {x.shape[0]} frames, but is {seg_num}"
    assert shift_ratio >= 0 and shift_ratio <= 0.5, f"shift_ratio must be in [0, 0.5], but is {shift_ratio}"
    axis = 4 if data_format == "NHWC" else 2
    clips = reshape(x, [x.shape[0] // seg_num, seg_num, *x.shape[1:]])
    # 0.29 of 100 channels is 29, though the product rounds to just below that.
    shifted = clips.shape[axis] * shift_ratio * (1 + 1e-12)
    first, second = int(shifted), int(2 * shifted)
    earlier, later, same = split(clips, [first, second - first, clips.shape[axis] - second], axis)
    earlier = pad(slice(earlier, [1], [0], [seg_num - 1], [], []), [0, 0, 1, 0] + [0] * 6, 0)
    later = pad(slice(later, [1], [1], [seg_num], [], []), [0, 0, 0, 1] + [0] * 6, 0)
    out = reshape(concat([earlier, later, same], axis), x.shape)
  through_steps : true
  backward : temporal_shift_grad

- backward_op : temporal_shift_grad
  forward : temporal_shift
  args : (Tensor out_grad, int seg_num, float shift_ratio, str data_format)
  output : Tensor(x_grad)
  composite : |
    assert out_grad.ndim == 4, f"out_grad must have the 4 axes {data_format}, but has shape {out_grad.shape}"
    x_grad = flip(temporal_shift(flip(out_grad, [0]), seg_num, shift_ratio, data_format), [0])

- op : pad3d
  doc : |
    Pads volumes with a "constant", or by "reflect", "replicate" or "circular".

    `paddings` is [left, right, top, bottom, front, back], and a negative width cuts the padded volume.
    data_format is "NCDHW" or "NDHWC". A reflection leaves out the edge, so it must be narrower than
    its axis. pad_value is the constant.
  args : (Tensor x, IntArray paddings, str mode = "constant", float pad_value = 0.0, str data_format = "NCDHW")
  output : Tensor(out)
  composite : |
    assert data_format == "NCDHW" or data_format == "NDHWC", f"data_format must be 'NCDHW' or 'NDHWC', but is '{data_format}'"
    assert x.ndim == 5, f"x must have the 5 axes {data_format}, but has shape {x.shape}"
    assert len(paddings) == 6, f"paddings must be [left, right, top, bottom, front, back], but is {paddings}"
    assert mode == "constant" or mode == "reflect" or mode == "replicate" or mode == "circular", (
      f"mode must be 'constant', 'reflect', 'replicate' or 'circular', but is '{mode}'")
    first = 1 if data_format == "NDHWC" else 2
    sides = [0, 0] * first + paddings[4:] + paddings[2:4] + paddings[:2] + [0, 0] * (2 - first)
    assert all([x.shape[i] + sides[2 * i] + sides[2 * i + 1] >= 0 for i in range(5)]), f"paddings {paddings} cut off more than x has, whose shape is {x.shape}"
    widths = [max(side, 0) for side in sides]
    out = x
    if mode == "constant":
      out = pad(x, widths, pad_value)
    else:
      for axis in [i for i in range(5) if widths[2 * i] + widths[2 * i + 1] > 0]:
        size = x.shape[axis]
        before, after = widths[2 * axis:2 * axis + 2]
        assert size > (max(before, after) if mode == "reflect" else 0), f"axis {axis} of x has {size} elements, too few for mode '{mode}' with paddings {paddings}"
        if mode == "reflect":
          head = flip(slice(out, [axis], [1], [before + 1], [], []), [axis])
          tail = flip(slice(out, [axis], [size - 1 - after], [size - 1], [], []), [axis])
        elif mode == "replicate":
          head = expand(slice(out, [axis], [0], [1], [], []), [before if i == axis else -1 for i in range(5)])
          tail = expand(slice(out, [axis], [size - 1], [size], [], []), [after if i == axis else -1 for i in range(5)])
        else:
          laps = (max(before, after) - 1) // size + 1
          circle = out if laps == 1 else tile(out, [laps if i == axis else 1 for i in range(5)])
          head = slice(circle, [axis], [laps * size - before], [laps * size], [], [])
          tail = slice(circle, [axis], [0], [after], [], [])
        out = concat([head, out, tail], axis)
    if min(sides) < 0:
      starts = [max(-sides[2 * i], 0) for i in range(5)]
      out = slice(out, range(5), starts, [out.shape[i] + min(sides[2 * i + 1], 0) for i in range(5)], [], [])
  backward : pad3d_grad

- backward_op : pad3d_grad
  forward : pad3d
  args : (Tensor x, Tensor out_grad, IntArray paddings, str mode, float pad_value, str data_format)
  output : Tensor(x_grad)
  composite : auto
