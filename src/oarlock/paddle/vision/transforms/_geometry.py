"""Maps of the plane as 3 by 3 matrices, on points (x, y, 1). The origin is an image's top left corner."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

Pair = Sequence[float]
Points = Sequence[Pair]


def about(center: Pair, linear: Any) -> Any:
    """A 2 by 2 map that leaves `center` where it is."""
    matrix = np.eye(3)
    matrix[:2, :2], matrix[:2, 2] = linear, center - linear @ center
    return matrix


def shift(x: float, y: float) -> Any:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def clockwise(degrees: float) -> Any:
    """2 by 2. It is rounded, so that quarter turns are exact."""
    cos, sin = (round(part(math.radians(degrees)), 15) for part in (math.cos, math.sin))
    return np.array([[cos, -sin], [sin, cos]])


def undo_affine(center: Pair, angle: float, translate: Pair, scale: float, shear: Pair) -> Any:
    """The inverse of shearing, scaling and turning about `center`, and then translating."""
    along, across = np.tan(np.radians(shear))
    unshear = np.array([[1, along], [0, 1]]) @ [[1, 0], [across, 1]]
    return about(center, unshear @ clockwise(-angle) / scale) @ shift(-translate[0], -translate[1])


def bounds(matrix: Any, width: int, height: int) -> tuple[int, int]:
    """The width and height of the whole pixels that an affine map of an image touches."""
    corners = matrix[:2] @ [[0, width, width, 0], [0, 0, height, height], [1, 1, 1, 1]]
    across, down = np.ceil(corners.max(1)) - np.floor(corners.min(1))
    return int(across), int(down)


def homography(sources: Points, targets: Points) -> Any:
    """The projective map that takes four points to four others, or comes nearest in least squares."""
    rows = [
        row
        for (x, y), (u, v) in zip(sources, targets)
        for row in ([x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y])
    ]
    return np.append(np.linalg.lstsq(rows, np.ravel(targets), rcond=None)[0], 1).reshape(3, 3)
