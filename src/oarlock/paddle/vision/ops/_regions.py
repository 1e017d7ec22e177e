"""Pooling regions of images into grids of bins.

`boxes` has a row of left, top, right and bottom for each region, and `boxes_num` says how many rows each
image has. Every bin reads as many pixels as the largest needs, so that size is read from the boxes.
"""

from __future__ import annotations

import math
import operator
from typing import Any

from oarlock.graph import DType, dtypes, sizes
from oarlock.ops import indexing
from oarlock.paddle._core.arguments import Name, shape_of
from oarlock.paddle._core.call import call, converted
from oarlock.paddle._core.checks import ensured
from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional._arguments import Sizes, positive
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.paddle.tensor.creation import full_like, positions
from oarlock.paddle.vision.ops._boxes import boxes_shape


class _Regions:
    def __init__(
        self, name: str, x: Tensor, boxes: Tensor, counts: Tensor | None, output_size: Sizes
    ) -> None:
        batch, _, *self.image = shape_of(name, x, 4)
        self.bins = positive(name, "output_size", output_size, 2)
        (rows,) = boxes_shape(name, boxes, 2)
        if not sizes.shapes_agree((1,) if counts is None else shape_of(name, counts), (batch,)):
            raise ValueError(f"{name}: boxes_num must say how many regions each of {batch} images has")
        self.dtype: DType = dtypes.accumulator(x.dtype)
        left, top, right, bottom = converted(boxes.detach(), self.dtype)[:, :, None, None].unbind(1)
        self.extents = (top, bottom), (left, right)
        self._images: Any = 0
        if counts is not None:
            ends = counts.astype(dtypes.int64).cumsum(0)
            ends = ensured(
                ends, ends[-1] == rows, f"{name}: boxes_num does not add up to the number of boxes"
            )
            self._images = (positions(rows, 1) >= ends).sum(1)[:, None, None]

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


def _greatest(counts: Tensor) -> int:
    return 1 if sizes.surely_equal(counts.size, 0) else max(int(counts.max()), 1)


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
    regions = _Regions("roi_align", x, boxes, boxes_num, output_size)
    pixels, shares = [], []
    for extent, bins, size in zip(regions.extents, regions.bins, regions.image):
        start, end = (edge * spatial_scale - 0.5 * aligned for edge in extent)
        step = (end - start if aligned else (end - start).clip(1)) / bins
        count = full_like(step, sampling_ratio) if sampling_ratio > 0 else step.ceil()
        turns = regions.steps(sampling_ratio if sampling_ratio > 0 else _greatest(count))
        places = start + regions.steps(bins, 1) * step + (turns + 0.5) * step / count.clip(1)
        share = converted((turns < count) & (places >= -1) & (places <= size), step.dtype) / count.clip(1)
        places = places.clip(0, size - 1)[..., None]
        if sampling_ratio > 0:
            near = places.floor() + regions.steps(2)
        else:  # samples are at most a pixel apart, so they share their neighbours
            near = places[:, :, :1].floor() + regions.steps(turns.size + 1)
        share = share[..., None] * (1 - (near - places).abs()).clip(0)
        pixels.append(near.flatten(2))
        shares.append(share.flatten(2) if sampling_ratio > 0 else share.sum(2))
    weights = _paired(operator.mul, *shares)
    seen = _read(converted(x, regions.dtype), regions.cells(*pixels)).masked_fill(weights == 0, 0) * weights
    return converted(seen.sum(3), x.dtype).transpose([0, 3, 1, 2])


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
