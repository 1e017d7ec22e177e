"""For programs that read a checkpoint's files themselves, in a job of one rank."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from oarlock.formats.checkpoints.contents import Entry, Piece, key_of
from oarlock.formats.checkpoints.storage import InMemory, type_named
from oarlock.graph import Array
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.distributed._holdings import leaves_of
from oarlock.paddle.distributed._loading import write_of
from oarlock.paddle.distributed.communication.group import Group, get_rank, get_world_size
from oarlock.paddle.tensor.creation import to_tensor
from oarlock.runtime.tensor.dispatch import value_of
from oarlock.sharding.boxes import Box


def _require_one_rank(name: str, group: Group | None) -> None:
    if get_world_size(group) > 1:
        raise NotImplementedError(f"{name}: works on one rank only. On several, use load_state_dict")


def get_rank_to_read_files(
    rank_to_required: Mapping[int, Iterable[str]], rank_to_available_files: Mapping[int, Collection[str]]
) -> list[str]:
    """The files that fall to this rank: all that are required, of those that it sees."""
    _require_one_rank("get_rank_to_read_files", None)
    required = dict.fromkeys(file for files in rank_to_required.values() for file in files)
    return [file for file in required if file in rank_to_available_files[get_rank()]]


def _load_state_dict(
    target_state_dict: Mapping[str, Any], source_state_dict: Mapping[str, Mapping[str, Any]],
    metadata_list: Iterable[Any], process_group: Group | None = None, coordinator_rank: int = 0,
    offload: bool = False,
) -> None:  # fmt: skip
    """Fills the target's tensors from pieces in memory, which are given by file and then by key."""
    _require_one_rank("_load_state_dict", process_group)
    pieces: dict[str, list[tuple[Box, Array]]] = {}
    for metadata in metadata_list:
        for index, file in metadata.storage_metadata.items():
            array = value_of(to_tensor(source_state_dict[file][index.tensor_key])).to_numpy()
            pieces.setdefault(index.tensor_key, []).append((Box.of(index.global_offset, array.shape), array))
    writes = []
    for keys, held in leaves_of("_load_state_dict", target_state_dict):
        found = pieces[key_of(keys)]
        entry = Entry(keys, type_named(found[0][1].dtype.name), held.shape)
        entry.pieces = [Piece(box, InMemory(array)) for box, array in found]
        entry.require_whole()
        writes.append(write_of(entry, held))
    for write in writes:
        write()


__getattr__ = attribute_reader(__name__, load_state_dict="distributed")
