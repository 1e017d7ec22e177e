"""The recurrent operators of Paddle 1. Their input is ragged, and already multiplied by its weight."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock import paddle
from oarlock.paddle._core.arguments import choice
from oarlock.paddle._opset.ragged import counted, counts_of, lengths_of, sequences_of
from oarlock.paddle._opset.schema import i32, legacy_only
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F

_ACTIVATIONS = {"identity": lambda x: x, "sigmoid": F.sigmoid, "tanh": F.tanh, "relu": F.relu}


def _activations(*names: str) -> list[Any]:
    for name in names:
        choice("a recurrent operator", "an activation", name, list(_ACTIVATIONS))
    return [_ACTIVATIONS[name] for name in names]


def _projected(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    """Fused operators do the multiplying themselves, or look its results up."""
    y = x if weight is None else weight[x.flatten()] if x.is_integer() else x @ weight
    return counted(y if bias is None else y + bias.flatten()[: y._shape[1]], counts_of(x))


def _scan(
    step: Callable[..., Any], x: Tensor, first: list[Any], width: int, reverse: bool
) -> tuple[list[Tensor], Any]:
    """The results of `step`, of which the first are the states, by step and then from the longest sequence.

    Indexing with the second result puts those in the order of `x`.
    """
    lengths = np.array(lengths_of(x))
    order, starts = np.argsort(-lengths, kind="stable"), lengths.cumsum() - lengths
    states = [x.new_zeros([len(order), width]) if y is None else y[order.tolist()] for y in first]
    visited, results = [], []
    for time in range(lengths.max()):
        live = order[lengths[order] > time]
        visited.append(starts[live] + (lengths[live] - 1 - time if reverse else time))
        results.append(step(x[visited[-1].tolist()], *(y[: len(live)] for y in states)))
        states = results[-1][: len(first)]
    return [paddle.concat(parts) for parts in zip(*results)], np.concatenate(visited).argsort().tolist()


def _gru_step(x: Tensor, state: Tensor, weight: Tensor, origin_mode: bool, *names: str) -> Any:
    """The new state, the gates with the candidate, and the state as it was reset.

    The two matrices in `weight` lie one after the other in memory, whatever its shape says.
    """
    (gate, squash), width = _activations(*names), state._shape[1]
    gating, proposing = (part.reshape([width, -1]) for part in weight.flatten().split([2 * width**2, -1]))
    update, reset = gate(x[:, :-width] + state @ gating).chunk(2, 1)
    candidate = squash(x[:, -width:] + (reset * state) @ proposing)
    kept = update if origin_mode else 1 - update
    return kept * state + (1 - kept) * candidate, paddle.concat([update, reset, candidate], 1), reset * state


@legacy_only
def gru_unit(
    x: Tensor, state: Tensor, weight: Tensor, bias: Tensor | None, *, activation: i32 = 2,
    gate_activation: i32 = 1, origin_mode: bool = False,
) -> Any:  # fmt: skip
    names = (list(_ACTIVATIONS)[n] for n in (gate_activation, activation))
    return _gru_step(_projected(x, None, bias), state, weight, origin_mode, *names)


@legacy_only
def gru(
    x: Tensor, projection: Any, weight: Tensor, bias: Any, first: Any, *, activation: str = "tanh",
    gate_activation: str = "sigmoid", is_reverse: bool = False, origin_mode: bool = False,
) -> Any:  # fmt: skip
    def step(rows: Tensor, state: Tensor) -> Any:
        return _gru_step(rows, state, weight, origin_mode, gate_activation, activation)

    results, rows = _scan(step, _projected(x, projection, bias), [first], weight._shape[0], is_reverse)
    return results[0][rows], *results


@legacy_only
def lstm(
    x: Tensor, projection: Any, weight: Tensor, bias: Tensor, *first: Any, use_peepholes: bool = True,
    is_reverse: bool = False, gate_activation: str = "sigmoid", cell_activation: str = "tanh",
    candidate_activation: str = "tanh",
) -> Any:  # fmt: skip
    """The columns are the candidate's, and the input, forget and output gates'. The peepholes end `bias`."""
    gate, squash, propose = _activations(gate_activation, cell_activation, candidate_activation)
    width = weight._shape[0]
    peepholes = bias.flatten()[4 * width :].reshape([3, width]) if use_peepholes else [0, 0, 0]

    def step(rows: Tensor, hidden: Tensor, cell: Tensor) -> Any:
        candidate, admit, keep, emit = (rows + hidden @ weight).chunk(4, 1)
        admit, keep = gate(admit + cell * peepholes[0]), gate(keep + cell * peepholes[1])
        cell = keep * cell + admit * propose(candidate)
        return gate(emit + cell * peepholes[2]) * squash(cell), cell

    # A table of embeddings holds the bias already.
    inputs = _projected(x, projection, None if x.is_integer() else bias)
    results, rows = _scan(step, inputs, list(first), width, is_reverse)
    return tuple(y[rows] for y in results)


@legacy_only
def attention_lstm(
    x: Tensor, cells: Tensor, hiddens: Any, scoring: Tensor, offset: Any, factor: Any, shift: Any,
    weight: Tensor, bias: Tensor, *, gate_activation: str = "sigmoid", cell_activation: str = "tanh",
    candidate_activation: str = "tanh",
) -> Any:  # fmt: skip
    """Each step reads a mean of its whole sequence, weighted by scores of the rows beside the cell."""
    gate, squash, propose = _activations(gate_activation, cell_activation, candidate_activation)

    def steps(rows: Tensor, hidden: Tensor, cell: Tensor) -> Any:
        for _ in range(rows._shape[0]):
            scores = paddle.concat([rows, cell.expand([rows._shape[0], -1])], 1) @ scoring
            scores = F.relu(scores if offset is None else scores + offset)
            if factor is not None:
                scores = F.relu(scores * factor + (0 if shift is None else shift))
            read = F.softmax(scores, 0).T @ rows
            keep, admit, emit, candidate = (paddle.concat([hidden, read], 1) @ weight + bias).chunk(4, 1)
            cell = gate(keep) * cell + gate(admit) * propose(candidate)
            hidden = gate(emit) * squash(cell)
            yield hidden, cell

    hiddens = paddle.zeros_like(cells) if hiddens is None else hiddens
    runs = map(steps, sequences_of(x), hiddens[:, None], cells[:, None])
    return tuple(paddle.concat(parts) for parts in zip(*itertools.chain(*runs)))
