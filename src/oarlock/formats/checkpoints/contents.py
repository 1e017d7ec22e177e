"""What a checkpoint holds, whatever its format."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from oarlock.formats import limits
from oarlock.formats.checkpoints.storage import ElementType, Source
from oarlock.formats.files import FormatError, about
from oarlock.formats.recipes import Recipe
from oarlock.graph import Array
from oarlock.sharding import boxes
from oarlock.sharding.boxes import Box, Ints
from oarlock.sharding.fusing import Fusion
from oarlock.sharding.layouts import Layout, Mesh

Keys = tuple[str | int, ...]  # the way through nested dicts and lists


def key_of(keys: Keys) -> str:
    return ".".join(map(str, keys))


def require_keys(keys: Keys) -> None:
    if not keys or not all(isinstance(key, str | int) for key in keys):
        raise FormatError(f"the keys {list(keys)!r:.200} are not strings or integers")
    limits.require_depth(len(keys))
    if len(key_of(keys)) > limits.KEY_LENGTH:
        raise FormatError(f"the key {key_of(keys)!r:.40}... has over {limits.KEY_LENGTH} characters")


def box_of(offset: Any, shape: Any) -> Box:
    """From what a file says."""
    return Box.of(limits.sizes(offset), limits.sizes(shape))


def mesh_of(shape: Any, ranks: Any = None) -> Mesh:
    """From what a file or the command says: a list of sizes, or text such as "2x2"."""
    if isinstance(shape, str | int):
        shape = [int(size) if size.strip().isdecimal() else size for size in str(shape).lower().split("x")]
    if not all(isinstance(size, int) for size in shape):
        raise FormatError(f"a mesh is written like 4 or 2x2, not {'x'.join(map(str, shape))!r:.200}")
    limits.require_ranks(math.prod(shape[: limits.AXES]))
    return Mesh.of(limits.sizes(shape), ranks)


class Piece(NamedTuple):
    box: Box
    source: Source
    rank: int = 0


@dataclass
class Entry:
    """One tensor. Pieces with equal boxes are replicas."""

    keys: Keys
    type: ElementType
    shape: Ints
    pieces: list[Piece] = field(default_factory=list)
    layout: Layout | None = None
    fusion: Fusion | None = None
    name: str | None = None  # the parameter's own, which its optimizer's state is named after

    def __post_init__(self) -> None:
        require_keys(self.keys)
        self.shape = limits.sizes(self.shape)
        if not isinstance(self.name, str | None):
            raise FormatError(f"{self.name!r:.200} is not a name")

    @property
    def key(self) -> str:
        return key_of(self.keys)

    @property
    def nbytes(self) -> int:
        return Box.whole(self.shape).size * self.type.itemsize

    def require_whole(self) -> None:
        with about(repr(self.key)):
            boxes.require_cover(self.shape, [piece.box for piece in self.pieces])

    def cuts(self, axis: int) -> list[int]:
        """Where its pieces start along that axis."""
        return sorted({piece.box.offset[axis] for piece in self.pieces if piece.box.size})

    def read(self, box: Box, out: Array) -> None:
        with about(repr(self.key)):
            for move in boxes.plan(box, [piece.box for piece in self.pieces]):
                self.pieces[move.source].source.read(move.taken, out[move.put.region])

    def array(self, box: Box) -> Array:
        self.read(box, out := np.empty(box.shape, self.type.raw))
        return out.view(self.type.numpy)

    def as_one_piece(self) -> Entry:
        whole = Box.whole(self.shape)
        return replace(self, pieces=[Piece(whole, Region(self, whole))], layout=None)

    def for_degree(self, degree: int) -> Entry:
        """A fused tensor in the order that that many ranks hold it in."""
        if self.fusion is None or self.fusion.degree == degree:
            return self
        wanted = replace(self.fusion, degree=degree)
        with about(repr(self.key)):
            wanted.require_fit(self.shape)
        pairs = zip(*wanted.sources_in(self.fusion, self.shape))
        return replace(self, fusion=wanted, pieces=[Piece(new, Region(self, old)) for new, old in pairs])


class Region(NamedTuple):
    """One box of a tensor, as a source of elements."""

    entry: Entry
    box: Box

    def read(self, box: Box, out: Array) -> None:
        offset = tuple(base + at for base, at in zip(self.box.offset, box.offset))
        self.entry.read(Box(offset, box.shape), out)


@dataclass
class Checkpoint:
    format: str
    entries: dict[str, Entry] = field(default_factory=dict)
    values: dict[Keys, Any] = field(default_factory=dict)  # what is not a tensor
    files: list[Path] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # of files that could not be read at all
    spared: set[str] = field(default_factory=set)  # keys that a load is to leave alone, with no warning
    title: str = "the state"  # how errors name it

    def add(self, entry: Entry) -> Entry:
        """The entry of that key, with these pieces among its own."""
        known = self.entries.setdefault(entry.key, entry)
        if known is not entry:
            if (known.keys, known.type, known.shape) != (entry.keys, entry.type, entry.shape):
                first, second = (f"{list(x.keys)} of {x.type.name}{list(x.shape)}" for x in (known, entry))
                raise FormatError(f"{entry.key!r} is both {first} and {second}")
            known.pieces += entry.pieces
        return known

    def require_whole(self) -> None:
        with about(self.title):
            if self.faults:
                raise FormatError(self.faults[0])
            for entry in self.entries.values():
                entry.require_whole()
            self._require_nest()

    def _require_nest(self) -> None:
        leaves = {x.keys for x in self.entries.values()} | {
            k for k, x in self.values.items() if not isinstance(x, Mapping)
        }
        for keys in (*leaves, *self.values):
            if clashes := [keys[:depth] for depth in range(len(keys)) if keys[:depth] in leaves]:
                raise FormatError(f"{key_of(clashes[0])!r} is a value, and yet holds {key_of(keys)!r}")


def flattened(nest: Any, is_tensor: Callable[[Any], bool], keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """The leaves of dicts that have strings and integers for keys, and of whatever has tensors among them."""
    usual = isinstance(nest, Mapping) and (not keys or (nest and all(isinstance(x, str | int) for x in nest)))
    if not usual and not _holds_tensor(nest, is_tensor, len(keys)):
        yield keys, nest
        return
    for key, item in _members(nest):
        require_keys((*keys, key))
        yield from flattened(item, is_tensor, (*keys, key))


def _members(nest: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(nest, Mapping | Recipe):
        return (nest.entries if isinstance(nest, Recipe) else nest).items()
    return enumerate(nest if isinstance(nest, list | tuple) and not is_random_state(nest) else ())


def _holds_tensor(nest: Any, is_tensor: Callable[[Any], bool], depth: int) -> bool:
    limits.require_depth(depth)
    return any(is_tensor(item) or _holds_tensor(item, is_tensor, depth + 1) for _, item in _members(nest))


def is_random_state(item: Any) -> bool:
    """What `numpy.random.get_state` gives: one value, though it has an array in it."""
    return type(item) is tuple and len(item) == 5 and isinstance(item[0], str) and item[0] == "MT19937"


def file_beside(index: Path, name: str) -> Path:
    """A checkpoint must not lead a reader out of its own folder."""
    if Path(name).anchor or ".." in Path(name).parts:
        raise FormatError(f"it names the file {name!r}, which is outside its folder")
    if (path := index.parent / name).exists() and not path.is_file():
        raise FormatError(f"it names {name!r}, which is not a regular file")
    return path
