"""Products whose second operand is a formula of narrower tensors, and is evaluated in registers.

The formula may reshape, transpose and join, as it does to reach groups and nibbles. So the matrix's axes
are cut into *digits*, finely enough that every load in it has one stride for each. The depth's digits then
become the loops of the sum, in the order in which the largest tensor, the *codes*, lies in memory.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from oarlock.devices.cpu.ir.expressions import (
    Expr,
    Index,
    Rewrite,
    apply,
    axis,
    cast,
    combine,
    const,
    coord,
    walk,
)
from oarlock.devices.cpu.ir.kernels import Reading, Tile
from oarlock.devices.cpu.ir.layout import strides_of
from oarlock.devices.cpu.lower.tensor_expr import KernelBuilder, TensorExpr, laid_out, own_axes
from oarlock.graph import Node, Shape, Size, Value, dtypes, sizes
from oarlock.ops import elementwise, movement

_VIEWS = (movement.reshape, movement.transpose, movement.expand)
_LONGEST = 48  # operations
_SHORTEST_RUN = 8  # of codes that lie side by side
_TABLE = 16  # floats, among which one instruction of AVX-512 picks


class _CutError(Exception):
    """A digit must be cut in two, of which the lower has that extent."""


class _Formula:
    """One element of a matrix. Digits are numbered axes, and each knows its extent and its place value."""

    def __init__(self, matrix: Value, makers: Mapping[Value, Node], tensors: Mapping[Value, TensorExpr]):
        self._makers, self._tensors = makers, tensors
        self.extents, self.places = [*map(int, matrix.shape)], [1] * matrix.ndim
        self.digits = [[n] for n in range(matrix.ndim)]  # of each axis, from the highest
        while True:
            self._known: dict[tuple[Value, tuple[Index, ...]], Expr] = {}
            try:
                self.expr = self._element(matrix, [self.position(digits) for digits in self.digits], _LONGEST)
                break
            except _CutError as cut:
                self._cut(*cut.args)

    def position(self, digits: Iterable[int]) -> Index:
        return combine((axis(n), self.places[n]) for n in digits)

    def count(self, digits: Iterable[int]) -> int:
        return math.prod(self.extents[n] for n in digits)

    def taken_from(self, position: Index, digits: Sequence[int]) -> dict[int, Index]:
        """Each of these digits of a position that runs through them all."""
        if len(digits) == 1:
            return {digits[0]: position}
        found = {}
        for n, digit in enumerate(digits):
            higher = apply("floor_divide", coord(position), const(self.count(digits[n + 1 :])))
            found[digit] = Index(extra=apply("remainder", higher, const(self.extents[digit])))
        return found

    def _cut(self, digit: int, lower: int) -> None:
        own = next(digits for digits in self.digits if digit in digits)
        own.insert(own.index(digit) + 1, len(self.extents))
        self.extents.append(lower)
        self.places.append(self.places[digit])
        self.extents[digit] //= lower
        self.places[digit] *= lower

    def _unravelled(self, position: Index, shape: Shape) -> list[Index] | None:
        """The coordinates of a row-major position, if no cut of the digits is needed or none would do."""
        terms: list[list[tuple[Index, Size]]] = [[] for _ in shape]
        pitches = [*map(int, strides_of(shape, range(len(shape))))]
        for digit, stride in position.strides:
            n = next(n for n, pitch in enumerate(pitches) if pitch <= stride)
            step, rest = divmod(int(stride), pitches[n])
            room, spare = divmod(int(shape[n]), step)
            if rest or spare or (self.extents[digit] > room and self.extents[digit] % room):
                return None
            if self.extents[digit] > room:
                raise _CutError(digit, room)
            terms[n].append((axis(digit), step))
        return [*map(combine, terms)]

    def _is_ready(self, value: Value) -> bool:
        """Whether its tensor is as good as its formula: an input, other work's result, or a view of one."""
        node = self._makers.get(value)
        if node is None or not all(isinstance(n, int) and n for x in node.operands for n in x.shape):
            return True
        if node.op in _VIEWS:
            read, source = ({x.data for x in self._tensors[y].expr.reads} for y in (value, node.operands[0]))
            return read == source and self._is_ready(node.operands[0])
        return node.op not in elementwise.ELEMENTWISE and node.op is not movement.concat

    def _element(self, value: Value, at: Sequence[Index], reach: int) -> Expr:
        """It broadcasts. `reach` bounds how many nodes back the formula goes."""
        at = tuple(Index() if size == 1 else x for size, x in zip(value.shape, at[len(at) - value.ndim :]))
        if (value, at) not in self._known:
            found = reach and not self._is_ready(value) and self._opened(self._makers[value], at, reach - 1)
            self._known[value, at] = found or self._tensors[value].at(*at)
        return self._known[value, at]

    def _opened(self, node: Node, at: Sequence[Index], reach: int) -> Expr | None:
        (result,), first = node.outputs, node.operands[0]
        if node.op is movement.concat:
            return self._joined(node, at, reach)
        if node.op is movement.reshape:
            position = combine(zip(at, strides_of(result.shape, range(result.ndim))))
            source = self._unravelled(position, first.shape)
            return None if source is None else self._element(first, source, reach)
        if node.op is movement.transpose:
            at = [at[n] for n in movement.inverse(node.attrs["perm"])]
        args = tuple(self._element(x, at, reach) for x in node.operands)
        return args[0] if node.op in _VIEWS else Expr(node.op.name, result.dtype, args)

    def _joined(self, node: Node, at: Sequence[Index], reach: int) -> Expr | None:
        """Equal parts, among which some digits choose."""
        along, shapes = node.attrs["axis"], {x.shape for x in node.operands}
        found = len(shapes) == 1 and self._unravelled(at[along], (len(node.operands), shapes.pop()[along]))
        if not found:
            return None
        chosen, *others = (
            self._element(x, [*at[:along], found[1], *at[along + 1 :]], reach) for x in node.operands
        )
        for number, part in enumerate(others, 1):
            chosen = apply("where", apply("equal", coord(found[0]), const(number)), part, chosen)
        return chosen


