"""The operator that holds a whole LSTM, GRU or plain recurrent network."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oarlock import paddle
from oarlock.graph import dtypes
from oarlock.ops import indexing
from oarlock.paddle._dispatch import call
from oarlock.paddle._models.spellings import f32, i32, spelled
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F
from oarlock.paddle.tensor.creation import known_tensor
from oarlock.runtime.regions import loop

# From the input's and the hidden state's shares of the gates, and the state, to the next state.
_Cell = Callable[..., list[Tensor]]


def _lstm(given: Tensor, own: Tensor, hidden: Tensor, memory: Tensor) -> list[Tensor]:
    write, keep, candidate, read = (given + own).chunk(4, -1)
    memory = F.sigmoid(keep) * memory + F.sigmoid(write) * F.tanh(candidate)
    return [F.sigmoid(read) * F.tanh(memory), memory]


def _gru(given: Tensor, own: Tensor, hidden: Tensor) -> list[Tensor]:
    (*gates, new), (*own_gates, old) = given.chunk(3, -1), own.chunk(3, -1)
    reset, keep = (F.sigmoid(a + b) for a, b in zip(gates, own_gates))
    candidate = F.tanh(new + reset * old)
    return [candidate + keep * (hidden - candidate)]


_CELLS: dict[str, _Cell] = {
    "LSTM": _lstm,
    "GRU": _gru,
    "RNN_RELU": lambda given, own, _: [F.relu(given + own)],
    "RNN_TANH": lambda given, own, _: [F.tanh(given + own)],
}


def _sweep(
    cell: _Cell, x: Tensor, first: list[Tensor], weights: list[Tensor], lengths: Any, backward: bool
) -> Any:
    """The hidden state at each step, and then the last state."""
    by_input, by_hidden, input_bias, hidden_bias = weights
    steps, given = x._shape[0], paddle.matmul(x, by_input, transpose_y=True) + input_bias

    def turn(count: Tensor, outputs: Tensor, *state: Tensor) -> Any:
        step = (steps - 1) - count if backward else count
        own = paddle.matmul(state[0], by_hidden, transpose_y=True) + hidden_bias
        moved = cell(call(indexing.take_rows, given, step, axis=0), own, *state)
        output = moved[0]
        if lengths is not None:
            inside = (step < lengths.astype(dtypes.int64))[:, None]
            moved = [paddle.where(inside, new, old) for new, old in zip(moved, state)]
            output = paddle.where(inside, output, 0)
        outputs = call(indexing.put_rows, outputs, step[None], output[None], axis=0, accumulate=False)
        return [count + 1, outputs, *moved]

    start = [known_tensor(0, dtypes.int64), paddle.zeros([steps, *first[0]._shape], x.dtype), *first]
    return loop(lambda count, *_: count < steps, turn, start)[1:]


@spelled("rnn(Input, PreState*, WeightList*, SequenceLength) -> Out, DropoutState, State*")
def rnn(
    x: Tensor, first: list[Tensor], weights: list[Tensor], lengths: Any, _: Any = None, *,
    dropout_prob: f32 = 0.0, is_bidirec: bool = False, num_layers: i32 = 1, mode: str, is_test: bool = True,
) -> Any:  # fmt: skip
    """Steps come first in `x`. `weights` lists each sweep's two matrices, and after them all the biases."""
    directions, lasts = 1 + is_bidirec, []
    for layer in range(num_layers):
        x, outputs = F.dropout(x, dropout_prob, training=layer > 0 and not is_test), []
        for direction in range(directions):
            n, biases = layer * directions + direction, 2 * num_layers * directions
            own = [*weights[2 * n : 2 * n + 2], *weights[biases + 2 * n : biases + 2 * n + 2]]
            output, *last = _sweep(_CELLS[mode], x, [part[n] for part in first], own, lengths, direction == 1)
            outputs.append(output)
            lasts.append(last)
        x = paddle.concat(outputs, -1)
    return x, None, [paddle.stack(parts) for parts in zip(*lasts)]
