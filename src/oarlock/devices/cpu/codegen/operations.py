"""The elementwise primitives on scalars and vectors. None of them can trap, whatever its operands."""

from __future__ import annotations

import operator
from collections.abc import Callable

from oarlock.devices.cpu.codegen import dots, formats, functions
from oarlock.devices.cpu.codegen.builder import Type, Val
from oarlock.graph import DType
from oarlock.graph.dtypes import bool_

_PLAIN: dict[str, Callable[..., Val]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "neg": operator.neg,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "bitwise_not": operator.invert,
    "equal": Val.equals,
    "fma": functions.fma,
    "word": dots.word,
    "to_bfloat16": dots.to_bfloat16,
    "lookup": lambda places, table: table.builder.call(
        "llvm.x86.avx512.permvar.sf.512", table.type, table, places
    ),
    "where": lambda condition, x, y: x.builder.select(condition, x, y),
    "inside": lambda index, size: index.builder.compare("ult", index, size),
}
_ON_BOOLS = {
    "add": "bitwise_or",
    "maximum": "bitwise_or",
    "multiply": "bitwise_and",
    "minimum": "bitwise_and",
}
_INTRINSICS = {"abs": "fabs", "round": "rint", **{name: name for name in ("floor", "ceil", "trunc", "sqrt")}}
_EXACT = {"where", "neg", "abs", "sign", "maximum", "minimum", "equal", "less_than", "less_equal", "word"}


def operate(op: str, dtype: DType, *args: Val) -> Val:
    """`dtype` is that of the last operand."""
    if dtype is bool_:
        op = _ON_BOOLS.get(op, op)
    if op in _PLAIN:
        result = _PLAIN[op](*args)
    elif dtype.kind == "float":
        result = _on_floats(op, *args)
    else:
        result = _on_integers(op, formats.is_unsigned(dtype), *args)
    return result if op in _EXACT else formats.rounded(result, dtype)


def _on_floats(op: str, x: Val, y: Val | None = None) -> Val:
    b = x.builder
    if op in _INTRINSICS:
        return b.intrinsic(_INTRINSICS[op], x)
    if y is None:
        if op == "sign":
            return b.select(x > 0, 1, b.select(x < 0, -1, x + 0.0))
        return (
            functions.FLOAT32[op](x)
            if op in functions.FLOAT32 and x.type.bits == 32
            else _by_c_library(op, x)
        )
    if op in ("less_than", "less_equal"):
        return b.compare("olt" if op == "less_than" else "ole", x, y)
    if op in ("maximum", "minimum"):
        # A tie goes to y, so that the `relu` of -0.0 is 0.0. A NaN in x comes through.
        is_number = y.constant is not None and y.constant == y.constant
        if not is_number:  # a strict comparison and its choice are one instruction
            return b.select(x.differs(x), x, b.select(x > y if op == "maximum" else x < y, x, y))
        if y.constant:
            return b.select(y > x if op == "maximum" else y < x, y, x)
        return b.select(x <= y if op == "maximum" else x >= y, y, x)
    if op == "pow":
        return _by_c_library(op, x, y)
    rest = _by_c_library("fmod", x, y)
    opposed = rest.differs(0) & ((rest < 0) ^ (y < 0))
    if op == "remainder":
        return b.select(opposed, rest + y, b.select(rest.equals(0), b.intrinsic("copysign", rest, y), rest))
    whole = b.intrinsic("rint", (x - rest) / y)
    whole = b.intrinsic("copysign", b.select(opposed, whole - 1, whole), x / y)
    return b.select(y.equals(0), x / y, whole)


def _by_c_library(name: str, *args: Val) -> Val:
    b, lanes = args[0].builder, max(x.type.lanes for x in args)
    type = Type(args[0].type.element)
    name += "f" if type.bits == 32 else ""
    return b.assemble([b.call(name, type, *(b.extract(x, lane) for x in args)) for lane in range(lanes)])


def _on_integers(op: str, unsigned: bool, x: Val, y: Val | None = None) -> Val:
    b, sign = x.builder, "u" if unsigned else "s"
    if y is None:
        if op == "abs":
            return x if unsigned else b.select(x < 0, -x, x)
        return b.intrinsic("umin", x, 1) if unsigned else b.intrinsic("smax", b.intrinsic("smin", x, 1), -1)
    if op in ("less_than", "less_equal"):
        return b.compare(sign + ("lt" if op == "less_than" else "le"), x, y)
    if op in ("maximum", "minimum"):
        return b.intrinsic(sign + op[:3], x, y)
    if op == "pow":
        return _integer_power(x, y, unsigned)
    if op in ("floor_divide", "remainder"):
        return _floor_division(x, y, unsigned)[op == "remainder"]
    if op == "bitwise_right_shift" and not unsigned:
        return b.binary("ashr", x, b.intrinsic("umin", y, x.type.bits - 1))
    shifted = b.binary("shl" if op == "bitwise_left_shift" else "lshr", x, y)
    if y.constant is not None and 0 <= y.constant < x.type.bits:
        return shifted
    return b.select(b.compare("ult", y, x.type.bits), shifted, 0)


def _floor_division(x: Val, y: Val, unsigned: bool) -> tuple[Val, Val]:
    b = x.builder
    if not unsigned and isinstance(y.constant, int) and y.constant > 0 and y.constant.bit_count() == 1:
        return x >> y.constant.bit_length() - 1, x & y.constant - 1
    # Dividing by 0, or the least integer by -1, would trap. Both divide by 1, and are put right after.
    by_zero = y.equals(0)
    awkward = by_zero if unsigned else by_zero | y.equals(-1)
    divisor = y if y.constant is not None and y.constant > 0 else b.select(awkward, 1, y)
    whole = b.binary("udiv" if unsigned else "sdiv", x, divisor)
    rest = x - whole * divisor
    if not unsigned:
        opposed = rest.differs(0) & ((rest ^ divisor) < 0)
        whole, rest = b.select(opposed, whole - 1, whole), b.select(opposed, rest + divisor, rest)
    return b.select(by_zero, 0, b.select(awkward, -x, whole)), rest


def _integer_power(x: Val, y: Val, unsigned: bool) -> Val:
    b, lanes = x.builder, max(x.type.lanes, y.type.lanes)
    start = [b.splat(value, lanes) for value in (b.const(1, Type(x.type.element)), x, y)]
    with b.loop(0, x.type.bits, carried=start) as loop:
        total, square, rest = loop.carried
        loop.carried = [
            b.select((rest & 1).equals(1), total * square, total),
            square * square,
            b.binary("lshr", rest, 1),
        ]
    total = loop.carried[0]
    return total if unsigned else b.select((y < 0) & x.differs(1) & x.differs(-1), 0, total)
