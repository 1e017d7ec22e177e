"""What a kernel computes for one element: expressions over numbered loop axes and storage."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from oarlock.graph import Dim, DType, Size, sizes
from oarlock.graph.dtypes import bool_, int64


@dataclass(eq=False)
class Storage:
    """A run of elements in memory, or a number that is passed by value."""

    dtype: DType
    size: Size
    number: bool = False
    stable: bool = False  # a parameter, or computed from parameters alone
    donated: bool = False
    local: bool = False  # each thread has its own, for the cache tile that it is working on


class Index(NamedTuple):
    """`offset`, plus a stride times each axis, plus an int64 expression for what is not affine."""

    strides: tuple[tuple[int, Size], ...] = ()
    offset: Size = 0
    extra: Expr | None = None

    def stride(self, axis: int) -> Size:
        for other, stride in self.strides:
            if other == axis:
                return stride
        return 0

    @property
    def split_offset(self) -> tuple[Size, int]:
        """Its changing and its fixed part. Neighbours differ only in the second, which costs no register."""
        fixed = self.offset.terms.get((), 0) if isinstance(self.offset, Dim) else self.offset
        return self.offset - fixed, fixed

    def alike(self, other: Index) -> bool:
        pairs = zip(self.strides, other.strides)
        return (
            len(self.strides) == len(other.strides)
            and self.extra is other.extra
            and sizes.alike(self.offset, other.offset)
            and all(a == b and sizes.alike(x, y) for (a, x), (b, y) in pairs)
        )


@functools.cache
def axis(number: int) -> Index:
    return Index(((number, 1),))


def combine(terms: Iterable[tuple[Index, Size]], offset: Size = 0) -> Index:
    """The sum of indices, each times a factor."""
    strides: dict[int, Size] = {}
    extra = None
    for (own, start, more), factor in terms:
        offset = offset + start * factor
        for number, stride in own:
            strides[number] = strides.get(number, 0) + stride * factor
        if more is not None:
            scaled = more if sizes.alike(factor, 1) else apply("multiply", more, const(factor))
            extra = scaled if extra is None else apply("add", extra, scaled)
    moving = [term for term in sorted(strides.items()) if isinstance(term[1], Dim) or term[1]]
    return Index(tuple(moving), offset, extra)


def dense(extents: Sequence[Size], axes: Iterable[int]) -> Index:
    """Row-major over these axes."""
    return _dense(tuple(extents), tuple(axes))


@functools.lru_cache(maxsize=1024)
def _dense(extents: tuple[Size, ...], axes: tuple[int, ...]) -> Index:
    return combine((axis(number), sizes.product(extents[n + 1 :])) for n, number in enumerate(axes))


_NOWHERE = Index()
_NO_AXES = frozenset[int]()
_interned: dict[Hashable, weakref.ref[Expr]] = {}


class Expr:
    """Interned, so equal expressions are one object.

    `op` is the name of an elementwise primitive, `fma`, or one of:
      const     `data` is a number or a `Dim`
      load      the element of the storage `data` at `index`
      coord     `index` itself, as an integer
      guard     (condition, value, fill); the loads in `value` do not happen where the condition is false
      pick      (load); the element `data` places after that one, where the next three all exist
      lookup    (places, table); the lanes of `table` at the low four bits of `places`, with AVX-512
      lane      each lane's own number, of which such a table is a formula
      word      two or four narrow numbers, as one int32
      fixed     (each array's first element, then integers); a call of the fixed kernel that `data` describes
      reduce    (body); `data` names the primitive that combines it over the kernel's reduced axes
      product   (a, b); like a sum of a * b, for the tiled template, with b as its tile's `reading` says;
                `data` may be a `Dot`, and then b is words, and a is words or the first element of each
    """

    __slots__ = ("__weakref__", "args", "axes", "children", "data", "depth", "dtype", "index", "loads", "op")
    op: str
    dtype: DType
    args: tuple[Expr, ...]
    data: Any
    index: Index
    children: tuple[Expr, ...]
    axes: frozenset[int]
    loads: tuple[Expr, ...]  # those below it, itself excluded: that would be a reference cycle
    depth: int

    def __new__(
        cls, op: str, dtype: DType, args: tuple[Expr, ...] = (), data: object = None, index: Index = _NOWHERE
    ) -> Expr:
        key = (op, dtype, args, repr(data) if isinstance(data, float) else data, index)  # -0.0 is not 0.0
        known = _interned.get(key)
        if known is not None and (self := known()) is not None:
            return self
        self = object.__new__(cls)
        self.op, self.dtype, self.args, self.data, self.index = op, dtype, args, data, index
        self.children = args if index.extra is None else (index.extra,)
        axes = frozenset([number for number, _ in index.strides]) if index.strides else _NO_AXES
        loads: tuple[Expr, ...] = ()
        depth = 0
        for x in self.children:
            axes = x.axes if axes <= x.axes else axes | x.axes
            if reads := x.reads:
                loads = tuple(dict.fromkeys(loads + reads)) if loads else reads
            depth = x.depth if x.depth > depth else depth
        self.axes, self.loads, self.depth = axes, loads, depth + 1
        _interned[key] = weakref.ref(self, functools.partial(_interned.pop, key))
        return self

    @property
    def reads(self) -> tuple[Expr, ...]:
        return (*self.loads, self) if self.op == "load" else self.loads

    @property
    def is_reduction(self) -> bool:
        return self.op in ("reduce", "product")


def const(value: float | Size, dtype: DType = int64) -> Expr:
    return Expr("const", dtype, data=value)


def load(storage: Storage, index: Index) -> Expr:
    return Expr("load", storage.dtype, data=storage, index=index)


def coord(index: Index, dtype: DType = int64) -> Expr:
    return Expr("coord", dtype, index=index)


def apply(op: str, *args: Expr) -> Expr:
    return Expr(op, bool_ if op in ("equal", "less_than", "less_equal") else args[-1].dtype, args)


def cast(x: Expr, dtype: DType) -> Expr:
    return x if x.dtype is dtype else Expr("cast", dtype, (x,))


def guard(conditions: Sequence[Expr], value: Expr, fill: float) -> Expr:
    condition = all_of(conditions)
    return Expr("guard", value.dtype, (condition, value, const(fill, value.dtype))) if condition else value


def all_of(conditions: Sequence[Expr]) -> Expr | None:
    return functools.reduce(functools.partial(apply, "bitwise_and"), conditions) if conditions else None


def inside(index: Index, size: Size) -> Expr:
    """Whether 0 <= index < size."""
    return Expr("inside", bool_, (coord(index), const(size)))


def divided(index: Index, divisor: int) -> tuple[Index, Index]:
    """The quotient and the remainder."""
    if divisor == 1:
        return index, Index()
    whole, rest = (
        Index(extra=apply(op, coord(index), const(divisor))) for op in ("floor_divide", "remainder")
    )
    return whole, rest


def walk(roots: Iterable[Expr]) -> list[Expr]:
    """Each expression once, after its children."""
    done: dict[Expr, None] = {}
    _visit(roots, done)
    return list(done)


def _visit(expressions: Iterable[Expr], done: dict[Expr, None]) -> None:
    for x in expressions:
        if x not in done:
            _visit(x.children, done)
            done[x] = None


class Rewrite:
    """Replaces axes by indices, and whole expressions by others."""

    def __init__(
        self, axes: Mapping[int, Index], replace: Callable[[Expr], Expr | None] | None = None
    ) -> None:
        self._axes = {number: index for number, index in axes.items() if index is not axis(number)}
        self._replace = replace
        self._done: dict[Expr, Expr] = {}
        self._indices: dict[Index, Index] = {}

    def __call__(self, x: Expr) -> Expr:
        if self._replace is None and x.axes.isdisjoint(self._axes):
            return x
        if (found := self._done.get(x)) is None:
            found = self._replace and self._replace(x)
            if found is None:
                args, index = tuple(map(self, x.args)), self.index(x.index)
                found = x if args == x.args and index is x.index else Expr(x.op, x.dtype, args, x.data, index)
            self._done[x] = found
        return found

    def index(self, index: Index) -> Index:
        if index.extra is None and not (index.strides and self._axes):
            return index
        if (found := self._indices.get(index)) is None:
            terms = [(self._axes.get(number) or axis(number), stride) for number, stride in index.strides]
            if index.extra is not None:
                terms.append((Index(extra=self(index.extra)), 1))
            found = self._indices[index] = combine(terms, index.offset)
        return found
