"""A kernel: stores made at every point of a space of loops, and the text that identifies it."""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from oarlock.devices.cpu.ir.expressions import Expr, Index, Rewrite, Storage, axis, walk
from oarlock.graph import Dim, Size, sizes

FEW_ROWS = 8  # as many as one register tile may have


@dataclass(slots=True)
class Store:
    storage: Storage
    index: Index
    value: Expr
    accumulate: bool = False
    part: bool = False  # other stores fill the rest of the storage
    when: Expr | None = None  # a condition, the same in all lanes

    def rewritten(self, rewrite: Rewrite) -> Store:
        when = self.when and rewrite(self.when)
        return Store(
            self.storage, rewrite.index(self.index), rewrite(self.value), self.accumulate, self.part, when
        )


class Patch(NamedTuple):
    """At each of its points, a kernel may make several points of a space with these other extents."""

    extents: tuple[Size, ...]
    points: list[tuple[tuple[Index, ...], Expr | None]]  # where each lies, and whether it exists


class Reading(enum.Enum):
    """How a product reads its second operand: from panels, or where it lies, along its contiguous axis."""

    PACKED = ""
    BY_ROWS = " in place by rows"
    BY_COLUMNS = " in place by columns"


class Tile(NamedTuple):
    """The block of a product's result that is held in registers."""

    rows: int
    columns: int
    gathered: int = 0  # if not 0, a task takes this many tiles and copies their rows or panels
    streamed: bool = False  # whether the second operand comes from afar, and is fetched ahead
    reading: Reading = Reading.PACKED
    fold: int = 1  # the steps that lie side by side in a vector, so that a few columns can fill it

    in_line: bool = False  # its rows all lie along the last of their axes, so at even distances

    def __str__(self) -> str:
        notes = self.reading.value + " folded" * (self.fold > 1) + " in line" * self.in_line
        return f"{self.rows}x{self.columns}x{self.gathered}x{self.streamed:d}{notes}"


@dataclass(eq=False)
class Loop:
    """Shared by kernels that run one after another, again and again."""

    iterations: Size
    counter: Storage  # holds the iteration's number; if it is local, threads share the iterations out
    carried: Sequence[Storage] = ()  # what an iteration reads of the one before


@dataclass(eq=False)
class Kernel:
    """Axes are numbered through `extents`, outermost first, and on through `reduced`. Stores never change."""

    name: str
    extents: tuple[Size, ...]
    reduced: tuple[Size, ...]
    stores: list[Store]
    tile: Tile | None = None
    fresh: bool = True  # no other store writes the elements that it writes
    loop: Loop | None = None
    patch: Patch | None = None  # only until fusion is done
    serial: bool = False  # its stores may collide, so their order matters
    limit: Index | None = None  # a tighter bound on the first reduced axis
    # Chosen by `optimize/loops.py`: the axis run in vectors, and the axis that tasks share out, in blocks.
    vector_axis: int | None = None
    lanes: int = 1
    overlaps: bool = False  # the last vector starts early, so that the body needs no copy for a shorter one
    clamped: bool = False  # a product may have fewer rows than its tile, which then repeats the last
    prefetched: Sequence[Expr] = ()  # loads that are requested some points ahead
    task_axis: int = 0
    block: int = 1
    tasks: Size = field(default=1, repr=False)

    @property
    def roots(self) -> list[Expr]:
        return [
            x for store in self.stores for x in (store.value, store.index.extra, store.when) if x is not None
        ]

    @functools.cached_property
    def expressions(self) -> list[Expr]:
        return walk(self.roots)

    @functools.cached_property
    def loads(self) -> list[Expr]:
        return list(dict.fromkeys(found for root in self.roots for found in root.reads))

    @functools.cached_property
    def written(self) -> set[Storage]:
        return {store.storage for store in self.stores}

    @functools.cached_property
    def operations(self) -> int:
        """Those that are done anew at each point."""
        return len([x for x in self.expressions if x.axes])

    @functools.cached_property
    def reductions(self) -> list[Expr]:
        return [x for x in self.expressions if x.is_reduction]

    @property
    def condition(self) -> Expr | None:
        """That which all the stores share. Where it fails nothing is computed, and it should seldom hold."""
        first = self.stores[0].when
        return first if all(store.when is first for store in self.stores) else None

    @property
    def fixed(self) -> Expr | None:
        """The call of a fixed kernel, which fills the stores' storages and has its own loops and tasks."""
        return self.stores[0].value if self.stores[0].value.op == "fixed" else None

    @property
    def reading(self) -> Reading:
        return self.tile.reading if self.tile else Reading.PACKED

    @property
    def ragged(self) -> set[int]:
        """The axes along which the limit changes. Their points cannot share one reduction loop."""
        return {number for number, _ in (self.limit or Index()).strides}

    @property
    def indices(self) -> list[Index]:
        return [store.index for store in self.stores] + [x.index for x in self.expressions if x.index.strides]

    @functools.cached_property
    def storages(self) -> list[Storage]:
        return list(dict.fromkeys([x.data for x in self.loads] + [store.storage for store in self.stores]))

    def changed(self, **fields: Any) -> Kernel:
        """Like `dataclasses.replace`, but it keeps what has been worked out from the same stores."""
        kernel, known = object.__new__(Kernel), vars(self)
        vars(kernel).update(
            {name: known[name] for name in _FIELDS} if "stores" in fields else known, **fields
        )
        return kernel

    def rewritten(self, rewrite: Rewrite, **changes: Any) -> Kernel:
        stores, patch = [store.rewritten(rewrite) for store in self.stores], self.patch
        if patch:
            points = [(tuple(map(rewrite.index, at)), when and rewrite(when)) for at, when in patch.points]
            patch = Patch(patch.extents, points)
        return self.changed(
            stores=stores, patch=patch, limit=self.limit and rewrite.index(self.limit), **changes
        )

    def keeping(self, kept: Sequence[int], resized: Mapping[int, Size] | None = None) -> Kernel:
        """The kernel over these axes, renumbered in this order, with the others at 0."""
        old = dict(enumerate(self.extents + self.reduced)) | dict(resized or {})
        extents = tuple([old[number] for number in kept if number < len(self.extents)])
        reduced = tuple([old[number] for number in kept[len(extents) :]])
        if list(kept) == list(old):
            return self.changed(extents=extents, reduced=reduced)
        moves = dict.fromkeys(old, Index()) | {number: axis(position) for position, number in enumerate(kept)}
        return self.rewritten(Rewrite(moves), extents=extents, reduced=reduced)


