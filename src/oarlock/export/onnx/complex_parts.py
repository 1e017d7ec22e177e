"""ONNX has no arithmetic on complex numbers, so each complex value becomes its real and imaginary parts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from oarlock.export.onnx.nodes import Known, emit, known, refusal, rule, step
from oarlock.graph import OPS, Graph, Node, Op, Shape, TensorType, Value, repeat, rewrite
from oarlock.graph.dtypes import COMPLEX, complex_of, int64, real_of
from oarlock.ops import elementwise as ops, fourier, linear
from oarlock.ops.control import assumed
from oarlock.ops.creation import constant
from oarlock.ops.elementwise import cos, exp, sin, sqrt, to
from oarlock.ops.movement import concat, filled, flip, move_axis, narrow, reshape
from oarlock.ops.trigonometry import atan2
from oarlock.passes.decomposition import decompose


class _Parts(NamedTuple):
    real: Value
    imag: Value


# They act on each part by itself.
_LINEAR_TEXT = """neg add subtract where detach reshape transpose expand strided_slice set_value concat
take_rows put_rows sum cumsum windows overlap_add"""
_LINEAR = {assumed, *map(OPS.__getitem__, _LINEAR_TEXT.split())}
# Along the last axis but one of `[rows, points, parts]`, with one part for a real signal.
_TRANSFORM = step("fft")


@rule(_TRANSFORM)
def _dft(out: TensorType, x: Value, *, onesided: bool, _types: Any) -> Value:
    return emit("DFT", out, x, axis=known(1, int64), onesided=onesided)


def _transformed(parts: tuple[Value, ...], axis: int) -> _Parts:
    """Of a real signal, the frequencies that are not negative."""
    lines = [move_axis(x, axis, x.ndim - 1) for x in parts]
    *outer, length = lines[0].shape
    rows, count = (
        TensorType(lines[0].dtype, tuple(outer)).size,
        length if len(parts) == 2 else length // 2 + 1,
    )
    signal = concat(*(reshape(x, shape=(rows, length, 1)) for x in lines), axis=2)
    spectrum = _TRANSFORM(
        signal, onesided=len(parts) == 1, _types=(TensorType(signal.dtype, (rows, count, 2)),)
    )
    halves = (reshape(narrow(spectrum, 2, n, 1), shape=(*outer, count)) for n in (0, 1))
    return _Parts(*(move_axis(x, len(outer), axis) for x in halves))


def _fft(x: _Parts, *, axes: tuple[int, ...], inverse: bool) -> _Parts:
    """The inverse is the same transform with the parts swapped."""
    x = _Parts(x.imag, x.real) if inverse else x
    for axis in axes:
        x = _transformed(x, axis)
    return _Parts(x.imag, x.real) if inverse else x


def _irfft(x: _Parts, *, axis: int, shape: Shape) -> Value:
    real, imag = (flip(narrow(part, axis, 1, shape[axis] - part.shape[axis]), axis=(axis,)) for part in x)
    whole = _Parts(concat(x.real, real, axis=axis), concat(x.imag, -imag, axis=axis))
    return _fft(whole, axes=(axis,), inverse=True).real


def _product(op: Op) -> Callable[..., _Parts]:
    return lambda x, y, **attrs: _Parts(
        op(x.real, y.real, **attrs) - op(x.imag, y.imag, **attrs),
        op(x.real, y.imag, **attrs) + op(x.imag, y.real, **attrs),
    )


def _power_of(x: _Parts) -> Value:
    return x.real * x.real + x.imag * x.imag


def _divide(x: _Parts, y: _Parts) -> _Parts:
    return _Parts(*(part / _power_of(y) for part in _product(ops.multiply)(x, _Parts(y.real, -y.imag))))


def _cast(x: _Parts | Value, *, dtype: Any) -> _Parts | Value:
    if isinstance(x, Value):
        return _Parts(to(x, real_of(dtype)), filled(0, real_of(dtype), x.shape))
    if dtype in COMPLEX:
        return _Parts(*(to(part, real_of(dtype)) for part in x))
    return to(x.real, dtype) | to(x.imag, dtype) if dtype.kind == "bool" else to(x.real, dtype)


def _complex(real: Value, imag: Value) -> _Parts:
    shape = ops.add.infer([real.type, imag.type], {})[0].shape
    return _Parts(*(OPS["expand"](part, shape=shape) for part in (real, imag)))


def _constant(*, value: Any, dtype: Any) -> _Parts:
    numbers = (value.real, value.imag) if isinstance(value, complex) else (value, 0)
    return _Parts(*(constant(value=number, dtype=real_of(dtype)) for number in numbers))


_FORMULAS: dict[Op, Callable[..., _Parts | Value]] = {
    constant: _constant,
    ops.cast: _cast,
    ops.complex_: _complex,
    ops.imag: lambda x: x.imag,
    ops.conj: lambda x: _Parts(x.real, -x.imag),
    ops.abs_: lambda x: sqrt(_power_of(x)),
    ops.equal: lambda x, y: ops.equal(x.real, y.real) & ops.equal(x.imag, y.imag),
    ops.multiply: _product(ops.multiply),
    ops.divide: _divide,
    ops.exp: lambda x: _Parts(exp(x.real) * cos(x.imag), exp(x.real) * sin(x.imag)),
    ops.log: lambda x: _Parts(ops.log(_power_of(x)) * 0.5, atan2(x.imag, x.real)),
    linear.matmul: _product(linear.matmul),
    fourier.fft: _fft,
    fourier.rfft: lambda x, axis: _transformed((x,), axis),
    fourier.irfft: _irfft,
}


def _is_complex(node: Node) -> bool:
    return any(value.dtype in COMPLEX for value in (*node.operands, *node.outputs))


def _stand_ins(name: str, operands: list[Any], types: list[TensorType]) -> list[Any]:
    """For the results of a call that is refused."""
    parts = [part for x in operands if x for part in (x if isinstance(x, _Parts) else [x])]
    results = refusal(
        name, parts, [TensorType(real_of(x.dtype), x.shape) if x.dtype in COMPLEX else x for x in types]
    )
    return [_Parts(x, x) if type.dtype in COMPLEX else x for x, type in zip(results, types)]


def _in_parts(node: Node, operands: list[Any]) -> list[Any]:
    if not _is_complex(node):
        return repeat(node, operands)
    operands = [_parts_of(x) if isinstance(x, Value) and x.dtype in COMPLEX else x for x in operands]
    if node.op in _FORMULAS:
        return [_FORMULAS[node.op](*operands, **node.attrs)]
    if node.op not in _LINEAR:
        return _stand_ins(node.op.name, operands, [x.type for x in node.outputs])
    each = ([x[n] if isinstance(x, _Parts) else x for x in operands] for n in (0, 1))
    return [_Parts(*(node.op(*given, **node.attrs) for given in each))]


def _parts_of(x: Value) -> _Parts:
    if isinstance(x, Known):
        return _Parts(Known(x.array.real, x.name), Known(x.array.imag, x.name))
    return _stand_ins("a complex input", [x], [x.type])[0]  # type: ignore[no-any-return]


def _outputs(values: list[Any]) -> list[Value]:
    def refused(x: _Parts) -> Value:
        return refusal("a complex result", x, [TensorType(complex_of(x.real.dtype), x.real.shape)])[0]

    return [refused(x) if isinstance(x, _Parts) else x for x in values]


def without_complex(graph: Graph) -> Graph:
    """Complex inputs and outputs are refused, as runtimes have no such tensors."""
    if not any(map(_is_complex, graph.nodes)):
        return graph
    opened = decompose(graph, lambda node: node.op in _LINEAR or not _is_complex(node))
    return rewrite(opened, _in_parts, _outputs)
