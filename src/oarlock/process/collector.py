"""Keeps Python's garbage collector from going through the whole heap every few training steps.

A tape outlives the collections of young objects that its own making sets off. The collector takes those
survivors for a growing heap, although `backward` frees them all, and none of them is in a cycle.
"""

from __future__ import annotations

import gc

USUAL, SELDOM = 10, 250  # collections of the middle generation for each full one

_collections = _collected = _bytes = 0  # when the threshold was last chosen


def adapt(peak_bytes: int) -> None:
    """Full collections are rare only while they find nothing, and tensors take no more memory than they did.

    A program that has chosen that threshold itself keeps it.
    """
    global _collections, _collected, _bytes
    full = gc.get_stats()[-1]
    has_grown = 4 * peak_bytes > 5 * _bytes
    if has_grown or full["collections"] != _collections:
        young, middle, old = gc.get_threshold()
        if old in (USUAL, SELDOM):
            gc.set_threshold(young, middle, USUAL if has_grown or full["collected"] > _collected else SELDOM)
        _collections, _collected = full["collections"], full["collected"]
        _bytes = peak_bytes if has_grown else _bytes
