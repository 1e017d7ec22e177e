"""Choosing a kernel for attention. There is nothing to choose here: every device computes it exactly."""

from __future__ import annotations

import contextlib
import enum

__all__ = ["SDPBackend", "sdpa_kernel"]


class SDPBackend(enum.IntEnum):
    """Paddle's kernels for attention."""

    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2


def sdpa_kernel(
    backends: list[SDPBackend] | SDPBackend, set_priority: bool = False
) -> contextlib.AbstractContextManager[None]:
    """A block in which only those kernels may be used. The results are the same with any."""
    if backends == []:
        raise ValueError("sdpa_kernel: no backend is allowed")
    return contextlib.nullcontext()
