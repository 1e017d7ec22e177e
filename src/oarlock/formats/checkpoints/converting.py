"""Works out the files of a checkpoint in another layout or format, and puts them in place."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from oarlock.formats.checkpoints import native, paddle_writing, safetensors_files, streaming
from oarlock.formats.checkpoints.contents import Checkpoint, Entry, Keys, about, key_of
from oarlock.formats.checkpoints.layout_file import Rule, rules_for
from oarlock.formats.checkpoints.opening import open_checkpoint
from oarlock.formats.checkpoints.streaming import File, Part, Progress
from oarlock.formats.files import FormatError, drafting, sync_folder
from oarlock.sharding.boxes import Box
from oarlock.sharding.fusing import Fusion, parts_of
from oarlock.sharding.layouts import Layout, Mesh


def split_axes(entry: Entry) -> list[int]:
    """In the order of the mesh's axes, as far as the pieces' ranks tell."""
    if entry.layout is not None:
        return list(dict.fromkeys(axis for axis in entry.layout.splits if axis is not None))
    axes = [axis for axis in range(len(entry.shape)) if len(entry.cuts(axis)) > 1]
    return sorted(axes, key=lambda axis: -min(x.rank for x in entry.pieces if x.box.offset[axis]))


def _kept_splits(entry: Entry, mesh: Mesh) -> Layout:
    """Each split axis takes one axis of the mesh. If there are too few, the last stay whole."""
    if entry.layout is not None and len(entry.layout.splits) == len(mesh.shape):
        return Layout(mesh, entry.layout.splits)
    return Layout(mesh, (*split_axes(entry), *[None] * len(mesh.shape))[: len(mesh.shape)])


def declared_fused(entry: Entry, rule: Rule) -> Entry:
    """Unless the checkpoint knows better, each of the tensor's pieces is one rank's fused share."""
    if rule.fused is None:
        return entry
    cut = [axis for axis, by in enumerate(rule.split or ()) if by != -1] or split_axes(entry)
    if rule.axis is None and len(cut) != 1 and len(entry.shape) != 1:
        raise ValueError("it is not split along exactly one axis, so its rule must give the fused axis")
    axis = (cut or [0])[0] if rule.axis is None else rule.axis
    if axis not in range(len(entry.shape)):
        raise ValueError(f"it has no axis {axis}")
    cuts = entry.cuts(axis) or [0]
    fusion = Fusion(axis, parts_of(rule.fused, entry.shape[axis], rule.heads, rule.kv_heads), len(cuts))
    if entry.fusion is not None:
        if replace(entry.fusion, degree=fusion.degree) != fusion:
            raise ValueError(
                f"the checkpoint has it fused along axis {entry.fusion.axis} of {list(entry.fusion.parts)}"
            )
        return entry
    fusion.require_fit(entry.shape)
    if cuts != list(range(0, entry.shape[axis], entry.shape[axis] // len(cuts))):
        raise ValueError(f"it is fused, but its pieces along axis {axis} are not equal")
    return replace(entry, fusion=fusion)


def arranged(checkpoint: Checkpoint, mesh: Mesh | None, rules: tuple[Rule, ...]) -> Checkpoint:
    """With each tensor's new layout, and fused ones in its order. Without a mesh, all are whole."""
    chosen, entries = rules_for(checkpoint.entries.values(), rules), {}
    for key, entry in checkpoint.entries.items():
        rule, layout = chosen.get(key, Rule(key)), None
        with about(repr(key)):
            if rule.split is not None and len(rule.split) != len(entry.shape):
                raise ValueError(f"split {rule.split} does not fit its shape {list(entry.shape)}")
            entry = declared_fused(entry, rule)
            if mesh is not None:
                layout = (
                    _kept_splits(entry, mesh) if rule.split is None else Layout.of_mapping(mesh, rule.split)
                )
        degree = layout.ways(entry.fusion.axis) if layout and entry.fusion else 1
        entries[key] = replace(entry.for_degree(degree), layout=layout)
    return replace(checkpoint, entries=entries)


def subtree(checkpoint: Checkpoint, prefix: str) -> Checkpoint:
    """What lies under that key, without it."""
    start = f"{prefix}."
    inner = [
        replace(x, keys=(key.removeprefix(start),))
        for key, x in checkpoint.entries.items()
        if key.startswith(start)
    ]
    if not inner:
        raise FormatError(f"no tensor's key begins with {start!r}")
    flat = {key_of(keys): value for keys, value in checkpoint.values.items()}
    values: dict[Keys, Any] = {
        (key.removeprefix(start),): x for key, x in flat.items() if key.startswith(start)
    }
    return replace(checkpoint, entries={entry.key: entry for entry in inner}, values=values)


