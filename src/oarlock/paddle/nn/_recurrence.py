"""Recurrent networks as functions of their weights, for the layers and for model files. Time comes first."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from oarlock.graph import dtypes, sizes
from oarlock.ops import activation, elementwise, indexing, recurrent
from oarlock.paddle._core.arguments import shape_of
from oarlock.paddle._core.call import call, call_many, converted, expanded, reshaped
from oarlock.paddle._core.nests import leaves, map_leaves, refilled
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional.common import dropout, linear
from oarlock.paddle.tensor._pieces import concat, stack
from oarlock.paddle.tensor.creation import arange, known_tensor
from oarlock.runtime.capture.control_flow import loop
from oarlock.runtime.tensor.placement import follows_inputs
from oarlock.runtime.tensor.state import synchronize

_STRETCH = 8

# From one step's inputs and the state, to its outputs and the next state. Each is a nest of tensors.
Step = Callable[[Any, Any], tuple[Any, Any]]


def chosen(flags: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """`where`, with flags for the leading axes."""
    flags = reshaped(flags, *flags._shape, *[1] * (x.ndim - flags.ndim))
    return call(elementwise.where, flags, x, converted(y, x.dtype))


def swap_time(nest: Any) -> Any:
    """Between batch first and time first."""
    return map_leaves(lambda x: x.transpose([1, 0, *range(2, x.ndim)]), nest)


def joined(join: Callable[[Any], Tensor], nests: Sequence[Any]) -> Any:
    """One nest, in which `join` has made one tensor of those at each place."""
    return refilled(nests[0], [join(parts) for parts in zip(*map(leaves, nests)) if parts[0] is not None])


def _unrolled(step: Step, inputs: Any, state: Any, count: int, reverse: bool) -> tuple[Any, Any]:
    slices = list(zip(*(call_many(recurrent.time_steps, x, count=count) for x in leaves(inputs))))
    outputs = [None] * count
    for n in reversed(range(count)) if reverse else range(count):
        outputs[n], state = step(refilled(inputs, slices[n]), state)
    return joined(stack, outputs), state


def _cut(nest: Any) -> Any:
    """Ends a plan here, in the backward pass as well. The tensors must be the caller's own."""
    for x in leaves(nest):
        if x is not None and not x.stop_gradient:
            x.register_hook(lambda _: synchronize())
    synchronize()
    return nest


def _stretches(x: Tensor) -> list[Tensor]:
    whole, rest = divmod(x._shape[0], _STRETCH)
    x = _cut(x.clone())
    head = reshaped(x[: whole * _STRETCH], whole, _STRETCH, *x._shape[1:])
    return call_many(recurrent.time_steps, head, count=whole) + ([x[-rest:].clone()] if rest else [])


def _in_stretches(step: Step, inputs: Any, state: Any, count: int, reverse: bool) -> tuple[Any, Any]:
    """Unrolls a few steps to a plan, so that the same few compilations serve sequences of every length."""
    stretches, outputs = _cut(list(zip(*map(_stretches, leaves(inputs))))), []
    for parts in stretches[::-1] if reverse else stretches:
        output, state = _unrolled(step, refilled(inputs, parts), state, parts[0]._shape[0], reverse)
        outputs.append(_cut(output))
    return _cut(joined(concat, outputs[::-1] if reverse else outputs)), state


def _looped(step: Step, inputs: Any, state: Any, count: Any, reverse: bool) -> tuple[Any, Any]:
    def at(turn: Tensor, state: Any) -> tuple[Tensor, Any, Any]:
        n = (count - 1) - turn if reverse else turn
        return n, *step(map_leaves(lambda x: call(indexing.take_rows, x, n, axis=0), inputs), state)

    def advance(turn: Tensor, *carried: Tensor) -> list[Any]:
        outputs, state = refilled(start, carried)
        n, output, state = at(turn, state)
        written = (
            call(indexing.put_rows, rows, n[None], row[None], axis=0, accumulate=False)
            for rows, row in zip(leaves(outputs), leaves(output))
        )
        return [turn + 1, *written, *leaves(state)]

    # The first step stands outside the loop, and shows the types of what the loop carries.
    _, output, state = at(known_tensor(0, dtypes.int64), state)
    start = map_leaves(lambda y: expanded(y, (count, *y._shape)), output), state
    last = loop(lambda turn, *_: turn < count, advance, [known_tensor(1, dtypes.int64), *leaves(start)])
    outputs, state = refilled(start, last[1:])
    return outputs, state


