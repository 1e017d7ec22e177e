"""Samples of interpolation and of padding from the edges."""

from typing import Any

import numpy as np

from oarlock.conformance.operands import Array, tensor
from oarlock.conformance.records import case, record
from oarlock.ops import resize as ops

_NUMPY_MODES: dict[str, Any] = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _nearest(x: Array, shape: Any, scales: Any) -> Array:
    for axis, (count, scale) in enumerate(zip(shape, scales), x.ndim - len(shape)):
        x = x.take([int(n / scale) if scale else n * x.shape[axis] // count for n in range(count)], axis)
    return x


def _linear(x: Array, shape: Any, scales: Any, coordinates: str) -> Array:
    for axis, (count, scale) in enumerate(zip(shape, scales), x.ndim - len(shape)):
        size = x.shape[axis]
        steps = np.arange(count) / (scale or count / size)
        places = {
            "asymmetric": steps,
            "half_pixel": steps + 0.5 / (scale or count / size) - 0.5,
            "align_corners": np.linspace(0, size - 1, count),
        }[coordinates]
        shares = np.array([np.interp(places, np.arange(size), unit) for unit in np.eye(size)])
        x = np.moveaxis(np.tensordot(x, shares, (axis, 0)), -1, axis)
    return x


record(
    ops.nearest_interp,
    case(tensor(2, 19, 3, 5), shape=(6, 4), scales=(None, None)),
    case(tensor(2, 1, 5), shape=(8,), scales=(1.7,)),
    case(tensor(0, 2, 3, 3), shape=(1, 4), scales=(None, None)),
    expected=_nearest,
    invalid=[
        case(tensor(2, 3), shape=(0,), scales=(None,)),
        case(tensor(3), shape=(2, 2), scales=(None, None)),
    ],
)
record(
    ops.linear_interp,
    case(tensor(2, 19, 3, 5), shape=(7, 4), scales=(None, None), coordinates="half_pixel"),
    case(tensor(1, 2, 4, 5), shape=(1, 9), scales=(None, None), coordinates="align_corners"),
    case(tensor(2, 1, 5), shape=(8,), scales=(1.7,), coordinates="asymmetric"),
    expected=_linear,
    invalid=[case(tensor(2, 3), shape=(2,), scales=(None,), coordinates="other")],
    slack=3,
)
record(
    ops.pad_from_edges,
    case(tensor(2, 4, 19), paddings=((0, 0), (3, 1), (2, 5)), mode="reflect"),
    case(tensor(3, 1), paddings=((4, 0), (1, 2)), mode="replicate"),
    case(tensor(2, 3), paddings=((0, 0), (4, 7)), mode="circular"),
    expected=lambda x, paddings, mode: np.pad(x, paddings, _NUMPY_MODES[mode]),
    invalid=[
        case(tensor(3), paddings=((3, 0),), mode="reflect"),
        case(tensor(3), paddings=(), mode="circular"),
    ],
)
