"""The random transforms on a tensor in a program or an export, where each run must draw anew.

Python's generators would draw once, as the graph is recorded. Here the draws are tensors, with the same
distributions.
"""

# A tensor's operators and methods have no static types.
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.graph.location import user_line
from oarlock.paddle._core.arguments import choice
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor import attribute, random
from oarlock.paddle.tensor._pieces import stack
from oarlock.paddle.tensor._products import cross
from oarlock.paddle.tensor.creation import arange, full
from oarlock.paddle.tensor.random import randint
from oarlock.paddle.tensor.search import where
from oarlock.paddle.vision.transforms import _tensors
from oarlock.paddle.vision.transforms._geometry import Pair
from oarlock.paddle.vision.transforms._tensors import as_floats, size_of
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.tracing import UntraceableError

TRIES = 10  # at a rectangle that fits
_CUBIC = -0.75  # the parameter of `interpolate`'s bicubic kernel


def applies_to(img: Any) -> bool:
    return isinstance(img, Tensor) and state.current_trace() is not None


def uniform(low: float, high: float, shape: Sequence[int] = ()) -> Tensor:
    return random.uniform(shape, "float32", float(low), float(high))


def _up_to(most: Tensor) -> Tensor:
    """A whole number from 0 through `most`."""
    return randint(0, 2**31 - 1, []) % (most.clip(0) + 1)


def _sides(x: Tensor) -> tuple[Tensor, Tensor]:
    """The height and the width as tensors, since they may be unknown."""
    shape = attribute.shape(x).astype("int64")
    return shape[-2], shape[-1]


def sometimes(prob: float, changed: Tensor, x: Tensor) -> Tensor:
    return where(uniform(0, 1) < prob, changed, x)


def shuffled(steps: Sequence[Callable[[Tensor], Tensor]], x: Tensor) -> Tensor:
    """Applies the steps in a random order."""
    lots = uniform(0, 1, [len(steps)])
    turns = (lots[:, None] > lots).astype("int64").sum(1)
    for turn in range(len(steps)):
        for number, step in enumerate(steps):
            x = where(turns[number] == turn, step(x), x)
    return x


def crop(x: Tensor, size: tuple[int, int]) -> Tensor:
    """A side that turns out to be too short makes an index fall out of range."""
    for axis, side, wanted in zip((-2, -1), _sides(x), size):
        x = x.index_select(arange(wanted) + _up_to(side - wanted), axis)
    return x


def _rectangles(area: Tensor, scale: Pair, ratio: Pair) -> tuple[Tensor, Tensor]:
    """Tries at two sides, which cover a fraction `scale` of the area and are in the `ratio`."""
    covered = area.astype("float32") * uniform(scale[0], scale[1], [TRIES])
    aspect = uniform(math.log(ratio[0]), math.log(ratio[1]), [TRIES]).exp()
    return _whole((covered * aspect).sqrt()), _whole((covered / aspect).sqrt())


def _whole(x: Tensor) -> Tensor:
    return x.round().astype("int64")


def _first(fits: Tensor, tries: Tensor) -> Tensor:
    """The first try that fits, or 0."""
    return (tries * (fits & (fits.astype("int64").cumsum(0) == 1)).astype("int64")).sum()


