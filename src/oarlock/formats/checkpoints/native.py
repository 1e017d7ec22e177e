"""Oarlock's own checkpoint: shards with names unique to a save, and a manifest whose renaming commits it."""

from __future__ import annotations

import base64
import contextlib
import json
import operator
import re
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from xxhash import xxh3_64_digest as checksum

from oarlock.formats import limits
from oarlock.formats.checkpoints import contents, folders, paddle_writing, plain_values, safetensors_files
from oarlock.formats.checkpoints.contents import Checkpoint, Entry, Keys, Piece
from oarlock.formats.checkpoints.storage import BLOCK, InFile, type_named
from oarlock.formats.checkpoints.streaming import File, Part
from oarlock.formats.files import FormatError, about, mode_of, replacing, require_version, sync_folder
from oarlock.graph import Array
from oarlock.sharding.boxes import Box, row_major
from oarlock.sharding.fusing import Fusion
from oarlock.sharding.layouts import Layout

MANIFEST = "manifest.json"
FORMAT, VERSION = "oarlock checkpoint", 1

_OWN_FILE = re.compile(r"rank\d+-[0-9a-f]{16}\.safetensors")
_POINTER_NAME = re.compile(r"(\d+)_0\.distcp")
_POINTER = b"This rank's shard of an Oarlock checkpoint is named in manifest.json.\n"

Json = dict[str, Any]


def new_token() -> str:
    return secrets.token_hex(8)


def shard_of(rank: int, token: str, parts: Sequence[Part]) -> File:
    """A tensor's first piece in the file has its key, and any further one also its box."""
    firsts = {part.entry.key: part for part in reversed(parts)}
    labelled = [(x.entry.key + ("" if firsts[x.entry.key] is x else str(x.box)), x) for x in parts]
    return safetensors_files.file_of(f"rank{rank}-{token}.safetensors", labelled, {"format": "pt"})


def record_of(rank: int, shard: File) -> Json:
    """What the manifest says of a shard that has been written."""
    header: Any = shard.segments[0]
    pieces = [
        {"key": x.entry.key, "offset": x.box.offset, "shape": x.box.shape, "start": x.offset}
        | {"checksums": base64.b64encode(x.digests).decode()}
        for x in shard.parts
    ]
    return {
        "file": shard.name,
        "rank": rank,
        "size": shard.size,
        "header": checksum(header).hex(),
        "pieces": pieces,
    }


def _seal(manifest: Json) -> str:
    body = {key: item for key, item in manifest.items() if key != "checksum"}
    return checksum(json.dumps(body, sort_keys=True, separators=(",", ":")).encode()).hex()


def _described(entry: Entry) -> Json:
    layout = entry.layout and {
        "mesh": entry.layout.mesh.shape,
        "ranks": entry.layout.mesh.ranks,
        "splits": entry.layout.splits,
    }
    optional = {"layout": layout, "fused": entry.fusion and asdict(entry.fusion), "name": entry.name}
    found = {"keys": entry.keys, "dtype": entry.type.name, "shape": entry.shape}
    return found | {key: item for key, item in optional.items() if item}


def commit(
    folder: Path, entries: Iterable[Entry], values: Mapping[Keys, Any], shards: Sequence[Json]
) -> None:
    """Makes these shards the folder's checkpoint, and then removes those of earlier saves."""
    for shard in shards:
        if not (folder / shard["file"]).is_file():
            raise FormatError(f"{shard['file']} is not in {folder}: do all ranks, and only they, save there?")
    by_key = {entry.key: entry for entry in entries}
    manifest: Json = {
        "format": FORMAT,
        "version": VERSION,
        "block": BLOCK,
        "tensors": [*map(_described, by_key.values())],
    }
    manifest |= {"values": plain_values.to_json(values), "shards": list(shards)}
    pieces = (
        (by_key[x["key"]], Box.of(x["offset"], x["shape"]), _pointer_name(shard))
        for shard in shards
        for x in shard["pieces"]
    )
    sync_folder(folder)
    with contextlib.ExitStack() as unfinished:
        # Trainers look in this file for the tensors' keys. It is written before the commit, which a full disk
        # must still prevent, and renamed after it, since it may replace that of a checkpoint of Paddle's.
        metadata = unfinished.enter_context(replacing(folder / paddle_writing.METADATA))
        metadata.write(paddle_writing.metadata_of(pieces))
        metadata.flush()
        with replacing(folder / MANIFEST) as file:
            file.write(json.dumps(manifest | {"checksum": _seal(manifest)}).encode())
        with contextlib.suppress(OSError):  # the checkpoint is whole without it
            unfinished.close()
            for pointer in (folder / _pointer_name(shard) for shard in shards):
                if not is_pointer(pointer):
                    with replacing(pointer) as file:
                        file.write(_POINTER)


def _pointer_name(shard: Json) -> str:
    """Paddle's name for a rank's file, where programs look for it."""
    return f"{shard['rank']}_0.distcp"


def is_pointer(path: Path) -> bool:
    fits = _POINTER_NAME.fullmatch(path.name) and path.is_file() and path.stat().st_size == len(_POINTER)
    return bool(fits) and path.read_bytes() == _POINTER


