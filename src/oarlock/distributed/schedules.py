"""The order in which a stage of a pipeline does its work, as plain data.

A model is cut into `stages * chunks` segments, which are dealt out to the stages in turn. Sends never wait,
so a stage waits only for the result that its next action needs.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple


class Action(NamedTuple):
    """One micro-batch's pass through one segment of the model."""

    forward: bool
    segment: int
    micro_batch: int

    def following(self, count: int = 1) -> Action:
        """The action that takes this one's result, or with -1 the one whose result it takes."""
        return self._replace(segment=self.segment + (count if self.forward else -count))


def _waves(stages: int, micro_batches: int) -> list[range]:
    """Runs of micro-batches that go through a chunk together. One of `stages` keeps every stage busy."""
    count = max(micro_batches // stages, 1)
    ends = [-(-micro_batches * n // count) for n in range(count + 1)]
    return [range(*pair) for pair in itertools.pairwise(ends)]


def _passes(forward: bool, stage: int, stages: int, chunks: int, micro_batches: int) -> list[Action]:
    segments = range(stage, stages * chunks, stages)[:: 1 if forward else -1]
    waves = _waves(stages, micro_batches)
    return [Action(forward, segment, n) for wave in waves for segment in segments for n in wave]


def forward_only(stage: int, stages: int, chunks: int, micro_batches: int) -> list[Action]:
    return _passes(True, stage, stages, chunks, micro_batches)


def forward_then_backward(stage: int, stages: int, chunks: int, micro_batches: int) -> list[Action]:
    """It keeps the activations of all micro-batches at once."""
    return [x for forward in (True, False) for x in _passes(forward, stage, stages, chunks, micro_batches)]


def one_forward_one_backward(stage: int, stages: int, chunks: int, micro_batches: int) -> list[Action]:
    """After a head start the two kinds alternate, so a longer batch keeps no more activations."""
    forwards, backwards = (_passes(x, stage, stages, chunks, micro_batches) for x in (True, False))
    ahead = stages - 1 - stage + (chunks - 1) * max(map(len, _waves(stages, micro_batches)))
    pairs = list(zip(forwards[ahead:], backwards))
    return [*forwards[:ahead], *itertools.chain.from_iterable(pairs), *backwards[len(pairs) :]]
