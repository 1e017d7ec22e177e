"""Makes a quantised model multiply its whole numbers, and apply their scales to the sums.

The whole numbers become int8, and are widened where they are used. The graph still computes in float32, so
any device can run it. One that looks through those casts keeps bytes in memory, and sums them as integers.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from oarlock.graph import Graph, Node, Value, repeat, rewrite, sizes
from oarlock.graph.dtypes import float32, int8
from oarlock.ops.convolution import conv2d, conv2d_transpose
from oarlock.ops.elementwise import cast, to
from oarlock.ops.linear import dot, linear, matmul
from oarlock.ops.movement import along, reshape, transpose
from oarlock.ops.quantization import dequantize, quantize


class _Codes(NamedTuple):
    """A value as whole numbers that int8 holds, times a `step` that broadcasts. None stands for 1."""

    whole: Value
    step: Value | None = None

    def varies_only_along(self, axis: int | None) -> bool:
        shape = self.step.shape if self.step is not None else ()
        return all(n == axis or sizes.surely_equal(size, 1) for n, size in enumerate(shape, -len(shape)))


def _kept_axis(node: Node) -> int | None:
    """The axis of the second operand, from the end, that becomes the result's channels or columns."""
    if node.op is conv2d_transpose:
        return -3 if node.attrs["groups"] == 1 else None
    return -4 if node.op is conv2d else -2 if node.attrs.get("transpose_y") else -1


def _moved(node: Node, x: _Codes) -> _Codes | None:
    """After a transpose, or after a reshape that keeps the axis along which the steps vary."""
    (whole,), step = repeat(node, [x.whole]), x.step
    if step is None or x.varies_only_along(None):
        return _Codes(whole, step and reshape(step, shape=()))
    if node.op is transpose:
        return _Codes(
            whole, transpose(reshape(step, shape=(1,) * (whole.ndim - step.ndim) + step.shape), **node.attrs)
        )
    kept = x.varies_only_along(-1) and sizes.surely_equal(whole.shape[-1], x.whole.shape[-1])
    return _Codes(whole, reshape(step, shape=step.shape[-1:])) if kept else None


class _Rule:
    def __init__(self, holds_bytes: Callable[[Value], bool]) -> None:
        self._holds_bytes = holds_bytes
        self._codes: dict[Value, _Codes] = {}

    def _codes_of(self, x: Value) -> _Codes | None:
        if x not in self._codes and x.dtype is float32 and self._holds_bytes(x):
            self._codes[x] = _Codes(to(to(x, int8), float32))
        return self._codes.get(x)

    def __call__(self, node: Node, operands: list[Any]) -> Sequence[Value]:
        results = repeat(node, operands)
        if len(results) != 1 or results[0].dtype is not float32:
            return results
        (y,), codes = results, None
        if node.op is quantize and node.attrs["greatest"] <= int8.bounds[1]:
            codes = _Codes(y := to(to(y, int8), float32))
        elif node.op is cast and operands[0].dtype is int8:
            codes = _Codes(y)
        elif node.op is dequantize and (x := self._codes_of(operands[0])) and x.step is None:
            codes = _Codes(x.whole, operands[1] / node.attrs["greatest"])
        elif node.op in (reshape, transpose) and operands[0] in self._codes:
            codes = _moved(node, self._codes[operands[0]])
        elif node.op in (conv2d, conv2d_transpose, matmul, linear) and operands[0].ndim > 1:
            x = self._codes.get(operands[0])
            weight = self._codes_of(operands[1]) if x and x.varies_only_along(None) else None
            if x and weight and weight.varies_only_along(_kept_axis(node)):
                y = _product(node, x, weight, *operands[2:])
        if codes:
            self._codes[y] = codes
        return [y]


def _product(node: Node, x: _Codes, y: _Codes, bias: Value | None = None) -> Value:
    total = dot(x.whole, y.whole) if node.op is linear else repeat(node, [x.whole, y.whole])[0]
    axis = 1 if node.op in (conv2d, conv2d_transpose) else total.ndim - 1
    steps = [reshape(step, shape=(step.type.size,)) for step in (x.step, y.step) if step is not None]
    if steps:
        total = total * along(steps[0] * steps[1] if steps[1:] else steps[0], axis, total.ndim)
    return total if bias is None else total + bias


def with_integer_products(graph: Graph, holds_bytes: Callable[[Value], bool]) -> Graph:
    """`holds_bytes` says whether a value is a constant whose elements are all whole numbers within int8."""
    return rewrite(graph, _Rule(holds_bytes)) if any(node.op is quantize for node in graph.nodes) else graph
