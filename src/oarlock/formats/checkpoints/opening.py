"""Recognises a checkpoint's format from its files."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from oarlock.formats import limits
from oarlock.formats.checkpoints import folders, native, paddle_files, safetensors_files, torch_files
from oarlock.formats.checkpoints.contents import Checkpoint
from oarlock.formats.checkpoints.paddle_writing import METADATA
from oarlock.formats.files import FormatError, MissingFileError, about

_BY_NAME = {native.MANIFEST: native.read, torch_files.METADATA: torch_files.read}
_BY_SUFFIX = {
    ".safetensors": safetensors_files.read_single,
    ".json": safetensors_files.read_indexed,
    ".metadata": paddle_files.read_distributed,
}


def _read(reader: Callable[[Path], Checkpoint], path: Path) -> Checkpoint:
    with about(path):
        checkpoint = reader(path)
        checkpoint.files = list(dict.fromkeys(checkpoint.files))
        entries = checkpoint.entries.values()
        for entry in entries:
            if any(len(piece.box.shape) != len(entry.shape) for piece in entry.pieces):
                raise FormatError(f"{entry.key!r} has {len(entry.shape)} axes, but a piece of it does not")
        if not checkpoint.faults:
            held = sum(piece.box.size * x.type.itemsize for x in entries for piece in x.pieces)
            limits.require_proportion(held, sum(map(os.path.getsize, checkpoint.files)))
        return checkpoint


def _in_file(path: Path) -> Checkpoint:
    if not path.is_file():
        raise FormatError(f"{path} is not a regular file")
    if path.name == METADATA and _is_own(path.parent):
        path = path.with_name(native.MANIFEST)
    return _read(_BY_NAME.get(path.name) or _BY_SUFFIX.get(path.suffix, paddle_files.read_saved), path)


def _only(folder: Path, paths: list[Path]) -> Path:
    if len(paths) > 1:
        raise FormatError(
            f"{folder} holds several checkpoints; name one of {', '.join(x.name for x in paths[:8])}"
        )
    return paths[0]


def _is_own(folder: Path) -> bool:
    manifest = folder / native.MANIFEST
    return manifest.is_file() and (native.is_manifest(manifest) or bool(native.shards_in(folder)))


def _in_folder(folder: Path) -> Checkpoint:
    if (folder / folders.PENDING).is_dir():
        folder /= folders.PENDING
    if _is_own(folder):
        return _in_file(folder / native.MANIFEST)
    if markers := [*folder.glob(torch_files.METADATA), *paddle_files.metadata_files(folder)[-1:]]:
        return _in_file(_only(folder, markers))
    if prefixes := paddle_files.static_prefixes(folder):
        return _read(paddle_files.read_static, _only(folder, prefixes))
    if indices := sorted(folder.glob("*.safetensors.index.json")):
        return _in_file(_only(folder, indices))
    if safetensors_files.rank_files(folder):
        return _read(safetensors_files.read_ranks, folder)
    singles = sorted([*folder.glob("*.safetensors"), *folder.glob("*.pdparams")])
    if native.shards_in(folder) or any(folder.glob("*.distcp")) or any(map(_is_shard, singles)):
        raise FormatError(
            f"{folder} has shards, but not the manifest, metadata or index that a save ends with"
        )
    if not singles:
        raise FormatError(f"there is no checkpoint in {folder}")
    return _in_file(_only(folder, singles))


def _is_shard(path: Path) -> bool:
    return "-of-" in path.name or path.stem.replace("_", "").isdecimal() or "_dist" in path.name


def open_checkpoint(place: str | os.PathLike[str]) -> Checkpoint:
    """From a folder, a file or a static checkpoint's prefix. No elements are read yet, nor checked."""
    path = Path(place)
    if path.is_file() or path.is_dir():
        checkpoint = _in_file(path) if path.is_file() else _in_folder(path)
    elif path.parent.is_dir() and path in paddle_files.static_prefixes(path.parent):
        checkpoint = _read(paddle_files.read_static, path)
    else:
        raise MissingFileError(f"there is no checkpoint at {os.fspath(place)!r}")
    return replace(checkpoint, title=os.fspath(place))


def sharded_files_in(folder: Path) -> list[Path]:
    """The files of checkpoints, whole or damaged, that would hide a Hugging Face one beside them."""
    own = [folder / native.MANIFEST, *native.shards_in(folder)] if _is_own(folder) else []
    others = [*folder.glob(torch_files.METADATA), *folder.glob("*.distcp")]
    return [*own, *others, *paddle_files.metadata_files(folder)]
