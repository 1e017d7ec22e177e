"""ONNX rules for the operators of detectors. `ops/suppression.py` says what they compute.

All images go through one `NonMaxSuppression`. A box that is out of the running has the score minus infinity.
"""

from __future__ import annotations

import math
from typing import Any

from oarlock.export.detection_rules import argmax_by_comparing, spread_by_products
from oarlock.export.onnx.nodes import emit, fail_unless_zero, has, ints, known, open_size, rule
from oarlock.export.onnx.regions import define, loop
from oarlock.graph import Dim, Size, TensorType, Value, sizes
from oarlock.graph.dtypes import bool_, float32, int32, int64
from oarlock.ops import detection, regions
from oarlock.ops.creation import constant, iota, positions
from oarlock.ops.define import replaced
from oarlock.ops.elementwise import equal, exp, maximum, minimum, sqrt, to, where
from oarlock.ops.indexing import gather, index_get, take_along_axis
from oarlock.ops.movement import concat, expand, filled, flip, narrow, reshape, transpose
from oarlock.ops.reduction import argmax, cumsum, max_, min_, nonzero, sum_
from oarlock.ops.sorting import argsort, argtopk

_OUT = -math.inf
_LONGEST_STRETCH = math.log(1000 / 16)


def _with_axis(x: Value, axis: int) -> Value:
    return reshape(x, shape=(*x.shape[:axis], 1, *x.shape[axis:]))


def _part(x: Value, start: int, count: int) -> Value:
    return narrow(x, x.ndim - 1, start, count)


def _column(x: Value, n: int) -> Value:
    return reshape(_part(x, n, 1), shape=x.shape[:-1])


def _limited(size: Size, limit: int) -> Size:
    return size if limit < 0 else sizes.minimum(size, limit)


def _best(scores: Value, limit: int) -> Value:
    """The positions along the last axis, best first. A negative limit is none."""
    axis = scores.ndim - 1
    shape = replaced(scores.shape, axis, _limited(scores.shape[axis], limit))
    return argtopk(scores, axis=axis, shape=shape, descending=True)


def _places(mask: Value) -> Value:
    """A row of coordinates for each element that is set."""
    found = nonzero(mask, shape=(count := open_size(), mask.ndim))
    define([count], [found])
    return found


def _chosen(mask: Value) -> Value:
    return _column(_places(mask), 0)


def _count(mask: Value) -> Value:
    return sum_(to(mask, int64), axis=(mask.ndim - 1,), keepdim=False)


def _by_image(images: Value, batch: Size) -> Value:
    """`[images, rows]`: whether a row is of that image."""
    return equal(iota(shape=(batch, 1), dtype=int64), images)


def _images(counts: Value, rows: Size) -> Value:
    """Which image each row is of."""
    return (
        filled(0, int64, (rows,))
        if sizes.surely_equal(counts.shape[0], 1)
        else regions.membership(counts, rows)
    )


def _plus(lengths: Value, extra: int) -> Value:
    return lengths + extra if extra else lengths


def _area(boxes: Value, extra: int) -> Value:
    width, height = (_column(boxes, n + 2) - _column(boxes, n) for n in (0, 1))
    return where((width < 0) | (height < 0), 0, _plus(width, extra) * _plus(height, extra))


def _overlaps(boxes: Value, others: Value, extra: int) -> Value:
    width, height = (
        minimum(_column(boxes, n + 2), _column(others, n + 2))
        - maximum(_column(boxes, n), _column(others, n))
        for n in (0, 1)
    )
    shared = _plus(width, extra) * _plus(height, extra)
    return where(
        (width < 0) | (height < 0), 0, shared / (_area(boxes, extra) + _area(others, extra) - shared)
    )


def _one_by_one(
    boxes: Value, scores: Value, least: float, threshold: float, extra: int, eta: float, limit: Size
) -> Value:
    """In each turn, every group takes its best box that is left."""
    rivals = _with_axis(boxes, 1)

    def turn(number: Value, stays: Value, left: Value, worst: Value, most: Value) -> list[Value]:
        best = argmax(where(left, scores, _OUT), axis=2, keepdim=True)
        taken = equal(positions(scores, 2), best) & left
        shared = _overlaps(_with_axis(take_along_axis(boxes, best, axis=1), 2), rivals, extra)
        worst, most = maximum(worst, shared), where(most > 0.5, most * min(eta, 1), most)
        left = left & ~taken & (worst <= most) & equal(shared, shared)
        return [any_of(left), stays | taken, left, worst, most]

    def any_of(mask: Value) -> Value:
        return sum_(to(mask, int32), axis=(0, 1, 2), keepdim=False) > 0

    left, none = scores > least, filled(False, bool_, scores.shape)
    first = [
        none,
        left,
        filled(_OUT, scores.dtype, scores.shape),
        constant(value=threshold, dtype=scores.dtype),
    ]
    return _places(loop(turn, first, count=limit, going=any_of(left))[0])


