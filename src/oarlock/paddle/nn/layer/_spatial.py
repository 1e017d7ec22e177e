"""Lets the 1-D, 2-D and 3-D forms of a layer share one constructor."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import TypeVar

from oarlock.paddle.nn.layer.layers import Layer

L = TypeVar("L", bound=type[Layer])


def spatial(rank: int) -> Callable[[L], L]:
    """Sets a layer's `_rank`, and makes its `data_format` default to that many axes, channels first.

    The class gets its own copy of the constructor, so that its signature shows that default.
    """
    layouts = {"NCHW": ("NCL", "NCHW", "NCDHW")[rank - 1]}

    def decorate(cls: L) -> L:
        shared = cls.__init__
        defaults = tuple(layouts.get(value, value) for value in shared.__defaults__ or ())
        own = types.FunctionType(shared.__code__, shared.__globals__, None, defaults, shared.__closure__)
        own.__kwdefaults__ = {key: layouts.get(x, x) for key, x in (shared.__kwdefaults__ or {}).items()}
        own.__annotations__, own.__qualname__ = shared.__annotations__, f"{cls.__name__}.__init__"
        cls.__init__, cls._rank = own, rank  # type: ignore[method-assign, attr-defined]
        return cls

    return decorate
