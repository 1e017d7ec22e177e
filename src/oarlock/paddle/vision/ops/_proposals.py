"""The regions that a two-stage detector looks at. Their number depends on the data, so this reads values."""

from __future__ import annotations

import math

import numpy as np

from oarlock.paddle._core.arguments import Name, shape_of
from oarlock.paddle._core.call import converted
from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor.creation import to_tensor
from oarlock.paddle.vision.ops._boxes import boxes_shape, decoded
from oarlock.paddle.vision.ops._suppression import best_first, on_host, survivors

_LONGEST_STRETCH = math.log(1000 / 16)


@public
def generate_proposals(
    scores: Tensor, bbox_deltas: Tensor, img_size: Tensor, anchors: Tensor, variances: Tensor,
    pre_nms_top_n: int = 6000, post_nms_top_n: int = 1000, nms_thresh: float = 0.5, min_size: float = 0.1,
    eta: float = 1.0, pixel_offset: bool = False, return_rois_num: bool = False, name: Name = None,
) -> tuple[Tensor, Tensor, Tensor | None]:  # fmt: skip
    """The best anchors, decoded, clipped to their image and thinned; their scores; and each image's count.

    `scores` is `[N, A, H, W]`, `bbox_deltas` has four channels for each of those, and `anchors` is
    `[H, W, A, 4]`. An image in which no box has sides of `min_size`, and of a pixel, gets one box of zeros.
    """
    (batch, count, *grid), extra = shape_of("generate_proposals", scores, 4), int(pixel_offset)
    fitting = shape_of("generate_proposals", bbox_deltas) == (batch, 4 * count, *grid)
    if not fitting or anchors.size != variances.size or anchors.size != 4 * count * math.prod(grid):
        given = ", ".join(str(x._type) for x in (scores, bbox_deltas, anchors, variances))
        raise ValueError(
            f"generate_proposals: the scores, deltas, anchors and variances do not match: {given}"
        )
    priors, spread = (converted(x, bbox_deltas.dtype).reshape([-1, 4]) for x in (anchors, variances))
    codes = bbox_deltas.detach().transpose([0, 2, 3, 1]).reshape([batch, -1, 4]) * spread
    candidates = on_host(decoded(priors, codes, extra, _LONGEST_STRETCH))
    tables = []
    for boxes, values, (height, width, *_) in zip(
        candidates, on_host(scores), on_host(img_size), strict=True
    ):
        values = values.transpose(1, 2, 0).ravel()
        own = best_first(values, int(pre_nms_top_n) or -1)
        table = np.column_stack([boxes[own].clip(0, np.array([width, height] * 2) - extra), values[own]])
        table = table[(table[:, 2:4] - table[:, :2] + extra >= max(min_size, 1)).all(1)]
        if nms_thresh > 0:
            limit = int(post_nms_top_n) if post_nms_top_n > 0 else None
            table = table[survivors(table[:, :4], nms_thresh, extra, eta, limit)]
        tables.append(table if len(table) else np.zeros((1, 5)))
    rois, probabilities = (to_tensor(x, scores.dtype) for x in np.hsplit(np.concatenate(tables), [4]))
    return rois, probabilities, to_tensor([*map(len, tables)], "int32") if return_rois_num else None


@public
def distribute_fpn_proposals(
    fpn_rois: Tensor, min_level: int, max_level: int, refer_level: int, refer_scale: int,
    pixel_offset: bool = False, rois_num: Tensor | None = None, name: Name = None,
) -> tuple[list[Tensor], Tensor, list[Tensor] | None]:  # fmt: skip
    """Sorts regions into the levels of a pyramid: one more than `refer_level` for each doubling of the scale.

    It gives each level's regions, the column that puts them back in order, and each level's `rois_num`.
    """
    (count,), boxes = boxes_shape("distribute_fpn_proposals", fpn_rois, 2), on_host(fpn_rois)
    counts = np.array([count]) if rois_num is None else rois_num.numpy()
    if min_level > max_level or counts.sum() != count:
        problem = f"{count} regions, counted as {counts.tolist()}, for levels {min_level} to {max_level}"
        raise ValueError(f"distribute_fpn_proposals: cannot sort {problem}")
    lengths = boxes[:, 2:] - boxes[:, :2]
    scales = np.sqrt(np.where(lengths < 0, 0, lengths + int(pixel_offset)).prod(1))
    levels = np.floor(np.log2(scales / refer_scale + 1e-6) + refer_level).clip(min_level, max_level)
    chosen = [levels == level for level in range(min_level, max_level + 1)]
    images = np.repeat(np.arange(len(counts)), counts)
    tallies = [to_tensor(np.bincount(images[own], minlength=len(counts)), "int32") for own in chosen]
    restoring = to_tensor(levels.argsort(kind="stable").argsort()[:, None], "int32")
    return (
        [to_tensor(boxes[own], fpn_rois.dtype) for own in chosen],
        restoring,
        None if rois_num is None else tallies,
    )
