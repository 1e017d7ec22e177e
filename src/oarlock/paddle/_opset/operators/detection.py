"""The operators of object detectors."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from oarlock.ops import detection, regions
from oarlock.paddle._core.call import call, converted, widened
from oarlock.paddle._opset.ragged import counted, counts_of
from oarlock.paddle._opset.schema import Legacy, f32, f32s, i32, i32s, legacy_only, operator
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.vision import ops
from oarlock.paddle.vision.ops import _boxes, _regions, _suppression, _yolo


def _first_result_of(function: Callable[..., Any], name: str) -> None:
    """Declares the operator without the results that only the legacy format shows."""
    operator(name, named=False)(functools.wraps(function)(lambda *xs, **attrs: function(*xs, **attrs)[0]))


@operator()
def deformable_conv(
    x: Tensor, offset: Tensor, weight: Tensor, mask: Tensor | None, *, strides: i32s = (1, 1),
    paddings: i32s = (0, 0), dilations: i32s = (1, 1), deformable_groups: i32 = 1, groups: i32 = 1,
    im2col_step: i32 = 1,
) -> Any:  # fmt: skip
    return ops.deform_conv2d(
        x, offset, weight, None, strides, paddings, dilations, deformable_groups, groups, mask
    )


@operator()
def roi_align(
    x: Tensor, boxes: Tensor, counts: Tensor | None, *, pooled_height: i32 = 1, pooled_width: i32 = 1,
    spatial_scale: f32 = 1.0, sampling_ratio: i32 = -1, aligned: bool = False,
) -> Any:  # fmt: skip
    bins = pooled_height, pooled_width
    return ops.roi_align(x, boxes, counts_of(boxes, counts), bins, spatial_scale, sampling_ratio, aligned)


@legacy_only
def roi_pool(
    x: Tensor, boxes: Tensor, counts: Tensor | None, *, pooled_height: i32 = 1, pooled_width: i32 = 1,
    spatial_scale: f32 = 1.0,
) -> Any:  # fmt: skip
    bins, counts = (pooled_height, pooled_width), counts_of(boxes, counts)

    def places() -> Any:
        placed = _regions._counted("roi_pool", x, boxes, counts)
        return call(regions.roi_argmax, x, *placed, bins=bins, spatial_scale=float(spatial_scale))

    return ops.roi_pool(x, boxes, counts, bins, spatial_scale), places


_first_result_of(roi_pool, "roi_pool")


@operator()
def psroi_pool(
    x: Tensor, boxes: Tensor, counts: Tensor | None, *, pooled_height: i32 = 1, pooled_width: i32 = 1,
    output_channels: i32 = 1, spatial_scale: f32 = 1.0,
) -> Any:  # fmt: skip
    """The number of output channels follows from the others."""
    return ops.psroi_pool(x, boxes, counts_of(boxes, counts), (pooled_height, pooled_width), spatial_scale)


@legacy_only
def iou_similarity(x: Tensor, y: Tensor, *, box_normalized: Legacy = True) -> Any:
    return converted(_boxes.overlaps(widened(x).unsqueeze(1), widened(y), int(not box_normalized)), x.dtype)


@operator()
def prior_box(
    x: Tensor, image: Tensor, *, min_sizes: f32s, max_sizes: f32s = (), aspect_ratios: f32s = (),
    variances: f32s, flip: bool = True, clip: bool = True, step_w: f32 = 0.0, step_h: f32 = 0.0,
    offset: f32 = 0.5, min_max_aspect_ratios_order: bool = False,
) -> Any:  # fmt: skip
    shapes = min_sizes, max_sizes, aspect_ratios, variances
    return ops.prior_box(x, image, *shapes, flip, clip, (step_w, step_h), offset, min_max_aspect_ratios_order)


@operator()
def box_coder(
    priors: Tensor, spread: Tensor | None, targets: Tensor, *, code_type: str = "encode_center_size",
    box_normalized: bool = True, axis: i32 = 0, variance: f32s = (),
) -> Any:  # fmt: skip
    return ops.box_coder(
        priors, (variance or None) if spread is None else spread, targets, code_type, box_normalized, axis
    )


@operator()
def yolo_box(
    x: Tensor, image_sizes: Tensor, *, anchors: i32s, class_num: i32, conf_thresh: f32 = 0.01,
    downsample_ratio: i32 = 32, clip_bbox: bool = True, scale_x_y: f32 = 1.0, iou_aware: bool = False,
    iou_aware_factor: f32 = 0.5,
) -> Any:  # fmt: skip
    head = anchors, class_num, conf_thresh, downsample_ratio
    return ops.yolo_box(x, image_sizes, *head, clip_bbox, None, scale_x_y, iou_aware, iou_aware_factor)


@legacy_only
def yolov3_loss(
    x: Tensor, boxes: Tensor, labels: Tensor, scores: Tensor | None, *, anchors: i32s, anchor_mask: i32s,
    class_num: i32, ignore_thresh: f32 = 0.7, downsample_ratio: i32 = 32, use_label_smooth: bool = True,
    scale_x_y: f32 = 1.0,
) -> Any:  # fmt: skip
    head = anchors, anchor_mask, class_num, ignore_thresh, downsample_ratio
    return _yolo.matched_loss(x, boxes, labels, *head, scores, use_label_smooth, scale_x_y)


_first_result_of(yolov3_loss, "yolo_loss")


@operator()
def nms(boxes: Tensor, *, threshold: f32 = 1.0) -> Any:
    return ops.nms(boxes, threshold)


@operator()
def multiclass_nms3(
    boxes: Tensor, scores: Tensor, counts: Tensor | None, *, score_threshold: f32, nms_top_k: i32,
    keep_top_k: i32, nms_threshold: f32 = 0.3, normalized: bool = True, nms_eta: f32 = 1.0,
    background_label: i32 = 0,
) -> Any:  # fmt: skip
    """The operands are those of `matrix_nms`, or `[M, classes, 4]` and `[M, classes]` with `counts`."""
    given = _boxes.image_counts(counts_of(boxes, counts), scores._shape[0]) if scores.ndim == 2 else None
    table, index, counts = _suppression.detections(
        detection.multiclass_nms3, boxes, scores, given, score_threshold=score_threshold, nms_top_k=nms_top_k,
        keep_top_k=keep_top_k, background_label=background_label, normalized=normalized,
        nms_threshold=float(nms_threshold), nms_eta=float(nms_eta),
    )  # fmt: skip
    return counted(table, counts), index, counts


@operator()
def matrix_nms(
    boxes: Tensor, scores: Tensor, *, score_threshold: f32, nms_top_k: i32, keep_top_k: i32,
    post_threshold: f32 = 0.0, use_gaussian: bool = False, gaussian_sigma: f32 = 2.0,
    background_label: i32 = 0, normalized: bool = True,
) -> Any:  # fmt: skip
    table, counts, index = ops.matrix_nms(
        boxes, scores, score_threshold, post_threshold, nms_top_k, keep_top_k, use_gaussian, gaussian_sigma,
        background_label, normalized, return_index=True,
    )  # fmt: skip
    return counted(table, counts), index, counts


@operator()
def generate_proposals(
    scores: Tensor, deltas: Tensor, image_sizes: Tensor, anchors: Tensor, variances: Tensor, *,
    pre_nms_top_n: i32, post_nms_top_n: i32, nms_thresh: f32, min_size: f32, eta: f32,
    pixel_offset: bool = True,
) -> Any:  # fmt: skip
    limits = pre_nms_top_n, post_nms_top_n, nms_thresh, min_size, eta
    found, probabilities, counts = ops.generate_proposals(
        scores, deltas, image_sizes, anchors, variances, *limits, pixel_offset, True
    )
    return counted(found, counts), counted(probabilities, counts), counts


@operator()
def distribute_fpn_proposals(
    boxes: Tensor, counts: Tensor | None, *, min_level: i32, max_level: i32, refer_level: i32,
    refer_scale: i32, pixel_offset: bool = True,
) -> Any:  # fmt: skip
    levels, restoring, tallies = ops.distribute_fpn_proposals(
        boxes, min_level, max_level, refer_level, refer_scale, pixel_offset, counts_of(boxes, counts)
    )
    return [*map(counted, levels, tallies)] if tallies else levels, tallies or [], restoring
