"""How these kernels get their arguments, and control flow that they share."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from typing import Protocol

from oarlock.devices.cpu.codegen.builder import I64, PTR, Builder, Type, Val
from oarlock.devices.cpu.ir.target import Target
from oarlock.devices.cpu.native.jit import ENTRY


class Arguments(Protocol):
    """A kernel's arrays and integers, each in order. They come from the direct tier, or from a schedule."""

    def arrays(self, *elements: str) -> list[Memory]: ...

    def integers(self, count: int) -> list[Val]: ...


class Frame:
    """Words of eight bytes, which are read in order: addresses, integers, and then doubles."""

    def __init__(self, b: Builder, address: Val) -> None:
        self._b, self._address, self._positions = b, address, itertools.count()

    def _next(self, type: Type, count: int) -> list[Val]:
        b = self._b
        places = [b.offset(self._address, "i64", next(self._positions)) for _ in range(count)]
        return [b.read_only(place, type) for place in places]

    def arrays(self, *elements: str) -> list[Memory]:
        return [*map(Memory, self._next(PTR, len(elements)), elements)]

    def integers(self, count: int) -> list[Val]:
        return self._next(I64, count)

    def reals(self, count: int, element: str) -> list[Val]:
        return [self._b.convert("fptrunc", x, element) for x in self._next(Type("double"), count)]


class Memory:
    """Elements of one type, from an address on."""

    def __init__(self, address: Val, element: str) -> None:
        self._b, self.address, self.element = address.builder, address, element

    def __add__(self, count: Val | int) -> Memory:
        return Memory(self._b.offset(self.address, self.element, count), self.element)

    def __getitem__(self, position: Val | int) -> Val:
        return (self + position).vector(1)

    def __setitem__(self, position: Val | int, value: Val | float) -> None:
        value = value if isinstance(value, Val) else self._b.const(value, Type(self.element))
        self._b.store((self + position).address, value)

    def vector(self, lanes: int) -> Val:
        return self._b.load(self.address, Type(self.element, lanes))


class Variable:
    """A number that changes under conditions."""

    def __init__(self, first: Val) -> None:
        self._memory = Memory(first.builder.scratch(first.type.element, 1), first.type.element)
        self.value = first

    @property
    def value(self) -> Val:
        return self._memory[0]

    @value.setter
    def value(self, new: Val) -> None:
        self._memory[0] = new


@contextlib.contextmanager
def tasks(b: Builder, target: Target) -> Iterator[tuple[Frame, Val]]:
    """The kernel's function, and in that the loop over its tasks."""
    with (
        b.function(ENTRY, [PTR, PTR, I64, I64, PTR], target.attributes) as (_, frame, first, end, _),
        b.loop(first, end) as task,
    ):
        yield Frame(b, frame), task.index


def pieces(start: Val, end: Val, lanes: int) -> Iterator[tuple[Val, int]]:
    """Inside loops over whole vectors, and then over single elements: the position and the lanes."""
    bulk = end - (end - start) % lanes
    for first, stop, step in (start, bulk, lanes), (bulk, end, 1):
        with start.builder.loop(first, stop, step) as place:
            yield place.index, step


def bits_of(flags: Val) -> Val:
    """An int64 with a bit for each lane."""
    b, lanes = flags.builder, flags.type.lanes
    packed = flags if lanes == 1 else b.pure(Type(f"i{lanes}"), f"bitcast {flags} to i{lanes}", flags)
    return b.convert("zext", packed, "i64")


@contextlib.contextmanager
def each_set_lane(flags: Val) -> Iterator[Val]:
    b = flags.builder
    bits = bits_of(flags)
    with b.when(bits.differs(0)), b.loop(0, b.intrinsic("ctpop", bits), carried=[bits]) as loop:
        (left,) = loop.carried
        yield b.call("llvm.cttz.i64", I64, left, b.const(0, Type("i1")))
        loop.carried = [left & (left - 1)]


def least(a: Val, other: Val | float) -> Val:
    """`other` if `a` is NaN. So is `greatest`."""
    return a.builder.select(a < other, a, other)


def greatest(a: Val, other: Val | float) -> Val:
    return a.builder.select(a > other, a, other)