def _survivors(
    boxes: Value, scores: Value, least: float, threshold: float, extra: int, eta: float, limit: int
) -> Value:
    """The places in `scores`, `[A, B, M]`, whose boxes in `[A, M, 4]` stay in each of the A * B groups."""
    most = limit if limit >= 0 else scores.shape[2]
    if not 0 <= threshold <= 1 or (eta < 1 and threshold > 0.5):  # ONNX has no threshold that adapts
        return _one_by_one(boxes, scores, least, threshold, extra, eta, most)
    # ONNX would turn a box over whose sides are negative. Here it has no area.
    low, high = _part(boxes, 0, 2), _part(boxes, 2, 2)
    corners = concat(low, where(high < low, low, high + extra) if extra else maximum(low, high), axis=2)
    thresholds = known([threshold], float32), known([least], float32)
    type = TensorType(int64, (count := open_size(), 3))
    found = emit(
        "NonMaxSuppression", type, to(corners, float32), to(scores, float32), ints([most]), *thresholds
    )
    define([count], [found])
    return found


def _ranks(*shape: Size) -> Value:
    """Scores that fall from each place to the next along the last axis, and stay above 0."""
    return expand(to(shape[-1] - iota(shape=shape[-1:], dtype=int64), float32), shape=shape)


@rule(detection.nms)
def _nms(out: TensorType, boxes: Value, *, threshold: float, defines: Any) -> Value:
    ranks = to(_ranks(1, 1, boxes.shape[0]), boxes.dtype)
    return _column(_survivors(_with_axis(boxes, 0), ranks, 0, threshold, 0, 1, -1), 2)


def _without_background(scores: Value, axis: int, label: int) -> Value:
    return scores if label < 0 else where(equal(positions(scores, axis), label), _OUT, scores)


def _only_best(scores: Value, limit: int) -> Value:
    if limit < 0 or sizes.surely_less(scores.shape[2], limit + 1):
        return scores
    best = _best(scores, limit)
    blank = filled(_OUT, scores.dtype, scores.shape)
    return emit("ScatterElements", scores.type, blank, best, take_along_axis(scores, best, axis=2), axis=2)


def _kept(scores: Value, images: Value, batch: Size, limit: int) -> Value:
    """The positions of each image's `limit` best scores, best first whatever the image."""
    if limit < 0 or sizes.surely_equal(batch, 1):
        return _best(scores, limit)
    order = _best(scores, -1)
    own = to(_by_image(gather(images, order, axis=0), batch), int64)
    ranks = sum_(cumsum(own, axis=1) * own, axis=(0,), keepdim=False)
    return gather(order, _chosen(ranks <= limit), axis=0)


def _in_order(keys: Value, kept: Value) -> Value:
    return gather(kept, argsort(gather(keys, kept, axis=0), axis=0, descending=False), axis=0)


def _detections(
    boxes: Value, scores: Value, labels: Value, rows: Value, images: Value, batch: Size, kept: Value
) -> list[Value]:
    """The three results, for the candidates that are `kept`. `rows` count through all the boxes."""
    scores, labels, rows, images = (
        _with_axis(gather(x, kept, axis=0), 1) for x in (scores, labels, rows, images)
    )
    every = reshape(boxes, shape=(boxes.shape[0] * boxes.shape[1], 4))
    table = concat(to(labels, scores.dtype), scores, gather(every, _column(rows, 0), axis=0), axis=1)
    return [table, to(rows, int32), to(_count(_by_image(_column(images, 0), batch)), int32)]


