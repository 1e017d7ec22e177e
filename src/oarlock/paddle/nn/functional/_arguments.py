"""Reading the arguments that the layers' functions share: window sizes, paddings and data formats."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.graph import Dim, sizes
from oarlock.ops import movement
from oarlock.paddle._core.arguments import Ints, choice, integers, shape_of
from oarlock.paddle._core.call import call, reshaped
from oarlock.paddle._tensor import Tensor

Pairs = tuple[tuple[int, int], ...]
Sizes = int | Sequence[int]


_CHANNELS_LAST = {"NC": False, "NCL": False, "NCW": False, "NCHW": False, "NCDHW": False}
_CHANNELS_LAST |= {"NLC": True, "NWC": True, "NHWC": True, "NDHWC": True}


def per_axis(name: str, argument: str, value: Any, rank: int) -> Ints:
    if value.__class__ is int:
        return (value,) * rank
    found = integers(name, argument, value)
    if len(found) != rank and (len(found) != 1 or isinstance(value, list | tuple)):
        raise ValueError(f"{name}: {argument} must be one integer or a list of {rank}, not {value!r}")
    return found if len(found) == rank else found * rank


def positive(name: str, argument: str, value: Any, rank: int) -> Ints:
    found = per_axis(name, argument, value, rank)
    if any(sizes.surely_less(size, 1) for size in found):
        raise ValueError(f"{name}: {argument} must be positive, not {value!r}")
    return found


def is_channels_last(name: str, data_format: str, rank: int | None = None) -> bool:
    """With a `rank`, the format must have that many axes beside the batch and the channels."""
    last = _CHANNELS_LAST.get(data_format)
    if last is None or (rank is not None and len(data_format) != rank + 2):
        fitting = [known for known in _CHANNELS_LAST if rank is None or len(known) == rank + 2]
        choice(name, "data_format", data_format, fitting)
    return bool(last)


def window_padding(name: str, padding: Any, rank: int, channels_last: bool) -> Pairs | None:
    """(before, after) for each sliding axis, or None for "SAME", which depends on the input."""
    if isinstance(padding, str):
        choice(name, "padding", padding.upper(), ("SAME", "VALID"))
        return None if padding.upper() == "SAME" else ((0, 0),) * rank
    if isinstance(padding, list | tuple) and padding and isinstance(padding[0], list | tuple):
        pairs = [list(pair) for pair in padding]
        if len(pairs) != rank + 2 or [pairs.pop(0), pairs.pop(-1 if channels_last else 0)] != [[0, 0]] * 2:
            raise ValueError(f"{name}: padding {padding} needs a pair an axis, zero for batch and channels")
        padding = [side for pair in pairs for side in pair]
    sides = integers(name, "padding", padding)
    if len(sides) not in (1, rank, 2 * rank) or min(sides) < 0:
        raise ValueError(f"{name}: padding must be 1, {rank} or {2 * rank} sizes, not {padding!r}")
    if len(sides) == 2 * rank:
        return tuple(zip(sides[::2], sides[1::2]))
    return tuple((side, side) for side in sides) * (rank // len(sides))


def _settled(size: Any) -> Any:
    """An integer, unless the size is wholly unknown."""
    return size if isinstance(size, Dim) and size.example is None else int(size)


def same_padding(image: Ints, kernel: Ints, strides: Ints) -> Pairs:
    """Enough for a window at every stride. The odd cell goes at the end."""
    overhangs = (_settled((size - 1) % stride) for size, stride in zip(image, strides))
    totals: Any = (sizes.maximum(k - 1 - over, 0) for k, over in zip(kernel, overhangs))
    return tuple((total // 2, total - total // 2) for total in totals)


def channels_to_front(x: Tensor) -> Tensor:
    return call(movement.transpose, x, perm=(0, x.ndim - 1, *range(1, x.ndim - 1)))


def channels_to_back(x: Tensor) -> Tensor:
    return call(movement.transpose, x, perm=(0, *range(2, x.ndim), 1))


def as_image(name: str, x: Tensor, rank: int, channels_last: bool) -> Tensor:
    """`x` as `[N, C, H, W]` or `[N, C, D, H, W]`. A signal is an image of one row."""
    shape_of(name, x, rank + 2)
    if channels_last:
        x = channels_to_front(x)
    return x if rank > 1 else reshaped(x, *x._shape[:2], 1, x._shape[2])


def from_image(y: Tensor, rank: int, channels_last: bool) -> Tensor:
    if rank == 1:
        y = reshaped(y, *y._shape[:2], y._shape[3])
    return channels_to_back(y) if channels_last else y
