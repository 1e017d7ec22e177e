"""Marks for `save`, which needs few."""

from __future__ import annotations

import functools
from typing import Any

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.jit._marking import not_to_static

__all__ = ["not_to_static", "unified"]


def unified(fn: Any = None, *, for_sot: bool = True, for_ast: bool = True) -> Any:
    """Says that a function or a class serves both modes, so an export runs it as plain Python."""
    if fn is None:
        return functools.partial(unified, for_sot=for_sot, for_ast=for_ast)
    return not_to_static(fn) if for_ast else fn


__getattr__ = attribute_reader(__name__)