@rule(detection.multiclass_nms3)
def _multiclass_nms(
    out: TensorType, boxes: Value, scores: Value, counts: Value | None, *, score_threshold: float,
    nms_top_k: int, keep_top_k: int, nms_threshold: float, normalized: bool, nms_eta: float,
    background_label: int, defines: Any,
) -> list[Value]:  # fmt: skip
    scores, batch, corners = _without_background(scores, 1, background_label), scores.shape[0], boxes
    classes = scores.shape[1]
    if counts is not None:  # here the images share the boxes of a class, and each sees only its own
        batch, corners = counts.shape[0], transpose(boxes, perm=(1, 0, 2))
        own = _by_image(_images(counts, boxes.shape[0]), batch)
        scores = where(own, _with_axis(transpose(scores, perm=(1, 0)), 1), _OUT)
    settings = score_threshold, nms_threshold, int(not normalized), nms_eta, keep_top_k
    places = _survivors(corners, _only_best(scores, nms_top_k), *settings)
    first, second, own = (_column(places, n) for n in range(3))
    found = index_get(scores, first, second, own, axis=0)
    images, labels = (first, second) if counts is None else (second, first)
    rows, groups = images * boxes.shape[1] + own, images * classes + labels
    if counts is not None:
        rows, groups = own * classes + labels, groups * boxes.shape[0] + own
    kept = _in_order(groups, _kept(found, images, batch, keep_top_k))
    return _detections(boxes, found, labels, rows, images, batch, kept)


def _decays(boxes: Value, extra: int, sigma: float | None) -> Value:
    """The factor for each score of one class, whose boxes are best first."""
    shared = _overlaps(_with_axis(boxes, 1), _with_axis(boxes, 0), extra)
    shared = where((positions(shared, 1) < positions(shared, 0)) & equal(shared, shared), shared, 0)
    covered = max_(shared, axis=(1,), keepdim=False)
    if sigma is not None:
        return exp(min_((covered * covered - shared * shared) * sigma, axis=(1,), keepdim=False))
    # The first box is not covered, so no factor is above 1.
    return min_(where(covered < 1, (1 - shared) / (1 - covered), 1), axis=(1,), keepdim=False)


