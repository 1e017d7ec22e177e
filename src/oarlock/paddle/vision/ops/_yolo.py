"""The head of YOLOv3. Each anchor of each cell predicts a box, whether it holds an object, and its class."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.graph import dtypes, sizes
from oarlock.paddle._core.arguments import Name, shape_of
from oarlock.paddle._core.call import converted
from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F
from oarlock.paddle.tensor._pieces import concat
from oarlock.paddle.tensor.creation import ones_like, positions, to_tensor
from oarlock.paddle.vision.ops._boxes import boxes_shape, cornered, grid_points, overlaps, pair


def _lengths(name: str, anchors: Sequence[float], like: Tensor) -> Any:
    if not len(anchors) or len(anchors) % 2:
        raise ValueError(f"{name}: anchors must be pairs of a width and a height, not {anchors}")
    return to_tensor(anchors, like.dtype).reshape([-1, 2])


def _predictions(name: str, x: Tensor, count: int, classes: int) -> Any:
    """`[N, anchors, H, W, 5 + classes]`."""
    batch, channels, *grid = shape_of(name, x, 4)
    if not sizes.maybe_equal(channels, count * (5 + classes)):
        raise ValueError(f"{name}: {count} anchors and {classes} classes do not make {channels} channels")
    return x.reshape([batch, count, 5 + classes, *grid]).transpose([0, 1, 3, 4, 2])


def _boxes(cells: Tensor, anchors: Tensor, downsample_ratio: int, scale: float) -> Any:
    """`[N, anchors * H * W, 4]`, as shares of the image."""
    height, width = cells._shape[2:4]
    grid = pair(width, height, cells)
    centres = grid_points(height, width, cells) + F.sigmoid(cells[..., :2]) * scale - (scale - 1) / 2
    lengths = cells[..., 2:4].exp() * anchors[:, None, None] / downsample_ratio
    return cornered(centres / grid, lengths / grid).flatten(1, 3)


@public
def yolo_box(
    x: Tensor, img_size: Tensor, anchors: Sequence[int], class_num: int, conf_thresh: float,
    downsample_ratio: int, clip_bbox: bool = True, name: Name = None, scale_x_y: float = 1.0,
    iou_aware: bool = False, iou_aware_factor: float = 0.5,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """The boxes in pixels, and their scores for each class. Both are 0 below `conf_thresh`.

    `img_size` has each image's height and width. With `iou_aware`, the first channels predict each anchor's
    overlap with its object, which has a share in the confidence. There is no gradient.
    """
    x, lengths = x.detach(), _lengths("yolo_box", anchors, x)
    count = lengths._shape[0]
    cells = _predictions("yolo_box", x[:, count:] if iou_aware else x, count, class_num)
    if not sizes.shapes_agree(shape_of("yolo_box", img_size), (x._shape[0], 2)):
        raise ValueError(f"yolo_box: img_size must be a height and a width an image, not {img_size._type}")
    confidence, scores = F.sigmoid(cells[..., 4:]).flatten(1, 3).split([1, class_num], -1)
    if iou_aware:
        fit = F.sigmoid(x[:, :count]).flatten(1).unsqueeze(-1)
        confidence = confidence ** (1 - iou_aware_factor) * fit**iou_aware_factor
    image = converted(img_size, x.dtype).flip(1)[:, None]
    low, high = (z * image for z in _boxes(cells, lengths, downsample_ratio, scale_x_y).chunk(2, -1))
    boxes = concat([low.maximum(0), high.minimum(image - 1)] if clip_bbox else [low, high], -1)
    kept = confidence >= conf_thresh
    return kept.where(boxes, 0), kept.where(confidence * scores, 0)


def _logistic(logits: Tensor, wanted: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, wanted, reduction="none")


@public
def yolo_loss(
    x: Tensor, gt_box: Tensor, gt_label: Tensor, anchors: Sequence[int], anchor_mask: Sequence[int],
    class_num: int, ignore_thresh: float, downsample_ratio: int, gt_score: Tensor | None = None,
    use_label_smooth: bool = True, name: Name = None, scale_x_y: float = 1.0,
) -> Any:  # fmt: skip
    """Each image's loss. `gt_box` has centres and lengths as shares of the image; an empty box is filling.

    An object is learnt by the cell of its centre, if the anchor most like it is in `anchor_mask`. Other
    predictions learn that they hold nothing, unless they overlap an object by over `ignore_thresh`.
    """
    head = anchors, anchor_mask, class_num, ignore_thresh, downsample_ratio
    return matched_loss(x, gt_box, gt_label, *head, gt_score, use_label_smooth, scale_x_y)[0]


def matched_loss(
    x: Tensor, gt_box: Tensor, gt_label: Tensor, anchors: Sequence[int], anchor_mask: Sequence[int],
    class_num: int, ignore_thresh: float, downsample_ratio: int, gt_score: Tensor | None,
    use_label_smooth: bool, scale_x_y: float,
) -> Any:  # fmt: skip
    """`yolo_loss`; each prediction's weight, or -1 if it is ignored; and each object's anchor, or -1."""
    lengths = _lengths("yolo_loss", anchors, x)
    cells = _predictions("yolo_loss", x, len(anchor_mask), class_num)
    batch, _, height, width = x._shape
    shape = boxes_shape("yolo_loss", gt_box, 3)
    if not sizes.shapes_agree(shape_of("yolo_loss", gt_label), (batch, shape[1])):
        raise ValueError(f"yolo_loss: {gt_box._type} boxes need a label each, not {gt_label._type}")
    centres, spans = converted(gt_box.detach(), x.dtype).chunk(2, -1)
    real, grid, own = (spans >= 1e-6).all(-1), pair(width, height, x), to_tensor(anchor_mask, dtypes.int64)

    pixels = real[..., None].where(spans * grid * downsample_ratio, 1)
    likest = overlaps(cornered(0, pixels[:, :, None]), cornered(0, lengths)).argmax(-1)
    chosen = likest[..., None] == own
    learnt = real & chosen.any(-1)
    cell = (centres * grid).floor().maximum(0).minimum(grid - 1)
    column, row = cell.astype(dtypes.int64).unbind(-1)
    anchor = chosen.astype(dtypes.int32).argmax(-1)
    places = (anchor * height + row) * width + column

    found = cells.flatten(1, 3)[positions(batch, 1), places]
    box_losses = _logistic(found[..., :2], centres * grid - cell)
    box_losses = box_losses + (found[..., 2:4] - (pixels / lengths[likest]).log()).abs()
    smoothing = min(1 / class_num, 1 / 40) if use_label_smooth else 0
    classes = converted(gt_label.astype(dtypes.int64)[..., None] == positions(class_num), x.dtype)
    class_losses = _logistic(found[..., 5:], classes * (1 - 2 * smoothing) + smoothing)
    weights = ones_like(real, x.dtype) if gt_score is None else converted(gt_score.detach(), x.dtype)
    losses = (box_losses.sum(-1) * (2 - spans.prod(-1)) + class_losses.sum(-1)) * weights

    predicted = _boxes(cells.detach(), lengths[own], downsample_ratio, scale_x_y)
    near = (overlaps(predicted[:, :, None], cornered(centres, spans)[:, None]) > ignore_thresh) & real[
        :, None
    ]
    # Of the objects that share a prediction, the last gives it its weight.
    claims = (positions(predicted._shape[1], 1) == places[:, None]) & learnt[:, None]
    last = claims.where(positions(shape[1]), -1).max(-1)
    weight = (last >= 0).where(weights.take_along_axis(last.maximum(0), 1), -converted(near.any(-1), x.dtype))
    logits = cells[..., 4].flatten(1)
    presence = (weight > 1e-5).where(
        weight * F.log_sigmoid(logits), (weight >= 0).where(F.log_sigmoid(-logits), 0)
    )
    total = learnt.where(losses, 0).sum(1) - presence.sum(1)
    matches = learnt.where(anchor, -1).astype(dtypes.int32)
    return total, weight.reshape([batch, len(anchor_mask), height, width]), matches
