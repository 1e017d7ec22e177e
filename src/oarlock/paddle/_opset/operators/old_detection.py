"""The operators that only the detectors of Paddle 1 have. Their boxes include the last row and column.

An image's `info` is its height, its width, and the factor by which it was resized to those.
"""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from oarlock import paddle
from oarlock.graph import dtypes, sizes
from oarlock.paddle._core.arguments import choice
from oarlock.paddle._core.call import never_empty
from oarlock.paddle._opset.operators import detection
from oarlock.paddle._opset.ragged import counted, counts_of, sequences_of
from oarlock.paddle._opset.schema import f32, f32s, i32, i32s, legacy_only, operator
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.vision.ops import _boxes, _proposals

_LEAST_SIMILARITY = 1e-6


def _images_of(x: Tensor, given: Tensor | None = None) -> Any:
    """The number of each row's image. Without counts, there is one image."""
    return _boxes.images_of(_boxes.image_counts(counts_of(x, given), x._shape[0]), x._shape[0])


def _by_image(rows: Tensor, images: Tensor) -> Any:
    return rows[images[rows].argsort(stable=True)]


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


@legacy_only
def density_prior_box(
    x: Tensor, image: Tensor, *, densities: i32s = (), fixed_sizes: f32s = (), fixed_ratios: f32s = (),
    variances: f32s, clip: bool = True, flatten_to_2d: bool = False, step_w: f32 = 0.0, step_h: f32 = 0.0,
    offset: f32 = 0.5,
) -> Any:  # fmt: skip
    """Like `prior_box`, but each size's boxes lie on a square grid of its density, whole pixels apart."""
    if len(densities) != len(fixed_sizes) or min(densities, default=1) < 1:
        raise ValueError(f"density_prior_box: each size needs a positive density, not {densities}")
    priors = [
        [density, column + 0.5, row + 0.5, size * math.sqrt(ratio), size / math.sqrt(ratio)]
        for size, density in zip(fixed_sizes, densities)
        for ratio, row, column in itertools.product(fixed_ratios, range(density), range(density))
    ]
    counts, turns, lengths = paddle.to_tensor(priors, x.dtype).reshape([-1, 5]).split([1, 2, 2], 1)
    (height, width), whole = x._shape[2:], _boxes.pair(image._shape[3], image._shape[2], x)
    step = (
        paddle.to_tensor([step_w, step_h], x.dtype)
        if step_w and step_h
        else whole / _boxes.pair(width, height, x)
    )
    side = step.mean().floor()
    centres = (_boxes.grid_points(height, width, x)[:, :, None] + offset) * step
    centres = centres + (turns * (side // counts) - side / 2)
    boxes = paddle.concat(
        [((centres - lengths / 2) / whole).clip(0), ((centres + lengths / 2) / whole).clip(max=1)], -1
    )
    boxes = boxes.reshape([-1, 4]) if flatten_to_2d else boxes
    return boxes.clip(0, 1) if clip else boxes, paddle.to_tensor(variances, x.dtype).expand(boxes._shape)


@legacy_only
def box_decoder_and_assign(
    priors: Tensor, variances: Tensor, codes: Tensor, scores: Tensor, *, box_clip: f32 = 4.135
) -> Any:
    """Each class's box, and that of the likeliest class after the background, for a cascade's next stage."""
    count, classes = scores._shape
    moves, stretches = (codes.reshape([count, classes, 4]) * variances).chunk(2, -1)
    boxes = _boxes.decoded(priors[:, None], paddle.concat([moves, stretches.clip(max=box_clip)], -1), 1)
    best = boxes[paddle.arange(count), scores[:, 1:].argmax(1) + 1] if classes > 1 else priors.clone()
    return boxes.reshape([count, 4 * classes]), best


def _clipped(boxes: Tensor, info: Tensor) -> Any:
    """`[rows, boxes, 4]`, with the `info` of each row."""
    height, width = ((info[:, :2] / info[:, 2:] + 0.5).floor() - 1).unbind(1)
    return boxes.minimum(paddle.stack([width, height] * 2, 1).unsqueeze(1)).maximum(0)


@legacy_only
def retinanet_detection_output(
    codes: list[Tensor], scores: list[Tensor], anchors: list[Tensor], info: Tensor, *, score_threshold: f32,
    nms_top_k: i32, keep_top_k: i32, nms_threshold: f32, nms_eta: f32,
) -> Any:  # fmt: skip
    """The NMS of each level's best pairs of an anchor and a class.

    Classes count from 1, and an image's rows are best first. The last level's threshold is 0.
    """
    boxes, tables = [], []
    for level, (own, likely, priors) in enumerate(zip(codes, scores, anchors, strict=True), 1):
        (_, count, classes), least = likely._shape, score_threshold if level < len(scores) else 0
        k = count * classes if nms_top_k < 0 else sizes.minimum(count * classes, nms_top_k)
        values, places = likely.flatten(1).topk(k)
        rows = places // classes
        boxes.append(_boxes.decoded(priors[rows], own.take_along_axis(rows[..., None], 1), 1))
        chosen = (places[:, None] % classes == paddle.arange(classes)[:, None]) & (values[:, None] > least)
        tables.append(chosen.where(values[:, None], -math.inf))
    table, _, counts = detection.multiclass_nms3(
        _clipped(paddle.concat(boxes, 1) / info[:, None, 2:], info), paddle.concat(tables, 2), None,
        score_threshold=min(score_threshold, 0), nms_top_k=-1, keep_top_k=keep_top_k,
        nms_threshold=nms_threshold, normalized=False, nms_eta=nms_eta, background_label=-1,
    )  # fmt: skip
    best = _by_image(table[:, 1].argsort(descending=True, stable=True), _images_of(table))
    return counted(table[best] + paddle.to_tensor([1, 0, 0, 0, 0, 0], table.dtype), counts)


@operator()
def box_clip(boxes: Tensor, info: Tensor) -> Any:
    """To the image as it was before it was resized."""
    lines = boxes.reshape([boxes._shape[0], math.prod(boxes._shape[1:]) // 4, 4])
    return _clipped(lines, info.index_select(_images_of(boxes))).reshape(boxes._shape)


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
    best = _by_image(best, images)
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


@legacy_only
def bipartite_match(x: Tensor, *, match_type: str = "bipartite", dist_threshold: f32 = 0.5) -> Any:
    """For each image and column: its row, or -1, and their similarity. The most alike are paired first.

    With "per_prediction", a column that is left over takes its best row, if that reaches the threshold.
    """
    choice("bipartite_match", "match_type", match_type, ("bipartite", "per_prediction"))
    tables = [table.numpy() for table in ([x] if counts_of(x) is None else sequences_of(x))]
    rows, found = np.full((len(tables), x._shape[1]), -1), np.zeros((len(tables), x._shape[1]))
    for image, table in enumerate(tables):
        free = table.copy()
        while free.max(initial=0) >= _LEAST_SIMILARITY:
            row, column = np.unravel_index(free.argmax(), free.shape)
            rows[image, column], found[image, column] = row, free[row, column]
            free[row], free[:, column] = 0, 0
        if match_type == "per_prediction" and len(table):
            late = (rows[image] < 0) & (table.max(0) >= max(dist_threshold, _LEAST_SIMILARITY))
            rows[image, late], found[image, late] = table.argmax(0)[late], table.max(0)[late]
    return paddle.to_tensor(rows, dtypes.int32), paddle.to_tensor(found, x.dtype)