@rule(detection.matrix_nms)
def _matrix_nms(
    out: TensorType, boxes: Value, scores: Value, *, score_threshold: float, post_threshold: float,
    nms_top_k: int, keep_top_k: int, use_gaussian: bool, gaussian_sigma: float, background_label: int,
    normalized: bool, defines: Any,
) -> list[Value]:  # fmt: skip
    """A loop over the classes that have candidates, as all their matrices at once would take gigabytes."""
    batch, classes, count = scores.shape
    lines = reshape(_without_background(scores, 1, background_label), shape=(batch * classes, count))
    groups = _chosen(_count(lines > score_threshold) > 0)

    def turn(number: Value, places: Value, found: Value) -> list[Value]:
        group = gather(groups, number, axis=0)
        line = gather(lines, group, axis=0)
        own = _chosen(line > score_threshold)
        own = gather(own, _best(gather(line, own, axis=0), nms_top_k), axis=0)
        corners = gather(gather(boxes, group // classes, axis=0), own, axis=0)
        decays = _decays(corners, int(not normalized), gaussian_sigma if use_gaussian else None)
        values = gather(line, own, axis=0) * decays
        stays = _chosen(values > post_threshold)
        more = group * count + gather(own, stays, axis=0), gather(values, stays, axis=0)
        return [concat(*pair, axis=0) for pair in zip((places, found), more)]

    total, first = open_size(), [known([], int64), known([], scores.dtype)]
    types = [TensorType(x.dtype, (total,)) for x in first]
    places, found = loop(turn, first, count=groups.shape[0], types=types, defines=[total])
    images, rest = places // (classes * count), places // count
    kept = _in_order(images, _kept(found, images, batch, keep_top_k))
    rows = places + (images - rest) * count
    return _detections(boxes, found, rest - images * classes, rows, images, batch, kept)


def _decoded(anchors: Value, codes: Value, extra: int) -> Value:
    lengths = _plus(_part(anchors, 2, 2) - _part(anchors, 0, 2), extra)
    centres = _part(codes, 0, 2) * lengths + (_part(anchors, 0, 2) + lengths / 2)
    reach = exp(minimum(_part(codes, 2, 2), _LONGEST_STRETCH)) * lengths / 2
    return concat(centres - reach, centres + reach - extra, axis=2)


@rule(detection.generate_proposals)
def _generate_proposals(
    out: TensorType, scores: Value, deltas: Value, image_sizes: Value, anchors: Value, variances: Value,
    scales: Value | None, *, pre_nms_top_n: int, post_nms_top_n: int, nms_thresh: float, min_size: float,
    eta: float, pixel_offset: bool, defines: Any,
) -> list[Value]:  # fmt: skip
    batch, count, extra = scores.shape[0], sizes.product(scores.shape[1:]), int(pixel_offset)
    scores = reshape(transpose(scores, perm=(0, 2, 3, 1)), shape=(batch, count))
    deltas = reshape(transpose(deltas, perm=(0, 2, 3, 1)), shape=(batch, count, 4))
    best = _best(scores, pre_nms_top_n or -1)
    codes = take_along_axis(deltas, _with_axis(best, 2), axis=1) * gather(variances, best, axis=0)
    sides = _with_axis(flip(image_sizes, axis=(1,)), 1) - extra
    boxes = _decoded(gather(anchors, best, axis=0), codes, extra)
    boxes = maximum(minimum(boxes, concat(sides, sides, axis=2)), 0)
    least = max(min_size, 1)
    needed = least if scales is None else (least - 1) * reshape(scales, shape=(batch, 1)) + 1
    lengths = _plus(_part(boxes, 2, 2) - _part(boxes, 0, 2), extra)
    large = (_column(lengths, 0) >= needed) & (_column(lengths, 1) >= needed)
    # A last row of zeros is in the running where no other is.
    table = concat(boxes, _with_axis(take_along_axis(scores, best, axis=1), 2), axis=2)
    table = concat(table, filled(0, table.dtype, (batch, 1, 5)), axis=1)
    running = _with_axis(concat(large, _with_axis(equal(_count(large), 0), 1), axis=1), 1)
    if nms_thresh > 0:
        ranks = to(where(running, _ranks(running.shape[2]), 0), table.dtype)
        places = _survivors(_part(table, 0, 4), ranks, 0, nms_thresh, extra, eta, post_nms_top_n or -1)
    else:
        places = _places(running)
    images = _column(places, 0)
    table = index_get(table, images, _column(places, 2), axis=0)
    return [_part(table, 0, 4), _part(table, 4, 1), to(_count(_by_image(images, batch)), int32)]


@rule(detection.distribute_fpn_proposals)
def _distribute_fpn_proposals(
    out: TensorType, boxes: Value, counts: Value, *, min_level: int, max_level: int, refer_level: int,
    refer_scale: int, pixel_offset: bool, defines: tuple[Dim, ...],
) -> list[Value]:  # fmt: skip
    rows, batch = boxes.shape[0], counts.shape[0]
    fail_unless_zero(sum_(counts, axis=(0,), keepdim=False) - rows, "the counts are not those of the regions")
    side = sqrt(_area(boxes, int(pixel_offset))) / refer_scale + 1e-6
    # Each power of two that the side reaches is a level. A logarithm could round to the level below.
    edges = known([2.0 ** (n - refer_level) for n in range(min_level + 1, max_level + 1)], boxes.dtype)
    levels = _count(_with_axis(side, 1) >= edges)
    images, chosen = _images(counts, rows), [_chosen(equal(levels, n)) for n in range(len(defines))]
    tallies = [to(_count(_by_image(gather(images, own, axis=0), batch)), int32) for own in chosen]
    restoring = argsort(argsort(levels, axis=0, descending=False), axis=0, descending=False)
    return [*(gather(boxes, own, axis=0) for own in chosen), *tallies, _with_axis(to(restoring, int32), 1)]


@rule(regions.roi_align)
def _roi_align(
    out: TensorType, x: Value, boxes: Value, counts: Value, *, bins: tuple[int, int], spatial_scale: float,
    sampling_ratio: int, aligned: bool,
) -> Value:  # fmt: skip
    attrs: dict[str, Any] = {
        "output_height": bins[0],
        "output_width": bins[1],
        "spatial_scale": spatial_scale,
    }
    if aligned or has("RoiAlign", "coordinate_transformation_mode"):
        attrs["coordinate_transformation_mode"] = "half_pixel" if aligned else "output_half_pixel"
    images = _images(counts, boxes.shape[0])
    return emit(
        "RoiAlign", out, x, to(boxes, x.dtype), images, sampling_ratio=max(sampling_ratio, 0), **attrs
    )


@rule(regions.roi_pool)
def _roi_pool(
    out: TensorType, x: Value, boxes: Value, counts: Value, *, bins: tuple[int, int], spatial_scale: float
) -> Value:
    images = _with_axis(_images(counts, boxes.shape[0]), 1)
    rows = concat(to(images, x.dtype), to(boxes, x.dtype), axis=1)
    return emit("MaxRoiPool", out, x, rows, pooled_shape=bins, spatial_scale=spatial_scale)


rule(regions.roi_argmax)(argmax_by_comparing)
rule(regions.spread_regions)(spread_by_products)
