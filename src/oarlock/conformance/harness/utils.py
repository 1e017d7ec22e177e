"""Guards for eager and static mode."""

import contextlib

from oarlock.paddle.static._program import static_mode

__all__ = ["dygraph_guard", "static_guard"]


def dygraph_guard() -> contextlib.AbstractContextManager[None]:
    """Eager mode inside the block."""
    return static_mode(False)


def static_guard() -> contextlib.AbstractContextManager[None]:
    """Static mode inside the block."""
    return static_mode(True)
