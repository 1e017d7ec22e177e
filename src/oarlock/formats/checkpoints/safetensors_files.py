"""Checkpoints of safetensors files: a single one, Hugging Face's shards, and those of PyTorch's ranks."""

from __future__ import annotations

import json
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from oarlock.formats import limits
from oarlock.formats.checkpoints import contents, plain_values
from oarlock.formats.checkpoints.contents import Checkpoint, Entry, Piece
from oarlock.formats.checkpoints.storage import ElementType, InFile, type_named
from oarlock.formats.checkpoints.streaming import File, Part
from oarlock.formats.files import FormatError, about, require_version
from oarlock.sharding.boxes import Box, Ints, row_major

# Our own keys among a file's metadata.
_VALUES, _VALUES_VERSION, _VERSION = "oarlock.values", "oarlock.version", 1
_RANK_FILE = re.compile(r"shard-(\d+)-model-(\d+)-of-(\d+)\.safetensors")


class Stored(NamedTuple):
    type: ElementType
    shape: Ints
    source: InFile


class Listed(NamedTuple):
    type: ElementType
    shape: Ints
    offset: int
    nbytes: int


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """The format forbids a key twice, since readers would differ on which one counts."""
    if len(found := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise FormatError(f"its header has the key {key!r:.200} twice")
    return found


def header_in(file: BinaryIO, size: int) -> tuple[dict[str, Listed], dict[str, str]]:
    """The tensors in the order in which they fill the rest of the next `size` bytes, and the metadata."""
    length = int.from_bytes(file.read(8), "little")
    if length > size - 8:
        raise FormatError("it is cut short, or is not a safetensors file")
    with about("its header"):
        limits.require_size(length, limits.HEADER_BYTES)
    header = json.loads(file.read(length).decode(), object_pairs_hook=_distinct)
    metadata, tensors, end = header.pop("__metadata__", None) or {}, {}, 0
    for key, item in sorted(header.items(), key=lambda pair: pair[1]["data_offsets"]):
        type, shape = type_named(item["dtype"]), limits.sizes(item["shape"])
        start, end = end, end + math.prod(shape) * type.itemsize
        if item["data_offsets"] != [start, end] or 8 + length + end > size:
            raise FormatError(f"it is cut short or damaged at {key!r}")
        tensors[key] = Listed(type, shape, 8 + length + start, end - start)
    if 8 + length + end < size:
        raise FormatError(f"{size - 8 - length - end} bytes follow its last tensor")
    return tensors, metadata


def read_header(path: Path) -> tuple[dict[str, Stored], dict[str, str]]:
    with open(path, "rb") as file:
        listed, metadata = header_in(file, path.stat().st_size)
    tensors = {
        key: Stored(type, shape, InFile(path, offset, nbytes, row_major(shape)))
        for key, (type, shape, offset, nbytes) in listed.items()
    }
    return tensors, metadata


def _add_whole(checkpoint: Checkpoint, path: Path) -> dict[str, Stored]:
    tensors, metadata = read_header(path)
    checkpoint.files.append(path)
    for key, (type, shape, source) in tensors.items():
        checkpoint.add(Entry((key,), type, shape, [Piece(Box.whole(shape), source)]))
    require_version(int(metadata.get(_VALUES_VERSION, _VERSION)), _VERSION)
    checkpoint.values |= plain_values.from_json(json.loads(metadata.get(_VALUES, "[]")))
    return tensors


def read_single(path: Path) -> Checkpoint:
    _add_whole(checkpoint := Checkpoint("safetensors"), path)
    return checkpoint


def read_indexed(index: Path) -> Checkpoint:
    checkpoint = Checkpoint("Hugging Face safetensors", files=[index])
    keys_by_file: dict[str, list[str]] = {}
    for key, name in json.loads(limits.bytes_of(index, limits.DESCRIPTION_BYTES))["weight_map"].items():
        keys_by_file.setdefault(name, []).append(key)
    for name, keys in keys_by_file.items():
        path = contents.file_beside(index, name)
        with about(repr(keys[0])), about(name):
            tensors = _add_whole(checkpoint, path)
        if lacking := [key for key in keys if key not in tensors]:
            raise FormatError(f"{lacking[0]!r}: the index puts it in {name}, which lacks it")
    return checkpoint


def rank_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if _RANK_FILE.fullmatch(path.name))


