"""Pooling regions of images into grids of bins.

`boxes` has a row of left, top, right and bottom for each region, and `boxes_num` says how many rows each
image has.
"""

from __future__ import annotations

import math
import operator
from typing import Any

from oarlock.graph import DType, dtypes, sizes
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


class _Regions:
    """Every bin reads as many whole pixels as the largest needs, so that size is read from the boxes."""

    def __init__(
        self, name: str, x: Tensor, boxes: Tensor, counts: Tensor | None, output_size: Sizes
    ) -> None:
        boxes, counts = _counted(name, x, boxes, counts)
        self.image, self.bins = x._shape[2:], positive(name, "output_size", output_size, 2)
        self.dtype: DType = boxes.dtype
        left, top, right, bottom = boxes[:, :, None, None].unbind(1)
        self.extents = (top, bottom), (left, right)
        self._images = images_of(counts, boxes._shape[0])[:, None, None]

    def steps(self, *shape: int) -> Tensor:
        return converted(positions(*shape), self.dtype)

    def cells(self, rows: Tensor, columns: Tensor) -> Any:
        """From each axis's `[regions, bins, pixels]` to each bin's positions among all the images' pixels."""
        height, width = self.image
        rows, columns = (z.clip(0, n - 1).astype(dtypes.int64) for z, n in zip((rows, columns), self.image))
        return _paired(operator.add, (self._images * height + rows) * width, columns)

    def whole_pixels(self, edges: list[tuple[Tensor, Tensor]]) -> tuple[Any, Any]:
        """The cells that each axis's edges enclose, and which of those are no mere filling."""
        pixels, inside = [], []
        for (low, high), size in zip(edges, self.image):
            low, high = low.clip(0, size), high.clip(0, size)
            pixels.append(low + self.steps(_greatest(high - low)))
            inside.append(pixels[-1] < high)
        return self.cells(*pixels), _paired(operator.and_, *inside)


def _paired(combine: Any, rows: Tensor, columns: Tensor) -> Any:
    """`[regions, bins down, bins across, pixels, 1]`."""
    return combine(rows[:, :, None, :, None], columns[:, None, :, None]).flatten(3).unsqueeze(-1)


def _greatest(counts: Tensor) -> Any:
    most = never_empty(counts.flatten(), 0, 1).nan_to_num().max().astype(dtypes.int64) - 1
    return count_of(most.clip(0)) + 1


def _rounded(x: Tensor) -> Any:
    """Halves go away from zero."""
    return x.sign() * (x.abs() + 0.5).floor()


def _read(x: Tensor, cells: Tensor) -> Tensor:
    """The channels of these pixels, which take the place of the last axis."""
    return call(indexing.gather, x.transpose([0, 2, 3, 1]).flatten(0, 2), cells.squeeze(-1), axis=0)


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
    regions, edges = _Regions("roi_pool", x, boxes, boxes_num, output_size), []
    for extent, bins in zip(regions.extents, regions.bins):
        start, end = (_rounded(edge * spatial_scale) for edge in extent)
        step, turns = (end - start + 1).clip(1) / bins, regions.steps(bins, 1)
        edges.append((start + (turns * step).floor(), start + ((turns + 1) * step).ceil()))
    cells, inside = regions.whole_pixels(edges)
    # Reading the winners again keeps the gradient as small as the result.
    best = inside.where(_read(x.detach(), cells), -math.inf).argmax(3)
    channels = x._shape[1]
    winners = cells.squeeze(-1).take_along_axis(best, 3) * channels + positions(channels)
    found = call(indexing.gather, x.transpose([0, 2, 3, 1]).flatten(), winners, axis=0)
    return inside[:, :, :, 0].where(found, 0).transpose([0, 3, 1, 2])


@public
def psroi_pool(
    x: Tensor, boxes: Tensor, boxes_num: Tensor | None, output_size: Sizes, spatial_scale: float = 1.0,
    name: Name = None,
) -> Any:  # fmt: skip
    """The mean of each bin, over channels of its own: `x` has one for each output channel and bin."""
    regions, edges = _Regions("psroi_pool", x, boxes, boxes_num, output_size), []
    (batch, channels, *image), grid = x._shape, math.prod(regions.bins)
    if channels % grid:
        raise ValueError(f"psroi_pool: {channels} channels do not divide among {grid} bins")
    for (start, end), bins in zip(regions.extents, regions.bins):
        start, end = _rounded(start) * spatial_scale, (_rounded(end) + 1) * spatial_scale
        step, turns = (end - start).clip(0.1) / bins, regions.steps(bins, 1)
        edges.append(((turns * step + start).floor(), ((turns + 1) * step + start).ceil()))
    cells, inside = regions.whole_pixels(edges)
    planes = converted(x, regions.dtype).reshape([batch, channels // grid, grid, sizes.product(image)])
    seen = _read(planes.transpose([0, 1, 3, 2]), cells * grid + positions(*regions.bins, 1, 1))
    means = inside.where(seen, 0).sum(3) / converted(inside, regions.dtype).sum(3).clip(1)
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
