"""For programs that describe a checkpoint themselves."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from oarlock.formats.checkpoints.contents import Keys, flattened, key_of
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._core.sharded_weight import ShardedWeight
from oarlock.paddle._tensor import Tensor

__all__ = ["flatten_state_dict", "merge_state_dict_metadata"]


def flatten_state_dict(state_dict: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Keys]]:
    """The leaves by dotted key, and each key's way through the nest."""
    leaves = dict(flattened(state_dict, lambda x: isinstance(x, Tensor | ShardedWeight)))
    return {key_of(keys): x for keys, x in leaves.items()}, {key_of(keys): keys for keys in leaves}


def merge_state_dict_metadata(
    global_state_dict_metadata: Iterable[Mapping[str, Any]],
) -> dict[str, list[Any]]:
    """Each key's distinct pieces, from the piece that each rank has."""
    merged: dict[str, list[Any]] = {}
    for pieces in global_state_dict_metadata:
        for key, piece in pieces.items():
            if piece not in merged.setdefault(key, []):
                merged[key].append(piece)
    return merged


__getattr__ = attribute_reader(__name__)
