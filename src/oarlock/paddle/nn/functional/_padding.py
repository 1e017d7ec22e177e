"""Padding."""

from __future__ import annotations

from typing import Any

from oarlock.graph import Dim, sizes
from oarlock.ops import movement, resize
from oarlock.paddle._core.arguments import choice, integers, shape_of
from oarlock.paddle._core.call import Scalar, call, converted, expanded, reshaped
from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import BadValueError, Tensor
from oarlock.paddle.nn.functional import _arguments as arguments
from oarlock.paddle.nn.functional._arguments import Pairs
from oarlock.paddle.tensor._subscripts import narrowed

__all__ = ["pad", "zeropad2d"]


def are_known(paddings: Pairs) -> bool:
    """Only such paddings can be a window's."""
    return not any(isinstance(side, Dim) for pair in paddings for side in pair)


def surrounded(x: Tensor, fill: Tensor | Scalar, paddings: Pairs) -> Tensor:
    """Pads the last axes with a constant, by sizes that need not be known."""
    paddings = ((0, 0),) * (x.ndim - len(paddings)) + paddings
    if are_known(paddings):
        return call(movement.pad, x, fill, paddings=paddings)
    for axis, pair in enumerate(paddings):
        if not all(sizes.surely_equal(side, 0) for side in pair):
            before, after = (expanded(fill, (*x._shape[:axis], n, *x._shape[axis + 1 :])) for n in pair)
            x = call(movement.concat, before, x, after, axis=axis)
    return x


def _crop(side: Any) -> Any:
    """How much a side takes away."""
    return 0 if sizes.surely_less(-1, side) else -sizes.minimum(side, 0)


@public
def pad(
    x: Tensor,
    pad: Any,
    mode: str = "constant",
    value: float = 0.0,
    data_format: str | None = None,
    pad_from_left_axis: bool = True,
    name: str | None = None,
) -> Tensor:
    """Pads by a flat list of (before, after) pairs. A negative size crops.

    Which axes the pairs mean depends on how many there are:

    - With fewer pairs than axes, they run backwards from the last axis: `[left, right, top, bottom]` for
      images. Given a channels-last `data_format` and a pair for each spatial axis, the channels are passed
      over.
    - With a pair for every axis, they run forwards from the first, unlike PyTorch's.
      `pad_from_left_axis=False` makes these run backwards too.

    `mode` says what is filled in. With two on each side of `1 2 3`:

        "constant"     0 0 1 2 3 0 0    (or another `value`)
        "reflect"      3 2 1 2 3 2 1
        "replicate"    1 1 1 2 3 3 3
        "circular"     2 3 1 2 3 1 2

    >>> F.pad(paddle.ones([1, 1, 5, 5]), [1, 1, 0, 0]).shape
    paddle.Size([1, 1, 5, 7])
    >>> F.pad(paddle.ones([5, 5]), [1, 1, 0, 0]).shape
    paddle.Size([7, 5])
    """
    choice("pad", "mode", mode, ("constant", "reflect", "replicate", "circular"))
    shape, sides = shape_of("pad", x), integers("pad", "pad", pad)
    if len(sides) % 2 or len(sides) > 2 * len(shape):
        raise ValueError(f"pad: {list(sides)} is not a list of pairs for shape {list(shape)}")
    pairs = list(zip(sides[::2], sides[1::2]))
    if data_format is not None:
        channels_last = arguments.is_channels_last("pad", data_format.upper())
        if len(pairs) == len(shape) - 2 > 0 and len(data_format) != len(shape):
            raise BadValueError(f"pad: data_format {data_format!r} does not go with shape {list(shape)}")
        if channels_last and len(pairs) == len(shape) - 2:
            pairs.insert(0, (0, 0))
    if len(pairs) < len(shape) or not pad_from_left_axis:
        pairs = [(0, 0)] * (len(shape) - len(pairs)) + pairs[::-1]
    crops = [(_crop(before), _crop(after)) for before, after in pairs]
    if not all(
        sizes.maybe_at_most(sum(crop), size)
        for size, crop in zip(shape, crops)
        if not sizes.surely_equal(sum(crop), 0)
    ):
        raise ValueError(f"pad: {list(sides)} crops more than there is of shape {list(shape)}")
    if mode != "constant":
        return call(resize.pad_from_edges, x, paddings=tuple(pairs), mode=mode)
    for axis, (start, end) in enumerate(crops):
        if not sizes.surely_equal(start + end, 0):
            x = narrowed(x, axis, start, shape[axis] - start - end)
    fill = converted(reshaped(value), x.dtype) if isinstance(value, Tensor) else Scalar(value, x.dtype)
    return surrounded(x, fill, tuple((a + start, b + end) for (a, b), (start, end) in zip(pairs, crops)))


@public
def zeropad2d(x: Tensor, padding: Any, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """Pads images with zeros: left, right, top, bottom."""
    shape_of("zeropad2d", x, 4)
    return pad(x, arguments.per_axis("zeropad2d", "padding", padding, 4), data_format=data_format)
