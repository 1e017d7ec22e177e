"""Non-maximum suppression. How many boxes are left depends on their values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from oarlock.graph import Sizing, dtypes, sizes
from oarlock.ops import detection
from oarlock.paddle._core.arguments import Name, shape_of
from oarlock.paddle._core.call import call_sizing, converted, widened
from oarlock.paddle._core.promotion import floating
from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor.creation import to_tensor
from oarlock.paddle.vision.ops._boxes import boxes_shape


def wide_floats(first: Tensor, *others: Tensor) -> list[Tensor]:
    """All in the type in which the first is worked with."""
    first = widened(floating(first))
    return [first, *(converted(x, first.dtype) for x in others)]


def _stays_in_its_category(boxes: Tensor, members: Tensor, threshold: float) -> Any:
    """`members` is `[categories, boxes]`. Equal scores leave the boxes in their order."""
    lengths = boxes[:, 2:] - boxes[:, :2]
    solid = (lengths > 0).all(1) & (lengths[:, 0] * lengths[:, 1] < math.inf)  # the others overlap nothing
    _, kept, _ = call_sizing(
        detection.multiclass_nms3, boxes[None], converted(members & solid, boxes.dtype)[None], None,
        score_threshold=0.5, nms_top_k=-1, keep_top_k=-1, nms_threshold=threshold, normalized=True,
        nms_eta=1.0, background_label=-1,
    )  # fmt: skip
    return converted(members.any(0) & ~solid, dtypes.int32).index_fill(kept.flatten(), 0, 1) > 0


@public
def nms(
    boxes: Tensor, iou_threshold: float = 0.3, scores: Tensor | None = None,
    category_idxs: Tensor | None = None, categories: Sequence[int] | None = None, top_k: int | None = None,
) -> Any:  # fmt: skip
    """The positions of the boxes that overlap no better one that stays. Without `scores`, earlier is better.

    With `category_idxs`, each of `categories` is thinned apart. As in Paddle, only then does `top_k` apply.
    """
    shape, (corners,) = boxes_shape("nms", boxes, 2), wide_floats(boxes)
    for given in scores, category_idxs:
        if given is not None and not sizes.shapes_agree(shape_of("nms", given), shape):
            raise ValueError(f"nms: {boxes._type} boxes need a score and a category each, not {given._type}")
    threshold = float(iou_threshold)
    if scores is None:
        return call_sizing(detection.nms, corners, threshold=threshold)[0]
    order = (-scores.detach()).argsort(stable=True)
    if category_idxs is None:
        return order[call_sizing(detection.nms, corners[order], threshold=threshold)[0]]
    if categories is None:
        raise ValueError("nms: category_idxs needs categories, the list of those to keep")
    members = category_idxs[order] == to_tensor(categories, category_idxs.dtype).reshape([-1, 1])
    return order[_stays_in_its_category(corners[order], members, threshold)][:top_k].clone()


def detections(
    op: Sizing, boxes: Tensor, scores: Tensor, *counts: Tensor | None, score_threshold: float, nms_top_k: int,
    keep_top_k: int, background_label: int, normalized: bool, **own: Any,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    """Rows of a class, a score and a box; a column of those boxes' positions; and each image's row count."""
    values, corners = wide_floats(scores, boxes)
    table, index, lengths = call_sizing(
        op, corners, values, *counts, score_threshold=float(score_threshold), nms_top_k=int(nms_top_k),
        keep_top_k=int(keep_top_k), background_label=int(background_label), normalized=bool(normalized),
        **own,
    )  # fmt: skip
    return converted(table, scores.dtype), index, lengths


@public
def matrix_nms(
    bboxes: Tensor, scores: Tensor, score_threshold: float, post_threshold: float, nms_top_k: int,
    keep_top_k: int, use_gaussian: bool = False, gaussian_sigma: float = 2.0, background_label: int = 0,
    normalized: bool = True, return_index: bool = False, return_rois_num: bool = True, name: Name = None,
) -> tuple[Tensor, Tensor | None, Tensor | None]:  # fmt: skip
    """Lowers the scores of boxes that overlap better ones of their class, as in SOLOv2.

    From `[N, M, 4]` boxes and `[N, classes, M]` scores, it gives rows of a class, a score and a box, best
    first in each image; how many each image has; and the boxes' positions. A `top_k` of -1 is no limit.
    """
    table, index, counts = detections(
        detection.matrix_nms, bboxes, scores, score_threshold=score_threshold, nms_top_k=nms_top_k,
        keep_top_k=keep_top_k, background_label=background_label, normalized=normalized,
        post_threshold=float(post_threshold), use_gaussian=bool(use_gaussian),
        gaussian_sigma=float(gaussian_sigma),
    )  # fmt: skip
    return table, counts if return_rois_num else None, index if return_index else None
