"""Finds the place in the user's program that led into Oarlock."""

import contextlib
import os
import sys
from types import FrameType

# Oarlock's own files, and the one that its context managers call back through. In a frozen program, code
# names its file in another way than `__file__` does.
_PASSED_OVER = (
    os.path.dirname(os.path.dirname(sys._getframe().f_code.co_filename)) + os.sep,
    contextlib.contextmanager.__code__.co_filename,
)


def _user_frame() -> FrameType:
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PASSED_OVER):
        frame = frame.f_back
    return frame


def user_line() -> str:
    frame = _user_frame()
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def user_call() -> object:
    """Tells apart even the calls on one line."""
    frame = _user_frame()
    return frame.f_code, frame.f_lasti
