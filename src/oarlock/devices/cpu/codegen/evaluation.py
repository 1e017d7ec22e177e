"""Emits a kernel's expressions at one point of its loops, or at a vector of neighbouring points."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from oarlock.devices.cpu.codegen import formats
from oarlock.devices.cpu.codegen.builder import I32, I64, PTR, Builder, Int, Type, Val
from oarlock.devices.cpu.codegen.operations import operate
from oarlock.devices.cpu.ir import ranges
from oarlock.devices.cpu.ir.expressions import Expr, Index, Storage
from oarlock.devices.cpu.ir.kernels import Kernel, Signature, Store
from oarlock.graph import Dim, DType, Size, sizes
from oarlock.graph.dtypes import int64

_LONGEST_ZEROS, _NEAR_BYTES = 2048, 16 << 10


def _is_safe(read: Expr) -> bool:
    """Whether it is one fixed element of its storage, so that no condition need hold it back."""
    offset, size = read.index.offset, read.data.size
    fixed = not read.index.strides and read.index.extra is None
    return fixed and isinstance(offset, int) and isinstance(size, int) and 0 <= offset < size


class Context:
    """A kernel's arguments. Each storage has a slot in the run's frame and an offset; the sizes follow."""

    def __init__(
        self, b: Builder, kernel: Kernel, signature: Signature, arguments: Val, frame: Val, scratch: Val
    ) -> None:
        def argument(position: int) -> Val:
            return b.read_only(b.offset(arguments, "i64", position), I64)

        self.b, self.kernel = b, kernel
        self.pointers: dict[Storage, Val] = {}
        for number, storage in enumerate(signature.storages):
            slot = b.offset(frame, "i64", argument(2 * number))
            base = scratch if storage.local else b.read_only(slot, PTR)
            self.pointers[storage] = (
                slot if storage.number else b.offset(base, "i8", argument(2 * number + 1))
            )
        self._dims = {
            dim: argument(2 * len(signature.storages) + number) for dim, number in signature.dims.items()
        }
        self.extents = [self.size(extent) for extent in kernel.extents + kernel.reduced]

    def size(self, size: Size) -> Int:
        return self._dims[size] if isinstance(size, Dim) else size

    def unravel(self, position: Int, axes: Sequence[int]) -> dict[int, Int]:
        """The coordinates along `axes` of a row-major position."""
        found: dict[int, Int] = {}
        for number in axes[:0:-1]:
            position, found[number] = position // self.extents[number], position % self.extents[number]
        return found | dict.fromkeys(axes[:1], position)

    def following(self, at: dict[int, Int], axes: Sequence[int]) -> dict[int, Int]:
        """The coordinates of the next position. Counting on is quicker than dividing again."""
        b, found, carry = self.b, dict(at), self.b.const(1)
        for number in axes[:0:-1]:
            wraps = (moved := carry + at[number]).equals(self.extents[number])
            found[number], carry = b.select(wraps, 0, moved), b.convert("zext", wraps, "i64")
        return found | {number: carry + at[number] for number in axes[:1]}

    def reduced_extent(self, number: int, at: dict[int, Int]) -> Int:
        limit = self.kernel.limit
        if limit is None or number != len(self.kernel.extents):
            return self.extents[number]
        return self.b.minimum(self.extents[number], Point(self, at).position(limit))

    def vectors(self, start: Int, stop: Int, length: Int, native: int) -> Iterator[tuple[Int, Int, int]]:
        """Cuts a range into (start, stop, lanes) pieces. It starts at a multiple of the kernel's lanes,
        and stops at one too, or else at `length`."""
        wide = self.kernel.lanes
        widths = (
            (wide, length % wide)
            if isinstance(length, int)
            else tuple(dict.fromkeys((wide, min(native, wide), 1)))
        )
        for lanes in widths:
            if lanes and not (isinstance(length, int) and length < lanes):
                exact = isinstance(length, int) and (length % wide == 0 or lanes != wide)
                end = stop if exact or lanes == 1 else stop - (stop - start) % lanes
                yield start, end, lanes
                start = end


@dataclass
class Point:
    context: Context
    at: dict[int, Int]
    vector_axis: int | None = None
    lanes: int = 1
    totals: dict[Expr, Val] = field(default_factory=dict)
    shift: int = 0  # along the vector axis, from `at`. As a constant, it costs an address no register.
    _known: dict[tuple[Expr, Val | None], Val] = field(default_factory=dict)

    def value(self, x: Expr, mask: Val | None = None) -> Val:
        """A scalar if it is the same in every lane. Where `mask` is false, no memory is touched."""
        key = (x, mask if x.reads else None)
        if key not in self._known:
            self._known[key] = self.totals[x] if x.is_reduction else self._compute(x, mask)
        return self._known[key]

    def _compute(self, x: Expr, mask: Val | None) -> Val:
        b, element = self.context.b, formats.in_registers(x.dtype)
        if x.op == "const":
            if isinstance(x.data, Dim):
                return formats.cast(b.value(self.context.size(x.data)), int64, x.dtype)
            return b.const(x.data, Type(element))
        if x.op == "coord":
            return self._positions(x.index, element, mask)
        if x.op == "load":
            return formats.unpack(self._load(x, mask), x.dtype)
        if x.op == "pick":
            return self._picked(x, mask)
        if x.op == "guard":
            return self._guarded(x, mask)
        if x.op == "lane":
            return b.ramp(Type(element, self.lanes))
        if x.op == "cast":
            return self._cast(x.args[0], x.dtype, mask)
        return operate(x.op, x.args[-1].dtype, *(self.value(arg, mask) for arg in x.args))

    def _cast(self, x: Expr, dtype: DType, mask: Val | None) -> Val:
        if x.dtype.kind != "float" or dtype.kind != "int":
            return formats.cast(self.value(x, mask), x.dtype, dtype)
        x = x.args[0] if x.op == "trunc" else x
        return formats.truncated(self.value(x, mask), dtype, max(map(abs, ranges.bounds(x))))

    def _guarded(self, x: Expr, mask: Val | None) -> Val:
        """A masked load already gives zeros, and needs no choice after it."""
        condition, inner, fill = x.args
        holds = self.value(condition, mask)
        narrower = holds if mask is None else holds & mask
        value = self.value(inner, narrower)
        masked = inner.op == "load" and not _is_safe(inner) and self._is_dense(inner.index, narrower)
        if masked and fill.data == 0 and holds.type.lanes <= value.type.lanes:
            return value
        return self.context.b.select(holds, value, self.value(fill))

    def _terms(self, index: Index, mask: Val | None) -> list[Int]:
        """The first lane's position, as terms from the least often changing to the most, then a constant."""
        terms = [self.at[number] * self.context.size(stride) for number, stride in index.strides]
        terms += map(self.context.size, index.split_offset)
        if self.shift and self.vector_axis is not None:
            terms.append(self.shift * self.context.size(index.stride(self.vector_axis)))
        if index.extra is not None and self.value(index.extra, mask).type.lanes == 1:
            terms.append(self.value(index.extra, mask))
        changing = [term for term in terms if isinstance(term, Val)]
        changing.sort(key=lambda term: term.scope.depth)
        return [*changing, sum(term for term in terms if isinstance(term, int))]

    def position(self, index: Index, mask: Val | None = None) -> Int:
        return sum(self._terms(index, mask))

    def _lane_stride(self, index: Index) -> Int:
        if self.lanes == 1 or self.vector_axis is None:
            return 0
        return self.context.size(index.stride(self.vector_axis))

    def _is_indirect(self, index: Index, mask: Val | None) -> bool:
        return index.extra is not None and self.value(index.extra, mask).type.lanes > 1

    def _is_dense(self, index: Index, mask: Val | None) -> bool:
        return self._lane_stride(index) in (0, 1) and not self._is_indirect(index, mask)

    def _positions(self, index: Index, element: str, mask: Val | None) -> Val:
        b, stride = self.context.b, self._lane_stride(index)
        total = b.convert("trunc", b.value(self.position(index, mask)), element)
        if stride != 0:
            total = total + b.ramp(Type(element, self.lanes)) * b.convert("trunc", b.value(stride), element)
        if index.extra is not None and self._is_indirect(index, mask):
            total = total + b.convert("trunc", self.value(index.extra, mask), element)
        return total

    def address(self, storage: Storage, index: Index, mask: Val | None = None) -> Val:
        pointer = self.context.pointers[storage]
        for term in self._terms(index, mask):
            pointer = self.context.b.offset(pointer, formats.in_memory(storage.dtype), term)
        return pointer

    def _lane_addresses(self, storage: Storage, index: Index, mask: Val | None) -> list[Val]:
        b, element = self.context.b, formats.in_memory(storage.dtype)
        if mask is None and not self._is_indirect(index, mask):
            first = self.address(storage, index)
            return [b.offset(first, element, self._lane_stride(index) * lane) for lane in range(self.lanes)]
        positions = self._positions(index, "i64", mask)
        positions = positions if mask is None else b.select(mask, positions, 0)
        return [
            b.offset(self.context.pointers[storage], element, b.extract(positions, n))
            for n in range(positions.type.lanes)
        ]

    def _load(self, x: Expr, mask: Val | None) -> Val:
        b, storage, index = self.context.b, x.data, x.index
        element = formats.in_memory(x.dtype)
        if _is_safe(x):
            return b.read_only(self.address(storage, index), Type(element))
        if not self._is_dense(index, mask):
            return b.assemble(
                [b.read_only(p, Type(element)) for p in self._lane_addresses(storage, index, mask)]
            )
        type = Type(element, self.lanes if self._lane_stride(index) == 1 else 1)
        if mask is None:
            return b.read_only(self.address(storage, index), type)
        if mask.type.lanes == 1:
            return b.read_only(self._address_or_zeros(storage, index, mask), type)
        if type.lanes == 1:
            lanes = b.assemble([b.read_only(p, type) for p in self._lane_addresses(storage, index, mask)])
            return b.select(mask, lanes, 0)
        arguments = (self.address(storage, index, mask), b.const(type.bits // 8, I32), mask, b.const(0, type))
        return b.call(f"llvm.masked.load.{type.suffix}.p0", type, *arguments, fenced=True)

    def _picked(self, x: Expr, mask: Val | None) -> Val:
        """The four picks of a load share its memory accesses and half of the shuffles."""
        b, (read,) = self.context.b, x.args
        quad = Type(formats.in_memory(x.dtype), 4)
        quads = [b.read_only(p, quad) for p in self._lane_addresses(read.data, read.index, mask)]
        if len(quads) == 1:
            return b.extract(quads[0], x.data)
        lanes = max(1 << (len(quads) - 1).bit_length(), 4)
        quads += quads[-1:] * (lanes - len(quads))
        rows = [b.joined(quads[n::4]) for n in range(4)]

        def mixed(low: Val, high: Val, *pattern: int) -> Val:
            return b.shuffle(
                low, high, [n % 4 + n // 4 * lanes + start for start in range(0, lanes, 4) for n in pattern]
            )

        half, odd = x.data // 2 * 2, x.data % 2 * 2
        pairs = [mixed(rows[n], rows[n + 1], half, half + 4, half + 1, half + 5) for n in (0, 2)]
        return b.resized(mixed(pairs[0], pairs[1], odd, odd + 1, odd + 4, odd + 5), self.lanes)

    def _address_or_zeros(self, storage: Storage, index: Index, mask: Val) -> Val:
        """With enough zeros, one choice serves neighbouring loads, and is made outside the innermost loop."""
        b, across, size = self.context.b, self._lane_stride(index) == 1, storage.dtype.itemsize
        number = self.vector_axis if across else max(self.at, default=None)
        length = None if number is None else self.context.extents[number]
        near = index.split_offset[1] % (_NEAR_BYTES // size)
        start, steps = index._replace(offset=index.offset - near), list[Int]([near])
        if (
            number is not None
            and sizes.alike(index.stride(number), 1)
            and isinstance(length, int)
            and length <= _LONGEST_ZEROS
        ):
            start = start._replace(strides=tuple(term for term in index.strides if term[0] != number))
            steps.insert(0, self.at[number])
        pointer = b.select(
            mask, self.address(storage, start, mask), b.zeros(_NEAR_BYTES + _LONGEST_ZEROS * size)
        )
        for step in steps:
            pointer = b.offset(pointer, formats.in_memory(storage.dtype), step)
        return pointer

    def store_all(self, stores: Sequence[Store]) -> None:
        """Every load comes before the first store, since a result may lie over an operand."""
        writes = [self._prepare(store) for store in stores]
        for write in writes:
            write()

    def _prepare(self, store: Store) -> Callable[[], None]:
        b, dtype = self.context.b, store.storage.dtype
        value = b.splat(self.value(store.value), self.lanes)
        if self.lanes == 1 or (
            self._lane_stride(store.index) == 1 and not self._is_indirect(store.index, None)
        ):
            pieces = [(self.address(store.storage, store.index), value)]
        else:
            addresses = self._lane_addresses(store.storage, store.index, None)
            pieces = [(address, b.extract(value, lane)) for lane, address in enumerate(addresses)]

        wanted = store.when and self.value(store.when)

        def write() -> None:
            with b.when(wanted) if wanted else contextlib.nullcontext():
                write_pieces()

        def write_pieces() -> None:
            for address, piece in pieces:
                if store.accumulate:
                    old = formats.unpack(
                        b.load(address, Type(formats.in_memory(dtype), piece.type.lanes)), dtype
                    )
                    piece = operate("add", dtype, old, piece)
                b.store(address, formats.pack(piece, dtype))

        return write
