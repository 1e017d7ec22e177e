"""Paddle's checkpoints: `paddle.save`'s, `save_state_dict`'s, and those of static auto-parallel programs."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from oarlock.formats import limits, nests, plain_pickle, saved_objects
from oarlock.formats.array_recipes import ArrayInFile
from oarlock.formats.checkpoints import contents, safetensors_files
from oarlock.formats.checkpoints.contents import Checkpoint, Entry, Keys, Piece
from oarlock.formats.checkpoints.safetensors_files import Stored
from oarlock.formats.checkpoints.storage import InFile, InMemory, Source, type_named
from oarlock.formats.files import FormatError, about
from oarlock.formats.recipes import Recipe
from oarlock.formats.saved_objects import NamedArray
from oarlock.formats.unpickling import Span
from oarlock.graph import Array
from oarlock.sharding.boxes import Box, row_major
from oarlock.sharding.layouts import Layout

_METADATA = re.compile(r"(\d+)\.metadata")
_ATTRIBUTES = re.compile(r"(.*)_dist(\d+)\.pdattr")


def _stored(path: Path, array: Any) -> Stored:
    type = type_named("bfloat16" if array.dtype == np.uint16 else array.dtype.name)
    source: Any = InMemory(array)
    if isinstance(array, ArrayInFile):
        strides = row_major(array.shape[::-1])[::-1] if array.fortran else row_major(array.shape)
        source = InFile(path, array.offset, Box.whole(array.shape).size * type.itemsize, strides)
    return Stored(type, array.shape, source)


def _tensor(leaf: Any) -> NamedArray | None:
    """An array of strings is a value like any other."""
    found = NamedArray(None, leaf) if saved_objects.is_array(leaf) else saved_objects.tensor_in(leaf)
    return None if found is None or found.array.dtype.kind in "SU" else found


def _leaves(path: Path) -> list[tuple[Keys, Any]]:
    with open(path, "rb") as file:
        saved = saved_objects.read(file, skim=True)
    saved = saved.entries if isinstance(saved, Recipe) and saved.entries else saved
    if isinstance(saved, Recipe):
        raise FormatError(f"it holds no dict, but a {saved.maker!r:.200}, and making that could run code")
    if not isinstance(saved, Mapping):
        raise FormatError(f"it holds a {type(saved).__name__}, not a dict")
    return [(keys, _tensor(x) or x) for keys, x in contents.flattened(saved, lambda x: bool(_tensor(x)))]


def _read_in(file: BinaryIO, item: Any) -> Any:
    """A part of a value, with whatever of it was left in the file."""
    item = item.array if isinstance(item, NamedArray) else item
    if not isinstance(item, ArrayInFile | Span):
        return item if isinstance(item, np.ndarray) else nests.KEEP
    file.seek(item.offset)
    data = file.read(item.nbytes)
    if isinstance(item, Span):
        return data
    return np.frombuffer(data, item.dtype).reshape(item.shape, order="F" if item.fortran else "C").copy()


def _tensors_in(path: Path) -> dict[str, tuple[Stored, str | None]]:
    """By key, with the parameters' own names."""
    with about(path.name):
        if path.suffix == ".safetensors":
            return {key: (stored, None) for key, stored in safetensors_files.read_header(path)[0].items()}
        named = [(keys, x) for keys, x in _leaves(path) if isinstance(x, NamedArray)]
        return {contents.key_of(keys): (_stored(path, x.array), x.name) for keys, x in named}


def read_saved(path: Path) -> Checkpoint:
    checkpoint, size = Checkpoint("paddle.save", files=[path]), path.stat().st_size
    for keys, leaf in _leaves(path):
        if isinstance(leaf, NamedArray):
            type, shape, source = _stored(path, leaf.array)
            checkpoint.add(Entry(keys, type, shape, [Piece(Box.whole(shape), source)], name=leaf.name))
        else:
            checkpoint.values[keys] = leaf
    with open(path, "rb") as file:
        read = functools.partial(_read_in, file)
        values = nests.transform(list(checkpoint.values.values()), read, within_objects=True)
    checkpoint.values = dict(zip(checkpoint.values, values))
    for unpacked in itertools.accumulate(map(nests.unpacked_size, values)):  # each is written on its own
        limits.require_proportion(unpacked, size)
    return checkpoint


def metadata_files(folder: Path) -> list[Path]:
    """The latest save's comes last."""
    return sorted((x for x in folder.iterdir() if _METADATA.fullmatch(x.name)), key=lambda x: int(x.stem))


class _Flat:
    """A box whose elements lie one after another in a vector, from `start`."""

    def __init__(self, vector: Source, start: int, box: Box) -> None:
        self._vector, self._start, self._strides = vector, start, row_major(box.shape)

    def read(self, box: Box, out: Array) -> None:
        first, last = (
            int(np.dot(corner, self._strides)) for corner in (box.offset, np.subtract(box.ends, 1))
        )
        self._vector.read(
            Box((self._start + first,), (last - first + 1,)), run := np.empty(last - first + 1, out.dtype)
        )
        out[...] = np.ndarray(box.shape, out.dtype, run, 0, [n * out.itemsize for n in self._strides])


