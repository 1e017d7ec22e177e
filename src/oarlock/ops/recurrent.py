"""Recurrent networks: their cells, and a cell run along a whole sequence."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.graph import Composite, DType, Gradients, Value, build, inline, sizes, types_of
from oarlock.graph.dtypes import FLOATS, HALVES
from oarlock.ops.activation import relu, sigmoid
from oarlock.ops.autodiff import pull_back
from oarlock.ops.define import composite, require, require_shape
from oarlock.ops.elementwise import tanh, to, where
from oarlock.ops.linear import dot, linear
from oarlock.ops.movement import concat, filled, narrow, reshape, transpose
from oarlock.ops.reduction import sum_
from oarlock.ops.scanning import scan


@composite()
def time_steps(x: Value, *, count: int) -> list[Value]:
    """Each of the `count` slices along the first axis."""
    require(x.ndim > 0 and count > 0 and sizes.maybe_equal(x.shape[0], count), f"needs {count} slices")
    return [reshape(narrow(x, 0, n, 1), shape=x.shape[1:]) for n in range(count)]


@time_steps.gradient
def _time_steps_grad(g: Value | Gradients, out: object, x: Value, *, count: int) -> Value:
    """One concatenation. The gradient of each slice on its own would be as large as `x`."""
    shape, given = (1, *x.shape[1:]), g if isinstance(g, tuple) else (g,)
    return concat(*(reshape(by, shape=shape) if by else filled(0, x.dtype, shape) for by in given), axis=0)


def _columns(x: Value, *, count: int) -> list[Value]:
    width = x.shape[1] // count
    return [narrow(x, 1, n * width, width) for n in range(count)]


def _columns_grad(g: Gradients, out: Sequence[Value], x: Value, *, count: int) -> Value:
    return concat(*(by or filled(0, y.dtype, y.shape) for by, y in zip(g, out)), axis=1)


_parted = Composite("gates", _columns)
_parted.gradient(_columns_grad)


def _gates(x: Value, count: int, state: Value) -> list[Value]:
    require(x.ndim == state.ndim == 2, "the gates and the state must be matrices")
    require_shape("the gates", x, (x.shape[0], count * state.shape[1]))
    return _parted.results(to(x, state.dtype), count=count)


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


def _moved(given: Value, own: Value, inside: Value | None, *states: Value, mode: str) -> list[Value]:
    if mode == "LSTM":
        moved = lstm_step.results(given, own, states[1])
    elif mode == "GRU":
        moved = gru_step.results(given, own, states[0])
    else:
        moved = {"RNN_TANH": tanh, "RNN_RELU": relu}[mode].results(to(given, own.dtype) + own)
    if inside is None:
        return moved
    return [where(reshape(inside, shape=(*inside.shape, 1)), new, old) for new, old in zip(moved, states)]


def _rounded(x: Value, dtype: DType) -> Value:
    """A product of two such operands may run in that dtype, and still give all the digits of its sums."""
    return to(to(x, dtype), x.dtype)


def _forward(*operands: Any, mode: str, factors: DType) -> list[Value]:
    *states, given, inside, weight, bias = operands
    own = linear(_rounded(states[0], factors), transpose(weight, perm=(1, 0)), bias)
    return [*_moved(given, own, inside, *states, mode=mode), own]


def _backward(*operands: Any, mode: str, factors: DType) -> list[Value]:
    """From the gradients of a iteration's states to those of the states before it and of both shares."""
    *parts, extra, given, own, inside, weight = operands
    count = len(parts) // 3
    later, received, states = parts[:count], parts[count:-count], parts[-count:]
    arguments = [given, own, inside, *states]
    cell = build(lambda *xs: _moved(*xs, mode=mode), types_of(arguments))
    nodes, copies = inline(cell, [x for x in arguments if x is not None])
    seeds = [(copies[y], a if b is None else a + b) for y, a, b in zip(cell.outputs, later, received)]
    found: list[Any] = pull_back(nodes, seeds, [given, own, *states])
    by_given, by_own, direct, *by_memory = found
    by_own = by_own if extra is None else by_own + extra
    by_hidden = dot(_rounded(by_own, factors), weight)
    return [by_hidden if direct is None else by_hidden + direct, *by_memory, by_given, by_own]


_FORWARD, _BACKWARD = Composite("turn", _forward), Composite("turn_grad", _backward)


@composite(FLOATS)
def recurrence(
    given: Value,
    weight: Value,
    bias: Value | None,
    inside: Value | None,
    *first: Value,
    mode: str,
    reverse: bool,
) -> list[Value]:
    """Each state after every step, and then the hidden state's share of the gates. Time comes first.

    `given` is the inputs' share. The states are the hidden one and, in an LSTM, the memory. They stay as
    they are where `inside[step, row]` is false. A `weight` in half precision has the other factor of its
    products rounded to that, whatever the states' dtype.
    """
    require(len(first) == 1 + (mode == "LSTM"), f"{mode} does not have {len(first)} states")
    dtype = first[0].dtype
    require(weight.dtype in (dtype, *HALVES), "the weight and the states differ in dtype")
    return scan.results(
        *first, given, inside, to(weight, dtype), bias and to(bias, dtype), step=_FORWARD,
        settings=(("mode", mode), ("factors", weight.dtype)), carried=len(first), sliced=2, reverse=reverse,
    )  # fmt: skip


@recurrence.gradient
def _recurrence_grad(
    g: Gradients,
    out: Sequence[Value],
    given: Value,
    weight: Value,
    bias: Value | None,
    inside: Value | None,
    *first: Value,
    mode: str,
    reverse: bool,
) -> Gradients:
    """The weight's gradient is one product over all steps, outside the loop."""
    count = given.shape[0]

    def delayed(start: Value, states: Value) -> Value:
        parts = reshape(start, shape=(1, *start.shape)), narrow(states, 0, int(reverse), count - 1)
        return concat(*parts[:: -1 if reverse else 1], axis=0)

    def flat(x: Value) -> Value:
        return reshape(x, shape=(count * x.shape[1], x.shape[2]))

    before = [delayed(start, states) for start, states in zip(first, out)]
    sequences = [*g[:-1], *before, g[-1], given, out[-1], inside]
    *by_states, by_given, by_own = scan.results(
        *(filled(0, x.dtype, x.shape) for x in first), *sequences, to(weight, first[0].dtype), step=_BACKWARD,
        settings=(("mode", mode), ("factors", weight.dtype)), carried=len(first), sliced=len(sequences),
        reverse=not reverse,
    )  # fmt: skip
    by_first = [reshape(narrow(x, 0, (count - 1) * reverse, 1), shape=x.shape[1:]) for x in by_states]
    by_weight = dot(flat(to(by_own, weight.dtype)), flat(to(before[0], weight.dtype)), True)
    return by_given, by_weight, sum_(by_own, axis=(0, 1), keepdim=False), None, *by_first
