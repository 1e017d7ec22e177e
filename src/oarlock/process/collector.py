"""Keeps Python's garbage collector from going through the whole heap every few training steps.

A tape outlives the collections of young objects that its own making sets off. The collector takes those
survivors for a growing heap, although `backward` frees them all, and none of them is in a cycle.
"""

from __future__ import annotations

import functools
import gc

_USUAL, _SELDOM = 10, 250  # collections of the middle generation for each full one


@functools.cache
def expect_tapes() -> None:
    """A program that has chosen that threshold itself keeps it."""
    young, middle, old = gc.get_threshold()
    if old == _USUAL:
        gc.set_threshold(young, middle, _SELDOM)
