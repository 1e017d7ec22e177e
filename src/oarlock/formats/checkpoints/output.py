"""Works out the files of a checkpoint in some format, and puts them in place."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from oarlock.formats.checkpoints import (
    folders,
    native,
    paddle_files,
    paddle_writing,
    safetensors_files,
    streaming,
)
from oarlock.formats.checkpoints.contents import Checkpoint, key_of
from oarlock.formats.checkpoints.opening import open_checkpoint, sharded_files_in
from oarlock.formats.checkpoints.streaming import File, Part, Progress
from oarlock.formats.files import FormatError, drafting, is_null, is_stream, mode_of
from oarlock.formats.scratch import is_scratch, scratch_in
from oarlock.sharding.boxes import Box


def _shares_of(checkpoint: Checkpoint) -> dict[int, list[Part]]:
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
            shards = {rank: native.shard_of(rank, token, x) for rank, x in _shares_of(checkpoint).items()}
            return Output(checkpoint, list(shards.values()), shards)
        if format == "paddle":
            checkpoint = paddle_writing.with_numbers_as_tensors(checkpoint)
            lost = tuple(map(key_of, checkpoint.values))
            return Output(checkpoint, paddle_writing.distributed_files(_shares_of(checkpoint)), left_out=lost)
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
        if is_null(destination):
            return
        if destination.exists() and destination.is_dir() == self.single:
            raise FormatError(f"{destination} is not a {'file' if self.single else 'folder'}")
        if self.single:
            with drafting(destination) as draft:
                file = replace(self.files[0], name=draft.name)
                streaming.write_files(draft.parent, [file], progress, mode=mode_of(destination))
        elif self.shards is None:
            self._write_folder(Path(os.path.realpath(destination)), progress)
        else:
            self._write_own(Path(os.path.realpath(destination)), self.shards, progress)

    def _write_own(self, folder: Path, shards: Mapping[int, File], progress: Progress) -> None:
        with native.saving_in(folder):
            former = _files_of(folder)
            streaming.write_files(folder, self.files, progress, checksums=True, mode=_mode_among(former))
            records = [native.record_of(rank, shard) for rank, shard in shards.items()]
            native.commit(folder, self.checkpoint.entries.values(), self.checkpoint.values, records)
            for path in former:
                if path.name not in (native.MANIFEST, paddle_writing.METADATA) and not native.is_pointer(
                    path
                ):
                    path.unlink(missing_ok=True)

    def _write_folder(self, folder: Path, progress: Progress) -> None:
        with folders.writing_in(folder), scratch_in(folder) as draft:
            if len(saves := paddle_files.metadata_files(folder)) > 1:
                raise FormatError(f"{folder} holds {len(saves)} saves, of which one would hide the new one")
            former = _files_of(folder) or [
                *folder.glob("model.safetensors.index.json"),
                *folder.glob("model-*-of-*.safetensors"),
            ]
            draft.mkdir()
            streaming.write_files(draft, self.files, progress, mode=_mode_among(former))
            folders.commit(folder, draft, [*former, *sharded_files_in(folder)])


def _files_of(folder: Path) -> list[Path]:
    with contextlib.suppress(ValueError):
        return open_checkpoint(folder).files
    return []


def _mode_among(files: list[Path]) -> int | None:
    return mode_of(files[-1]) if files else None


def is_taken(destination: Path) -> bool:
    """Whether there is a file, or a folder with more in it than a new disk has or a dead writer has left."""
    if not destination.is_dir():
        return destination.exists() and not is_stream(destination)
    return any(path.name != "lost+found" and not is_scratch(path) for path in destination.iterdir())


def settle(destination: Path) -> None:
    """Finishes a replacement that was cut short. That moves files, so it comes before a source is opened."""
    if (destination / folders.PENDING).is_dir():
        with folders.writing_in(destination):
            pass
