"""The operators that only the detectors of Paddle 1 have. Their boxes include the last row and column.

An image's `info` is its height, its width, and the factor by which it was resized to those.
"""

from __future__ import annotations

import itertools
import math
from typing import Any

from oarlock import paddle
from oarlock.graph import dtypes, sizes
from oarlock.paddle._core.call import never_empty
from oarlock.paddle._opset.operators import detection
from oarlock.paddle._opset.ragged import counted, counts_of
from oarlock.paddle._opset.schema import f32, f32s, i32, i32s, legacy_only, operator
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.vision.ops import _boxes, _proposals


def _images_of(x: Tensor, given: Tensor | None = None) -> Any:
    """The number of each row's image. Without counts, there is one image."""
    return _boxes.images_of(_boxes.image_counts(counts_of(x, given), x._shape[0]), x._shape[0])


@operator()
def anchor_generator(
    x: Tensor, *, anchor_sizes: f32s, aspect_ratios: f32s, variances: f32s, stride: f32s = (16.0, 16.0),
    offset: f32 = 0.5,
) -> Any:  # fmt: skip
    """`[H, W, anchors, 4]`. A ratio gives a box of whole pixels with one cell's area, which sizes scale."""
    lengths = []
    for ratio, size in itertools.product(aspect_ratios, anchor_sizes):
        width = math.floor(math.sqrt(stride[0] * stride[1] / ratio) + 0.5)
        lengths.append([size / stride[0] * width, size / stride[1] * math.floor(width * ratio + 0.5)])
    steps = paddle.to_tensor(stride, x.dtype)
    centres = _boxes.grid_points(x._shape[2], x._shape[3], x) * steps + offset * (steps - 1)
    anchors = _boxes.cornered(centres.unsqueeze(2), paddle.to_tensor(lengths, x.dtype) - 1)
    return anchors, paddle.to_tensor(variances, x.dtype).expand(anchors._shape)


@operator()
def box_clip(boxes: Tensor, info: Tensor) -> Any:
    """To the image as it was before it was resized."""
    height, width = ((info[:, :2] / info[:, 2:] + 0.5).floor() - 1).unbind(1)
    limits = paddle.stack([width, height] * 2, 1).index_select(_images_of(boxes))
    lines = boxes.reshape([boxes._shape[0], math.prod(boxes._shape[1:]) // 4, 4])
    return lines.minimum(limits.unsqueeze(1)).maximum(0).reshape(boxes._shape)


@legacy_only
def proposals_in_resized(
    scores: Tensor, deltas: Tensor, info: Tensor, anchors: Tensor, variances: Tensor, *, pre_nms_top_n: i32,
    post_nms_top_n: i32, nms_thresh: f32, min_size: f32, eta: f32,
) -> Any:  # fmt: skip
    """`min_size` is in the pixels of the image before it was resized."""
    scales, limits = (
        info[:, 2] if min_size > 1 else None,
        (pre_nms_top_n, post_nms_top_n, nms_thresh, min_size),
    )
    regions, probabilities, counts = _proposals.proposals(
        scores, deltas, info, anchors, variances, scales, *limits, eta, pixel_offset=True
    )
    return counted(regions, counts), counted(probabilities, counts), counts


@operator()
def collect_fpn_proposals(
    regions: list[Tensor], scores: list[Tensor], counts: list[Tensor] | None, *, post_nms_topn: i32
) -> Any:
    """The best regions of all the levels and images, by image and then by score."""
    counts_given: list[Any] = counts or [None] * len(regions)
    images = paddle.concat([*map(_images_of, regions, counts_given)])
    best = paddle.concat(scores).flatten().argsort(descending=True, stable=True)[:post_nms_topn]
    best = best[images[best].argsort(stable=True)]
    first = counts_of(regions[0], counts_given[0])
    own = images[best] == paddle.arange(1 if first is None else first._shape[0]).unsqueeze(1)
    tally = own.sum(1).astype(dtypes.int32)
    return counted(paddle.concat(regions)[best], tally), tally


@legacy_only
def multiclass_nms(
    boxes: Tensor, scores: Tensor, *, score_threshold: f32, nms_top_k: i32, keep_top_k: i32,
    nms_threshold: f32 = 0.3, normalized: bool = True, nms_eta: f32 = 1.0, background_label: i32 = 0,
) -> Any:  # fmt: skip
    """If nothing is found, the result is one row that holds only -1."""
    table, _, counts = detection.multiclass_nms3(
        boxes, scores, None, score_threshold=score_threshold, nms_top_k=nms_top_k, keep_top_k=keep_top_k,
        nms_threshold=nms_threshold, normalized=normalized, nms_eta=nms_eta,
        background_label=background_label,
    )  # fmt: skip
    rows, (batch,) = table._shape[0], counts._shape
    none = sizes.indicator(rows, 0)
    table = never_empty(table.flatten(), 0, -1).reshape([rows + none, 6 - 5 * none])
    return counted(table, (counts + none)[: batch - none * (batch - 1)].astype(dtypes.int32))


@legacy_only
def sequence_expand(x: Tensor, like: Tensor) -> Any:
    """Repeats each image's row of `x` for each of its rows in `like`."""
    if counts_of(x) is not None or counts_of(like) is None:
        raise NotImplementedError("Oarlock does not have ragged sequences, but for the regions of images")
    return counted(x.index_select(_images_of(like)), counts_of(like))


@legacy_only
def lod_reset(x: Tensor, like: Tensor | None, *, target_lod: i32s = (), append: bool = False) -> Any:
    """The counts are those of `like`. If it has none, it or `target_lod` lists where each image begins."""
    if append:
        raise NotImplementedError("Oarlock does not have ragged sequences of several levels")
    starts = paddle.to_tensor(target_lod, dtypes.int32) if like is None else like
    counts = counts_of(starts)
    return counted(x.clone(), starts[1:] - starts[:-1] if counts is None else counts)
