"""Generating sequences one step at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from oarlock.graph import dtypes
from oarlock.paddle._core.arguments import shape_of
from oarlock.paddle._core.call import expanded
from oarlock.paddle._core.nests import leaves, map_leaves, refilled
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn._recurrence import chosen, swap_time
from oarlock.paddle.nn.functional.activation import log_softmax
from oarlock.paddle.nn.functional.extension import gather_tree
from oarlock.paddle.tensor._pieces import stack
from oarlock.paddle.tensor.creation import arange, full, zeros_like
from oarlock.runtime.capture import control_flow
from oarlock.runtime.capture.lists import TensorList
from oarlock.runtime.tensor.placement import follows_inputs

__all__ = ["BeamSearchDecoder", "dynamic_decode"]


class Decoder:
    """What `dynamic_decode` drives."""

    def initialize(self, inits: Any) -> tuple[Any, Any, Tensor]:
        """The first inputs and states, and which sequences are finished."""
        raise NotImplementedError(f"{type(self).__name__} does not define initialize")

    def step(self, time: Tensor, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, Any, Any, Tensor]:
        """The outputs, the next states and inputs, and which sequences are finished."""
        raise NotImplementedError(f"{type(self).__name__} does not define step")

    def finalize(self, outputs: Any, final_states: Any, sequence_lengths: Tensor | None) -> tuple[Any, Any]:
        """The results, from the outputs of all steps and the last states."""
        return outputs, final_states

    @property
    def tracks_own_finished(self) -> bool:
        """Whether `step` itself remembers what has finished, as it must if it reorders sequences."""
        return False


class BeamSearchDecoder(Decoder):
    """Keeps the `beam_size` likeliest sequences of a cell. The cell sees the beams as part of its batch."""

    class OutputWrapper(NamedTuple):
        scores: Tensor
        predicted_ids: Tensor
        parent_ids: Tensor

    class StateWrapper(NamedTuple):
        cell_states: Any
        log_probs: Tensor
        finished: Tensor
        lengths: Tensor

    kinf = 1e9  # stands for infinity

    def __init__(
        self, cell: Any, start_token: int, end_token: int, beam_size: int,
        embedding_fn: Callable[..., Any] | None = None, output_fn: Callable[..., Any] | None = None,
    ) -> None:  # fmt: skip
        if beam_size < 1:
            raise ValueError(f"BeamSearchDecoder: beam_size must be positive, not {beam_size}")
        self.cell, self.embedding_fn, self.output_fn = cell, embedding_fn, output_fn
        self.start_token, self.end_token, self.beam_size = start_token, end_token, beam_size

    @staticmethod
    def tile_beam_merge_with_batch(x: Tensor, beam_size: int) -> Tensor:
        """Each row of `x`, `beam_size` times in succession."""
        batch, *rest = shape_of("tile_beam_merge_with_batch", x)
        tiled: Tensor = expanded(x[:, None], (batch, beam_size, *rest)).flatten(0, 1)
        return tiled

    def _split_batch_beams(self, x: Tensor) -> Any:
        return x.reshape([x._shape[0] // self.beam_size, self.beam_size, *x._shape[1:]])

    def _merge_batch_beams(self, x: Tensor) -> Any:
        return x.flatten(0, 1)

    def _expand_to_beam_size(self, x: Tensor) -> Any:
        return self._split_batch_beams(self.tile_beam_merge_with_batch(x, self.beam_size))

    def _embedded(self, ids: Tensor) -> Any:
        return ids if self.embedding_fn is None else self.embedding_fn(ids)

    @follows_inputs
    def initialize(self, initial_cell_states: Any) -> tuple[Any, Any, Tensor]:
        self.batch_size = leaves(initial_cell_states)[0]._shape[0]
        ids = full([self.batch_size, self.beam_size], self.start_token, dtypes.int64)
        # The beams begin alike, so only the first may count.
        log_probs = full(ids.shape, 0, dtypes.float32).masked_fill(arange(self.beam_size) > 0, -self.kinf)
        finished, cell_states = (
            zeros_like(ids, "bool"),
            map_leaves(self._expand_to_beam_size, initial_cell_states),
        )
        return (
            self._embedded(ids),
            self.StateWrapper(cell_states, log_probs, finished, zeros_like(ids)),
            finished,
        )

    @follows_inputs
    def _beam_search_step(self, time: Tensor, logits: Tensor, next_cell_states: Any, beam_state: Any) -> Any:
        batch, _, words = logits._shape
        only_end = full([words], -self.kinf, logits.dtype).masked_fill(arange(words) == self.end_token, 0)
        gains = beam_state.finished[..., None].where(only_end, log_softmax(logits))
        scores, best = (beam_state.log_probs[..., None] + gains).flatten(1).topk(self.beam_size)
        parents, ids, rows = best // words, best % words, arange(batch)[:, None]
        kept = next_cell_states, beam_state.finished, beam_state.lengths
        cell_states, finished, lengths = map_leaves(lambda x: x[rows, parents], kept)
        lengths, finished = lengths + (~finished).astype(lengths.dtype), finished | (ids == self.end_token)
        return self.OutputWrapper(scores, ids, parents), self.StateWrapper(
            cell_states, scores, finished, lengths
        )

    def step(self, time: Tensor, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, Any, Any, Tensor]:
        merged = map_leaves(self._merge_batch_beams, (inputs, states.cell_states))
        outputs, cell_states = map_leaves(self._split_batch_beams, self.cell(*merged, **kwargs))
        logits = outputs if self.output_fn is None else self.output_fn(outputs)
        found, states = self._beam_search_step(time, logits, cell_states, states)
        return found, states, self._embedded(found.predicted_ids), states.finished

    def finalize(self, outputs: Any, final_states: Any, sequence_lengths: Tensor | None) -> tuple[Any, Any]:
        return gather_tree(outputs.predicted_ids, outputs.parent_ids), final_states

    @property
    def tracks_own_finished(self) -> bool:
        return True


def dynamic_decode(
    decoder: Any, inits: Any = None, max_step_num: int | None = None, output_time_major: bool = False,
    impute_finished: bool = False, is_test: bool = False, return_length: bool = False, **kwargs: Any,
) -> tuple[Any, ...]:  # fmt: skip
    """Steps until every sequence has finished, or as in Paddle `max_step_num + 1` times.

    Gives the outputs, the last states and perhaps the lengths. With `impute_finished`, a sequence keeps its
    states from the step in which it finishes.
    """

    def advance(time: Tensor, inputs: Any, states: Any, finished: Tensor, lengths: Tensor) -> tuple[Any, Any]:
        output, moved, inputs, ended = decoder.step(time, inputs, states, **kwargs)
        if decoder.tracks_own_finished:
            finished, lengths = ended, getattr(moved, "lengths", lengths)
        else:
            finished = finished | ended
            lengths = lengths + (~finished).astype(lengths.dtype)
            if impute_finished:
                moved = refilled(
                    moved, [chosen(finished, *pair) for pair in zip(leaves(states), leaves(moved))]
                )
        return output, (time + 1, inputs, moved, finished, lengths)

    # The first step shows how the outputs and the states are nested.
    inputs, states, finished = decoder.initialize(inits)
    lengths = zeros_like(finished, dtypes.int64)
    first_output, first = advance(lengths.new_zeros([1]), inputs, states, finished, lengths)
    outputs: list[Any] = [TensorList([x]) for x in leaves(first_output)]

    def going(*now: Tensor) -> Any:
        time, _, _, finished, _ = refilled(first, now)
        return ~finished.all() if max_step_num is None else ~finished.all() & (time <= max_step_num)

    def step(*now: Tensor) -> list[Any]:
        output, moved = advance(*refilled(first, now))
        for earlier, x in zip(outputs, leaves(output), strict=True):
            earlier.append(x)
        return [x for x in leaves(moved) if x is not None]

    last = control_flow.loop(going, step, [x for x in leaves(first) if x is not None])
    _, _, states, _, lengths = refilled(first, last)
    results, states = decoder.finalize(refilled(first_output, [*map(stack, outputs)]), states, lengths)
    results = results if output_time_major else swap_time(results)
    return (results, states, lengths) if return_length else (results, states)
