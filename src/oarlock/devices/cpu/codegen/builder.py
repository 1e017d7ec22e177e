"""A small typed builder of LLVM IR.

A pure instruction is written once, in the outermost loop where its operands are known. That does the work
of common-subexpression and loop-invariant passes, so none need to run.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias


class Type:
    """Interned, since its text is wanted for every instruction."""

    __slots__ = ("bits", "element", "is_float", "lanes", "suffix", "text")
    element: str
    lanes: int
    bits: int
    is_float: bool
    text: str
    suffix: str  # as in the names of intrinsics

    def __new__(cls, element: str, lanes: int = 1) -> Type:
        if (self := _types.get((element, lanes))) is None:
            self = super().__new__(cls)
            self.element, self.lanes, self.is_float = element, lanes, element in ("float", "double")
            self.bits = {"float": 32, "double": 64, "ptr": 64, "bfloat": 16}.get(element) or int(element[1:])
            self.text = element if lanes == 1 else f"<{lanes} x {element}>"
            self.suffix = f"{f'v{lanes}' if lanes > 1 else ''}{'f' if self.is_float else 'i'}{self.bits}"
            self = _types.setdefault((element, lanes), self)
        return self

    def __str__(self) -> str:
        return self.text


_types: dict[tuple[str, int], Type] = {}


I32, I64, PTR = Type("i32"), Type("i64"), Type("ptr")

Int: TypeAlias = "Val | int"
Operand: TypeAlias = "Val | float"
_Method: TypeAlias = "Callable[[Val, Operand], Val]"


@dataclass(eq=False)
class _Scope:
    depth: int
    fence: _Scope | None  # the innermost conditional around it, which a load must not leave
    lines: list[str] = field(default_factory=list)
    known: dict[str, Val] = field(default_factory=dict)


def _operator(integer: str, floating: str | None = None, swapped: bool = False) -> _Method:
    def method(self: Val, other: Operand) -> Val:
        left, right = (other, self) if swapped else (self, other)
        return self.builder.binary(floating if floating and self.type.is_float else integer, left, right)

    return method


def _comparison(integer: str, floating: str) -> _Method:
    return lambda self, other: self.builder.compare(floating if self.type.is_float else integer, self, other)


@dataclass(eq=False, slots=True)
class Val:
    """A value in the IR. Integers count as signed; `//` and `%` are for those known not to be negative."""

    builder: Builder
    type: Type
    text: str
    scope: _Scope
    constant: float | None = None

    def __str__(self) -> str:
        return f"{self.type.text} {self.text}"

    __add__ = __radd__ = _operator("add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __sub__, __rsub__ = _operator("sub", "fsub"), _operator("sub", "fsub", True)
    __truediv__, __rtruediv__ = _operator("fdiv"), _operator("fdiv", None, True)
    __floordiv__, __rfloordiv__ = _operator("udiv"), _operator("udiv", None, True)
    __mod__, __rmod__ = _operator("urem"), _operator("urem", None, True)
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("ashr")
    __lt__, __le__ = _comparison("slt", "olt"), _comparison("sle", "ole")
    __gt__, __ge__ = _comparison("sgt", "ogt"), _comparison("sge", "oge")
    equals, differs = _comparison("eq", "oeq"), _comparison("ne", "une")

    def __neg__(self) -> Val:
        return (
            self.builder.pure(self.type, f"fneg {self}", self)
            if self.type.is_float
            else self.builder.binary("sub", 0, self)
        )

    def __invert__(self) -> Val:
        return self.builder.binary("xor", self, -1)


@dataclass
class Loop:
    """`carried` comes from the iteration before. The body replaces it, and afterwards it is the result."""

    index: Val
    carried: list[Val]


@functools.lru_cache(maxsize=4096)
def _literal(value: float, sign: float, type: Type) -> str:
    """`sign` keeps 0.0 and -0.0 apart in the cache."""
    if type.is_float:
        exact = struct.unpack("f", struct.pack("f", value))[0] if type.bits == 32 else value
        text = f"0x{struct.pack('>d', exact).hex()}"
    else:
        half = 1 << type.bits - 1
        text = str((value + half) % (2 * half) - half)
    return text if type.lanes == 1 else f"splat ({type.element} {text})"


class Builder:
    """Builds one module, a function at a time. `masked_bytes` is the width of masked loads, if cheap."""

    def __init__(self, masked_bytes: int = 0) -> None:
        self._masked_bytes = masked_bytes
        self._names = itertools.count()
        self._declarations: dict[str, None] = {}
        self._functions: list[str] = []
        self._root = self._scope = _Scope(0, None)

    @property
    def has_avx512(self) -> bool:
        return self._masked_bytes == 64

    def module(self) -> str:
        return "\n".join([*self._declarations, *self._functions])

    @contextlib.contextmanager
    def function(self, name: str, parameters: Sequence[Type], attributes: str = "") -> Iterator[list[Val]]:
        self._root = self._scope = _Scope(0, None)
        values = [Val(self, type, self._name(), self._root) for type in parameters]
        yield values
        head = f"define void @{name}({', '.join(map(str, values))}) nounwind {attributes} {{"
        self._functions.append("\n".join([head, *self._root.lines, "ret void", "}"]))

    def _name(self) -> str:
        return f"%v{next(self._names)}"

    # Values

    def const(self, value: float, type: Type = I64) -> Val:
        value = float(value) if type.is_float else int(value)
        return Val(self, type, _literal(value, math.copysign(1, value), type), self._root, value)

    def ramp(self, type: Type) -> Val:
        return Val(self, type, f"<{', '.join(f'{type.element} {n}' for n in range(type.lanes))}>", self._root)

    def value(self, x: Int) -> Val:
        return x if isinstance(x, Val) else self.const(x)

    def splat(self, x: Val, lanes: int) -> Val:
        if x.type.lanes == lanes:
            return x
        type = Type(x.type.element, lanes)
        if x.constant is not None:
            return self.const(x.constant, type)
        return self.shuffle(self.insert(self.undefined(type), x, 0), None, [0] * lanes)

    def undefined(self, type: Type) -> Val:
        return Val(self, type, "poison", self._root)

    def _unify(self, *operands: Operand, lanes: int = 1) -> list[Val]:
        element = ""
        for x in operands:
            if isinstance(x, Val):
                element, lanes = element or x.type.element, x.type.lanes if x.type.lanes > lanes else lanes
        type = Type(element, lanes)
        return [self.splat(x, type.lanes) if isinstance(x, Val) else self.const(x, type) for x in operands]

    # Pure instructions

    def pure(self, type: Type, text: str, *operands: Val, fenced: bool = False) -> Val:
        scope = (fenced and self._scope.fence) or self._root
        for x in reversed(operands):
            if x.scope.depth >= scope.depth:
                scope = x.scope
        if text not in scope.known:
            scope.known[text] = result = Val(self, type, self._name(), scope)
            scope.lines.append(f"{result.text} = {text}")
        return scope.known[text]

    def binary(self, op: str, left: Operand, right: Operand) -> Val:
        a, b = self._unify(left, right)
        if op == "mul" and 0 in (a.constant, b.constant):
            return self.const(0, a.type)
        if (op, b.constant) in (("add", 0), ("sub", 0), ("mul", 1), ("udiv", 1)):
            return a
        return self.pure(a.type, f"{op} {a}, {b.text}", a, b)

    def compare(self, predicate: str, left: Operand, right: Operand) -> Val:
        a, b = self._unify(left, right)
        return self.pure(
            Type("i1", a.type.lanes),
            f"{'fcmp' if a.type.is_float else 'icmp'} {predicate} {a}, {b.text}",
            a,
            b,
        )

    def select(self, condition: Val, yes: Operand, no: Operand) -> Val:
        a, b = self._unify(yes, no, lanes=condition.type.lanes)
        return self.pure(a.type, f"select {condition}, {a}, {b}", condition, a, b)

    def convert(self, op: str, x: Val, element: str) -> Val:
        type = Type(element, x.type.lanes)
        return x if type == x.type else self.pure(type, f"{op} {x} to {type}", x)

    def reinterpreted(self, x: Val, element: str) -> Val:
        """The same bits, as elements of any size."""
        type = Type(element, x.type.lanes * x.type.bits // Type(element).bits)
        return x if type == x.type else self.pure(type, f"bitcast {x} to {type}", x)

    def _call_text(self, name: str, result: Type | str, arguments: Sequence[Val]) -> str:
        self._declarations[f"declare {result} @{name}({', '.join(str(x.type) for x in arguments)})"] = None
        return f"call {result} @{name}({', '.join(map(str, arguments))})"

    def call(self, name: str, result: Type, *arguments: Val, fenced: bool = False) -> Val:
        """A pure function from outside the module."""
        return self.pure(result, self._call_text(name, result, arguments), *arguments, fenced=fenced)

    def intrinsic(self, name: str, *operands: Operand) -> Val:
        values = self._unify(*operands)
        return self.call(f"llvm.{name}.{values[0].type.suffix}", values[0].type, *values)

    def minimum(self, a: Int, b: Int) -> Int:
        return min(a, b) if isinstance(a, int) and isinstance(b, int) else self.intrinsic("smin", a, b)

    def extract(self, x: Val, lane: int) -> Val:
        return (
            x if x.type.lanes == 1 else self.pure(Type(x.type.element), f"extractelement {x}, i32 {lane}", x)
        )

    def insert(self, x: Val, element: Val, lane: int) -> Val:
        return self.pure(x.type, f"insertelement {x}, {element}, i32 {lane}", x, element)

    def assemble(self, elements: Sequence[Val]) -> Val:
        if len(elements) == 1:
            return elements[0]
        vector = self.undefined(Type(elements[0].type.element, len(elements)))
        for lane, element in enumerate(elements):
            vector = self.insert(vector, element, lane)
        return vector

    def joined(self, vectors: Sequence[Val]) -> Val:
        """A power of two of vectors, end to end."""
        while len(vectors) > 1:
            vectors = [
                self.shuffle(a, b, range(2 * a.type.lanes)) for a, b in zip(vectors[::2], vectors[1::2])
            ]
        return vectors[0]

    def transposed(self, vectors: Sequence[Val]) -> Sequence[Val]:
        """Of a square whose side is a power of two."""
        side = len(vectors)
        zips = [[n // 2 + n % 2 * side + start for n in range(side)] for start in (0, side // 2)]
        for _ in range(side.bit_length() - 1):
            pairs = zip(vectors, vectors[side // 2 :])
            vectors = [self.shuffle(x, y, lanes) for x, y in pairs for lanes in zips]
        return vectors

    def shuffle(self, a: Val, b: Val | None, lanes: Sequence[int]) -> Val:
        b = b or self.undefined(a.type)
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        return self.pure(Type(a.type.element, len(lanes)), f"shufflevector {a}, {b}, {mask}", a, b)

    # Memory

    def offset(self, pointer: Val, element: str, count: Int) -> Val:
        if not isinstance(count, Val):
            text = f"getelementptr {element}, ptr {pointer.text}, i64 {count}"
            return self.pure(PTR, text, pointer) if count else pointer
        if count.constant == 0:
            return pointer
        return self.pure(PTR, f"getelementptr {element}, ptr {pointer.text}, {count}", pointer, count)

    def read_only(self, pointer: Val, type: Type) -> Val:
        """Loads what no earlier instruction of this function has stored."""
        text, whole = self._load_text(pointer, type)
        return self.resized(self.pure(whole, text, pointer, fenced=True), type.lanes)

    def load(self, pointer: Val, type: Type) -> Val:
        return self.resized(self.effect(*self._load_text(pointer, type)), type.lanes)

    def store(self, pointer: Val, value: Val) -> None:
        alignment = value.type.bits // 8
        if mask := self._mask(value.type):
            whole = self.resized(value, mask.type.lanes)
            self.perform(
                f"llvm.masked.store.{whole.type.suffix}.p0", whole, pointer, self.const(alignment, I32), mask
            )
        else:
            self.statement(f"store {value}, {pointer}, align {alignment}")

    def prefetch(self, pointer: Val, level: int = 2) -> None:
        """Into the cache of that level. Any address will do: it cannot fault."""
        read, locality, data = (self.const(n, I32) for n in (0, 4 - level, 1))
        self.perform("llvm.prefetch.p0", pointer, read, locality, data)

    def _load_text(self, pointer: Val, type: Type) -> tuple[str, Type]:
        if not (mask := self._mask(type)):
            return f"load {type}, {pointer}, align {type.bits // 8}", type
        whole = Type(type.element, mask.type.lanes)
        arguments = pointer, self.const(type.bits // 8, I32), mask, self.const(0, whole)
        return self._call_text(f"llvm.masked.load.{whole.suffix}.p0", whole, arguments), whole

    def _mask(self, type: Type) -> Val | None:
        """For a vector that ends inside a register, which LLVM would move in several pieces."""
        native = self._masked_bytes * 8 // type.bits
        if not native or type.lanes.bit_count() == 1 or type.lanes % native == 0:
            return None
        lanes = 1 << type.lanes.bit_length()
        flags = ", ".join(f"i1 {int(lane < type.lanes)}" for lane in range(lanes))
        return Val(self, Type("i1", lanes), f"<{flags}>", self._root)

    def resized(self, x: Val, lanes: int) -> Val:
        return (
            x
            if x.type.lanes == lanes
            else self.shuffle(x, None, [min(n, x.type.lanes) for n in range(lanes)])
        )

    def scratch(self, element: str, count: int) -> Val:
        result = Val(self, PTR, self._name(), self._root)
        self._root.lines.insert(0, f"{result.text} = alloca {element}, i32 {count}, align 64")
        return result

    def zeros(self, byte_count: int) -> Val:
        self._declarations[
            f"@zeros{byte_count} = internal global [{byte_count} x i8] zeroinitializer, align 64"
        ] = None
        return Val(self, PTR, f"@zeros{byte_count}", self._root)

    # Effects and control

    def statement(self, text: str) -> None:
        self._scope.lines.append(text)

    def effect(self, text: str, type: Type) -> Val:
        result = Val(self, type, self._name(), self._scope)
        self.statement(f"{result.text} = {text}")
        return result

    def keep_order(self) -> None:
        """No access to memory moves across this point. It costs no instruction."""
        self.statement('fence syncscope("singlethread") seq_cst')

    def perform(self, name: str, *arguments: Val) -> None:
        """Calls a function from outside the module for its effect."""
        self.statement(self._call_text(name, "void", arguments))

    @contextlib.contextmanager
    def _nested(self, conditional: bool = False) -> Iterator[_Scope]:
        outer = self._scope
        self._scope = inner = _Scope(outer.depth + 1, outer.fence)
        inner.fence = inner if conditional else outer.fence
        yield inner
        self._scope = outer

    @contextlib.contextmanager
    def when(self, condition: Val) -> Iterator[None]:
        with self._nested(conditional=True) as inner:
            yield
        name = self._name()[1:]
        self._scope.lines += [f"br {condition}, label %{name}.then, label %{name}.end", f"{name}.then:"]
        self._scope.lines += [*inner.lines, f"br label %{name}.end", f"{name}.end:"]

    @contextlib.contextmanager
    def forever(self) -> Iterator[Callable[[Val], None]]:
        """Gives a function that leaves the loop if its argument is true."""
        name = self._name()[1:]

        def leave_if(condition: Val) -> None:
            onward = self._name()[1:]
            self._scope.lines += [f"br {condition}, label %{name}.end, label %{onward}", f"{onward}:"]

        with self._nested(conditional=True) as inner:
            yield leave_if
        self._scope.lines += [
            f"br label %{name}",
            f"{name}:",
            *inner.lines,
            f"br label %{name}",
            f"{name}.end:",
        ]

    @contextlib.contextmanager
    def loop(self, start: Int, stop: Int, step: int = 1, carried: Sequence[Val] = ()) -> Iterator[Loop]:
        if isinstance(start, int) and isinstance(stop, int) and start < stop <= start + step:
            yield Loop(self.const(start), list(carried))
            return
        name, first, end = self._name()[1:], self.value(start), self.value(stop)
        entered = first < end
        with self._nested() as inner:
            initial = [first, *carried]
            current = [Val(self, x.type, self._name(), inner) for x in initial]
            loop = Loop(current[0], current[1:])
            yield loop
            following = [self.effect(f"add nsw {loop.index}, {step}", I64)]
            following += [
                self.splat(new, old.type.lanes) for new, old in zip(loop.carried, carried, strict=True)
            ]
            again = following[0] < end
        joins = [
            f"phi {a.type} [{a.text}, %{name}.before], [{b.text}, %{name}.after]"
            for a, b in zip(initial, following)
        ]
        self._scope.lines += [
            f"br label %{name}.before", f"{name}.before:", f"br {entered}, label %{name}, label %{name}.end",
            f"{name}:", *(f"{x.text} = {join}" for x, join in zip(current, joins)), *inner.lines,
            f"br label %{name}.after", f"{name}.after:", f"br {again}, label %{name}, label %{name}.end",
            f"{name}.end:",
        ]  # fmt: skip
        loop.carried = [self.effect(join, x.type) for x, join in zip(carried, joins[1:])]
