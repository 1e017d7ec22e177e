"""Finds the place in the user's program that led into Oarlock."""

import contextlib
import os
import sys
from types import FrameType

# Oarlock's own files, and the one that its context managers call back through.
_PASSED_OVER = os.path.dirname(os.path.dirname(__file__)) + os.sep, contextlib.__file__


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
