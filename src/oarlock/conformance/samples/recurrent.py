"""Samples of recurrent networks and their parts."""

from typing import Any

import numpy as np

from oarlock.conformance.operands import Operand, between, mask, tensor
from oarlock.conformance.records import case, record
from oarlock.graph import Array
from oarlock.graph.dtypes import bfloat16, float32, float64, int64
from oarlock.ops.recurrent import gru_step, lstm_step, recurrence, time_steps


def _sigmoid(x: Array) -> Any:
    return (np.tanh(x / 2) + 1) / 2


def _lstm_step(given: Array, own: Array, memory: Array) -> list[Array]:
    i, f, g, o = np.hsplit(given + own, 4)
    memory = _sigmoid(f) * memory + _sigmoid(i) * np.tanh(g)
    return [_sigmoid(o) * np.tanh(memory), memory]


def _gru_step(given: Array, own: Array, hidden: Array) -> Any:
    r, z, _ = np.hsplit(_sigmoid(given + own), 3)
    return z * hidden + (1 - z) * np.tanh(np.hsplit(given, 3)[2] + r * np.hsplit(own, 3)[2])


record(
    time_steps,
    case(tensor(3, 2, 5), count=3),
    case(tensor(1, 4), count=1),
    expected=lambda x, count: list(x),
    invalid=[case(tensor(3, 2), count=2), case(tensor(), count=1)],
    dtypes=[float32, float64, bfloat16, int64],
)
for _op, _gates, _formula in (lstm_step, 4, _lstm_step), (gru_step, 3, _gru_step):
    record(
        _op,
        case(tensor(2, 5 * _gates), tensor(2, 5 * _gates), tensor(2, 5)),
        expected=_formula,
        invalid=[case(tensor(2, 12), tensor(2, 12), tensor(2, 5))],
        dtypes=[float32, float64],
    )


def _recurrence(
    given: Array, weight: Array, bias: Any, inside: Any, *states: Array, mode: str, reverse: bool
) -> Any:
    cells: Any = {
        "LSTM": _lstm_step,
        "GRU": lambda *xs: [_gru_step(*xs)],
        "RNN_TANH": lambda a, b, _: [np.tanh(a + b)],
    }
    rows: list[Any] = [None] * len(given)
    for n in np.arange(len(given))[:: -1 if reverse else 1]:
        own = states[0] @ weight.T + (0 if bias is None else bias)
        moved = cells[mode](given[n], own, states[-1])
        states = tuple(
            new if inside is None else np.where(inside[n, :, None], new, old)
            for new, old in zip(moved, states)
        )
        rows[n] = (*states, own)
    return [np.stack(parts) for parts in zip(*rows)]


def _weight(gates: int) -> Operand:
    """As small as a layer's own: larger ones would magnify rounding errors at each step."""
    return tensor(gates, 5, domain=between(-0.4, 0.4))


_HIDDEN = tensor(2, 5)
record(
    recurrence,
    case(tensor(3, 2, 5), _weight(5), None, None, _HIDDEN, mode="RNN_TANH", reverse=False),
    case(tensor(3, 2, 20), _weight(20), tensor(20), mask(3, 2), _HIDDEN, _HIDDEN, mode="LSTM", reverse=True),
    case(tensor(1, 2, 15), _weight(15), tensor(15), None, _HIDDEN, mode="GRU", reverse=False),
    expected=_recurrence,
    invalid=[case(tensor(3, 2, 20), tensor(20, 5), None, None, _HIDDEN, mode="LSTM", reverse=False)],
    dtypes=[float32, float64],
    kept=[3, 5],
)
