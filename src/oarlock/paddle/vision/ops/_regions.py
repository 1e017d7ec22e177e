"""Pooling regions of images into grids of bins.

`boxes` has a row of left, top, right and bottom for each region, and `boxes_num` says how many rows each
image has.
"""

from __future__ import annotations

import math
import operator
from typing import Any

from oarlock.graph import dtypes, sizes
from oarlock.ops import indexing, regions as pooling
from oarlock.paddle._core.arguments import Name, shape_of
from oarlock.paddle._core.call import call, converted, never_empty
from oarlock.paddle._core.checks import ensured
from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional._arguments import Sizes, positive
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.paddle.tensor.creation import positions
from oarlock.paddle.vision.ops._boxes import boxes_shape, image_counts, images_of
from oarlock.runtime.tensor.data_sizes import count_of


def _counted(name: str, x: Tensor, boxes: Tensor, counts: Tensor | None) -> tuple[Tensor, Tensor]:
    """The boxes in the type of the arithmetic, and each image's count as int32."""
    (batch, *_), (rows,) = shape_of(name, x, 4), boxes_shape(name, boxes, 2)
    if not sizes.shapes_agree((1,) if counts is None else shape_of(name, counts), (batch,)):
        raise ValueError(f"{name}: boxes_num must say how many regions each of {batch} images has")
    if counts is not None:
        valid = (counts.sum() == rows) & (counts >= 0)
        counts = ensured(counts, valid, f"{name}: boxes_num does not add up to the number of boxes")
    return converted(boxes.detach(), dtypes.accumulator(x.dtype)), image_counts(counts, rows)


def _paired(combine: Any, rows: Tensor, columns: Tensor) -> Any:
    """`[regions, bins down, bins across, pixels]`."""
    return combine(rows[:, :, None, :, None], columns[:, None, :, None]).flatten(3)


def _pixels(start: Tensor, end: Tensor, bins: int, size: Any) -> tuple[Tensor, Tensor]:
    """`[regions, bins, pixels]`: as many for each bin as the largest has, and which are no mere filling."""
    step, turns = (end - start).clip(0.1) / bins, converted(positions(bins, 1), start.dtype)
    edges = (turns * step + start).floor(), ((turns + 1) * step + start).ceil()
    low, high = (edge.nan_to_num().clip(0, size).astype(dtypes.int64) for edge in edges)
    pixels = low + positions(count_of(never_empty((high - low).flatten(), 0, 1).max().clip(1) - 1) + 1)
    return pixels.clip(max=size - 1), pixels < high


def _rounded(x: Tensor) -> Any:
    """Halves go away from zero."""
    return x.sign() * (x.abs() + 0.5).floor()


@public
def roi_align(
    x: Tensor, boxes: Tensor, boxes_num: Tensor | None, output_size: Sizes, spatial_scale: float = 1.0,
    sampling_ratio: int = -1, aligned: bool = True, name: Name = None,
) -> Any:  # fmt: skip
    """Each bin's mean over `sampling_ratio` squared bilinear samples, or by default about one a pixel.

    With `aligned`, pixels' centres lie at the halves. Without it, a region is at least a pixel wide.
    """
    corners, counts = _counted("roi_align", x, boxes, boxes_num)
    bins = positive("roi_align", "output_size", output_size, 2)
    return call(
        pooling.roi_align, x, corners, counts, bins=tuple(bins),
        spatial_scale=float(spatial_scale), sampling_ratio=int(sampling_ratio), aligned=bool(aligned),
    )  # fmt: skip


@public
def roi_pool(
    x: Tensor, boxes: Tensor, boxes_num: Tensor | None, output_size: Sizes, spatial_scale: float = 1.0,
    name: Name = None,
) -> Any:  # fmt: skip
    """The greatest pixel in each bin, with the regions rounded to whole pixels. An empty bin is 0."""
    corners, counts = _counted("roi_pool", x, boxes, boxes_num)
    bins = positive("roi_pool", "output_size", output_size, 2)
    return call(pooling.roi_pool, x, corners, counts, bins=tuple(bins), spatial_scale=float(spatial_scale))


@public
def psroi_pool(
    x: Tensor, boxes: Tensor, boxes_num: Tensor | None, output_size: Sizes, spatial_scale: float = 1.0,
    name: Name = None,
) -> Any:  # fmt: skip
    """The mean of each bin, over channels of its own: `x` has one for each output channel and bin."""
    corners, counts = _counted("psroi_pool", x, boxes, boxes_num)
    (batch, channels, *image), bins = x._shape, positive("psroi_pool", "output_size", output_size, 2)
    if channels % (grid := math.prod(bins)):
        raise ValueError(f"psroi_pool: {channels} channels do not divide among {grid} bins")
    left, top, right, bottom = _rounded(corners)[:, :, None, None].unbind(1)
    (rows, down), (columns, across) = (
        _pixels(start * spatial_scale, (end + 1) * spatial_scale, count, size)
        for start, end, count, size in zip((top, left), (bottom, right), bins, image)
    )
    images = images_of(counts, corners._shape[0])[:, None, None]
    cells = _paired(operator.add, (images * image[0] + rows) * image[1], columns)
    inside = _paired(operator.and_, down, across).unsqueeze(-1)
    planes = converted(x, corners.dtype).reshape([batch, channels // grid, grid, sizes.product(image)])
    lines = planes.transpose([0, 3, 2, 1]).flatten(0, 2)
    seen = call(indexing.gather, lines, cells * grid + positions(*bins, 1), axis=0)
    means = inside.where(seen, 0).sum(3) / converted(inside, corners.dtype).sum(3).clip(1)
    return converted(means, x.dtype).transpose([0, 3, 1, 2])


class _RegionPool(Layer):
    def __init__(self, output_size: Sizes, spatial_scale: float = 1.0) -> None:
        super().__init__()
        self._output_size, self._spatial_scale = output_size, spatial_scale


class RoIAlign(_RegionPool):
    """Applies `roi_align`."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor, aligned: bool = True) -> Any:
        return roi_align(x, boxes, boxes_num, self._output_size, self._spatial_scale, aligned=aligned)


class RoIPool(_RegionPool):
    """Applies `roi_pool`."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor) -> Any:
        return roi_pool(x, boxes, boxes_num, self._output_size, self._spatial_scale)

    def extra_repr(self) -> str:
        return f"output_size={self._output_size}, spatial_scale={self._spatial_scale}"


class PSRoIPool(_RegionPool):
    """Applies `psroi_pool`."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor) -> Any:
        return psroi_pool(x, boxes, boxes_num, self._output_size, self._spatial_scale)
