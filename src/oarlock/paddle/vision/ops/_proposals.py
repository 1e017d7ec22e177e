"""The regions that a two-stage detector looks at. Their number depends on the data."""

from __future__ import annotations

from oarlock.ops import detection
from oarlock.paddle._core.arguments import Name, shape_of
from oarlock.paddle._core.call import call_sizing, converted
from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.vision.ops._boxes import boxes_shape, image_counts
from oarlock.paddle.vision.ops._suppression import wide_floats


def proposals(
    scores: Tensor, deltas: Tensor, image_sizes: Tensor, anchors: Tensor, variances: Tensor,
    scales: Tensor | None, pre_nms_top_n: int, post_nms_top_n: int, nms_thresh: float, min_size: float,
    eta: float, pixel_offset: bool,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    """With `scales`, `min_size` is in the pixels that each image had before it was resized by that factor."""
    shape_of("generate_proposals", image_sizes, 2)
    operands = wide_floats(
        scores, deltas, image_sizes[:, :2], *(x.reshape([-1, 4]) for x in (anchors, variances))
    )
    rois, probabilities, counts = call_sizing(
        detection.generate_proposals, *operands, None if scales is None else wide_floats(scores, scales)[1],
        pre_nms_top_n=int(pre_nms_top_n), post_nms_top_n=int(post_nms_top_n), nms_thresh=float(nms_thresh),
        min_size=float(min_size), eta=float(eta), pixel_offset=bool(pixel_offset),
    )  # fmt: skip
    return converted(rois, scores.dtype), converted(probabilities, scores.dtype), counts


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
    limits = pre_nms_top_n, post_nms_top_n, nms_thresh, min_size, eta, pixel_offset
    rois, probabilities, counts = proposals(scores, bbox_deltas, img_size, anchors, variances, None, *limits)
    return rois, probabilities, counts if return_rois_num else None


@public
def distribute_fpn_proposals(
    fpn_rois: Tensor, min_level: int, max_level: int, refer_level: int, refer_scale: int,
    pixel_offset: bool = False, rois_num: Tensor | None = None, name: Name = None,
) -> tuple[list[Tensor], Tensor, list[Tensor] | None]:  # fmt: skip
    """Sorts regions into the levels of a pyramid: one more than `refer_level` for each doubling of the scale.

    It gives each level's regions, the column that puts them back in order, and each level's `rois_num`.
    """
    (count,) = boxes_shape("distribute_fpn_proposals", fpn_rois, 2)
    *parts, restoring = call_sizing(
        detection.distribute_fpn_proposals, *wide_floats(fpn_rois), image_counts(rois_num, count),
        min_level=int(min_level), max_level=int(max_level), refer_level=int(refer_level),
        refer_scale=int(refer_scale), pixel_offset=bool(pixel_offset),
    )  # fmt: skip
    levels, tallies = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    return [converted(x, fpn_rois.dtype) for x in levels], restoring, None if rois_num is None else tallies
