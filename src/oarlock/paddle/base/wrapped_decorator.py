"""Decorators that keep a function's name and signature."""

import functools
from collections.abc import Callable
from contextlib import contextmanager as signature_safe_contextmanager
from typing import Any

from oarlock.paddle._core.missing import attribute_reader

__all__ = ["signature_safe_contextmanager", "wrap_decorator"]

_Function = Callable[..., Any]


def wrap_decorator(decorator_func: Callable[[_Function], _Function]) -> Callable[[_Function], _Function]:
    """The same decorator, whose results look like the functions that it is given."""
    return lambda function: functools.wraps(function)(decorator_func(function))


__getattr__ = attribute_reader(__name__)
