"""Operators that read images between their pixels, and the boxes that they read in."""

from __future__ import annotations

from typing import Any

from oarlock import paddle
from oarlock.graph import sizes
from oarlock.ops import sampling, windows
from oarlock.paddle._arguments import shape_of
from oarlock.paddle._dispatch import call, converted
from oarlock.paddle._models.spellings import Legacy, f32, i32, i32s, spelled, widened
from oarlock.paddle._tensor import Tensor


@spelled(
    "deformable_conv(Input, Offset, Filter, Mask) -> Output",
    "deformable_conv_v1(Input, Offset, Filter, _) -> Output",
)
def deformable_conv(
    x: Tensor, offset: Tensor, weight: Tensor, mask: Tensor | None, *, strides: i32s = (1, 1),
    paddings: i32s = (0, 0), dilations: i32s = (1, 1), deformable_groups: i32 = 1, groups: i32 = 1,
) -> Any:  # fmt: skip
    """For each group of channels and each cell of the filter, `offset` has a plane for each axis."""
    (batch, channels, *image), (filters, _, *kernel) = (
        shape_of("deformable_conv", z, 4) for z in (x, weight)
    )
    window = windows.slide(kernel, tuple(strides), tuple(dilations), tuple((n, n) for n in paddings))
    counts, parts = windows.counts(tuple(image), window), batch * deformable_groups
    moves = widened(offset).reshape([parts, *kernel, 2, *counts]).unbind(3)
    places = []
    for n, (axis, moved) in enumerate(zip(window, moves)):
        cells = paddle.arange(axis.size).reshape([-1, *[1] * (3 - n)]) * axis.dilation
        starts = paddle.arange(counts[n]).reshape([-1, *[1] * (1 - n)]) * axis.stride - axis.before
        places.append((moved + (cells + starts).astype(moved.dtype)).flatten(1))
    images = widened(x).reshape([parts, channels // deformable_groups, *image])
    seen = call(sampling.sample_pixels, images, *places, nearest=False)
    seen = (
        converted(seen, x.dtype) if mask is None else converted(seen, x.dtype) * mask.reshape([parts, 1, -1])
    )
    y = weight.reshape([groups, filters // groups, -1]) @ seen.reshape(
        [batch, groups, -1, counts[0] * counts[1]]
    )
    return y.reshape([batch, filters, *counts])


def _bin_shares(start: Tensor, length: Tensor, bins: int, size: Any, samples: int) -> Any:
    """`[regions, bins, size]`: how much each pixel of an axis counts in each bin."""
    start, step = start[:, None, None], length[:, None, None] / bins
    count = paddle.full_like(step, samples) if samples > 0 else step.ceil().maximum(0)
    if samples <= 0:
        samples = int(count.max().item()) if count.size else 0
    turns = paddle.arange(samples).astype(step.dtype)
    places = (
        start + (paddle.arange(bins).astype(step.dtype)[:, None] + (turns + 0.5) / count.maximum(1)) * step
    )
    counted = (turns < count) & (places >= -1) & (places <= size)
    distances = places.maximum(0).minimum(size - 1)[..., None] - paddle.arange(size).astype(step.dtype)
    return paddle.where(counted[..., None], (1 - distances.abs()).maximum(0), 0).sum(2) / count.maximum(1)


@spelled("roi_align(X, ROIs, RoisNum)")
def roi_align(
    x: Tensor, boxes: Tensor, counts: Tensor | None, *, pooled_height: i32 = 1, pooled_width: i32 = 1,
    spatial_scale: f32 = 1.0, sampling_ratio: i32 = -1, aligned: bool = False,
) -> Any:  # fmt: skip
    """Bilinear sampling and averaging both act on each axis alone, so a region is two matrix products."""
    batch, _, height, width = shape_of("roi_align", x, 4)
    corners = (widened(boxes.detach()) * spatial_scale - 0.5 * aligned).astype(widened(x).dtype)
    lengths = corners[:, 2:] - corners[:, :2] if aligned else (corners[:, 2:] - corners[:, :2]).maximum(1)
    across = _bin_shares(corners[:, 0], lengths[:, 0], pooled_width, width, sampling_ratio)
    down = _bin_shares(corners[:, 1], lengths[:, 1], pooled_height, height, sampling_ratio)
    if counts is None and not sizes.maybe_equal(batch, 1):
        raise ValueError("roi_align: with several images, RoisNum must say how many regions each has")
    images = widened(x)
    if counts is not None and not sizes.surely_equal(batch, 1):
        owners = (paddle.arange(boxes._shape[0])[:, None] >= counts.cumsum(0)).sum(1)
        images = paddle.index_select(images, owners)
    return converted(paddle.matmul(down[:, None] @ images, across[:, None], transpose_y=True), x.dtype)


@spelled("iou_similarity(X, Y)", named=False)
def iou_similarity(x: Tensor, y: Tensor, *, box_normalized: Legacy = True) -> Any:
    """Each pair's overlap over its union. A box in pixels includes its last row and column."""

    def area(low: Tensor, high: Tensor) -> Any:
        width, height = (high - low + (0 if box_normalized else 1)).maximum(0).unbind(-1)
        return width * height

    first, second = widened(x).unsqueeze(1).chunk(2, -1), widened(y).chunk(2, -1)
    shared = area(first[0].maximum(second[0]), first[1].minimum(second[1]))
    return converted(shared / (area(*first) + area(*second) - shared).maximum(1e-10), x.dtype)
