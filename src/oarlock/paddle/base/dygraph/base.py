"""Switching between the modes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.static._program import static_mode


def switch_to_static_graph(func: Callable[..., Any]) -> Callable[..., Any]:
    """A decorator: the function runs in static mode."""
    return static_mode(True)(func)


__getattr__ = attribute_reader(__name__, guard="base.dygraph", no_grad="autograd", grad="autograd")
