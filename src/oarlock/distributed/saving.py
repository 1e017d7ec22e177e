"""A save by several ranks. Each writes one shard, and then one of them commits the manifest."""

from __future__ import annotations

import contextlib
import warnings
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from oarlock.distributed import job
from oarlock.distributed.communicator import Communicator
from oarlock.formats.checkpoints import native, plain_values, streaming
from oarlock.formats.checkpoints.contents import Checkpoint, Entry, Keys
from oarlock.formats.checkpoints.streaming import Part
from oarlock.formats.files import is_null
from oarlock.sharding.boxes import Box

_WORTH_SHARING = 1 << 20  # smaller replicas, such as running statistics, all come from one rank


@dataclass
class Holdings:
    """What one rank has to save."""

    entries: list[Entry] = field(default_factory=list)
    values: dict[Keys, Any] = field(default_factory=dict)
    digests: dict[str, bytes] = field(default_factory=dict)  # of pieces whose replicas should be equal

    def described(self) -> Holdings:
        plain_values.to_json(self.values)  # to refuse now what the manifest could not hold
        bare = [replace(x, pieces=[piece._replace(source=None) for piece in x.pieces]) for x in self.entries]  # type: ignore[arg-type]
        return replace(self, entries=bare)


class Save:
    """Making one agrees on who writes what, and refuses a state with gaps. It changes no file."""

    def __init__(self, own: Holdings, all: list[Holdings], peers: Communicator, coordinator: int) -> None:
        self._peers, self._leads = peers, job.rank() == coordinator
        self._whole = whole = Checkpoint("Oarlock")
        ordered = sorted(zip(peers.ranks, all), key=lambda pair: pair[0] != coordinator)
        for _, holdings in ordered:
            whole.values |= {keys: x for keys, x in holdings.values.items() if keys not in whole.values}
            for entry in holdings.entries:
                whole.add(replace(entry, pieces=list(entry.pieces)))
        whole.require_whole()
        if self._leads:
            _warn_of_unequal_replicas(all)
        mine, load = {entry.key: entry for entry in own.entries}, Counter[int]()
        self._parts: list[Part] = []
        for entry in whole.entries.values():
            holders: dict[Box, list[int]] = {}
            for piece in entry.pieces:
                if piece.box.size:
                    holders.setdefault(piece.box, []).append(piece.rank)
            for box, ranks in holders.items():
                nbytes = box.size * entry.type.itemsize
                writer = ranks[0] if nbytes < _WORTH_SHARING else min(ranks, key=load.__getitem__)
                load[writer] += nbytes
                if writer == job.rank():
                    self._parts.append(Part(mine[entry.key], box))

    def write(self, folder: Path) -> None:
        """When it returns on any rank, the folder holds the new state. If it raises, it holds the old."""
        if is_null(folder):
            return
        with contextlib.ExitStack() as stack:

            def begin() -> str:
                if self._leads:
                    stack.enter_context(native.saving_in(folder))
                return native.new_token()

            token = self._peers.together(begin)[0]
            records = [x for x in self._peers.together(lambda: self._write_shard(folder, token)) if x]
            whole = self._whole

            def finish() -> None:
                if self._leads:
                    native.commit(folder, whole.entries.values(), whole.values, records)
                    stack.close()

            self._peers.together(finish)

    def _write_shard(self, folder: Path, token: str) -> native.Json | None:
        if not self._parts:
            return None
        if not folder.is_dir():
            raise FileNotFoundError(f"{folder} is not there: all ranks must save to one shared folder")
        shard = native.shard_of(job.rank(), token, self._parts)
        streaming.write_files(folder, [shard], checksums=True, mode=native.mode_in(folder))
        return native.record_of(job.rank(), shard)


def _warn_of_unequal_replicas(all: list[Holdings]) -> None:
    seen: dict[tuple[Any, ...], bytes] = {}
    unequal = {
        entry.key: None
        for holdings in all
        for entry in holdings.entries
        if (digest := holdings.digests.get(entry.key)) is not None
        and seen.setdefault((entry.key, *(piece.box for piece in entry.pieces)), digest) != digest
    }
    if unequal:
        warnings.warn(
            f"save_state_dict: the ranks hold different values of {', '.join(list(unequal)[:8])}, and only"
            " one is saved. If those are parts of a larger tensor, pass each as a ShardedWeight",
            stacklevel=4,
        )