def _follow(index: Index, formula: _Formula, digits: Sequence[int]) -> bool:
    """Whether the index walks through these digits as through one."""
    pairs = itertools.pairwise(digits)
    affine = index.extra is None or index.extra.axes.isdisjoint(digits)
    return affine and all(
        sizes.alike(index.stride(a), index.stride(b) * formula.extents[b]) for a, b in pairs
    )


def _moved(formula: _Formula, moves: Mapping[int, Index], merged: Sequence[int], column: Index) -> Expr:
    """The element, with the `merged` digits taken from the column. Only loads that must do so divide."""
    as_one = Rewrite({**moves, **dict.fromkeys(merged, Index()), merged[-1]: column})
    return Rewrite(
        {**moves, **formula.taken_from(column, merged)},
        lambda x: as_one(x) if x.op in ("load", "coord") and _follow(x.index, formula, merged) else None,
    )(formula.expr)


def _codes(formula: _Formula, matrix: Value) -> Expr | None:
    """The largest load, if the formula is short and reads less than the matrix would take."""
    volumes = {x: formula.count(x.axes) * x.dtype.itemsize for x in formula.expr.reads}
    if not volumes or sum(volumes.values()) > matrix.type.nbytes or len(walk([formula.expr])) > _LONGEST:
        return None
    codes = max(volumes, key=volumes.__getitem__)
    strided = all(isinstance(stride, int) and stride > 0 for _, stride in codes.index.strides)
    strided = strided and not (codes.index.extra and codes.index.extra.axes)
    is_weight = codes.data.stable or codes.dtype.kind != "float" or codes.dtype in dtypes.FLOAT8
    narrower = volumes[codes] < matrix.type.nbytes
    return codes if strided and is_weight and narrower else None


def _in_memory_order(digits: Sequence[int], codes: Expr) -> list[int]:
    return sorted((n for n in digits if n in codes.axes), key=lambda n: -int(codes.index.stride(n)))


def _run(formula: _Formula, digits: Sequence[int], indices: Iterable[Index]) -> list[int]:
    """The most of the last digits that all these indices walk through as through one."""
    indices = list(indices)
    tails = (list(digits[start:]) for start in range(len(digits) + 1))
    return next(tail for tail in tails if all(_follow(index, formula, tail) for index in indices))


def _unrounded(x: Expr) -> Expr:
    """In the dtype of the sum. Like that, the last sums and products of a formula skip half precision."""
    wide = dtypes.accumulator(x.dtype)
    if x.dtype is not wide and x.op in ("add", "subtract", "multiply", "where"):
        return Expr(x.op, wide, tuple(_unrounded(y) if y.dtype is x.dtype else y for y in x.args))
    return cast(x.args[0] if x.op == "cast" and x.args[0].dtype.kind == "int" else x, wide)


def _tabulated(b: Expr, along: Sequence[int]) -> Expr:
    """Where lanes differ only by four bits, one register holds all the weights that they can stand for."""
    for x in walk([b]):
        if x.op == "bitwise_and" and x.args[1].op == "const" and x.args[1].data == _TABLE - 1:
            table = Rewrite({}, {x: Expr("lane", x.dtype)}.get)(b)
            if table.axes.isdisjoint(along):
                return Expr("lookup", b.dtype, (cast(x.args[0], dtypes.int32), table))
    return b


class _Loops(NamedTuple):
    """The digits that make each of a product's loops."""

    reading: Reading
    steps: list[int]
    run: list[int]  # the last of the steps, which become one loop
    across: list[int]  # become the columns
    batch: list[int]  # the columns' other digits


