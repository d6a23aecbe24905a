# The loss of a detector. Boxes are (x, y, width, height) about their centre, as shares of the image.

- op : yolo_loss
  doc : |
    YOLOv3's loss for each image: of the boxes, their classes, and each cell's objectness.

    x is [images, len(anchor_mask) * (5 + class_num), side, side]. `gt_box` is [images, boxes, 4], where a box
    under 1e-6 wide or high is padding. `gt_label` and the weights `gt_score` are [images, boxes]. `anchors`
    holds widths and heights in pixels, of which a cell has `downsample_ratio`.

    A box belongs to the anchor whose shape is most like its own. If `anchor_mask` has that anchor, the box
    counts at its centre's cell, which must be in the image. Other predictions should have no object, unless
    their intersection over union with some box is above `ignore_thresh`. For that test alone, `scale_x_y`
    stretches their offsets from the cell's middle. `use_label_smooth` moves the classes' targets in
    by 1 / max(class_num, 40).

    `objectness_mask` is the box's score where there is one, -1 where a prediction is ignored, and otherwise 0.
    `gt_match_mask` is each box's position in `anchor_mask`, or -1. Where several boxes count at one
    prediction, their gradients add up; Paddle keeps only the last.
  args : (Tensor x, Tensor gt_box, Tensor gt_label, Tensor gt_score, int[] anchors = {}, int[] anchor_mask = {}, int class_num = 1, float ignore_thresh = 0.7, int downsample_ratio = 32, bool use_label_smooth = true, float scale_x_y = 1.0)
  output : Tensor(loss), Tensor(objectness_mask), Tensor(gt_match_mask)
  optional : gt_score
  intermediate : objectness_mask, gt_match_mask
  composite : |
    if not (x.dtype.is_floating and gt_box.dtype.is_floating):
      raise TypeError(f"x and gt_box must be floating, but are {x.dtype} and {gt_box.dtype}")
    if gt_label.dtype not in ["int32", "int64"]:
      raise TypeError(f"gt_label must be int32 or int64, but is {gt_label.dtype}")
    if not anchors or len(anchors) % 2 != 0 or min(anchors) <= 0:
      raise ValueError(f"anchors must be pairs of positive sizes, but is {anchors}")
    if not anchor_mask or min(anchor_mask) < 0 or max(anchor_mask) >= len(anchors) // 2:
      raise ValueError(f"anchor_mask must pick from {len(anchors) // 2} anchors, but is {anchor_mask}")
    assert class_num > 0 and downsample_ratio > 0, "class_num and downsample_ratio must be positive"
    slots = len(anchor_mask)
    fields = 5 + class_num
    if x.ndim != 4 or x.shape[1] != slots * fields or x.shape[2] != x.shape[3] or x.shape[2] == 0:
      raise ValueError(f"x must be [images, {slots * fields}, side, side], but has shape {x.shape}")
    images, _, side, _ = x.shape
    if gt_box.ndim != 3 or gt_box.shape[0] != images or gt_box.shape[2] != 4:
      raise ValueError(f"gt_box must be [{images}, boxes, 4], but has shape {gt_box.shape}")
    boxes = gt_box.shape[1]
    assert gt_label.shape == [images, boxes], f"gt_label must have shape {[images, boxes]}, but has {gt_label.shape}"
    wide = promote(x.dtype, "float32")
    if gt_score is None:
      gt_score = full([images, boxes], 1, wide, x.place)
    assert gt_score.shape == [images, boxes], f"gt_score must have shape {[images, boxes]}, but has {gt_score.shape}"

    cells = side * side
    grid = reshape(x if x.dtype == wide else cast(x, wide), [images, slots, fields, cells])
    shapes = reshape(stack([full([], size / (downsample_ratio * side), wide, x.place) for size in anchors]), [-1, 2])
    chosen = stack([full([], anchor, "int64", x.place) for anchor in anchor_mask])
    centre, extent = split(cast(gt_box, wide), [2, 2], 2)
    is_box = logical_not(any(extent < 1e-6, [2], True))
    centre = where(is_box, centre, 0)
    extent = where(is_box, extent, 1)
    area = prod(extent, [2], True, False)

    # Each prediction's overlap with each box, as [images, boxes, slots, cells].
    column = cumsum(full([side, side], 1, wide, x.place), 1, exclusive=True)
    corner = reshape(stack([column, transpose(column, [1, 0])]), [2, cells])
    offset, growth = split(slice(detach(grid), [2], [0], [4], [], []), [2, 2], 2)
    middle = unsqueeze((corner + (sigmoid(offset) - 0.5) * scale_x_y + 0.5) / side, [1])
    span = unsqueeze(exp(growth) * unsqueeze(gather(shapes, chosen), [2]), [1])
    low, high = [reshape(detach(centre + extent * way), [images, boxes, 1, 2, 1]) for way in [-0.5, 0.5]]
    across, down = unstack(relu(minimum(middle + span / 2, high) - maximum(middle - span / 2, low)), 3)
    common = across * down
    overlap = common / (prod(span, [3], False, False) + unsqueeze(detach(area), [3]) - common)
    is_ignored = any(logical_and(overlap > ignore_thresh, unsqueeze(is_box, [3])), [1])

    # Where each box counts, as [images, boxes, 1].
    shared = prod(minimum(unsqueeze(extent, [2]), shapes), [3], False, False)
    best = argmax(shared / (area + prod(shapes, [1], False, False) - shared), 2, True)
    counts = logical_and(is_box, any(best == chosen, [2], True))
    slot = argmax(best == chosen, 2, True)
    position = where(counts, centre * side, 0)
    left, top = split(checked_indices(cast(floor(position), "int64"), side, "the cells of gt_box's centres"), [1, 1], 2)
    cell = top * side + left
    score = where(counts, unsqueeze(cast(gt_score, wide), [2]), 0)

    field = cumsum(full([fields], 1, "int64", x.place), exclusive=True)
    at = reshape((slot * fields + field) * cells + cell, [images, boxes * fields])
    picked = reshape(take_along_axis(reshape(grid, [images, slots * fields * cells]), at, 1), [images, boxes, fields])
    place, stretch, _, kinds = split(where(counts, picked, 0), [2, 2, 1, class_num], 2)
    anchor_extent = reshape(gather(shapes, reshape(best, [images * boxes])), extent.shape)
    box_terms = logistic_loss(place, position - floor(position)) + abs(stretch - log(extent / anchor_extent))
    kind = checked_indices(where(counts, unsqueeze(gt_label, [2]), 0), class_num, "gt_label")
    smoothing = 1 / max(class_num, 40) if use_label_smooth else 0.0
    is_kind = cast(kind == slice(field, [0], [0], [class_num], [], []), wide)
    kind_terms = logistic_loss(kinds, is_kind * (1 - 2 * smoothing) + smoothing)
    box_loss = sum(box_terms * ((2 - area) * score), [1, 2]) + sum(kind_terms * score, [1, 2])

    # The boxes that do not count go to a spare cell. Of those in one cell, the last wins.
    spare = slots * cells
    marks = pad(reshape(0 - cast(is_ignored, wide), [images, spare]), [0, 0, 0, 1], 0)
    marks = put_along_axis(marks, squeeze(where(counts, slot * cells + cell, spare), [2]), squeeze(score, [2]), 1)
    marks = reshape(slice(marks, [1], [0], [spare], [], []), [images, slots, cells])
    has_object = marks > 1e-5
    wanted = where(marks > -0.5, cast(has_object, wide), -100)
    object_terms = logistic_loss(slice(grid, [2], [4], [5], [], [2]), wanted) * where(has_object, marks, 1)
    loss = cast(box_loss + sum(object_terms, [1, 2]), x.dtype)
    objectness_mask = reshape(cast(detach(marks), x.dtype), [images, slots, side, side])
    gt_match_mask = cast(squeeze(where(counts, slot, -1), [2]), "int32")
  autocast : float32
  backward : yolo_loss_grad

- backward_op : yolo_loss_grad
  forward : yolo_loss
  args : (Tensor x, Tensor gt_box, Tensor gt_label, Tensor gt_score, Tensor objectness_mask, Tensor gt_match_mask, Tensor loss_grad, int[] anchors, int[] anchor_mask, int class_num, float ignore_thresh, int downsample_ratio, bool use_label_smooth, float scale_x_y)
  output : Tensor(x_grad), Tensor(gt_box_grad), Tensor(gt_label_grad), Tensor(gt_score_grad)
  optional : gt_score, gt_label_grad, gt_score_grad
  composite : auto