def pointed_to(pointer: Path) -> dict[str, Array]:
    """The pieces that this rank wrote, under the names that they have in its shard."""
    checkpoint, rank = read(pointer.with_name(MANIFEST)), int(pointer.name.partition("_")[0])
    if checkpoint.faults:
        raise FormatError(checkpoint.faults[0])
    found = {}
    for key, entry in checkpoint.entries.items():
        for box in (piece.box for piece in entry.pieces if piece.rank == rank):
            found[key + str(box) if key in found else key] = entry.array(box)
    return found


@contextlib.contextmanager
def saving_in(folder: Path) -> Iterator[None]:
    """Saves to one folder take turns, since each clears away all shards but its own."""
    _require_free(folder)
    with folders.writing_in(folder):
        try:
            _sweep(folder)
            yield
        finally:
            _sweep(folder)


def mode_in(folder: Path) -> int | None:
    """The permissions for new shards: those of the checkpoint that they replace."""
    return mode_of(folder / MANIFEST)


def _sweep(folder: Path) -> None:
    """Removes the shards that the manifest does not name, which saves have outdated or left unfinished."""
    with contextlib.suppress(OSError, ValueError), about(folder):  # in doubt, all stay
        manifest = _manifest(folder / MANIFEST) if (folder / MANIFEST).exists() else {"shards": []}
        kept = {name for shard in manifest["shards"] for name in (shard["file"], _pointer_name(shard))}
        for path in folder.iterdir():
            if path.name not in kept and (_OWN_FILE.fullmatch(path.name) or is_pointer(path)):
                path.unlink()


def _require_free(folder: Path) -> None:
    """Another program's file of the same name must not be lost to a save."""
    if (folder / MANIFEST).exists() and not is_manifest(folder / MANIFEST) and not shards_in(folder):
        raise FormatError(f"{folder / MANIFEST} is not a checkpoint's, so it is not overwritten")


def is_manifest(path: Path) -> bool:
    with open(path, "rb") as file:
        return FORMAT.encode() in file.read(256)


def shards_in(folder: Path) -> list[Path]:
    return [path for path in folder.glob("rank*") if _OWN_FILE.fullmatch(path.name)]


def _manifest(path: Path) -> Json:
    manifest: Json = json.loads(limits.bytes_of(path, limits.DESCRIPTION_BYTES))
    if manifest["format"] != FORMAT:
        raise FormatError("it is not a checkpoint's manifest")
    require_version(manifest["version"], VERSION)
    if manifest["block"] != BLOCK:
        raise FormatError(f"its checksums do not cover {BLOCK} bytes each")
    return manifest


def _entry(item: Json) -> Entry:
    entry = Entry(tuple(item["keys"]), type_named(item["dtype"]), item["shape"], name=item.get("name"))
    if layout := item.get("layout"):
        entry.layout = Layout(contents.mesh_of(layout["mesh"], layout["ranks"]), tuple(layout["splits"]))
        axes = [axis for axis in entry.layout.splits if axis is not None]
        if any(operator.index(axis) not in range(len(entry.shape)) for axis in axes):
            raise FormatError(f"{entry.key!r} is split along an axis that it lacks")
    if fused := item.get("fused"):
        axis, degree = map(operator.index, (fused["axis"], fused["degree"]))
        limits.require_ranks(degree)
        entry.fusion = Fusion(axis, limits.sizes(fused["parts"]), degree)
        entry.fusion.require_fit(entry.shape)
    return entry


def _fault_of(path: Path, shard: Json) -> str | None:
    if not path.is_file() or path.stat().st_size != shard["size"]:
        return f"is {path.stat().st_size} bytes long, not {shard['size']}" if path.is_file() else "is missing"
    with open(path, "rb") as file:
        header = file.read(min((piece["start"] for piece in shard["pieces"]), default=shard["size"]))
    return None if checksum(header).hex() == shard["header"] else "is damaged in its header"


def _add_pieces(checkpoint: Checkpoint, file: Path, shard: Json) -> None:
    for piece in shard["pieces"]:
        entry, box = checkpoint.entries[piece["key"]], contents.box_of(piece["offset"], piece["shape"])
        start, length = operator.index(piece["start"]), box.size * entry.type.itemsize
        if not 0 <= start <= shard["size"] - length:
            raise FormatError(f"{entry.key!r}: its piece {box} lies outside {file.name}")
        source = InFile(file, start, length, row_major(box.shape), base64.b64decode(piece["checksums"]))
        entry.pieces.append(Piece(box, source, operator.index(shard["rank"])))


def read(path: Path) -> Checkpoint:
    checkpoint, manifest = Checkpoint("Oarlock", files=[path]), _manifest(path)
    checkpoint.entries = {entry.key: entry for entry in map(_entry, manifest["tensors"])}
    checkpoint.values = plain_values.from_json(manifest["values"])
    for shard in manifest["shards"]:
        checkpoint.files.append(file := contents.file_beside(path, shard["file"]))
        _add_pieces(checkpoint, file, shard)
        if fault := _fault_of(file, shard):
            keys = [repr(piece["key"]) for piece in shard["pieces"]]
            held = ", ".join([*keys[:8], *["and others"] * (len(keys) > 8)])
            checkpoint.faults.append(f"{file.name} {fault}; it holds pieces of {held}")
    if manifest["checksum"] != _seal(manifest):
        for entry in checkpoint.entries.values():
            entry.require_whole()  # so that a tensor is named, if one can be
        raise FormatError("it has been changed or damaged, as its checksum does not match")
    return checkpoint
