"""Eager mode for a block."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._place import at
from oarlock.paddle.static._program import static_mode

__all__ = ["guard"]


@contextlib.contextmanager
def guard(place: Any = None) -> Iterator[None]:
    """Runs the block in eager mode, with its new tensors on that place."""
    with static_mode(False), at(place):
        yield


__getattr__ = attribute_reader(__name__, no_grad="autograd", grad="autograd")
