"""Gradients of programs, under their older names."""

from collections.abc import Sequence
from typing import Any

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.static import append_backward, gradients

__all__ = ["append_backward", "gradients"]


def _as_list(x: Any) -> list[Any]:
    return list(x) if isinstance(x, Sequence) else [] if x is None else [x]


__getattr__ = attribute_reader(__name__)
