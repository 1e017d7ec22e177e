"""Tensors as expressions, which cost nothing until they are stored."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from oarlock.devices.cpu.ir.expressions import (
    Expr,
    Index,
    Rewrite,
    Storage,
    axis,
    cast,
    combine,
    dense,
    guard,
    inside,
    load,
)
from oarlock.devices.cpu.ir.kernels import Kernel, Store, Tile
from oarlock.devices.cpu.ir.layout import Layout, strides_of
from oarlock.devices.cpu.ir.target import Target
from oarlock.graph import DType, Shape, Size, sizes
from oarlock.graph.dtypes import HALVES, float32, int8

NARROW = (*HALVES, int8)  # what products and convolutions read as it is, and widen in registers


class TensorExpr(NamedTuple):
    """Axes are numbered from the end, -1 being the last, so broadcasting needs no rewriting.

    An axis of size 1 never occurs in `expr`. `pitches` rank the axes by their distance in the memory that
    is read, with 0 for "no preference"; the layout of a result follows them.
    """

    shape: Shape
    expr: Expr
    pitches: tuple[int, ...]

    @property
    def axes(self) -> range:
        return range(-len(self.shape), 0)

    @property
    def order(self) -> list[int]:
        """The axes, counted from 0, as they are best laid out."""
        return list(_order(self.shape, self.pitches))

    @property
    def is_plain(self) -> bool:
        """Whether it is strides over memory or over positions."""
        extra = self.expr.index.extra
        return self.expr.op in ("load", "coord") and (extra is None or not extra.axes)

    @property
    def is_free(self) -> bool:
        """Whether reading it involves no arithmetic on elements, but perhaps to widen them."""
        x = self.narrowest().expr
        x = self._replace(expr=x.args[1]).narrowest().expr if x.op == "guard" else x
        if self._replace(expr=x).is_plain or not x.axes:
            return True
        extra = x.index.extra  # if it picks whole matrices by their position, that costs next to nothing
        return extra is not None and extra.axes.isdisjoint((-1, -2)) and not any(y.axes for y in extra.reads)

    def converted(self, dtype: DType) -> TensorExpr:
        return self._replace(expr=cast(self.expr, dtype))

    def narrowest(self) -> TensorExpr:
        """The tensor before a cast that only widened it to float32."""
        x = self.expr
        widened = x.op == "cast" and x.dtype is float32 and x.args[0].dtype in NARROW
        return self._replace(expr=x.args[0]) if widened else self

    def at(self, *indices: Index) -> Expr:
        return Rewrite(dict(zip(self.axes, indices, strict=True)))(self.expr)

    def over(self, order: Sequence[int], first: int = 0) -> Expr:
        """The element when loop axis `first + n` runs along axis `order[n]`."""
        return self.at(*(axis(first + order.index(n)) for n in range(len(self.shape))))


@functools.lru_cache(maxsize=1024)
def _order(shape: Shape, pitches: tuple[int, ...]) -> tuple[int, ...]:
    ranked = [n for n, pitch in enumerate(pitches) if pitch and shape[n] != 1]
    slowest_first = iter(sorted(ranked, key=lambda n: -pitches[n]))
    return tuple([next(slowest_first) if n in ranked else n for n in range(len(shape))])


def own_axes(shape: Shape) -> list[Index]:
    return [Index() if size == 1 else axis(number) for number, size in enumerate(shape, -len(shape))]


def padded(x: TensorExpr, paddings: Sequence[tuple[int, Size]], fill: float) -> TensorExpr:
    """`x` with its last axes padded."""
    kept = len(x.shape) - len(paddings)
    shape = (
        *x.shape[:kept],
        *(size + before + after for size, (before, after) in zip(x.shape[kept:], paddings)),
    )
    indices, conditions = own_axes(shape), []
    for n, (before, after) in enumerate(paddings, kept):
        indices[n] = indices[n]._replace(offset=-before)
        if before or not sizes.alike(after, 0):
            conditions.append(inside(indices[n], x.shape[n]))
    return TensorExpr(shape, guard(conditions, x.at(*indices), fill), x.pitches)


def _pitches(shape: Shape, index: Index) -> tuple[int, ...]:
    return tuple([abs(sizes.example(index.stride(n))) for n in range(-len(shape), 0)])


@functools.lru_cache(maxsize=1024)
def _placed(shape: Shape, order: tuple[int, ...]) -> tuple[Index, tuple[int, ...]]:
    index = combine(zip(own_axes(shape), strides_of(shape, order)))
    return index, _pitches(shape, index)


def laid_out(storage: Storage, shape: Shape, order: Sequence[int]) -> TensorExpr:
    index, pitches = _placed(shape, tuple(order))
    return TensorExpr(shape, load(storage, index), pitches)


def layout_of(tensor: TensorExpr) -> Layout:
    return _layout(tensor.shape, tensor.pitches)


@functools.lru_cache(maxsize=1024)
def _layout(shape: Shape, pitches: tuple[int, ...]) -> Layout:
    order = [n for n in _order(shape, pitches) if shape[n] != 1]
    return None if order == sorted(order) else tuple(order)


def fills_storage(tensor: TensorExpr, order: Sequence[int]) -> bool:
    """Whether the tensor is a whole storage, with its axes in that order."""
    x = tensor.expr
    if x.op != "load" or x.data.number or not sizes.alike(x.data.size, sizes.product(tensor.shape)):
        return False
    return x.index.alike(_placed(tensor.shape, tuple(order))[0])


def restrided(tensor: TensorExpr, shape: Shape) -> TensorExpr | None:
    """A plain tensor under another shape, if its strides allow that."""
    x = tensor.expr
    old = [(size, x.index.stride(n)) for n, size in zip(tensor.axes, tensor.shape) if size != 1]
    terms = []
    run: Size = 1  # elements in the current run of axes that are contiguous with each other
    taken: Size = 1  # and how many of them new axes have covered
    unit: Size = 0
    for index, size in reversed(list(zip(own_axes(shape), shape))):
        if not index.strides:
            continue
        if sizes.example(run) == sizes.example(taken):
            if run != taken:
                return None
            (run, unit), taken = old.pop(), 1
        while sizes.example(run) % sizes.example(taken * size):
            if not old or not sizes.alike(old[-1][1], unit * run):
                return None
            run = run * old.pop()[0]
        terms.append((index, unit * taken))
        taken = taken * size
    index = combine(terms, x.index.offset)._replace(extra=x.index.extra)
    return TensorExpr(shape, Expr(x.op, x.dtype, data=x.data, index=index), _pitches(shape, index))


class KernelBuilder:
    """Collects one kernel for each tensor that is stored. Fusion merges them afterwards."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.kernels: list[Kernel] = []
        self.name = ""  # of the operator being lowered
        self.in_loop = False  # whether that is part of a `scan`
        self.parameter_bytes = 0
        self._made: dict[Hashable, Storage] = {}

    @contextlib.contextmanager
    def naming(self, role: str) -> Iterator[None]:
        """Names the kernels that are added in the block as helpers of the current operator."""
        name, self.name = self.name, f"{role} for {self.name}"
        yield
        self.name = name

    def add(self, extents: Sequence[Size], reduced: Sequence[Size], *stores: Store, **traits: Any) -> None:
        kernel = Kernel(self.name, tuple(extents), tuple(reduced), list(stores), **traits)
        long = [n for n, size in enumerate([*extents, *reduced]) if not sizes.alike(size, 1)]
        self.kernels.append(kernel.keeping(long))

    def compute(
        self, extents: Sequence[Size], value: Expr, reduced: Sequence[Size] = (), tile: Tile | None = None
    ) -> Storage:
        """A storage that holds `value` for every point of `extents`, row-major."""
        key = (tuple(extents), tuple(reduced), value)
        if key not in self._made:
            stable = bool(value.reads) and all(x.data.stable for x in value.reads)
            self._made[key] = storage = Storage(value.dtype, sizes.product(extents), stable=stable)
            self.add(extents, reduced, Store(storage, dense(extents, range(len(extents))), value), tile=tile)
        return self._made[key]

    def store(self, tensor: TensorExpr, order: Sequence[int] | None = None) -> TensorExpr:
        """The tensor as a whole storage. An empty one stays a constant, so that nothing loads from it."""
        order = tensor.order if order is None else order
        if fills_storage(tensor, order) or any(sizes.alike(size, 0) for size in tensor.shape):
            return tensor
        storage = self.compute([tensor.shape[n] for n in order], tensor.over(order))
        return laid_out(storage, tensor.shape, order)

    def in_memory(self, tensor: TensorExpr) -> TensorExpr:
        """The tensor as strides over some storage."""
        is_there = tensor.is_plain and tensor.expr.op == "load" and not tensor.expr.data.number
        return tensor if is_there else self.store(tensor)

    def copy(self, tensor: TensorExpr) -> TensorExpr:
        """A new storage with the tensor's elements, which later kernels may write into."""
        order = tensor.order
        extents = [tensor.shape[n] for n in order]
        storage = Storage(tensor.expr.dtype, sizes.product(extents))
        self.add(extents, (), Store(storage, dense(extents, range(len(order))), tensor.over(order)))
        return laid_out(storage, tensor.shape, order)

    def fill(self, place: TensorExpr, value: TensorExpr) -> None:
        """Stores `value` where `place` would load, which nothing else writes."""
        self._put(place, value, False, True)

    def overwrite(
        self, place: TensorExpr, value: TensorExpr, accumulate: bool = False, serial: bool = False
    ) -> None:
        self._put(place, value, accumulate, False, serial)

    def _put(
        self, place: TensorExpr, value: TensorExpr, accumulate: bool, fresh: bool, serial: bool = False
    ) -> None:
        order = place.order
        target = place.over(order)
        store = Store(target.data, target.index, value.over(order), accumulate, part=True)
        self.add([place.shape[n] for n in order], (), store, fresh=fresh, serial=serial)
