"""Reads checkpoints through, to find damage or differences."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from oarlock.formats.checkpoints import contents
from oarlock.formats.checkpoints.contents import Checkpoint, Entry
from oarlock.formats.checkpoints.storage import CHUNK, InFile
from oarlock.formats.checkpoints.streaming import Progress, in_threads, read_chunk
from oarlock.formats.files import FormatError, about
from oarlock.formats.recipes import text_of
from oarlock.sharding.boxes import Box


def _unequal(first: Entry, second: Entry, box: Box, progress: Progress) -> tuple[int, float]:
    """How many elements differ in their bits, and the largest difference of their values."""
    count, largest, memory = 0, 0.0, np.empty((2, min(CHUNK, box.size * first.type.itemsize)), np.uint8)
    for chunk in box.chunks(CHUNK // first.type.itemsize):
        a, b = (read_chunk(x, chunk, own).view(x.type.raw) for x, own in zip((first, second), memory))
        if (differ := a != b).any():
            with np.errstate(all="ignore"):
                wide = np.complex128 if "complex" in first.type.name else np.float64
                gap = np.subtract(*(x[differ].view(first.type.numpy).astype(wide) for x in (a, b)))
            count, largest = count + int(differ.sum()), float(np.maximum(largest, np.abs(gap).max()))
        progress(a.nbytes)
    return count, largest


def _verify(entry: Entry, progress: Progress) -> None:
    entry.require_whole()
    firsts = {piece.box: piece for piece in reversed(entry.pieces)}
    for piece in entry.pieces:
        if isinstance(piece.source, InFile):
            with about(repr(entry.key)):
                piece.source.verify()
        if firsts[piece.box] is piece:
            progress(piece.box.size * entry.type.itemsize)
            continue
        first, replica = (replace(entry, pieces=[x]) for x in (firsts[piece.box], piece))
        if _unequal(first, replica, piece.box, lambda _: None)[0]:
            raise FormatError(f"{entry.key!r}: the replicas of its piece {piece.box} differ")


def faults_of(checkpoint: Checkpoint, progress: Progress) -> list[str]:
    found: dict[str, str] = {}

    def verify(entry: Entry, memory: object) -> None:
        try:
            _verify(entry, progress)
        except FormatError as error:
            found[entry.key] = str(error)

    in_threads(verify, list(checkpoint.entries.values()))
    faults = [*checkpoint.faults, *(found[key] for key in checkpoint.entries if key in found)]
    return [f"{checkpoint.title}: {fault}" for fault in faults]


def differences(first: Checkpoint, second: Checkpoint, progress: Progress) -> Iterator[str]:
    """Layouts do not count, so a fused tensor is compared in its unsplit order."""
    sides = [
        {contents.key_of(keys): value for keys, value in x.values.items()} | x.entries
        for x in (first, second)
    ]
    for key in sides[0] | sides[1]:
        if key not in sides[0] or key not in sides[1]:
            yield f"{key}: only in the {'first' if key in sides[0] else 'second'}"
            continue
        a, b = (side[key] for side in sides)
        texts = [f"{x.type.name}{list(x.shape)}" if isinstance(x, Entry) else text_of(x) for x in (a, b)]
        if texts[0] != texts[1]:
            yield f"{key}: {texts[0]} and {texts[1]}"
        elif isinstance(a, Entry):
            whole = Box.whole(a.shape)
            count, largest = _unequal(a.for_degree(1), b.for_degree(1), whole, progress)
            if count:
                yield f"{key}: {count} of {whole.size} elements differ, by up to {largest:.3g}"
