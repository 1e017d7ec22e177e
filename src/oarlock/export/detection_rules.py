"""Export rules for the operators of detectors."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from oarlock.export.emitting import emit, emit_all
from oarlock.graph import Op, Shape, Size, TensorType, Value, types_of
from oarlock.graph.dtypes import accumulator, int32, int64
from oarlock.ops import detection
from oarlock.ops.creation import constant, iota
from oarlock.ops.elementwise import equal, maximum, to, widened
from oarlock.ops.linear import matmul
from oarlock.ops.movement import concat, filled, narrow, reshape, transpose
from oarlock.ops.reduction import sum_
from oarlock.ops.regions import roi_align, spread_regions


def _write_roi_align(
    out: TensorType, x: Value, boxes: Value, counts: Value, *, bins: tuple[int, int], **how: Any
) -> Value:
    grid = {"pooled_height": bins[0], "pooled_width": bins[1]}
    return emit("roi_align", out, x, to(boxes, x.dtype), counts, **grid, **how)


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


def _membership(counts: Value, regions: Size) -> Value:
    """`[images, regions]`: which image each region is of."""
    (batch,) = counts.shape
    images = iota(shape=(batch, 1), dtype=int64)
    earlier = to(reshape(images, shape=(batch,)) < images, int64)
    starts = sum_(earlier * to(maximum(counts, 0), int64), axis=(1,), keepdim=True)
    begun = sum_(to(starts <= iota(shape=(regions,), dtype=int64), int64), axis=(0,), keepdim=False)
    return equal(begun - 1, images)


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
    own = reshape(to(_membership(counts, regions), boxes.dtype), shape=(batch, 1, regions, 1))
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
    spread_regions: spread_by_products,
    detection.generate_proposals: _write_proposals,
    detection.distribute_fpn_proposals: _write_levels,
}
for _op in detection.nms, detection.multiclass_nms3, detection.matrix_nms:
    RULES[_op] = functools.partial(_write_alike, _op)