def read_ranks(folder: Path) -> Checkpoint:
    """These files record no whole shapes, so each is as large as its pieces reach."""
    checkpoint = Checkpoint("PyTorch distributed safetensors", files=rank_files(folder))
    found: dict[str, list[tuple[ElementType, Piece]]] = {}
    for path in checkpoint.files:
        with about(path.name):
            tensors, metadata = read_header(path)
            places, rank = json.loads(metadata["DCP_SHARDING_INFO"]), int(path.name.split("-")[1]) - 1
            for key, (type, shape, source) in tensors.items():
                piece = Piece(contents.box_of(places[key]["saved_offsets"], shape), source, rank)
                found.setdefault(key, []).append((type, piece))
    for key, pairs in found.items():
        shape = tuple(map(max, zip(*(piece.box.ends for _, piece in pairs))))
        for type, piece in pairs:
            checkpoint.add(Entry((key,), type, shape, [piece]))
    return checkpoint


def file_of(name: str, parts: Sequence[tuple[str, Part]], metadata: Mapping[str, str]) -> File:
    """Wider elements come first, which keeps all aligned. complex128 is stored as pairs of float64."""
    ordered = sorted(parts, key=lambda pair: -pair[1].entry.type.itemsize)
    header: dict[str, Any] = {"__metadata__": dict(metadata)}
    start = 0
    for label, part in ordered:
        if label in header:
            raise FormatError(f"a safetensors file cannot hold a further tensor named {label!r}")
        code, span = part.entry.type.code, [start, start := start + part.nbytes]
        header[label] = {
            "dtype": code or "F64",
            "shape": [*part.box.shape, *[2] * (not code)],
            "data_offsets": span,
        }
    with about("the header of a safetensors file"):
        text = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
        text += b" " * (-len(text) % 8)
        limits.require_size(len(text), limits.HEADER_BYTES)
    return File(name, [len(text).to_bytes(8, "little") + text, *(part for _, part in ordered)])


def whole_file(name: str, entries: Sequence[Entry], values: Mapping[contents.Keys, Any]) -> File:
    """Values that are not tensors go in the metadata. Transformers takes no file without a `format`."""
    if lacking := [entry for entry in entries if entry.type.code is None]:
        raise FormatError(f"{lacking[0].key!r}: safetensors has no {lacking[0].type.name}")
    metadata = {"format": "pt"}
    if values:
        metadata |= {_VALUES: json.dumps(plain_values.to_json(values)), _VALUES_VERSION: str(_VERSION)}
    return file_of(name, [(entry.key, Part(entry, Box.whole(entry.shape))) for entry in entries], metadata)


def indexed_files(checkpoint: Checkpoint, limit: int) -> list[File]:
    """Whole tensors, packed into files of about `limit` bytes. A single file has no index."""
    packs: list[list[Entry]] = [[]]
    filled = 0
    for entry in checkpoint.entries.values():
        if packs[-1] and filled + entry.nbytes > limit:
            packs.append([])
            filled = 0
        packs[-1].append(entry)
        filled += entry.nbytes
    if len(packs) == 1:
        return [whole_file("model.safetensors", packs[0], checkpoint.values)]
    names = [f"model-{n:05}-of-{len(packs):05}.safetensors" for n in range(1, len(packs) + 1)]
    index = {
        "metadata": {"total_size": sum(entry.nbytes for entry in checkpoint.entries.values())},
        "weight_map": {entry.key: name for name, pack in zip(names, packs) for entry in pack},
    }
    files = [whole_file(x, pack, checkpoint.values if x == names[0] else {}) for x, pack in zip(names, packs)]
    return [*files, File("model.safetensors.index.json", [json.dumps(index, indent=2).encode()])]
