"""Checkpoints of safetensors files: a single one, Hugging Face's shards, and those of PyTorch's ranks."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from oarlock.formats.checkpoints import contents
from oarlock.formats.checkpoints.contents import Checkpoint, Entry, Piece, about
from oarlock.formats.checkpoints.storage import ElementType, InFile, type_named
from oarlock.formats.checkpoints.streaming import File, Part
from oarlock.formats.files import FormatError
from oarlock.sharding.boxes import Box, Ints, row_major

_LONGEST_HEADER = 100_000_000  # as in the format's own library
_VALUES = "oarlock.values"
_RANK_FILE = re.compile(r"shard-(\d+)-model-(\d+)-of-(\d+)\.safetensors")


class Stored(NamedTuple):
    type: ElementType
    shape: Ints
    source: InFile


def read_header(path: Path) -> tuple[dict[str, Stored], dict[str, str]]:
    """The file's tensors, and its metadata."""
    with about(path.name), open(path, "rb") as file:
        length, size = int.from_bytes(file.read(8), "little"), path.stat().st_size
        if length > min(size - 8, _LONGEST_HEADER):
            raise FormatError("it is cut short, or is not a safetensors file")
        header = json.loads(file.read(length))
        metadata, tensors, end = header.pop("__metadata__", None) or {}, {}, 0
        for key, item in sorted(header.items(), key=lambda pair: pair[1]["data_offsets"]):
            type, box, (start, stop) = (
                type_named(item["dtype"]),
                Box.whole(item["shape"]),
                item["data_offsets"],
            )
            if (start, stop) != (end, end + box.size * type.itemsize) or 8 + length + stop > size:
                raise FormatError(f"it is cut short or damaged at {key!r}")
            source = InFile(path, 8 + length + start, stop - start, row_major(box.shape))
            tensors[key], end = Stored(type, box.shape, source), stop
        return tensors, metadata


def _add_whole(checkpoint: Checkpoint, path: Path) -> dict[str, Stored]:
    tensors, metadata = read_header(path)
    checkpoint.files.append(path)
    for key, (type, shape, source) in tensors.items():
        checkpoint.add(Entry((key,), type, shape, [Piece(Box.whole(shape), source)]))
    with about(path.name):
        checkpoint.values |= contents.values_from_json(json.loads(metadata.get(_VALUES, "[]")))
    return tensors


def read_single(path: Path) -> Checkpoint:
    _add_whole(checkpoint := Checkpoint("safetensors"), path)
    return checkpoint


def read_indexed(index: Path) -> Checkpoint:
    checkpoint = Checkpoint("Hugging Face safetensors", files=[index])
    with about(index.name):
        homes = dict(json.loads(index.read_bytes())["weight_map"])
        paths = {name: contents.file_beside(index, name) for name in homes.values()}
    for name, path in paths.items():
        keys = [key for key, home in homes.items() if home == name]
        with about(repr(keys[0])):
            tensors = _add_whole(checkpoint, path)
        if lacking := [key for key in keys if key not in tensors]:
            raise FormatError(f"{lacking[0]!r}: the index puts it in {name}, which lacks it")
    return checkpoint


def rank_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if _RANK_FILE.fullmatch(path.name))


def read_ranks(paths: list[Path]) -> Checkpoint:
    """These files record no whole shapes, so each is as large as its pieces reach."""
    checkpoint = Checkpoint("PyTorch distributed safetensors", files=paths)
    found: dict[str, list[tuple[ElementType, Piece]]] = {}
    for path in paths:
        tensors, metadata = read_header(path)
        with about(path.name):
            places, rank = json.loads(metadata["DCP_SHARDING_INFO"]), int(path.name.split("-")[1]) - 1
            for key, (type, shape, source) in tensors.items():
                piece = Piece(Box.of(places[key]["saved_offsets"], shape), source, rank)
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
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return File(name, [len(text).to_bytes(8, "little") + text, *(part for _, part in ordered)])


def whole_file(name: str, entries: Sequence[Entry], values: Mapping[contents.Keys, Any]) -> File:
    """Values that are not tensors go in the metadata. Transformers takes no file without a `format`."""
    if lacking := [entry for entry in entries if entry.type.code is None]:
        raise FormatError(f"{lacking[0].key!r}: safetensors has no {lacking[0].type.name}")
    metadata = {"format": "pt"} | ({_VALUES: json.dumps(contents.values_to_json(values))} if values else {})
    return file_of(name, [(entry.key, Part(entry, Box.whole(entry.shape))) for entry in entries], metadata)


def indexed_files(checkpoint: Checkpoint, limit: int) -> list[File]:
    """Whole tensors, packed into files of about `limit` bytes. A single file has no index."""
    packs: list[list[Entry]] = [[]]
    filled = 0
    for entry in checkpoint.entries.values():
        if packs[-1] and filled + entry.nbytes > limit:
            packs, filled = [*packs, []], 0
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
