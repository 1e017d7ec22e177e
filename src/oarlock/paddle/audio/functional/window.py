"""Windows for spectral analysis."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import signal

from oarlock.paddle._core.dtypes import DTypeLike
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor.creation import to_tensor


def get_window(
    window: str | tuple[Any, ...], win_length: int, fftbins: bool = True, dtype: DTypeLike = "float64"
) -> Tensor:
    """A window by its name, or by a tuple of its name and parameters. It is periodic, or else symmetric."""
    try:
        weights = signal.get_window(window, win_length, fftbins) if win_length else np.zeros(0)
    except (TypeError, ValueError) as error:
        raise ValueError(f"get_window: {error}") from None
    return to_tensor(weights, dtype)