def _loops(formula: _Formula, codes: Expr, depth: list[int], columns: list[int], lanes: int) -> _Loops:
    steps = _in_memory_order(depth, codes)
    run = _run(formula, steps, (part.index for part in walk([formula.expr])))
    # Digits that leave the codes where they are, like a nibble's, come just outside the innermost loop.
    steps = [*(n for n in steps if n not in run), *(n for n in depth if n not in steps), *run]
    if run and codes.index.stride(run[-1]) == 1 and formula.count(run) >= _SHORTEST_RUN:
        return _Loops(Reading.BY_COLUMNS, steps, run, columns, [])
    across = _run(formula, _in_memory_order(columns, codes), [codes.index])
    across = across if formula.count(across) >= lanes else columns  # and then lanes are loaded one by one
    return _Loops(Reading.BY_ROWS, steps, run, across, [n for n in columns if n not in across])


def _by_digits(
    builder: KernelBuilder, x: TensorExpr, formula: _Formula, digits: Sequence[int], order: Sequence[int]
) -> TensorExpr:
    """`x` with an axis for each digit of its last, stored with those in that order."""
    rows = len(x.shape) - 1
    shape = (*x.shape[:-1], *(formula.extents[n] for n in digits))
    if list(order) == list(digits):
        return laid_out(builder.store(x, range(rows + 1)).expr.data, shape, range(len(shape)))
    step = combine((axis(place), formula.places[n]) for place, n in enumerate(digits, -len(digits)))
    cut = TensorExpr(shape, x.at(*map(axis, range(-len(shape), -len(digits))), step), (0,) * len(shape))
    return builder.store(cut, [*range(rows), *(rows + digits.index(n) for n in order)])


def _transposed(x: TensorExpr) -> TensorExpr:
    *batch, row, column = own_axes(shape := (*x.shape[:-2], *x.shape[:-3:-1]))
    return TensorExpr(shape, x.at(*batch, column, row), (0,) * len(shape))


def product(
    builder: KernelBuilder, node: Node, makers: Mapping[Value, Node], tensors: Mapping[Value, TensorExpr]
) -> TensorExpr | None:
    """The result of a `matmul`, or None if its matrix is no such formula."""
    (left, matrix), (out,), lanes = node.operands, node.outputs, builder.target.lanes
    if out.dtype.kind != "float" or not all(isinstance(size, int) for size in matrix.shape):
        return None
    if min(matrix.shape[-2:]) < 2 or out.shape[-1] < lanes:
        return None
    formula, x = _Formula(matrix, makers, tensors), tensors[left]
    # A matrix that is only widened, from the dtype of `x`, suits a dot-product instruction.
    bare = formula.expr.args[0] if formula.expr.op == "cast" else formula.expr
    alike = bare.op == "load" and bare.dtype in (out.dtype, x.narrowest().expr.dtype)
    if alike or (codes := _codes(formula, matrix)) is None:
        return None
    *stacked, depth, columns = formula.digits
    depth, columns = (columns, depth) if node.attrs["transpose_y"] else (depth, columns)
    reading, steps, run, across, batch = _loops(formula, codes, depth, columns, lanes)

    rows = out.shape[:-1]
    extents = [*(formula.extents[n] for n in batch), *rows, formula.count(across)]
    *_, column = outer = [axis(n) for n in range(len(extents))]
    moves = {n: axis(new) for new, n in [*enumerate(batch), *enumerate(steps, len(extents))]}
    for digits, position in zip(stacked[::-1], outer[-3::-1]):
        moves |= formula.taken_from(position, digits)
    b = _unrounded(_moved(formula, moves, across, column))
    fills_tables = lanes == _TABLE and b.dtype is dtypes.float32 and formula.count(run) % lanes == 0
    if reading is Reading.BY_COLUMNS and fills_tables:
        b = _tabulated(b, range(len(extents) + len(steps))[-len(run) :])
    x = (_transposed(x) if node.attrs["transpose_x"] else x).converted(b.dtype)
    a = _by_digits(builder, x, formula, depth, steps).at(*outer[-left.ndim : -1], *(moves[n] for n in depth))
    total, tile = Expr("product", b.dtype, (a, b)), Tile(1, 1, streamed=True, reading=reading)
    result = builder.compute(extents, cast(total, out.dtype), [formula.extents[n] for n in steps], tile)

    # The columns' digits go back into their own order.
    own = {n: len(rows) + place for place, n in enumerate(columns)}
    order = [*(own[n] for n in batch), *range(len(rows)), *(own[n] for n in across)]
    cut = laid_out(result, (*rows, *(formula.extents[n] for n in columns)), order)
    return laid_out(builder.store(cut, range(len(order))).expr.data, out.shape, range(out.ndim))