def flattened_pieces(box: Box, start: int, stop: int, vector: Source, rank: int) -> Iterator[Piece]:
    """For a vector that holds those of the box's elements."""
    if not 0 <= start <= stop <= box.size:
        raise FormatError(f"the range {start}:{stop} is not inside its piece {box}")
    done = 0
    for part in box.stretch(start, stop):
        yield Piece(part, _Flat(vector, done, part), rank)
        done += part.size


def _pieces(
    index: dict[str, Any], described: Sequence[dict[str, Any]], stored: Stored, rank: int
) -> list[Piece]:
    """Early releases leave out fields, and the earliest even the shape from the index."""
    offset, span = (
        tuple(index["global_offset"]),
        [*map(operator.index, index.get("flattened_range") or (0, 0))],
    )
    shapes = (limits.sizes(x["local_shape"]) for x in described if tuple(x["global_offset"]) == offset)
    box = contents.box_of(offset, index.get("local_shape") or max(shapes, key=math.prod))
    wanted = (span[1] - span[0],) if index.get("is_flattened") else box.shape
    if stored.shape != wanted:
        raise FormatError(f"its piece {box} is stored with shape {list(stored.shape)}")
    if index.get("is_flattened"):
        return list(flattened_pieces(box, span[0], span[1], stored.source, rank))
    return [Piece(box, stored.source, rank)]


def _described_entry(keys: Keys, pieces: Sequence[dict[str, Any]]) -> Entry:
    ends = (contents.box_of(x["global_offset"], x["local_shape"]).ends for x in pieces)
    shape = pieces[0].get("global_shape") or tuple(map(max, zip(*ends)))
    return Entry(keys, type_named(pieces[0].get("dtype") or "float32"), shape)


def _data_file(metadata: Path, name: str) -> Path:
    """A save as safetensors still has the other suffix in its metadata."""
    named = contents.file_beside(metadata, name)
    other = named.with_suffix(".safetensors")
    return other if other.is_file() and not named.exists() else named


def read_distributed(path: Path) -> Checkpoint:
    checkpoint, opened = Checkpoint("Paddle distributed", files=[path]), functools.cache(_tensors_in)
    with open(path, "rb") as file:
        metadata = plain_pickle.load_state(file, "paddle")
    described = {key: [x.state for x in items] for key, items in metadata["state_dict_metadata"].items()}
    nesting = metadata.get("flat_mapping") or {}
    entries = {key: _described_entry(tuple(nesting.get(key, (key,))), x) for key, x in described.items()}
    for index, file_name in metadata["storage_metadata"].items():
        with about(repr(key := index.state["tensor_key"])):
            checkpoint.files.append(home := _data_file(path, file_name))
            if key not in opened(home):
                raise FormatError(f"{home.name} lacks its piece")
            entry, (stored, name) = entries[key], opened(home)[key]
            if stored.type.name == "int8" and entry.type.name.startswith("float8"):
                stored = stored._replace(type=entry.type)
            if stored.type is not entry.type and (entry.pieces or described[key][0].get("dtype")):
                raise FormatError(f"{home.name} holds it as {stored.type.name}, not {entry.type.name}")
            entry.type, entry.name, rank = stored.type, name, home.name.partition("_")[0]
            entry.pieces += _pieces(index.state, described[key], stored, int(rank) if rank.isdecimal() else 0)
    for entry in entries.values():
        checkpoint.add(entry)
    return checkpoint


def static_prefixes(folder: Path) -> list[Path]:
    return sorted({folder / match[1] for x in folder.iterdir() if (match := _ATTRIBUTES.fullmatch(x.name))})


def read_static(prefix: Path) -> Checkpoint:
    checkpoint = Checkpoint("Paddle static auto-parallel")

    @functools.cache
    def held_by(rank: int) -> dict[str, tuple[Stored, str | None]]:
        paths = [Path(f"{prefix}_dist{rank}.{suffix}") for suffix in ("pdparams", "pdopt")]
        checkpoint.files += (paths := paths if paths[1].exists() else paths[:1])
        return {key: found for path in paths for key, found in _tensors_in(path).items()}

    layouts: dict[str, Any] = {}
    for path in sorted(prefix.parent.iterdir()):
        if (match := _ATTRIBUTES.fullmatch(path.name)) and match[1] == prefix.name:
            checkpoint.files.append(path)
            with about(path.name), open(path, "rb") as file:
                layouts |= plain_pickle.load(file)
            # What has no layout, such as a learning rate, is whole on each rank.
            alone = {"process_shape": [1], "process_group": [int(match[2])], "dims_mapping": []}
            layouts = dict.fromkeys(held_by(int(match[2])), alone) | layouts
    for key, given in layouts.items():
        with about(repr(key)):
            mesh = contents.mesh_of(given["process_shape"], given["process_group"])
            layout = Layout.of_mapping(mesh, given["dims_mapping"])
            if lacking := [rank for rank in layout.mesh.ranks if key not in held_by(rank)]:
                raise FormatError(f"rank {lacking[0]}'s files lack its piece")
            found = [held_by(rank)[key][0] for rank in layout.mesh.ranks]
            shape, boxes = layout.boxes_of_pieces([x.shape for x in found])
            if any(axis is not None and axis >= len(shape) for axis in layout.splits):
                raise FormatError("it is split along an axis that it lacks")
        for rank, stored, box in zip(layout.mesh.ranks, found, boxes):
            checkpoint.add(
                Entry((key,), stored.type, shape, [Piece(box, stored.source, rank)], layout, name=key)
            )
    return checkpoint
