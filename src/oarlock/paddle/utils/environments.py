"""Environment variables that have types."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Generic, TypeVar

from oarlock.paddle._core.missing import attribute_reader

T = TypeVar("T")

_TRUTHS = dict.fromkeys(["1", "on", "t", "true", "y", "yes"], True) | dict.fromkeys(
    ["0", "off", "f", "false", "n", "no"], False
)


class EnvironmentVariable(Generic[T]):
    """It has the default while it is not set."""

    def __init__(self, name: str, default: T) -> None:
        self.name, self.default = name, default

    def _parsed(self, text: str) -> T:
        return type(self.default)(text)  # type: ignore[call-arg]

    def get(self) -> T:
        """Its value now."""
        return self._parsed(os.environ[self.name]) if self.name in os.environ else self.default

    def set(self, value: T) -> None:
        """Sets it for this process and its children."""
        os.environ[self.name] = str(value).lower() if isinstance(value, bool) else str(value)

    def delete(self) -> None:
        """Unsets it."""
        os.environ.pop(self.name, None)


class StringEnvironmentVariable(EnvironmentVariable[str]):
    """Any text."""


class IntegerEnvironmentVariable(EnvironmentVariable[int]):
    """A whole number."""


class BooleanEnvironmentVariable(EnvironmentVariable[bool]):
    """Such as `1`, `true` or `on`, or their opposites."""

    def _parsed(self, text: str) -> bool:
        if text.lower() not in _TRUTHS:
            raise ValueError(f"{self.name} must be true or false, not {text!r}")
        return _TRUTHS[text.lower()]


@contextlib.contextmanager
def EnvironmentVariableGuard(variable: EnvironmentVariable[T], value: T) -> Iterator[None]:
    """Gives the variable that value inside the block."""
    before = variable.get()
    variable.set(value)
    try:
        yield
    finally:
        variable.set(before)


__getattr__ = attribute_reader(__name__)
