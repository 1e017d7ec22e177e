"""Sizes that come from the data. Eager code reads them; a trace gives each a symbol."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock.graph import Array, Attrs, Size, Sizing, Value, sizes
from oarlock.ops import control, creation, elementwise, movement
from oarlock.runtime.execute import sizing
from oarlock.runtime.lazy.values import Lazy
from oarlock.runtime.tensor import host_constants, state
from oarlock.runtime.tensor.base import TensorBase, wrap
from oarlock.runtime.tensor.dispatch import apply, value_of
from oarlock.runtime.tensor.host_constants import HostConstant
from oarlock.runtime.tensor.placement import device_for, value_on
from oarlock.runtime.tensor.tracing import Trace, Traced, traced

_DEEPEST = 24  # calls that are looked through for one tensor


def apply_sizing(op: Sizing, operands: Sequence[Any], attrs: Attrs) -> list[TensorBase]:
    types = [None if x is None else value_of(x).type for x in operands]
    if (trace := state.current_trace()) is not None:
        symbols = tuple(trace.sizes.data_symbol() for _ in range(op.open_sizes(types, attrs)))
        return apply(op, operands, attrs | {"defines": symbols} if symbols else attrs)
    dtypes, device = [y.dtype for y in op.infer(types, attrs)], device_for(operands) or state.current_device()
    buffers = [None if x is None else value_on(value_of(x), device).computed() for x in operands]
    return [wrap(Lazy.of(result)) for result in sizing.run(op, buffers, attrs, dtypes, device)]


def elements_of(tensor: TensorBase) -> Array:
    """The elements, as Python numbers. Those of an integer tensor in a trace may be `Dim`s."""
    value, trace = value_of(tensor), state.current_trace()
    if trace is None or not isinstance(value, Traced) or value.type.dtype.kind != "int":
        return host_constants.elements_of(value)
    if not isinstance(value.type.size, int):
        # Python needs their number. One of unknown length is a slice such as `counts[n : n + 1]`.
        shape = tuple(1 if sizes.is_unknown(size) else int(size) for size in value.type.shape)
        sizes.maybe_equal(
            value.type.size, math.prod(shape), "a tensor that stands for one size has another length"
        )
        (tensor,) = apply(movement.reshape, [tensor], {"shape": shape})
    return _elements(trace, trace.peek(tensor), _DEEPEST)


def count_of(tensor: TensorBase) -> Any:
    """The one element of an integer tensor, which is known not to be negative."""
    value, trace = value_of(tensor), state.current_trace()
    if trace is None or not isinstance(value, Traced):
        return host_constants.elements_of(value).item()
    return _read(trace, trace.local(tensor), natural=True).item()


def _read(trace: Trace, value: Value, natural: bool = False) -> Array:
    if value not in trace.elements:
        symbols: list[Size] = [trace.sizes.data_symbol(natural) for _ in range(value.type.size)]
        trace.record(control.read_sizes, [value], {"defines": tuple(symbols)})
        trace.elements[value] = np.array(symbols, object).reshape(value.shape)
    return trace.elements[value]


def _elements(trace: Trace, value: Value, depth: int) -> Array:
    """It looks through the calls that made the tensor. So the 3 in `stack([n, 3])` stays known, and `n + 1`
    stays related to `n`. The symbols that it has no use for in the end are pruned with their nodes.
    """
    if value in trace.elements:
        return trace.elements[value]
    node = trace.values[value]
    if node is None and value in trace.captured:
        outer = trace.captured[value]
        if trace.parent is not None:
            return _elements(trace.parent, traced(outer), depth)
        if not outer.persistable:
            return host_constants.elements_of(trace.contents[value])
    if node is None or not depth:
        return _read(trace, value)
    if node.op is creation.constant:
        return np.array(node.attrs["value"], object)
    if node.op is control.assumed:
        trace.sizes.assumptions.append(node.attrs["assumption"])
    if node.op in (control.assumed, elementwise.detach):
        return _elements(trace, node.operands[0], depth - 1)
    if host_constants.folds(node.op) and all(host_constants.holds(x.type) for x in node.operands):
        operands = [HostConstant(_elements(trace, x, depth - 1), x.dtype) for x in node.operands]
        if (folded := host_constants.fold(node.op, operands, node.attrs)) is not None:
            return trace.elements.setdefault(value, folded.elements)
    return _read(trace, value)
