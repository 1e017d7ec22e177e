"""The parts of recurrent networks that come between their matrix products."""

from __future__ import annotations

from typing import Any

from oarlock.graph import Value, sizes
from oarlock.graph.dtypes import FLOATS
from oarlock.ops.activation import sigmoid
from oarlock.ops.define import composite, require, require_shape
from oarlock.ops.elementwise import tanh, to
from oarlock.ops.movement import concat, filled, narrow, reshape


@composite()
def time_steps(x: Value, *, count: int) -> list[Value]:
    """Each of the `count` slices along the first axis."""
    require(x.ndim > 0 and count > 0 and sizes.maybe_equal(x.shape[0], count), f"needs {count} slices")
    return [reshape(narrow(x, 0, n, 1), shape=x.shape[1:]) for n in range(count)]


@time_steps.gradient
def _time_steps_grad(g: Any, out: Any, x: Value, *, count: int) -> Value:
    """One concatenation. The gradient of each slice on its own would be as large as `x`."""
    shape, given = (1, *x.shape[1:]), g if count > 1 else [g]
    return concat(*(reshape(by, shape=shape) if by else filled(0, x.dtype, shape) for by in given), axis=0)


def _gates(x: Value, count: int, state: Value) -> list[Value]:
    require(x.ndim == state.ndim == 2, "the gates and the state must be matrices")
    width = state.shape[1]
    require_shape("the gates", x, (x.shape[0], count * width))
    return [narrow(to(x, state.dtype), 1, n * width, width) for n in range(count)]


@composite(FLOATS)
def lstm_step(given: Value, own: Value, memory: Value) -> list[Value]:
    """The next hidden state and memory, from the input's and the hidden state's shares of the gates."""
    write, keep, candidate, read = _gates(to(given, memory.dtype) + to(own, memory.dtype), 4, memory)
    memory = sigmoid(keep) * memory + sigmoid(write) * tanh(candidate)
    return [sigmoid(read) * tanh(memory), memory]


@composite(FLOATS)
def gru_step(given: Value, own: Value, hidden: Value) -> Value:
    """The next hidden state, from the input's and the hidden state's shares of the gates."""
    (*gates, new), (*own_gates, old) = _gates(given, 3, hidden), _gates(own, 3, hidden)
    reset, keep = (sigmoid(a + b) for a, b in zip(gates, own_gates))
    candidate = tanh(new + reset * old)
    return candidate + keep * (hidden - candidate)
