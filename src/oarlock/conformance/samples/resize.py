"""Samples of interpolation and of padding from the edges."""

from typing import Any

import numpy as np

from oarlock.conformance.operands import tensor
from oarlock.conformance.records import case, record
from oarlock.graph import Array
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


def _cubic_kernel(distance: Array, a: float) -> Array:
    near, far = (np.polyval(p, distance) for p in ([a + 2, -a - 3, 0, 1], [a, -5 * a, 8 * a, -4 * a]))
    return np.select([distance < 1, distance < 2], [near, far])


def _cubic(x: Array, shape: Any, scales: Any, align_corners: bool) -> Any:
    (count,), size = shape, x.shape[-1]
    distances = abs((np.arange(count) + 0.5) * size / count - 0.5 - np.arange(-2, size + 2)[:, None])
    return np.pad(x, [(0, 0), (2, 2)], "edge") @ _cubic_kernel(distances, -0.75)


def _antialiased(x: Array, shape: Any, scales: Any, align_corners: bool, cubic: bool) -> Any:
    (count,), size = shape, x.shape[-1]
    distances = abs(np.arange(count) + 0.5 - (np.arange(size)[:, None] + 0.5) * count / size)
    shares = _cubic_kernel(distances, -0.5)
    return x @ (shares / shares.sum(0))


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
    ops.cubic_interp,
    case(tensor(3, 5), shape=(7,), scales=(None,), align_corners=False),
    expected=_cubic,
    invalid=[case(tensor(2, 3), shape=(0,), scales=(None,), align_corners=False)],
    slack=10,
)
record(
    ops.antialiased_interp,
    case(tensor(2, 7), shape=(3,), scales=(None,), align_corners=False, cubic=True),
    expected=_antialiased,
    invalid=[case(tensor(2, 3), shape=(0,), scales=(None,), align_corners=False, cubic=False)],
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
