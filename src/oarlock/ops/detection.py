"""The operators of detectors whose results' sizes depend on the data. They have Paddle's attributes.

Their references are in `suppression.py`. A box is its left, top, right and bottom.
"""

from __future__ import annotations

from oarlock.graph import Size, TensorType, sizes
from oarlock.graph.dtypes import float32, float64, int32, int64
from oarlock.ops import suppression
from oarlock.ops.define import common_dtype, require, require_shape, sizing

Types = tuple[TensorType, ...]

_PLAIN = suppression.Suppression()
_WIDE = (float32, float64)


def _require_boxes(boxes: TensorType, rank: int) -> None:
    fits = boxes.ndim == rank and sizes.maybe_equal(boxes.shape[-1], 4)
    require(fits, f"needs boxes of {rank} axes, with four numbers on the last")


def _images(counts: TensorType) -> Size:
    require(counts.dtype is int32 and counts.ndim == 1, "the counts must be a vector of int32")
    return counts.shape[0]


def _detections(boxes: TensorType, scores: TensorType, counts: TensorType | None) -> Types:
    _require_boxes(boxes, 3)
    require(scores.ndim == (3 if counts is None else 2), "the scores have the wrong number of axes")
    own = scores.shape[::2] if counts is None else scores.shape
    require(sizes.shapes_agree(boxes.shape[:2], own), "the scores are not those of the boxes")
    batch = scores.shape[0] if counts is None else _images(counts)
    table = TensorType(common_dtype(boxes, scores), (-1, 6))
    return table, TensorType(int32, (-1, 1)), TensorType(int32, (batch,))


@sizing(_PLAIN.nms, _WIDE)
def nms(boxes: TensorType, *, threshold: float) -> TensorType:
    """The positions of the boxes that overlap no earlier one that stays."""
    _require_boxes(boxes, 2)
    return TensorType(int64, (-1,))


@sizing(_PLAIN.multiclass_nms3, _WIDE)
def multiclass_nms3(
    boxes: TensorType, scores: TensorType, counts: TensorType | None, *, score_threshold: float,
    nms_top_k: int, keep_top_k: int, nms_threshold: float, normalized: bool, nms_eta: float,
    background_label: int,
) -> Types:  # fmt: skip
    """Rows of a class, a score and a box; those boxes' positions among all; and each image's row count.

    It takes `[N, M, 4]` and `[N, classes, M]`, or with `counts`, `[M, classes, 4]` and `[M, classes]`.
    """
    return _detections(boxes, scores, counts)


@sizing(_PLAIN.matrix_nms, _WIDE)
def matrix_nms(
    boxes: TensorType, scores: TensorType, *, score_threshold: float, post_threshold: float, nms_top_k: int,
    keep_top_k: int, use_gaussian: bool, gaussian_sigma: float, background_label: int, normalized: bool,
) -> Types:  # fmt: skip
    """Like `multiclass_nms3`, but an overlap lowers a box's score, and an image's rows are best first."""
    return _detections(boxes, scores, None)


@sizing(_PLAIN.generate_proposals, _WIDE)
def generate_proposals(
    scores: TensorType, deltas: TensorType, image_sizes: TensorType, anchors: TensorType,
    variances: TensorType, scales: TensorType | None, *, pre_nms_top_n: int, post_nms_top_n: int,
    nms_thresh: float, min_size: float, eta: float, pixel_offset: bool,
) -> Types:  # fmt: skip
    """Boxes, their scores, and each image's count. `scales` multiply what `min_size` has beyond a pixel."""
    require(scores.ndim == 4, "the scores must have four axes")
    batch, count, *grid = scores.shape
    require_shape("the deltas", deltas, (batch, 4 * count, *grid))
    require_shape("the images' sizes", image_sizes, (batch, 2))
    require_shape("the scales", scales, (batch,))
    for name, given in ("the anchors", anchors), ("the variances", variances):
        require_shape(name, given, (count * sizes.product(grid), 4))
    dtype = common_dtype(scores, deltas, image_sizes, anchors, variances, scales or scores)
    return TensorType(dtype, (-1, 4)), TensorType(dtype, (-1, 1)), TensorType(int32, (batch,))


@sizing(suppression.distribute_fpn_proposals, _WIDE)
def distribute_fpn_proposals(
    boxes: TensorType, counts: TensorType, *, min_level: int, max_level: int, refer_level: int,
    refer_scale: int, pixel_offset: bool,
) -> Types:  # fmt: skip
    """Each level's boxes, then each level's counts, and then each box's row among all the levels' boxes."""
    _require_boxes(boxes, 2)
    require(min_level <= max_level, f"there are no levels from {min_level} to {max_level}")
    levels = [TensorType(boxes.dtype, (-1 - n, 4)) for n in range(max_level - min_level + 1)]
    tally = TensorType(int32, (_images(counts),))
    return *levels, *[tally] * len(levels), TensorType(int32, (boxes.shape[0], 1))