@follows_inputs
def scan(step: Step, inputs: Any, state: Any, inside: Tensor | None, reverse: bool) -> tuple[Any, Any]:
    """The outputs of all steps, and the last state. Where `inside[step, row]` is false, the state stays.

    A known number of steps is unrolled. Any other becomes a loop.
    """

    def masked(given: Any, state: Any) -> tuple[Any, Any]:
        output, moved = step(given[0], state)
        pairs = zip(leaves(moved), leaves(state), strict=True)
        return output, refilled(moved, [chosen(given[1], new, old) for new, old in pairs])

    count = leaves(inputs)[0]._shape[0]
    run = _looped if not isinstance(count, int) else _in_stretches if count > _STRETCH else _unrolled
    if inside is None:
        return run(step, inputs, state, count, reverse)
    return run(masked, (inputs, inside), state, count, reverse)


@follows_inputs
def steps_inside(name: str, x: Tensor, lengths: Tensor | None) -> Tensor | None:
    """For each step and row of `x`, whether it is part of its sequence. None means that all are."""
    if sizes.surely_equal(x._shape[0], 0):
        raise ValueError(f"{name}: the inputs have no steps")
    if lengths is None:
        return None
    if not sizes.shapes_agree(shape_of(name, lengths), x._shape[1:2]):
        raise ValueError(f"{name}: sequence_length has shape {lengths.shape}, for a batch of {x._shape[1]}")
    inside: Tensor = arange(x._shape[0])[:, None] < converted(lengths, dtypes.int64)
    return inside


class Cell(NamedTuple):
    """One of the standard cells. Its state is the hidden state and, in an LSTM, the memory."""

    mode: str
    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor | None
    bias_hh: Tensor | None
    weight_ho: Tensor | None = None

    def given(self, x: Tensor) -> Tensor:
        """The input's share of the gates, for any number of steps at once."""
        return linear(x, self.weight_ih.T, self.bias_ih)

    def step(self, given: Tensor, state: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        own = state[0].matmul(self.weight_hh, transpose_y=True)
        own = own if self.bias_hh is None else own + self.bias_hh
        if self.mode == "LSTM":
            state = call_many(recurrent.lstm_step, given, own, state[1])
        elif self.mode == "GRU":
            state = call_many(recurrent.gru_step, given, own, state[0])
        else:
            state = call_many(
                {"RNN_TANH": elementwise.tanh, "RNN_RELU": activation.relu}[self.mode], given + own
            )
        hidden = state[0] if self.weight_ho is None else state[0] @ self.weight_ho
        return hidden, [hidden, *state[1:]]

    def run(
        self, x: Tensor, state: Sequence[Tensor], inside: Tensor | None, reverse: bool
    ) -> tuple[Any, Any]:
        """The outputs of all steps, and the last state."""
        if self.weight_ho is not None:
            return scan(self.step, self.given(x), state, inside, reverse)
        given = self.given(x)  # under `amp`, its dtype is the one for products
        operands = given, converted(self.weight_hh, given.dtype), self.bias_hh, inside, *state
        *states, _ = call_many(recurrent.recurrence, *operands, mode=self.mode, reverse=reverse)
        return states[0], [part[0 if reverse else -1] for part in states]


def network(
    name: str, layers: Sequence[Sequence[Cell]], x: Tensor, first: Sequence[Tensor], lengths: Any, rate: float
) -> tuple[Tensor, list[Tensor]]:
    """Runs layers of one cell, or of a forward and a backward one, with dropout between them.

    The parts of the first and of the last state have a row for each cell.
    """
    inside, lasts = steps_inside(name, x, lengths), list[Any]()
    states = zip(*(call_many(recurrent.time_steps, part, count=sum(map(len, layers))) for part in first))
    for depth, cells in enumerate(layers):
        x, outputs = dropout(x, rate) if depth and rate else x, []
        for direction, cell in enumerate(cells):
            output, last = cell.run(x, list(next(states)), inside, direction == 1)
            outputs.append(output)
            lasts.append(last)
        x = concat(outputs, -1) if len(outputs) > 1 else outputs[0]
    if inside is not None and layers[0][0].weight_ho is None:  # Paddle leaves projected outputs unmasked
        x = x.masked_fill(~inside[..., None], 0)
    return x, joined(stack, lasts)
