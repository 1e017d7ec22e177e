"""Blocks in which Paddle uses one of its two kinds of program. Oarlock has one, so only the mode changes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from oarlock.paddle._core.flags import get_flags, set_flags
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.static._program import static_mode

__all__ = ["DygraphOldIrGuard", "DygraphPirGuard", "IrGuard", "OldIrGuard"]

_FLAG = "FLAGS_enable_pir_api"


@contextlib.contextmanager
def _flagged(is_new: bool) -> Iterator[None]:
    before = get_flags(_FLAG)
    set_flags({_FLAG: is_new})
    try:
        yield
    finally:
        set_flags(before)


def DygraphPirGuard() -> contextlib.AbstractContextManager[None]:
    """Turns `FLAGS_enable_pir_api` on for the block."""
    return _flagged(True)


def DygraphOldIrGuard() -> contextlib.AbstractContextManager[None]:
    """Turns `FLAGS_enable_pir_api` off for the block. Models are saved as `.json` even so."""
    return _flagged(False)


@contextlib.contextmanager
def IrGuard() -> Iterator[None]:
    """`DygraphPirGuard`, in static mode."""
    with DygraphPirGuard(), static_mode(True):
        yield


@contextlib.contextmanager
def OldIrGuard() -> Iterator[None]:
    """`DygraphOldIrGuard`, in static mode."""
    with DygraphOldIrGuard(), static_mode(True):
        yield


__getattr__ = attribute_reader(__name__)
