"""For programs that write a checkpoint themselves."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from oarlock.paddle._core.missing import attribute_reader


def dedup_key_in_dict(global_storage_metadata: Iterable[Mapping[Any, str]]) -> dict[Any, str]:
    """Each piece's file, from the first rank that has the piece."""
    found: dict[Any, str] = {}
    for files in global_storage_metadata:
        found |= {piece: file for piece, file in files.items() if piece not in found}
    return found


__getattr__ = attribute_reader(__name__, save_state_dict="distributed")