def resized_crop(x: Tensor, size: tuple[int, int], scale: Pair, ratio: Pair, interpolation: str) -> Tensor:
    choice("resize", "interpolation", interpolation := interpolation.lower(), _tensors.RESIZING)
    rows, columns = _sides(x)
    widths, heights = _rectangles(rows * columns, scale, ratio)
    fits = (heights > 0) & (heights <= rows) & (widths > 0) & (widths <= columns)
    # Failing that, as much of the middle as the ratio allows.
    middles = _whole(columns.astype("float32") / ratio[0]), _whole(rows.astype("float32") * ratio[1])
    y, found = as_floats(x), fits.any()
    for axis, side, tries, middle, count in zip((-2, -1), (rows, columns), (heights, widths), middles, size):
        length = where(found, _first(fits, tries), middle.minimum(side))
        start = where(found, _up_to(side - length), (side - length) // 2)
        y = _resampled(y.moveaxis(axis, -1), start, length, count, interpolation).moveaxis(-1, axis)
    return _tensors.unbatched(y, x)


def _resampled(x: Tensor, start: Tensor, length: Tensor, count: int, interpolation: str) -> Tensor:
    """What `interpolate` would make of a stretch of the last axis."""
    cells = arange(count)
    if interpolation == "nearest":
        return x.index_select(start + cells * length // count, -1)
    if interpolation == "area":
        first, end = cells * length // count, ((cells + 1) * length + count - 1) // count
        places = arange(x.shape[-1])[:, None] - start
        return x @ (((places >= first) & (places < end)).astype("float32") / (end - first)).astype(x.dtype)
    centres = (cells.astype("float32") + 0.5) * length.astype("float32") / count - 0.5
    total: Any = 0
    for offset in (0, 1) if interpolation == "bilinear" else (-1, 0, 1, 2):
        tap = centres.floor() + offset
        gap = (tap - centres).abs()
        if interpolation == "bilinear":
            weight = 1 - gap
        elif offset in (0, 1):
            weight = ((_CUBIC + 2) * gap - (_CUBIC + 3)) * gap * gap + 1
        else:
            weight = _CUBIC * (gap - 1) * (gap - 2) * (gap - 2)
        inside = tap.astype("int64").clip(0).minimum(length - 1)
        total = total + x.index_select(start + inside, -1) * weight.astype(x.dtype)
    return total


def erase(x: Tensor, scale: Pair, ratio: Pair, patch: Any) -> Tensor:
    """Takes a rectangle from the `patch`, which broadcasts to the image."""
    rows, columns = _sides(x)
    heights, widths = _rectangles(rows * columns, scale, ratio)
    fits = (heights < rows) & (widths < columns)

    def stretch(size: int, side: Tensor, length: Tensor) -> Tensor:
        places = arange(size) - _up_to(side - length)
        return (places >= 0) & (places < length)

    down, across = map(stretch, size_of(x), (rows, columns), (_first(fits, heights), _first(fits, widths)))
    patch = patch if isinstance(patch, Tensor) else _tensors.per_channel(x, patch)
    return where(down[:, None] & across, patch, x)


def _matrix(*rows: Sequence[Any]) -> Tensor:
    """From numbers and tensors of one element."""
    cells = [x if isinstance(x, Tensor) else full([], x, "float32") for row in rows for x in row]
    return stack(cells).reshape([len(rows), -1])


def _product(*matrices: Tensor) -> Tensor:
    """Not by `matmul`, which `auto_cast` and some devices round more coarsely than pixels allow."""
    first, *others = matrices
    return (first[:, :, None] * _product(*others)).sum(1) if others else first


def _shift(x: Any, y: Any) -> Tensor:
    return _matrix([1, 0, x], [0, 1, y], [0, 0, 1])


def _clockwise(degrees: Tensor) -> Tensor:
    cos, sin = degrees.deg2rad().cos(), degrees.deg2rad().sin()
    return _matrix([cos, -sin, 0], [sin, cos, 0], [0, 0, 1])


def _about(x: Tensor, center: Pair | None, *maps: Tensor) -> Tensor:
    height, width = map(int, size_of(x))
    across, down = (width / 2, height / 2) if center is None else center
    return _product(_shift(across, down), *maps, _shift(-across, -down))


def _warped(name: str, x: Tensor, to_source: Tensor, interpolation: str, fill: Any) -> Tensor:
    choice(name, "interpolation", interpolation, _tensors.WARPING)
    return _tensors.warped(x, to_source, size_of(x), interpolation, fill)


def rotate(x: Tensor, degrees: Pair, expand: bool, center: Pair | None, *how: Any) -> Tensor:
    if expand:
        raise UntraceableError(
            f"{user_line()}: with expand=True, the size of RandomRotation's result depends on the angle"
            " that is drawn, which a recorded graph cannot hold. Pad the image first"
        )
    return _warped("rotate", x, _about(x, center, _clockwise(uniform(degrees[0], degrees[1]))), *how)


def affine(
    x: Tensor, degrees: Pair, translate: Pair | None, scale: Pair | None, shear: Sequence[float],
    center: Pair | None, *how: Any,
) -> Tensor:  # fmt: skip
    reaches = [share * int(side) for share, side in zip(translate or (0, 0), size_of(x)[::-1])]
    move = [uniform(-reach, reach).trunc() for reach in reaches]
    shrink = 1 if scale is None else 1 / uniform(scale[0], scale[1])
    along, across, *_ = [*(slant.deg2rad().tan() for slant in map(uniform, shear[::2], shear[1::2])), 0, 0]
    undone = _about(
        x,
        center,
        _matrix([1, along, 0], [0, 1, 0], [0, 0, 1]),
        _matrix([shrink, 0, 0], [across * shrink, shrink, 0], [0, 0, 1]),
        _clockwise(-uniform(degrees[0], degrees[1])),
    )
    return _warped("affine", x, _product(undone, _shift(-move[0], -move[1])), *how)


def _adjugate(matrix: Tensor) -> Tensor:
    """The inverse up to a factor, which does not matter to a projection."""
    return cross(matrix.roll(-1, 0), matrix.roll(-2, 0), axis=1).T


def _from_basis(points: Tensor) -> Tensor:
    """The projection that takes the three axes and (1, 1, 1) to four points, which are rows (x, y, 1)."""
    three = points[:3].T
    return three * (_adjugate(three) * points[3]).sum(1)


def perspective(x: Tensor, distortion: float, *how: Any) -> Tensor:
    height, width = map(int, size_of(x))

    def place(side: int, far: int) -> Tensor:
        inwards = _up_to(full([], int(distortion * (side // 2)), "int64")).astype("float32")
        return side - 1 - inwards if far else inwards

    corners = (0, 0), (1, 0), (1, 1), (0, 1)
    starts = _matrix(*([u * (width - 1), v * (height - 1), 1] for u, v in corners))
    ends = _matrix(*([place(width, u), place(height, v), 1] for u, v in corners))
    unit = _matrix([max(width, height)] * 2 + [1])  # keeps the products within float32's range
    to_source = _product(_from_basis(starts / unit), _adjugate(_from_basis(ends / unit)))
    return _warped("perspective", x, unit.T * to_source / unit, *how)
