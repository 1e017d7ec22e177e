"""Recognises a checkpoint's format from its files."""

from __future__ import annotations

import os
from pathlib import Path

from oarlock.formats.checkpoints import native, paddle_files, safetensors_files, torch_files
from oarlock.formats.checkpoints.contents import Checkpoint
from oarlock.formats.files import FormatError, MissingFileError


def _in_file(path: Path) -> Checkpoint:
    if path.name in (native.MANIFEST, torch_files.METADATA):
        return native.read(path) if path.name == native.MANIFEST else torch_files.read(path)
    readers = {
        ".safetensors": safetensors_files.read_single,
        ".json": safetensors_files.read_indexed,
        ".metadata": paddle_files.read_distributed,
    }
    return readers.get(path.suffix, paddle_files.read_saved)(path)


def _only(folder: Path, paths: list[Path]) -> Path:
    if len(paths) > 1:
        raise FormatError(
            f"{folder} holds several checkpoints; name one of {', '.join(x.name for x in paths[:8])}"
        )
    return paths[0]


def _in_folder(folder: Path) -> Checkpoint:
    manifest = folder / native.MANIFEST
    if manifest.exists() and (native.is_manifest(manifest) or native.holds_shards(folder)):
        return native.read(manifest)
    if markers := [*folder.glob(torch_files.METADATA), *paddle_files.metadata_files(folder)[-1:]]:
        return _in_file(_only(folder, markers))
    if prefixes := paddle_files.static_prefixes(folder):
        return paddle_files.read_static(_only(folder, prefixes))
    if indices := sorted(folder.glob("*.safetensors.index.json")):
        return _in_file(_only(folder, indices))
    if shards := safetensors_files.rank_files(folder):
        return safetensors_files.read_ranks(shards)
    singles = sorted([*folder.glob("*.safetensors"), *folder.glob("*.pdparams")])
    if native.holds_shards(folder) or any(folder.glob("*.distcp")) or any(map(_is_shard, singles)):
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
        return _in_file(path) if path.is_file() else _in_folder(path)
    if path.parent.is_dir() and path in paddle_files.static_prefixes(path.parent):
        return paddle_files.read_static(path)
    raise MissingFileError(f"there is no checkpoint at {os.fspath(place)!r}")
