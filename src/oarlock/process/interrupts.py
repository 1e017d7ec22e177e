"""Signal handlers wait while memory is being overwritten, when neither the old values nor the new are whole.

Whoever starts to overwrite calls `hold`. Whoever has put the results in their places calls `release`.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in enums, at ten times the cost
import signal
import threading
from typing import Any

_NAMES = ("SIGINT", "SIGTERM", "SIGALRM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGBREAK")
_SIGNALS = [int(getattr(signal, name)) for name in _NAMES if hasattr(signal, name)]

_handlers: dict[int, Any] = {}  # the program's own, while they wait
_arrived: dict[int, Any] = {}


def _runs_handlers() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def hold() -> None:
    if not _handlers and _runs_handlers():
        for number in _SIGNALS:
            if callable(handler := _signal.getsignal(number)):
                _handlers[number] = handler
                _signal.signal(number, _arrived.__setitem__)


def release() -> None:
    """Runs the handlers that have waited, so it may raise."""
    if _handlers and _runs_handlers():
        try:
            _restore()
        finally:
            _restore()  # a handler that was back first may have raised
        while _arrived:
            number, frame = _arrived.popitem()
            _signal.getsignal(number)(number, frame)


def let_through() -> None:
    """Runs the handlers that have waited, and goes on holding. It is for a wait that may never end."""
    if _arrived and _runs_handlers():
        try:
            release()
        finally:
            hold()


def _restore() -> None:
    for number, handler in _handlers.items():
        _signal.signal(number, handler)
    _handlers.clear()
