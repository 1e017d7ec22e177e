"""Casts and arithmetic in half precision, which NumPy does one element at a time."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from oarlock.devices.cpu.direct import blocks
from oarlock.devices.cpu.direct.fixed import Fixed
from oarlock.devices.cpu.direct.table import has_halves, kernel, touched
from oarlock.graph import Array, DType, Node, Primitive, dtypes
from oarlock.ops import elementwise

_POINTWISE = Fixed("halves.pointwise")
_IN_NUMPY = 1e-9  # seconds for an element
_AXES, _SHORTEST_ROW = 4, 16

_Ints = tuple[int, ...]


class _Walk(NamedTuple):
    """How the kernel goes through its operands, and through a result that lies as the largest of them."""

    shape: _Ints  # of the result, in the order of memory
    back: _Ints  # from that order to its own
    moving: tuple[bool, ...]
    tasks: int
    integers: _Ints


@functools.lru_cache(maxsize=1024)
def _walk(*operands: tuple[_Ints, _Ints]) -> _Walk | None:
    """Of operands with these shapes and strides, counted in elements."""
    shape = np.broadcast_shapes(*(own for own, _ in operands))
    strides = [
        [0] * (len(shape) - len(own)) + [step * (size > 1) for size, step in zip(own, steps)]
        for own, steps in operands
    ]
    leader = max(strides, key=np.count_nonzero)
    order = sorted(range(len(shape)), key=lambda n: -abs(leader[n]) or -math.inf)
    loops: list[tuple[int, list[int]]] = []  # from the innermost: a length, and each array's stride
    for n in (n for n in reversed(order) if shape[n] > 1):
        steps = [*(own[n] for own in strides), math.prod(length for length, _ in loops)]
        if loops and steps == [step * loops[-1][0] for step in loops[-1][1]]:
            loops[-1] = loops[-1][0] * shape[n], loops[-1][1]
        else:
            loops.append((shape[n], steps))
    if not 0 < len(loops) <= _AXES or loops[0][0] < _SHORTEST_ROW or not {*loops[0][1]} <= {0, 1}:
        return None
    loops += [(1, [0] * (len(operands) + 1))] * (_AXES - len(loops))
    (tasks, *lengths), (*outer, inner) = zip(*loops[::-1])
    integers = (*lengths, *(step for own in zip(*outer) for step in own))
    back = tuple(np.argsort(order).tolist())
    return _Walk(tuple(shape[n] for n in order), back, tuple(map(bool, inner[:-1])), tasks, integers)


def _applied(op: Primitive, dtype: DType, on_numpy: Callable[..., Any], *operands: Any) -> Any:
    """NumPy's result lies as the kernel's would, since the order of a later sum depends on that."""
    size = max(operands[0].size, operands[-1].size)
    if size < 8 * blocks.SMALL or not all(x.size for x in operands):
        return on_numpy(*operands)
    walk = _walk(*[(x.shape, tuple([step // x.itemsize for step in x.strides])) for x in operands])
    if walk is None:
        return on_numpy(*operands)
    result = np.empty(walk.shape, dtype.numpy).transpose(walk.back)
    if not _POINTWISE.pays(size * _IN_NUMPY):
        return on_numpy(*operands, out=result)
    variant = op.name, dtypes.of(operands[0]), dtype, walk.moving
    _POINTWISE(variant, [*map(np.asarray, operands), result], walk.integers, (), walk.tasks)
    return result


def arithmetic(op: Primitive, x: Array, y: Array) -> Any:
    """These ufuncs themselves compute in float32 and round."""
    return _applied(op, dtypes.of(x), op.reference, x, y)


for _op in elementwise.add, elementwise.subtract, elementwise.multiply, elementwise.divide:
    kernel(_op, takes=has_halves, work=lambda node: 5 * touched(node), halves="kept", pointwise=True)(
        functools.partial(arithmetic, _op)
    )


def _is_to_or_from_float32(node: Node) -> bool:
    return has_halves(node) and dtypes.float32 in (node.operands[0].dtype, node.outputs[0].dtype)


@kernel(
    elementwise.cast, takes=_is_to_or_from_float32, work=lambda node: 4 * touched(node), halves="kept",
    pointwise=True,
)  # fmt: skip
def cast(x: Array, *, dtype: DType) -> Any:
    def on_numpy(x: Array, out: Array | None = None) -> Array:
        if out is None:
            return x.astype(dtype.numpy)
        out[...] = x
        return out

    return _applied(elementwise.cast, dtype, on_numpy, x)