def shares_of(checkpoint: Checkpoint) -> dict[int, list[Part]]:
    """Each piece goes to the first rank that holds it. Only an empty tensor keeps an empty piece."""
    shares: dict[int, list[Part]] = {}
    for entry in checkpoint.entries.values():
        boxes = (
            entry.layout.boxes(entry.shape) if entry.layout and entry.nbytes else {0: Box.whole(entry.shape)}
        )
        for box, rank in {box: rank for rank, box in reversed(boxes.items())}.items():
            if box.size or not entry.nbytes:
                shares.setdefault(rank, []).append(Part(entry, box))
    return dict(sorted(shares.items()))


@dataclass
class Output:
    """The files that are to be written."""

    checkpoint: Checkpoint
    files: list[File]
    shards: Mapping[int, File] | None = None  # only in our own format
    single: bool = False  # the destination is the one file, and not a folder
    left_out: tuple[str, ...] = ()

    @staticmethod
    def of(checkpoint: Checkpoint, format: str, shard_limit: int) -> Output:
        if format == "oarlock":
            token = native.new_token()
            shards = {rank: native.shard_of(rank, token, x) for rank, x in shares_of(checkpoint).items()}
            return Output(checkpoint, list(shards.values()), shards)
        if format == "paddle":
            checkpoint = paddle_writing.with_numbers_as_tensors(checkpoint)
            lost = tuple(map(key_of, checkpoint.values))
            return Output(checkpoint, paddle_writing.distributed_files(shares_of(checkpoint)), left_out=lost)
        if format == "huggingface":
            return Output(checkpoint, safetensors_files.indexed_files(checkpoint, shard_limit))
        entries = list(checkpoint.entries.values())
        if format == "safetensors":
            file = safetensors_files.whole_file("", entries, checkpoint.values)
        else:
            parts = [Part(entry, Box.whole(entry.shape)) for entry in entries]
            file = paddle_writing.saved_file("", parts, checkpoint.values)
        return Output(checkpoint, [file], single=True)

    def write(self, destination: Path, progress: Progress = lambda _: None) -> None:
        """What was there stays until the new checkpoint is whole. Other files in a folder are kept."""
        destination = Path(os.path.realpath(destination))
        if destination.exists() and destination.is_file() != self.single:
            raise FormatError(f"{destination} is not a {'file' if self.single else 'folder'}")
        destination.parent.mkdir(parents=True, exist_ok=True)
        if self.single:
            return self._write_file(destination, progress)
        former: list[Path] = []
        with contextlib.suppress(ValueError):
            former = open_checkpoint(destination).files
        if self.shards is None:
            self._write_folder(destination, former, progress)
        else:
            self._write_own(destination, self.shards, former, progress)

    def _write_file(self, destination: Path, progress: Progress) -> None:
        with drafting(destination) as draft:
            streaming.write_files(draft.parent, [replace(self.files[0], name=draft.name)], progress)

    def _write_own(
        self, folder: Path, shards: Mapping[int, File], former: list[Path], progress: Progress
    ) -> None:
        with native.saving_in(folder):
            streaming.write_files(folder, self.files, progress, checksums=True)
            records = [native.record_of(rank, shard) for rank, shard in shards.items()]
            native.commit(folder, self.checkpoint.entries.values(), self.checkpoint.values, records)
        for path in former:
            if path.name != native.MANIFEST:
                path.unlink(missing_ok=True)

    def _write_folder(self, folder: Path, former: list[Path], progress: Progress) -> None:
        """These formats reuse their files' names, so a whole new folder takes the place of the old."""
        draft, old = (
            folder.with_name(f".{folder.name}.{native.new_token()}.{x}") for x in ("partial", "old")
        )
        draft.mkdir()
        try:
            streaming.write_files(draft, self.files, progress)
            sync_folder(draft)
            if folder.exists():
                folder.rename(old)
            draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        if old.exists():
            for path in old.iterdir():
                if folder / path.name not in former and not (folder / path.name).exists():
                    path.rename(folder / path.name)
            shutil.rmtree(old)
        sync_folder(folder.parent)
