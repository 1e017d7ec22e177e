"""The translator's settings."""

import contextlib

from oarlock.paddle._core.missing import attribute_reader


def min_graph_size_guard(size: int) -> contextlib.AbstractContextManager[None]:
    """Has no effect: what is worth compiling follows from the time that it takes."""
    return contextlib.nullcontext()


__getattr__ = attribute_reader(__name__)
