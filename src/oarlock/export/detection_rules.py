"""Export rules for the operators of detectors."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from oarlock.export.emitting import emit, emit_all
from oarlock.graph import Op, Shape, Size, TensorType, Value, types_of
from oarlock.graph.dtypes import accumulator, int32, int64
from oarlock.ops import detection
from oarlock.ops.creation import constant, iota
from oarlock.ops.elementwise import equal, to, where, widened
from oarlock.ops.indexing import take_rows
from oarlock.ops.linear import matmul
from oarlock.ops.movement import concat, expand, filled, narrow, reshape, transpose
from oarlock.ops.reduction import min_
from oarlock.ops.regions import membership, roi_align, roi_argmax, roi_pool, spread_regions


def _write_roi_align(
    out: TensorType, x: Value, boxes: Value, counts: Value, *, bins: tuple[int, int], **how: Any
) -> Value:
    grid = {"pooled_height": bins[0], "pooled_width": bins[1]}
    return emit("roi_align", out, x, to(boxes, x.dtype), counts, **grid, **how)


def _write_roi_pool(
    out: TensorType, x: Value, boxes: Value, counts: Value, *, bins: tuple[int, int], spatial_scale: float
) -> Value:
    attrs = {"pooled_height": bins[0], "pooled_width": bins[1], "spatial_scale": spatial_scale}
    return emit("roi_pool", [out, TensorType(int64, out.shape)], x, to(boxes, x.dtype), counts, **attrs)


def argmax_by_comparing(out: TensorType, x: Value, boxes: Value, counts: Value, **how: Any) -> Value:
    """A formula for any format. A bin's edges are found by pooling each pixel's distances from the sides."""
    (batch, channels, height, width), (regions, _, *bins) = x.shape, out.shape
    pixels = iota(shape=(height * width,), dtype=int64)
    row, column = pixels // width, pixels - pixels // width * width
    distances = to(concat(row + 1, column + 1, height - row, width - column, axis=0), x.dtype)
    sides = expand(reshape(distances, shape=(4, height, width)), shape=(batch, 4, height, width))
    most = reshape(roi_pool(sides, boxes, counts, **how), shape=(regions, 4, *bins, 1))
    inside = reshape(distances, shape=(4, 1, 1, height * width)) <= most
    found = functools.reduce(operator.and_, (narrow(inside, 1, n, 1) for n in range(4)))
    own = take_rows(
        reshape(x, shape=(batch, channels, 1, 1, height * width)), membership(counts, regions), axis=0
    )
    found = found & equal(own, reshape(roi_pool(x, boxes, counts, **how), shape=(*out.shape, 1)))
    first = min_(where(found, pixels, height * width), axis=(4,), keepdim=False)
    return where(first < height * width, first, -1)


def _weights(boxes: Value, axis: int, bins: int, size: Size, **how: Any) -> Value:
    """`[regions, size, bins]`: what each pixel of that axis weighs, found by pooling an identity matrix."""
    regions, pixels = boxes.shape[0], iota(shape=(size,), dtype=int64)
    identity = to(
        equal(reshape(pixels, shape=(1, size, 1, 1)), reshape(pixels, shape=(size, 1))), boxes.dtype
    )
    start, end = (narrow(boxes, 1, n - axis, 1) for n in (1, 3))
    lines = concat(filled(0, boxes.dtype, start.shape), start, filled(1, boxes.dtype, end.shape), end, axis=1)
    found = roi_align(
        identity,
        lines,
        reshape(constant(value=regions, dtype=int32), shape=(1,)),
        bins=(bins, 1),
        spatial_scale=1.0,
        **how,
    )
    return reshape(found, shape=(regions, size, bins))


def spread_by_products(
    out: TensorType, pooled: Value, boxes: Value, counts: Value, *, shape: Shape, spatial_scale: float,
    sampling_ratio: int, aligned: bool,
) -> Value:  # fmt: skip
    """A formula for any format. A bin that is not finite spoils its whole channel."""
    (regions, channels, down, across), (batch, _, height, width) = pooled.shape, shape
    boxes = to(boxes, accumulator(pooled.dtype))
    rows, columns = (
        _weights(boxes * spatial_scale, axis, int(bins), size, sampling_ratio=sampling_ratio, aligned=aligned)
        for axis, (bins, size) in enumerate([(down, height), (across, width)])
    )
    lines = transpose(widened(pooled), perm=(0, 2, 1, 3))
    lines = reshape(lines, shape=(regions, down * channels, across))
    lines = matmul(lines, columns, transpose_x=False, transpose_y=True)
    own = equal(membership(counts, regions), iota(shape=(batch, 1), dtype=int64))
    own = reshape(to(own, boxes.dtype), shape=(batch, 1, regions, 1))
    rows = reshape(own * transpose(rows, perm=(1, 0, 2)), shape=(batch * height, regions * down))
    lines = reshape(lines, shape=(regions * down, channels * width))
    images = matmul(rows, lines, transpose_x=False, transpose_y=False)
    images = transpose(reshape(images, shape=(batch, height, channels, width)), perm=(0, 2, 1, 3))
    return to(images, pooled.dtype)


def _write_alike(op: Op, out: TensorType, *operands: Value | None, defines: Any, **attrs: Any) -> list[Value]:
    types = op.infer(types_of(operands), attrs | {"defines": defines})
    return emit_all(op.name, types, *operands, **attrs)


def _write_proposals(out: TensorType, *operands: Any, defines: Any, **attrs: Any) -> list[Value]:
    scores, deltas, image_sizes, anchors, variances, scales = operands
    if scales is not None:
        raise NotImplementedError("generate_proposals: a .json model cannot scale min_size for each image")
    types = detection.generate_proposals.infer(types_of(operands), attrs | {"defines": defines})
    return emit_all("generate_proposals", types, scores, deltas, image_sizes, anchors, variances, **attrs)


def _write_levels(out: TensorType, boxes: Value, counts: Value, *, defines: Any, **attrs: Any) -> list[Value]:
    op, levels = detection.distribute_fpn_proposals, attrs["max_level"] - attrs["min_level"] + 1
    *parts, restoring = op.infer([boxes.type, counts.type], attrs | {"defines": defines})
    return emit_all(op.name, [parts[:levels], parts[levels:], restoring], boxes, counts, **attrs)


RULES: dict[Op, Callable[..., Any]] = {
    roi_align: _write_roi_align,
    roi_pool: _write_roi_pool,
    roi_argmax: argmax_by_comparing,
    spread_regions: spread_by_products,
    detection.generate_proposals: _write_proposals,
    detection.distribute_fpn_proposals: _write_levels,
}
for _op in detection.nms, detection.multiclass_nms3, detection.matrix_nms:
    RULES[_op] = functools.partial(_write_alike, _op)