_FIELDS = list(Kernel.__dataclass_fields__)


class Signature:
    """A kernel's text, in which storages and symbolic sizes are numbered arguments.

    Kernels with equal text have equal code, so the text finds code in the caches. People read it too.
    """

    def __init__(self, kernel: Kernel) -> None:
        self.storages = kernel.storages
        self.dims: dict[Dim, int] = {}
        names: dict[Expr, str] = {}
        places = {
            x: f"{'n' if x.number else 'l' if x.local else 'p'}{n}" for n, x in enumerate(self.storages)
        }

        def index(at: Index) -> str:
            terms = [f"{self._size(stride)}*i{number}" for number, stride in at.strides]
            changing, fixed = at.split_offset
            terms += [names[at.extra]] if at.extra else []
            return " + ".join(
                [*terms, *([self._size(changing)] if isinstance(changing, Dim) else []), str(fixed)]
            )

        lines = [
            f"for {self._sizes(kernel.extents)} reduce {self._sizes(kernel.reduced)}"
            + (f" limit {index(kernel.limit)}" if kernel.limit else "")
            + (f" tile {kernel.tile}" if kernel.tile else "")
            + " clamped" * kernel.clamped
            + f" vector i{kernel.vector_axis}x{kernel.lanes}{' overlapping' * kernel.overlaps}"
            + f" tasks i{kernel.task_axis}/{kernel.block}"
        ]
        for x in kernel.expressions:
            names[x] = f"t{len(names)}"
            parts = [names[arg] for arg in x.args]
            if x.op in ("load", "coord"):
                parts.append(f"{places.get(x.data, '')}[{index(x.index)}]")
            elif x.data is not None:
                parts.append(self._size(x.data))
            note = " prefetched" * (x in kernel.prefetched)
            lines.append(f"  {names[x]}: {x.dtype.name} = {x.op}({', '.join(parts)}){note}")
        for store in kernel.stores:
            sign = "+=" if store.accumulate else "="
            when = f" if {names[store.when]}" if store.when else ""
            lines.append(f"  {places[store.storage]}[{index(store.index)}] {sign} {names[store.value]}{when}")
        self.text = "\n".join(lines)

    def _size(self, size: object) -> str:
        return f"d{self.dims.setdefault(size, len(self.dims))}" if isinstance(size, Dim) else str(size)

    def _sizes(self, extents: Sequence[Size]) -> str:
        return f"[{', '.join(map(self._size, extents))}]"


def product_axes(kernel: Kernel) -> tuple[list[int], list[int]]:
    """The axes along which both operands of a product vary, and its rows. The last axis is its columns."""
    (product,) = kernel.reductions
    varying = product.args[1].axes | kernel.ragged
    outer = range(len(kernel.extents) - 1)
    rows = [n for n in outer if n not in varying]
    rows = rows[-1:] if kernel.tile and kernel.tile.in_line else rows
    return [n for n in outer if n not in rows], rows


def count(extents: Sequence[Size]) -> int:
    """A typical number of points, for choices that affect speed alone."""
    return math.prod(map(sizes.example, extents))
