"""What a kernel computes for one element: expressions over numbered loop axes and storage."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from oarlock.graph import DType, Size, sizes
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
        return next((stride for other, stride in self.strides if other == axis), 0)

    def alike(self, other: Index) -> bool:
        pairs = zip(self.strides, other.strides)
        return (
            len(self.strides) == len(other.strides)
            and self.extra is other.extra
            and sizes.alike(self.offset, other.offset)
            and all(a == b and sizes.alike(x, y) for (a, x), (b, y) in pairs)
        )


def axis(number: int) -> Index:
    return Index(((number, 1),))


def combine(terms: Iterable[tuple[Index, Size]], offset: Size = 0) -> Index:
    """The sum of indices, each times a factor."""
    strides: dict[int, Size] = {}
    extra = None
    for index, factor in terms:
        offset = offset + index.offset * factor
        for number, stride in index.strides:
            strides[number] = strides.get(number, 0) + stride * factor
        if index.extra is not None:
            scaled = index.extra if sizes.alike(factor, 1) else apply("multiply", index.extra, const(factor))
            extra = scaled if extra is None else apply("add", extra, scaled)
    return Index(
        tuple((n, strides[n]) for n in sorted(strides) if not sizes.alike(strides[n], 0)), offset, extra
    )


def dense(extents: Sequence[Size], axes: Iterable[int]) -> Index:
    """Row-major over these axes."""
    return combine((axis(number), sizes.product(extents[n + 1 :])) for n, number in enumerate(axes))


_NOWHERE = Index()
_interned: weakref.WeakValueDictionary[Hashable, Expr] = weakref.WeakValueDictionary()


class Expr:
    """Interned, so equal expressions are one object.

    `op` is the name of an elementwise primitive, `fma`, or one of:
      const     `data` is a number or a `Dim`
      load      the element of the storage `data` at `index`
      coord     `index` itself, as an integer
      guard     (condition, value, fill); the loads in `value` do not happen where the condition is false
      pick      (load); the element `data` places after that one, where the next three all exist
      pair      (a, b); two floats that bfloat16 holds exactly, as one int32
      reduce    (body); `data` names the primitive that combines it over the kernel's reduced axes
      product   (a, b); like a sum of a * b, for the tiled template, with b as its tile's `reading` says;
                if b holds pairs, a stands for its element and the next
    """

    __slots__ = ("__weakref__", "args", "axes", "data", "depth", "dtype", "index", "loads", "op")
    op: str
    dtype: DType
    args: tuple[Expr, ...]
    data: Any
    index: Index
    axes: frozenset[int]
    loads: tuple[Expr, ...]  # those below it, itself excluded: that would be a reference cycle
    depth: int

    def __new__(
        cls, op: str, dtype: DType, args: tuple[Expr, ...] = (), data: object = None, index: Index = _NOWHERE
    ) -> Expr:
        key = (op, dtype, args, repr(data) if isinstance(data, float) else data, index)  # -0.0 is not 0.0
        self = _interned.get(key)
        if self is None:
            self = _interned[key] = super().__new__(cls)
            self.op, self.dtype, self.args, self.data, self.index = op, dtype, args, data, index
            below = self.children
            self.axes = frozenset(number for number, _ in index.strides).union(*(x.axes for x in below))
            self.loads = tuple(dict.fromkeys(found for x in below for found in x.reads))
            self.depth = 1 + max((x.depth for x in below), default=0)
        return self

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.args if self.index.extra is None else (self.index.extra,)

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


def walk(roots: Iterable[Expr], known: Container[Expr] = ()) -> list[Expr]:
    """Each expression once, after its children. It does not descend into those that are `known`."""
    done: dict[Expr, None] = {}
    waiting = list(roots)[::-1]
    while waiting:
        missing = [child for child in waiting[-1].children if child not in done and child not in known]
        if missing:
            waiting += missing[::-1]
        else:
            done[waiting.pop()] = None
    return list(done)


class Rewrite:
    """Replaces axes by indices, and whole expressions by others."""

    def __init__(
        self, axes: Mapping[int, Index], replace: Callable[[Expr], Expr | None] | None = None
    ) -> None:
        self._axes, self._replace = axes, replace
        self._done: dict[Expr, Expr] = {}

    def __call__(self, root: Expr) -> Expr:
        for x in walk([root], self._done):
            if x not in self._done:
                found = self._replace(x) if self._replace else None
                args = tuple(self._done[arg] for arg in x.args)
                self._done[x] = found or Expr(x.op, x.dtype, args, x.data, self.index(x.index))
        return self._done[root]

    def index(self, index: Index) -> Index:
        if not index.strides and index.extra is None:
            return index
        terms = [(self._axes.get(number) or axis(number), stride) for number, stride in index.strides]
        if index.extra is not None:
            terms.append((Index(extra=self._done.get(index.extra) or self(index.extra)), 1))
        return combine(terms, index.offset)
