"""What a checkpoint holds, whatever its format."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from oarlock.formats.checkpoints.storage import Array, ElementType, Source
from oarlock.formats.files import FormatError
from oarlock.sharding import boxes
from oarlock.sharding.boxes import Box, Ints
from oarlock.sharding.fusing import Fusion
from oarlock.sharding.layouts import Layout

Keys = tuple[str | int, ...]  # the way through nested dicts and lists


def key_of(keys: Keys) -> str:
    return ".".join(map(str, keys))


@contextlib.contextmanager
def about(subject: object) -> Iterator[None]:
    """Whatever is wrong in the block is said of that tensor or file."""
    try:
        yield
    except FileNotFoundError as error:
        raise FormatError(f"{subject}: the file {Path(error.filename or '').name} is missing") from None
    except ValueError as error:
        raise FormatError(f"{subject}: {error}") from None
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError) as error:
        raise FormatError(f"{subject}: it is damaged, or of another format ({error!r})") from None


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

    def for_degree(self, degree: int) -> Entry:
        """A fused tensor in the order that that many ranks hold it in."""
        if self.fusion is None or self.fusion.degree == degree:
            return self
        wanted = replace(self.fusion, degree=degree)
        with about(repr(self.key)):
            wanted.require_fit(self.shape)
        pairs = zip(*wanted.sources_in(self.fusion, self.shape))
        return replace(self, fusion=wanted, pieces=[Piece(new, _Part(self, old)) for new, old in pairs])


class _Part(NamedTuple):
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
        if self.faults:
            raise FormatError(self.faults[0])
        for entry in self.entries.values():
            entry.require_whole()


def flattened(nest: Any, is_tensor: Callable[[Any], bool], keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """The leaves of dicts, and of those lists that have tensors in them."""
    if isinstance(nest, Mapping) and (nest or not keys):
        for key, item in nest.items():
            if not isinstance(key, str | int):
                raise ValueError(
                    f"{key_of(keys) or 'the state'} has the key {key!r}, not a string or an integer"
                )
            yield from flattened(item, is_tensor, (*keys, key))
        return
    found = (
        [x for n, item in enumerate(nest) for x in flattened(item, is_tensor, (*keys, n))]
        if isinstance(nest, list | tuple)
        else []
    )
    yield from found if any(is_tensor(leaf) for _, leaf in found) else [(keys, nest)]


def to_json(value: Any) -> Any:
    """JSON has no tuples, infinities or integer keys, so those are tagged."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, list | tuple):
        return [*map(to_json, value)] if isinstance(value, list) else {"tuple": [*map(to_json, value)]}
    if isinstance(value, Mapping):
        return {"dict": [[to_json(key), to_json(item)] for key, item in value.items()]}
    if not isinstance(value, bool | int | float | str | None):
        raise ValueError(
            f"a checkpoint holds tensors, numbers, strings and containers, not a {type(value).__name__}"
        )
    return {"float": str(value)} if isinstance(value, float) and not np.isfinite(value) else value


def from_json(value: Any) -> Any:
    if not isinstance(value, dict):
        return [*map(from_json, value)] if isinstance(value, list) else value
    ((tag, content),) = value.items()
    return {"tuple": tuple, "dict": dict, "float": float}[tag](from_json(content))


def values_to_json(values: Mapping[Keys, Any]) -> list[Any]:
    found = []
    for keys, value in values.items():
        with about(repr(key_of(keys))):
            found.append({"keys": list(keys), "value": to_json(value)})
    return found


def values_from_json(listed: Any) -> dict[Keys, Any]:
    return {tuple(item["keys"]): from_json(item["value"]) for item in listed}


def file_beside(index: Path, name: str) -> Path:
    """A checkpoint must not lead a reader out of its own folder."""
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise FormatError(f"it names the file {name!r}, which is outside its folder")
    return index.parent / name
